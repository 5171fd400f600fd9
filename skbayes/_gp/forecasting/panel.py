"""Fit many series: first what they share, then how each departs from that. Time is linear in the items."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from skbayes._gaussian.likelihoods.support import Support
from skbayes._gaussian.likelihoods.warp import Warp
from skbayes._gaussian.likelihoods.warped import Warped
from skbayes._gp.data import Data
from skbayes._gp.forecasting.events import MIN_ROWS
from skbayes._gp.forecasting.fit import SeriesFit, fit_series
from skbayes._gp.forecasting.history import History
from skbayes._gp.forecasting.items import Item, ItemForecast, loadings, widened
from skbayes._gp.forecasting.pooling import choose_pilots, pooled_prior, roughness
from skbayes._gp.forecasting.shared import Rows, Shared, fit_shared
from skbayes._gp.forecasting.structure import Structure
from skbayes._gp.forecasting.transform import series_support
from skbayes._gp.model.terms import effect
from skbayes._gp.series.harmonics import without_typos
from skbayes._utils.typing import Array

LOADING_SPREAD = 0.1  # the prior median of how far items differ in their share of a shared component
MAX_SPREAD_RATIO = 1.5  # of the part of the shared course that an item follows, to the item itself
PRIOR_ROWS = 100  # The pooled prior tells as much of an item's variances as so many rows of its own.
LEVEL_DOUBT = 0.5  # A new item's log level has this variance, beyond that between the known ones.


@dataclass(frozen=True, eq=False)
class Panel:
    """The courses of some items. One that it does not know is forecast as a ``newcomer``."""

    structure: Structure  # of each item's own course
    shared: Shared  # with a single item, that item's course
    items: dict[int, Item]
    newcomer: Item
    times: Array  # of all rows
    timed: Array  # ``Shared.timed`` at those
    correlation: float = 0.0  # of the noise between two items

    def forecasts(self, X: Array, groups: dict[int, Array]) -> Iterator[ItemForecast]:
        """Yield the forecast of each item at its rows."""
        is_alone, times, timed = len(self.items) == 1, self.times, self.timed
        if len(new := np.setdiff1d(X[:, 0], times)) and not (is_alone and groups.keys() <= self.items.keys()):
            order = np.argsort(times := np.append(times, new))
            times, timed = times[order], np.vstack([timed, self.shared.timed(new)])[order]
        for code, rows in groups.items():
            shared = None if is_alone and code in self.items else self.shared
            yield ItemForecast(
                self.items.get(code, self.newcomer), self.structure, X[rows], shared, (times, timed)
            )


def _history(X: Array, y: Array, is_chance: bool, **options: Any) -> History:
    ones, spacing = np.ones(len(y)), series_support(y).spacing
    return History(
        X, y, 0, ones, ones, spacing, has_events=not is_chance, has_transform=not is_chance, **options
    )


def _item(fit: SeriesFit, structure: Structure, effects: Array, support: Support, level: float) -> Item:
    """Return the item whose features have these effects on each component, at its rows."""
    spreads = dict(zip(structure.components, effects.std(axis=0).tolist(), strict=True))
    return Item(fit.course, fit.course.tails.likelihood(fit.warp, support), level, fit.aside, spreads)


def _newcomer(rows: Rows, levels: Array, scales: Array, is_chance: bool, relative_to: float = 1.0) -> Item:
    """Return an item whose level is like that of any other."""
    if is_chance or rows.y.min() < 0:
        doubt = float(levels.var() + LEVEL_DOUBT * np.mean(levels) ** 2), float(np.mean(scales**2) / 2)
        return Item(None, Warped(), float(levels.mean()) / relative_to, np.empty(0, bool), {}, doubt=doubt)
    doubt = float(np.log(levels).var() + LEVEL_DOUBT), float(np.log1p(np.median(scales / levels) ** 2 / 2))
    level = float(np.exp(np.log(levels).mean())) / relative_to
    return Item(None, Warped(Warp.log(), support=Support(0.0)), level, np.empty(0, bool), {}, doubt=doubt)


def _fit_alone(rows: Rows, structure: Structure, is_chance: bool, has_hurdle: Collection[int]) -> Panel:
    X, code = structure.basis(rows.X), int(rows.items[0])
    fit = fit_series(_history(X, rows.y, is_chance), structure.model)
    weights, level = structure.weights(fit.course.posterior), float(abs(rows.y[~fit.aside]).mean()) or 1.0
    item = _item(fit, structure, X @ weights, series_support(rows.y[~fit.aside], code in has_hurdle), 1.0)
    newcomer = _newcomer(rows, np.array([level]), np.array([roughness(rows.y)]), is_chance, level)
    shared = Shared(structure, fit.course, fit.warp, weights, 0 * weights[:, 0])
    return Panel(structure, shared, {code: item}, newcomer, np.empty(0), np.empty((0, weights.shape[1] + 1)))


def _followed_share(relative: Array, shared: Array) -> float:
    """Return how much of the shared course an item can follow: little that varies more than the item does."""
    if len(relative) < MIN_ROWS or not shared.std():
        return 1.0
    return float(min(1, MAX_SPREAD_RATIO * relative.std() / shared.std()))


def fit_panel(
    rows: Rows, structure: Structure, is_chance: bool = False, has_hurdle: Collection[int] = ()
) -> Panel:
    """Fit the targets, or the chances that they are not 0. Items in ``has_hurdle`` come without zeros."""
    slices, times = rows.by_item(), np.unique(rows.X[:, 0])
    if len(slices) == 1:
        return _fit_alone(rows, structure, is_chance, has_hurdle)
    shared, row_levels = fit_shared(rows, structure, is_chance)
    width, timed = len(shared.weights), shared.timed(times)

    def prepared(span: slice) -> tuple[History, float]:
        """Return an item's history, and its multiple of the shared course. All at once would fill memory."""
        X, y, level = structure.basis(rows.X[span]), rows.y[span], float(row_levels[span.start])
        at_times = timed[np.searchsorted(times, X[:, 0])]
        parts = at_times[:, :-1] + shared.effects(X)
        multiple = level * _followed_share(y / level, parts.sum(axis=1))
        options = {
            "baseline": multiple * parts.sum(axis=1),
            "power": shared.warp.power,
            "prior_rows": PRIOR_ROWS,
        }
        return _history(np.hstack([X, loadings(parts, at_times[:, -1])]), y, is_chance, **options), multiple

    def departures(span: slice) -> Data:
        history = prepared(span)[0]
        return history.in_time_order(without_typos(history.values(history.warp_of(history.y))))

    spans = list(slices.values())
    levels = row_levels[[each.start for each in spans]]
    lengths = np.array([each.stop - each.start for each in spans])
    scales = np.array([roughness(departures(each).y) for each in spans])
    size = LOADING_SPREAD * float(np.median(np.divide(levels, np.where(scales > 0, scales, levels))))
    own = structure.with_terms(
        [effect(name, np.array([width + j]), size) for j, name in enumerate(structure.components)]
    )
    prior = pooled_prior(
        own,
        [departures(spans[k]) for k in choose_pilots(lengths, levels, scales > 0)],
        levels,
        scales,
        lengths,
    )

    items, (sums, counts), squares = {}, np.zeros((2, len(times))), 0.0
    for (code, span), level in zip(slices.items(), levels.tolist(), strict=True):
        history, multiple = prepared(span)
        fit = fit_series(history, partial(prior.model_of, level))
        weights, errors = own.weights(fit.course.posterior), _scaled_errors(fit.course.posterior)
        effects = history.X[:, 1:] @ weights[1:] + multiple * shared.effects(history.X[:, :width])
        item = _item(fit, own, effects, series_support(history.y[~fit.aside], code in has_hurdle), multiple)
        narrowed = widened(fit.course, lambda X: X[:, : rows.X.shape[1]].copy())
        items[code] = item._replace(course=narrowed, loading=float(weights[width, 0]))
        places = np.searchsorted(times, history.X[~fit.aside, 0])
        sums += np.bincount(places, errors, len(times))
        counts += np.bincount(places, None, len(times))
        squares += errors @ errors
    correlation = float(np.clip((sums @ sums - squares) / max(float(counts @ (counts - 1)), 1), 0, 0.99))
    return Panel(own, shared, items, _newcomer(rows, levels, scales, is_chance), times, timed, correlation)


def _scaled_errors(posterior: Any) -> Array:
    errors = posterior.system.solution
    return errors / (np.sqrt(np.mean(errors**2)) or 1)
