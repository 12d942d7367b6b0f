"""Factorisations and solvers for stacks of matrices. Like XLA they never raise: a bad matrix gives NaN or Inf."""

import numpy as np

from lazyir.ops.dtypes import Array
from lazyir.ops.kernels import jacobi
from lazyir.ops.kernels.dot import matmul


def adjoint(a: Array) -> Array:
    return np.asarray(a.conj().swapaxes(-1, -2))


def cholesky(a: Array, lower: bool = True) -> Array:
    """Reads one triangle and zeroes the other. A matrix that is not positive definite fills it with NaN."""
    if not lower:
        return cholesky(a.swapaxes(-1, -2)).swapaxes(-1, -2)
    try:
        factor = np.linalg.cholesky(a)
    except np.linalg.LinAlgError:
        factor = np.zeros(a.shape, a.dtype)
        for k in range(a.shape[-1]):
            column = a[..., k:, k : k + 1] - matmul(factor[..., k:, :k], adjoint(factor[..., k : k + 1, :k]))
            factor[..., k:, k : k + 1] = column / np.sqrt(column[..., :1, :].real)
    failed = np.isnan(factor).any((-1, -2), keepdims=True)
    return np.tril(np.where(failed, np.array(np.nan, a.dtype), factor))


def triangular_solve(
    a: Array,
    b: Array,
    *,
    left_side: bool = True,
    lower: bool = True,
    unit_diagonal: bool = False,
    transpose: bool = False,
    conjugate: bool = False,
) -> Array:
    """Solve `op(a) x = b`, or `x op(a) = b`, reading one triangle of `a`. Stacks broadcast."""
    a = a.conj() if conjugate else a
    if transpose == left_side:
        a, lower = a.swapaxes(-1, -2), not lower
    b = b if left_side else b.swapaxes(-1, -2)
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    x = np.array(np.broadcast_to(b, (*stack, *b.shape[-2:])), np.result_type(a, b), order="C")
    _substitute(a, x, lower, unit_diagonal)
    return x if left_side else x.swapaxes(-1, -2)


def _substitute(a: Array, x: Array, lower: bool, unit_diagonal: bool) -> None:
    """Overwrite `x` with the solution, by halves, so that nearly all the work is matrix products."""
    size = a.shape[-1]
    if size <= 1:
        if size and not unit_diagonal:
            x /= a
        return
    first, second = (slice(size // 2), slice(size // 2, size))[:: 1 if lower else -1]
    _substitute(a[..., first, first], x[..., first, :], lower, unit_diagonal)
    x[..., second, :] -= matmul(a[..., second, first], x[..., first, :])
    _substitute(a[..., second, second], x[..., second, :], lower, unit_diagonal)


def householder_qr(a: Array) -> tuple[Array, Array]:
    """XLA's `Qr` custom call, LAPACK's `geqrf`: R with the reflectors below its diagonal, and their scales."""
    if a.size == 0:
        return a, np.zeros((*a.shape[:-2], min(a.shape[-2:])), a.dtype)
    packed, scales = np.linalg.qr(a, "raw")
    return packed.swapaxes(-1, -2), scales


def householder_product(packed: Array, scales: Array) -> Array:
    """XLA's `ProductOfElementaryHouseholderReflectors`, LAPACK's `orgqr`: the first columns of Q."""
    q = np.array(np.broadcast_to(np.eye(*packed.shape[-2:], dtype=packed.dtype), packed.shape))
    for k in reversed(range(scales.shape[-1])):
        reflector = np.array(packed[..., k:, k : k + 1])
        reflector[..., 0, 0] = 1
        q[..., k:, k:] -= scales[..., k, None, None] * reflector * matmul(adjoint(reflector), q[..., k:, k:])
    return q


def qr(a: Array, full_matrices: bool) -> tuple[Array, Array]:
    q, r = np.linalg.qr(a, "complete" if full_matrices else "reduced")
    return q, r


def eigh(a: Array, lower: bool = True) -> tuple[Array, Array]:
    """The eigenvalues in ascending order, and the eigenvectors as columns with the device's signs."""
    strict = np.tril(a if lower else adjoint(a), -1)
    whole = strict + adjoint(strict)
    diagonal = np.arange(a.shape[-1])
    whole[..., diagonal, diagonal] = a[..., diagonal, diagonal].real
    return jacobi.eigh(whole)
