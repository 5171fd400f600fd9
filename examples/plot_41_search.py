"""
A search that reports on itself
===============================

One search chooses between two models for the Wisconsin breast cancer data (Street, Wolberg and Mangasarian
1993), and tunes both. Candidates that fall behind on their first folds are stopped.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_breast_cancer
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from skbayes import BayesSearchCV, Integer, Real, plot, simplest_tied

X_train, X_test, y_train, y_test = train_test_split(*load_breast_cancer(return_X_y=True), random_state=0)
pipeline = Pipeline([("scale", StandardScaler()), ("select", SelectKBest()), ("model", LogisticRegression())])
columns = {"select__k": Integer(1, 30)}
space = [
    columns | {"model": [LogisticRegression(max_iter=1000)], "model__C": Real(1e-3, 1e2, "log-uniform")},
    columns | {"model": [KNeighborsClassifier()], "model__n_neighbors": Integer(1, 100, "log-uniform")},
]
search = BayesSearchCV(pipeline, space, scoring="roc_auc", random_state=0).fit(X_train, y_train)
search.summary()

# %%
_, axes = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
plot.plot_progress(search, ax=axes[0])
plot.plot_effect(search, "select__k", ax=axes[1])
plt.show()

# %%
# The simplest of the best
# ------------------------
# The folds cannot tell the leading candidates apart, so take the one with the fewest columns.

simple = BayesSearchCV(pipeline, space, scoring="roc_auc", refit=simplest_tied("select__k"), random_state=0)
for name, tuned in [("best", search), ("simplest tied", simple.fit(X_train, y_train))]:
    print(f"{name}: {tuned.best_params_['select__k']} columns, test AUC {tuned.score(X_test, y_test):.3f}")
