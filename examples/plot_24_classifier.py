"""
Classes, and how sure their probabilities are
=============================================

A probability of one half can mean that the classes overlap, or that the model has seen nothing like the row.
The interval around the probability tells the two apart.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_breast_cancer, make_moons
from sklearn.model_selection import train_test_split

from skbayes import FeatureGPClassifier
from skbayes.plot import plot_calibration, plot_relevance

X, y = make_moons(300, noise=0.3, random_state=0)
model = FeatureGPClassifier().fit(X, y)

across, up = np.meshgrid(np.linspace(-3, 4, 70), np.linspace(-2.5, 3, 55))
grid = np.column_stack([across.ravel(), up.ravel()])
lower, upper = model.predict_proba_interval(grid)[:, 1].T
maps = {
    "Probability of the dark class": (model.predict_proba(grid)[:, 1], "RdBu"),
    "Width of its 95% interval": (upper - lower, "Oranges"),
}
figure, axes = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
for ax, (title, (values, colors)) in zip(axes, maps.items(), strict=True):
    figure.colorbar(ax.contourf(across, up, values.reshape(up.shape), np.linspace(0, 1, 11), cmap=colors))
    ax.scatter(*X.T, c=y, cmap="binary", edgecolors="0.3", linewidths=0.5, s=12)
    ax.set_title(title)

# %%
# On a real table, the summary names the columns that matter and the labels that look like errors. These are
# the Wisconsin breast cancer data of Wolberg, Street and Mangasarian, as scikit-learn ships them.

cancer = load_breast_cancer(as_frame=True)
diagnosis = cancer.target_names[cancer.target]
X, X_test, y, y_test = train_test_split(cancer.data, diagnosis, test_size=0.4, random_state=0)
model = FeatureGPClassifier().fit(X, y)
print(model.summary())

_, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
plot_relevance(model, max_shown=10, ax=left)
plot_calibration(model, X_test, y_test, ax=right).set_title("Calibration on the test rows")
plt.show()
