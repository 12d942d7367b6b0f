"""Sums, products, means, variances and counts."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lazyir.ir import Shape
from lazyir.ops.attributes import Ints
from lazyir.ops.declare import Candidates, op
from lazyir.ops.dtypes import Array, DType, convert, numpy_type, widen
from lazyir.ops.kernels.sums import total
from lazyir.ops.lazy.eager_types import floating_result
from lazyir.ops.lazy.reducing import TorchType, on_device, reduced, reduced_axes, reductions


def recover_dimensions(x: Shape, *, out: Shape) -> Candidates:
    return ({"dimensions": dims, "keep_reduced_dimensions": keep} for dims, keep in reductions(x, out))


def reduced_shape(x: Shape, *, dimensions: Ints, keep_reduced_dimensions: bool) -> Shape:
    return reduced(x, dimensions, keep_reduced_dimensions)


def _typed_shape(x: Shape, *, dimensions: Ints, keep_reduced_dimensions: bool, dtype: str | None, out: Shape) -> Shape:
    own = on_device("u8", out) if x.dtype == "pred" else x.dtype
    return reduced(x, dimensions, keep_reduced_dimensions).typed(on_device(dtype, out) if dtype else own)


def _recover_typed(x: Shape, *, out: Shape) -> Candidates:
    return ({**resolved, "dtype": out.dtype} for resolved in recover_dimensions(x, out=out))


def as_result(x: Array, out: Shape) -> Array:
    """`x` cast to the result's type, ready for computing."""
    return widen(convert(x, numpy_type(out.dtype)))


@op("aten::sum", shape=_typed_shape, recover=_recover_typed, widens=False)
def sum_(x: Array, *, dimensions: Ints, keep_reduced_dimensions: bool, dtype: TorchType = None, out: Shape) -> Array:
    return total(as_result(x, out), reduced_axes(dimensions, x.ndim), keep_reduced_dimensions)


@op("aten::prod", shape=_typed_shape, recover=_recover_typed, widens=False)
def prod(x: Array, *, dimensions: Ints, keep_reduced_dimensions: bool, dtype: TorchType = None, out: Shape) -> Any:
    x = as_result(x, out)
    return np.prod(x, reduced_axes(dimensions, x.ndim), x.dtype, keepdims=keep_reduced_dimensions)


def reciprocal(count: float, dtype: DType, less: float = 0) -> Array:
    """1 / (count - less) as the device works it out, in `dtype`. In float16 a count above 65,504 gives 0."""

    def rounded(value: Any) -> Array:
        return widen(convert(np.asarray(value), dtype))

    divisor = rounded(rounded(count) - rounded(less))
    return rounded(1 / (divisor if divisor.real > 0 else np.zeros_like(divisor)))


def _mean(x: Array, dtype: DType, dims: Ints, keep: bool) -> Array:
    return total(x, dims, keep) * reciprocal(math.prod(x.shape[dim] for dim in dims), dtype)


@op("aten::mean", shape=_typed_shape, eager=floating_result, recover=_recover_typed, widens=False)
def mean(x: Array, *, dimensions: Ints, keep_reduced_dimensions: bool, dtype: TorchType = None) -> Array:
    return _mean(widen(x), x.dtype, reduced_axes(dimensions, x.ndim), keep_reduced_dimensions)


def _pair_shape(x: Shape, *, dimensions: Ints, keep_reduced_dimensions: bool) -> Shape:
    return Shape.tuple_of([reduced(x, dimensions, keep_reduced_dimensions)] * 2)


def _declare_spread(name: str, finish: Callable[[Array], Array], with_mean: bool) -> None:
    shape = _pair_shape if with_mean else reduced_shape

    @op(name, shape=shape, recover=recover_dimensions, widens=False)
    def spread(x: Array, *, dimensions: Ints, keep_reduced_dimensions: bool, correction: float = 1) -> Any:
        values, dims = widen(x), reduced_axes(dimensions, x.ndim)
        centre = _mean(values, x.dtype, dims, True)
        squares = np.asarray(values - centre)
        squares *= squares
        scale = reciprocal(math.prod(x.shape[dim] for dim in dims), x.dtype, correction)
        result = finish(total(squares, dims, keep_reduced_dimensions) * scale)
        return (result, np.reshape(centre, np.shape(result))) if with_mean else result

    @op(name, shape=shape, recover=recover_dimensions, widens=False)
    def spread_up_to_1_8(x: Array, *, dimensions: Ints, keep_reduced_dimensions: bool, unbiased: bool = True) -> Any:
        return spread(x, dimensions=dimensions, keep_reduced_dimensions=keep_reduced_dimensions, correction=+unbiased)


_declare_spread("aten::var", np.asarray, with_mean=False)
_declare_spread("aten::std", np.sqrt, with_mean=False)
_declare_spread("aten::var_mean", np.asarray, with_mean=True)
_declare_spread("aten::std_mean", np.sqrt, with_mean=True)


def _count_shape(x: Shape, *, dims: Ints) -> Shape:
    return reduced(x, dims or range(x.rank), False).typed("s32")


def _dims_from_sizes(x: Shape, *, out: Shape) -> Candidates:
    """The node's printed sizes are its `dims`."""
    yield {"dims": out.dims}


@op("aten::count_nonzero", shape=_count_shape, recover=_dims_from_sizes, misdeclared=True)
def count_nonzero(x: Array, *, dims: Ints) -> Any:
    return np.count_nonzero(x, reduced_axes(dims, x.ndim) or None)
