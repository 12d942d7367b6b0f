"""Batch normalisation, which also stands for layer, group and instance normalisation, and its running statistics."""

import numpy as np

from lazyir.ir import Shape
from lazyir.ops.declare import op, require
from lazyir.ops.dtypes import Array, convert, widen
from lazyir.ops.kernels.batch_norm import batch_norm_grad, batch_norm_inference, batch_norm_training
from lazyir.ops.lazy.eager_types import floats_only, require_one_type
from lazyir.ops.lazy.products import common_type
from lazyir.ops.shape_rules import broadcast


def _results(x: Shape, per_channel: tuple[Shape, ...], out: Shape, count: int, *others: Shape) -> Shape:
    """A result like `x`, then `count` with one element for each channel."""
    require(x.rank >= 2, f"{x.brief()} has no channels")
    for one in per_channel:
        require(one.dims == x.dims[1:2], f"{one.brief()} must have one element for each channel of {x.brief()}")
    sizes = [x.dims, *[x.dims[1:2]] * count]
    types = [common_type(declared, x, *per_channel, *others) for declared in out.elements]
    return Shape.tuple_of(map(Shape, types, sizes))


def _forward_shape(x: Shape, weight: Shape, bias: Shape, *running: Shape, training: bool, out: Shape) -> Shape:
    return _results(x, (weight, bias) if training else (weight, bias, *running), out, 3)


def _eager(x: Shape, weight: Shape, bias: Shape, *_: Shape) -> None:
    """Narrow floats may have float32 parameters."""
    floats_only(x)
    for parameter in (weight, bias):
        floats_only(parameter)
        if "f64" in (x.dtype, parameter.dtype):
            require_one_type("mixed dtype: expected a parameter of type {} but found {}", x, parameter)


@op("aten::native_batch_norm", shape=_forward_shape, eager=_eager, outputs=4)
def batch_norm(
    x: Array, weight: Array, bias: Array, mean: Array, variance: Array, *, training: bool = True, eps: float = 1e-5
) -> tuple[Array, Array, Array, Array]:
    if training:
        result, mean, variance = batch_norm_training(x, weight, bias, eps, 1)
    else:
        result = batch_norm_inference(x, weight, bias, mean, variance, eps, 1)
    return result, mean, variance, 1 / np.sqrt(variance + eps)


def _backward_shape(grad: Shape, x: Shape, *per_channel: Shape, out: Shape) -> Shape:
    require(grad.dims == x.dims, f"the gradient {grad.brief()} must have the sizes of {x.brief()}")
    return _results(x, per_channel, out, 2, grad)


@op("aten::native_batch_norm_backward", shape=_backward_shape, outputs=3, ignores=("training", "eps"))
def batch_norm_backward(grad: Array, x: Array, weight: Array, mean: Array, inverse: Array) -> tuple[Array, ...]:
    """The lowering always takes the training formula. It subtracts `eps` from the variance, and XLA adds it again."""
    return batch_norm_grad(x, weight, mean, 1 / np.square(inverse), grad, 0, 1)


def _average_shape(new: Shape, old: Shape) -> Shape:
    require(broadcast(new, old) == new.dims, f"{old.brief()} does not have the sizes of {new.brief()}")
    return new


@op("xla::moving_average", shape=_average_shape, widens=False)
def moving_average(new: Array, old: Array, *, alpha: float = 0.1) -> Array:
    share = widen(convert(np.array(alpha), new.dtype))
    return np.asarray(widen(new) * share + widen(old) * widen(convert(np.asarray(1 - share), new.dtype)))
