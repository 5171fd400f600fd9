"""Racing (Maron and Moore, 1994): estimate a candidate's mean from some folds, and stop it if it trails.

A table has the shape (candidates, folds), with NaN where a fold has not run. A score is modelled as the
candidate's level, plus the fold's offset, plus noise. The offsets and the noise are estimated from the
references, which are the best candidates that ran on every fold. An easy or hard fold then favours nobody.
"""

from __future__ import annotations

import math

import numpy as np

from skbayes._optimize.outcomes import Outcomes
from skbayes._search.ties import row_std
from skbayes._utils.typing import Array

N_REFERENCES = 8  # At most this many references estimate the offsets and the noise.
N_ORDER_REFERENCES = 12  # At most this many decide the order of the folds.
GAP_SPREAD = 0.3  # A candidate's gap to the leader varies from fold to fold by about this share of itself.
PRIOR_FOLDS = 3  # The noise of the references has the weight of this many of a candidate's own folds.
FOLD_BUDGET = 0.54  # The race aims to run this share of the folds that follow each candidate's first.
THRESHOLD_WITH_TIME_LIMIT = 1.0  # The standard errors by which a candidate may trail if time ends the search.
RESOLUTION = 0.5  # A difference below this many standard errors of the leader's mean hardly matters.
MAX_INTERIM_TESTS = 10  # A candidate is tested at most this often, since each test may stop it by mistake.


def _references(table: Array, count: int) -> Array:
    """Return the best complete rows, best first. Equal rows count once, since they would hide the noise."""
    means = table.mean(axis=1)
    complete = np.flatnonzero(np.isfinite(means))
    leading = table[complete[np.argsort(-means[complete], kind="stable")[: 8 * count]]]
    return leading[np.r_[True, (leading[1:] != leading[:-1]).any(axis=1)][: len(leading)]][:count]


def _fold_effects(references: Array) -> tuple[Array, float]:
    """Return each fold's offset, and the standard deviation of the noise that the offsets leave."""
    differences = references - references[0]
    ranks = np.arange(len(references))
    # Only close rivals of the leader are hard to judge, so the references that are close to it weigh most.
    distances = np.abs(differences).mean(axis=1)
    scale = max(float(row_std(references[0])), 1e-9 * distances.max(), 1e-300)
    weights = 1 / np.sqrt(1 + ranks) / (1 + (distances / scale) ** 2) ** 2
    offsets = np.average(references - references.mean(axis=1, keepdims=True), axis=0, weights=weights)
    if len(references) == 1:
        return offsets, float(row_std(references[0])) / 2
    shares = weights[1:] / weights[1:].sum()
    return offsets, np.hypot.reduce(row_std(differences[1:], ddof=1) * np.sqrt(shares / 2))


def impute_scores(table: Array) -> Array:
    """Return the table with an estimate in each gap. A row with no score stays NaN."""
    references = _references(table, N_REFERENCES)
    missing = np.isnan(table)
    if not missing.any():
        return table
    offsets = _fold_effects(references)[0] if len(references) and table.shape[1] > 1 else 0
    with np.errstate(invalid="ignore"):
        levels = np.nansum(table - offsets, axis=1) / (~missing).sum(axis=1)
    return np.where(missing, levels[:, None] + offsets, table)


def estimate_means(table: Array, gap_spread: float = GAP_SPREAD) -> tuple[Array, Array]:
    """Return each candidate's expected mean over all folds, and the standard error of that guess."""
    n_folds = table.shape[1]
    means = impute_scores(table).mean(axis=1)
    references = _references(table, N_REFERENCES)
    if n_folds == 1 or not len(references):
        return means, np.zeros(len(table))
    offsets, spread = _fold_effects(references)
    n_run = np.maximum(np.isfinite(table).sum(axis=1), 1)
    gaps = np.maximum(references[0].mean() - means, 0)
    own = np.hypot.reduce(np.nan_to_num(table - offsets - means[:, None]), axis=1)
    # A candidate's own few residuals are pooled with a prior spread, which grows with its gap to the leader.
    prior = math.sqrt(PRIOR_FOLDS) * np.hypot(spread, gap_spread * gaps)
    spreads = np.hypot(prior, own) / np.sqrt(PRIOR_FOLDS + n_run - 1)
    # The first factor is the finite population correction: a mean over all folds has no error.
    # The second adds the error of the estimated offsets.
    return means, spreads * np.sqrt((1 / n_run - 1 / n_folds) * (1 + 1 / len(references)))


def resolution(table: Array) -> float:
    """Return a difference in score that hardly matters: a share of the leader's standard error, or 0."""
    leader = _references(table, 1)
    return float(RESOLUTION * row_std(leader[0], ddof=1) / np.sqrt(leader.size)) if leader.size > 1 else 0.0


def is_hopeless(table: Array, candidate: int, threshold: float) -> bool:
    """Tell whether a candidate trails the leader by more than ``threshold`` standard errors."""
    references = _references(table, N_REFERENCES)
    if not len(references):
        return False
    means, errors = estimate_means(np.vstack([references, table[candidate]]))
    return bool(means[-1] + threshold * errors[-1] < means[0])


def is_ruled_out(values: Array, margins: Array, rivals: Array, outcomes: Outcomes) -> bool:
    """Tell whether a candidate misses a limit or trails a rival, even with its margins in its favour.

    ``rivals`` are the values of the complete candidates. To trail one is to be worse in every objective.
    """
    if ((values + margins < outcomes.lows) | (values - margins > outcomes.highs)).any():
        return True
    objectives = slice(outcomes.n_objectives)
    at_best = (outcomes.signs * values + margins)[objectives]
    front = outcomes.scores(rivals[outcomes.front(rivals)])[:, objectives]
    return bool(((front >= at_best).all(axis=1) & (front > at_best).any(axis=1)).any())


def stopping_threshold(n_fits: int, n_started: int, n_iter: int, n_folds: int) -> float:
    """Return the number of standard errors by which a candidate may trail the leader and go on.

    It grows with the share of its folds that the budget can still pay for each remaining candidate.
    """
    spare = FOLD_BUDGET * n_iter * (n_folds - 1) - (n_fits - n_started)
    share = spare / (max(n_iter - n_started, 0) + 1) / (n_folds - 1)
    return float(np.interp(share, [0.2, 0.7, 1.5], [0.5, 2, 4]))


def folds_per_test(n_folds: int) -> int:
    """Return how many folds a candidate runs between two tests of whether to stop it."""
    return math.ceil(n_folds / MAX_INTERIM_TESTS)


def fold_order(table: Array, candidate: int) -> Array:
    """Return the folds, first those whose scores correlate best with the means of the good candidates.

    While few candidates are complete, each starts at another fold.
    """
    references = _references(table, N_ORDER_REFERENCES)
    if len(references) <= 3:
        return np.roll(np.arange(table.shape[1]), -candidate)
    centred = references - references.mean(axis=0)
    centred /= np.abs(centred).max() or 1
    norms = np.linalg.norm(centred, axis=0)
    return np.argsort(-(centred.mean(axis=1) @ centred) / np.where(norms > 0, norms, 1), kind="stable")
