"""``minimize`` on workers, with a checkpoint, and with named outcomes."""

import sqlite3
import sys
import threading
import time
from contextlib import closing

import joblib
import numpy as np
import pytest
from search_helpers import SQUARE, bowl, search_bowl

from skbayes import Real, minimize


def loss(params):
    return -bowl(**params)


class Counted:
    """The loss, which raises an exception in place of one of its calls."""

    def __init__(self, error=None, at=None):
        self.calls = []
        self.failures = {at: error}

    def __call__(self, params):
        if error := self.failures.pop(len(self.calls), None):
            raise error
        self.calls.append(params)
        time.sleep(np.random.default_rng().exponential(0.001))
        return loss(params)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.sqlite"


@pytest.fixture(autouse=True)
def threads():
    with joblib.parallel_config("threading"):
        yield


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_any_prefix_of_the_file_resumes_to_the_unbroken_run(path, n_jobs):
    unbroken = minimize(Counted(), SQUARE, 9, 0, n_jobs=n_jobs, checkpoint=path)
    for n_entries in (14, 9, 2):
        with closing(sqlite3.connect(path)) as connection, connection:
            connection.execute(f"DELETE FROM entries WHERE rowid > {n_entries}")
            (n_kept,) = connection.execute("SELECT count(*) FROM entries WHERE kind = 'result'").fetchone()
        resumed = minimize(func := Counted(), SQUARE, 9, 1, n_jobs=n_jobs, checkpoint=path)
        assert resumed.x_iters == unbroken.x_iters and len(func.calls) == 9 - n_kept
        np.testing.assert_array_equal(resumed.func_vals, unbroken.func_vals)


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_an_exception_loses_no_evaluation(path, error):
    func, seen = Counted(error, at=5), []
    with pytest.raises(error) as caught:
        minimize(func, SQUARE, 8, checkpoint=path, callback=seen.append)
    assert caught.value.partial_result.x_iters == func.calls and len(func.calls) == 5
    result = minimize(func, SQUARE, 8, checkpoint=path, callback=seen.append)
    assert result.x_iters == func.calls == [news["params"] for news in seen] and result.nfev == 8
    assert [news["best_value"] for news in seen] == list(np.minimum.accumulate(result.func_vals))


def test_evaluations_that_end_behind_a_failing_one_are_kept():
    others = threading.Semaphore(0)

    def func(params):
        if params["k"] > 0:
            others.release()
            return params["k"]
        assert others.acquire(timeout=20) and others.acquire(timeout=20)
        time.sleep(0.1)
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError) as caught:
        minimize(func, {"k": [0, 1, 2]}, random_state=0, n_jobs=3, initial_params={"k": 0})
    assert sorted(caught.value.partial_result.func_vals) == [1, 2]


def test_a_checkpoint_of_something_else(path):
    first = minimize(loss, SQUARE, 3, checkpoint=path)
    with pytest.raises(ValueError, match="differs in its space"):
        minimize(loss, SQUARE | {"a": Real(0, 2)}, checkpoint=path)
    with pytest.raises(ValueError, match="differs in its direction"):
        minimize(loss, SQUARE, direction="maximize", checkpoint=path)
    with pytest.raises(ValueError, match="another search"):
        search_bowl(checkpoint=path).fit(np.zeros((5, 1)))
    with pytest.raises(ValueError, match="folder"):
        minimize(loss, SQUARE, checkpoint=path.parent)
    with pytest.raises(ValueError, match=r"another func.*verify_checkpoint=False"):
        minimize(lambda p: 1, SQUARE, 4, checkpoint=path)
    assert (
        minimize(lambda p: 1, SQUARE, 4, checkpoint=path, verify_checkpoint=False).x_iters[:3]
        == first.x_iters
    )


def test_an_edit_inside_a_class_makes_another_function(path):
    def make(scaled):
        return type("Model", (), {"__call__": lambda self, p: self.scaled(loss(p)), "scaled": scaled})()

    first = minimize(make(lambda self, value: value), SQUARE, 3, checkpoint=path)
    assert minimize(make(lambda self, value: value), SQUARE, 3, checkpoint=path).fun == first.fun
    with pytest.raises(ValueError, match="another func"):
        minimize(make(lambda self, value: -value), SQUARE, 3, checkpoint=path)


@pytest.mark.parametrize("noise", [0, 0.01])
def test_after_an_exception_a_mended_function_goes_on_and_another_does_not(path, noise):
    rng, broken, calls = np.random.default_rng(0), Counted(OSError, at=5), []
    with pytest.raises(OSError) as caught:
        minimize(lambda p: broken(p) + rng.normal(0, noise), SQUARE, 8, 0, checkpoint=path)
    done = caught.value.partial_result

    def mended(params):
        calls.append(params)
        return loss(params) + rng.normal(0, noise)

    with pytest.raises(ValueError, match="no longer gives"):  # It agrees at the best setting alone.
        minimize(lambda p: loss(p) + (p != done.x) + rng.normal(0, noise), SQUARE, 8, checkpoint=path)
    result = minimize(mended, SQUARE, 8, checkpoint=path)
    assert list(result.func_vals[:5]) == list(done.func_vals) and result.nfev == 8
    assert noise or len(calls) == 2 + 3
    assert minimize(mended, SQUARE, 9, checkpoint=path).x_iters[:8] == result.x_iters


def test_a_file_that_has_a_pair_as_choices_goes_on_so(path, monkeypatch):
    space = {"a": (0.25, 0.5), "b": Real(0, 1)}
    with monkeypatch.context() as patch:
        patch.setattr("skbayes._optimize.optimizer.is_pair", lambda values: False)
        first = minimize(loss, space, 3, checkpoint=path)
    with pytest.warns(UserWarning, match="'a' as two choices"):
        result = minimize(loss, space, 6, checkpoint=path)
    assert result.x_iters[:3] == first.x_iters and {params["a"] for params in result.x_iters} == {0.25, 0.5}


def test_a_file_that_has_a_pair_as_an_interval_goes_on_so(path):
    first = minimize(loss, {"a": (0, 1.0), "b": (0.0, 1)}, 3, checkpoint=path)
    result = minimize(loss, {"a": (0, 1.0), "b": (0.0, 1)}, 6, checkpoint=path)
    assert result.x_iters[:3] == first.x_iters and len({params["a"] for params in result.x_iters}) > 2


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("argument", ["func", "callback", "allowed"])
def test_stop_iteration_is_raised_as_it_is(argument, n_jobs):
    answers = iter([True] * 20 if argument == "allowed" else [0.0, 0.0])
    arguments = {"func": loss, argument: lambda _: next(answers)}
    with pytest.raises(StopIteration) as caught:
        minimize(space=SQUARE, n_iter=30, n_jobs=n_jobs, **arguments)
    assert not caught.value.partial_result.success


def test_a_setting_that_raised_can_be_forbidden(path):
    def func(params):
        return 1 / params["k"]

    with pytest.raises(ZeroDivisionError):
        minimize(func, {"k": [0, 1, 2]}, checkpoint=path)
    assert minimize(func, {"k": [0, 1, 2]}, checkpoint=path, allowed=lambda p: p["k"] != 0).fun == 0.5


def test_a_constraint_on_a_named_outcome(path):
    def func(params):
        return {"gain": params["a"] + params["b"], "load": np.float32(params["a"] ** 2 + params["b"] ** 2)}

    arguments = {"direction": {"gain": "maximize"}, "constraints": {"load": (None, 0.5)}, "checkpoint": path}
    result = minimize(func, SQUARE, 20, 0, **arguments)
    assert func(result.x)["load"] <= 0.5 and result.fun == pytest.approx(1, abs=0.05)
    assert minimize(func, SQUARE, 20, **arguments).func_vals == result.func_vals


def test_constraints_that_nothing_meets():
    result = minimize(lambda p: {"value": 0, "k": p["k"]}, {"k": [1, 2, 3]}, constraints={"k": (5, None)})
    assert not result.success and result.x is None and "k=3 is below 5" in result.message


def test_a_rule_that_nothing_meets():
    result = minimize(lambda params: 0, {"k": [1, 2]}, allowed=lambda params: False)
    assert not result.success and "allowed refused" in result.message


def test_several_objectives():
    outcomes = [{"cost": 1, "time": 5}, {"cost": 2, "time": 6}, {"cost": 3, "time": 1}, np.nan]
    direction = {"cost": "minimize", "time": "minimize"}
    result = minimize(lambda p: outcomes[p["k"]], {"k": range(4)}, direction=direction, verbose=1)
    assert result.success and sorted(params["k"] for params, _ in result.pareto_front) == [0, 2]


@pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals")
def test_max_time_gives_up_a_long_evaluation():
    start = [{"seconds": 0}, {"seconds": 60}]
    space = {"seconds": Real(0, 60)}
    result = minimize(
        lambda p: time.sleep(p["seconds"]) or 1, space, None, initial_params=start, max_time=0.3
    )
    assert result.x_iters == start[:1] and "max_time" in result.message
    assert minimize(loss, SQUARE, max_time=1e-9).nfev == 1


def test_the_callback_stops_and_verbose_prints(capsys):
    result = minimize(loss, SQUARE, None, callback=lambda news: news["n_finished"] == 3, verbose=2)
    assert result.nfev == len(capsys.readouterr().out.splitlines()) == 3 and "callback" in result.message


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n_iter": None}, "would not end"),
        ({"max_time": 0}, "max_time"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"callback": 3}, "callback"),
        ({"func": lambda p: None}, "func's result must be one number"),
        ({"constraints": {"load": (0, 1)}}, "func's result must be a dict"),
        ({"direction": {"a": "minimize", "b": "minimize"}, "tol": 1}, "single objective"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        minimize(**{"func": loss, "space": SQUARE} | arguments)
