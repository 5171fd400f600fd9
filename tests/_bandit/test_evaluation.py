import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit
from sklearn import config_context
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV

from skbayes import BayesSearchCV, Real, ThompsonBandit, simulate_bandit

LOGGING = np.array([0.6, 0.3, 0.1])


def means_at(X):
    return expit(np.c_[X[:, 0], -X[:, 0], X[:, 0] ** 2 - 1])


def make_log(rng, n, likelihood="bernoulli"):
    X, arms = rng.choice(np.linspace(-2, 2, 9), (n, 1)), rng.choice(3, n, p=LOGGING)
    means = means_at(X)[np.arange(n), arms]
    rewards = rng.random(n) < means if likelihood == "bernoulli" else means + 0.3 * rng.normal(size=n)
    return X, arms, rewards * 1.0, LOGGING[arms]


@pytest.mark.parametrize(
    ("likelihood", "greedy"), [pytest.param("bernoulli", False, marks=pytest.mark.slow), ("gaussian", True)]
)
def test_the_off_policy_interval_covers(likelihood, greedy):
    rng, X = np.random.default_rng(0), np.linspace(-2, 2, 9).repeat(20_000)[:, None]
    bandit = ThompsonBandit(likelihood=likelihood, random_state=0).fit(*make_log(rng, 60, likelihood)[:3])
    truth = means_at(X)[np.arange(len(X)), bandit.predict(X) if greedy else bandit.select(X)].mean()
    found = [
        bandit.off_policy_value(*make_log(rng, 150, likelihood), greedy=greedy, coverage=0.9)
        for _ in range(200)
    ]
    assert 0.85 < np.mean([value.lower < truth < value.upper for value in found]) < 0.95
    assert_allclose(np.mean([value.value for value in found]), truth, atol=0.01)


def test_aggregated_logs_equal_their_rows():
    bandit = ThompsonBandit(["a", "b"], prior={"b": (2, 1)})
    rows = bandit.off_policy_value(None, ["a"] * 10 + ["b"] * 20, [1] * 3 + [0] * 7 + [1] * 12 + [0] * 8, 0.5)
    assert_allclose(bandit.off_policy_value(None, ["a", "b"], [0.3, 0.6], 0.5, [10, 20]), rows)


def test_the_value_follows_the_units_of_the_reward():
    X, arms, rewards, propensities = make_log(np.random.default_rng(0), 100, "gaussian")
    bandit = ThompsonBandit(range(3), likelihood="gaussian")
    plain, moved = (bandit.off_policy_value(X, arms, r, propensities) for r in (rewards, 7 * rewards + 1e3))
    assert_allclose([moved.value, moved.std_error], [7 * plain.value + 1e3, 7 * plain.std_error])


def test_bad_logs_are_refused():
    bandit = ThompsonBandit().fit(None, [0, 1], [0, 1])
    with pytest.raises(ValueError, match="propensity must lie"):
        bandit.off_policy_value(None, [0, 1], [0, 1], [0.5, 0])
    with pytest.raises(ValueError, match="No logged row"):
        bandit.off_policy_value(None, [0, 0], [0, 1], 0.5, greedy=True)
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        bandit.score(None, [0, 1])


def test_searches_score_by_off_policy_value():
    X, arms, rewards, propensities = make_log(np.random.default_rng(0), 1200)
    bandit, name = ThompsonBandit(random_state=0), "half_life"
    searches = [
        GridSearchCV(bandit, {name: [0.5, 1e4]}, cv=3),
        BayesSearchCV(bandit, {name: Real(0.5, 1e4, "log-uniform")}, cv=3, n_iter=6, random_state=0),
    ]
    for search in searches:
        with config_context(enable_metadata_routing=True):
            search.fit(X, arms, reward=rewards, propensity=propensities)
        assert search.best_params_[name] > 10
        assert search.best_score_ > rewards.mean() + 0.1


@pytest.mark.parametrize("means", [{"z": 0.7, "a": 0.2}, [0.7, 0.2]])
def test_simulation_accounts_for_every_round(means):
    bandit = ThompsonBandit(["z", "a"])
    result = simulate_bandit(bandit, means, n_rounds=205, batch_size=10, n_runs=3, random_state=0)
    assert_allclose(result.regret, 0.5 * (result.choices == "a").cumsum(axis=1))
    assert_allclose(result.even_split_regret[:, -1], 0.25 * 205)
    assert_allclose(result.share(50)[-1], [(result.choices[:, -50:] == arm).mean() for arm in "az"])
    assert result.regret[:, -1].max() < 15
    assert result.bandit.pulls_.sum() == 205
    assert not bandit.pulls_.any()
    assert_array_equal(
        simulate_bandit(bandit, means, n_rounds=205, batch_size=10, random_state=0).choices[0],
        result.choices[0],
    )


def test_simulation_on_labels_and_on_drifting_means():
    X, y = load_wine(return_X_y=True, as_frame=True)
    result = simulate_bandit(ThompsonBandit(), X=X, y=y, batch_size=4, random_state=0)
    assert_allclose(result.regret, (1 - result.rewards).cumsum(axis=1))
    assert result.regret[0, -1] < 0.35 * result.even_split_regret[0, -1]
    drifting = np.repeat([[5.0, 0], [0, 5]], 200, axis=0)
    result = simulate_bandit(
        ThompsonBandit(likelihood="gaussian", half_life=20), drifting, batch_size=5, random_state=0
    )
    assert result.share()[[199, 399]].argmax(axis=1).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "either means"),
        ({"means": [0.1, 3]}, "gaussian"),
        ({"means": {"a": 0.1, "c": 0.2}}, "one entry for each"),
        ({"y": ["a", "b"], "n_rounds": 5}, "n_rounds"),
    ],
)
def test_bad_worlds_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        simulate_bandit(ThompsonBandit(["a", "b"]), **arguments)


def test_a_few_heavy_rows_leave_few_degrees_of_freedom():
    rewards = np.random.default_rng(0).normal(size=1004)
    found = ThompsonBandit([0], likelihood="gaussian").off_policy_value(
        None, [0] * 1004, rewards, [0.01] * 4 + [1] * 1000
    )
    assert found.effective_rows > 40
    assert_allclose((found.upper - found.value) / found.std_error, stats.t.ppf(0.975, 3), rtol=0.05)


def test_a_simulation_reports_its_stops():
    daily = np.linspace(0.1, 0.2, 10)[:, None] * [1, 1.05]
    result = simulate_bandit(
        ThompsonBandit(),
        daily,
        n_rounds=2000,
        batch_size=200,
        n_runs=12,
        threshold=0.003,
        period=True,
        random_state=0,
    )
    assert_allclose(result.even_split_regret[:, -1], 2000 * 0.15 * 0.025)
    assert result.stopped.any()
    assert not result.stopped.all()
    assert (result.duration[~result.stopped] == 2000).all()
    early = result.duration < 2000
    assert_array_equal(result.wrong[early], result.choices[early, -1] == 0)
    assert_allclose(result.loss[result.wrong], 0.15 * 0.05)
    assert result.bandit.pulls_.sum() == result.duration[-1]
    assert result.summary().to_frame().columns.tolist() == [
        "run",
        "regret",
        "stopped",
        "duration",
        "wrong",
        "loss",
    ]


@pytest.mark.parametrize("likelihood", ["poisson", "revenue"])
def test_simulated_rewards_have_the_given_means(likelihood):
    bandit, means = ThompsonBandit(likelihood=likelihood, min_share=0.5), {"b": 2.0, "a": 3.0}
    result = simulate_bandit(
        bandit, means, n_rounds=40_000, batch_size=20_000, order_rate={"b": 0.5, "a": 0.2}, random_state=0
    )
    assert_allclose([result.rewards[result.choices == arm].mean() for arm in means], [2, 3], rtol=0.06)
    if likelihood == "revenue":
        assert_allclose(np.mean(result.rewards[result.choices == "a"] > 0), 0.2, atol=0.01)
