"""Other ways in which a correct device could round a graph. A result may be off by about as much as they change it."""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Iterator
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from lazyir.interp.evaluate import Alteration
from lazyir.interp.kernels import Kernel, Precision
from lazyir.numerics.elements import SINGLE, epsilon_of, slack, typical
from lazyir.ops.declare import Trait
from lazyir.ops.dtypes import Array, compact, convert, is_complex, is_float, machine_epsilon, numpy_type, widen
from lazyir.ops.program import Program, Step

RUNS = 6
"""How often a random perturbation is tried before an element counts as unexplained."""
NOTICEABLE = 2e-3
"""Up to this relative error, the way in which XLA computes the variance of a norm counts as rounding."""
_FACTORISATION = re.compile("Qr|Eigh|lapack_|cholesky|triangular-solve")
_MARGIN = 8
_JITTER = 2
"""In units of the last place."""


class Variant(NamedTuple):
    """One way to run a graph."""

    precision: Precision = "device"
    alter: Alteration | None = None
    margin: float = _MARGIN
    """A result may be off by this many times as much as this run changes it."""


class Rounding:
    """Which steps of a program round, and which make a decision, such as a comparison, on a rounded value."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.epsilons = [_epsilon(step.node.shape.dtype) for step in program.steps]
        """Of each step's own type; 0 unless that is a float."""

    def downstream(self, start: Callable[[Step], bool], stop: Container[int] = ()) -> set[int]:
        """The steps for which `start` holds, and all that depend on one other than by way of `stop`."""
        found: set[int] = set()
        for step in self.program.steps:
            if any(ref.step in found and ref.step not in stop for ref in step.args) or start(step):
                found.add(step.number)
        return found

    def narrowest(self, stop: Container[int] = ()) -> list[float]:
        """For each step, the spacing of the narrowest float type on the way to it from the inputs or from `stop`."""
        found: list[float] = []
        for step, own in zip(self.program.steps, self.epsilons, strict=True):
            behind = [(self.epsilons if ref.step in stop else found)[ref.step] for ref in step.args]
            found.append(max([own, *behind]))
        return found

    @cached_property
    def rounded(self) -> set[int]:
        """The steps whose value depends on some rounding."""
        return self.downstream(
            lambda step: (
                bool(self.epsilons[step.number]) and not _only_copies(step, "input", "constant", "cast", "exact")
            )
        )

    @cached_property
    def tipped(self) -> set[int]:
        """The steps that depend on a decision which the last bit of a rounded value can flip, as in a ReLU."""
        return self.downstream(lambda step: self._deciding_operand(step) is not None)

    def variants(self, rounds_products: bool) -> Iterator[Variant]:
        """The runs that show what rounding alone can do, the cheapest and most telling first."""
        yield Variant("float64", self._in_single_range)
        if rounds_products:
            yield Variant("tpu")
        generator = np.random.default_rng(0)
        for _ in range(RUNS):
            yield Variant("device", partial(self._jittered, generator), _MARGIN / _JITTER)

    def narrow_sums(self) -> Iterator[Variant]:
        """A run in which only the sums in a narrow type are rounded otherwise, if there are any."""
        generator = np.random.default_rng(0)

        def alter(step: Step, kernel: Kernel) -> Kernel:
            return self._jittered(generator, step, kernel) if _is_narrow_sum(step) else kernel

        if any(map(_is_narrow_sum, self.program.steps)):
            yield Variant("device", alter)

    def tippings(self) -> Iterator[Variant]:
        """Two runs, such that each decision that is close enough to flip goes the other way in one of them."""
        for direction in (1, -1):
            yield Variant("device", partial(self._tipping, direction))

    def _deciding_operand(self, step: Step) -> int | None:
        if step.resolved.has("discontinuous") or not self.epsilons[step.number]:
            rounded = (n for n, ref in enumerate(step.args) if self.epsilons[ref.step] and ref.step in self.rounded)
            return next(rounded, None)
        return None

    def _in_single_range(self, step: Step, kernel: Kernel) -> Kernel:
        """Give a float64 kernel the range of float32.

        Overflow and underflow are not rounding, and would excuse any result.
        """
        if step.node.shape.dtype not in ("f32", "bf16") or step.number not in self.rounded or _only_copies(step):
            return kernel
        return lambda operands: [in_single_range(kernel(operands)[0])]

    def _jittered(self, generator: np.random.Generator, step: Step, kernel: Kernel) -> Kernel:
        """Perturb the last bits of a kernel's results, since a float64 run misses rounding that happens to cancel.

        `a * b - a * b` is 0 in every precision, but not on a device that fuses the subtraction with one product.
        """
        if _only_copies(step, "cast"):
            return kernel
        if _is_narrow_sum(step):
            dims = self._summed_dims(step)
            return lambda operands: [_accumulated(kernel(operands)[0], operands[0], dims, generator)]
        if step.resolved.name == "batch-norm-training":
            return lambda operands: [_with_cancelled_variance(step, operands, kernel(operands)[0], generator)]
        rounded = [ref.step in self.rounded or _factorises(step) for ref in step.args]
        return lambda operands: kernel(
            [_shaken(x, generator) if shake else x for x, shake in zip(operands, rounded, strict=True)]
        )

    def _summed_dims(self, reduce: Step) -> tuple[int, ...]:
        """The dimensions of a reduction, if it is a sum."""
        attrs = reduce.resolved.attrs
        reducer = self.program.computations.get("%" + attrs["to_apply"].removeprefix("%"))
        return tuple(sorted(attrs["dimensions"])) if reducer and reducer.named("add") else ()

    def _tipping(self, direction: int, step: Step, kernel: Kernel) -> Kernel:
        position = self._deciding_operand(step)
        if position is None or step.resolved.name.startswith("batch-norm"):
            return kernel

        def shifted(operands: Any) -> Any:
            x, wide = operands[position], widen(operands[position])
            signs = np.random.default_rng(step.number).integers(0, 2, x.shape, np.int8) * 2 - 1
            reach = drift(epsilon_of(x)) * (np.abs(wide) + typical(x)) * (np.isfinite(wide) & (wide != 0))
            moved = convert(np.asarray(wide + direction * signs * np.nan_to_num(reach)), x.dtype)
            return kernel([*operands[:position], moved, *operands[position + 1 :]])

        return shifted


def redrawn(draw: int) -> Variant:
    """A run in which the default random generator gives other numbers, as another device's would."""

    def alter(step: Step, kernel: Kernel) -> Kernel:
        if step.resolved.attrs.get("algorithm") != "rng_default":
            return kernel
        return lambda operands: kernel([operands[0] + np.uint64(draw)])

    return Variant("device", alter)


def drift(epsilon: float) -> float:
    """The relative error that rounding can grow to over a whole step, in a well-conditioned value."""
    return slack(epsilon) * (1 if epsilon > 1e-6 else 8)


def greatest_drift(epsilon: float) -> float:
    """How far the device's own value of an operand, which lazyir cannot see, may be from the interpreter's."""
    return max(1e-3, slack(epsilon))


def perturbed(x: Array, amplitude: float, generator: np.random.Generator) -> Array:
    """Float64 or complex128 values, each changed at random by between a half and the whole of `amplitude` of itself."""
    units = generator.random(x.shape, np.float32) - np.float32(0.5)
    units += np.copysign(np.float32(0.5), units)
    return np.asarray(x + x * (amplitude * units))


def perturbed_constant(x: Array, epsilon: float, run: int) -> Array:
    """A scalar in float64, with other last bits unless it is a short number such as 1 or 6, which was not rounded.

    Equal scalars stay equal.
    """
    size = float(np.abs(x).max(initial=0))
    if not np.isfinite(size) or (np.frexp(size)[0] * 4).is_integer():
        return x
    return perturbed(x, epsilon / 2, np.random.default_rng([run, abs(hash(size))]))


def in_single_range(x: Array) -> Array:
    """`x` with the digits of float64 and the range of float32. The processor's flags tell whether anything is lost."""
    try:
        with np.errstate(over="raise", under="raise"):
            compact(x).astype(np.float32)
    except FloatingPointError:
        single = x.astype(np.float32)
        return np.where(np.isinf(single) | (single == 0), single, x)
    return x


def _only_copies(step: Step, *also: Trait) -> bool:
    return step.resolved.has(*also) or bool(step.resolved.op and step.resolved.op.moves)


def _factorises(step: Step) -> bool:
    """A factorisation or a solver is exact only for slightly different operands, even if those were not rounded."""
    return bool(_FACTORISATION.match(step.resolved.attrs.get("custom_call_target", step.resolved.name)))


def _is_narrow_sum(step: Step) -> bool:
    return step.resolved.name == "reduce" and step.node.shape.dtype in ("bf16", "f16")


@cache
def _epsilon(dtype: str) -> float:
    inexact = dtype != "tuple" and (is_float(dtype) or is_complex(dtype))
    return machine_epsilon(numpy_type(dtype)) if inexact else 0.0


def _accumulated(total: Array, terms: Array, summed: tuple[int, ...], generator: np.random.Generator) -> Array:
    """A device may round a narrow sum after every term, where the interpreter rounds it once.

    Those errors are mostly random, but they add up where many small terms of one sign are lost beside a large sum.
    """
    count, wide = terms.size / max(total.size, 1), widen(total)
    running = np.maximum(np.abs(wide), np.sqrt(count) * typical(terms))
    reach = epsilon_of(total) * np.sqrt(count) * running
    if summed and terms.size:
        rows = np.moveaxis(terms, summed, range(-len(summed), 0)).reshape(*total.shape, -1)
        lost = np.abs(widen(np.add.accumulate(rows, -1)[..., -1]) - widen(rows).sum(-1))
        reach = np.fmax(reach, np.where(np.isfinite(lost), lost, 0))
    return convert(np.asarray(wide + reach * generator.uniform(-1, 1, total.shape)), total.dtype)


def _with_cancelled_variance(step: Step, operands: Any, results: Any, generator: np.random.Generator) -> Any:
    """XLA takes a variance as `mean(x * x) - mean(x) ** 2`, which keeps the rounding of both terms."""
    (x, _, offset), (normalised, mean, variance), attrs = map(widen, operands), map(widen, results), step.resolved.attrs
    spread = variance + attrs["epsilon"]
    amplitude = np.minimum(SINGLE * np.sqrt(x.size / max(mean.size, 1)) * (1 + mean**2 / spread), NOTICEABLE)
    error = amplitude * generator.uniform(-1, 1, mean.shape)
    per_feature = [-1 if axis == attrs["feature_index"] else 1 for axis in range(x.ndim)]
    shift = (normalised - offset.reshape(per_feature)) * (error / 2).reshape(per_feature).astype(normalised.dtype)
    moved = normalised - shift, mean, variance + error * spread
    return tuple(convert(np.asarray(new), old.dtype) for new, old in zip(moved, results, strict=True))


def _shaken(value: Any, generator: np.random.Generator) -> Any:
    if not isinstance(value, np.ndarray) or not (epsilon := epsilon_of(value)):
        return value
    units = generator.integers(-_JITTER, _JITTER, value.shape, np.int8, endpoint=True)
    wide = widen(value)
    return convert(np.asarray(wide * (1 + epsilon * units.astype(wide.real.dtype))), value.dtype)
