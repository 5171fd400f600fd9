"""
Slopes and integrals
====================

A few noisy readings of a speed give the acceleration and the distance travelled, each with its uncertainty.
"""

import matplotlib.pyplot as plt
import numpy as np

from skbayes import FeatureGPRegressor
from skbayes.plot import plot_posterior

rng = np.random.default_rng(0)
seconds = np.sort(rng.uniform(0, 60, size=(30, 1)), axis=0)
speed = 20 + 8 * np.sin(seconds[:, 0] / 8) + 0.4 * rng.normal(size=30)
model = FeatureGPRegressor().fit(seconds, speed)

# %%
# The slope of the speed is the acceleration. It is least certain where readings are few.
grid = np.linspace(0, 60, 200)
slope, std = (values[:, 0] for values in model.predict_gradient(grid[:, None], return_std=True))

figure, (upper, lower) = plt.subplots(2, sharex=True, figsize=(7, 6), layout="constrained")
plot_posterior(model, seconds, speed, ax=upper).set(xlabel="", ylabel="speed (m/s)")
lower.fill_between(grid, slope - 1.96 * std, slope + 1.96 * std, alpha=0.3, label="95% interval")
lower.plot(grid, np.cos(grid / 8), "k--", label="truth")
lower.set(xlabel="time (s)", ylabel="acceleration (m/s²)")
lower.legend()
plt.show()

# %%
# The distance is the mean speed times the duration.
mean, std = model.integrate([(0, 60)], return_std=True)
print(f"{60 * mean:.0f} ± {60 * 1.96 * std:.0f} m; the truth is {1200 + 64 * (1 - np.cos(60 / 8)):.0f} m")

# %%
# A new reading updates the model without a full fit.
model.partial_fit([[70.0]], [20 + 8 * np.sin(70 / 8)])
print(
    f"The speed at 68 s is {model.predict([[68.0]])[0]:.1f} m/s; the truth is {20 + 8 * np.sin(68 / 8):.1f}"
)
