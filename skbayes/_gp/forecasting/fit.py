"""Fit one series: its hyperparameters, its events and its transform, each given the others."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from skbayes._gaussian.likelihoods.warp import Warp
from skbayes._gp.forecasting.course import Course
from skbayes._gp.forecasting.events import Events
from skbayes._gp.forecasting.history import History
from skbayes._gp.forecasting.reading import Builder, Reading, with_steps
from skbayes._gp.forecasting.risks import LEAST_CHANCE, Risks
from skbayes._gp.forecasting.tails import LEAD, Tails
from skbayes._gp.latent import LatentFit
from skbayes._utils.typing import Array

MAX_ROUNDS = 4
GROSS_SHARE = 0.5  # If new events explain this share of the changes from row to row, the fit starts afresh.
NEGLIGIBLE_END = 0.02  # A step is settled once it is less likely than this to end.


class SeriesFit(NamedTuple):
    """A course, with the fit from which it came."""

    course: Course
    warp: Warp
    latent: LatentFit  # of the course's likelier posterior
    aside: Array  # the rows that it has set aside


def fit_series(history: History, build: Builder) -> SeriesFit:
    """Return the course of a series."""
    warp = history.warp_of(history.y)
    reading = Reading(history, warp, Events.none())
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


def _course(reading: Reading, latent: LatentFit) -> SeriesFit:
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
    passing = latent.restarted(with_steps(latent.posterior.prior, history, other.events), other.data, 0)
    course = replace(fit.course, passing=passing.posterior)
    if risks.still_open(1) < LEAST_CHANCE:
        course = replace(course, lasting=passing.posterior, passing=None)
    elif not course.has_passed:
        return fit._replace(course=course)
    return SeriesFit(course, reading.warp, passing, other.aside)
