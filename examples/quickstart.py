"""
Quickstart
==========

Tune one pipeline over one grid with ``GridSearchCV``, then with ``BayesSearchCV`` in its place.
"""

import time

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from skbayes import BayesSearchCV

X, y = load_breast_cancer(return_X_y=True)
model = make_pipeline(StandardScaler(), SVC())
grid = {
    "svc__C": np.logspace(-1, 3, 9),
    "svc__gamma": np.logspace(-4, 0, 9),
    "svc__class_weight": [None, "balanced"],
}

print(f"{'':14}{'score':>8}{'fits':>7}{'seconds':>9}")
for search in [GridSearchCV(model, grid), BayesSearchCV(model, grid, random_state=0)]:
    start = time.perf_counter()
    search.fit(X, y)
    seconds = time.perf_counter() - start
    fits = sum(np.isfinite(search.cv_results_[f"split{k}_test_score"]).sum() for k in range(search.n_splits_))
    print(f"{type(search).__name__:14}{search.best_score_:8.4f}{fits:7}{seconds:9.1f}")

print()
print(search.summary())
