"""Average pooling, plain and adaptive."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lazyir.ir import Era, Shape
from lazyir.ops.attributes import Ints
from lazyir.ops.declare import Candidates, Guess, op
from lazyir.ops.dtypes import Array
from lazyir.ops.kernels.elementwise import divide
from lazyir.ops.kernels.windows import Span, Window, reduce_window
from lazyir.ops.lazy import pool_windows as pools


def _counts(x: Array, window: Window, count_include_pad: bool) -> Array:
    """How many elements each window averages. The padding that `ceil_mode` adds never counts."""
    counts = np.ones((), np.int64)
    for span, length in zip(window, x.shape[-len(window) :], strict=True):
        margin = span.low if count_include_pad else 0
        starts = np.arange(span.fits(length)) * span.stride - span.low
        inside = np.minimum(starts + span.size, length + margin) - np.maximum(starts, -margin)
        counts = np.multiply.outer(counts, np.maximum(inside, 0))
    return counts.astype(x.dtype)


def _average(x: Array, window: Window, count_include_pad: bool) -> Array:
    return np.asarray(divide(reduce_window(x, np.add, 0, window), _counts(x, window, count_include_pad)))


def _share_out(grad: Array, x: Array, window: Window, count_include_pad: bool) -> Array:
    spans = []
    for span, length in zip(window, x.shape[-len(window) :], strict=True):
        high = length + span.low - (span.fits(length) - 1) * span.stride - 1
        spans.append(Span(span.size, 1, span.size - 1 - span.low, high, base_dilation=span.stride))
    shares = divide(grad, _counts(x, window, count_include_pad).astype(grad.dtype))
    return reduce_window(shares, np.add, 0, spans)


def _recover(count: int) -> Callable[..., Candidates]:
    def recover(
        *operands: Shape,
        out: Shape,
        era: Era | None,
        kernel_size: Ints | None = None,
        stride: Ints | None = None,
        padding: Ints | None = None,
    ) -> Candidates:
        rest: dict[str, Any] = {"count_include_pad": Guess(True) if padding is None or any(padding) else True}
        if era in ("1.x", "2.0-2.1") and len(operands) == 1:
            rest["divisor_override"] = None  # These releases leave a pool with a divisor to the CPU.
        resolved_ops = pools.recover_pool(count)(
            *operands, out=out, kernel_size=kernel_size, stride=stride, padding=padding
        )
        return ({**resolved, **rest} for resolved in resolved_ops)

    return recover


def avg_pool(
    x: Array,
    *,
    spatial_dim_count: int,
    kernel_size: Ints,
    stride: Ints,
    padding: Ints,
    count_include_pad: bool,
    ceil_mode: bool,
    divisor_override: int | None = None,
) -> Array:
    """The divisor rescales the average as if every window were full."""
    result = _average(x, pools.pool_window(x.shape, kernel_size, stride, padding, ceil_mode), count_include_pad)
    if divisor_override is None:
        return result
    return np.asarray(divide(result * math.prod(kernel_size), np.array(divisor_override).astype(x.dtype)))


def avg_pool_backward(
    grad: Array,
    x: Array,
    *,
    spatial_dim_count: int,
    kernel_size: Ints,
    stride: Ints,
    padding: Ints,
    count_include_pad: bool,
    ceil_mode: bool,
) -> Array:
    return _share_out(grad, x, pools.pool_window(x.shape, kernel_size, stride, padding, ceil_mode), count_include_pad)


def adaptive_avg_pool(x: Array, *, output_size: Ints) -> Array:
    return _average(x, pools.adaptive_window(x.shape, output_size), True)


def _declare_pool(count: int) -> None:
    name, unprinted = f"aten::avg_pool{count}d", ("ceil_mode", "divisor_override")
    op(name, shape=pools.pooled_shape, recover=_recover(count), eager=pools.eager_pool, unprinted=unprinted)(avg_pool)
    if count == 1:
        return
    backward = op(f"{name}_backward", shape=pools.unpooled_shape, recover=_recover(count), unprinted=("ceil_mode",))
    backward(avg_pool_backward)

    names = (f"aten::_adaptive_avg_pool{count}d", f"aten::adaptive_avg_pool{count}d")
    op(
        *names,
        shape=lambda x, *, output_size: pools.adapted_shape(x, count, output_size),
        recover=lambda x, *, out: [{"output_size": out.dims[-count:]}],
    )(adaptive_avg_pool)

    @op(*(f"{name}_backward" for name in names), shape=lambda grad, x: pools.unadapted_shape(grad, x, count))
    def adaptive_avg_pool_backward(grad: Array, x: Array) -> Array:
        return _share_out(grad, x, pools.adaptive_window(x.shape, grad.shape[-count:]), True)


for _count in (1, 2, 3):
    _declare_pool(_count)
