import ml_dtypes
import numpy as np
import pytest

from lazyir.numerics.elements import close, has_nan, norm, outside, sizes_of, spread
from lazyir.numerics.sensitivity import in_single_range

SIDE = 600


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
@pytest.mark.parametrize("place", [0, 1, 12_345, SIDE * SIDE - 1])
def test_one_wrong_element_is_seen_wherever_it_is(place, dtype):
    expected = np.random.default_rng(0).random((SIDE, SIDE), np.float32).astype(dtype).T
    actual = expected.copy()
    assert close(actual, expected, 1e-6)
    actual.flat[place] += 0.25
    assert not close(actual, expected, 1e-6) and not close(actual, expected, 0)
    assert outside(actual, expected, 1e-6).tolist() == [place]


def test_one_memory_in_two_arrangements_is_not_the_same():
    values = np.random.default_rng(0).random((SIDE, SIDE), np.float32)
    values[0, 0] = np.nan
    assert has_nan(values) and not has_nan(values[1:])
    assert close(values, values[:], 0) and close(values, values.copy(), 0)
    assert not close(values, values.T, 1e-6)
    assert not close(values, values.view(np.int32), 1e-6)


@pytest.mark.parametrize("mask", [-1e4, -3e38, -np.inf])
def test_a_mask_is_no_measure_of_size(mask):
    values = np.array([3, 4] + [mask] * 10, np.float32)
    assert (norm(values), sizes_of(values).large, spread(values, values * np.float32(0.5))) == (5, 3, 2)


def test_values_that_are_all_very_low_are_no_mask():
    assert norm(np.array([-3e4, -4e4], np.float32)) == pytest.approx(5e4)


@pytest.mark.parametrize("size", [1, 100_000])
@pytest.mark.parametrize(("value", "kept"), [(1e39, np.inf), (-1e39, -np.inf), (1e-50, 0), (1e-40, 1e-40), (0.1, 0.1)])
def test_the_finer_run_has_the_digits_of_float64_and_the_range_of_float32(size, value, kept):
    values = np.full(size, 1 / 3)
    values[size // 2] = value
    with np.errstate(all="ignore"):
        bounded = in_single_range(values)
    values[size // 2] = kept
    assert bounded.dtype == np.float64 and np.array_equal(bounded, values)
