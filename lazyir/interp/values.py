"""Small helpers on values."""

import numpy as np

from lazyir.ops.dtypes import Array, widen
from lazyir.ops.program import Value


def leaves(*values: Value) -> list[Array]:
    """The arrays in `values`, with tuples flattened."""
    return [leaf for value in values for leaf in (leaves(*value) if isinstance(value, tuple) else [value])]


def position(flat_index: int | np.integer, shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(flat_index, shape)))


def element(x: Array, index: tuple[int, ...]) -> bool | int | float | complex:
    value: bool | int | float | complex = widen(np.asarray(x[index])).item()
    return value


def number_text(value: complex) -> str:
    return str(value) if isinstance(value, int) else f"{value:.7g}"


def index_text(index: tuple[int, ...]) -> str:
    return f"[{', '.join(map(str, index))}]" if index else ""
