"""Fixed values, targets, rounded settings, wild readings and penalties."""

import io

import numpy as np
import pandas as pd
import pytest
from search_helpers import SQUARE, bowl

from skbayes import BayesianOptimizer, Integer, Real, Sum, minimize
from skbayes._optimize.improvement import Improvement
from skbayes._optimize.outcome_models import OutcomeModels

LINE = {"x": Real(0, 10)}


@pytest.mark.parametrize("goals", [{}, {"constraints": {"value": (None, 5)}}])
def test_runs_in_other_weather_inform_todays(goals):
    optimizer = BayesianOptimizer(
        {"heat": Real(0, 1), "damp": Real(10, 90, "log-uniform")}, random_state=0, **goals
    )
    for damp in (20.1, 80.3, 35.7, 65.9, 50.3):
        batch = optimizer.ask(3, fixed={"damp": damp})
        assert [params["damp"] for params in batch] == [damp] * 3
        optimizer.tell(batch, [(params["heat"] - damp / 100) ** 2 + damp / 100 for params in batch])
    assert optimizer.recommend(fixed={"damp": 70}) == pytest.approx({"heat": 0.7, "damp": 70}, abs=0.07)
    assert optimizer.recommend()["damp"] < 30


def test_fixed_values_choose_branches_take_part_in_rules_and_may_be_text():
    space = {"a": Real(0, 1), "b": Real(0, 1), "reactor": {"model": {}, "real": {"stirs": Integer(1, 9)}}}
    optimizer = BayesianOptimizer(space, allowed=Sum(["a", "b"], 1, 1), random_state=0)
    for params in optimizer.ask(3, fixed={"reactor": "Real", "a": "0,25"}):
        assert params == {"a": 0.25, "b": pytest.approx(0.75), "reactor": "real", "stirs": params["stirs"]}
    assert optimizer.ask(fixed={"stirs": 4})["reactor"] == "real"
    with pytest.raises(ValueError, match="No branch"):
        optimizer.ask(fixed={"stirs": 4, "reactor": "model"})


@pytest.mark.parametrize(
    ("fixed", "message"),
    [
        ({"z": 1}, "'z', which is not one"),
        ({"x": 11}, "x=11, which is not in"),
        (3, "must be a dict"),
        ({"x": 1}, "exhausted"),
    ],
)
def test_bad_fixed_values(fixed, message):
    optimizer = BayesianOptimizer(LINE)
    with pytest.raises((ValueError, TypeError), match=message):
        optimizer.ask(2, fixed=fixed)
    assert repr(optimizer) == "<BayesianOptimizer: 0 results, 0 pending>"


def test_a_target_is_reached_and_its_outcome_predicted():
    result = minimize(lambda p: p["x"] ** 2, LINE, 30, 0, direction=40, tol=0.01)
    assert result.nfev < 15 and result.fun == pytest.approx(40, abs=0.01)
    assert result.optimizer.recommend()["x"] == pytest.approx(40**0.5, abs=0.01)
    assert result.optimizer.predict({"x": 8}) == pytest.approx(64, rel=0.02)
    assert result.optimizer.share_in_play_ < 0.05


@pytest.mark.slow
def test_a_target_beside_another_objective():
    def measure(params):
        return {"pH": 4 + 4 * params["a"] + 2 * params["b"], "cost": params["a"] + 2 * params["b"]}

    result = minimize(measure, SQUARE, 18, 0, direction={"pH": 7, "cost": "minimize"})
    acidities = [outcomes["pH"] for _, outcomes in result.pareto_front]
    assert 6.9 < max(acidities) < 7.1 and np.median([p["b"] for p, _ in result.pareto_front]) < 0.02


def test_the_expected_gain_in_nearness_matches_a_simulation():
    optimizer = BayesianOptimizer(LINE, 5.0)
    optimizer.tell([{"x": x} for x in (0, 2, 8, 10)], [1.0, 4.5, 6.0, 9.0])
    models, units, rng = optimizer._models, np.array([[0.5, 0.4]]), np.random.default_rng(0)
    surrogate = models.surrogates[0]
    draws = surrogate.warp.inverse(rng.normal(*surrogate.process.predict(units), size=100_000))
    gain = np.maximum(0.5 - abs(draws - 5), 0).mean() / surrogate.warp.unit
    assert np.exp(Improvement(models, False, rng)(units)) == pytest.approx(gain, rel=0.03)


def test_a_checkpoint_knows_its_target(tmp_path):
    minimize(sum_of := lambda p: p["x"], LINE, 3, 0, direction=4, checkpoint=tmp_path / "file")
    with pytest.raises(ValueError, match="direction"):
        minimize(sum_of, LINE, 3, 0, direction=5, checkpoint=tmp_path / "file")


ROUNDINGS = {
    "decimals": (Real(20, 200), round),
    "fives": (Real(20, 200), lambda heat: 5 * round(heat / 5)),
    "digits": (Real(0.02, 200, "log-uniform"), lambda heat: float(f"{heat:.2g}")),
}


@pytest.mark.parametrize("afresh", [False, True])
@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.slow
def test_rounded_settings_lead_on_to_new_ones(rounding, afresh):
    interval, rounded = ROUNDINGS[rounding]
    runs, optimizer = [], None
    for _ in range(12):
        if afresh or optimizer is None:
            optimizer = BayesianOptimizer({"heat": interval}, random_state=0)
        optimizer.tell(pd.DataFrame({"heat": runs, "value": np.log(np.divide(runs, 60)) ** 2}))
        runs.append(rounded(optimizer.ask()["heat"]))
    assert len(set(runs)) == 12 and min(abs(np.array(runs) - 60)) <= 1


def test_given_settings_are_run_however_close_and_a_full_grid_is_refined():
    starts = [{"x": 5.0}, {"x": 5.1}, {"x": 5.2}]
    assert minimize(lambda p: p["x"], LINE, 3, initial_params=starts).x_iters == starts
    optimizer = BayesianOptimizer(LINE, random_state=0)
    optimizer.tell([{"x": x} for x in range(11)], (np.arange(11) - 4.4) ** 2)
    assert 4 < optimizer.ask()["x"] < 5


def test_a_near_run_settles_a_proposal_and_its_replicates_no_other():
    optimizer = BayesianOptimizer(
        {"x": Real(0, 100), "k": [1, 2]}, initial_params=[{"x": x, "k": 1} for x in (50.0, 58.0)]
    )
    optimizer.ask(2)
    optimizer.tell(
        [{"x": 50, "k": 2}, {"x": 20, "k": 1}, {"x": 53, "k": 1}, {"x": 53, "k": 1}], [1.0, 2, 3, 4]
    )
    assert optimizer.summary().to_frame().query("status == 'pending'")["x"].tolist() == [58]


@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize("factors", [(10,), (0.1,), (-1,), (1000,), (10, 10)])
def test_wild_readings_are_left_out_and_named(factors, noise):
    rng = np.random.default_rng(1)
    x = rng.uniform(0, 10, 25)
    y = 50 - (x - 5) ** 2 + noise * rng.normal(size=25)
    clean, wild = (BayesianOptimizer(LINE, "maximize") for _ in range(2))
    n = len(factors)
    clean.tell(pd.DataFrame({"x": x, "value": y})[n:])
    wild.tell(pd.DataFrame({"x": x, "value": np.r_[y[:n] * factors, y[n:]]}))
    assert wild.recommend() == pytest.approx(clean.recommend(), abs=0.02)
    assert repr(wild.summary()).count("looks like a mistake") == n and "mistake" not in repr(clean.summary())


@pytest.mark.parametrize("proof", ["a repeat", "std=0"])
def test_a_true_peak_is_believed_with_proof(proof):
    optimizer, x = BayesianOptimizer(LINE, "maximize", random_state=0), np.linspace(0.123, 9.876, 16)
    y = np.sin(x / 3) + 30 * (x == x[12])
    optimizer.tell([{"x": v} for v in x], y, std=0 if proof == "std=0" else None)
    if proof == "a repeat":
        assert optimizer.ask() == {"x": x[12]}
        optimizer.tell({"x": x[12]}, y[12] + 0.01)
    assert optimizer.recommend()["x"] == pytest.approx(x[12], abs=0.2)


def test_without_noise_proposals_do_not_dismiss_a_surprise():
    optimizer, x = BayesianOptimizer(LINE, "maximize"), np.arange(16) / 1.6
    optimizer.tell([{"x": v} for v in x], np.sin(x / 3) + 3 * (x == 7.5))
    assert np.flatnonzero(optimizer._models.is_mistake).tolist() == [12]
    assert not OutcomeModels(optimizer._region, optimizer._trials([])).is_mistake.any()


def test_a_wild_best_reading_in_a_list_is_run_again():
    optimizer, k = BayesianOptimizer({"k": range(100)}, "maximize", random_state=0), np.arange(2, 100, 8)[:12]
    optimizer.tell([{"k": v} for v in k], (50 - (k - 55) ** 2 / 100) * np.where(k == 18, 10, 1))
    assert optimizer.ask() == {"k": 18}


@pytest.mark.parametrize("penalty", [999, 1e10, 1e300])
@pytest.mark.parametrize("noise", [0, 0.01])
def test_a_penalty_acts_as_a_failure(penalty, noise):
    rng, recommended = np.random.default_rng(0), []
    points = pd.DataFrame(rng.random((30, 2)), columns=["a", "b"])
    losses = noise * rng.normal(size=30) - bowl(points["a"], points["b"])
    for failure in (penalty, np.inf):
        optimizer = BayesianOptimizer(SQUARE)
        optimizer.tell(points.assign(value=losses.where(points["a"] + points["b"] < 1.3, failure)))
        recommended.append(optimizer.recommend())
    assert recommended[0] == recommended[1] and bowl(**recommended[0]) > -0.01


@pytest.mark.parametrize("unit", [1, 1e6])
def test_readings_beside_rounded_zeros_are_no_penalties(unit):
    optimizer, x = BayesianOptimizer(LINE), np.array([0.0, 1, 2, 3, 4, 5, 6, 10])
    optimizer.tell([{"x": v} for v in x], unit * (np.sin(np.pi * x / 10) + 1e-17))
    assert optimizer.predict({"x": 4.5}) == pytest.approx(0.988 * unit, rel=0.01)


@pytest.mark.parametrize(
    "name", ["lower", "upper", "mean", "value", "status", "outcome", "noise", "branch", "parameter"]
)
@pytest.mark.parametrize("direction", ["minimize", "named alike", "lower"])
@pytest.mark.slow
def test_any_name_works(name, direction):
    goal = {"minimize": "minimize", "named alike": {name: "minimize"}}.get(
        direction, {"lower": 1, "upper": "minimize"}
    )
    first, second = (BayesianOptimizer({name: Real(0, 1)}, goal, random_state=0) for _ in range(2))
    for params in first.ask(3):
        first.tell(params, params[name] + 1 if goal == "minimize" else dict.fromkeys(goal, params[name] + 1))
    summary = first.summary()
    assert name in repr(summary) and name in summary._repr_html_()
    second.tell(pd.read_csv(io.StringIO(summary.to_frame().to_csv())))
    pd.testing.assert_frame_equal(second.summary().to_frame(), summary.to_frame())
