"""Judge a result of a whole graph, in which rounding has had room to grow, against the interpreter's value."""

import numpy as np

from lazyir.numerics.difference import errors
from lazyir.numerics.elements import TINY, epsilon_of, norm, outside, spread, taken, typical
from lazyir.ops.dtypes import Array

_SMALL_PART = 0.05


class Dispute:
    """The elements of a result that are more than `relative` off, less those that other runs have explained."""

    def __init__(self, actual: Array, computed: Array, relative: float) -> None:
        self._where = outside(actual, computed, relative)
        self._gap = errors(taken(actual, self._where), taken(computed, self._where))
        self._is_float = bool(epsilon_of(computed))
        self._whole = norm(computed) if self._is_float and self._where.size else float(computed.size)
        self._excess = self._gap
        if self._is_float and self._where.size:
            sizes = np.nan_to_num(errors(taken(computed, self._where), np.zeros(())), posinf=0)
            self._excess = self._gap - relative * (sizes + typical(computed)) - TINY

    def __bool__(self) -> bool:
        return bool(self._where.size)

    @property
    def is_small(self) -> bool:
        """Whether what is left is a small part of the whole, as when a few elements took another branch."""
        with np.errstate(over="ignore"):
            size = np.linalg.norm(self._gap) if self._is_float else self._gap.size
        return bool(size <= _SMALL_PART * self._whole)

    def allow_rounding(self, computed: Array, other: Array, margin: float) -> None:
        """Excuse what lies within `margin` times the distance to `other`, a run that rounds in another way.

        Rounding errors are random, so in floats the farthest that any element moves counts for all.
        """
        moved = errors(taken(computed, self._where), taken(other, self._where))
        if self._is_float:
            moved = np.maximum(moved, spread(computed, other))
        self._keep(self._excess > margin * moved)

    def allow_tipping(self, computed: Array, other: Array, margin: float) -> None:
        """Excuse the elements that change in `other`, a run in which near decisions tip, by about as much."""
        moved = errors(taken(computed, self._where), taken(other, self._where))
        reach = np.maximum(moved, spread(computed, other)) if self._is_float else np.inf
        self._keep((moved == 0) | (self._excess > margin * reach))

    def _keep(self, kept: Array) -> None:
        self._where, self._gap, self._excess = self._where[kept], self._gap[kept], self._excess[kept]
