"""The windows of the pooling nodes: from their settings, and what the shapes say about settings that are missing."""

import math
from collections.abc import Callable
from typing import Any

from lazyir.ir import Shape
from lazyir.ops.attributes import Ints
from lazyir.ops.declare import Candidates, Guess, require
from lazyir.ops.kernels.windows import Span, window_counts
from lazyir.ops.lazy.eager_types import numbers_only
from lazyir.ops.lazy.reducing import first_output


def pool_window(sizes: Ints, kernel_size: Ints, stride: Ints, padding: Ints, ceil_mode: bool) -> list[Span]:
    window = []
    lengths = sizes[len(sizes) - len(kernel_size) :]
    for length, size, step, low in zip(lengths, kernel_size, stride or kernel_size, padding, strict=True):
        room = length + 2 * low - size
        extra = step - int(math.fmod(room, step)) if ceil_mode and room % step else 0
        starts_inside = room + extra < length + low
        window.append(Span(size, step, low, low + extra if starts_inside else low))
    return window


def require_rank(x: Shape, count: int) -> None:
    require(x.rank - count in (1, 2), f"pooling {count} dimensions needs rank {count + 1} or {count + 2}: {x.brief()}")


def pooled_shape(
    x: Shape, *, spatial_dim_count: int, kernel_size: Ints, stride: Ints, padding: Ints, ceil_mode: bool
) -> Shape:
    require_rank(x, spatial_dim_count)
    counts = {len(kernel_size), len(stride or kernel_size), len(padding)}
    require(counts == {spatial_dim_count}, f"the kernel size, stride and padding need {spatial_dim_count} values each")
    require(min(kernel_size + stride) > 0, "the kernel size and the stride must be positive")
    return x.sized(window_counts(x.dims, pool_window(x.dims, kernel_size, stride, padding, ceil_mode)))


def unpooled_shape(
    grad: Shape, x: Shape, *, spatial_dim_count: int, kernel_size: Ints, stride: Ints, padding: Ints, ceil_mode: bool
) -> Shape:
    """The shape of the gradient of `x`."""
    settings = {"kernel_size": kernel_size, "stride": stride, "padding": padding}
    sizes = pooled_shape(x, spatial_dim_count=spatial_dim_count, ceil_mode=ceil_mode, **settings).dims
    require(grad.dims == sizes, f"the gradient {grad.brief()} must have the pooled sizes {list(sizes)}")
    return x


def _likeliest(length: int, count: int, size: int | None, step: int | None, low: int | None) -> Span | None:
    """Windows that tile the input come first, then the usual overlapping ones."""
    ratio = max(1, length // max(count, 1))
    for stride in [step] if step else (ratio, ratio + 1, *range(1, ratio)):
        for taps in [size] if size else (stride, 3, *range(1, min(length + 2, 64))):
            for padding in range(taps // 2 + 1) if low is None else [low]:
                if Span(taps, stride, padding, padding).fits(length) == count:
                    return Span(taps, stride, padding)
    return None


def _readings(
    count: int, x: Shape, pooled: Shape, kernel_size: Ints | None, stride: Ints | None, padding: Ints | None
) -> Candidates:
    """The sizes never fix a window, but given the window they fix `ceil_mode`."""
    require_rank(x, count)
    require(x.dims[:-count] == pooled.dims[:-count], "pooling keeps the batch and the channels")
    resolved: dict[str, Any] = {"spatial_dim_count": count}
    if kernel_size is not None and stride is not None and padding is not None:
        floor, ceil = (pool_window(x.dims, kernel_size, stride, padding, mode) for mode in (False, True))
        same = window_counts(x.dims, floor) == window_counts(x.dims, ceil)
        return [{**resolved, "ceil_mode": False}, {**resolved, "ceil_mode": not same}]
    known = [values or (None,) * count for values in (kernel_size, stride, padding)]
    found = list(map(_likeliest, x.dims[-count:], pooled.dims[-count:], *known))
    spans = [span for span in found if span]
    if len(spans) == count:
        guesses = zip(("kernel_size", "stride", "padding"), zip(*spans, strict=True), strict=False)
        resolved.update({name: Guess(values) for name, values in guesses}, ceil_mode=Guess(False))
    return [resolved]


def recover_pool(count: int) -> Callable[..., Candidates]:
    """The `recover` of a pool over `count` dimensions, or of its gradient."""

    def recover(
        *operands: Shape,
        out: Shape,
        kernel_size: Ints | None = None,
        stride: Ints | None = None,
        padding: Ints | None = None,
    ) -> Candidates:
        pooled = operands[0] if len(operands) > 1 else first_output(out)
        return _readings(count, operands[-1], pooled, kernel_size, stride, padding)

    return recover


def eager_pool(x: Shape, *, kernel_size: Ints = (), padding: Ints = (), out: Shape) -> None:
    """Whatever the window, padding by half of it adds at most one element to a dimension."""
    numbers_only(x)
    has_channels = 0 not in x.dims[-len(kernel_size) - 1 :]
    require(has_channels, f"Expected input's non-batch dimensions to have positive length, but got {list(x.dims)}")
    limit = "pad should be at most half of effective kernel size"
    for size, low in zip(kernel_size, padding, strict=False):
        require(low >= 0, f"pad must be non-negative, but got pad: {low}")
        require(low <= size // 2, f"{limit}, but got pad={low}, kernel_size={size} and dilation=1")
    pooled = first_output(out).dims
    fits = all(count <= length + 1 for length, count in zip(x.dims, pooled, strict=False))
    require(fits, f"{limit}, but here it makes {list(pooled)} of {list(x.dims)}")
    sizes = pooled[-max(len(kernel_size), 1) :]
    require(0 not in sizes, f"Calculated output size: ({'x'.join(map(str, sizes))}). Output size is too small")


def adaptive_window(sizes: Ints, output_size: Ints) -> list[Span]:
    lengths = sizes[len(sizes) - len(output_size) :]
    return [Span(length // count, length // count) for length, count in zip(lengths, output_size, strict=True)]


def adapted_shape(x: Shape, count: int, output_size: Ints) -> Shape:
    """torch-xla lowers adaptive pooling only where equal windows tile the input."""
    require_rank(x, count)
    require(len(output_size) == count, f"the output size {output_size} needs {count} values")
    for length, size in zip(x.dims[-count:], output_size, strict=True):
        require(size > 0 and length % size == 0, f"the output size {size} does not divide the input size {length}")
    return x.sized(x.dims[:-count] + output_size)


def unadapted_shape(grad: Shape, x: Shape, count: int) -> Shape:
    fits = adapted_shape(x, count, grad.dims[-count:]).dims == grad.dims
    require(fits, f"the gradient {grad.brief()} must have the batch and channels of {x.brief()}")
    return x
