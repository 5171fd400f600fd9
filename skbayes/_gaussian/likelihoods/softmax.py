"""Classes without an order, whose probabilities are the softmax of independent latent scores.

Two classes need only one score, the log odds of the second; the softmax is then the logistic function.

The mean of a softmax under a Gaussian has no closed form. Each difference of two scores is therefore shrunk
by ``moderation``, which is MacKay's (1992) approximation for two classes and that of Lu, Ie and Sha (2020)
for more. The latter is too cautious by a few points, so it serves only the fit: predictions use draws.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_softmax, ndtri, softmax
from scipy.stats import qmc

from skbayes._gaussian.likelihoods.base import Latent, PseudoObservations
from skbayes._gaussian.likelihoods.classes import ClassLikelihood, matching
from skbayes._utils.blocks import row_blocks
from skbayes._utils.typing import Array

N_DRAWS = 512  # the quasi-random draws over which three or more classes are predicted


def moderation(variance: Array) -> Array:
    """Return the factor k for which the mean of ``sigmoid(f)`` is close to ``sigmoid(k * mean of f)``."""
    return (1 + np.pi / 8 * variance) ** -0.5


@dataclass(frozen=True, eq=False)
class Softmax(ClassLikelihood):
    """The score of a class is its f plus the log of its share (Prentice and Pyke 1979)."""

    prior_variance: float = np.inf  # of f at a typical row
    temperature: float = 1.0  # by which predictions divide the scores
    n_draws: int = N_DRAWS  # over which a probability is averaged

    @property
    def shape(self) -> tuple[int, ...]:
        return () if len(self.shares) == 2 else (len(self.shares),)

    @property
    def step(self) -> float:  # type: ignore[override]
        """With a score for each class, both sides of a contest make the whole correction: go less far."""
        return 0.6 if self.shape else ClassLikelihood.step

    def describe(self) -> str:
        return "softmax" if self.shape else "logistic"

    def _per_class(self, values: Array) -> Array:
        """Return a last axis for the classes; the first of two gets zeros."""
        return values if self.shape else np.stack([np.zeros_like(values), values], axis=-1)

    def log_prob(self, y: Array, f: Array, noise: Any = 0.0) -> Array:
        logs = log_softmax(self._per_class(f) + np.log(self.shares), axis=-1)
        return np.take_along_axis(logs, y[..., None], axis=-1)[..., 0]

    def _leads(self, y: Array, belief: Latent) -> tuple[Array, Array]:
        """Return by how much each class leads the label after moderation, and the moderation itself."""
        mean, variance = self._per_class(belief.mean) + np.log(self.shares), self._per_class(belief.variance)
        own = np.arange(len(y)), y
        factors = moderation(variance + variance[own][:, None])
        return factors * (mean - mean[own][:, None]), factors

    def log_predictive(self, y: Array, belief: Latent) -> Array:
        return log_softmax(self._leads(y, belief)[0], axis=1)[np.arange(len(y)), y]

    def pseudo_observations(self, y: Array, latent: Latent) -> PseudoObservations:
        leads, factors = self._leads(y, latent)
        own, chances = (np.arange(len(y)), y), softmax(leads, axis=1)
        factors[own] = 0  # a label does not lead itself, whatever its score
        slope, curvature = -factors * chances, factors**2 * chances * (1 - chances)
        slope[own] = -slope.sum(axis=1)
        curvature[own] = (factors**2 * chances).sum(axis=1) - slope[own] ** 2
        if not self.shape:
            return matching(latent, slope[:, 1], curvature[:, 1])
        # Labels say nothing of the sum of the scores, which would take many sweeps to return to 0.
        drift = (latent.mean + latent.variance * slope).mean(axis=1, keepdims=True)
        return matching(latent._replace(mean=latent.mean - drift), slope, curvature)

    def for_predictions(self, y: Array, belief: Latent, weights: Array, prior_variance: float) -> Self:
        return replace(self, prior_variance=prior_variance)

    def _tempered(self, belief: Latent, log_weights: Any) -> tuple[Array, Array]:
        """Return the mean and the standard deviation of each class's score."""
        mean = (self._per_class(belief.mean) + np.log(self.shares)) / self.temperature + log_weights
        return mean, np.sqrt(self._per_class(belief.variance)) / self.temperature

    def log_probabilities(self, belief: Latent, log_weights: Any = 0.0) -> Array:
        mean, std = self._tempered(belief, log_weights)
        if not self.shape:
            return log_softmax(mean * moderation(std[:, 1:] ** 2), axis=1)
        if not std.any():
            return log_softmax(mean, axis=1)
        # A label informs the difference of two scores, but each score gets a site of its own. The difference
        # then has the noise of both sites, so the precision that the labels added is doubled.
        std = std / np.sqrt(2 - np.minimum(belief.variance / self.prior_variance, 1))
        chances = _over_draws(mean, std, lambda chances: chances.mean(axis=2), self.n_draws)
        return np.log(np.maximum(chances, np.finfo(float).tiny))

    def probability_quantiles(self, belief: Latent, levels: Array, log_weights: Any = 0.0) -> Array:
        mean, std = self._tempered(belief, log_weights)
        if not self.shape:
            return expit((mean - mean[:, ::-1])[..., None] + std[:, 1:, None] * ndtri(levels))
        # The precision is not doubled here: the extra width stands in for the uncertainty of the kernel.
        return _over_draws(mean, std, lambda chances: np.moveaxis(np.quantile(chances, levels, 2), 0, -1))

    def calibrated(self, y: Array, belief: Latent, weights: Array) -> Self:
        """Fit a temperature of at least 1 (Guo et al. 2017).

        A few rows may hold no confident error by chance, so each label is doubted a little (Platt 1999).
        """
        n_classes, doubt = len(self.shares), 1 / (weights.sum() + 2)
        targets = np.where(y[:, None] == np.arange(n_classes), 1 - doubt, doubt / (n_classes - 1))

        def loss(log_temperature: float) -> float:
            logs = replace(self, temperature=np.exp(log_temperature)).log_probabilities(belief)
            return -float(weights @ (targets * logs).sum(axis=1))

        return replace(self, temperature=float(np.exp(minimize_scalar(loss, bounds=(0, 5)).x)))


@lru_cache(maxsize=8)
def _normal_draws(n_classes: int, n_draws: int) -> Array:
    return ndtri(qmc.Sobol(n_classes, scramble=False).random(n_draws).T + 0.5 / n_draws)


def _over_draws(
    mean: Array, std: Array, summarize: Callable[[Array], Array], n_draws: int = N_DRAWS
) -> Array:
    """Return a summary of quasi-random draws of the probabilities, which come as (n, n_classes, n_draws)."""
    normal = _normal_draws(mean.shape[1], n_draws)
    # The draws are dealt to the classes by rank, so that the result does not depend on the classes' order.
    ranks = np.argsort(np.argsort(-mean, axis=1), axis=1)
    blocks = row_blocks(len(mean), normal.size)
    draws = (mean[rows, :, None] + std[rows, :, None] * normal[ranks[rows]] for rows in blocks)
    return np.concatenate([summarize(softmax(scores, axis=1)) for scores in draws])
