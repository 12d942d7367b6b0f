"""Matrix products and convolution."""

import numpy as np

from lazyir.ir import Shape
from lazyir.ops.attributes import Ints
from lazyir.ops.choices import multiplies_padding
from lazyir.ops.declare import Invalid, op, require
from lazyir.ops.dtypes import Array, convert, is_integer, numpy_type, widen
from lazyir.ops.hlo.rules import require_dimensions, without
from lazyir.ops.hlo.syntax import Labels, Spans
from lazyir.ops.kernels.convolution import convolve
from lazyir.ops.kernels.dot import dot_general
from lazyir.ops.kernels.windows import window_counts
from lazyir.ops.program import Context


def accumulating(x: Array, out: Shape) -> Array:
    """`x` in the type of the sums, if that is wider: products of s8 may add up in s32."""
    dtype = numpy_type(out.dtype)
    wider = dtype.itemsize > x.itemsize or (is_integer(out.dtype) and x.dtype.kind != "f")
    return widen(convert(x, dtype)) if wider else x


def dot_shape(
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


@op("dot", shape=dot_shape, ignores=("algorithm",), contracts=(0, 1))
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
    return dot_general(accumulating(a, out), accumulating(b, out), contracting, batch)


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
    ctx: Context,
) -> Array:
    x, weight = accumulating(x, out), accumulating(weight, out)
    multiplies_padding(ctx, window, weight)
    return convolve(x, weight, window, dim_labels, feature_group_count, batch_group_count)
