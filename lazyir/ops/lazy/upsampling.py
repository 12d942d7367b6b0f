"""Nearest and bilinear resizing of images. The nodes get only the output size, never the scale factor."""

import numpy as np

from lazyir.ir import Era, Shape
from lazyir.ops.attributes import Ints
from lazyir.ops.declare import Candidates, Guess, op, require
from lazyir.ops.dtypes import Array, DType, convert, is_float, numpy_type, widen, xla_type
from lazyir.ops.lazy.eager_types import floats_only

_FLOAT32: DType = np.dtype(np.float32)
Taps = tuple[Array, Array]
"""For each place of the result: the places of the input that it reads, and their weights."""


def _rounded(values: Array, dtype: DType) -> Array:
    return widen(convert(np.asarray(values), dtype))


def _samples(length: int, count: int, align_corners: bool, offset: float, dtype: DType) -> Array:
    """Where each place of the result lies in the input. torch-xla works this out in the image's own type."""
    scale = np.float32(length - 1) / np.float32(count - 1) if align_corners and count > 1 else length / count
    places = _rounded(_rounded(np.arange(count), dtype) + offset, dtype)
    return _rounded(places * _rounded(np.array(scale, np.float32), dtype), dtype)


def _nearest(length: int, count: int, dtype: DType) -> Array:
    return np.minimum(_samples(length, count, False, 0, dtype), length - 1).astype(np.int64)


def _bilinear(length: int, count: int, align_corners: bool, dtype: DType) -> Taps:
    offset, span = 0 if align_corners else 0.5, min(3, length)
    samples = _samples(length, count, align_corners, offset, dtype)[:, None]
    places = np.clip(np.ceil(samples - 1 - offset), 0, length - span).astype(np.int64) + np.arange(span)
    weights = np.maximum(0, 1 - np.abs(places + offset - samples))
    return places, (weights / weights.sum(1, keepdims=True)).astype(samples.dtype)


def _forward_shape(x: Shape, *, output_size: Ints) -> Shape:
    require(x.rank == 4 and len(output_size) == 2, f"{x.brief()} is no batch of images of the size {output_size}")
    return x.sized(x.dims[:2] + output_size)


def _eager(x: Shape, *, output_size: Ints) -> None:
    sizes = "input (H: {}, W: {}) output (H: {}, W: {})".format(*x.dims[2:], *output_size)
    require(0 not in x.dims[2:] + output_size, f"Input and output sizes should be greater than 0, but got {sizes}")


def _corners(small: Shape, large: Shape) -> Guess | bool:
    """A guess at `align_corners`, unless each dimension is either kept or made from one place."""
    is_moot = all(length in (1, count) for length, count in zip(small.dims[2:], large.dims[2:], strict=True))
    return False if is_moot else Guess(False)


def _recover_size(x: Shape, *, out: Shape) -> Candidates:
    yield {"output_size": out.dims[2:]}


def _recover_bilinear(x: Shape, *, out: Shape) -> Candidates:
    yield {"output_size": out.dims[2:], "align_corners": _corners(x, out)}


@op("aten::upsample_nearest2d", shape=_forward_shape, recover=_recover_size, eager=_eager, moves=True)
def upsample_nearest(x: Array, *, output_size: Ints, out: Shape) -> Array:
    if x.shape[2:] == output_size:
        return x
    dtype = numpy_type(out.dtype) if is_float(out.dtype) else _FLOAT32
    for dim in (3, 2):
        x = x.take(_nearest(x.shape[dim], output_size[dim - 2], dtype), dim)
    return x


def _eager_bilinear(x: Shape, *, output_size: Ints) -> None:
    _eager(x, output_size=output_size)
    if x.dtype != "u8":
        floats_only(x)


@op("aten::upsample_bilinear2d", shape=_forward_shape, recover=_recover_bilinear, eager=_eager_bilinear, widens=False)
def upsample_bilinear(x: Array, *, output_size: Ints, align_corners: bool, era: Era | None) -> Array:
    if x.shape[2:] == output_size:
        return x
    dtype = x.dtype if era == "2.2+" and is_float(xla_type(x.dtype)) else _FLOAT32
    x = widen(x)
    for dim in (3, 2):
        places, weights = _bilinear(x.shape[dim], output_size[dim - 2], align_corners, dtype)
        terms = (x.take(p, dim) * w.reshape(-1, *[1] * (3 - dim)) for p, w in zip(places.T, weights.T, strict=True))
        x = sum(terms, next(terms))
    return x


def _backward_shape(grad: Shape, *, output_size: Ints, input_size: Ints) -> Shape:
    sizes = _forward_shape(grad.sized(input_size), output_size=output_size).dims
    require(grad.dims == sizes, f"the gradient {grad.brief()} must have the resized sizes {list(sizes)}")
    return grad.sized(input_size)


def _recover_sizes(grad: Shape, *, out: Shape) -> Candidates:
    yield {"output_size": grad.dims[2:], "input_size": out.dims}


def _recover_bilinear_backward(grad: Shape, *, out: Shape) -> Candidates:
    yield {"output_size": grad.dims[2:], "input_size": out.dims, "align_corners": _corners(out, grad)}


def _hand_back(grad: Array, dim: int, length: int, taps: Taps) -> Array:
    """Add each gradient to the places that it was read from."""
    places, weights = taps
    readers, tap = np.nonzero(weights)
    order = np.argsort(places[readers, tap], kind="stable")
    readers, tap = readers[order], tap[order]
    reached, starts = np.unique(places[readers, tap], return_index=True)
    grad = np.moveaxis(grad, dim, -1)
    result = np.zeros((*grad.shape[:-1], length), grad.dtype)
    result[..., reached] = np.add.reduceat(grad[..., readers] * weights[readers, tap], starts, -1)
    return np.moveaxis(result, -1, dim)


@op("aten::upsample_nearest2d_backward", shape=_backward_shape, recover=_recover_sizes)
def upsample_nearest_backward(grad: Array, *, output_size: Ints, input_size: Ints) -> Array:
    for dim in (2, 3):
        places = _nearest(input_size[dim], grad.shape[dim], _FLOAT32)[:, None]
        grad = _hand_back(grad, dim, input_size[dim], (places, np.ones(places.shape, grad.dtype)))
    return grad


@op("aten::upsample_bilinear2d_backward", shape=_backward_shape, recover=_recover_bilinear_backward)
def upsample_bilinear_backward(grad: Array, *, output_size: Ints, input_size: Ints, align_corners: bool) -> Array:
    for dim in (2, 3):
        taps = _bilinear(input_size[dim], grad.shape[dim], align_corners, _FLOAT32)
        grad = _hand_back(grad, dim, input_size[dim], taps)
    return grad
