"""What watching costs, as ratios to the plain run. Needs torch-xla and transformers. Exits 1 on a miss.

    python -m benchmarks.watch steps|memory|scripts

steps    a GPT-2 of width 256 with 1,024 tokens, dropout and AdamW: checked, also once the graph is planned;
         only watched; and outside the range
memory   the resident size of that job over 500 watched steps
scripts  8 steps of two small transformers, each as a whole process, with and without `lazyir watch`

Each part takes a few minutes. The two sides take turns, and each ratio is the median over the turns. The plain run
keeps the cores busier than lazyir does, so wall time and CPU time each get their own verdict.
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
    """`plain` and `watched` have the wall and CPU seconds of each turn."""
    line, met = f"{name:18}", True
    for clock, label in enumerate(("wall", "CPU")):
        theirs, ours = ([turn[clock] for turn in side] for side in (plain, watched))
        ratio = median(a / b for a, b in zip(ours, theirs, strict=True))
        line += f" {label} {median(ours):6.3f} s against {median(theirs):6.3f} s: {ratio:4.2f} times, "
        line += "met;" if ratio <= target else "MISSED;"
        met &= ratio <= target
    print(f"{line} target {target}{remark}", flush=True)
    return met


def steps():
    step = watch_jobs.gpt2(width=256, batch=8, length=128)

    def block(watch, skipped, count):
        with watch:
            return [timed(step) for _ in range(skipped + count)][skipped:]

    def compare(name, target, options, rounds, skipped, count, checks):
        plain, watched = [], []
        for _ in range(rounds):
            watched += block(watcher := lazyir.watch(**options), skipped, count)
            plain += block(nullcontext(), 0, count)  # Next in time to the steps that count, as machines drift.
            coverage = watcher.report.coverage
            assert watcher.report.ok and not coverage.unchecked, watcher.report
            assert coverage.counts["executions_checked"] in checks, coverage
        return verdict(name, plain, watched, target)

    block(nullcontext(), 0, WARM_UP)
    return [
        compare("checked", 4, {"every": 1}, rounds=6, skipped=0, count=4, checks=[4]),
        compare("checked, planned", 4, {"every": 1}, rounds=3, skipped=2, count=8, checks=[10]),
        compare("only watched", 1.10, {}, rounds=10, skipped=WARM_UP, count=8, checks=range(1, WARM_UP + 1)),
        compare("outside the range", 1.02, {"steps": range(9, 10)}, rounds=60, skipped=0, count=1, checks=[0]),
    ]


def memory():
    step, process, sizes = watch_jobs.gpt2(width=256, batch=8, length=128), psutil.Process(), []
    with lazyir.watch(every=100):
        for _ in range(MEMORY_STEPS):
            step()
            sizes.append(process.memory_info().rss / 2**20)
    early, late = median(sizes[100:200]), median(sizes[-100:])
    met = late / early <= MOST_GROWTH
    print(
        f"{'memory':18} {early:,.0f} MiB over steps 100 to 200, {late:,.0f} MiB over the last 100 of {MEMORY_STEPS}, "
        f"with every 100th checked = {late / early:4.2f}   target {MOST_GROWTH}: {'met' if met else 'MISSED'}",
        flush=True,
    )
    return [met]


def scripts():
    def compare(name, report):
        def run(*watch):
            command = [sys.executable, *watch, watch_jobs.__file__, name]
            return timed(lambda: subprocess.run(command, capture_output=True, check=True))

        turns = [(run(), run("-m", "lazyir", "watch", "--report", report)) for _ in range(4)]
        plain, watched = zip(*turns[1:], strict=True)  # The first turn pays for cold imports.
        coverage = json.loads(report.read_text())["coverage"]
        return verdict(f"script, {name}", plain, watched, 3, f"; {coverage['compared']:,} results compared")

    with tempfile.TemporaryDirectory() as folder:
        return [compare(name, Path(folder, "report.json")) for name in watch_jobs.SMALL]


def main():
    parts = {part.__name__: part for part in (steps, memory, scripts)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    os.environ.setdefault("PJRT_DEVICE", "CPU")
    return int(not all(parts[parser.parse_args().part]()))


if __name__ == "__main__":
    sys.exit(main())
