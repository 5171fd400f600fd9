"""What a classifier asks of a likelihood, whose targets are then the positions 0, 1, ... of the classes."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skbayes._gaussian.likelihoods.base import Latent, Likelihood, PseudoObservations
from skbayes._utils.typing import Array

TYPICAL_VARIANCE = 4.0  # of a latent function, around which the search starts and the hyperprior lies
MIN_PRECISION = 1e-6  # A label that is all but certain, or all but impossible, still gets a finite variance.


@dataclass(frozen=True, eq=False)
class ClassLikelihood(Likelihood):
    """It allows for the classes' ``shares``, so that f is centred on 0 in any sample of the rows.

    In the methods, ``log_weights`` make each class so much more common.
    """

    shares: Array

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of f at one row."""
        return ()

    @abstractmethod
    def log_probabilities(self, belief: Latent, log_weights: Any = 0.0) -> Array:
        """Return the log of each class's probability, averaged over the belief, (n, n_classes)."""

    @abstractmethod
    def probability_quantiles(self, belief: Latent, levels: Array, log_weights: Any = 0.0) -> Array:
        """Return the quantiles of each class's probability, (n, n_classes, len(levels))."""

    @abstractmethod
    def for_predictions(self, y: Array, belief: Latent, weights: Array, prior_variance: float) -> Self:
        """Return it with what predictions need to know of the left-out labels, and of f's variance."""

    def calibrated(self, y: Array, belief: Latent, weights: Array) -> Self:
        """Return the likelihood that suits these rows, where the others were too easy to tell apart."""
        return self.tuned(y, belief, weights)


def matching(belief: Latent, slope: Array, curvature: Array) -> PseudoObservations:
    """Return the Gaussian observations that move the belief as the labels do (Minka 2001).

    The log probability of each label has this slope, and minus this curvature, in the belief's mean.
    """
    rest = np.maximum(1 - belief.variance * curvature, MIN_PRECISION)
    curvature = np.maximum(curvature, MIN_PRECISION)
    return PseudoObservations(belief.mean + slope / curvature, rest / curvature)
