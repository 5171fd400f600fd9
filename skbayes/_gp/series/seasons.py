"""Give each periodic kernel on a column its period, from what the others leave of the series."""

from dataclasses import replace

import numpy as np
from sklearn.base import clone

from skbayes._gp.kernels.parameters import UNSET_BOUNDS, describe
from skbayes._gp.kernels.structural import CALENDAR, Seasonal, as_length
from skbayes._gp.series.harmonics import Series
from skbayes._gp.series.leaves import Leaf
from skbayes._gp.series.periods import (
    CALENDAR_HANDICAPS,
    calendar_candidates,
    find_calendar_period,
    find_period,
    has_season,
)
from skbayes._utils.warn import warn_user

MAX_HARMONICS = 84  # enough for every hour of a week
HARMONIC_COST = 3.0  # the log likelihood that each harmonic of a known period must gain
SEARCH_HARMONICS = 24  # the most harmonics by which a period is judged
# A season that others follow is judged by fewer, or a week would also claim the pattern of the day.
EARLY_SEARCH_HARMONICS = 4
MAX_PHASE_AGREEMENT = 0.95  # It is 1 if all rows have one phase, and a little less for uneven months.


def _given_period(leaf: Leaf) -> float | None:
    """Return the period of a ``Seasonal`` or an ``ExpSineSquared``, or None if it is to be found."""
    if isinstance(leaf.kernel, Seasonal):
        return None if leaf.kernel.period is None else as_length(leaf.kernel.period, "period")
    return leaf.kernel.periodicity if describe(leaf.kernel, "periodicity", "other").bounds is None else None


def _without(series: Series, periods: list[float]) -> Series:
    for period in sorted(periods) if series.max_harmonics else []:
        series = series.remainder(series.fit_season(period, MAX_HARMONICS, HARMONIC_COST))
    return series


def _suggest_periodicity(leaf: Leaf, series: Series, max_harmonics: int) -> float | None:
    """Suggest a start for an ``ExpSineSquared``, within its bounds."""
    low, high = leaf.kernel.hyperparameter_periodicity.bounds[0]
    bounds = (0, np.inf) if (low, high) == UNSET_BOUNDS else (low, high)
    if (found := find_period(series, max_harmonics, bounds)) is not None:
        leaf.suggested = {"periodicity": float(np.clip(found.period, *bounds))}
    return leaf.suggested.get("periodicity")


def _set_period(leaf: Leaf, series: Series, max_harmonics: int, taken: list[float]) -> float | None:
    """Set the period of a ``Seasonal`` or, if there is none, switch it off."""
    if leaf.is_dated:
        period = find_calendar_period(series, max_harmonics, taken)
    else:
        period = getattr(find_period(series, max_harmonics), "period", None)
    if period is None:
        leaf.kernel.amplitude = 0.0
        warn_user(
            f"Seasonal found no period along column {leaf.encoder.columns[0].name!r}, and adds nothing to "
            "the model. Give period if you know it, or leave Seasonal out."
        )
        return None
    leaf.kernel.period = leaf.in_users_units(period)
    return _given_period(leaf)


def _further_periods(series: Series, taken: list[float], is_dated: bool) -> list[float]:
    """Return the periods of the clear seasons that those ``taken`` leave over."""
    if not is_dated:
        # Numbers have no calendar, but a day within a week is common enough to look for.
        week = 7 * taken[-1]
        is_there = week not in taken and has_season(_without(series, taken), week, SEARCH_HARMONICS, False)
        return [week] if is_there else []
    further: list[float] = []
    for name in calendar_candidates(series, taken):
        period, is_usual, known = CALENDAR[name], not CALENDAR_HANDICAPS[name], taken + further
        # The fine harmonics of a year would hide a week, and those of a week would hide a day.
        others = [
            other for other in known if not (is_usual and other > period and other in CALENDAR.values())
        ]
        if has_season(_without(series, others), period, SEARCH_HARMONICS, is_usual):
            further.append(period)
    return further


def _check_visible(leaf: Leaf, series: Series, period: float) -> None:
    """Warn if the rows all fall at one point of a period, as daily rows do in a day."""
    phases = np.exp(2j * np.pi * (series.times / period % 1))
    if len(series) > 2 and series.span > 2 * period and abs(phases.mean()) > MAX_PHASE_AGREEMENT:
        warn_user(
            f"Seasonal({leaf.kernel.period!r}) adds nothing, because every row falls at one point of that "
            "period. The period is the time after which the pattern repeats, not that between the rows."
        )


def assign_periods(leaves: list[Leaf], series: Series) -> list[tuple[float, Leaf]]:
    """Find the missing periods. Return the kernels that have one, with the shortest period first.

    The last open ``Seasonal`` is copied for each season that is left over. The copies have its ``prefix``.
    """
    settled = [(period, leaf) for leaf in leaves if (period := _given_period(leaf))]
    unsettled = [leaf for leaf in leaves if not _given_period(leaf)]
    for given, leaf in settled:
        if isinstance(leaf.kernel, Seasonal):
            _check_visible(leaf, series, given)
    for leaf in unsettled:
        taken, is_last = [period for period, _ in settled], leaf is unsettled[-1]
        rest, max_harmonics = _without(series, taken), SEARCH_HARMONICS if is_last else EARLY_SEARCH_HARMONICS
        if isinstance(leaf.kernel, Seasonal):
            period = _set_period(leaf, rest, max_harmonics, taken)
        else:
            period = _suggest_periodicity(leaf, rest, max_harmonics)
        if period is None:
            continue
        settled.append((period, leaf))
        if is_last and isinstance(leaf.kernel, Seasonal):
            for further in _further_periods(series, [*taken, period], leaf.is_dated):
                copy = clone(leaf.kernel).set_params(period=leaf.in_users_units(further))
                settled.append((further, replace(leaf, kernel=copy)))
    return sorted(settled, key=lambda pair: pair[0])
