"""Every likelihood, with and without context, periods and arm features, through a bandit's whole life."""

import itertools
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.preprocessing import StandardScaler

from skbayes import ThompsonBandit
from skbayes._bandit.rewards.families import FAMILIES

LIKELIHOODS = sorted(FAMILIES)
MEANS = {"a": 0.2, "b": 0.4, "c": 0.6}
each_likelihood = pytest.mark.parametrize("likelihood", LIKELIHOODS)


def make_log(likelihood, rng, n=900):
    arms = rng.choice(list(MEANS), n)
    means = np.array([MEANS[arm] for arm in arms])
    rewards = {
        "bernoulli": rng.random(n) < means,
        "gaussian": rng.normal(means, 0.5),
        "poisson": rng.poisson(means),
        "revenue": (rng.random(n) < means) * rng.gamma(4, 0.25, n),
    }[likelihood]
    X = pd.DataFrame({"age": rng.normal(40, 9, n), "city": rng.choice(["Oslo", "Rome"], n)})
    return X, arms, rewards * 1.0


def cases():
    for case in itertools.product(LIKELIHOODS, [None, "table", "features"], [False, True], [False, True]):
        is_quick = case[1] != "features" and case[2] == case[3]
        yield pytest.param(*case, marks=() if is_quick else pytest.mark.slow)


@pytest.mark.parametrize(("likelihood", "context", "has_periods", "has_features"), list(cases()))
def test_a_whole_life(likelihood, context, has_periods, has_features):
    rng = np.random.default_rng(0)
    X, arms, rewards = make_log(likelihood, rng)
    X.loc[600::9, "city"], X.loc[600::7, "age"] = "Lima", np.nan  # These first appear in the last batch.
    bandit = ThompsonBandit(
        list(MEANS),
        likelihood=likelihood,
        features=StandardScaler() if context == "features" else None,
        arm_features={"a": 1, "b": 2, "c": 3} if has_features else None,
        half_life=5000,
        min_share=0.05,
        random_state=0,
    )

    def at(rows):
        return X[rows] if context else None

    def learn(player, rows, day):
        return player.partial_fit(at(rows), arms[rows], rewards[rows], period=day if has_periods else None)

    few = slice(600, 604)
    assert set(bandit.select(at(slice(60)), 60)) == set(MEANS)
    for day, rows in enumerate([slice(1), slice(1, 40), slice(40, 600)]):
        learn(bandit, rows, day)
    twin = pickle.loads(pickle.dumps(bandit))
    for player in bandit, twin:
        learn(player, slice(600, None), 3)
    assert_array_equal(bandit.select(at(few), 4), twin.select(at(few), 4))

    table = bandit.summary().to_frame()
    assert_allclose(table["mean"], list(MEANS.values()), atol=0.09)
    assert table["P(best)"].iloc[2] > 0.95
    lift = bandit.lift("a", at(slice(20))).to_frame().set_index("arm")
    assert 0 < lift["lower"]["c"] < 2 < lift["upper"]["c"]
    assert bandit.should_stop(0.05, at(slice(2)))  # These two visitors are of about the average age.
    value = bandit.off_policy_value(at(slice(90)), arms[:90], rewards[:90], 1 / 3)
    assert abs(value.value - 0.57) < 3 * value.std_error

    bandit.add_arm("d", features=4 if has_features else None).remove_arm("a")
    assert bandit.predict_proba(at(few))[:, 2].mean() > 0.05
    assert_allclose(bandit.summary()["mean"][:2], table["mean"][1:], atol=0.03)
    if not has_features:
        assert_allclose(bandit.forget(1e9, 1).predict_proba(at(few)), 1 / 3, atol=0.03)


@each_likelihood
@settings(derandomize=True, deadline=None, max_examples=3)
@given(seed=st.integers(0, 10**6))
def test_without_context_neither_batches_nor_units_matter(likelihood, seed):
    rng = np.random.default_rng(seed)
    _, arms, rewards = make_log(likelihood, rng, 300)
    days = rng.integers(4, size=300)
    unit = 10 ** rng.uniform(-9, 9) if likelihood in ("gaussian", "revenue") else 1
    offset = 1e6 * (likelihood == "gaussian")
    whole = ThompsonBandit(list(MEANS), likelihood=likelihood).fit(None, arms, rewards, period=days)
    streamed = clone(whole)
    for rows in np.split(rng.permutation(300), [1, 2, 10, 100]):
        streamed.partial_fit(None, arms[rows], (rewards[rows] + offset) * unit, period=days[rows])
    for name in "mean", "lower":
        assert_allclose(streamed.summary()[name] / unit - offset, whole.summary()[name], atol=1e-3)


@each_likelihood
@pytest.mark.parametrize("has_context", [False, True])
def test_logged_probabilities_allow_for_the_floor_and_for_shared_errors(likelihood, has_context):
    X, arms, rewards = make_log(likelihood, np.random.default_rng(0), 60)
    bandit = ThompsonBandit(
        likelihood=likelihood, arm_features={"a": 1, "b": 2, "c": 3}, min_share=0.1, random_state=0
    )
    bandit.fit(X[["age"]].to_numpy() if has_context else None, arms, rewards, period=np.arange(60) // 20)
    for exclude in None, ["c"]:
        contexts = np.full((20_000, 1), 45.0) if has_context else None
        chosen = bandit.select(contexts, 20_000, exclude=exclude)
        some, proba = bandit.select(
            contexts[:30] if has_context else None, 30, exclude=exclude, return_proba=True
        )
        assert_allclose(proba, [np.mean(chosen == arm) for arm in some], atol=0.02)
        assert proba.min() >= 0.1


def test_the_floor_holds_for_hopeless_arms_and_in_the_off_policy_value():
    bandit = ThompsonBandit(min_share=0.1, random_state=0).fit(None, list("abc"), [0.1, 0.2, 0.9], 1000)
    chosen, proba = bandit.select(size=20_000, return_proba=True)
    assert_allclose([np.mean(chosen == arm) for arm in "abc"], [0.1, 0.1, 0.8], atol=0.01)
    assert_allclose(proba, np.where(chosen == "c", 0.8, 0.1), atol=1e-4)
    assert_allclose(np.mean(bandit.select(size=20_000, top_k=2)[:, 0] == "a"), 0.1, atol=0.01)
    assert_allclose(bandit.off_policy_value(None, list("abc"), [0.1, 0.2, 0.9], 1 / 3, 1000).value, 0.75)
    with pytest.raises(ValueError, match="min_share"):
        bandit.set_params(min_share=0.3).add_arm("d")
    assert len(bandit.classes_) == 3


def test_threads_share_periods():
    _, arms, rewards = make_log("revenue", np.random.default_rng(0), 400)
    bandit, days = ThompsonBandit(list(MEANS), likelihood="revenue"), np.arange(400) // 100

    def serve(rows):
        bandit.select(size=3)
        bandit.partial_fit(None, arms[rows], rewards[rows], period=days[rows])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(serve, np.split(np.arange(400), 16)))
    expected = clone(bandit).fit(None, arms, rewards, period=days).predict_reward()
    assert_allclose(bandit.predict_reward(), expected, rtol=2e-3)
