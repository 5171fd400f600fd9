"""A quick fit of a season to a series, by generalised least squares.

Whatever is not seasonal is modelled as a parabola, a random walk and noise. The differences between
neighbouring rows then have a tridiagonal covariance, so the fit is exact on uneven times and takes O(n) time.
Under white noise alone, the wandering of a trend would pass for a long period.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from skbayes._gaussian.factorize import cholesky
from skbayes._gp.kernels.season import season_waves, waves_per_harmonic
from skbayes._gp.kernels.structural import uneven_calendar
from skbayes._utils.typing import Array

MAX_ROWS = 50_000  # A longer series is represented by its latest rows, and by others from all over it.
WALK_RATIOS = 10.0 ** np.arange(-5, 2.1, 0.7)  # the random walk's variance per step, over that of the noise
LONG_LAG = 0.05  # as a share of the span
N_POWERS = 2  # the powers of time that are fitted besides the season
ROWS_PER_COLUMN = 8  # With fewer rows for each, the effects of other columns are shrunk further.
MIN_WEIGHT = 1e-3  # A row with less than this share of the median weight, such as an outlier, is left out.
JITTER = 1e-10  # the share added to a Gram matrix, in which a wave may vanish or repeat another


class Whitener(NamedTuple):
    """The banded Cholesky factor of the covariance of the differences, for a noise variance of 1."""

    factor: Array
    walk_ratio: float

    def __call__(self, columns: Array) -> Array:
        """Return the differences of the columns, made uncorrelated."""
        return lapack.dtbtrs(self.factor, np.diff(columns, axis=0), uplo="L")[0]

    def adjoint(self, whitened: Array) -> Array:
        """Apply the transpose of ``__call__`` to one column."""
        solved = lapack.dtbtrs(self.factor, whitened[:, None], uplo="L", trans="T")[0][:, 0]
        return -np.diff(solved, prepend=0, append=0)


class Regression(NamedTuple):
    """A fit of the parabola and some harmonics."""

    log_likelihood: float  # less the cost of the harmonics, and up to a constant
    n_harmonics: int
    season: Array
    residuals: Array
    innovations: Array  # the whitened residuals


@dataclass(frozen=True, eq=False)
class Series:
    """Values at distinct, sorted times."""

    times: Array
    values: Array
    step: float  # the median distance between the times

    @classmethod
    def of(cls, times: Array, values: Array, weights: Array) -> Series:
        """Return the series of the weighted mean at each time."""
        is_kept = weights >= MIN_WEIGHT * np.median(weights)
        values, weights = values[is_kept], weights[is_kept]
        times, groups = np.unique(times[is_kept], return_inverse=True)
        values = np.bincount(groups, weights * values) / np.bincount(groups, weights)
        step = float(np.median(np.diff(times))) if len(times) > 1 else 1.0
        if len(times) > MAX_ROWS:
            scattered = np.random.default_rng(0).choice(len(times), MAX_ROWS // 2, replace=False)
            kept = np.union1d(np.append(0, scattered), np.arange(len(times) - MAX_ROWS // 2, len(times)))
            times, values = times[kept], values[kept]
        return cls(times, values - values.mean(), step)

    def __len__(self) -> int:
        return len(self.times)

    @property
    def span(self) -> float:
        """The length of time that the rows cover, with one step for the last."""
        return float(self.times[-1] - self.times[0]) + self.step

    @property
    def max_harmonics(self) -> int:
        """How many harmonics can be fitted with half of the rows to spare."""
        return max(len(self) - N_POWERS - 1, 0) // 4 if self.values.any() else 0

    def visible_harmonics(self, period: float) -> int:
        """Return how many harmonics lie below the Nyquist frequency, with some slack for uneven months."""
        return max(int(min(period / self.step / 2 + 0.25, 1e9)), 1)

    def step_variance(self, n_fitted: int) -> float:
        """Return the variance of the change over one step, if so many coefficients were fitted before."""
        gaps, changes = np.diff(self.times) / self.step, np.diff(self.values)
        changes = changes - gaps * changes.sum() / gaps.sum()
        return float((changes**2 / np.maximum(gaps, 1)).sum() / max(len(gaps) - 1 - n_fitted, len(gaps) / 2))

    def walk(self) -> float:
        """Return the step of a random walk whose variogram rises as this one does, between two long lags."""
        lags, squares = np.zeros((2, 2))
        for k in range(2):
            later = np.searchsorted(self.times, self.times + (k + 1) * LONG_LAG * self.span)
            if len(earlier := np.flatnonzero(later < len(self))):
                lags[k] = np.mean(self.times[later[earlier]] - self.times[earlier]) / self.step
                squares[k] = np.mean((self.values[later[earlier]] - self.values[earlier]) ** 2)
        return float(np.sqrt(max(squares[1] - squares[0], 0) / max(lags[1] - lags[0], 1)))

    @cached_property
    def _whiteners(self) -> list[Whitener]:
        gaps = np.diff(self.times) / self.step
        bands = (np.array([2 + ratio * gaps, np.full(len(gaps), -1.0)]) for ratio in WALK_RATIOS)
        factors = (lapack.dpbtrf(band, lower=1)[0] for band in bands)
        return list(map(Whitener, factors, WALK_RATIOS))

    def best_whitener(self, season: Array | float = 0.0) -> Whitener:
        """Return the mix of random walk and noise that best explains what the season leaves."""
        columns = np.column_stack([self._powers, self.values - season])
        return max(self._whiteners, key=lambda whitener: _nested_fits(whitener, columns)[0][-1])

    def regress(self, whitener: Whitener, period: float, max_harmonics: int, cost: float) -> Regression:
        """Fit the best number of harmonics up to a limit, if each costs so much log likelihood."""
        n_harmonics = min(max_harmonics, self.visible_harmonics(period), self.max_harmonics)
        calendar = uneven_calendar(period)
        width = waves_per_harmonic(calendar)
        n_harmonics = min(n_harmonics, -(-2 * self.max_harmonics // width))
        waves = season_waves(self.times - (0 if calendar else self.times[0]), period, calendar, n_harmonics)
        columns = np.column_stack([self._powers, waves, self.values])
        log_likelihoods, factor = _nested_fits(whitener, columns)
        scores = log_likelihoods[N_POWERS::width] - cost * width / 2 * np.arange(n_harmonics + 1)
        best = 1 + int(scores[1:].argmax()) if n_harmonics else 0
        size = N_POWERS + width * best
        coefficients = lapack.dtrtrs(factor[:size, :size], factor[-1, :size], lower=1, trans=1)[0]
        season = waves[:, : width * best] @ coefficients[N_POWERS:]
        residuals = self.values - season - self._powers @ coefficients[:N_POWERS]
        return Regression(float(scores[best]), best, season, residuals, whitener(residuals[:, None])[:, 0])

    def fit_season(self, period: float, max_harmonics: int, cost: float) -> Regression:
        """Return ``regress`` under the whitener that suits its own residuals."""
        first = self.regress(self.whitener, period, max_harmonics, cost)
        return self.regress(self.best_whitener(first.season), period, max_harmonics, cost)

    @cached_property
    def whitener(self) -> Whitener:
        """The best whitener if there is no season."""
        return self.best_whitener()

    @cached_property
    def without_season(self) -> Regression:
        """The fit of the parabola alone."""
        return self.regress(self.whitener, self.span, 0, 0.0)

    def averaged(self, width: float) -> Series:
        """Return the series of the means in bins of this width, or itself if the rows lie further apart."""
        if width <= self.step:
            return self
        bins = np.unique((self.times - self.times[0] + self.step / 2) // width, return_inverse=True)[1]
        centres = np.bincount(bins, self.times) / np.bincount(bins)
        return Series.of(centres[bins], self.values, np.ones(len(self)))

    def remainder(self, fit: Regression) -> Series:
        """Return the series of the residuals."""
        return replace(self, values=fit.residuals - fit.residuals.mean())

    @cached_property
    def _powers(self) -> Array:
        return ((self.times[:, None] - self.times.mean()) / self.span) ** np.arange(1, N_POWERS + 1)


def without_effects(times: Array, values: Array, features: Array) -> Array:
    """Return the values less a linear fit of features of a size near 1, whose effects could hide a season.

    The fit is to the changes from one row to the next, in which a trend has little weight.
    """
    latest = times.argsort(kind="stable")[-MAX_ROWS:]
    changes = np.diff(np.column_stack([features[latest], values[latest]]), axis=0)
    if not changes[:, :-1].any():
        return values
    # The ridge leaves slow columns alone: their few changes would otherwise be fitted to the noise.
    ridge = max(1, (ROWS_PER_COLUMN * features.shape[1] / len(times)) ** 2)
    gram = changes.T @ changes + ridge * np.eye(changes.shape[1])
    return values - features @ np.linalg.solve(gram[:-1, :-1], gram[:-1, -1])


def without_typos(values: Array) -> Array:
    """Return the values, with any that lie far outside the range of the others moved to its edge."""
    low, high = np.quantile(values, [0.02, 0.98], method="nearest")
    return np.clip(values, (3 * low - high) / 2, (3 * high - low) / 2) if high > low else values


def parabolas(columns: Array) -> Array:
    """Return the standardised columns, and their squares."""
    scaled = (columns - columns.mean(axis=0)) / np.where(columns.std(axis=0) > 0, columns.std(axis=0), 1)
    return np.hstack([scaled, scaled**2])


def _nested_fits(whitener: Whitener, columns: Array) -> tuple[Array, Array]:
    """Regress the last column on the first 0, 1, 2, ... others, with the scale at its best value.

    Return the log likelihoods, and the Cholesky factor of the Gram matrix, which holds the coefficients.
    """
    whitened = whitener(columns)
    gram = whitened.T @ whitened
    floor = np.append(np.full(len(gram) - 1, gram.diagonal()[:-1].mean()), gram[-1, -1] or 1.0)
    factor = cholesky(gram + JITTER * np.diag(floor))
    # The last row splits the target's sum of squares by column. What no column explains comes last.
    misfits = np.cumsum(factor[-1, ::-1] ** 2)[::-1]
    return -len(whitened) / 2 * np.log(misfits) - np.log(whitener.factor[0]).sum(), factor
