"""The default kernel of raw tables, against dense one-hot columns and finite differences."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.gaussian_process import kernels as sk

from skbayes._gp.data import merge_rows
from skbayes._gp.kernels.base import swap_columns
from skbayes._gp.kernels.embedding import LOGARITHM, RAMPS, column_spreads, embed
from skbayes._gp.kernels.table import EmbeddedMatern
from skbayes._gp.local import NeighborIndex
from skbayes._gp.model.model import Model
from skbayes._gp.settings import Settings

IS_CODE = np.array([False, True, False, True, False])


def rows(n=60, seed=0):
    rng = np.random.default_rng(seed)
    columns = [rng.normal(size=n), rng.integers(30, size=n), rng.lognormal(5, 2, n), rng.integers(3, size=n)]
    return np.column_stack([*columns, rng.integers(2, size=n)])


def kernel_of(X, nu=2.5, all_views=True):
    spreads = np.where(IS_CODE, 0.5, column_spreads(X))
    embedding = embed(X, spreads, IS_CODE, np.full(5, all_views))
    n_views = len(embedding.columns)
    lengths = spreads[embedding.columns] * np.random.default_rng(1).uniform(2, 6, n_views)
    return EmbeddedMatern(lengths, nu, embedding, np.arange(n_views), np.ones(n_views))


@pytest.mark.parametrize("nu", [0.5, 1.5, 2.5, np.inf])
def test_codes_equal_one_hot_columns_with_one_length_scale(nu):
    A, B = rows(), rows(seed=1)
    kernel = kernel_of(A, nu, all_views=False)

    def dense(X):
        blocks = [
            (x[:, None] == np.arange(30)) / np.sqrt(2) if is_code else x[:, None]
            for x, is_code in zip(X.T, IS_CODE, strict=True)
        ]
        return np.hstack([block / length for block, length in zip(blocks, kernel.length_scale, strict=True)])

    expected = sk.Matern(1.0, nu=nu)(dense(A), dense(B))
    assert_allclose(kernel(A, B), expected, atol=1e-7)
    assert_allclose(kernel(B[:3], A), expected.T[:3], atol=1e-7)
    assert_allclose(kernel(A.reshape(2, 30, 5), B.reshape(2, 30, 5))[1], expected[30:, 30:], atol=1e-7)


def test_an_unseen_level_lies_farther_from_every_known_one_than_they_do_from_each_other():
    X = np.tile(rows()[0], (5, 1))
    X[:, 3] = [0, 1, 2, -1, -2]
    K = kernel_of(rows())(X, X)
    assert_allclose(K.diagonal(), 1)
    assert_allclose(K[3:, :3], K[3, 0])
    assert K[3, 4] < K[3, 0] < K[0, 1]
    assert_allclose(kernel_of(rows())(X[:3], X), K[:3])


def test_only_the_skewed_column_gets_a_logarithm_and_only_graded_ones_get_ramps():
    embedding = kernel_of(rows(500)).embedding
    assert embedding.columns[embedding.kinds == LOGARITHM].tolist() == [2]
    assert embedding.columns[embedding.kinds == RAMPS].tolist() == [0, 2]


@pytest.mark.parametrize("weight_rows", [1, 7])
def test_the_pullback_matches_finite_differences(weight_rows):
    X = rows()
    kernel, A = kernel_of(X), rows(7, seed=2)
    W = np.random.default_rng(0).normal(size=(weight_rows, len(X)))
    changes = [
        kernel.with_theta(kernel.theta + step)(A, X) - kernel.with_theta(kernel.theta - step)(A, X)
        for step in 1e-5 * np.eye(len(kernel.theta))
    ]
    assert_allclose(kernel.differentiate(A, X)[1](W), (W * changes).sum(axis=2).T / 2e-5, atol=1e-7)


def test_slopes_match_finite_differences_also_on_the_knots():
    X = rows()
    kernel, B = kernel_of(X), rows(seed=3)
    V = np.tile([1.0, 0, 20, 0, 0], (len(X), 1))
    above, below = X + 1e-6 * V, X - 1e-6 * V
    assert_allclose(kernel.slope(X, V, B), (kernel(above, B) - kernel(below, B)) / 2e-6, atol=1e-4)
    X = rows(5, seed=4)
    variance = (2 - 2 * kernel(X + 1e-4 * V[:5], X - 1e-4 * V[:5]).diagonal()) / 4e-8
    assert_allclose(kernel.slope_variance(X, V[:5]), variance, rtol=1e-2)


def test_swapped_columns_match_the_plain_kernel():
    X, A, donors = rows(), rows(9, seed=1), rows(9, seed=2)
    kernel = kernel_of(X)
    assert_allclose(list(kernel.swapped(A, donors, X)), [kernel(S, X) for S in swap_columns(A, donors)])


def test_neighbours_are_the_most_correlated_rows():
    X = rows(2000)
    kernel = kernel_of(X)
    kernel = kernel.with_theta(kernel.theta - 2 * (np.arange(len(kernel.theta)) == 1))  # the 30 levels matter
    found, best = NeighborIndex(kernel, X).query(X[:50], 50), np.argsort(-kernel(X[:50], X))[:, :10]
    assert np.mean([np.isin(wanted, got) for wanted, got in zip(best, found, strict=True)]) > 0.95


def default_model(X):
    (data,), _ = merge_rows(X, X[:, :1], np.ones(len(X)), np.ones(len(X)))
    settings = Settings(None, True, False, None, "auto", None, 1, np.random.default_rng(0), print)
    return Model.build(settings, data, None, 0.0)


def test_a_table_kernel_equals_its_copies_and_no_other():
    models = [default_model(rows(seed=seed)) for seed in (0, 1)]
    kernel, other = (model.to_sklearn(model.space.typical.kernel).k2 for model in models)
    assert kernel == pickle.loads(pickle.dumps(kernel)) == clone(kernel)
    assert kernel != kernel.clone_with_theta(kernel.theta + 1)
    assert kernel != other.clone_with_theta(kernel.theta)


def test_the_scikit_learn_form_is_the_same_kernel_with_one_length_per_column():
    X = rows()[:, [0, 2, 4]]
    model = default_model(X)
    fast = model.space.typical.kernel
    public = clone(model.to_sklearn(fast))
    assert public.k2.length_scale.shape == (3,)
    K, gradient = public(X, eval_gradient=True)
    assert_allclose(K, fast(X, X))
    moved = public.clone_with_theta(public.theta + 1e-6 * np.eye(4)[2])
    assert_allclose(gradient[..., 2], (moved(X) - K) / 1e-6, atol=1e-4)
