"""Sums over some dimensions. NumPy's own are slow when the dimensions, or what is left, are short."""

import math
from collections.abc import Sequence

import numpy as np

from lazyir.ops.dtypes import Array

_SMALL = 1 << 12
_LONGEST_RUN = 1 << 14
"""BLAS adds in sequence. Along more contiguous elements than this, NumPy's pairwise sum is worth its time."""


def total(x: Array, dims: Sequence[int], keep: bool = False) -> Array:
    """The sum over `dims`, which count from the front, in the type of `x`."""
    if x.size < _SMALL or x.dtype.char not in "fd" or not dims:
        return np.asarray(x.sum(tuple(dims), x.dtype, keepdims=keep))
    order = sorted(range(x.ndim), key=lambda dim: -x.strides[dim])
    dense = x.transpose(order)
    if not dense.flags.c_contiguous:
        return np.asarray(x.sum(tuple(dims), keepdims=keep))
    summed = [dim in dims for dim in order]
    kept = dense.shape
    while True in summed:
        stop = len(summed) - summed[::-1].index(True)
        start = stop - 1
        while start and (summed[start - 1] or kept[start - 1] == 1):
            start -= 1
        dense = _sum_middle(dense.reshape(math.prod(kept[:start]), math.prod(kept[start:stop]), -1))
        kept = (*kept[:start], *[1] * (stop - start), *kept[stop:])
        summed = summed[:start]
    result = dense.reshape(kept).transpose(np.argsort(order))
    return result if keep else result.squeeze(tuple(dims))


def _sum_middle(x: Array) -> Array:
    _, length, after = x.shape
    if after > 1:
        return np.asarray(np.ones(length, x.dtype) @ x)
    return np.asarray(x[..., 0] @ np.ones(length, x.dtype) if length <= _LONGEST_RUN else x.sum(1))
