"""Ops that work on each element alone. Their operands have equal sizes, so broadcasts are written out."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lazyir.errors import Unsupported
from lazyir.ir import Shape
from lazyir.ops.declare import Invalid, Trait, op, require
from lazyir.ops.dtypes import Array, bit_width, compact, is_complex, is_integer
from lazyir.ops.hlo.rules import common_dims, common_type, trimmed
from lazyir.ops.kernels import elementwise as kernels
from lazyir.ops.kernels.ordering import total_order
from lazyir.ops.shape_rules import like_first

_PART_TYPES = {"c64": "f32", "c128": "f64"}
_WORTH_COMPACTING = 1 << 10
_COMPARISONS = {
    "EQ": np.equal,
    "NE": np.not_equal,
    "LT": np.less,
    "LE": np.less_equal,
    "GT": np.greater,
    "GE": np.greater_equal,
}


def apply(function: Callable[..., Any], x: Array, *others: Array) -> Any:
    """`function` of the operands. What all of them repeat is computed once, so a broadcast stays a view."""
    for other in others:
        if other.shape != x.shape and other.ndim and x.ndim:
            x, *rest = trimmed(x, *others)
            return apply(function, x, *rest)
    if x.size < _WORTH_COMPACTING or 0 not in x.strides or not all(0 in other.strides for other in others):
        return function(x, *others)
    return np.broadcast_to(function(compact(x), *map(compact, others)), x.shape)


def _population_count(x: Array) -> Array:
    return np.asarray(np.unpackbits(np.ascontiguousarray(x[..., None]).view(np.uint8), -1).sum(-1))


def _count_leading_zeros(x: Array) -> Any:
    smeared = kernels.unsigned(x).copy()
    for level in range(x.itemsize.bit_length() + 2):
        smeared |= smeared >> smeared.dtype.type(1 << level)
    return 8 * x.itemsize - _population_count(smeared).astype(np.int64)


def _subtract(a: Array, b: Array) -> Any:
    return a ^ b if a.dtype == np.bool_ else a - b


def _high_product(a: Array, b: Array) -> Array:
    """The upper half of the product, which is twice as wide as its factors."""
    wide = object if a.itemsize == 8 else f"{a.dtype.kind}8"
    return np.asarray(a.astype(wide) * b.astype(wide) >> 8 * a.itemsize).astype(a.dtype)


def _real_shape(x: Shape) -> Shape:
    return x.typed(_PART_TYPES.get(x.dtype, x.dtype))


def fractional_shape(x: Shape) -> Shape:
    if is_integer(x.dtype) or x.dtype in ("pred", "tuple"):
        raise Invalid(f"the operand must hold floats, but is {x.brief()}")
    return x


def binary_shape(a: Shape, b: Shape, *, out: Shape) -> Shape:
    return Shape(common_type((a, b), out), common_dims((a, b)))


def _bitwise_shape(x: Shape, *others: Shape, out: Shape) -> Shape:
    if not (is_integer(x.dtype) or x.dtype == "pred"):
        raise Invalid(f"the operands must hold integers or pred, but the first is {x.brief()}")
    return Shape(common_type((x, *others), out), common_dims((x, *others)))


def _complex_shape(real: Shape, imag: Shape) -> Shape:
    fits = real.dtype == imag.dtype and real.dtype in _PART_TYPES.values()
    require(fits, f"the parts must both be f32 or f64, but are {real.brief()} and {imag.brief()}")
    return Shape("c64" if real.dtype == "f32" else "c128", common_dims((real, imag)))


_UNARY: dict[Callable[..., Shape], dict[str, Callable[[Array], Any]]] = {
    like_first: {"negate": np.negative, "sign": kernels.sign},
    _real_shape: {"abs": np.abs, "real": np.real, "imag": np.imag},
    _bitwise_shape: {"not": np.invert, "popcnt": _population_count, "count-leading-zeros": _count_leading_zeros},
    lambda x: fractional_shape(x).typed("pred"): {"is-finite": np.isfinite},
    fractional_shape: {
        "acos": np.arccos,
        "acosh": np.arccosh,
        "asin": np.arcsin,
        "asinh": np.arcsinh,
        "atan": np.arctan,
        "atanh": np.arctanh,
        "cbrt": lambda x: x ** (1 / 3) if x.dtype.kind == "c" else np.cbrt(x),
        "ceil": np.ceil,
        "cosh": np.cosh,
        "cosine": np.cos,
        "erf": kernels.erf,
        "exponential": np.exp,
        "exponential-minus-one": np.expm1,
        "floor": np.floor,
        "log": np.log,
        "log-plus-one": np.log1p,
        "logistic": kernels.logistic,
        "round-nearest-afz": kernels.round_half_away,
        "round-nearest-even": np.rint,
        "rsqrt": kernels.rsqrt,
        "sine": np.sin,
        "sinh": np.sinh,
        "sqrt": np.sqrt,
        "tan": np.tan,
        "tanh": np.tanh,
    },
}
_BINARY: dict[Callable[..., Shape], dict[str, Callable[[Array, Array], Any]]] = {
    binary_shape: {
        "add": np.add,
        "atan2": kernels.atan2,
        "divide": kernels.divide,
        "remainder": kernels.remainder,
        "subtract": _subtract,
    },
    _bitwise_shape: {
        "and": np.bitwise_and,
        "mulhi": _high_product,
        "or": np.bitwise_or,
        "xor": np.bitwise_xor,
        "shift-left": kernels.shift_left,
        "shift-right-arithmetic": kernels.shift_right_arithmetic,
        "shift-right-logical": kernels.shift_right_logical,
    },
    _complex_shape: {"complex": kernels.make_complex},
}


def _unary(function: Callable[[Array], Any]) -> Callable[[Array], Any]:
    return lambda x: apply(function, x)


def _binary(function: Callable[[Array, Array], Any]) -> Callable[[Array, Array], Any]:
    return lambda a, b: apply(function, a, b)


def _traits(name: str) -> tuple[Trait, ...]:
    if name in ("negate", "abs"):
        return "elementwise", "exact"
    if name in ("ceil", "floor", "remainder", "round-nearest-afz", "round-nearest-even", "sign"):
        return "elementwise", "discontinuous"
    return ("elementwise",)


for _rule, _unary_functions in _UNARY.items():
    for _name, _of_one in _unary_functions.items():
        op(_name, shape=_rule, ignores=("result_accuracy",), traits=_traits(_name))(_unary(_of_one))
for _rule, _binary_functions in _BINARY.items():
    for _name, _of_two in _binary_functions.items():
        op(_name, shape=_rule, traits=_traits(_name))(_binary(_of_two))


def _compare_shape(a: Shape, b: Shape, *, direction: str) -> Shape:
    if direction not in _COMPARISONS:
        raise Invalid(f"the direction must be one of {', '.join(_COMPARISONS)}, not {direction}")
    common_type((a, b), a)
    return Shape("pred", common_dims((a, b)))


def is_total(type_: str, order: str) -> bool:
    """Whether a comparison orders NaN and the two zeros. Newer releases print that under another name."""
    return type_ == "TOTALORDER" or order == "TOTAL"


@op("compare", shape=_compare_shape, traits=("elementwise",))
def compare(a: Array, b: Array, *, direction: str, type_: str = "", order: str = "") -> Any:
    if is_total(type_, order):
        a, b = total_order(a), total_order(b)
    return apply(_COMPARISONS[direction], a, b)


def _select_shape(condition: Shape, a: Shape, b: Shape, *, out: Shape) -> Shape:
    if condition.dtype != "pred":
        raise Invalid(f"the condition must be pred, not {condition.brief()}")
    return Shape(common_type((a, b), out), common_dims((condition, a, b) if condition.dims else (a, b)))


@op("select", shape=_select_shape, widens=False, traits=("elementwise", "exact"))
def select(condition: Array, a: Array, b: Array) -> Any:
    return apply(kernels.select, condition, a, b)


@op("convert", shape=lambda x, *, out: x.typed(out.dtype), widens=False, traits=("cast", "elementwise"))
def convert(x: Array) -> Array:
    return x  # The interpreter rounds every result to its declared type.


def _stochastic_shape(x: Shape, bits: Shape, *, out: Shape) -> Shape:
    if not is_integer(out.dtype):
        raise Unsupported("lazyir rounds stochastically only to integers; to floats, each backend has its own way")
    require(bits.dtype == f"u{bit_width(x.dtype)}", f"the random bits for {x.brief()} cannot be {bits.brief()}")
    return Shape(out.dtype, common_dims((fractional_shape(x), bits)))


@op("stochastic-convert", shape=_stochastic_shape)
def stochastic_convert(x: Array, bits: Array) -> Any:
    """Round away from zero if `bits`, as a fraction of their range, lie below the fractional part."""
    fraction, whole = np.modf(np.abs(x).astype(np.float64))
    return np.copysign(whole + (bits < np.floor(np.ldexp(fraction, 8 * bits.itemsize))), x)


def _precision_shape(x: Shape, *, exponent_bits: int, mantissa_bits: int) -> Shape:
    require(not is_complex(x.dtype), f"the operand must be real, not {x.brief()}")
    require(exponent_bits >= 1 and mantissa_bits >= 0, f"no float has {exponent_bits} and {mantissa_bits} bits")
    return fractional_shape(x)


@op("reduce-precision", shape=_precision_shape, traits=("elementwise",))
def reduce_precision(x: Array, *, exponent_bits: int, mantissa_bits: int) -> Array:
    """Round to nearest even; then what is too large becomes infinite, and what is not a normal number zero."""
    info, bits = np.finfo(x.dtype), kernels.unsigned(x)
    result = x
    if (dropped := info.nmant - mantissa_bits) > 0:
        shift, one = bits.dtype.type(dropped), bits.dtype.type(1)
        bias = (bits >> shift & one) + bits.dtype.type((1 << (dropped - 1)) - 1)
        result = np.asarray((bits + bias) >> shift << shift).view(x.dtype)
    if exponent_bits < info.nexp:
        largest, size = 2 ** (exponent_bits - 1) - 1, np.abs(result)
        size = np.where(size >= 2.0 ** (largest + 1), np.inf, np.where(size < 2.0 ** (1 - largest), 0, size))
        result = np.copysign(size, x)
    return np.where(np.isnan(x), x if mantissa_bits else np.inf, result)  # Without a mantissa there is no NaN.
