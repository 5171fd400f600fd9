"""Winners that may be asked for daily, the learned prior, and means over all visitors."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from skbayes import ThompsonBandit, simulate_bandit
from skbayes._bandit.winner import LEAD_WEIGHTS, LEADS


def test_the_verdict_turns_where_the_exact_likelihood_ratio_does():
    """Given each day's total of rare conversions, arm 1's part of it is binomial."""
    plays, wins = (
        np.array([[90, 10], [50, 50], [20, 80]]) * 1000,
        np.array([[270, 38], [250, 290], [160, 720]]),
    )
    odds = plays[:, 1] / plays[:, 0] * np.exp(np.append(0, LEADS))[:, None]
    likelihoods = stats.binom.pmf(wins[:, 1], wins.sum(axis=1), odds / (1 + odds)).prod(axis=1)
    error_rate = 2 / (LEAD_WEIGHTS @ likelihoods[1:] / likelihoods[0])
    assert_allclose(LEAD_WEIGHTS.sum(), 1)
    for prior in None, (1, 1), {0: (900, 1000), 1: (1, 1000)}:
        bandit = ThompsonBandit(prior=prior).fit(None, [0, 1] * 3, (wins / plays).ravel(), plays.ravel())
        assert bandit.winner(1.15 * error_rate) == 1
        assert bandit.winner(error_rate / 1.15) is None


@pytest.mark.slow
def test_identical_arms_rarely_give_a_winner_and_a_better_one_is_found():
    rates = np.linspace(0.03, 0.06, 12)
    plan = {"n_rounds": 60_000, "batch_size": 5000, "n_runs": 30, "error_rate": 0.1, "random_state": 0}
    alike = simulate_bandit(ThompsonBandit(min_share=0.1), {"a": rates, "b": rates}, **plan)
    assert alike.stopped.mean() <= 0.1
    better = simulate_bandit(ThompsonBandit(min_share=0.5), {"a": rates, "b": 1.2 * rates}, **plan)
    assert better.stopped.mean() > 0.9
    assert not better.wrong.any()


def test_a_simulation_stops_on_the_winner():
    means, plan = {"a": 0.1, "b": 0.3}, {"n_rounds": 3000, "batch_size": 200, "error_rate": 0.05}
    result = simulate_bandit(ThompsonBandit(min_share=0.5), means, **plan, random_state=0)
    assert result.bandit.winner() == "b"
    assert (result.choices[0, result.duration[0] :] == "b").all()
    assert result.duration[0] < 1000
    with pytest.raises(ValueError, match="not both"):
        simulate_bandit(ThompsonBandit(), means, **plan, threshold=0.01)


def test_a_winner_must_beat_every_arm_and_leads_the_summary():
    bandit = ThompsonBandit(list("abc")).fit(None, list("ab"), [0.1, 0.2], 5000)
    assert bandit.winner() is None
    assert bandit.summary().parts[0].startswith("No winner yet")
    assert bandit.partial_fit(None, list("abc"), [0.1, 0.2, 0.199], 5000).winner() is None
    assert bandit.remove_arm("c").summary().parts[0].startswith("Winner: b")


@pytest.mark.parametrize("likelihood", ["bernoulli", "poisson", "revenue"])
def test_two_lucky_plays_make_no_winner(likelihood):
    bandit = ThompsonBandit([0, 1], likelihood=likelihood)
    assert bandit.winner() is None
    assert bandit.fit(None, [0, 0, 1, 1], [0, 1, 0, 1], [4990, 10, 28, 2]).winner() is None


@pytest.mark.parametrize(
    ("likelihood", "prior"),
    [
        ("bernoulli", (1e5, 9e5)),
        ("poisson", (0.1, 1e-4)),
        ("revenue", (0.1, 1e-4)),
        ("gaussian", (0.1, 1e-4)),
    ],
)
@pytest.mark.filterwarnings("ignore:Most rewards are zero")
def test_a_firm_and_wrong_prior_makes_no_winner(likelihood, prior):
    bandit = ThompsonBandit(likelihood=likelihood, prior={0: prior})
    bandit.fit(None, [0, 0, 1, 1], [0, 1, 0, 1], [57_000, 3000] * 2)
    assert bandit.predict() == 0
    assert bandit.winner() is None


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_a_gaussian_winner_has_no_units(unit):
    rng = np.random.default_rng(0)
    arms, noise = rng.integers(2, size=2000), rng.normal(size=2000)
    for gain, expected in (0, None), (0.25, 1):
        rewards = unit * (100 + gain * arms + noise)
        assert ThompsonBandit(likelihood="gaussian").fit(None, arms, rewards).winner() == expected


@pytest.mark.parametrize("error_rate", [0, 0.95, 5, np.nan, "0.05"])
def test_a_bad_error_rate_is_named(error_rate):
    with pytest.raises(ValueError, match="error_rate"):
        ThompsonBandit([0, 1]).winner(error_rate)


def test_an_arm_without_conversions_starts_from_the_common_rate():
    bandit = ThompsonBandit().fit(None, ["old", "new"], [0.002, 0], [5000, 30])
    assert 0.001 < bandit.predict_reward()[0, 0] < 0.003
    assert not bandit.should_stop(1e-4)
    textbook = ThompsonBandit(prior=(1, 1)).fit(None, ["old", "new"], [0.002, 0], [5000, 30])
    assert_allclose(textbook.predict_reward(), [[1 / 32, 11 / 5002]])


def segmented_test(likelihood, n=40_000):
    """B helps the many new visitors a little, and hurts the few returning ones a lot."""
    rng = np.random.default_rng(0)
    is_new, is_b = rng.random(n) < 0.8, rng.random(n) < 0.5
    rewards = rng.random(n) < np.where(is_new, np.where(is_b, 0.026, 0.02), np.where(is_b, 0.2, 0.3))
    if likelihood == "revenue":
        rewards = rewards * rng.gamma(4, np.where(is_new, 5, 10))
    X = pd.DataFrame({"segment": np.where(is_new, "new", "returning"), "age": rng.normal(40, 9, n)})
    return X, np.where(is_b, "B", "A"), rewards * 1.0


@pytest.mark.parametrize("likelihood", ["bernoulli", "poisson", "revenue"])
def test_verdicts_are_those_of_the_mean_over_the_visitors(likelihood):
    X, arms, rewards = segmented_test(likelihood)
    bandit = ThompsonBandit(["A", "B"], likelihood=likelihood)
    for rows in np.split(np.arange(len(X)), 10):
        bandit.partial_fit(X.iloc[rows], arms[rows], rewards[rows])
    cells = pd.Series(rewards).groupby([X["segment"], arms]).mean().unstack()
    stratified = X["segment"].value_counts(normalize=True) @ cells
    report, lift = bandit.summary(), bandit.lift("A")
    assert_allclose(report["mean"], stratified, rtol=0.01)
    assert_allclose(report["mean"], bandit.summary(X)["mean"], rtol=0.003)
    assert_allclose(lift["lift"], stratified["B"] / stratified["A"] - 1, atol=0.01)
    assert lift["P(better)"][0] == report["P(best)"][1]
    assert bandit.winner() == "A"
    assert bandit.winner(X=X[X["segment"] == "new"]) != "A"

    few = bandit.lift("A", X[:200])
    draws = bandit.sample_rewards(X[:200], 4000, 0).mean(axis=0)
    assert_allclose(
        [*few["lower"], *few["upper"]], np.quantile(draws[1] / draws[0] - 1, [0.025, 0.975]), atol=0.005
    )


def test_the_stop_is_that_of_the_summary():
    X, arms, rewards = segmented_test("bernoulli", 3000)
    bandit = ThompsonBandit().fit(X, arms, rewards)
    loss = bandit.summary()["expected loss"].min()
    assert bandit.should_stop(1.01 * loss)
    assert not bandit.should_stop(0.99 * loss)


@pytest.mark.parametrize("period", [None, [1] * 4])
def test_a_mature_bandit_keeps_playing_the_arm_that_trails_in_a_segment(period):
    """Exact draws would starve it, and leave the lift's interval wherever bad luck had put it."""
    bandit = ThompsonBandit(random_state=0)
    bandit.fit([[0], [0], [1], [1]], [0, 1, 0, 1], [0.05, 0.05, 0.1, 0.0985], 400_000, period=period)
    lead = 0.0015 / np.sqrt((0.1 * 0.9 + 0.0985 * 0.9015) / 400_000)  # in standard errors
    chances = bandit.predict_proba([[1]])[0, 1], np.mean(bandit.select(np.ones((50_000, 1))) == 1)
    assert_allclose(stats.norm.isf(chances), [lead, lead / 1.5], atol=0.1)
