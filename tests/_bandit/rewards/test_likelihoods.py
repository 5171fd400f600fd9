"""Counts, revenue, priors and the lift, against closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import PoissonRegressor

from skbayes import ThompsonBandit


def interval(report):
    return np.c_[report["lower"], report["upper"]]


def test_counts_match_the_conjugate_gamma_posterior():
    bandit = ThompsonBandit(likelihood="poisson", prior=(2, 0.2)).fit(None, [0, 1], [1.5, 3], [100, 300])
    exact = stats.gamma(100 + np.array([150, 900]), scale=1 / (50 + np.array([100, 300])))
    assert_allclose(interval(bandit.summary()), np.transpose(exact.interval(0.95)), rtol=0.015)


def test_overdispersed_counts_get_wider_intervals():
    counts = np.random.default_rng(0).negative_binomial(1, 0.1, (2, 2000))
    report = ThompsonBandit(likelihood="poisson").fit(None, np.repeat([0, 1], 2000), counts.ravel()).summary()
    assert_allclose(report["upper"] - report["mean"], 1.96 * stats.sem(counts, axis=1), rtol=0.08)


def test_counts_may_differ_by_orders_of_magnitude():
    bandit = ThompsonBandit(likelihood="poisson").fit(None, [0, 1, 2], [1e-3, 5, 1e6], [1e6, 1e3, 10])
    assert_allclose(bandit.predict_reward()[0], [1e-3, 5, 1e6], rtol=0.01)


@pytest.mark.parametrize("batch", [3000, 100])
def test_contextual_counts_match_poisson_regression(batch):
    rng = np.random.default_rng(0)
    X, arms = rng.normal(size=(3000, 2)), rng.integers(2, size=3000)
    counts = rng.poisson(np.exp(1 + X[:, 0] * (arms - 0.5) + 0.3 * X[:, 1]))
    bandit = ThompsonBandit([0, 1], likelihood="poisson")
    for rows in np.arange(3000).reshape(-1, batch):
        bandit.partial_fit(X[rows], arms[rows], counts[rows])
    expected = PoissonRegressor(alpha=0).fit(X[arms == 1], counts[arms == 1]).predict(X[:9])
    assert_allclose(bandit.predict_reward(X[:9])[:, 1], expected, rtol=0.02)


def test_revenue_is_right_for_orders_of_any_shape():
    """The arms have the same mean log order, and only one of them has large orders."""
    rng = np.random.default_rng(0)
    samples = (rng.random((2, 40_000)) < 0.05) * rng.lognormal(3, [[0.1], [1.0]], (2, 40_000))
    bandit = ThompsonBandit(likelihood="revenue").fit(None, np.repeat([0, 1], 40_000), samples.ravel())
    report = bandit.summary()
    assert_allclose(report["mean"], samples.mean(axis=1), rtol=0.01)
    assert_allclose((report["upper"] - report["lower"])[1], 3.92 * stats.sem(samples[1]), rtol=0.1)


def test_revenue_follows_the_context_through_both_factors():
    rng = np.random.default_rng(0)
    X, arms = rng.integers(2, size=(20_000, 1)), rng.integers(2, size=20_000)
    chance, size = np.where(arms, 0.1 + 0.2 * X[:, 0], 0.2), np.where(arms, 50, 100 - 70 * X[:, 0])
    rewards = (rng.random(20_000) < chance) * size * rng.lognormal(-0.5, 1, 20_000)
    bandit = ThompsonBandit([0, 1], likelihood="revenue")
    for rows in np.arange(20_000).reshape(20, -1):
        bandit.partial_fit(X[rows], arms[rows], rewards[rows])
    observed = [[rewards[(X[:, 0] == x) & (arms == arm)].mean() for arm in (0, 1)] for x in (0, 1)]
    assert_allclose(bandit.predict_reward([[0], [1]]), observed, rtol=0.04)


def test_revenue_does_not_stop_on_a_few_orders_unless_the_lead_is_clear():
    def after(orders, visitors):
        weights = np.r_[visitors - np.array(orders), orders]
        return ThompsonBandit(likelihood="revenue").fit(None, [0, 1, 0, 1], [0, 0, 50, 50], weights)

    assert not after([0, 0], 1000).should_stop(1e9)
    assert not after([30, 33], 1000).should_stop(1e9)
    assert "too few orders" in repr(after([30, 33], 1000).summary())
    assert after([30, 70], 1000).should_stop(0.01)
    # The same lead, of 1.5 standard errors, is enough once there are more orders.
    assert not after([100, 122], 4000).should_stop(1e9)
    assert after([350, 391], 14_000).should_stop(1e9)
    assert after([3000, 3000], 100_000).should_stop(0.02)


@pytest.mark.parametrize("period", [None, "today"])
@pytest.mark.parametrize("likelihood", ["gaussian", "poisson", "revenue"])
def test_a_prior_is_in_the_units_of_the_reward(likelihood, period):
    bandit = ThompsonBandit([0, 1], likelihood=likelihood, prior={0: (30, 3), 1: (20, 1)})
    draws = bandit.sample_rewards(n_samples=20_000, random_state=0)
    assert_allclose([draws.mean(axis=1), draws.std(axis=1)], [[30, 20], [3, 1]], rtol=0.03)

    # Arm 0 now gets about as much evidence for 27 as its prior holds for 30.
    rewards, weights = ([27], [3]) if likelihood == "poisson" else ([0, 54], [45, 45])
    bandit.partial_fit(None, [0] * len(rewards), rewards, weights, period=period)
    assert_allclose(bandit.predict_reward()[0], [28.5, 20], atol=0.35)
    assert_allclose(bandit.sample_rewards(None, 20_000, 0).std(axis=1), [2.05, 1], rtol=0.08)
    assert_allclose(bandit.add_arm(2, prior=(40, 2)).predict_reward()[0, 2], 40, rtol=0.01)


def test_the_lift_matches_draws_from_the_beta_posteriors():
    bandit = ThompsonBandit(prior=(1, 1)).fit(None, ["old", "new", "odd"], [0.1, 0.13, 0.05], [500, 400, 100])
    table = bandit.lift("old", coverage=0.9).to_frame()
    assert table.columns.tolist() == ["arm", "lift", "lower", "upper", "P(better)"]
    assert table["arm"].tolist() == ["new", "odd"]
    old, *others = np.random.default_rng(1).beta([51, 53, 6], [451, 349, 96], (200_000, 3)).T
    ratios = others / old - 1
    assert_allclose(
        table[["lift", "lower", "upper"]].T, np.quantile(ratios, [0.5, 0.05, 0.95], axis=1), atol=0.01
    )
    assert_allclose(table["P(better)"], (ratios > 0).mean(axis=1), atol=0.005)
    with pytest.raises(ValueError, match="control holds the unknown arm"):
        bandit.lift("other")


def test_the_lift_over_a_negative_or_vanishing_control():
    noise = np.tile([-1, 1], 300)
    bandit = ThompsonBandit(likelihood="gaussian")
    bandit.fit(None, np.repeat([0, 1, 2], 200), np.repeat([-10, -8, 0], 200) + noise)
    assert_allclose(bandit.lift(0)["lift"], [0.2, 1], atol=0.01)
    assert np.isinf(bandit.lift(2)["upper"]).all()
    assert_allclose(bandit.lift(2)["P(better)"], 0)
