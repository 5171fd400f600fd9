"""Drift without ``period``: however the rewards arrive, arms are compared at like times."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit

from skbayes import ThompsonBandit


def make_log(likelihood, growth=2.0, n_days=10):
    """Identical arms, whose reward grows while the traffic moves from arm 0 to arm 1."""
    rng, day = np.random.default_rng(1), np.arange(n_days).repeat(2000)
    rate, n = 0.03 * np.linspace(1, growth, n_days)[day], len(day)
    reward = {
        "bernoulli": (rng.random(n) < rate) * 1.0,
        "revenue": (rng.random(n) < rate) * rng.lognormal(3, 0.7, n),
        "gaussian": rng.normal(100 * rate, 5),
        "poisson": rng.poisson(100 * rate) * 1.0,
    }[likelihood]
    arm = (rng.random(n) < np.linspace(0.1, 0.9, n_days)[day]) * 1
    return pd.DataFrame({"day": day, "arm": arm, "reward": reward, "paid": reward != 0, "plays": 1.0})


def learn(likelihood, batches, **arguments):
    bandit = ThompsonBandit([0, 1], likelihood=likelihood)
    for rows in batches:
        bandit.partial_fit(None, *(rows[name].to_numpy() for name in ("arm", "reward", "plays")), **arguments)
    return bandit


def assert_same_lift(bandit, other, share=0.1):
    """Compare the lifts and their intervals, to a share of an interval's half width."""
    found, expected = (
        each.lift(0).to_frame()[["lower", "lift", "upper"]].iloc[0] for each in (bandit, other)
    )
    assert_allclose(found, expected, atol=share * (expected["upper"] - expected["lift"]))


def ordered(log, *keys):
    return log.sort_values(list(keys), kind="stable")


def calls(log, *keys):
    return [rows for _, rows in log.groupby(list(keys))]


def tally(log):
    return log.groupby(["day", "arm", "reward"], as_index=False)["plays"].sum()


def averages(log):
    return log.groupby(["day", "arm"], as_index=False).agg(reward=("reward", "mean"), plays=("plays", "sum"))


IN_TIME = {
    "one log": lambda log: [log],
    "newest first": lambda log: [log[::-1]],
    "daily": lambda log: calls(log, "day"),
    "small batches": lambda log: [log[start : start + 25] for start in range(0, len(log), 25)],
    "by day and arm": lambda log: [ordered(log, "day", "arm")],
    "by day and reward": lambda log: [ordered(log, "day", "reward")],
    "an arm in each call": lambda log: calls(log, "day", "arm"),
    "an outcome in each call": lambda log: calls(log, "day", "paid"),
    "tally": lambda log: [tally(log)],
    "tally, zeros first": lambda log: [ordered(tally(log), "day", "reward")],
    "tally, zeros last": lambda log: [tally(log)[::-1]],
    "averages": lambda log: [averages(log)],
    "averages, mixed within days": lambda log: [ordered(averages(log).sample(frac=1, random_state=0), "day")],
    "an average in each call": lambda log: calls(averages(log), "day", "arm"),
}
N_FORMS = {"bernoulli": 14, "revenue": 11, "gaussian": 7, "poisson": 7}  # Only rates are tried in all.


@pytest.mark.parametrize(
    ("likelihood", "form"), [(name, form) for name, n in N_FORMS.items() for form in list(IN_TIME)[:n]]
)
def test_the_order_of_arrival_stands_in_for_periods(likelihood, form):
    log = make_log(likelihood)
    bandit = learn(likelihood, IN_TIME[form](log))
    assert_same_lift(bandit, learn(likelihood, [log], period=log["day"]), share=0.2)
    assert bandit.winner() is None


@pytest.mark.parametrize(
    "arrange",
    [
        lambda log: [ordered(log, "arm")],
        lambda log: [ordered(log, "reward")],
        lambda log: [ordered(log, "arm")[start : start + 1500] for start in range(0, len(log), 1500)],
        lambda log: [ordered(averages(log), "arm")],
        lambda log: [averages(log).sample(frac=1, random_state=0)],
        lambda log: [tally(log).sample(frac=1, random_state=0)],
    ],
)
def test_rows_that_are_not_in_order_of_time_are_one_moment(arrange):
    log = make_log("bernoulli")
    assert_same_lift(learn("bernoulli", arrange(log)), learn("bernoulli", [log], period=0), share=0.01)


def test_the_lift_is_that_of_a_regression_with_a_dummy_for_each_day():
    log = make_log("gaussian")
    design = np.c_[log["arm"], pd.get_dummies(log["day"], dtype=float)]
    gain = np.linalg.lstsq(design, log["reward"], rcond=None)[0][0]
    pooled = log.groupby("arm")["reward"].mean().diff()[1]
    assert pooled - gain > 0.8
    assert_allclose(np.diff(learn("gaussian", [log]).predict_reward()), gain, atol=0.02)


def test_steady_traffic_keeps_the_interval_of_pooled_totals():
    rng = np.random.default_rng(0)
    arms, rewards = rng.integers(2, size=30_000), rng.random(30_000) < 0.045
    report = ThompsonBandit().fit(None, arms, rewards).summary()
    rates, plays = np.bincount(arms, rewards) / np.bincount(arms), np.bincount(arms)
    errors = (plays * rates * (1 - rates)) ** -0.5
    assert_allclose(logit(report["upper"]) - logit(report["lower"]), 3.92 * errors, rtol=0.03)


def test_a_new_arm_is_compared_with_its_own_time():
    rng, bandit = np.random.default_rng(0), ThompsonBandit(["old"])
    for _ in range(10):
        bandit.partial_fit(None, "old", rng.binomial(20_000, 0.03) / 20_000, 20_000)
    bandit.add_arm("new")
    for _ in range(3):
        bandit.partial_fit(None, ["old", "new"], rng.binomial(10_000, 0.06, 2) / 10_000, 10_000)
    assert abs(bandit.lift("old")["lift"][0]) < 0.08
    assert bandit.winner() is None
