"""Takes the luck of selection out of a winner's score.

A candidate's mean is its true score plus noise, and the folds show how large that noise is. Among the
candidates near the top, the spread that the noise does not explain is real; the winner keeps that share
of its lead over their average (empirical Bayes). Similar settings share their luck, and the search
crowds where it was lucky, so a crowd counts as few candidates.
"""

from __future__ import annotations

import numpy as np
from scipy import stats

from skbayes._search.planning.racing import impute_scores
from skbayes._search.reporting.history import History
from skbayes._search.ties import row_std
from skbayes._utils.typing import Array

RIVAL_MARGIN = 5.0  # A candidate within this many standard errors of the best is a rival of the winner.
MAX_RIVALS = 500  # Only the best ones count, since their weights take quadratic time.


def _noise_variance(scores: Array, weights: Array) -> float:
    """Return the variance of a score on one fold, apart from the fold's and the candidate's levels."""
    ran = np.isfinite(scores)
    weights = weights * (ran.sum(axis=1) > 1)
    residuals = np.where(ran, scores, 0)
    for _ in range(10):  # Backfitting: remove row and column means in turn, as the table has gaps.
        residuals -= ran * (residuals.sum(axis=1) / ran.sum(axis=1))[:, None]
        residuals -= ran * (weights @ residuals) / np.maximum(weights @ ran, 1e-300)
    degrees_of_freedom = weights @ (ran.sum(axis=1) - 1) * (1 - weights @ weights / weights.sum() ** 2)
    return float(weights @ (residuals**2).sum(axis=1) / degrees_of_freedom) if degrees_of_freedom > 0 else 0.0


def _diversity_weights(history: History, rows: Array) -> Array:
    """Return a weight for each row that is low where many similar settings were tried."""
    similarity = history.surface.surrogate.process.correlation(history.space.to_units(history.points[rows]))
    weights = 1 / (similarity**2).sum(axis=1)
    return weights / weights.sum()


def gain_over_own(history: History, optimism: float) -> tuple[float, tuple[float, float]]:
    """Return the winner's lead over the estimator's own settings, and a 95% interval for it on new data.

    It is a paired t-interval, widened for the overlap of the folds. Its lower end also allows for the
    ``optimism`` that selection adds to the winner's score.
    """
    leads = history.scores[history.best_index] - history.scores[history.own_index]
    leads = leads[np.isfinite(leads)]
    gain = float(leads.mean()) if len(leads) else np.nan
    if history.best_index == history.own_index:
        return gain, (gain, gain)
    if len(leads) < 2:
        return gain, (np.nan, np.nan)
    standard_error = row_std(leads, ddof=1) * np.sqrt(1 / len(leads) + history.record["test_per_train"])
    half_width = float(stats.t.isf(0.025, len(leads) - 1) * standard_error)
    return gain, (gain - optimism - half_width, gain + half_width)


def corrected_score(history: History) -> tuple[float, tuple[float, float]]:
    """Return the winner's expected score on new data and a 95% interval; NaN without two folds."""
    scores, n_folds = history.scores, history.n_folds
    winner = scores[history.best_index]
    if n_folds < 2 or np.isnan(winner).any():
        return np.nan, (np.nan, np.nan)
    # Training sets overlap, so the variance of a mean over k folds is that of one fold times
    # 1 / k + overlap (Nadeau and Bengio, 2003).
    overlap = history.record["test_per_train"]
    mean_variance_ratio = 1 / n_folds + overlap
    standard_error = float(row_std(winner, ddof=1) * np.sqrt(mean_variance_ratio))
    means, best = impute_scores(scores).mean(axis=1), float(winner.mean())
    n_run = np.isfinite(scores).sum(axis=1)
    # The first choice of rivals uses the winner's standard error, which bounds the noise from above.
    if history.outcomes.limited and history.meets_constraints[history.best_index]:
        means = np.where(history.meets_constraints, means, np.nan)  # The others were never in the running.
    by_rank = np.argsort(-means, kind="stable")[: min(np.isfinite(means).sum(), MAX_RIVALS)]
    rows = by_rank[means[by_rank] >= best - RIVAL_MARGIN * standard_error]
    # Variances are in units of the largest score, so that the squares of huge scores do not overflow.
    unit = float(np.nanmax(np.abs(scores[rows]))) or 1.0
    # The rivals give a better estimate of the noise, which in turn narrows the choice of rivals.
    for is_final in (False, False, True):
        weights = _diversity_weights(history, rows)
        noise = _noise_variance(scores[rows] / unit, weights)
        if not is_final:
            margin = RIVAL_MARGIN * unit * np.sqrt(noise * mean_variance_ratio)
            rows = rows[means[rows] >= min(means[rows[0]] - margin, best)]
    # Racing stops unlucky candidates early and gives lucky ones more fits. So an average over candidates
    # is too low, and an average over fits too high. Weighting by the root of the fits lies between them.
    centre = np.average(means[rows], weights=weights * np.sqrt(n_run[rows]))
    total_variance = weights @ ((means[rows] - centre) / unit) ** 2 / max(1 - weights @ weights, 1e-12)
    true_variance = max(total_variance - noise * (weights @ (1 / n_run[rows]) + overlap), 0)
    luck_variance = noise * mean_variance_ratio
    shrinkage = luck_variance / (luck_variance + true_variance) if luck_variance else 0.0
    score = float(best - shrinkage * max(best - centre, 0))
    half_width = float(stats.t.isf(0.025, n_folds - 1) * standard_error)
    # The correction is an estimate too, and the true one may be zero. So the upper end is left uncorrected.
    return score, (score - half_width, best + half_width)
