"""
Signals and images
==================

A dense network must learn a shape anew at every position. With ``input_shape``, the first layers slide the
same filters along a signal, or over an image. Here each signal hides a bump, a dip or a wiggle somewhere in
its noise.
"""

import matplotlib.pyplot as plt
import numpy as np

from skbayes import FeatureGPClassifier
from skbayes.features import NeuralFeatures

rng = np.random.default_rng(0)
y = rng.choice(["bump", "dip", "wiggle"], 800)
offsets = (np.arange(64) - rng.uniform(6, 58, (800, 1))) / 2
bumps = np.exp(-(offsets**2) / 2)
X = np.select([y[:, None] == "bump", y[:, None] == "dip"], [bumps, -bumps], 1.5 * offsets * bumps)
X += 0.25 * rng.normal(size=X.shape)

for name, shape in {"dense": None, "convolution": (64,)}.items():
    model = FeatureGPClassifier(features=NeuralFeatures(input_shape=shape), random_state=0)
    print(f"{name}: {model.fit(X[:300], y[:300]).score(X[300:], y[300:]):.0%} of new signals are right")

_, axes = plt.subplots(2, 3, figsize=(10, 4), sharex=True, sharey=True, layout="constrained")
for ax, signal, label, chances in zip(axes.flat, X[-6:], y[-6:], model.predict_proba(X[-6:]), strict=True):
    ax.plot(signal)
    ax.set_title(f"{label}: {chances.max():.0%} {model.classes_[chances.argmax()]}")
plt.show()

# %%
# Images work alike, with ``input_shape=(height, width)`` or ``(height, width, channels)``.
