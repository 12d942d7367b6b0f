"""Read and write windows of an array that start at given indices: the work behind XLA's gather and scatter."""

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from lazyir.ops.dtypes import Array

Starts: TypeAlias = dict[int, Array]
"""For some dimensions, where each window of a batch starts. In the others all start at 0."""


def signed(indices: Array) -> Array:
    """`indices` as int64; one too large for that stays too large for any array."""
    if indices.dtype == np.uint64:
        indices = np.asarray(np.minimum(indices, np.uint64(2**63 - 1)))
    return indices.astype(np.int64, copy=False)


def take_windows(x: Array, starts: Starts, batch: tuple[int, ...], sizes: Sequence[int]) -> Array:
    """The windows of `sizes`, as an array of `batch + sizes`. They must lie inside `x`."""
    free = [dim for dim in range(x.ndim) if dim not in starts]
    source = x[tuple(slice(sizes[dim] if dim in free else None) for dim in range(x.ndim))]
    source = np.asarray(source).transpose([*starts, *free])
    if not starts:
        return np.broadcast_to(source, (*batch, *sizes))
    spread = [dim for dim in starts if sizes[dim] > 1]
    steps = dict(zip(spread, np.indices([sizes[dim] for dim in spread], sparse=True), strict=True))
    index = [np.reshape(start, batch + (1,) * len(spread)) for start in starts.values()]
    windows = source[tuple(i + steps[dim] if dim in steps else i for dim, i in zip(starts, index, strict=True))]
    order = len(batch) + np.argsort([*spread, *free])
    return np.asarray(windows).transpose([*range(len(batch)), *order]).reshape((*batch, *sizes))


def element_offsets(shape: Sequence[int], starts: Starts, batch: tuple[int, ...], sizes: Sequence[int]) -> Array:
    """Where each element of each window lies in a flat array of `shape`, window after window."""
    strides = [math.prod(shape[dim + 1 :]) for dim in range(len(shape))]
    corners, within = np.zeros(batch, np.int64), np.zeros(sizes, np.int64)
    for dim, start in starts.items():
        corners += start * strides[dim]
    for step, stride in zip(np.indices(sizes, sparse=True), strides, strict=True):
        within += step * stride
    return (corners.reshape(-1, 1) + within.ravel()).ravel()


def combine_in_turn(
    targets: Sequence[Array], offsets: Array, values: Sequence[Array], combine: Callable[..., Sequence[Array]]
) -> None:
    """Fold `values` into the flat `targets`, in order. Each round takes the next value for every offset."""
    order = np.argsort(offsets, kind="stable")
    places, first, counts = np.unique(offsets[order], return_index=True, return_counts=True)
    turn = 0
    while places.size:
        chosen = order[first + turn]
        results = combine(*[target[places] for target in targets], *[value[chosen] for value in values])
        for target, result in zip(targets, results, strict=True):
            target[places] = result
        turn += 1
        left = counts > turn
        places, first, counts = places[left], first[left], counts[left]
