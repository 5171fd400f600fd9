"""A Gaussian process over warped scores."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skbayes._gaussian._factorize import cholesky, solve, whiten
from skbayes._optimize._kernel import JITTER, Embedded, Kernel, NegativeLogEvidence, fit_hyperparameters
from skbayes._optimize._space import Space
from skbayes._optimize._warp import Warp
from skbayes._typing import Array

MAX_POINTS = 600  # that the posterior rests on
MAX_FITTED_POINTS = 200  # that the hyperparameters rest on
PRIOR_QUANTILE = 0.25  # far from all trials, expect a poor score
CONFIDENCE_WIDTH = 2.0  # standard deviations, for ruling regions out


class Evidence(NamedTuple):
    """All trials so far, one row each."""

    points: Array
    scores: Array  # higher is better; NaN for a failure or a pending trial
    variances: Array  # of the scores that are estimates
    pending: Array
    seconds: Array | None = None  # given where cheap trials are preferred
    resolution: float = 0.0  # differences in score that are not worth magnifying

    def finished(self) -> Evidence:
        """Return the trials that are not pending, without their seconds."""
        done = ~self.pending
        columns = self.points[done], self.scores[done], self.variances[done], self.pending[done]
        return Evidence(*columns, resolution=self.resolution)


def _best_and_spread(ranks: Array, size: int) -> Array:
    """Return at most ``size`` rows: the best, and the others evenly over time."""
    if len(ranks) <= size:
        return np.arange(len(ranks))
    order = np.argsort(-ranks, kind="stable")
    best, others = order[: size // 2], np.sort(order[size // 2 :])
    return np.concatenate([best, others[np.linspace(0, len(others) - 1, size - len(best)).astype(int)]])


class Surrogate:
    """Needs one finite score. Its methods take snapped units and speak of warped scores."""

    def __init__(
        self, space: Space, evidence: Evidence, start: Array | None = None, level_poor: bool = False
    ) -> None:
        self.space = space
        units = space.to_units(evidence.points)
        finished = evidence.finished()
        scores, variances = finished.scores, finished.variances
        self.warp = Warp(scores, level_poor, evidence.resolution)
        warped = self.warp.forward(scores)
        extra_noise = np.nan_to_num(np.minimum(np.sqrt(variances) * self.warp.slope(scores), 1) ** 2)
        self.level = np.quantile(warped, PRIOR_QUANTILE)
        known = units[~evidence.pending]
        targets = warped - self.level

        rows = _best_and_spread(warped, MAX_FITTED_POINTS)
        loss = NegativeLogEvidence(space.inputs(known[rows]), targets[rows], extra_noise[rows])
        self.hyperparameters = fit_hyperparameters(loss, space.n_dimensions, start)
        self.kernel = Kernel(self.hyperparameters, len(space.ordered))

        rows = _best_and_spread(warped, MAX_POINTS)
        known, targets, extra_noise = known[rows], targets[rows], extra_noise[rows]
        self._condition(known, targets, extra_noise)
        mean, std = self.predict(known)
        self.leaders = known[np.argsort(-mean, kind="stable")[:5]]
        self.best, self.best_lower_bound = mean.max(), (mean - CONFIDENCE_WIDTH * std).max()
        if evidence.pending.any():
            # Pending trials count as if they had scored as expected, or as the best: that spreads the next.
            pending = units[evidence.pending][-MAX_POINTS:]
            believed = np.minimum(self.predict(pending)[0], self.best) - self.level
            extra_noise = np.pad(extra_noise, (0, len(pending)))
            self._condition(np.vstack([known, pending]), np.concatenate([targets, believed]), extra_noise)

    def embed(self, units: Array) -> Embedded:
        return self.kernel.embed(self.space.inputs(units))

    def _condition(self, units: Array, targets: Array, extra_noise: Array) -> None:
        self._inputs = self.embed(units)
        self._noise = self.kernel.noise + JITTER + extra_noise
        self._factor = cholesky(
            self.kernel(self._inputs, self._inputs) + np.diag(self._noise), overwrite=True
        )
        self._alpha = solve(self._factor, targets)

    def mean(self, units: Array) -> Array:
        inputs = self.embed(units)
        return self.level + self.kernel(inputs, self._inputs) @ self._alpha

    def predict(self, units: Array) -> tuple[Array, Array]:
        """Return the mean and the standard deviation, without noise."""
        inputs = self.embed(units)
        cross = self.kernel(inputs, self._inputs)
        mean = self.level + cross @ self._alpha
        explained = whiten(self._factor, cross.T, overwrite=True)
        variance = self.kernel.diagonal(inputs) - np.einsum("ij,ij->j", explained, explained)
        return mean, np.sqrt(np.maximum(variance, 1e-12))

    def upper_bound(self, units: Array) -> Array:
        mean, std = self.predict(units)
        return mean + CONFIDENCE_WIDTH * std

    def is_in_play(self, units: Array) -> Array:
        """Tell whether points may still be the best: their upper bound reaches the best lower bound."""
        return self.upper_bound(units) >= self.best_lower_bound

    def draw(self, rng: np.random.Generator) -> Callable[[Array], Array]:
        """Return a function from the posterior: one from the prior, corrected by the data (Matheron)."""
        seed = int(rng.integers(2**62))
        noisy = self.kernel.prior_draw(self._inputs, seed) + rng.normal(scale=np.sqrt(self._noise))
        alpha = self._alpha - solve(self._factor, noisy)

        def function(units: Array) -> Array:
            inputs = self.embed(units)
            prior = self.level + self.kernel.prior_draw(inputs, seed)
            return prior + self.kernel(inputs, self._inputs) @ alpha

        return function
