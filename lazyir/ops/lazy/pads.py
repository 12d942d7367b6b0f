"""Padding and its gradients. A padding lists (before, after) for each dimension, from the last."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from lazyir.ir import Shape
from lazyir.ops.attributes import Ints, Scalar
from lazyir.ops.declare import Candidates, Guess, op, require
from lazyir.ops.dtypes import Array
from lazyir.ops.lazy.sources import scalar


def _edges(padding: Ints, rank: int) -> list[tuple[int, int]]:
    """(before, after) for each dimension, from the first."""
    require(len(padding) % 2 == 0, f"the length of the padding {list(padding)} must be even")
    require(len(padding) <= 2 * rank, f"the padding {list(padding)} is too long for {rank} dimensions")
    pairs = list(zip(padding[::2], padding[1::2], strict=True))
    return [(0, 0)] * (rank - len(pairs)) + pairs[::-1]


def _padded(x: Shape, padding: Ints) -> Shape:
    dims = [before + size + after for size, (before, after) in zip(x.dims, _edges(padding, x.rank), strict=True)]
    require(min(dims, default=0) >= 0, f"the padding {list(padding)} crops more than {x.brief()} has")
    return x.sized(dims)


def _growths(x: Shape, padded: Shape) -> list[int]:
    return [new - old for old, new in zip(x.dims, padded.dims, strict=True)][::-1]


def _constant_pads(x: Shape, *, out: Shape) -> Candidates:
    """Padding may be negative, so even equal sizes allow a shift."""
    even = tuple(edge for growth in _growths(x, out) for edge in (growth // 2, growth - growth // 2))
    return [{"pad": even, "value": 0} if out.size == 0 or x.rank == 0 else {"pad": Guess(even), "value": Guess(0)}]


@op("aten::constant_pad_nd", shape=lambda x, *, pad: _padded(x, pad), recover=_constant_pads, moves=True)
def constant_pad_nd(x: Array, *, pad: Ints, value: Scalar) -> Array:
    sizes, read, written = [], [], []
    for size, (before, after) in zip(x.shape, _edges(pad, x.ndim), strict=True):
        kept = max(size + min(before, 0) + min(after, 0), 0)
        sizes.append(before + size + after)
        read.append(slice(max(-before, 0), max(-before, 0) + kept))
        written.append(slice(max(before, 0), max(before, 0) + kept))
    result = np.full(sizes, scalar(value, x.dtype), x.dtype)
    result[tuple(written)] = x[tuple(read)]
    return result


def _replication_shape(x: Shape, *, padding: Ints) -> Shape:
    require(min(padding, default=0) >= 0, f"the padding {list(padding)} must not be negative")
    grown = _padded(x, padding)
    return x.sized(new if old else 0 for old, new in zip(x.dims, grown.dims, strict=True))


def _reflection_shape(x: Shape, *, padding: Ints) -> Shape:
    for dim, (size, edges) in enumerate(zip(x.dims, _edges(padding, x.rank), strict=True)):
        fits = max(edges) < size or edges == (0, 0)
        require(fits, f"the padding {edges} must be less than the size {size} of dimension {dim}")
    return _replication_shape(x, padding=padding)


def _splits(growth: int, size: int) -> Iterator[tuple[int, int]]:
    """The most even split, and another if there is one. Around a single element all give the same."""
    yield growth // 2, growth - growth // 2
    if growth and size > 1:
        yield growth // 2 + 1, growth - growth // 2 - 1


def _paddings(x: Shape, padded: Shape) -> Candidates:
    for pairs in product(*map(_splits, _growths(x, padded), x.dims[::-1])):
        yield {"padding": tuple(edge for pair in pairs for edge in pair)}


def _sources(size: int, edges: tuple[int, int], reflect: bool) -> Array:
    """For each place of a padded dimension, the place that it copies."""
    return np.pad(np.arange(size), edges, "reflect" if reflect else "edge")


def _pad(x: Array, padding: Ints, reflect: bool) -> Array:
    for dim, edges in enumerate(_edges(padding, x.ndim)):
        if any(edges) and x.shape[dim]:
            x = np.take(x, _sources(x.shape[dim], edges, reflect), dim)
    return x


def _fold(grad: Array, x: Array, padding: Ints, reflect: bool) -> Array:
    """Add the gradient of each copy to that of its original."""
    for dim, (before, after) in enumerate(_edges(padding, x.ndim)):
        if before or after:
            size, slices = x.shape[dim], np.moveaxis(grad, dim, 0)
            head, core, tail = slices[:before], slices[before : before + size].copy(), slices[before + size :]
            if reflect:
                core[1 : before + 1] += head[::-1]
                core[size - after - 1 : size - 1] += tail[::-1]
            else:
                core[:1] += head.sum(0, core.dtype)
                core[-1:] += tail.sum(0, core.dtype)
            grad = np.moveaxis(core, 0, dim)
    return grad


@op("aten::reflection_pad2d", shape=_reflection_shape, recover=lambda x, *, out: _paddings(x, out), moves=True)
def reflection_pad(x: Array, *, padding: Ints) -> Array:
    return _pad(x, padding, reflect=True)


@op("xla::replication_pad", shape=_replication_shape, recover=lambda x, *, out: _paddings(x, out), moves=True)
def replication_pad(x: Array, *, padding: Ints) -> Array:
    return _pad(x, padding, reflect=False)


def _gradient_shape(grad: Shape, x: Shape, padded: Shape) -> Shape:
    require(grad.dims == padded.dims, f"the gradient is {grad.brief()}, but the padded input is {padded.brief()}")
    return grad.sized(x.dims)


@op(
    "aten::reflection_pad2d_backward",
    shape=lambda grad, x, *, padding: _gradient_shape(grad, x, _reflection_shape(x, padding=padding)),
    recover=lambda grad, x: _paddings(x, grad),
)
def reflection_pad_backward(grad: Array, x: Array, *, padding: Ints) -> Array:
    return _fold(grad, x, padding, reflect=True)


@op(
    "xla::replication_pad_backward",
    shape=lambda grad, x, *, padding: _gradient_shape(grad, x, _replication_shape(x, padding=padding)),
    recover=lambda grad, x: _paddings(x, grad),
)
def replication_pad_backward(grad: Array, x: Array, *, padding: Ints) -> Array:
    return _fold(grad, x, padding, reflect=False)
