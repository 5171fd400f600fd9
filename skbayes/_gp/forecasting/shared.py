"""What the items of a panel have in common: the course of their mean, relative to each item's level."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from skbayes._gaussian.likelihoods.warp import Warp
from skbayes._gp.forecasting.course import Course
from skbayes._gp.forecasting.fit import fit_series
from skbayes._gp.forecasting.history import History
from skbayes._gp.forecasting.structure import Structure
from skbayes._gp.solvers.base import draw_jointly
from skbayes._utils.blocks import evenly_spaced
from skbayes._utils.typing import Array

COMMON_NOISE = 0.2  # About this share of an item's noise is common to all, and does not average out.
N_SWEEPS = 6  # between the items' levels and their mean at each time
CLIP = 3.0  # A row is far from the mean beyond this many times its item's 95th percentile of such distances.
WITHIN_ITEMS = 100  # So many items show what the columns do that differ between items.


class Rows(NamedTuple):
    """The narrow rows of a panel, sorted by item and then by time."""

    X: Array
    y: Array
    items: Array

    def take(self, chosen: Array) -> Rows:
        """Return some of them."""
        return Rows(*(values[chosen] for values in self))

    def by_item(self) -> dict[int, slice]:
        """Return the rows of each item."""
        items, starts = np.unique(self.items, return_index=True)
        return dict(zip(items.tolist(), map(slice, starts, [*starts[1:], len(self.y)]), strict=True))


def _two_way_fit(rows: Rows, places: Array, is_robust: bool) -> tuple[Array, Array, Array]:
    """Return each row's level and weight, and the mean of ``y / level`` at each time."""
    slices = list(rows.by_item().values())
    items = np.repeat(np.arange(len(slices)), [each.stop - each.start for each in slices])
    sizes, y = np.bincount(items), rows.y

    def bound(values: Array) -> Array:
        return CLIP * np.array([np.quantile(abs(values[each]), 0.95) or np.inf for each in slices])[items]

    if is_robust:
        y = np.clip(y, -CLIP * (limit := bound(y)), CLIP * limit)
    least, say = (abs(y).mean() or 1) / 2, np.ones(len(y))  # Items of zeros get half of a usual row.

    def levels_under(mean: Array) -> Array:
        totals, expected = np.bincount(items, abs(y) * say), np.bincount(items, mean * say)
        return (np.where(totals > 0, totals, least) / np.maximum(expected, 0.1 * sizes))[items]

    levels = levels_under(np.ones(len(y)))
    mean = np.bincount(places, y / levels) / np.bincount(places)
    for sweep in range(N_SWEEPS):
        # A short item may have seen only the high season.
        levels = levels_under(mean[places] if y.min() >= 0 else np.ones(len(y)))
        errors = y / levels - mean[places]
        errors -= (np.bincount(items, errors) / sizes)[items]
        # A far row first pulls with a limited force, and has no say once the mean has left it.
        pulls = (
            np.minimum(1, bound(errors) / np.maximum(abs(errors), 1e-300)) if is_robust else np.ones(len(y))
        )
        variances = np.bincount(items, (pulls * errors) ** 2) / sizes
        weights = (1 / (1 + variances / (np.quantile(variances, 0.25) or np.mean(variances) or 1)))[items]
        say = pulls if sweep < N_SWEEPS - 3 else np.where(pulls < 1, 1e-3 * pulls, 1)
        weights *= say
        mean = mean + np.bincount(places, weights * errors) / np.bincount(places, weights)
    return levels, weights / weights.mean(), mean.clip(min=0) if y.min() >= 0 else mean


@dataclass(frozen=True, eq=False)
class Shared:
    """The course of the mean, and the weights of its features."""

    structure: Structure
    course: Course
    warp: Warp
    weights: Array  # (width, n_components)
    correction: Array  # (width,) the part of them that the course does not know of

    def _without_features(self, times: Array) -> Array:
        return np.pad(times[:, None], [(0, 0), (0, len(self.weights) - 1)])

    def correlation(self, times: Array) -> Array:
        """Return that of the course between distinct times."""
        covariance = self.course.covariance(self._without_features(times))
        stds = np.sqrt(covariance.diagonal().clip(min=1e-300))
        return covariance / stds / stds[:, None]

    def scores(self, times: Array, n_samples: int, rng: np.random.Generator) -> Array:
        """Return joint draws of the course at distinct times, as standard scores."""
        return draw_jointly(np.zeros(len(times)), self.correlation(times), n_samples, rng)

    def timed(self, times: Array) -> Array:
        """Return what the time alone gives to each component and, last, what its own mean adds to f."""
        posterior: Any = self.course.posterior
        X, leaks = self._without_features(times), np.zeros(len(times))
        parts, is_known = (
            self.structure.parts(posterior, X, only_times=True),
            np.isin(times, posterior.X[:, 0]),
        )
        if is_known.any():
            fitted = (
                posterior.prior.mean + posterior.targets - posterior.row_noise * posterior.system.solution
            )
            leaks[is_known] = (fitted - posterior.left_out()[0])[
                np.searchsorted(posterior.X[:, 0], times[is_known])
            ]
        return np.column_stack(
            [*(parts[name][0] if name in parts else 0 * times for name in self.structure.components), leaks]
        )

    def effects(self, X: Array) -> Array:
        """Return what the features give to each component."""
        return X @ self.weights


def fit_shared(rows: Rows, structure: Structure, is_chance: bool) -> tuple[Shared, Array]:
    """Return the common course, and each row's level."""
    times, places = np.unique(rows.X[:, 0], return_inverse=True)
    levels, weights, mean = _two_way_fit(rows, places, not is_chance)
    totals, X = np.bincount(places, weights), np.zeros((len(times), structure.basis(rows.X[:1]).shape[1]))
    for each in rows.by_item().values():
        features = weights[each, None] * structure.basis(rows.X[each])
        if len(np.unique(places[each])) == len(features):
            X[places[each]] += features
        else:
            np.add.at(X, places[each], features)
    X /= totals[:, None]
    X[:, 0], variances = times, COMMON_NOISE + (1 - COMMON_NOISE) / totals
    scales, is_free = np.sqrt(variances / variances.min()), not is_chance
    history = History(X, mean, 0, np.ones(len(X)), scales, has_events=is_free, has_transform=is_free)
    fit = fit_series(history, structure.model)
    found = structure.weights(fit.course.posterior)
    shared = Shared(structure, fit.course, fit.warp, found, 0 * found[:, 0])
    return _with_own_columns(shared, rows, places, levels, X), levels


def _with_own_columns(shared: Shared, rows: Rows, places: Array, levels: Array, means: Array) -> Shared:
    """Refit the effects of columns that differ between items, such as prices, which their mean hardly shows.

    This is Gauss and Newton's method on the changes from row to row, in which trends have little weight.
    """
    structure, chosen = shared.structure, evenly_spaced(np.array(list(rows.by_item().values())), WITHIN_ITEMS)
    index = np.concatenate([np.arange(each.start, each.stop)[-2000:] for each in chosen])
    owners, differs = abs(shared.weights).argmax(axis=1), np.zeros(means.shape[1], bool)
    for part in np.array_split(index, len(chosen)):
        differs |= (abs(structure.basis(rows.X[part]) - means[places[part]]) > 1e-6).any(axis=0)
    differs &= np.isin(
        np.arange(len(differs)), [c for term in structure.terms for c in term.kernel.columns if c]
    )
    if not differs.any():
        return shared
    X = structure.basis(rows.X[index])
    f = shared.timed(means[:, 0])[:, :-1].sum(axis=1)[places[index]] + shared.effects(X).sum(axis=1)
    X, is_next = X[:, differs], np.diff(rows.items[index]) == 0
    correction, relative = np.zeros(differs.sum()), rows.y[index] / levels[index]
    for _ in range(3):
        expected = shared.warp.inverse(f + X @ correction)
        slopes = np.exp(-shared.warp.log_slope(expected))
        changes, errors = (
            np.diff(each, axis=0)[is_next] for each in (slopes[:, None] * X, relative - expected)
        )
        bound = CLIP * np.quantile(abs(errors), 0.99) if len(errors) else 0
        ridge = (
            max(np.mean(errors.clip(-bound, bound) ** 2) / (np.var(relative) or 1), 1e-6) * 10 if bound else 1
        )
        gram = changes.T @ changes + ridge * np.eye(len(correction))
        correction += np.linalg.solve(gram, changes.T @ errors.clip(-bound, bound) - ridge * correction)
    weights, whole = shared.weights.copy(), np.zeros(len(differs))
    weights[differs, owners[differs]] += correction
    whole[differs] = correction
    return replace(shared, weights=weights, correction=whole)
