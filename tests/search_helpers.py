"""Estimators whose scores are known functions of their parameters and their fold."""

import os
import time
import zlib

import numpy as np
import pytest
import sklearn
from sklearn.base import BaseEstimator

from skbayes import BayesSearchCV, Real

ROWS = np.arange(20.0)[:, None]  # under cv=5, fold k tests the rows from 4 k on
SQUARE = {"a": Real(0, 1), "b": Real(0, 1)}


def needs_recent_sklearn():
    """Skip a test on containers that scikit-learn 1.6 cannot split or read."""
    if sklearn.__version__.startswith("1.6."):
        pytest.skip("needs scikit-learn 1.7")


def jitter(*values):
    """A standard normal number that its arguments fix."""
    return np.random.default_rng(zlib.crc32(repr(values).encode())).normal()


def bowl(a, b):
    return -((a - 0.3) ** 2) - (b - 0.7) ** 2


class Bowl(BaseEstimator):
    """Scores ``bowl(a, b)``, plus a fold's offset and noise. ``log`` gets a line for each fit that begins."""

    def __init__(self, a=0.5, b=0.5, c=None, noise=0.01, offset=0.0, fail_above=np.inf, sleep=0.0, log=None):
        self.a, self.b, self.c = a, b, c
        self.noise, self.offset, self.fail_above, self.sleep, self.log = noise, offset, fail_above, sleep, log

    def fit(self, X, y=None):
        if self.log:
            with open(self.log, "a") as file:
                file.write(f"{self.a} {self.b} {np.sum(X)}|{os.getpid()}\n")
        if self.sleep:
            time.sleep(np.random.default_rng().exponential(self.sleep))
        if self.a > self.fail_above:
            raise ArithmeticError("a is too <large>")
        self.fitted_ = True
        return self

    def score(self, X, y=None):
        fold = int(X[0, 0]) // 4
        return bowl(self.a, self.b) + self.offset * fold + self.noise * jitter(self.a, self.b, fold)


class LoggedScorer:
    """Logs each process in which it is unpickled. It travels with the data."""

    def __init__(self, log):
        self.log = log

    def __setstate__(self, state):
        self.log = state["log"]
        with open(self.log, "a") as file:
            print(os.getpid(), file=file)

    def __call__(self, estimator, X, y=None):
        return estimator.score(X)


def search_bowl(estimator=None, space=SQUARE, **arguments):
    defaults = {"n_iter": 15, "random_state": 0, "refit": False}
    return BayesSearchCV(estimator or Bowl(), space, **defaults | arguments)


def splits(search, metric="score"):
    return np.column_stack([search.cv_results_[f"split{k}_test_{metric}"] for k in range(search.n_splits_)])


def assert_same_search(first, second):
    assert first.cv_results_["params"] == second.cv_results_["params"]
    np.testing.assert_array_equal(splits(first), splits(second))
    assert first.best_index_ == second.best_index_


def logged_fits(path):
    return [line.split("|")[0] for line in path.read_text().splitlines()] if path.exists() else []


class Deadly(Bowl):
    """Ends its process where ``a`` is over 0.8."""

    def fit(self, X, y=None):
        if self.a > 0.8:
            os._exit(9)
        return super().fit(X, y)
