"""Build small graphs for tests."""

import tracemalloc
from pathlib import Path

import lazyir

ROOT = Path(__file__).parents[1]
BAD = ROOT / "samples" / "resize_then_copy_bad.txt"
GOOD = ROOT / "samples" / "resize_then_copy_good.txt"


def lazy_text(*lines):
    """Numbers the lines from %0, and makes the last one the root unless another is."""
    root = "" if any("ROOT=" in line for line in lines) else ", ROOT=0"
    return "IR {\n" + "\n".join(f"  %{n} = {line}" for n, line in enumerate(lines)) + root + "\n}\n"


def lazy(*lines):
    return lazyir.parse(lazy_text(*lines))[0]


def data(shape):
    return f"{shape} xla::device_data(), device=CPU:0"


def peak_bytes(graph, inputs):
    """The most that running `graph` has allocated at once."""
    tracemalloc.start()
    try:
        lazyir.run(graph, inputs)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
