"""How a kernel follows a choice of its device, and says that its result depends on it."""

import numpy as np

from lazyir.ops.dtypes import Array, compact, widen
from lazyir.ops.kernels.windows import Window
from lazyir.ops.program import Context

_PASSING_OVER_NAN: dict[np.ufunc, np.ufunc] = {np.maximum: np.fmax, np.minimum: np.fmin}


def drops_nan(ctx: Context, *operands: Array) -> bool:
    """Whether `operands` hold a NaN, and the device's `maximum` and `minimum` pass over it."""
    if not (ctx.device.drops_nan or "nan" in ctx.device.unknown):
        return False
    if not any(x.dtype.kind in "fV" and np.isnan(widen(compact(x))).any() for x in operands):
        return False
    ctx.relies_on("nan")
    return ctx.device.drops_nan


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
