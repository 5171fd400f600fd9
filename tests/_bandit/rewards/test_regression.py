"""The algebra of the one regression, against dense solves and finite differences."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import softmax

from skbayes._bandit.rewards.glm import prior as priors
from skbayes._bandit.rewards.glm.likelihoods import Counts, OrderSizes, Rates
from skbayes._bandit.rewards.glm.posterior import JointPosterior
from skbayes._bandit.rewards.glm.record import Record, Sums
from skbayes._bandit.rewards.glm.rows import Rows
from skbayes._gaussian.likelihoods.base import Latent


def sums_of(design, arms, moments, values, precisions):
    sums = Record.empty(3, design.shape[1] - 1).extended(4).settled
    rows = Rows.of_plays(np.c_[design, values], arms, moments, values, precisions)
    rows.add_products(*sums, rows.rewards, rows.weights)
    return sums


@settings(derandomize=True, deadline=None, max_examples=12)
@given(seed=st.integers(0, 10**6), d=st.integers(0, 3), m=st.integers(0, 2), wanders=st.booleans())
def test_the_posterior_is_that_of_one_dense_system(seed, d, m, wanders):
    rng, n, p = np.random.default_rng(seed), 40, d + 1
    design, arms, moments = (
        np.c_[np.ones(n), rng.normal(size=(n, d))],
        np.arange(n) % 3,
        rng.integers(4, size=n),
    )
    values, precisions, noises = rng.normal(size=n), rng.uniform(0.5, 2, n), rng.uniform(0.5, 2, 3)
    levels = np.array([[np.nan] * 2, [1, 0.3], [np.nan] * 2]) if not m else np.full((3, 2), np.nan)
    prior = priors.Hierarchy.build(levels, rng.normal(size=(3, m)), np.ones(d, bool), 0.2, 1.0, 2.0)
    variances, sums = prior.expected_variances, sums_of(design, arms, moments, values, precisions)
    basis = sums.level_basis(sums.by_moment[:, 0], noises, 0.7, wanders)
    found = JointPosterior.solve(sums, noises, prior, variances, basis)

    # The unknowns are the own weights, B, and the variables behind the effects.
    tied = prior.is_tied.reshape(-1, 1) * np.kron(prior.arm_design, np.eye(p))
    to_weights = np.hstack([np.eye(3 * p), tied, np.zeros((3 * p, basis.shape[1]))])
    by_arm = (np.eye(3)[arms][:, :, None] * design[:, None]).reshape(n, -1)
    dense = by_arm @ to_weights + np.pad(basis[moments], ((0, 0), (variances.size, 0)))
    weighted = dense.T * precisions / noises[arms]
    covariance = np.linalg.inv(weighted @ dense + np.diag(np.append(1 / variances, np.ones(basis.shape[1]))))
    mean = covariance @ weighted @ (values - by_arm @ prior.means.ravel())
    assert_allclose(found.arms.mean.ravel(), prior.means.ravel() + to_weights @ mean, atol=1e-7)
    assert_allclose(
        found.arms.weight_variance().T.ravel(), (to_weights @ covariance @ to_weights.T).diagonal(), 1e-6
    )
    assert_allclose(found.effects, basis @ mean[variances.size :], atol=1e-7)
    squares, remaining = found.moments(prior)
    assert_allclose(squares.ravel(), mean[: variances.size] ** 2, atol=1e-7)
    assert_allclose(remaining.ravel(), covariance.diagonal()[: variances.size], atol=1e-7)
    errors = precisions * (values - by_arm @ found.arms.mean.ravel() - found.effects[moments]) ** 2
    assert_allclose(sums.squared_errors(found.arms.mean, found.effects), np.bincount(arms, errors))


def test_restated_sums_are_those_of_the_restated_rows():
    rng, factors, offsets = np.random.default_rng(0), np.array([1, 3, 0, 1]), np.array([0, -2, 0.5, 7])
    table, rest = np.c_[np.ones(30), rng.normal(size=(30, 3))], (np.arange(30) % 3, np.arange(30) % 4)
    before, after = (
        sums_of(t[:, :-1], *rest, t[:, -1], np.ones(30)) for t in (table, table * factors + offsets)
    )
    for found, expected in zip(Sums(*before).restated(factors, offsets), after, strict=True):
        assert_allclose(found, expected, atol=1e-10)


@pytest.mark.parametrize("wander", [1e-3, 5.0])
def test_the_wander_follows_the_evidence_from_any_start(wander):
    walk, noise = np.tril(np.ones((12, 12))) / 12**0.5, 0.01
    values = np.sin(np.arange(12) / 2) / 3
    covariance = np.linalg.inv(np.eye(12) + wander * walk.T @ walk / noise)
    mean = covariance @ walk.T @ values * wander**0.5 / noise
    evidence = [
        stats.multivariate_normal(cov=v * walk @ walk.T + noise * np.eye(12)).logpdf(values)
        for v in priors.WANDERS
    ]
    expected = priors.WANDER_MARGIN * stats.gmean(
        priors.WANDERS, weights=softmax(evidence + priors.WANDER_LOG_PRIOR)
    )
    assert_allclose(priors.next_wander(mean, np.linalg.cholesky(covariance), wander), expected, rtol=1e-6)


@pytest.mark.parametrize("likelihood", [Rates(), Counts(), OrderSizes()], ids=lambda each: each.describe())
def test_a_site_has_the_slope_of_the_log_likelihood(likelihood):
    y, f = np.array([0.0, 0.3, 1.0]), np.array([-3.0, 0.2, 1.5])
    values, variances = likelihood.pseudo_observations(y, Latent(f, np.zeros(3), 1.0))
    slopes = (likelihood.log_prob(y, f + 1e-6) - likelihood.log_prob(y, f - 1e-6)) / 2e-6
    assert_allclose((values - f) / variances, slopes, rtol=1e-6)


@pytest.mark.parametrize(("mean", "variance"), [(0.5, 1.0), (-6.0, 0.5), (-3.0, 2.0), (4.0, 9.0)])
def test_a_rate_s_site_allows_for_the_width_of_the_belief(mean, variance):
    chance = stats.norm(mean, variance**0.5).expect(stats.logistic.cdf)
    values, variances = Rates().pseudo_observations(np.zeros(1), Latent(np.array([mean]), variance, 1.0))
    assert_allclose((mean - values) / variances, chance, rtol=0.1)
