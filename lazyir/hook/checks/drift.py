"""Judge a call that starts from the device's own values: a CPU fallback, or a gradient after a sync."""

from collections.abc import Iterable

import numpy as np

from lazyir.hook.calls import Pin, Trace
from lazyir.hook.checks.eager import Incomparable, value_of
from lazyir.hook.checks.tolerance import close, epsilon_of, slack, typical
from lazyir.interp.compare import errors
from lazyir.ops.dtypes import Array, widen

DRIFT = 1e-3
_FEW = 0.05

UNSEEN = "the device computed it from its own values of the operands, which lazyir did not see"


def follows_from_drift(actual: Array, expected: Array, operands: Iterable[Pin], trace: Trace) -> bool:
    """Such a call starts from the device's rounding of its operands, and eager from the interpreter's.

    False if that rounding is the interpreter's, and True if it explains the difference. Otherwise nobody can tell.
    """
    rounded = [pin for pin in operands if trace.drifts([pin])]
    exact = trace.precisely(rounded, [range(max(pin.step for pin in rounded) + 1)], ()) if rounded else []
    if exact is not None and all(close(value_of(pin), x, 0) for pin, x in zip(rounded, exact, strict=True)):
        return False
    if close(actual, expected, max(DRIFT, slack(epsilon_of(expected)))):
        return True
    raise Incomparable(UNSEEN)


def differs_in_few(actual: Array, expected: Array, epsilon: float) -> bool:
    """Whether drift may have tipped a comparison for some elements, as between two near maxima of a pool."""
    error = errors(actual, expected)
    far = error > max(DRIFT, slack(epsilon)) * (np.abs(widen(expected)) + typical(expected))
    return bool(np.isfinite(error).all() and np.count_nonzero(far) <= _FEW * far.size)
