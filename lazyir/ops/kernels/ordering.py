"""XLA's total order of floats, and sorting by it."""

import numpy as np

from lazyir.ops.dtypes import Array


def total_order(x: Array) -> Array:
    """Integers that are ordered as -NaN < -inf < -0 < +0 < inf < NaN, for floats; any other array as it is."""
    if x.dtype.kind != "f":
        return x
    bits = x.view(f"i{x.itemsize}")
    return np.asarray(bits ^ ((bits >> np.int8(8 * x.itemsize - 1)) & bits.dtype.type(np.iinfo(bits.dtype).max)))


def sorting_order(x: Array, dim: int, descending: bool) -> Array:
    """The places of the elements after a stable sort in the total order."""
    keys = total_order(x)
    return np.argsort(~keys if descending else keys, dim, kind="stable")
