"""The next point to try, as a pure function of the trials so far and a seed."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

import numpy as np

from skbayes._gp._matern import squared_distances
from skbayes._optimize._acquisition import make_acquisition
from skbayes._optimize._climb import MAX_LISTED, climb
from skbayes._optimize._landscape import plausible_gain
from skbayes._optimize._space import Space
from skbayes._optimize._surrogate import Evidence, Surrogate
from skbayes._optimize._tactics import choose_tactics, leaves_plateau
from skbayes._optimize._threads import one_blas_thread
from skbayes._typing import Array

DESIGN_SIZES = 4, 12  # the least and the most points in the first design
COST_WEIGHT = 0.2  # of the acquisition, for each factor e in predicted seconds


class Proposer:
    """Tries the given points, then the centre and a Latin hypercube, then follows the surrogate."""

    def __init__(
        self, space: Space, seed: int, acquisition: str, initial_points: Sequence[Array] = ()
    ) -> None:
        self.space, self.seed = space, seed
        self.acquisition, self.initial_points = acquisition, initial_points
        size = int(np.clip(1 + space.n_dimensions // 4 + len(space.branches), *DESIGN_SIZES))
        rng = np.random.default_rng([seed])
        strata = rng.permuted(np.tile(np.arange(size), (len(space.axes), 1)), axis=1).T
        design = (strata + rng.random(strata.shape)) / size
        design[0, [j for j in space.ordered if j not in space.nominal]] = 0.5
        self.design = space.from_units(design)

    def propose(
        self,
        evidence: Evidence,
        hyperparameters: Array | None,
        tol: float | None = None,
        budget: float = np.inf,
    ) -> tuple[Array, Array | None] | None:
        """Return a new point and the surrogate's hyperparameters; None if none is left, or worth ``tol``.

        ``budget`` is the number of trials that there will be in all.
        """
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
                if not leaves_plateau(evidence, budget):
                    point = self._first_new(self._ranked(surrogate, evidence, rng, budget), taken)
                hyperparameters = surrogate.hyperparameters
            elif can_stop:
                return None
            if point is None:
                point = self._first_new(self._far_away(evidence, rng), taken)
        return None if point is None else (point, hyperparameters)

    def _first_new(self, points: Sequence[Array] | Array, taken: set[Hashable]) -> Array | None:
        return next((point.copy() for point in points if self.space.key(point) not in taken), None)

    def _ranked(
        self, surrogate: Surrogate, evidence: Evidence, rng: np.random.Generator, budget: float
    ) -> Array:
        """Return points by their worth, with the leading ones that are ruled out moved back."""
        tactics = choose_tactics(surrogate, evidence, budget, rng)
        worth = make_acquisition(self.acquisition, surrogate, rng, tactics.daring, tactics.least_std)
        cost = self._log_seconds(evidence)
        units, _ = climb(
            self.space, lambda u: worth(u) - COST_WEIGHT * cost(u), surrogate.leaders, rng, tactics.box
        )
        leading = units[:64]
        units[:64] = leading[np.argsort(~surrogate.is_in_play(leading), kind="stable")]
        return self.space.from_units(units)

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
        distances = squared_distances(space.to_units(points[:16]), space.to_units(evidence.points))
        points[:16] = points[np.argsort(-distances.min(axis=1), kind="stable")]
        return points
