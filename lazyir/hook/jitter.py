"""Run a graph with the last bits of its rounded values disturbed, to see how much its results depend on them.

A float64 run misses this where rounding happens to cancel: `a * b - a * b` is 0 in every precision, and not on a device
that fuses the subtraction with one of the products.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from lazyir.errors import Error
from lazyir.hook.side import SideGraph
from lazyir.hook.tolerance import epsilon_of, typical
from lazyir.interp.kernels import Kernel
from lazyir.interp.loop import Instruction, Machine
from lazyir.ops.dtypes import Array, convert, widen
from lazyir.ops.program import Ref

AMPLITUDE = 2
"""In units of the last place."""
_RUNS = 6


def jittered(side: SideGraph, steps: Sequence[int], known: Mapping[int, Array]) -> Iterator[list[Any]]:
    """Several values of `steps`, from the inputs and the values `known`."""
    given = side.start(steps, known)
    if given is None:
        return
    machine, wanted, generator = Machine(side.program), [Ref(step) for step in steps], np.random.default_rng(0)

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

    try:
        plan = [step._replace(kernel=disturbed(step)) for step in machine.plan(wanted, {ref.step for ref in given})]
        for _ in range(_RUNS):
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
