"""Ways out of the common local optima: "all noise", "a trend and noise", and the wrong column."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from skbayes._gaussian._factorize import lower_inverse
from skbayes._gp._data import Data
from skbayes._gp._exact import factorize, kernel_mean
from skbayes._gp._local import NeighborIndex
from skbayes._gp._prior import Prior
from skbayes._gp._space import Space
from skbayes._typing import Array

MIN_ROWS, MAX_PAIRS = 10, 2000
SPACINGS_PER_LENGTH = 10
TREND_ROWS = 300
TREND_LENGTH = 20.0  # times the typical length: along such a column the kernel is all but linear


def _noise_bound(data: Data, rows: Array, others: Array) -> float:
    weights = 1 / (1 / data.precision[rows] + 1 / data.precision[others])
    return float(np.mean(weights * (data.y[rows] - data.y[others]) ** 2))


def _along_all_columns(space: Space, data: Data, rng: np.random.Generator) -> tuple[float, Prior]:
    rows = rng.choice(len(data), min(len(data), MAX_PAIRS), replace=False)
    index = NeighborIndex(space.typical.kernel, data.X)
    nearest = index.others(data.X, rows, 1)[:, 0]
    bound = _noise_bound(data, rows, nearest)
    spacing = np.linalg.norm((data.X[rows] - data.X[nearest]) * index.factors, axis=1).mean()
    length = np.clip(SPACINGS_PER_LENGTH * spacing, 1e-12, 0.3)
    return bound, space.start(length, max(bound / 2 / space.all_noise, 1e-6))


def _along_one_column(space: Space, data: Data, other_lengths: float) -> tuple[float, Prior]:
    """Columns that do not matter hide the near rows of one that does."""
    orders = np.argsort(data.X, axis=0, kind="stable").T
    gaps = np.median(np.diff(np.sort(data.X, axis=0), axis=0), axis=0)
    bounds = np.where(gaps > 0, [_noise_bound(data, order[1:], order[:-1]) for order in orders], np.inf)
    column = bounds.argmin()
    start = space.start(other_lengths, np.clip(bounds[column] / space.all_noise, 1e-6, 1))
    vector = start.vector
    vector[np.flatnonzero(space.shortening)[column]] = np.log(SPACINGS_PER_LENGTH * gaps[column] or 1)
    return bounds[column], start.with_vector(vector)


def _has_length_per_column(space: Space, data: Data) -> bool:
    return 1 < data.X.shape[1] == np.count_nonzero(space.shortening)


def _residuals(prior: Prior, data: Data, rng: np.random.Generator) -> Data:
    """Return what a fit to a few rows leaves of each target, without having seen that target."""
    rows = rng.permutation(len(data))[:TREND_ROWS]
    factor, weights, _ = factorize(prior, data.take(rows))
    residuals = data.y - kernel_mean(prior, data.X[rows], weights, data.X)
    residuals[rows] = weights / lower_inverse(factor).diagonal()
    return replace(data, y=residuals)


def start_beneath_trend(space: Space, prior: Prior, data: Data, rng: np.random.Generator) -> Prior | None:
    """Return a start with a trend in some columns and detail in others, if neighbours share their residuals.

    A steep trend hides such detail from ``second_start``, and pulls every climb back to long lengths.
    """
    if len(data) < MIN_ROWS or not _has_length_per_column(space, data):
        return None
    try:
        rest = _residuals(prior, data, rng)
    except np.linalg.LinAlgError:
        return None
    across, short = _along_all_columns(space, rest, rng)
    along, start = _along_one_column(space, rest, TREND_LENGTH)
    unrelated = min(_noise_bound(rest, np.arange(len(rest)), rng.permutation(len(rest))), prior.noise)
    if min(across, along) > unrelated * (1 - 4 / np.sqrt(min(len(data), MAX_PAIRS))):
        return None
    if along < across:
        return start
    lengths, vector = np.flatnonzero(space.shortening), short.vector
    leading = lengths[(prior.vector - space.typical.vector)[lengths].argmin()]
    vector[leading] = space.typical.vector[leading] + np.log(TREND_LENGTH)
    return short.with_vector(vector)


def second_start(space: Space, prior: Prior, data: Data, rng: np.random.Generator) -> Prior | None:
    """Return a start with short lengths if ``prior`` takes for noise what neighbouring rows share.

    Half the squared difference of neighbouring targets bounds the noise from above. A fit that claims more
    noise has missed structure finer than its length scales.
    """
    if len(data) < MIN_ROWS or not space.shortening.any():
        return None
    candidates = [_along_all_columns(space, data, rng)]
    if _has_length_per_column(space, data):
        candidates.append(_along_one_column(space, data, 3.0))
    bound, start = min(candidates, key=lambda candidate: candidate[0])
    return start if bound < prior.noise * (1 - 2 / np.sqrt(min(len(data), MAX_PAIRS))) else None


def without_leading_column(space: Space, prior: Prior) -> Prior | None:
    """Return a start in which the column with the shortest length is all but switched off.

    Where columns are related, the first to explain y keeps out the others, even those that would do better.
    """
    lengths = np.flatnonzero(space.shortening * space.free)
    if not space.smoothness or len(lengths) < 2:
        return None
    vector = prior.vector
    relative = (vector - space.typical.vector)[lengths]
    vector[lengths[relative.argmin()]] += max(np.ptp(relative), 1)
    return prior.with_vector(vector)
