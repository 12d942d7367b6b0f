"""torch-xla's rule for operands of different element types. It is not PyTorch's: rank plays no part."""

from functools import cache, reduce

from lazyir.ops.dtypes import Array, convert, is_complex, is_float, is_integer, numpy_type, widen, xla_type


@cache
def promote(*dtypes: str) -> str:
    """The element type in which torch-xla combines operands of the types `dtypes`."""
    return reduce(_promote_two, dtypes)


def _promote_two(a: str, b: str) -> str:
    if a == b:
        return a
    if is_integer(a) and is_integer(b) and _bytes(a) == _bytes(b):
        return "u" + a[1:]
    return max(a, b, key=lambda dtype: (is_complex(dtype), is_float(dtype), is_integer(dtype), _bytes(dtype)))


def _bytes(dtype: str) -> int:
    return numpy_type(dtype).itemsize


def promoted(*operands: Array) -> list[Array]:
    """`operands` rounded to their common type, and then widened for computing."""
    common = numpy_type(promote(*[xla_type(x.dtype) for x in operands]))
    return [widen(convert(x, common)) for x in operands]
