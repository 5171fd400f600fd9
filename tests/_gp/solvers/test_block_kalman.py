"""The Kalman filter over blocks of rows, against dense algebra."""

import pickle

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, DotProduct, Matern

from skbayes import FeatureGPRegressor
from skbayes._gp.data import merge_rows
from skbayes._gp.exact import exact_evidence
from skbayes._gp.kernels.translate import translate
from skbayes._gp.prior import Prior
from skbayes._gp.solvers.kalman.solver import KalmanSolver
from skbayes.kernels import IntegratedWiener, OnColumns, Seasonal, Trend

TREND = Trend(
    level=2, slope=0.3, level_drift=0.2, slope_drift=0.05, deviation=0.4, memory=3, step=0.5, origin=1
)
SEASON = Seasonal(1.3, amplitude=0.8, smoothness=1.5, memory=4, n_harmonics=3)
OTHER = Seasonal(4.0, amplitude=0.5, smoothness=0.7, memory=50, n_harmonics=5)
KERNELS = {
    "row_by_row": OnColumns(TREND, 0) + Matern(0.4, nu=1.5),
    "seasons": TREND + SEASON + OTHER,
    "with_markov": SEASON
    + 0.5 * Matern(0.7, nu=2.5)
    + IntegratedWiener(0.1, origin=2.0)
    + DotProduct(0.0, "fixed"),
    "only_weights": Trend(level=2, slope=0.3, level_drift=0, slope_drift=0, deviation=0, step=1, origin=1)
    + Seasonal(1.3, amplitude=0.8, smoothness=1.5, memory=1e14, n_harmonics=3),
    "time_last": OnColumns(TREND + SEASON, 2) + OnColumns(0.3 * DotProduct(0.5), [0, 1]),
}
each_kernel = pytest.mark.parametrize("name", KERNELS)


def rows(name, n, seed=0):
    """Return uneven times, some of them equal, after two more columns if the kernel needs them."""
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.normal(size=(n, 2)), rng.uniform(-4, 9, n).round(2)])
    return X if name == "time_last" else X[:, 2:], np.sin(5 * X[:, 2]) + 0.2 * rng.normal(size=n)


def as_given(kernel, solver="kalman"):
    return FeatureGPRegressor(kernel, noise_variance=0.04, mean=0.0, optimizer=None, solver=solver)


@each_kernel
def test_posterior_and_evidence_equal_scikit_learns(name):
    X, y = rows(name, 450)
    scale = np.random.default_rng(1).uniform(0.5, 2, len(y))
    queries = np.vstack([1.5 * rows(name, 30, seed=2)[0], X[:3]])  # beyond both ends, and on training rows
    model = pickle.loads(pickle.dumps(as_given(KERNELS[name]).fit(X, y, noise_scale=scale)))
    truth = GaussianProcessRegressor(KERNELS[name], alpha=0.04 * scale**2, optimizer=None).fit(X, y)
    mean, cov = truth.predict(queries, return_cov=True)
    assert_allclose(
        model.predict(queries, True, include_noise=False), [mean, cov.diagonal() ** 0.5], atol=1e-7
    )
    assert_allclose(model.predict(queries, return_cov=True, include_noise=False)[1], cov, atol=1e-7)
    assert_allclose(model.log_marginal_likelihood_value_, truth.log_marginal_likelihood_value_, atol=1e-6)


@each_kernel
def test_gradient_and_information_equal_the_dense_ones(name):
    X, y = rows(name, 450)
    data = merge_rows(X, y[:, None], np.ones(len(y)), np.ones(len(y)))[0][0]
    prior = Prior(translate(KERNELS[name], X)[0], 0.05, 0.3)
    found, dense = KalmanSolver(np.random.default_rng(0)).evidence(prior, data), exact_evidence(prior, data)
    assert_allclose(found.gradient, dense.gradient, rtol=1e-6, atol=1e-6)
    if name != "row_by_row":
        assert_allclose(found.information, dense.information, rtol=1e-6, atol=1e-6)


@each_kernel
def test_components_and_leave_one_out_equal_choleskys(name):
    X, y = rows(name, 400)
    queries = 1.5 * rows(name, 30, seed=2)[0]
    model, dense = (as_given(KERNELS[name], solver).fit(X, y) for solver in ("kalman", "cholesky"))
    assert_allclose(model.predict_loo(X, y, True), dense.predict_loo(X, y, True), atol=1e-7)
    for found, expected in zip(*(m.predict_components(queries, True) for m in (model, dense)), strict=True):
        assert list(found) == list(expected)
        assert_allclose(list(found.values()), list(expected.values()), atol=1e-7)


@settings(derandomize=True, deadline=None, max_examples=12, phases=[Phase.generate])
@given(st.sampled_from([1, 2, 48, 49, 145]), st.floats(-9, 2), st.integers(0, 99))
def test_exact_for_any_number_of_rows_and_gaps_of_any_size(n, least_log_gap, seed):
    X = np.cumsum(10 ** np.random.default_rng(seed).uniform(least_log_gap, 2, n))[:, None]
    y, kernel = np.sin(X[:, 0]), SEASON + Matern(3.0, nu=1.5)
    truth = GaussianProcessRegressor(kernel, alpha=0.04, optimizer=None).fit(X, y)
    found = as_given(kernel).fit(X, y).predict(X + 0.1, return_std=True, include_noise=False)
    assert_allclose(found, truth.predict(X + 0.1, return_std=True), atol=1e-6)


@pytest.mark.parametrize(
    "kernel",
    [OnColumns(SEASON, 2) + OnColumns(RBF(), 0), OnColumns(SEASON, 2) + OnColumns(TREND, 0)],
    ids=["not Markov", "two times"],
)
def test_other_kernels_are_refused_with_the_solvers_that_fit(kernel):
    with pytest.raises(ValueError, match=r"solver='kalman' needs .*cholesky"):
        as_given(kernel).fit(*rows("time_last", 10))


@pytest.mark.parametrize("name", ["seasons", "time_last"])
def test_new_rows_after_among_and_before_the_old_give_the_dense_posterior(name):
    X, y = rows(name, 404)
    X[400:, -1] = [9.5, 3.001, -5.0, 9.5]
    model, queries = as_given(KERNELS[name]).fit(X[:400], y[:400]), 1.5 * rows(name, 20, seed=2)[0]
    for end in range(401, 405):
        model.partial_fit(X[end - 1 : end], y[end - 1 : end])
        truth = as_given(KERNELS[name], "cholesky").fit(X[:end], y[:end])
        assert_allclose(model.predict(queries, True), truth.predict(queries, True), atol=1e-7)
        assert_allclose(model.log_marginal_likelihood_value_, truth.log_marginal_likelihood_value_)
