"""Class labels, whose probabilities are the softmax of latent scores.

Here the latent arrays have a column for each class, and the columns are independent. Two classes need only
one column, the log odds of the second; the first then scores 0 and the softmax is the logistic function.

The mean of a softmax under a Gaussian has no closed form. Each difference of two scores is therefore shrunk
by ``moderation``, which is MacKay's (1992) approximation for two classes and that of Lu, Ie and Sha (2020)
for more. The latter is too cautious by a few points, so it serves only the fit: predictions use draws.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy.special import expit, log_softmax, logsumexp, ndtri, softmax
from scipy.stats import qmc

from skbayes._gaussian.likelihoods.base import Latent, PseudoObservations
from skbayes._utils.blocks import row_blocks
from skbayes._utils.typing import Array

MIN_PRECISION = 1e-6  # A label that is all but certain, or all but impossible, still gets a finite variance.
N_DRAWS = 512  # the quasi-random draws over which three or more classes are predicted


def moderation(variance: Array) -> Array:
    """Return the factor k for which the mean of ``sigmoid(f)`` is close to ``sigmoid(k * mean of f)``."""
    return (1 + np.pi / 8 * variance) ** -0.5


def as_latent(scores: Array) -> Array:
    """Return the scores of the classes, (..., n_classes), as latent values with the same softmax."""
    if scores.shape[-1] == 2:
        return scores[..., 1:] - scores[..., :1]
    return scores - scores.mean(axis=-1, keepdims=True)


def _per_class(values: Array) -> Array:
    """Return a column for each class: two classes get a first column of zeros."""
    return np.pad(values, [(0, 0), (1, 0)]) if values.shape[1] == 1 else values


def _leads(latent: Latent, rows: Array, labels: Array) -> tuple[Array, Array]:
    """Return by how much each class leads the row's label after moderation, and the moderation itself."""
    mean, variance = _per_class(latent.mean[rows]), _per_class(latent.variance[rows])
    own = np.arange(len(rows)), labels
    factors = moderation(variance + variance[own][:, None])
    return factors * (mean - mean[own][:, None]), factors


def log_likelihood(counts: Array, latent: Latent) -> float:
    """Return the summed log probability of the labels, of which ``counts`` holds how many each row has."""
    rows, labels = np.nonzero(counts)
    return -float(counts[rows, labels] @ logsumexp(_leads(latent, rows, labels)[0], axis=1))


def pseudo_observations(counts: Array, cavity: Latent) -> PseudoObservations:
    """Return the Gaussian stand-in for all the labels of each row: a step of expectation propagation.

    ``cavity`` is the belief without one of the row's labels. If the log probability of a label has the slope
    g and the curvature -h in the cavity's mean, then an observation ``mean + g / h`` of variance
    ``1 / h - variance`` moves the belief just as the label does (Minka 2001).
    """
    rows, labels = np.nonzero(counts)
    leads, factors = _leads(cavity, rows, labels)
    own, chances = (np.arange(len(rows)), labels), softmax(leads, axis=1)
    factors[own] = 0  # a label does not lead itself, whatever its score
    slope, curvature = -factors * chances, factors**2 * chances * (1 - chances)
    slope[own] = -slope.sum(axis=1)
    curvature[own] = (factors**2 * chances).sum(axis=1) - slope[own] ** 2

    n_latent = cavity.mean.shape[1]
    slope, curvature = slope[:, -n_latent:], curvature[:, -n_latent:]
    weights = counts[rows, labels][:, None] / (1 - cavity.variance[rows] * curvature)
    starts = np.searchsorted(rows, np.arange(len(counts)))
    precision = np.add.reduceat(weights * np.maximum(curvature, MIN_PRECISION), starts)
    return PseudoObservations(
        cavity.mean + np.add.reduceat(weights * slope, starts) / precision, 1 / precision
    )


def _over_draws(latent: Latent, summarize: Callable[[Array], Array]) -> Array:
    """Return a summary of quasi-random draws of the scores, which it gets as (n, n_classes, N_DRAWS)."""
    normal = _normal_draws(latent.mean.shape[1])
    # The draws are dealt to the classes by rank, so that the result does not depend on the classes' order.
    ranks = np.argsort(np.argsort(-latent.mean, axis=1), axis=1)
    mean, std = latent.mean[..., None], np.sqrt(latent.variance)[..., None]
    blocks = row_blocks(len(mean), normal.size)
    return np.concatenate([summarize(mean[rows] + std[rows] * normal[ranks[rows]]) for rows in blocks])


@lru_cache(maxsize=4)
def _normal_draws(n_classes: int) -> Array:
    """Return standard normal draws, (n_classes, N_DRAWS), from the centres of Sobol's cells."""
    return ndtri(qmc.Sobol(n_classes, scramble=False).random(N_DRAWS).T + 0.5 / N_DRAWS)


def moderated_log_probabilities(latent: Latent) -> Array:
    """Return a quick stand-in for ``log_probabilities``, which shrinks each score by its own variance."""
    return log_softmax(_per_class(moderation(latent.variance) * latent.mean), axis=1)


def log_probabilities(latent: Latent) -> Array:
    """Return the log of each class's probability, averaged over the belief, (n, n_classes)."""
    if latent.mean.shape[1] == 1:
        return moderated_log_probabilities(latent)
    chances = _over_draws(latent, lambda scores: softmax(scores, axis=1).mean(axis=2))
    return np.log(np.maximum(chances, np.finfo(float).tiny))


def probability_quantiles(latent: Latent, levels: Array) -> Array:
    """Return the quantiles of each class's probability, (n, n_classes, len(levels))."""
    if latent.mean.shape[1] == 1:
        spreads = np.sqrt(latent.variance)[..., None] * ndtri(levels)
        return expit(np.hstack([-latent.mean, latent.mean])[..., None] + spreads)
    return _over_draws(
        latent, lambda scores: np.moveaxis(np.quantile(softmax(scores, axis=1), levels, axis=2), 0, -1)
    )
