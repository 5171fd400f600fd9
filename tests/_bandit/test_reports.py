"""Daily reports, as they come out of an analytics tool."""

import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from skbayes import ThompsonBandit, simulate_bandit

# The rate doubles while the traffic moves to the new page, which is 10% better on every day.
CSV = """date,page,visitors,signups
2025-03-03,old,8000,240
2025-03-03,new,2000,66
2025-03-04,old,6000,240
2025-03-04,new,4000,176
2025-03-05,old,4000,200
2025-03-05,new,6000,330
2025-03-06,old,2000,120
2025-03-06,new,8000,528
"""
REPORT = pd.read_csv(io.StringIO(CSV))


def learn(bandit, report, period):
    rates = report["signups"] / report["visitors"]
    return bandit.partial_fit(None, report["page"], rates, report["visitors"], period=period)


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv])
def test_a_row_without_visitors_is_left_out(read):
    report = read(io.StringIO(CSV + "2025-03-07,old,0,0\n"))
    bandit = learn(ThompsonBandit(), report, report["date"])
    assert_allclose(bandit.lift("old")["lift"], 0.1, atol=0.005)
    assert bandit.pulls_.tolist() == [20_000, 20_000]
    before = pickle.dumps(bandit)
    with pytest.raises(ValueError, match="reward contains NaN"):
        bandit.partial_fit(None, ["old", "new"], [np.nan, np.nan], [0, 5], period=0)
    assert pickle.dumps(bandit) == before


def test_dates_in_text_are_dates():
    parsed = REPORT.assign(date=pd.to_datetime(REPORT["date"]))
    mixed = learn(ThompsonBandit(["old", "new"]), parsed[::2], parsed["date"][::2])
    learn(mixed, REPORT[1::2], REPORT["date"][1::2])
    assert_allclose(mixed.lift("old")["lift"], 0.1, atol=0.005)
    newest_first, in_order = (
        learn(ThompsonBandit(half_life=10_000), report, report["date"]) for report in (REPORT[::-1], parsed)
    )
    assert_allclose(newest_first.predict_reward(), in_order.predict_reward(), rtol=1e-3)


def test_a_report_in_order_of_time_needs_no_period():
    assert_allclose(learn(ThompsonBandit(), REPORT, None).lift("old")["lift"], 0.1, atol=0.005)


def test_a_price_list_is_exact():
    bandit = ThompsonBandit(likelihood="revenue")
    bandit.fit(None, [0, 1, 0, 1], [9.99, 9.99, 0, 0], [300, 300, 700, 700])
    assert_allclose(bandit.predict_reward(), 2.997, rtol=0.01)


@pytest.mark.parametrize(
    ("likelihood", "rewards", "weights"),
    [
        ("revenue", [3.17, 2.81, 0, 3.3], [900, 900, 40, 9]),
        ("revenue", [0, 0, 50.69, 44.63], [969, 973, 31, 27]),
        ("gaussian", [50, 51, 49, 50], [1000] * 4),
        ("gaussian", [0.03, -0.02, -0.01, 0.04], [1000] * 4),
        ("revenue", [0, 0, 1571.3 / 31, 1204.9 / 27], [969, 973, 31, 27]),
        ("gaussian", [4817.2 / 911, 5120.6 / 987, 4410.1 / 874, 4999.3 / 953], [911, 987, 874, 953]),
    ],
)
def test_a_total_divided_by_its_count_is_refused(likelihood, rewards, weights):
    with pytest.raises(ValueError, match="look like averages"):
        ThompsonBandit(likelihood=likelihood).fit(None, [0, 1, 0, 1], rewards, weights)


@pytest.mark.parametrize("prices", [[1299.99, 1499.99], np.float32([9.99, 19.99]), [0.00999, 0.01999]])
@pytest.mark.parametrize("likelihood", ["revenue", "gaussian"])
def test_prices_in_any_form_are_not_taken_for_averages(likelihood, prices):
    bandit = ThompsonBandit(likelihood=likelihood).fit(None, [0, 1, 0, 1], [*prices, 0, 0], [400] * 4)
    assert_allclose(bandit.predict_reward()[0], np.divide(prices, 2), rtol=0.02)


def test_counts_of_each_rating_equal_their_rows():
    arms, stars, counts = np.repeat([0, 1], 5), np.tile([1, 2, 3, 4, 5], 2), 40 + 9 * np.arange(10) % 31
    tallied = ThompsonBandit(likelihood="gaussian").fit(None, arms, stars, counts)
    single = ThompsonBandit(likelihood="gaussian").fit(None, arms.repeat(counts), stars.repeat(counts))
    assert_allclose(tallied.summary()["upper"], single.summary()["upper"], rtol=1e-5)


def test_late_rewards_find_their_day_after_a_long_report_with_the_newest_first():
    days = np.arange(70)[::-1]
    bandit = ThompsonBandit(["old", "new"]).fit(None, ["old"] * 70, [0.05] * 70, 10_000, period=days)
    bandit.partial_fit(None, ["new"], [0.1], 10_000, period=69)
    assert_allclose(bandit.lift("old")["lift"], 1, atol=0.1)


def test_a_list_among_the_arm_features_is_blamed_on_them():
    with pytest.raises(TypeError, match="arm_features holds a list"):
        ThompsonBandit(arm_features={"a": {"tags": ["x", "y"]}, "b": {"tags": ["x"]}}).select()


def test_a_rate_and_its_std_are_not_silently_taken_for_a_beta_prior():
    with pytest.warns(UserWarning, match=r"pass \(8.7, 281.3\)"):
        ThompsonBandit([0, 1], prior=(0.03, 0.01)).select()
    draws = ThompsonBandit([0, 1], prior=(8.7, 281.3)).sample_rewards(n_samples=5000, random_state=0)
    assert_allclose([draws.mean(), draws.std()], [0.03, 0.01], rtol=0.03)
    ThompsonBandit([0, 1], prior=(0.5, 0.5)).select()


def test_a_plan_may_mix_steady_and_changing_means():
    result = simulate_bandit(ThompsonBandit(), {"old": 0.1, "new": [0.1, 0.3]}, n_rounds=20, batch_size=10)
    assert_allclose(result.even_split_regret[0, [9, 19]], [0, 1])
    for means in {"old": [0.1] * 3, "new": [0.1] * 2}, lambda day: [0.1, 0.2]:
        with pytest.raises(ValueError, match=r"^means"):
            simulate_bandit(ThompsonBandit(), means)


def test_errors_in_a_catalogue_name_it():
    with pytest.raises(ValueError, match="'price' of arm_features"):
        ThompsonBandit(arm_features={"a": {"price": 1}, "b": {"price": np.inf}}).select()
