"""
Hinges or bumps: let the evidence choose
========================================

One data set under two sets of features. Each set is a prior over functions: hinges give slopes that
wander and carry on past the data, and bumps give waves that return to the mean. The evidence, which
is the probability that a model gave to the data before seeing them, chooses without a test set.
"""

# %%
# The data are a noisy wave with a gap, so the right answer is known.
import matplotlib.pyplot as plt
import numpy as np

from skbayes import BayesianLinearRegressor
from skbayes.features import GaussianFeatures, ReLUFeatures

rng = np.random.default_rng(0)
X = np.r_[rng.uniform(0, 5, 30), rng.uniform(7.5, 12, 30)][:, None]
y = np.sin(1.5 * X[:, 0]) + 0.2 * rng.normal(size=len(X))
grid = np.linspace(-1, 13, 300)[:, None]

# %%
# Priors and posteriors
# ---------------------
# The features are scaled so that many of them approach a kernel. ``standardize=False`` keeps that scaling.
maps = {"ReLU features": ReLUFeatures(50), "Gaussian features": GaussianFeatures(50, width=1.0)}
fig, axes = plt.subplots(2, 2, figsize=(10, 6), sharex=True, sharey="row", layout="constrained")
evidence = {}
for (name, features), (top, bottom) in zip(maps.items(), axes.T, strict=True):
    model = BayesianLinearRegressor(standardize=False)
    on_grid = features.fit(X).transform(grid)
    top.plot(grid, model.sample_prior(on_grid, 6, random_state=0), linewidth=1)
    top.set_title(f"{name}: prior draws")

    model.fit(features.transform(X), y)
    evidence[name] = model.log_marginal_likelihood_value_
    for include_noise, label in (True, "95% of new points"), (False, "95% for the function"):
        band = model.predict_interval(on_grid, include_noise=include_noise)
        bottom.fill_between(
            grid[:, 0], *band.T, color="C0", alpha=0.3 - 0.15 * include_noise, lw=0, label=label
        )
    bottom.plot(grid, model.predict(on_grid), label="mean")
    bottom.plot(grid, np.sin(1.5 * grid), "k:", label="truth")
    bottom.plot(X, y, "k.")
    bottom.set(title=f"Posterior, log evidence {evidence[name]:.1f}", xlabel="x", ylim=(-3, 3))
axes[1, 1].legend(ncols=2, loc="lower center", frameon=False)

# %%
# The evidence also chooses the width
# -----------------------------------
# Narrow bumps spread their probability over too many functions, and wide ones need huge weights.
widths = np.linspace(0.15, 3, 30)
scores = [
    BayesianLinearRegressor(standardize=False)
    .fit(GaussianFeatures(100, width=width).fit_transform(X), y)
    .log_marginal_likelihood_value_
    for width in widths
]
fig, ax = plt.subplots(figsize=(6, 3.5), layout="constrained")
ax.plot(widths, scores, label="Gaussian features")
ax.axhline(evidence["ReLU features"], color="C1", label="ReLU features")
ax.set(xlabel="width of the bumps", ylabel="log evidence")
ax.legend(frameon=False)
print(
    f"The evidence prefers {max(evidence, key=evidence.get)}, at a width of {widths[np.argmax(scores)]:.2f}."
)
plt.show()
