"""Compute a result again in float64, in eager PyTorch and in the graph, for the elements that are in doubt."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial

import numpy as np

from lazyir.hook.pytorch.eager.run import Values
from lazyir.hook.pytorch.functions import is_pointwise, leaves
from lazyir.hook.pytorch.records import HostCopy, TorchCall
from lazyir.numerics.difference import errors
from lazyir.numerics.elements import epsilon_of, has_nan, taken
from lazyir.numerics.sensitivity import RUNS, perturbed
from lazyir.ops.dtypes import Array, convert
from lazyir.oracle.excerpt import WORTH_NARROWING, Excerpt
from lazyir.oracle.records import Snapshot

_IN_PLACE_OF_NAN = (-1e4, 1e4)


class Reruns:
    """The `numerics.calls.Reruns` of one result or one gradient."""

    def __init__(
        self,
        compute: Callable[[Values], Array],
        operands: Sequence[Snapshot],
        shape: tuple[int, ...],
        elementwise: Callable[[], bool],
        parts: Callable[[], Sequence[Excerpt]],
    ) -> None:
        """`compute` gives eager's result in float64. The graph's is the sum of `parts`, if there are any.

        Most results need no rerun, so nothing is worked out here.
        """
        self._compute, self._operands, self._shape = compute, operands, shape
        self._is_elementwise, self._make_parts = elementwise, parts

    @cached_property
    def _narrows(self) -> bool:
        """Whether only the elements in doubt are computed."""
        return math.prod(self._shape) >= WORTH_NARROWING and self._is_elementwise()

    @cached_property
    def _parts(self) -> Sequence[Excerpt]:
        return self._make_parts()

    def eager(self, where: Array, change: Callable[[Array], Array] = lambda x: x) -> Array | None:
        """`change` is applied to each float operand."""
        try:
            values = {}
            for operand in self._operands:
                x = operand.require()
                x = taken(np.broadcast_to(x, self._shape), where) if self._narrows and x.ndim else x
                is_float = operand.dtype.is_floating_point or operand.dtype.is_complex
                values[operand] = change(_double(x)) if is_float else x
            result = self._compute(values)
        except Exception:
            return None
        if result.shape != (where.shape if self._narrows else self._shape):
            return None
        return result if self._narrows else taken(result, where)

    def eager_perturbed(self, where: Array, amplitude: float) -> Iterator[Array]:
        generator = np.random.default_rng(0)
        for _ in range(RUNS):
            if (run := self.eager(where, lambda x: perturbed(x, amplitude, generator))) is not None:
                yield run

    def graph(self, where: Array, run: int | None = None) -> Array | None:
        found = [value for part in self._parts if (value := part.at(where, run)) is not None]
        return np.asarray(sum(found[1:], found[0])) if found and len(found) == len(self._parts) else None

    def graph_perturbed(self, where: Array) -> Iterator[Array]:
        return (values for run in range(RUNS) if (values := self.graph(where, run)) is not None)

    def follow_from_nan(self, actual: Array, where: Array) -> bool:
        """Whether each of these elements is reached by a NaN among the operands, in eager or on the device."""
        if not any(has_nan(operand.require()) for operand in self._operands) or (exact := self.eager(where)) is None:
            return False
        reached = np.isnan(_double(taken(actual, where))) if epsilon_of(actual) else np.zeros(where.shape, bool)
        for number in _IN_PLACE_OF_NAN:
            run = self.eager(where, partial(_without_nan, number))
            reached |= run is not None and errors(run, exact) > 0
        return bool(reached.all())


def is_elementwise(call: TorchCall, shape: tuple[int, ...]) -> bool:
    """Whether each element of a result of `call` that has `shape` follows from the same element of its operands."""
    if call.random or call.bases or not is_pointwise(call.function):
        return False
    on_host = any(isinstance(x, HostCopy) or getattr(x, "ndim", 0) for x in leaves(call.arguments))
    return not on_host and np.broadcast_shapes(*(call.before[slot].shape for slot in call.operands)) == shape


def _without_nan(number: float, x: Array) -> Array:
    return np.where(np.isnan(x), number, x)


def _double(x: Array) -> Array:
    return convert(x, np.dtype(np.complex128 if x.dtype.kind == "c" else np.float64))
