"""The kernels that lazy IR and HLO share, against their definitions written as plain loops."""

from itertools import product

import numpy as np
import pytest

from lazyir.ops.kernels import convolution, linalg
from lazyir.ops.kernels.dot import dot_general, matmul
from lazyir.ops.kernels.windows import Span, reduce_window, select_and_scatter, window_counts


def random_span(rng, dilated=True):
    size, stride = rng.integers(1, 5), rng.integers(1, 4)
    low, high = rng.integers(-2, 4, 2)
    dilations = rng.integers(1, 4, 2) if dilated else (1, 1)
    return Span(*map(int, (size, stride, low, high, *dilations)))


def elements_under(place, window, lengths):
    """Each tap of the window at `place` that meets an element, with that element's index."""
    for tap in product(*(range(span.size) for span in window)):
        spots = [p * s.stride + t * s.dilation - s.low for p, t, s in zip(place, tap, window, strict=True)]
        index = tuple(spot // span.base_dilation for spot, span in zip(spots, window, strict=True))
        on_element = all(spot % span.base_dilation == 0 for spot, span in zip(spots, window, strict=True))
        if on_element and all(0 <= i < n for i, n in zip(index, lengths, strict=True)):
            yield tap, index


@pytest.mark.parametrize("piece", [8, 1 << 19])
def test_convolution_is_the_sum_over_each_window(piece, monkeypatch):
    monkeypatch.setattr(convolution, "_PIECE", piece)
    monkeypatch.setattr(convolution, "_LEAST_COLUMNS", 2)
    rng = np.random.default_rng(piece)
    for _ in range(100):
        rank, groups, by_batch = rng.integers(3), int(rng.integers(1, 4)), rng.random() < 0.3
        window = [random_span(rng)._replace(reversed=rng.random() < 0.3) for _ in range(rank)]
        lengths = rng.integers(1, 8, rank).tolist()
        batch, features, outputs = rng.integers(1, 4, 3)
        if rng.random() < 0.3:
            features, window = 4 * outputs, [span._replace(stride=1) for span in window]
        x = rng.normal(size=(batch, groups, features, *lengths))
        weight = rng.normal(size=(groups, outputs, features, *(span.size for span in window)))
        expected = np.zeros((batch, groups, outputs, *window_counts(lengths, window)))
        for place in np.ndindex(expected.shape[3:]):
            for tap, index in elements_under(place, window, lengths):
                tap = [span.size - 1 - t if span.reversed else t for t, span in zip(tap, window, strict=True)]
                expected[(..., *place)] += np.einsum("ngc,goc->ngo", x[(..., *index)], weight[(..., *tap)])
        lhs = x.swapaxes(0, 1).reshape(-1, features, *lengths) if by_batch else x.reshape(batch, -1, *lengths)
        order = convolution.Dimensions(*(rng.permutation(rank + 2).tolist() for _ in range(3)))
        actual = convolution.convolve(
            lhs.transpose(np.argsort(order.lhs)),
            weight.reshape(-1, *weight.shape[2:]).transpose(np.argsort(order.rhs)),
            window,
            order,
            *((1, groups) if by_batch else (groups, 1)),
        )
        expected = expected.reshape(batch, groups * outputs, *expected.shape[3:])
        np.testing.assert_allclose(actual.transpose(order.out), expected, atol=1e-12)


@pytest.mark.parametrize(("reducer", "init"), [(np.add, 0), (np.maximum, -np.inf), (np.minimum, 0.5), (np.multiply, 2)])
def test_reduce_window_folds_each_window(reducer, init):
    rng = np.random.default_rng(0)
    scans = [[Span(5, low=4), Span()], [Span(), Span(6, high=5)], [Span(20, low=9, high=9), Span()]]
    for window in scans + [[random_span(rng), random_span(rng)] for _ in range(60)]:
        x = rng.normal(size=(5, 6))
        expected = np.full(window_counts(x.shape, window), init, float)
        for place in np.ndindex(expected.shape):
            for _, index in elements_under(place, window, x.shape):
                expected[place] = reducer(expected[place], x[index])
        np.testing.assert_allclose(reduce_window(x, reducer, init, window), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("select", "scatter"), [(np.greater_equal, np.add), (np.less, np.add), (lambda a, b: a > b, lambda a, b: a + b)]
)
def test_select_and_scatter_keeps_a_selection_while_select_holds(select, scatter):
    rng = np.random.default_rng(1)
    for _ in range(80):
        window = [Span(), random_span(rng, False), random_span(rng, False)]
        x = rng.choice([0, 1, 2, 3, rng.choice([4, np.nan, -np.inf])], (2, 5, 6))
        source = rng.normal(size=window_counts(x.shape, window))
        expected = np.zeros(x.shape)
        for place in np.ndindex(source.shape):
            chosen = None
            for _, index in elements_under(place, window, x.shape):
                chosen = chosen if chosen and select(x[chosen], x[index]) else index
            if chosen:
                expected[chosen] += source[place]
        np.testing.assert_allclose(select_and_scatter(x, source, 0, select, scatter, window), expected, atol=1e-12)


def test_dot_general_puts_batch_then_free_dimensions():
    rng = np.random.default_rng(2)
    a, b = rng.normal(size=(2, 3, 4, 5, 6)), rng.normal(size=(6, 7, 3, 2))
    actual = dot_general(a, b, ((0, 4), (3, 0)), ((1,), (2,)))
    np.testing.assert_allclose(actual, np.einsum("kbmnl,lpbk->bmnp", a, b))


@pytest.mark.parametrize(("dtype", "limit"), [(np.int8, 127), (np.int32, 1 << 20), (np.int64, 1 << 40)])
def test_integer_products_are_exact_and_wrap(dtype, limit):
    a, b = np.random.default_rng(3).integers(-limit, limit, (2, 50, 50)).astype(dtype)
    np.testing.assert_array_equal(matmul(a, b), a @ b)


@pytest.mark.parametrize(("left_side", "lower", "unit", "transpose"), list(product([False, True], repeat=4)))
def test_triangular_solve_reads_one_triangle(left_side, lower, unit, transpose):
    a, b = np.random.default_rng(4).normal(size=(2, 2, 5, 5))
    x = linalg.triangular_solve(a, b, left_side=left_side, lower=lower, unit_diagonal=unit, transpose=transpose)
    used = np.where(np.eye(5) * unit, 1, np.tril(a) if lower else np.triu(a))
    used = used.swapaxes(1, 2) if transpose else used
    np.testing.assert_allclose(used @ x if left_side else x @ used, b, atol=1e-8)


def test_only_the_matrix_that_is_not_positive_definite_gives_nan():
    with np.errstate(invalid="ignore"):
        factors = linalg.cholesky(np.array([[[4.0, 99], [2, 10]], [[1, 2], [2, 1]]]))
    np.testing.assert_allclose(factors[0], [[2, 0], [1, 3]])
    np.testing.assert_array_equal(factors[1], [[np.nan, 0], [np.nan, np.nan]])


def test_reflectors_multiply_to_q():
    a = np.random.default_rng(5).normal(size=(2, 5, 3, 2)).view(complex)[..., 0]
    packed, scales = linalg.householder_qr(a)
    np.testing.assert_allclose(linalg.householder_product(packed, scales) @ np.triu(packed[:, :3]), a)
