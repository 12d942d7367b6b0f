"""Softmax, its logarithm and their gradients."""

from collections.abc import Callable

import numpy as np

from lazyir.ir import Shape
from lazyir.ops.declare import op, require
from lazyir.ops.dtypes import Array
from lazyir.ops.kernels.sums import total
from lazyir.ops.lazy.eager_types import floating_result, floats_only, require_one_type
from lazyir.ops.lazy.products import common_type
from lazyir.ops.lazy.reducing import TorchType, along
from lazyir.ops.lazy.scans import cast_shape, recover_dim, recover_dim_and_type

_BLOCK = 1 << 16


def _by_rows(formula: Callable[..., None], dim: int, *operands: Array) -> Array:
    """Let `formula(result, *operands)` work along dimension 1 of blocks that stay in the processor's cache."""
    shape = np.broadcast_shapes(*(x.shape for x in operands))
    result = np.empty(shape, np.result_type(np.float32, *operands))
    if result.size:
        length, after = (shape[dim], int(np.prod(shape[dim:][1:]))) if shape else (1, 1)
        arrays = [x.reshape(-1, length, after) for x in (result, *np.broadcast_arrays(*operands))]
        rows = max(1, _BLOCK // (length * after))
        for start in range(0, len(arrays[0]), rows):
            formula(*(x[start : start + rows] for x in arrays))
    return result


def _softmax(result: Array, x: Array) -> None:
    np.exp(np.subtract(x, x.max(1, keepdims=True), out=result), out=result)
    result /= total(result, (1,), True)


def _log_softmax(result: Array, x: Array) -> None:
    np.subtract(x, x.max(1, keepdims=True), out=result)
    result -= np.log(total(np.exp(result), (1,), True))


def _softmax_backward(result: Array, grad: Array, output: Array) -> None:
    np.subtract(grad, total(np.multiply(grad, output, out=result), (1,), True), out=result)
    result *= output


def _log_softmax_backward(result: Array, grad: Array, output: Array) -> None:
    np.multiply(np.exp(output, out=result), total(grad, (1,), True), out=result)
    np.subtract(grad, result, out=result)


@op("aten::softmax", shape=cast_shape, eager=floating_result, recover=recover_dim_and_type)
def softmax(x: Array, *, dim: int, dtype: TorchType = None) -> Array:
    return _by_rows(_softmax, dim, x)


@op("aten::log_softmax", shape=cast_shape, eager=floating_result, recover=recover_dim_and_type)
def log_softmax(x: Array, *, dim: int, dtype: TorchType = None) -> Array:
    return _by_rows(_log_softmax, dim, x)


def _backward_shape(grad: Shape, output: Shape, *, dim: int, out: Shape) -> Shape:
    require(grad.dims == output.dims, f"the gradient {grad.brief()} must have the sizes of the output {output.brief()}")
    return along(grad, dim).typed(common_type(out, grad, output))


def _eager_backward(grad: Shape, output: Shape) -> None:
    floats_only(output)
    if "f64" in (grad.dtype, output.dtype):  # Half and float mix where `half_to_float` is set.
        require_one_type("expected scalar type {} but found {}", grad, output)


@op("aten::_softmax_backward_data", shape=_backward_shape, recover=recover_dim, eager=_eager_backward)
def softmax_backward(grad: Array, output: Array, *, dim: int) -> Array:
    return _by_rows(_softmax_backward, dim, grad, output)


@op("aten::_log_softmax_backward_data", shape=_backward_shape, recover=recover_dim, eager=_eager_backward)
def log_softmax_backward(grad: Array, output: Array, *, dim: int) -> Array:
    return _by_rows(_log_softmax_backward, dim, grad, output)
