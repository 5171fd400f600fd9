"""
Every plot
==========

Each function of :mod:`skbayes.plot` takes ``ax=`` and returns its axes, so plots go into any layout.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_diabetes, load_wine
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from skbayes import (
    BayesianLinearRegressor,
    BayesSearchCV,
    FeatureGPRegressor,
    Real,
    ThompsonBandit,
    minimize,
    plot,
    simulate_bandit,
)

# %%
# Regression
# ----------
# The progression of diabetes, from ten measurements in their raw units (Efron et al. 2004).

X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
X_train, X_test, y_train, y_test = train_test_split(X, y.rename("progression"), random_state=0)
process = FeatureGPRegressor(random_state=0).fit(X_train, y_train)

_, axes = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
plot.plot_prior(process, X_train, column="bmi", ax=axes[0])
plot.plot_posterior(process, X_train, y_train, column="bmi", ax=axes[1])

# %%
# Which columns matter, to the Gaussian process and to a linear model, and whether the intervals hold.

_, axes = plt.subplots(1, 3, figsize=(13, 4), layout="constrained")
plot.plot_relevance(process, ax=axes[0])
plot.plot_coefficients(BayesianLinearRegressor().fit(X_train, y_train), standardize=True, ax=axes[1])
plot.plot_calibration(process, X_test, y_test, ax=axes[2])

# %%
# Search
# ------
# A support vector machine on the wine data.

space = {
    "svc__C": Real(1e-2, 1e3, prior="log-uniform"),
    "svc__gamma": Real(1e-4, 1, prior="log-uniform"),
    "svc__class_weight": [None, "balanced"],
}
search = BayesSearchCV(make_pipeline(StandardScaler(), SVC()), space, n_iter=30, random_state=0)
search.fit(*load_wine(return_X_y=True))

_, axes = plt.subplots(2, 2, figsize=(11, 7.5), layout="constrained")
plot.plot_progress(search, ax=axes[0, 0])
plot.plot_importance(search, ax=axes[0, 1])
plot.plot_effect(search, "svc__gamma", ax=axes[1, 0])
plot.plot_effect(search, ["svc__C", "svc__gamma"], ax=axes[1, 1])

# %%
# With one parameter, the whole state of an optimiser fits in a picture.

result = minimize(lambda p: np.sin(p["x"]) + 0.05 * p["x"] ** 2, {"x": Real(-6, 6)}, n_iter=6, random_state=0)
plot.plot_surrogate(result)

# %%
# Bandit
# ------
# Three offers with known rates of conversion.

rates = {"no offer": 0.05, "$5 off": 0.09, "free shipping": 0.13}
simulation = simulate_bandit(ThompsonBandit(), rates, n_rounds=3000, batch_size=20, n_runs=10, random_state=0)

_, axes = plt.subplots(1, 3, figsize=(14, 3.8), layout="constrained")
plot.plot_arms(simulation.bandit, ax=axes[0])
plot.plot_traffic(simulation, ax=axes[1])
plot.plot_regret(simulation, ax=axes[2])
plt.show()
