"""A Python that has done the slow imports, and forks for each command line that it reads."""

import json
import os
import runpy
import signal
import sys

import torch._dynamo  # noqa: F401  An optimizer imports it.
import torch_xla.core.xla_model  # noqa: F401

import lazyir.api
import lazyir.hook.entry.program
import lazyir.hook.pytorch.sessions.xla_session  # noqa: F401

while line := sys.stdin.readline():
    if not (child := os.fork()):
        break
    print(child, flush=True)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
else:
    sys.exit()

folder, arguments, variables = json.loads(line)
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job inherits it ignored.
os.chdir(folder)
os.environ.update(variables)
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
for number, name in enumerate(("stdout", "stderr"), 1):
    os.dup2(os.open(name, os.O_WRONLY | os.O_APPEND), number)
sys.path[0], sys.argv = folder, arguments[arguments[0] == "-m" :]
if arguments[0] == "-m":
    runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
else:
    runpy.run_path(arguments[0], run_name="__main__")
