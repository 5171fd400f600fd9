"""Fits that take too long: the timeout of one fit, and the deadline of the search."""

import contextlib
import os
import pickle
import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pytest
from search_helpers import ROWS, Bowl, bowl, search_bowl, splits
from sklearn.exceptions import FitFailedWarning

from skbayes._search.running.interrupt import call_until
from skbayes._search.running.isolation import CAN_FORK, Isolation
from skbayes._search.running.tasks import Task

TESTS = Path(__file__).parents[1]
ONE_FOLD = [([0], [1])]
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals")


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


def assert_all_end(log):
    pids, patience = log.read_text().split(), time.monotonic() + 20
    while any(map(is_alive, pids)) and time.monotonic() < patience:
        time.sleep(0.05)
    assert pids and not any(map(is_alive, pids))


def make_stuck(log):
    """Return an estimator whose class cannot be imported, like one from a notebook."""

    class Stuck(Bowl):
        def fit(self, X, y=None):
            if self.a > 0.8:
                child = subprocess.Popen(["sleep", "3600"])
                with open(self.log, "a") as file:
                    print(os.getpid(), child.pid, file=file)
                sum(range(10**15))  # One call of native code, which holds the GIL and handles no signal.
            return self

    return Stuck(log=str(log))


def check_that_the_stuck_fit_fails_alone(log, **arguments):
    search = search_bowl(make_stuck(log), {"a": [0.3, 0.9, 0.1]}, cv=ONE_FOLD, fit_timeout=1, **arguments)
    with pytest.warns(FitFailedWarning, match="fit_timeout"):
        search.fit(ROWS)
    assert np.isnan(search.cv_results_["mean_test_score"]).tolist() == [False, True, False]
    assert search.best_params_ == {"a": 0.3}
    assert_all_end(log)


@posix_only
@pytest.mark.filterwarnings("ignore:One or more of the test scores")
@pytest.mark.parametrize(
    ("backend", "n_jobs"), [("loky", None), pytest.param("threading", 2, marks=pytest.mark.slow)]
)
def test_a_timeout_ends_native_code_and_what_it_started(tmp_path, backend, n_jobs):
    with joblib.parallel_config(backend):
        check_that_the_stuck_fit_fails_alone(tmp_path / "pids", n_jobs=n_jobs)


@posix_only
@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_a_timeout_on_dask(tmp_path):
    distributed = pytest.importorskip("distributed")
    cluster = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.Client(**cluster), joblib.parallel_config(backend="dask"):
        check_that_the_stuck_fit_fails_alone(tmp_path / "pids")


@pytest.mark.slow
def test_a_timeout_needs_a_picklable_search():
    lock = threading.Lock()
    with pytest.raises(TypeError, match=r"fit_timeout.*picklable"):
        search_bowl(scoring=lambda *_: lock.locked(), fit_timeout=5).fit(ROWS)


@pytest.mark.parametrize("may_fork", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_an_isolated_process_acts_as_a_call_would(capsys, monkeypatch, may_fork):
    monkeypatch.setattr(f"{Isolation.__module__}.CAN_FORK", may_fork and CAN_FORK)

    class Fussy(Exception):
        def __init__(self, first, second):
            super().__init__(first + second)

    def fail(error):
        raise error()

    with contextlib.closing(Isolation([np.arange(4), 2], timeout=60)) as isolation:
        assert isolation.run(Task(np.multiply, (0, 1))).tolist() == [0, 2, 4, 6]
        draw = Task(lambda: np.random.rand())  # noqa: NPY002
        pid, first_draw = isolation.run(Task(os.getpid)), isolation.run(draw)
        isolation.run(Task(partial(print, "hello")))
        assert capsys.readouterr().out == "hello\n"
        with pytest.raises(KeyError):
            isolation.run(Task(partial(fail, KeyError)))
        with pytest.raises(RuntimeError, match="Fussy"):
            isolation.run(Task(partial(fail, lambda: Fussy("a", "b"))))
        assert isolation.run(Task(os.getpid)) == pid != os.getpid()
        crash = isolation.run(Task(partial(os._exit, 3)))
        assert not crash.timed_out and "died" in str(crash.error)
        assert isolation.run(draw) != first_draw
        with pytest.raises(pickle.PicklingError):
            isolation.run(Task(partial(id, threading.Lock())))


@posix_only
@pytest.mark.slow
def test_an_isolated_process_ends_with_its_caller(tmp_path):
    script = f"""
import os, time
from skbayes._search.running.isolation import Isolation, Task
def orphan(caller=os.getpid()):
    with open({str(tmp_path / "pids")!r}, "w") as file:
        print(os.getpid(), file=file)
    os.kill(caller, 9)
    time.sleep(3600)
Isolation([]).run(Task(orphan))
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=TESTS).returncode == -9
    assert_all_end(tmp_path / "pids")


class Sleepy(Bowl):
    """Sleeps where ``a`` is over 0.8: for a minute, or until the event ``wake`` is set."""

    wake = threading.Event()

    def fit(self, X, y=None):
        if self.a > 0.8:
            Sleepy.wake.wait(60)
        return super().fit(X, y)


@pytest.fixture
def sleepy():
    Sleepy.wake.clear()
    yield Sleepy()
    Sleepy.wake.set()


@posix_only
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_long_fit_is_given_up_at_the_deadline_and_run_on_resuming(tmp_path, sleepy, n_jobs):
    search = search_bowl(sleepy, {"a": [0.3, 0.9, 0.1, 0.2]}, cv=ONE_FOLD, max_time=0.7, n_jobs=n_jobs)
    with joblib.parallel_config("threading"):
        search.set_params(checkpoint=tmp_path / "search").fit(ROWS)
    # A second worker goes past the long fit.
    assert list(search.cv_results_["param_a"]) == ([0.3] if n_jobs == 1 else [0.3, 0.1, 0.2])
    assert search.summary().ended_by == "max_time"
    Sleepy.wake.set()
    assert np.isfinite(splits(search.set_params(max_time=None, n_jobs=1).fit(ROWS))).sum() == 4


def test_the_deadline_waits_for_one_score(sleepy):
    threading.Timer(0.2, Sleepy.wake.set).start()
    with pytest.warns(UserWarning, match="1 of 5 folds"):
        search = search_bowl(sleepy, {"a": [0.9, 0.3]}, max_time=0.05).fit(ROWS)
    assert search.best_params_ == {"a": 0.9} and search.best_score_ == splits(search)[0, 0]


def test_with_several_workers_a_stuck_fold_of_the_first_candidate_is_given_up(sleepy):
    def stuck_after_fold_1(model, X):
        return Sleepy.wake.wait(60) if X[0, 0] > 4 else model.score(X)

    search = search_bowl(scoring=stuck_after_fold_1, max_time=0.3, n_jobs=2, refit=True)
    with joblib.parallel_config("threading"), pytest.warns(UserWarning, match="of 5 folds"):
        search.fit(ROWS)
    assert search.best_estimator_.fitted_ and search.best_score_ == pytest.approx(
        np.nanmean(splits(search)[0])
    )


def test_a_winner_after_the_deadline_ends_the_wait(sleepy):
    search = search_bowl(sleepy, {"a": [0.3, 0.9]}, cv=ONE_FOLD, max_time=1e-9, n_jobs=2)
    with joblib.parallel_config("threading"):
        search.set_params(scoring=lambda *_: time.sleep(0.1) or 1).fit(ROWS)
    assert search.cv_results_["params"] == [{"a": 0.3}]


def test_a_search_that_saw_results_in_any_order_resumes(tmp_path):
    log = tmp_path / "fits"
    search = search_bowl(Bowl(sleep=0.003, log=log), n_jobs=3, max_time=1e4, checkpoint=tmp_path / "search")
    with joblib.parallel_config("threading"):
        search.set_params(verify_checkpoint=False, callback=lambda news: news["n_finished"] == 9).fit(ROWS)
        first = search.cv_results_["params"]
        search.set_params(n_iter=24, callback=None).fit(ROWS)
    assert search.cv_results_["params"][: len(first)] == first
    assert len(log.read_text().splitlines()) == search.cv_results_["n_splits_evaluated"].sum()
    assert bowl(**search.best_params_) > -0.05


@posix_only
def test_nested_deadlines_each_end_their_own_call():
    def sleep_until(seconds):
        return call_until(time.monotonic() + seconds, partial(time.sleep, 60))

    assert call_until(time.monotonic() + 3600, partial(sleep_until, 0.01)) == [[]]
    assert call_until(time.monotonic() + 0.01, partial(sleep_until, 3600)) == []
