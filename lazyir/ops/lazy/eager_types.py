"""Eager PyTorch's demands on element types, which the trace does not make, for an op's `eager=`."""

from collections.abc import Callable

from lazyir.ir import Shape
from lazyir.ops.declare import Invalid
from lazyir.ops.dtypes import is_complex, is_float, is_integer
from lazyir.ops.lazy.reducing import TORCH_TYPES

_NAMES = {dtype: name for name, dtype in TORCH_TYPES.items() if not name.startswith("Q")}


class WrongType(Invalid):
    """Eager objects to an element type. That holds only if the dump prints the types that the tensors have."""


def require_type(condition: object, message: str) -> None:
    if not condition:
        raise WrongType(message)


def torch_name(x: Shape) -> str:
    return _NAMES.get(x.dtype, x.dtype)


def require_one_type(message: str, a: Shape, b: Shape) -> None:
    """Raise `message`, filled with eager's names of the two types, if they differ."""
    require_type(a.dtype == b.dtype, message.format(torch_name(a), torch_name(b)))


def require_same_type(x: Shape, source: Shape) -> None:
    """Integer widths are not compared, since the device narrows the indices that some ops return."""
    if not (is_integer(x.dtype) and is_integer(source.dtype)):
        require_one_type("self and source are expected to have the same dtype, but got {} and {}", x, source)


def floats_only(x: Shape, *_: Shape) -> None:
    require_type(is_float(x.dtype), f"not implemented for '{torch_name(x)}'")


def floats_or_complex(x: Shape, *_: Shape) -> None:
    if not is_complex(x.dtype):
        floats_only(x)


def floating_result(*_: Shape, out: Shape) -> None:
    """For an op that converts its operand first, if it is given a `dtype`."""
    floats_or_complex(out)


def numbers_only(x: Shape, *_: Shape) -> None:
    require_type(x.dtype != "pred", "not implemented for 'Bool'")


def real_only(*operands: Shape) -> None:
    require_type(not any(is_complex(x.dtype) for x in operands), "not supported for complex types")


def boolean_mask(position: int) -> Callable[..., None]:
    """Some releases of PyTorch also take a mask of bytes."""

    def check(*operands: Shape) -> None:
        mask = operands[position]
        require_type(mask.dtype in ("pred", "u8"), f"only supports boolean masks, but got a mask of {torch_name(mask)}")

    return check
