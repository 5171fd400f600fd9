r"""
From features to kernels
========================

A linear model on features :math:`\phi` is a Gaussian process with the kernel
:math:`k(a, b) = \phi(a)^\top \phi(b)`. As the features grow in number, that sum becomes an integral, and the
model no longer depends on where they sit.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.gaussian_process.kernels import RBF, DotProduct

from skbayes import FeatureGPRegressor
from skbayes.features import GaussianFeatures, ReLUFeatures
from skbayes.kernels import IntegratedWiener

rng = np.random.default_rng(0)
X = np.array([0, 0.08, 0.15, 0.22, 0.3, 0.36, 0.72, 0.8, 0.9, 1])[:, None]
y = np.sin(8 * X[:, 0]) + 0.1 * rng.normal(size=len(X))
grid = np.linspace(0, 1, 300)[:, None]
fixed = {"noise_variance": 0.01, "mean": 0.0, "optimizer": None}


def compare(feature_maps, kernel, variance):
    """Plot the posterior under each set of features, over the one under the kernel."""
    limit = FeatureGPRegressor(variance * kernel, **fixed).fit(X, y)
    _, axes = plt.subplots(1, len(feature_maps), figsize=(10, 3.2), sharey=True, layout="constrained")
    for ax, (count, features) in zip(axes, feature_maps.items(), strict=True):
        model = FeatureGPRegressor(variance * DotProduct(0.0, "fixed"), features=features, **fixed).fit(X, y)
        ax.fill_between(grid[:, 0], *model.predict_interval(grid, include_noise=False).T, alpha=0.25, lw=0)
        ax.plot(grid, model.predict(grid), lw=2, label="features")
        ax.plot(grid, limit.predict(grid), "k--", lw=1, label="kernel")
        ax.plot(grid, limit.predict_interval(grid, include_noise=False), "k:", lw=1)
        ax.plot(X, y, "k.")
        gap = abs(model.predict(grid) - limit.predict(grid)).max()
        ax.set(title=f"{count} features: off by {gap:.1g}", xlabel="x")
    axes[0].legend()


# %%
# Bumps become the RBF kernel
# ---------------------------
# Gaussian bumps of width :math:`w`, spread evenly, tend to the RBF kernel with the length scale
# :math:`\sqrt 2 w`. The bands hold 95% of the posterior.

bumps = {n: GaussianFeatures(centers=np.linspace(-0.3, 1.3, n)[:, None], width=0.08) for n in (7, 12, 30)}
compare(bumps, RBF(0.08 * np.sqrt(2)), variance=1.0)

# %%
# Hinges become the integrated Wiener process
# -------------------------------------------
# Hinges ``max(0, x - knot)`` give piecewise-linear functions. In the limit the slope is a Brownian motion,
# and the posterior mean is a cubic spline.

hinges = {n: ReLUFeatures(n, include_linear=False) for n in (4, 10, 100)}
compare(hinges, IntegratedWiener(), variance=400.0)
plt.show()
