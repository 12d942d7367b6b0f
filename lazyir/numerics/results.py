"""Judge a result of a whole graph, in which rounding has had room to grow, against the interpreter's value."""

import numpy as np

from lazyir.numerics.difference import errors
from lazyir.numerics.elements import close, epsilon_of, equal, norm, outside, sizes_of, slabs, spread, taken
from lazyir.ops.dtypes import Array

_SMALL_PART = 0.05
_USUAL_ERRORS = 4
"""In healthy bfloat16 training steps, the ratio that `is_unusually_far` measures stays below 2."""


def is_near(actual: Array, computed: Array, relative: float) -> bool:
    """Whether every element is within `relative` of its own size and of that of the result's large elements."""
    return equal(actual, computed) or close(actual, computed, relative, relative * sizes_of(computed).large)


def is_unusually_far(actual: Array, computed: Array, other: Array, relative: float) -> bool:
    """Whether `actual` as a whole is more than `relative` off, and several times as far as a run that rounds otherwise.

    That proves nothing, since one rounding error can shift all elements alike. It is a reason to look at each op.
    """
    distance = _distance(actual, computed)
    return distance > relative * norm(computed) and distance > _USUAL_ERRORS * _distance(other, computed)


def _distance(x: Array, other: Array) -> float:
    """The Euclidean distance, over the elements that are finite on both sides."""
    with np.errstate(all="ignore"):
        gaps = (np.abs(ours - theirs) for ours, theirs in slabs(x, other))
        return float(np.sqrt(sum(np.square(gap[np.isfinite(gap)], dtype=np.float64).sum() for gap in gaps)))


class Dispute:
    """Which elements of a result are more than `relative` off, and not yet explained by another run of the graph.

    A step has as many disputes as parameters, so it keeps one bit for each element, and is shown the values each time.
    """

    def __init__(self, relative: float) -> None:
        self._relative = relative
        self._open: Array | None = None
        """Packed; None before the first run."""
        self.is_settled = False

    def allow_rounding(self, actual: Array, computed: Array, other: Array, margin: float) -> None:
        """Excuse what lies within `margin` times the distance to `other`, a run that rounds in another way.

        Rounding errors are random, so in floats the farthest that any element moves counts for all.
        """
        reach = margin * spread(computed, other) if epsilon_of(computed) else 0.0
        where = outside(actual, computed, self._relative, self._relative * sizes_of(computed).large + reach)
        if self._open is not None:
            where = where[np.unpackbits(self._open)[where] > 0]
        gap, moved = (errors(taken(x, where), taken(computed, where)) for x in (actual, other))
        self._leave_open(where[gap > margin * moved], computed.size)

    def allow_tipping(self, actual: Array, computed: Array, other: Array, margin: float) -> None:
        """Excuse only the elements that change by about as much in `other`, a run in which close comparisons are
        flipped.
        """
        where = self._where(computed.size)
        gap, moved = (errors(taken(x, where), taken(computed, where)) for x in (actual, other))
        reach = np.maximum(moved, spread(computed, other)) if epsilon_of(computed) else np.inf
        self._leave_open(where[(moved == 0) | (gap > margin * reach)], computed.size)

    def is_small(self, actual: Array, computed: Array) -> bool:
        """Whether what is left is a small part of the whole, as when a few elements took another branch."""
        where = self._where(computed.size)
        if not epsilon_of(computed):
            return where.size <= _SMALL_PART * computed.size
        with np.errstate(over="ignore"):
            distance = np.linalg.norm(errors(taken(actual, where), taken(computed, where)))
        return bool(distance <= _SMALL_PART * norm(computed))

    def _where(self, size: int) -> Array:
        return np.flatnonzero(np.unpackbits(self._open)) if self._open is not None else np.arange(size)

    def _leave_open(self, where: Array, size: int) -> None:
        mask = np.zeros(size, bool)
        mask[where] = True
        self._open, self.is_settled = np.packbits(mask), not where.size
