"""Measure `lazyir fuzz` on torch-xla 2.9. It needs the extra `fuzz`. Exits 1 on a miss.

    python -m benchmarks.fuzz scripts DIR
    python -m benchmarks.fuzz planted ../shared/planted
    python -m benchmarks.fuzz page DIR > docs/torch-xla-faults.md

`scripts` runs each script of the run in DIR in a Python of its own, and counts its calls. `planted` plants each fault
of that folder's scorer in each of its kernels, and fuzzes the kernel's family. `page` lists the faults of a run.
"""

import os
import re
import runpy
import statistics
import subprocess
import sys
import tempfile
import textwrap
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import product
from pathlib import Path

import msgspec

from lazyir.fuzzing.campaign import Settings, run_campaign
from lazyir.fuzzing.faults import INDEX, FuzzReport
from lazyir.fuzzing.messages import ERRORS, RunScript
from lazyir.fuzzing.programs import Backend
from lazyir.fuzzing.scripts import SHOWS
from lazyir.fuzzing.workers import Workers

MOST_CALLS, LEAST_FOUND, MOST_PROGRAMS, LEAST_MOVE = 5, 0.95, 60, 0.01
FAMILIES = {
    "_softmax": "softmax,log_softmax,softmin",
    "_softmax_backward_data": "softmax,log_softmax,softmin",
    "sigmoid": "sigmoid,logsigmoid,hardsigmoid,tanh",
    "mm": "mm,bmm,addmm,matmul",
    "cumsum": "cum*",
    "amax": "amax,amin,aminmax",
    "gelu_backward": "gelu,silu,mish,relu",
    "topk": "topk,sort,kthvalue",
    "scatter.src": "scatter,scatter_add,gather,topk",
    "native_batch_norm": "layer_norm,batch_norm,group_norm",
    "qr": "qr,cholesky",
}
PLANT = """
import os, runpy

if "PLANTED" in os.environ:
    scorer, kernel, fault = os.environ["PLANTED"].split("|")
    names = runpy.run_path(scorer)
    planting = names["planted"](kernel, names["FAULTS"][fault])
    planting.__enter__()
"""
PAGE_HEAD = """# Faults in torch-xla 2.9

One run of [`lazyir fuzz`](fuzz.md), of {programs:,} programs on the CPU device of torch-xla 2.9.0, listed these {count}
entries. Some of them share a cause. Each works in eager PyTorch, and was run to confirm that it fails on the device.
Long tensors are cut short here; the fuzzer's own scripts have them whole. Where a [rule](rules.md) is named, `lazyir
check` also finds the fault in a dump. `python -m benchmarks.fuzz page` writes this page."""
SECTIONS = {"Wrong results and gradients": None, "Errors": "device-raises", "Crashes": "device-crashes"}


def faults_in(folder):
    return msgspec.json.decode((folder / INDEX).read_bytes(), type=FuzzReport)


def lines_of(script):
    body = script.read_text().partition("def program(device):\n")[2].partition("    return ")[0]
    return textwrap.dedent(body).splitlines()


def scripts(folder):
    def shows(fault):
        done = subprocess.run([sys.executable, folder / fault.script], capture_output=True, text=True, check=False)
        if not (is_shown := done.returncode == 1 and SHOWS in done.stdout):
            print(f"{fault.script} does not show its fault", flush=True)
        return is_shown

    faults = faults_in(folder).faults
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        shown = sum(pool.map(shows, faults))
    calls = [sum(not line.endswith(".to(device)") for line in lines_of(folder / fault.script)) for fault in faults]
    median = statistics.median(calls)
    print(f"{shown} of {len(faults)} scripts show their fault; calls: median {median}, most {max(calls)}")
    return shown == len(faults) and median <= MOST_CALLS


class Found(Exception):
    """Ends a run, with the number of programs that it took."""


def programs_until_found(kernel, out, sound_device):
    """A listed fault is the planted one if its script passes on the device that has nothing planted."""

    def progress(report, fault):
        if fault and sound_device.ask(RunScript((out / fault.script).read_text()), bool).answer is False:
            raise Found(report.programs)

    settings = Settings(out, MOST_PROGRAMS, ops=FAMILIES[kernel].split(","), workers=1, imports=["plant"])
    try:
        run_campaign(settings, progress)
    except Found as found:
        return found.args[0]
    return None


def effective_plants(folder):
    """As in the scorer, a fault counts only if it moves the result of one of its cases."""
    scorer, cases = runpy.run_path(str(folder / "score.py")), runpy.run_path(str(folder / "cases.py"))["CASES"]
    torch = scorer["torch"]
    x = torch.randn(6, 8, generator=torch.Generator().manual_seed(1))

    def moves(kernel, gradient, call, fault):
        right, _ = scorer["execute"](call, gradient, x, watch=False)
        with scorer["planted"](kernel, scorer["FAULTS"][fault]):
            seen, _ = scorer["execute"](call, gradient, x, watch=False)
        return (seen - right).abs().max() > LEAST_MOVE * right.abs().max()

    for kernel, fault in product(dict.fromkeys(case[0] for case in cases.values()), scorer["FAULTS"]):
        if any(moves(*case, fault) for case in cases.values() if case[0] == kernel):
            yield kernel, fault
        else:
            print(f"{kernel}, {fault}: changes no result", flush=True)


def planted(folder):
    scorer = folder.resolve() / "score.py"
    plants, counts = list(effective_plants(folder)), Counter()
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "plant.py").write_text(PLANT)
        os.environ["PYTHONPATH"] = os.pathsep.join([scratch, *sys.path])
        with closing(Workers(1, Backend("xla"), 60)) as sound_device:
            for kernel, fault in plants:
                os.environ["PLANTED"] = f"{scorer}|{kernel}|{fault}"
                programs = programs_until_found(kernel, Path(scratch, f"{kernel}-{fault}"), sound_device)
                counts.update(planted=1, found=programs is not None)
                print(f"{kernel}, {fault}: {f'found by program {programs}' if programs else 'missed'}", flush=True)
    print(f"{counts['found']} of {counts['planted']} planted faults found")
    return counts["found"] >= LEAST_FOUND * counts["planted"]


def page(folder):
    report = faults_in(folder)
    print(PAGE_HEAD.format(count=len(report.faults), programs=report.programs))
    for heading, rule in SECTIONS.items():
        print(f"\n## {heading}")
        faults = [x for x in report.faults if x.rule == rule or (not rule and x.rule not in ERRORS)]
        for fault in sorted(faults, key=lambda x: (x.causes[0].is_corner_case, x.causes[0].ops)):
            known = f" Rule: `{fault.known_rule}`." if fault.known_rule else ""
            message = textwrap.shorten(fault.message.replace(", where eager PyTorch does not", ""), 220)
            code = [re.sub(r"(tensor\(\[.{30,}?), .{30,}\]", r"\1, ...]", x) for x in lines_of(folder / fault.script)]
            comment = textwrap.wrap(message, 116, initial_indent="# ", subsequent_indent="# ")
            names = ", ".join(f"`{op}`" for op in fault.causes[0].ops)
            print("", f"**{names}**.{known}", "", "```python", *comment, *code, "```", sep="\n")
    return True


if __name__ == "__main__":
    parts = {"scripts": scripts, "planted": planted, "page": page}
    if len(sys.argv) != 3 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    sys.exit(not parts[sys.argv[1]](Path(sys.argv[2])))
