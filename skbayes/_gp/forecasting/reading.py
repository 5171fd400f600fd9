"""One reading of a series: a transform and some events, each of which can be chosen again from a fit."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TypeAlias

import numpy as np

from skbayes._gaussian.likelihoods.warp import Warp
from skbayes._gp.data import Data
from skbayes._gp.forecasting.events import Events, find_events
from skbayes._gp.forecasting.history import History
from skbayes._gp.forecasting.system import System
from skbayes._gp.forecasting.transform import POWER_ODDS, transforms
from skbayes._gp.kernels.base import Kernel, Sum
from skbayes._gp.kernels.columns import Selected
from skbayes._gp.kernels.steps import Steps
from skbayes._gp.latent import LatentFit, fit_latent
from skbayes._gp.model.model import Model
from skbayes._gp.prior import Prior
from skbayes._utils.typing import Array

# It returns the model of transformed targets, whose ``Targets`` have this warp and level. If it gets an
# earlier model, it keeps the structure of that.
Builder: TypeAlias = Callable[[Data, Warp, float, Model | None], Model]

WARM_EVALUATIONS = 8  # of the evidence, in a round that goes on from the last
LEAST_SIZE = 1e-3  # of an event, as a share of the spread of the targets
MAX_SIZE = 1e3  # in levels; a larger outlier would leave no digits for the other events


def without_steps(kernel: Kernel) -> tuple[Kernel, Selected | None]:
    """Return a fitted kernel as its model has it, and the steps that were added."""
    if (
        isinstance(kernel, Sum)
        and isinstance(kernel.right, Selected)
        and isinstance(kernel.right.kernel, Steps)
    ):
        return kernel.left, kernel.right
    return kernel, None


def with_steps(prior: Prior, history: History, events: Events) -> Prior:
    """Return the prior with the events that shift the level, in place of any that it had."""
    kernel, steps = without_steps(prior.kernel)[0], events.take(~events.is_aside)
    times = np.append(history.times, np.inf)
    term = Selected(
        Steps(times[steps.starts], times[steps.ends], abs(steps.sizes)), np.array([history.column])
    )
    return replace(prior, kernel=Sum(kernel, term) if len(steps.sizes) else kernel)


@dataclass(frozen=True, eq=False)
class Reading:
    """The targets under a transform, with some events."""

    history: History
    warp: Warp
    events: Events

    @cached_property
    def values(self) -> Array:
        """Of each row, on the scale of the course."""
        return self.history.values(self.warp)

    @cached_property
    def aside(self) -> Array:
        """Which rows are set aside. Of several with one input, those are that lie on the outlier's side."""
        history, n = self.history, len(self.history.starts)
        aside = self.events.aside(n)[history.groups]
        if n == len(aside):
            return aside
        passing = self.events.take(self.events.is_aside)
        sizes, means = passing.total(n)[history.groups], history.in_time_order(self.values).y[history.groups]
        return aside & ((self.values - means + sizes / 2) * sizes > 0)

    @cached_property
    def levelled(self) -> Array:
        """The values without the steps."""
        history = self.history
        return (
            self.values - self.events.take(~self.events.is_aside).total(len(history.starts))[history.groups]
        )

    @cached_property
    def data(self) -> Data:
        """The rows that are not set aside."""
        return self.history.data(self.values, self.aside)

    @property
    def level(self) -> float:
        """The usual size of y."""
        sizes = abs(self.history.y)
        return float(np.quantile(sizes, 0.75) or sizes.max() or 1)

    def roughness(self) -> float:
        """Return the mean squared change from one row to the next, without the events."""
        return float(np.mean(np.diff(self.levelled[~self.aside], prepend=self.levelled[~self.aside][0]) ** 2))

    def fitted(self, build: Builder, last: LatentFit | None = None, rescales: bool = False) -> LatentFit:
        """Search the hyperparameters afresh, or go on from the last fit."""
        if last is None or rescales:
            y = self.history.y[~self.aside]
            mean = float(y.mean()) if y.min() >= 0 and y.any() else np.inf
            model = build(
                self.history.data(self.levelled, self.aside), self.warp, mean, last.model if last else None
            )
        else:
            model = last.model
        if last is not None:
            start = model.space.clip(with_steps(last.posterior.prior, self.history, self.events))
            return replace(last, model=model).restarted(start, self.data, WARM_EVALUATIONS)
        space, stepped = model.space, partial(with_steps, history=self.history, events=self.events)
        space = replace(
            space, typical=stepped(space.typical), given=stepped(space.given) if space.given else None
        )
        return replace(fit_latent(model.settings, replace(model, space=space), self.data), model=model)

    @cached_property
    def _order(self) -> Array:
        return np.argsort(self.data.X[:, self.history.column], kind="stable")

    def system(self, latent: LatentFit) -> System:
        """Return the covariance of a fit to this reading."""
        data = self.data.take(self._order) if self.history.column else self.data
        return System(latent.posterior.prior, data, self.history.column, latent.posterior)

    def excess(self, latent: LatentFit) -> Array:
        """Return how far each distinct row that is set aside lies from the fit, and 0 for the others."""
        everything, excess = self.history.in_time_order(self.values), np.zeros(len(self.history.starts))
        if (aside := self.events.aside(len(excess))).any():
            excess[aside] = everything.y[aside] - latent.posterior.mean(everything.X[aside])
        return excess

    def with_events(self, latent: LatentFit) -> Reading:
        """Look for all events anew, under the hyperparameters of a fit to this reading."""
        history, prior, excess = self.history, latent.posterior.prior, self.excess(latent)
        everything, limit = history.in_time_order(self.values), MAX_SIZE * self.level
        ordinary = replace(everything, y=history.in_time_order(self.levelled).y - excess)
        known = None if len(self.events.sizes) or history.column else latent.posterior
        system = System(with_steps(prior, history, Events.none()), ordinary, history.column, known)
        y = everything.y - excess + excess.clip(-limit, limit) - prior.mean
        least = max(1.5 * history.spacing, LEAST_SIZE * np.ptp(np.quantile(ordinary.y, [0.25, 0.75])))
        found = find_events(system, y, history.times, self.events, history.has_steps, least, self.level)
        return replace(self, events=found)

    def with_warp(self, latent: LatentFit) -> Reading:
        """Take the transform with the highest evidence, under the shape of the covariance of a fit."""
        history, warps = self.history, transforms(self.history.y[~self.aside])
        if len(warps) == 1:
            return self if self.warp.is_identity else replace(self, warp=Warp())
        order, system = self._order, self.system(latent)
        datas = [history.data(history.values(warp), self.aside) for warp in warps.values()]
        offset = self.data.y.mean() - latent.posterior.prior.mean
        columns = np.column_stack([data.y[order] - data.y.mean() + offset for data in datas])
        misfits = system.products(columns.__getitem__, len(warps)).diagonal()
        misfits = misfits + np.array([data.scatter.sum() for data in datas]) / latent.posterior.prior.noise
        counts = np.where(
            self.data.scatter.any(), history.counts, 1 / np.bincount(history.groups)[history.groups]
        )
        counts = counts * ~self.aside
        scores = {
            power: POWER_ODDS[power]
            + counts @ warp.log_slope(history.y)
            - counts.sum() / 2 * np.log(max(misfit, 1e-300))
            for (power, warp), misfit in zip(warps.items(), misfits, strict=True)
        }
        return self.under(warps[max(scores, key=scores.__getitem__)])

    def under(self, warp: Warp) -> Reading:
        """Return the reading under another transform, with the sizes that the events have there."""
        if warp == self.warp:
            return self
        after = self.history.in_time_order(self.warp(self.history.y)).y[self.events.starts]
        sizes = warp(self.warp.inverse(after)) - warp(self.warp.inverse(after - self.events.sizes))
        return Reading(self.history, warp, self.events._replace(sizes=sizes))
