"""
skbayes at a glance
===================

A Gaussian process on dates and raw units with no settings, and a search that drops weak candidates early.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.svm import SVC

from skbayes import BayesSearchCV, FeatureGPRegressor, Real, plot

rng = np.random.default_rng(0)
days = np.concatenate([rng.uniform(0, 150, 45), rng.uniform(220, 365, 45)])
X = pd.DataFrame({"date": pd.Timestamp("2025-01-01") + pd.to_timedelta(days, unit="D")})
sales = pd.Series(5000 + 900 * np.sin(days / 28) + 4 * days + rng.normal(0, 200, 90), name="simulated sales")
process = FeatureGPRegressor().fit(X, sales)

images, digits = load_digits(return_X_y=True)
space = {"C": Real(1e-3, 1e3, "log-uniform"), "gamma": Real(1e-7, 1e-1, "log-uniform")}
search = BayesSearchCV(SVC(), space, n_iter=30, random_state=0).fit(images[::3], digits[::3])

_, axes = plt.subplots(1, 2, figsize=(11, 3.6), layout="constrained")
plot.plot_posterior(process, X, sales, ax=axes[0]).set_title("FeatureGPRegressor")
plot.plot_progress(search, ax=axes[1]).set_title("BayesSearchCV")
plt.show()
