"""A surrogate for each outcome, and one for whether a run succeeds at all."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import special

from skbayes._optimize.measurement import Readings, fit_measurement
from skbayes._optimize.model.belief import Belief, Explanation
from skbayes._optimize.model.kernel import hyperprior
from skbayes._optimize.model.warp import Bend
from skbayes._optimize.pareto import is_undominated
from skbayes._optimize.space.space import Space
from skbayes._optimize.surrogate import CONFIDENCE_WIDTH, MAX_POINTS, Surrogate
from skbayes._optimize.trials import Trials
from skbayes._utils.typing import Array

LEAST_DOUBT = 0.005  # An explanation that is less probable than this is dropped.


def read_outcomes(space: Space, trials: Trials) -> dict[int, Readings]:
    """Return the readings of each outcome that has one, by its column."""
    units, readings = space.to_units(trials.points), {}
    for column, scores in enumerate(trials.outcomes.scores(trials.values).T):
        if (rows := np.isfinite(scores)).any():
            readings[column] = Readings(
                space, units[rows], scores[rows], trials.errors[rows, column], scores[rows]
            )
    return readings


def _weigh_noise(readings: Readings) -> dict[bool | None, float]:
    """Return the probabilities of noise (True) and of next to none (None), the larger first."""
    chance = float(special.expit(readings.log_odds_of_noise()))
    first, second = (True, None) if chance > 0.5 else (None, True)
    doubt = min(chance, 1 - chance)
    return {first: 1 - doubt, second: doubt} if doubt > LEAST_DOUBT else {first: 1.0}


class OutcomeModels:
    """The models of trials. ``surrogates`` lacks the columns that have no reading yet.

    Models ``for_reports`` take more care over their uncertainty. They are widened, and where it is open
    whether an outcome is noisy, they weigh both explanations.
    """

    def __init__(
        self,
        space: Space,
        trials: Trials,
        start: Array | None = None,
        refit: bool = True,
        max_points: int = MAX_POINTS,
        for_reports: bool = False,
    ) -> None:
        self.space, self.trials, self.outcomes = space, trials, trials.outcomes
        self.units = space.to_units(trials.points)
        # The hyperparameters have a row for each outcome, and a last one for success. Zeros start afresh.
        shape = len(self.outcomes.names) + 1, len(hyperprior(space).mean) + 1
        self.hyperparameters = np.zeros(shape)
        if start is not None and start.size == self.hyperparameters.size:
            self.hyperparameters[:] = start.reshape(shape)

        self.surrogates: dict[int, Surrogate[Bend]] = {}
        self.beliefs: dict[int, Belief] = {}
        for column, readings in read_outcomes(space, trials).items():
            is_noisy = trials.noisy_outcomes[column]
            weights: dict[bool | None, float] = {is_noisy or None: 1.0}
            if for_reports and is_noisy is None:
                weights = _weigh_noise(readings)
            # A trial without a reading keeps proposals away, but must not narrow an interval.
            unread = self.units[~np.isfinite(trials.values[:, column]) & (not for_reports)]
            start = self.hyperparameters[column].copy()
            fits = [fit_measurement(readings, unread, kind, start, refit, max_points) for kind in weights]
            self.surrogates[column], self.hyperparameters[column] = fits[0], fits[0].hyperparameters
            parts = zip(fits, weights.values(), strict=True)
            self.beliefs[column] = Belief([Explanation(f.warp, f.process, w, for_reports) for f, w in parts])
        self.success = None
        if trials.failed.any() and self.surrogates:
            units, labels = self.units[~trials.pending], np.where(trials.failed, -1.0, 1.0)[~trials.pending]
            readings = Readings(space, units, labels, np.zeros(len(labels)), labels, may_bend=False)
            self.success = fit_measurement(
                readings, units[:0], True, self.hyperparameters[-1], refit, max_points
            )
            self.hyperparameters[-1] = self.success.hyperparameters

    def log_success(self, units: Array) -> Array:
        """Return the log probability that a run gives a result, by regression on the labels -1 and 1."""
        if self.success is None:
            return np.zeros(len(units))
        mean, std = self.success.process.predict(units)
        return special.log_ndtr((mean - self.success.warp.forward(np.zeros(1))) / std)

    def log_feasibility(self, units: Array) -> Array:
        """Return the log probability that the true outcomes meet all limits."""
        total, outcomes = np.zeros(len(units)), self.outcomes
        for column in self.surrogates.keys() & outcomes.limited:
            limits = outcomes.signs[column] * np.array([outcomes.lows[column], outcomes.highs[column]])
            total += self.beliefs[column].log_probability(units, np.sort(limits))
        return total

    def _values(self, units: Array, statistic: Callable[[Belief], Array]) -> Array:
        """Return a column for each outcome, in the user's units and signs; NaN for an unread one."""
        scores = np.full((len(units), len(self.outcomes.names)), np.nan)
        for column, belief in self.beliefs.items():
            scores[:, column] = statistic(belief)
        return self.outcomes.signs * scores

    def bounds(self, units: Array, n_stds: float) -> Array:
        """Return the quantiles of the true values at this many normal standard deviations to the better."""
        return self._values(units, lambda belief: belief.quantile(units, n_stds))

    def medians(self, units: Array) -> Array:
        return self._values(units, lambda belief: belief.median(units))

    def spreads(self, units: Array) -> Array:
        """Return the standard deviations of the normals that have equally wide 95% intervals."""
        width = special.ndtri(0.975)
        return np.abs(self.bounds(units, width) / 2 - self.bounds(units, -width) / 2) / width

    def is_in_play(self, units: Array) -> Array:
        """Tell whether points may be feasible, and are not surely beaten by a trial that probably is."""
        tried, outcomes = self.space.snap(self.units[~self.trials.failed]), self.outcomes
        objectives = [column for column in self.surrogates if column < outcomes.n_objectives]
        tried = tried[self.log_feasibility(tried) > np.log(0.5)]
        lower = outcomes.scores(self.bounds(tried, -CONFIDENCE_WIDTH))[:, objectives]
        upper = outcomes.scores(self.bounds(units, CONFIDENCE_WIDTH))[:, objectives]
        is_possible = self.log_feasibility(units) + self.log_success(units) > special.log_ndtr(
            -CONFIDENCE_WIDTH
        )
        for rival in lower[is_undominated(lower)]:
            is_possible &= (upper >= rival).any(axis=1)
        return is_possible

    def noise(self) -> Array:
        """Return the standard deviation of a typical reading of each outcome."""
        stds = np.full(len(self.outcomes.names), np.nan)
        for column, surrogate in self.surrogates.items():
            process, warp = surrogate.fitted, surrogate.warp
            slopes = warp.slope(warp.inverse(process.values))
            variances = process.learned_noise * process.noise_scale + process.known_noise
            stds[column] = np.median(np.sqrt(variances) / slopes) * warp.unit
        return stds
