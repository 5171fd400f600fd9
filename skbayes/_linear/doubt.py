"""How far the coefficients of "ridge" could lie from their estimates, were its shared variance wrong for one.

The variance that predicts best shrinks one real effect among many useless columns to a fraction of itself.
So what is reported adds the mean square by which each coefficient would differ under a weak prior.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import eigh

from skbayes._linear.functions import Functions, Joint, Stacked
from skbayes._linear.solution import Settings, Solution
from skbayes._linear.terms import Terms
from skbayes._utils.typing import Array

WEAK_VARIANCE = 4.0  # Under the weak prior, each term alone explains so many times the typical variance.
ROWS_PER_TERM = 10  # With fewer, the rows cannot stand alone, and the weak prior narrows.
MAX_FREE_LEVELS = 5  # More levels than this show their own spread, and keep their pooling.


def weak_variance(
    settings: Settings, terms: Terms, count: float, typical: Array, factor: float = WEAK_VARIANCE
) -> Array | None:
    """Return the weak prior's variances, (p, k), given the ``typical`` variance of each function."""
    if settings.prior != "ridge":
        return None
    std = terms.std if settings.standardize else np.full_like(terms.std, terms.std.max())
    is_free = terms.std > 0
    squares = std**2
    is_free[list(terms.marks.values())] = False
    for levels in terms.levels.values():
        is_free[levels] &= len(levels) <= MAX_FREE_LEVELS
        squares[levels] = 1 / 2
    n_free = max(int(is_free.sum()), 1)
    share = max(factor * min(count / (ROWS_PER_TERM * n_free), 1) ** 2, 1 / n_free)
    return np.outer(np.divide(share, squares, out=np.zeros(len(std)), where=is_free), typical)


def shrinkage_doubt(solution: Solution) -> Functions | None:
    """Return functions whose dispersion is that mean square."""
    if (weak := solution.weak_variance) is None or not (is_released := weak > solution.prior_variance).any():
        return None
    prior = solution.prior_variance
    is_released &= prior > 0
    precisions = np.divide(weak - prior, weak, out=np.zeros_like(weak), where=is_released) / np.where(
        is_released, prior, 1
    )
    parts, start = [], 0
    for functions in solution.functions.as_joints():
        own = slice(start, start := start + (1 if functions is None else len(functions.root)))
        if functions is None:  # With far more columns than rows, the rows say little of any one.
            parts.append(Joint.independent((weak - prior)[:, own] * is_released[:, own]))
        else:
            parts.append(_released(functions, precisions[:, own]))
    return parts[0] if len(parts) == 1 else Stacked(list(parts))


def _released(functions: Joint, precisions: Array) -> Joint:
    """Return the growth in covariance, and the shift, when the prior loses these precisions, (p, k)."""
    function, term = np.nonzero(precisions.T)
    roots = np.sqrt(precisions[term, function])
    loadings = roots[:, None] * functions.root[function, term]
    lost, axes = eigh(loadings.T @ loadings, check_finite=False)
    kept = (1 - lost).clip(1e-12, 1)
    shift = axes @ ((roots * functions.coef[term, function]) @ loadings @ axes / kept)
    # The growth is 1 / kept - 1. It counts by the share that was shrunk away: the shift serves for the rest.
    doubt = functions.given(0 * shift, np.column_stack([axes * (1 - kept) / np.sqrt(kept), shift]))
    return replace(doubt, own=0 * doubt.own)
