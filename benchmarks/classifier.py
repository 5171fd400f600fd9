"""Time FeatureGPClassifier on a large synthetic table, beside gradient boosting and the true probabilities.

    python benchmarks/classifier.py [--rows 100000] [--classes 2]

The table has eight numbers, of which three are useless, and a category of 20 levels.
"""

from __future__ import annotations

import argparse
import time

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--classes", type=int, default=2)
    args = parser.parse_args()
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
