"""The verdict on one call, with NumPy functions for the two sides."""

import ml_dtypes
import numpy as np
import pytest

from lazyir.numerics.calls import judge
from lazyir.numerics.elements import epsilon_of
from lazyir.numerics.sensitivity import RUNS, perturbed

BF16 = ml_dtypes.bfloat16
X = np.random.default_rng(0).standard_normal(400).astype(np.float32)
types = pytest.mark.parametrize("dtype", [np.float32, BF16])


class Sides:
    def __init__(self, device, eager, x, has_graph):
        self.device, self.reference, self.x, self.has_graph = device, eager, x.astype(np.float64), has_graph

    def eager(self, where):
        return self.reference(self.x)[where]

    def eager_perturbed(self, where, amplitude):
        generator = np.random.default_rng(0)
        return (self.reference(perturbed(self.x, amplitude, generator))[where] for _ in range(RUNS))

    def graph(self, where):
        return self.device(self.x)[where] if self.has_graph else None

    def graph_perturbed(self, where):
        return iter(())


def verdict(device, eager, x, has_graph=True):
    """The device rounds after each op, and eager only once."""
    with np.errstate(all="ignore"):
        actual = device(x)
        expected = eager(x.astype(np.float64)).astype(actual.dtype)
        return judge(actual, expected, epsilon_of(x), [x], Sides(device, eager, x, has_graph)).verdict


def number(value, x):
    return x.dtype.type(value)


@types
def test_a_sum_that_cancels_is_rounding(dtype):
    def centred(x):
        return (x + x[::-1]) - x[::-1] * number(2, x)

    assert verdict(centred, lambda x: x - x[::-1], (X + 50).astype(dtype)) == "same"


@types
def test_a_wrong_formula_is_different(dtype):
    assert verdict(lambda x: np.tanh(x) * number(1.25, x), np.tanh, X.astype(dtype)) == "different"


@types
def test_a_result_that_is_wiped_out_is_imprecise_in_every_type(dtype):
    assert verdict(lambda x: (x + number(1e8, x)) - number(1e8, x), np.positive, X.astype(dtype)) == "imprecise"


def test_a_loss_in_small_elements_alone_is_slight():
    x = np.concatenate([X, X / 1000]).astype(BF16)
    assert verdict(lambda x: (x + number(1, x)) - number(1, x), np.positive, x) == "slightly-imprecise"


@pytest.mark.parametrize("huge", [-1e4, 1e8])
@pytest.mark.parametrize("count", [1, 300])
def test_huge_elements_excuse_no_other(huge, count):
    x = X.copy()
    x[:count] = huge
    assert verdict(lambda x: np.where(abs(x) < 9, x * number(1.2, x), x), np.positive, x) == "different"


def test_an_overflow_that_eager_avoids_is_imprecise():
    assert verdict(lambda x: np.sqrt(x * x), np.abs, np.array([1e30, 1], np.float32)) == "imprecise"


@pytest.mark.parametrize(("factor", "expected"), [(1.02, "different"), (1.0002, "undecided"), (1.000001, "same")])
def test_without_a_graph_a_slight_difference_is_undecided(factor, expected):
    assert verdict(lambda x: x * number(factor, x), np.positive, X, has_graph=False) == expected


def test_an_integer_that_rounding_tips_excuses_no_other():
    def floor(x):
        return np.floor(x + number(1, x)).astype(int)

    x = np.array([1 - 2.0**-24, 0.5], np.float32)
    assert verdict(floor, floor, x) == "same"
    assert verdict(lambda x: floor(x) + np.array([0, 1]), floor, x) == "different"
