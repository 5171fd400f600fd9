"""The next point to try, as a pure function of the trials so far and a seed."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

import numpy as np

from skbayes._gp._matern import squared_distances
from skbayes._optimize._acquisition import make_acquisition
from skbayes._optimize._climb import MAX_LISTED, WHOLE_CUBE, Box, climb
from skbayes._optimize._landscape import plausible_gain
from skbayes._optimize._space import Space
from skbayes._optimize._surrogate import Evidence, Surrogate
from skbayes._optimize._threads import one_blas_thread
from skbayes._typing import Array

DESIGN = 2, 0.4  # points in the first design: a base, and so many for each parameter
MAX_DESIGN = 12
CYCLE = 4
RADIUS = 0.3
ARD = 0.7
N_MOVING = 3
END = 0.14, 0.4
SUB_START = 6
PHASE = 0
STALL = 0.1, 0.06, 2, 0.4, 4
COST_WEIGHT = 0.2  # of the acquisition, for each factor e in predicted seconds


class Proposer:
    """Tries the given points, then the centre and a Latin hypercube, then follows the surrogate."""

    def __init__(
        self, space: Space, seed: int, acquisition: str, initial_points: Sequence[Array] = ()
    ) -> None:
        self.space, self.seed, self.acquisition, self.initial_points = (
            space,
            seed,
            acquisition,
            initial_points,
        )
        size = int(DESIGN[0] + DESIGN[1] * space.n_dimensions) + len(space.branches) - 1
        size = int(np.clip(size, 4, MAX_DESIGN))
        rng = np.random.default_rng([seed])
        strata = rng.permuted(np.tile(np.arange(size), (len(space.axes), 1)), axis=1).T
        design = (strata + rng.random(strata.shape)) / size
        design[0, [j for j in space.ordered if j not in space.nominal]] = 0.5
        self.design = space.from_units(design)

    def propose(
        self, evidence: Evidence, hyperparameters: Array | None, tol: float | None = None, budget: float = np.inf
    ) -> tuple[Array, Array | None] | None:
        """Return a new point and the surrogate's hyperparameters; None if none is left, or worth ``tol``."""
        space = self.space
        taken = set(map(space.key, evidence.points))
        planned = [*self.initial_points, *(self.design if len(taken) < len(self.design) else [])]
        if (point := self._first_new(planned, taken)) is not None:
            return point, hyperparameters
        rng = np.random.default_rng([self.seed, len(evidence.points)])
        scores = evidence.scores[~evidence.pending]
        can_stop = tol is not None and np.isfinite(scores).sum() >= max(2 * len(self.design), 10)
        with one_blas_thread():
            if len(np.unique(scores)) > 1:
                surrogate = Surrogate(space, evidence, hyperparameters, level_poor=True)
                if can_stop and plausible_gain(space, evidence, surrogate.hyperparameters) <= tol:  # type: ignore[operator]
                    return None
                point = self._first_new(self._ranked(surrogate, evidence, rng, budget), taken)
                hyperparameters = surrogate.hyperparameters
            elif can_stop:
                return None
            if point is None:
                point = self._first_new(self._far_away(evidence, rng), taken)
        return None if point is None else (point, hyperparameters)

    def _first_new(self, points: Sequence[Array] | Array, taken: set[Hashable]) -> Array | None:
        return next((point.copy() for point in points if self.space.key(point) not in taken), None)

    def _ranked(self, surrogate: Surrogate, evidence: Evidence, rng: np.random.Generator, budget: float) -> Array:
        """Return points by their worth, with the leading ones that are ruled out moved back."""
        n_trials = len(evidence.points)
        warped = surrogate.warp.forward(evidence.scores[~evidence.pending])
        stall = len(warped) - 1 - np.argmax(warped >= warped.max() - STALL[0])
        least_std = np.clip(STALL[1] * (stall - STALL[2]), 0, STALL[3])
        is_end = n_trials >= (1 - END[0]) * budget
        if is_end and not evidence.resolution or n_trials % STALL[4] == 1:
            least_std = 0
        worth = make_acquisition(self.acquisition, surrogate, rng, END[1] if is_end else 1, least_std)
        box = self._box(surrogate, n_trials, rng)
        cost = self._log_seconds(evidence)
        units, _ = climb(self.space, lambda u: worth(u) - COST_WEIGHT * cost(u), surrogate.leaders, rng, box)
        leading = units[:64]
        units[:64] = leading[np.argsort(~surrogate.is_in_play(leading), kind="stable")]
        return self.space.from_units(units)

    def _box(self, surrogate: Surrogate, n_trials: int, rng: np.random.Generator) -> Box:
        space = self.space
        lengths = surrogate.kernel.lengths
        radii = np.ones(len(space.axes))
        if n_trials % CYCLE and len(lengths):
            radii[space.ordered] = RADIUS * (lengths / np.exp(np.log(lengths).mean())) ** ARD
            radii[space.nominal] = 1
        centre = surrogate.leaders[0]
        if (n_trials + PHASE) % CYCLE and n_trials >= SUB_START:
            movable = np.flatnonzero(space.free & space.active_axes(centre[None])[0])
            radii[rng.permutation(movable)[N_MOVING:]] = 0
        return Box(np.maximum(centre - radii, 0), np.minimum(centre + radii, 1))

    def _log_seconds(self, evidence: Evidence) -> Callable[[Array], Array | float]:
        """Return a ridge regression of log seconds on the units, up to a constant."""
        if evidence.seconds is None:
            return lambda units: 0.0
        timed = np.isfinite(evidence.scores)
        free = self.space.free
        units = self.space.to_units(evidence.points[timed])[:, free]
        centred = units - units.mean(axis=0)
        logs = np.log(evidence.seconds[timed] + 0.01)
        slopes = np.linalg.solve(centred.T @ centred + 0.1 * np.eye(free.sum()), centred.T @ logs)
        return lambda units: units[:, free] @ slopes

    def _far_away(self, evidence: Evidence, rng: np.random.Generator) -> Array:
        """Return random points, first the one among a few that is farthest from all trials."""
        space = self.space
        if space.size <= MAX_LISTED:
            points = rng.permutation(space.all_points())
        else:
            points = space.from_units(rng.random((MAX_LISTED, len(space.axes))))
        distances = squared_distances(space.to_units(points[:16]), space.to_units(evidence.points)).min(
            axis=1
        )
        points[:16] = points[np.argsort(-distances, kind="stable")]
        return points
