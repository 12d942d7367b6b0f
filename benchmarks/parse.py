"""Time `lazyir.parse` against a bare line-splitting regex, and show that its time and memory grow linearly."""

import re
import time
import tracemalloc
from collections.abc import Callable

import lazyir

BARE = re.compile(r"^\s*%(\d+) = (\S+) ([\w:]+)\(([^)]*)\)(.*)$", re.MULTILINE)
OPS = [
    ("xla::device_data", 0, "device=CPU:0"),
    ("aten::mul", 2, ""),
    ("aten::permute", 1, "dims=(1, 0)"),
    ("aten::add", 2, ""),
    ("xla::select", 1, "dim=0, start=0, end=8, stride=1"),
    ("aten::tanh", 1, ""),
]


def graph_text(nodes: int, debug: bool = False, width: int = 8) -> str:
    """A graph as torch-xla 2.1 prints it; with `debug`, every line has a scope and a location of its own."""
    lines = ["IR {"]
    for n in range(nodes):
        op, arity, attrs = OPS[n % len(OPS)]
        shape = f"f32[{width + n // len(OPS) % 50},8]{{1,0}}"
        tags = [f"scope=layer.{n // 100}/{op}.{n}", f"location=forward@model.py:{n + 1}"] if debug else []
        tags += [f"xla_shape={shape}", attrs, "ROOT=0" if n == nodes - 1 else ""]
        operands = ", ".join(f"%{n - 1}" for _ in range(arity))
        lines.append(", ".join([f"  %{n} = {shape} {op}({operands})", *filter(None, tags)]))
    return "\n".join([*lines, "}\n"])


def seconds(*jobs: tuple[Callable[[str], object], str]) -> list[float]:
    """The least CPU time of each job. They take turns, so that a busy machine slows all alike."""
    times: list[list[float]] = [[] for _ in jobs]
    for _ in range(9):
        for (job, text), taken in zip(jobs, times, strict=True):
            start = time.process_time()
            result = job(text)
            taken.append(time.process_time() - start)
            del result
    return [min(taken) for taken in times]


def peak_bytes(text: str) -> int:
    tracemalloc.start()
    lazyir.parse(text)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def main() -> None:
    for debug in (False, True):
        small, large = graph_text(10_000, debug), graph_text(100_000, debug)
        bare, ours, tenth = seconds((BARE.findall, large), (lazyir.parse, large), (lazyir.parse, small))
        print(f"100,000 nodes, {'each with its own scope and location' if debug else 'plain'}:")
        print(f"  regex {bare:.3f} s, parse {ours:.3f} s: {ours / bare:.1f} times")
        memory = peak_bytes(large)
        print(
            f"  against 10,000 nodes: {ours / tenth:.1f} times the time, "
            f"{memory / peak_bytes(small):.1f} times the memory ({memory / 1e6:.0f} MB)"
        )


if __name__ == "__main__":
    main()
