"""Does a search over the default models beat the GP alone, and CatBoost, on new rows?

    python benchmarks/best_model.py twelve|held-out|big [--share 0.25] [--own-boosters] [--seeds 2]

The budget is in CPU seconds on one core. On the small tables it is eight fits of CatBoost's defaults to one
fixed table, and on the big ones the time that ``tables.py`` gives CatBoost there. A loss is the RMSE or the
log loss on up to 3,000 new rows. "spent" is the share of the budget that fitting and predicting took, and
"cover" that of the new rows within the 95% interval. Means of ratios are geometric.
"""

from __future__ import annotations

import os

os.environ["OMP_NUM_THREADS"] = "1"  # set before NumPy loads

import argparse
import itertools
import time
import warnings
from typing import Any

import numpy as np
import pandas as pd
import tables
from auto import SUITES
from raw_tables import Table
from sklearn.metrics import log_loss, root_mean_squared_error

from skbayes import BayesSearchCV, FeatureGPClassifier, FeatureGPRegressor, default_models

N_UNITS = 8
BIG = tables.TABLES["big-regression"] | tables.TABLES["big-classification"]
# The losses of AutoGluon 1.6.3 on seed 0 with the whole budget: its default models, bagged over five folds.
AUTOGLUON = {
    "deliveries": 2.1565,
    "hotels": 16.56,
    "texas": 10532.0,
    "computers": 160.89,
    "wage": 34.322,
    "gapminder": 1.9592,
    "credit": 0.42001,
    "attrition": 0.32231,
    "churn": 0.16494,
    "jobs": 0.48227,
    "email": 0.16474,
    "chile": 0.84046,
}
OUTSIDE = ("lightgbm", "xgboost", "catboost")


def small_budget() -> float:
    rng = np.random.default_rng(0)
    X, start = rng.normal(size=(1500, 30)), time.process_time()
    model = tables.CatBoostRegressor(thread_count=1, verbose=0, allow_writing_files=False)
    model.fit(X, X[:, 0] + rng.normal(size=1500))
    return N_UNITS * (time.process_time() - start)


def is_outside(model: Any) -> bool:
    return hasattr(model, "steps") and type(model[-1]).__module__.startswith(OUTSIDE)


def measure(table: Table, seed: int, seconds: float | None, arguments: Any) -> dict[str, float]:
    X, X_test, y, y_test = tables.raw_split(table, seed, tables.N_TRAIN if seconds else tables.N_BIG)
    has_classes, start = table.has_classes, time.process_time()
    metric, method = (log_loss, "predict_proba") if has_classes else (root_mean_squared_error, "predict")
    catboost = (
        tables.catboost_classifier(X, y, X_test)
        if has_classes
        else tables.catboost_regressor(X, y, X_test)[0]
    )
    seconds = arguments.share * (seconds or time.process_time() - start)
    gp = (FeatureGPClassifier if has_classes else FeatureGPRegressor)(random_state=0).fit(X, y)

    models = default_models("classification" if has_classes else "regression")
    if arguments.own_boosters:  # A quick booster goes first, as it would if the others were not installed.
        models = [model for model in models if not is_outside(model)]
        models.sort(key=lambda model: "HistGradientBoosting" not in repr(model))
    start = time.process_time()
    search = BayesSearchCV(
        models, n_iter=None, max_time=seconds, ensemble=True, scoring=table.scoring, random_state=seed
    )
    loss = metric(y_test, getattr(search.fit(X, y), method)(X_test))
    figures = {
        "loss": loss,
        "spent": (time.process_time() - start) / seconds,
        "to GP": loss / metric(y_test, getattr(gp, method)(X_test)),
        "to CatBoost": loss / metric(y_test, catboost),
    }
    if hasattr(search, "predict_interval"):
        low, high = search.predict_interval(X_test).T
        figures["cover"] = np.mean((low <= y_test) & (y_test <= high))
    print(f"{table.source}, seed {seed}: {pd.Series(figures).round(3).to_dict()}", flush=True)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suite", choices=[*SUITES, "big"])
    parser.add_argument("--share", type=float, default=1.0, help="of the budget")
    parser.add_argument("--own-boosters", action="store_true", help="without LightGBM, XGBoost and CatBoost")
    parser.add_argument("--tables", nargs="+", help="default: all of the suite")
    parser.add_argument("--seeds", type=int, default=1, help="their number, from seed 0")
    arguments = parser.parse_args()
    suite, seconds = (BIG, None) if arguments.suite == "big" else (SUITES[arguments.suite], small_budget())
    time.time = time.monotonic = time.process_time  # Other programs then take nothing from the budget.
    with warnings.catch_warnings(action="ignore"):
        cases = itertools.product(arguments.tables or suite, range(arguments.seeds))
        runs = pd.DataFrame({case: measure(suite[case[0]], case[1], seconds, arguments) for case in cases}).T
    ratios, losses = ["to GP", "to CatBoost"], runs.pop("loss")
    if arguments.suite == "twelve":
        ratios.append("to AutoGluon")
        runs["to AutoGluon"] = losses / [np.nan if seed else AUTOGLUON[name] for name, seed in runs.index]
    runs[ratios] = np.log(runs[ratios])
    figures = runs.groupby(level=0, sort=False).mean()
    figures.loc["mean"] = figures.mean()
    figures[ratios] = np.exp(figures[ratios])
    print(figures.round(3))


if __name__ == "__main__":
    main()
