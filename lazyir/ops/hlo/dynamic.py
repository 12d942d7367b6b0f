"""The ops of a shape-polymorphic module, which take as operands what their static forms have as settings."""

import re
from typing import Any

from lazyir.ir import Shape
from lazyir.ops.attributes import Ints
from lazyir.ops.declare import op, require
from lazyir.ops.dtypes import Array
from lazyir.ops.hlo import indexing, movement, products, reductions, sources
from lazyir.ops.hlo.syntax import Labels, Spans, String
from lazyir.ops.kernels.windows import Span
from lazyir.ops.program import Context, Value
from lazyir.ops.shape_rules import declared

_PLACEHOLDER = re.compile(r"\{(\d+)\}")


def _ints(vector: Array) -> Ints:
    return tuple(map(int, vector.ravel()))


@op("dynamic-broadcast", shape=declared, widens=False, traits=("broadcast", "exact"))
def dynamic_broadcast(x: Array, sizes: Array, *, dimensions: Ints, out: Shape) -> Array:
    result = movement.broadcast(x, dimensions=dimensions, stretches=True, out=out.sized(_ints(sizes)))
    require(result.shape == _ints(sizes), f"{list(x.shape)} cannot be broadcast to {list(_ints(sizes))}")
    return result


@op("dynamic-iota", shape=declared, traits=("exact",))
def dynamic_iota(sizes: Array, *, iota_dimension: int, out: Shape) -> Array:
    return sources.iota(iota_dimension=iota_dimension, out=out.sized(_ints(sizes)))


@op("dynamic-pad", shape=declared, widens=False, traits=("exact",))
def dynamic_pad(x: Array, value: Array, low: Array, high: Array, interior: Array) -> Array:
    return movement.pad(x, value, padding=tuple(zip(_ints(low), _ints(high), _ints(interior), strict=True)))


@op("real-dynamic-slice", shape=declared, widens=False, traits=("exact",))
def real_dynamic_slice(x: Array, starts: Array, limits: Array, strides: Array, *, ctx: Context) -> Array:
    """Like `dynamic-slice`, it moves a window that sticks out back inside."""
    lengths = [limit - start for start, limit in zip(_ints(starts), _ints(limits), strict=True)]
    fits = all(0 <= length <= size for length, size in zip(lengths, x.shape, strict=True))
    require(fits, f"a window of {lengths} does not fit into {list(x.shape)}")
    window = indexing.dynamic_slice(x, starts, dynamic_slice_sizes=tuple(lengths), ctx=ctx)
    return window[tuple(slice(None, None, stride) for stride in _ints(strides))]


@op("dynamic-gather", shape=declared, widens=False, traits=("exact",))
def dynamic_gather(
    x: Array,
    indices: Array,
    slice_sizes: Array,
    *,
    offset_dims: Ints,
    collapsed_slice_dims: Ints,
    start_index_map: Ints,
    operand_batching_dims: Ints,
    start_indices_batching_dims: Ints,
    index_vector_dim: int,
    ctx: Context,
) -> Array:
    sizes = _ints(slice_sizes)
    require(all(map(int.__le__, sizes, x.shape)), f"a window of {list(sizes)} does not fit into {list(x.shape)}")
    return indexing.gather(
        x,
        indices,
        offset_dims=offset_dims,
        collapsed_slice_dims=collapsed_slice_dims,
        start_index_map=start_index_map,
        operand_batching_dims=operand_batching_dims,
        start_indices_batching_dims=start_indices_batching_dims,
        index_vector_dim=index_vector_dim,
        slice_sizes=sizes,
        ctx=ctx,
    )


@op("dynamic-convolution", shape=declared, contracts=(0, 1))
def dynamic_convolution(
    x: Array,
    weight: Array,
    padding: Array,
    *,
    window: Spans = (),
    dim_labels: Labels,
    feature_group_count: int = 1,
    batch_group_count: int = 1,
    operand_precision: str = "",
    out: Shape,
    ctx: Context,
) -> Array:
    padded = (span._replace(low=low, high=high) for span, (low, high) in zip(window, padding.tolist(), strict=True))
    groups: dict[str, Any] = {"feature_group_count": feature_group_count, "batch_group_count": batch_group_count}
    return products.convolution(x, weight, window=tuple(padded), dim_labels=dim_labels, **groups, out=out, ctx=ctx)


@op("dynamic-reduce-window", shape=declared)
def dynamic_reduce_window(*operands: Array, to_apply: str, ctx: Context) -> Value:
    *folded, sizes, strides, base_dilations, dilations, padding = operands
    columns = zip(*map(_ints, (sizes, strides, base_dilations, dilations)), padding.tolist(), strict=True)
    window = tuple(
        Span(size, stride=stride, low=low, high=high, base_dilation=base_dilation, dilation=dilation)
        for size, stride, base_dilation, dilation, (low, high) in columns
    )
    return reductions.reduce_window(*folded, window=window, to_apply=to_apply, ctx=ctx)


@op("dynamic-rng-bit-generator", shape=declared, traits=("random",))
def dynamic_rng_bit_generator(state: Array, sizes: Array, *, algorithm: str, ctx: Context) -> Value:
    bits = ctx.step.resolved.outputs[0].elements[1].sized(_ints(sizes))
    return sources.random_bits(state, bits, algorithm, ctx)


@op("shape-assertion", shape=declared, traits=("assertion",))
def shape_assertion(holds: Array, *sizes: Array, message: String) -> Value:
    """`jax.export` checks with these that the inputs' sizes are of the declared form."""
    require(holds, _PLACEHOLDER.sub(lambda number: str(sizes[int(number[1])]), message))
    return ()
