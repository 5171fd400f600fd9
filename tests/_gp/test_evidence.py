"""Each objective against dense algebra and finite differences, and the search that climbs them."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, stats
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import kernels as sk

from skbayes._gp.data import merge_rows
from skbayes._gp.exact import block_evidence, exact_evidence
from skbayes._gp.fitting.composite import local_blocks
from skbayes._gp.fitting.learn import refine
from skbayes._gp.fitting.maximize import maximize, penalized
from skbayes._gp.kernels.translate import translate
from skbayes._gp.model.model import Model
from skbayes._gp.prior import Prior
from skbayes._gp.settings import Settings
from skbayes._gp.solvers.fourier import sample_spectrum
from skbayes._gp.solvers.inducing import titsias_bound
from skbayes._gp.solvers.pivots import pivoted_cholesky
from skbayes._gp.solvers.weight_space import WeightSpaceSolver

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 2))
X[50:] = X[:10]
Y = 3 + np.sin(2 * X[:, :1]) + 0.3 * RNG.normal(size=(60, 1))
SCALES = RNG.uniform(0.5, 2, 60)
DATA = merge_rows(X, Y, np.ones(60), SCALES)[0][0]
KERNEL = 1.5 * sk.Matern([0.8, 2.0], nu=1.5) + 0.1 * sk.DotProduct()
PRIOR = Prior(translate(KERNEL, X)[0], 0.1, 2.5)
LINEAR = Prior(translate(0.7 * sk.DotProduct(0.0, "fixed"), X)[0], 0.1, 2.5)
SETTINGS = Settings(None, True, False, None, "auto", None, 1, np.random.default_rng(0), print)
SPACE = Model.build(SETTINGS, DATA, None, None).space


@pytest.mark.parametrize(
    ("objective", "prior"),
    [
        (exact_evidence, PRIOR),
        (partial(titsias_bound, X[:15]), PRIOR),
        (partial(block_evidence, local_blocks(PRIOR.kernel, DATA, 20, 4, RNG)), PRIOR),
        (WeightSpaceSolver(RNG).evidence, LINEAR),
    ],
    ids=["exact", "titsias", "blocks", "weight space"],
)
def test_gradient_equals_finite_differences(objective, prior):
    def value(vector):
        return objective(prior.with_vector(vector), DATA).value

    differences = [
        (value(prior.vector + h) - value(prior.vector - h)) / 2e-5 for h in 1e-5 * np.eye(len(prior.vector))
    ]
    found = objective(prior, DATA)
    assert_allclose(found.gradient, differences, rtol=1e-6, atol=1e-6)
    assert np.linalg.eigvalsh(found.information).min() > -1e-9


def test_merged_rows_give_the_density_of_all_rows():
    expected = stats.multivariate_normal(np.full(60, 2.5), KERNEL(X) + np.diag(0.1 * SCALES**2)).logpdf(
        Y[:, 0]
    )
    assert len(DATA) == 50
    assert exact_evidence(PRIOR, DATA).value + DATA.replicate_log_evidence(0.1) == pytest.approx(expected)


def test_weight_space_equals_function_space():
    found = WeightSpaceSolver(RNG).evidence(LINEAR, DATA)
    assert found.value == pytest.approx(exact_evidence(LINEAR, DATA).value)


def test_titsias_bound_rises_to_the_evidence():
    exact = exact_evidence(PRIOR, DATA)
    bounds = [
        titsias_bound(DATA.X[pivoted_cholesky(PRIOR.kernel, DATA.X, m)[0]], PRIOR, DATA) for m in (5, 20, 50)
    ]
    assert bounds[0].value < bounds[1].value < bounds[2].value == pytest.approx(exact.value, abs=1e-5)
    assert_allclose(bounds[2].information, exact.information, atol=1e-5)


def without_rescaling(prior, data):
    return exact_evidence(prior, data)._replace(fit_gradient=None)


def test_the_free_change_of_scale_equals_a_new_evaluation():
    start = SPACE.typical.with_vector(SPACE.typical.vector + 3 * SPACE.scale_direction)
    vector, found = penalized(exact_evidence, SPACE, start, DATA)
    again = penalized(without_rescaling, SPACE, start.with_vector(vector), DATA)[1]
    assert abs(vector - start.vector).max() > 1
    assert found.value == pytest.approx(again.value)
    assert_allclose(found.gradient, again.gradient, atol=1e-8)
    assert found.gradient @ SPACE.scale_direction == pytest.approx(0, abs=1e-6)


def test_the_trust_region_reaches_the_optimum_of_lbfgs_in_fewer_steps():
    def loss(vector):
        found = penalized(without_rescaling, SPACE, SPACE.typical.with_vector(vector), DATA)[1]
        return -found.value, -found.gradient

    steps = []
    ours = maximize(exact_evidence, SPACE, SPACE.typical, DATA, tolerance=1e-4, progress=steps.append)
    bounds = optimize.Bounds(SPACE.lower, SPACE.upper)
    theirs = optimize.minimize(loss, SPACE.typical.vector, jac=True, method="L-BFGS-B", bounds=bounds)
    assert ours.value == pytest.approx(-theirs.fun, abs=0.01)
    assert len(steps) < theirs.nfev


def test_a_search_that_runs_out_of_steps_warns():
    with pytest.warns(ConvergenceWarning, match="still improving"):
        refine(exact_evidence, SPACE, SPACE.start(30, 1.0), DATA, max_evaluations=2)


@pytest.mark.parametrize(
    ("kernel", "n_columns"),
    [
        (2.0 * sk.RBF([1.0, 3.0]), 2),
        (sk.Matern(nu=0.5) + 0.5, 2),
        (sk.RationalQuadratic(0.8, 0.6), 3),
        (0.5 * sk.Matern(4.0) * (sk.ExpSineSquared(0.7, 1.3) + 0.3) + sk.RBF(), 1),
    ],
    ids=repr,
)
def test_the_spectrum_rebuilds_the_kernel(kernel, n_columns):
    rng = np.random.default_rng(0)
    lags = rng.normal(size=(30, n_columns))
    frequencies, power = sample_spectrum(translate(kernel, lags)[0], 40_000, n_columns, rng)
    assert_allclose(
        np.cos(lags @ frequencies.T) @ power, kernel(lags, np.zeros((1, n_columns)))[:, 0], atol=0.03
    )


def test_pivots_stop_at_the_rank_and_rebuild_the_matrix():
    inputs = np.random.default_rng(0).normal(size=(400, 4))
    rows, factor = pivoted_cholesky(translate(sk.DotProduct(), inputs)[0], inputs, 50)
    assert len(rows) == 5
    assert_allclose(factor @ factor.T, sk.DotProduct()(inputs), atol=1e-9)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.integers(0, 10**6), st.integers(1, 3))
def test_merging_ignores_order_and_equates_weights_with_repeats(seed, n_columns):
    rng = np.random.default_rng(seed)
    inputs, targets = rng.integers(3, size=(12, n_columns)).astype(float), rng.normal(size=(12, 1))
    counts, scales = np.append(1, rng.integers(4, size=11)), rng.uniform(1, 2, 12)
    (weighted,), groups = merge_rows(inputs, targets, counts.astype(float), scales)
    rows = rng.permutation(np.repeat(np.arange(12), counts))
    (repeated,), _ = merge_rows(inputs[rows], targets[rows], np.ones(len(rows)), scales[rows])
    assert_allclose(weighted.X, np.unique(inputs[counts > 0], axis=0))
    assert_allclose(weighted.X[groups[counts > 0]], inputs[counts > 0])
    for name, values in vars(weighted).items():
        assert_allclose(getattr(repeated, name), values, atol=1e-12)
