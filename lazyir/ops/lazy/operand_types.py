"""Checks on element types that eager PyTorch makes and the trace does not, for an op's `eager=`."""

from collections.abc import Callable

from lazyir.ir import Shape
from lazyir.ops.declare import require
from lazyir.ops.dtypes import is_complex, is_float, is_integer


def floats_only(x: Shape, *_: Shape) -> None:
    require(is_float(x.dtype), f"it is implemented only for floating point types, not for {x.dtype}")


def real_only(*operands: Shape) -> None:
    require(not any(is_complex(x.dtype) for x in operands), "it is not supported for complex types")


def boolean_mask(position: int) -> Callable[..., None]:
    """Some releases of PyTorch also take a mask of bytes."""

    def check(*operands: Shape) -> None:
        dtype = operands[position].dtype
        require(dtype in ("pred", "u8"), f"it only supports boolean masks, but got a mask of {dtype}")

    return check


def require_same_type(x: Shape, source: Shape) -> None:
    """Integer widths are not compared, since the device narrows the indices that some ops return."""
    same = x.dtype == source.dtype or (is_integer(x.dtype) and is_integer(source.dtype))
    require(same, f"self and source are expected to have the same dtype, but got {x.dtype} and {source.dtype}")
