"""
A kernel for trend and season
=============================

Kernels add and multiply, so what you know about a series can be written as a formula. This one is simulated,
so that the forecast can be held against the truth: twelve years of monthly sales, with a bending trend and a
yearly pattern that slowly grows.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.gaussian_process.kernels import RBF, ExpSineSquared

from skbayes import FeatureGPRegressor
from skbayes.kernels import IntegratedWiener
from skbayes.plot import plot_posterior

rng = np.random.default_rng(0)
age = np.arange(15 * 12) / 12
trend = 5000 + 220 * age + 350 * np.sin(age / 2.5)
season = (300 + 15 * age) * (np.sin(2 * np.pi * age) + 0.5 * np.cos(4 * np.pi * age))
X = pd.DataFrame({"year": 2010 + age})
y = pd.Series(trend + season + 80 * rng.normal(size=len(age)), name="sales")
past = age < 12

# %%
# The integrated Wiener process is a trend that keeps its latest slope. A periodic kernel times a slow RBF is
# a season whose shape may drift. The period is in the units of the data; all else is learned.

kernel = IntegratedWiener() + 1.0 * ExpSineSquared(periodicity=1.0, periodicity_bounds="fixed") * RBF(20.0)
composed = FeatureGPRegressor(kernel, random_state=0).fit(X[past], y[past])
print(composed.kernel_)

# %%
# The default kernel fits the past, but knows nothing of seasons and returns to the mean. The evidence, which
# sees only the past, already prefers the composed kernel.

default = FeatureGPRegressor(random_state=0).fit(X[past], y[past])
_, axes = plt.subplots(2, figsize=(9, 7), sharex=True, sharey=True, layout="constrained")
for ax, name, model in zip(axes, ("Default kernel", "Trend + season"), (default, composed), strict=True):
    plot_posterior(model, X[past], y[past], limits=(2010, 2025), n_draws=0, ax=ax)
    ax.plot(X[~past], y[~past], "x", color="#D55E00", ms=4)
    ax.set_title(f"{name}: log evidence {model.log_marginal_likelihood_value_:.0f} (crosses are held out)")
plt.show()
