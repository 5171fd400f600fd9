"""Tell the columns in which a gap hides a value from those in which there is none to hide.

Where it hides one, the rows with a gap scatter more, and follow the other columns' guess of it. Each reading
is scored by how well it predicts those rows when they are left out.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from skbayes._linear.gaps import Gaps
from skbayes._linear.sites.sweeps import Sweeps, gap_effects
from skbayes._utils.blocks import evenly_spaced
from skbayes._utils.typing import Array

LOG_ODDS = 4.0  # that a gap hides a value, before the rows are seen
MAX_COLUMNS, MAX_ROWS = 10, 2000  # Only the columns with most at stake are scored, on so many rows each.


def with_absences(sweep: Callable[[tuple[int, ...]], list[Sweeps]]) -> list[Sweeps]:
    """Return the outputs' fits under the better reading of each column. ``sweep`` takes the absent ones."""
    fits = sweep(())
    if (gaps := fits[0].gaps) is None or not (candidates := _candidates(fits)):
        return fits
    others = sweep(candidates)
    gains = fits[0].counts.ravel() * sum(map(_left_out_logs, others), -sum(map(_left_out_logs, fits)))
    absent = tuple(j for j in candidates if gains @ gaps.is_gap[:, j] > LOG_ODDS)
    return others if absent == candidates else sweep(absent) if absent else fits


def _left_out_logs(fit: Sweeps) -> Array:
    return fit.likelihood.log_predictive(fit.sites.y, fit.cavity)


def _candidates(fits: list[Sweeps]) -> tuple[int, ...]:
    """Return the columns that look absent without a new fit, which understates the case for that."""
    first, terms = fits[0], fits[0].terms
    assert first.gaps is not None
    effects = sum(
        ((terms.std[:, None] * fit.solution.functions.coef) ** 2).sum(axis=1) / fit.noise for fit in fits
    )
    stakes = np.bincount(terms.sources, effects) * (first.counts.ravel() @ first.gaps.is_gap)
    candidates = [j for j in np.argsort(-stakes)[:MAX_COLUMNS].tolist() if stakes[j] > 0]
    return tuple(sorted(j for j in candidates if _log_odds(fits, first.gaps, j) > LOG_ODDS / 2))


def _log_odds(fits: list[Sweeps], gaps: Gaps, column: int) -> float:
    """Return how much likelier the rows with a gap in this column are if it hides no value."""
    rows: Array = evenly_spaced(np.flatnonzero(gaps.is_gap[:, column]), MAX_ROWS)
    terms, given, counts = (
        replace(gaps.terms, absent=(column,)),
        fits[0].design[rows],
        fits[0].counts.ravel()[rows],
    )
    design, others = Gaps.filled(given, gaps.is_gap[rows], terms, [block for block, _, _ in gaps.parts])
    gain = 0.0
    for fit in fits:
        y, seen, inner = fit.sites.y[rows], fit.likelihood.seen(fit.cavity).take(rows), fit.likelihood.inner
        effects = gap_effects(fit.solution, terms)
        shifts = (design - given) @ effects[0]
        shifts -= counts @ shifts / counts.sum()  # The mark of the gap takes up their mean.
        variance = fit.cavity.variance[rows] + others.variances(*effects)[0].reshape(seen.mean.shape)
        absent = seen._replace(mean=seen.mean + shifts.reshape(seen.mean.shape), variance=variance)
        gain += counts @ (inner.log_predictive(y, absent) - inner.log_predictive(y, seen))
    return gain
