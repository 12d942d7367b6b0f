"""Comparisons, logic, and the nodes that choose between values by them."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from lazyir.ir import Shape
from lazyir.ops.attributes import Scalar
from lazyir.ops.choices import clamping, drops_nan, holds_nan
from lazyir.ops.declare import Candidates, op, require
from lazyir.ops.dtypes import Array, DType, convert, numpy_type
from lazyir.ops.kernels import elementwise as xla
from lazyir.ops.lazy.eager_types import boolean_mask, real_only
from lazyir.ops.lazy.formulas import as_first, as_second, boolean, common, computed, elementwise, formula_of
from lazyir.ops.lazy.promotion import promoted
from lazyir.ops.lazy.sources import scalar
from lazyir.ops.program import Context

_PRED = numpy_type("pred")


def _as_booleans(operands: Sequence[Array], _: DType) -> list[Array]:
    return [convert(x, _PRED) for x in operands]


def _is_lowest(x: Array) -> Any:
    """The lowering compares with the type's lowest value, so it also holds for False and the lowest integer."""
    return x == (np.iinfo(x.dtype).min if x.dtype.kind in "iu" else False if x.dtype == _PRED else -np.inf)


elementwise("eq", np.equal, boolean)
elementwise("ne", np.not_equal, boolean)
elementwise("lt", np.less, boolean, eager=real_only)
elementwise("le", np.less_equal, boolean, eager=real_only)
elementwise("gt", np.greater, boolean, eager=real_only)
elementwise("ge", np.greater_equal, boolean, eager=real_only)
elementwise("isnan", np.isnan, boolean)
elementwise("isneginf", _is_lowest, boolean)
elementwise("logical_and", np.logical_and, boolean, _as_booleans)
elementwise("logical_or", np.logical_or, boolean, _as_booleans)
elementwise("logical_xor", np.logical_xor, boolean, _as_booleans)
elementwise("logical_not", np.logical_not, boolean, _as_booleans)


def _is_constant(ctx: Context, operand: int) -> bool:
    step = ctx.producer(operand)
    while step.resolved.name in ("aten::expand", "aten::view", "xla::cast"):
        step = ctx.producer(0, step)
    return step.resolved.name == "prim::Constant"


def _extreme(reducer: np.ufunc, a: Array, b: Array, out: Shape, ctx: Context) -> Any:
    return computed(partial(xla.extreme, reducer, drops_nan(ctx, b)), (a, b), out)


def _declare_extreme(names: tuple[str, ...], reducer: np.ufunc) -> None:
    @op(*names, shape=common, eager=real_only, widens=False)
    def kernel(a: Array, b: Array, *, out: Shape, ctx: Context) -> Any:
        """XLA first moves a constant to the second place."""
        first, second = (b, a) if _is_constant(ctx, 0) else (a, b)
        return _extreme(reducer, first, second, out, ctx)


_declare_extreme(("aten::maximum", "aten::max", "aten::clamp_min"), np.maximum)
_declare_extreme(("aten::minimum", "aten::min", "aten::clamp_max"), np.minimum)


def _clamp_shape(x: Shape, low: Shape, high: Shape, *, out: Shape) -> Shape:
    """Scalar bounds take the type of `x`, and tensor bounds promote it. The two nodes print alike."""
    return as_first(x, low, high) if out.dtype == x.dtype else common(x, low, high)


@op("aten::clamp", shape=_clamp_shape, eager=real_only, widens=False)
def clamp(x: Array, low: Array, high: Array, *, out: Shape, ctx: Context) -> Any:
    """Numbers as bounds are lowered to XLA's `clamp`, and tensors to a maximum and a minimum."""
    if low.ndim or high.ndim:
        return computed(partial(xla.clamp, drops_nan(ctx, low, high)), (x, low, high), out)
    if ctx.device.drops_nan and holds_nan(x):
        ctx.relies_on("clamp")  # Tensors without dimensions print like numbers.
    return computed(clamping(ctx, x, low, high, _is_constant(ctx, 1)), (x, low, high), out)


def _sides(*_: Shape) -> Candidates:
    return [{"bound": "min"}, {"bound": "max"}]


@op("aten::clamp", shape=common, recover=_sides, eager=real_only, unprinted=("bound",), widens=False)
def clamp_one_side(x: Array, limit: Array, *, bound: str, out: Shape, ctx: Context) -> Any:
    """No version prints whether the one bound is the `min` or the `max`."""
    require(bound in ("min", "max"), f"bound={bound} must be min or max")
    return _extreme(np.maximum if bound == "min" else np.minimum, x, limit, out, ctx)


def _branches(operands: Sequence[Array], _: DType) -> list[Array]:
    condition, a, b = operands
    return [convert(condition, _PRED), *((a, b) if a.dtype == b.dtype else promoted(a, b))]


elementwise("where", xla.select, as_second, _branches, eager=boolean_mask(0))


def _masked(operands: Sequence[Array], dtype: DType) -> list[Array]:
    x, mask, *value = operands
    return [x, convert(mask, _PRED), *[convert(v, dtype) for v in value]]


def _eager_masked_fill(x: Shape, mask: Shape, *value: Shape) -> None:
    boolean_mask(1)(x, mask)
    require(all(v.rank == 0 for v in value), "masked_fill only supports a 0-dimensional value tensor")


@formula_of("masked_fill", as_first, prepare=_masked, eager=_eager_masked_fill)
def masked_fill(x: Array, mask: Array, value: Array) -> Array:
    return xla.select(mask, value, x)


@formula_of("masked_fill", as_first, prepare=_masked, eager=_eager_masked_fill)
def masked_fill_with_attribute(x: Array, mask: Array, *, value: Scalar) -> Array:
    return xla.select(mask, scalar(value, x.dtype), x)


@formula_of("nan_to_num", as_first)
def nan_to_num(x: Array, nan: Array, posinf: Array, neginf: Array) -> Array:
    return xla.select(x != x, nan, xla.select(x == np.inf, posinf, xla.select(x == -np.inf, neginf, x)))
