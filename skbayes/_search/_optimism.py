"""Takes the luck of selection out of a winner's score.

A candidate's mean is its true score plus noise, and the folds show how large that noise is. Among the
candidates near the top, the spread that the noise does not explain is real; the winner keeps that share
of its lead over their average (empirical Bayes). Similar settings share their luck, and the search
crowds where it was lucky, so a crowd counts as few candidates.
"""

from __future__ import annotations

import numpy as np
from scipy import stats

from skbayes._gp._matern import matern52
from skbayes._search._history import History
from skbayes._search._racing import complete_table
from skbayes._typing import Array

REACH = 5.0  # standard errors below the best, within which a candidate is a rival
MAX_RIVALS = 500


def _noise_variance(scores: Array, weights: Array) -> float:
    """Return the variance of a score on one fold, apart from the fold's and the candidate's levels."""
    ran = np.isfinite(scores)
    weights = weights * (ran.sum(axis=1) > 1)
    residuals = np.where(ran, scores, 0)
    for _ in range(10):  # alternating means solve the two-way layout with gaps
        residuals -= ran * (residuals.sum(axis=1) / ran.sum(axis=1))[:, None]
        residuals -= ran * (weights @ residuals) / np.maximum(weights @ ran, 1e-300)
    freedom = weights @ (ran.sum(axis=1) - 1) * (1 - weights @ weights / weights.sum() ** 2)
    return float(weights @ (residuals**2).sum(axis=1) / freedom) if freedom > 0 else 0.0


def _independence(history: History, rows: Array) -> Array:
    """Return a weight for each row that is low where many similar settings were tried."""
    surrogate = history.landscape.surrogate
    embedded = surrogate.embed(history.space.to_units(history.points[rows]))
    similarity = matern52(surrogate.kernel.squared_distances(embedded, embedded))[0]
    weights = 1 / (similarity**2).sum(axis=1)
    return weights / weights.sum()


def corrected_score(history: History) -> tuple[float, tuple[float, float]]:
    """Return the winner's expected score on new data and a 95% interval; NaN without two folds."""
    scores, n_folds = history.scores, history.n_folds
    winner = scores[history.best_index]
    if n_folds < 2 or np.isnan(winner).any():
        return np.nan, (np.nan, np.nan)
    # The variance of a mean over overlapping folds, as a share of one fold's (Nadeau and Bengio, 2003).
    overlap = history.record["test_per_train"]
    means = complete_table(scores).mean(axis=1)
    n_run = np.isfinite(scores).sum(axis=1)
    by_rank = np.argsort(-means, kind="stable")[: min(np.isfinite(means).sum(), MAX_RIVALS)]
    # No rival's noise can be much above the winner's own variation over the folds.
    rows = by_rank[
        means[by_rank] >= winner.mean() - REACH * winner.std(ddof=1) * np.sqrt(1 / n_folds + overlap)
    ]
    for is_final in (False, False, True):
        weights = _independence(history, rows)
        noise = _noise_variance(scores[rows], weights)
        if not is_final:
            reach = REACH * np.sqrt(noise * (1 / n_folds + overlap))
            rows = rows[means[rows] >= min(means[rows[0]] - reach, winner.mean())]
    # The race stops the unlucky and the search follows the lucky, so an average over candidates runs low
    # and one over fits runs high. This one lies between.
    centre = np.average(means[rows], weights=weights * np.sqrt(n_run[rows]))
    spread = weights @ (means[rows] - centre) ** 2 / max(1 - weights @ weights, 1e-12)
    real = max(spread - noise * (weights @ (1 / n_run[rows]) + overlap), 0)
    luck = noise * (1 / n_folds + overlap)
    optimism = max(winner.mean() - centre, 0) * luck / (luck + real) if luck else 0.0
    half_width = stats.t.isf(0.025, n_folds - 1) * winner.std(ddof=1) * np.sqrt(1 / n_folds + overlap)
    score = float(winner.mean() - optimism)
    # The optimism is an estimate too, and may be nil: so the upper end is taken from the winner's own mean.
    return score, (score - float(half_width), float(winner.mean() + half_width))
