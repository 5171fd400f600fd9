"""The surrogate's numerics, against independent calculations."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, optimize, stats
from sklearn.gaussian_process.kernels import Matern

from skbayes import Real
from skbayes._optimize.acquisition import log_expected_improvement
from skbayes._optimize.model.gaussian_process import JITTER, GaussianProcess
from skbayes._optimize.model.kernel import hyperprior
from skbayes._optimize.model.readings import RANKED
from skbayes._optimize.model.surrogate import fit_ranking
from skbayes._optimize.model.warp import ScoreWarp
from skbayes._optimize.space.region import Region
from skbayes._optimize.space.space import Space
from skbayes._optimize.trials import Trials

SPACE = Space({"x": Real(0, 1), "depth": [1, 2, 4, None], "kind": ["a", "b", "c"]})


def trials(n, seed=0):
    rng = np.random.default_rng(seed)
    units = SPACE.snap(rng.random((n, 4)))
    return units, np.sin(4 * units).sum(axis=1), rng


def random_process(n):
    units, values, rng = trials(n)
    prior = hyperprior(SPACE, *RANKED[:2])
    process = GaussianProcess(
        SPACE, units, SPACE.inputs(units), values, rng.random(n) / 10, rng.normal(*prior[:2]), 0.3
    )
    return process, np.diag(process.learned_noise + JITTER + process.known_noise)


def test_the_loss_and_its_gradient():
    process, noise = random_process(15)
    inputs, at = process.inputs, process.hyperparameters

    def loss(hyperparameters):
        return replace(process, hyperparameters=hyperparameters).loss()

    density = stats.multivariate_normal(cov=process.kernel(inputs, inputs) + noise)
    assert loss(at)[0] + 7.5 * np.log(2 * np.pi) == pytest.approx(-density.logpdf(process.values - 0.3))
    np.testing.assert_allclose(loss(at)[1], optimize.approx_fprime(at, lambda h: loss(h)[0], 1e-6), atol=1e-4)


def test_predictions_match_a_dense_solve():
    process, noise = random_process(15)
    units = trials(6, seed=1)[0]
    old, new, kernel = SPACE.inputs(process.units), SPACE.inputs(units), process.kernel
    gain = np.linalg.solve(kernel(old, old) + noise, kernel(old, new)).T
    mean, std = process.predict(units)
    np.testing.assert_allclose(mean, 0.3 + gain @ (process.values - 0.3))
    np.testing.assert_allclose(std**2, np.diag(kernel(new, new) - gain @ kernel(old, new)))


def test_without_a_stretch_the_correlation_is_scikit_learns_matern():
    space, units = Space({"x": Real(0, 1), "y": Real(0, 1)}), np.random.default_rng(0).random((5, 3))
    hyperparameters = np.log([0.3, 0.7, 1, 1, 1, 1, 1, 1])
    process = GaussianProcess(space, units, space.inputs(units), np.zeros(5), np.zeros(5), hyperparameters)
    np.testing.assert_allclose(process.correlation(units), Matern([0.3, 0.7], nu=2.5)(units[:, 1:]))


def test_hyperparameters_of_another_length_are_fitted_afresh():
    units, scores, _ = trials(12)
    seen = Trials(SPACE.from_units(units), scores, np.zeros(12), np.zeros(12, bool))
    fresh = fit_ranking(Region(SPACE), seen).process.hyperparameters
    resumed = fit_ranking(Region(SPACE), seen, start=np.zeros(len(fresh) + 1), refit=False)
    np.testing.assert_array_equal(resumed.process.hyperparameters, fresh)


def test_draws_have_the_posteriors_moments():
    units, scores, rng = trials(12)
    surrogate = fit_ranking(
        Region(SPACE), Trials(SPACE.from_units(units), scores, np.zeros(12), np.zeros(12, bool))
    )
    new = trials(6, seed=1)[0]
    draws = np.array([surrogate.process.draw(rng)(new) for _ in range(300)])
    mean, std = surrogate.process.predict(new)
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
    warp = ScoreWarp.for_ranking(scores)
    warped = warp.forward(scores)
    assert (np.diff(warped[:-1]) >= 0).all() and warped[-1] < warped[0]
    np.testing.assert_allclose(warp.inverse(warped[:-1]), scores[:-1], atol=1e-9 * np.ptp(numbers))
    np.testing.assert_allclose(ScoreWarp.for_ranking(scores * unit).forward(scores * unit), warped, atol=1e-3)


@pytest.mark.parametrize("flatten_poor", [False, True])
def test_penalties_do_not_flatten_the_real_scores(flatten_poor):
    real = np.array([0.9, 0.9 - 1e-16, 0.8, 0.7, 0.5])
    scores = np.append(real, -1e12 - np.arange(20))
    seen = Trials(SPACE.from_units(trials(25)[0]), scores, np.zeros(25), np.zeros(25, bool))
    warp = fit_ranking(Region(SPACE), seen, flatten_poor=flatten_poor).warp
    assert warp.knee == pytest.approx(0.2)
    assert -np.diff(warp.forward(real))[1] > 0.1
