import pickle
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from skbayes import ThompsonBandit, simulate_bandit

each_likelihood = pytest.mark.parametrize("likelihood", ["bernoulli", "gaussian"])


def make_log(n=400):
    """Arm 1 pays where the first column is positive, and arm 0 elsewhere."""
    rng = np.random.default_rng(0)
    X, arms = rng.normal(size=(n, 2)), rng.integers(2, size=n)
    return X, arms, (arms == (X[:, 0] > 0)) * 1.0


def learn(X, arms, rewards, cuts=(1, 2, 3, 10, 100, 250, 300, 301), **params):
    bandit = ThompsonBandit([0, 1], random_state=0, **params)
    for rows in np.split(np.arange(len(X)), cuts):
        bandit.partial_fit(X[rows], arms[rows], rewards[rows])
    return bandit


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_shown_arms_without_rewards_are_refused(method):
    with pytest.raises(ValueError, match="reward="):
        getattr(ThompsonBandit(likelihood="gaussian"), method)(None, ["a", "b"])
    X, bandit = make_log(10)[0], ThompsonBandit([0, 1])
    shown = bandit.select(X)
    with pytest.raises(ValueError, match="reward="):
        getattr(bandit, method)(X, shown)
    assert not bandit.pulls_.any()


@each_likelihood
@pytest.mark.parametrize(
    ("rows", "value"), [(0, 999999), (0, -1e90), (1, -999), (300, 1e12), (slice(5, None, 40), 9999)]
)
def test_wild_contexts_leave_the_slopes_alone(likelihood, rows, value):
    X, arms, rewards = make_log()
    dirty = X.copy()
    dirty[rows, 0] = value
    for cuts in {}, {"cuts": ()}:
        bandit = learn(dirty, arms, rewards, likelihood=likelihood, **cuts)
        assert np.mean(bandit.predict(X) == (X[:, 0] > 0)) > 0.93
        assert bandit.pulls_.sum() == len(X)


@pytest.mark.parametrize("features", [None, StandardScaler(), FrozenEstimator(FunctionTransformer())])
def test_a_wild_first_row_gives_the_model_of_the_other_rows(features):
    X, arms, rewards = make_log()
    X[0, 1], params = 1e9, {"likelihood": "gaussian", "features": features}
    expected = learn(X[1:], arms[1:], rewards[1:], (), **params).predict_reward(X[1:9])
    assert_allclose(learn(X, arms, rewards, **params).predict_reward(X[1:9]), expected, atol=0.01)


def test_rare_flags_and_lasting_shifts_are_data():
    X, arms, _ = make_log(600)
    X[:, 1] = 5000 * (np.arange(600) % 60 == 59)
    X[300:, 0] += 1e4
    rewards = X @ [1e-3, 1e-3] + 0.01 * np.cos(np.arange(600))
    bandit = learn(X, arms, rewards, range(10, 600, 10), likelihood="gaussian")
    assert_allclose(bandit.predict_reward([[0, 5000], [1e4, 0]]), [[5, 5], [10, 10]], atol=0.05)


def test_threads_share_a_bandit():
    X, arms, rewards = make_log(60)
    bandit = ThompsonBandit([0, 1], likelihood="gaussian")

    def serve(i):
        bandit.select(X[:2])
        bandit.partial_fit(X[[i]], arms[i], rewards[i])
        with pytest.raises(ValueError, match="unknown arm"):
            bandit.partial_fit(X[[i]], 7, 1)
        copy = [deepcopy, clone, lambda b: pickle.loads(pickle.dumps(b))][i % 3](bandit)
        copy.partial_fit(X[[i]], 0, 1)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(serve, range(len(X))))
    assert_allclose(
        bandit.predict_reward(X), clone(bandit).fit(X, arms, rewards).predict_reward(X), atol=1e-3
    )


@each_likelihood
def test_extreme_units_are_right_or_refused(likelihood):
    X, arms, rewards = make_log(50)
    bandit = ThompsonBandit(likelihood=likelihood).fit(X, arms, rewards)
    for unit in 1e-135, 1e95:
        scaled = clone(bandit).fit(X * unit, arms, rewards)
        assert_allclose(scaled.predict_reward(X * unit), bandit.predict_reward(X), atol=1e-8)
    for unit in 1e-170, 1e200:
        with pytest.raises(ValueError, match=r"X has .* rescale"):
            clone(bandit).fit(X * [unit, 1], arms, rewards)
        with pytest.raises(ValueError, match="reward"):
            ThompsonBandit(likelihood="gaussian").fit(None, arms, rewards * unit)
    with pytest.raises(ValueError, match="Column 0 of X has a size"):
        bandit.select(X * 1e200)


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("size", lambda b: b.select(size=10**12)),
        ("n_samples", lambda b: b.sample_rewards(n_samples=np.int64(2**62))),
        ("arms", lambda b: b.set_params(arms=range(10**12)).select()),
        ("n_rounds", lambda b: simulate_bandit(b, [0.1, 0.2], n_rounds=10**12)),
        ("n_runs", lambda b: simulate_bandit(b, [0.1, 0.2], n_runs=10**12)),
        ("means", lambda b: simulate_bandit(b.set_params(likelihood="gaussian"), [0, 1e200])),
    ],
)
def test_huge_sizes_are_refused_by_name(name, call):
    with pytest.raises(ValueError, match=name):
        call(ThompsonBandit([0, 1]))
