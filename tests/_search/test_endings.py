"""Searches that end early or meet a bad fold keep their work, and say what happened."""

from functools import partial

import numpy as np
import pytest
from joblib import parallel_config
from search_helpers import ROWS, SQUARE, Bowl, bowl, search_bowl, splits
from sklearn.exceptions import FitFailedWarning, NotFittedError
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_score

from skbayes import BayesSearchCV, Real, simplest_tied
from skbayes._search.folds import run_fold
from skbayes._search.running.workers import Crash, open_workers

GRID = {"a": [0.9, 0.6, 0.3], "b": [0.1, 0.7]}


def blind_on_fold_2(model, X):
    return np.nan if X[0, 0] == 8 else model.score(X)


@pytest.mark.parametrize("space", [GRID, SQUARE])
def test_an_unscored_fold_is_named_and_left_out(space):
    with pytest.warns(UserWarning, match="fold 2"):
        search = search_bowl(space=space, scoring=blind_on_fold_2).fit(ROWS)
    assert bowl(**search.best_params_) > -0.02
    winner = splits(search)[search.best_index_]
    assert np.isnan(winner[2]) and search.best_score_ == pytest.approx(np.nanmean(winner))
    assert search.cv_results_["std_test_score"][search.best_index_] == pytest.approx(np.nanstd(winner))
    summary = search.summary()
    assert np.isfinite(summary.corrected_score) and search.best_index_ in summary.tied
    assert "do not count: 2." in repr(summary)


def test_under_max_time_the_starting_points_are_not_compared_on_an_unscored_fold():
    def blind_on_fold_0(model, X):
        return np.nan if X[0, 0] == 0 else model.score(X)

    starts = [{"a": a, "b": 0.7} for a in (0.3, 0.9, 1.0, 0.95)]
    search = search_bowl(scoring=blind_on_fold_0, initial_params=starts, n_iter=4, max_time=1e4)
    with pytest.warns(UserWarning, match="fold 0"):
        search.fit(ROWS)
    # Each fit of a candidate that was stopped gave a score.
    stopped = search.cv_results_["n_splits_evaluated"] < 5
    n_scores = np.isfinite(splits(search)).sum(axis=1)
    assert stopped.any() and (n_scores == search.cv_results_["n_splits_evaluated"])[stopped].all()


def test_an_unscored_fold_affects_its_own_metric_only():
    scoring = {"blind": blind_on_fold_2, "plain": lambda model, X: model.score(X)}
    with pytest.warns(UserWarning, match="test blind on fold 2"):
        search = search_bowl(space=GRID, scoring=scoring, refit=simplest_tied("a", "blind")).fit(ROWS)
    assert search.best_params_ == {"a": 0.3, "b": 0.7}
    np.testing.assert_allclose(search.cv_results_["mean_test_plain"], splits(search, "plain").mean(axis=1))


@pytest.mark.filterwarnings("ignore:R.2 score is not well-defined")
def test_a_fold_of_one_row_does_not_pick_the_first_candidate():
    X = np.random.default_rng(0).normal(size=(9, 1))
    with pytest.warns(UserWarning, match="fold 4.*1 test rows"):
        search = BayesSearchCV(Ridge(), {"alpha": [100, 1, 0.01]}).fit(X, X[:, 0])
    assert search.best_score_ == pytest.approx(np.nanmean(cross_val_score(Ridge(0.01), X, X[:, 0])))


@pytest.mark.filterwarnings("ignore:One or more of the test scores")
@pytest.mark.parametrize(
    ("score", "arguments"),
    [
        (np.nan, {}),
        (np.nan, {"space": GRID}),
        (-np.inf, {"space": GRID, "refit": True}),
        (np.inf, {"error_score": 0}),
        (np.nan, {"space": GRID, "refit": lambda results: 0}),
        (np.nan, {"max_time": 1e-9}),
        (np.nan, {"constraints": {"fit_time": (None, 99)}}),
    ],
)
def test_without_a_finite_score_there_is_no_winner(score, arguments):
    search = search_bowl(n_iter=6, **arguments)
    complains = (
        partial(pytest.warns, UserWarning) if "space" in arguments else partial(pytest.raises, ValueError)
    )
    with complains(match=f"no winner.*The score was {score}"):
        search.set_params(scoring=lambda *_: score).fit(ROWS)
    assert search.cv_results_["params"] and not [name for name in vars(search) if name.startswith("best_")]


@pytest.mark.filterwarnings("ignore")
def test_a_search_without_a_winner_does_not_predict_with_an_earlier_one():
    search = BayesSearchCV(Ridge(), {"alpha": [1, 2]}).fit(ROWS, ROWS[:, 0])
    search.set_params(cv=len(ROWS)).fit(ROWS, ROWS[:, 0])  # One test row has no R².
    with pytest.raises(NotFittedError, match="no fitted winner"):
        search.predict(ROWS)


def test_a_lone_candidate_is_scored_on_the_folds_that_can_be():
    with pytest.warns(UserWarning, match="fold 2"):
        search = search_bowl(Bowl(noise=0), {"a": [0.3]}, scoring=blind_on_fold_2).fit(ROWS)
    assert search.best_score_ == pytest.approx(bowl(0.3, 0.5))


class NeverFitted(LogisticRegression):
    def fit(self, X, y):
        raise AssertionError("The refusal must come before any fit.")


@pytest.mark.filterwarnings("ignore")
def test_a_class_with_one_row_is_named_or_scored():
    X, y, grid = np.arange(21.0)[:, None], ["low"] * 10 + ["high"] * 10 + ["odd"], {"C": [0.1, 1]}
    metrics = {"scoring": ["accuracy", "neg_log_loss"], "refit": "neg_log_loss", "error_score": "raise"}
    for arguments in ({"scoring": "roc_auc_ovr"}, {"scoring": "neg_log_loss", "error_score": 0}, metrics):
        with pytest.raises(ValueError, match="class, 'odd', has 1 of the 21 rows"):
            BayesSearchCV(NeverFitted(), grid, **arguments).fit(X, y)
    search = BayesSearchCV(LogisticRegression(), grid)
    with pytest.raises(ValueError, match=r"no winner.*'odd'"):
        search.set_params(scoring=lambda model, X, y: -log_loss(y, model.predict_proba(X))).fit(X, y)
    search.set_params(scoring="f1_macro").fit(X, y)
    truth = cross_val_score(search.best_estimator_, X, y, scoring="f1_macro")
    assert search.best_score_ == pytest.approx(truth.mean())


def fail_at_sixth(news):
    if news["n_finished"] == 6:
        raise OSError("disk full")


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_an_exception_in_the_callback_leaves_the_results(n_jobs):
    search = search_bowl(callback=fail_at_sixth, n_jobs=n_jobs)
    with pytest.raises(OSError, match="disk full"), parallel_config("threading"):
        search.fit(ROWS)
    assert len(search.cv_results_["params"]) >= 6
    assert search.best_score_ == pytest.approx(splits(search)[search.best_index_].mean())
    assert search.summary().ended_by == "exception"


@pytest.mark.parametrize("argument", ["callback", "scoring"])
def test_stop_iteration_is_raised_as_it_is(argument):
    with pytest.raises(StopIteration):
        search_bowl(error_score="raise", **{argument: lambda *_: next(iter([]))}).fit(ROWS)


def test_an_exception_in_a_callable_refit_leaves_the_results():
    search = search_bowl(refit=lambda results: results["no such column"])
    with pytest.raises(KeyError, match="no such column"):
        search.fit(ROWS)
    assert len(search.cv_results_["params"]) == 15


def test_a_callback_that_returns_text_stops_with_a_warning():
    with pytest.warns(UserWarning, match="returned 'saved'"):
        search = search_bowl(callback=lambda news: "saved").fit(ROWS)
    assert len(search.cv_results_["params"]) == 1


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"n_iter": 4}, "n_iter"),
        ({"space": GRID}, "space"),
        ({"callback": lambda news: np.True_}, "callback"),
        ({"max_time": 1e-9, "cv": [([0], [1])]}, "max_time"),
        ({"tol": 10, "n_iter": 40}, "tol"),
    ],
)
def test_the_summary_says_why_the_search_ended(arguments, reason):
    summary = search_bowl(**arguments).fit(ROWS).summary()
    assert summary.ended_by == reason and "The search ended because" in repr(summary)


@pytest.mark.parametrize("space", [SQUARE, {"a": np.linspace(0, 1, 7)}])
def test_an_extended_search_reports_only_new_candidates(tmp_path, space):
    seen = []
    for n_iter in (5, 9, 9):
        search = search_bowl(space=space, n_iter=n_iter, checkpoint=tmp_path / "run.db", racing=False)
        search.set_params(callback=lambda news: seen.append(news["params"]["a"])).fit(ROWS)
    assert sorted(seen) == sorted(params["a"] for params in search.cv_results_["params"])


def test_the_summary_describes_the_candidate_that_refit_chose():
    search = search_bowl(Bowl(noise=0), GRID, refit=lambda results: 0).fit(ROWS)
    summary = search.summary()
    assert summary.best_score == pytest.approx(bowl(0.9, 0.1))
    assert summary.corrected_score == pytest.approx(bowl(0.9, 0.1))
    assert "refit chose row 0" in repr(summary) and summary.edges == {"a": "high"}


def test_the_summary_does_not_advise_both_to_stop_and_to_widen():
    text = repr(search_bowl(Bowl(offset=0.1), {"a": Real(0.6, 1)}).fit(ROWS).summary())
    assert "try widening a" in text and "unlikely to pay" not in text


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.FitFailedWarning")
@pytest.mark.parametrize("racing", [False, True])
def test_a_failed_candidate_does_not_win_by_its_error_score(racing):
    X = np.random.default_rng(0).normal(size=(20, 1))
    options = {"scoring": "neg_mean_squared_error", "error_score": 0, "racing": racing, "random_state": 0}
    search = BayesSearchCV(Ridge(), {"alpha": Real(-1, 9)}, initial_params={"alpha": -1}, n_iter=3, **options)
    search.fit(X, X[:, 0])
    assert search.best_params_["alpha"] > 0 and search.summary().best_score == search.best_score_ < 0


def test_a_timed_out_candidate_of_a_whole_grid_is_not_refitted(monkeypatch):
    def time_out_if_large(workload, split, parameters, **arguments):
        is_large = parameters["a"] > 0.8
        return Crash(TimeoutError(), 1.0) if is_large else run_fold(workload, split, parameters)

    monkeypatch.setattr("skbayes._search.run.run_fold", time_out_if_large)
    monkeypatch.setattr("skbayes._search.run.open_workers", lambda n, shared, _: open_workers(n, shared))
    with pytest.warns(FitFailedWarning, match="fit_timeout"):
        search = search_bowl(space={"a": [0.9, 0.6]}, error_score=0, fit_timeout=1).fit(ROWS)
    assert search.best_params_ == {"a": 0.6}
