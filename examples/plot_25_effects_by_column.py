"""
Tell the effect of price from the trend
=======================================

``OnColumns`` gives each column a kernel of its own, and the fit shares the variation of y out among them.
In this simulated shop, prices rose while demand grew, so a plain plot of sales against price points upwards.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.gaussian_process.kernels import RBF

from skbayes import FeatureGPRegressor
from skbayes.kernels import OnColumns, Seasonal, Trend
from skbayes.plot import plot_components

rng = np.random.default_rng(0)
days = np.arange(200)
X = pd.DataFrame({"date": pd.date_range("2024-01-01", periods=200)})
X["price"] = 8 + days / 60 + rng.uniform(-1, 1, 200)
y = 300 + 0.6 * days + 25 * (X.date.dt.day_of_week >= 5) - 30 * np.tanh(X.price - 10) + rng.normal(0, 4, 200)
print(f"Correlation of price and sales: {X.price.corr(y):.2f}")

# %%
# With a term for time beside it, the term for price shows that customers leave at around 10.

kernel = OnColumns(Trend() + Seasonal(), "date") + OnColumns(1.0 * RBF(), "price")
model = FeatureGPRegressor(kernel).fit(X, y)
plot_components(model, X)
plt.show()
