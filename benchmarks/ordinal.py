"""Compare FeatureGPClassifier's log loss on five ordered classes, with and without their order declared.

    python benchmarks/ordinal.py [--rows 150] [--seeds 10]

Each table has five columns, of which two are useless. In "shuffled" the declared order is wrong.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss

from skbayes import FeatureGPClassifier

EQUAL = [0.2, 0.4, 0.6, 0.8]


def linear(X: np.ndarray) -> np.ndarray:
    return X[:, :3] @ [1.0, -0.7, 0.4]


def curved(X: np.ndarray) -> np.ndarray:
    return 1.5 * np.sin(1.5 * X[:, 0]) + 0.7 * X[:, 1] * X[:, 2]


# The signal, the scale of its logistic noise, the quantiles of the cuts, and the share of random labels.
TABLES: dict[str, tuple[Callable[[np.ndarray], np.ndarray], float, list[float], float]] = {
    "linear": (linear, 0.3, EQUAL, 0),
    "curved": (curved, 0.3, EQUAL, 0),
    "noisy": (linear, 1.0, EQUAL, 0),
    "unequal": (linear, 0.3, [0.05, 0.15, 0.4, 0.9], 0),
    "mislabelled": (linear, 0.3, EQUAL, 0.05),
    "shuffled": (linear, 0.3, EQUAL, 0),
}


def table(name: str, n_rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and their classes, 0 to 4."""
    (signal, noise, cuts, wrong), rng = TABLES[name], np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 5))
    values = signal(X) + rng.logistic(scale=noise, size=n_rows)
    y = np.digitize(values, np.quantile(values, cuts))
    y = np.where(rng.random(n_rows) < wrong, rng.integers(5, size=n_rows), y)
    return X, np.array([2, 0, 4, 1, 3])[y] if name == "shuffled" else y


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=150)
    parser.add_argument("--seeds", type=int, default=10)
    args = parser.parse_args()
    n, runs = args.rows, []
    for name in TABLES:
        for seed in range(args.seeds):
            X, y = table(name, n + 2000, seed)
            plain, ordered = (
                FeatureGPClassifier().fit(X[:n], pd.Categorical(y[:n], ordered=flag))
                for flag in (False, True)
            )
            losses = [log_loss(y[n:], model.predict_proba(X[n:])) for model in (plain, ordered)]
            runs.append((name, *losses, losses[1] / losses[0], ordered.likelihood_.startswith("ordinal")))
    frame = pd.DataFrame(runs, columns=["table", "unordered", "ordered", "ratio", "order used"])
    print(frame.groupby("table", sort=False).mean().round(3))


if __name__ == "__main__":
    main()
