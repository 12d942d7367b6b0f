"""Elementwise ops whose corner cases, such as a NaN, depend on the ops around them, because XLA rewrites them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from lazyir.ir import Shape
from lazyir.ops.choices import clamping, drops_nan
from lazyir.ops.declare import Trait, op
from lazyir.ops.dtypes import Array
from lazyir.ops.hlo.elementwise import apply, binary_shape
from lazyir.ops.hlo.rules import common_dims, common_type
from lazyir.ops.kernels import elementwise as kernels
from lazyir.ops.program import Context, Step

_REPEATING: tuple[Trait, ...] = ("broadcast", "reshape", "cast")


def _source(ctx: Context, operand: int, skips: Callable[[Step], bool]) -> Step:
    step = ctx.producer(operand)
    while step.resolved.has(*_REPEATING) and step.args and skips(step):
        step = ctx.producer(0, step)
    return step


def _is_mask(ctx: Context, operand: int) -> bool:
    """Whether the operand is converted from pred, with nothing in between that changes its shape."""
    if not ctx.producer(operand).resolved.has(*_REPEATING):
        return False
    dims = ctx.step.node.shape.dims
    source = _source(ctx, operand, lambda step: _keeps(step, dims))
    return source.node.shape.dtype == "pred"


def _keeps(step: Step, dims: tuple[int, ...]) -> bool:
    x, resolved = step.resolved.inputs[0], step.resolved
    in_order = list(resolved.attrs.get("dimensions", ())) == sorted(resolved.attrs.get("dimensions", ()))
    return x.dims == dims and in_order and x.dtype in ("pred", step.node.shape.dtype)


def _is_constant(ctx: Context, operand: int) -> bool:
    return _source(ctx, operand, lambda step: True).resolved.name == "constant"


def _masked(mask: Array, x: Array) -> Array:
    return kernels.select(mask != 0, x, np.zeros((), x.dtype))


@op("multiply", shape=binary_shape, traits=("elementwise",))
def multiply(a: Array, b: Array, *, ctx: Context) -> Any:
    """A product with a converted pred becomes a choice, so NaN times false is 0."""
    if a.dtype.kind in "fc":
        if _is_mask(ctx, 1):
            return apply(_masked, b, a)
        if _is_mask(ctx, 0):
            return apply(_masked, a, b)
    return apply(np.multiply, a, b)


@op("power", shape=binary_shape, traits=("elementwise",))
def power(a: Array, b: Array, *, ctx: Context) -> Any:
    """The integer -1 to a negative power is 0, unless the op is fused with another."""
    if a.dtype.kind == "i" and np.any((a == -1) & (b < 0)):
        ctx.relies_on("power")
    return apply(kernels.power, a, b)


def _extreme(reducer: np.ufunc) -> Callable[..., Any]:
    def kernel(a: Array, b: Array, *, ctx: Context) -> Any:
        """XLA first moves a constant to the second place."""
        first, second = (b, a) if _is_constant(ctx, 0) else (a, b)
        return apply(partial(kernels.extreme, reducer, drops_nan(ctx, second)), first, second)

    return kernel


op("maximum", shape=binary_shape, traits=("elementwise", "exact"))(_extreme(np.maximum))
op("minimum", shape=binary_shape, traits=("elementwise", "exact"))(_extreme(np.minimum))


def _clamp_shape(low: Shape, x: Shape, high: Shape, *, out: Shape) -> Shape:
    return Shape(common_type((x, low, high), out), common_dims([x, *(bound for bound in (low, high) if bound.dims)]))


@op("clamp", shape=_clamp_shape, traits=("elementwise",))
def clamp(low: Array, x: Array, high: Array, *, ctx: Context) -> Any:
    return apply(clamping(ctx, x, low, high, _is_constant(ctx, 0)), x, low, high)
