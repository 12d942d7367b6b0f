"""Compare what the device returned with the interpreted graph.

Unlike a single call, a whole step lets rounding grow, so a difference has to survive three tests: it is not small, it
remains when the step is resumed from the device's other results, and other rounding does not move the value as far.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lazyir.hook.calls import Execution
from lazyir.hook.checks.jitter import AMPLITUDE, finer, jittered
from lazyir.hook.checks.side import SideGraph
from lazyir.hook.checks.tolerance import close, epsilon_of, largest, slack
from lazyir.interp.compare import errors
from lazyir.ops.dtypes import Array, convert

_NOISE = 16


class Result(NamedTuple):
    step: int
    device: Array
    interpreted: Array


@dataclass(frozen=True)
class Suspect:
    """A result that rounding does not explain, unless it tipped a comparison somewhere on the way."""

    execution: Execution
    side: SideGraph
    result: Result
    foreign: bool
    """The executable came from the cache, and this graph was not seen to be compiled."""


def observed(execution: Execution) -> list[Result]:
    """The distinct results that both sides have."""
    results = {
        pin.step: Result(pin.step, returned, convert(pin.value, returned.dtype))
        for pin, returned in zip(execution.roots, execution.returned, strict=False)
        if returned is not None and pin.value is not None and returned.shape == pin.value.shape
    }
    return sorted(results.values(), key=lambda result: result.step)


def first_wrong(
    results: Sequence[Result], side: SideGraph, hardware: str, strict: bool, known: Mapping[int, Array] | None = None
) -> Result | None:
    """The earliest of `results` that differs by more than rounding explains, if they started from `known`."""
    known = known or {}
    epsilon = side.epsilon(range(max(known, default=0), results[-1].step + 1)) if results else 0.0
    relative = slack(epsilon) * (1 if strict or epsilon > 1e-6 else 32)
    failing = {r.step: r for r in results if not close(r.device, r.interpreted, relative)}
    if not failing:
        return None
    anchors = {**known, **{r.step: r.device for r in results if r.step not in failing}}
    resumed = False
    while failing:
        behind = side.downstream(lambda step: any(ref.step in failing for ref in step.args))
        wave = [result for step, result in failing.items() if step not in behind]
        if resumed:
            again = side.compute([result.step for result in wave], anchors) or [r.interpreted for r in wave]
            wave = [r._replace(interpreted=convert(x, r.device.dtype)) for r, x in zip(wave, again, strict=True)]
        if wrong := _unexplained(wave, side, anchors if resumed else known, hardware, relative):
            return wrong[0]
        for result in wave:
            anchors[result.step] = failing.pop(result.step).device
        resumed = True
    return None


def first_unequal(results: Sequence[Result]) -> Result | None:
    """The earliest of `results` that is off by more than a few units in the last place."""
    return next((r for r in results if not close(r.device, r.interpreted, slack(epsilon_of(r.device)) / 2)), None)


def _unexplained(
    results: Sequence[Result], side: SideGraph, known: Mapping[int, Array], hardware: str, relative: float
) -> list[Result]:
    """Those that differ by more than a multiple of how far other ways of rounding move them."""
    doubtful = [r for r in results if not close(r.device, r.interpreted, relative, _NOISE * side.noise.get(r.step, 0))]
    steps = [result.step for result in doubtful]

    def other_runs() -> Iterator[tuple[Sequence[Array] | None, float]]:
        yield finer(side, steps, known), _NOISE
        if hardware != "CPU":
            yield side.compute(steps, known, "tpu"), _NOISE
        yield from ((run, _NOISE / 2 / AMPLITUDE) for run in jittered(side, steps, known))

    allowed = {result.step: np.zeros(result.device.shape) for result in doubtful}
    for run, factor in other_runs() if doubtful else ():
        values = dict(zip(steps, run, strict=True)) if run else {}
        for result in doubtful if values else ():
            moved = errors(result.interpreted, values[result.step])
            spread = largest(moved) if epsilon_of(result.device) else 0.0
            allowed[result.step] = np.maximum(allowed[result.step], factor * np.maximum(moved, spread))
        doubtful = [r for r in doubtful if not close(r.device, r.interpreted, relative, allowed[r.step])]
        if not doubtful:
            break
    return doubtful
