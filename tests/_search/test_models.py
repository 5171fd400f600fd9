"""A list of models as the estimator."""

import pickle
import time

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone, is_classifier
from sklearn.datasets import make_friedman1
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

from skbayes import (
    BayesianLinearRegressor,
    BayesSearchCV,
    FeatureGPClassifier,
    FeatureGPRegressor,
    Real,
    Sum,
    TableEncoder,
    default_models,
)
from skbayes._search import whole_fits
from skbayes._search.spaces import models as defaults

X, Y = make_friedman1(150, 5, noise=1, random_state=0)
FOLDS = KFold(5, shuffle=True, random_state=0)
TREE = DecisionTreeRegressor(random_state=0)


def three():
    return [Ridge(), TREE, make_pipeline(StandardScaler(), KNeighborsRegressor())]


def search_of(models=None, **options):
    return BayesSearchCV(models or three(), **{"n_iter": 10, "random_state": 0} | options)


def raw_table(n=120, seed=0):
    rng = np.random.default_rng(seed)
    shop, size = rng.integers(25, size=n), rng.uniform(0, 3, n)
    frame = pd.DataFrame(
        {
            "shop": [f"shop {k}" for k in shop],
            "kind": rng.choice(["new", "used"], n),
            "size": np.where(rng.random(n) < 0.1, np.nan, size),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(200, size=n), unit="D"),
        }
    )
    return frame, 2 * size + shop % 3 + 0.3 * rng.normal(size=n)


def test_each_rows_score_is_that_of_the_model_that_it_names():
    search = search_of(racing=False).fit(X, Y)
    models = dict(zip(["Ridge", "DecisionTreeRegressor", "KNeighborsRegressor"], three(), strict=True))
    assert search.cv_results_["param_model"][:3].tolist() == list(models)
    for params, score in zip(
        search.cv_results_["params"], search.cv_results_["mean_test_score"], strict=True
    ):
        own = dict(params)
        model = clone(models[own.pop("model")]).set_params(**own)
        assert score == pytest.approx(cross_val_score(model, X, Y, cv=FOLDS).mean())
        if params == search.best_params_:
            np.testing.assert_allclose(search.predict(X), model.fit(X, Y).predict(X))
            assert type(search.best_estimator_) is type(model)


def test_a_sorted_table_is_shuffled():
    order = np.argsort(Y)
    assert search_of().fit(X[order], Y[order]).best_score_ > 0.5


def test_candidates_go_to_the_family_that_can_win():
    constant = DummyRegressor(strategy="quantile", quantile=0.5), {"quantile": Real(0.1, 0.9)}
    results = search_of([constant, KNeighborsRegressor()], n_iter=16).fit(X, Y).cv_results_
    assert 1 <= (results["param_model"] == "DummyRegressor").sum() <= 3


def test_spaces_come_in_pairs_or_in_param_grid_and_a_model_without_one_runs_as_it_is():
    grids = [{"alpha": [1, 100]}, {"alpha": [5]}, "auto"]
    models = [Ridge(), Ridge(fit_intercept=False), DummyRegressor()]
    expected = [{"model": "Ridge", "alpha": a} for a in (1, 100)]
    expected += [{"model": "Ridge-2", "alpha": 5}, {"model": "DummyRegressor"}]
    for search in search_of(models, param_grid=grids), search_of(list(zip(models, grids, strict=True))):
        tried = clone(search).fit(X, Y).cv_results_["params"]
        assert len(tried) == 4 and all(params in tried for params in expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": []}, "1 to 100 models"),
        ({"estimator": [Ridge]}, "such as Ridge"),
        ({"estimator": [("ridge", Ridge())]}, "a pair of a model and its space"),
        ({"estimator": [Ridge(), LogisticRegression()]}, "mixes classifiers"),
        ({"param_grid": {"alpha": [1]}}, "a list of as many"),
        ({"estimator": [(Ridge(), {"alpah": [1]})]}, "Did you mean 'alpha'"),
        ({"estimator": [(Pipeline([("model", Ridge())]), {"model": [TREE]})]}, "Rename that step"),
        ({"initial_params": {"alpha": 1}}, "needs the key 'model'"),
    ],
)
def test_bad_lists_are_refused(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        search_of().set_params(**options).fit(X, Y)


def test_given_settings_and_earlier_searches_go_first():
    first = search_of(initial_params={"model": "DecisionTreeRegressor", "min_samples_leaf": 7}).fit(X, Y)
    assert first.cv_results_["params"][0]["min_samples_leaf"] == 7
    assert first.best_params_ in search_of(initial_params=first, n_iter=4).fit(X, Y).cv_results_["params"]
    single = BayesSearchCV(TREE, n_iter=5, random_state=0).fit(X, Y)
    later = search_of(initial_params=single, n_iter=3).fit(X, Y)
    assert later.cv_results_["params"][1].items() >= {"model": "DecisionTreeRegressor"}.items()
    trees = BayesSearchCV(TREE, initial_params=first, n_iter=4).fit(X, Y).cv_results_["params"]
    assert any(params.items() < tried.items() for params in trees for tried in first.cv_results_["params"])


def test_rules_hold_in_each_family():
    rules = [Sum({"min_samples_leaf": 1}, high=3), lambda params: params["model"] != "KNeighborsRegressor"]
    tried = search_of(allowed=rules).fit(X, Y).cv_results_["params"]
    assert {params["model"] for params in tried} == {"Ridge", "DecisionTreeRegressor"}
    assert max(params.get("min_samples_leaf", 0) for params in tried) <= 3


@pytest.mark.parametrize("is_routed", [False, True])
def test_weights_reach_every_model(is_routed):
    weights = np.where(Y > 14, 1.0, 0.01)
    with sklearn.config_context(enable_metadata_routing=is_routed):
        ridge, steps = Ridge(), [StandardScaler(with_std=False), Ridge()]
        if is_routed:
            steps[0].set_fit_request(sample_weight=False)
            for model in ridge, steps[1]:
                model.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        models = [(ridge, {}), (make_pipeline(*steps), {})]
        results = search_of(models, racing=False).fit(X, Y, sample_weight=weights).cv_results_
        expected = GridSearchCV(ridge, {}, cv=FOLDS).fit(X, Y, sample_weight=weights).best_score_
    np.testing.assert_allclose(results["mean_test_score"], [expected] * 2)


def test_a_model_that_takes_no_weights_is_named():
    with pytest.raises(TypeError, match="KNeighborsRegressor takes no sample_weight"):
        search_of().fit(X, Y, sample_weight=np.ones(150))


def test_a_failing_family_is_given_up_and_listed_last():
    with pytest.warns(FitFailedWarning), pytest.warns(UserWarning, match="non-finite"):
        search = search_of([Ridge(solver="unknown"), TREE], n_iter=20).fit(X, Y)
    board = search.summary().leaderboard
    assert board["model"] == ["DecisionTreeRegressor", "Ridge"] and np.isnan(board["score"][1])
    assert board["candidates"][1] <= 5


def test_the_leaderboard_agrees_with_the_results():
    search = pickle.loads(pickle.dumps(search_of(ensemble=True, racing=False).fit(X, Y)))
    board, results = search.summary().to_frame().set_index("model"), pd.DataFrame(search.cv_results_)
    best = results.groupby("param_model")["mean_test_score"].max().sort_values(ascending=False)
    assert board["score"].to_dict() == best.to_dict() and list(board.index) == list(best.index)
    folds = results.filter(regex=r"split\d_test").iloc[search.best_index_]
    assert board["upper"].iloc[0] - board["score"].iloc[0] == pytest.approx(
        2.776445 * folds.std() * 0.45**0.5
    )
    for name, weight in board["weight"].items():
        exact = sum(m["weight"] for m in search.ensemble_ if m["params"]["model"] == name)
        assert weight == pytest.approx(exact)
    assert board["time share"].sum() == pytest.approx(1, abs=0.02)
    assert len(repr(search.summary()).splitlines()) < 20


def test_a_worse_model_joins_the_blend_for_what_it_adds():
    rng = np.random.default_rng(0)
    rows = rng.uniform(-1, 1, size=(400, 8))
    y = rows[:, 1:].sum(axis=1) + 2.6 * (abs(rows[:, 0]) > 0.5) + 0.1 * rng.normal(size=400)
    models = [
        (Ridge(), {"alpha": np.geomspace(0.01, 1, 14)}),
        (DecisionTreeRegressor(min_samples_leaf=40), {}),
    ]
    search = search_of(models, n_iter=15, ensemble=True).fit(rows, y)
    assert search.best_params_["model"] == "Ridge"
    assert "DecisionTreeRegressor" in [member["params"]["model"] for member in search.ensemble_]


def blended(**options):
    booster = HistGradientBoostingRegressor(learning_rate=0.3, max_depth=2, random_state=0)
    return search_of(
        [booster, FeatureGPRegressor(random_state=0), Ridge()], n_iter=5, ensemble=True, **options
    )


def test_a_resumed_search_ends_as_an_unbroken_one(tmp_path):
    whole, path = blended().fit(X, Y), tmp_path / "search.sqlite"
    blended(checkpoint=path, callback=lambda step: step["n_finished"] == 2).fit(X, Y)
    resumed = blended(checkpoint=path).fit(X, Y)
    assert resumed.cv_results_["params"] == whole.cv_results_["params"]
    np.testing.assert_allclose(resumed.predict(X), whole.predict(X))
    with pytest.raises(ValueError, match="another search"):
        blended(checkpoint=path).set_params(estimator=[Ridge()]).fit(X, Y)


@pytest.mark.slow
@pytest.mark.parametrize("max_time", [None, 300])
def test_threads_processes_and_dask_run_the_default_models(max_time):
    distributed, _ = map(pytest.importorskip, ["dask.distributed", "lightgbm"])
    frame, y = raw_table()
    # The quick booster, the GP and the linear model. More boosters would only fight over the cores.
    booster, *others = default_models("regression")
    models = [booster.set_params(lgbmregressor__n_jobs=1), *(m for m in others if not hasattr(m, "steps"))]
    search = BayesSearchCV(models, n_iter=4, cv=4, max_time=max_time, ensemble=True, n_jobs=2, random_state=0)
    predictions = []
    with distributed.Client(
        n_workers=2, threads_per_worker=1, processes=False, dashboard_address="127.0.0.1:0"
    ):
        for backend in "threading", "loky", "dask":
            with joblib.parallel_config(backend):
                predictions.append(search.fit(frame, y).predict(frame))
            assert search.score(*raw_table(seed=1)) > 0.7
    if max_time is None:
        np.testing.assert_allclose(predictions[1:], [predictions[0]] * 2, rtol=1e-5)


@pytest.mark.parametrize("task", ["regression", "Classification"])
def test_each_default_model_reads_a_raw_table(task):
    frame, y = raw_table()
    y = y if task == "regression" else np.array(["10", "2", "low"])[np.digitize(y, [3, 5])]
    new, y_new = raw_table(seed=1)
    y_new = y_new if task == "regression" else np.array(["10", "2", "low"])[np.digitize(y_new, [3, 5])]
    for model in default_models(task):
        if "CatBoost" in repr(model):
            model[-1].set_params(iterations=50)
        assert is_classifier(model) == (task != "regression")
        assert pickle.loads(pickle.dumps(clone(model).fit(frame, y))).score(new, y_new) > 0.55


@pytest.mark.parametrize("name", ["XGB", "CatBoost", "LGBM", "Hist"])
def test_a_default_boosters_folds_are_its_members(name):
    frame, y = raw_table()
    labels = np.array(["10", "2", "low"])[np.digitize(y, [3, 5])]
    if not (models := [model for model in default_models("classification") if name in repr(model)]):
        pytest.skip("It is not installed.")
    search = search_of(models, n_iter=1, scoring="neg_log_loss", ensemble=True, cv=FOLDS).fit(frame, labels)
    assert [member["fold"] for member in search.ensemble_] == [None, 0, 1, 2, 3, 4]
    for member, (_, test) in zip(search.ensemble_[1:], FOLDS.split(y), strict=True):
        score = search.scorer_(member["estimator"], frame.iloc[test], labels[test])
        assert score == pytest.approx(search.cv_results_[f"split{member['fold']}_test_score"][0], rel=1e-5)
    assert set(search.predict(frame)) == set(labels)


def test_without_the_outside_boosters_a_booster_still_goes_first(monkeypatch):
    monkeypatch.setattr(defaults, "find_spec", lambda name: name.startswith("sklearn") or None)
    models = default_models("regression")
    assert len(models) == 5 and isinstance(models[0][-1], HistGradientBoostingRegressor)
    with pytest.raises(ValueError, match="task must be 'regression' or 'classification'"):
        default_models("forecast")


def test_a_fold_is_encoded_once_and_scores_as_if_it_were_not(monkeypatch):
    frame, y = raw_table()
    models = [make_pipeline(TableEncoder(8), model) for model in (KNeighborsRegressor(), TREE)]
    calls, fit = [], TableEncoder._fit
    monkeypatch.setattr(TableEncoder, "_fit", lambda *arguments: calls.append(1) or fit(*arguments))
    search = search_of(models, n_iter=6).fit(frame, y)
    assert len(calls) == 5 + 1
    assert search.best_score_ == pytest.approx(
        cross_val_score(search.best_estimator_, frame, y, cv=FOLDS).mean()
    )


def test_an_encoder_that_is_tuned_is_not_shared():
    frame, y = raw_table()
    model, grid = make_pipeline(TableEncoder(), Ridge()), {"tableencoder__one_hot": [True, False]}
    frame = frame.drop(columns="day")
    scores = BayesSearchCV(model, grid).fit(frame, y).cv_results_["mean_test_score"]
    assert scores[0] > scores[1] + 0.05


@pytest.mark.parametrize(
    "options", [{"n_iter": 3}, {"error_score": "raise"}, {"n_iter": None, "max_time": 30}]
)
def test_fits_that_fail_on_text_name_the_encoder(options):
    frame, y = raw_table()
    with pytest.raises(ValueError, match=r"\['shop', 'kind'\].*make_pipeline\(TableEncoder\(\), model\)"):
        BayesSearchCV(Ridge(), **options).fit(frame.drop(columns="day"), y)
    with pytest.raises(ValueError, match="solver") as caught:
        BayesSearchCV(Ridge(solver="unknown"), n_iter=2).fit(pd.DataFrame(X), Y)
    assert "TableEncoder" not in str(caught.value)


@pytest.fixture
def no_time_for_folds(monkeypatch):
    monkeypatch.setattr(whole_fits, "FOLDS_SHARE", 0)


def test_short_of_time_one_fit_of_the_gp_scores_all_folds(no_time_for_folds, monkeypatch, tmp_path):
    model, calls, fit = FeatureGPRegressor(random_state=0), [], FeatureGPRegressor.fit
    expected = clone(model).fit(X, Y).predict_loo(X, Y)
    monkeypatch.setattr(FeatureGPRegressor, "fit", lambda *arguments: calls.append(1) or fit(*arguments))
    options = {"max_time": 600, "scoring": "neg_mean_absolute_error", "checkpoint": tmp_path / "search"}
    search = search_of([model], **options).fit(X, Y)
    assert search_of([model], max_time=600).fit(X[:40], Y[:40]).summary().metric == "r2"
    assert len(calls) == 2 and "leaving rows out" in repr(search.summary())
    assert search.best_score_ == pytest.approx(-np.abs(expected - Y).mean(), rel=0.01)
    assert search_of([model], **options).fit(X, Y).best_score_ == search.best_score_


def test_a_classifiers_left_out_score_is_near_that_on_new_rows(no_time_for_folds):
    rows, y = make_friedman1(2150, 5, noise=2, random_state=1)
    labels = np.where(y > 14, "high", "low")
    search = search_of([FeatureGPClassifier()], max_time=600, scoring="neg_log_loss").fit(
        rows[:150], labels[:150]
    )
    assert search.best_score_ == pytest.approx(search.score(rows[150:], labels[150:]), abs=0.1)


@pytest.mark.parametrize("cv", [GroupKFold(3), KFold(3)])
def test_rows_are_not_left_out_where_the_folds_ask_another_question(no_time_for_folds, cv):
    model, groups = FeatureGPRegressor(random_state=0), np.arange(150) // 10
    groups = {"groups": groups} if isinstance(cv, GroupKFold) else {}
    search = search_of([model], max_time=600, cv=cv).fit(X, Y, **groups)
    assert search.best_score_ == pytest.approx(cross_val_score(model, X, Y, cv=cv, **groups).mean())


def test_with_time_to_spare_the_gp_runs_the_real_folds():
    model = FeatureGPRegressor(random_state=0)
    search = search_of([model], max_time=600, ensemble=True).fit(X, Y)
    assert search.best_score_ == pytest.approx(cross_val_score(model, X, Y, cv=FOLDS).mean())


class Endless(Ridge):
    def fit(self, X, y):
        time.sleep(600)


def test_a_family_that_never_ends_is_given_up_at_the_deadline():
    search = search_of([(Ridge(), {}), (Endless(), {})], n_iter=None, max_time=2).fit(X, Y)
    assert search.best_params_ == {"model": "Ridge"} and search.summary().leaderboard["folds"] == [5, 0]


@pytest.mark.parametrize("others", [[], [(Ridge(alpha=1e-3), {})]])
def test_a_blend_has_intervals_if_some_model_does(others):
    rows, y = make_friedman1(2300, 5, noise=1, random_state=0)
    models = [HistGradientBoostingRegressor(), BayesianLinearRegressor(), *others]
    search = search_of(models, n_iter=3, cv=3, ensemble=True).fit(rows[:300], y[:300])
    (low, high), (mean, std) = (
        search.predict_interval(rows[300:], 0.9).T,
        search.predict(rows[300:], return_std=True),
    )
    assert 0.86 < np.mean((low < y[300:]) & (y[300:] < high)) < 0.97
    np.testing.assert_allclose((low + high) / 2, mean, atol=0.01)
    np.testing.assert_allclose(search.predict_quantiles(rows[300:], 0.05), low)
    assert 0.8 < np.std((y[300:] - mean) / std) < 1.1
    assert not hasattr(search_of().fit(X, Y), "predict_interval")


def test_a_list_reads_targets_and_columns_as_users_hold_them():
    def results(models, X, y):
        return search_of(models, n_iter=3).fit(X, y).cv_results_["mean_test_score"].tolist()

    models, y = [make_pipeline(TableEncoder(), model) for model in (Ridge(), TREE)], Y.round(2)
    columns = dict(zip("abcde", X.T, strict=True))
    assert (
        results(models, columns, list(map(str, y))) == results(models, X, y) == results(models, X, y[:, None])
    )
    with pytest.raises(ValueError, match="1 of its values are missing"):
        results(models, X, np.r_[np.nan, y[1:]])
    with pytest.raises(TypeError, match="no model of the list has that step"):
        search_of(models).fit(X, y, rigde__sample_weight=y)
    labels, models = np.where(Y > 14, "high", "low").tolist(), [LogisticRegression()]
    assert results(models, X, [f"{labels[0].upper()} ", *labels[1:]]) == results(models, X, labels)
