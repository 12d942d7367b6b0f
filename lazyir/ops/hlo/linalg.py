"""Factorisations, triangular systems and Fourier transforms."""

from typing import Any

import numpy as np

from lazyir.ir import Shape
from lazyir.ops.attributes import Ints
from lazyir.ops.declare import op, require
from lazyir.ops.dtypes import Array
from lazyir.ops.kernels import linalg

_TRANSFORMS = ("FFT", "IFFT", "RFFT", "IRFFT")
_TRANSPOSITIONS = ("NO_TRANSPOSE", "TRANSPOSE", "ADJOINT")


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
