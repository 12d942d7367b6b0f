"""Tell rounding from a fault.

Two values that are a few units in the last place apart agree. For any others, both sides are computed again in double
precision: a fault survives that, and rounding does not. How far each side moved is the noise that the other is allowed.
"""

from collections.abc import Callable, Iterable
from typing import Literal

import numpy as np

from lazyir.interp.compare import errors
from lazyir.ops.dtypes import Array, compact, machine_epsilon, widen

Verdict = Literal["same", "imprecise", "different", "undecided"]
"""`imprecise`: the formula is right, and the way in which it is evaluated loses the answer."""

UNDECIDED = "it differs slightly, and cannot be repeated in float64 to tell whether that is rounding"

_SINGLE = float(np.finfo(np.float32).eps)
_TINY = 4 * float(np.finfo(np.float32).tiny)
"""Devices flush smaller numbers to zero."""
_FINEST = 1e-9
"""Lowerings expand special functions to about this accuracy, even in float64."""
_NOISE = 8
_FORMULA = 4
"""Two formulas for one function may differ by so many times `slack`."""
_SMALL_PART = 0.05
_SAMPLE = 509
_FEW = 31
_CHUNK = 1 << 15


def epsilon_of(*arrays: Array) -> float:
    """The spacing of the narrowest float type among `arrays`; 0 if there is none."""
    return max([machine_epsilon(x.dtype) for x in arrays if x.dtype.kind not in "biu"], default=0.0)


def slack(epsilon: float) -> float:
    """The relative error of one well-conditioned call. Narrow types are widened for each op, and round less."""
    return max(epsilon, _FINEST) * (32 if epsilon <= _SINGLE else 4)


def typical(x: Array) -> float:
    """The median size of a sample of the elements that are neither zero nor infinite. A mask does not move it."""
    sample = np.abs(widen(x.flat[:: x.size // _SAMPLE | 1] if x.size else x))
    sample = np.sort(sample[np.isfinite(sample) & (sample > 0)])
    return float(sample[(sample.size - 1) // 2]) if sample.size else 0.0


def largest(*arrays: Array) -> float:
    sizes = (np.abs(widen(compact(x))) for x in arrays if x.dtype.kind not in "biu")
    return max([float(size.max(initial=0, where=np.isfinite(size))) for size in sizes], default=0.0)


def close(actual: Array, expected: Array, relative: float, absolute: float | Array = 0.0) -> bool:
    """Whether no element is off by more than `absolute` plus `relative` to itself and to a typical element."""
    if _equal(actual, expected):
        return True
    if not (relative and epsilon_of(expected)):
        return bool(np.all(errors(actual, expected) <= absolute))
    floor = relative * typical(expected) + _TINY
    if isinstance(absolute, np.ndarray):
        return _within(widen(actual), widen(expected), relative, floor + absolute)
    pieces = np.nditer([actual, expected], ["external_loop", "buffered", "zerosize_ok"], buffersize=_CHUNK)
    return all(_within(widen(a), widen(b), relative, floor + absolute) for a, b in pieces)


def _equal(actual: Array, expected: Array) -> bool:
    """Large arrays mostly need no pass: they are one piece of memory, or already differ in a few elements."""
    if actual.size > _CHUNK:
        if actual.dtype == expected.dtype and actual.__array_interface__ == expected.__array_interface__:
            return True
        few = slice(None, None, actual.size // _FEW | 1)
        if not np.array_equal(actual.flat[few], expected.flat[few]):
            return False
    return np.array_equal(actual, expected)


def _within(actual: Array, expected: Array, relative: float, absolute: float | Array) -> bool:
    with np.errstate(all="ignore"):
        gap = np.abs(actual - expected)
        if isinstance(absolute, float) and gap.max() <= absolute:
            return True
        passed = gap < absolute + relative * np.abs(expected)
        return bool(passed.all() or (passed | (errors(actual, expected) == 0)).all())


def judge(
    actual: Array,
    expected: Array,
    epsilon: float,
    precise: Callable[[], tuple[Array | None, Array | None]],
    operands: Iterable[Array],
) -> Verdict:
    """Compare the results of one call on the same `operands`. `precise` gives both again in double precision."""
    # In float32, what is this near passes both tests below whatever double precision gives, so that is spared.
    if close(actual, expected, (_FORMULA if epsilon == _SINGLE else 1) * slack(epsilon)):
        return "same"
    operands = list(operands)
    if not epsilon_of(expected, *operands):
        return "different"
    fine_actual, fine_expected = precise()
    scale = largest(expected, *operands)
    if fine_expected is None or fine_expected.shape != expected.shape:
        return "undecided" if close(actual, expected, 0, np.sqrt(epsilon) * scale) else "different"
    own_noise = _finite(errors(expected, fine_expected))
    if fine_actual is None:
        if close(actual, expected, _FORMULA * slack(epsilon), _allowance(own_noise)):
            return "same"
        return "undecided" if close(actual, expected, 0, np.sqrt(epsilon) * scale) else "different"
    noise = own_noise + _finite(errors(actual, fine_actual))
    if not epsilon_of(expected):  # One element that rounding tips says nothing about the others.
        lasting = (actual != expected) & (fine_actual != fine_expected) & (noise == 0)
        return "different" if lasting.any() else "same"
    relative = (_FORMULA if epsilon <= _SINGLE else 1) * slack(epsilon)
    if not close(fine_actual, fine_expected, relative, _allowance(noise)):
        return "different"
    reference = np.isfinite(widen(expected)) & np.isfinite(fine_expected)
    worst = errors(actual, fine_expected).max(initial=0, where=reference)
    bound = _NOISE**2 * own_noise.max(initial=0) + np.sqrt(epsilon) * scale
    lost = worst > bound if epsilon <= _SINGLE else np.isinf(worst) and epsilon_of(expected) >= epsilon
    return "imprecise" if lost else "same"


def _finite(error: Array) -> Array:
    return np.where(np.isfinite(error), error, 0)


def _allowance(noise: Array) -> Array:
    return np.asarray(_NOISE * (noise + typical(noise)))


def nearly(actual: Array, expected: Array) -> bool:
    """Whether the difference is a small part of the whole, as when a few elements took another branch."""
    error = errors(actual, expected)
    if not epsilon_of(expected):
        return bool(np.count_nonzero(error) <= _SMALL_PART * error.size)
    return bool(np.linalg.norm(error.ravel()) <= _SMALL_PART * np.linalg.norm(_finite(widen(expected)).ravel()))
