"""How the default models scale, and how fast they serve.

    python benchmarks/big_tables.py rows 100000|1000000
    python benchmarks/big_tables.py classes|serving

``rows`` fits flights that were drawn with replacement, with noise on their numbers. Run one size a process,
since the peak of memory is that of the process. ``classes`` fits blobs. ``serving`` times a classifier on
4,000 rows beside CatBoost: the probabilities of a frame of one row, and 1,000 explanations.
"""

from __future__ import annotations

import argparse
import resource
import statistics
import time
import timeit
from collections.abc import Callable
from typing import Any

# NumPy loads before ``tables`` asks for one thread, so the environment decides how many there are.
import numpy as np
from catboost import CatBoostClassifier, Pool
from sklearn.datasets import make_blobs
from tables import TABLES, for_catboost, raw_split

from skbayes import FeatureGPClassifier, FeatureGPRegressor


def seconds(work: Callable[..., Any], *args: Any, repeats: int = 1) -> float:
    return statistics.median(timeit.repeat(lambda: work(*args), number=1, repeat=repeats))


def rows(n_rows: int) -> None:
    X, _, y, _ = raw_split(TABLES["big-regression"]["delays"], 0, 10**6)
    rng = np.random.default_rng(0)
    drawn = rng.integers(len(y), size=n_rows)
    X, y = X.iloc[drawn].reset_index(drop=True), y[drawn] + rng.normal(size=n_rows)
    X[["dep_delay", "distance"]] += rng.normal(size=(n_rows, 2))
    start = time.process_time()
    wall = seconds((model := FeatureGPRegressor(random_state=0)).fit, X, y)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    cpu = time.process_time() - start
    print(f"{n_rows:,} rows: {wall:.0f} s, {cpu:.0f} CPU s, {peak:.2f} GB, solver {model.solver_}")


def classes() -> None:
    for n_classes in 5, 20, 80, 200:
        X, y = make_blobs(6000, 8, centers=n_classes, cluster_std=4, random_state=0)
        print(
            f"{n_classes} classes: {seconds(FeatureGPClassifier(random_state=0).fit, X, y):.0f} s", flush=True
        )


def serving() -> None:
    tables = TABLES["classification"] | TABLES["big-classification"]
    for name in "churn", "crashes", "citations", "storms":
        X, X_test, y, _ = raw_split(tables[name], 0, 4000)
        coded, coded_test, options = for_catboost(X, X_test)
        ours, theirs = (
            FeatureGPClassifier(random_state=0).fit(X, y),
            CatBoostClassifier(**options).fit(coded, y),
        )
        pool = Pool(coded_test[:1000], cat_features=options["cat_features"])
        one = [
            1e3 * seconds(m.predict_proba, f[:1], repeats=300)
            for m, f in ((ours, X_test), (theirs, coded_test))
        ]
        shap = seconds(lambda: theirs.get_feature_importance(pool, type="ShapValues", thread_count=1))  # noqa: B023
        many = seconds(ours.explain, X_test[:1000])
        print(
            f"{name}: one row {one[0]:.2f} ms ({one[1]:.2f}); explanations {many:.1f} s ({shap:.1f})",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("task", choices=["rows", "classes", "serving"])
    parser.add_argument("n_rows", type=int, nargs="?", default=100_000)
    args = parser.parse_args()
    {"rows": lambda: rows(args.n_rows), "classes": classes, "serving": serving}[args.task]()
