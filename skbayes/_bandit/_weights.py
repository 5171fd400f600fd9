"""What the contextual models share: the scale of the contexts, and a Gaussian over each arm's weights.

Statistics are kept for the design ``[1, x - origin]`` in the user's units, and the prior is restated in
those units at each update. So the standardisation follows the stream without revisiting any row.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import lapack

from skbayes._gaussian._factorize import cholesky
from skbayes._linear._blocks import blocks
from skbayes._typing import Array

AUTO_WIDTH = 0.25
OPTIMISM = 1.0  # in posterior standard deviations
RANGE_PER_STD = 8  # a column of rare spikes counts as at least this share of its range
PINNED = 1e150  # the scale of a constant column, which holds its weight at zero
MAX_STATE_VALUES = 1e8


@dataclass(frozen=True)
class ContextScale:
    """Running moments of the contexts, measured from the first one."""

    origin: Array
    weight: float
    mean: Array
    scatter: Array
    low: Array
    high: Array
    per_column: bool  # or one scale for all columns

    @classmethod
    def blank(cls, origin: Array, n_arms: int, per_column: bool) -> ContextScale:
        if n_arms * len(origin) ** 2 > MAX_STATE_VALUES:
            raise ValueError(
                f"{n_arms} arms with {len(origin)} context columns pass the limit of "
                f"{MAX_STATE_VALUES:.0e} for arms x columns^2; reduce the columns first."
            )
        zeros = np.zeros(len(origin))
        return cls(origin.copy(), 0.0, zeros, zeros, zeros, zeros, per_column)

    def design(self, contexts: Array | None) -> Array:
        """Return ``[1, x - origin]``; for ``None``, at the average context."""
        design = np.ones((1 if contexts is None else len(contexts), 1 + len(self.origin)))
        design[:, 1:] = self.mean if contexts is None else contexts - self.origin
        return design

    def updated(self, design: Array, weights: Array) -> ContextScale:
        rows, weight = design[:, 1:], self.weight + weights.sum()
        low, high = np.minimum(self.low, rows.min(axis=0)), np.maximum(self.high, rows.max(axis=0))
        if (high - low).max(initial=0) > 1e100:
            raise ValueError("X has values beyond 1e100, whose squares would overflow; rescale them.")
        mean = (self.weight * self.mean + weights @ rows) / weight
        scatter = self.scatter + self.weight * (self.mean - mean) ** 2 + weights @ (rows - mean) ** 2
        return ContextScale(self.origin, weight, mean, scatter, low, high, self.per_column)

    def variances(self) -> Array:
        """Return the squared length that counts as one unit of each column."""
        span = self.high - self.low
        variances = np.maximum(self.scatter / (self.weight or 1), (span / RANGE_PER_STD) ** 2)
        varies = span > 1e-15 * abs(self.origin)
        if not self.per_column and varies.any():
            return np.full(len(span), variances[varies].mean())
        return np.where(varies, variances, PINNED)


@dataclass(frozen=True)
class ArmWeights:
    """Arm k's weights are ``means[k] + roots[k] @ N(0, I)``."""

    means: Array  # (K, 1 + d)
    roots: Array  # (K, 1 + d, 1 + d)

    def marginals(self, design: Array, exploration: float | None) -> tuple[Array, Array]:
        """Return each arm's mean and standard deviation at each row, both (n, K).

        Varied contexts explore by themselves, and leave one danger: an arm that starves after a bad
        start. So the default with context is narrow draws around an optimistic centre.
        """
        variances = np.empty((len(design), len(self.means)))
        for rows in blocks(len(design), self.means.size):
            spread = design[rows] @ self.roots
            variances[rows] = np.einsum("kni,kni->nk", spread, spread)
        means, stds = design @ self.means.T, np.sqrt(variances)
        if exploration is None and design.shape[1] > 1:
            return means + OPTIMISM * stds, AUTO_WIDTH * stds
        return means, (exploration or 1.0) * stds

    def draw(self, design: Array, n_samples: int, rng: np.random.Generator, factor: Any = 1.0) -> Array:
        """Return functions at the rows, (n, K, n_samples), with their spread multiplied by ``factor``."""
        weights = self.means[:, :, None] + factor * (
            self.roots @ rng.standard_normal((*self.means.shape, n_samples))
        )
        return (design @ weights).transpose(1, 0, 2)


def with_prior(
    precisions: Array,
    shifts: Array,
    scale: ContextScale,
    slope_precision: Array,
    level_mean: Any,
    level_precision: Array,
) -> tuple[Array, Array]:
    """Add priors on the slopes and on the level at the average context to each arm's natural parameters."""
    center = scale.design(None)[0]
    precisions = precisions + level_precision[:, None, None] * (center[:, None] * center)
    size = len(center)
    precisions.reshape(len(precisions), -1)[:, size + 1 :: size + 1] += slope_precision
    return precisions, shifts + (level_mean * level_precision)[:, None] * center


def solve(precision: Array, shift: Array) -> tuple[Array, Array]:
    """Return the mean, and a root of the covariance, from natural parameters."""
    root = lapack.dtrtri(cholesky(precision), lower=1, overwrite_c=True)[0].T
    return root @ (shift @ root), root
