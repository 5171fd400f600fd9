"""Time FeatureGPClassifier on a large synthetic table, beside gradient boosting and the true probabilities.

    python benchmarks/classifier.py [--rows 100000] [--classes 2]
    python benchmarks/classifier.py --ordered [--rows 150]

The table has eight numbers, of which three are useless, and a category of 20 levels. With --ordered, small
tables with five ordered classes are fitted with and without that order; in "shuffled" it is wrong.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss

from skbayes import FeatureGPClassifier


def table(n_rows: int, n_classes: int, seed: int) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Return the rows, their labels and the true probabilities."""
    rng = np.random.default_rng(seed)
    X, shop = rng.normal(size=(n_rows, 8)), rng.integers(20, size=n_rows)
    terms = [np.sin(2 * X[:, 0]), np.tanh(X[:, 1] * X[:, 2]), X[:, 3] > 0.5, X[:, 4], np.cos(3.0 * shop)]
    scores = np.column_stack(terms) @ np.random.default_rng(1).normal(size=(len(terms), n_classes))
    frame = pd.DataFrame(X, columns=list("abcdefgh")).assign(shop=pd.Categorical(shop))
    return frame, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1), softmax(scores, axis=1)


EQUAL = [0.2, 0.4, 0.6, 0.8]


def linear(X: np.ndarray) -> np.ndarray:
    return X[:, :3] @ [1.0, -0.7, 0.4]


def curved(X: np.ndarray) -> np.ndarray:
    return 1.5 * np.sin(1.5 * X[:, 0]) + 0.7 * X[:, 1] * X[:, 2]


# The signal, the scale of its logistic noise, the quantiles of the cuts, and the share of random labels.
ORDERED: dict[str, tuple[Callable[[np.ndarray], np.ndarray], float, list[float], float]] = {
    "linear": (linear, 0.3, EQUAL, 0),
    "curved": (curved, 0.3, EQUAL, 0),
    "noisy": (linear, 1.0, EQUAL, 0),
    "unequal": (linear, 0.3, [0.05, 0.15, 0.4, 0.9], 0),
    "mislabelled": (linear, 0.3, EQUAL, 0.05),
    "shuffled": (linear, 0.3, EQUAL, 0),
}


def ordered_table(name: str, n_rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and their classes, 0 to 4."""
    (signal, noise, cuts, wrong), rng = ORDERED[name], np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 5))
    values = signal(X) + rng.logistic(scale=noise, size=n_rows)
    y = np.digitize(values, np.quantile(values, cuts))
    y = np.where(rng.random(n_rows) < wrong, rng.integers(5, size=n_rows), y)
    return X, np.array([2, 0, 4, 1, 3])[y] if name == "shuffled" else y


def compare_orders(n: int) -> None:
    """Print the mean log losses on 2,000 new rows over ten seeds, after n rows."""
    runs = []
    for name in ORDERED:
        for seed in range(10):
            X, y = ordered_table(name, n + 2000, seed)
            plain, ordered = (
                FeatureGPClassifier().fit(X[:n], pd.Categorical(y[:n], ordered=flag))
                for flag in (False, True)
            )
            losses = [log_loss(y[n:], model.predict_proba(X[n:])) for model in (plain, ordered)]
            runs.append((name, *losses, losses[1] / losses[0], ordered.likelihood_.startswith("ordinal")))
    frame = pd.DataFrame(runs, columns=["table", "unordered", "ordered", "ratio", "order used"])
    print(frame.groupby("table", sort=False).mean().round(3))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int)
    parser.add_argument("--classes", type=int, default=2)
    parser.add_argument("--ordered", action="store_true")
    args = parser.parse_args()
    if args.ordered:
        return compare_orders(args.rows or 150)
    args.rows = args.rows or 100_000
    (X, y, _), (X_test, y_test, truth) = table(args.rows, args.classes, 0), table(10_000, args.classes, 2)
    print(f"{'truth':32} log loss {log_loss(y_test, truth):.4f}")
    for model in (HistGradientBoostingClassifier(random_state=0), FeatureGPClassifier(random_state=0)):
        start = time.process_time()
        loss = log_loss(y_test, model.fit(X, y).predict_proba(X_test))
        print(
            f"{type(model).__name__:32} log loss {loss:.4f} in {time.process_time() - start:.1f} CPU seconds"
        )
    ends = model.predict_proba_interval(X_test)
    coverage = np.mean((ends[..., 0] <= truth) & (truth <= ends[..., 1]))
    print(f"The 95% intervals hold {coverage:.1%} of the true probabilities.")


if __name__ == "__main__":
    main()
