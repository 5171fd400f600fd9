"""Searches that are killed, extended, or pointed at the wrong file."""

import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import joblib
import numpy as np
import pytest
from scipy import stats
from search_helpers import ROWS, Bowl, Deadly, assert_same_search, logged_fits, search_bowl, splits
from sklearn.datasets import load_iris
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import KFold, ShuffleSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.tree import ExtraTreeClassifier

from skbayes import BayesianLinearRegressor, BayesSearchCV, Real
from skbayes._compat.fingerprint import digest
from skbayes._optimize.space.space import Space
from skbayes._search.ledger import Job, Ledger
from skbayes._search.storing import resume
from skbayes._search.storing.checkpoint import open_checkpoint, peek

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
            return search_bowl(
                Bowl(log=log, sleep=0.001), checkpoint=path, n_jobs=n_jobs, n_iter=10, verify_checkpoint=False
            ).fit(ROWS)

    unbroken = run()
    n_fits = len(logged_fits(log))
    for n_entries in np.linspace(execute(path, "SELECT count(*) FROM entries")[0][0], 1, 5).astype(int):
        execute(path, f"DELETE FROM entries WHERE rowid > {n_entries}")
        n_kept = execute(path, "SELECT count(*) FROM entries WHERE kind = 'result'")[0][0]
        log.unlink(missing_ok=True)
        assert_same_search(run(), unbroken)
        assert len(logged_fits(log)) == n_fits - n_kept


@pytest.mark.slow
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
    assert len(logged_fits(log)) == resumed.cv_results_["n_splits_evaluated"].sum() + 1  # the check


def test_a_larger_n_iter_extends_the_search_up_to_the_whole_grid(path, log):
    space = {"a": [0.9, 0.1, 0.3, 0.5], "b": [0.7, 0.2, 0.4]}
    small, larger, whole = (
        search_bowl(Bowl(log=log), space, n_iter=n, checkpoint=path, random_state=None).fit(ROWS)
        for n in (6, 9, 12)
    )
    assert larger.cv_results_["params"][:6] == small.cv_results_["params"]
    assert len(larger.cv_results_["params"]) == 9
    assert_same_search(whole, search_bowl(space=space).fit(ROWS))
    assert len(logged_fits(log)) == 60 + 2  # one check for each resumption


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
    assert len(logged_fits(log)) == 6  # the checks and the refits alone
    assert len(list((tmp_path / "new").iterdir())) == 3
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
        (lambda path: execute(path, "PRAGMA user_version = 3"), "newer format 3"),
        (lambda path: execute(path, "DELETE FROM entries WHERE rowid = 3"), "missing"),
        (
            lambda path: path.write_bytes(path.read_bytes().replace(b"CREATE", b"CR\xffATE")),
            "search.*damaged",
        ),
        (
            lambda path: path.write_bytes(path.read_bytes().replace(b"fit_time", b"fit\xfftime")),
            "search.*damaged",
        ),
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


@pytest.mark.parametrize("in_folder", [False, True])
@pytest.mark.parametrize("version", [1, 2])
def test_each_format_opens_and_extends(path, version, in_folder):
    location, fixture = path, TESTS / "fixtures" / f"checkpoint_format_{version}.sqlite"
    if in_folder:
        location, path = path.parent, path.parent / f"{digest(peek(fixture)[1])[:16]}.sqlite"
    shutil.copy(fixture, path)
    stored = execute(path, "SELECT count(*) FROM entries WHERE kind = 'result'")[0][0]
    space = [
        {"svc__C": Real(0.01, 100, "log-uniform"), "svc__kernel": ["rbf", "linear"]},
        {"svc__degree": [2, 3]},
    ]
    search = BayesSearchCV(make_pipeline(SVC(tol=0.002)), space, n_iter=8, cv=3, checkpoint=location)
    X, y = load_iris(return_X_y=True)
    results = search.fit(X, y).cv_results_
    assert results["n_splits_evaluated"].sum() == stored
    assert execute(path, "SELECT count(*) FROM entries WHERE kind = 'result'")[0][0] == stored
    assert search.best_score_ == pytest.approx(cross_val_score(search.best_estimator_, X, y, cv=3).mean())
    assert search.set_params(n_iter=10).fit(X, y).cv_results_["params"][:8] == results["params"]


def test_format_1_resumes_over_an_estimator_of_this_package(path):
    # Release 0.1.0 wrote the file by running this search.
    shutil.copy(TESTS / "fixtures" / "checkpoint_format_1_own_estimator.sqlite", path)
    stored = execute(path, "SELECT * FROM entries")
    model = BayesianLinearRegressor(prior="ard")
    space = {"fit_intercept": [True, False]}
    search = BayesSearchCV(model, space, cv=2, checkpoint=path)
    X = load_iris().data
    search.fit(X[::5, :3], X[::5, 3])
    assert peek(path)[0] == 1
    assert execute(path, "SELECT * FROM entries") == stored
    assert np.isfinite(splits(search)).all()


@pytest.mark.parametrize(
    "make",
    [
        lambda v: stats.rv_histogram(([1, v], [0, 0.5, 1])),
        lambda v: stats.rv_histogram(([1, 1], [0, v / 2, v]))(),
        pytest.param(
            lambda v: stats.Uniform(a=0, b=v),
            marks=pytest.mark.skipif(not hasattr(stats, "Uniform"), reason="needs SciPy 1.15"),
        ),
    ],
)
def test_distributions_of_one_family_are_told_apart(path, make):
    def run(v):
        return search_bowl(space={"a": make(v)}, n_iter=2, checkpoint=path).fit(ROWS)

    assert_same_search(run(1), run(1))
    with pytest.raises(ValueError, match="differs in its space"):
        run(2)


def test_an_unseeded_splitter_with_other_settings_is_refused(path):
    search = search_bowl(n_iter=2, cv=ShuffleSplit(2, test_size=0.2), checkpoint=path).fit(ROWS)
    with pytest.raises(ValueError, match="differs in its folds"):
        search.set_params(cv=ShuffleSplit(2, test_size=0.5)).fit(ROWS)


def test_an_edit_that_no_digest_sees_is_refused_until_waived(path, monkeypatch):
    first = search_bowl(n_iter=3, checkpoint=path).fit(ROWS)
    monkeypatch.setattr("search_helpers.bowl", lambda a, b: a + b)
    search = search_bowl(n_iter=3, checkpoint=path)
    with pytest.raises(ValueError, match=r"now scores.*edit.*verify_checkpoint=False"):
        search.fit(ROWS)
    assert not hasattr(search, "cv_results_")
    assert_same_search(search.set_params(verify_checkpoint=False).fit(ROWS), first)
    monkeypatch.setattr(resume, "MAX_CHECK_SECONDS", 0)
    with pytest.warns(UserWarning, match="over a minute"):
        search.set_params(verify_checkpoint=True).fit(ROWS)


def test_an_unseeded_estimator_passes_the_check(path):
    X, y = load_iris(return_X_y=True)
    np.random.seed(0)  # noqa: NPY002
    search = BayesSearchCV(ExtraTreeClassifier(), {"max_depth": [3, 9]}, cv=2, checkpoint=path)
    first = splits(search.fit(X, y))
    for _ in range(5):
        np.testing.assert_array_equal(splits(search.fit(X, y)), first)


def test_a_folder_says_why_a_search_starts_afresh(tmp_path):
    search = search_bowl(n_iter=2, checkpoint=tmp_path).fit(ROWS)
    with pytest.warns(UserWarning, match=r"afresh.*differs in its estimator\."):
        search.set_params(estimator__noise=0.5).fit(ROWS)
    with pytest.warns(UserWarning, match=r"afresh.*differs in its data\."):
        search.fit(ROWS + 1)


@pytest.mark.filterwarnings("ignore")
def test_a_reused_early_stopping_callback_resumes(path):
    lightgbm = pytest.importorskip("lightgbm")
    X, y = load_iris(return_X_y=True)
    model = lightgbm.LGBMRegressor(n_estimators=3, verbose=-1, n_jobs=1)
    search = BayesSearchCV(model, {"num_leaves": [2, 3]}, cv=2, checkpoint=path)
    params = {"eval_set": [(X, y)], "callbacks": [lightgbm.early_stopping(2), lightgbm.record_evaluation({})]}
    times = search.fit(X, y, **params).cv_results_["mean_fit_time"]
    np.testing.assert_array_equal(search.fit(X, y, **params).cv_results_["mean_fit_time"], times)
    with pytest.raises(ValueError, match="fit parameters"):
        search.fit(X, y, **params | {"callbacks": [lightgbm.early_stopping(3), params["callbacks"][1]]})


@pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX locks")
def test_a_copy_of_the_file_does_not_drop_the_lock(path):
    def copy_and_intrude(news):
        shutil.copy(path, path.with_name("backup"))
        script = f"import fcntl; fcntl.flock(open({f'{path}-lock'!r}), fcntl.LOCK_EX | fcntl.LOCK_NB)"
        errors.append(subprocess.run([sys.executable, "-c", script], capture_output=True).stderr)

    errors = []
    search_bowl(n_iter=1, checkpoint=path, callback=copy_and_intrude).fit(ROWS)
    assert b"BlockingIOError" in errors[0]
    assert sorted(os.listdir(path.parent)) == ["backup", path.name]


def test_of_searches_that_start_at_once_exactly_one_runs(path):
    start, end = threading.Barrier(3, timeout=20), threading.Barrier(3, timeout=20)

    def run(_):
        start.wait()
        try:
            search_bowl(n_iter=1, checkpoint=path, callback=lambda _: end.wait() < 0).fit(ROWS)
        except RuntimeError as error:
            end.wait()
            return "in use" in str(error)
        return "ran"

    with ThreadPoolExecutor(3) as pool:
        assert sorted(pool.map(run, range(3)), key=str) == [True, True, "ran"]


@pytest.mark.filterwarnings("ignore:One or more of the test scores")
def test_a_fit_that_killed_the_search_fails_on_resuming(path):
    script = f"""
from search_helpers import *
search_bowl(Deadly(), {{"a": [0.3, 0.9]}}, cv=[([0], [1])], checkpoint={str(path)!r}).fit(ROWS)
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=TESTS).returncode == 9
    search = search_bowl(Deadly(), {"a": [0.3, 0.9]}, cv=[([0], [1])], checkpoint=path)
    with pytest.warns(FitFailedWarning, match="killed its process"):
        search.fit(ROWS)
    assert np.isnan(search.cv_results_["mean_test_score"]).tolist() == [False, True]


def test_arrays_in_results_come_back_as_they_were(path):
    result = {"predictions": np.float32([[0.1, np.nan]]), "labels": np.array(["é"]), "curve": {"npy": [1]}}
    space, ledger = Space({"a": [1]}), Ledger(seed=0)
    with open_checkpoint(path, space) as checkpoint:
        checkpoint.load(lambda _: {}, Ledger(seed=0))
        checkpoint.save_result(Job(0, 0), result)
    with open_checkpoint(path, space) as checkpoint:
        checkpoint.load(lambda _: {}, ledger)
    np.testing.assert_equal(ledger.results, {Job(0, 0): result})
    assert ledger.results[Job(0, 0)]["predictions"].dtype == np.float32


def test_after_the_metrics_are_reordered_the_new_first_one_steers(path):
    X, y = load_iris(return_X_y=True)
    reports, options = [], {"refit": False, "checkpoint": path, "cv": 2, "random_state": 0}
    model, space = SVC(), {"C": Real(0.01, 10, "log-uniform")}
    BayesSearchCV(model, space, scoring=["accuracy", "neg_mean_absolute_error"], n_iter=3, **options).fit(
        X, y
    )
    options |= {"scoring": ["neg_mean_absolute_error", "accuracy"], "callback": reports.append}
    search = BayesSearchCV(model, space, n_iter=5, racing=False, **options).fit(X, y)
    best = search.cv_results_["mean_test_neg_mean_absolute_error"].max()
    assert reports[-1]["best_score"] == pytest.approx(best)


def test_an_objective_is_not_taken_for_a_constraint_of_the_same_name(path):
    X, y = load_iris(return_X_y=True)
    options = {"n_iter": 2, "cv": 2, "checkpoint": path, "verify_checkpoint": False}
    search = BayesSearchCV(SVC(), {"C": Real(0.01, 10)}, objectives=["f1_macro"], **options).fit(X, y)
    with pytest.raises(ValueError, match="scoring"):
        search.set_params(objectives=None, constraints={"f1_macro": (0.1, None)}).fit(X, y)
