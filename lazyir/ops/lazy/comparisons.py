"""Comparisons, logic, and the nodes that choose between values by them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lazyir.ir import Shape
from lazyir.ops.attributes import Scalar
from lazyir.ops.declare import Candidates, require
from lazyir.ops.dtypes import Array, DType, convert, numpy_type
from lazyir.ops.kernels import elementwise as xla
from lazyir.ops.lazy.formulas import as_first, as_second, boolean, common, elementwise, formula_of
from lazyir.ops.lazy.promotion import promoted
from lazyir.ops.lazy.sources import scalar

_PRED = numpy_type("pred")


def _as_booleans(operands: Sequence[Array], _: DType) -> list[Array]:
    return [convert(x, _PRED) for x in operands]


def _is_lowest(x: Array) -> Any:
    """The lowering compares with the type's lowest value, so it also holds for False and the lowest integer."""
    return x == (np.iinfo(x.dtype).min if x.dtype.kind in "iu" else False if x.dtype == _PRED else -np.inf)


elementwise("eq", np.equal, boolean)
elementwise("ne", np.not_equal, boolean)
elementwise("lt", np.less, boolean)
elementwise("le", np.less_equal, boolean)
elementwise("gt", np.greater, boolean)
elementwise("ge", np.greater_equal, boolean)
elementwise("isnan", np.isnan, boolean)
elementwise("isneginf", _is_lowest, boolean)
elementwise("logical_and", np.logical_and, boolean, _as_booleans)
elementwise("logical_or", np.logical_or, boolean, _as_booleans)
elementwise("logical_xor", np.logical_xor, boolean, _as_booleans)
elementwise("logical_not", np.logical_not, boolean, _as_booleans)
elementwise("maximum max clamp_min", xla.maximum)
elementwise("minimum min clamp_max", xla.minimum)


def _clamp_shape(x: Shape, low: Shape, high: Shape, *, out: Shape) -> Shape:
    """Scalar bounds take the type of `x`, and tensor bounds promote it. The two nodes print alike."""
    return as_first(x, low, high) if out.dtype == x.dtype else common(x, low, high)


elementwise("clamp", xla.clamp, _clamp_shape)


def _sides(*_: Shape) -> Candidates:
    return [{"bound": "min"}, {"bound": "max"}]


@formula_of("clamp", recover=_sides, unprinted=("bound",))
def clamp_one_side(x: Array, limit: Array, *, bound: str) -> Any:
    """No version prints whether the one bound is the `min` or the `max`."""
    require(bound in ("min", "max"), f"bound={bound} must be min or max")
    return xla.maximum(x, limit) if bound == "min" else xla.minimum(x, limit)


def _branches(operands: Sequence[Array], _: DType) -> list[Array]:
    condition, a, b = operands
    return [convert(condition, _PRED), *((a, b) if a.dtype == b.dtype else promoted(a, b))]


elementwise("where", xla.select, as_second, _branches)


def _masked(operands: Sequence[Array], dtype: DType) -> list[Array]:
    x, mask, *value = operands
    return [x, convert(mask, _PRED), *[convert(v, dtype) for v in value]]


def _require_boolean_mask(x: Shape, mask: Shape, *_: Shape) -> None:
    require(mask.dtype in ("pred", "u8"), f"masked_fill only supports boolean masks, but got a mask of {mask.dtype}")


@formula_of("masked_fill", as_first, prepare=_masked, eager=_require_boolean_mask)
def masked_fill(x: Array, mask: Array, value: Array) -> Array:
    return xla.select(mask, value, x)


@formula_of("masked_fill", as_first, prepare=_masked, eager=_require_boolean_mask)
def masked_fill_with_attribute(x: Array, mask: Array, *, value: Scalar) -> Array:
    return xla.select(mask, scalar(value, x.dtype), x)


@formula_of("nan_to_num", as_first)
def nan_to_num(x: Array, nan: Array, posinf: Array, neginf: Array) -> Array:
    return xla.select(x != x, nan, xla.select(x == np.inf, posinf, xla.select(x == -np.inf, neginf, x)))
