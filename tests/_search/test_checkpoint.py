"""Searches that are killed, extended, or pointed at the wrong file."""

import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse, stats
from search_helpers import ROWS, Bowl, assert_same_search, logged_fits, search_bowl, splits
from sklearn.datasets import load_iris
from sklearn.metrics import fbeta_score, make_scorer
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from skbayes import BayesSearchCV, Real
from skbayes._search._fingerprint import digest

TESTS = Path(__file__).parents[1]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "search?#.sqlite"


@pytest.fixture
def log(tmp_path):
    return tmp_path / "fits"


def execute(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement).fetchall()


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_any_prefix_of_the_file_resumes_to_the_unbroken_search(path, log, n_jobs):
    def run():
        with joblib.parallel_config("threading"):
            return search_bowl(Bowl(log=log, sleep=0.001), checkpoint=path, n_jobs=n_jobs, n_iter=10).fit(
                ROWS
            )

    unbroken = run()
    n_fits = len(logged_fits(log))
    for n_entries in np.linspace(execute(path, "SELECT count(*) FROM entries")[0][0], 1, 9).astype(int):
        execute(path, f"DELETE FROM entries WHERE rowid > {n_entries}")
        n_kept = execute(path, "SELECT count(*) FROM entries WHERE kind = 'result'")[0][0]
        log.unlink(missing_ok=True)
        assert_same_search(run(), unbroken)
        assert len(logged_fits(log)) == n_fits - n_kept


def test_sigkill(path, log):
    script = f"""
import os, signal
from search_helpers import *
def die(news):
    if news["n_finished"] == 7:
        os.kill(os.getpid(), signal.SIGKILL)
search_bowl(Bowl(log={str(log)!r}), checkpoint={str(path)!r}, callback=die).fit(ROWS)
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=TESTS).returncode == -signal.SIGKILL
    resumed = search_bowl(Bowl(log=str(log)), checkpoint=path).fit(ROWS)
    assert_same_search(resumed, search_bowl().fit(ROWS))
    assert len(logged_fits(log)) == resumed.cv_results_["n_splits_evaluated"].sum()


def test_a_larger_n_iter_extends_the_search_up_to_the_whole_grid(path, log):
    space = {"a": [0.9, 0.1, 0.3, 0.5], "b": [0.7, 0.2, 0.4]}
    small, larger, whole = (
        search_bowl(Bowl(log=log), space, n_iter=n, checkpoint=path, random_state=None).fit(ROWS)
        for n in (6, 9, 12)
    )
    assert larger.cv_results_["params"][:6] == small.cv_results_["params"]
    assert len(larger.cv_results_["params"]) == 9
    assert_same_search(whole, search_bowl(space=space).fit(ROWS))
    assert len(logged_fits(log)) == 60


def test_an_unseeded_splitter_keeps_its_folds(path):
    def run(n_iter):
        cv = KFold(3, shuffle=True)
        search = search_bowl(
            cv=cv, scoring=lambda _, X: X.sum(), n_iter=n_iter, racing=False, checkpoint=path
        )
        return splits(search.fit(ROWS))

    first = run(2)
    np.testing.assert_array_equal(run(4), np.tile(first[0], (4, 1)))


def test_nested_searches_share_a_folder_but_not_a_file(tmp_path, path, log):
    rows = np.arange(30.0)[:, None]
    search = search_bowl(Bowl(log=log), n_iter=4, checkpoint=f"{tmp_path}/new/", refit=True)
    scores = cross_val_score(search, rows, cv=3)
    log.unlink()
    np.testing.assert_array_equal(cross_val_score(search, rows, cv=3), scores)
    assert len(logged_fits(log)) == len(list((tmp_path / "new").iterdir())) == 3  # the refits alone
    with pytest.raises(ValueError, match=r"differs in its data.*give a folder"):
        cross_val_score(search.set_params(checkpoint=path), rows, cv=3, error_score="raise")


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        ({"cv": 4}, "folds"),
        ({"estimator__noise": 0.5}, "estimator"),
        ({"param_grid": {"a": Real(0, 2), "b": Real(0, 1)}}, "space"),
        ({"scoring": lambda *_: 1}, "scoring"),
        ({"error_score": 0}, "error_score"),
        ({"return_train_score": True}, "return_train_score"),
    ],
)
def test_another_search_is_refused(path, change, difference):
    search = search_bowl(n_iter=2, checkpoint=path).fit(ROWS)
    content = path.read_bytes()
    with pytest.raises(ValueError, match=rf"differs in its {difference}\."):
        search.set_params(**change).fit(ROWS)
    assert path.read_bytes() == content


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_text("my notes"), "damaged or no checkpoint"),
        (lambda path: path.write_bytes(path.read_bytes()[:-3000]), "damaged"),
        (
            lambda path: path.write_bytes(path.read_bytes().replace(b'scores":-0.', b'scores":-1.')),
            "checksum",
        ),
        (lambda path: execute(path, "PRAGMA application_id = 0"), "no skbayes checkpoint"),
        (lambda path: execute(path, "PRAGMA user_version = 2"), "newer format 2"),
    ],
)
def test_a_spoilt_file_is_refused_and_left_alone(path, spoil, message):
    search = search_bowl(n_iter=6, checkpoint=path).fit(ROWS)
    spoil(path)
    content = path.read_bytes()
    with pytest.raises(ValueError, match=message):
        search.fit(ROWS)
    assert path.read_bytes() == content


def test_a_second_search_on_the_file_is_refused(path):
    def intrude(news):
        with pytest.raises(RuntimeError, match="in use"):
            search_bowl(checkpoint=path).fit(ROWS)
        return True

    search_bowl(checkpoint=path, callback=intrude).fit(ROWS)
    assert_same_search(search_bowl(checkpoint=path).fit(ROWS), search_bowl().fit(ROWS))


def test_a_full_disk_loses_nothing(path, monkeypatch):
    def connect_to_a_small_disk(*args, connect=sqlite3.connect, **kwargs):
        connection = connect(*args, **kwargs)
        connection.execute("PRAGMA max_page_count = 4")
        return connection

    with monkeypatch.context() as patch, pytest.raises(OSError, match="disk is not full"):
        patch.setattr(sqlite3, "connect", connect_to_a_small_disk)
        search_bowl(checkpoint=path).fit(ROWS)
    assert execute(path, "SELECT count(*) FROM entries")[0][0] > 20
    assert_same_search(search_bowl(checkpoint=path).fit(ROWS), search_bowl().fit(ROWS))


def test_format_1_opens_and_extends(path):
    shutil.copy(TESTS / "fixtures" / "checkpoint_format_1.sqlite", path)
    stored = execute(path, "SELECT count(*) FROM entries WHERE kind = 'result'")[0][0]
    space = [
        {"svc__C": Real(0.01, 100, "log-uniform"), "svc__kernel": ["rbf", "linear"]},
        {"svc__degree": [2, 3]},
    ]
    search = BayesSearchCV(make_pipeline(SVC(tol=0.002)), space, n_iter=8, cv=3, checkpoint=path)
    X, y = load_iris(return_X_y=True)
    results = search.fit(X, y).cv_results_
    assert results["n_splits_evaluated"].sum() == stored
    assert execute(path, "SELECT count(*) FROM entries WHERE kind = 'result'")[0][0] == stored
    assert search.best_score_ == pytest.approx(cross_val_score(search.best_estimator_, X, y, cv=3).mean())
    assert search.set_params(n_iter=10).fit(X, y).cv_results_["params"][:8] == results["params"]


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
    ],
)
def test_digests_follow_the_content(make):
    assert digest(make(1)) == digest(make(1)) != digest(make(2))
