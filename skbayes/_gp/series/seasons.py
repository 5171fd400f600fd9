"""Give each periodic kernel on a column its period, from what the others leave of the series."""

from dataclasses import replace

import numpy as np
from sklearn.base import clone

from skbayes._gp.kernels.parameters import UNSET_BOUNDS, describe
from skbayes._gp.kernels.structural import Seasonal, as_length
from skbayes._gp.series.harmonics import Series
from skbayes._gp.series.leaves import Leaf
from skbayes._gp.series.periods import further_periods, next_period
from skbayes._utils.warn import warn_user

SEARCH_HARMONICS = 24  # the most harmonics by which a period is judged
# A season that others follow is judged by fewer, or a week would also claim the pattern of the day.
EARLY_SEARCH_HARMONICS = 4
MAX_PHASE_AGREEMENT = 0.95  # It is 1 if all rows have one phase, and a little less for uneven months.


def _given_period(leaf: Leaf) -> float | None:
    """Return the period of a ``Seasonal`` or an ``ExpSineSquared``, or None if it is to be found."""
    if isinstance(leaf.kernel, Seasonal):
        return None if leaf.kernel.period is None else as_length(leaf.kernel.period, "period")
    return leaf.kernel.periodicity if describe(leaf.kernel, "periodicity", "other").bounds is None else None


def _suggest_periodicity(leaf: Leaf, series: Series, max_harmonics: int, taken: list[float]) -> float | None:
    """Suggest a start for an ``ExpSineSquared``, within its bounds."""
    low, high = leaf.kernel.hyperparameter_periodicity.bounds[0]
    bounds = (0, np.inf) if (low, high) == UNSET_BOUNDS else (low, high)
    if (found := next_period(series, False, taken, max_harmonics, bounds)) is not None:
        leaf.suggested = {"periodicity": float(np.clip(found, *bounds))}
    return leaf.suggested.get("periodicity")


def _set_period(leaf: Leaf, series: Series, max_harmonics: int, taken: list[float]) -> float | None:
    """Set the period of a ``Seasonal`` or, if there is none, switch it off."""
    period = next_period(series, leaf.is_dated, taken, max_harmonics, needs_proof=False)
    if period is None:
        leaf.kernel.amplitude = 0.0
        warn_user(
            f"Seasonal found no period along column {leaf.encoder.columns[0].name!r}, and adds nothing to "
            "the model. Give period if you know it, or leave Seasonal out."
        )
        return None
    leaf.kernel.period = leaf.in_users_units(period)
    return _given_period(leaf)


def _check_visible(leaf: Leaf, series: Series, period: float) -> None:
    """Warn if the rows all fall at one point of a period, as daily rows do in a day."""
    agreement = abs(np.exp(2j * np.pi * (series.times / period % 1)).mean())
    if (
        len(series) > 2
        and period < min(series.span / 2, 1.5 * series.step)
        and agreement > MAX_PHASE_AGREEMENT
    ):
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
        find = _set_period if isinstance(leaf.kernel, Seasonal) else _suggest_periodicity
        period = find(leaf, series, SEARCH_HARMONICS if is_last else EARLY_SEARCH_HARMONICS, taken)
        if period is None:
            continue
        settled.append((period, leaf))
        if is_last and isinstance(leaf.kernel, Seasonal):
            for further in further_periods(series, leaf.is_dated, [*taken, period], SEARCH_HARMONICS):
                copy = clone(leaf.kernel).set_params(period=leaf.in_users_units(further))
                settled.append((further, replace(leaf, kernel=copy)))
    return sorted(settled, key=lambda pair: pair[0])
