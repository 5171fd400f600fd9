import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.stats import multivariate_normal, norm

from skbayes import Gaussian

quick = settings(derandomize=True, deadline=None, max_examples=40)
cases = given(seed=st.integers(0, 10**6), size=st.integers(2, 6), lost=st.integers(0, 3))


def random_moments(rng, size, lost=0):
    root = rng.normal(size=(size, max(size - lost, 1) if lost else size + 2))
    return rng.normal(size=size), root @ root.T


def assert_moments(gaussian, mean, cov, atol=1e-8):
    assert_allclose(gaussian.mean, mean, atol=atol)
    assert_allclose(gaussian.cov, cov, atol=atol)


@quick
@cases
def test_density_matches_scipy(seed, size, lost):
    mean, cov = random_moments(np.random.default_rng(seed), size, lost)
    gaussian = Gaussian(mean, cov)
    points = gaussian.sample(4, seed)
    assert_allclose(
        gaussian.logpdf(points), multivariate_normal(mean, cov, allow_singular=True).logpdf(points)
    )
    assert (gaussian.logpdf(points[0] + 0.1) == -np.inf) == bool(lost)


@quick
@cases
def test_projection_and_arithmetic(seed, size, lost):
    rng = np.random.default_rng(seed)
    (mean, cov), (mean2, cov2) = random_moments(rng, size, lost), random_moments(rng, size)
    g, h, A, b = Gaussian(mean, cov), Gaussian(mean2, cov2), rng.normal(size=(4, size)), rng.normal(size=4)
    assert_moments(A @ g + b, A @ mean + b, A @ cov @ A.T)
    assert_moments(b - A @ g, b - A @ mean, A @ cov @ A.T)
    assert_moments(np.float64(3) * g - h / 2, 3 * mean - mean2 / 2, 9 * cov + cov2 / 4)
    assert_moments(g[[1, 0]], mean[[1, 0]], cov[np.ix_([1, 0], [1, 0])])


@quick
@cases
def test_conditional_matches_the_schur_complement(seed, size, lost):
    mean, cov = random_moments(np.random.default_rng(seed), size, lost)
    gaussian, n = Gaussian(mean, cov), size // 2
    values = gaussian.sample(1, seed)[0, :n]
    gain = cov[n:, :n] @ np.linalg.pinv(cov[:n, :n], 1e-12)
    expected = mean[n:] + gain @ (values - mean[:n]), cov[n:, n:] - gain @ cov[:n, n:]
    assert_moments(gaussian.conditional(range(n), values), *expected, atol=1e-6)


@quick
@cases
@pytest.mark.parametrize("correlated", [False, True])
def test_observe_matches_the_kalman_update(correlated, seed, size, lost):
    rng = np.random.default_rng(seed)
    (mean, cov), A, y = random_moments(rng, size, lost), rng.normal(size=(4, size)), rng.normal(size=4)
    noise = random_moments(rng, 4)[1] if correlated else np.diag(rng.uniform(0.1, 2, 4))
    posterior, log_evidence = Gaussian(mean, cov).observe(A, y, noise, return_log_evidence=True)
    total = A @ cov @ A.T + noise
    gain = cov @ A.T @ np.linalg.inv(total)
    assert_moments(posterior, mean + gain @ (y - A @ mean), cov - gain @ A @ cov)
    assert_allclose(log_evidence, multivariate_normal(A @ mean, total).logpdf(y))


@quick
@cases
def test_product_and_its_constant(seed, size, lost):
    rng = np.random.default_rng(seed)
    (mean, cov), (mean2, cov2) = random_moments(rng, size, lost), random_moments(rng, size)
    g, h = Gaussian(mean, cov), Gaussian(mean2, cov2)
    product, log_constant = g.product(h)
    gain = cov @ np.linalg.inv(cov + cov2)
    assert_moments(product, mean + gain @ (mean2 - mean), gain @ cov2)
    assert_moments(h * g, product.mean, product.cov)
    x = product.sample(3, seed)
    assert_allclose(product.logpdf(x) + log_constant, g.logpdf(x) + h.logpdf(x))


@quick
@cases
def test_units_of_the_variables_do_not_matter(seed, size, lost):
    rng = np.random.default_rng(seed)
    (mean, cov), unit = random_moments(rng, size, lost), 10 ** rng.uniform(-9, 9, size)
    plain, scaled = Gaussian(mean, cov), Gaussian(mean * unit, cov * unit * unit[:, None])
    expected = plain.conditional(0, 0.5)
    assert_moments(scaled.conditional(0, 0.5 * unit[0]) / unit[1:], expected.mean, expected.cov, atol=1e-6)
    assert np.isfinite(scaled.logpdf(scaled.sample(3, seed))).all()


def test_draws_have_the_moments():
    mean, cov = random_moments(np.random.default_rng(0), 3, lost=1)
    draws = Gaussian(mean, cov).sample(200_000, 0)
    assert_allclose(draws.mean(axis=0), mean, atol=0.02)
    assert_allclose(np.cov(draws.T), cov, atol=0.02)


def test_one_variable_and_point_masses():
    assert_allclose(Gaussian(1, 4).logpdf([0, 1, 5]), norm(1, 2).logpdf([0, 1, 5]))
    point = Gaussian([1, 2], 0)
    assert_moments(point * Gaussian(0, [1, 1]), [1, 2], np.zeros((2, 2)))
    assert_moments(point.observe([1, 1], 0, noise=1), [1, 2], np.zeros((2, 2)))
    assert point.logpdf([[1, 2], [1, 3]]).tolist() == [0, -np.inf]


def test_a_vague_prior_keeps_a_precise_observation():
    assert_allclose(Gaussian(0, 1e20).observe([1], 3, noise=1e-12).std, 1e-6)
    assert_allclose((Gaussian(0, 1e20) * Gaussian(3, 1e-12)).std, 1e-6)


def test_exact_observations_may_repeat_but_not_contradict():
    once = Gaussian([0, 0, 0], [1, 2, 3]).observe([1, 1, 0], 1, noise=0)
    assert_moments(once.observe([1, 1, 0], 1, noise=0), once.mean, once.cov)
    with pytest.raises(ValueError, match="contradict"):
        once.observe([1, 1, 0], 2, noise=0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Gaussian([0, 0], [[1, 2], [2, 1]]), "positive semi-definite"),
        (lambda: Gaussian([0, 0], [[1, 0.5], [0, 1]]), "symmetric"),
        (lambda: Gaussian([0, 0], np.eye(3)), "cov has shape"),
        (lambda: Gaussian([0, np.nan], 1), "mean contains NaN"),
        (lambda: Gaussian(0, -1), "negative variance"),
        (lambda: np.ones((1, 3)) @ Gaussian([0, 0], 1), "A has shape"),
        (lambda: Gaussian([0, 0], 1) * Gaussian(0, 1), "2 and 1 variables"),
        (lambda: Gaussian([0, 0], 1).conditional([0, 1], [0, 0]), "every variable"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_series_and_sparse_matrices_are_operands():
    g = Gaussian([0, 1], [1, 4])
    assert_allclose((pd.Series([1, 2]) + g).mean, [1, 3])
    assert_allclose((sparse.csr_array([[1, 1]]) @ g).cov, [[5]])
    frame = pd.DataFrame({"a": [0, 1, 3], "b": [5, 1, 2]})
    assert_allclose(Gaussian(frame.mean(), frame.cov()).std, frame.std())
    with pytest.raises(ValueError, match="same order"):
        Gaussian(frame.mean()[::-1], frame.cov())
