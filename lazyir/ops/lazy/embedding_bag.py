"""Sums or maxima over runs of embeddings."""

import numpy as np

from lazyir.ir import Shape
from lazyir.ops.declare import Candidates, op, require
from lazyir.ops.dtypes import Array, convert, is_integer
from lazyir.ops.lazy.eager_types import floats_only, require_type, torch_name
from lazyir.ops.program import Context


def _shape(weight: Shape, indices: Shape, offsets: Shape, scales: Shape, *, include_last_offset: bool) -> Shape:
    ranks = (weight.rank, indices.rank, offsets.rank, scales.rank)
    require(ranks == (2, 1, 1, 1), f"embedding_bag needs a matrix and three vectors, not the ranks {ranks}")
    require(scales.dims in (indices.dims, (1,)), f"{indices.brief()} cannot take the weights {scales.brief()}")
    bags, width = offsets.dims[0], weight.dims[1]
    result = weight.sized((bags - include_last_offset, width))
    return Shape.tuple_of([result, indices, offsets, offsets.sized((bags, width))])


def _recover(*_: Shape) -> Candidates:
    return [{"include_last_offset": False}, {"include_last_offset": True}]


def _eager(weight: Shape, indices: Shape, *_: Shape) -> None:
    floats_only(weight)
    require_type(is_integer(indices.dtype), f"Expected 'indices' to be Long or Int, but got {torch_name(indices)}")


@op("aten::embedding_bag", shape=_shape, eager=_eager, recover=_recover, unprinted=("mode", "include_last_offset"))
def embedding_bag(
    weight: Array,
    indices: Array,
    offsets: Array,
    scales: Array,
    *,
    mode: int = 0,
    include_last_offset: bool,
    ctx: Context,
) -> tuple[Array, Array, Array, Array]:
    """`mode` 0 sums and 2 takes the maximum, which starts from zero. The other three outputs are zeros."""
    ctx.check_indices(indices, len(weight), "is clamped")
    rows = weight[np.minimum(indices.astype(np.uint32), len(weight) - 1)] * convert(scales, weight.dtype)[:, None]
    ctx.check_indices(offsets, len(indices) + 1, "repeats the last embedding")
    bounds = offsets if include_last_offset else np.append(offsets, len(indices))
    lengths = np.maximum(np.diff(bounds.astype(np.int64)), 0)
    firsts = lengths.cumsum() - lengths
    members = np.arange(lengths.sum()) + np.repeat(bounds[:-1] - firsts, lengths)
    reducer, filled = np.add if mode == 0 else np.maximum, lengths > 0
    result = np.zeros((len(lengths), weight.shape[1]), weight.dtype)
    result[filled] = reducer(0, reducer.reduceat(rows.take(members, 0, mode="clip"), firsts[filled]))
    return result, np.zeros_like(indices), np.zeros_like(offsets), np.zeros((len(offsets), weight.shape[1]), np.int8)
