"""Learn the settings from which ``BayesSearchCV(estimator)`` starts, and write them into the package.

    python benchmarks/portfolios.py --cache FOLDER [--families lightgbm forest ...]

For each family, a pool of settings from its default space is scored once on each training table. The
portfolio is then built greedily (Feurer et al., 2022): the next setting is the one that most lowers the
best loss so far, on average over the tables, for what it costs. Where fits are cheap and parameters many,
variations of the chosen settings join the pool, and the portfolio is built again. The cache keeps each score.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import textwrap
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from raw_tables import TRAINING, Table, make_encoder
from scipy.stats import qmc
from sklearn import ensemble, linear_model, neighbors, neural_network, svm, tree
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier, XGBRegressor

from skbayes import BayesSearchCV, default_space
from skbayes._optimize.space.notation import make_axis
from skbayes._search.rounds.boosters import as_booster
from skbayes._search.spaces import portfolios
from skbayes._search.spaces.default import find_parts
from skbayes._search.spaces.families import Shape

N_TEST = 1000
MAX_SECONDS = 0.5  # A booster is stopped after this time, as a search with a budget would stop it.
MAX_SIZE = 8  # the most settings in a portfolio
MIN_GAIN = 5e-4  # A setting must lower the mean log loss ratio by this much.
PARENT_COST_POWER = 0.5  # To be varied, a setting that takes four times as long must gain twice as much.
N_VARIATIONS = 12  # the settings that each generation adds to the pool
STEP = 0.3  # the standard deviation of a variation, as a share of a parameter's range


class Study(NamedTuple):
    """How a family is measured. The slow ones get a smaller pool, or fewer rows and half of the tables."""

    classifier: Callable[..., Any] | None
    regressor: Callable[..., Any] | None
    pool_size: int
    options: dict[str, Any] | None = None
    n_train: int = 1200
    reads_frames: bool = False
    n_generations: int = 0


LIGHTGBM = {"verbose": -1, "n_jobs": 1}
XGBOOST = {"enable_categorical": True, "n_jobs": 1}
CATBOOST = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
STUDIES = {
    "lightgbm": Study(LGBMClassifier, LGBMRegressor, 48, LIGHTGBM, reads_frames=True, n_generations=10),
    "xgboost": Study(XGBClassifier, XGBRegressor, 12, XGBOOST, reads_frames=True, n_generations=1),
    "catboost": Study(CatBoostClassifier, CatBoostRegressor, 8, CATBOOST, n_train=600, reads_frames=True),
    "hist_gradient_boosting": Study(
        ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor, 12, reads_frames=True
    ),
    "gradient_boosting": Study(
        ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor, 8, n_train=600
    ),
    "ada_boost": Study(ensemble.AdaBoostClassifier, ensemble.AdaBoostRegressor, 6, n_train=400),
    "forest": Study(
        ensemble.RandomForestClassifier, ensemble.RandomForestRegressor, 12, {"n_estimators": 30}
    ),
    "tree": Study(tree.DecisionTreeClassifier, tree.DecisionTreeRegressor, 20),
    "kernel_machine": Study(svm.SVC, svm.SVR, 20, n_train=800),
    "linear_svm": Study(svm.LinearSVC, svm.LinearSVR, 12),
    "neighbors": Study(neighbors.KNeighborsClassifier, neighbors.KNeighborsRegressor, 16),
    "logistic": Study(linear_model.LogisticRegression, None, 12),
    "ridge": Study(linear_model.RidgeClassifier, linear_model.Ridge, 12),
    "lasso": Study(None, linear_model.ElasticNet, 16),
    "penalized": Study(linear_model.SGDClassifier, linear_model.SGDRegressor, 12),
    "mlp": Study(
        neural_network.MLPClassifier, neural_network.MLPRegressor, 10, {"max_iter": 60}, n_train=600
    ),
}


def parameter_names(study: Study) -> list[str]:
    model = make_model(study, study.classifier is not None)
    part = find_parts(model, None, None)[0]
    return list(part.family(part.cls().get_params() | model.get_params(), Shape(is_classifier=True)))


def settings_at(pool: pd.DataFrame, model: Any, shape: Shape) -> list[dict[str, Any]]:
    """Return the settings of a pool, which holds the place of each value in its range, from 0 to 1."""
    space = find_parts(model, None, None)[0]._replace(shape=shape).space()
    axes = {name: make_axis(name, values) for name, values in space.items()}
    columns = {name: map(axis.value, axis.from_unit(pool[name].to_numpy())) for name, axis in axes.items()}
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def make_model(study: Study, has_classes: bool) -> Any:
    make = study.classifier if has_classes else study.regressor
    return None if make is None else make(**study.options or {})


def measure(study: Study, table: Table, pool: pd.DataFrame, cache: Path) -> list[tuple[float, float, int]]:
    """Return the loss, the CPU seconds and the chosen rounds of each setting of the pool."""
    X_train, X_test, y_train, y_test = table.split(0, study.n_train, N_TEST)
    X, y = pd.concat([X_train, X_test]), np.r_[y_train, y_test]
    model, fit_params = make_model(study, table.has_classes), {}
    if not study.reads_frames:
        X, y = make_encoder(X).fit(X_train).transform(X), y if table.has_classes else scale(y)
    elif study.options is CATBOOST:
        fit_params["cat_features"] = categories = list(X.select_dtypes("category"))
        X[categories] = X[categories].apply(lambda column: column.cat.codes).astype("category")
    has_no_probabilities = table.has_classes and not hasattr(model, "predict_proba")
    settings = settings_at(pool, model, find_parts(model, X, y)[0].shape)
    split = np.split(np.arange(len(y)), [len(y_train)])
    np.random.seed(0)  # noqa: NPY002 (The models draw from the global generator.)
    scoring = "accuracy" if has_no_probabilities else table.scoring
    search = BayesSearchCV(model, n_iter=1, cv=[split], scoring=scoring, refit=False, max_time=MAX_SECONDS)
    measured = json.loads(cache.read_text()) if cache.exists() else {}
    for params in settings:
        if repr(params) not in measured:
            # The space holds this setting alone, with the whole range of a booster's rounds.
            space = {name: [value] for name, value in params.items()}
            if rounds := rounds_name(model):
                space[rounds] = default_space(model, X, y)[rounds]
            results = search.set_params(param_grid=space).fit(X, y, **fit_params).cv_results_
            seconds = results["mean_fit_time"][0] + results["mean_score_time"][0]
            loss = has_no_probabilities - results["mean_test_score"][0]
            measured[repr(params)] = loss, seconds, search.best_params_.get(rounds, 0)
    cache.write_text(json.dumps(measured))
    return [measured[repr(params)] for params in settings]


def rounds_name(model: Any) -> str | None:
    booster = as_booster(model)
    return None if booster is None else booster.rounds_names[0]


def select(logs: np.ndarray, costs: np.ndarray) -> list[int]:
    """Return the columns of a portfolio, given log losses of (tables, settings) and each setting's cost."""
    best, chosen = np.median(logs, axis=1), []
    while len(chosen) < MAX_SIZE:
        gains = np.maximum(best[:, None] - logs, 0).mean(axis=0)
        # A short search may end after the first setting, so that one is also charged for its losses.
        if not chosen:
            gains = (best[:, None] - logs).mean(axis=0)
        if chosen and gains.max() < MIN_GAIN:
            break
        chosen.append(int(np.argmax(gains / costs)))
        best = np.minimum(best, logs[:, chosen[-1]]) if len(chosen) > 1 else logs[:, chosen[0]]
    return chosen


def learn(name: str, cache: Path) -> list[dict[str, Any]]:
    study, rng = STUDIES[name], np.random.default_rng(0)
    models = {task: model for task in (True, False) if (model := make_model(study, task)) is not None}
    tables = list(TRAINING.items())[:: 2 if study.n_train <= 600 else 1]
    tables = [(key, table) for key, table in tables if table.has_classes in models]
    names = parameter_names(study)
    pool = pd.DataFrame(qmc.Halton(len(names), seed=0).random(study.pool_size), columns=names)
    for generation in range(1 + study.n_generations):
        runs = [measure(study, table, pool, cache / f"{name}-{key}.json") for key, table in tables]
        losses, seconds, rounds = np.transpose(runs, (2, 0, 1))
        logs, costs = np.log(losses), seconds.mean(axis=0)
        if generation < study.n_generations:
            chosen = select(logs, costs**PARENT_COST_POWER)
            # The first settings matter most, so they get most of the variations.
            parents = pool.iloc[np.resize(chosen[:2] + chosen, N_VARIATIONS)]
            steps = rng.normal(0, STEP, parents.shape) * (rng.random(parents.shape) < 0.5)
            pool = pd.concat([pool, (parents + steps).clip(0, 1)], ignore_index=True)
    # Tuning gains far more on a few tables than on the others. This keeps those from deciding alone.
    spreads = np.maximum(np.median(logs, axis=1) - logs.min(axis=1), 0.01)
    chosen = select(logs * np.sqrt(spreads.mean() / spreads)[:, None], costs)
    # The stored values are those for the default shape, of whichever task has the parameter.
    portfolio: list[dict[str, Any]] = [{} for _ in chosen]
    for task, model in models.items():
        settings = settings_at(pool.iloc[chosen], model, Shape(is_classifier=task))
        for setting, params, column in zip(portfolio, settings, chosen, strict=True):
            setting |= {k: float(f"{v:.2g}") if isinstance(v, float) else v for k, v in params.items()}
            # Where the rounds cannot come for free, a setting gets those that it usually chose.
            if key := rounds_name(model):
                setting[key] = int(np.median(rounds[:, column]))
    print(f"{name}: {len(portfolio)} of {len(pool)} settings, {seconds.sum():.0f} s of fits", flush=True)
    return portfolio


def write(family: str, settings: list[dict[str, Any]]) -> None:
    """Write the package's module, with each portfolio as a table: a line of names, and a line a setting."""
    path = Path(portfolios.__file__)
    lines = [
        path.read_text().partition("PORTFOLIOS:")[0]
        + "PORTFOLIOS: dict[str, tuple[str, list[tuple[Any, ...]]]] = {"
    ]
    tables = portfolios.PORTFOLIOS
    tables[family] = " ".join(settings[0]), [tuple(setting.values()) for setting in settings]
    for name in filter(tables.__contains__, STUDIES):
        names, rows = tables[name]
        text = " ".join(map(repr, textwrap.wrap(names, 90, drop_whitespace=False)))
        lines.append(f"{name!r}: ({text}, {rows}),")
    path.write_text("\n".join([*lines, "}\n"]))
    subprocess.run(["ruff", "format", "--quiet", path], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--families", nargs="+", choices=STUDIES, default=list(STUDIES))
    arguments = parser.parse_args()
    arguments.cache.mkdir(parents=True, exist_ok=True)
    time.time = time.monotonic = time.process_time  # Other programs then do not inflate the costs.
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for name in arguments.families:
            write(name, learn(name, arguments.cache))


if __name__ == "__main__":
    main()
