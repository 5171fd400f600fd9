"""Does a search beat the estimator's defaults on new rows, within a budget of time?

    python benchmarks/auto.py [--models forest svm] [--budget 20] [--seeds 2]
    python benchmarks/auto.py --suite twelve --models lightgbm --tuners auto ensemble space optuna

The budget is counted in five-fold cross-validations of the defaults, in CPU seconds on one core. The tables
are not those that the portfolios were learned on. A loss is the RMSE or the log loss on up to 3,000 new rows,
as a ratio to that of the defaults. An SVM has no probabilities, so it is judged by its share of errors.
The tuners "space" and "optuna" search a usual space of LightGBM's, and so serve that model alone.
A seed sets the split, the folds and the search. Means over the seeds and the tables are geometric.
"""

from __future__ import annotations

import argparse
import itertools
import time
import warnings
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from raw_tables import HELD_OUT, Table, make_encoder
from sklearn import ensemble, svm
from sklearn.base import clone
from sklearn.metrics import get_scorer
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from tables import DATES, TABLES, raw_split
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier, XGBRegressor

from skbayes import BayesSearchCV, Integer, Real

TWELVE = "deliveries hotels texas computers wage gapminder credit attrition churn jobs email chile"
SUITES = {
    "held-out": HELD_OUT,
    "twelve": {name: (TABLES["regression"] | TABLES["classification"])[name] for name in TWELVE.split()},
}
# A classifier, a regressor, their options, and whether they need standardised numbers.
MODELS: dict[str, tuple[Any, Any, dict[str, Any], bool]] = {
    "boosting": (ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor, {}, False),
    "forest": (ensemble.RandomForestClassifier, ensemble.RandomForestRegressor, {"random_state": 0}, True),
    "xgboost": (XGBClassifier, XGBRegressor, {"enable_categorical": True, "n_jobs": 1}, False),
    "svm": (svm.SVC, svm.SVR, {}, True),
    "lightgbm": (LGBMClassifier, LGBMRegressor, {"subsample_freq": 1, "verbose": -1, "n_jobs": 1}, False),
}
USUAL_SPACE: dict[str, Any] = {
    "n_estimators": Integer(20, 1000, "log-uniform"),
    "learning_rate": Real(0.005, 0.3, "log-uniform"),
    "num_leaves": Integer(2, 128, "log-uniform"),
    "min_child_samples": Integer(2, 100, "log-uniform"),
    "subsample": Real(0.5, 1.0),
    "colsample_bytree": Real(0.3, 1.0),
    "reg_alpha": Real(1e-4, 10.0, "log-uniform"),
    "reg_lambda": Real(1e-4, 100.0, "log-uniform"),
}


def search(model: Any, X: Any, y: Any, **options: Any) -> Any:
    return BayesSearchCV(model, n_iter=10_000, **options).fit(X, y)


def optuna_tpe(model: Any, X: Any, y: Any, max_time: float, cv: Any, scoring: str, random_state: int) -> Any:
    """With the median pruner between folds."""
    import optuna

    def objective(trial: Any) -> float:
        candidate, scores = clone(model), []
        for name, values in USUAL_SPACE.items():
            suggest = trial.suggest_int if isinstance(values, Integer) else trial.suggest_float
            candidate.set_params(
                **{name: suggest(name, values.low, values.high, log=values.prior != "uniform")}
            )
        for step, fold in enumerate(cv.split(X, y)):
            scores.append(cross_val_score(candidate, X, y, cv=[fold], scoring=scoring)[0])
            trial.report(np.mean(scores), step)
            if trial.should_prune():
                raise optuna.TrialPruned
        return float(np.mean(scores))

    optuna.logging.disable_default_handler()
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=random_state))
    deadline = time.process_time() + max_time
    while time.process_time() < deadline:
        study.optimize(objective, n_trials=1)
    return clone(model).set_params(**study.best_params).fit(X, y)


TUNERS: dict[str, Any] = {
    "auto": search,
    "ensemble": partial(search, ensemble=True),
    "space": partial(search, param_grid=USUAL_SPACE),
    "optuna": optuna_tpe,
}


def for_boosters(X: pd.DataFrame, X_test: pd.DataFrame) -> list[pd.DataFrame]:
    """Return the frames with the training rows' text as categories, dates as days, and plain names."""

    def convert(column: pd.Series) -> Any:
        known = X[column.name]
        if column.name in DATES:
            return (column - known.min()).dt.days
        if column.dtype.kind != "O":
            return column.astype(float)
        levels = pd.Index(sorted(known.dropna().unique()))
        return pd.Categorical.from_codes(levels.get_indexer(column), range(len(levels)))

    return [
        pd.DataFrame({f"x{j}": convert(frame[name]) for j, name in enumerate(frame)}, frame.index)
        for frame in (X, X_test)
    ]


def run(model_name: str, tuner: str, table: Table, budget: float, seed: int) -> tuple[float, float]:
    """Return the ratio of the losses, and the share of the budget that was spent."""
    X, X_test, y, y_test = raw_split(table, seed)
    X, X_test = for_boosters(X, X_test)
    classifier, regressor, options, needs_numbers = MODELS[model_name]
    model = (classifier if table.has_classes else regressor)(**options)
    model = make_pipeline(make_encoder(X), model) if needs_numbers else model
    cv = (StratifiedKFold if table.has_classes else KFold)(5, shuffle=True, random_state=seed)
    counts_errors = table.has_classes and not hasattr(model, "predict_proba")
    scoring = "accuracy" if counts_errors else table.scoring
    defaults = clone(model).fit(X, y)

    start = time.process_time()
    cross_val_score(model, X, y, cv=cv, scoring=scoring)
    seconds = budget * (time.process_time() - start)
    start = time.process_time()
    found = TUNERS[tuner](model, X, y, max_time=seconds, cv=cv, scoring=scoring, random_state=seed)
    spent = (time.process_time() - start) / seconds
    tuned, untuned = (counts_errors - get_scorer(scoring)(m, X_test, y_test) for m in (found, defaults))
    label = f"{model_name}, {tuner}, {table.source}, seed {seed}"
    print(f"{label}: {tuned / untuned:.3f}, spent {spent:.2f}", flush=True)
    return tuned / untuned, spent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--tuners", nargs="+", choices=TUNERS, default=["auto"])
    parser.add_argument("--suite", choices=SUITES, default="held-out")
    parser.add_argument("--tables", nargs="+", help="default: all of the suite")
    parser.add_argument("--budget", type=float, default=20)
    parser.add_argument("--seeds", type=int, default=2, help="their number, from seed 0")
    arguments = parser.parse_args()
    tables = {name: SUITES[arguments.suite][name] for name in arguments.tables or SUITES[arguments.suite]}
    time.time = time.monotonic = time.process_time  # Other programs then take nothing from the budget.
    columns, seeds = {}, range(arguments.seeds)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for pair in itertools.product(arguments.models, arguments.tuners):
            runs = [
                [run(*pair, table, arguments.budget, seed) for table in tables.values()] for seed in seeds
            ]
            ratios, spent = np.transpose(runs)  # each by table and seed
            means = np.exp(np.log(ratios).mean(axis=1))
            columns[pair] = [*means, np.exp(np.log(means).mean()), ratios.max(), spent.mean()]
    print(pd.DataFrame(columns, [*tables, "geometric mean", "worst run", "budget spent"]).round(3))


if __name__ == "__main__":
    main()
