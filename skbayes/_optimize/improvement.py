"""Expected improvement under limits, and in several objectives.

It is the expected gain in the volume that the feasible results dominate (Emmerich et al. 2006), times the
probability of meeting the limits (Gardner et al. 2014). With one objective that volume is a length.
"""

from __future__ import annotations

import numpy as np
from scipy import special

from skbayes._optimize.acquisition import log_expected_improvement
from skbayes._optimize.model.surrogate import N_INCUMBENTS, is_inside
from skbayes._optimize.outcome_models import OutcomeModels
from skbayes._optimize.pareto import is_undominated, undominated_boxes
from skbayes._utils.blocks import row_blocks
from skbayes._utils.typing import Array

REFERENCE_MARGIN = 0.1  # The reference point lies this share of the front's extent beyond its worst values.
WIDE_CYCLE = 4  # One trial in this many measures volume from the worst results, to extend the front.
# A model that is wrongly sure of a far region would fill in a lesser front for ever. So one trial in this
# many multiplies its standard deviations by a factor.
DOUBT_CYCLE, DOUBT_FACTOR = 8, 4.0
TRADE_OFF = 0.05  # the least gain per unit lost elsewhere that lets a point set the reference
NEIGHBOURHOOD = 0.1  # the radius, in the unit cube, around a trial about which it tells something
MAX_FRONT = 100  # the most points of the front from which the volume is found


def reference_point(models: OutcomeModels, front: Array, worst: Array) -> Array:
    """Return the point from which volume is measured, a little beyond the worst scores that matter."""
    extent = front.max(axis=0) - worst
    ranges = [models.surrogates[column].warp.unit for column in range(len(worst))]
    return worst - REFERENCE_MARGIN * np.where(extent > 0, extent, ranges)


def _proper(front: Array) -> Array:
    """Return the front without points that give up much in one objective for next to nothing in another."""
    scaled = (front - front.min(axis=0)) / np.maximum(np.ptp(front, axis=0), np.finfo(float).tiny)
    return front[is_undominated(scaled + TRADE_OFF * scaled.sum(axis=1, keepdims=True))]


def _log_share_inside(units: Array) -> Array:
    """Return the log of the share of each row's neighbourhood that lies within the unit cube."""
    return special.log_ndtr(np.minimum(units, 1 - units) / NEIGHBOURHOOD).sum(axis=1)


class Improvement:
    """The log of the expected improvement, as a function of snapped units.

    While no trial is feasible, it is the log probability of feasibility. That favours the bounds, where the
    model knows least, although a miss there rules out little. So places near a bound are discounted.
    """

    def __init__(self, models: OutcomeModels, is_noisy: bool, rng: np.random.Generator) -> None:
        self.models, trials, outcomes = models, models.trials, models.outcomes
        usable = is_inside(models.units) & ~trials.failed
        tried, values = models.units[usable], trials.values[usable]
        units = tried if models.region.is_whole or not len(tried) else models.region.snap(tried)
        if len(units):
            # Noisy readings would set a lucky standard, so their predictions stand in for them. So they do
            # for mistakes, and for runs under other fixed values.
            is_moved = ~np.isclose(units, tried).all(axis=1, keepdims=True)
            is_doubted = np.isnan(values) | models.is_mistake[usable] | is_moved | is_noisy
            values = np.where(is_doubted, models.medians(units), values)
            units, values = units[is_in := models.region.admits(units)], values[is_in]
        rows = rng.permutation(outcomes.front(values))[:MAX_FRONT]
        scores = outcomes.scores(values)[:, : outcomes.n_objectives]
        self.front = scores[rows]
        self.starts = units[rows]
        self.std_factor = 1.0 if len(trials.points) % DOUBT_CYCLE else DOUBT_FACTOR  # for several objectives
        if outcomes.n_objectives == 1 or not len(rows):
            self.starts = np.vstack(
                [self.starts, self._most_promising(models.region.stand_ins(models.units))]
            )
        if outcomes.n_objectives > 1 and len(rows):
            is_wide = len(trials.points) % WIDE_CYCLE == 0 or len(rows) <= outcomes.n_objectives
            worst = (scores if is_wide else _proper(self.front)).min(axis=0)
            self._divide(reference_point(models, self.front, worst))

    def _most_promising(self, units: Array) -> Array:
        return units[np.argsort(-self.models.log_feasibility(units), kind="stable")[: N_INCUMBENTS - 1]]

    def _divide(self, reference: Array) -> None:
        """Find the boxes that a result could gain, with their corners as indices into sorted levels."""
        lower, upper = undominated_boxes(self.front, reference)
        self.levels = [np.unique(column) for column in np.vstack([self.front, reference]).T]
        self.corners = [
            (np.searchsorted(levels, lower[:, j]), np.searchsorted(levels, upper[:, j]))
            for j, levels in enumerate(self.levels)
        ]

    def _expected_excess(self, column: int, units: Array) -> Array:
        """Return ``E[max(score - level, 0)]`` for each level and then for infinity, (levels + 1, n).

        It has a closed form on the warped scale. Between two levels, the warp is taken as straight.
        """
        surrogate, levels = self.models.surrogates[column], self.levels[column]
        warp, (mean, std) = surrogate.warp, surrogate.process.predict(units)
        if column in self.models.outcomes.targets:
            excess = np.exp(self._log_gain_in_nearness(column, mean, self.std_factor * std, -levels[:, None]))
            return np.vstack([excess, np.zeros(len(units))])
        warped = warp.forward(levels)
        excess = np.exp(log_expected_improvement(mean, self.std_factor * std, warped[:, None]))
        slopes = warp.slope(np.append(levels[:-1] / 2 + levels[1:] / 2, levels[-1]))
        strips = np.maximum(-np.diff(excess, axis=0, append=0), 0) / slopes[:, None]
        return np.vstack([np.cumsum(strips[::-1], axis=0)[::-1], np.zeros(len(units))])

    def _log_gain_in_nearness(self, column: int, mean: Array, std: Array, distances: Array) -> Array:
        """Return ``log E[max(distance - |value - target|, 0)]``, under the warp's tangent there."""
        warp, target = self.models.surrogates[column].warp, np.array([self.models.outcomes.targets[column]])
        slope, miss = warp.slope(target), -np.abs(mean - warp.forward(target))
        # A narrower tent would lose its digits.
        reach = np.maximum(distances / warp.unit * slope, 1e-3 * std)
        # The tent is a second difference of ramps.
        near, middle, far = (log_expected_improvement(miss, std, side * reach) for side in (-1, 0, 1))
        share = 1 - 2 * np.exp(middle - near) + np.exp(far - near)
        return near + np.log(np.maximum(share, 1e-12) / slope)

    def _log_gain(self, units: Array) -> Array:
        if self.front.shape[1] == 1:
            surrogate = self.models.surrogates[0]
            mean, std = surrogate.process.predict(units)
            if self.models.outcomes.targets:
                return self._log_gain_in_nearness(0, mean, std, -self.front[0])
            return log_expected_improvement(mean, std, surrogate.warp.forward(self.front[0]))
        excesses = [self._expected_excess(column, units) for column in range(self.front.shape[1])]
        gain = np.zeros(len(units))
        # The objectives are independent, so the expected gain in a box is a product over its sides.
        for boxes in row_blocks(len(self.corners[0][0]), len(units)):
            volumes = 1.0
            for excess, (lower, upper) in zip(excesses, self.corners, strict=True):
                volumes = volumes * (excess[lower[boxes]] - excess[upper[boxes]])
            gain += np.sum(volumes, axis=0)
        return np.log(gain + 1e-300)

    def __call__(self, units: Array) -> Array:
        log_feasibility = self.models.log_feasibility(units)
        if len(self.front):
            return log_feasibility + self._log_gain(units)
        return log_feasibility + _log_share_inside(units[:, self.models.space.ordered])
