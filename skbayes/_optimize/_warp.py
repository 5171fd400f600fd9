"""A monotone map of scores that spreads out the good ones and draws in the bad."""

from __future__ import annotations

import numpy as np

from skbayes._typing import Array

TAIL = 3.0  # past this depth a second logarithm applies, so that -1e12 is merely bad
POOR_SHARE = 0.3  # of the scores, which a search need not tell apart
POOR_SOFTNESS = 0.05
CLIFF = 1e6  # a gap to the top that is so many times the one before it is a penalty, not a score
FAILURE_MARGIN = 0.5


def _ordinary_gaps(gaps: Array, top: float) -> Array:
    """Return the sorted gaps to the top, without those that are rounding or lie past a cliff."""
    gaps = np.sort(gaps[gaps > 1e-13 * abs(top)])
    cliffs = np.flatnonzero(gaps[1:] / CLIFF > gaps[:-1])
    return gaps[: cliffs[-1] + 1] if len(cliffs) else gaps


class Warp:
    """``z = -log(1 + (top - y) / knee)``, standardised. A failure, NaN, is a little worse than the worst.

    ``level_poor`` makes the poor scores nearly equal, so that a model spends itself on the good ones.
    That suits a search, but not a prediction. The knee is the median gap, and at least ``resolution``.
    """

    def __init__(self, scores: Array, level_poor: bool = False, resolution: float = 0.0) -> None:
        finite = scores[np.isfinite(scores)]
        self.top = finite.max()
        gaps = _ordinary_gaps(self.top - finite, self.top)
        distinct = np.unique(gaps)  # a plateau counts once
        self.knee = distinct[(len(distinct) - 1) // 2] if len(gaps) else abs(self.top) or 1.0
        self.knee = max(self.knee, resolution)
        self.tail, self.softness = TAIL, 1.0
        if level_poor and len(gaps):
            poor = max(float(np.quantile(gaps, 1 - POOR_SHARE)), 3 * resolution)
            self.tail, self.softness = min(TAIL, np.log1p(poor / self.knee)), POOR_SOFTNESS
        self._failure = self._unscaled(finite).min() - FAILURE_MARGIN
        unscaled = np.nan_to_num(self._unscaled(scores), nan=self._failure)
        self._centre, self._spread = unscaled.mean(), unscaled.std() or 1.0

    def _unscaled(self, scores: Array) -> Array:
        depth = np.log(self.knee + (self.top - scores)) - np.log(self.knee)
        beyond = np.maximum(depth - self.tail, 0)
        return beyond - depth - self.softness * np.log1p(beyond / self.softness)

    def forward(self, scores: Array) -> Array:
        return (np.nan_to_num(self._unscaled(scores), nan=self._failure) - self._centre) / self._spread

    def slope(self, scores: Array) -> Array:
        """Return dz/dy short of the tail."""
        return 1 / (self.knee + (self.top - scores)) / self._spread

    def inverse(self, warped: Array) -> Array:
        """Return scores; above the best one seen, the map goes on in a straight line."""
        depth = -(warped * self._spread + self._centre)
        beyond = np.clip((depth - self.tail) / self.softness, 0, 6)
        depth = np.minimum(depth, self.tail) + self.softness * np.expm1(beyond)
        return self.top - self.knee * np.where(depth > 0, np.expm1(depth), depth)
