"""
Forecast a trend and a season
=============================

``Trend() + Seasonal()`` needs nothing but dates and targets. This series is simulated, so that the forecast
can be held against the truth: twelve years of monthly sales with a bending trend, a yearly pattern that grows
with the level, and half a year that was never recorded.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skbayes import FeatureGPRegressor
from skbayes.kernels import Seasonal, Trend
from skbayes.plot import plot_components, plot_posterior

rng = np.random.default_rng(0)
X = pd.DataFrame({"month": pd.date_range("2010", "2024-12", freq="MS")})
age = np.arange(len(X)) / 12
trend = 2000 + 450 * age + 250 * np.sin(age / 2.5)
season = 1 + 0.12 * np.sin(2 * np.pi * age) + 0.2 * (X.month.dt.month == 12)
y = (trend * season * rng.lognormal(0, 0.025, len(X))).rename("sales")
future = X.month >= "2022"
past = ~future & ~X.month.between("2015-03", "2015-08")

# %%
# The fit finds the period, and that the season is a share of the level rather than a fixed amount.

model = FeatureGPRegressor(Trend() + Seasonal()).fit(X[past], y[past])
print("Period:", model.kernel_.k2.period)
print("Likelihood:", model.likelihood_)

# %%
# The default kernel fits the past too, but it knows nothing of seasons and returns to the mean.

default = FeatureGPRegressor(random_state=0).fit(X[past], y[past])
_, axes = plt.subplots(2, figsize=(9, 7), sharex=True, sharey=True, layout="constrained")
for ax, name, fitted in zip(axes, ("Default kernel", "Trend() + Seasonal()"), (default, model), strict=True):
    plot_posterior(fitted, X[past], y[past], limits=("2010", "2025"), n_draws=0, ax=ax)
    ax.plot(X[future], y[future], "x", color="#D55E00", ms=4)
    error = np.sqrt(np.mean((fitted.predict(X[future]) - y[future]) ** 2))
    ax.set_title(f"{name}: RMSE {error:.0f} on the crosses, which are held out")

# %%
# Each term of the kernel has a posterior of its own. They add up to the forecast, so the season grows with
# the level.

plot_components(model, X)
plt.show()
