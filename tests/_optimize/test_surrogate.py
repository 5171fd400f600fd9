"""The surrogate's numerics, against independent calculations."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, optimize, stats

from skbayes import Real
from skbayes._optimize._acquisition import log_expected_improvement
from skbayes._optimize._kernel import JITTER, Kernel, NegativeLogEvidence, log_prior
from skbayes._optimize._space import Space
from skbayes._optimize._surrogate import Evidence, Surrogate
from skbayes._optimize._warp import Warp

SPACE = Space({"x": Real(0, 1), "depth": [1, 2, 4, None], "kind": ["a", "b", "c"]})


def trials(n, seed=0):
    rng = np.random.default_rng(seed)
    units = SPACE.snap(rng.random((n, 4)))
    return units, np.sin(4 * units).sum(axis=1), rng


def test_the_evidence_and_its_gradient():
    units, targets, rng = trials(15)
    inputs, extra = SPACE.inputs(units), rng.random(15) / 10
    at = rng.normal(*log_prior(inputs, 3))
    loss, kernel = NegativeLogEvidence(inputs, targets, extra), Kernel(at, 2)
    rows = kernel.embed(inputs)
    density = stats.multivariate_normal(cov=kernel(rows, rows) + np.diag(kernel.noise + JITTER + extra))
    assert loss(at)[0] + 7.5 * np.log(2 * np.pi) == pytest.approx(-density.logpdf(targets))
    np.testing.assert_allclose(loss(at)[1], optimize.approx_fprime(at, lambda h: loss(h)[0], 1e-6), atol=1e-4)


def test_draws_have_the_posteriors_moments():
    units, scores, rng = trials(12)
    surrogate = Surrogate(SPACE, Evidence(SPACE.from_units(units), scores, np.zeros(12), np.zeros(12, bool)))
    new = trials(6, seed=1)[0]
    draws = np.array([surrogate.draw(rng)(new) for _ in range(300)])
    mean, std = surrogate.predict(new)
    assert (abs(draws.mean(axis=0) - mean) < 0.25 * std).all()
    np.testing.assert_allclose(draws.std(axis=0), std, rtol=0.2)


@pytest.mark.parametrize("mean", [-20, -3, 0, 4])
def test_log_expected_improvement(mean):
    expected = integrate.quad(lambda f: f * stats.norm.pdf(f, mean, 2), 0, 40, epsabs=0)[0]
    assert log_expected_improvement(np.array(mean + 1.0), np.array(2.0), 1) == pytest.approx(np.log(expected))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.lists(st.integers(-(10**12), 10**3), min_size=2, max_size=20, unique=True),
    st.sampled_from([1e-9, 1e9]),
)
def test_the_warp_is_monotone_invertible_and_free_of_units(numbers, unit):
    scores = np.append(np.sort(numbers), np.nan)
    warp = Warp(scores)
    warped = warp.forward(scores)
    assert (np.diff(warped[:-1]) >= 0).all() and warped[-1] < warped[0]
    np.testing.assert_allclose(warp.inverse(warped[:-1]), scores[:-1], atol=1e-9 * np.ptp(numbers))
    np.testing.assert_allclose(Warp(scores * unit).forward(scores * unit), warped, atol=1e-3)


@pytest.mark.parametrize("level_poor", [False, True])
def test_penalties_do_not_flatten_the_real_scores(level_poor):
    real = np.array([0.9, 0.9 - 1e-16, 0.8, 0.7, 0.5])
    warp = Warp(np.append(real, -1e12 - np.arange(20)), level_poor)
    assert warp.knee == pytest.approx(0.2)
    assert -np.diff(warp.forward(real))[1] > 0.1
