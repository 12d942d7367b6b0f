"""The interpreter beside XLA and eager PyTorch, from lazy IR and from HLO. Needs the extras `xla` and `test`.

    OMP_NUM_THREADS=1 PJRT_DEVICE=CPU python -m benchmarks.interpreter [first] [steady]

Times are CPU seconds, so that the number of cores does not enter. Exits 1 on a miss.
"""

import gc
import sys
import time
import tracemalloc
from functools import partial
from statistics import median

import numpy as np
import torch_xla

import lazyir
from benchmarks.workloads import llama, resnet
from lazyir.interp.binding import bind
from lazyir.interp.loop import Machine
from lazyir.interp.memory import live_set
from lazyir.ops.resolve import resolve
from tests.ops.lazy.harness import record

FORMS = ("lazy", "hlo")
LEAST_SPEEDUP, MOST_TIME, MOST_MEMORY = 20, 2, 1.5


def seconds(function, repeats=1):
    def once():
        gc.collect()
        start = time.process_time()
        function()
        return time.process_time() - start

    return min(once() for _ in range(repeats))


def verdict(line, target, met):
    print(f"{line}; target {target}: {'met' if met else 'MISSED'}", flush=True)
    return met


def first_answer(name, step, arguments):
    roots = step(*(x.to(torch_xla.device()) for x in arguments))
    xla = seconds(lambda: torch_xla._XLAC._xla_get_cpu_tensors(roots))
    recording = record(step, *arguments)
    for form in FORMS:
        ours = seconds(partial(recording.interpret, form))
        require_agreement(recording, form)
        line = f"{name:7}{form:5} text to first answer {ours:5.3f} s, XLA {xla:5.2f} s: {xla / ours:.0f} times faster"
        yield verdict(line, LEAST_SPEEDUP, xla / ours >= LEAST_SPEEDUP)


def steady_state(name, step, arguments):
    recording = record(step, *arguments)
    for form in FORMS:
        require_agreement(recording, form)
        program = resolve(lazyir.parse(recording.texts[form])[0])
        inputs = dict(zip(sorted(program.inputs), recording.inputs, strict=True))
        names = recording.roots if form == "lazy" else [program.roots[0].node.name]
        sides = partial(lazyir.run, program.graph, inputs, names), partial(step, *arguments)
        turns = [[seconds(side) for side in sides] for _ in range(5)]
        (ours, eager), ratio = map(median, zip(*turns, strict=True)), median(a / b for a, b in turns)
        line = f"{name:7}{form:5} a step {ours:5.2f} s, eager {eager:5.2f} s: {ratio:4.2f} times"
        yield verdict(line, MOST_TIME, ratio <= MOST_TIME)
        given, wanted = bind(program, inputs), [program.find(name) for name in names]
        live = live_set(Machine(program).plan(wanted, {ref.step for ref in given}), wanted)
        tracemalloc.start()
        lazyir.run(program.graph, inputs, names)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        line = f"{name:7}{form:5} peak {peak >> 20} MiB, live set {live >> 20} MiB: {peak / live:4.2f} times"
        yield verdict(line, MOST_MEMORY, peak <= MOST_MEMORY * live)


def require_agreement(recording, form):
    for ours, theirs in zip(recording.interpret(form), recording.results, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-3)


if __name__ == "__main__":
    parts, met = sys.argv[1:] or ["first", "steady"], []
    if "first" in parts:
        met += first_answer("Llama", *llama(width=64, tokens=32, layers=4))
        met += first_answer("ResNet", *resnet(width=64, batch=2, side=16))
    if "steady" in parts:
        met += steady_state("Llama", *llama(width=512, tokens=1024, layers=4))
        met += steady_state("ResNet", *resnet(width=512, batch=16, side=32))
    sys.exit(not (met and all(met)))
