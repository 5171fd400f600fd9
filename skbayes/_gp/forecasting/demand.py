"""The targets of a panel: how large they are and, for items with many zeros, how often they are not 0."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat
from typing import NamedTuple

import numpy as np

from skbayes._gaussian.likelihoods.base import Latent
from skbayes._gp.forecasting.components import Parts, in_target_units
from skbayes._gp.forecasting.course import Belief, Paths
from skbayes._gp.forecasting.items import ItemForecast
from skbayes._gp.forecasting.outlook import Joined, Outlook
from skbayes._gp.forecasting.panel import Panel, fit_panel
from skbayes._gp.forecasting.shared import Rows
from skbayes._gp.forecasting.structure import Structure
from skbayes._gp.forecasting.zeros import has_excess_zeros, is_launched
from skbayes._gp.solvers.base import check_joint_size
from skbayes._utils.lookup import rows_by_code
from skbayes._utils.typing import Array


def _as_latent(belief: Belief) -> Latent:
    return Latent(*belief.moments(), belief.noise)


class _Group(NamedTuple):
    """The rows of one item, with its forecasts."""

    rows: Array
    size: ItemForecast
    chance: ItemForecast | None

    def outlook(self, include_noise: bool = True) -> Outlook:
        occurrence = _as_latent(self.chance.belief) if self.chance else None
        return Outlook(self.size.belief, self.size.item.likelihood, occurrence, include_noise)


@dataclass(frozen=True, eq=False)
class Demand:
    """Its methods take narrow rows, and the item of each."""

    rows: Rows  # on which it was fitted
    sizes: Panel
    is_sized: Array  # the rows that that panel has seen
    chances: Panel | None = None
    is_counted: Array | None = None
    all_have_zeros: bool = False

    @staticmethod
    def fit(rows: Rows, structure: Structure) -> Demand:
        """Return the model of the rows."""
        slices = rows.by_item()
        members = {code for code, each in slices.items() if has_excess_zeros(rows.y[each])}
        # If most items have such zeros, the others have merely not shown them yet.
        if is_general := len(members) > len(slices) / 2 and rows.y.min() == 0:
            members = set(slices)
        if rows.y.any():
            members |= {code for code, each in slices.items() if not rows.y[each].any()}
        is_member = np.isin(rows.items, list(members))
        is_sized = ~is_member | (rows.y > 0)
        sizes = fit_panel(rows.take(is_sized), structure, has_hurdle=members)
        if not members:
            return Demand(rows, sizes, is_sized)
        is_counted = is_member & np.concatenate([is_launched(rows.y[each]) for each in slices.values()])
        chances = fit_panel(rows._replace(y=1.0 * (rows.y > 0)).take(is_counted), structure, is_chance=True)
        return Demand(rows, sizes, is_sized, chances, is_counted, is_general)

    @property
    def aside(self) -> Array:
        """Which of the fitted rows are set aside."""
        aside = np.zeros(len(self.is_sized), bool)
        aside[self.is_sized] = np.concatenate([item.aside for item in self.sizes.items.values()])
        return aside

    def _groups(self, X: Array, items: Array) -> Iterator[_Group]:
        groups = rows_by_code(items)
        chances = repeat(None) if self.chances is None else self.chances.forecasts(X, groups)
        for (code, rows), size, chance in zip(
            groups.items(), self.sizes.forecasts(X, groups), chances, strict=False
        ):
            has_zeros = self.chances is not None and (self.all_have_zeros or code in self.chances.items)
            yield _Group(rows, size, chance if has_zeros else None)

    def outlooks(self, X: Array, items: Array, include_noise: bool = True) -> list[tuple[Array, Outlook]]:
        """Return the rows of each item, and their distribution."""
        return [(group.rows, group.outlook(include_noise)) for group in self._groups(X, items)]

    def left_out(self, chosen: Array) -> Joined:
        """Return the distribution of each fitted row of some items, given the item's other rows."""
        groups, is_used = [], (self.is_sized & ~self.aside)[chosen]
        for rows, size, chance in self._groups(self.rows.X[chosen], self.rows.items[chosen]):
            occurrence = None
            if chance is not None and self.is_counted is not None:
                occurrence = _as_latent(chance.left_out(self.is_counted[chosen][rows]))
            groups.append((rows, Outlook(size.left_out(is_used[rows]), size.item.likelihood, occurrence)))
        return Joined(groups)

    def parts(self, X: Array, items: Array) -> Parts:
        """Return the components, in the units of the targets."""
        parts = {name: np.zeros((2, len(X))) for name in self.sizes.structure.components}
        for group in self._groups(X, items):
            own = in_target_units(
                group.outlook(), group.size.parts(), group.chance.parts() if group.chance else None
            )
            for name, part in own.items():
                parts[name][:, group.rows] = part
        return parts

    def covariance(self, X: Array, items: Array, include_noise: bool) -> Array:
        """Return the covariance between the rows. Items covary through the shared course, and their noise."""
        check_joint_size(len(X))
        times, places = np.unique(X[:, 0], return_inverse=True)
        panels = [self.sizes] + ([self.chances] if self.chances else [])
        shared = [panel.shared.correlation(times) for panel in panels]
        blocks, loads = [], np.zeros((3, len(X)))
        for group in self._groups(X, items):
            rows, outlook, of_latents = group.rows, group.outlook(include_noise), []
            spreads = outlook.chance * outlook.size_spread, outlook.size * outlook.chance_spread
            for k, forecast in enumerate(filter(None, (group.size, group.chance))):
                stds = forecast.baseline[1]
                of_latents.append(
                    forecast.own_covariance() + np.outer(stds, stds) * shared[k][np.ix_(*2 * [places[rows]])]
                )
                loads[k, rows] = spreads[k] * stds / np.sqrt(of_latents[k].diagonal().clip(min=1e-300))
            blocks.append(
                (rows, block := outlook.joint_covariance(of_latents[0], (of_latents[1:] or [None])[0]))
            )
            _, first = np.unique(places[rows], return_index=True)
            noise = (block.diagonal() - np.square(spreads).sum(axis=0)).clip(min=0) * (group.chance is None)
            loads[2, rows[first]] = np.sqrt(self.sizes.correlation * noise[first])
        covariance = np.outer(loads[2], loads[2]) * (places[:, None] == places)
        for load, correlation in zip(loads, shared, strict=False):
            covariance += np.outer(load, load) * correlation[np.ix_(places, places)]
        for rows, block in blocks:
            covariance[np.ix_(rows, rows)] = block
        return covariance

    def draws(
        self, X: Array, items: Array, n_samples: int, rng: np.random.Generator, include_noise: bool
    ) -> Iterator[tuple[Array, Array]]:
        """Yield the rows of each item with their draws, which are joint over all items."""
        times, places = np.unique(X[:, 0], return_inverse=True)
        check_joint_size(max(len(times), np.unique(items, return_counts=True)[1].max()))
        common, share = rng.normal(size=(len(times), n_samples)), self.sizes.correlation
        scores: dict[int, Array] = {}

        def paths(panel: Panel, forecast: ItemForecast, rows: Array) -> Paths:
            if forecast.shared is not None and id(panel) not in scores:
                scores[id(panel)] = panel.shared.scores(times, n_samples, rng)
            return forecast.paths(scores.get(id(panel), 0 * common)[places[rows]], rng)

        for group in self._groups(X, items):
            rows = group.rows
            noise = np.sqrt(share) * common[places[rows]] + np.sqrt(1 - share) * rng.normal(
                size=(len(rows), n_samples)
            )
            chances = paths(self.chances, group.chance, rows) if self.chances and group.chance else None
            yield (
                rows,
                group.outlook(include_noise).joint_draws(
                    paths(self.sizes, group.size, rows), chances, rng, noise
                ),
            )
