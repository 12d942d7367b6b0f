"""Write save files for tests, as XLA_SAVE_TENSORS_FILE would."""

import lazyir
from tests.graphs import lazy_text

SYNC = "  sync (/env/site-packages/torch_xla/torch_xla.py:87)\n"


def execution(digest, *lines, line=9, roots=None, sync=False):
    """One record. The graph's hash is `digest`, and so is that of its root unless `roots` is given."""
    heading = f"[ScheduleSyncTensorsGraph]\nTensorsGraphInfo:\n{SYNC * sync}  <module> (/job/train.py:{line})\n"
    graph = f"## BEGIN_GRAPH\n{lazy_text(*lines)}\nGraph Hash: {digest}\n\n## END_GRAPH\n"
    return f"{heading}\nRoot Hashes: ({roots or digest})\n\n{graph}\n"


def run(*executions):
    return lazyir.parse("".join(executions), "run.txt.0")


def stock(shape, call, line=None):
    """A line as torch-xla prints it from 2.2 on."""
    return f"{shape} {call}{f', location=step@train.py:{line}' if line else ''}, xla_shape={shape}"
