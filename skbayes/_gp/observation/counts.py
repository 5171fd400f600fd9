"""Fit counts, and tell whether a target is better modelled as one."""

from __future__ import annotations

import numpy as np
from scipy import optimize

from skbayes._gaussian.likelihoods.base import Latent, Predictive
from skbayes._gaussian.likelihoods.poisson import MISTAKE_MARGIN, Poisson
from skbayes._gaussian.likelihoods.warp import Warp
from skbayes._gp.observation.examples import Examples
from skbayes._gp.observation.noise import NoiseModel
from skbayes._gp.observation.stage import Fit, Task
from skbayes._utils.typing import Array

SCHEDULE = (0, 3, 0)  # the evaluations of the evidence in each refit
LEAST_RATE = 0.02  # The first guess of a rate is at least this share of the mean count.
LOG_OVERDISPERSION_BOUNDS = (-12.0, 1.5)
MAX_TYPICAL_COUNT = 500  # Whole numbers whose lower quartile lies above this are not taken for counts.
# Whole numbers are counts unless that loses more log likelihood than the first, plus the second for each row.
COUNT_MARGIN, COUNT_MARGIN_PER_ROW = 3.0, 0.02
LEAST_LOG_DENSITY = -20.0  # A row that is less likely than this is taken for a mistake.


def _overdispersion(likelihood: Poisson, examples: Examples, belief: Latent) -> tuple[float, float]:
    """Return the likeliest noise on the scale of f, and the log likelihood of the counts under it."""

    def noise(log_overdispersion: float) -> float:
        return likelihood.warp.unit**2 * np.exp(log_overdispersion)

    def loss(log_overdispersion: float) -> float:
        densities = likelihood.log_densities(examples.y, belief._replace(noise=noise(log_overdispersion)))
        return -float(examples.weights @ np.logaddexp(densities[0], densities[1] - MISTAKE_MARGIN))

    best = optimize.minimize_scalar(loss, bounds=LOG_OVERDISPERSION_BOUNDS, options={"xatol": 0.02})
    return noise(best.x), -best.fun


def _first_guess(examples: Examples, means: Array) -> tuple[Poisson, Latent]:
    """Return the likelihood, and a belief under which the counts have these means."""
    typical = max(np.average(examples.y, weights=examples.counts), 0.5 / examples.counts.sum())
    likelihood = Poisson(Warp.log().anchored(float(typical)))
    return likelihood, Latent(likelihood.warp(np.maximum(means, LEAST_RATE * typical)), np.zeros(len(means)))


def are_counts(examples: Examples, rival: Predictive) -> bool:
    """Return whether counts with the rival's leave-one-out means explain the targets about as well."""
    if not Poisson().admits(examples.y) or np.quantile(examples.y, 0.25) > MAX_TYPICAL_COUNT:
        return False
    # A gross mistake must not decide for whichever tail is the heavier.
    densities = np.maximum(rival.log_density(examples.y), LEAST_LOG_DENSITY)
    to_beat, ordinary = examples.weights @ densities, examples.weights * (densities > LEAST_LOG_DENSITY)
    # Heavy tails under a logarithm inflate the rival's means, which must not be held against the counts.
    means = rival.mean()
    likelihood, belief = _first_guess(examples, means * (ordinary @ examples.y) / (ordinary @ means or 1))
    margin = COUNT_MARGIN + COUNT_MARGIN_PER_ROW * examples.weights.sum()
    return _overdispersion(likelihood, examples, belief)[1] > to_beat - margin


def fit_counts(task: Task, fit: Fit, means: Array) -> tuple[Fit, NoiseModel]:
    """Refit as counts, from a fit to transformed targets and its leave-one-out ``means`` of the counts."""
    likelihood, belief = _first_guess(task.examples, means)
    rows = task.examples.sample(len(fit.judged[0]))
    noise = _overdispersion(
        likelihood, task.examples.take(rows), Latent(belief.mean[rows], belief.variance[rows])
    )[0]
    for evaluations in SCHEDULE:
        pseudo = likelihood.pseudo_observations(task.examples.y, belief._replace(noise=noise))
        fit = task.warm(fit, likelihood, pseudo, evaluations)
        noise, belief = _overdispersion(likelihood, *fit.judged)[0], fit.belief
    if fit.is_rough:
        fit = fit.verified()
        noise = _overdispersion(likelihood, *fit.judged)[0]
    return fit, NoiseModel(float(np.log(noise / np.median(fit.judged[1].noise))))
