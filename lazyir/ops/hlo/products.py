"""Matrix products, convolution, batch normalisation, linear algebra and Fourier transforms."""

from typing import Any

import numpy as np

from lazyir.ir import Shape
from lazyir.ops.attributes import Ints
from lazyir.ops.declare import Invalid, op, require
from lazyir.ops.dtypes import Array, convert, is_integer, numpy_type, widen
from lazyir.ops.hlo.rules import require_dimensions, without
from lazyir.ops.hlo.syntax import Labels, Spans
from lazyir.ops.kernels import batch_norm, linalg
from lazyir.ops.kernels.convolution import convolve
from lazyir.ops.kernels.dot import dot_general
from lazyir.ops.kernels.windows import window_counts
from lazyir.ops.program import Value

_TRANSFORMS = ("FFT", "IFFT", "RFFT", "IRFFT")
_TRANSPOSITIONS = ("NO_TRANSPOSE", "TRANSPOSE", "ADJOINT")


def _accumulating(x: Array, out: Shape) -> Array:
    """`x` in the type of the sums, if that is wider: products of s8 may add up in s32."""
    dtype = numpy_type(out.dtype)
    wider = dtype.itemsize > x.itemsize or (is_integer(out.dtype) and x.dtype.kind != "f")
    return widen(convert(x, dtype)) if wider else x


def _dot_shape(
    a: Shape,
    b: Shape,
    *,
    lhs_contracting_dims: Ints,
    rhs_contracting_dims: Ints,
    lhs_batch_dims: Ints,
    rhs_batch_dims: Ints,
    out: Shape,
) -> Shape:
    left, right = lhs_batch_dims + lhs_contracting_dims, rhs_batch_dims + rhs_contracting_dims
    require_dimensions(left, a.rank, "the batch and contracting dimensions on the left")
    require_dimensions(right, b.rank, "the batch and contracting dimensions on the right")
    if len(lhs_batch_dims) != len(rhs_batch_dims) or [a.dims[d] for d in left] != [b.dims[d] for d in right]:
        raise Invalid(f"dimensions {list(left)} of {a.brief()} do not match dimensions {list(right)} of {b.brief()}")
    return out.sized((*(a.dims[dim] for dim in lhs_batch_dims), *without(a.dims, left), *without(b.dims, right)))


@op("dot", shape=_dot_shape, ignores=("algorithm",), contracts=(0, 1))
def dot(
    a: Array,
    b: Array,
    *,
    lhs_contracting_dims: Ints = (),
    rhs_contracting_dims: Ints = (),
    lhs_batch_dims: Ints = (),
    rhs_batch_dims: Ints = (),
    operand_precision: str = "",
    out: Shape,
) -> Array:
    for left, right in zip(lhs_batch_dims + lhs_contracting_dims, rhs_batch_dims + rhs_contracting_dims, strict=True):
        if a.shape[left] != b.shape[right]:  # Only one side has the dynamic size.
            kept = np.arange(min(a.shape[left], b.shape[right]))
            a, b = a.take(kept, left), b.take(kept, right)
    contracting, batch = (lhs_contracting_dims, rhs_contracting_dims), (lhs_batch_dims, rhs_batch_dims)
    return dot_general(_accumulating(a, out), _accumulating(b, out), contracting, batch)


def _convolution_shape(
    x: Shape,
    weight: Shape,
    *,
    window: Spans,
    dim_labels: Labels,
    feature_group_count: int,
    batch_group_count: int,
    out: Shape,
) -> Shape:
    ranks = {x.rank, weight.rank, len(window) + 2, *map(len, dim_labels)}
    require(len(ranks) == 1, f"{x.brief()}, {weight.brief()}, the window and dim_labels differ in rank")
    batch, features, *lengths = (x.dims[dim] for dim in dim_labels.lhs)
    outputs, inputs, *taps = (weight.dims[dim] for dim in dim_labels.rhs)
    require(min(feature_group_count, batch_group_count) == 1, "group counts must be positive, and one of them 1")
    require(taps == [span.size for span in window], f"the window's sizes are not those of the kernel, {taps}")
    wanted = inputs * feature_group_count
    require(features == wanted, f"the kernel {weight.brief()} takes {wanted} features, but {x.brief()} has {features}")
    groups = feature_group_count * batch_group_count
    require(outputs % groups == 0, f"{outputs} output features do not fall into {groups} groups")
    require(batch % batch_group_count == 0, f"a batch of {batch} does not fall into {batch_group_count} groups")
    sizes = (batch // batch_group_count, outputs, *window_counts(lengths, window))
    return out.sized(size for _, size in sorted(zip(dim_labels.out, sizes, strict=True)))


@op("convolution", shape=_convolution_shape, ignores=("algorithm",), contracts=(0, 1))
def convolution(
    x: Array,
    weight: Array,
    *,
    window: Spans = (),
    dim_labels: Labels,
    feature_group_count: int = 1,
    batch_group_count: int = 1,
    operand_precision: str = "",
    out: Shape,
) -> Array:
    x, weight = _accumulating(x, out), _accumulating(weight, out)
    return convolve(x, weight, window, dim_labels, feature_group_count, batch_group_count)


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


def _square_shape(a: Shape) -> Shape:
    require(a.rank >= 2 and a.dims[-1] == a.dims[-2], f"{a.brief()} does not hold square matrices")
    return a


@op("cholesky", shape=_square_shape)
def cholesky(a: Array, *, lower: bool = False) -> Array:
    return linalg.cholesky(a, lower)


def _solve_shape(a: Shape, b: Shape, *, left_side: bool, transpose_a: str) -> Shape:
    _square_shape(a)
    require(transpose_a in _TRANSPOSITIONS, f"transpose_a must be one of {', '.join(_TRANSPOSITIONS)}")
    fits = a.rank == b.rank and a.dims[:-2] == b.dims[:-2] and a.dims[-1] == b.dims[-2 if left_side else -1]
    require(fits, f"{a.brief()} cannot stand on the {'left' if left_side else 'right'} of {b.brief()}")
    return b


@op("triangular-solve", shape=_solve_shape)
def triangular_solve(
    a: Array,
    b: Array,
    *,
    left_side: bool = False,
    lower: bool = False,
    unit_diagonal: bool = False,
    transpose_a: str = "NO_TRANSPOSE",
) -> Array:
    return linalg.triangular_solve(
        a,
        b,
        left_side=left_side,
        lower=lower,
        unit_diagonal=unit_diagonal,
        transpose=transpose_a != "NO_TRANSPOSE",
        conjugate=transpose_a == "ADJOINT",
    )


def _fft_shape(x: Shape, *, fft_type: str, fft_length: Ints, out: Shape) -> Shape:
    require(fft_type in _TRANSFORMS, f"fft_type must be one of {', '.join(_TRANSFORMS)}, not {fft_type}")
    require(1 <= len(fft_length) <= x.rank, f"{x.brief()} has no {len(fft_length)} dimensions to transform")
    if fft_type in ("FFT", "IFFT"):
        return x
    halved = (*fft_length[:-1], fft_length[-1] and fft_length[-1] // 2 + 1)
    given, made = (fft_length, halved) if fft_type == "RFFT" else (halved, fft_length)
    require(x.dims[-len(given) :] == given or 0 in given, f"the last sizes of {x.brief()} must be {list(given)}")
    return out.sized((*x.dims[:-1], made[-1]))


@op("fft", shape=_fft_shape)
def fft(x: Array, *, fft_type: str, fft_length: Ints, out: Shape) -> Any:
    if not x.size or not out.size:
        return np.zeros(out.dims)
    transform = getattr(np.fft, f"{fft_type.lower()}n")
    return transform(x, fft_length, range(-len(fft_length), 0))
