"""partial_fit, against one fit to all rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.gaussian_process import kernels as sk

from skbayes import FeatureGPRegressor
from skbayes.kernels import Trend

FIXED = {"noise_variance": 0.04, "mean": 0.2, "optimizer": None, "random_state": 0}


def sample(n_rows=100, n_columns=2):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 3, size=(n_rows, n_columns))
    return X, np.sin(2 * X[:, 0]) + X[:, -1] / 2 + 0.2 * rng.normal(size=n_rows)


def assert_same_model(model, expected, X, y, atol=1e-8):
    assert_allclose(model.predict(X + 0.1, return_std=True), expected.predict(X + 0.1, True), atol=atol)
    assert_allclose(model.predict(X, return_cov=True)[1], expected.predict(X, return_cov=True)[1], atol=atol)
    assert_allclose(model.predict_loo(X, y, return_std=True), expected.predict_loo(X, y, True), atol=atol)


@given(st.lists(st.integers(1, 4), min_size=1, max_size=4))
@settings(max_examples=10, deadline=None, derandomize=True)
def test_any_batches_give_the_fit_to_all_rows(sizes):
    X, y = (values[: 84 + sum(sizes)] for values in sample())
    X[84::2] = X[:1]  # inputs that repeat, within a batch and across batches
    Y, counts, scales = np.column_stack([y, -y]), np.arange(len(y)) % 3, 1 + np.arange(len(y)) % 2
    model = FeatureGPRegressor(sk.Matern(1.0), **FIXED)
    for rows in np.split(np.arange(len(y)), np.cumsum([84, *sizes[:-1]])):
        model.partial_fit(X[rows], Y[rows], counts[rows], scales[rows])
    model, expected = pickle.loads(pickle.dumps(model)), clone(model).fit(X, Y, counts, scales)
    assert model._learned_count == counts[:84].sum()
    assert_same_model(model, expected, X, Y)
    assert model.log_marginal_likelihood_value_ == pytest.approx(expected.log_marginal_likelihood_value_)
    assert_allclose(model.predict_gradient(X[:3], True), expected.predict_gradient(X[:3], True), atol=1e-8)


@pytest.mark.parametrize("solver", ["cg", "inducing", "kalman", "neighbors", "weights"])
@pytest.mark.parametrize("shift", [0, 5], ids=["among", "beyond"])
def test_every_solver(solver, shift):
    X, y = sample(110, 1)
    X[108:] += shift
    if solver == "weights":
        model = FeatureGPRegressor(2.0 * sk.DotProduct(0.0, "fixed"), **FIXED)
    else:
        model = FeatureGPRegressor(sk.Matern(1.0, nu=2.5), solver=solver, **FIXED)
    model.fit(X[:108], y[:108]).partial_fit(X[108:], y[108:])
    assert_same_model(
        model, clone(model).fit(X, y), X, y, atol=5e-3 if solver in ("cg", "inducing") else 1e-8
    )


def test_hyperparameters_are_relearned_only_after_a_quarter_more_rows():
    X, y = sample()
    model = FeatureGPRegressor().fit(X[:80], y[:80])
    first = model.kernel_
    assert model.partial_fit(X[80:99], y[80:99]).kernel_ == first
    assert model.partial_fit(X[99:], y[99:]).kernel_ != first
    assert_same_model(model, FeatureGPRegressor().fit(X, y), X, y)


def test_new_rows_pass_through_the_likelihood():
    X, y = sample()
    model = FeatureGPRegressor(likelihood="lognormal").fit(X, np.exp(y))
    model.partial_fit(np.tile([[9.0, 9.0]], (20, 1)), np.full(20, 3.0))
    assert model.predict_quantiles([[9.0, 9.0]], [0.5]).item() == pytest.approx(3, rel=0.05)


def test_a_target_outside_the_chosen_likelihood_makes_it_choose_again():
    X, y = sample()
    counts = np.random.default_rng(0).poisson(np.exp(y))
    model = FeatureGPRegressor().fit(X, counts)
    assert model.predict_interval(X).min() >= 0
    model.partial_fit(X[:1], [-2.5])
    assert model.likelihood_ == clone(model).fit(np.vstack([X, X[:1]]), [*counts, -2.5]).likelihood_
    assert np.isfinite(model.log_predictive_density(X[:1], [-2.5]))


@pytest.mark.parametrize("transform", [lambda y: y + 5, np.exp], ids=["gaussian", "log"])
def test_a_mistyped_new_target_is_set_aside(transform):
    X, y = sample()
    model = FeatureGPRegressor().fit(X, transform(y))
    before = model.predict(X[:1])
    assert_allclose(model.partial_fit(X[:1], 100 * before).predict(X[:1]), before, rtol=0.03)


def test_a_leap_in_a_growing_series_stays_on_the_scale_of_its_log():
    t = np.arange(61.0)[:, None]
    y = np.exp(t[:, 0] / 15 + 0.2 * np.random.default_rng(0).normal(size=61))
    y[-1] *= 8
    model = FeatureGPRegressor(Trend()).fit(t[:-1], y[:-1]).partial_fit(t[-1:], y[-1:])
    assert_allclose(model.predict([[61.0]]), clone(model).fit(t, y).predict([[61.0]]), rtol=0.2)


@pytest.mark.parametrize("kernel", [None, 1.0 * sk.RBF()])
def test_new_levels_and_first_gaps_are_learned(kernel):
    X, y = sample()
    frame = pd.DataFrame({"x": X[:, 0], "shop": np.where(X[:, 1] > 1.5, "a", "b")})
    model = FeatureGPRegressor(kernel, likelihood="gaussian").fit(frame, y)
    for new in pd.DataFrame({"x": [1.0], "shop": ["c"]}), pd.DataFrame({"x": [np.nan], "shop": ["a"]}):
        before = model.predict(new).item()
        model.partial_fit(new, [before + 1], noise_scale=[0.05])
        assert model.predict(new).item() == pytest.approx(before + 1, abs=0.3)


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[1.0]], [1.0], "expecting 2 features"),
        ([[1.0, np.nan]], [np.nan], "NaN"),
        ([[1.0, 2.0]], [[1.0, 2.0]], "outputs"),
        ([[1.0, 2.0]], [-1.0], "lognormal"),
    ],
)
def test_a_refused_update_changes_nothing(X, y, message):
    rows, targets = sample(30)
    model = FeatureGPRegressor(likelihood="lognormal").fit(rows, np.exp(targets))
    before = model.predict([[1.0, np.nan]], return_std=True)
    with pytest.raises(ValueError, match=message):
        model.partial_fit(X, y)
    assert_array_equal(model.predict([[1.0, np.nan]], return_std=True), before)
