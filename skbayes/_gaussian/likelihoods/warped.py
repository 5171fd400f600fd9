"""A transformed target, with errors of any shape and perhaps a floor.

The model is ``y = max(floor, warp⁻¹(f + e))``, a warped Gaussian process (Snelson, Rasmussen and Ghahramani
2004). The log-normal, Student's and the censored (Tobit) likelihoods are its special cases.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import erfcx, log_ndtr, ndtri

from skbayes._gaussian.likelihoods.base import (
    Latent,
    Likelihood,
    Predictive,
    PseudoObservations,
    add_noise_scores,
    signal_share,
)
from skbayes._gaussian.likelihoods.mistakes import (
    MAX_VARIANCE_RATIO,
    MISTAKE_SHARE,
    mistaken_log_density,
    ordinary_log_density,
    set_aside,
)
from skbayes._gaussian.likelihoods.quadrature import (
    NODES,
    WEIGHTS,
    hermite_series,
    series_covariance,
    without_noise,
)
from skbayes._gaussian.likelihoods.shape import Shape
from skbayes._gaussian.likelihoods.warp import Warp
from skbayes._utils.blocks import blocks
from skbayes._utils.typing import Array

LEAST_VARIANCE_SHARE = 1e-20  # of the latent variance; about what the outermost node would contribute
TABLE_SCORES = np.linspace(-6, 6, 61)  # Many draws of the noise-free function are interpolated between these.


@dataclass(frozen=True, eq=False)
class Warped(Likelihood):
    """``y = max(floor, warp⁻¹(f + e))``."""

    warp: Warp = field(default_factory=Warp)
    shape: Shape = field(default_factory=Shape.student)  # of the errors of predictions
    dof: float = np.inf  # Rows are weighted as if e followed Student's t with these degrees of freedom.
    floor: float = -np.inf
    is_censored: bool = False  # whether a target at the floor only says that f + e lay at or below it
    expects_mistakes: bool = False  # whether a row far outside the tails is taken for a gross error

    @property
    def scatters_as_stated(self) -> bool:
        return not self.is_censored

    def admits(self, y: Array) -> bool:
        if self.warp.power == 0 and not self.warp.is_shifted and (y <= self.warp.centre).any():
            return False
        return bool((y >= self.floor).all() and np.isfinite(self.warp(y)).all())

    def censored(self, y: Array) -> Array:
        return (y <= self.floor) & self.is_censored

    def mistakes(self, y: Array, latent: Latent) -> Array:
        """Return which targets are more likely gross errors than not."""
        errors = (self.warp(y) - latent.mean) / np.sqrt(latent.variance + latent.noise)
        is_mistake = mistaken_log_density(errors) > ordinary_log_density(errors, self.dof)
        return is_mistake & ~(self.censored(y) & (errors > 0)) & self.expects_mistakes

    def log_prob(self, y: Array, f: Array, noise: Any = 0.0) -> Array:
        return self.predictive(Latent(f, 0 * f, noise)).log_density(y)

    def pseudo_observations(self, y: Array, latent: Latent) -> PseudoObservations:
        values, noise = self.warp(y), np.broadcast_to(latent.noise, y.shape)
        errors = values - latent.mean
        variances = noise if np.isinf(self.dof) else _student_variances(errors, latent, self.dof)
        if self.is_censored:
            bounds, censored = _censored_observations(values, latent), self.censored(y)
            values = np.where(censored, bounds.values, values)
            variances = np.where(censored, bounds.variances, variances)
        return set_aside(PseudoObservations(values, variances), latent, self.mistakes(y, latent))

    def predictive(self, latent: Latent, include_noise: bool = True) -> Predictive:
        return WarpedPredictive(self, latent, include_noise)

    def describe(self) -> str:
        if np.isfinite(self.dof):
            noise = f"heavy-tailed noise (Student's t with {self.dof:g} degrees of freedom)"
        else:
            noise = "Gaussian noise" if len(self.shape.scores) == 2 else "heavy-tailed noise"
        if self.shape.is_learned:
            noise = ("heavy-tailed " if np.isfinite(self.dof) else "") + "noise of a learned shape"
        if not self.warp.is_identity:
            noise += f" on {self.warp.describe()}"
        if not self.warp.scale:
            noise += " (log-normal)"
        return noise + (f"; a floor at {self.floor:g}" if np.isfinite(self.floor) else "")


def _student_variances(errors: Array, latent: Latent, dof: float) -> Array:
    """Return each row's noise variance, with Student's t read as a Gaussian whose variance varies by row.

    This is the EM algorithm of Lange, Little and Taylor (1989), run on each row with the others held fixed.
    It starts from the side on which a large error is noise, and not news about f.
    """
    dispersion = latent.noise * (1 - 2 / dof)
    variances = dispersion + errors**2
    for _ in range(10):
        noise_share = variances / (variances + latent.variance)
        expected_square = (noise_share * errors) ** 2 + noise_share * latent.variance
        variances = (dof * dispersion + expected_square) / (dof + 1)
    return variances


def _censored_observations(bounds: Array, latent: Latent) -> PseudoObservations:
    """Return the Gaussian observations that move the mean and the variance of f as ``f + e <= bound`` does.

    These are the sites of expectation propagation (Rasmussen and Williams 2006, section 3.6).
    """
    total = latent.variance + latent.noise
    scores = np.clip((bounds - latent.mean) / np.sqrt(total), -1e3, 6)
    hazard = np.sqrt(2 / np.pi) / erfcx(-scores / np.sqrt(2))  # the normal density over its integral
    information = np.clip(hazard * (scores + hazard), 1 / MAX_VARIANCE_RATIO, 1)
    values = latent.mean - np.sqrt(total) / (scores + hazard)
    return PseudoObservations(values, latent.noise + total * (1 / information - 1))


@dataclass(frozen=True, eq=False)
class WarpedPredictive(Predictive):
    """The target is an increasing function of one standard normal score, that of f plus noise.

    Quantiles and densities therefore have closed forms, and moments are integrals in one dimension. Without
    noise, it describes the mean of the target given f, which has the same mean.
    """

    likelihood: Warped
    latent: Latent
    include_noise: bool

    @property
    def _std(self) -> Array:
        return np.sqrt(self.latent.variance + self.latent.noise)

    def _targets(self, scores: Array, rows: slice = slice(None)) -> Array:
        """Return the targets of some rows at scores of shape (m,) or (n_rows, m)."""
        latent = self.latent
        std = np.sqrt(latent.variance[rows] + np.broadcast_to(latent.noise, latent.mean.shape)[rows])
        values = latent.mean[rows, None] + std[:, None] * self.likelihood.shape(scores)
        return np.maximum(self.likelihood.warp.inverse(values), self.likelihood.floor)

    def _by_blocks(self, compute: Callable[[slice], Array]) -> Array:
        return np.concatenate([compute(rows) for rows in blocks(len(self.latent.mean), 16 * len(NODES))])

    def _noise_free(self, scores: Array) -> Array:
        """Return the mean of the target where f has these standard normal scores, (n,)."""
        share = signal_share(self.latent)
        of_signal, on_noise = (np.sqrt(share) * scores)[:, None], np.sqrt(1 - share)[:, None]
        return self._by_blocks(
            lambda rows: self._targets(of_signal[rows] + on_noise[rows] * NODES, rows) @ WEIGHTS
        )

    def _series(self, include_noise: bool) -> Array:
        series = self._by_blocks(lambda rows: hermite_series(self._targets(NODES, rows)))
        return series if include_noise else without_noise(series, signal_share(self.latent))

    def mean(self) -> Array:
        return self._by_blocks(lambda rows: self._targets(NODES, rows) @ WEIGHTS)

    def variance(self) -> Array:
        variance = np.square(self._series(self.include_noise)).sum(axis=1)
        if not np.isfinite(self.likelihood.floor):
            return variance
        # Far below a floor no node rises above it, but a standard deviation of 0 would claim certainty.
        latent = self.latent.variance + (self.latent.noise if self.include_noise else 0)
        return np.where(variance > 0, variance, LEAST_VARIANCE_SHARE * latent)

    def quantiles(self, levels: Array) -> Array:
        if self.include_noise:
            return self._targets(ndtri(levels))
        return np.column_stack([self._noise_free(score) for score in ndtri(levels)])

    def log_density(self, y: Array) -> Array:
        warp, shape, floor = self.likelihood.warp, self.likelihood.shape, self.likelihood.floor
        errors = (warp(y) - self.latent.mean) / self._std
        density = shape.log_density(errors) - np.log(self._std) + warp.log_slope(y)
        at_floor = log_ndtr(shape.inverse(errors))
        # A floor is only inferred, so a target below it is taken for a mistake and not for an impossibility.
        return np.select([y > floor, y == floor], [density, at_floor], density + np.log(MISTAKE_SHARE))

    def draws(self, scores: Array, rng: np.random.Generator) -> Array:
        if self.include_noise:
            return self._targets(add_noise_scores(scores, self.latent, rng))
        if scores.shape[1] <= len(TABLE_SCORES):
            return np.column_stack([self._noise_free(column) for column in scores.T])
        table = np.column_stack([self._noise_free(score) for score in TABLE_SCORES])
        return np.array(
            [np.interp(row, TABLE_SCORES, values) for row, values in zip(scores, table, strict=True)]
        )

    def covariance(self, correlation: Array) -> Array:
        covariance = series_covariance(self._series(include_noise=False), correlation)
        np.fill_diagonal(covariance, self.variance())
        return covariance
