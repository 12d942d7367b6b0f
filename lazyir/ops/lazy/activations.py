"""Activation functions and their gradients, by the formulas that torch-xla lowers them to."""

import math
from typing import Any

import numpy as np

from lazyir.ir import Shape
from lazyir.ops.attributes import Scalar
from lazyir.ops.declare import Candidates, Guess, op, require
from lazyir.ops.dtypes import Array, convert, widen
from lazyir.ops.kernels.elementwise import erf, logistic, select
from lazyir.ops.lazy.eager_types import floats_only, floats_or_complex, real_only, require_type
from lazyir.ops.lazy.formulas import as_first, as_second, elementwise, floating, formula_of
from lazyir.ops.lazy.sources import scalar
from lazyir.ops.shape_rules import axis, broadcast, replaced

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805
_SQRT_HALF, _NORMAL_PEAK = math.sqrt(0.5), 1 / math.sqrt(2 * math.pi)


def _only(condition: Array, x: Array) -> Array:
    return select(condition, x, np.zeros((), x.dtype))


def _between(x: Array, low: Any, high: Any) -> Any:
    return (x >= low) & (x <= high)


def _likeliest(**values: Any) -> Any:
    """A `recover` for settings that shapes say nothing about."""

    def recover(*_: Shape) -> Candidates:
        return [{name: Guess(value) for name, value in values.items()}]

    return recover


def _hardsigmoid(x: Array) -> Any:
    return np.clip(x + 3, 0, 6) / 6


def _leaky(grad: Array, x: Array, slope: Any) -> Array:
    return select(x > 0, grad, grad * slope)


def _celu(x: Array, alpha: float, divisor: float) -> Any:
    return np.maximum(x, 0) + np.minimum(alpha * (np.exp(x / divisor) - 1), 0)


def _silu_backward(grad: Array, x: Array) -> Any:
    sigmoid = logistic(x)
    return grad * (sigmoid * (1 + x * (1 - sigmoid)))


def _gelu_backward(grad: Array, x: Array) -> Any:
    return grad * (0.5 * (1 + erf(x * _SQRT_HALF)) + x * np.exp(x * x * -0.5) * _NORMAL_PEAK)


def _hardswish_backward(grad: Array, x: Array) -> Array:
    return select(x >= 3, grad, _only(_between(x, -3, 3), grad * (0.5 + x / 3)))


def _hardshrink(x: Array, limit: Any) -> Array:
    return _shrink_backward(x, x, limit)


def _softshrink(x: Array, limit: Any) -> Array:
    return select(x < -limit, x + limit, _only(x > limit, x - limit))


def _shrink_backward(grad: Array, x: Array, limit: Any) -> Array:
    return _only(~_between(x, -limit, limit), grad)


def _softplus(x: Array, beta: Array, threshold: Array) -> Array:
    return select(x * beta > threshold, x, np.log1p(np.exp(x * beta)) / beta)


def _elu(x: Array, alpha: Any, scale: Any, input_scale: Any) -> Any:
    return select(x <= 0, alpha * (np.exp(x * input_scale) - 1), x) * scale


def _log_sigmoid_backward(grad: Array, x: Array, buffer: Array) -> Any:
    share = (buffer - 1) / buffer
    return grad * select(x < 0, 1 - share, share)


def _eager_relu(x: Shape) -> None:
    real_only(x)
    require_type(x.dtype != "pred", "Boolean inputs not supported for relu")


elementwise("relu", lambda x: np.maximum(x, np.zeros((), x.dtype)), eager=_eager_relu)
elementwise("sigmoid", logistic, floating)
elementwise("sigmoid", lambda grad, output, one: grad * (one - output) * output)
elementwise("silu", lambda x: x / (1 + np.exp(-x)), floating, eager=floats_or_complex)
elementwise("silu_backward silu", _silu_backward, as_first)
elementwise("gelu", lambda x: x * 0.5 * (erf(x * _SQRT_HALF) + 1), floating, eager=floats_only)
elementwise("gelu_backward", _gelu_backward, as_second)
elementwise("selu", lambda x: _SELU_SCALE * _celu(x, _SELU_ALPHA, 1), floating, eager=floats_only)
elementwise("elu", _elu, as_first, eager=floats_only)
elementwise("softplus", _softplus, as_first, eager=floats_only)
elementwise("hardsigmoid", _hardsigmoid, floating, eager=floats_only)
elementwise("hardsigmoid_backward", lambda grad, x: _only(_between(x, -3, 3), grad / 6), as_second)
elementwise("hardswish", lambda x: x * _hardsigmoid(x), floating, eager=floats_only)
elementwise("hardswish_backward", _hardswish_backward, as_second)
elementwise("hardshrink", _hardshrink, as_first, eager=floats_only)
elementwise("softshrink", _softshrink, as_first, eager=floats_only)
elementwise("hardshrink_backward softshrink_backward", _shrink_backward, as_second)
elementwise("leaky_relu prelu", lambda x, slope: _leaky(x, x, slope), as_first, eager=floats_only)
elementwise("leaky_relu_backward", _leaky, as_first, ignores=("self_is_result",))
elementwise("log_sigmoid_backward", _log_sigmoid_backward, as_first)


@formula_of("celu", floating, eager=floats_only, unprinted=("alpha",))
def celu(x: Array, *, alpha: float = 1.0) -> Any:
    return _celu(x, alpha, alpha)


@formula_of("elu", floating, unprinted=("alpha", "scale", "input_scale"))
def elu_of_1_12(x: Array, *, alpha: float = 1.0, scale: float = 1.0, input_scale: float = 1.0) -> Any:
    return _elu(x, alpha, scale, input_scale)


@formula_of("elu_backward", as_second, unprinted=("alpha", "scale", "input_scale"))
def elu_backward(
    grad: Array, output: Array, *, alpha: float = 1.0, scale: float = 1.0, input_scale: float = 1.0
) -> Any:
    """The lowering takes its operand for the output, also when autograd passes the input."""
    return grad * select(output > 0, scalar(scale, output.dtype), input_scale * (output + alpha * scale))


@formula_of("leaky_relu", as_first)
def leaky_relu_with_attribute(x: Array, *, negative_slope: float) -> Array:
    return _leaky(x, x, negative_slope)


@formula_of("leaky_relu_backward", as_first)
def leaky_relu_backward_with_attribute(grad: Array, x: Array, *, negative_slope: float) -> Array:
    return _leaky(grad, x, negative_slope)


@formula_of("hardshrink", as_first)
def hardshrink_with_attribute(x: Array, *, lambda_: float) -> Array:
    return _hardshrink(x, lambda_)


@formula_of("softshrink", as_first)
def softshrink_with_attribute(x: Array, *, lambda_: float) -> Array:
    return _softshrink(x, lambda_)


@formula_of("hardshrink_backward softshrink_backward", as_second)
def shrink_backward_with_attribute(grad: Array, x: Array, *, lambda_: float) -> Array:
    return _shrink_backward(grad, x, lambda_)


@op("aten::native_dropout_backward", shape=as_first, recover=_likeliest(scale=1 / 0.9), widens=False)
def native_dropout_backward(grad: Array, mask: Array, *, scale: float) -> Any:
    kept = _only(mask, grad) if mask.dtype.kind == "b" else widen(grad) * widen(convert(mask, grad.dtype))
    return widen(kept) * widen(scalar(scale, grad.dtype))


@op("aten::threshold", shape=as_first, recover=_likeliest(threshold=0, value=0), widens=False)
def threshold(x: Array, *, threshold: Scalar, value: Scalar) -> Array:
    return select(widen(x) > widen(scalar(threshold, x.dtype)), x, scalar(value, x.dtype))


@op("aten::threshold_backward", shape=as_second, recover=_likeliest(threshold=0), widens=False)
def threshold_backward(grad: Array, x: Array, *, threshold: Scalar) -> Array:
    return _only(widen(x) > widen(scalar(threshold, x.dtype)), grad)


@op("aten::hardtanh_backward", shape=as_first, recover=_likeliest(min_val=0, max_val=6), widens=False)
def hardtanh_backward(grad: Array, x: Array, *, min_val: Scalar, max_val: Scalar) -> Array:
    """Unlike PyTorch's, the gradient also passes at the two bounds."""
    return _only(_between(widen(x), widen(scalar(min_val, x.dtype)), widen(scalar(max_val, x.dtype))), grad)


def _prelu_backward_shape(grad: Shape, x: Shape, weight: Shape) -> Shape:
    dims = broadcast(grad, x, weight)
    return Shape.tuple_of([grad.sized(dims), x.sized(dims)])


@op("aten::_prelu_kernel_backward", shape=_prelu_backward_shape)
def prelu_backward(grad: Array, x: Array, weight: Array) -> tuple[Array, Array]:
    return _leaky(grad, x, weight), _only(~(x > 0), x * grad)


@op("aten::log_sigmoid_forward", "aten::log_sigmoid", shape=lambda x: Shape.tuple_of([x, x]), eager=floats_only)
def log_sigmoid(x: Array) -> tuple[Array, Array]:
    """The result, and the buffer that the gradient reads."""
    shift = np.maximum(-x, 0)
    buffer = np.exp(-shift) + np.exp(-x - shift)
    return -(shift + np.log(buffer)), buffer


def _glu_shape(x: Shape, *, dim: int) -> Shape:
    dim = axis(dim, x.rank)
    return x.sized(replaced(x.dims, dim, x.dims[dim] // 2))


def _eager_glu(x: Shape, *, dim: int) -> None:
    floats_only(x)
    size = x.dims[dim]
    require(size % 2 == 0, f"Halving dimension must be even, but dimension {dim % x.rank} is size {size}")


@op("aten::glu", shape=_glu_shape, recover=lambda x: [{"dim": dim} for dim in range(x.rank)], eager=_eager_glu)
def glu(x: Array, *, dim: int) -> Any:
    half = x.shape[dim] // 2
    value, gate, _ = np.split(x, [half, 2 * half], dim)
    return value * logistic(gate)
