"""Racing, failures and the ways in which a search ends."""

import time

import joblib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from search_helpers import ROWS, Bowl, assert_same_search, bowl, logged_fits, search_bowl, splits
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import LeaveOneOut

from skbayes import Real
from skbayes._search.planning.racing import estimate_means, fold_order, is_hopeless, resolution


def true_means(search):
    folds = np.split(ROWS, 5)
    models = [Bowl(**search.estimator.get_params() | params) for params in search.cv_results_["params"]]
    return np.array([np.mean([model.score(fold) for fold in folds]) for model in models])


@settings(max_examples=4, derandomize=True, deadline=None)
@given(st.integers(0, 99), st.sampled_from([0, 0.01, 1]), st.sampled_from([0, 50]))
def test_the_table_is_consistent(seed, noise, offset):
    search = search_bowl(Bowl(noise=noise, offset=offset), random_state=seed, return_train_score=True).fit(
        ROWS
    )
    results, best = search.cv_results_, search.best_index_
    stopped = results["n_splits_evaluated"] < 5
    np.testing.assert_array_equal(np.isfinite(splits(search)).sum(axis=1), results["n_splits_evaluated"])
    np.testing.assert_array_equal(np.isnan(results["split2_train_score"]), np.isnan(splits(search)[:, 2]))
    np.testing.assert_allclose(results["mean_test_score"][~stopped], true_means(search)[~stopped])
    assert stopped.any() and not stopped[best]
    assert (results["mean_test_score"][stopped] < search.best_score_).all()
    assert np.isfinite(results["std_test_score"]).all()
    assert best == results["mean_test_score"].argmax() == results["rank_test_score"].argmin()
    assert len({tuple(params.values()) for params in results["params"]}) == 15


def test_racing_saves_fits_and_finds_the_top(tmp_path):
    search = search_bowl(Bowl(noise=0.002, log=tmp_path / "log"), n_iter=30).fit(ROWS)
    fits = logged_fits(tmp_path / "log")
    assert len(fits) == len(set(fits)) == search.cv_results_["n_splits_evaluated"].sum() < 105
    assert bowl(**search.best_params_) > -0.003
    assert (search_bowl(racing=False).fit(ROWS).cv_results_["n_splits_evaluated"] == 5).all()


def test_unequal_folds_do_not_bias_the_estimates():
    search = search_bowl(Bowl(noise=0, offset=100), n_iter=20).fit(ROWS)
    np.testing.assert_allclose(search.cv_results_["mean_test_score"], true_means(search), rtol=1e-12)
    assert search.best_index_ == true_means(search).argmax()
    assert search.cv_results_["n_splits_evaluated"].sum() < 75


def test_standard_errors_of_partial_means_hold():
    rng = np.random.default_rng(0)
    errors = []
    for _ in range(300):
        table = rng.normal(size=(9, 5)) + 100 * rng.normal(size=5)
        truth, table[-1, 2:] = table[-1].mean(), np.nan
        means, spreads = estimate_means(table)
        errors.append((means[-1] - truth) / spreads[-1])
    assert 0.8 < np.std(errors) < 1.2


@pytest.mark.parametrize("unit", [1e-170, 1e200])
def test_a_race_is_the_same_in_any_unit(unit):
    table = np.random.default_rng(0).normal(size=(9, 5))
    table[-1] = [-1, -2, np.nan, np.nan, np.nan]
    np.testing.assert_allclose(estimate_means(unit * table), unit * np.array(estimate_means(table)))
    leader = table[table[:-1].mean(axis=1).argmax()]
    assert resolution(unit * table) / unit == pytest.approx(leader.std(ddof=1) / np.sqrt(5) / 2)
    np.testing.assert_array_equal(fold_order(unit * table, 8), fold_order(table, 8))
    assert is_hopeless(unit * table, 8, 0) and not is_hopeless(unit * table, 8, 10)


def test_many_folds():
    search = search_bowl(cv=LeaveOneOut(), n_iter=10).fit(ROWS)
    counts = search.cv_results_["n_splits_evaluated"]
    assert counts[search.best_index_] == 20 and counts.sum() < 160


def opposed_metrics(estimator, X, y=None):
    return {"near": estimator.score(X), "far": -estimator.score(X)}


@pytest.mark.parametrize("refit", ["near", "far", False])
def test_each_metric_has_a_complete_winner(refit):
    search = search_bowl(scoring=opposed_metrics, refit=refit).fit(ROWS)
    results = search.cv_results_
    for metric, sign in [("near", 1), ("far", -1)]:
        best = results[f"rank_test_{metric}"].argmin()
        assert results["n_splits_evaluated"][best] == 5
        assert results[f"mean_test_{metric}"][best] == pytest.approx(
            (sign * true_means(search)).max(), abs=0.02
        )
    assert (np.median(true_means(search)[-5:]) < -0.3) == (refit == "far")


def test_a_callable_refit_gets_its_choice_completed():
    search = search_bowl(refit=lambda results: np.argsort(results["mean_test_score"])[3]).fit(ROWS)
    assert search.cv_results_["n_splits_evaluated"][search.best_index_] == 5
    assert search.best_index_ == np.argsort(search.cv_results_["mean_test_score"])[3]


@pytest.mark.filterwarnings("ignore:One or more of the test scores")
@pytest.mark.parametrize("error_score", [np.nan, -7])
def test_failures_steer_the_search_away(error_score):
    shares = []
    for seed in range(3):
        search = search_bowl(Bowl(fail_above=0.5), n_iter=40, error_score=error_score, random_state=seed)
        with pytest.warns(FitFailedWarning, match="a is too"):
            search.fit(ROWS)
        failed = search.cv_results_["param_a"].data > 0.5
        np.testing.assert_array_equal(search.cv_results_["mean_test_score"][failed], error_score)
        assert bowl(**search.best_params_) > -0.03
        shares.append(failed.mean())
    assert np.mean(shares) < 0.2


@pytest.mark.filterwarnings("ignore:One or more of the test scores")
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, -1e12])
def test_wild_scores_do_not_win(bad):
    def scorer(estimator, X, y=None):
        return bad if estimator.a > 0.45 else estimator.score(X)

    search = search_bowl(scoring=scorer, n_iter=25).fit(ROWS)
    assert -0.03 < search.best_score_ < 0.03
    if not np.isfinite(bad):
        with pytest.raises(ValueError, match="error_score='raise'"):
            search.set_params(error_score="raise").fit(ROWS)


def test_a_fold_that_always_fails_leaves_the_others_to_decide():
    class Fragile(Bowl):
        def fit(self, X, y=None):
            if X[0, 0] > 0:
                raise ValueError("no first row")
            return self

    with pytest.warns(FitFailedWarning), pytest.warns(UserWarning, match="fold 0"):
        search = search_bowl(Fragile(noise=0), error_score=0, n_iter=20).fit(ROWS)
    assert bowl(**search.best_params_) > -0.01


def test_if_all_fail_the_error_shows_the_cause():
    with pytest.raises(ValueError, match=r"(?s)All the \d+ fits failed.*a is too <large>"):
        search_bowl(Bowl(fail_above=-1)).fit(ROWS)
    with pytest.raises(ArithmeticError):
        search_bowl(Bowl(fail_above=-1), error_score="raise").fit(ROWS)


def test_constant_scores():
    search = search_bowl(scoring=lambda *_: 1.0).fit(ROWS)
    assert len(search.cv_results_["params"]) == 15 and search.best_score_ == 1


def test_the_seed_fixes_the_search():
    first = search_bowl().fit(ROWS)
    assert_same_search(first, search_bowl().fit(ROWS))
    assert first.cv_results_["params"] != search_bowl(random_state=1).fit(ROWS).cv_results_["params"]


def test_initial_params_go_first_and_the_estimator_fills_their_gaps():
    search = search_bowl(Bowl(b=0.25), initial_params=[{"a": 0.1, "b": 0.9}, {"a": 1}]).fit(ROWS)
    assert search.cv_results_["params"][:2] == [{"a": 0.1, "b": 0.9}, {"a": 1, "b": 0.25}]
    with pytest.raises(ValueError, match=r"initial_params.*a=2 is not in Real"):
        search_bowl(initial_params={"a": 2}).fit(ROWS)


def test_tol_ends_the_search_near_the_top():
    search = search_bowl(Bowl(noise=0), n_iter=200, tol=0.01).fit(ROWS)
    assert len(search.cv_results_["params"]) < 60
    assert search.best_score_ > -0.01 and search.share_in_play_ < 0.2


def test_the_callback_sees_each_candidate_and_can_stop():
    seen = []
    search = search_bowl(callback=lambda news: seen.append(news) or len(seen) == 9).fit(ROWS)
    assert [news["params"] for news in seen] == search.cv_results_["params"]
    assert len(seen) == 9 and seen[-1]["best_score"] == search.best_score_
    assert [news["status"] == "stopped" for news in seen] == list(
        search.cv_results_["n_splits_evaluated"] < 5
    )


@pytest.mark.parametrize("space", [{"a": Real(0, 1)}, {"a": np.linspace(0, 1, 15)}])
def test_max_time_starts_no_late_fit(monkeypatch, space):
    clock = []
    monkeypatch.setattr(time, "monotonic", lambda: len(clock))

    def slow_scorer(estimator, X, y=None):
        clock.append(1)
        return estimator.score(X)

    search = search_bowl(space=space, scoring=slow_scorer, max_time=12.5, refit=True).fit(ROWS)
    assert len(clock) == 13 and search.cv_results_["n_splits_evaluated"][search.best_index_] == 5


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_keeps_the_finished_work(n_jobs):
    def interrupt(news):
        if news["n_finished"] == 6:
            raise KeyboardInterrupt

    search = search_bowl(refit=True).fit(ROWS).set_params(callback=interrupt, n_jobs=n_jobs)
    with pytest.raises(KeyboardInterrupt), joblib.parallel_config("threading"):
        search.fit(ROWS)
    assert 6 <= len(search.cv_results_["params"]) < 15
    assert search.best_score_ == pytest.approx(true_means(search)[search.best_index_])
    assert not hasattr(search, "best_estimator_")


def test_copies_of_the_leader_do_not_make_the_race_surer():
    table = np.random.default_rng(0).normal(size=(6, 5))
    table[-1, 1:] = np.nan
    leader = table[np.nanargmax(table.mean(axis=1))]
    crowded = np.vstack([np.tile(leader, (20, 1)), table])
    np.testing.assert_allclose(
        np.array(estimate_means(crowded))[:, -1], np.array(estimate_means(table))[:, -1]
    )
