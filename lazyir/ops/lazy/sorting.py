"""`topk`, which also stands for `sort`, and `kthvalue`."""

import numpy as np

from lazyir.ir import Shape
from lazyir.ops.declare import Candidates, Guess, op, require
from lazyir.ops.dtypes import Array, is_complex
from lazyir.ops.kernels.ordering import sorting_order
from lazyir.ops.lazy.eager_types import numbers_only
from lazyir.ops.lazy.reducing import distinct_dims, first_output, index_type, reduced, single_reductions
from lazyir.ops.shape_rules import axis, replaced


def _length(x: Shape, dim: int) -> int:
    return (x.dims or (1,))[axis(dim, x.rank)]


def _topk_shape(x: Shape, *, k: int, dim: int, out: Shape) -> Shape:
    require(0 <= k <= _length(x, dim), f"k={k} does not fit dimension {dim} of {x.brief()}")
    values = x.sized(replaced(x.dims, axis(dim, x.rank), k)) if x.rank else x
    return Shape.tuple_of([values, values.typed(index_type(out))])


def _recover_topk(x: Shape, *, out: Shape) -> Candidates:
    values = first_output(out)
    cut = [dim for dim, (size, kept) in enumerate(zip(x.dims, values.dims, strict=True)) if size != kept]
    for dim in cut or distinct_dims(x):
        has_order = x.size and _length(x, dim) > 1
        yield {"dim": dim, "k": _length(values, dim), "largest": Guess(bool(cut)) if has_order else True}


def _eager_topk(x: Shape, *, out: Shape) -> None:
    require(not is_complex(x.dtype), "complex numbers have no order, so they cannot be sorted")
    if first_output(out).dims != x.dims:  # Otherwise it may be `sort`, which takes booleans.
        numbers_only(x)


@op("aten::topk", shape=_topk_shape, eager=_eager_topk, recover=_recover_topk, ignores=("sorted", "stable"))
def topk(x: Array, *, k: int, dim: int, largest: bool) -> tuple[Array, Array]:
    if x.ndim == 0:
        return x, np.array(0)
    places = sorting_order(x, dim, largest).take(np.arange(k), dim)
    return np.take_along_axis(x, places, dim), places


def _kthvalue_shape(x: Shape, *, k: int, dim: int, keepdim: bool, out: Shape) -> Shape:
    require(1 <= k <= _length(x, dim), f"k={k} does not fit dimension {dim} of {x.brief()}")
    values = reduced(x, (dim,), keepdim)
    return Shape.tuple_of([values, values.typed(index_type(out))])


def _recover_kthvalue(x: Shape, *, out: Shape) -> Candidates:
    for dim, keep in single_reductions(x, out):
        yield {"dim": dim, "keepdim": keep, "k": Guess(1) if _length(x, dim) > 1 else 1}


@op("aten::kthvalue", shape=_kthvalue_shape, eager=_eager_topk, recover=_recover_kthvalue)
def kthvalue(x: Array, *, k: int, dim: int, keepdim: bool) -> tuple[Array, Array]:
    if x.ndim == 0:
        return x, np.array(0)
    places = sorting_order(x, dim, descending=False).take([k - 1], dim)
    values = np.take_along_axis(x, places, dim)
    return (values, places) if keepdim else (values.squeeze(dim), places.squeeze(dim))
