"""Running sums, products and maxima."""

import numpy as np

from lazyir.ir import Shape
from lazyir.ops.declare import Candidates, op
from lazyir.ops.dtypes import Array
from lazyir.ops.lazy.reducing import TorchType, along, distinct_dims, on_device
from lazyir.ops.lazy.sums import as_result


def cast_shape(x: Shape, *, dim: int, dtype: str | None, out: Shape) -> Shape:
    return along(x, dim).typed(on_device(dtype, out) if dtype else x.dtype)


def recover_dim(x: Shape, *_: Shape) -> Candidates:
    return ({"dim": dim} for dim in distinct_dims(x))


def recover_dim_and_type(x: Shape, *, out: Shape) -> Candidates:
    return ({"dim": dim, "dtype": out.dtype} for dim in distinct_dims(x))


def _scan(reducer: np.ufunc, x: Array, dim: int) -> Array:
    return reducer.accumulate(x, dim, x.dtype) if x.ndim else x


@op("aten::cumsum", shape=cast_shape, recover=recover_dim_and_type, widens=False)
def cumsum(x: Array, *, dim: int, dtype: TorchType = None, out: Shape) -> Array:
    return _scan(np.add, as_result(x, out), dim)


@op("aten::cumprod", shape=cast_shape, recover=recover_dim_and_type, widens=False)
def cumprod(x: Array, *, dim: int, dtype: TorchType = None, out: Shape) -> Array:
    return _scan(np.multiply, as_result(x, out), dim)


def _cummax_shape(x: Shape, *, dim: int) -> Shape:
    return Shape.tuple_of([along(x, dim), x.typed("s32")])


@op("aten::cummax", shape=_cummax_shape, recover=recover_dim)
def cummax(x: Array, *, dim: int) -> tuple[Array, Array]:
    """The first of equals wins, where eager takes the last. The search starts afresh at a NaN and after it."""
    if x.ndim == 0:
        return x, np.array(0)
    keys = rows = np.moveaxis(x, dim, -1)
    if x.dtype.kind == "f" and (afresh := np.isnan(rows)).any():
        afresh[..., 1:] |= afresh[..., :-1].copy()
        keys = np.unique(rows, return_inverse=True)[1].reshape(rows.shape) + afresh.cumsum(-1) * x.size
    best = np.maximum.accumulate(keys, -1)
    places = np.zeros(rows.shape, np.int32)
    places[..., 1:] = (best[..., 1:] != best[..., :-1]) * np.arange(1, rows.shape[-1])
    places = np.moveaxis(np.maximum.accumulate(places, -1), -1, dim)
    return np.take_along_axis(x, places, dim), places
