"""Where values enter a graph: inputs and constants."""

from collections.abc import Iterator

from lazyir.errors import InputError
from lazyir.ir import Shape
from lazyir.ops.declare import Guess, op
from lazyir.ops.dtypes import Array
from lazyir.ops.literals import elements, literal
from lazyir.ops.shape_rules import declared


@op("xla::device_data", shape=declared, ignores=("device",))
def device_data() -> Array:
    raise InputError("this input has no value")


def _constant_shape(*, value: str, out: Shape) -> Shape:
    elements(value, out)
    return out


def _constant_values(*, out: Shape) -> Iterator[dict[str, object]]:
    yield {"value": "0" if out.size == 0 else Guess("1")}


@op("prim::Constant", shape=_constant_shape, recover=_constant_values)
def constant(*, value: str, out: Shape) -> Array:
    return literal(value, out)
