"""The printed value of a constant as an array. Lazy IR and HLO print it alike."""

import re

import numpy as np

from lazyir.ir import Shape
from lazyir.ops.attributes import read_scalar
from lazyir.ops.declare import Invalid
from lazyir.ops.dtypes import Array, convert, is_complex, is_float, numpy_type

_COMMENT = re.compile(r"/\*.*?\*/|(?<=nan)\(0x[0-9a-f]+\)")
_ELEMENT = re.compile(r"\([^()]*\)|[^\s,;{}()]+")


def elements(text: str, shape: Shape) -> list[bool | int | float | complex]:
    """The numbers in `text`: one for each element of `shape`, or a bare scalar that stands for all."""
    try:
        values = [read_scalar(element) for element in _ELEMENT.findall(_COMMENT.sub("", text))]
    except ValueError as error:
        raise Invalid(f"cannot read the constant {text[:60]}: {error}") from None
    expected = shape.size if "{" in text else 1
    if len(values) != expected:
        raise Invalid(f"a constant of shape {shape.brief()} needs {expected} values, but has {len(values)}")
    return values


def literal(text: str, shape: Shape) -> Array:
    values = elements(text, shape)
    if is_complex(shape.dtype) or any(isinstance(value, complex) for value in values):
        exact = np.array(values, np.complex128)
    elif is_float(shape.dtype) or any(isinstance(value, float) for value in values):
        exact = np.array(values, np.float64)
    else:
        exact = np.array([int(value.real) % 2**64 for value in values], np.uint64).view(np.int64)
    array = convert(exact, numpy_type(shape.dtype))
    return array.reshape(shape.dims) if "{" in text else np.broadcast_to(array.reshape(()), shape.dims)
