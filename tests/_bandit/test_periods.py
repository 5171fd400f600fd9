"""Comparisons within periods that the user gives."""

import pickle
from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, ndtr
from sklearn.base import clone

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


@pytest.mark.parametrize("n_days", [14, 600])
def test_the_verdict_is_that_of_the_stratified_test(n_days):
    days, arms, rates, visitors = shifting_test(n_days)
    bandit = ThompsonBandit().fit(None, arms, rates, visitors, period=days)
    assert_allclose(bandit.predict_proba()[0, 1], ndtr(mantel_haenszel_z(rates, visitors)), atol=0.015)
    assert_allclose(bandit.predict_reward().mean(), rates @ visitors / visitors.sum(), rtol=0.01)
    assert ThompsonBandit(prior=(1, 1)).fit(None, arms, rates, visitors).predict_proba()[0, 1] > 0.999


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


def test_merged_periods_keep_the_comparison_and_bound_the_state():
    days, arms, rates, visitors = shifting_test(1500)
    bandit, sizes = ThompsonBandit(), []
    for rows in np.split(np.arange(3000), 10):
        bandit.partial_fit(None, arms[rows], rates[rows], visitors[rows], period=days[rows])
        sizes.append(len(pickle.dumps(bandit)))
    assert sizes[-1] < 1.3 * sizes[3]
    assert_allclose(bandit.predict_proba()[0, 1], ndtr(mantel_haenszel_z(rates, visitors)), atol=0.03)


@pytest.mark.parametrize("half_life", [None, 20_000])
@pytest.mark.parametrize("form", ["%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "Day %-j", "%Y-D%j", "%-j"])
def test_text_in_any_order_and_one_arm_at_a_time_give_the_clean_report(form, half_life):
    days, arms, rates, visitors = shifting_test(70)
    rates *= np.where(arms & (days < 35), 1.4, 1)
    texts = pd.date_range("2025-01-01", periods=70)[days].strftime(form).to_numpy()
    clean = ThompsonBandit([0, 1], half_life=half_life).fit(None, arms, rates, visitors, period=days)
    shuffled, bandit = np.random.default_rng(0).permutation(140), clone(clean)
    for rows in shuffled[arms[shuffled] == 1], shuffled[arms[shuffled] == 0]:
        bandit.partial_fit(None, arms[rows], rates[rows], visitors[rows], period=texts[rows])
    for name in "lift", "lower":
        assert_allclose(bandit.lift(0)[name], clean.lift(0)[name], atol=1e-3)


@pytest.mark.parametrize("labels", [["spring", "fall"], ["01/02/2025", "03/01/2025"]])
def test_forgetting_refuses_periods_without_an_order(labels):
    with pytest.raises(ValueError, match="order of the periods"):
        ThompsonBandit(half_life=100).fit(None, [0, 1], [0, 1], period=labels)
    bandit = ThompsonBandit([0, 1], half_life=100)
    for label, rates in zip(labels, [[0.2, 0.1], [0.1, 0.2]], strict=True):
        bandit.partial_fit(None, [0, 1], rates, 500, period=label)
    assert bandit.predict() == 1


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
        ("date", "name of a column"),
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
    assert bandit.summary()["P(best)"].max() < 0.6
    assert bandit.winner() is None
