"""The loop of sites, against integrals on a grid and closed forms."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import log_expit

from skbayes._gaussian.likelihoods.base import Latent, Likelihood
from skbayes._gaussian.sites import Sites, propagate
from skbayes._gaussian.weights import GaussianWeights


@dataclass(frozen=True)
class Logistic(Likelihood):
    def log_prob(self, y, f, noise=0.0):
        return log_expit((2 * y - 1) * f)


@dataclass(frozen=True)
class UnknownScale(Likelihood):
    parameters: tuple = (0.0,)

    def log_prob(self, y, f, noise=0.0):
        return stats.norm.logpdf(y, f, np.exp(self.parameters[0]))


@pytest.mark.parametrize("log_std", [-7.0, 0.0, 2.0])
def test_quadrature_finds_a_gaussian_observation_however_narrow_or_far(log_std):
    y, belief = np.array([0.3, -4.0, 60.0]), Latent(np.zeros(3), np.array([1.0, 0.01, 4.0]))
    likelihood, variance = UnknownScale((log_std,)), np.exp(2 * log_std)
    values, variances = likelihood.pseudo_observations(y, belief)
    assert_allclose(values, y, atol=1e-3)
    assert_allclose(variances, variance, rtol=1e-3)
    exact = stats.norm.logpdf(y, 0, np.sqrt(belief.variance + variance))
    assert_allclose(likelihood.log_predictive(y, belief), exact, atol=1e-3)


def test_own_parameters_are_learned_from_the_cavities():
    y = np.random.default_rng(0).normal(0, np.hypot(1, 3), 2000)
    tuned = UnknownScale().tuned(y, Latent(np.zeros(2000), np.ones(2000)), np.ones(2000))
    assert np.exp(2 * tuned.parameters[0]) == pytest.approx(np.mean(y**2) - 1, rel=0.01)


def test_the_loop_over_weights_finds_the_posterior_of_a_logistic_regression():
    rng = np.random.default_rng(0)
    X, rows = rng.normal(size=(20, 2)), np.arange(40) % 20
    y, counts = (X[rows] @ [1.5, -1] + rng.logistic(size=40) > 0) * 1.0, 1.0 + np.arange(40) % 3
    fits = []

    def condition(sites):
        values, precisions = sites.merged()
        fits.append(GaussianWeights.from_precision(X.T * precisions @ X + np.eye(2), precisions * values @ X))
        mean, variance = fits[-1].predict(X), fits[-1].variance(X)
        rest = 1 - variance * precisions
        return Latent(values - (values - mean) / rest, variance / rest, 1.0)

    start = Sites(y, rows, counts, np.ones(40), np.zeros(40), np.full(40, 0.1))
    propagate(start, Logistic(), condition, tolerance=1e-9, max_sweeps=50)
    grid = np.stack(np.meshgrid(*2 * [np.linspace(-5, 5, 201)]), axis=-1).reshape(-1, 2)
    density = np.exp(counts @ Logistic().log_prob(y[:, None], X[rows] @ grid.T) - (grid**2).sum(axis=1) / 2)
    assert len(fits) < 50
    assert_allclose(fits[-1].mean, np.average(grid, axis=0, weights=density), atol=0.01)
    assert_allclose(fits[-1].covariance(np.eye(2)), np.cov(grid.T, aweights=density, ddof=0), atol=0.005)


def test_many_rows_settle_jointly_though_no_single_site_moves_the_marginal():
    y, means = (np.arange(20_000) % 10 == 0) * 1.0, []

    def condition(sites):
        total = sites.precisions.sum()
        means.append(sites.precisions @ sites.values / total)
        rest = total - sites.precisions
        return Latent((total * means[-1] - sites.precisions * sites.values) / rest, 1 / rest, 1.0)

    ones = np.ones(len(y))
    start = Sites(y, np.arange(len(y)), ones, ones, 4 * y - 2, ones / 4)
    propagate(start, Logistic(), condition, tolerance=0.01, max_sweeps=50, jointly=True)
    assert means[-1] == pytest.approx(np.log(1 / 9), abs=0.01)  # The standard error is 0.024.
