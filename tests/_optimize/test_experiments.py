"""Noise, limits, several objectives, rules and failures."""

import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats
from search_helpers import SQUARE, bowl

from skbayes import BayesianOptimizer, Real
from skbayes._optimize.improvement import Improvement
from skbayes._optimize.local_search import Box, Polish, local_search
from skbayes._optimize.model.belief import log_probability_between
from skbayes._optimize.model.kernel import hyperprior
from skbayes._optimize.model.readings import NOISY, Readings
from skbayes._optimize.pareto import is_undominated, undominated_boxes
from skbayes._optimize.space.region import Region
from skbayes._optimize.space.space import Space

LINE = {"x": Real(0, 1)}
TWO_GOALS = {"gain": "maximize", "cost": "minimize"}


def run(optimizer, function, n_batches, size=1):
    for _ in range(n_batches):
        batch = optimizer.ask(size)
        optimizer.tell(batch, [function(**params) for params in batch])
    return optimizer


def noisy_bowl(seed, unit=1.0):
    rng = np.random.default_rng(seed)
    optimizer = BayesianOptimizer(SQUARE, "maximize", random_state=seed)
    return run(optimizer, lambda a, b: unit * (bowl(a, b) + rng.normal(0, 0.03)), 8, 4)


def test_noise_is_learned_in_the_users_units():
    optimizer = noisy_bowl(0, unit=1000)
    summary, best = optimizer.summary(), optimizer.recommend()
    drawn = np.std([value - 1000 * bowl(**params) for params, value in optimizer.history_])
    assert summary["noise"][0] == pytest.approx(drawn, rel=0.35) and bowl(**best) > -0.01
    assert summary["lower"][0] < 1000 * bowl(**best) < summary["upper"][0] < optimizer.best_value_
    assert optimizer.best_value_ == max(value for _, value in optimizer.history_)


@pytest.mark.slow
def test_the_interval_at_the_recommendation_covers():
    errors = []
    for seed in range(20):
        optimizer = noisy_bowl(seed)
        value, std = optimizer.predict(best := optimizer.recommend(), return_std=True)
        errors.append((bowl(**best) - value) / std)
    assert np.mean(np.abs(errors) < 1.96) >= 0.8 and np.std(errors) > 0.5


def test_a_lucky_reading_is_not_recommended():
    optimizer = BayesianOptimizer(LINE, "maximize")
    x = np.repeat(np.linspace(0, 1, 11), 3)
    optimizer.tell([{"x": v} for v in x], -4 * (x - 0.3) ** 2 + np.tile([-0.2, 0, 0.2], 11))
    optimizer.tell({"x": 0.6}, 0.25)
    assert optimizer.best_params_ == {"x": 0.6} and abs(optimizer.recommend()["x"] - 0.3) < 0.06


@pytest.mark.parametrize("acquisition", ["ei", "pi", "ucb", "thompson"])
def test_known_noise_lets_settings_come_again(acquisition):
    optimizer = BayesianOptimizer({"k": [1, 2, 3]}, acquisition=acquisition, random_state=0)
    optimizer.tell([{"k": k} for k in (1, 2, 3)], [5.0, 5.2, 50.0], std=1)
    assert {params["k"] for params in optimizer.ask(5)} <= {1, 2}


def test_exact_readings_exhaust_a_space():
    with pytest.raises(ValueError, match="exhausted"):
        run(BayesianOptimizer({"k": [1, 2, 3]}), lambda k: k, 4)


@pytest.mark.parametrize(
    ("readings", "verdict"), [([7, 8], True), ([7, 7], None), ([7, 7, 7], False), ([np.pi, np.pi], False)]
)
def test_what_repeats_say_of_noise(readings, verdict):
    optimizer = BayesianOptimizer(LINE)
    optimizer.tell([{"x": 0.5}] * len(readings), readings)
    assert optimizer._trials([]).is_noisy is verdict


def test_the_gradient_of_the_warped_evidence():
    rng, space = np.random.default_rng(0), Space(SQUARE)
    scores = np.exp(rng.normal(size=12))
    readings = Readings(space, space.snap(rng.random((12, 3))), scores, np.tile([0, 0.2], 6))
    at = readings.prior(NOISY).mean + 0.5
    numeric = optimize.approx_fprime(at, lambda h: readings.loss()(h)[0], 1e-6)
    np.testing.assert_allclose(readings.loss()(at)[1], numeric, atol=2e-3)


@pytest.mark.parametrize(("low", "high"), [(-1, 2), (30, np.inf), (-np.inf, -30), (20, 21)])
def test_the_probability_between_limits(low, high):
    expected = stats.norm.logpdf(x := np.clip(0, low, high)) - stats.truncnorm(low, high).logpdf(x)
    assert log_probability_between(np.zeros(1), np.ones(1), low, high) == pytest.approx(expected)


def test_the_shared_smoothness_is_a_correlated_normal_prior():
    prior = hyperprior(Space(SQUARE), *NOISY[:2], smoothness_std=1.0)
    deviation = np.random.default_rng(0).normal(size=len(prior.mean))
    covariance = np.eye(len(deviation)) + np.outer(prior.shared, prior.shared)
    gradient = np.linalg.solve(covariance, deviation)
    assert prior.shared.any() and np.append(*prior.penalty(deviation)) == pytest.approx(
        np.append(deviation @ gradient / 2, gradient)
    )


def test_a_linear_law_is_recognised():
    units = np.random.default_rng(0).random((40, 4))
    settings, truth = [dict(zip("abcd", row, strict=True)) for row in units], units @ [3, -2, 1, 0.5]
    optimizer = BayesianOptimizer(dict.fromkeys("abcd", Real(0, 1)))
    optimizer.tell(settings[:12], truth[:12], std=0)
    value, std = optimizer.predict(settings[12:], return_std=True)
    assert np.abs(value - truth[12:]).max() < 0.02 and std.max() < 0.05


@pytest.mark.parametrize(("high", "top"), [(1.0, 0.7), (0.6, 0.6)])
def test_polishing_follows_a_narrow_ridge_within_the_box(high, top):
    def ridge(units):
        a, b = units[:, 1:].T
        return np.where(b > 0.9, -np.inf, -((a - 0.7) ** 2) - 1e3 * (b - a**2) ** 2)

    search = Region(Space(SQUARE)), ridge, np.full((1, 3), 0.2), np.random.default_rng(0), Box(0.0, high)
    units, values = local_search(*search, Polish(4, 20))
    assert units[0, 1:] == pytest.approx([top, top**2], abs=1e-3) and values[0] == ridge(units[:1])


def test_a_small_feasible_region_is_found_and_its_best_edge():
    def measure(a, b):
        return {"value": a + b, "distance": np.hypot(a - 0.8, b - 0.8)}

    optimizer = BayesianOptimizer(SQUARE, constraints={"distance": (None, 0.1)}, random_state=0)
    with pytest.raises(AttributeError, match=r"No result meets the constraints.*distance="):
        run(optimizer, measure, 1).best_params_  # noqa: B018
    run(optimizer, measure, 17)
    assert 0 <= optimizer.best_value_ - (1.6 - 0.1 * 2**0.5) < 0.02
    recommended = measure(**optimizer.recommend())
    assert recommended["distance"] < 0.102 and recommended["value"] < optimizer.best_value_ + 0.02


def test_a_hopeless_recommendation_comes_with_a_warning():
    optimizer = BayesianOptimizer(LINE, constraints={"load": (5, 6)}, random_state=0)
    run(optimizer, lambda x: {"value": x, "load": x}, 6)
    with pytest.warns(UserWarning, match="No setting is likely"):
        optimizer.recommend()


def test_the_front_spreads_along_the_true_one():
    widest_gaps = []
    for seed in range(3):
        optimizer = BayesianOptimizer(SQUARE, TWO_GOALS, constraints={"cost": (None, 0.8)}, random_state=seed)
        run(optimizer, lambda a, b: {"gain": a, "cost": a**2 + (b - 0.3) ** 2}, 6, 3)
        gains, costs = np.transpose([list(result.values()) for _, result in optimizer.pareto_front_])
        assert costs.max() <= 0.8 and np.median(costs - gains**2) < 0.01
        assert abs(optimizer.recommend()["b"] - 0.3) < 0.1
        widest_gaps.append(np.diff(np.sort([0, *gains, 0.8**0.5])).max())
    assert np.mean(widest_gaps) < 0.2
    with pytest.raises(AttributeError, match="pareto_front_"):
        optimizer.best_params_  # noqa: B018


def test_the_expected_gain_in_volume_matches_a_simulation():
    optimizer = run(BayesianOptimizer(LINE, TWO_GOALS, random_state=0), lambda x: {"gain": x, "cost": x}, 4)
    models, units = optimizer._models, np.array([[0.5, 0.7]])
    improvement = Improvement(models, False, rng := np.random.default_rng(0))
    draws = [
        surrogate.warp.inverse(rng.normal(*surrogate.process.predict(units), size=20_000))
        for surrogate in models.surrogates.values()
    ]
    lower, upper = undominated_boxes(improvement.front, [levels[0] for levels in improvement.levels])
    sides = np.clip(np.transpose(draws)[:, None], lower, upper) - lower
    sides /= [surrogate.warp.unit for surrogate in models.surrogates.values()]
    assert np.exp(improvement(units)) == pytest.approx(sides.prod(axis=2).sum(axis=1).mean(), rel=0.1)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(2, 4), st.integers(1, 8), st.integers(0, 1000))
def test_the_boxes_cover_each_undominated_cell_once(n_objectives, n_points, seed):
    scores = np.random.default_rng(seed).integers(1, 4, (n_points, n_objectives)).astype(float)
    is_beaten = [((scores >= row).all(axis=1) & (scores > row).any(axis=1)).any() for row in scores]
    np.testing.assert_array_equal(is_undominated(scores), np.logical_not(is_beaten))
    lower, upper = undominated_boxes(scores[is_undominated(scores)], np.zeros(n_objectives))
    cells = 0.5 + np.array(list(itertools.product(range(4), repeat=n_objectives)))[:, None]
    n_boxes = ((lower < cells) & (cells < upper)).all(axis=2).sum(axis=1)
    np.testing.assert_array_equal(n_boxes, ~(cells < scores).all(axis=2).any(axis=1))


def test_outcomes_may_be_missing():
    optimizer = BayesianOptimizer(LINE, TWO_GOALS, random_state=0)
    run(optimizer, lambda x: {"gain": x}, 5)
    assert optimizer.pareto_front_ == [] and np.isnan(optimizer.predict({"x": 0.5})["cost"])
    with pytest.raises(ValueError, match="'cost'"):
        optimizer.recommend()
    assert len(run(optimizer, lambda x: {"gain": x, "cost": x}, 3).pareto_front_) == 3


@pytest.mark.parametrize("direction", ["maximize", TWO_GOALS])
def test_rules_and_steps_are_kept_also_after_a_pickle(direction):
    def measure(a, b):
        return a + b if direction == "maximize" else {"gain": a + b, "cost": b}

    space = {"a": Real(0, 1, step=0.05), "b": Real(0, 1)}
    optimizer = BayesianOptimizer(space, direction, allowed=lambda p: p["a"] + p["b"] < 0.6, random_state=0)
    optimizer = run(pickle.loads(pickle.dumps(run(optimizer, measure, 2, 3))), measure, 2, 3)
    a, b = np.transpose(
        [[p["a"], p["b"]] for p in [*(p for p, _ in optimizer.history_), optimizer.recommend()]]
    )
    assert 0.55 < max(a + b) < 0.6 and set(a) <= {k / 20 for k in range(21)}


@pytest.mark.parametrize("constraints", [None, {"value": (None, 2)}])
def test_a_failing_half_is_avoided(constraints):
    optimizer = BayesianOptimizer(SQUARE, constraints=constraints, random_state=0)
    run(optimizer, lambda a, b: np.nan if a > b else -bowl(a, b), 26)
    assert np.isnan([value for _, value in optimizer.history_[10:]]).mean() < 0.25
    assert optimizer.best_value_ < 0.002


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"direction": dict.fromkeys("abcde", "minimize")}, "at most 4 objectives"),
        ({"direction": {"a": "max"}}, "direction must be"),
        ({"constraints": {"a": 3}}, r"constraints\['a'\] must be a pair"),
        ({"constraints": {"a": (3, 1)}}, "low < high"),
        ({"allowed": True}, "allowed must be a function"),
        ({"allowed": lambda p: False, "initial_params": {"x": 0}}, "allowed refuses"),
        ({"allowed": lambda p: False, "space": {"x": [1, 2]}}, "that allowed accepts"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        BayesianOptimizer(**{"space": LINE} | arguments).ask()


@pytest.mark.parametrize(
    ("value", "std", "message"),
    [
        (1.0, None, "must be a dict"),
        ({"gian": 1}, None, "'gian', which is not one of"),
        ({}, None, "none of the outcomes"),
        ({"gain": 1}, {"gain": -1}, "std must be finite and at least 0"),
    ],
)
def test_bad_results(value, std, message):
    with pytest.raises(ValueError, match=message):
        BayesianOptimizer(LINE, TWO_GOALS).tell({"x": 0}, value, std)
