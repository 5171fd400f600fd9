"""Threads, processes and a local Dask cluster."""

import os
import signal
import warnings

import joblib
import numpy as np
import pytest
import sklearn
from search_helpers import ROWS, Bowl, Deadly, LoggedScorer, assert_same_search, bowl, search_bowl
from sklearn.exceptions import FitFailedWarning
from threadpoolctl import threadpool_info


def test_the_order_in_which_fits_end_does_not_matter():
    threads = [pool["num_threads"] for pool in threadpool_info()]
    with joblib.parallel_config("threading"):
        searches = [search_bowl(Bowl(sleep=0.004), n_jobs=3, n_iter=24).fit(ROWS) for _ in range(2)]
    assert_same_search(searches[0], searches[1])
    assert bowl(**searches[0].best_params_) > -0.03
    assert threads == [pool["num_threads"] for pool in threadpool_info()]


def test_processes_give_the_same_search_as_threads():
    with joblib.parallel_config("threading"):
        threaded = search_bowl(n_jobs=2, n_iter=10).fit(ROWS)
    assert_same_search(threaded, search_bowl(n_jobs=2, n_iter=10).fit(ROWS))


def test_processes_get_the_configuration_the_warning_filters_and_shared_arrays():
    def scorer(estimator, X, y=None):
        warnings.warn("ignored by the caller", stacklevel=1)
        return sklearn.get_config()["working_memory"]

    search = search_bowl(n_jobs=2, n_iter=2, scoring=scorer, error_score="raise")
    with sklearn.config_context(working_memory=77), warnings.catch_warnings(action="ignore"):
        assert search.fit(np.zeros((20, 20_000))).best_score_ == 77
    with pytest.raises(UserWarning, match="ignored by the caller"):
        search.fit(ROWS)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:One or more of the test scores")
def test_a_candidate_that_kills_its_worker_fails_alone():
    search = search_bowl(Deadly(), {"a": [0.9, 0.1, 0.3]}, cv=[([0], [1])], n_jobs=2, pre_dispatch=2)
    with pytest.warns(FitFailedWarning, match="killed its process"):
        search.fit(ROWS)
    assert np.isnan(search.cv_results_["mean_test_score"]).tolist() == [True, False, False]


@pytest.mark.filterwarnings("ignore")
def test_an_estimators_own_jobs_go_to_the_dask_cluster():
    distributed = pytest.importorskip("distributed")

    def scorer(estimator, X):
        with joblib.Parallel(n_jobs=2) as parallel:
            is_dask = "Dask" in type(parallel._backend).__name__
            return is_dask * sum(parallel(joblib.delayed(abs)(-i) for i in range(3)))

    cluster = {"processes": False, "n_workers": 1, "threads_per_worker": 2, "host": "127.0.0.1"}
    cluster |= {"protocol": "tcp://", "dashboard_address": None}
    with distributed.Client(**cluster), joblib.parallel_config(backend="dask"):
        assert search_bowl(n_iter=1, cv=2, scoring=scorer).fit(ROWS).best_score_ == 3


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("n_workers", [1, 2])
def test_a_killed_dask_worker_costs_a_retry(tmp_path, n_workers):
    distributed = pytest.importorskip("distributed")

    arrivals = []

    def kill_a_worker(news):
        if news["n_finished"] == 6:
            arrivals.extend((tmp_path / "arrivals").read_text().split())
            os.kill(min(client.run(os.getpid).values()), signal.SIGKILL)

    cluster = {
        "n_workers": n_workers,
        "threads_per_worker": 2,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    search = search_bowl(Bowl(sleep=0.01), n_iter=12, scoring=LoggedScorer(tmp_path / "arrivals"))
    # Dask's memory manager may drop the copy of a worker that a slow machine leaves idle.
    with (
        pytest.importorskip("dask").config.set({"distributed.scheduler.active-memory-manager.start": False}),
        distributed.Client(**cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        search.set_params(callback=kill_a_worker).fit(ROWS)
    with joblib.parallel_config("threading"):
        assert_same_search(search, search_bowl(n_iter=12, n_jobs=2 * n_workers).fit(ROWS))
    before_the_kill = [pid for pid in arrivals if pid != str(os.getpid())]
    assert len(before_the_kill) == len(set(before_the_kill)) == n_workers
