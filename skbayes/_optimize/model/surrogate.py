"""The surrogate: a cheap model of one outcome, as proposals and reports use it."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from skbayes._optimize.model.fit import MAX_POINTS, Fitted, fit_readings
from skbayes._optimize.model.gaussian_process import GaussianProcess
from skbayes._optimize.model.readings import RANKED, Readings
from skbayes._optimize.model.warp import ScoreWarp
from skbayes._optimize.space.region import Region
from skbayes._optimize.trials import Trials
from skbayes._utils.typing import Array

CONFIDENCE_WIDTH = 2.0  # the standard deviations between the mean and a bound that rules settings out
N_INCUMBENTS = 5  # the number of best trials around which the next one is sought


def is_inside(units: Array, margin: float = 1e-9) -> Array:
    """Tell which rows lie within the bounds of the space, or at most ``margin`` ranges beyond."""
    return np.asarray((np.abs(units - 0.5) <= 0.5 + margin).all(axis=1))


class Surrogate:
    """A fitted model within a region. It takes snapped units and gives warped scores.

    ``unread`` has the units of trials without a reading, such as pending ones.
    """

    def __init__(self, fitted: Fitted, region: Region, unread: Array) -> None:
        self.warp, self.fitted, self.hyperparameters = fitted[:3]
        self.region, self.unread = region, unread[-MAX_POINTS:]
        units = region.stand_ins(self.fitted.units)
        mean, std = self.fitted.predict(units)
        self.incumbents = units[np.argsort(-mean, kind="stable")[:N_INCUMBENTS]]
        self.best, self.best_lower_bound = mean.max(), (mean - CONFIDENCE_WIDTH * std).max()

    @cached_property
    def process(self) -> GaussianProcess:
        """The posterior if unread trials score as predicted, at most the best, so the next goes elsewhere.

        This is the kriging believer of Ginsbourger, Le Riche and Carraro (2010).
        """
        if not len(self.unread):
            return self.fitted
        # A trial under other fixed values may well score above the best under today's.
        ceilings = np.where(
            self.region.has_fixed_values(self.region.space.from_units(self.unread)), self.best, np.inf
        )
        return self.fitted.with_rows(self.unread, np.minimum(self.fitted.mean(self.unread), ceilings))

    def upper_bound(self, units: Array) -> Array:
        mean, std = self.process.predict(units)
        return mean + CONFIDENCE_WIDTH * std

    def is_in_play(self, units: Array) -> Array:
        """Tell whether points may still be the best: their upper bound reaches the best lower bound."""
        return self.upper_bound(units) >= self.best_lower_bound


def fit_ranking(
    region: Region,
    trials: Trials,
    start: Array | None = None,
    flatten_poor: bool = False,
    refit: bool = True,
    max_points: int = MAX_POINTS,
) -> Surrogate:
    """Model the first objective under the warp that a search for the best of exact scores needs.

    It needs one finite score. A failure counts as a very poor one.
    """
    finished, space = trials.finished(), region.space
    # Descriptors carry what poor choices teach to the others, and the untried are like those drawn so far.
    assumptions = RANKED._replace(level=0.5) if space.described else RANKED
    scores, flatten_poor = finished.readings[:, 0], flatten_poor and not space.described
    warp = ScoreWarp.for_ranking(scores, flatten_poor, trials.resolution)
    readings = Readings(space, space.to_units(finished.points), scores, finished.errors[:, 0], warp)
    fitted = fit_readings(readings, assumptions, start, refit, max_points)
    return Surrogate(fitted, region, space.to_units(trials.points[trials.pending]))
