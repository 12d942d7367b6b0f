"""Any valid answer is accepted, and nothing that only resembles one."""

import numpy as np
import pytest

from lazyir.numerics import choices

RANDOM = np.random.default_rng(0)
MATRIX = RANDOM.standard_normal((2, 5, 4)).astype(np.float32)
SIGNS = np.array([1, -1, -1, 1], np.float32)
ROTATION = np.linalg.qr(RANDOM.standard_normal((4, 4)))[0].astype(np.float32)


@pytest.mark.parametrize(
    ("indices", "ordered", "valid"),
    [([3, 2], True, True), ([2, 2], True, False), ([2, 3], True, False), ([2, 3], False, True), ([3, 1], False, False),
     ([3, 4], True, False)],
)  # fmt: skip
def test_the_largest_two(indices, ordered, valid):
    assert choices.selects_alike(np.array([5.0, 1, 5, 9]), np.array(indices), np.array([3, 0]), 0, ordered) == valid


@pytest.mark.parametrize(("indices", "valid"), [([0, 0, 0], True), ([1, 1, 1], False), ([0, 1, 2], False)])
def test_a_running_maximum(indices, valid):
    assert choices.selects_running(np.array([5.0, 5, 1]), np.array(indices), np.array([0, 1, 1]), 0) == valid


@pytest.mark.parametrize(("value", "valid"), [(7, True), (8, True), (9, False), (15, False)])
def test_the_winner_of_a_scatter_was_written_to_that_element(value, valid):
    actual, targets, written = np.array([9.0, value]), np.array([1, 1, 0]), np.array([7.0, 8, 9])
    assert choices.keeps_a_written_value(actual, np.array([1]), targets, written) == valid


def test_singular_vectors():
    u, s, vh = np.linalg.svd(MATRIX, full_matrices=False)
    assert choices.is_svd(MATRIX, u * SIGNS, s, vh * SIGNS[:, None], s)
    assert not choices.is_svd(MATRIX, u * SIGNS, s, vh, s)
    assert not choices.is_svd(MATRIX, u @ ROTATION, s, vh, s)
    assert not choices.is_svd(MATRIX, u * 2, s, vh / 2, s)
    assert np.array_equal(choices.signs_towards(u * SIGNS, u, -2)[0, 0], SIGNS)
    assert choices.signs_towards(u @ ROTATION, u, -2) is None


def test_qr():
    q, r = np.linalg.qr(MATRIX)
    assert choices.is_qr(MATRIX, q * SIGNS, r * SIGNS[:, None])
    assert choices.is_qr(MATRIX, q[:0], r * SIGNS[:, None])
    assert not choices.is_qr(MATRIX, -q, r)
    assert not choices.is_qr(MATRIX, q @ ROTATION, ROTATION.T @ r)


def test_eigenvectors():
    values, vectors = np.linalg.eigh(choices.adjoint(MATRIX) @ MATRIX)
    assert choices.is_eigensystem(values, vectors * SIGNS, values, vectors, orthonormal=True)
    assert not choices.is_eigensystem(values, vectors @ ROTATION, values, vectors, orthonormal=True)
    assert not choices.is_eigensystem(values[..., ::-1], vectors[..., ::-1], values, vectors, orthonormal=True)
    assert choices.is_eigensystem(values[..., ::-1], vectors[..., ::-1], values, vectors, orthonormal=False)
