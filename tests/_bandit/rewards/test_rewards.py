"""The reward models and their integrals, against exact answers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression

from skbayes import ThompsonBandit


def exact_best(pairs):
    arms = [stats.beta(*pair) for pair in pairs]
    u = (np.arange(4000) + 0.5) / 4000
    return [np.prod([o.cdf(arm.ppf(u)) for o in arms if o is not arm], axis=0).mean() for arm in arms]


@pytest.mark.parametrize(
    "pairs",
    [
        [(3, 9), (5, 8), (1, 1)],
        [(0.5, 0.5), (0.2, 3), (2, 0.3)],
        [(1e5, 1e7), (1.003e5, 1e7), (1, 99), (30, 3000)],
    ],
)
def test_probabilities_and_draws_match_the_beta_integral(pairs):
    bandit, expected = ThompsonBandit(range(len(pairs)), prior=pairs, random_state=0), exact_best(pairs)
    assert_allclose(bandit.predict_proba()[0], expected, atol=2e-4)
    assert_allclose(np.bincount(bandit.select(size=200_000)) / 200_000, expected, atol=0.005)


@pytest.mark.parametrize("small", [0.05, 1e-4])
def test_rates_that_round_to_zero_or_one_do_not_tie(small):
    # A Beta(a, 1) variable is exp(-Exponential(a)), and a Beta(1, b) variable is one less that.
    for pairs, first in ([(small, 1), (3 * small, 1)], 0.25), ([(1, small), (1, 3 * small)], 0.75):
        bandit = ThompsonBandit([0, 1], prior=pairs, random_state=0)
        assert_allclose(bandit.predict_proba()[0, 0], first, atol=2e-4)
        assert_allclose(np.mean(bandit.select(size=100_000) == 0), first, atol=0.005)


@pytest.mark.parametrize("prior", [None, (1, 1)])
def test_many_arms_of_mixed_widths(prior):
    rng = np.random.default_rng(0)
    trials = 10 ** rng.uniform(1.5, 6, 60)
    bandit = ThompsonBandit(prior=prior, random_state=0).fit(
        None, range(60), rng.uniform(0.2, 0.3, 60), trials
    )
    assert_allclose(
        bandit.predict_proba()[0],
        np.bincount(bandit.select(size=60_000), minlength=60) / 60_000,
        atol=0.005 if prior else 0.01,
    )


def test_summary_matches_beta_formulas():
    bandit = ThompsonBandit(["b", "a"], prior={"b": (2, 5), "a": (1, 1)}).fit(
        None, list("aabb"), [1, 0, 1, 0], [30, 70, 40, 60]
    )
    report, a, b = bandit.summary(coverage=0.9), stats.beta(31, 71), stats.beta(42, 65)
    assert report["pulls"].tolist() == [100, 100]
    assert_allclose(report["mean"], [a.mean(), b.mean()])
    assert_allclose(np.c_[report["lower"], report["upper"]], [a.interval(0.9), b.interval(0.9)])
    best = integrate.quad(lambda x: 1 - a.cdf(x) * b.cdf(x), 0, 1)[0]
    assert_allclose(report["expected loss"], best - report["mean"], rtol=1e-3)
    assert bandit.should_stop(1.01 * (best - b.mean()))
    assert not bandit.should_stop(0.99 * (best - b.mean()))


@pytest.mark.slow
def test_the_stopping_rule_bounds_the_loss_under_the_prior():
    rng, losses = np.random.default_rng(0), []
    for rates in rng.random((80, 2)):
        bandit = ThompsonBandit([0, 1], prior=(1, 1))
        while not bandit.should_stop(0.02):
            bandit.partial_fit(None, [0, 1], rng.binomial(5, rates) / 5, [5, 5])
        losses.append(rates.max() - rates[bandit.predict()[0]])
    assert np.mean(losses) < 0.02


def test_gaussian_arms_get_their_own_t_intervals():
    rng = np.random.default_rng(0)
    samples = [rng.normal(50, 2, 800), rng.normal(51, 6, 400)]
    bandit = ThompsonBandit(likelihood="gaussian").fit(None, [0] * 800 + [1] * 400, np.concatenate(samples))
    report = bandit.summary()
    for arm, sample in enumerate(samples):
        expected = stats.ttest_1samp(sample, 0).confidence_interval()
        assert_allclose([report["lower"][arm], report["upper"][arm]], expected, atol=0.25 * stats.sem(sample))


def test_equal_rewards_leave_the_scale_unknown():
    bandit = ThompsonBandit(list("abc"), likelihood="gaussian", random_state=0)
    assert not bandit.should_stop(1e9)
    bandit.fit(None, list("ab") * 5, np.full(10, 0.1))
    assert not bandit.should_stop(1e9)
    assert np.isinf(bandit.summary()["upper"]).all()
    assert set(bandit.select(size=100)) == set("abc")


def make_log(likelihood, n=4000, seed=0):
    rng = np.random.default_rng(seed)
    X, arms = rng.normal(size=(n, 2)), rng.integers(3, size=n)
    latent = (X @ [[1, -1, 0], [0.5, 0.5, -1]] - [1, 0.5, 1])[np.arange(n), arms]
    rewards = rng.random(n) < expit(latent) if likelihood == "bernoulli" else latent + rng.normal(size=n)
    return X, arms, rewards


@pytest.mark.parametrize("batch", [4000, 10])
@pytest.mark.parametrize("likelihood", ["bernoulli", "gaussian"])
def test_much_data_gives_the_likelihood_estimate_and_its_error(likelihood, batch):
    X, arms, rewards = make_log(likelihood)
    bandit = ThompsonBandit(range(3), likelihood=likelihood)
    for rows in np.arange(4000).reshape(-1, batch):
        bandit.partial_fit(X[rows], arms[rows], rewards[rows])
    A, A_new = np.c_[X[arms == 1], np.ones((arms == 1).sum())], np.c_[X[:8], np.ones(8)]
    if likelihood == "bernoulli":
        fit = LogisticRegression(C=1e6).fit(A, rewards[arms == 1])
        expected, slope = fit.predict_proba(A_new)[:, 1], fit.predict_proba(A_new).prod(axis=1)
        information = A.T * fit.predict_proba(A).prod(axis=1) @ A
    else:
        expected, slope, information = (
            LinearRegression().fit(A, rewards[arms == 1]).predict(A_new),
            1,
            A.T @ A,
        )
    error = slope * np.sqrt((A_new @ np.linalg.inv(information) * A_new).sum(axis=1))
    assert (abs(bandit.predict_reward(X[:8])[:, 1] - expected) < 0.7 * error).all()
    assert_allclose(bandit.sample_rewards(X[:8], 4000, 0)[:, 1].std(axis=1), error, rtol=0.12)


@pytest.mark.parametrize("likelihood", ["bernoulli", "gaussian"])
def test_contextual_integrals_match_draws(likelihood):
    X, arms, rewards = make_log(likelihood, 60)
    bandit = ThompsonBandit(likelihood=likelihood).fit(X, arms, rewards)
    draws = bandit.sample_rewards(X[:5], 100_000, 0)
    best = draws.max(axis=1, keepdims=True)
    assert_allclose(bandit.predict_proba(X[:5]), (draws == best).mean(axis=2), atol=0.006)
    assert_allclose(bandit.predict_reward(X[:5]), draws.mean(axis=2), atol=0.006)
    report, overall = bandit.summary(X[:5]), draws.mean(axis=0)
    assert_allclose(report["mean"], overall.mean(axis=1), atol=0.003)
    assert_allclose(report["expected loss"], (overall.max(axis=0) - overall).mean(axis=1), atol=0.005)
    assert_allclose(report["upper"], np.quantile(overall, 0.975, axis=1), atol=0.02)


@pytest.mark.parametrize("exploration", ["auto", 2.0])
@pytest.mark.parametrize("has_context", [False, True])
@pytest.mark.parametrize("likelihood", ["bernoulli", "gaussian"])
def test_logged_probabilities_are_the_frequencies(likelihood, has_context, exploration):
    X, arms, rewards = make_log(likelihood, 30)
    bandit = ThompsonBandit(likelihood=likelihood, exploration=exploration, random_state=0)
    bandit.fit(X if has_context else None, arms, rewards)
    for exclude in None, [1]:
        contexts = np.zeros((30_000, 2)) if has_context else None
        frequencies = np.bincount(bandit.select(contexts, 30_000, exclude=exclude), minlength=3) / 30_000
        chosen, proba = bandit.select(
            contexts[:50] if has_context else None, 50, exclude=exclude, return_proba=True
        )
        assert_allclose(proba, frequencies[chosen], atol=0.01)


def test_rare_clicks_in_aggregated_contextual_counts():
    X, rates = np.array([[0.0], [1], [0], [1]]), np.array([1e-4, 3e-4, 2e-4, 1e-4])
    bandit = ThompsonBandit().fit(X, list("aabb"), rates, np.full(4, 1e8))
    assert_allclose(bandit.predict_reward(X[:2]).T.ravel(), rates, rtol=0.01)


@pytest.mark.parametrize("likelihood", ["bernoulli", "gaussian"])
def test_outliers_and_separable_rewards_stay_finite(likelihood):
    rng = np.random.default_rng(0)
    X = np.c_[rng.standard_cauchy((1500, 3)) ** 3, np.full(1500, 0.1)]
    bandit = ThompsonBandit([0, 1], likelihood=likelihood, random_state=0)
    for rows in np.split(np.c_[X, X[:, 0]], 100):
        arms = bandit.select(rows)
        bandit.partial_fit(rows, arms, arms == (rows[:, 0] > 0))
    assert_allclose(bandit.predict_proba(rows).sum(axis=1), 1)
    assert bandit.predict([[-1e9, 0, 0, 0.1, -1e9], [1e9, 0, 0, 0.1, 1e9]]).tolist() == [0, 1]


def test_an_arm_without_sales_so_far_is_not_written_off():
    """At 2% conversion, 60 visitors bring no sale three times in ten."""
    bandit = ThompsonBandit(likelihood="gaussian")
    with pytest.warns(UserWarning, match="likelihood='revenue'"):
        bandit.fit(None, ["new", "old", "old"], [0, 0, 25], [60, 4900, 100])
    assert bandit.predict_proba()[0, 0] > 0.1
