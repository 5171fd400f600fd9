"""The running standardisation of the contexts, which follows a stream without revisiting any row."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skbayes._utils.typing import Array

RANGE_PER_STD = 8  # A column's scale is at least its range divided by this, which tames rare spikes.
LEAST_SPAN = 1e-140  # A column that varies by less, which is too little to square, counts as constant.
MAX_STATE_VALUES = 1e8  # This limits arms x columns^2 x arm features, to which the memory is proportional.


def check_state_size(n_arms: int, n_columns: int, n_features: int = 0) -> None:
    n_shared = (n_features + 1) * n_columns + n_features
    if n_shared * max(n_arms * max(n_columns, 1), 2 * n_shared) > MAX_STATE_VALUES:
        features = f"{n_features} arm features and " if n_features else ""
        raise ValueError(
            f"{n_arms} arms with {features}{n_columns} context columns pass the limit of "
            f"{MAX_STATE_VALUES:.0e} numbers; reduce the columns. Each level of a category counts as one."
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
    def empty(cls, n_columns: int, per_column: bool) -> ContextScale:
        zeros = np.zeros(n_columns)
        return cls(zeros, 0.0, zeros, zeros, zeros, zeros, per_column)

    def widened(self, n_new: int) -> ContextScale:
        """Append columns that were 0 in all rows so far."""
        columns = self.origin, self.mean, self.scatter, self.low, self.high
        origin, mean, scatter, low, high = (np.pad(values, (0, n_new)) for values in columns)
        return ContextScale(origin, self.weight, mean, scatter, low, high, self.per_column)

    def updated(self, contexts: Array, weights: Array) -> ContextScale:
        origin = self.origin if self.weight else contexts[0].copy()
        rows, weight = contexts - origin, self.weight + weights.sum()
        low, high = np.minimum(self.low, rows.min(axis=0)), np.maximum(self.high, rows.max(axis=0))
        mean = (self.weight * self.mean + weights @ rows) / weight
        scatter = self.scatter + self.weight * (self.mean - mean) ** 2 + weights @ (rows - mean) ** 2
        return ContextScale(origin, weight, mean, scatter, low, high, self.per_column)

    @cached_property
    def inverse_stds(self) -> Array:
        """What each column is multiplied by; 0 for a constant one."""
        span = self.high - self.low
        variances = np.maximum(self.scatter / (self.weight or 1), (span / RANGE_PER_STD) ** 2)
        varies = span > np.maximum(1e-15 * abs(self.origin), LEAST_SPAN)
        if not self.per_column and varies.any():
            return np.full(len(span), variances[varies].mean() ** -0.5)
        return np.where(varies, variances, np.inf) ** -0.5

    def design(self, contexts: Array | None, n_spare: int = 0) -> Array:
        """Return ``[1, standardised x]`` and some spare columns. A model without context has one row."""
        if contexts is None or not len(self.origin):
            return np.eye(1, 1 + len(self.origin))
        design = np.ones((len(contexts), 1 + len(self.origin) + n_spare))
        design[:, 1 : 1 + len(self.origin)] = (contexts - self.origin - self.mean) * self.inverse_stds
        return design

    def change_from(self, earlier: ContextScale) -> tuple[Array, Array]:
        """Return the factors and the offsets that turn an earlier standardised context into this one."""
        factors = self.inverse_stds / np.where(earlier.inverse_stds > 0, earlier.inverse_stds, np.inf)
        return factors, (earlier.mean - self.mean) * self.inverse_stds
