"""What the trials say about the space as a whole: for reports, plots and stopping."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from skbayes._optimize._acquisition import make_acquisition
from skbayes._optimize._axes import identity
from skbayes._optimize._climb import MAX_LISTED, climb
from skbayes._optimize._space import Space
from skbayes._optimize._surrogate import CONFIDENCE_WIDTH, Evidence, Surrogate
from skbayes._optimize._threads import one_blas_thread
from skbayes._typing import Array

N_SAMPLES = 2048


def plausible_gain(space: Space, evidence: Evidence, start: Array | None = None) -> float:
    """Return how far the highest upper bound of an untried point lies above the best score."""
    known = evidence.finished()
    surrogate = Surrogate(space, known, start)
    units, bounds = climb(space, surrogate.upper_bound, surrogate.leaders, np.random.default_rng(0))
    taken = set(map(space.key, known.points))
    untried = (
        b for point, b in zip(space.from_units(units), bounds, strict=True) if space.key(point) not in taken
    )
    top = max(next(untried, surrogate.best), surrogate.best)
    return float(np.diff(surrogate.warp.inverse(np.array([surrogate.best, top])))[0])


class Profile(NamedTuple):
    """The predicted score along some parameters. The arrays have one axis for each of them."""

    values: list[list[Any]]  # of each parameter
    mean: Array
    lower: Array  # two standard deviations of the warped score below, and above
    upper: Array
    in_play: Array
    acquisition: Array  # higher is more worth trying


class Landscape:
    """The surrogate in the user's terms. ``sign`` is -1 where lower values are better."""

    def __init__(self, space: Space, evidence: Evidence, acquisition: str, sign: int = 1) -> None:
        if not np.isfinite(evidence.scores).any():
            raise ValueError("No trial has a finite result yet, so there is nothing to predict from.")
        self.space, self.acquisition, self.sign = space, acquisition, sign
        self.evidence = evidence.finished()
        self.best_point = self.evidence.points[np.nanargmax(self.evidence.scores)]
        with one_blas_thread():
            self.surrogate = Surrogate(space, self.evidence)

    def _unwarp(self, warped: Array) -> Array:
        return self.sign * self.surrogate.warp.inverse(warped)

    def predict(self, points: Array) -> tuple[Array, Array]:
        """Return the median, and half the width of the central 68% interval."""
        blocks = np.array_split(self.space.to_units(points), len(points) // N_SAMPLES + 1)
        mean, std = np.hstack([self.surrogate.predict(block) for block in blocks])
        return self._unwarp(mean), np.abs(self._unwarp(mean + std) - self._unwarp(mean - std)) / 2

    def share_in_play(self) -> float:
        space = self.space
        if space.size <= MAX_LISTED:
            units = space.to_units(space.all_points())
        else:
            units = space.snap(np.random.default_rng(0).random((2 * N_SAMPLES, len(space.axes))))
        # The best point is always in play, however small its neighbourhood.
        return float(max(self.surrogate.is_in_play(units).sum(), 1) / len(units))

    def plausible_gain(self) -> float:
        with one_blas_thread():
            return plausible_gain(self.space, self.evidence, self.surrogate.hyperparameters)

    def _branch_name(self) -> str:
        """Return the parameter whose fixed values tell the branches apart, if there is one."""
        space = self.space
        for name in space.branches[0]:
            axes = [space.axes[branch[name]] for branch in space.branches if name in branch]
            if len({identity(axis.value(0)) for axis in axes if axis.size == 1}) == len(space.branches):
                return name
        return "branch"

    def importance(self) -> dict[str, float]:
        """Return each parameter's total effect on the warped score (Jansen), as shares, largest first."""
        space = self.space
        first, second = np.random.default_rng(0).random((2, N_SAMPLES, len(space.axes)))
        names = np.array([self._branch_name(), *space.names[1:]], dtype=object)
        base = self.surrogate.mean(space.snap(first))
        effects = {
            name: np.mean(
                (self.surrogate.mean(space.snap(np.where(names == name, second, first))) - base) ** 2
            )
            for name in dict.fromkeys(names[space.free])
        }
        total = sum(effects.values()) if len(np.unique(self.evidence.scores)) > 1 else np.inf
        return {
            name: float(effects[name] / (total or 1)) for name in sorted(effects, key=lambda n: -effects[n])
        }

    def axis_index(self, names: Sequence[str]) -> tuple[Array, list[int]]:
        """Return the best trial whose branch tunes these parameters, and their axes in that branch."""
        space, evidence = self.space, self.evidence
        for point in evidence.points[np.argsort(-evidence.scores, kind="stable")]:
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
        mean, std = self.surrogate.predict(units)
        ends = np.sort([self._unwarp(mean + side * CONFIDENCE_WIDTH * std) for side in (-1, 1)], axis=0)
        worth = make_acquisition(self.acquisition, self.surrogate, np.random.default_rng(0))(units)
        values = [
            [space.axes[j].value(code) for code in sweep] for j, sweep in zip(columns, sweeps, strict=True)
        ]
        arrays = self._unwarp(mean), *ends, self.surrogate.is_in_play(units), worth
        return Profile(values, *(array.reshape(shape) for array in arrays))
