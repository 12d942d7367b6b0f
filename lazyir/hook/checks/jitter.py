"""Run a graph with other rounding, to see how much its results depend on that."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from lazyir.errors import Error
from lazyir.hook.checks.side import SideGraph
from lazyir.hook.checks.tolerance import epsilon_of, typical
from lazyir.interp.kernels import Kernel, Precision
from lazyir.interp.loop import Instruction, Machine
from lazyir.ops.dtypes import Array, compact, convert, widen
from lazyir.ops.program import Ref

AMPLITUDE = 2
"""In units of the last place."""
_RUNS = 6


def finer(side: SideGraph, steps: Sequence[int], known: Mapping[int, Array]) -> list[Any] | None:
    """The values of `steps` with the digits of float64, from the inputs and the values `known`.

    What overflows or vanishes in float32 does so here too: that is no rounding, and would excuse any result.
    """

    def bounded(instruction: Instruction) -> Kernel | None:
        step, kernel = instruction.step, instruction.kernel
        if kernel is None or step.node.shape.dtype not in ("f32", "bf16") or step.number not in side.rounded:
            return kernel
        if step.reading.op and step.reading.op.moves:
            return kernel
        return lambda operands: [_in_single_range(kernel(operands)[0])]

    return next(_runs(side, steps, known, bounded, "float64"), None)


def _in_single_range(x: Array) -> Array:
    """The processor's flags tell in one pass whether anything is lost, and mostly nothing is."""
    try:
        with np.errstate(over="raise", under="raise"):
            compact(x).astype(np.float32)
    except FloatingPointError:
        single = x.astype(np.float32)
        return np.where(np.isinf(single) | (single == 0), single, x)
    return x


def jittered(side: SideGraph, steps: Sequence[int], known: Mapping[int, Array]) -> Iterator[list[Any]]:
    """Several values of `steps`, with the last bits of the rounded values on the way disturbed.

    A float64 run misses this where rounding happens to cancel: `a * b - a * b` is 0 in every precision, and not on a
    device that fuses the subtraction with one of the products.
    """
    generator = np.random.default_rng(0)

    def disturbed(instruction: Instruction) -> Kernel | None:
        step, kernel = instruction.step, instruction.kernel
        if kernel is None or step.reading.name == "convert" or (step.reading.op and step.reading.op.moves):
            return kernel
        if step.reading.name == "reduce" and step.node.shape.dtype in ("bf16", "f16"):
            return lambda operands: [_accumulated(kernel(operands)[0], operands[0], generator)]
        rounded = [ref.step in side.rounded for ref in step.args]
        return lambda operands: kernel(
            [_shaken(x, generator) if r else x for x, r in zip(operands, rounded, strict=True)]
        )

    return islice(_runs(side, steps, known, disturbed, "device"), _RUNS)


def _runs(
    side: SideGraph,
    steps: Sequence[int],
    known: Mapping[int, Array],
    altered: Callable[[Instruction], Kernel | None],
    precision: Precision,
) -> Iterator[list[Any]]:
    """The values of `steps` from `altered` kernels, as often as asked for. It ends if they cannot be computed."""
    given = side.start(steps, known, precision)
    if given is None:
        return
    machine, wanted = Machine(side.program, precision=precision), [Ref(step) for step in steps]
    try:
        plan = [step._replace(kernel=altered(step)) for step in machine.plan(wanted, {ref.step for ref in given})]
        while True:
            yield machine.execute(plan, given, wanted)
    except Error:
        return


def _accumulated(total: Array, terms: Array, generator: np.random.Generator) -> Array:
    """A device may round a narrow sum after every term, where the interpreter rounds it once."""
    count, wide = terms.size / max(total.size, 1), widen(total)
    running = np.maximum(np.abs(wide), np.sqrt(count) * typical(terms))
    error = epsilon_of(total) * np.sqrt(count) * running * generator.uniform(-0.5, 0.5, total.shape)
    return convert(np.asarray(wide + error), total.dtype)


def _shaken(value: Any, generator: np.random.Generator) -> Any:
    if not isinstance(value, np.ndarray) or not (epsilon := epsilon_of(value)):
        return value
    units = generator.integers(-AMPLITUDE, AMPLITUDE, value.shape, np.int8, endpoint=True)
    wide = widen(value)
    return convert(np.asarray(wide * (1 + epsilon * units.astype(wide.real.dtype))), value.dtype)
