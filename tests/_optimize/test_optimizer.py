"""``BayesianOptimizer`` and ``minimize``."""

import pickle

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from search_helpers import SQUARE, bowl

from skbayes import BayesianOptimizer, Integer, Real, minimize


def run(optimizer, n, function=bowl):
    for _ in range(n):
        params = optimizer.ask()
        optimizer.tell(params, function(**params))
    return optimizer


def branin(p):
    x, y = p["x"], p["y"]
    return (
        (y - 5.1 * x**2 / (4 * np.pi**2) + 5 * x / np.pi - 6) ** 2
        + 10 * (1 - 1 / (8 * np.pi)) * np.cos(x)
        + 10
    )


def test_branin():
    results = [minimize(branin, {"x": Real(-5, 10), "y": Real(0, 15)}, 40, seed) for seed in range(3)]
    assert np.median([result.fun for result in results]) < 0.397887 + 0.01
    assert results[0].fun == branin(results[0].x) == results[0].func_vals.min()
    assert [branin(params) for params in results[0].x_iters] == list(results[0].func_vals)


@pytest.mark.parametrize("acquisition", ["ei", "pi", "ucb", "thompson"])
def test_each_acquisition_finds_the_top(acquisition):
    optimizer = run(BayesianOptimizer(SQUARE, "maximize", acquisition=acquisition, random_state=0), 25)
    assert optimizer.best_value_ == bowl(**optimizer.best_params_) > -0.002
    assert optimizer.share_in_play_ < 0.3


def test_branches_integers_and_choices():
    space = [
        {"model": ["flat"], "x": Real(0, 1)},
        {"model": ["deep"], "k": Integer(1, 40), "kind": list("abcd")},
    ]

    def loss(p):
        return 0.3 + p["x"] if p["model"] == "flat" else abs(p["k"] - 29) / 40 + 0.2 * (p["kind"] != "c")

    assert minimize(loss, space, 40, 0).x == {"model": "deep", "k": 29, "kind": "c"}


def test_a_batch_is_spread_and_may_come_back_in_any_order():
    optimizer = run(BayesianOptimizer(SQUARE, "maximize", random_state=0), 6)
    batch = [*optimizer.ask(3), optimizer.ask()]
    assert pdist([list(params.values()) for params in batch]).min() > 0.02
    optimizer.tell(batch[::-1], [bowl(**params) for params in batch[::-1]])
    assert repr(optimizer) == "<BayesianOptimizer: 10 results, 0 pending>"


def test_foreign_repeated_noisy_and_failed_results():
    rng = np.random.default_rng(0)
    optimizer = BayesianOptimizer({"x": Real(0, 10)}, random_state=0)
    for x in np.repeat(np.linspace(0, 8, 9), 6):
        optimizer.tell({"x": x}, 1000 + 100 * np.sin(x) + rng.normal(0, 10))
    optimizer.tell({"x": 10}, np.nan)
    grid = np.linspace(0.5, 7.5, 8)
    mean, std = optimizer.predict([{"x": x} for x in grid], return_std=True)
    assert (abs(mean - 1000 - 100 * np.sin(grid)) < 3 * std).all() and std.max() < 30
    assert optimizer.predict({"x": 0.5}) == pytest.approx(mean[0])
    assert abs(optimizer.ask()["x"] - 1.5 * np.pi) < 1


def test_a_pickle_goes_on_alike():
    optimizer = run(BayesianOptimizer(SQUARE, "maximize"), 8)
    optimizer.ask(2), optimizer.predict({"a": 0, "b": 0})
    assert run(pickle.loads(pickle.dumps(optimizer)), 3).history_ == run(optimizer, 3).history_


@pytest.mark.parametrize(
    ("params", "value", "message"),
    [
        ({"a": 2, "b": 0}, 1, r"a=2 is not in Real\(low=0"),
        ({"a": 0}, 1, "'b' is missing"),
        ({"a": 0, "b": 0, "c": 0}, 1, "'c' is not one of"),
        ([{"a": 0, "b": 0}, {"a": np.nan, "b": 0}], [1, 2], "a=nan"),
        ({"a": 0, "b": 0}, "1", "value must be one number"),
        ({"a": 0, "b": 0}, [1, 2], "value must be one number"),
    ],
)
def test_a_refused_tell_changes_nothing(params, value, message):
    optimizer = run(BayesianOptimizer(SQUARE), 2)
    before = pickle.dumps(optimizer)
    with pytest.raises(ValueError, match=message):
        optimizer.tell(params, value)
    assert pickle.dumps(optimizer) == before


def test_minimize_ends_early_when_it_can():
    assert minimize(lambda p: p["k"], {"k": [3, 1, 2]}).nfev == 3
    result = minimize(lambda p: -bowl(**p), SQUARE, 200, 0, tol=1e-3, initial_params={"a": 1, "b": 0})
    assert result.nfev < 60 and result.fun < 1e-3 and result.x_iters[0] == {"a": 1, "b": 0}
    assert not minimize(lambda p: np.nan, SQUARE, 8).success


def test_many_results():
    rng = np.random.default_rng(0)
    settings = [{"a": a, "b": b} for a, b in rng.random((900, 2))]
    optimizer = BayesianOptimizer(SQUARE, "maximize", random_state=0)
    optimizer.tell(settings, [bowl(**params) for params in settings])
    assert bowl(**optimizer.ask()) > -0.002


def test_a_best_on_the_bounds_is_reached_exactly():
    assert minimize(lambda p: p["a"] - p["b"], SQUARE, 15, 0).x == {"a": 0, "b": 1}


def test_ties_at_the_top_send_a_trial_far_away():
    optimizer = BayesianOptimizer({"x": Real(0, 1)}, random_state=0)
    places = [0, 0.05, 0.1, 0.85, 0.9, 0.93, 0.96, 1]
    optimizer.tell([{"x": x} for x in places], [9, 9, 9, 1, 0, 0, 0, 0])
    assert 0.3 < optimizer.ask()["x"] < 0.65
