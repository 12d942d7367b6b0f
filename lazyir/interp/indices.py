"""Record indices that are out of range, which a device clamps or drops in silence."""

from typing import NamedTuple

import numpy as np

from lazyir.interp.loop import Listener
from lazyir.interp.values import position
from lazyir.ops.dtypes import Array
from lazyir.ops.program import Step


class Stray(NamedTuple):
    """The indices of one step that are out of range, and the first of them."""

    step: Step
    total: int
    value: int
    limit: int
    effect: str
    at: tuple[int, ...]


class StrayIndices(Listener):
    """Collects `strays`, by step number."""

    def __init__(self) -> None:
        self.strays: dict[int, Stray] = {}

    def out_of_range(self, step: Step, indices: Array, limit: int | Array, effect: str) -> None:
        indices, limits = np.broadcast_arrays(indices, limit)
        outside = (indices < 0) | (indices >= limits)
        at = position(outside.argmax(), outside.shape)
        stray = Stray(step, int(np.count_nonzero(outside)), int(indices[at]), int(limits[at]), effect, at)
        self.strays.setdefault(step.number, stray)
