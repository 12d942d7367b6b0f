"""Loss functions and their gradients."""

import numpy as np

from lazyir.ir import Shape
from lazyir.ops.declare import Candidates, Guess, op, require
from lazyir.ops.dtypes import Array, DType, convert, is_integer, widen
from lazyir.ops.lazy.eager_types import floating_result, floats_only, require_one_type, require_type, torch_name
from lazyir.ops.lazy.products import common_type, in_type
from lazyir.ops.lazy.sums import reciprocal
from lazyir.ops.program import Context
from lazyir.ops.shape_rules import broadcast

_NONE, _MEAN, _SUM = range(3)


def _require_mode(reduction: int) -> None:
    require(reduction in (_NONE, _MEAN, _SUM), f"the reduction must be 0, 1 or 2, not {reduction}")


def _loss_shape(*operands: Shape, reduction: int, out: Shape) -> Shape:
    _require_mode(reduction)
    sizes = broadcast(*operands)
    return Shape(common_type(out, *operands), sizes if reduction == _NONE else ())


def _grad_shape(*operands: Shape, reduction: int, out: Shape) -> Shape:
    _require_mode(reduction)
    return Shape(common_type(out, *operands), broadcast(*operands))


def _modes(loss: Shape, x: Shape) -> Candidates:
    modes = [_NONE] if loss.rank else [_SUM] if x.size == 1 else [_MEAN, _SUM]
    return ({"reduction": mode} for mode in modes)


def _recover(x: Shape, *_: Shape, out: Shape) -> Candidates:
    return _modes(out, x)


def _recover_backward(grad: Shape, x: Shape, *_: Shape) -> Candidates:
    return _modes(grad, x)


def _share(reduction: int, x: Array, dtype: DType) -> Array | int:
    return reciprocal(x.size, dtype) if reduction == _MEAN else 1


def _reduce(losses: Array, reduction: int, share: Array | float) -> Array:
    return losses if reduction == _NONE else np.asarray(np.sum(losses) * share)


@op("aten::mse_loss", shape=_loss_shape, recover=_recover, eager=floating_result)
def mse_loss(x: Array, target: Array, *, reduction: int, out: Shape) -> Array:
    share = np.float64(1) / x.size if reduction == _MEAN else 1
    return _reduce(np.square(np.subtract(*in_type(out, x, target))), reduction, share)


@op("aten::mse_loss_backward", shape=_grad_shape, recover=_recover_backward)
def mse_loss_backward(grad: Array, x: Array, target: Array, *, reduction: int, out: Shape) -> Array:
    grad, x, target = in_type(out, grad, x, target)
    return np.asarray((x - target) * (grad * (2 / max(x.size, 1) if reduction == _MEAN else 2)))


@op("aten::l1_loss", shape=_loss_shape, recover=_recover, widens=False)
def l1_loss(x: Array, target: Array, *, reduction: int) -> Array:
    return _reduce(np.abs(widen(x) - widen(target)), reduction, _share(reduction, x, x.dtype))


@op("aten::l1_loss_backward", shape=_grad_shape, recover=_recover_backward, widens=False)
def l1_loss_backward(grad: Array, x: Array, target: Array, *, reduction: int) -> Array:
    grad = widen(grad) * _share(reduction, x, x.dtype)
    return np.where(widen(x) >= widen(target), grad, -grad)


def _eager_cross_entropy(x: Shape, *others: Shape) -> None:
    for other in others:
        require_one_type("Found dtype {} but expected {}", other, x)


@op("aten::binary_cross_entropy", shape=_loss_shape, recover=_recover, eager=_eager_cross_entropy, widens=False)
def binary_cross_entropy(x: Array, target: Array, weight: Array | None = None, *, reduction: int) -> Array:
    """An `x` outside [0, 1] gives NaN, where eager raises."""
    chance, target = widen(x), widen(target)
    losses = -(target * np.maximum(np.log(chance), -100) + (1 - target) * np.maximum(np.log(1 - chance), -100))
    losses = np.asarray(losses if weight is None else losses * widen(weight))
    return _reduce(losses, reduction, _share(reduction, losses, x.dtype))


@op("aten::binary_cross_entropy_backward", shape=_grad_shape, recover=_recover_backward, widens=False)
def binary_cross_entropy_backward(
    grad: Array, x: Array, target: Array, weight: Array | None = None, *, reduction: int
) -> Array:
    chance, least = widen(x), widen(convert(np.array(1e-12), x.dtype))
    slope = (chance - widen(target)) * (1 if weight is None else widen(weight))
    return np.asarray(slope / np.maximum(chance * (1 - chance), least) * widen(grad) * _share(reduction, x, x.dtype))


def _label_sizes(x: Shape, labels: Shape, weight: tuple[Shape, ...], reduction: int) -> tuple[int, ...]:
    _require_mode(reduction)
    require(x.rank >= 2, f"{x.brief()} has no classes")
    sizes = x.dims[:1] + x.dims[2:]
    fits = labels.rank == len(sizes) and broadcast(labels, x.sized(sizes)) == sizes
    require(fits, f"{x.brief()} needs labels of the sizes {list(sizes)}, not {labels.brief()}")
    for one in weight[:1]:
        require(one.dims in (x.dims[1:2], (1,)), f"{x.dims[1]} classes cannot take the weight {one.brief()}")
    return sizes


def _nll_shape(x: Shape, labels: Shape, *weight: Shape, reduction: int, out: Shape) -> Shape:
    sizes = _label_sizes(x, labels, weight, reduction)
    return Shape(common_type(out, x, *weight), sizes if reduction == _NONE else ())


def _recover_nll(x: Shape, *_: Shape, out: Shape) -> Candidates:
    yield {"reduction": _NONE if out.rank else Guess(_MEAN)}


def _eager_nll(x: Shape, labels: Shape, *weight: Shape) -> None:
    floats_only(x)
    require_type(is_integer(labels.dtype), f"expected target dtype to be Long or Byte, but got {torch_name(labels)}")
    sizes = f"got input: {list(x.dims)}, target: {list(labels.dims)}"
    require(labels.dims == x.dims[:1] + x.dims[2:], f"size mismatch ({sizes})")
    for one in weight:
        classes = f"weight tensor should be defined either for all {x.dims[1]} classes or no classes"
        require(one.dims == x.dims[1:2], f"{classes} but got weight tensor of shape: {list(one.dims)}")
        require_one_type("expected scalar type {} but found {}", x, one)


def _labelled(x: Array, labels: Array, weight: Array | None, ignore_index: int, ctx: Context) -> tuple[Array, ...]:
    """For each sample: whether it counts, its class, and its weight. A label that names no class does not count."""
    classes = x.shape[1]
    labels = np.broadcast_to(convert(labels, np.dtype(np.int64)), x.shape[:1] + x.shape[2:])
    ctx.check_indices(np.where(labels == ignore_index, 0, labels), classes, "is ignored")
    counts = (labels != ignore_index) & (labels >= 0) & (labels < classes)
    labels = labels * counts
    weights = counts if weight is None else np.where(counts, np.broadcast_to(weight, classes)[labels], 0)
    return counts, labels[:, None], weights.astype(x.dtype)


@op("aten::nll_loss", "aten::nll_loss2d", shape=_nll_shape, recover=_recover_nll, eager=_eager_nll)
def nll_loss(
    x: Array, labels: Array, weight: Array | None = None, *, reduction: int, ignore_index: int = -100, ctx: Context
) -> Array:
    counts, classes, weights = _labelled(x, labels, weight, ignore_index, ctx)
    losses = np.where(counts, -np.take_along_axis(x, classes, 1)[:, 0], 0) * weights
    return np.asarray(losses.sum() / weights.sum()) if reduction == _MEAN else _reduce(losses, reduction, 1)


def _nll_backward_shape(grad: Shape, x: Shape, labels: Shape, *weight: Shape, reduction: int, out: Shape) -> Shape:
    sizes = _label_sizes(x, labels, weight, reduction)
    require(broadcast(grad, x.sized(sizes)) == sizes, f"the gradient {grad.brief()} does not fit {labels.brief()}")
    return x.typed(common_type(out, grad, x, *weight))


def _recover_nll_backward(grad: Shape, *_: Shape) -> Candidates:
    yield {"reduction": _NONE if grad.rank else Guess(_MEAN)}


@op("aten::nll_loss_backward", "aten::nll_loss2d_backward", shape=_nll_backward_shape, recover=_recover_nll_backward)
def nll_loss_backward(
    grad: Array,
    x: Array,
    labels: Array,
    weight: Array | None = None,
    total_weight: Array | None = None,
    *,
    reduction: int,
    ignore_index: int = -100,
    ctx: Context,
) -> Array:
    """The lowering sums the weights again, and multiplies by a one-hot mask, which spreads a gradient of NaN or Inf."""
    _, classes, weights = _labelled(x, labels, weight, ignore_index, ctx)
    slopes = (-grad * weights / ((weights.sum() or 1) if reduction == _MEAN else 1))[:, None]
    result = np.zeros(x.shape, slopes.dtype)
    if not np.isfinite(slopes).all():
        result += 0 * slopes
    np.put_along_axis(result, classes, slopes, 1)
    return result
