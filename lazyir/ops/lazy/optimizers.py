"""The fused steps of `torch_xla.amp`: optimizers that stand still after an overflow, and the scaling of the loss."""

import numpy as np

from lazyir.ir import Shape
from lazyir.ops.declare import op, require
from lazyir.ops.dtypes import Array
from lazyir.ops.shape_rules import broadcast


def _step_shape(found_inf: Shape, step: Shape, param: Shape, states: tuple[Shape, ...], count: int) -> Shape:
    require(found_inf.size == 1 == step.size, f"{found_inf.brief()} and {step.brief()} must be single numbers")
    for state in states:
        require(broadcast(param, state) == param.dims, f"{state.brief()} does not fit the parameter {param.brief()}")
    return Shape.tuple_of([step, *[param] * count])


def _sgd_shape(found_inf: Shape, step: Shape, param: Shape, buffer: Shape, grad: Shape, *_: Shape) -> Shape:
    return _step_shape(found_inf, step, param, (grad,), 2)


@op("xla::sgd_optimizer_step", shape=_sgd_shape, unprinted=("nesterov",))
def sgd_step(
    found_inf: Array,
    step: Array,
    param: Array,
    buffer: Array,
    grad: Array,
    weight_decay: Array,
    momentum: Array,
    lr: Array,
    dampening: Array,
    *,
    nesterov: bool = False,
) -> tuple[Array, Array, Array]:
    if found_inf.any():
        return step, param, buffer
    if weight_decay.any():
        grad = grad + param * weight_decay
    if momentum.any():
        buffer = buffer * momentum + grad * (1 - dampening) if step.any() else grad
        grad = grad + buffer * momentum if nesterov else buffer
    return step + 1, param - grad * lr, buffer


def _adam_shape(found_inf: Shape, step: Shape, param: Shape, *rest: Shape, out: Shape) -> Shape:
    """The printed shape has a place for the largest second moment even where the node has no such output."""
    return _step_shape(found_inf, step, param, rest[:3], 3 if len(out.elements) == 4 else 4)


@op("xla::adam_optimizer_step", shape=_adam_shape, unprinted=("amsgrad", "use_adamw"))
def adam_step(
    found_inf: Array,
    step: Array,
    param: Array,
    grad: Array,
    first: Array,
    second: Array,
    largest: Array,
    beta1: Array,
    beta2: Array,
    lr: Array,
    weight_decay: Array,
    eps: Array,
    *,
    amsgrad: bool = False,
    use_adamw: bool = False,
    out: Shape,
) -> tuple[Array, ...]:
    largest = largest if largest.shape == param.shape else np.zeros_like(param)
    if not found_inf.any():
        step = step + 1
        if use_adamw:
            param = param * (1 - lr * weight_decay)
        elif weight_decay.any():
            grad = grad + param * weight_decay
        first = first * beta1 + grad * (1 - beta1)
        second = second * beta2 + grad * grad * (1 - beta2)
        largest = np.maximum(largest, second)
        spread = np.sqrt(largest if amsgrad else second) / np.sqrt(1 - beta2**step) + eps
        param = param - lr / (1 - beta1**step) * (first / spread)
    return (step, param, first, second, largest)[: len(out.elements)]


def _unscale_shape(*operands: Shape) -> Shape:
    *_, found_inf, inverse_scale = operands
    require(found_inf.size == 1 == inverse_scale.size, "the flag and the inverse scale must be single numbers")
    return Shape.tuple_of(operands[:-1])


@op("aten::_amp_foreach_non_finite_check_and_unscale_", shape=_unscale_shape)
def unscale(*operands: Array) -> tuple[Array, ...]:
    *grads, found_inf, inverse_scale = operands
    overflowed = not all(np.isfinite(grad).all() for grad in grads)
    return (*[grad * inverse_scale.reshape(()) for grad in grads], (found_inf != 0) | overflowed)


_FACTORS = ("growth_factor", "backoff_factor", "growth_interval")


@op("aten::_amp_update_scale_", shape=lambda scale, steps, _: Shape.tuple_of([steps, scale]), unprinted=_FACTORS)
def update_scale(
    scale: Array,
    good_steps: Array,
    found_inf: Array,
    *,
    growth_factor: float = 2.0,
    backoff_factor: float = 0.5,
    growth_interval: int = 2000,
) -> tuple[Array, Array]:
    if found_inf.any():
        return np.zeros_like(good_steps), scale * backoff_factor
    if (good_steps == growth_interval - 1).all():
        return np.zeros_like(good_steps), scale * max(growth_factor, 1)
    return good_steps + 1, scale


@op("aten::_amp_update_scale", shape=lambda steps, scale, _: Shape.tuple_of([steps, scale]), unprinted=_FACTORS)
def update_scale_in_1_8(
    good_steps: Array,
    scale: Array,
    found_inf: Array,
    *,
    growth_factor: float = 2.0,
    backoff_factor: float = 0.5,
    growth_interval: int = 2000,
) -> tuple[Array, Array]:
    return update_scale(
        scale,
        good_steps,
        found_inf,
        growth_factor=growth_factor,
        backoff_factor=backoff_factor,
        growth_interval=growth_interval,
    )
