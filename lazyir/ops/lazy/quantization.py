"""Quantisation. No release prints the scales and zero points, so the user has to supply them."""

from typing import Annotated, TypeAlias

import numpy as np

from lazyir.ir import Shape
from lazyir.ops.attributes import Ints
from lazyir.ops.declare import Candidates, Guess, op, require
from lazyir.ops.dtypes import Array
from lazyir.ops.shape_rules import like_first


def _read_floats(text: str) -> tuple[float, ...]:
    return tuple(map(float, text.strip("()[]{}").replace(",", " ").split()))


Floats: TypeAlias = Annotated[tuple[float, ...], _read_floats]
_UNPRINTED = ("scale", "zero_point", "axis")


def _per_channel(values: Floats | Ints, x: Array, axis: int) -> Array:
    if len(values) == 1:
        return np.array(values[0], np.float32)
    require(0 <= axis < x.ndim and len(values) == x.shape[axis], f"{len(values)} values do not fit the axis {axis}")
    return np.array(values, np.float32).reshape(-1, *[1] * (x.ndim - axis - 1))


def _recover_axis(x: Shape, *, scale: Floats = ()) -> Candidates:
    axes = [dim for dim, size in enumerate(x.dims) if size == len(scale)] if len(scale) > 1 else [-1]
    return ({"axis": axis if scale else Guess(axis)} for axis in axes)


@op("xla::quantize_tensor", shape=like_first, recover=_recover_axis, ignores=("dtype",), unprinted=_UNPRINTED)
def quantize(x: Array, *, quant_min: int, quant_max: int, scale: Floats, zero_point: Ints, axis: int) -> Array:
    """The integers come in the type of `x`, as the line declares."""
    steps = np.rint(x / _per_channel(scale, x, axis) + _per_channel(zero_point, x, axis))
    return np.asarray(np.clip(steps, quant_min, quant_max))


@op(
    "xla::dequantize_tensor",
    shape=lambda x: x.typed("f32"),
    recover=_recover_axis,
    ignores=("quant_min", "quant_max", "dtype"),
    unprinted=_UNPRINTED,
    misdeclared=True,
)
def dequantize(x: Array, *, scale: Floats, zero_point: Ints, axis: int) -> Array:
    return np.asarray((x - _per_channel(zero_point, x, axis)) * _per_channel(scale, x, axis))


@op("xla::cast_int4", shape=lambda weight: weight.typed("s4"), unprinted=("values",))
def cast_int4(weight: Array, *, values: Ints | None = None) -> Array:
    """The node holds its own copy of the values. torch-xla's quantised layers give it those of `weight`."""
    return weight if values is None else np.array(values, np.int8).reshape(weight.shape)
