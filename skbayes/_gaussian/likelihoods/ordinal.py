"""Ordered classes: the label says between which cut points f plus noise lies (Chu and Ghahramani 2005)."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import expit, log_softmax, ndtr, ndtri, softmax

from skbayes._gaussian.likelihoods.base import Latent, PseudoObservations
from skbayes._gaussian.likelihoods.classes import TYPICAL_VARIANCE, ClassLikelihood, matching
from skbayes._utils.blocks import BLAS_SIZED, row_blocks
from skbayes._utils.typing import Array

PRIOR_STDS = 1.0, 1.5, 0.5  # of the normal priors on the ``parameters``: noise, stray labels, and each gap
TYPICAL_STRAY_ODDS = 0.003
N_DRAWS = 32  # Quantiles are taken over so many draws of the parameters, each with so many values of f.


@dataclass(frozen=True, eq=False)
class Ordinal(ClassLikelihood):
    """The cumulative probit model, with stray labels that ignore f, since a normal's tails forgive nothing.

    Its ``parameters`` are the logs of factors on the noise's standard deviation, on the odds of a stray
    label, and on each gap between the cut points. At 0, a typical f gives each class its share.
    """

    ranks: Array  # each class's place in the order
    parameters: tuple[float, ...] = ()
    draws: tuple[tuple[float, ...], ...] = ()  # from the posterior of the parameters

    def __post_init__(self) -> None:
        object.__setattr__(self, "parameters", self.parameters or (0.0,) * len(self.ranks))

    def describe(self) -> str:
        return "ordinal"

    def _stds(self) -> Array:
        return np.repeat(PRIOR_STDS, [1, 1, len(self.ranks) - 2])

    def log_prior(self) -> float:
        return -float(np.square(self.parameters / self._stds()).sum()) / 2

    def _chance(self, y: Array, mean: Array, variance: Any) -> tuple[Array, Array, Array, float]:
        """Return each label's chance, its standardised cut points, their unit, and the share not stray."""
        below = np.cumsum(self.shares[np.argsort(self.ranks)])[:-1]
        typical = np.sqrt(TYPICAL_VARIANCE + 1) * ndtri(below.clip(1e-12, 1 - 1e-12))
        cuts = np.append(0, np.cumsum(np.diff(typical) * np.exp(self.parameters[2:])))
        # The mean of f is learned, so the cut points need no shift of their own.
        cuts = np.concatenate([[-np.inf], cuts - cuts.mean() + typical.mean(), [np.inf]])
        std = np.sqrt(variance + np.exp(2 * self.parameters[0]))
        ends = np.array([cuts[self.ranks[y]] - mean, cuts[self.ranks[y] + 1] - mean]) / std
        regular = expit(-np.log(TYPICAL_STRAY_ODDS) - self.parameters[1])
        return regular * (ndtr(ends[1]) - ndtr(ends[0])) + (1 - regular) * self.shares[y], ends, std, regular

    def log_prob(self, y: Array, f: Array, noise: Any = 0.0) -> Array:
        return np.log(self._chance(y, f, 0.0)[0])

    def log_predictive(self, y: Array, belief: Latent) -> Array:
        return np.log(self._chance(y, belief.mean, belief.variance)[0])

    def pseudo_observations(self, y: Array, latent: Latent) -> PseudoObservations:
        chance, ends, std, regular = self._chance(y, latent.mean, latent.variance)
        densities = regular * np.exp(-(ends**2) / 2) / np.sqrt(2 * np.pi) / chance
        slope, moments = densities[0] - densities[1], np.where(np.isinf(ends), 0, ends) * densities
        return matching(latent, slope / std, (slope**2 + moments[1] - moments[0]).clip(0, 1) / std**2)

    def log_probabilities(self, belief: Latent, log_weights: Any = 0.0) -> Array:
        columns = Latent(belief.mean[:, None], belief.variance[:, None])
        return log_softmax(self.log_predictive(np.arange(len(self.ranks)), columns) + log_weights, axis=1)

    def for_predictions(self, y: Array, belief: Latent, weights: Array, prior_variance: float) -> Self:
        """Draw the parameters from Laplace's approximation, with the empirical Fisher information."""
        points = self.parameters + 1e-5 * np.eye(len(self.parameters))
        logs = [replace(self, parameters=tuple(point)).log_predictive(y, belief) for point in points]
        slopes = (logs - self.log_predictive(y, belief)) / 1e-5
        root = np.linalg.cholesky(np.linalg.inv(slopes * weights @ slopes.T + np.diag(self._stds() ** -2)))
        scores = np.tile(ndtri((np.arange(N_DRAWS) + 0.5) / N_DRAWS), (len(root), 1))
        draws = self.parameters + (root @ np.random.default_rng(0).permuted(scores, axis=1)).T
        return replace(self, draws=tuple(map(tuple, draws.tolist())))

    def probability_quantiles(self, belief: Latent, levels: Array, log_weights: Any = 0.0) -> Array:
        models = [replace(self, parameters=draw) for draw in self.draws or [self.parameters]]
        scores, classes = ndtri((np.arange(N_DRAWS**2) + 0.5) / N_DRAWS**2), np.arange(len(self.ranks))

        def quantiles(part: Latent) -> Array:
            f = (part.mean[:, None] + np.sqrt(part.variance)[:, None] * scores)[..., None]
            logs = np.hstack([one.log_prob(classes, f[:, i :: len(models)]) for i, one in enumerate(models)])
            return np.moveaxis(np.quantile(softmax(logs + log_weights, axis=2), levels, axis=1), 0, -1)

        blocks = row_blocks(len(belief.mean), len(classes) * len(scores), BLAS_SIZED // 8)
        return np.concatenate([quantiles(belief.take(rows)) for rows in blocks])
