"""Elementwise maximum and minimum as the CPU device computes them.

It drops a NaN in the second operand. If the first is a constant, its compiler swaps them and the NaN stays; one
repeated number is taken for a constant.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from lazyir.ops.dtypes import Array, compact


def _keeping_first(extreme: np.ufunc) -> Callable[[Array, Array], Any]:
    def function(a: Array, b: Array) -> Any:
        result = extreme(a, b)
        if b.dtype.kind == "f" and compact(a).size > 1 and np.isnan(compact(b)).any():
            return np.where(np.isnan(b), a, result)
        return result

    return function


maximum = _keeping_first(np.maximum)
minimum = _keeping_first(np.minimum)
