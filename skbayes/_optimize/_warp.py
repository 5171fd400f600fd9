"""A monotone map of scores that spreads out the good ones and draws in the bad."""

from __future__ import annotations

import numpy as np

from skbayes._typing import Array

KNEE_QUANTILE = 0.5
TAIL = 3.0  # past this many e-folds a second logarithm applies, so that -1e12 is merely bad
FAILURE_MARGIN = 0.5
FLOOR = 0.3
SOFT = 0.05


class Warp:
    """``z = -log(1 + (top - y) / knee)``, standardised. A failure, NaN, is a little worse than the worst."""

    def __init__(self, scores: Array) -> None:
        finite = scores[np.isfinite(scores)]
        self.top = finite.max()
        gaps = self.top - finite[finite < self.top]
        self.knee = np.quantile(np.unique(gaps), KNEE_QUANTILE, method="lower") if len(gaps) else abs(self.top) or 1.0
        self.tail = TAIL
        if FLOOR:
            self.tail = min(TAIL, np.log1p(np.quantile(gaps, 1 - FLOOR) / self.knee)) if len(gaps) else TAIL
        self._failure = self._unscaled(finite).min() - FAILURE_MARGIN
        unscaled = np.nan_to_num(self._unscaled(scores), nan=self._failure)
        self._centre, self._spread = unscaled.mean(), unscaled.std() or 1.0

    def _unscaled(self, scores: Array) -> Array:
        depth = np.log(self.knee + (self.top - scores)) - np.log(self.knee)
        return -np.minimum(depth, self.tail) - SOFT * np.log1p(np.maximum(depth - self.tail, 0) / SOFT)

    def forward(self, scores: Array) -> Array:
        return (np.nan_to_num(self._unscaled(scores), nan=self._failure) - self._centre) / self._spread

    def slope(self, scores: Array) -> Array:
        """Return dz/dy short of the tail."""
        return 1 / (self.knee + (self.top - scores)) / self._spread

    def inverse(self, warped: Array) -> Array:
        """Return scores; above the best one seen, the map goes on in a straight line."""
        depth = -(warped * self._spread + self._centre)
        depth = np.minimum(depth, self.tail) + SOFT * np.expm1(np.clip((depth - self.tail) / SOFT, 0, 6))
        return self.top - self.knee * np.where(depth > 0, np.expm1(depth), depth)
