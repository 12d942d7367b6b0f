"""Matrix products through BLAS."""

import math
from collections.abc import Sequence

import numpy as np

from lazyir.ops.dtypes import Array

_WORTH_CONVERTING = 1 << 16


def matmul(a: Array, b: Array) -> Array:
    """`a @ b` for stacks of matrices. Stacks broadcast, and a transposed matrix is not copied."""
    dtype = np.result_type(a, b)
    a, b = a.astype(dtype, copy=False), b.astype(dtype, copy=False)
    if a.shape[-1] == 1 == b.shape[-2]:
        return np.asarray(a * b)
    if dtype.kind in "iu" and a.size * b.shape[-1] > _WORTH_CONVERTING and _exact_in_float64(a, b):
        return matmul(a.astype(np.float64), b.astype(np.float64)).astype(np.int64).astype(dtype)
    if 2 < a.ndim >= b.ndim and a.flags.c_contiguous and a.size and b.size and _is_one_matrix(b):
        stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        if stack == a.shape[:-2]:
            rows = matmul(a.reshape(-1, a.shape[-1]), b[(0,) * (b.ndim - 2)])
            return rows.reshape(*a.shape[:-1], b.shape[-1])
    return np.asarray(np.matmul(_for_blas(a), _for_blas(b)))


def dot_general(
    a: Array,
    b: Array,
    contracting: tuple[Sequence[int], Sequence[int]],
    batch: tuple[Sequence[int], Sequence[int]] = ((), ()),
) -> Array:
    """XLA's DotGeneral. The result has the batch dimensions, then the free ones of `a`, then those of `b`."""
    free_a = [dim for dim in range(a.ndim) if dim not in contracting[0] and dim not in batch[0]]
    free_b = [dim for dim in range(b.ndim) if dim not in contracting[1] and dim not in batch[1]]
    # Any order of the contracted pairs gives the same sum; that of the larger operand's memory saves it a copy.
    side, larger = (0, a) if a.size >= b.size else (1, b)
    pairs = sorted(zip(*contracting, strict=True), key=lambda pair: -abs(larger.strides[pair[side]]))
    left = _as_matrices(a, batch[0], free_a, [pair[0] for pair in pairs])
    right = _as_matrices(b, batch[1], [pair[1] for pair in pairs], free_b)
    sizes = [a.shape[dim] for dim in (*batch[0], *free_a)] + [b.shape[dim] for dim in free_b]
    return matmul(left, right).reshape(sizes)


def _as_matrices(x: Array, stack: Sequence[int], rows: Sequence[int], columns: Sequence[int]) -> Array:
    height, width = (math.prod(x.shape[dim] for dim in dims) for dims in (rows, columns))
    return x.transpose([*stack, *rows, *columns]).reshape([*(x.shape[dim] for dim in stack), height, width])


def _is_one_matrix(x: Array) -> bool:
    return all(size == 1 or stride == 0 for size, stride in zip(x.shape[:-2], x.strides[:-2], strict=True))


def _exact_in_float64(a: Array, b: Array) -> bool:
    largest_a, largest_b = (max(int(x.max()), -int(x.min())) for x in (a, b))
    return bool(largest_a * largest_b * a.shape[-1] < 2**53)


def _for_blas(x: Array) -> Array:
    """NumPy takes a loop that is a hundred times slower for a matrix whose strides BLAS cannot express."""
    (rows, columns), (down, across) = x.shape[-2:], x.strides[-2:]
    by_rows = across == x.itemsize and down >= columns * x.itemsize
    by_columns = down == x.itemsize and across >= rows * x.itemsize
    return x if by_rows or by_columns else x.copy()
