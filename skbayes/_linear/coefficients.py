"""What a fit says of its coefficients, of the differences between levels, and of the levels' spread."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from skbayes._gaussian.distribution import Gaussian
from skbayes._gaussian.student import student_half_width, variance_ratio
from skbayes._linear.fit import Fit
from skbayes._linear.functions import Functions
from skbayes._linear.priors.quadrature import adaptive_grid
from skbayes._utils.blocks import matmul
from skbayes._utils.typing import Array

NULL_TOLERANCE = 1e-4  # A row this many standard deviations along the null space is unconstrained.
GRID_SIZE = 101  # the nodes on which the log of the levels' spread is integrated
SPREAD_RANGE = 14.0  # of that logarithm, on either side of a first estimate


class Estimates(NamedTuple):
    """Student's t distributions of some quantities, for each of k functions."""

    mean: Array  # (n, k)
    dispersion: Array
    dof: Array  # (k,)

    def take(self, rows: Any) -> Estimates:
        """Return some of the quantities."""
        return Estimates(self.mean[rows], self.dispersion[rows], self.dof)

    def interval(self, coverage: float) -> Array:
        """Return the lower and the upper ends, (2, n, k)."""
        half_width = student_half_width(self.dispersion, self.dof, coverage)
        return np.array([self.mean - half_width, self.mean + half_width])


def as_variance(dispersion: Array, dof: Array) -> Array:
    """Turn dispersions into variances. Up to two degrees of freedom, all but zeros become infinite."""
    ratio = np.where(dof > 2, variance_ratio(dof), np.inf)
    return np.multiply(dispersion, ratio, out=np.zeros_like(dispersion), where=dispersion != 0)


def is_unconstrained(fit: Fit, design: Any) -> Array:
    """Mark the rows that break a linear relation between the training columns of a flat prior."""
    if (null_space := fit.solution.null_space) is None:
        return np.zeros(design.shape[0], bool)
    origin = fit.terms.mean * fit.settings.fit_intercept
    return abs(matmul(design, null_space) - origin @ null_space).max(axis=1) > NULL_TOLERANCE


@dataclass(frozen=True, eq=False)
class Coefficients:
    """The coefficients of a fit's functions or, with a ``matrix``, of those functions times that."""

    fit: Fit
    matrix: Array | None = None

    @cached_property
    def functions(self) -> Functions:
        return self.fit.functions if self.matrix is None else self.fit.solution.functions.mixed(self.matrix)

    @property
    def mixing(self) -> Array | None:
        return self.fit.mixing if self.matrix is None else self.matrix

    @property
    def prior_variance(self) -> Array:
        variance = self.fit.solution.prior_variance.clip(max=1e300)
        return variance if self.mixing is None else variance @ self.mixing**2

    @property
    def dof(self) -> Array:
        return self.fit.solution.dof[: len(self.functions.intercept)]

    @cached_property
    def parts(self) -> list[Functions]:
        """The functions, and any doubt about the prior, whose dispersion adds to theirs."""
        doubts = [each for each in (self.fit.solution.doubt, self.fit.shrinkage_doubt) if each]
        matrix = self.mixing
        return [self.functions, *(doubts if matrix is None else (each.mixed(matrix) for each in doubts))]

    @property
    def is_pruned(self) -> Array:
        return self.prior_variance == 0

    @property
    def centred(self) -> dict[int, Array]:
        """The terms of the categories whose effects are measured from the mean level.

        The intercept can take over any amount that all levels share, so only their differences are known.
        """
        settings = self.fit.settings
        return (
            self.fit.terms.levels
            if settings.fit_intercept and not isinstance(settings.prior, Gaussian)
            else {}
        )

    def levels(self, column: int, reference: int | None = None) -> Estimates:
        """Return each level's effect less that of the level at this position, or less the mean effect."""
        terms, null_space = self.fit.terms.levels[column], self.fit.solution.null_space
        shares = (
            np.full(len(terms), 1 / len(terms))
            if reference is None
            else 1.0 * (np.arange(len(terms)) == reference)
        )
        effects = self.functions.coef[terms]
        dispersion: Any = sum(part.level_dispersion(terms, shares) for part in self.parts)
        if null_space is not None:
            is_open = abs(null_space[terms] - shares @ null_space[terms]).max(axis=1) > NULL_TOLERANCE
            dispersion[is_open | (self.fit.terms.std[terms] == 0)] = np.inf
        return Estimates(effects - shares @ effects, dispersion, self.dof)

    @cached_property
    def terms(self) -> Estimates:
        """The coefficient of each term."""
        dispersion: Any = sum(part.coef_dispersion() for part in self.parts)
        std = self.fit.terms.std
        if (null_space := self.fit.solution.null_space) is not None:
            dispersion[(abs(null_space).max(axis=1) * std > NULL_TOLERANCE) | (std == 0)] = np.inf
        for column, terms in self.centred.items():
            dispersion[terms] = self.levels(column).dispersion
        return Estimates(self.functions.coef, dispersion, self.dof)

    def covariance(self) -> Array:
        """Return the covariance of the terms' coefficients, (p, p, k)."""
        dispersion: Any = sum(part.coef_dispersion(joint=True) for part in self.parts)
        for terms in self.centred.values():
            dispersion[terms] -= dispersion[terms].mean(axis=0)
            dispersion[:, terms] -= dispersion[:, terms].mean(axis=1, keepdims=True)
        return as_variance(dispersion, self.dof)

    def intercept(self, is_ignored: Array) -> Estimates:
        """Return the function where all numbers are zero, averaged over the levels."""
        origin = self.fit.terms.mean * is_ignored
        for terms in self.centred.values():
            origin[terms] = 1 / len(terms)
        dispersion = self.functions.dispersion(origin[None])
        dispersion[is_unconstrained(self.fit, origin[None])] = np.inf
        return Estimates(self.functions.mean(origin[None]), dispersion, self.dof)

    def spread(self, column: int, levels: Array) -> Array:
        """Return quantiles of the standard deviation among a category's levels, (len(levels), k).

        Each level's pooling is undone, which leaves the random-effects model of a meta-analysis.
        """
        effects, terms = self.levels(column), self.fit.terms.levels[column]
        if len(terms) < 2:
            return np.full((len(levels), len(self.dof)), np.nan)
        prior = self.prior_variance[terms]
        posterior = self.functions.level_dispersion(terms, np.full(len(terms), 1 / len(terms)))
        posterior = np.where(prior > 0, posterior, effects.dispersion) / (1 - 1 / len(terms))
        with np.errstate(divide="ignore", invalid="ignore"):
            reliability = np.where(prior > 0, (1 - posterior / prior).clip(1e-6), 1)
        pairs = zip((effects.mean / reliability).T, (posterior / reliability).T, reliability.T, strict=True)
        return np.column_stack([_spread_quantiles(*pair, levels) for pair in pairs])


def _spread_quantiles(effects: Array, variances: Array, reliability: Array, levels: Array) -> Array:
    """Return quantiles of s, where ``effects ~ N(mean, s² + variances)`` and s has a half-Cauchy prior."""
    is_known = np.isfinite(variances) & (variances > 0)
    if is_known.sum() < 2:
        return np.full(len(levels), np.nan)
    effects, variances = effects[is_known], variances[is_known]
    scale = np.sqrt(np.average(effects**2 + variances, weights=reliability[is_known] ** 2))
    effects, variances = effects / scale, variances / scale**2

    def log_density(log_spread: float) -> float:
        precisions = 1 / (np.exp(2 * log_spread) + variances)
        misfit = precisions @ (effects - precisions @ effects / precisions.sum()) ** 2
        evidence = (np.log(precisions).sum() - np.log(precisions.sum()) - misfit) / 2
        return evidence + log_spread - np.logaddexp(0, 2 * log_spread)

    grid, log_masses = adaptive_grid(np.vectorize(log_density), -SPREAD_RANGE, SPREAD_RANGE, GRID_SIZE)
    masses = np.exp(log_masses - log_masses.max())
    return scale * np.exp(np.interp(levels, (np.cumsum(masses) - masses / 2) / masses.sum(), grid))
