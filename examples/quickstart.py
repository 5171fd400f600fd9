"""
Quickstart
==========

Give ``BayesSearchCV`` a model and a raw table, and see what tuning gains over the model's defaults.
"""

import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

from skbayes import BayesSearchCV

# A made-up table of customers, with text and gaps, and whether each of them left. A DataFrame works too.
rng = np.random.default_rng(0)
n_customers = 3000
plan = rng.choice(["basic", "plus", "family"], n_customers)
months = rng.integers(1, 72, n_customers)
bill = rng.lognormal(3.5, 0.5, n_customers)
complaints = rng.poisson(0.7, n_customers)
risk = 0.9 * complaints - 0.04 * months + 0.03 * bill * (plan == "basic") - 0.5
y = np.where(rng.logistic(size=n_customers) < risk, "left", "stayed")
bill[rng.random(n_customers) < 0.1] = np.nan
X = np.array([plan, months, bill, complaints], dtype=object).T
X_train, X_test, y_train, y_test = train_test_split(X, y, train_size=800, random_state=0)

encoder = make_column_transformer((OrdinalEncoder(), [0]), remainder="passthrough")
model = make_pipeline(encoder, HistGradientBoostingClassifier())
search = BayesSearchCV(model, scoring="roc_auc", n_iter=12, random_state=0).fit(X_train, y_train)
print(search.summary())

untuned = search.scorer_(model.fit(X_train, y_train), X_test, y_test)
print(
    f"\nROC AUC on new customers: {untuned:.3f} with the defaults, {search.score(X_test, y_test):.3f} tuned"
)
