"""The shape of the errors, as the increasing function that makes them from standard normal scores."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy.special import ndtr, stdtrit

from skbayes._gaussian.likelihoods.warp import extrapolate
from skbayes._utils.typing import Array

KNOT_SPACING = 0.1  # between the scores at which a smooth shape is tabulated


@dataclass(frozen=True, eq=False)
class Shape:
    """A distribution with a variance near 1, held as its quantile-quantile plot against the normal.

    The plot is straight between the knots and beyond them, so all moments are finite under any transform.
    """

    scores: Array  # increasing standard normal quantiles
    errors: Array  # the quantiles of the errors at the same levels
    is_learned: bool = False  # whether it follows the errors of a fit, and not a formula

    @classmethod
    @lru_cache(maxsize=16)
    def student(cls, dof: float = np.inf, last_score: float = 6.0) -> Shape:
        """Return Student's t with a variance of 1, which is the normal at infinite degrees of freedom."""
        if np.isinf(dof):
            return cls(np.array([-1.0, 1.0]), np.array([-1.0, 1.0]))
        steps = round(last_score / KNOT_SPACING)
        scores = KNOT_SPACING * np.arange(-steps, steps + 1)
        return cls(scores, -np.sign(scores) * stdtrit(dof, ndtr(-abs(scores))) * np.sqrt(1 - 2 / dof))

    @property
    def is_normal(self) -> bool:
        """Whether the errors are the scores."""
        return np.array_equal(self.scores, self.errors)

    def __call__(self, scores: Array) -> Array:
        return extrapolate(scores, self.scores, self.errors)

    def tilted(self, tilt: float) -> Shape:
        """Return the shape with the upper tail stretched by ``exp(tilt)``, and the lower one shrunk alike."""
        scores = np.union1d(self.scores.round(9), [-3, -2, 2, 3])
        errors, inner = self(scores), self(np.clip(scores, -2, 2))
        return replace(self, scores=scores, errors=inner + (errors - inner) * np.exp(tilt * np.sign(scores)))

    def inverse(self, errors: Array) -> Array:
        """Return the standard normal scores of these errors."""
        return extrapolate(errors, self.errors, self.scores)

    def log_density(self, errors: Array) -> Array:
        """Return the log density of these errors."""
        segments = np.searchsorted(self.errors[1:-1], errors)
        slopes = (np.diff(self.errors) / np.diff(self.scores))[segments]
        with np.errstate(over="ignore"):
            return -(self.inverse(errors) ** 2 + np.log(2 * np.pi)) / 2 - np.log(slopes)
