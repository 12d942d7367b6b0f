"""Run `lazyir` and other commands as a user would, each in a folder of its own."""

import atexit
import json
import os
import signal
import subprocess
import sys
import textwrap
import threading
import time
from functools import cache

import psutil

from tests.graphs import ROOT

SECONDS = 180
WATCH = ("-m", "lazyir", "watch", "--report", "reports/run.json")


def write(folder, name, *parts):
    (folder / name).write_text("\n".join(map(textwrap.dedent, parts)))


def _environment(**variables):
    return os.environ | {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1", **variables}


def python(folder, *arguments, **variables):
    """In a new interpreter."""
    options = {"cwd": folder, "env": _environment(**variables), "timeout": SECONDS}
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)


@cache
def _forker():
    command = [sys.executable, "-m", "tests.hook.entry.forker"]
    forker = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=_environment())
    atexit.register(forker.communicate)
    return forker


def forked(folder, *arguments, send=None, **variables):
    """In an interpreter that has imported torch-xla. The signal `send` is sent once the program has printed `ready`."""
    forker, outputs = _forker(), [folder / "stdout", folder / "stderr"]
    for file in outputs:
        file.write_text("")
    print(json.dumps([str(folder), arguments, variables]), file=forker.stdin, flush=True)
    child = int(forker.stdout.readline())
    timer = threading.Timer(SECONDS, os.kill, (child, signal.SIGKILL))
    timer.start()
    while send and psutil.pid_exists(child):
        if "ready" in outputs[0].read_text():
            os.kill(child, send)
            break
        time.sleep(0.05)
    status = int(forker.stdout.readline())
    timer.cancel()
    return subprocess.CompletedProcess(arguments, status, *(file.read_text() for file in outputs))


def watch(folder, *arguments, **options):
    return forked(folder, *WATCH, *arguments, **options)


def report(folder, name="run"):
    data = json.loads((folder / "reports" / f"{name}.json").read_text())
    assert "lazyir failed" not in reasons(data)
    return data


def reasons(data):
    return "\n".join(f"{entry['what']}: {entry['reason']}" for entry in data["unchecked"])


def faults(data):
    """The rule, the line of code and the ranks of each error and warning."""
    grave = [finding for finding in data["findings"] if finding["severity"] != "note"]
    return [(f["rule"], f["evidence"][0].partition(": ")[2], f["details"].get("ranks")) for f in grave]
