"""Windows that slide over an array: XLA's ReduceWindow and SelectAndScatter."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from lazyir.ops.dtypes import Array

Binary = Callable[[Array, Array], Any]


class Span(NamedTuple):
    """One dimension of a window. Padding may be negative."""

    size: int = 1
    stride: int = 1
    low: int = 0
    high: int = 0
    base_dilation: int = 1
    """XLA's `lhs_dilate`: the distance between the elements of the operand."""
    dilation: int = 1
    """XLA's `rhs_dilate`: the distance between the taps of the window."""
    reversed: bool = False
    """Only for a convolution."""

    @property
    def reach(self) -> int:
        """How many places the dilated window covers."""
        return (self.size - 1) * self.dilation + 1 if self.size else 0

    def padded(self, length: int) -> int:
        """The length of an operand after dilation and padding."""
        return ((length - 1) * self.base_dilation + 1 if length else 0) + self.low + self.high

    def fits(self, length: int) -> int:
        """At how many places the window fits."""
        return max(0, (self.padded(length) - self.reach) // self.stride + 1)


Window = Sequence[Span]
"""It covers the last dimensions of an operand, or all."""


def last(index: Sequence[int | slice]) -> tuple[Any, ...]:
    """`index` applied to the last dimensions."""
    return (..., *index)


def window_counts(sizes: Sequence[int], window: Window) -> tuple[int, ...]:
    """The sizes of the result of sliding `window` over an operand of `sizes`."""
    lead = len(sizes) - len(window)
    return (*sizes[:lead], *(span.fits(size) for span, size in zip(window, sizes[lead:], strict=True)))


def pad_for(x: Array, window: Window, fill: Any) -> Array:
    """`x` dilated and padded with `fill` as `window` asks. Cropping alone gives a view."""
    lengths = x.shape[x.ndim - len(window) :]
    sizes = [max(0, span.padded(length)) for span, length in zip(window, lengths, strict=True)]
    kept, places = [], []
    for span, length, size in zip(window, lengths, sizes, strict=True):
        step = span.base_dilation
        first = max(0, -(span.low // step))
        count = max(0, min(length, -((span.low - size) // step)) - first)
        start = span.low + first * step
        kept.append(slice(first, first + count))
        places.append(slice(start, start + count * step, step))
    inside: Array = x[last(kept)]
    if list(inside.shape[x.ndim - len(window) :]) == sizes:
        return inside
    result = np.full((*x.shape[: x.ndim - len(window)], *sizes), fill, x.dtype)
    result[last(places)] = inside
    return result


def sliding(x: Array, window: Window, fill: Any) -> Array:
    """All windows as one view: the dimensions of the result, then those of the window."""
    padded = pad_for(x, window, fill)
    lead = x.ndim - len(window)
    steps = list(zip(window, padded.strides[lead:], strict=True))
    sizes = (*window_counts(x.shape, window), *(span.size for span in window))
    strides = (*padded.strides[:lead], *(s.stride * n for s, n in steps), *(s.dilation * n for s, n in steps))
    plain = padded.view(f"V{x.itemsize}")  # as_strided cannot describe the types of ml_dtypes.
    return as_strided(plain, sizes, strides, writeable=False).view(x.dtype)


def taps(x: Array, window: Window, fill: Any) -> Iterator[Array]:
    """For each tap of the window in row-major order, the element that it meets at each place. To fold any reducer."""
    windows = sliding(x, window, fill)
    return (windows[last(tap)] for tap in product(*(range(span.size) for span in window)))


def reduce_window(x: Array, reducer: np.ufunc, init: Any, window: Window) -> Array:
    """XLA's ReduceWindow for a reducer that is associative and commutative, one dimension at a time."""
    neutral = init if reducer.identity is None else np.array(reducer.identity).astype(x.dtype)
    if any(span.size == 0 for span in window) or 0 in window_counts(x.shape, window):
        return np.full(window_counts(x.shape, window), init, x.dtype)
    for dim, span in enumerate(window, x.ndim - len(window)):
        if span != Span():
            x = _reduce_along(x, reducer, neutral, dim, span)
    is_lowest = reducer in (np.maximum, np.fmax) and init == -math.inf
    return x if is_lowest or (reducer.identity is not None and init == neutral) else np.asarray(reducer(x, init))


def _reduce_along(x: Array, reducer: np.ufunc, neutral: Any, dim: int, span: Span) -> Array:
    length = x.shape[dim]
    if span == Span(length, low=length - 1):
        return reducer.accumulate(x, dim, x.dtype)
    if span == Span(length, high=length - 1):
        return np.flip(reducer.accumulate(np.flip(x, dim), dim, x.dtype), dim)
    trailing = x.ndim - dim - 1
    windows = sliding(x, [span, *[Span()] * trailing], neutral)[last([slice(None), *[0] * trailing])]
    if span.size > 16 or span.size == 1:
        return np.asarray(reducer.reduce(windows, -1, x.dtype))
    result: Array = reducer(windows[..., 0], windows[..., 1])
    for tap in range(2, span.size):
        reducer(result, windows[..., tap], out=result)
    return result


def select_in_windows(x: Array, select: Binary, window: Window) -> Array:
    """The flat position, within the window's dimensions of `x`, that each window selects; -1 if it holds only padding.

    The taps are visited in row-major order, and the selection stays while `select(selected, next)` holds.
    """
    lengths = x.shape[x.ndim - len(window) :]
    positions = np.arange(math.prod(lengths)).reshape(lengths)
    if select is np.greater_equal and x.dtype.kind == "f":
        best = reduce_window(x, np.maximum, -math.inf, window)
        if best.size and best.min() > -math.inf:  # So there is no NaN, and padding never ties.
            return _first_equal(x, best, window)
    counts = window_counts(x.shape, window)
    selected, chosen = np.zeros(counts, x.dtype), np.full(counts, -1)
    for values, places in zip(taps(x, window, 0), taps(positions, window, -1), strict=True):
        take = (places >= 0) & ((chosen < 0) | ~np.asarray(select(selected, values), np.bool_))
        selected, chosen = np.where(take, values, selected), np.where(take, places, chosen)
    return chosen


def _first_equal(x: Array, best: Array, window: Window) -> Array:
    """Branch-free, since `where` on a random mask costs several times as much."""
    count = math.prod(span.size for span in window)
    kind = np.min_scalar_type(count)
    from_last = np.zeros(best.shape, kind)
    for tap, values in enumerate(taps(x, window, -math.inf)):
        np.maximum(from_last, (values == best) * kind.type(count - tap), out=from_last)
    lengths = x.shape[x.ndim - len(window) :]
    corners, offsets = [], []
    for dim, (span, length) in enumerate(zip(window, lengths, strict=True)):
        pitch = math.prod(lengths[dim + 1 :])
        corners.append((np.arange(span.fits(length)) * span.stride - span.low) * pitch)
        offsets.append(np.arange(span.size) * span.dilation * pitch)
    by_rank = np.append(0, reduce(np.add.outer, offsets, np.array(0)).ravel()[::-1])
    chosen: Array = np.asarray(by_rank.take(from_last))
    chosen += reduce(np.add.outer, corners, np.array(0))
    return chosen


def select_and_scatter(x: Array, source: Array, init: Any, select: Binary, scatter: Binary, window: Window) -> Array:
    """XLA's SelectAndScatter. `np.greater_equal` and `np.add`, the gradient of max pooling, take a fast path."""
    while window and window[0] == Span():
        window = window[1:]
    lead = x.shape[: x.ndim - len(window)]
    chosen = select_in_windows(x, select, window)
    inside = chosen >= 0
    planes = np.arange(math.prod(lead)) * math.prod(x.shape[len(lead) :])
    chosen += planes.reshape(*lead, *[1] * len(window))
    places, values = (chosen.ravel(), source.ravel()) if inside.all() else (chosen[inside], source[inside])
    result = np.full(x.size, init, source.dtype)
    if isinstance(scatter, np.ufunc):
        scatter.at(result, places, values)
        return result.reshape(x.shape)
    while places.size:
        distinct, first = np.unique(places, return_index=True)
        result[distinct] = scatter(result[distinct], values[first])
        places, values = np.delete(places, first), np.delete(values, first)
    return result.reshape(x.shape)
