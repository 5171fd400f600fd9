"""What a candidate's mean score will be, judged from some of its folds.

Tables are (candidates, folds), with NaN where a fold has not run. A candidate is compared with the
best fully scored ones on the same folds, so a fold's difficulty cancels.
"""

from __future__ import annotations

import math

import numpy as np

from skbayes._typing import Array

N_REFERENCES = 8
GAP_SPREAD = 0.3  # a gap to the leader varies from fold to fold by about this share of itself
PRIOR_FOLDS = 3  # the references' spread counts as much as this many of a candidate's own folds
FOLD_BUDGET = 0.54  # the share of all folds after each candidate's first that a race aims to run
RESOLUTION = 0.5  # standard errors
MAX_LOOKS = 10  # at one candidate: each look is a chance to stop a winner by mistake


def _references(table: Array, count: int) -> Array:
    """Return the best complete rows. Settings that give one model count once: they show no spread."""
    means = table.mean(axis=1)
    complete = np.flatnonzero(np.isfinite(means))
    leading = table[complete[np.argsort(-means[complete], kind="stable")[: 8 * count]]]
    return leading[np.r_[True, (leading[1:] != leading[:-1]).any(axis=1)][: len(leading)]][:count]


def _pattern(references: Array) -> tuple[Array, float]:
    """Return how much each fold adds to a good candidate's score, and the variance around that."""
    differences = references - references[0]
    ranks = np.arange(len(references))
    # A reference that is far from the leader says little about the leader's rivals.
    distances = np.abs(differences).mean(axis=1)
    scale = max(references[0].std(), 1e-9 * distances.max(), 1e-300)
    weights = 1 / np.sqrt(1 + ranks) / (1 + (distances / scale) ** 2) ** 2
    offsets = np.average(references - references.mean(axis=1, keepdims=True), axis=0, weights=weights)
    if len(references) == 1:
        return offsets, references[0].var() / 4
    return offsets, np.average(differences[1:].var(axis=1, ddof=1), weights=weights[1:]) / 2


def complete_table(table: Array) -> Array:
    """Return the table with an estimate in each gap. A row with no score stays NaN."""
    references = _references(table, N_REFERENCES)
    missing = np.isnan(table)
    if not missing.any():
        return table
    offsets = _pattern(references)[0] if len(references) and table.shape[1] > 1 else 0
    with np.errstate(invalid="ignore"):
        levels = np.nansum(table - offsets, axis=1) / (~missing).sum(axis=1)
    return np.where(missing, levels[:, None] + offsets, table)


def estimate_means(table: Array) -> tuple[Array, Array]:
    """Return each candidate's expected mean over all folds, and the variance of that guess."""
    n_folds = table.shape[1]
    means = complete_table(table).mean(axis=1)
    references = _references(table, N_REFERENCES)
    if n_folds == 1 or not len(references):
        return means, np.zeros(len(table))
    offsets, variance = _pattern(references)
    n_run = np.maximum(np.isfinite(table).sum(axis=1), 1)
    gaps = np.maximum(references[0].mean() - means, 0)
    own = np.nansum((table - offsets - means[:, None]) ** 2, axis=1)
    variances = (PRIOR_FOLDS * (variance + (GAP_SPREAD * gaps) ** 2) + own) / (PRIOR_FOLDS + n_run - 1)
    # The folds are drawn without replacement, and the offsets are estimates too.
    return means, variances * (1 / n_run - 1 / n_folds) * (1 + 1 / len(references))


def resolution(table: Array) -> float:
    """Return a difference in score that hardly matters: a share of the leader's standard error, or 0."""
    leader = _references(table, 1)
    return float(RESOLUTION * leader.std(ddof=1) / np.sqrt(leader.size)) if leader.size > 1 else 0.0


def is_hopeless(table: Array, candidate: int, n_errors: float) -> bool:
    """Tell whether a candidate trails the leader by more than ``n_errors`` standard errors."""
    references = _references(table, N_REFERENCES)
    if not len(references):
        return False
    means, variances = estimate_means(np.vstack([references, table[candidate]]))
    return bool(means[-1] + n_errors * np.sqrt(variances[-1]) < means[0])


def allowance(n_fits: int, n_started: int, n_iter: int, n_folds: int) -> float:
    """Return the standard errors by which a candidate may trail: more while the race has fits to spare."""
    spare = FOLD_BUDGET * n_iter * (n_folds - 1) - (n_fits - n_started)
    share = spare / (max(n_iter - n_started, 0) + 1) / (n_folds - 1)
    return float(np.interp(share, [0.2, 0.7, 1.5], [0.5, 2, 4]))


def folds_per_look(n_folds: int) -> int:
    """Return how many folds a candidate runs between two looks at it."""
    return math.ceil(n_folds / MAX_LOOKS)


def fold_order(table: Array, candidate: int) -> Array:
    """Return the folds, first those that say most about the mean of a good candidate."""
    references = _references(table, 12)
    if len(references) <= 3:
        return np.roll(np.arange(table.shape[1]), -candidate)
    centred = references - references.mean(axis=0)
    norms = np.linalg.norm(centred, axis=0)
    return np.argsort(-(centred.mean(axis=1) @ centred) / np.where(norms > 0, norms, 1), kind="stable")
