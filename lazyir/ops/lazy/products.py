"""Matrix products."""

import numpy as np

from lazyir.ir import Era, Shape
from lazyir.ops.declare import op, require
from lazyir.ops.dtypes import Array, convert, numpy_type, widen
from lazyir.ops.kernels.dot import matmul
from lazyir.ops.lazy.eager_types import numbers_only, require_one_type
from lazyir.ops.lazy.promotion import promote
from lazyir.ops.shape_rules import broadcast


def common_type(out: Shape, *operands: Shape) -> str:
    """The operands' type. Where they differ, XLA's builder and torch-xla each have a rule for which one wins."""
    dtypes = [operand.dtype for operand in operands]
    return out.dtype if out.dtype in dtypes else promote(*dtypes)


def in_type(out: Shape, *operands: Array) -> list[Array]:
    """Widened `operands` in the type in which `out` is computed."""
    dtype = widen(np.zeros((), numpy_type(out.dtype))).dtype
    return [convert(x, dtype) for x in operands]


def _product_sizes(a: Shape, b: Shape) -> tuple[int, ...]:
    require(a.rank > 0 and b.rank > 0, f"a product needs vectors or matrices, not {a.brief()} and {b.brief()}")
    inner = b.dims[-2:][0]
    require(a.dims[-1] == inner, f"{a.brief()} and {b.brief()} cannot be multiplied: {a.dims[-1]} is not {inner}")
    stack = broadcast(a.sized(a.dims[:-2]), b.sized(b.dims[:-2]))
    return (*stack, *a.dims[-2:-1], *b.dims[1:][-1:])


def _product(a: Array, b: Array) -> Array:
    result = matmul(a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b)
    return result.squeeze(tuple(dim for dim, x in ((-2, a), (-1, b)) if x.ndim == 1))


def _matmul_shape(a: Shape, b: Shape, *, out: Shape) -> Shape:
    return Shape(common_type(out, a, b), _product_sizes(a, b))


def _mm_shape(a: Shape, b: Shape, *, out: Shape) -> Shape:
    require(a.rank <= 2 and b.rank <= 2, f"mm needs vectors or matrices, not {a.brief()} and {b.brief()}")
    return _matmul_shape(a, b, out=out)


def _eager_product(a: Shape, b: Shape) -> None:
    require_one_type("expected m1 and m2 to have the same dtype, but got: {} != {}", a, b)
    numbers_only(a)


@op("aten::mm", shape=_mm_shape, eager=_eager_product, contracts=(0, 1))
@op("aten::matmul", shape=_matmul_shape, eager=_eager_product, contracts=(0, 1))
def product(a: Array, b: Array, *, out: Shape) -> Array:
    return _product(*in_type(out, a, b))


def _biased(result: Shape, bias: Shape, out: Shape, *others: Shape) -> Shape:
    fits = bias.rank <= result.rank and broadcast(result, bias) == result.dims
    require(fits, f"the bias {bias.brief()} does not expand to the product {result.brief()}")
    return result.typed(common_type(out, result, bias, *others))


def _addmm_shape(a: Shape, b: Shape, bias: Shape, *, out: Shape) -> Shape:
    return _biased(_mm_shape(a, b, out=out), bias, out)


def _eager_addmm(a: Shape, b: Shape, bias: Shape) -> None:
    require_one_type("self and mat2 must have the same dtype, but got {} and {}", bias, b)
    require_one_type("mat1 and mat2 must have the same dtype, but got {} and {}", a, b)
    numbers_only(a)
    for name, x in (("mat1", a), ("mat2", b)):
        require(x.rank == 2, f"{name} must be a matrix, got {x.rank}-D tensor")


@op("aten::addmm", shape=_addmm_shape, eager=_eager_addmm, contracts=(0, 1))
def addmm(a: Array, b: Array, bias: Array, *, out: Shape) -> Array:
    a, b, bias = in_type(out, a, b, bias)
    result = _product(a, b)
    result += bias
    return result


def _scaled_shape(bias: Shape, a: Shape, b: Shape, beta: Shape, alpha: Shape, out: Shape) -> Shape:
    require(a.rank == 3 == b.rank, f"baddbmm needs two stacks of matrices, not {a.brief()} and {b.brief()}")
    return _biased(_matmul_shape(a, b, out=out), bias, out, beta, alpha)


def _baddbmm_shape(bias: Shape, a: Shape, b: Shape, beta: Shape, alpha: Shape, *, out: Shape, era: Era | None) -> Shape:
    require(era != "1.x", "before 2.0 the bias of baddbmm is its third operand")
    return _scaled_shape(bias, a, b, beta, alpha, out)


def _eager_baddbmm(bias: Shape, a: Shape, b: Shape, *_: Shape) -> None:
    require_one_type("Input dtypes must be the same, got: input {}, batch1: {}", bias, a)
    require_one_type("expected scalar type {} but found {}", a, b)
    numbers_only(a)


@op("aten::baddbmm", shape=_baddbmm_shape, eager=_eager_baddbmm, contracts=(1, 2))
def baddbmm(bias: Array, a: Array, b: Array, beta: Array, alpha: Array, *, out: Shape) -> Array:
    """Unlike in eager PyTorch, a NaN in the bias survives `beta=0`."""
    bias, a, b, beta, alpha = in_type(out, bias, a, b, beta, alpha)
    result = matmul(a, b)
    result *= alpha
    result += beta * bias
    return result


def _old_baddbmm_shape(a: Shape, b: Shape, bias: Shape, alpha: Shape, beta: Shape, *, out: Shape, era: Era) -> Shape:
    require(era in ("1.x", None), "from 2.0 the bias of baddbmm is its first operand")
    return _scaled_shape(bias, a, b, beta, alpha, out)


@op("aten::baddbmm", shape=_old_baddbmm_shape, contracts=(0, 1))
def baddbmm_up_to_1_13(a: Array, b: Array, bias: Array, alpha: Array, beta: Array, *, out: Shape) -> Array:
    return baddbmm(bias, a, b, beta, alpha, out=out)


def _ger_shape(a: Shape, b: Shape, *, out: Shape) -> Shape:
    require(a.rank == 1 == b.rank, f"ger needs two vectors, not {a.brief()} and {b.brief()}")
    return Shape(common_type(out, a, b), a.dims + b.dims)


@op("aten::ger", shape=_ger_shape, contracts=(0, 1))
def ger(a: Array, b: Array, *, out: Shape) -> Array:
    return np.outer(*in_type(out, a, b))
