import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, stats

from skbayes._gaussian.likelihoods.base import Latent, Likelihood
from skbayes._gaussian.likelihoods.censored import Censored
from skbayes._gaussian.likelihoods.poisson import Poisson
from skbayes._gaussian.likelihoods.shape import Shape
from skbayes._gaussian.likelihoods.stacked import Stacked
from skbayes._gaussian.likelihoods.support import Support, truncated_normal
from skbayes._gaussian.likelihoods.warp import Blend, Warp
from skbayes._gaussian.likelihoods.warped import Warped

LATENT = Latent(np.array([0.3, 1.5]), np.array([0.2, 0.5]), np.array([0.3, 0.1]))
STD = np.sqrt(LATENT.variance + LATENT.noise)
LEVELS = np.array([0.025, 0.3, 0.55, 0.9])
CORRELATION = np.array([[1, 0.8], [0.8, 1]])
LIKELIHOODS = {
    "lognormal": Warped(Warp.log()),
    "student": Warped(shape=Shape.student(6), dof=6),
    "floor": Warped(Warp(0.5, reach=4.0), support=Support(0.0)),
    "rating": Warped(support=Support(0.0, 3.0, 1.0)),
    "rounded": Warped(Warp(0.0, scale=3.0), support=Support(0.0, spacing=1.0)),
    "poisson": Poisson(parameters=(np.log(0.35),)),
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
    known = Poisson(parameters=(-30.0,)).predictive(Latent(np.log([2.0, 30]), np.zeros(2)))
    assert_allclose(known.log_density(y), stats.poisson.logpmf(y, [2, 30]), rtol=1e-4)
    assert_allclose(known.quantiles(LEVELS), stats.poisson.ppf(LEVELS, [[2], [30]]))


@pytest.mark.parametrize("include_noise", [True, False])
@pytest.mark.parametrize("name", LIKELIHOODS)
def test_draws_agree_with_the_moments_and_the_quantiles(name, include_noise):
    rng, predictive = np.random.default_rng(0), LIKELIHOODS[name].predictive(LATENT, include_noise)
    draws = predictive.draws(rng.multivariate_normal([0, 0], CORRELATION, 60_000).T, rng)
    assert_allclose(draws.mean(axis=1), predictive.mean(), rtol=0.03)
    assert_allclose(
        np.cov(draws), predictive.covariance(CORRELATION), rtol=0.15 if name == "poisson" else 0.07
    )
    assert_allclose(np.quantile(draws, LEVELS, axis=1).T, predictive.quantiles(LEVELS), rtol=0.08, atol=0.02)


@pytest.mark.parametrize(
    ("name", "y", "exact_likelihood", "tolerance"),
    [
        ("floor", 0.0, lambda f: stats.norm.cdf(0, f, 0.3**0.5), 1e-6),
        ("rating", 2.0, lambda f: np.diff(stats.norm.cdf([[1.5], [2.5]], f, 0.3**0.5), axis=0)[0], 1e-6),
        ("student", 6.0, lambda f: stats.t.pdf(6, 6, f, (0.3 * 4 / 6) ** 0.5), 0.03),
        ("poisson", 5.0, lambda f: stats.nbinom.pmf(5, 2.858, 2.858 / (2.858 + np.exp(f))), 1e-3),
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


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.floats(-30, 30), st.floats(0.01, 5) | st.just(np.inf))
def test_the_truncated_normal_matches_scipy(low, width):
    moments = truncated_normal(np.array([low, -low - width]), np.array([low + width, -low]))
    mean, variance = stats.truncnorm(low, low + width).stats()
    assert_allclose(moments, [[mean, -mean], [variance, variance]], atol=1e-5)


@pytest.mark.parametrize("name", ["rating", "rounded"])
def test_a_lattice_has_the_moments_of_its_probabilities(name):
    y = np.arange(4.0 if name == "rating" else 3000.0)
    predictive = LIKELIHOODS[name].predictive(Latent(np.full(len(y), 0.3), np.full(len(y), 0.2), 0.3))
    masses = np.exp(predictive.log_density(y))
    assert masses.sum() == pytest.approx(1)
    assert predictive.mean()[0] == pytest.approx(masses @ y, rel=1e-3)
    assert predictive.variance()[0] == pytest.approx(masses @ y**2 - (masses @ y) ** 2, rel=5e-3)


@pytest.mark.parametrize("name", ["lognormal", "floor", "rating"])
def test_closed_forms_agree_with_the_integral_of_log_prob(name):
    likelihood, y = LIKELIHOODS[name], np.array([2.0, 1.0])
    by_quadrature = Likelihood.log_predictive(likelihood, y, LATENT)
    assert_allclose(likelihood.log_predictive(y, LATENT), by_quadrature, atol=1e-4)
    sites = Likelihood.pseudo_observations(likelihood, y, LATENT)
    assert_allclose(likelihood.pseudo_observations(y, LATENT), sites, atol=1e-3)


def test_a_censored_target_has_the_probability_of_exceeding_it():
    y, exact = np.array([[2.0, 1], [3.0, 0]]), stats.lognorm(STD, scale=np.exp(LATENT.mean))
    expected = np.where(y[:, 1], exact.logsf(y[:, 0]), exact.logpdf(y[:, 0]))
    assert_allclose(Censored(Warp.log()).log_predictive(y, LATENT), expected)


def test_a_blend_is_the_weighted_mean_of_its_transforms():
    warps, y = [Warp(), Warp(0.0, scale=0.01).anchored(3.0)], np.geomspace(0.1, 50, 30)
    blend = Blend.of(warps, np.array([0.3, 0.7]), 0.1, 50)
    assert_allclose(blend(y), 0.3 * y + 0.7 * warps[1](y), atol=1e-3)
    assert_allclose(blend.inverse(blend(y * 3 - 1)), y * 3 - 1)


def test_a_stack_is_the_mixture_of_its_parts():
    other = LATENT._replace(mean=LATENT.mean + 2)
    stack = Stacked([Warped().predictive(LATENT), Warped().predictive(other)], np.array([0.3, 0.7]))
    quantiles = stack.quantiles(LEVELS).T
    levels = 0.3 * stats.norm.cdf(quantiles, LATENT.mean, STD) + 0.7 * stats.norm.cdf(
        quantiles, other.mean, STD
    )
    assert_allclose(levels.T, [LEVELS, LEVELS], atol=1e-6)
    assert_allclose([stack.mean(), stack.variance()], [LATENT.mean + 1.4, STD**2 + 0.21 * 4])
    density = 0.3 * stats.norm.pdf(1, LATENT.mean, STD) + 0.7 * stats.norm.pdf(1, other.mean, STD)
    assert_allclose(np.exp(stack.log_density(np.ones(2))), density)
