"""
Bayesian optimisation, step by step
===================================

An optimiser is a bandit whose arms are settings, with a Gaussian process over their results. Here it looks
for the bandwidth at which a kernel density describes the sepals of Fisher's irises best.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_iris
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KernelDensity

from skbayes import BayesianOptimizer, Real, plot

sepals = load_iris().data[:, :2]


def log_likelihood(params):
    folds = KFold(5, shuffle=True, random_state=0)
    return cross_val_score(KernelDensity(**params), sepals, cv=folds).sum() / len(sepals)


# %%
# Each trial goes where the upper bound is highest. Where that bound falls under the best lower bound, the
# region is ruled out.

optimizer = BayesianOptimizer({"bandwidth": Real(0.05, 5, "log-uniform")}, "maximize", random_state=0)
_, axes = plt.subplots(2, 1, figsize=(8, 8), layout="constrained")
for ax, n_trials in zip(axes, [4, 8], strict=True):
    while len(optimizer.history_) < n_trials:
        params = optimizer.ask()
        optimizer.tell(params, log_likelihood(params))
    plot.plot_surrogate(optimizer, ax=ax)
plt.show()

# %%
print(f"bandwidth {optimizer.best_params_['bandwidth']:.2f}, {optimizer.share_in_play_:.0%} still in play")
