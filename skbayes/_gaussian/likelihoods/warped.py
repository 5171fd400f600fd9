"""A transformed target, with errors of any shape, perhaps rounded and bounded.

The model is ``y = support(warp⁻¹(f + e))``, a warped Gaussian process (Snelson, Rasmussen and Ghahramani
2004). The log-normal, Student's, the Tobit and the ordered probit likelihoods are its special cases.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from skbayes._gaussian.likelihoods.base import (
    MAX_VARIANCE_RATIO,
    Latent,
    Likelihood,
    Predictive,
    PseudoObservations,
    add_noise_scores,
    signal_share,
)
from skbayes._gaussian.likelihoods.mistakes import MISTAKE_SHARE, are_mistakes
from skbayes._gaussian.likelihoods.quadrature import (
    NODES,
    WEIGHTS,
    hermite_series,
    series_covariance,
    step_series,
    with_remainder,
    without_noise,
)
from skbayes._gaussian.likelihoods.shape import Shape
from skbayes._gaussian.likelihoods.support import Support, log_normal_mass, truncated_normal
from skbayes._gaussian.likelihoods.warp import Warp
from skbayes._utils.blocks import blocks
from skbayes._utils.typing import Array

LEAST_VARIANCE_SHARE = 1e-20  # of the latent variance; about what the outermost node would contribute
LEAST_STEP_CHANCE = 1e-6  # No target on a lattice is surer than this.
NOTABLE_DOF = 30  # With more degrees of freedom, the noise is called Gaussian.
TABLE_SCORES = np.linspace(-6, 6, 61)  # Many draws of the noise-free function are interpolated between these.
N_STEPS = 12  # Moments take so many of a lattice's first steps exactly, and the others as a slope.


@dataclass(frozen=True, eq=False)
class Warped(Likelihood):
    """``y = support(warp⁻¹(f + e))``, where e has the variance of the solver's noise."""

    warp: Warp = field(default_factory=Warp)
    shape: Shape = field(default_factory=Shape.student)  # of the errors of predictions
    dof: float = np.inf  # Rows are weighted as if e followed Student's t with these degrees of freedom.
    support: Support = field(default_factory=Support)
    mistake_share: float = 0.0  # the prior probability that a row is a gross mistake

    has_noise = True
    targets = "positive targets"  # Only under a logarithm is any target impossible.
    step = 1.0

    @property
    def is_gaussian(self) -> bool:
        """Whether it is plain Gaussian noise."""
        return self.warp.is_identity and self.shape.is_normal and self.support == Support()

    def admits(self, y: Array) -> Array:
        is_inside = (y > self.warp.centre) | (self.warp.power != 0 or self.warp.is_shifted)
        return is_inside & self.support.holds(y)

    def limits(self, y: Array) -> tuple[Array, Array]:
        """Return the ends of the interval that each target stands for; they are equal where it is exact."""
        return self.support.limits(y)

    def errors(self, y: Array, mean: Array) -> Array:
        """Return the least and the greatest ``f + e - mean`` that give each target, (2, n)."""
        limits = np.array(self.limits(y))
        is_finite = np.isfinite(limits)
        limits[is_finite] = self.warp(limits[is_finite])
        return limits - mean

    def log_prob(self, y: Array, f: Array, noise: Any = 0.0) -> Array:
        beliefs = (Latent(column, np.zeros(len(f)), np.ravel(noise)) for column in f.T)
        return np.column_stack([self.log_predictive(y[:, 0], belief) for belief in beliefs])

    def log_predictive(self, y: Array, belief: Latent) -> Array:
        std, values = np.sqrt(belief.variance + belief.noise), y.reshape(len(y), -1)[:, 0]
        low, high = self.errors(y, belief.mean) / std
        densities = self.shape.log_density(low) - np.log(std) + self.warp.log_slope(values)
        if (wide := low < high).any():
            masses = log_normal_mass(self.shape.inverse(low[wide]), self.shape.inverse(high[wide]))
            densities[wide] = masses - np.log(self.support.spacing or 1)
        # Bounds are only inferred, so a target beyond one is a mistake and not an impossibility.
        is_beyond = (values < self.support.floor) | (values > self.support.ceiling)
        return densities + np.log(MISTAKE_SHARE) * (is_beyond & ~self.support.holds(values))

    def mistakes(self, y: Array, latent: Latent) -> Array:
        nearest = np.clip(0, *self.errors(y, latent.mean)) / np.sqrt(latent.variance + latent.noise)
        return are_mistakes(nearest, self.dof, self.mistake_share)

    def pseudo_observations(self, y: Array, latent: Latent) -> PseudoObservations:
        """Return the sites of an interval (Rasmussen and Williams 2006, 3.6), under each row's own noise."""
        errors, noise = self.errors(y, latent.mean), np.broadcast_to(latent.noise, len(y))
        if np.isfinite(self.dof):
            total = latent.variance + noise
            shift, spread = truncated_normal(*errors / np.sqrt(total))
            noise = _student_variances(total * (np.minimum(abs(shift), 1e50) ** 2 + spread), latent, self.dof)
        total = latent.variance + noise
        shift, spread = truncated_normal(*errors / np.sqrt(total))
        # A mistake is replaced by what the other rows predict, at next to no weight.
        is_kept = ~self.mistakes(y, latent)
        information = np.maximum((1 - spread) * is_kept, 1 / MAX_VARIANCE_RATIO)
        values = latent.mean + is_kept * np.sqrt(total) * shift / information
        noise = np.where(is_kept, noise, latent.noise)
        return PseudoObservations(values, noise + (latent.variance + noise) * (1 / information - 1))

    def predictive(self, latent: Latent, include_noise: bool = True) -> WarpedPredictive:
        return WarpedPredictive(
            self, latent._replace(noise=np.broadcast_to(latent.noise, len(latent.mean))), include_noise
        )

    def describe(self) -> str:
        is_heavy = self.dof < NOTABLE_DOF
        if self.shape.is_learned:
            noise = "heavy-tailed " * is_heavy + "noise of a learned shape"
        elif is_heavy:
            noise = f"heavy-tailed noise (Student's t with {self.dof:.0f} degrees of freedom)"
        else:
            noise = "Gaussian noise"
        if not self.warp.is_identity:
            noise += f" on {self.warp.describe()}" + " (log-normal)" * (not self.warp.scale)
        if self.support == Support(0.0, np.inf, 1.0, self.support.origin):
            return f"counts, rounded from {noise}"
        return "; ".join([noise, *self.support.describe()])


def _student_variances(squared_errors: Array, latent: Latent, dof: float) -> Array:
    """Return each row's noise variance, with Student's t read as a Gaussian whose variance varies by row.

    This is the EM algorithm of Lange, Little and Taylor (1989), run on each row with the others held fixed.
    It starts from the side on which a large error is noise, and not news about f. Student's t is not
    log-concave, so expectation propagation would give negative variances.
    """
    dispersion = latent.noise * (1 - 2 / dof)
    variances = dispersion + squared_errors
    for _ in range(10):
        noise_share = variances / (variances + latent.variance)
        expected_square = noise_share**2 * squared_errors + noise_share * latent.variance
        variances = (dof * dispersion + expected_square) / (dof + 1)
    return variances


@dataclass(frozen=True, eq=False)
class WarpedPredictive(Predictive):
    """The target is an increasing function of one standard normal score, that of f plus noise.

    Quantiles and densities therefore have closed forms, and moments are integrals in one dimension. Without
    noise, it describes the mean of the target given f, which has the same mean.
    """

    likelihood: Warped
    latent: Latent
    include_noise: bool

    def values(self, scores: Array, rows: slice = slice(None)) -> Array:
        """Return the values before rounding and clipping, at scores of shape (m,) or (n_rows, m)."""
        mean, variance, noise = (values[:, None] for values in self.latent.take(rows))
        return self.likelihood.warp.inverse(mean + np.sqrt(variance + noise) * self.likelihood.shape(scores))

    def _scores(self, values: Array, rows: slice = slice(None)) -> Array:
        mean, variance, noise = (each[:, None] for each in self.latent.take(rows))
        return self.likelihood.shape.inverse(
            (self.likelihood.warp(values) - mean) / np.sqrt(variance + noise)
        )

    def cdf(self, values: Array) -> Array:
        """Return the levels of values before rounding and clipping, (n, m)."""
        return ndtr(self._scores(values))

    def _split(self, scores: Array, rows: slice) -> tuple[Array, Array]:
        """Return the targets less their first steps, and the scores at which those steps are taken.

        Quadrature would miss where a step lies, so the steps are integrated in closed form.
        """
        support = self.likelihood.support
        values = np.clip(self.values(scores, rows), support.floor, support.ceiling)
        if not support.spacing:
            return values, np.empty((len(values), 0))
        edges = support.origin + support.spacing * (np.arange(N_STEPS) + 0.5)
        edges = edges[edges < support.ceiling]
        values -= np.clip(values - support.origin, 0, support.spacing * len(edges))
        return values, self._scores(edges, rows)

    def _by_blocks(self, compute: Callable[[slice], Array]) -> Array:
        return np.concatenate([compute(rows) for rows in blocks(len(self.latent.mean), 16 * len(NODES))])

    def _mean_given(self, scores: Array, share: Array) -> Array:
        """Return the mean of the target, (n,), given the scores of this share of the latent variance."""
        known, unknown = (np.sqrt(share) * scores)[:, None], np.sqrt(np.maximum(1 - share, 1e-30))[:, None]

        def mean(rows: slice) -> Array:
            values, steps = self._split(known[rows] + unknown[rows] * NODES if share.any() else NODES, rows)
            taken = ndtr((known[rows] - steps) / unknown[rows]).sum(axis=1)
            return values @ WEIGHTS + self.likelihood.support.spacing * taken

        return np.clip(self._by_blocks(mean), self.likelihood.support.floor, self.likelihood.support.ceiling)

    def series(self, include_noise: bool) -> Array:
        support = self.likelihood.support

        def series(rows: slice) -> Array:
            values, steps = self._split(NODES, rows)
            leading, variance = hermite_series(values)
            if support.spacing:
                # The rest rises only once all steps are taken, and falls only before any is.
                chances, rest = ndtr(-steps), values - support.origin
                taken = chances.sum(axis=1)
                joint = steps.shape[1] * rest.clip(0) @ WEIGHTS - taken * (rest @ WEIGHTS)
                of_steps = chances @ (2 * np.arange(steps.shape[1]) + 1) - taken**2
                variance += support.spacing * (2 * joint + support.spacing * of_steps)
                leading += support.spacing * step_series(steps)
            return with_remainder(leading, variance)

        whole = self._by_blocks(series)
        return whole if include_noise else without_noise(whole, signal_share(self.latent))

    def expectation(self, function: Callable[[Array], Array]) -> Array:
        """Return the mean of a smooth function of the value, before that is rounded or clipped."""
        return self._by_blocks(lambda rows: function(self.values(NODES, rows)) @ WEIGHTS)

    def mean(self) -> Array:
        return self._mean_given(*np.zeros((2, len(self.latent.mean))))

    def variance(self) -> Array:
        variance = np.square(self.series(self.include_noise)).sum(axis=1)
        # Far beyond a bound no node comes back within it, but a variance of 0 would claim certainty.
        latent = self.latent.variance + (self.latent.noise if self.include_noise else 0)
        least = LEAST_STEP_CHANCE * self.likelihood.support.spacing**2 * self.include_noise
        return np.where(variance > least, variance, least + LEAST_VARIANCE_SHARE * latent)

    def quantiles(self, levels: Array) -> Array:
        if self.include_noise:
            return self.likelihood.support(self.values(ndtri(levels)))
        return np.column_stack(
            [self._mean_given(score, signal_share(self.latent)) for score in ndtri(levels)]
        )

    def log_density(self, y: Array) -> Array:
        return self.likelihood.log_predictive(y, self.latent)

    def draws(self, scores: Array, rng: np.random.Generator) -> Array:
        if self.include_noise:
            return self.likelihood.support(self.values(add_noise_scores(scores, self.latent, rng)))
        share = signal_share(self.latent)
        if scores.shape[1] <= len(TABLE_SCORES):
            return np.column_stack([self._mean_given(column, share) for column in scores.T])
        table = np.column_stack([self._mean_given(score, share) for score in TABLE_SCORES])
        return np.array(
            [np.interp(row, TABLE_SCORES, values) for row, values in zip(scores, table, strict=True)]
        )

    def covariance(self, correlation: Array) -> Array:
        covariance = series_covariance(self.series(include_noise=False), correlation)
        np.fill_diagonal(covariance, self.variance())
        return covariance
