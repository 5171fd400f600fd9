"""
Regression is Gaussian algebra
==============================

A line through the diabetes data, learned a few patients at a time with :class:`~skbayes.Gaussian`
alone: ``observe`` updates the weights, and ``A @ weights`` predicts.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_diabetes

from skbayes import BayesianLinearRegressor, Gaussian

data = load_diabetes(scaled=False, as_frame=True)
bmi, y = data.data["bmi"].to_numpy(), data.target.to_numpy()


def design(bmi):
    return np.column_stack([np.ones_like(bmi), bmi - 25])


prior = Gaussian(mean=[150, 0], cov=[100**2, 15**2])  # the level at a BMI of 25, and the slope
noise, grid = 62**2, np.linspace(17, 43, 50)

fig, axes = plt.subplots(1, 3, figsize=(10, 3.5), sharey=True, layout="constrained")
weights = prior
for ax, (start, stop) in zip(axes, [(0, 2), (2, 20), (20, len(y))], strict=True):
    weights = weights.observe(design(bmi[start:stop]), y[start:stop], noise)
    line = design(grid) @ weights
    ax.fill_between(grid, line.mean - 2 * line.std, line.mean + 2 * line.std, alpha=0.2, lw=0)
    ax.plot(grid, line.sample(8, random_state=0).T, color="C0", linewidth=0.7)
    ax.plot(bmi[:stop], y[:stop], "k.", markersize=4)
    ax.set(title=f"{stop} patients", xlabel="body mass index", ylim=(-50, 420))
axes[0].set_ylabel("progression after a year")
plt.show()

# %%
# The regressor gives the same posterior from the same prior.
model = BayesianLinearRegressor(prior, noise_variance=noise, fit_intercept=False).fit(design(bmi), y)
print(weights.mean, model.coef_)

# %%
# With all ten columns, ``prior="ard"`` finds the prior and the noise by itself, and prunes columns.
BayesianLinearRegressor("ard").fit(data.data, y).summary()
