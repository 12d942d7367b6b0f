"""Arithmetic, bitwise operations and the elementary functions."""

import math
from typing import Any

import numpy as np

from lazyir.ir import Shape
from lazyir.ops.declare import op
from lazyir.ops.dtypes import Array, convert, is_integer, widen
from lazyir.ops.kernels import elementwise as xla
from lazyir.ops.lazy.eager_types import floats_only, real_only, require_type
from lazyir.ops.lazy.formulas import (
    as_given,
    common,
    elementwise,
    floating,
    formula_of,
    integral,
    kernel_of,
    pair_first,
)
from lazyir.ops.lazy.promotion import promoted
from lazyir.ops.program import Context, Step


def _scaled(x: Array, alpha: Array) -> Any:
    return x if alpha.size == 1 and alpha.item() == 1 else x * alpha


def _sign(x: Array) -> Any:
    """Unlike XLA's own, it is 0 for NaN."""
    return xla.sign(x) if x.dtype.kind == "c" else np.where(x != x, np.zeros((), x.dtype), xla.sign(x))


def _whole(rounding: np.ufunc) -> Any:
    return lambda x: rounding(x) if x.dtype.kind == "f" else x


def _shift_right(a: Array, b: Array) -> Array:
    return xla.shift_right_arithmetic(a, b) if a.dtype.kind == "i" else xla.shift_right_logical(a, b)


def _is_whole(x: Shape) -> bool:
    return is_integer(x.dtype) or x.dtype == "pred"


def _eager_lerp(*operands: Shape) -> None:
    if all(map(_is_whole, operands)):
        floats_only(operands[0])


def _eager_addcdiv(x: Shape, a: Shape, b: Shape, value: Shape) -> None:
    require_type(not (_is_whole(a) and _is_whole(b)), "Integer division with addcdiv is no longer supported")


elementwise("add", np.add)
elementwise("sub", np.subtract)
elementwise("add", lambda a, b, alpha: a + _scaled(b, alpha), common, pair_first)
elementwise("sub", lambda a, b, alpha: a - _scaled(b, alpha), common, pair_first)
elementwise("rsub", lambda x, other, alpha: other - _scaled(x, alpha), common, pair_first)
elementwise("div", xla.divide)
elementwise("fmod", xla.remainder, eager=real_only)
elementwise("pow", xla.power)
elementwise("lerp", lambda start, end, weight: start + weight * (end - start), common, pair_first, eager=_eager_lerp)
elementwise("neg", np.negative)
elementwise("abs", np.abs)
elementwise("sign", _sign, eager=real_only)
elementwise("sgn", _sign)
elementwise("_conj_copy", np.conjugate)
elementwise("ceil", _whole(np.ceil))
elementwise("floor", _whole(np.floor))
elementwise("round", _whole(np.rint))
elementwise("trunc", _whole(np.trunc))
elementwise("frac", lambda x: x - np.trunc(x), eager=floats_only)

elementwise("bitwise_and __and__", np.bitwise_and, integral)
elementwise("bitwise_or __or__", np.bitwise_or, integral)
elementwise("bitwise_xor __xor__", np.bitwise_xor, integral)
elementwise("bitwise_not", np.invert, integral, as_given)
elementwise("bitwise_left_shift", xla.shift_left, integral)
elementwise("bitwise_right_shift", _shift_right, integral)

elementwise("reciprocal", np.reciprocal, floating)
elementwise("sqrt", np.sqrt, floating)
elementwise("rsqrt", xla.rsqrt, floating)
elementwise("exp", np.exp, floating)
elementwise("expm1", np.expm1, floating)
elementwise("log", np.log, floating)
elementwise("log1p", np.log1p, floating)
elementwise("log2", lambda x: np.log(x) * float(np.float32(1 / math.log(2))), floating)
elementwise("log10", lambda x: np.log(x) * float(np.float32(1 / math.log(10))), floating)
elementwise("sin", np.sin, floating)
elementwise("cos", np.cos, floating)
elementwise("tan", np.tan, floating)
elementwise("asin", np.arcsin, floating)
elementwise("acos", np.arccos, floating)
elementwise("atan", np.arctan, floating)
elementwise("atan2", xla.atan2, floating, eager=real_only)
elementwise("sinh", np.sinh, floating)
elementwise("cosh", np.cosh, floating)
elementwise("tanh", np.tanh, floating)
elementwise("asinh", np.arcsinh, floating)
elementwise("acosh", xla.acosh, floating)
elementwise("atanh", np.arctanh, floating)
elementwise("erf", xla.erf, floating)
elementwise("erfc", xla.erfc, floating)
elementwise("erfinv", xla.erfinv, floating)
elementwise("xlogy", lambda x, y: np.where(y != y, y, np.where(x == 0, np.zeros((), x.dtype), x * np.log(y))))


_multiply = kernel_of(np.multiply)


def _is_mask(producer: Step) -> bool:
    """A boolean operand itself does not count: it reaches the product by way of a byte."""
    return producer.resolved.name == "xla::cast" and producer.resolved.inputs[0].dtype == "pred"


@op("aten::mul", shape=common, widens=False)
def mul(a: Array, b: Array, *, out: Shape, ctx: Context) -> Any:
    """XLA turns a product with a converted boolean of the same sizes into a choice, so NaN times False is 0."""
    product = _multiply(a, b, out=out)
    for position, x in enumerate((a, b)):
        if x.shape == product.shape and product.dtype.kind in "fc" and _is_mask(ctx.producer(position)):
            return xla.select(convert(x, np.dtype(bool)), product, np.zeros((), product.dtype))
    return product


@formula_of("logit", floating, unprinted=("eps",))
def logit(x: Array, *, eps: float | None = None) -> Any:
    """Unlike PyTorch, the lowering gives NaN outside [0, 1] even with `eps`."""
    clamped = np.minimum(np.maximum(x, eps or 0.0), 1 - (eps or 0.0))
    return np.where((x < 0) | (x > 1), np.nan, np.log(clamped / (1 - clamped)))


def _scaled_sum_shape(x: Shape, a: Shape, b: Shape, value: Shape) -> Shape:
    return common(x, common(a, b, value.typed(a.dtype)))


def _scaled_sum(combine: Any) -> Any:
    """`value` takes the type of `a`, so a fraction is lost if that is an integer."""

    def formula(x: Array, a: Array, b: Array, value: Array) -> Any:
        a, b, value = promoted(a, b, convert(value, a.dtype))
        return np.add(*promoted(widen(x), _scaled(combine(a, b), value)))

    return formula


elementwise("addcmul", _scaled_sum(np.multiply), _scaled_sum_shape, as_given)
elementwise("addcdiv", _scaled_sum(xla.divide), _scaled_sum_shape, as_given, eager=_eager_addcdiv)
