"""Eager PyTorch's demands on element types, for the `eager` checks of the layers.

Before 2.2 a float that was computed from integers may print an integer type, so there integers are not judged.
"""

from lazyir.ir import Era, Shape
from lazyir.ops.declare import require
from lazyir.ops.dtypes import is_complex, is_float
from lazyir.ops.lazy.reducing import TORCH_TYPES

_NAMES = {dtype: name for name, dtype in TORCH_TYPES.items() if not name.startswith("Q")}


def _is_reliable(x: Shape, era: Era | None) -> bool:
    return era == "2.2+" or is_float(x.dtype) or is_complex(x.dtype)


def torch_name(x: Shape) -> str:
    return _NAMES.get(x.dtype, x.dtype)


def require_one_type(message: str, a: Shape, b: Shape, era: Era | None) -> None:
    """Raise `message`, filled with eager's names of the two types, if they differ."""
    is_fine = a.dtype == b.dtype or not (_is_reliable(a, era) and _is_reliable(b, era))
    require(is_fine, message.format(torch_name(a), torch_name(b)))


def require_float(kernel: str, x: Shape, era: Era | None) -> None:
    require(is_float(x.dtype) or not _is_reliable(x, era), f"\"{kernel}\" not implemented for '{torch_name(x)}'")


def require_number(kernel: str, x: Shape, era: Era | None) -> None:
    require(x.dtype != "pred" or not _is_reliable(x, era), f"\"{kernel}\" not implemented for 'Bool'")
