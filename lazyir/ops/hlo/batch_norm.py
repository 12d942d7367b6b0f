"""Batch normalisation."""

from lazyir.ir import Shape
from lazyir.ops.declare import op, require
from lazyir.ops.dtypes import Array
from lazyir.ops.hlo.rules import require_dimensions
from lazyir.ops.kernels import batch_norm
from lazyir.ops.program import Value


def _per_feature(x: Shape, *vectors: Shape, feature_index: int) -> Shape:
    require_dimensions([feature_index], x.rank, "feature_index")
    expected = x.sized([x.dims[feature_index]])
    for vector in vectors:
        require(vector.dims == expected.dims, f"{x.brief()} needs {expected.size} features, not {vector.brief()}")
    return expected


def _inference_shape(x: Shape, *vectors: Shape, feature_index: int) -> Shape:
    _per_feature(x, *vectors, feature_index=feature_index)
    return x


@op("batch-norm-inference", shape=_inference_shape)
def batch_norm_inference(
    x: Array, scale: Array, offset: Array, mean: Array, variance: Array, *, epsilon: float, feature_index: int
) -> Array:
    return batch_norm.batch_norm_inference(x, scale, offset, mean, variance, epsilon, feature_index)


def _training_shape(x: Shape, *vectors: Shape, feature_index: int) -> Shape:
    vector = _per_feature(x, *vectors, feature_index=feature_index)
    return Shape.tuple_of([x, vector, vector])


@op("batch-norm-training", shape=_training_shape)
def batch_norm_training(x: Array, scale: Array, offset: Array, *, epsilon: float, feature_index: int) -> Value:
    return batch_norm.batch_norm_training(x, scale, offset, epsilon, feature_index)


def _grad_shape(x: Shape, scale: Shape, mean: Shape, variance: Shape, grad: Shape, *, feature_index: int) -> Shape:
    require(grad.dims == x.dims, f"the gradient {grad.brief()} must have the sizes of {x.brief()}")
    return _training_shape(x, scale, mean, variance, feature_index=feature_index)


@op("batch-norm-grad", shape=_grad_shape)
def batch_norm_grad(
    x: Array, scale: Array, mean: Array, variance: Array, grad: Array, *, epsilon: float, feature_index: int
) -> Value:
    return batch_norm.batch_norm_grad(x, scale, mean, variance, grad, epsilon, feature_index)
