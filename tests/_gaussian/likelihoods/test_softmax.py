import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from scipy import special

from skbayes._gaussian.likelihoods.base import Latent, Likelihood
from skbayes._gaussian.likelihoods.softmax import Softmax

TWO, THREE = Softmax(np.array([0.3, 0.7])), Softmax(np.array([0.2, 0.5, 0.3]), prior_variance=0.1)
LABELS = np.array([0, 1, 1, 0])


def belief(likelihood):
    rng, shape = np.random.default_rng(0), (4, *likelihood.shape)
    return Latent(rng.normal(size=shape), rng.uniform(0.1, 2, shape))


@pytest.mark.parametrize("likelihood", [TWO, THREE])
def test_probabilities_and_their_quantiles_match_sampling(likelihood):
    latent, levels = belief(likelihood), np.array([0.05, 0.5, 0.95])
    draws = np.random.default_rng(1).normal(
        latent.mean, np.sqrt(latent.variance), (20_000, *latent.mean.shape)
    )
    scores = draws if likelihood is THREE else draws[..., None] * [0, 1]
    chances = special.softmax(scores + np.log(likelihood.shares), axis=2)
    assert_allclose(np.exp(likelihood.log_probabilities(latent)), chances.mean(axis=0), atol=0.01)
    expected = np.moveaxis(np.quantile(chances, levels, axis=0), 0, -1)
    assert_allclose(likelihood.probability_quantiles(latent, levels), expected, atol=0.03)
    logs = likelihood.log_prob(LABELS[:, None], draws.swapaxes(0, 1))
    assert_allclose(np.exp(logs), chances[:, range(4), LABELS].T)


def test_the_closed_forms_of_two_classes_are_close_to_quadrature():
    latent = belief(TWO)
    assert_allclose(
        TWO.log_predictive(LABELS, latent), Likelihood.log_predictive(TWO, LABELS, latent), atol=0.02
    )
    exact = Likelihood.pseudo_observations(TWO, LABELS, latent)
    assert_allclose(TWO.pseudo_observations(LABELS, latent), exact, rtol=0.2)


@pytest.mark.parametrize("likelihood", [TWO, THREE])
def test_a_pseudo_observation_has_the_slope_and_curvature_of_its_label(likelihood):
    latent = belief(likelihood)
    values, variances = likelihood.pseudo_observations(LABELS, latent)
    slopes, totals = np.zeros_like(values), variances + latent.variance
    for entry in np.ndindex(values.shape):
        step = np.zeros_like(values)
        step[entry] = 1e-3
        low, middle, high = (
            likelihood.log_predictive(LABELS, latent._replace(mean=latent.mean + k * step)).sum()
            for k in (-1, 0, 1)
        )
        slopes[entry] = (high - low) / 2e-3
        assert_allclose(1 / totals[entry], (2 * middle - low - high) / 1e-6, rtol=1e-4)
    # All scores of a row may move alike, which changes no probability.
    shifts = (values - latent.mean - slopes * totals).reshape(4, -1)
    assert_allclose(shifts - shifts[:, :1] * (likelihood is THREE), 0, atol=1e-4)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    arrays(float, (3, 3), elements=st.floats(-1e4, 1e4)),
    arrays(float, (3, 3), elements=st.floats(0, 1e8)),
)
def test_any_belief_gives_proper_sites_and_probabilities(mean, variance):
    values, variances = THREE.pseudo_observations(np.arange(3), Latent(mean, variance))
    assert np.isfinite(values).all()
    assert (variances > 0).all()
    assert_allclose(np.exp(THREE.log_probabilities(Latent(mean, variance))).sum(axis=1), 1)


def test_held_out_rows_without_an_error_do_not_promise_certainty():
    scores = Latent(np.full(18, 30.0), np.zeros(18))
    likelihood = TWO.calibrated(np.ones(18, int), scores, np.ones(18))
    assert_allclose(np.exp(likelihood.log_probabilities(scores))[:, 1], 19 / 20, rtol=1e-4)  # Laplace's rule
