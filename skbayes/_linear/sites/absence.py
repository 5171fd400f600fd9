"""Tell the columns in which a gap hides a value from those in which there is none to hide.

Where it hides one, the rows with a gap scatter more, and follow the other columns' guess of it. Each reading
is scored by how well it predicts those rows when they are left out.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import logit

from skbayes._linear.gaps import Gaps
from skbayes._linear.sites.sweeps import Sweeps, gap_effects
from skbayes._utils.blocks import evenly_spaced
from skbayes._utils.typing import Array

# The prior log odds that a gap hides a value. They fall where most rows have one.
LOG_ODDS, LOG_ODDS_SLOPE = 4.0, 2.0
MAX_COLUMNS, MAX_ROWS = 10, 1000  # Only the columns with most at stake are scored, on so many rows each.
MAX_REFITS, CLEAR_EFFECT = 3, 2.5  # for mostly empty columns with an effect of so many standard errors


def with_absences(sweep: Callable[[tuple[int, ...]], list[Sweeps]], shares: Array) -> list[Sweeps]:
    """Return the outputs' fits under the better reading of each column, which has this share of gaps.

    ``sweep`` fits them, given the absent columns.
    """
    log_odds = LOG_ODDS - LOG_ODDS_SLOPE * logit(shares.clip(0.5, 1))
    fits = sweep(absent := tuple(np.flatnonzero(log_odds < 0).tolist()))
    if (gaps := fits[0].gaps) is None:
        return fits
    # Where such a column clearly matters, the evidence decides: a hidden value shows in all rows' scatter.
    for column in _clear_columns(fits, absent):
        others = sweep(fewer := tuple(j for j in absent if j != column))
        if sum(fit.log_evidence for fit in others) > sum(fit.log_evidence for fit in fits):
            fits, absent = others, fewer
    if not (candidates := _candidates(fits, log_odds)):
        return fits
    others = sweep(absent + candidates)
    gains = fits[0].counts.ravel() * (sum(map(_left_out_logs, others)) - sum(map(_left_out_logs, fits)))
    found = tuple(j for j in candidates if gains @ gaps.is_gap[:, j] > log_odds[j])
    return others if found == candidates else sweep(absent + found) if found else fits


def _left_out_logs(fit: Sweeps) -> Any:
    return fit.likelihood.log_predictive(fit.sites.y, fit.cavity)


def _clear_columns(fits: list[Sweeps], columns: tuple[int, ...]) -> list[int]:
    """Return those of these columns whose values clearly matter, the clearest first."""
    if not columns:
        return []
    terms, scores = fits[0].terms, np.zeros(len(fits[0].terms.mean))
    for fit in fits:
        coef, dispersion, _ = gap_effects(fit.solution, terms)
        scores = np.maximum(
            scores, (abs(coef) / np.sqrt(np.where(dispersion > 0, dispersion, np.inf))).max(axis=1)
        )
    scores[list(terms.marks.values())] = 0
    clarity = {j: scores[terms.sources == j].max() for j in columns}
    return [j for j in sorted(columns, key=lambda j: -clarity[j]) if clarity[j] > CLEAR_EFFECT][:MAX_REFITS]


def _candidates(fits: list[Sweeps], log_odds: Array) -> tuple[int, ...]:
    """Return further columns that look absent without a new fit, which understates the case for that."""
    first, terms = fits[0], fits[0].terms
    assert first.gaps is not None
    effects = sum(
        ((terms.std[:, None] * fit.solution.functions.coef) ** 2).sum(axis=1) / fit.noise for fit in fits
    )
    stakes = (
        np.bincount(terms.sources, effects) * (first.counts.ravel() @ first.gaps.is_gap) * (log_odds >= 0)
    )
    largest = [j for j in np.argsort(-stakes)[:MAX_COLUMNS].tolist() if stakes[j] > 0]
    return tuple(sorted(j for j in largest if _log_odds(fits, first.gaps, j) > log_odds[j] / 2))


def _log_odds(fits: list[Sweeps], gaps: Gaps, column: int) -> float:
    """Return how much likelier the rows with a gap in this column are if it hides no value."""
    rows: Array = evenly_spaced(np.flatnonzero(gaps.is_gap[:, column]), MAX_ROWS)
    terms = replace(gaps.terms, absent=(*gaps.terms.absent, column))
    given = fits[0].design[rows]
    counts = fits[0].counts.ravel()[rows]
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
