import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.interpolate import make_smoothing_spline
from sklearn import config_context
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, DotProduct, Matern

from skbayes import FeatureGPRegressor
from skbayes._gp.data import merge_rows
from skbayes._gp.exact import exact_evidence
from skbayes._gp.kernels.translate import translate
from skbayes._gp.prior import Prior
from skbayes._gp.solvers.kalman.algebra import lower_root, product, transpose
from skbayes._gp.solvers.kalman.solver import KalmanSolver
from skbayes.kernels import IntegratedWiener

KERNELS = {
    "matern12": Matern(0.7, nu=0.5),
    "matern32": 2.0 * Matern(0.7, nu=1.5),
    "matern52": 2.0 * Matern(30.0, nu=2.5),
    "wiener": IntegratedWiener(0.5, origin=-4.0),
    "wiener_within": IntegratedWiener(0.5, origin=1.0),
    "wiener_right": IntegratedWiener(0.1, origin=8.0),
    "line": DotProduct(0.0, "fixed"),
    "all": 0.5 * (DotProduct(2.0) + 3.0 * Matern(0.3, nu=0.5))
    + IntegratedWiener(0.2, origin=0.0)
    + Matern(2.0, nu=2.5)
    + ConstantKernel(0.4),
}
each_kernel = pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)
# Unsorted, beyond both ends and both origins, twice the same, and on a training row.
QUERIES = np.array([[2.2], [-9.0], [0.31], [12.0], [1.0], [-3.5], [0.31], [0.3100001], [0.5], [6.5], [-5.0]])


def series(n=150):
    rng = np.random.default_rng(0)
    t = rng.uniform(-3, 6, n)
    t[:6] = [0.5, 0.5, 0.5, 1.0, 1.0 + 1e-11, 1.0 + 1e-6]
    return t[:, None], np.sin(2 * t) + 0.2 * rng.normal(size=n), rng.uniform(0.5, 2, n)


def as_given(kernel, noise=0.04, solver="kalman"):
    return FeatureGPRegressor(kernel, noise_variance=noise, mean=0.0, optimizer=None, solver=solver)


def dense(kernel, noise):
    return GaussianProcessRegressor(kernel, alpha=noise, optimizer=None)


@each_kernel
def test_posterior_and_evidence_equal_scikit_learns(kernel):
    X, y, scale = series()
    model = pickle.loads(pickle.dumps(as_given(kernel).fit(X, y, noise_scale=scale)))
    truth = dense(kernel, 0.04 * scale**2).fit(X, y)
    mean, cov = truth.predict(QUERIES, return_cov=True)
    assert_allclose(model.predict(QUERIES), mean, atol=1e-8)
    assert_allclose(model.predict(QUERIES, return_cov=True, include_noise=False)[1], cov, atol=1e-8)
    assert_allclose(
        model.predict(QUERIES, return_std=True, include_noise=False)[1] ** 2, cov.diagonal(), atol=1e-8
    )
    assert_allclose(model.log_marginal_likelihood_value_, truth.log_marginal_likelihood_value_, atol=1e-7)


@each_kernel
def test_gradient_equals_the_dense_one(kernel):
    X, y, scale = series()
    data = merge_rows(X, y[:, None], np.ones(len(y)), scale)[0][0]
    prior = Prior(translate(kernel, X)[0], 0.05, 0.3)
    found = KalmanSolver(np.random.default_rng(0)).evidence(prior, data)
    assert_allclose(found.gradient, exact_evidence(prior, data).gradient, rtol=1e-6, atol=1e-6)
    assert np.linalg.eigvalsh(found.information).min() > -1e-8


@each_kernel
def test_draws_have_the_posterior_moments(kernel):
    X, y, _ = series(40)
    model = as_given(kernel).fit(X, y)
    mean, cov = dense(kernel, 0.04).fit(X, y).predict(QUERIES, return_cov=True)
    draws, std = model.sample_y(QUERIES, 10_000, random_state=0), np.sqrt(cov.diagonal() + 1e-12)
    assert_allclose((draws.mean(axis=1) - mean) / std, 0, atol=0.04)
    assert_allclose((np.cov(draws) - cov) / np.outer(std, std), 0, atol=0.05)
    assert_allclose(draws[2], draws[6], rtol=0)
    with config_context(working_memory=0.01):
        assert_allclose(model.sample_y(QUERIES, 50, random_state=0), draws[:, :50], atol=1e-12)


def test_leave_one_out_equals_refits():
    X, y, _ = series(30)
    mean, std = as_given(KERNELS["all"]).fit(X, y).predict_loo(X, y, return_std=True)
    for row in range(30):
        refit = dense(KERNELS["all"], 0.04).fit(np.delete(X, row, 0), np.delete(y, row))
        expected, latent = refit.predict(X[[row]], return_std=True)
        assert_allclose([mean[row], std[row]], [expected[0], np.hypot(latent[0], 0.2)], atol=1e-8)


@settings(derandomize=True, deadline=None, max_examples=15)
@given(
    st.lists(st.floats(-12, 3), min_size=1, max_size=60),
    st.sampled_from([0.5, 1.5, 2.5]),
    st.floats(-6, 1),
)
def test_exact_for_gaps_of_any_size(log_gaps, nu, log_noise):
    X = np.cumsum(10 ** np.array(log_gaps))[:, None]
    y, kernel, noise = np.sin(X[:, 0]), Matern(1.0, nu=nu), 10**log_noise
    model, truth = as_given(kernel, noise).fit(X, y), dense(kernel, noise).fit(X, y)
    mean, cov = truth.predict(X + 0.1, return_cov=True)
    assert_allclose(model.predict(X + 0.1), mean, atol=1e-6)
    assert_allclose(model.predict(X + 0.1, return_cov=True, include_noise=False)[1], cov, atol=1e-6)
    assert_allclose(model.log_marginal_likelihood_value_, truth.log_marginal_likelihood_value_, atol=1e-6)


def test_a_long_spline_equals_scipys_where_dense_algebra_has_no_digits_left():
    rng = np.random.default_rng(0)
    t = (np.arange(3000) + rng.uniform(0, 0.5, 3000)) * 2.0
    y = np.sin(t / 5) + 0.1 * rng.normal(size=len(t))
    model = as_given(IntegratedWiener(0.1, origin=-1e4) + 1e3 * DotProduct(), 0.01).fit(t[:, None], y)
    grid = np.linspace(t[0], t[-1], 999)
    mean, std = model.predict(grid[:, None], return_std=True, include_noise=False)
    assert_allclose(mean, make_smoothing_spline(t, y, lam=1.0)(grid), atol=1e-4)
    assert ((std > 0.05) & (std < 0.11)).all()


@pytest.mark.parametrize(
    "kernel", [1.0 * Matern(nu=1.5), IntegratedWiener(), 1.0 * Matern(nu=0.5) + DotProduct()]
)
def test_learning_reaches_the_dense_optimum(kernel):
    X, y, _ = series()
    found, best = (
        FeatureGPRegressor(kernel, solver=s, random_state=0).fit(X, y) for s in ("kalman", "cholesky")
    )
    assert found.log_marginal_likelihood_value_ > best.log_marginal_likelihood_value_ - 0.3


@pytest.mark.parametrize(
    ("kernel", "period", "noise"),
    [
        (None, 10_000, 1.5),
        (1.0 * Matern(nu=1.5), 40, 0.2),
        pytest.param(None, 40, 0.2, marks=pytest.mark.slow),
        pytest.param(IntegratedWiener(), 40, 0.2, marks=pytest.mark.slow),
        pytest.param(IntegratedWiener(), 10_000, 1.5, marks=pytest.mark.slow),
    ],
)
def test_fast_and_faint_signals_are_found_in_raw_units(kernel, period, noise):
    rng, steps = np.random.default_rng(0), np.arange(20_000.0)
    X, signal = (1.7e18 + 1e9 * steps)[:, None], np.sin(2 * np.pi * steps / period)
    model = FeatureGPRegressor(kernel).fit(X, 1e-9 * (signal + noise * rng.normal(size=len(X))))
    assert model.solver_ == "kalman"
    assert_allclose(np.sqrt(model.noise_variance_), 1e-9 * noise, rtol=0.04)
    assert np.std(1e9 * model.predict(X) - signal) < 0.1


@pytest.mark.parametrize("kernel", [None, 1.0 * Matern(nu=1.5)])
def test_white_noise_on_a_grid_is_not_taken_for_a_very_short_length(kernel):
    X, y = np.arange(2000.0)[:, None], np.random.default_rng(0).normal(size=2000)
    assert FeatureGPRegressor(kernel, solver="kalman").fit(X, y).noise_variance_ > 0.9


@pytest.mark.parametrize("kernel", [pytest.param(None, marks=pytest.mark.slow), 1.0 * Matern(nu=2.5)])
def test_a_small_ripple_on_a_large_swell_is_not_taken_for_noise(kernel):
    t = np.arange(10_000.0)
    y = np.sin(t / 4) + 10 * np.sin(t / 900) + 0.1 * np.random.default_rng(0).normal(size=len(t))
    assert FeatureGPRegressor(kernel).fit(1e6 * t[:, None], y).noise_variance_ < 0.02


@pytest.mark.slow
def test_two_terms_that_start_alike_find_their_own_scales():
    rng, t = np.random.default_rng(0), np.arange(4000.0)
    y = np.sin(t / 4) + 3 * np.sin(t / 300) + 0.1 * rng.normal(size=len(t))
    model = FeatureGPRegressor(1.0 * Matern(nu=1.5) + 1.0 * Matern(nu=1.5)).fit(t[:, None], y)
    short, long = sorted([model.kernel_.k1.k2.length_scale, model.kernel_.k2.k2.length_scale])
    assert short < 30 and long > 300


@pytest.mark.parametrize("kernel", [RBF(), Matern(nu=1.0), Matern() * Matern()])
def test_other_kernels_are_refused_with_the_solvers_that_fit(kernel):
    X, y, _ = series(10)
    with pytest.raises(ValueError, match=r"solver='kalman' needs .*cholesky"):
        as_given(kernel).fit(X, y)


def test_a_trend_that_drowns_the_noise_in_rounding_is_refused():
    X, y, _ = series()
    with pytest.raises(ValueError, match="noise"):
        as_given(Matern() + DotProduct()).fit(X + 1.7e9, y)


def test_a_state_too_large_for_memory_is_refused():
    kernel, t = sum((Matern(2.0 + i, nu=2.5) for i in range(20)), 1.0 * Matern()), np.arange(100_000.0)
    with pytest.raises(ValueError, match="Use fewer terms"):
        FeatureGPRegressor(kernel).fit(t[:, None], np.sin(t))


def test_root_of_singular_covariances():
    factors = np.random.default_rng(0).normal(size=(4, 2, 200)) * np.array([1, 0, 1e-8, 1e8])[:, None, None]
    cov = product(factors, transpose(factors))
    root, scale = lower_root(cov), np.sqrt(np.einsum("iin->in", cov)) + 1e-30
    assert_allclose((product(root, transpose(root)) - cov) / scale / scale[:, None], 0, atol=1e-6)
