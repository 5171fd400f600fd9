"""Fit one series: its hyperparameters, its events and its transform, each given the others."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, TypeAlias

import numpy as np

from skbayes._gaussian.likelihoods.warp import Warp
from skbayes._gp.data import Data, merge_rows
from skbayes._gp.forecasting.course import Course
from skbayes._gp.forecasting.events import Events, find_events
from skbayes._gp.forecasting.risks import LEAST_CHANCE, Risks
from skbayes._gp.forecasting.system import System
from skbayes._gp.forecasting.tails import LEAD, Tails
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

MAX_ROUNDS = 4
WARM_EVALUATIONS = 8  # of the evidence, in a round that goes on from the last
GROSS_SHARE = 0.5  # If new events explain this share of the changes from row to row, the fit starts afresh.
LEAST_SIZE = 1e-3  # of an event, as a share of the spread of the targets
MAX_SIZE = 1e3  # in levels; a larger outlier would leave no digits for the other events
NEGLIGIBLE_END = 0.02  # A step is settled once it is less likely than this to end.


@dataclass(frozen=True, eq=False)
class History:
    """The rows of one series, and what may be assumed of it. They are sorted by time, then by X."""

    X: Array
    y: Array
    column: int  # of the times
    counts: Array
    noise_scale: Array
    spacing: float = 0.0  # An event must exceed this step between the values of y.
    baseline: Array | None = None  # what other series say of f. The course is the departure from that.
    prior_rows: int = 0  # what its prior is worth, if other series have taught that
    power: float = 0.5  # of the transform from which the fit starts
    has_events: bool = True
    has_steps: bool = True
    has_transform: bool = True

    @cached_property
    def starts(self) -> Array:
        """Where each distinct row starts."""
        return np.flatnonzero(np.append(True, (self.X[1:] != self.X[:-1]).any(axis=1)))

    @cached_property
    def groups(self) -> Array:
        """The distinct row of each row."""
        return np.repeat(np.arange(len(self.starts)), np.diff(self.starts, append=len(self.y)))

    @property
    def times(self) -> Array:
        """Of the distinct rows."""
        return self.X[self.starts, self.column]

    def warp_of(self, y: Array) -> Warp:
        """Return the first transform that suits these targets."""
        warps = transforms(y) if self.has_transform else {1.0: Warp()}
        return warps[min(warps, key=lambda power: abs(power - self.power))]

    def values(self, warp: Warp) -> Array:
        """Return the targets on the scale of the course."""
        return warp(self.y) if self.baseline is None else warp(self.y) - self.baseline

    def in_time_order(self, values: Array) -> Data:
        """Return the distinct rows with these values of all rows."""
        return Data.merge(self.X[self.starts], self.starts, values, self.counts, self.noise_scale)

    def data(self, values: Array, aside: Array) -> Data:
        """Return the rows as the solvers take them, without those that are set aside."""
        if self.column == 0 and len(self.starts) == len(values):
            return self.in_time_order(values).take(~aside) if aside.any() else self.in_time_order(values)
        return merge_rows(self.X, values[:, None], self.counts * ~aside, self.noise_scale)[0][0]


class SeriesFit(NamedTuple):
    """A course, with the fit from which it came."""

    course: Course
    warp: Warp
    latent: LatentFit  # of the course's likelier posterior
    aside: Array  # the rows that it has set aside


def without_steps(kernel: Kernel) -> tuple[Kernel, Selected | None]:
    """Return a fitted kernel as its model has it, and the steps that were added."""
    if (
        isinstance(kernel, Sum)
        and isinstance(kernel.right, Selected)
        and isinstance(kernel.right.kernel, Steps)
    ):
        return kernel.left, kernel.right
    return kernel, None


def _with_steps(prior: Prior, history: History, events: Events) -> Prior:
    kernel, steps = without_steps(prior.kernel)[0], events.take(~events.is_aside)
    times = np.append(history.times, np.inf)
    term = Selected(
        Steps(times[steps.starts], times[steps.ends], abs(steps.sizes)), np.array([history.column])
    )
    return replace(prior, kernel=Sum(kernel, term) if len(steps.sizes) else kernel)


@dataclass(frozen=True, eq=False)
class _Reading:
    """The targets under a transform, with some events."""

    history: History
    warp: Warp
    events: Events

    @cached_property
    def values(self) -> Array:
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
            start = model.space.clip(_with_steps(last.posterior.prior, self.history, self.events))
            return replace(last, model=model).restarted(start, self.data, WARM_EVALUATIONS)
        space, stepped = model.space, partial(_with_steps, history=self.history, events=self.events)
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

    def with_events(self, latent: LatentFit) -> _Reading:
        """Look for all events anew, under the hyperparameters of a fit to this reading."""
        history, prior, excess = self.history, latent.posterior.prior, self.excess(latent)
        everything, limit = history.in_time_order(self.values), MAX_SIZE * self.level
        ordinary = replace(everything, y=history.in_time_order(self.levelled).y - excess)
        bare, known = (
            _with_steps(prior, history, Events.none()),
            None if len(self.events.sizes) else latent.posterior,
        )
        system = System(bare, ordinary, history.column, known if history.column == 0 else None)
        y = everything.y - excess + excess.clip(-limit, limit) - prior.mean
        least = max(1.5 * history.spacing, LEAST_SIZE * np.ptp(np.quantile(ordinary.y, [0.25, 0.75])))
        found = find_events(system, y, history.times, self.events, history.has_steps, least, self.level)
        return replace(self, events=found)

    def with_warp(self, latent: LatentFit) -> _Reading:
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

    def under(self, warp: Warp) -> _Reading:
        """Return the reading under another transform, with the sizes that the events have there."""
        if warp == self.warp:
            return self
        after = self.history.in_time_order(self.warp(self.history.y)).y[self.events.starts]
        sizes = warp(self.warp.inverse(after)) - warp(self.warp.inverse(after - self.events.sizes))
        return _Reading(self.history, warp, self.events._replace(sizes=sizes))


def fit_series(history: History, build: Builder) -> SeriesFit:
    """Return the course of a series."""
    warp = history.warp_of(history.y)
    reading = _Reading(history, warp, Events.none())
    latent, powers = reading.fitted(build), {warp.power}
    for _ in range(MAX_ROUNDS):
        new = reading.with_events(latent) if history.has_events else reading
        if new.roughness() < (1 - GROSS_SHARE) * reading.roughness():
            new = new.under(history.warp_of(history.y[~new.aside]))
            reading, latent, powers = new, new.fitted(build), {new.warp.power}
            continue
        other = reading.with_warp(latent).warp if history.has_transform else warp
        if is_new := other.power not in powers:
            new = new.under(other)
            powers.add(other.power)
        elif new.events.same_as(reading.events):
            break
        reading, latent = new, new.fitted(build, latent, rescales=is_new)
    return _course(reading, latent)


def _course(reading: _Reading, latent: LatentFit) -> SeriesFit:
    """Add the other reading of the latest step, in which its rows are set aside."""
    history, events = reading.history, reading.events
    risks = Risks.of(
        events, history.times, reading.excess(latent), reading.level, reading.under(Warp()).events.sizes
    )
    (errors, variances), ahead = reading.system(latent).left_out(), history.X[-1:].copy()
    ahead[:, history.column] += LEAD * risks.step
    _, variance, noise = np.ravel(latent.posterior.marginals_with_noise(ahead))
    tails = Tails.of(
        errors / np.sqrt(variances), variance / (variance + noise), len(errors) + history.prior_rows
    )
    course = Course(latent.posterior, None, risks, tails, history.column)
    fit = SeriesFit(course, reading.warp, latent, reading.aside)
    if not 0 < 2 * risks.n_open < len(history.starts) or risks.still_open(np.inf) > 1 - NEGLIGIBLE_END:
        return fit
    is_latest = events.is_step & (events.starts == events.starts[events.is_step].max())
    other = replace(
        reading,
        events=events._replace(is_step=events.is_step & ~is_latest, is_aside=events.is_aside | is_latest),
    )
    passing = latent.restarted(_with_steps(latent.posterior.prior, history, other.events), other.data, 0)
    course = replace(fit.course, passing=passing.posterior)
    if risks.still_open(1) < LEAST_CHANCE:
        course = replace(course, lasting=passing.posterior, passing=None)
    elif not course.has_passed:
        return fit._replace(course=course)
    return SeriesFit(course, reading.warp, passing, other.aside)
