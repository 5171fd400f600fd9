"""Output warping: the package's logarithm, laid over the range of some scores and standardised."""

from __future__ import annotations

import numpy as np

from skbayes._gaussian.likelihoods.warp import Warp
from skbayes._utils.typing import Array

TAIL_DEPTH = 3.0  # Past this depth a second logarithm applies, so that a score of -1e5 is merely bad.
POOR_SHARE = 0.3  # A search need not tell apart this worst share of the scores.
POOR_SOFTNESS = 0.05  # the scale of the second logarithm for those scores; a smaller one is flatter
MAX_TAIL = 6.0  # The inverse reaches this far along the second logarithm.
MAX_RANKING_BEND = 300.0  # A stronger one would overflow.
FAILURE_MARGIN = 0.5  # A failure lies this much deeper than the worst score.
LARGEST = np.finfo(float).max


class ScoreWarp:
    """A map that spreads out the scores at one end of their range, and compresses those at the other.

    A score at the share d of the range from the spread end has the *depth* ``log(1 + d (exp|bend| - 1))``. A
    positive bend spreads the low scores, a negative one the high scores, and 0 neither. Beyond the scores,
    the map goes on in a straight line. Depths past ``tail`` go through a second logarithm, of the scale
    ``softness``. A failure, NaN, is a little deeper than all.
    """

    def __init__(
        self,
        scores: Array,
        bend: float,
        least_range: float = 0.0,
        tail: float = np.inf,
        softness: float = 1.0,
    ) -> None:
        # Everything is halved, so that each difference is finite.
        low, high = np.nanmin(scores) / 2, np.nanmax(scores) / 2
        margin = max((least_range or (0 if high > low else abs(high) or 1)) - (high - low), 0) / 2
        self.unit = high - low + 2 * margin  # half the range
        self._side, self._end = (1, low - margin) if bend >= 0 else (-1, high + margin)
        self._growth, self._tail = np.expm1(abs(bend) or 1e-9), tail
        self._first = Warp(power=0, scale=1 / self._growth, reach=self._growth)
        self._second = Warp(power=0, scale=softness, unit=softness)
        depths = self._depths(scores)
        self._failure = np.nanmax(depths) + FAILURE_MARGIN
        depths = np.where(np.isnan(depths), self._failure, depths)
        self._centre, self._spread = (
            depths.mean(),
            max(depths.std(), margin / self.unit * np.log1p(self._growth)),
        )

    @classmethod
    def for_ranking(cls, scores: Array, flatten_poor: bool = False, resolution: float = 0.0) -> ScoreWarp:
        """Return the map under which the median gap to the best, or ``resolution``, has the depth log 2.

        ``flatten_poor`` makes the poor scores nearly equal, so that a model fits the good ones closely. That
        suits a search, but not a prediction.
        """
        halves = scores[np.isfinite(scores)] / 2
        gaps = halves.max() - halves
        gaps = gaps[gaps > 1e-13 * abs(halves.max())]  # The others are rounding.
        if not len(gaps):
            return cls(scores, -1.0, abs(halves.max()) or 1.0)
        distinct = np.unique(gaps)  # Tied scores count once, or a plateau would set the knee.
        knee = max(distinct[(len(distinct) - 1) // 2], resolution / 2)
        poor = max(np.quantile(gaps, 1 - POOR_SHARE), 1.5 * resolution)  # halved, like the gaps
        bend, poor = np.logaddexp(0, np.log([gaps.max(), poor]) - np.log(knee))
        tail = (min(TAIL_DEPTH, poor), POOR_SOFTNESS) if flatten_poor else (TAIL_DEPTH, 1.0)
        return cls(scores, -min(bend, MAX_RANKING_BEND), 0.0, *tail)

    @property
    def knee(self) -> float:
        """The distance from the spread end at which the slope has halved."""
        return float(2 * (self.unit / self._growth))

    def _shares(self, scores: Array) -> Array:
        return self._side * (scores / 2 - self._end) / self.unit

    def _depths(self, scores: Array) -> Array:
        shares = self._shares(scores)
        depths = self._first(np.clip(shares, 0, LARGEST)) + np.minimum(shares, 0) * self._growth
        if self._tail == np.inf:
            return depths
        return np.minimum(depths, self._tail) + self._second(np.maximum(depths - self._tail, 0))

    def forward(self, scores: Array) -> Array:
        with np.errstate(over="ignore"):
            depths = np.where(np.isnan(scores), self._failure, self._depths(scores))
            return self._side * (depths - self._centre) / self._spread

    def slope(self, scores: Array) -> Array:
        """Return the derivative per ``unit`` of score, without the second logarithm."""
        return np.exp(self._first.log_slope(np.maximum(self._shares(scores), 0))) / (2 * self._spread)

    def inverse(self, warped: Array) -> Array:
        depths = self._side * warped * self._spread + self._centre
        beyond = np.clip(depths - self._tail, 0, MAX_TAIL * self._second.scale)
        depths = np.minimum(depths, self._tail) + self._second.inverse(beyond)
        with np.errstate(over="ignore"):
            shares = self._first.inverse(np.maximum(depths, 0)) + np.minimum(depths, 0) / self._growth
            return np.clip(2 * (self._end + self._side * self.unit * shares), -LARGEST, LARGEST)
