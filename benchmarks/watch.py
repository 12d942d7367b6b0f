"""What watching costs, as ratios to the plain run. Needs torch-xla and transformers. Exits 1 on a miss.

    python -m benchmarks.watch [steps] [memory] [scripts]

steps    a GPT-2 of width 256 with 1,024 tokens, dropout and AdamW: checked, only watched, and outside the range
memory   the resident size of that job over 500 watched steps
scripts  8 steps of three small transformers, each as a whole process, with and without `lazyir watch`

The two sides take turns, and medians are compared. A target is met if both wall time and CPU time meet it.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path
from statistics import median

import psutil

import lazyir
from benchmarks import watch_jobs

MEMORY_STEPS, MOST_GROWTH = 500, 1.05
WARM_UP = 5
"""After so many steps a loop has reached its lasting graph, and lazyir has stopped checking it."""


def timed(action):
    """Wall and CPU seconds, with those of child processes."""

    def clocks():
        times = os.times()
        return time.perf_counter(), time.process_time() + times.children_user + times.children_system

    start = clocks()
    action()
    return [end - begin for begin, end in zip(start, clocks(), strict=True)]


def verdict(name, plain, watched, target, remark=""):
    (wall, cpu), (our_wall, our_cpu) = (map(median, zip(*side, strict=True)) for side in (plain, watched))
    met = max(our_wall / wall, our_cpu / cpu) <= target
    print(
        f"{name:18} wall {our_wall:6.3f} / {wall:6.3f} s = {our_wall / wall:4.2f}   "
        f"CPU {our_cpu:6.3f} / {cpu:6.3f} s = {our_cpu / cpu:4.2f}   "
        f"target {target}: {'met' if met else 'MISSED'}{remark}",
        flush=True,
    )
    return met


def steps():
    step = watch_jobs.gpt2(width=256, batch=8, length=128)

    def block(watch, skipped, count):
        with watch:
            return [timed(step) for _ in range(skipped + count)][skipped:]

    def compare(name, target, options, rounds, skipped, count, checks):
        plain, watched = [], []
        for _ in range(rounds):
            plain += block(nullcontext(), 0, count)
            watched += block(watcher := lazyir.watch(**options), skipped, count)
            coverage = watcher.report.coverage
            assert watcher.report.ok and not coverage.unchecked, watcher.report
            assert coverage.counts["executions_checked"] in checks, coverage
        return verdict(name, plain, watched, target)

    block(nullcontext(), 0, WARM_UP)
    return [
        compare("checked", 8, {"every": 1}, rounds=3, skipped=1, count=3, checks=[4]),
        compare("only watched", 1.25, {}, rounds=3, skipped=WARM_UP, count=10, checks=range(1, WARM_UP + 1)),
        compare("outside the range", 1.02, {"steps": range(9, 10)}, rounds=60, skipped=0, count=1, checks=[0]),
    ]


def memory():
    step, process, sizes = watch_jobs.gpt2(width=256, batch=8, length=128), psutil.Process(), []
    with lazyir.watch(every=50):
        for _ in range(MEMORY_STEPS):
            step()
            sizes.append(process.memory_info().rss / 2**20)
    early, late = median(sizes[100:200]), median(sizes[-100:])
    met = late / early <= MOST_GROWTH
    print(
        f"{'memory':18} {early:,.0f} MiB over steps 100 to 200, {late:,.0f} MiB over the last 100 of {MEMORY_STEPS}, "
        f"with every 50th checked = {late / early:4.2f}   target {MOST_GROWTH}: {'met' if met else 'MISSED'}",
        flush=True,
    )
    return [met]


def scripts():
    def compare(name, report):
        def run(*watch):
            command = [sys.executable, *watch, watch_jobs.__file__, name]
            return timed(lambda: subprocess.run(command, capture_output=True, check=True))

        plain, watched = zip(*[(run(), run("-m", "lazyir", "watch", "--report", report))], strict=True)
        coverage = json.loads(report.read_text())["coverage"]
        return verdict(f"script, {name}", plain, watched, 3, f"; {coverage['compared']:,} results compared")

    with tempfile.TemporaryDirectory() as folder:
        return [compare(name, Path(folder, "report.json")) for name in watch_jobs.SMALL]


def main():
    parts = {part.__name__: part for part in (steps, memory, scripts)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART")
    names = parser.parse_args().parts or parts
    if unknown := set(names) - set(parts):
        parser.error(f"there is no part {unknown.pop()}")
    os.environ.setdefault("PJRT_DEVICE", "CPU")
    return int(not all([met for name in names for met in parts[name]()]))  # noqa: C419


if __name__ == "__main__":
    sys.exit(main())
