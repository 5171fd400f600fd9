"""Comparisons within periods, and the warning where they are needed."""

import pickle
import warnings
from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, ndtr

from skbayes import ThompsonBandit


def shifting_test(n_days, lift=0.0, seed=0):
    """Daily totals in which the rate doubles while the traffic moves from arm 0 to arm 1."""
    days, arms = np.divmod(np.arange(2 * n_days), 2)
    share = np.linspace(0.1, 0.9, n_days)[days]
    visitors = np.round(2000 * np.where(arms, share, 1 - share))
    rates = expit(np.linspace(-3.5, -2.75, n_days)[days] + lift * arms)
    return days, arms, np.random.default_rng(seed).binomial(visitors.astype(int), rates) / visitors, visitors


def mantel_haenszel_z(rates, visitors):
    wins, visitors = (rates * visitors).reshape(-1, 2), visitors.reshape(-1, 2)
    pooled = wins.sum(axis=1) / visitors.sum(axis=1)
    variance = pooled * (1 - pooled) @ (visitors.prod(axis=1) / visitors.sum(axis=1))
    return (wins[:, 1] - pooled * visitors[:, 1]).sum() / np.sqrt(variance)


@pytest.mark.parametrize("n_days", [14, 400])
def test_the_verdict_is_that_of_the_stratified_test(n_days):
    days, arms, rates, visitors = shifting_test(n_days)
    bandit = ThompsonBandit().fit(None, arms, rates, visitors, period=days)
    assert_allclose(bandit.predict_proba()[0, 1], ndtr(mantel_haenszel_z(rates, visitors)), atol=0.015)
    assert_allclose(bandit.predict_reward().mean(), rates @ visitors / visitors.sum(), rtol=0.01)
    assert ThompsonBandit().fit(None, arms, rates, visitors).predict_proba()[0, 1] > 0.999


@pytest.mark.parametrize("has_context", [False, True])
def test_gaussian_periods_match_least_squares_with_a_dummy_for_each(has_context):
    rng = np.random.default_rng(0)
    days, X = np.arange(6000) // 60, rng.normal(size=(6000, 1))
    arms = (rng.random(6000) < 0.1 + 0.008 * days) * 1
    rewards = 50 + days / 10 + 0.3 * arms + has_context * X[:, 0] + rng.normal(size=6000)
    bandit = ThompsonBandit(likelihood="gaussian").fit(X if has_context else None, arms, rewards, period=days)
    design = np.c_[arms, X, days[:, None] == np.arange(100)]
    covariance = np.linalg.inv(design.T @ design)
    gains = np.diff(bandit.sample_rewards([[0.0]] if has_context else None, 20_000, 0).reshape(2, -1), axis=0)
    assert_allclose(gains.mean(), (covariance @ design.T @ rewards)[0], atol=0.003)
    assert_allclose(gains.std(), np.sqrt(covariance[0, 0]), rtol=0.04)


def test_forgetting_goes_by_period_even_if_the_newest_rows_come_first():
    days, arms, rates, visitors = shifting_test(6)
    daily, backwards = ThompsonBandit(half_life=3000), slice(None, None, -1)
    for rows in np.split(np.arange(12), 6):
        daily.partial_fit(None, arms[rows], rates[rows], visitors[rows], period=days[rows])
    report = [column[backwards] for column in (arms, rates, visitors)]
    at_once = ThompsonBandit(half_life=3000).fit(None, *report, period=days[backwards])
    assert_allclose(at_once.predict_reward(), daily.predict_reward(), rtol=1e-3)


def test_the_state_stops_growing():
    days, arms, rates, visitors = shifting_test(500)
    bandit, sizes = ThompsonBandit(), []
    for rows in np.split(np.arange(1000), 5):
        bandit.partial_fit(None, arms[rows], rates[rows], visitors[rows], period=days[rows])
        sizes.append(len(pickle.dumps(bandit)))
    assert max(sizes) < 1.05 * sizes[0]


def test_a_day_is_the_same_period_in_any_form():
    days, arms, rates, visitors = shifting_test(5)
    dates = [date(2025, 3, 1) + timedelta(int(day)) for day in days]
    expected = ThompsonBandit().fit(None, arms, rates, visitors, period=days).predict_proba()
    forms = [
        pd.Series(pd.to_datetime(dates)),
        pl.Series(dates),
        np.array(dates, "M8[D]"),
        pd.PeriodIndex(dates, freq="D"),
    ]
    for period in *forms, [str(day) for day in dates], pd.Categorical(days):
        assert_allclose(
            ThompsonBandit().fit(None, arms, rates, visitors, period=period).predict_proba(), expected
        )
    late = ThompsonBandit([0, 1]).fit(None, arms[::2], rates[::2], visitors[::2], period=forms[0][::2])
    for row in range(1, 10, 2):
        late.partial_fit(None, 1, rates[row], visitors[row], period=dates[row])
    assert_allclose(late.predict_proba(), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("period", "message"),
    [
        (None, "period is missing"),
        ([1, 2], "period has shape"),
        (pd.NaT, "missing values"),
        (["a", np.nan] * 100, "missing values"),
        (pd.date_range("2025", periods=200, freq="s"), "Round times"),
    ],
)
def test_bad_periods_are_refused(period, message):
    bandit = ThompsonBandit().fit(None, [0, 1], [0, 1], period="first")
    before = pickle.dumps(bandit)
    with pytest.raises(ValueError, match=message):
        bandit.partial_fit(None, [0, 1] * 100, [0, 1] * 100, period=period)
    assert pickle.dumps(bandit) == before


def test_arms_that_never_met_get_no_verdict():
    bandit = ThompsonBandit().fit(None, [0, 1], [0.03, 0.06], 5000, period=["May", "June"])
    with pytest.warns(UserWarning, match="No period holds more than one arm"):
        assert bandit.summary()["P(best)"].max() < 0.6


@pytest.mark.parametrize("has_context", [False, True])
@pytest.mark.parametrize("at_once", [False, True])
def test_drift_under_shifting_traffic_gets_a_warning(at_once, has_context):
    _, arms, rates, visitors = shifting_test(14)
    X = np.arange(28.0)[:, None] // 2 % 2 if has_context else None
    bandit = ThompsonBandit()
    for rows in np.split(np.arange(28), 1 if at_once else 14):
        bandit.partial_fit(None if X is None else X[rows], arms[rows], rates[rows], visitors[rows])
    with pytest.warns(UserWarning, match="period=") as caught:
        assert "period=" in repr(bandit.summary())
    assert caught[0].filename == __file__
    with pytest.warns(UserWarning, match="period="):
        bandit.should_stop(0.001, X)


def test_harmless_histories_get_no_warning():
    rng = np.random.default_rng(0)
    even, steady, contextual = (
        ThompsonBandit(),
        ThompsonBandit([0, 1], random_state=0),
        ThompsonBandit([0, 1]),
    )
    for rate in np.linspace(0.03, 0.06, 14):
        even.partial_fit(None, [0, 1], rng.binomial(1000, rate, 2) / 1000, 1000)
        arms = steady.select(size=2000)
        steady.partial_fit(None, arms, rng.random(2000) < 0.03 + 0.02 * arms)
        X = rng.normal(size=(200, 1))
        arms = contextual.set_params(random_state=0).select(X)
        contextual.partial_fit(X, arms, rng.random(200) < expit((2 * arms - 1) * 2 * X[:, 0] + arms))
    grouped = ThompsonBandit().fit(None, np.repeat([0, 1], 2000), np.arange(4000) % 2000 < 100)
    with warnings.catch_warnings(action="error"):
        for bandit in even, steady, contextual, grouped:
            assert "period" not in repr(bandit.summary())
