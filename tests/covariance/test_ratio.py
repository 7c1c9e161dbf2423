import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cwmix.covariance.ratio import truncate


def loss(fitted, values, weights):
    return (weights * (np.log(fitted) + values / fitted)).sum(-1)


@pytest.mark.parametrize(
    ("values", "weights", "ratio", "expected"),
    [
        ([1, 9], [3, 1], 4, [1.3125, 5.25]),
        ([1, 4, 2, 40], [30, 30, 10, 10], 5, [2.6, 4, 2.6, 13]),
        ([1, 2, 9], [2, 1, 1], 1, [3.25] * 3),
        ([0, 8], [1, 1], 4, [1, 4]),
        ([1, 9, 1e6, np.nan], [3, 1, 0, 0], 4, [1.3125, 5.25, 5.25, 1.3125]),
        ([1e-150, 1e150], [1, 1], 10, [5e148, 5e149]),
    ],
)
def test_worked_examples(values, weights, ratio, expected):
    assert_allclose(truncate(np.array(values, float), np.array(weights, float), ratio), expected)


@pytest.mark.parametrize("n", [2, 3, 7, 20])
@pytest.mark.parametrize("ratio", [1.0, 1.5, 12.0, 1e3])
def test_no_floor_on_a_fine_grid_does_better(n, ratio):
    rng = np.random.default_rng(n)
    values = np.exp(rng.normal(0, 2, (30, n)).round()) * (rng.random((30, n)) > 0.1)
    weights = rng.random((30, n)) * (rng.random((30, n)) > 0.15)
    values[:, 0], weights[:, 0] = 1.0, 0.5
    fitted = truncate(values, weights, ratio)
    floors = np.geomspace(1e-6, 1e4, 2000)[:, None, None]
    brute = loss(np.clip(values, floors, floors * ratio), values, weights).min(0)
    assert (fitted.max(1) <= fitted.min(1) * ratio * (1 + 1e-14)).all()
    assert (loss(fitted, values, weights) <= brute + 1e-12).all()


def test_rows_within_the_bound_are_untouched():
    values = np.array([[1.0, 3.0], [1.0, 9.0]])
    assert truncate(values, np.ones(2), 9.0) is values
    assert truncate(values, np.ones(2), np.inf) is values
    assert_array_equal(truncate(values, np.ones(2), 4.0)[0], values[0])


@pytest.mark.parametrize("bad", [[0.0, 0.0], [np.nan, 1.0], [np.inf, 1.0]])
def test_a_bad_row_fails_alone(bad):
    fitted = truncate(np.array([[bad, [1.0, 9.0]]]), np.array([3.0, 1.0]), 4.0)
    assert np.isnan(fitted[0, 0]).all()
    assert_allclose(fitted[0, 1], [1.3125, 5.25])
