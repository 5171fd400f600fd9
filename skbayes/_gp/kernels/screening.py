"""Find the columns of a wide table that clearly matter, by forward regression (Wang 2009).

Terms enter a least-squares fit one at a time, while they explain more than the best of so many useless terms
would by chance. A term is a low polynomial in one column, or the product of two columns.
"""

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy import stats

from skbayes._utils.scaling import center_and_spread
from skbayes._utils.typing import Array

MAX_ROWS, MAX_VALUES = 2000, 4_000_000  # the most rows, and rows times columns, that are looked at
MAX_TERMS, ROWS_PER_TERM = 100, 4
MAX_PAIRED_COLUMNS = 2000  # Products are formed among so many columns; in a wider table, the most promising.
DEGREE = 4  # of the polynomials
MAX_SCORE = 4.0  # Values are clipped at this many standard deviations, so that no single row decides.


def influential_columns(X: Array, y: Array) -> Array:
    """Mark the columns that have a term in the regression."""
    step = -(-len(X) // int(np.clip(MAX_VALUES // X.shape[1], 500, MAX_ROWS)))
    scores, y = _scores(X[::step]), _scores(y[::step, None])[:, 0]
    n, d = scores.shape
    ranks = (2 * stats.rankdata(scores, axis=0) - n - 1) / n
    # Term t belongs to column t % d. The curves are taken in the ranks, where no row has much leverage.
    curves = legvander(ranks, DEGREE)[..., 2:].swapaxes(1, 2).reshape(n, -1)
    terms = np.hstack([scores, _scores(curves)])

    is_chosen, basis = np.zeros(d, bool), np.full((n, 1), n**-0.5)
    for _ in range(min(MAX_TERMS, n // ROWS_PER_TERM, d // 4)):
        residuals = y - basis @ (y @ basis)
        if residuals @ residuals < 1e-12 * n:
            break
        explained = (residuals @ terms) ** 2 / (n * (residuals @ residuals))
        best = explained.argmax()
        if -(n - basis.shape[1]) * np.log(max(1 - explained[best], 1e-12)) > _threshold(len(explained)):
            columns, term = [best % d], terms[:, best]
        elif columns := _best_pair(scores, residuals, is_chosen):
            term = scores[:, columns].prod(axis=1)
        else:
            break
        is_chosen[columns] = True
        term = term - basis @ (term @ basis)
        basis = np.column_stack([basis, term / np.linalg.norm(term)])
    return is_chosen


def _scores(X: Array) -> Array:
    centre, spread = center_and_spread(X)
    return np.clip((X - centre) / np.where(spread > 0, spread, np.inf), -MAX_SCORE, MAX_SCORE)


def _threshold(n_tests: float) -> float:
    """Return a squared z-score that the largest of so many reaches by chance about once in 40."""
    return 2 * np.log(n_tests) + 4


def _best_pair(scores: Array, residuals: Array, is_chosen: Array) -> list[int]:
    """Return the two columns whose product follows the residuals most clearly; none if that may be chance."""
    # A column that acts through a product shows in the size of the residuals.
    promise = np.where(is_chosen, np.inf, (residuals**2 - np.mean(residuals**2)) @ scores**2)
    columns = np.argsort(-promise)[:MAX_PAIRED_COLUMNS]
    factors = scores[:, columns]
    weighted = factors * residuals[:, None]
    squared_z = np.triu((weighted.T @ factors) ** 2 / ((weighted**2).T @ factors**2 + 1e-300), 1)
    best = np.unravel_index(squared_z.argmax(), squared_z.shape)
    return columns[list(best)].tolist() if squared_z[best] > _threshold(len(columns) ** 2 / 2) else []
