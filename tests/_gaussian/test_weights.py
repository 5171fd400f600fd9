import numpy as np
import pytest
from numpy.testing import assert_allclose

from skbayes._gaussian.weights import GaussianWeights


@pytest.mark.parametrize("form", ["one model", "a root each", "a shared root"])
def test_every_form_agrees_with_a_dense_solve(form):
    rng = np.random.default_rng(0)
    X, Y, new, origin = (rng.normal(size=shape) for shape in [(6, 3), (6, 2), (4, 3), 3])
    noise = np.array([0.5, 2.0])
    precisions = [np.eye(3) + X.T @ X / variance for variance in noise]
    shifts = (X.T @ Y / noise).T
    cov = np.stack([np.linalg.inv(precision) for precision in precisions], axis=-1)
    mean = np.einsum("ijk,kj->ik", cov, shifts)

    models = list(map(GaussianWeights.from_precision, precisions, shifts))
    if form == "one model":
        weights, mean, cov = models[0], mean[:, 0], cov[..., 0]
    elif form == "a root each":
        weights = GaussianWeights(np.array([m.mean for m in models]), np.array([m.root for m in models]))
    else:
        weights = GaussianWeights.from_roots(mean.T, [m.root for m in models])

    assert_allclose(weights.predict(new), new @ mean)
    assert_allclose(weights.weight_covariance(), cov)
    assert_allclose(weights.weight_variance(), cov.diagonal().T)
    expected = np.einsum("ai,ij...,bj->ab...", new, cov, new)
    assert_allclose(weights.covariance(new), expected)
    assert_allclose(weights.variance(new + origin, origin), expected.diagonal().T)
    draws = weights.draw(new, 20_000, rng, widen=2)
    assert_allclose(draws.mean(axis=-1), new @ mean, atol=0.1)
    assert_allclose(draws.var(axis=-1), 4 * expected.diagonal().T, rtol=0.05)
