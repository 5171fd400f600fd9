"""A surrogate for each outcome, and one for whether a run succeeds at all."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import special

from skbayes._optimize.model.belief import Belief, Explanation
from skbayes._optimize.model.fit import MAX_POINTS, Fitted, fit_readings, weigh_noise
from skbayes._optimize.model.kernel import hyperprior
from skbayes._optimize.model.readings import NOISY, PERHAPS_NOISY, Readings
from skbayes._optimize.model.surrogate import CONFIDENCE_WIDTH, Surrogate
from skbayes._optimize.model.warp import ScoreWarp
from skbayes._optimize.pareto import is_undominated
from skbayes._optimize.space.region import Region
from skbayes._optimize.space.space import Space
from skbayes._optimize.trials import Trials
from skbayes._utils.typing import Array

LEAST_DOUBT = 0.005  # An explanation that is less probable than this is dropped.


def read_outcomes(space: Space, trials: Trials) -> dict[int, Readings]:
    """Return the readings of each outcome that has one, by its column."""
    units, readings = space.to_units(trials.points), {}
    for column, scores in enumerate(trials.readings.T):
        if (rows := np.isfinite(scores)).any():
            readings[column] = Readings(space, units[rows], scores[rows], trials.errors[rows, column])
    return readings


def _explanations(readings: Readings) -> list[tuple[Fitted, float]]:
    """Return the fits with noise and with next to none, and their probabilities, the larger first."""
    noisy = fit_readings(readings, NOISY)
    trusted = readings.take(np.delete(np.arange(len(readings.scores)), noisy.mistakes))
    chance = float(special.expit(weigh_noise(trusted)[1]))
    if chance > 1 - LEAST_DOUBT:
        return [(noisy, 1.0)]
    exact = fit_readings(readings, PERHAPS_NOISY)
    if chance < LEAST_DOUBT:
        return [(exact, 1.0)]
    return sorted([(exact, 1 - chance), (noisy, chance)], key=lambda pair: -pair[1])


class OutcomeModels:
    """The models of trials. ``surrogates`` lacks the columns that have no reading yet.

    Models ``for_reports`` take more care over their uncertainty. They are widened, and where it is open
    whether an outcome is noisy, they weigh both explanations. ``is_noisy`` says so of a lone outcome.
    Models that are ``trusting`` take no reading for a mistake.
    """

    def __init__(
        self,
        region: Region,
        trials: Trials,
        start: Array | None = None,
        refit: bool = True,
        max_points: int = MAX_POINTS,
        for_reports: bool = False,
        is_noisy: bool = False,
        trusting: bool = False,
    ) -> None:
        self.region, self.space, self.trials, self.outcomes = region, region.space, trials, trials.outcomes
        self.units = self.space.to_units(trials.points)
        all_readings = read_outcomes(self.space, trials)
        # The hyperparameters have a row for each outcome, and a last one for success. Zeros start afresh.
        shape = (
            len(self.outcomes.names) + 1,
            len(hyperprior(self.space, NOISY.noise, NOISY.stretch_std).mean) + 1,
        )
        self.hyperparameters = np.zeros(shape)
        if start is not None and start.size == self.hyperparameters.size:
            self.hyperparameters[:] = start.reshape(shape)

        self.surrogates: dict[int, Surrogate] = {}
        self.beliefs: dict[int, Belief] = {}
        self.is_mistake = np.zeros(trials.values.shape, dtype=bool)  # the readings that the models set aside
        for column, readings in all_readings.items():
            verdict, is_read = trials.noisy_outcomes[column], np.isfinite(trials.readings[:, column])
            if for_reports and verdict is None:
                fits = _explanations(readings)
            else:
                has_noise = verdict or (verdict is None and is_noisy and len(all_readings) == 1)
                # Without noise, a surprise is likelier a discovery, which proposals must follow up.
                is_trusted = trusting or not (has_noise or for_reports)
                options = self.hyperparameters[column].copy(), refit, max_points, is_trusted
                fits = [(fit_readings(readings, NOISY if has_noise else PERHAPS_NOISY, *options), 1.0)]
            fitted = fits[0][0]
            self.hyperparameters[column] = fitted.hyperparameters
            self.is_mistake[np.flatnonzero(is_read)[fitted.mistakes], column] = True
            # A trial without a reading keeps proposals away, but must not narrow an interval.
            self.surrogates[column] = Surrogate(fitted, region, self.units[~is_read & (not for_reports)])
            processes = [self.surrogates[column].process, *(fit.process for fit, _ in fits[1:])]
            parts = zip(fits, processes, strict=True)
            self.beliefs[column] = Belief([Explanation(f.warp, p, w, for_reports) for (f, w), p in parts])
        self.success = None
        if trials.failed.any() and self.surrogates:
            units, labels = self.units[~trials.pending], np.where(trials.failed, -1.0, 1.0)[~trials.pending]
            readings = Readings(self.space, units, labels, np.zeros(len(labels)), ScoreWarp(labels, 0))
            self.success = fit_readings(readings, NOISY, self.hyperparameters[-1, :-1], refit, max_points)
            self.hyperparameters[-1, :-1] = self.success.hyperparameters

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

    def expected_scores(self, units: Array) -> Array:
        """Return the scores of the medians. The distance to a target is the root of its mean square."""
        scores, aimed = self.outcomes.scores(self.medians(units)), list(self.outcomes.targets)
        if aimed:
            scores[:, aimed] = -np.hypot(scores, self.spreads(units))[:, aimed]
        return scores

    def _score_bounds(self, units: Array) -> tuple[Array, Array]:
        """Return the worst and the best score within the confidence bounds."""
        low, high = (self.bounds(units, side * CONFIDENCE_WIDTH) for side in (-1, 1))
        worst = np.minimum(self.outcomes.scores(low), self.outcomes.scores(high))
        for column, target in self.outcomes.targets.items():
            high[:, column] = np.clip(target, low[:, column], high[:, column])
        return worst, self.outcomes.scores(high)

    def is_in_play(self, units: Array) -> Array:
        """Tell whether points may be feasible, and are not surely beaten by a trial that probably is."""
        tried, outcomes = self.region.stand_ins(self.units[~self.trials.failed]), self.outcomes
        objectives = [column for column in self.surrogates if column < outcomes.n_objectives]
        tried = tried[self.log_feasibility(tried) > np.log(0.5)]
        lower, upper = (
            self._score_bounds(tried)[0][:, objectives],
            self._score_bounds(units)[1][:, objectives],
        )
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
