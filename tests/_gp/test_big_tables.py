"""Thresholds, many levels, dates and sentences under the default settings."""

import pickle
from copy import deepcopy

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.gaussian_process.kernels import Matern
from sklearn.metrics import log_loss
from sklearn.metrics import root_mean_squared_error as rmse

from skbayes import FeatureGPClassifier, FeatureGPRegressor
from skbayes._gp.kernels.calendar import CalendarSeason


def coverage(model, X, y):
    low, high = model.predict_interval(X).T
    return np.mean((low <= y) & (y <= high))


def thresholds(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(n_rows, 3))
    f = 5 * (X[:, 0] > 0.5) * (X[:, 1] > 0.3) + 2 * X[:, 2]
    return X, f, f + 0.3 * rng.normal(size=n_rows)


@pytest.fixture(scope="module")
def stepped():
    X, _, y = thresholds(2600, 0)
    return FeatureGPRegressor(random_state=0).fit(X, y)


def test_thresholds_are_found_with_honest_errors(stepped):
    (X, _, y), (new, f, y_new) = thresholds(2600, 0), thresholds(2000, 1)
    assert np.median(abs(stepped.predict(new) - f)) < 0.08
    assert 0.93 < coverage(stepped, new, y_new) < 0.98
    assert abs(stepped.predict_loo(X, y) - y).mean() == pytest.approx(
        abs(stepped.predict(new) - y_new).mean(), rel=0.08
    )
    assert "trees" in str(stepped.summary()) and "known groups and times" in str(stepped.summary())


def test_slopes_and_integrals_go_through_the_trees(stepped):
    assert stepped.predict_gradient(thresholds(200, 1)[0])[:, 2].mean() == pytest.approx(2, abs=0.4)
    mean, std = stepped.integrate([(0, 1)] * 3, return_std=True)
    assert abs(mean - (5 * 0.5 * 0.7 + 1)) < 0.04 and std < 0.04


def test_draws_and_covariances_agree_with_the_marginals(stepped):
    X = thresholds(5, 1)[0]
    mean, std = stepped.predict(X, return_std=True)
    assert_allclose(stepped.predict(X, return_cov=True)[1].diagonal(), std**2)
    whole = stepped._outputs[0].complete
    draws = whole.draw(X, 20_000, np.random.default_rng(0))
    assert_allclose(np.cov(draws), whole.covariance(X), atol=0.05 * whole.marginals(X)[1].max())
    assert_allclose(pickle.loads(pickle.dumps(stepped)).predict(X), mean)


def test_rows_in_a_new_region_count_in_full_and_leave_the_rest_alone(stepped):
    known, far = thresholds(300, 1)[0], thresholds(20, 2)[0] * 0.1 + [3, 0, 0]
    model = deepcopy(stepped).partial_fit(far, np.full(20, 7.0))
    assert_allclose(model.predict(far), 7, atol=0.5)
    assert rmse(model.predict(known), stepped.predict(known)) < 0.05


def test_a_given_kernel_stays_as_given():
    X, _, y = thresholds(250, 0)
    assert "trees" not in str(FeatureGPRegressor(1.0 * Matern()).fit(X, y).summary())


def test_thousands_of_customers_are_pooled_and_new_ones_are_learned():
    rng = np.random.default_rng(0)
    who, x = rng.integers(1200, size=5000), rng.normal(size=5000)
    X, y = (
        pd.DataFrame({"who": [f"c{k}" for k in who], "x": x}),
        rng.normal(size=1200)[who] + x + 0.5 * rng.normal(size=5000),
    )
    model = FeatureGPRegressor(random_state=0).fit(X[:4000], y[:4000])
    assert rmse(model.predict(X[4000:]), y[4000:]) < 0.66  # With the true variances, it is 0.62.
    assert coverage(model, X[4000:], y[4000:]) > 0.92
    assert coverage(model, X[4000:].assign(who="stranger"), y[4000:]) > 0.9
    newcomer = pd.DataFrame({"who": ["newcomer"] * 10, "x": np.linspace(-1, 1, 10)})
    assert model.partial_fit(newcomer, 2 + newcomer["x"]).predict({"who": "newcomer", "x": 0.0})[
        0
    ] == pytest.approx(2, abs=0.3)


@pytest.mark.parametrize(("n_shops", "n_days"), [(2, 70), (20, 140)])
def test_a_weekly_pattern_goes_on_into_the_future(n_shops, n_days):
    rng = np.random.default_rng(0)
    days = pd.date_range("2023-01-01", periods=n_days + 28)
    X = pd.DataFrame([(day, f"shop {k}") for day in days for k in range(n_shops)], columns=["day", "shop"])
    f = np.tile(rng.normal(100, 20, n_shops), len(days)) - 20 * (X["day"].dt.day_of_week >= 5)
    y = (
        f + np.repeat(rng.normal(0, 2, len(days)), n_shops) + rng.normal(0, 2, len(X))
    )  # A day's luck is shared.
    n = n_shops * n_days
    model = FeatureGPRegressor(random_state=0).fit(X[:n], y[:n])
    assert rmse(model.predict(X[n:]), f[n:]) < 2.5
    assert coverage(model, X[n:], y[n:]) > 0.85
    again = FeatureGPRegressor(model.kernel_, optimizer=None).fit(X[:140], y[:140])
    assert "weekday" in repr(again.kernel_)


def test_a_seasons_slope_is_that_of_finite_differences():
    kernel, rng = CalendarSeason(1, "hour"), np.random.default_rng(0)
    A, B = rng.uniform(0, 1e6, (2, 4, 2))
    V = np.ones_like(A)
    assert_allclose(kernel.slope(A, V, B), (kernel(A + V, B) - kernel(A - V, B)) / 2, atol=1e-10)
    assert_allclose(kernel.slope_variance(A, V), np.diag(1 - kernel(A + V, A - V)) / 2, rtol=1e-5)


def test_broad_effects_and_fine_detail_get_a_kernel_each():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(700, 4)).round(2)
    f = 3 * np.sin(3 * X[:, 0]) * np.cos(3 * X[:, 1]) + 0.5 * np.sin(12 * X[:, 2]) * np.sin(12 * X[:, 3])
    model = FeatureGPRegressor().fit(X[:420], f[:420] + 0.05 * rng.normal(size=420))
    assert repr(model.kernel_).count("Matern") == 2
    assert rmse(model.predict(X[420:]), f[420:]) < 0.1


@pytest.fixture(scope="module")
def notes():
    rng = np.random.default_rng(0)
    words, is_late = [f"word{chr(97 + k % 26)}{k // 26}" for k in range(300)], rng.random(300) < 0.5
    texts = [
        " ".join(rng.permutation([*rng.choice(words, 8), "late" if late else "fine"])) for late in is_late
    ]
    return pd.DataFrame({"note": texts, "x": rng.normal(size=300)}), is_late


def test_sentences_are_read_in_any_container_and_case(notes):
    X, is_late = notes
    model = FeatureGPClassifier().fit(X[:150], is_late[:150])
    assert model.score(X[150:], is_late[150:]) > 0.93
    assert model.relevance_[0] > 0.9 and "sentences" in str(model.summary())
    expected = model.predict_proba(X[150:])
    assert_allclose(model.predict_proba(pl.DataFrame(X[150:].to_dict("list"))), expected)
    assert_allclose(model.predict_proba(X[150:].assign(note=X["note"].str.upper() + "!")), expected)
    assert 0.05 < model.predict_proba({"note": None, "x": 0.0})[0, 1] < 0.95


def test_a_stream_of_sentences_may_bring_a_first_gap(notes):
    X, is_late = notes
    y = 3.0 * is_late + X["x"] + 0.1 * np.random.default_rng(1).normal(size=300)
    model = FeatureGPRegressor().fit(X[:150], y[:150]).partial_fit(X[150:152].assign(x=np.nan), y[150:152])
    assert rmse(model.predict(X[152:]), y[152:]) < 0.5


def test_sentences_are_found_in_a_stream_that_starts_small(notes):
    X, is_late = notes
    y, model = 3.0 * is_late + X["x"], FeatureGPRegressor()
    for rows in slice(5), slice(5, 12), slice(12, 30), slice(30, 150):
        model.partial_fit(X[rows], y[rows])
    assert rmse(model.predict(X[150:]), y[150:]) < 0.6


@pytest.fixture(scope="module")
def rare():
    X, f, _ = thresholds(5600, 0)
    chances = np.exp(f / 1.5 - 6)
    y = np.random.default_rng(1).random(5600) < chances
    return FeatureGPClassifier(random_state=0).fit(X[:2600], y[:2600]), X[2600:], y[2600:], chances[2600:]


def test_a_rare_class_gets_its_rate_and_intervals_that_hold(rare):
    model, X, y, chances = rare
    predicted, (low, high) = model.predict_proba(X)[:, 1], model.predict_proba_interval(X)[:, 1].T
    assert predicted.mean() == pytest.approx(chances.mean(), rel=0.15)
    assert log_loss(y, predicted) < 1.06 * log_loss(y, chances)
    assert np.mean((low <= chances) & (chances <= high)) > 0.88


def test_the_probabilities_of_a_big_table_take_no_variance(rare, monkeypatch):
    model, X, *_ = rare
    expected = model.predict_proba(X[:5])
    monkeypatch.delattr(type(model._fit.posteriors[0]), "_moments")
    assert_allclose(np.vstack([model.predict_proba(row[None]) for row in X[:5]]), expected)


def test_rows_with_many_labels_keep_their_own_rates():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(220, 2))
    rates = expit(2 * (X[:, 0] > 0.5) - 1 + rng.normal(0, 0.5, 220))
    sales = rng.binomial(500, rates)
    model = FeatureGPClassifier().fit(
        np.vstack([X, X]), np.arange(440) < 220, sample_weight=np.append(sales, 500 - sales)
    )
    assert rmse(model.predict_proba(X)[:, 1], rates) < 0.03


@pytest.mark.slow
def test_many_repeated_rows_keep_their_own_levels():
    rng = np.random.default_rng(0)
    X, f = rng.uniform(size=(2600, 2)), rng.normal(size=2600)
    model = FeatureGPRegressor(random_state=0).fit(
        np.tile(X, (4, 1)), np.tile(f, 4) + 0.3 * rng.normal(size=10_400)
    )
    assert rmse(model.predict(X), f) < 0.2
    assert coverage(model, X, f + 0.3 * rng.normal(size=2600)) > 0.93


def test_the_trees_do_not_change_with_the_order_or_the_units():
    X, _, y = thresholds(250, 0)
    X[::9, 2], order = np.nan, np.random.default_rng(0).permutation(250)
    model, other = (
        FeatureGPRegressor().fit(X, y),
        FeatureGPRegressor().fit(1e6 * X[order] + 7, 1e-3 * y[order]),
    )
    assert "trees" in str(model.summary())
    assert_allclose(1e3 * other.predict(1e6 * X + 7), model.predict(X), atol=1e-4)


def test_too_many_classes_are_refused_before_any_work():
    with pytest.raises(ValueError, match=r"900 classes, and the limit is 200\. Merge"):
        FeatureGPClassifier().fit(np.arange(9000.0)[:, None], np.arange(9000) % 900)
