"""The distribution of a series' targets: a mixture of warped courses, which may be zero instead."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logsumexp, ndtr, ndtri

from skbayes._gaussian.likelihoods.base import Latent, Predictive
from skbayes._gaussian.likelihoods.mistakes import MISTAKE_SHARE
from skbayes._gaussian.likelihoods.quadrature import NODES, WEIGHTS
from skbayes._gaussian.likelihoods.shape import Shape
from skbayes._gaussian.likelihoods.warped import Warped, WarpedPredictive
from skbayes._gp.forecasting.course import Belief, Paths
from skbayes._utils.typing import Array

N_BISECTIONS = 24
TABLE_SIZE = 129  # The mean of the target given f is interpolated between so many values of f.
TINY = 1e-300


def _mixture_quantiles(weights: Array, means: Array, stds: Array, shape: Shape, levels: Array) -> Array:
    """Return the quantiles, (n, m), of a mixture whose parts are (k, n), at levels of shape (n, m)."""
    weights, means, stds = weights[..., None], means[..., None], stds[..., None] + TINY
    own = means + stds * shape(ndtri(levels))
    low, high = own.min(axis=0), own.max(axis=0)
    for _ in range(N_BISECTIONS if len(own) > 1 else 0):
        middle = (low + high) / 2
        is_low = (weights * ndtr(shape.inverse((middle - means) / stds))).sum(axis=0) < levels
        low, high = np.where(is_low, middle, low), np.where(is_low, high, middle)
    return (low + high) / 2


@dataclass(frozen=True, eq=False)
class Outlook(Predictive):
    """A target is 0 or, with some chance, comes from the likelihood. Without noise, it is its mean."""

    belief: Belief
    likelihood: Warped
    occurrence: Latent | None = None  # the belief about that chance, on a scale from 0 to 1
    include_noise: bool = True

    @cached_property
    def chance(self) -> Array:
        """The probability that a target is not 0."""
        return np.ones(len(self.belief.noise)) if self.occurrence is None else self.occurrence.mean.clip(0, 1)

    @cached_property
    def _parts(self) -> tuple[Array, Array, Array]:
        """The weights, the means and the variances of f plus an outlier, if there is one; each (k, n)."""
        (weights, means, variances, _, spikes), n = self.belief, len(self.chance)
        chances, shifts, spreads = np.column_stack([[1 - spikes[0].sum(), 0, 0], spikes])[..., None, None]
        return (
            (chances * weights).reshape(-1, n),
            (means + shifts).reshape(-1, n),
            (variances + spreads).reshape(-1, n),
        )

    def _each_part(self, compute: Callable[[WarpedPredictive], Array]) -> Array:
        weights, means, variances = self._parts
        latent = Latent(means.ravel(), variances.ravel(), np.tile(self.belief.noise, len(means)))
        return compute(self.likelihood.predictive(latent)).reshape(weights.shape)

    @cached_property
    def _part_means(self) -> Array:
        return self._each_part(WarpedPredictive.mean)

    @property
    def size(self) -> Array:
        """The mean of a target that is not 0."""
        return (self._parts[0] * self._part_means).sum(axis=0)

    def _size_given(self, f: Array) -> Array:
        """Return the mean of a target that is not 0, given values of f, (n, m)."""
        sizes = np.empty(f.shape)
        for noise in np.unique(self.belief.noise):
            rows = self.belief.noise == noise
            grid = np.quantile(f[rows], np.linspace(0, 1, TABLE_SIZE))
            grid = np.union1d(grid, np.linspace(grid[0], grid[-1], TABLE_SIZE))
            known = Outlook(Belief.gaussian(grid, 0 * grid, noise, self.belief.spikes), self.likelihood)
            sizes[rows] = np.interp(f[rows], grid, known.size)
        return sizes

    @cached_property
    def size_spread(self) -> Array:
        """The standard deviation of ``size`` over the belief about f."""
        weights, means, variances, _, _ = self.belief
        errors = self.likelihood.shape(NODES)
        sizes = [
            self._size_given(m[:, None] + np.sqrt(v)[:, None] * errors)
            for m, v in zip(means, variances, strict=True)
        ]
        centre = (weights * (sizes @ WEIGHTS)).sum(axis=0)
        return np.sqrt((weights * (np.square(sizes - centre[:, None]) @ WEIGHTS)).sum(axis=0))

    @cached_property
    def chance_share(self) -> Array:
        """The share of the variance of a row's occurrence that is doubt about its chance."""
        if self.occurrence is None:
            return 0 * self.chance
        variance = self.occurrence.variance
        return variance / np.maximum(variance + self.occurrence.noise, TINY)

    @property
    def chance_spread(self) -> Array:
        """About the standard deviation of the chance."""
        return np.exp(-(ndtri(self.chance) ** 2) / 2) * np.sqrt(np.arcsin(self.chance_share) / (2 * np.pi))

    def _chance_given(self, scores: Array) -> Array:
        """Return the chance at standard scores of its belief. It is a probit, whose mean is ``chance``."""
        share = self.chance_share[:, None]
        return ndtr(
            (ndtri(self.chance)[:, None] + np.sqrt(share) * scores) / np.sqrt(np.maximum(1 - share, TINY))
        )

    def mean(self) -> Array:
        return self.chance * self.size

    def variance(self) -> Array:
        if not self.include_noise:
            return (self.chance * self.size_spread) ** 2 + (self.size * self.chance_spread) ** 2
        spreads = self._each_part(WarpedPredictive.variance) + (self._part_means - self.size) ** 2
        return self.chance * ((self._parts[0] * spreads).sum(axis=0) + (1 - self.chance) * self.size**2)

    def quantiles(self, levels: Array) -> Array:
        likelihood, chance = self.likelihood, self.chance[:, None]
        if not self.include_noise:
            weights, means, variances, _, _ = self.belief
            # The doubts about the size and the chance are independent, so each goes a part of its way.
            spreads = (
                np.array([self.chance * self.size_spread, self.size * self.chance_spread])[..., None] + TINY
            )
            of_size, of_chance = spreads / np.hypot(*spreads) * ndtri(levels)
            f = _mixture_quantiles(weights, means, np.sqrt(variances), likelihood.shape, ndtr(of_size))
            return self._size_given(f) * self._chance_given(of_chance)
        weights, means, variances = self._parts
        among_sizes = np.clip(1 - (1 - levels) / np.maximum(chance, TINY), 1e-12, 1)
        stds = np.sqrt(variances + self.belief.noise)
        values = _mixture_quantiles(weights, means, stds, likelihood.shape, among_sizes)
        return np.where(levels > 1 - chance, likelihood.support(likelihood.warp.inverse(values)), 0.0)

    def log_density(self, y: Array) -> Array:
        parts = self._each_part(lambda part: part.log_density(np.tile(y, len(self._parts[0]))))
        densities = logsumexp(parts, axis=0, b=self._parts[0])
        if self.occurrence is None:
            return densities
        chance = self.chance.clip(MISTAKE_SHARE, 1 - MISTAKE_SHARE)
        return np.where(y == 0, np.log1p(-chance), np.log(chance) + densities)

    def joint_covariance(self, of_f: Array, of_chance: Array | None) -> Array:
        """Return the covariance between the rows, from those of f and of the chance."""
        covariance = _rescaled(of_f, self.chance * self.size_spread)
        if of_chance is not None:
            covariance += _rescaled(of_chance, self.size * self.chance_spread)
        np.fill_diagonal(covariance, np.maximum(self.variance(), covariance.diagonal()))
        return covariance

    def joint_draws(
        self, paths: Paths, chances: Paths | None, rng: np.random.Generator, noise_scores: Array | None = None
    ) -> Array:
        """Return draws, (n, n_samples), from those of f and of the chance."""
        likelihood, shape = self.likelihood, paths.deviations.shape
        noise = self.belief.noise[:, None] * self.include_noise
        means, variances, deviations = paths
        if self.include_noise:
            chance, shifts, spreads = np.column_stack([self.belief.spikes, [1, 0, 0]])
            kinds = np.searchsorted(chance.cumsum(), rng.random(shape))
            scores = rng.normal(size=shape) if noise_scores is None else noise_scores
            means, variances = means + shifts[kinds], variances + noise + spreads[kinds]
            deviations = deviations + np.sqrt(noise + spreads[kinds]) * scores
        stds = np.sqrt(variances) + TINY
        values = means + stds * likelihood.shape(deviations / stds)
        sizes = (
            likelihood.support(likelihood.warp.inverse(values))
            if self.include_noise
            else self._size_given(values)
        )
        if chances is None:
            return sizes
        given = self._chance_given(chances.deviations / (np.sqrt(chances.variances) + TINY))
        return sizes * (rng.random(shape) < given if self.include_noise else given)


def _rescaled(covariance: Array, stds: Array) -> Array:
    """Return the covariance with the same correlations and these standard deviations."""
    factors = stds / np.sqrt(np.maximum(covariance.diagonal(), TINY))
    return covariance * np.outer(factors, factors)


@dataclass(frozen=True, eq=False)
class Joined(Predictive):
    """The distributions of groups of rows, which together are all rows."""

    groups: Sequence[tuple[Array, Predictive]]

    def _gathered(self, compute: Callable[[Array, Predictive], Array]) -> Array:
        order = np.concatenate([rows for rows, _ in self.groups]).argsort()
        return np.concatenate([compute(*group) for group in self.groups])[order]

    def mean(self) -> Array:
        return self._gathered(lambda _, part: part.mean())

    def variance(self) -> Array:
        return self._gathered(lambda _, part: part.variance())

    def quantiles(self, levels: Array) -> Array:
        return self._gathered(lambda _, part: part.quantiles(levels))

    def log_density(self, y: Array) -> Array:
        return self._gathered(lambda rows, part: part.log_density(y[rows]))
