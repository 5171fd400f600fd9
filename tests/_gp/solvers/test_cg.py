import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, DotProduct, Matern

from skbayes import FeatureGPRegressor
from skbayes._gp.data import merge_rows
from skbayes._gp.exact import exact_evidence
from skbayes._gp.kernels.translate import translate
from skbayes._gp.prior import Prior
from skbayes._gp.solvers.cg import iterate, solver
from skbayes._gp.solvers.cg.evidence import StochasticEvidence
from skbayes._gp.solvers.cg.system import KernelSystem

KERNEL = 1.5 * Matern([0.8, 1.5, 3.0], nu=1.5)


def table(n, noise=0.1):
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (n, 3))
    return X, np.sin(2 * X[:, 0]) * np.cos(X[:, 1]) + noise * rng.normal(size=n)


def problem(n=600):
    X, y = table(n)
    data = merge_rows(X, y[:, None], np.ones(n), np.linspace(0.5, 2, n))[0][0]
    return Prior(translate(KERNEL, X)[0], 0.01, 0.1), data


def estimator_of(prior, data, rank=60, recycled=60):
    return StochasticEvidence(prior, data, rank, recycled, np.random.default_rng(0), lambda status: None)


def as_given(kernel, noise, **options):
    return FeatureGPRegressor(
        kernel, noise_variance=noise, mean=0.0, optimizer=None, solver="cg", random_state=0, **options
    )


def test_operator_and_preconditioner_equal_their_dense_forms():
    prior, data = problem(300)
    system, identity = estimator_of(prior, data).system(prior)[0], np.eye(300)
    C, P = KERNEL(data.X) + np.diag(0.01 / data.precision), np.linalg.inv(system.precondition(identity))
    with config_context(working_memory=1):
        assert_allclose(system.multiply(identity), C, atol=1e-10)
    assert_allclose(P.diagonal(), C.diagonal(), rtol=1e-8)
    assert_allclose(system.log_preconditioner, np.linalg.slogdet(P)[1], rtol=1e-8)
    assert np.linalg.eigvalsh(system.slack * C - P).min() > -1e-8


def test_a_preconditioner_of_full_rank_leaves_nothing_to_chance():
    prior, data = problem(300)
    found, truth = estimator_of(prior, data, rank=300).evidence(prior), exact_evidence(prior, data)
    assert_allclose(found.value, truth.value, atol=1e-3)
    assert_allclose(found.gradient, truth.gradient, atol=1e-3)
    assert_allclose(found.information, truth.information, atol=1e-3)


def test_estimates_follow_the_exact_evidence_along_a_climb():
    prior, data = problem()
    estimator, errors = estimator_of(prior, data), []
    for step in range(3):
        moved = prior.with_vector(prior.vector + 0.2 * step * np.array([-1, 1, 1, 1, -1, 0]))
        found, truth = estimator.evidence(moved), exact_evidence(moved, data)
        errors.append(found.value - truth.value)
        miss = found.gradient - truth.gradient
        assert miss @ np.linalg.solve(truth.information, miss) / 2 < 3  # nats that following it would lose
    assert abs(errors[0]) < 15
    assert np.ptp(errors) < 3


def test_recycling_saves_a_quarter_of_the_passes_of_warm_starts(monkeypatch):
    (prior, data), passes, multiply = problem(), [], KernelSystem.multiply
    monkeypatch.setattr(
        KernelSystem, "multiply", lambda self, V: passes.append(recycled) or multiply(self, V)
    )
    for recycled in (0, 60):
        estimator = estimator_of(prior, data, recycled=recycled)
        for step in range(3):
            estimator.evidence(prior.with_vector(prior.vector + 0.1 * step))
    assert passes.count(60) < 0.75 * passes.count(0)


@pytest.mark.parametrize(
    ("kernel", "noise"),
    [(KERNEL, 1e-2), (RBF(1.5), 1e-4), (Matern(0.5, nu=0.5) + DotProduct(), 1e-8), (DotProduct(), 1.0)],
)
def test_predictions_keep_their_bounds_under_a_weak_preconditioner(kernel, noise):
    X, y = table(300, np.sqrt(noise))
    model = pickle.loads(pickle.dumps(as_given(kernel, noise, solver_size=30).fit(X, y)))
    queries = np.vstack([X[:10] + 0.05, 3 * X[:10], [[1e3, 0, 0]]])
    mean, cov = (
        GaussianProcessRegressor(kernel, alpha=noise, optimizer=None)
        .fit(X, y)
        .predict(queries, return_cov=True)
    )
    std = np.sqrt(cov.diagonal())
    found_mean, found_std = model.predict(queries, return_std=True, include_noise=False)
    found_cov = model.predict(queries, return_cov=True, include_noise=False)[1]
    assert (abs(found_mean - mean) < 0.01 * std).all()
    assert ((found_std > (1 - 1e-6) * std) & (found_std < 1.006 * std)).all()
    assert_allclose((found_cov - cov) / np.outer(std, std), 0, atol=0.01)
    assert_allclose(found_cov.diagonal(), found_std**2, rtol=1e-6)


@pytest.mark.slow
def test_learning_comes_within_a_few_nats_of_the_exact_optimum():
    X, y = table(700)
    found, best = (FeatureGPRegressor(KERNEL, solver=s, random_state=0).fit(X, y) for s in ("cg", "cholesky"))
    rescored = FeatureGPRegressor(
        found.kernel_, noise_variance=found.noise_variance_, mean=found.mean_, optimizer=None
    ).fit(X, y)
    assert rescored.log_marginal_likelihood_value_ > best.log_marginal_likelihood_value_ - 1
    assert abs(found.log_marginal_likelihood_value_ - rescored.log_marginal_likelihood_value_) < 3


def test_the_kernel_matrix_is_never_whole():
    X, y = table(3000)
    tracemalloc.start()
    as_given(RBF(2.0), 0.01).fit(X, y).predict(X[:5], return_std=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 3000**2 / 2


def test_leave_one_out_equals_the_dense_formula_up_to_its_limit(monkeypatch):
    X, y = table(150)
    model, inverse = as_given(KERNEL, 0.01).fit(X, y), np.linalg.inv(KERNEL(X) + 0.01 * np.eye(150))
    mean, std = model.predict_loo(X, y, return_std=True)
    assert_allclose(mean, y - inverse @ y / inverse.diagonal(), atol=1e-4)
    assert_allclose(std, inverse.diagonal() ** -0.5, rtol=1e-5)
    monkeypatch.setattr(solver, "MAX_LEAVE_ONE_OUT_ROWS", 100)
    with pytest.raises(ValueError, match="Hold out a test set"):
        model.predict_loo(X, y)


def test_a_solve_that_is_cut_short_warns_with_its_residual(monkeypatch):
    monkeypatch.setattr(iterate, "MAX_ITERATIONS", 2)
    with pytest.warns(ConvergenceWarning, match=r"relative residual is \d.*solver_size"):
        as_given(KERNEL, 0.01, solver_size=5).fit(*table(200))


def test_noise_free_data_converge_without_a_warning():
    X = np.random.default_rng(0).uniform(-2, 2, (600, 1))
    model = FeatureGPRegressor(solver="cg", random_state=0).fit(X, np.sin(2 * X[:, 0]))
    mean, std = model.predict(0.9 * X[:20], return_std=True)
    assert_allclose(mean, np.sin(1.8 * X[:20, 0]), atol=1e-3)
    assert std.max() < 2e-3
