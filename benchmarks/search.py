"""How a search behaves: busy workers, timeouts, kills, failing fits, the optimism of its score, its own cost.

python benchmarks/search.py busy|deadline|dask|overrun|timeout|kills|failures|optimism|growth
"""

import argparse
import multiprocessing
import os
import signal
import tempfile
import time
import warnings
import zlib
from collections import Counter
from pathlib import Path

import joblib
import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.feature_selection import SelectKBest
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from skbayes import BayesSearchCV, Integer, Real

ROWS = np.arange(20.0)[:, None]
CUBE = dict.fromkeys("abc", Real(0, 1))


class Sleeper(BaseEstimator):
    """Sleeps a log-normal time, and scores a bowl with noise."""

    def __init__(self, a=0.5, b=0.5, c=0.5, median=0.0, sigma=0.5, fail_above=1.0, log=None):
        self.a, self.b, self.c = a, b, c
        self.median, self.sigma, self.fail_above, self.log = median, sigma, fail_above, log

    def fit(self, X, y=None):
        if self.a > self.fail_above:
            raise ValueError("a is too large")
        if self.log:
            with open(self.log, "a") as file:
                print(self.a, self.b, self.c, X.sum(), file=file)
        time.sleep(self.median * np.random.default_rng().lognormal(0, self.sigma))
        return self

    def score(self, X, y=None):
        noise = np.random.default_rng(zlib.crc32(repr((self.a, self.b, self.c, X.sum())).encode())).normal()
        return 0.01 * noise - (self.a - 0.4) ** 2 - (self.b - 0.7) ** 2 - (self.c - 0.2) ** 2


class Uneven(Sleeper):
    """Sleeps from ``median / √10`` to ``median * √10``, depending on its settings in no regular way."""

    def fit(self, X, y=None):
        share = zlib.crc32(repr((self.a, self.b, self.c)).encode()) / 2**32
        time.sleep(self.median * 10 ** (share - 0.5))
        return self


def busy_share(search, n_workers, X=ROWS):
    start = time.perf_counter()
    results = search.fit(X).cv_results_
    seconds = time.perf_counter() - start
    share = results["mean_fit_time"] @ results["n_splits_evaluated"] / n_workers / seconds
    return f"busy {share:.0%}, {results['n_splits_evaluated'].sum()} fits in {seconds:.1f} s"


def busy(n_workers=16):
    for sigma in (0.5, 1.0):
        search = BayesSearchCV(
            Sleeper(median=0.5, sigma=sigma), CUBE, n_iter=150, n_jobs=n_workers, refit=False
        )
        with joblib.parallel_config("threading"):
            print(f"log-normal sigma {sigma}:", busy_share(search, n_workers))


def deadline(max_time=20):
    """Two workers under max_time, with fit times that vary tenfold, once the processes have started."""
    for backend in ("threading", "loky"):
        for median in (0.3, 0.1):
            search = BayesSearchCV(Uneven(median=median), CUBE, n_iter=4, n_jobs=2, refit=False)
            with joblib.parallel_config(backend):
                search.fit(ROWS).set_params(n_iter=None, max_time=max_time)
                print(f"{backend}, median fit {median} s:", busy_share(search, 2))


class TrackedRows:
    """Rows that log each process in which they arrive."""

    def __init__(self, log):
        self.log, self.shape = log, ROWS.shape

    def __getitem__(self, rows):
        return ROWS[rows]

    def __len__(self):
        return len(ROWS)

    def __setstate__(self, state):
        vars(self).update(state)
        with open(self.log, "a") as file:
            print(os.getpid(), file=file)


def dask(max_time=20):
    """The same on a local Dask cluster with its default settings, counting the copies of the data."""
    from distributed import Client

    cluster = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    search = BayesSearchCV(Uneven(median=0.3), CUBE, n_iter=None, max_time=max_time, refit=False)
    with tempfile.TemporaryDirectory() as folder, Client(**cluster), joblib.parallel_config(backend="dask"):
        clone(search).set_params(n_iter=2).fit(ROWS)  # The workers import the libraries.
        print(busy_share(search, 2, TrackedRows(Path(folder, "arrivals"))))
        arrivals = Counter(Path(folder, "arrivals").read_text().split())
        arrivals.pop(str(os.getpid()), None)
        print("copies of the data that each worker got:", list(arrivals.values()))


def overrun(max_time=3):
    """How long a search takes if half of its space sleeps for an hour."""
    search = BayesSearchCV(Sleeper(), {"median": [0.01, 3600], "a": Real(0, 1)}, max_time=max_time)
    start = time.perf_counter()
    search.set_params(initial_params={"median": 0.01}).fit(ROWS)
    print(f"max_time={max_time}: {time.perf_counter() - start:.2f} s")


def timeout(fit_timeout=2):
    """How long after its timeout a fit of an hour is gone, and what is left running."""
    import psutil

    for n_jobs in (1, 2):
        with tempfile.TemporaryDirectory() as folder:
            log = Path(folder, "fits")
            search = BayesSearchCV(Sleeper(log=log), {"median": [0, 3600]}, cv=2, refit=False)
            start = time.time()
            search.set_params(n_jobs=n_jobs, fit_timeout=fit_timeout).fit(ROWS)
            end, last_fit_began = time.time(), log.stat().st_mtime
        print(
            f"n_jobs={n_jobs}: fit returned {end - last_fit_began - fit_timeout:.2f} s after the timeout, "
            f"{end - start:.1f} s in all; {len(psutil.Process().children(recursive=True))} processes left"
        )


def checkpointed_search(folder, n_jobs):
    model = Sleeper(median=0.03 * n_jobs, log=str(folder / "fits"))
    search = BayesSearchCV(model, CUBE, n_iter=80, n_jobs=n_jobs, refit=False, random_state=0)
    with joblib.parallel_config("threading"):
        results = search.set_params(checkpoint=folder / "search").fit(ROWS).cv_results_
    return results["params"], [results[f"split{k}_test_score"] for k in range(5)]


def kills(n_kills=20):
    rng = np.random.default_rng(0)
    for n_jobs in (1, 4):
        with tempfile.TemporaryDirectory() as whole, tempfile.TemporaryDirectory() as broken:
            unbroken = checkpointed_search(Path(whole), n_jobs)
            n_killed = 0
            for _ in range(n_kills):
                child = multiprocessing.get_context("fork").Process(
                    target=checkpointed_search, args=(Path(broken), n_jobs)
                )
                child.start()
                time.sleep(rng.uniform(0, 0.5))
                os.kill(child.pid, signal.SIGKILL)
                child.join()
                n_killed += child.exitcode == -signal.SIGKILL
            np.testing.assert_equal(checkpointed_search(Path(broken), n_jobs), unbroken)
            fits = Path(broken, "fits").read_text().splitlines()
            n_repeated = len(fits) - len(set(fits))
            print(f"n_jobs={n_jobs}: same results after {n_killed} kills; {n_repeated} fits repeated")


def failures():
    shares = []
    for seed in range(20):
        search = BayesSearchCV(Sleeper(fail_above=0.5), CUBE, n_iter=40, random_state=seed).fit(ROWS)
        shares.append(np.isnan(search.cv_results_["mean_test_score"]).mean())
    print(f"half the space fails: {np.mean(shares):.0%} of 40 candidates fail, at worst {max(shares):.0%}")


def optimism():
    log = "log-uniform"
    for model, space in [
        (SVC(), {"C": Real(0.01, 1000, log), "gamma": Real(1e-4, 1, log)}),
        (
            DecisionTreeClassifier(random_state=0),
            {"max_depth": Integer(1, 15), "min_samples_leaf": Integer(1, 20), "max_features": Real(0.05, 1)},
        ),
        (
            make_pipeline(SelectKBest(), KNeighborsClassifier()),
            {"selectkbest__k": Integer(1, 20), "kneighborsclassifier__n_neighbors": Integer(1, 40)},
        ),
    ]:
        summaries = []
        for seed in range(25):
            rng = np.random.default_rng(seed)
            X, y = rng.normal(size=(150, 20)), rng.permutation(150) % 2
            summaries.append(BayesSearchCV(model, space, random_state=seed).fit(X, y).summary())
        best, corrected = np.mean([(s.best_score, s.corrected_score) for s in summaries], axis=0)
        share = (corrected - 0.5) / (best - 0.5)
        print(
            f"{type(model).__name__}: best {best:.3f}, corrected {corrected:.3f}, optimism left {share:.0%}"
        )


def growth(n_seeds=3):
    """The search's own processor time, on fits that cost nothing."""
    for seed in range(n_seeds):
        seconds = []
        for n_iter in (100, 1000):
            start = time.process_time()
            search = BayesSearchCV(Sleeper(), CUBE, n_iter=n_iter, random_state=seed).fit(ROWS)
            seconds.append(time.process_time() - start)
            print(f"seed {seed}, {n_iter} candidates: {seconds[-1]:.1f} s, best {search.best_score_:.4f}")
        print(f"seed {seed}: {seconds[1] / seconds[0]:.1f} times as long", flush=True)


if __name__ == "__main__":
    figures = {
        figure.__name__: figure
        for figure in (busy, deadline, dask, overrun, timeout, kills, failures, optimism, growth)
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("figure", choices=figures)
    warnings.simplefilter("ignore")
    figures[parser.parse_args().figure]()
