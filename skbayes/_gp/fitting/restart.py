"""New starts that lead out of the common local optima of the evidence.

A fit may take everything for noise, or find a trend and take the detail for noise. Both show in the
differences between neighbouring targets, which bound the noise from above (Rice 1984).
"""

from dataclasses import replace

import numpy as np

from skbayes._gaussian.factorize import lower_inverse
from skbayes._gp.data import Data
from skbayes._gp.exact import factorize, kernel_mean
from skbayes._gp.fitting.hyperparameters import HyperparameterSpace
from skbayes._gp.local import NeighborIndex
from skbayes._gp.prior import Prior
from skbayes._utils.typing import Array

MIN_ROWS = 10  # with fewer rows, the differences between neighbours say too little
MAX_PAIRS = 2000  # the most pairs of neighbours that are compared
SPACINGS_PER_LENGTH = 10  # a short length scale is this many times the distance between neighbours
TREND_ROWS = 300  # the rows from which a trend is estimated
TREND_LENGTH = 20.0  # at this multiple of the typical length scale, the kernel is nearly linear in a column


def _noise_bound(data: Data, rows: Array, others: Array) -> float:
    """Return the noise variance that would explain the differences between these pairs of targets."""
    weights = 1 / (1 / data.precision[rows] + 1 / data.precision[others])
    return float(np.mean(weights * (data.y[rows] - data.y[others]) ** 2))


def _along_all_columns(
    space: HyperparameterSpace, data: Data, rng: np.random.Generator
) -> tuple[float, Prior]:
    """Return the noise bound from nearest neighbours, and a start in which all length scales are short."""
    rows = rng.choice(len(data), min(len(data), MAX_PAIRS), replace=False)
    index = NeighborIndex(space.typical.kernel, data.X)
    nearest = index.others(data.X, rows, 1)[:, 0]
    bound = _noise_bound(data, rows, nearest)
    spacing = np.linalg.norm(index.tree.data[rows] - index.tree.data[nearest], axis=1).mean()
    length = np.clip(SPACINGS_PER_LENGTH * spacing, 1e-12, 0.3)
    return bound, space.start(length, max(bound / 2 / space.all_noise, 1e-6))


def _along_one_column(space: HyperparameterSpace, data: Data, other_lengths: float) -> tuple[float, Prior]:
    """Return the lowest noise bound from neighbours in a single column, and a start that is short in it.

    This finds detail that ``_along_all_columns`` misses when irrelevant columns decide who is a neighbour.
    """
    orders = np.argsort(data.X, axis=0, kind="stable").T
    gaps = np.median(np.diff(np.sort(data.X, axis=0), axis=0), axis=0)
    bounds = np.where(gaps > 0, [_noise_bound(data, order[1:], order[:-1]) for order in orders], np.inf)
    column = bounds.argmin()
    start = space.start(other_lengths, np.clip(bounds[column] / space.all_noise, 1e-6, 1))
    vector = start.vector
    vector[np.flatnonzero(space.inverse_length_direction)[column]] = np.log(
        SPACINGS_PER_LENGTH * gaps[column] or 1
    )
    return bounds[column], start.with_vector(vector)


def _residuals(prior: Prior, data: Data, rng: np.random.Generator) -> Data:
    """Return the residuals of a fit to a few rows; for those rows, the leave-one-out residuals."""
    rows = rng.permutation(len(data))[:TREND_ROWS]
    factor, weights, _ = factorize(prior, data.take(rows))
    residuals = data.y - kernel_mean(prior, data.X[rows], weights, data.X)
    residuals[rows] = weights / lower_inverse(factor).diagonal()
    return replace(data, y=residuals)


def start_beneath_trend(
    space: HyperparameterSpace, prior: Prior, data: Data, rng: np.random.Generator
) -> Prior | None:
    """Return a start with a trend in some columns and detail in others, if neighbours share their residuals.

    A steep trend hides such detail from ``short_length_start``, and pulls every search back to long lengths.
    """
    if len(data) < MIN_ROWS or not space.has_length_per_column:
        return None
    try:
        rest = _residuals(prior, data, rng)
    except np.linalg.LinAlgError:
        return None
    across, short = _along_all_columns(space, rest, rng)
    along, start = _along_one_column(space, rest, TREND_LENGTH)
    unrelated = min(_noise_bound(rest, np.arange(len(rest)), rng.permutation(len(rest))), prior.noise)
    # Neighbours must agree better than random pairs do, by a margin that chance does not explain.
    if min(across, along) > unrelated * (1 - 4 / np.sqrt(min(len(data), MAX_PAIRS))):
        return None
    if along < across:
        return start
    lengths, vector = np.flatnonzero(space.inverse_length_direction), short.vector
    leading = lengths[(prior.vector - space.typical.vector)[lengths].argmin()]
    vector[leading] = space.typical.vector[leading] + np.log(TREND_LENGTH)
    return short.with_vector(vector)


def short_length_start(
    space: HyperparameterSpace, prior: Prior, data: Data, rng: np.random.Generator
) -> Prior | None:
    """Return a start with short lengths if ``prior`` has more noise than neighbouring rows allow."""
    if len(data) < MIN_ROWS or not space.inverse_length_direction.any():
        return None
    candidates = [_along_all_columns(space, data, rng)]
    if space.has_length_per_column:
        candidates.append(_along_one_column(space, data, 3.0))
    bound, start = min(candidates, key=lambda candidate: candidate[0])
    return start if bound < prior.noise * (1 - 2 / np.sqrt(min(len(data), MAX_PAIRS))) else None
