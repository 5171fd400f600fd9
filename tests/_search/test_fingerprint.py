"""Digests change with what decides a score, and with nothing else."""

import functools
import logging

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse, stats
from sklearn import config_context
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.metrics import fbeta_score, make_scorer
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeRegressor

from skbayes import Real
from skbayes._search.storing.fingerprint import digest


class Tally:
    def __init__(self, weight):
        self._weights, self.n_calls, self.seen = [weight], 0, []

    def __call__(self):
        self.n_calls += 1
        self.seen.append(self._weights[0])


def requesting(v):
    with config_context(enable_metadata_routing=True):
        return make_pipeline(Ridge().set_fit_request(sample_weight=v == 1))


def scaled(factor):
    return lambda estimator, X: factor * estimator.score(X)


@pytest.mark.parametrize(
    "make",
    [
        lambda v: np.array([[1.5, v]]),
        lambda v: np.r_[np.zeros(3_000_000), v],
        lambda v: pd.DataFrame({"a": pd.Categorical(["x", str(v)]), "b": [None, 1.0]}),
        lambda v: pd.DataFrame({v: [1]}),
        lambda v: pl.DataFrame({"a": ["x", None], "b": [v, 1]}),
        lambda v: sparse.csr_matrix([[0, v]]),
        lambda v: [{"word": v}, {"x", "y"}],
        lambda v: stats.loguniform(v, 10),
        lambda v: make_pipeline(SVC(C=v)),
        lambda v: make_scorer(fbeta_score, beta=v),
        lambda v: np.random.RandomState(v),
        lambda v: eval(f"lambda x: x + {v}"),
        scaled,
        lambda v: scaled([v]),
        lambda v: eval("lambda X: [X[c] for c in COLUMNS]", {"COLUMNS": {"a": v}}),
        lambda v: eval("lambda X: helper(X)", {"helper": scaled(np.array([v]))}),
        lambda v: eval("lambda X: X * Config.scale", {"Config": type("Config", (), {"scale": v})}),
        lambda v: {"a": v}.get,
        lambda v: functools.cache(scaled(v)),
        lambda v: np.vectorize(scaled(v)),
        lambda v: Tally(v),
        lambda v: FrozenEstimator(Ridge().fit([[0], [1]], [0, v])),
        lambda v: FrozenEstimator(DecisionTreeRegressor(random_state=0).fit([[0], [v]], [0, 1])),
        lambda v: FunctionTransformer(StandardScaler().fit([[0], [v]]).transform),
        lambda v: StandardScaler().set_output(transform=["default", "pandas"][v - 1]),
        requesting,
        lambda v: pd.DataFrame({"a": [1, 2]}).astype(["int64", "category"][v - 1]),
        lambda v: pd.Series(pd.Categorical(["x"], ["x", "y"], ordered=v == 1)),
        lambda v: pd.Series(pd.date_range("2024", periods=2, tz="UTC") + pd.Timedelta(days=v)),
        lambda v: pd.Series(pd.date_range("2024", periods=2, tz="UTC").tz_convert(f"Etc/GMT+{v}")),
        lambda v: pd.DataFrame({"a": pd.period_range(f"202{v}", periods=2, freq="M")}),
        lambda v: np.array([pd.Period(f"202{v}"), None]),
        lambda v: [pd.Timestamp(f"202{v}", tz="UTC")],
        lambda v: pd.Series([0.0], index=[v]),
        lambda v: pl.Series(["x"], dtype=pl.Enum(["x", str(v)])),
        lambda v: np.ma.array([1, 2], mask=[v == 1, False]),
        lambda v: stats.rv_histogram(([1, v], [0, 1, 2]))(),
        lambda v: Real(0, v),
        lambda v: Real(0, 9, step=[None, 1][v - 1]),
    ],
)
def test_digests_follow_the_content(make):
    assert digest(make(1)) == digest(make(1)) != digest(make(2))


def test_running_code_does_not_change_its_digest():
    calls, counts, total, tally = [], {"n": 0}, 0, Tally(1)
    rng, log = np.random.default_rng(), logging.getLogger("scores")
    frozen = FrozenEstimator(KNeighborsRegressor(1).fit(np.arange(9.0)[:, None], np.arange(9)))

    def scorer():
        nonlocal total
        total += 1
        calls.append(rng.normal())
        counts["n"] += 1
        log.debug("%s %s", tally(), frozen.predict([[1.0]]))

    before = digest(scorer)
    scorer()
    assert digest(scorer) == before
