"""
Learned features
================

Fixed features must cover the whole input space. A network can place them where the function needs them, and a
Bayesian last layer on top gives the error bars. Here the function is a ridge with a sharp step, along a
direction that mixes all eight columns.
"""

import matplotlib.pyplot as plt
import numpy as np

from skbayes import FeatureGPRegressor
from skbayes.features import GaussianFeatures, NeuralFeatures
from skbayes.plot import plot_calibration

rng = np.random.default_rng(0)
X = rng.uniform(-1, 1, (3000, 8))
along = X @ np.resize([0.6, -0.6], 8)
y = np.tanh(8 * along) + np.sin(3 * along) + 0.15 * rng.normal(size=len(X))
train, test = slice(1000), slice(1000, None)

models = {
    "200 fixed bumps": FeatureGPRegressor(features=GaussianFeatures(200), random_state=0),
    "default kernel": FeatureGPRegressor(random_state=0),
    "learned features": FeatureGPRegressor(features=NeuralFeatures(), random_state=0),
}
_, axes = plt.subplots(1, 3, figsize=(10, 3.3), sharey=True, layout="constrained")
for ax, (name, model) in zip(axes, models.items(), strict=True):
    model.fit(X[train], y[train])
    ax.plot(along[test], y[test], ".", color="0.8", ms=3, label="test rows")
    ax.plot(along[test], model.predict(X[test]), ".", ms=2, label="predicted")
    ax.set(title=f"{name}: R² {model.score(X[test], y[test]):.3f}", xlabel="position along the ridge")
axes[0].legend(markerscale=3)

# %%
# No model was told the direction. The network's features have found it: each is mostly a function of the
# position along the ridge.
#
# A network fits its training rows too well to judge its own error by them. The regressor measures the noise
# on rows that back-propagation never saw, so the intervals hold on new data.

neural = models["learned features"]
features = neural.features_.transform(X[test])
_, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
left.plot(along[test], features[:, features.std(axis=0).argsort()[-5:]], ".", ms=2)
left.set(title="The five strongest features", xlabel="position along the ridge")
plot_calibration(neural, X[test], y[test], ax=right).set_title("Calibration on the test rows")
plt.show()
