import numpy as np
from numpy.testing import assert_allclose
from scipy import stats

from skbayes._gaussian.likelihoods.base import Latent
from skbayes._gaussian.likelihoods.ordinal import Ordinal

SHARES, RANKS = np.array([0.2, 0.1, 0.3, 0.4]), np.array([2, 0, 3, 1])
LIKELIHOOD, CLASSES = Ordinal(SHARES, RANKS, (-0.3, 1.0, 0.2, -0.4)), np.arange(4)
BELIEF = Latent(np.array([0.3, -2.0, 2.5, -1.0]), np.array([0.5, 2.0, 0.1, 9.0]))


def test_a_typical_function_gives_each_class_its_share():
    logs = Ordinal(SHARES, RANKS).log_probabilities(Latent(np.zeros(1), np.full(1, 4.0)))
    assert_allclose(np.exp(logs), [SHARES])


def test_the_closed_forms_match_integrals_of_log_prob():
    f = np.linspace(-25, 25, 5001)
    prior = stats.norm.pdf(f, BELIEF.mean[:, None], np.sqrt(BELIEF.variance)[:, None]) * 0.01
    joint = prior * np.exp(LIKELIHOOD.log_prob(CLASSES[:, None], np.tile(f, (4, 1))))
    assert_allclose(np.exp(LIKELIHOOD.log_predictive(CLASSES, BELIEF)), joint.sum(axis=1))
    mean, square = (joint @ f**power / joint.sum(axis=1) for power in (1, 2))
    values, variances = LIKELIHOOD.pseudo_observations(CLASSES, BELIEF)
    variance = 1 / (1 / BELIEF.variance + 1 / variances)
    assert_allclose(variance, square - mean**2)
    assert_allclose(variance * (BELIEF.mean / BELIEF.variance + values / variances), mean)


def test_quantiles_match_sampling():
    draws = np.random.default_rng(0).normal(BELIEF.mean, np.sqrt(BELIEF.variance), (20_000, 4))
    chances, levels = np.exp(LIKELIHOOD.log_prob(CLASSES, draws[..., None])), np.array([0.05, 0.5, 0.95])
    assert_allclose(chances.sum(axis=2), 1)
    expected = np.moveaxis(np.quantile(chances, levels, axis=0), 0, -1)
    assert_allclose(LIKELIHOOD.probability_quantiles(BELIEF, levels), expected, atol=0.015)


def test_cut_points_noise_and_stray_labels_are_learned():
    rng = np.random.default_rng(0)
    f, cuts = rng.normal(0, 2, 5000), np.array([-2.0, 0.0, 2.0])
    y = np.where(rng.random(5000) < 0.05, rng.integers(4, size=5000), np.digitize(rng.normal(f, 0.3), cuts))
    belief = Latent(f, np.zeros(5000))
    tuned = Ordinal(np.bincount(y) / 5000, CLASSES).tuned(y, belief, np.ones(5000))
    truth = 0.95 * np.diff(stats.norm.cdf([-np.inf, *cuts, np.inf], f[:, None], 0.3)) + 0.05 / 4
    assert abs(np.exp(tuned.log_probabilities(belief)) - truth).mean() < 0.015


def test_far_beliefs_give_proper_sites():
    belief = Latent(np.array([1e4, -1e4, 8.0, 0.0]), np.array([0.0, 1e8, 1.0, 1e12]))
    values, variances = LIKELIHOOD.pseudo_observations(CLASSES, belief)
    assert np.isfinite([values, variances]).all()
    assert (variances > 0).all()
