"""The forecast of one item at some rows, from its own course and from what all items share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from skbayes._gaussian.likelihoods.warped import Warped
from skbayes._gp.forecasting.components import Parts, carried
from skbayes._gp.forecasting.course import Belief, Course, Paths
from skbayes._gp.forecasting.shared import Shared
from skbayes._gp.forecasting.structure import Structure
from skbayes._gp.solvers.base import draw_jointly
from skbayes._utils.typing import Array


class Item(NamedTuple):
    """The fit of one item."""

    course: Course | None  # Its posteriors hold only the narrow rows. It is None for an item without rows.
    likelihood: Warped
    level: float  # its multiple of the shared course
    aside: Array  # which of its rows are set aside
    spreads: dict[str, float]  # of the effect of each column
    loading: float = 0.0  # how much more than that it has of the shared trend
    doubt: tuple[float, float] = 0.0, 0.0  # without rows, the variances of its level and of its noise


def loadings(parts: Array, leak: Array) -> Array:
    """Return the features by which an item follows each shared component more or less than the others do.

    The trend lacks the ``leak`` from the targets at its own time, or an item could follow its own noise.
    """
    return np.column_stack([parts[:, 0] - 1 - leak, parts[:, 1:]])


def widened(course: Course, widen: Callable[[Array], Array]) -> Course:
    """Return the course with other inputs in its posteriors, which then factorise again on demand."""

    def moved(posterior: Any) -> Any:
        return None if posterior is None else replace(posterior, X=widen(posterior.X))

    return replace(course, lasting=moved(course.lasting), passing=moved(course.passing))


@dataclass(frozen=True, eq=False)
class ItemForecast:
    """An item at some narrow rows. f is its own course, plus the shared one, plus the effects of gaps."""

    item: Item
    structure: Structure  # of its own course
    rows: Array
    shared: Shared | None = None  # None if there are no other items
    timed: tuple[Array, Array] | None = None  # sorted times, and Shared.timed at those

    def _timed(self, X: Array) -> Array:
        assert self.timed is not None
        return self.timed[1][np.searchsorted(self.timed[0], X[:, 0])]

    def _shared_parts(self, X: Array) -> Array:
        assert self.shared is not None
        return self._timed(X)[:, :-1] + self.shared.effects(X)

    def widen(self, rows: Array) -> Array:
        """Return the inputs of the item's own course."""
        X = self.structure.basis(rows)
        return (
            X
            if self.shared is None
            else np.hstack([X, loadings(self._shared_parts(X), self._timed(X)[:, -1])])
        )

    @cached_property
    def X(self) -> Array:
        return self.widen(self.rows)

    @cached_property
    def course(self) -> Course:
        assert self.item.course is not None
        return self.item.course if self.shared is None else widened(self.item.course, self.widen)

    def _in_own_units(self, f: Array) -> Array:
        assert self.shared is not None
        item = self.item
        if item.course is not None:  # Both transforms touch the identity at the usual target.
            return item.level * f
        relative = self.shared.warp.inverse(f)
        return item.likelihood.warp(
            item.level * (relative if item.likelihood.warp.is_identity else relative.clip(min=1e-3))
        )

    @cached_property
    def baseline(self) -> tuple[Array, Array]:
        """The mean and the standard deviation of the shared course, on the scale of the item's f."""
        if self.shared is None:
            return np.zeros(len(self.rows)), np.zeros(len(self.rows))
        X = self.X[:, : len(self.shared.weights)]
        mean, variance = self.shared.course.belief(X).moments()
        mean, std = mean + X @ self.shared.correction, np.sqrt(variance)
        spread = (self._in_own_units(mean + std) - self._in_own_units(mean - std)) / 2
        return self._in_own_units(mean), abs(spread + self.item.loading * std)

    def _gap_covariance(self, only_diagonal: bool = False) -> Any:
        """Return the covariance of the effects of the columns that these rows leave open."""
        total: Any = 0.0
        for name, (shares, memory) in self.structure.basis.unknowns(self.rows).items():
            stds, times = shares * self.item.spreads.get(name, 0.0), self.rows[:, 0]
            total += (
                stds**2
                if only_diagonal
                else np.outer(stds, stds) * np.exp(-abs(times[:, None] - times) / memory)
            )
        return total + self.item.doubt[0]

    def _with_others(self, own: Belief) -> Belief:
        mean, std = self.baseline
        return own._replace(
            means=own.means + mean, variances=own.variances + std**2 + self._gap_covariance(True)
        )

    @cached_property
    def belief(self) -> Belief:
        """The distribution at each row."""
        if self.item.course is None:
            return self._with_others(
                Belief.gaussian(np.zeros(len(self.rows)), np.zeros(len(self.rows)), self.item.doubt[1])
            )
        return self._with_others(self.course.belief(self.X))

    def left_out(self, is_used: Array) -> Belief:
        """Return the belief at each row without its own target. ``is_used`` marks the course's rows."""
        if self.item.course is None:
            return self.belief
        posterior: Any = self.course.posterior
        moments = np.zeros((2, len(self.X)))
        moments[:, is_used] = posterior.left_out()
        if not is_used.all():
            moments[:, ~is_used] = posterior.marginals(self.X[~is_used])
        return self._with_others(
            Belief.gaussian(moments[0], moments[1], posterior.prior.noise, self.course.risks.spikes)
        )

    def own_covariance(self) -> Array:
        """Return the covariance of f without the shared course."""
        n = len(self.rows)
        return (
            np.zeros((n, n)) if self.item.course is None else self.course.covariance(self.X)
        ) + self._gap_covariance()

    def paths(self, scores: Array, rng: np.random.Generator) -> Paths:
        """Return joint draws, given those of the shared course as standard scores."""
        (mean, std), (n, n_samples) = self.baseline, scores.shape
        zeros = np.zeros((n, 1))
        own = (
            Paths(zeros, zeros, zeros)
            if self.item.course is None
            else self.course.paths(self.X, n_samples, rng)
        )
        deviations, unknown = own.deviations + std[:, None] * scores, self._gap_covariance()
        if np.any(unknown):
            deviations += draw_jointly(np.zeros(n), np.zeros((n, n)) + unknown, n_samples, rng)
        variances = own.variances + (std**2 + self._gap_covariance(True))[:, None]
        return Paths(own.means + mean[:, None], variances, deviations)

    def parts(self) -> Parts:
        """Return the components of f."""
        names, n = self.structure.components, len(self.rows)
        parts = {name: np.zeros((2, n)) for name in names}
        if self.item.course is not None:
            parts |= self.structure.parts(self.course.posterior, self.X)
        if self.shared is None:
            return parts
        X = self.X[:, : len(self.shared.weights)]
        means, common = self._shared_parts(X), self.shared.structure.parts(self.shared.course.posterior, X)
        common = {name: np.array([means[:, j], common[name][1]]) for j, name in enumerate(names)}
        common = carried(common, lambda shift: self._in_own_units(means.sum(axis=1) + shift))
        return {
            name: np.array([own[0] + common[name][0], np.hypot(own[1], common[name][1])])
            for name, own in parts.items()
        }
