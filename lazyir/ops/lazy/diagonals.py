"""Diagonals and their write-back."""

from itertools import permutations

import numpy as np

from lazyir.ir import Shape
from lazyir.ops.declare import Candidates, op, require
from lazyir.ops.dtypes import Array, convert
from lazyir.ops.shape_rules import axes


def lowered_dims(rank: int, dim1: int, dim2: int) -> tuple[int, int]:
    """The lowering skips its transpose for the dimensions (0, 1), and so takes the last two instead."""
    return (rank - 2, rank - 1) if (dim1, dim2) == (0, 1) else (dim1 % rank, dim2 % rank)


def _diagonal_shape(x: Shape, *, offset: int, dim1: int, dim2: int) -> Shape:
    dim1, dim2 = axes((dim1, dim2), x.rank)
    length = max(0, min(x.dims[dim1] + min(offset, 0), x.dims[dim2] - max(offset, 0)))
    return x.sized((*(size for dim, size in enumerate(x.dims) if dim not in (dim1, dim2)), length))


def _diagonals(x: Shape, part: Shape) -> Candidates:
    """Swapping the dimensions and negating the offset gives the same diagonal, but for the quirk of (0, 1)."""
    length = part.dims[-1]
    for dim1, dim2 in permutations(range(x.rank), 2):
        if dim1 < dim2 or (dim1, dim2, x.rank > 2) == (1, 0, True):
            for offset in sorted({0, x.dims[dim2] - length, length - x.dims[dim1]}, key=abs):
                if _diagonal_shape(x, offset=offset, dim1=dim1, dim2=dim2).dims == part.dims:
                    yield {"offset": offset, "dim1": dim1, "dim2": dim2}
                    if part.size == 0:
                        return


@op("aten::diagonal", shape=_diagonal_shape, recover=lambda x, *, out: _diagonals(x, out), moves=True)
def diagonal(x: Array, *, offset: int, dim1: int, dim2: int) -> Array:
    return np.diagonal(x, offset, *lowered_dims(x.ndim, dim1, dim2))


def _update_shape(target: Shape, x: Shape, *, offset: int, dim1: int, dim2: int) -> Shape:
    expected = _diagonal_shape(target, offset=offset, dim1=dim1, dim2=dim2)
    require(x.dims == expected.dims, f"the diagonal is {expected.brief()}, but the update is {x.brief()}")
    return target


@op("xla::diagonal_view_update", shape=_update_shape, recover=_diagonals, moves=True)
def diagonal_view_update(target: Array, x: Array, *, offset: int, dim1: int, dim2: int) -> Array:
    result = target.copy()
    matrices = np.moveaxis(result, lowered_dims(target.ndim, dim1, dim2), (-2, -1))
    along = np.arange(x.shape[-1])
    matrices[..., along + max(-offset, 0), along + max(offset, 0)] = convert(x, target.dtype)
    return result
