"""Judge a call that made the device compute its operands, as a CPU fallback does."""

from collections.abc import Iterable

from lazyir.hook.calls import Pin, Trace
from lazyir.hook.checks.eager import Incomparable, value_of
from lazyir.hook.checks.tolerance import close, epsilon_of, slack
from lazyir.ops.dtypes import Array

_DRIFT = 1e-3

UNSEEN = "the device computed it from its own values of the operands, which lazyir did not see"


def follows_from_drift(actual: Array, expected: Array, operands: Iterable[Pin], trace: Trace) -> bool:
    """Such a call starts from the device's rounding of its operands, and eager from the interpreter's.

    False if that rounding is the interpreter's, and True if it explains the difference. Otherwise nobody can tell.
    """
    rounded = [pin for pin in operands if trace.drifts([pin])]
    exact = trace.precisely(rounded, [range(max(pin.step for pin in rounded) + 1)], ()) if rounded else []
    if exact is not None and all(close(value_of(pin), x, 0) for pin, x in zip(rounded, exact, strict=True)):
        return False
    if close(actual, expected, max(_DRIFT, slack(epsilon_of(expected)))):
        return True
    raise Incomparable(UNSEEN)
