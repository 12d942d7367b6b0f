"""XLA's general convolution, as matrix products over patches that are copied a cache-sized piece at a time."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from lazyir.ops.dtypes import Array
from lazyir.ops.kernels.dot import matmul
from lazyir.ops.kernels.windows import Span, Window, last, pad_for, sliding, window_counts

_PIECE = 1 << 19
"""How many elements of patches to copy at a time."""
_LEAST_COLUMNS = 512
"""With fewer, BLAS spends its time on packing the weights."""
_WORTH_INTERLEAVING = 8


class Dimensions(NamedTuple):
    """Which dimensions play which part."""

    lhs: Sequence[int]
    """Batch, feature, then the spatial ones."""
    rhs: Sequence[int]
    """Output feature, input feature, then the spatial ones."""
    out: Sequence[int]
    """Batch, feature, then the spatial ones."""


def convolve(
    lhs: Array,
    rhs: Array,
    window: Window,
    dimensions: Dimensions | None = None,
    feature_groups: int = 1,
    batch_groups: int = 1,
) -> Array:
    """XLA's ConvGeneralDilated. `window` has one span for each spatial dimension; the default order is PyTorch's."""
    if dimensions:
        lhs, rhs = lhs.transpose(dimensions.lhs), rhs.transpose(dimensions.rhs)
    dtype = np.result_type(lhs, rhs)
    groups = feature_groups * batch_groups
    batch, features, *lengths = lhs.shape
    if batch_groups > 1:
        x = lhs.reshape(groups, batch // groups, features, *lengths).swapaxes(0, 1)
    else:
        x = lhs.reshape(batch, groups, features // groups, *lengths)
    weight = rhs.reshape(groups, rhs.shape[0] // groups, *rhs.shape[1:])
    weight = np.flip(weight, tuple(dim for dim, span in enumerate(window, 3) if span.reversed))
    counts = window_counts(lengths, window)
    taps = math.prod(weight.shape[3:])
    if taps > math.prod(counts):  # A weight's gradient, which is then laid out as the weight is.
        result = np.moveaxis(np.zeros((*weight.shape[:2], x.shape[0], *counts), dtype), 2, 0)
    else:
        result = np.zeros((x.shape[0], *weight.shape[:2], *counts), dtype)
    narrows = 4 * weight.shape[1] <= weight.shape[2] and 1 < taps <= math.prod(counts)
    if result.size and x.size:
        spreads = narrows and all(span.stride == 1 for span in window)
        (_spread_products if spreads else _fill_by_phases)(result, x, weight, window)
    result = result.reshape(x.shape[0], rhs.shape[0], *counts)
    return result.transpose(np.argsort(dimensions.out)) if dimensions else result


def _spread_products(result: Array, x: Array, weight: Array, window: Window) -> None:
    """With few outputs for many features it is cheaper to multiply first, and then shift and add the products.

    Here and below, operands are `[batch, group, feature, ...]` and `[group, output, feature, ...]`.
    """
    batch, groups, features, *lengths = x.shape
    outputs, plane = weight.shape[1], math.prod(lengths)
    reached = [Span(1, 1, s.reach - 1, 0, s.base_dilation).padded(n) for s, n in zip(window, lengths, strict=True)]
    margins = [Span(low=span.low - span.reach + 1, high=span.high - span.reach + 1) for span in window]
    rows = np.moveaxis(weight, (3, 1, 2), (0, -2, -1))
    rows = rows.reshape(len(rows), groups, -1, features)
    for samples in _pieces(batch, _PIECE // (rows[0, ..., 0].size * plane)):
        some = x[samples].reshape(-1, groups, features, plane)
        sums = np.zeros((len(some), groups, outputs, *reached), result.dtype)
        for first, matrices in enumerate(rows):
            products = matmul(matrices, some).reshape(len(some), groups, -1, outputs, *lengths)
            for number, others in enumerate(np.ndindex(weight.shape[4:])):
                sums[last(list(map(_reached_by, (first, *others), window, lengths)))] += products[:, :, number]
        result[samples] = pad_for(sums, margins, 0)


def _reached_by(tap: int, span: Span, length: int) -> slice:
    start = span.reach - 1 - tap * span.dilation
    return slice(start, start + length * span.base_dilation, span.base_dilation)


def _fill_by_phases(result: Array, x: Array, weight: Array, window: Window) -> None:
    for phase in product(*map(_phases, window, x.shape[3:])):
        places, kept, spans = zip(*phase, strict=True) if phase else ((), (), ())
        part, taps = result[last(places)], weight[last(kept)]
        if part.size and taps.size:
            long_window = math.prod(taps.shape[3:]) > math.prod(part.shape[3:])
            (_sum_over_features if long_window else _fill_by_rows)(part, x, taps, spans)


def _phases(span: Span, length: int) -> list[tuple[slice, slice, Span]]:
    """Split a dimension with base dilation into dense ones, which never multiply by the zeros in between.

    Each is given as the places of the result that it fills, the taps that it uses, and its span.
    """
    period, common = span.base_dilation, math.gcd(span.base_dilation, span.dilation)
    phases = []
    for place in range(min(period, span.fits(length))):
        starts = (place * span.stride + tap * span.dilation - span.low for tap in range(min(span.size, period)))
        for tap, start in enumerate(starts):
            if start % period == 0:
                size = len(range(tap, span.size, period // common))
                dense = Span(size, span.stride, -start // period, dilation=span.dilation // common)
                count = len(range(place, span.fits(length), period))
                high = (count - 1) * span.stride + dense.reach - dense.low - length
                phases.append(
                    (slice(place, None, period), slice(tap, None, period // common), dense._replace(high=high))
                )
                break
    return phases


def _pieces(total: int, step: int) -> Iterator[slice]:
    step = max(step, 1)
    return (slice(start, start + step) for start in range(0, total, step))


def _planes(count: int, size: int, columns: int) -> Iterator[slice]:
    """Which of `count` planes to take together. Interleaving a few large ones costs more than it saves."""
    together = min(count, columns // size)
    return _pieces(count, together if together >= _WORTH_INTERLEAVING or 4 * size < _LEAST_COLUMNS else 1)


def _windows(x: Array, window: Window, innermost: int) -> Array:
    """`sliding`, with the dimension `innermost` last among those of the result and last in memory.

    The rows of a small image are too short to copy one by one. With the batch inside them, they are long again.
    """
    return sliding(np.moveaxis(x, innermost, -1), [*window, Span(1)], 0)[..., 0]


def _fill_by_rows(result: Array, x: Array, weight: Array, window: Window) -> None:
    """The usual case: patches are copied along the rows of the result."""
    batch, groups, outputs, *counts = result.shape
    rank, depth, plane = len(window), weight[0, 0].size, math.prod(counts)
    matrices = np.ascontiguousarray(weight).reshape(groups, outputs, depth)
    columns = max(_LEAST_COLUMNS, _PIECE // depth)
    order = (0, 1, *range(3 + rank, 3 + 2 * rank), *range(2, 3 + rank))
    bands = [(band,) for band in _pieces(counts[0], columns * counts[0] // plane)] if rank else [()]
    for some in _pieces(groups, _PIECE // (depth * min(columns, batch * plane))):
        for samples in _planes(batch, plane, columns):
            windows = _windows(x[samples, some], window, 0)
            for band in bands:
                target = np.moveaxis(result[samples, some], 0, -1)[(slice(None),) * 2 + band]
                patches = windows[(slice(None),) * 2 + band].transpose(order).reshape(len(target), depth, -1)
                target[...] = matmul(matrices[some], patches).reshape(target.shape)


def _sum_over_features(result: Array, x: Array, weight: Array, window: Window) -> None:
    """For a window that is larger than the result, as in a weight's gradient: patches are copied along the window."""
    batch, groups, outputs, *counts = result.shape
    rank, features, taps = len(window), weight.shape[2], math.prod(weight.shape[3:])
    rows = batch * math.prod(counts)
    depth = max(_LEAST_COLUMNS, _PIECE // rows)
    order = (1, 0, *range(2, 2 + rank), *range(3 + rank, 3 + 2 * rank), 2 + rank)
    bands = list(_pieces(weight.shape[3], depth * weight.shape[3] // taps))
    for some in _pieces(groups, _PIECE // (rows * min(depth, features * taps))):
        target = np.moveaxis(result[:, some], 0, 2)
        for part in _planes(features, taps, depth):
            windows = _windows(x[:, some, part], window, 2)
            for band in bands:
                patches = windows[(slice(None),) * (3 + rank) + (band,)].transpose(order).reshape(len(target), rows, -1)
                matrices = np.moveaxis(weight[some, :, part, band], 2, -1).reshape(len(target), outputs, -1)
                target += matmul(matrices, patches.swapaxes(1, 2)).reshape(target.shape)
