"""Output warping: a monotone map that spreads out good scores and compresses bad ones.

A *gap* is how far a score lies below the best, and its *depth* is ``log(1 + gap / knee)``.
"""

from __future__ import annotations

import numpy as np

from skbayes._utils.typing import Array

TAIL_DEPTH = 3.0  # Past this depth a second logarithm applies, so that a score of -1e12 is merely bad.
POOR_SHARE = 0.3  # A search need not tell apart this worst share of the scores.
POOR_SOFTNESS = 0.05  # the scale of the second logarithm for those scores; a smaller one is flatter
CLIFF = 1e6  # A gap that is this many times the next smaller one is taken for a penalty, not a score.
FAILURE_MARGIN = 0.5  # A failure lies this much deeper than the worst score.
LARGEST = np.finfo(float).max


def _ordinary_gaps(gaps: Array, top: float) -> Array:
    """Return the sorted gaps to the top, without those that are rounding or lie past a cliff."""
    gaps = np.sort(gaps[gaps > 1e-13 * abs(top)])
    cliffs = np.flatnonzero(gaps[1:] / CLIFF > gaps[:-1])
    return gaps[: cliffs[-1] + 1] if len(cliffs) else gaps


class Warp:
    """``z = -log(1 + (top - y) / knee)``, standardised. A failure, NaN, is a little worse than the worst.

    ``flatten_poor`` makes the poor scores nearly equal, so that a model fits the good ones closely.
    That suits a search, but not a prediction. The knee is the median gap, and at least ``resolution``.
    """

    def __init__(self, scores: Array, flatten_poor: bool = False, resolution: float = 0.0) -> None:
        finite = scores[np.isfinite(scores)]
        self._unit = 8.0 if np.abs(finite).max() > LARGEST / 8 else 1.0  # so that sums of gaps are finite
        finite, resolution = finite / self._unit, resolution / self._unit
        self.top = finite.max()
        gaps = _ordinary_gaps(self.top - finite, self.top)
        distinct = np.unique(gaps)  # Tied scores count once, or a plateau would set the knee.
        self.knee = distinct[(len(distinct) - 1) // 2] if len(gaps) else abs(self.top) or 1.0
        self.knee = max(self.knee, resolution)
        self.tail, self.softness = TAIL_DEPTH, 1.0
        if flatten_poor and len(gaps):
            poor = max(float(np.quantile(gaps, 1 - POOR_SHARE)), 3 * resolution)
            self.tail, self.softness = min(TAIL_DEPTH, np.log1p(poor / float(self.knee))), POOR_SOFTNESS
        self._failure = self._unscaled(finite * self._unit).min() - FAILURE_MARGIN
        unscaled = np.nan_to_num(self._unscaled(scores), nan=self._failure)
        self._centre, self._spread = unscaled.mean(), unscaled.std() or 1.0

    def _unscaled(self, scores: Array) -> Array:
        depth = np.log(self.knee + (self.top - scores / self._unit)) - np.log(self.knee)
        beyond = np.maximum(depth - self.tail, 0)
        return beyond - depth - self.softness * np.log1p(beyond / self.softness)

    def forward(self, scores: Array) -> Array:
        return (np.nan_to_num(self._unscaled(scores), nan=self._failure) - self._centre) / self._spread

    def forward_errors(self, errors: Array, scores: Array) -> Array:
        """Return standard errors on the warped scale, at most 1, by the slope of the first logarithm."""
        with np.errstate(over="ignore"):
            warped = errors / self._unit / (self.knee + (self.top - scores / self._unit)) / self._spread
        return np.nan_to_num(np.minimum(warped, 1))

    def inverse(self, warped: Array) -> Array:
        """Return scores; above the best one seen, the map goes on in a straight line."""
        depth = -(warped * self._spread + self._centre)
        beyond = np.clip((depth - self.tail) / self.softness, 0, 6)
        depth = np.minimum(depth, self.tail) + self.softness * np.expm1(beyond)
        with np.errstate(over="ignore"):
            scores = self._unit * (self.top - self.knee * np.where(depth > 0, np.expm1(depth), depth))
        return np.clip(scores, -LARGEST, LARGEST)


class Bend:
    """``z = log(1 + u (exp(bend) - 1))``, standardised, where u runs from 0 to 1 over the finite ``scores``.

    A positive bend compresses the high scores, a negative one the low scores, and 0 neither. Beyond the
    scores, the map goes on in a straight line.
    """

    def __init__(self, scores: Array, bend: float, least_range: float = 0.0) -> None:
        self.bend = bend or 1e-9
        # Everything is halved, so that each difference is finite.
        self._low, self._high = scores.min() / 2, scores.max() / 2
        half_range = self._high - self._low
        if margin := max((least_range or (0 if half_range else abs(self._high) or 1)) - half_range, 0) / 2:
            self._low, self._high = self._low - margin, self._high + margin
        self._range = self._high - self._low
        bent = self._bent(scores)[0]
        self._centre = bent.sum() / len(bent)
        deviations = bent - self._centre
        self._spread = max(np.sqrt(deviations @ deviations / len(bent)), margin / self._range)

    def _bent(self, scores: Array) -> tuple[Array, Array]:
        """Return the map before standardising, which runs from 0 to 1, and its derivative in u."""
        inside = np.minimum(np.maximum(scores / 2, self._low), self._high)
        u, growth = (inside - self._low) / self._range, np.expm1(self.bend)
        # This is 1 + u growth, written so that it keeps its digits under a strong negative bend.
        argument = (self._high - inside) / self._range + u * np.exp(self.bend)
        logarithm = np.log1p(u * growth) if self.bend > -1 else np.log(argument)
        slope = growth / self.bend / argument
        return logarithm / self.bend + slope * ((scores / 2 - inside) / self._range), slope

    def tangent(self, scores: Array) -> tuple[Array, Array]:
        """Return the warped scores, and the derivative there per ``unit`` of score."""
        bent, slope = self._bent(scores)
        return (bent - self._centre) / self._spread, slope / (2 * self._spread)

    def forward(self, scores: Array) -> Array:
        return self.tangent(scores)[0]

    def slope(self, scores: Array) -> Array:
        return self.tangent(scores)[1]

    @property
    def unit(self) -> float:
        return self._range

    def inverse(self, warped: Array) -> Array:
        bent = warped * self._spread + self._centre
        inside = np.clip(bent, 0, 1)
        # The distance is taken from the end where the scores crowd, so that they keep their digits.
        end, side = (self._low, 1) if self.bend > 0 else (self._high, -1)
        bend, depth = abs(self.bend), inside if side > 0 else 1 - inside
        distance = (np.expm1(bend * depth) + side * (bent - inside) * bend * np.exp(bend * depth)) / np.expm1(
            bend
        )
        with np.errstate(over="ignore"):
            return np.clip(2 * (end + side * self._range * distance), -LARGEST, LARGEST)
