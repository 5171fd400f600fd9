"""The model of one latent function, its refits, and the choice of its solver."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as sk

from skbayes import FeatureGPRegressor
from skbayes._gp.data import merge_rows
from skbayes._gp.kernels.stationary import Matern
from skbayes._gp.latent import fit_latent
from skbayes._gp.model.model import Model
from skbayes._gp.settings import Settings
from skbayes._gp.solvers.choose import choose_solver

SETTINGS = Settings(None, True, False, None, "auto", None, 1, np.random.default_rng(0), lambda status: None)


def waves(n, n_columns=1):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 6, (n, n_columns))
    return merge_rows(X, np.sin(X[:, :1]) + 0.1 * rng.normal(size=(n, 1)), np.ones(n), np.ones(n))[0][0]


def fitted(settings, data):
    return fit_latent(settings, Model.build(settings, data, None, None), data)


@pytest.mark.parametrize("solver", ["cholesky", "kalman"])
@pytest.mark.parametrize("evaluations", [0, 30])
def test_a_refit_with_a_given_noise_agrees_with_scikit_learn(solver, evaluations):
    data, kernel = waves(80), 1.0 * sk.Matern(nu=1.5)
    first = fitted(replace(SETTINGS, kernel=kernel, solver=solver), data)
    other = replace(data, y=np.cos(4 * data.X[:, 0]), precision=np.linspace(1, 5, 80))
    fit = first.refit(other, evaluations, noise=0.03)
    prior = fit.posterior.prior
    assert prior.noise == 0.03
    assert np.array_equal(prior.kernel.theta, first.posterior.prior.kernel.theta) == (evaluations == 0)

    theirs = GaussianProcessRegressor(fit.model.to_sklearn(prior.kernel), alpha=0.03 / other.precision)
    theirs.set_params(optimizer="fmin_l_bfgs_b" if evaluations else None).fit(other.X, other.y - prior.mean)
    slack = 1.5 if evaluations else 1e-6
    assert fit.posterior.log_evidence == pytest.approx(theirs.log_marginal_likelihood_value_, abs=slack)


@pytest.mark.parametrize("options", [{}, {"is_linear": True}, {"kernel": 1.0 * sk.RBF() + sk.WhiteKernel()}])
def test_a_fit_that_is_carried_to_other_units_finds_the_same_function(options):
    data = waves(80, 2)
    fit, scaled = fitted(replace(SETTINGS, **options), data), replace(data, y=3 * data.y + 1)
    moved = fit.retarget(fit.model.for_targets(scaled, None, None), scaled, evaluations=30)
    assert_allclose(moved.posterior.mean(data.X), 3 * fit.posterior.mean(data.X) + 1, atol=0.1)


@pytest.mark.parametrize(
    ("n_rows", "n_columns", "options", "expected"),
    [
        (1001, 1, {}, "kalman"),
        (10_000, 2, {}, "cholesky"),
        (10_001, 2, {}, "neighbors"),
        (5000, 2, {"n_conditionings": 8, "is_noisy": True}, "cholesky"),
        (5001, 2, {"n_conditionings": 8, "is_noisy": True}, "inducing"),
    ],
)
def test_the_solver_follows_from_the_problem(n_rows, n_columns, options, expected):
    assert (
        choose_solver(SETTINGS, Matern(np.ones(1), 2.5), waves(n_rows, n_columns), **options).name == expected
    )


@pytest.mark.parametrize("likelihood", ["gaussian", "lognormal"])
def test_the_default_kernel_follows_from_the_columns_alone(likelihood):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(size=(60, 2)), columns=["a", "b"])
    y, flag = np.exp(X["a"] + 0.1 * rng.normal(size=60)), rng.integers(2, size=60)
    tables = [X, X.round(1), X.assign(c=flag), X.assign(c=np.array(["no", "yes"])[flag])]
    kernels = [FeatureGPRegressor(likelihood=likelihood).fit(table, y).kernel_.k2 for table in tables]
    assert [type(kernel).__name__ for kernel in kernels] == ["Matern", *["TableMatern"] * 3]
