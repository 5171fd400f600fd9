"""The centre and spread of columns, and the check of their size."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skbayes._utils.extremes import check_magnitude
from skbayes._utils.scaling import center_and_spread, column_moments

RNG = np.random.default_rng(0)
X, COUNTS = RNG.normal(3, 2, (30, 4)), RNG.integers(0, 4, 30)


@pytest.mark.parametrize("unit", [1e-300, 1, 1e300])
def test_weights_count_as_repeated_rows_in_any_unit(unit):
    center, spread = center_and_spread(unit * X, COUNTS)
    repeated = X.repeat(COUNTS, axis=0)
    assert_allclose([center / unit, spread / unit], [repeated.mean(axis=0), repeated.std(axis=0)])


def test_a_constant_column_has_no_spread_but_a_small_one_is_kept():
    center, spread = center_and_spread(np.array([[0.1, 0.3, 0, 1e12], [0.1, 0.1 + 0.2, 0, 1e12 + 1]] * 7))
    assert center[0] == 0.1
    assert_array_equal(spread, [0, 0, 0, 0.5])


def test_sparse_columns_keep_their_digits_beside_a_large_mean():
    table = np.column_stack([1e9 + X[:, 0], X[:, 1] * (X[:, 2] > 4)])
    mean, scatter = column_moments(sparse.csr_array(table), np.ones(30))
    assert_allclose([mean, scatter / 30], [table.mean(axis=0), table.var(axis=0)])


@pytest.mark.parametrize("size", [-1e101, 1e-101])
def test_the_column_of_an_extreme_size_is_named(size):
    with pytest.raises(ValueError, match="Column 2 of X"):
        check_magnitude(np.array([[0, 1, size], [0, 1e-200, 0]]), "X")
