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
    result = minimize(branin, {"x": Real(-5, 10), "y": Real(0, 15)}, 40, 0)
    assert result.fun == branin(result.x) == result.func_vals.min() < 0.397887 + 0.01
    assert [branin(params) for params in result.x_iters] == list(result.func_vals)


@pytest.mark.parametrize("acquisition", ["ei", "pi", "ucb", "thompson"])
def test_each_acquisition_finds_the_top(acquisition):
    optimizer = run(BayesianOptimizer(SQUARE, "maximize", acquisition=acquisition, random_state=0), 18)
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


def test_no_setting_comes_twice_up_to_rounding():
    space = {"x": Real(1e-3, 10, "log-uniform"), "kind": ["a", "b"]}
    start = [{"x": 0.1, "kind": kind} for kind in "ab"]  # the design's centre is 0.1 up to rounding
    result = minimize(lambda p: p["x"] + (p["kind"] == "b"), space, 25, 0, initial_params=start)
    assert pdist([[np.log(p["x"]), p["kind"] == "b"] for p in result.x_iters]).min() > 1e-5


@pytest.mark.parametrize("function", [lambda x: x, lambda x: abs(x - 0.3), lambda x: np.sin(9 * x) + x])
@pytest.mark.parametrize("seed", range(3))
def test_without_noise_no_setting_is_repeated(function, seed):
    result = minimize(lambda p: function(p["x"]), {"x": Real(0, 1)}, 25, seed)
    assert pdist([[p["x"]] for p in result.x_iters]).min() > 1e-6


@pytest.mark.parametrize(("kind", "n_finished"), [(ZeroDivisionError, 6), (KeyboardInterrupt, 0)])
def test_an_exception_carries_the_finished_results(kind, n_finished):
    values = []

    def loss(params):
        if len(values) == n_finished:
            raise kind
        values.append(params["a"])
        return params["a"]

    with pytest.raises(kind) as caught:
        minimize(loss, SQUARE, random_state=0)
    result = caught.value.partial_result
    assert result.func_vals.tolist() == values and not result.success
    assert repr(result.optimizer) == f"<BayesianOptimizer: {n_finished} results, 0 pending>"


@pytest.mark.parametrize("unit", [1e-170, 1e200, 1.7e308])
def test_values_in_any_unit(unit):
    result = minimize(lambda p: unit * np.cos(p["x"] / 3e307 - 1), {"x": Real(-1e308, 1e308)}, 14, 0)
    assert result.fun == result.func_vals.min() and result.fun / unit == pytest.approx(-1, abs=0.01)
    value, std = result.optimizer.predict(result.x, return_std=True)
    assert value / unit == pytest.approx(-1, abs=0.05) and 0 < std / unit < 0.1


def test_impossible_sizes_are_refused_at_once():
    with pytest.raises(ValueError, match="n == "):
        BayesianOptimizer(SQUARE).ask(10**12)
    with pytest.raises(ValueError, match="n_iter"):
        minimize(lambda p: 0, SQUARE, 10**12)
    assert minimize(lambda p: p["k"], {"k": range(8)}, 10**400).nfev == 8


@pytest.mark.parametrize(
    ("space", "names"),
    [
        ([{"kind": ["a"], "x": Real(0, 1)}, {"kind": ["b", "c"], "x": Real(0, 1)}], ["kind", "x"]),
        ([{"x": Real(0, 1)}, {"x": Real(5, 6)}], ["x"]),
        ([{"x": Real(0, 1)}, {"z": Real(0, 1)}], ["x", "z"]),
    ],
)
def test_importances_name_parameters_only(space, names):
    result = minimize(lambda p: p.get("x", 0) + 5 * (p.get("kind") == "a"), space, 10, 0)
    shares = result.optimizer._surface.importance()
    assert list(shares) == names and sum(shares.values()) == pytest.approx(1)
