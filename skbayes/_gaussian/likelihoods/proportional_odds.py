"""Ordered classes whose odds of lying above any cut point change by the same factor (McCullagh 1980)."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import expit, log_expit, logit

from skbayes._gaussian.likelihoods.base import Latent, PseudoObservations
from skbayes._gaussian.likelihoods.classes import matching
from skbayes._gaussian.likelihoods.ordinal import Ordinal
from skbayes._gaussian.likelihoods.softmax import moderation
from skbayes._utils.typing import Array

LOG_GAP_STD = 3.0  # of the normal prior on the log of each gap between the cut points


@dataclass(frozen=True, eq=False)
class ProportionalOdds(Ordinal):
    """``P(y above cut k) = sigmoid(f - cut k)``. The ``parameters`` are the logs of the cut points' gaps."""

    @classmethod
    def start(cls, shares: Array, ranks: Array) -> tuple[Self, float]:
        """Return the likelihood, and the f, under which the classes have these shares."""
        cuts = logit(np.cumsum(shares[np.argsort(ranks)])[:-1])
        return cls(shares, ranks, tuple(np.log(np.diff(cuts)).tolist())), -cuts.mean()

    @property
    def cuts(self) -> Array:
        """The cut points, which average 0."""
        cuts = np.append(0, np.cumsum(np.exp(self.parameters)))
        return cuts - cuts.mean()

    def describe(self) -> str:
        return "ordinal, with proportional odds"

    def _stds(self) -> Array:
        return np.full(len(self.parameters), LOG_GAP_STD)

    def _ends(self, y: Array, mean: Array, factor: Any) -> tuple[Array, Array]:
        """Return the distances of the cut points below and above each label, in moderated log odds."""
        cuts = np.concatenate([[-np.inf], self.cuts, [np.inf]])
        return factor * (cuts[self.ranks[y]] - mean), factor * (cuts[self.ranks[y] + 1] - mean)

    def log_prob(self, y: Array, f: Array, noise: Any = 0.0) -> Array:
        return self.log_predictive(y, Latent(f, np.zeros(1)))

    def log_predictive(self, y: Array, belief: Latent) -> Array:
        low, high = self._ends(y, belief.mean, moderation(belief.variance))
        # sigmoid(b) - sigmoid(a) = sigmoid(b) sigmoid(-a) (1 - exp(a - b))
        return log_expit(high) + log_expit(-low) + np.log(np.maximum(-np.expm1(low - high), 1e-300))

    def pseudo_observations(self, y: Array, latent: Latent) -> PseudoObservations:
        factor = moderation(latent.variance)
        below, up_to = map(expit, self._ends(y, latent.mean, factor))
        curvature = below * (1 - below) + up_to * (1 - up_to)
        return matching(latent, factor * (below + up_to - 1), factor**2 * curvature)
