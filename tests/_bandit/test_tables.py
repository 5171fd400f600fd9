"""Raw tables as contexts and as the features of arms."""

import pickle
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.base import clone

from skbayes import ThompsonBandit, simulate_bandit
from skbayes.features import FourierFeatures


def make_visitors(n=600):
    """Lima, and gaps in the age, first appear in the second half. Only there does arm 1 pay."""
    rng = np.random.default_rng(0)
    is_late = np.arange(n) >= n * 0.6
    frame = pd.DataFrame(
        {
            "city": np.where(is_late & (rng.random(n) < 0.4), "Lima", rng.choice(["Oslo", "Rome"], n)),
            "age": pd.array(rng.integers(18, 70, n), "Int64"),
            "member": rng.random(n) < 0.5,
            "tier": pd.Categorical(rng.choice([10, 20], n)),
            "joined": pd.Timestamp("2024") + pd.to_timedelta(rng.integers(300, size=n), "D"),
        }
    )
    frame.loc[is_late & (rng.random(n) < 0.3), "age"] = pd.NA
    arms = rng.integers(2, size=n)
    return frame, arms, (arms == ((frame["city"] == "Lima") | frame["age"].isna())).to_numpy(float)


@pytest.mark.parametrize("params", [{}, {"likelihood": "poisson"}, {"features": FourierFeatures(20)}])
def test_levels_and_gaps_that_appear_late_are_learned(params):
    frame, arms, rewards = make_visitors()
    bandit = ThompsonBandit([0, 1], random_state=0, **params)
    bandit.select(frame[:1])
    for rows in np.split(np.arange(600), [1, 2, 50, 350, 400, 500]):
        bandit.select(frame.iloc[rows])
        bandit.partial_fit(frame.iloc[rows], arms[rows], rewards[rows])
    assert np.mean((bandit.predict(frame) == arms) == rewards) > 0.9
    assert bandit.feature_names_in_.tolist() == list(frame)


def test_a_growing_table_gives_the_model_of_the_whole_one():
    frame, arms, rewards = make_visitors()
    frame = frame.drop(columns="age")
    whole = ThompsonBandit([0, 1], likelihood="gaussian").fit(frame, arms, rewards)
    streamed = clone(whole)
    for rows in np.split(np.arange(600), [1, 30, 400]):
        streamed.partial_fit(frame.iloc[rows], arms[rows], rewards[rows])
    assert_allclose(streamed.predict_reward(frame), whole.predict_reward(frame), atol=0.005)


PRODUCTS = {
    "cap": {"price": 10, "kind": "hat", "since": date(2024, 1, 1)},
    "beret": {"price": 30, "kind": "hat", "since": None},
    "clog": {"price": 20, "kind": "shoe", "since": date(2024, 6, 1)},
    "boot": {"price": 50, "kind": "shoe", "since": date(2025, 1, 1)},
}


def test_arm_features_mean_the_same_in_any_container():
    frame, new = pd.DataFrame.from_dict(PRODUCTS, orient="index"), {"kind": "bag", "since": None, "price": 40}
    row = [40, "bag", None]
    forms = [
        (PRODUCTS, new),
        (frame[::-1], pd.Series(new)),
        (frame.rename_axis("arm").reset_index(), pd.DataFrame([new])),
        (pl.DataFrame([{"arm": arm, **values} for arm, values in PRODUCTS.items()]), pl.DataFrame([new])),
        ({arm: list(values.values()) for arm, values in PRODUCTS.items()}, row),
    ]
    results = [
        ThompsonBandit(arm_features=table)
        .fit(None, list(PRODUCTS), [0.3, 0.2, 0.1, 0.05], 500)
        .add_arm("tote", features=features)
        .predict_reward()
        for table, features in forms
    ]
    assert_allclose(results[1:], [results[0]] * 4, rtol=1e-6)


def test_a_new_arm_starts_from_similar_ones_even_after_they_are_gone():
    prices = pd.Series({f"item {i}": 10.0 + i for i in range(30)})
    rates = expit(-prices / 10)
    bandit = ThompsonBandit(prices.index[:20], arm_features=prices)
    bandit.fit(None, prices.index[:20], rates[:20], 2000)
    for arm in prices.index[1:20]:
        bandit.remove_arm(arm)
    report = bandit.add_arm("item 25").add_arm("special", features=15).summary()
    assert_allclose(report["mean"], rates.iloc[[0, 25, 5]], rtol=0.05)
    assert report["lower"][2] < rates.iloc[5] < report["upper"][2] < 1.3 * rates.iloc[5]


def test_arm_features_interact_with_the_context():
    rng = np.random.default_rng(0)
    traits, X, arms = rng.normal(size=100), rng.normal(size=(600, 1)), rng.integers(100, size=600)
    rewards = traits[arms] * X[:, 0] + 0.3 * rng.normal(size=600)
    bandit = ThompsonBandit(likelihood="gaussian", arm_features=dict(enumerate(traits))).fit(X, arms, rewards)
    assert_allclose(bandit.add_arm(100, features=2).predict_reward([[-1], [1]])[:, 100], [-2, 2], atol=0.15)


def test_features_cut_the_regret_among_many_arms():
    traits = np.random.default_rng(0).normal(size=(300, 2))
    regrets = [
        simulate_bandit(
            ThompsonBandit(arm_features=table),
            expit(traits @ [0.6, -0.6] - 2),
            n_rounds=3000,
            batch_size=150,
            random_state=0,
        ).regret[0, -1]
        for table in (dict(enumerate(traits)), None)
    ]
    assert regrets[0] < 0.3 * regrets[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "pass its features="),
        ({"features": {"price": 5, "knid": "hat", "since": None}}, "must have the keys"),
        ({"features": [5]}, "must hold 3"),
        ({"features": ["cheap", "hat", None]}, "now holds text"),
        ({"features": PRODUCTS["cap"], "prior": (1, 9)}, "not prior"),
    ],
)
def test_a_refused_arm_changes_nothing(arguments, message):
    bandit = ThompsonBandit(arm_features=PRODUCTS).fit(None, list(PRODUCTS), [0, 1, 0, 1])
    before = pickle.dumps(bandit)
    with pytest.raises(ValueError, match=message):
        bandit.add_arm("new", **arguments)
    assert pickle.dumps(bandit) == before
