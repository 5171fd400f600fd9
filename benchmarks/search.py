"""How a search behaves: busy workers, kills, failing fits and the optimism of its score.

python benchmarks/search.py busy|kills|failures|optimism
"""

import argparse
import multiprocessing
import os
import signal
import tempfile
import time
import warnings
import zlib
from pathlib import Path

import joblib
import numpy as np
from sklearn.base import BaseEstimator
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


def busy(n_workers=16):
    for sigma in (0.5, 1.0):
        search = BayesSearchCV(
            Sleeper(median=0.5, sigma=sigma), CUBE, n_iter=150, n_jobs=n_workers, refit=False
        )
        start = time.perf_counter()
        with joblib.parallel_config("threading"):
            results = search.fit(ROWS).cv_results_
        share = (
            results["mean_fit_time"]
            @ results["n_splits_evaluated"]
            / n_workers
            / (time.perf_counter() - start)
        )
        print(
            f"log-normal sigma {sigma}: workers busy {share:.0%}, {results['n_splits_evaluated'].sum()} fits"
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


if __name__ == "__main__":
    figures = {figure.__name__: figure for figure in (busy, kills, failures, optimism)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("figure", choices=figures)
    warnings.simplefilter("ignore")
    figures[parser.parse_args().figure]()
