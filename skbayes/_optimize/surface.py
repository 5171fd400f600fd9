"""The response surface: what the trials say about the whole space, for reports, plots and stopping."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from skbayes._optimize.acquisition import make_acquisition
from skbayes._optimize.local_search import local_search
from skbayes._optimize.model.surrogate import CONFIDENCE_WIDTH, Surrogate, fit_ranking
from skbayes._optimize.outcome_models import OutcomeModels
from skbayes._optimize.space.region import Region
from skbayes._optimize.trials import Trials
from skbayes._utils.threads import one_blas_thread
from skbayes._utils.typing import Array

N_SAMPLES = 2048  # the random points over which an average across the space is taken


def plausible_gain(surrogate: Surrogate, is_new: Callable[[Array], bool]) -> float:
    """Return how far the highest upper bound of an untried point lies above the best score."""
    region = surrogate.region
    units, bounds = local_search(
        region, surrogate.upper_bound, surrogate.incumbents, np.random.default_rng(0)
    )
    untried = (bound for point, bound in zip(region.points(units), bounds, strict=True) if is_new(point))
    top = max(next(untried, surrogate.best), surrogate.best)
    best, bound = surrogate.warp.inverse(np.array([surrogate.best, top])).tolist()
    return float(bound - best)


class Profile(NamedTuple):
    """The predicted score along some parameters. The arrays have one axis for each of them."""

    values: list[list[Any]]  # of each parameter
    mean: Array
    lower: Array  # The bounds lie two standard deviations of the warped score from the mean.
    upper: Array
    in_play: Array  # True where the best setting may still lie
    acquisition: Array  # higher is more worth trying


class ResponseSurface:
    """The surrogate of one outcome in the user's terms: that of ``models``, or else a ranking one."""

    def __init__(
        self,
        region: Region,
        trials: Trials,
        acquisition: str,
        models: OutcomeModels | None = None,
        column: int = 0,
    ) -> None:
        self.trials = trials.finished()
        self.scores = trials.outcomes.scores(self.trials.values)[:, column]
        if not np.isfinite(self.scores).any():
            raise ValueError("No trial has a finite result yet, so there is nothing to predict from.")
        self.region, self.space = region, region.space
        self.acquisition, self.sign = acquisition, trials.outcomes.signs[column]
        with one_blas_thread():
            self.surrogate: Surrogate = (
                models.surrogates[column] if models else fit_ranking(region, self.trials)
            )
        self._is_in_play = (models or self.surrogate).is_in_play

    def _unwarp(self, warped: Array) -> Array:
        return self.sign * self.surrogate.warp.inverse(warped)

    def share_in_play(self) -> float:
        """Return the share of the region that confidence bounds have not ruled out."""
        region, rng = self.region, np.random.default_rng(0)
        if region.few is not None:
            units = region.stand_ins(self.space.to_units(region.few))
        else:
            units = region.stand_ins(region.sample(rng.random((2 * N_SAMPLES, len(self.space.axes))), rng))
        # The best point is always in play, however small its neighbourhood.
        return float(max(self._is_in_play(units).sum(), 1) / len(units))

    def plausible_gain(self) -> float:
        with one_blas_thread():
            taken = set(map(self.space.key, self.trials.points))
            return plausible_gain(self.surrogate, lambda point: self.space.key(point) not in taken)

    def _branch_name(self) -> str | None:
        """Return the parameter that best tells the branches apart, and so is credited with their effect."""
        space = self.space
        ranks = {}
        for name in dict.fromkeys(space.names[1:]):
            columns = {branch.get(name) for branch in space.branches}
            axes = [space.axes[j] for j in columns if j is not None]
            is_fixed = all(axis.size == 1 for axis in axes)
            if len(axes) > 1 or (is_fixed and None in columns):
                is_choice = is_fixed or not any(axis.is_ordered for axis in axes)
                ranks[name] = is_choice, len(axes), is_fixed
        return max(ranks, key=ranks.__getitem__, default=None)

    def importance(self) -> dict[str, float]:
        """Return total Sobol indices of the warped score (Jansen 1999), as shares, largest first."""
        space = self.space
        first, second = np.random.default_rng(0).random((2, N_SAMPLES, len(space.axes)))
        names = np.array([self._branch_name(), *space.names[1:]], dtype=object)
        mean = self.surrogate.process.mean
        base = mean(self.region.snap(first))
        # A parameter's effect is the mean squared change in the prediction when it alone is drawn afresh.
        effects = {
            name: np.mean((mean(self.region.snap(np.where(names == name, second, first))) - base) ** 2)
            for name in dict.fromkeys(names[space.free])
            if name is not None
        }
        total = sum(effects.values()) if len(np.unique(self.scores)) > 1 else np.inf
        return {
            name: float(effects[name] / (total or 1)) for name in sorted(effects, key=lambda n: -effects[n])
        }

    def axis_index(self, names: Sequence[str]) -> tuple[Array, list[int]]:
        """Return the best trial whose branch tunes these parameters, and their axes in that branch."""
        space, trials = self.space, self.trials
        for point in trials.points[np.argsort(-self.scores, kind="stable")]:
            branch = space.branches[int(point[0])]
            if all(name in branch and space.free[branch[name]] for name in names):
                return point, [branch[name] for name in names]
        tuned = sorted({name for name, free in zip(space.names[1:], space.free[1:], strict=True) if free})
        raise ValueError(f"No trial tunes {list(names)} together. The tuned parameters are {tuned}.")

    def profile(self, names: Sequence[str], n_points: int = 100) -> Profile:
        """Vary some parameters over their ranges, with the others held at the best trial's values."""
        space = self.space
        anchor, columns = self.axis_index(names)
        sweeps = [list(dict.fromkeys(space.axes[j].from_unit(np.linspace(0, 1, n_points)))) for j in columns]
        shape = [len(sweep) for sweep in sweeps]
        points = np.tile(anchor, (math.prod(shape), 1))
        points[:, columns] = list(itertools.product(*sweeps))
        units = space.to_units(points)
        mean, std = self.surrogate.process.predict(units)
        ends = np.sort([self._unwarp(mean + side * CONFIDENCE_WIDTH * std) for side in (-1, 1)], axis=0)
        acquisition = make_acquisition(self.acquisition, self.surrogate, np.random.default_rng(0))(units)
        values = [
            [space.axes[j].value(code) for code in sweep] for j, sweep in zip(columns, sweeps, strict=True)
        ]
        arrays = self._unwarp(mean), *ends, self._is_in_play(units), acquisition
        return Profile(values, *(array.reshape(shape) for array in arrays))
