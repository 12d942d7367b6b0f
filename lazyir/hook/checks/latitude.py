"""Results that PyTorch leaves open, so that two correct devices may differ."""

from collections.abc import Sequence

import numpy as np

from lazyir.hook.calls import Call
from lazyir.hook.checks.tolerance import close, epsilon_of, slack
from lazyir.ops.dtypes import Array, widen

UNINITIALISED = frozenset(["empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"])
_SELECTS = ("sort", "argsort", "topk", "kthvalue", "median", "nanmedian", "mode")
_FACTORS = ("svd", "qr", "eig", "eigh", "symeig", "geqrf", "svd_lowrank", "pca_lowrank")
_SCATTERS = ("scatter", "index_copy", "index_put", "put", "__setitem__", "max_unpool1d", "max_unpool2d", "max_unpool3d")


def excuse(call: Call, actual: Array, expected: Array, operands: Sequence[Array]) -> str | None:
    """Why `actual` may be as right as `expected`, if there is a reason."""
    name = call.about.name.removeprefix("linalg_")
    args, kwargs = call.arguments
    if name in _SELECTS and not kwargs.get("stable") and operands:
        if kwargs.get("sorted") is False or (name == "topk" and args[4:5] == (False,)):
            return "an unsorted `topk` may return its elements in any order"
        if actual.dtype.kind in "iu" and _select_alike(operands[0], actual, expected):
            return "which of several equal elements it picks is not defined"
    if name in _FACTORS and actual.ndim >= operands[0].ndim and _alike_but_for_signs(actual, expected, operands[0]):
        return "the factors are not unique"
    if name.removesuffix("_") in _SCATTERS and _overwrites_twice(call, actual, expected, operands):
        return "which of several writes to one element lands is not defined"
    return None


def _select_alike(source: Array, actual: Array, expected: Array) -> bool:
    """Whether along some dimension both sets of indices pick the same values."""
    for axis in range(source.ndim):
        picks = [x if x.ndim == source.ndim else np.expand_dims(x, axis) for x in (actual, expected)]
        fits = all(picks[0].shape[dim] == size for dim, size in enumerate(source.shape) if dim != axis)
        if fits and all(((x >= 0) & (x < source.shape[axis])).all() for x in picks):
            repeats = (np.diff(np.sort(picks[0], axis), axis=axis) == 0).any()
            if not repeats and close(
                np.take_along_axis(source, picks[0], axis), np.take_along_axis(source, picks[1], axis), 0
            ):
                return True
    return False


def _alike_but_for_signs(actual: Array, expected: Array, matrix: Array) -> bool:
    """Each vector's sign is free, and so is the basis of a repeated or zero singular value. Lengths are not."""
    relative = 64 * slack(epsilon_of(matrix))
    return any(
        close(np.linalg.norm(widen(actual), axis=axis), np.linalg.norm(widen(expected), axis=axis), relative)
        for axis in (-1, -2)
        if actual.ndim >= -axis
    )


def _overwrites_twice(call: Call, actual: Array, expected: Array, operands: Sequence[Array]) -> bool:
    """Whether an index repeats, and each element in dispute holds one of the values that were written."""
    args, kwargs = call.arguments
    indices = [x for x in operands[1:] if x.dtype.kind == "i"]
    if not indices or kwargs.get("accumulate") or kwargs.get("reduce") or any(arg is True for arg in args):
        return False
    repeats = all(np.unique(x).size < x.size for x in indices[:1])
    disputed = actual != expected
    written = widen(operands[-1])
    return repeats and bool(
        np.isin(widen(actual)[disputed], written).all() & np.isin(widen(expected)[disputed], written).all()
    )


def leaves_open(call: Call, operands: Sequence[Array]) -> bool:
    """Whether the gradient of `call` may depend on such a choice, even though its results did not show one."""
    name = call.about.name.removeprefix("linalg_")
    return name in _SELECTS and np.unique(widen(operands[0])).size < operands[0].size
