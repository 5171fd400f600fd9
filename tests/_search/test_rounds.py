"""Rounds for free. The truth is always a plain cross-validation of the settings that the search reports."""

import itertools
import time

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from search_helpers import ROWS, assert_same_search, needs_recent_sklearn, search_bowl, splits
from sklearn import ensemble
from sklearn.base import clone
from sklearn.datasets import make_classification, make_friedman1
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingClassifier
from sklearn.metrics import log_loss, make_scorer, mean_absolute_error
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from skbayes import BayesSearchCV, Integer, Real
from skbayes._search.rounds.boosters import as_booster
from skbayes._search.rounds.curve import Curve, Rival, RoundsBudget
from skbayes._search.rounds.staged_fit import StagedFit

NUMBERS = make_friedman1(120, 5, noise=2, random_state=0)
X, LABELS = make_classification(120, 5, n_informative=3, n_classes=3, flip_y=0.1, random_state=0)
CLASSES = X, np.array(["ant", "bee", "cow"])[LABELS]


def booster(library, name, **params):
    return getattr(pytest.importorskip(library), name)(**params)


def lightgbm(task="Regressor", **params):
    return booster("lightgbm", f"LGBM{task}", n_jobs=1, verbose=-1, min_child_samples=5, **params)


def xgboost(task):
    return booster("xgboost", f"XGB{task}", n_jobs=1, max_depth=2, subsample=0.8, enable_categorical=True)


def catboost(task):
    fixed = {"leaf_estimation_iterations": 1, "max_ctr_complexity": 1, "depth": 2, "thread_count": 1}
    return booster("catboost", f"CatBoost{task}", verbose=0, allow_writing_files=False, **fixed)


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


def cubed(y, responses):
    """A metric that tells probabilities from decision values, and one class's from the other's."""
    return np.mean(np.asarray(responses, dtype=float) ** 3)


def hits(model, X, y):
    return np.mean(np.ravel(model.predict(X)) == np.asarray(y))


# For each booster: how to make it, its name for the rounds, the containers that it takes, and settings.
BOOSTERS = {
    "lightgbm": (
        lightgbm,
        "n_estimators",
        "array list sparse categories cast polars arrow",
        [
            {"subsample": 0.7, "subsample_freq": 1},
            {"extra_trees": True, "min_split_gain": 3.0},
            {"boost": "dart"},
        ],
    ),
    "xgboost": (
        xgboost,
        "n_estimators",
        "array list sparse categories cast enum arrow",
        [{"max_depth": 4}, {"missing": 0.0}, {"num_parallel_tree": 2}],
    ),
    "catboost": (
        lambda task: catboost(task).set_params(learning_rate=0.3),
        "iterations",
        "array list sparse categories cast polars",
        [{}, {"counter_calc_method": "Full"}, {"eval_fraction": 0.2}, {"grow_policy": "Depthwise"}],
    ),
    "histograms": (
        lambda task: getattr(ensemble, f"HistGradientBoosting{task}")(min_samples_leaf=5, random_state=0),
        "max_iter",
        "array list categories cast polars enum",
        [{"max_features": 0.5}, {"early_stopping": True, "n_iter_no_change": 2}],
    ),
    "trees": (
        lambda task: getattr(ensemble, f"GradientBoosting{task}")(random_state=0),
        "n_estimators",
        "array list sparse polars arrow",
        [{"subsample": 0.7}, {"n_iter_no_change": 2}],
    ),
}
SCORINGS = [
    ("Regressor", None),
    ("Regressor", "neg_root_mean_squared_error"),
    ("Regressor", make_scorer(cubed)),
    ("Classifier", None),
    ("Classifier", hits),
    ("Classifier", "neg_log_loss"),
    ("Classifier", "roc_auc"),
    ("Classifier", make_scorer(cubed, response_method=("decision_function", "predict_proba"))),
    ("Classifier", make_scorer(cubed, response_method=("predict_log_proba", "predict_proba"))),
    ("Classifier", {"first": "balanced_accuracy", "second": "neg_log_loss"}),
]


def in_container(kind, numbers, codes):
    """Return numbers and a column of categories, which is of codes where the container has no others."""
    array = np.column_stack([numbers, codes])
    frame = pd.DataFrame(array, columns=["a", "b", "c", "kind"])
    levels = np.array(list("qwertyuiopas"))
    named = frame.assign(kind=levels[codes])
    if kind in ("polars", "enum"):
        polars = pytest.importorskip("polars")
        table = polars.DataFrame((named if kind == "enum" else frame).to_dict("list"))
        return table.cast({"kind": polars.Enum(levels.tolist())}) if kind == "enum" else table
    if kind == "arrow":
        return pytest.importorskip("pyarrow").table(frame.to_dict("list"))
    plain = {"array": array, "list": array.tolist(), "sparse": sparse.csr_matrix(array), "cast": named}
    return named.astype({"kind": "category"}) if kind == "categories" else plain[kind]


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("draw", range(2 * len(SCORINGS)))
@pytest.mark.parametrize("name", BOOSTERS)
@pytest.mark.slow
def test_cross_validating_the_best_params_gives_the_best_score(name, draw):
    rng = np.random.default_rng([draw, len(name)])
    (make, rounds, containers, settings), (task, scoring) = BOOSTERS[name], SCORINGS[draw % len(SCORINGS)]
    container = containers.split()[draw % len(containers.split())]
    model, fit_params = make(task).set_params(**rng.choice(settings)), {}
    # The rarer categories are missing from some folds, except where XGBoost would refuse them.
    numbers, codes = (
        rng.normal(size=(100, 3)),
        np.minimum(rng.zipf(1.4, 100) - 1, 2 if container == "cast" else 11),
    )
    if container == "arrow" or (name, container) == ("histograms", "enum"):
        needs_recent_sklearn()
    X = in_container(container, numbers, codes)
    y = numbers[:, 0] + rng.normal(size=12)[codes] + rng.normal(0, 0.5, 100)
    if task == "Classifier":
        labels = [[0, 1, 2], ["9", "11", "100"], ["yes", "no", "maybe"]][
            0 if name == "xgboost" else rng.integers(3)
        ]
        n_classes = 2 if scoring == "roc_auc" else rng.integers(2, 4)
        y = np.array(labels)[y.argsort().argsort() * n_classes // 100]
    if name == "catboost" and container in ("categories", "cast"):
        fit_params["cat_features"] = ["kind"]
    if container == "cast":
        cast = FunctionTransformer(lambda frame: frame.astype({"kind": "category"}))
        model, rounds = Pipeline([("cast", cast), ("model", model)]), f"model__{rounds}"
        fit_params = {f"model__{key}": value for key, value in fit_params.items()}
    options = {"scoring": scoring, "return_train_score": bool(rng.integers(2)), "error_score": "raise"}
    refit = "first" if isinstance(scoring, dict) else False
    found = BayesSearchCV(
        model, {rounds: Integer(2, 9)}, n_iter=1, cv=2, refit=refit, random_state=0, **options
    )
    assert_cross_validates(found.fit(X, y, **fit_params), X, y, **fit_params)


@pytest.mark.parametrize(("params", "scoring"), [({"missing": 0.0}, "neg_log_loss"), ({}, hits)])
def test_xgboost_reads_the_categories_of_the_test_rows_as_predict_does(params, scoring):
    codes = np.r_[
        np.arange(60) % 6, 1 + np.arange(60) % 4
    ]  # The test rows lack the first and the last level.
    frame, y = in_container("cast", X[:, :3], codes), codes % 2
    cast = FunctionTransformer(lambda frame: frame.astype({"kind": "category"}))
    model = Pipeline([("cast", cast), ("model", xgboost("Classifier").set_params(**params))])
    found = search(model, prefix="model__", n_iter=1, cv=[np.split(np.arange(120), 2)], scoring=scoring)
    assert_cross_validates(found.fit(frame, y), frame, y)


def test_lightgbm_ranks_rows_by_their_decision_values_to_the_last_digit():
    model = lightgbm("Classifier", num_leaves=2, learning_rate=0.3)
    if not hasattr(model, "decision_function"):
        pytest.skip("needs LightGBM 4.7")
    # Each row is tied with its copy, and this metric changes with the last digit of any of them.
    scoring = make_scorer(
        lambda y, values: (values.view(np.int64) % 997).sum(), response_method="decision_function"
    )
    rows = np.repeat(X, 2, axis=0), np.repeat(LABELS == 0, 2)
    assert_cross_validates(search(model, cv=KFold(2), scoring=scoring).fit(*rows), *rows)


def test_a_loss_of_labels_is_not_taken_from_the_probabilities():
    found = search(HistGradientBoostingClassifier(), "max_iter", n_iter=1, scoring=make_scorer(log_loss))
    assert_cross_validates(found.fit(X, LABELS == 0), X, LABELS == 0)


def test_catboost_on_a_gpu_is_fitted_plainly(monkeypatch):
    model, seen = catboost("Regressor").set_params(task_type="GPU"), []
    monkeypatch.setattr(type(model), "fit", lambda self, X, y, **params: seen.append(params))
    search(model, "iterations", scoring=lambda *_: 0).fit(*NUMBERS)
    assert seen and not any(seen)


@pytest.mark.parametrize(
    ("make", "scoring"),
    [
        (lambda: lightgbm("Classifier", unbalance=True, num_leaves=4, learning_rate=0.04), "neg_brier_score"),
        (
            lambda: lightgbm("Classifier", scale_pos_weight=30, num_leaves=4, learning_rate=0.05),
            lambda model, X, y: -log_loss(y, model.predict_proba(X)),
        ),
        (lambda: catboost("Classifier").set_params(scale_pos_weight=40, learning_rate=0.1), "neg_log_loss"),
    ],
)
def test_a_weighted_booster_goes_on_while_its_score_can_still_improve(make, scoring):
    X, y = make_classification(1500, 10, n_informative=6, weights=[0.92], flip_y=0, random_state=2)
    found = BayesSearchCV(make(), {"n_estimators": Integer(5, 400)}, cv=2, scoring=scoring, refit=False).fit(
        X, y
    )
    grid = GridSearchCV(make(), {"n_estimators": [5, 400]}, cv=2, scoring=scoring, refit=False).fit(X, y)
    assert grid.best_params_ == {"n_estimators": 400} and found.best_score_ >= 1.02 * grid.best_score_


def test_a_checkpoint_whose_curves_have_fewer_losses_goes_on(tmp_path, monkeypatch):
    model, evaluate = GradientBoostingRegressor(max_depth=1, random_state=0), StagedFit._evaluate
    found = search(model, checkpoint=tmp_path / "search", max_time=1e4)
    with monkeypatch.context() as patch:
        patch.setattr(StagedFit, "_evaluate", lambda *arguments: evaluate(*arguments)[1:])
        first = found.fit(*NUMBERS).cv_results_["params"]
    assert found.set_params(n_iter=4).fit(*NUMBERS).cv_results_["params"][:2] == first
    assert_cross_validates(found, *NUMBERS)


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

    assert 50 < last_stage(50) < 200 < last_stage(50, 200) < 700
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


def test_catboost_keeps_its_trees_if_a_second_start_runs_out_of_time():
    class Hurried(Curve):
        is_first_fold, is_done, is_falling = False, False, True
        is_late = property(lambda self: bool(self.losses))

    model = booster(
        "catboost",
        "CatBoostRegressor",
        iterations=160,
        learning_rate=0.1,
        verbose=0,
        allow_writing_files=False,
    )
    wrapper, seen = as_booster(model), []
    curve = Hurried(RoundsBudget("iterations", [10, 20, 40, 80, 160]), lambda p, *_: seen.append(p) or [1, 1])
    wrapper.fit(*NUMBERS, {}, *NUMBERS, curve)
    assert model.tree_count_ >= curve.stages[len(seen) - 1] > 10  # To cut to more would crash the process.
    wrapper.truncate(curve.stages[len(seen) - 1])
    np.testing.assert_allclose(model.predict(NUMBERS[0]), seen[-1])
