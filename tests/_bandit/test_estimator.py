import pickle
from copy import deepcopy
from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from skbayes import ThompsonBandit, simulate_bandit
from skbayes._bandit.rewards.families import FAMILIES
from skbayes.features import FourierFeatures

KINDS = [
    (likelihood, context)
    for likelihood in ("bernoulli", "gaussian")
    for context in (None, "linear", "features")
]
every_kind = pytest.mark.parametrize(("likelihood", "context"), KINDS)


def make_case(likelihood, context, n=120, **params):
    """Arm b pays far more than arm a."""
    rng = np.random.default_rng(0)
    X, arms = rng.normal(size=(n, 2)), rng.choice(["a", "b"], n)
    features = FourierFeatures(8) if context == "features" else None
    bandit = ThompsonBandit(["b", "a"], likelihood=likelihood, features=features, random_state=0, **params)
    return bandit, X if context else None, arms, (rng.random(n) < np.where(arms == "a", 0.1, 0.7)) * 1.0


@parametrize_with_checks([ThompsonBandit(), ThompsonBandit(likelihood="gaussian")])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def test_it_classifies_at_the_end_of_a_pipeline():
    assert (
        cross_val_score(make_pipeline(StandardScaler(), ThompsonBandit()), *load_iris(return_X_y=True)).mean()
        > 0.9
    )


@every_kind
def test_it_decides_before_any_data(likelihood, context):
    bandit, X, *_ = make_case(likelihood, context)
    assert bandit.classes_.tolist() == ["a", "b"]
    assert set(bandit.select(X, 120)) == {"a", "b"}
    assert_allclose(bandit.predict_proba(X), 0.5)
    assert bandit.select() in ("a", "b")


@every_kind
def test_a_pickle_continues_and_queries_leave_the_stream_alone(likelihood, context):
    bandit, X, arms, rewards = make_case(likelihood, context, n=12)
    bandit.partial_fit(X, arms, rewards).select(X)
    twin = pickle.loads(pickle.dumps(bandit))
    assert_array_equal(twin.predict_proba(X), twin.predict_proba(X))
    twin.predict(X), twin.summary(), twin.sample_rewards(X), twin.should_stop(0.1, X)
    for player in bandit, twin:
        player.partial_fit(X, arms, 1 - rewards)
    assert_array_equal(*([player.select(X, 12) for _ in range(5)] for player in (bandit, twin)))


@every_kind
def test_state_stops_growing(likelihood, context):
    bandit, X, arms, rewards = make_case(likelihood, context, n=2500)
    rng, sizes = np.random.default_rng(0), []
    for _ in range(12):
        bandit.partial_fit(None if X is None else X + rng.normal(size=X.shape), arms, rewards)
        sizes.append(len(pickle.dumps(bandit)))
    assert max(sizes[6:]) < 1.1 * max(sizes[:6])


@every_kind
@pytest.mark.filterwarnings("ignore:Most rewards are zero")
def test_arms_come_and_go(likelihood, context):
    bandit, X, arms, rewards = make_case(likelihood, context)
    bandit.fit(X, arms, rewards).add_arm("a new one")
    assert bandit.classes_.tolist() == ["a", "a new one", "b"]
    assert bandit.pulls_.tolist() == [(arms == "a").sum(), 0, (arms == "b").sum()]
    assert (bandit.select(X, 120) == "a new one").mean() > 0.05
    for _ in range(3):
        bandit.partial_fit(X, ["a new one"] * 120, rewards / 2)
    bandit.remove_arm("a").partial_fit(X, ["a new one"] * 120, rewards / 2)
    assert_allclose(
        bandit.predict_reward(X).mean(axis=0), [rewards.mean() / 2, rewards[arms == "b"].mean()], atol=0.07
    )
    with pytest.raises(ValueError, match="unknown arm 'a'"):
        bandit.partial_fit(X, arms, rewards)


@every_kind
@pytest.mark.parametrize("by_time", [False, True])
def test_forgetting_follows_a_change(likelihood, context, by_time):
    bandit, X, arms, rewards = make_case(likelihood, context, half_life=None if by_time else 30)
    for _ in range(5):
        bandit.partial_fit(X, arms, rewards)
    if by_time:
        bandit.forget(timedelta(days=14), half_life=timedelta(days=2))
    assert (bandit.partial_fit(X, arms, 1 - rewards).predict(X) == "a").mean() > 0.9
    assert_allclose(bandit.forget(1e9, 1).predict_proba(X), 0.5, atol=1e-6)


def test_a_wild_first_reward_is_forgotten():
    bandit, _, arms, rewards = make_case("gaussian", None, n=400, half_life=3)
    expected = clone(bandit).fit(None, arms, rewards).summary()
    bandit.partial_fit(None, "a", 1e9)
    for rows in np.split(np.arange(400), 8):
        bandit.partial_fit(None, arms[rows], rewards[rows])
    assert_allclose(bandit.summary()["upper"], expected["upper"], rtol=1e-3)
    with pytest.raises(ValueError, match="both be durations"):
        bandit.forget(timedelta(days=1), half_life=7)


def test_half_life_counts_observations():
    bandit = ThompsonBandit([0, 1], prior=(1, 1), half_life=2).fit(None, [0, 1, 1], [1, 0, 0])
    assert_allclose(bandit.predict_reward()[0], [1.5 / 2.5, 1 / (3 + 0.5**0.5)])
    for order in [0, 1], [1, 0]:  # aggregated rows have no order
        bandit.set_params(half_life=500).fit(None, [0, 0], np.array([0, 1])[order], [9000, 9000])
        assert_allclose(bandit.predict_reward()[0, 0], 0.5)


@pytest.mark.parametrize(
    ("likelihood", "context"), [("bernoulli", None), ("gaussian", None), ("gaussian", "linear")]
)
def test_batches_order_and_weights_do_not_matter(likelihood, context):
    bandit, X, arms, rewards = make_case(likelihood, context, n=30)
    counts, streamed = np.arange(30) % 3, clone(bandit)
    for row in np.random.default_rng(0).permutation(np.arange(30).repeat(counts)):
        streamed.partial_fit(None if X is None else X[[row]], arms[row], rewards[row])
    assert_allclose(
        streamed.predict_proba(X), bandit.fit(X, arms, rewards, counts).predict_proba(X), atol=5e-4
    )


@every_kind
@settings(derandomize=True, deadline=None, max_examples=4)
@given(seed=st.integers(0, 10**6))
def test_units_do_not_change_a_single_choice(likelihood, context, seed):
    rng = np.random.default_rng(seed)
    bandit, X, *_ = make_case(likelihood, context, n=60)
    outcomes = rng.random((60, 2))
    units, offsets = 10 ** rng.uniform(-9, 9, 3), rng.choice([0, 100, 1e6], 3)
    moved_outcomes = outcomes if likelihood == "bernoulli" else (outcomes + offsets[2]) * units[2]
    moved_X, moved = None if X is None else (X + offsets[:2]) * units[:2], clone(bandit)
    for rows in np.split(np.arange(60), [1, 2, 5, 20, 40]):
        choices = []
        for player, contexts, rewards in (bandit, X, outcomes), (moved, moved_X, moved_outcomes):
            part = None if contexts is None else contexts[rows]
            choices.append(player.select(part, len(rows)))
            player.partial_fit(part, choices[-1], rewards[rows, (choices[-1] == "b") * 1])
        assert_array_equal(*choices)


@pytest.mark.parametrize("likelihood", ["bernoulli", "gaussian"])
def test_features_learn_what_a_line_cannot(likelihood):
    X = np.random.default_rng(0).uniform(-300, 300, (600, 1))
    regrets = [
        simulate_bandit(
            ThompsonBandit(likelihood=likelihood, features=features),
            X=X,
            y=abs(X[:, 0]) > 150,
            batch_size=10,
            random_state=0,
        ).regret[0, -1]
        for features in (FourierFeatures(30), None)
    ]
    assert regrets[0] < 0.4 * regrets[1]


def test_a_frozen_transformer_takes_raw_frames():
    users = pd.DataFrame({"city": ["Oslo", "Rome"] * 20})
    encoder = FrozenEstimator(make_column_transformer((OneHotEncoder(), ["city"])).fit(users))
    bandit = ThompsonBandit(["coat", "hat"], features=encoder, random_state=0)
    for row in range(40):
        arm = bandit.select(users[row : row + 1])
        bandit.partial_fit(users[row : row + 1], arm, arm == ["coat", "hat"][row % 2])
    assert bandit.predict(users[:2]).tolist() == ["coat", "hat"]
    assert_allclose(bandit.summary(users)["P(best)"], 0.5, atol=0.1)


def test_exclusions_and_rankings():
    bandit = ThompsonBandit(list("abc"), random_state=0).fit(None, list("abc"), [0.1, 0.5, 0.9], 1000)
    for exclude in "c", {"c": True, "b": False}, pd.Series({"c": True, "b": False, "a": False}):
        assert bandit.select(exclude=exclude) == "b"
    assert bandit.select(size=2, exclude={"c", "b"}).tolist() == ["a", "a"]
    mask = np.array([[0, 0, 1], [0, 0, 0], [0, 1, 1]], bool)
    for exclude in (
        [["c"], [], ["b", "c"]],
        mask,
        mask.tolist(),
        [{"c": True, "b": False}, {}, pd.Series({"c": True, "b": True, "a": False})],
        pd.DataFrame(mask[:, ::-1], columns=list("cba")),
    ):
        arms, proba = bandit.select(exclude=exclude, return_proba=True)
        assert arms.tolist() == ["b", "c", "a"]
        assert_allclose(proba, 1)
    assert bandit.select(top_k=3).tolist() == ["c", "b", "a"]
    assert bandit.select(size=2, top_k=2, exclude=[["b"], ["c"]]).tolist() == [["c", "a"], ["b", "a"]]
    with pytest.raises(ValueError, match="leaves fewer"):
        bandit.select(top_k=2, exclude=["a", "b"])


@pytest.mark.parametrize("convert", [pd.Series, pl.Series, np.float32, tuple])
def test_prices_as_arms_in_any_container(convert):
    bandit = ThompsonBandit([9.99, 4.99], likelihood="gaussian").fit(
        None, convert([9.99, 4.99] * 5), convert([9.0, 1] * 5)
    )
    assert bandit.predict().tolist() == [9.99]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": ["a", "z"]}, "unknown arm 'z'"),
        ({"y": pd.Series(["a", None])}, "unknown arm"),
        ({"reward": [1, np.nan]}, "reward contains NaN"),
        ({"y": ["a", np.nan]}, "unknown arm nan"),
        ({"reward": np.array([1, "NaT"], "timedelta64[s]")}, "durations"),
        ({"reward": [1, 2]}, "gaussian"),
        ({"reward": [1]}, "reward has shape"),
        ({"reward": None}, "reward is missing"),
        ({"sample_weight": [1, -1]}, "negative"),
        ({"X": None}, "context X is missing"),
        ({"X": pd.DataFrame({"v": [0, 1], "u": [0, 1]})}, "same order"),
        ({"X": pd.DataFrame({"u": [0, np.inf], "v": [0, 1]})}, "infinity"),
        ({"X": pd.DataFrame({"u": [0, np.nan], "v": [0, 1]}), "reward": [0, 2]}, "outside"),
        ({"period": "Monday"}, "Call fit with period="),
        ({"X": pd.DataFrame({"u": [0, 1e200], "v": [0, 1]})}, "Column 0 of X has a size"),
        ({"X": pd.DataFrame({"u": [0], "v": [0]})}, "inconsistent"),
    ],
)
def test_a_refused_batch_changes_nothing(change, message):
    batch = {"X": pd.DataFrame({"u": [0, 1], "v": [1, 0]}), "y": ["a", "b"], "reward": [0, 1]}
    bandit = ThompsonBandit(random_state=0).fit(**batch)
    before = pickle.dumps(bandit)
    with pytest.raises(ValueError, match=message):
        bandit.partial_fit(**{**batch, **change})
    assert pickle.dumps(bandit) == before


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"arms": 3}, "arms must be a list"),
        ({"arms": [0, "a"]}, "all strings or all finite numbers"),
        ({"arms": [0, 0]}, "twice"),
        ({"arms": [0.5, 2**60 + 1]}, "name them by strings"),
        ({"likelihood": "gamma"}, "likelihood"),
        ({"prior": (0, 1)}, "prior must be"),
        ({"prior": {7: (1, 1)}}, "unknown arm 7"),
        ({"prior": (1, 0), "likelihood": "gaussian"}, r"\(mean, std\)"),
        ({"prior": (-1, 1), "likelihood": "revenue"}, "both positive"),
        ({"min_share": 0.6}, "min_share must be a number from 0 to 1/2"),
        ({"arm_features": [[1], [2]]}, "indexed by arm"),
        ({"arms": [0, 1], "arm_features": {0: 1.0}}, "no row for the arm 1"),
        ({"arm_features": {0: [1], 1: [1, 2]}}, "one form"),
        ({"arm_features": {0: 1, 1: 2}, "prior": {0: (1, 2)}}, "must be one pair"),
        ({"exploration": 0}, "exploration"),
        ({"half_life": np.nan}, "half_life"),
        ({"features": FourierFeatures()}, "context X is missing"),
    ],
)
def test_bad_parameters_are_named(params, message):
    bandit = ThompsonBandit(**params)
    with pytest.raises(ValueError, match=message):
        bandit.partial_fit(None, [0, 1], [0, 1])
    assert vars(bandit).keys() == bandit.get_params(deep=False).keys()


def test_set_params_reseeds_a_copy_and_replaces_unused_arms():
    bandit = ThompsonBandit([0, 1], random_state=0)
    bandit.select()
    bandit.set_params(arms=[1, 2]).set_params(arms=[2, 3]).partial_fit(None, [2, 3], [1, 1])
    twin = pickle.loads(pickle.dumps(bandit)).set_params(random_state=1)
    assert_array_equal(twin.predict_proba(), bandit.predict_proba())
    assert (twin.select(size=50) != bandit.select(size=50)).any()


@pytest.mark.parametrize("duplicate", [deepcopy, lambda bandit: pickle.loads(pickle.dumps(bandit))])
def test_a_copy_draws_afresh_unless_it_has_a_seed(duplicate):
    for seed, n_streams in (None, 5), (0, 1):
        bandit = ThompsonBandit(random_state=seed).fit(None, ["a", "b"], [0.05, 0.05], 500)
        assert len({tuple(duplicate(bandit).select(size=60)) for _ in range(5)}) == n_streams


def test_decisions_follow_single_rewards_closely_and_reports_at_once():
    rng = np.random.default_rng(0)
    arms, rewards, bandit = rng.integers(2, size=600), rng.random(600) < 0.3, ThompsonBandit([0, 1])
    for count, (arm, reward) in enumerate(zip(arms, rewards, strict=True), 1):
        bandit.partial_fit(None, arm, reward)
        if count % 150 == 0:
            expected = ThompsonBandit().fit(None, arms[:count], rewards[:count])
            assert_allclose(bandit.predict_reward(), expected.predict_reward(), atol=0.002)
    for play in range(140):
        bandit.partial_fit(None, play % 2, 1 - play % 2)
    assert np.mean(bandit.select(size=1000) == 0) > 0.95


def test_a_line_in_the_table_is_a_whole_likelihood(monkeypatch):
    monkeypatch.setitem(FAMILIES, "amount", FAMILIES["gaussian"])
    X = np.random.default_rng(0).normal(size=(30, 1))
    new, old = (
        simulate_bandit(ThompsonBandit(likelihood=name), 5 * X * [1, -1], X=X, random_state=0)
        for name in ("amount", "gaussian")
    )
    assert_array_equal(new.choices, old.choices)
