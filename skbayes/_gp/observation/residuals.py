"""The leave-one-out errors of a fit, how heavy their tails are, and their shape."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, ndtri

from skbayes._gaussian.likelihoods.base import Latent
from skbayes._gaussian.likelihoods.mistakes import mistaken_log_density, ordinary_log_density
from skbayes._gaussian.likelihoods.shape import Shape
from skbayes._gaussian.likelihoods.support import log_normal_mass, truncated_normal
from skbayes._gaussian.student import GAUSSIAN_DOF
from skbayes._gp.observation.noise import NoiseModel
from skbayes._gp.observation.task import Fit
from skbayes._gp.observation.weighing import weigh
from skbayes._utils.typing import Array

TAILS = (np.inf, 15.0, 8.0, 5.0, 4.0, 3.0)  # the degrees of freedom of the candidates
TAILS_PENALTY, SHAPE_PENALTY = (
    4.5,
    10.0,
)  # the log prior odds against heavy tails, and against a learned shape
MEDIAN_SQUARE = ndtri(0.75) ** 2  # of a standard normal variable
MIN_CLOSED_ROWS = 25  # Fewer targets within the bounds cannot show the form of the noise.
NARROW = 0.5  # An interval of fewer standard deviations is as good as its middle.
SHAPE_SCORES = np.array([-2.5, -2, -1.4, -0.7, 0, 0.7, 1.4, 2, 2.5])  # the knots of a learned shape
SHAPE_PRIOR_ROWS = 5.0  # A knot with this many rows beyond it moves half way to their quantile.
LAST_SCORE = 2.8  # Beyond this normal score data say little, so a learned shape's tails stop growing heavier.


@dataclass(frozen=True, eq=False)
class Residuals:
    """The errors of the transformed targets, each against the belief without its own row."""

    X: Array
    errors: Array  # of a target that is an interval, the expected error
    belief: Latent
    weights: Array
    is_wide: Array  # where the target is an interval,
    ends: Array  # and the least and the greatest error of those, (2, n_wide)
    tails: tuple[float, ...] = TAILS
    has_mistakes: bool = True  # whether some errors may be gross mistakes

    @staticmethod
    def of(fit: Fit, rows: Array, belief: Latent) -> Residuals:
        """Return the errors of some examples, given their cavities."""
        examples, std = fit.examples, np.sqrt(belief.variance + belief.noise)
        ends = fit.likelihood.errors(examples.targets[rows], belief.mean)
        errors, is_wide = std * truncated_normal(*ends / std)[0], ends[1] - ends[0] > NARROW * std
        # Leaving a row out moves its prediction away from it, which must not tell equal inputs apart.
        groups = fit.sites.rows[rows]
        belief = belief._replace(mean=np.bincount(groups, belief.mean)[groups] / np.bincount(groups)[groups])
        return Residuals(examples.X[rows], errors, belief, examples.weights[rows], is_wide, ends[:, is_wide])

    @property
    def n_open(self) -> float:
        """The number of targets that are known only to lie beyond a bound."""
        return float(self.weights[self.is_wide] @ np.isinf(self.ends).any(axis=0))

    @property
    def are_mostly_open(self) -> bool:
        """Whether those are most, and the others are too few to show the form of the noise."""
        return self.weights.sum() - self.n_open < min(self.n_open, MIN_CLOSED_ROWS)

    def log_likelihoods(self, variances: Array, dof: float) -> tuple[Array, Array]:
        """Return each error's log likelihood, and the derivative of that in the log of its variance."""
        stds, odds = np.sqrt(variances), 0.0 if self.has_mistakes else -np.inf
        z = np.clip(self.errors / stds, -1e100, 1e100)
        ordinary, mistaken = ordinary_log_density(z, dof), odds + mistaken_log_density(z)
        density, nu = np.logaddexp(ordinary, mistaken), min(dof, GAUSSIAN_DOF)
        share = np.exp(ordinary - density)
        influence = share * (nu + 1) * z**2 / (nu - 2 + z**2) + (1 - share) * 2 * z**2 / (1 + z**2)
        values, slopes = density - np.log(stds), (influence - 1) / 2
        if self.is_wide.any():
            shape, ends = Shape.student(dof), np.clip(self.ends / stds[self.is_wide], -1e6, 1e6)
            angles = np.arctan(ends)
            mistaken = odds + mistaken_log_density(0 * ends[0]) + np.log(angles[1] - angles[0] + 1e-300)
            masses = np.logaddexp(log_normal_mass(*shape.inverse(ends)), mistaken)
            heights = ends * np.exp(
                np.logaddexp(shape.log_density(ends), odds + mistaken_log_density(ends)) - masses
            )
            values[self.is_wide], slopes[self.is_wide] = masses, np.clip(heights[0] - heights[1], -50, 50) / 2
        return values, slopes

    def variances(self, model: NoiseModel) -> Array:
        """Return the variance of each error under the model."""
        belief = model.apply(self.X, self.belief)
        return belief.variance + belief.noise


def _profile(residuals: Residuals, variances: Array, dof: float) -> tuple[float, float]:
    """Return the best common factor on the variances, and the log likelihood there."""
    weights, squares = residuals.weights, (residuals.errors**2 / variances)[~residuals.is_wide]
    # The median is a start that mistakes cannot move.
    factor = np.median(squares) / MEDIAN_SQUARE if len(squares) > len(weights) / 2 else 1.0
    factor, n_informative = max(float(factor), 1e-6), weights.sum() - 0.7 * residuals.n_open
    for _ in range(8):
        values, slopes = residuals.log_likelihoods(factor * variances, dof)
        step = max(1 + 2 * (weights @ slopes) / n_informative, 0.1) ** (1 + 1 / dof)
        factor *= step
        if abs(step - 1) < 0.003:
            break
    return factor, float(weights @ values)


def fit_tails(residuals: Residuals, variances: Array | None = None) -> tuple[float, float]:
    """Return the errors' degrees of freedom, and the common factor on their variances that goes with them."""
    variances = residuals.variances(NoiseModel()) if variances is None else variances
    factors, scores = np.transpose([_profile(residuals, variances, dof) for dof in residuals.tails])
    weights = weigh(scores - TAILS_PENALTY * np.isfinite(residuals.tails))
    heaviness = float(weights @ (1 / np.array(residuals.tails)))
    return 1 / heaviness if heaviness else np.inf, float(np.exp(weights @ np.log(factors)))


def _weighted_quantiles(values: Array, weights: Array, levels: Array) -> Array:
    """Return quantiles, with each value standing in the middle of its share of the weight."""
    order = np.argsort(values, kind="stable")
    middles = np.cumsum(weights[order]) - weights[order] / 2
    return np.interp(levels, middles / weights.sum(), values[order])


def fit_shape(residuals: Residuals, variances: Array, dof: float, is_kept: Array) -> Shape:
    """Return Student's shape, bent towards the errors' own quantiles as far as that makes them likelier."""
    student, stds = Shape.student(dof, LAST_SCORE), np.sqrt(variances)
    if residuals.are_mostly_open:
        return student
    errors, wide = residuals.errors / stds, residuals.is_wide
    # An interval is filled in at levels that the golden ratio spreads evenly.
    levels = (np.arange(1, wide.sum() + 1) * (np.sqrt(5) - 1) / 2) % 1
    ends = residuals.ends / stds[wide]
    low, high = ndtr(student.inverse(np.clip(ends, -1e6, 1e6)))
    errors[wide] = np.clip(student(ndtri(np.clip(low + levels * (high - low), 1e-12, 1 - 1e-12))), *ends)
    errors, weights = errors[is_kept], residuals.weights[is_kept]

    rows_beyond = weights.sum() * ndtr(-abs(SHAPE_SCORES))
    gaps = _weighted_quantiles(errors, weights, ndtr(SHAPE_SCORES)) - student(SHAPE_SCORES)
    scores = np.linspace(-LAST_SCORE, LAST_SCORE, 57)
    base = student(scores)
    bent = base + np.interp(scores, SHAPE_SCORES, gaps * rows_beyond / (rows_beyond + SHAPE_PRIOR_ROWS))
    steps = np.maximum(np.diff(bent), np.diff(base) / 10)  # Tied errors must not make a spike of density.
    bent = np.append(0, np.cumsum(steps))
    shape = Shape(scores, bent - np.median(bent) + np.median(gaps[SHAPE_SCORES == 0]), is_learned=True)
    gain = weights @ (shape.log_density(errors) - student.log_density(errors))
    weight = weigh([SHAPE_PENALTY, gain])[1]
    return replace(shape, errors=base + weight * (shape.errors - base)) if weight else student
