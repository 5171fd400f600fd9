"""The running standardisation of the contexts.

The models keep sums over the design ``[1, x - origin]`` in the user's units, and restate their prior in those
units at each update. So the standardisation follows the stream without revisiting any row.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from skbayes._utils.typing import Array

RANGE_PER_STD = 8  # A column's scale is at least its range divided by this, which tames rare spikes.
CONSTANT_VARIANCE = 1e250  # A constant column gets this variance, so that the prior holds its slope at zero.
MAX_STATE_VALUES = 1e8  # This limits arms x columns^2, to which the memory is proportional.


def check_state_size(n_arms: int, n_columns: int) -> None:
    if n_arms * n_columns**2 > MAX_STATE_VALUES:
        raise ValueError(
            f"{n_arms} arms with {n_columns} context columns pass the limit of {MAX_STATE_VALUES:.0e} for "
            "arms x columns^2; reduce the columns first. Each level of a category counts as one."
        )


@dataclass(frozen=True)
class ContextScale:
    """Running moments of the contexts, measured from the first one."""

    origin: Array
    weight: float  # the total weight of the rows so far
    mean: Array
    scatter: Array  # the weighted sum of squared deviations from the mean
    low: Array
    high: Array
    per_column: bool  # If False, all columns share one scale.

    @classmethod
    def empty(cls, n_columns: int, n_arms: int, per_column: bool) -> ContextScale:
        check_state_size(n_arms, n_columns)
        zeros = np.zeros(n_columns)
        return cls(zeros, 0.0, zeros, zeros, zeros, zeros, per_column)

    def widened(self, n_new: int) -> ContextScale:
        """Append columns that were 0 in all rows so far."""
        columns = self.origin, self.mean, self.scatter, self.low, self.high
        origin, mean, scatter, low, high = (np.pad(values, (0, n_new)) for values in columns)
        return ContextScale(origin, self.weight, mean, scatter, low, high, self.per_column)

    def anchored(self, contexts: Array) -> ContextScale:
        """Return this scale or, if it has no data yet, one that measures from the first of these rows."""
        return self if self.weight else replace(self, origin=contexts[0].copy())

    def design(self, contexts: Array | None) -> Array:
        """Return ``[1, x - origin]``; for ``None``, at the average context."""
        design = np.empty((1 if contexts is None else len(contexts), 1 + len(self.origin)))
        design[:, 0] = 1
        design[:, 1:] = self.mean if contexts is None else contexts - self.origin
        return design

    def updated(self, design: Array, weights: Array) -> ContextScale:
        rows, weight = design[:, 1:], self.weight + weights.sum()
        low, high = np.minimum(self.low, rows.min(axis=0)), np.maximum(self.high, rows.max(axis=0))
        span = high - low if self.per_column else (high - low).max(initial=0, keepdims=True)
        if np.count_nonzero(span) > np.count_nonzero(span >= 1e-140):
            raise ValueError("X has a column that varies by under 1e-140, too little to square; rescale it.")
        mean = (self.weight * self.mean + weights @ rows) / weight
        scatter = self.scatter + self.weight * (self.mean - mean) ** 2 + weights @ (rows - mean) ** 2
        return ContextScale(self.origin, weight, mean, scatter, low, high, self.per_column)

    def variances(self) -> Array:
        """Return the variance by which each column is standardised."""
        span = self.high - self.low
        variances = np.maximum(self.scatter / (self.weight or 1), (span / RANGE_PER_STD) ** 2)
        varies = span > 1e-15 * abs(self.origin)
        if not self.per_column and varies.any():
            return np.full(len(span), variances[varies].mean())
        return np.where(varies, variances, CONSTANT_VARIANCE)
