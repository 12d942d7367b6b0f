"""Dynamic sizes: reading one from a value, computing with it and giving it to another value."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lazyir.ir import Shape
from lazyir.ops.attributes import Ints
from lazyir.ops.declare import Candidates, Guess, op, require
from lazyir.ops.dtypes import Array, is_integer
from lazyir.ops.kernels.elementwise import divide, remainder
from lazyir.ops.shape_rules import axes, axis, broadcast

_TRACED_SIZES = ("size", "src_index", "target_index", "mul_scaler")
_ARITHMETIC: dict[str, Callable[[Array, Array], Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": divide,
    "mod": remainder,
    "min": np.minimum,
    "max": np.maximum,
    "eq": np.equal,
    "ne": np.not_equal,
    "ge": np.greater_equal,
    "gt": np.greater,
    "lt": np.less,
}


def _size_shape(x: Shape, *, dim: int, out: Shape) -> Shape:
    axis(dim, x.rank)
    return out.sized(())


def _dynamic_dimensions(x: Shape) -> Candidates:
    """torch-xla makes a size node only for a dynamic dimension."""
    return [{"dim": dim} for dim in x.dynamic or range(x.rank)]


@op("aten::size", shape=_size_shape, recover=_dynamic_dimensions, widens=False)
def size(x: Array, *, dim: int) -> Array:
    return np.array(x.shape[dim])


def _count_shape(x: Shape, *, dimensions: Ints, out: Shape) -> Shape:
    axes(dimensions, x.rank)
    return out.sized(())


def _all_dimensions(x: Shape) -> Candidates:
    return [{"dimensions": Guess(tuple(range(x.rank)))}]


@op("xla::xla_get_dimensions_size", shape=_count_shape, recover=_all_dimensions, widens=False)
def get_dimensions_size(x: Array, *, dimensions: Ints) -> Array:
    return np.array(np.prod([x.shape[dim] for dim in dimensions], dtype=np.int64))


def _arithmetic_shape(a: Shape, b: Shape, *, out: Shape) -> Shape:
    for x in (a, b):
        require(x.rank == 0 and is_integer(x.dtype), f"a size must be an integer scalar, not {x.brief()}")
    return out.sized(())


def _on_sizes(function: Callable[[Array, Array], Any]) -> Callable[[Array, Array], Any]:
    return lambda a, b: function(a.astype(np.int64), b.astype(np.int64))


for _name, _function in _ARITHMETIC.items():
    op(f"aten::size_{_name}", shape=_arithmetic_shape)(_on_sizes(_function))


def _expanded_shape(x: Shape, source: Shape, *, out: Shape) -> Shape:
    return x.sized(broadcast(x, out))


@op("xla::dynamic_expand", shape=_expanded_shape, ignores=_TRACED_SIZES, widens=False)
def dynamic_expand(x: Array, source: Array, *, out: Shape) -> Array:
    """Only an exported program varies this size; the graph holds the one that was traced."""
    return np.broadcast_to(x, out.dims)


def _viewed_shape(x: Shape, source: Shape, *, out: Shape) -> Shape:
    require(x.size == out.size, f"{x.brief()} has {x.size} elements, but {out.brief()} has {out.size}")
    return x.sized(out.dims)


@op("xla::dynamic_view", shape=_viewed_shape, ignores=_TRACED_SIZES, widens=False)
def dynamic_view(x: Array, source: Array, *, out: Shape) -> Array:
    return x.reshape(out.dims)
