"""Tell which indices out of range matter: point those of one op elsewhere, and see whether a result changes."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from lazyir.interp.evaluate import evaluate_replicas
from lazyir.interp.indices import Stray, StrayIndices
from lazyir.interp.loop import Listener, Machine
from lazyir.interp.values import leaves
from lazyir.ops.dtypes import Array
from lazyir.ops.hlo.sharding import device_count
from lazyir.ops.program import Program, Ref, Step, Value

_MOST_TRIED = 6


_Found = dict[int, tuple[Stray, Step]]
"""By the id of the step, in any computation; with the outermost step that runs it."""


class _Redirecting(Machine):
    def __init__(self, target: Step | None, strays: _Found, program: Program, **settings: Any) -> None:
        super().__init__(program, **settings)
        self._target, self._strays = target, strays

    def check_indices(self, indices: Array, limit: int | Array, effect: str) -> Array:
        is_low, is_high = indices < 0, indices >= limit
        if not np.any(is_low | is_high):
            return indices
        if id(self.step) not in self._strays and self._outermost:
            (listener := StrayIndices()).out_of_range(self.step, indices, limit, effect)
            self._strays[id(self.step)] = listener.strays[self.step.number], self._outermost
        return np.where(is_high, 0, np.where(is_low, limit - 1, indices)) if self.step is self._target else indices


def strays_that_matter(
    program: Program, given: Mapping[Ref, Value], wanted: Sequence[Ref]
) -> Iterator[tuple[Stray, Step]]:
    """The indices out of range that change a result, each with the step of `program` that is its op or calls it."""
    devices = device_count(program)
    listeners = [[Listener()]] * devices  # With a listener, a machine follows the outermost step.

    def results(target: Step | None, strays: _Found) -> list[bytes]:
        machine = partial(_Redirecting, target, strays)
        values = evaluate_replicas(program, [given] * devices, wanted, listeners=listeners, new_machine=machine)[0]
        return [x.tobytes() for x in leaves(*values)]

    strays: _Found = {}
    plain = results(None, strays)
    for stray, outermost in list(strays.values())[:_MOST_TRIED]:
        if results(stray.step, {}) != plain:
            yield stray, outermost
