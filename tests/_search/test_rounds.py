"""Rounds for free. The truth is always a plain cross-validation of the settings that the search reports."""

import itertools
import time

import numpy as np
import pandas as pd
import pytest
from search_helpers import ROWS, assert_same_search, search_bowl, splits
from sklearn.base import clone
from sklearn.datasets import make_classification, make_friedman1
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingClassifier
from sklearn.metrics import mean_absolute_error
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skbayes import BayesSearchCV, Integer, Real
from skbayes._search.rounds.curve import Curve, Rival, RoundsBudget

NUMBERS = make_friedman1(120, 5, noise=2, random_state=0)
X, LABELS = make_classification(120, 5, n_informative=3, n_classes=3, flip_y=0.1, random_state=0)
CLASSES = X, np.array(["ant", "bee", "cow"])[LABELS]
FRAME = pd.DataFrame(X, columns=list("abcde")).assign(kind=pd.Categorical(np.digitize(X[:, 0], [-1, 0, 1])))


def booster(library, name, **params):
    return getattr(pytest.importorskip(library), name)(**params)


def lightgbm(task="Regressor", **params):
    return booster("lightgbm", f"LGBM{task}", n_jobs=1, verbose=-1, min_child_samples=5, **params)


def xgboost(task):
    return booster("xgboost", f"XGB{task}", n_jobs=1, max_depth=2, subsample=0.8, enable_categorical=True)


def catboost(task):
    fixed = {"leaf_estimation_iterations": 1, "max_ctr_complexity": 1, "depth": 2, "thread_count": 1}
    return booster("catboost", f"CatBoost{task}", verbose=0, allow_writing_files=False, **fixed)


def on_some_rows(model, X, y):
    """A scorer that could not work from stored predictions."""
    return -mean_absolute_error(y[::2], model.predict(X[::2]))


def search(model, rounds="n_estimators", prefix="", **arguments):
    space = {prefix + rounds: Integer(2, 150), f"{prefix}learning_rate": Real(0.2, 0.6)}
    return BayesSearchCV(model, space, **{"n_iter": 2, "cv": 2, "random_state": 0} | arguments)


def assert_cross_validates(found, X, y, **fit_params):
    model = clone(found.estimator).set_params(**found.best_params_)
    options = {"scoring": found.scoring, "return_train_score": found.return_train_score}
    truth = cross_validate(model, X, y, cv=found.cv, params=fit_params, **options)
    for key in (key for key in truth if not key.endswith("time")):
        assert found.cv_results_[f"mean_{key}"][found.best_index_] == pytest.approx(
            truth[key].mean(), rel=1e-6
        )


@pytest.mark.parametrize(
    ("make", "data", "scoring", "rounds"),
    [
        (
            lambda: lightgbm(subsample=0.7, subsample_freq=1),
            NUMBERS,
            "neg_root_mean_squared_error",
            "n_estimators",
        ),
        (lambda: lightgbm("Classifier"), CLASSES, "neg_log_loss", "n_estimators"),
        (lightgbm, [part.tolist() for part in NUMBERS], None, "n_estimators"),
        (lambda: xgboost("Regressor"), [part.tolist() for part in NUMBERS], None, "n_estimators"),
        (lambda: lightgbm("Classifier"), (FRAME, LABELS == 0), "roc_auc", "n_estimators"),
        (lambda: lightgbm(extra_trees=True, min_split_gain=20.0), NUMBERS, on_some_rows, "n_estimators"),
        (lambda: xgboost("Classifier"), (FRAME, LABELS), None, "n_estimators"),
        (lambda: xgboost("Regressor"), NUMBERS, on_some_rows, "n_estimators"),
        (lambda: catboost("Classifier"), (X, LABELS == 0), "neg_log_loss", "iterations"),
        (lambda: catboost("Regressor"), NUMBERS, on_some_rows, "iterations"),
        (
            lambda: HistGradientBoostingClassifier(max_features=0.5, random_state=0),
            (X, LABELS == 0),
            "f1",
            "max_iter",
        ),
        (
            lambda: GradientBoostingRegressor(subsample=0.7, random_state=0),
            NUMBERS,
            on_some_rows,
            "n_estimators",
        ),
        (
            lambda: GradientBoostingRegressor(n_iter_no_change=2, random_state=0),
            NUMBERS,
            None,
            "n_estimators",
        ),
    ],
)
def test_cross_validating_the_best_params_gives_the_best_score(make, data, scoring, rounds):
    found = search(make(), rounds, scoring=scoring).fit(*data)
    assert 2 <= found.best_params_[rounds] <= 150
    assert_cross_validates(found, *data)


def test_in_a_pipeline_with_weights_several_metrics_and_training_scores():
    model = make_pipeline(StandardScaler(), make_pipeline(HistGradientBoostingClassifier()))
    prefix = "pipeline__histgradientboostingclassifier__"
    weights = {f"{prefix}sample_weight": 1.0 + np.arange(120) % 3}
    options = {"scoring": ["accuracy", "neg_log_loss"], "refit": "neg_log_loss", "return_train_score": True}
    found = search(model, "max_iter", prefix, n_iter=1, **options).fit(X, LABELS == 0, **weights)
    assert_cross_validates(found, X, LABELS == 0, **weights)


class CountedBooster(GradientBoostingRegressor):
    sizes = []  # noqa: RUF012

    def fit(self, X, y):
        super().fit(X, y)
        self.sizes.append(self.n_estimators_)
        return self


def test_one_fit_finds_the_best_rounds_of_a_grid_and_stops_early():
    model = CountedBooster(learning_rate=0.5, random_state=0)
    CountedBooster.sizes.clear()
    found = BayesSearchCV(model, {"n_estimators": Integer(1, 5000)}, cv=2).fit(*NUMBERS)
    assert len(found.cv_results_["params"]) == 1 and max(CountedBooster.sizes) < 200
    grid = GridSearchCV(model, {"n_estimators": [1, 2, 4, 8, 16, 32]}, cv=2).fit(*NUMBERS)
    assert found.best_score_ > grid.best_score_ - 0.01


@pytest.mark.parametrize("rounds", [[2, 5, 9], range(2, 10, 3)])
def test_plain_choices_behave_as_in_grid_search(rounds):
    arguments = GradientBoostingRegressor(random_state=0), {"n_estimators": rounds}
    assert_same_search(*(cls(*arguments, cv=2).fit(*NUMBERS) for cls in (BayesSearchCV, GridSearchCV)))


def test_a_booster_that_rewrites_its_trees_is_searched_plainly():
    found = search(lightgbm(boosting_type="dart")).fit(*NUMBERS)
    assert_cross_validates(found, *NUMBERS)


def test_the_rounds_keep_to_a_constraint():
    model, space = GradientBoostingRegressor(random_state=0), {"n_estimators": Integer(1, 60)}
    found = BayesSearchCV(model, space, cv=2, constraints={"r2": (None, 0.3)}).fit(*NUMBERS)
    assert 0.2 < found.best_score_ <= 0.3


def test_a_checkpoint_keeps_the_curves(tmp_path):
    model, path = GradientBoostingRegressor(max_depth=1, random_state=0), tmp_path / "search"
    options = {"initial_params": {}, "ensemble": True}
    search(model, checkpoint=path, **options).fit(*NUMBERS)
    resumed = search(model, checkpoint=path, n_iter=3, **options).fit(*NUMBERS)
    whole = search(model, n_iter=3, **options).fit(*NUMBERS)
    assert_same_search(resumed, whole)
    assert np.isfinite(splits(whole)[0]).all()
    np.testing.assert_array_equal(resumed.predict(NUMBERS[0]), whole.predict(NUMBERS[0]))


def test_a_curve_stops_only_when_every_loss_has_turned():
    def last_stage(*optima):
        curve = Curve(RoundsBudget("rounds", range(10, 1001, 10)), lambda n: [1 + abs(n - o) for o in optima])
        while not curve.is_done:
            curve.record(curve.next_stage)
        return 10 * len(curve.losses)

    assert 50 < last_stage(50) < 150 < 200 < last_stage(50, 200) < 500
    assert last_stage(5000) == 1000


def test_a_curve_stops_early_only_if_it_levels_off_above_its_rival():
    def last_stage(rivals_loss):
        budget = RoundsBudget("rounds", range(10, 1001, 10), rival=Rival(np.array([rivals_loss]), 100))
        curve = Curve(budget, lambda rounds: [1 + 100 / rounds])
        while not curve.is_done:
            curve.record(curve.next_stage)
        return 10 * len(curve.losses)

    assert last_stage(0.5) < 100 and last_stage(1.05) == 1000


@pytest.mark.parametrize("n_ticks", [250, 900])
def test_under_a_time_limit_a_booster_is_finished_in_time_and_cross_validates(monkeypatch, n_ticks):
    # Each reading of the clock is a tick. A booster reads it at every stage, so long curves take long.
    ticks = itertools.count()
    for name in ("monotonic", "time"):
        monkeypatch.setattr(time, name, lambda: float(next(ticks)))
    found = BayesSearchCV(lightgbm(), n_iter=None, max_time=n_ticks, cv=3, random_state=0).fit(*NUMBERS)
    assert next(ticks) < 1.1 * n_ticks and found.summary().gain > 0
    assert_cross_validates(found, *NUMBERS)


@pytest.mark.parametrize(
    "params", [{"class_names": ("cow", "ant", "bee")}, {"class_weights": {"cow": 2, "bee": 1, "ant": 1}}]
)
def test_catboost_with_its_own_order_of_classes_is_scored_right(params):
    space = {"iterations": Integer(5, 20), "learning_rate": [0.3]} | {k: [v] for k, v in params.items()}
    found = BayesSearchCV(catboost("Classifier"), space, n_iter=2, cv=2, random_state=0).fit(*CLASSES)
    grid = {name: [value] for name, value in found.best_params_.items()}
    truth = GridSearchCV(found.estimator, grid, cv=2).fit(*CLASSES)
    assert found.best_score_ == pytest.approx(truth.best_score_)


def test_catboost_is_scored_on_a_fold_with_a_class_that_it_has_not_seen():
    y, folds = np.r_[["doe"], CLASSES[1][1:]], KFold(2)
    assert_cross_validates(search(catboost("Classifier"), "iterations", cv=folds).fit(X, y), X, y)


@pytest.mark.parametrize(
    "make",
    [
        lambda: catboost("Regressor").set_params(loss_function="RMSEWithUncertainty"),
        lambda: xgboost("Regressor").set_params(objective="reg:quantileerror", quantile_alpha=(0.5, 0.9)),
    ],
)
def test_a_booster_may_predict_several_columns_for_one_target(make):
    def first_column(model, X, y):
        return -mean_absolute_error(y, model.predict(X)[:, 0])

    space = {"n_estimators": Integer(2, 9), "learning_rate": [0.3]}
    found = BayesSearchCV(make(), space, n_iter=2, cv=2, scoring=first_column).fit(*NUMBERS)
    assert_cross_validates(found, *NUMBERS)


@pytest.mark.parametrize("name", ["search.sqlite", ""])
def test_a_checkpoint_is_extended_past_the_size_of_a_grid_with_a_range_of_rounds(tmp_path, name):
    space = {"n_estimators": range(2, 10, 2), "max_depth": [1, 2, 3]}
    model = GradientBoostingRegressor(random_state=0)
    found = BayesSearchCV(model, space, n_iter=2, cv=2, checkpoint=tmp_path / name).fit(*NUMBERS)
    assert len(found.set_params(n_iter=12).fit(*NUMBERS).cv_results_["params"]) == 3
    assert_cross_validates(found, *NUMBERS)


def test_an_earlier_search_may_have_tuned_the_rounds_alone():
    earlier = GridSearchCV(GradientBoostingRegressor(), {"n_estimators": [2, 4]}, cv=2).fit(*NUMBERS)
    found = search(earlier.estimator, n_iter=1, initial_params=earlier).fit(*NUMBERS)
    assert found.cv_results_["params"][0]["learning_rate"] == 0.2


def test_targets_may_be_sequences_of_different_lengths():
    tags = [["noun"] * (1 + row % 3) for row in range(len(ROWS))]
    assert search_bowl(n_iter=2).fit(ROWS, tags).best_score_ == search_bowl(n_iter=2).fit(ROWS).best_score_
