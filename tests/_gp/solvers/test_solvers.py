"""One suite that holds every solver against Cholesky, inside the data and beyond it."""

import functools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.gaussian_process import kernels as sk
from threadpoolctl import threadpool_info, threadpool_limits

from skbayes import FeatureGPRegressor
from skbayes._gp.solvers import choose, neighbors
from skbayes._gp.solvers.choose import SOLVERS

# The largest error of the mean and of the standard deviation, in exact posterior standard deviations of the
# noise-free function, by solver_size. doc/solvers.rst has the same table.
TOLERANCES = {
    "kalman": {None: 1e-6},
    "cg": {None: 0.02},
    "inducing": {64: 1.0, 256: 0.05, 512: 0.002},
    "fourier": {128: 1.5, 512: 1.0, 2048: 0.4},
    "neighbors": {25: 2.0, 100: 0.6, 400: 0.05},
}
CASES = [(solver, d) for solver in TOLERANCES for d in (1, 2) if (solver, d) != ("kalman", 2)]
every_case = pytest.mark.parametrize(("solver", "n_columns"), CASES)
every_solver = pytest.mark.parametrize("solver", SOLVERS)


@functools.cache
def problem(n_columns):
    """Return unsorted rows with repeats and unequal noise, and test rows inside, near and far outside."""
    rng = np.random.default_rng(n_columns)
    width = [40, 5][n_columns - 1]
    X = rng.uniform(0, width, size=(800, n_columns))
    X[-50:] = X[:50]
    scales = rng.uniform(0.7, 1.5, 800)
    y = 5 + np.sin(X.sum(axis=1)) + 0.3 * scales * rng.normal(size=800)
    outside = np.outer(
        [-100, -3, -1, -0.3, width + 0.3, width + 1, width + 3, width + 100], np.ones(n_columns)
    )
    return X, y, scales, np.vstack([rng.uniform(0, width, size=(30, n_columns)), X[:2], outside])


@functools.cache
def fitted(solver, n_columns, size="largest"):
    if size == "largest":
        return fitted(solver, n_columns, list(TOLERANCES.get(solver, [None]))[-1])
    X, y, scales, _ = problem(n_columns)
    kernel = 2.0 * sk.Matern([1.5, 2.5][:n_columns], nu=2.5)
    model = FeatureGPRegressor(
        kernel, noise_variance=0.09, mean=4.0, optimizer=None, solver=solver, solver_size=size, random_state=0
    )
    return model.fit(X, y, noise_scale=scales)


def tightest(solver):
    return min(TOLERANCES[solver].values())


def error(model, n_columns):
    rows = problem(n_columns)[3]
    exact = np.array(fitted("cholesky", n_columns).predict(rows, return_std=True, include_noise=False))
    return (abs(model.predict(rows, return_std=True, include_noise=False) - exact) / exact[1]).max()


def test_no_solver_escapes_the_suite():
    assert set(SOLVERS) == {"cholesky", *TOLERANCES}


@every_case
def test_marginals_are_within_a_tolerance_that_shrinks_with_the_size(solver, n_columns):
    errors = [error(fitted(solver, n_columns, size), n_columns) for size in TOLERANCES[solver]]
    assert all(np.less(errors, list(TOLERANCES[solver].values()))), errors
    assert errors == sorted(errors, reverse=True)


@every_case
def test_the_prior_returns_far_from_the_data_even_at_the_smallest_size(solver, n_columns):
    model = fitted(solver, n_columns, next(iter(TOLERANCES[solver])))
    mean, std = model.predict(problem(n_columns)[3][[-8, -1]], return_std=True, include_noise=False)
    assert_allclose(mean, 4.0)
    assert_allclose(std**2, 2.0)


@every_case
def test_covariance_is_close_semidefinite_and_has_the_variances_on_its_diagonal(solver, n_columns):
    model, rows = fitted(solver, n_columns), problem(n_columns)[3]
    mean, cov = model.predict(rows, return_cov=True, include_noise=False)
    exact = fitted("cholesky", n_columns).predict(rows, return_cov=True, include_noise=False)[1]
    scale = np.sqrt(np.outer(exact.diagonal(), exact.diagonal()))
    assert abs((cov - exact) / scale).max() < 2 * tightest(solver)
    assert np.linalg.eigvalsh(cov / scale).min() > -1e-8
    assert_allclose(
        model.predict(rows, return_std=True, include_noise=False), [mean, cov.diagonal() ** 0.5], rtol=1e-6
    )
    assert_allclose(model.predict(rows), mean)


@every_solver
def test_draws_have_the_predicted_mean_and_covariance(solver):
    model, rows = fitted(solver, 1), np.array([[-1.0], [10.0], [10.3], [10.3], [41.0], [42.0]])
    mean, cov = model.predict(rows, return_cov=True, include_noise=False)
    std = np.sqrt(cov.diagonal())
    draws = (model.sample_y(rows, 4000, random_state=0) - mean[:, None]) / std[:, None]
    assert_allclose(draws.mean(axis=1), 0, atol=0.07)
    assert_allclose(np.cov(draws), cov / np.outer(std, std), atol=0.1)


@every_case
def test_evidence_is_close(solver, n_columns):
    allowed = {"kalman": 1e-6, "inducing": 0.5}.get(solver, 10)
    exact = fitted("cholesky", n_columns).log_marginal_likelihood_value_
    assert fitted(solver, n_columns).log_marginal_likelihood_value_ == pytest.approx(exact, abs=allowed)


@pytest.mark.parametrize("solver", TOLERANCES)
def test_leave_one_out_is_close(solver):
    X, y = problem(1)[:2]
    model = fitted(solver, 1, 100 if solver == "neighbors" else "largest")
    exact = np.array(fitted("cholesky", 1).predict_loo(X, y, return_std=True))
    assert (abs(model.predict_loo(X, y, return_std=True) - exact) / exact[1]).max() < tightest(solver)


@every_solver
def test_pickles_threads_and_small_blocks_change_nothing(solver):
    model, rows = fitted(solver, 1, next(iter(TOLERANCES.get(solver, [None])))), problem(1)[3]
    expected = model.predict(rows, return_std=True)
    with config_context(working_memory=0.5), threadpool_limits(2):
        before = threadpool_info()
        found = pickle.loads(pickle.dumps(model)).predict(rows, return_std=True)
        assert threadpool_info() == before
    assert_allclose(found, expected, rtol=0.01 if solver == "cg" else 1e-9)


@pytest.mark.parametrize(
    "solver", [pytest.param(name, marks=[pytest.mark.slow] * (name == "cg")) for name in SOLVERS]
)
def test_learning_on_raw_units_finds_the_noise_and_covers(solver):
    rng = np.random.default_rng(0)
    t = rng.uniform(0, 30, 1550)
    X, y = 1.7e9 + 3600 * t[:, None], 1e-9 * (7 + np.sin(t) + 0.2 * rng.normal(size=1550))
    size = {"neighbors": 50, "inducing": 64, "fourier": 256}.get(solver)
    model = FeatureGPRegressor(solver=solver, solver_size=size, random_state=0).fit(X[:550], y[:550])
    lower, upper = model.predict_interval(X[550:]).T
    assert model.solver_ == solver
    assert np.sqrt(model.noise_variance_) == pytest.approx(0.2e-9, rel=0.1, abs=0)
    assert model.score(X[550:], y[550:]) > 0.91
    assert 0.92 < np.mean((lower < y[550:]) & (y[550:] < upper)) < 0.98


@every_solver
@pytest.mark.parametrize(
    ("X", "y"),
    [
        ([[1.0]], [2.0]),
        ([[0.0], [1.0]], [2.0, 3.0]),
        ([[1.0]] * 3, [-1.0, 0.0, 1.0]),
        (np.arange(9.0)[:, None], [2.0] * 9),
    ],
    ids=["one row", "two rows", "one input", "constant target"],
)
def test_degenerate_data(solver, X, y):
    model = FeatureGPRegressor(solver=solver, solver_size=32, random_state=0).fit(X, y)
    mean, std = model.predict(X, return_std=True)
    assert_allclose(mean.mean(), np.mean(y), atol=0.1)
    assert (std > 0).all() and (std < 3).all()
    assert np.isfinite(model.predict_loo(X, y, return_std=True)).all()


@pytest.mark.parametrize(
    ("solver", "kernel"),
    [("kalman", sk.RBF()), ("fourier", sk.RBF() + sk.DotProduct()), ("neighbors", sk.ExpSineSquared())],
)
def test_a_solver_that_cannot_handle_the_kernel_names_those_that_can(solver, kernel):
    with pytest.raises(ValueError, match=f"solver='{solver}' needs.*'cholesky', 'cg', 'inducing'"):
        FeatureGPRegressor(kernel, solver=solver).fit(*problem(1)[:2])


def test_neighbors_follow_noise_that_varies_and_forget_it_far_away():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 6, size=(1500, 2))
    y = np.sin(X[:, 1]) + np.where(X[:, 0] < 3, 0.05, 0.5) * rng.normal(size=1500)
    model = FeatureGPRegressor(solver="neighbors", solver_size=50, random_state=0, likelihood="gaussian")
    model.fit(X, y)
    std = model.predict(np.vstack([X[:300], [1e4, 1e4]]), return_std=True)[1]
    assert np.median(std[:300][X[:300, 0] > 4]) == pytest.approx(0.5, rel=0.25)
    assert np.median(std[:300][X[:300, 0] < 2]) < 0.15
    assert std[-1] ** 2 == pytest.approx(model.kernel_.k1.constant_value + model.noise_variance_)


def test_intervals_allow_for_what_too_few_waves_miss():
    X = np.random.default_rng(0).uniform(0, 6, size=(1000, 2))
    y = np.sin(2 * X[:, 0]) + np.cos(X[:, 1])
    model = FeatureGPRegressor(
        500.0 * sk.Matern([10, 25], nu=2.5), optimizer=None, solver="fourier", solver_size=128, random_state=0
    ).fit(X[:600], y[:600])
    mean, cov = model.predict(X[600:], return_cov=True)
    assert_allclose(model.predict(X[600:], return_std=True)[1] ** 2, cov.diagonal())
    assert 0.85 < np.mean(abs(y[600:] - mean) < 1.96 * cov.diagonal() ** 0.5) < 0.995


class TestAuto:
    @pytest.fixture
    def low_limits(self, monkeypatch):
        monkeypatch.setattr(choose, "MAX_EXACT_ROWS", 1200)
        monkeypatch.setattr(choose.CholeskySolver, "max_whole_rows", 1000)
        monkeypatch.setattr(neighbors, "SIZES", (25, 50, 100))

    @pytest.mark.parametrize(
        ("n_rows", "n_columns", "kernel", "expected"),
        [
            (200, 1, None, "cholesky"),
            (1200, 1, None, "kalman"),
            (1200, 1, 1.0 * sk.RBF(), "cholesky"),
            (1300, 2, 1.0 * sk.DotProduct(), "inducing"),
        ],
    )
    def test_choice_by_size_and_kernel(self, low_limits, n_rows, n_columns, kernel, expected):
        rng = np.random.default_rng(0)
        X = rng.normal(size=(n_rows, n_columns))
        model = FeatureGPRegressor(kernel, random_state=0).fit(X, X[:, 0] + 0.1 * rng.normal(size=n_rows))
        assert model.solver_ == expected
        assert model.noise_variance_ == pytest.approx(0.01, rel=0.25)

    def test_repeated_rows_keep_a_long_table_exact(self):
        rng = np.random.default_rng(0)
        X = rng.integers(4, size=(50_000, 3))
        model = FeatureGPRegressor().fit(X, X[:, 0] * X[:, 1] + 5 * rng.normal(size=len(X)))
        assert model.solver_ == "cholesky"
        assert model.noise_variance_ == pytest.approx(25, rel=0.06)
        assert_allclose(model.predict(X[:100]), X[:100, 0] * X[:100, 1], atol=0.5)

    @pytest.mark.slow
    def test_fine_structure_goes_to_the_neighbors_even_beside_a_smooth_output(self, low_limits):
        rng = np.random.default_rng(0)
        X = rng.uniform(0, 55, size=(1500, 2))
        truth = np.column_stack([X.sum(axis=1), np.sin(X[:, 0]) * np.sin(X[:, 1])])
        Y = truth + [10, 0.02] * rng.normal(size=(1500, 2))
        model = FeatureGPRegressor(random_state=0).fit(X[:1400], Y[:1400])
        assert model.solver_ == "inducing, neighbors"
        assert model.score(X[1400:], truth[1400:]) > 0.9

    @pytest.mark.slow
    def test_a_noisy_one_hot_table_goes_to_the_inducing_points(self, low_limits):
        rng = np.random.default_rng(0)
        levels, amount = rng.integers(4, size=(2500, 3)), rng.normal(size=2500)
        X = np.column_stack([np.eye(4)[levels].reshape(2500, -1), amount])
        truth = levels.sum(axis=1) / 2 + amount
        model = FeatureGPRegressor(random_state=0).fit(X[:1300], truth[:1300] + 2 * rng.normal(size=1300))
        assert model.solver_ == "inducing"
        assert model.score(X[2000:], truth[2000:]) > 0.95
