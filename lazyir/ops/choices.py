"""How a kernel follows a choice of its device, and says that its result depends on it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from lazyir.ops.dtypes import Array, compact, widen
from lazyir.ops.kernels import elementwise as kernels
from lazyir.ops.kernels.windows import Window
from lazyir.ops.program import Context

_PASSING_OVER_NAN: dict[np.ufunc, np.ufunc] = {np.maximum: np.fmax, np.minimum: np.fmin}


def drops_nan(ctx: Context, *operands: Array) -> bool:
    """Whether `operands` hold a NaN, and the device's `maximum` and `minimum` pass over it."""
    if not (ctx.device.drops_nan or "nan" in ctx.device.unknown):
        return False
    if not holds_nan(*operands):
        return False
    ctx.relies_on("nan")
    return ctx.device.drops_nan


def holds_nan(*operands: Array) -> bool:
    return any(x.dtype.kind in "fV" and np.isnan(widen(compact(x))).any() for x in operands)


def clamping(ctx: Context, x: Array, low: Array, high: Array, is_low_constant: bool) -> Callable[..., Any]:
    """The kernel of XLA's `clamp`, which is `min(max(low, x), high)`. It takes `x`, `low` and `high`.

    A constant `low` may be moved to the second place. That, and a NaN in a bound, vary with the release and the shape.
    """
    uncertain = (low, high, x) if is_low_constant else (low, high)
    if ctx.device.drops_nan and holds_nan(*uncertain):
        ctx.relies_on("clamp")
    if is_low_constant:
        return partial(kernels.clamp, drops_nan(ctx, low, high))
    drops = drops_nan(ctx, x, high)
    return lambda x, low, high: kernels.clamp(drops, low, x, high)


def folding(ctx: Context, reducer: np.ufunc, *operands: Array) -> np.ufunc:
    """`reducer`, as the device would fold the elements of `operands` with it."""
    if reducer in _PASSING_OVER_NAN and drops_nan(ctx, *operands):
        return _PASSING_OVER_NAN[reducer]
    return reducer


def overwrites(ctx: Context, places: Array) -> None:
    """The kernel writes to the flat `places`, and keeps the last of several writes to one, as the CPU does."""
    if "order" in ctx.device.unknown and np.unique(places).size < places.size:
        ctx.relies_on("order")


def multiplies_padding(ctx: Context, window: Window, weight: Array) -> None:
    """A convolution may skip the zeros that `window` adds, which matters only for a `weight` that is not finite."""
    adds_zeros = any(span.low > 0 or span.high > 0 or span.base_dilation > 1 for span in window)
    if adds_zeros and not np.isfinite(compact(weight)).all():
        ctx.relies_on("padding")
