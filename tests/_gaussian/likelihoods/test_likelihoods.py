import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, stats

from skbayes._gaussian.likelihoods.base import Latent
from skbayes._gaussian.likelihoods.poisson import Poisson
from skbayes._gaussian.likelihoods.shape import Shape
from skbayes._gaussian.likelihoods.warp import Warp
from skbayes._gaussian.likelihoods.warped import Warped

LATENT = Latent(np.array([0.3, 1.5]), np.array([0.2, 0.5]), np.array([0.3, 0.1]))
STD = np.sqrt(LATENT.variance + LATENT.noise)
LEVELS = np.array([0.025, 0.3, 0.5, 0.9])
CORRELATION = np.array([[1, 0.8], [0.8, 1]])
LIKELIHOODS = {
    "lognormal": Warped(Warp.log()),
    "student": Warped(shape=Shape.student(6), dof=6),
    "floor": Warped(Warp(0.5, reach=4.0), floor=0.0, is_censored=True),
    "poisson": Poisson(),
}


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.sampled_from([0, 0.25, 0.5]), st.floats(-5, 5), st.floats(0.01, 10), st.sampled_from([3, np.inf]))
def test_a_warp_has_its_inverse_and_slope_and_touches_the_identity(power, centre, scale, reach):
    warp, y = Warp(power, centre, scale, reach).anchored(7.0), np.array([-30.0, -6, 7, 12, 400])
    assert_allclose(warp.inverse(warp(y)), y, rtol=1e-8)
    assert_allclose(np.exp(warp.log_slope(y)), (warp(y + 1e-5) - warp(y - 1e-5)) / 2e-5, rtol=1e-4)
    assert_allclose([warp(y)[2], warp.log_slope(y)[2]], [7, 0], atol=1e-9)


def test_the_log_normal_matches_its_closed_forms():
    predictive = Warped(Warp.log()).predictive(LATENT)
    exact = stats.lognorm(STD, scale=np.exp(LATENT.mean))
    assert_allclose([predictive.mean(), predictive.variance()], exact.stats(), rtol=1e-8)
    assert_allclose(predictive.quantiles(LEVELS), exact.ppf(LEVELS[:, None]).T)
    assert_allclose(predictive.log_density(np.array([2.0, -1])), exact.logpdf([2, -1]))
    latent_covariance = 0.8 * np.sqrt(LATENT.variance.prod())
    assert_allclose(
        predictive.covariance(CORRELATION)[0, 1], exact.mean().prod() * np.expm1(latent_covariance)
    )
    function = Warped(Warp.log()).predictive(LATENT, include_noise=False)
    exact = stats.lognorm(np.sqrt(LATENT.variance), scale=np.exp(LATENT.mean + LATENT.noise / 2))
    assert_allclose([function.mean(), function.variance()], exact.stats(), rtol=1e-6)
    assert_allclose(function.quantiles(LEVELS), exact.ppf(LEVELS[:, None]).T)


def test_the_student_shape_matches_scipy():
    predictive, y = LIKELIHOODS["student"].predictive(LATENT), np.array([3.0, 1.2])
    exact = stats.t(6, LATENT.mean, STD * np.sqrt(4 / 6))
    assert_allclose(predictive.quantiles(LEVELS), exact.ppf(LEVELS[:, None]).T, atol=1e-3)
    assert_allclose(predictive.log_density(y), exact.logpdf(y), atol=0.03)
    assert_allclose(predictive.variance(), exact.var(), rtol=2e-3)


def test_the_mass_at_a_floor_and_the_density_above_it_add_up_to_one():
    y = np.linspace(1e-9, 30, 20_001)
    predictive = LIKELIHOODS["floor"].predictive(Latent(np.full(len(y), 0.3), np.full(len(y), 0.2), 0.3))
    mass, density = np.exp(predictive.log_density(0 * y)[0]), np.exp(predictive.log_density(y))
    assert_allclose(mass, stats.norm.cdf(0, 0.3, 0.5**0.5))
    assert_allclose(mass + integrate.trapezoid(density, y), 1, atol=1e-5)
    assert_allclose(predictive.mean()[0], integrate.trapezoid(y * density, y), rtol=3e-3)


def test_counts_follow_the_negative_binomial_and_poissons_law_at_a_known_rate():
    predictive, y = Poisson().predictive(LATENT), np.array([0.0, 7])
    mean, variance = predictive.mean(), predictive.variance()
    exact = stats.nbinom(mean**2 / (variance - mean), mean / variance)
    assert_allclose(predictive.log_density(y), exact.logpmf(y))
    assert (predictive.log_density(np.array([-1, 0.5])) == -np.inf).all()
    known = Poisson().predictive(Latent(np.log([2.0, 30]), np.zeros(2)))
    assert_allclose(known.log_density(y), stats.poisson.logpmf(y, [2, 30]), rtol=1e-5)
    assert_allclose(known.quantiles(LEVELS), stats.poisson.ppf(LEVELS, [[2], [30]]))


@pytest.mark.parametrize("include_noise", [True, False])
@pytest.mark.parametrize("name", LIKELIHOODS)
def test_draws_agree_with_the_moments_and_the_quantiles(name, include_noise):
    rng, predictive = np.random.default_rng(0), LIKELIHOODS[name].predictive(LATENT, include_noise)
    draws = predictive.draws(rng.multivariate_normal([0, 0], CORRELATION, 60_000).T, rng)
    assert_allclose(draws.mean(axis=1), predictive.mean(), rtol=0.03)
    assert_allclose(np.cov(draws), predictive.covariance(CORRELATION), rtol=0.07)
    assert_allclose(np.quantile(draws, LEVELS, axis=1).T, predictive.quantiles(LEVELS), rtol=0.08, atol=0.02)


@pytest.mark.parametrize(
    ("name", "y", "exact_likelihood", "tolerance"),
    [
        ("floor", 0.0, lambda f: stats.norm.cdf(0, f, 0.3**0.5), 1e-6),
        ("student", 6.0, lambda f: stats.t.pdf(6, 6, f, (0.3 * 4 / 6) ** 0.5), 0.03),
        ("poisson", 5.0, lambda f: stats.nbinom.pmf(5, 2.858, 2.858 / (2.858 + np.exp(f))), 0.04),
    ],
)
def test_a_pseudo_observation_moves_the_mean_as_the_exact_likelihood_does(
    name, y, exact_likelihood, tolerance
):
    latent = Latent(np.array([0.3]), np.array([0.2]), 0.3)
    value, variance = LIKELIHOODS[name].pseudo_observations(np.array([y]), latent)
    f = np.linspace(-5, 8, 2001)
    exact = np.average(f, weights=stats.norm.pdf(f, 0.3, 0.2**0.5) * exact_likelihood(f))
    assert_allclose(0.3 + 0.2 / (0.2 + variance) * (value - 0.3), exact, atol=tolerance)
