"""Few rows, extreme values, sizes that cannot fit, and the shortcut behind ``relevance_``."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.gaussian_process import kernels as sk
from sklearn.preprocessing import FunctionTransformer

from skbayes import FeatureGPRegressor
from skbayes._gp.solvers.base import Posterior
from skbayes.kernels import IntegratedWiener

X = np.random.default_rng(0).uniform(1, 6, size=(12, 3))
T, Y = X[:, :1], np.sin(X[:, 0])


@pytest.mark.parametrize("n_rows", [1, 2])
@pytest.mark.parametrize("solver", ["cholesky", "cg", "inducing", "fourier", "kalman", "neighbors"])
def test_few_rows_give_finite_error_bars(solver, n_rows):
    model = FeatureGPRegressor(solver=solver, solver_size=16, random_state=0).fit(T[:n_rows], Y[:n_rows])
    std = model.predict(T, return_std=True)[1]
    assert (np.isfinite(std) & (std > 0)).all()


@pytest.mark.parametrize(
    ("parameters", "x_unit", "y_unit", "message"),
    [
        ({"features": FunctionTransformer()}, 1e-170, 1, "output of features has a size"),
        ({"features": FunctionTransformer()}, 1e99, 1e-99, "too far apart"),
        ({"kernel": IntegratedWiener()}, 1e-99, 1e99, "too far apart"),
        ({"kernel": sk.RBF(1e-170)}, 1, 1, "length_scale of RBF must lie between"),
        ({"mean": 1e200}, 1, 1, "of mean has a size"),
    ],
)
def test_extremes_are_refused(parameters, x_unit, y_unit, message):
    with pytest.raises(ValueError, match=message):
        FeatureGPRegressor(**parameters).fit(x_unit * T, y_unit * Y)


def test_a_tiny_feature_beside_ordinary_ones_does_not_count():
    model = FeatureGPRegressor(features=FunctionTransformer())
    assert_allclose(
        model.fit(X * [1, 1e-170, 1], Y).noise_variance_, model.fit(X * [1, 0, 1], Y).noise_variance_
    )


def test_new_rows_may_be_tiny_but_not_huge():
    model = FeatureGPRegressor().fit(T, Y)
    assert_allclose(model.predict([[1e-170]], True), model.predict([[0]], True))
    with pytest.raises(ValueError, match="Column 0 of X"):
        model.predict([[1e200]])


def test_the_wiener_kernel_is_right_or_refuses():
    assert_allclose(IntegratedWiener(1e200)([[3e-170]]), 9e-110)
    with pytest.raises(ValueError, match="rescale"):
        IntegratedWiener().diag([[1e200]])


def test_sizes_that_cannot_fit_name_their_parameter():
    with pytest.raises(ValueError, match="n_samples"):
        FeatureGPRegressor().sample_prior(X, 10**12)
    many = np.arange(100_000.0)[:, None]
    with pytest.raises(ValueError, match="solver_size"):
        FeatureGPRegressor(solver="cg", solver_size=10_000).fit(many, many[:, 0])
    with pytest.raises(ValueError, match="return_cov"):
        FeatureGPRegressor().fit(T, X).predict(many[:29_000], return_cov=True)


@pytest.mark.parametrize(
    ("kernel", "solver", "wild"),
    [
        (sk.Matern([1.0, 2.0, 3.0], nu=0.3) + 1.0, "cholesky", -1e15),
        (sk.RationalQuadratic() * sk.ExpSineSquared(3.0, 40.0) + sk.DotProduct() ** 2, "cg", 1),
        (2.0 * sk.RBF(), "inducing", 1),
        (2.0 * sk.DotProduct(0, "fixed"), "cholesky", 1),
    ],
)
def test_updated_covariances_equal_fresh_predictions(kernel, solver, wild):
    rows = X.copy()
    rows[0, 1] = wild
    model = FeatureGPRegressor(kernel, noise_variance=1, optimizer=None, solver=solver).fit(rows, Y)
    (posterior,), donors = model._posteriors, rows[::-1]
    assert_allclose(
        posterior.swap_effects(rows, donors), Posterior.swap_effects(posterior, rows, donors), atol=1e-7
    )


def test_relevance_is_worked_out_once_for_each_fit():
    model = FeatureGPRegressor().fit(X, X[:, 0])
    stored = pickle.dumps(model)
    model.relevance_[:] = 0
    assert pickle.dumps(model) == stored
    model._posteriors[0].swap_effects = None
    assert model.relevance_.argmax() == 0
    assert model.fit(X, X[:, 2]).relevance_.argmax() == 2
