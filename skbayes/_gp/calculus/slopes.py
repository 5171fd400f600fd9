"""The slope of a prediction along a direction, with its variance."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from skbayes._gaussian.likelihoods.base import Latent
from skbayes._gp.kernels.base import Kernel
from skbayes._gp.observation.output import Output
from skbayes._gp.solvers.functional import Functional, Stencil
from skbayes._utils.blocks import BLAS_SIZED, row_blocks
from skbayes._utils.typing import Array

RELATIVE_STEP = 1e-4  # A central difference spans this share of the distance over which things change.
WIDE_STEPS = 0.05 / RELATIVE_STEP  # So many of those steps, to each side, smooth over the rows of a table.
ROW_SHARE = 1e-3  # Under a rough kernel, it spans this share of the distance between rows.


@dataclass(frozen=True, eq=False)
class Slope(Functional):
    """The maps ``L_i f = directions_i . grad f(X_i) + levels_i f(X_i)``."""

    X: Array  # (q, d)
    directions: Array  # (q, d)
    levels: Array  # (q,) 0 for the slope alone
    step: float  # a multiple of the directions that is short beside the spread of the data

    def take(self, rows: slice) -> Slope:
        """Return some of the maps."""
        return Slope(self.X[rows], self.directions[rows], self.levels[rows], self.step)

    def of_one(self) -> Array:
        return self.levels

    def cross(self, kernel: Kernel, B: Array) -> Array:
        cross = kernel.slope(self.X, self.directions, B)
        return cross + self.levels[:, None] * kernel(self.X, B) if self.levels.any() else cross

    def variance(self, kernel: Kernel) -> Array:
        X, directions, levels = self.X, self.directions, self.levels
        covariance = kernel.diagonal_slope(X, directions)
        return kernel.slope_variance(X, directions) + 2 * levels * covariance + levels**2 * kernel.diagonal(X)

    def stencil(self, kernel: Kernel) -> Stencil:
        # The ratio of the prior deviations of the slope and of f is about one over the length scale.
        rates = np.sqrt(kernel.slope_variance(self.X, self.directions) / kernel.diagonal(self.X).clip(1e-300))
        steps = (1 / np.maximum(1 / self.step, rates / RELATIVE_STEP))[:, None]
        points = np.stack([self.X + steps * self.directions, self.X - steps * self.directions], axis=1)
        return Stencil(points, (np.array([1, -1]) / steps + self.levels[:, None]) / 2)

    def local_parts(self) -> list[tuple[Array, Functional]]:
        return [(row, self.take(slice(i, i + 1))) for i, row in enumerate(self.X)]


def predict_slope(output: Output, slope: Slope, with_variance: bool) -> Array:
    """Return the slope of the predicted mean and its variance, (2, q)."""
    n_centres = min(len(output.rows.merged[0]), 10_000)  # no solver holds a row against many more
    blocks = [slope.take(rows) for rows in row_blocks(len(slope.X), n_centres, BLAS_SIZED // 4, min_rows=64)]
    if output.is_gaussian:
        return np.hstack([output.posterior.apply(block, with_variance) for block in blocks])
    output = output.of_kernel  # Trees are flat between their steps, and tell nothing of a slope.
    weights, members = zip(*output.members, strict=True)
    moments = np.array(
        [np.hstack([_through_likelihood(each, block) for block in blocks]) for each in members]
    )
    if output.is_mixture:
        ends = (slope.X + side * slope.step * slope.directions for side in (1, -1))
        ahead, behind = (output.mean(X) - output.likelihood.predictive(output.latent(X)).mean() for X in ends)
        moments[0, 0] += (ahead - behind) / (2 * slope.step)
    # As in ``predict``, a stack has the correlations of its first member.
    own = output.likelihood.predictive(output.latent(slope.X), include_noise=False).variance()
    return np.array(
        [np.dot(weights, moments[:, 0]), moments[0, 1] * output.predictive(slope.X, False).variance() / own]
    )


def slope_of_rough_mean(output: Output, slope: Slope, least_steps: float = 0.0) -> Array:
    """Return what ``predict_slope`` does along one column, for a function that has no slope.

    Its predicted mean still has one, with a kink at each training row, where this averages the two sides.
    The variance of a difference quotient grows without bound as its step shrinks.
    """
    column = slope.directions[0].argmax()
    gaps = np.diff(np.unique(output.rows.merged[0].X[:, column]))
    step = ROW_SHARE * np.median(gaps) if len(gaps) else slope.step
    step = max(step, least_steps * slope.step, 4 * np.spacing(abs(slope.X[:, column]).max()))
    ahead, behind = slope.X + step * slope.directions, slope.X - step * slope.directions
    mean = (output.mean(ahead) - output.mean(behind)) / (ahead - behind)[:, column]
    return np.stack([mean, np.full(len(mean), np.inf)])


def link_slope(output: Output, X: Array, latent: Latent) -> Array:
    """Return the factor by which an error of f becomes an error of the predicted mean.

    It is the ratio of their standard deviations, so at a single row it gives what ``predict`` does.
    """
    variance = latent.variance + 1e-6 * latent.noise  # The ratio needs a width even where f is known.
    belief = output.corrected(X, latent._replace(variance=variance))
    return np.sqrt(output.likelihood.predictive(belief, include_noise=False).variance() / variance)


def _through_likelihood(output: Output, slope: Slope) -> tuple[Array, Array]:
    """Apply the chain rule: the predicted mean depends on the mean and the variance of f, and on the row."""
    posterior, step = output.posterior, slope.step
    latent = Latent(*posterior.marginals_with_noise(slope.X))
    mean_slope, slope_variance = posterior.apply(slope)
    # The covariance of f with its slope follows from the variance of their sum, with both on one scale.
    balance = np.sqrt((slope_variance + 1e-300) / (latent.variance + 1e-6 * latent.noise))
    of_sum = posterior.apply(replace(slope, levels=balance))[1]
    covariance = (of_sum - slope_variance - balance**2 * latent.variance) / (2 * balance)

    def moved(distance: float) -> tuple[Array, Latent]:
        variance = np.maximum(latent.variance + 2 * distance * covariance, 0)
        belief = Latent(latent.mean + distance * mean_slope, variance, latent.noise)
        return slope.X + distance * slope.directions, belief

    ahead, behind = moved(step), moved(-step)
    high, low = (output.likelihood.predictive(output.corrected(*side)).mean() for side in (ahead, behind))
    # With g the slope of the link, the error of the result is g (error of f') + g' (error of f).
    g_ahead, g_behind = link_slope(output, *ahead), link_slope(output, *behind)
    g, g_slope = (g_ahead + g_behind) / 2, (g_ahead - g_behind) / (2 * step)
    variance = g**2 * slope_variance + 2 * g * g_slope * covariance + g_slope**2 * latent.variance
    return (high - low) / (2 * step), variance.clip(0)
