import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from scipy import special

from skbayes._gaussian.likelihoods import softmax
from skbayes._gaussian.likelihoods.base import Latent


def belief(n_latent):
    rng = np.random.default_rng(0)
    return Latent(rng.normal(size=(4, n_latent)), rng.uniform(0.1, 2, (4, n_latent)))


@pytest.mark.parametrize("n_latent", [1, 3])
def test_probabilities_and_their_quantiles_match_sampling(n_latent):
    latent, levels = belief(n_latent), np.array([0.05, 0.5, 0.95])
    draws = np.random.default_rng(1).normal(latent.mean, np.sqrt(latent.variance), (20_000, 4, n_latent))
    chances = special.softmax(draws if n_latent > 1 else draws * [0, 1], axis=2)
    assert_allclose(np.exp(softmax.log_probabilities(latent)), chances.mean(axis=0), atol=0.01)
    expected = np.moveaxis(np.quantile(chances, levels, axis=0), 0, -1)
    assert_allclose(softmax.probability_quantiles(latent, levels), expected, atol=0.03)


@pytest.mark.parametrize("n_latent", [1, 3])
def test_a_pseudo_observation_has_the_slope_and_curvature_of_its_label(n_latent):
    latent, counts = belief(n_latent), np.eye(max(n_latent, 2))[[0, 1, 1, 0]]
    values, variances = softmax.pseudo_observations(counts, latent)
    for entry in np.ndindex(values.shape):
        step = np.zeros_like(values)
        step[entry] = 1e-3
        low, middle, high = (
            softmax.log_likelihood(counts, latent._replace(mean=latent.mean + k * step)) for k in (-1, 0, 1)
        )
        total = (variances + latent.variance)[entry]
        assert_allclose((values - latent.mean)[entry] / total, (high - low) / 2e-3, rtol=1e-5)
        assert_allclose(1 / total, (2 * middle - low - high) / 1e-6, rtol=1e-4)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    arrays(float, (3, 3), elements=st.floats(-1e4, 1e4)),
    arrays(float, (3, 3), elements=st.floats(0, 1e8)),
)
def test_any_belief_gives_proper_sites_and_probabilities(mean, variance):
    values, variances = softmax.pseudo_observations(np.eye(3), Latent(mean, variance))
    assert np.isfinite(values).all()
    assert (variances > 0).all()
    assert_allclose(np.exp(softmax.log_probabilities(Latent(mean, variance))).sum(axis=1), 1)
