"""Eigenvectors and singular vectors by Jacobi rotations, in the order that XLA takes them.

Any method gives the same values, but the sign of each vector follows from the rotations that led to it. So these
stand in for LAPACK, which is far faster, wherever a result has to agree with the device's.
"""

import numpy as np

from lazyir.ops.dtypes import Array

_TOLERANCE = 1e-6
_MOST_SWEEPS = 100


def _identities(stack: tuple[int, ...], size: int, like: Array) -> Array:
    return np.array(np.broadcast_to(np.eye(size, dtype=like.dtype), (*stack, size, size)))


def _rotation(first: Array, between: Array, second: Array, negligible: Array) -> tuple[Array, Array]:
    """The cosine and sine of the smaller angle that makes a symmetric 2x2 matrix diagonal."""
    slope = (second - first) / (2 * between)
    tangent = np.where(negligible, 0, 1 / (slope + np.where(slope >= 0, 1, -1) * np.hypot(1, slope)))
    cosine = 1 / np.hypot(1, tangent)
    return cosine.astype(first.dtype), (tangent * cosine).astype(first.dtype)


def _rotate_rows(x: Array, p: Array | int, q: Array | int, cosine: Array, sine: Array) -> None:
    cosine, sine = cosine[..., None], sine[..., None]
    top, bottom = x[..., p, :], x[..., q, :]
    x[..., p, :], x[..., q, :] = cosine * top - sine.conj() * bottom, sine * top + cosine * bottom


def eigh(a: Array) -> tuple[Array, Array]:
    """Of Hermitian matrices: ascending eigenvalues and the eigenvectors as columns.

    The rows meet in pairs as in a round-robin tournament (Brent and Luk, 1985), a whole round at a time.
    """
    size = a.shape[-1]
    half = (size + 1) // 2
    a = np.pad(a, [(0, 0)] * (a.ndim - 2) + [(0, size % 2)] * 2)
    vectors = _identities(a.shape[:-2], 2 * half, a)
    p, q = np.arange(half), np.arange(half, 2 * half)
    for _ in range(_MOST_SWEEPS):
        squares = np.abs(a) ** 2
        off_diagonal = (squares * ~np.eye(2 * half, dtype=bool)).sum((-1, -2))
        if not (off_diagonal > squares.sum((-1, -2)) * _TOLERANCE**2).any():
            break
        for _ in range(2 * half - 1):
            first, between, second = a[..., p, p].real, a[..., p, q], a[..., q, q].real
            length = np.abs(between)
            tiny = length <= 0.1 * np.finfo(np.float32).eps * np.minimum(np.abs(first), np.abs(second))
            cosine, sine = _rotation(first, length if a.dtype.kind == "c" else between, second, tiny)
            if a.dtype.kind == "c":
                sine = sine * np.where(length == 0, 1, between.conj() / length)
            _rotate_rows(a, p, q, cosine, sine)
            _rotate_rows(a.swapaxes(-1, -2), p, q, cosine, sine.conj())
            _rotate_rows(vectors, p, q, cosine, sine)
            a[..., p, q] = a[..., q, p] = 0
            if half > 1:
                p, q = np.concatenate([p[:1], q[:1], p[1:-1]]), np.concatenate([q[1:], p[-1:]])
    values = a.diagonal(0, -2, -1).real[..., :size]
    order = np.argsort(values, -1, kind="stable")
    columns = vectors[..., :size, :size].conj().swapaxes(-1, -2)
    return np.take_along_axis(values, order, -1), np.take_along_axis(columns, order[..., None, :], -1)


def _reflect(a: Array, basis: Array, row: int, column: int) -> None:
    """Zero a column of `a` below `row` and leave a positive element there, doing the same to the rows of `basis`."""
    normal = a[..., row:, column : column + 1].copy()
    head, rest = normal[..., :1, :], np.linalg.norm(normal[..., 1:, :], axis=-2, keepdims=True)
    length = np.hypot(head, rest)
    head[...] = np.where(head <= 0, head - length, -rest * rest / (head + length))
    normal = np.where(rest < _TOLERANCE, 0, normal / np.hypot(head, rest))
    for x in (a, basis):
        x[..., row:, :] -= 2 * normal * (normal.swapaxes(-1, -2) @ x[..., row:, :])


def _sweep(d: Array, left: Array, right: Array) -> None:
    """Rotate each pair in row-major order. Pairs with the same sum share no row, so they are taken together."""
    size = d.shape[-1]
    for both in range(1, 2 * size - 2):
        p = np.arange(max(0, both - size + 1), (both + 1) // 2)
        q = both - p
        pp, pq, qp, qq = d[..., p, p], d[..., p, q], d[..., q, p], d[..., q, q]
        ratio, symmetric = (pp + qq) / (qp - pq), np.abs(qp - pq) < _TOLERANCE
        c, s = np.where(symmetric, 1, ratio / np.hypot(1, ratio)), np.where(symmetric, 0, -1 / np.hypot(1, ratio))
        between = c * pq - s * qq
        cosine, sine = _rotation(c * pp - s * qp, between, s * pq + c * qq, ~(np.abs(between) >= _TOLERANCE))
        for x in (d, left):
            _rotate_rows(x, p, q, c * cosine - s * sine, s * cosine + c * sine)
        for x in (d.swapaxes(-1, -2), right):
            _rotate_rows(x, p, q, cosine, sine)
        d[..., p, q] = d[..., q, p] = 0


def svd(a: Array) -> tuple[Array, Array, Array]:
    """Of real matrices: square U, descending singular values, and square V (not its transpose)."""
    *stack, rows, columns = a.shape
    if rows < columns:
        return svd(a.swapaxes(-1, -2))[::-1]
    d, left, right = np.array(a), _identities(tuple(stack), rows, a), _identities(tuple(stack), columns, a)
    for k in range(columns):
        _reflect(d, left, k, k)
        if k < columns - 2:
            _reflect(d.swapaxes(-1, -2), right, k + 1, k)
    d = d[..., :columns, :]
    for _ in range(_MOST_SWEEPS):
        sizes = np.abs(d.diagonal(0, -2, -1))
        bounds = sizes[..., None] * sizes[..., None, :] * _TOLERANCE**2
        if not (bounds < np.square(d * ~np.eye(columns, dtype=bool))).any():
            break
        _sweep(d, left, right)
    values = d.diagonal(0, -2, -1)
    right[values < 0] *= -1
    order = np.argsort(-np.abs(values), -1, kind="stable")
    for x in (left, right):
        x[..., :columns, :] = np.take_along_axis(x, order[..., None], -2)
    return left.swapaxes(-1, -2), np.take_along_axis(np.abs(values), order, -1), right.swapaxes(-1, -2)
