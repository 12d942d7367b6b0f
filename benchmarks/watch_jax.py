"""Watch a transformer's training loop in JAX, with dropout and Adam. Exits 1 on a miss.

    python -m benchmarks.watch_jax quiet|planted|steps

`quiet`: no alarm, every executable checked, the same losses, and the peak memory. `planted`: faults between the graph
and the device. `steps`: the wall time of a step that is only watched.
"""

import json
import multiprocessing
import resource
import statistics
import subprocess
import sys
import timeit
from collections import Counter
from contextlib import nullcontext
from functools import partial
from itertools import product

import jax
import numpy as np

import lazyir
from benchmarks import jax_faults, jax_steps

MOST_MEMORY, MOST_TIME, STEP_SECONDS = 1.5, 1.05, 0.05
TURNS, FIRST_TURNS = 400, 10
PLANTED_OPS = "add", "subtract", "multiply", "divide", "dot_general", "exponential", "tanh", "rsqrt", "reduce", "sqrt"


def loss(weights, batch):
    tokens, key = batch

    def layer(x, own):
        kept = jax.random.bernoulli(jax.random.fold_in(key, own["q"].size), 0.9, x.shape)
        return jax_steps.block(jax.numpy.where(kept, x / 0.9, 0), own)

    return jax_steps.transformer(weights, tokens, layer)


def training(dtype, batch, layers=4):
    """A function that makes one step, and returns its loss and its state."""
    chance, shapes = np.random.default_rng(0), jax_steps.transformer_weights(dtype=dtype)
    shapes["layers"] = shapes["layers"][:1] * layers

    def filled(low, high):
        return jax.tree.map(lambda x: jax.device_put(chance.uniform(low, high, x.shape).astype(x.dtype)), shapes)

    state, keys = (filled(-0.08, 0.08), filled(0, 0), filled(0, 0)), iter(jax.random.split(jax.random.key(0), 2000))
    function = jax.jit(partial(jax_steps.adam, loss), donate_argnums=0)

    def step():
        nonlocal state
        state, value = function(state, (chance.integers(0, jax_steps.WORDS, batch, np.int32), next(keys)))
        return float(value), state

    return step


def one_run(dtype, is_watched):
    with lazyir.watch() if is_watched else nullcontext() as watcher:
        step = training(dtype, (8, 128))
        losses = [step()[0] for _ in range(6)]
    report = watcher.report if watcher else lazyir.Report()
    alarms = [finding.message for finding in report.findings if finding.severity != "note"]
    unchecked = report.coverage.unchecked if report.coverage else 0
    print(json.dumps([losses, alarms, unchecked, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10]))


def quiet():
    for dtype in ("float32", "bfloat16"):
        commands = ([sys.executable, "-m", __spec__.name, dtype, mode] for mode in ("", "watched"))
        plain, (losses, alarms, unchecked, peak) = (json.loads(subprocess.check_output(x)) for x in commands)
        memory = f"{peak} MiB, {peak / plain[3]:.2f} times the plain run"
        print(f"{dtype}: alarms {alarms}, {unchecked} results unchecked, same losses {losses == plain[0]}, {memory}")
        yield not (alarms or unchecked) and losses == plain[0] and peak <= MOST_MEMORY * plain[3]


def planted():
    """As in the torch-xla scorer, a fault counts if it moves a result by far more than rounding does."""
    for dtype, scale, least_move in (("float32", 1.02, 0.01), ("bfloat16", 1.25, 0.2)):
        right, counts = first_results(dtype), Counter()
        for op, factor in product(PLANTED_OPS, (scale, -1)):
            with jax_faults.planted(lambda kind, op=op: kind[0] == op, factor), lazyir.watch(steps=range(1)) as watcher:
                seen = first_results(dtype)
            if all(abs(x - y).max() <= least_move * abs(y).max() for x, y in zip(seen, right, strict=True)):
                continue
            lines = [finding.labels[0].text for finding in watcher.report.findings if finding.rule == "miscompiled"]
            counts.update(planted=1, caught=bool(lines), located=any(f"stablehlo.{op}" in line for line in lines))
            print(f"  {op} times {factor}: {[line[:50] for line in lines]}", flush=True)
        print(f"{dtype}: {dict(counts)}")
        yield counts["caught"] >= 0.99 * counts["planted"]


def first_results(dtype):
    return [np.asarray(x, np.float64) for x in jax.tree.leaves(training(dtype, (2, 16), layers=1)())]


def length_for(seconds):
    """The longest sequence for which a plain step takes at most that long on this machine."""
    for length in range(128, 8, -8):
        step = training("float32", (2, length))
        if statistics.median(timeit.repeat(step, number=1, repeat=9)) <= seconds:
            return length
    return 8


def make_steps(connection, length, is_watched):
    """Make one step whenever the other end asks, and answer with its wall time."""
    step = training("float32", (2, length))
    with lazyir.watch() if is_watched else nullcontext():
        while connection.recv():
            connection.send(timeit.timeit(step, "import gc; gc.enable()", number=1))


def steps():
    """A plain and a watched process take turns at each step, since the machine's speed drifts within seconds."""
    context, length, sides = multiprocessing.get_context("spawn"), length_for(STEP_SECONDS), []
    for is_watched in (False, True):
        ours, theirs = context.Pipe()
        context.Process(target=make_steps, args=(theirs, length, is_watched)).start()
        sides.append(ours)

    def timed(side):
        side.send(True)
        return side.recv()

    turns = [[timed(side) for side in sides] for _ in range(TURNS)][FIRST_TURNS:]
    for side in sides:
        side.send(False)
    ratio = statistics.median(watched / plain for plain, watched in turns)
    print(f"{ratio:.3f} times a plain step of {1000 * statistics.median(plain for plain, _ in turns):.1f} ms")
    yield ratio <= MOST_TIME


if __name__ == "__main__":
    parts = {"quiet": quiet, "planted": planted, "steps": steps}
    if len(sys.argv) == 3:
        one_run(sys.argv[1], bool(sys.argv[2]))
    elif len(sys.argv) == 2 and sys.argv[1] in parts:
        met = list(parts[sys.argv[1]]())
        sys.exit(not all(met))
    else:
        sys.exit(__doc__)
