"""Learn the prior of the items' hyperparameters from some of the items (empirical Bayes)."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from skbayes._gaussian.likelihoods.warp import Warp
from skbayes._gp.data import Data
from skbayes._gp.fitting.maximize import maximize
from skbayes._gp.forecasting.structure import Structure
from skbayes._gp.model.model import Model
from skbayes._gp.prior import MEAN, NOISE, Evidence, Prior
from skbayes._gp.solvers.kalman.solver import KalmanSolver
from skbayes._utils.typing import Array

MIN_PILOTS, MAX_PILOTS, PILOT_ROWS = 3, 12, 2500  # They are taken until they have so many rows together.
LOG_SPREAD = 0.8  # what is expected of the standard deviation of a hyperparameter between items,
SPREAD_WEIGHT = 2.0  # with the weight of this many items that determine it well
LEAST_SCALE_SPREAD = 0.3  # of the log variance of items of one level
UNKNOWN_ROUGHNESS = 0.1  # as a share of the level, of items whose targets never change
MAX_LOADING = 0.5  # the largest standard deviation of a loading, in levels
TOLERANCE = 0.5  # of each item's search


def choose_pilots(lengths: Array, levels: Array, varies: Array) -> Array:
    """Return long items of all levels; if any of them ``varies``, only such."""
    is_usable = varies | ~varies.any()
    long = np.flatnonzero(is_usable & (lengths >= np.quantile(lengths[is_usable], 0.75) / 2))
    n_pilots = min(np.clip(round(PILOT_ROWS / lengths[long].mean()), MIN_PILOTS, MAX_PILOTS), len(long))
    return long[np.argsort(levels[long], kind="stable")][
        ((np.arange(n_pilots) + 0.5) * len(long) / n_pilots).astype(int)
    ]


def roughness(values: Array) -> float:
    """Return the size of the changes from row to row, with the few largest cut down."""
    changes = abs(np.diff(values, prepend=values[0]))
    size = float(np.sqrt(np.mean(changes.clip(max=3 * np.quantile(changes, 0.9) or np.inf) ** 2)))
    return size if size > 1e-12 * abs(values).max() else 0.0


@dataclass(frozen=True, eq=False)
class PooledPrior:
    """The model of an item whose roughness is 1, and how the roughness follows the level."""

    model: Model
    n_loadings: int  # the last terms of its kernel
    trend: Array  # of the log roughness, as a line in the log level
    variance: float  # around that line

    def model_of(self, level: float, data: Data, *_: object) -> Model:
        """Return the model of an item; given the level, a ``Builder``. Its roughness counts by its rows."""
        values = data.y
        expected, own = np.polyval(self.trend, np.log(level)), roughness(values)
        share = self.variance / (self.variance + 1 / len(values)) * (own > 0) * (len(values) > 2)
        log_scale = expected + share * (np.log(own or 1) - expected)
        space = self.model.space
        shift = 2 * log_scale * space.scale_direction
        vector = space.typical.vector + shift
        vector[MEAN] = np.median(values)
        # An item may follow a component not at all, or twice over. Beyond that it would follow noise.
        upper, last = space.upper + shift, slice(NOISE - self.n_loadings, NOISE)
        upper[last] = np.minimum(upper[last], 2 * np.log(MAX_LOADING * level))
        vector = np.minimum(vector, upper)
        moved = replace(
            space,
            typical=space.typical.with_vector(vector),
            lower=np.minimum(space.lower + shift, upper - 1),
            upper=upper,
            spread=float(np.exp(log_scale)),
            all_noise=space.all_noise * float(np.exp(2 * log_scale)),
        )
        return replace(self.model, space=moved)


def pooled_prior(
    structure: Structure, pilots: list[Data], levels: Array, scales: Array, lengths: Array
) -> PooledPrior:
    """Fit one set of hyperparameters to all pilots, and see from their gradients how far they disagree.

    The last three arguments give the level, the roughness and the number of rows of every item.
    """
    floor = UNKNOWN_ROUGHNESS * np.median(levels)
    pilots = [replace(data, y=(data.y - np.median(data.y)) / (roughness(data.y) or floor)) for data in pilots]
    level = float(np.median(levels / np.where(scales > 0, scales, floor)))
    longest = max(pilots, key=len)
    model, solver = structure.model(longest, Warp(), level, None), KalmanSolver(np.random.default_rng(0))
    evaluated: list[tuple[Array, list[Evidence]]] = []

    def together(prior: Prior, _: Data) -> Evidence:
        evaluated.append((prior.vector, [solver.evidence(prior, data) for data in pilots]))
        return Evidence._make(map(sum, zip(*evaluated[-1][1], strict=True)))

    space = model.space
    centre = maximize(together, space, space.typical, longest, tolerance=1.0, max_evaluations=12).prior
    each = min(evaluated, key=lambda pair: abs(pair[0] - centre.vector).sum())[1]
    gradients, informations = np.array([[e.gradient, e.information.diagonal()] for e in each]).swapaxes(0, 1)
    # A gradient has the variance of its information, plus that squared times the variance between the items.
    weights = 1 / (1 + informations * LOG_SPREAD**2) ** 2
    excess, ample = (weights * (gradients**2 - informations)).sum(axis=0), SPREAD_WEIGHT / LOG_SPREAD**4
    between = (excess + ample * LOG_SPREAD**2) / ((weights * informations**2).sum(axis=0) + ample)
    is_known = space.hyperprior_precision.diagonal() > 0
    variances = between.clip(
        LOG_SPREAD**2 / 4, 1 / np.where(is_known, space.hyperprior_precision.diagonal(), 1)
    )
    covariance = np.diag(variances) + LEAST_SCALE_SPREAD**2 * np.outer(*2 * [space.scale_direction])
    precision = np.linalg.inv(covariance) * np.outer(is_known, is_known)
    pooled = replace(space, typical=centre, hyperprior_precision=precision, least_gain=TOLERANCE)
    return PooledPrior(
        replace(model, space=pooled), len(structure.components), *_roughness_by_level(levels, scales, lengths)
    )


def _roughness_by_level(levels: Array, scales: Array, lengths: Array) -> tuple[Array, float]:
    """Regress the log roughness on the log level. Its slope is 0.5 for counts and 1 for relative errors."""
    weights = np.minimum(lengths - 1, 20) * (scales > 0) + 1e-9
    x, y = np.log(levels), np.log(np.where(scales > 0, scales, UNKNOWN_ROUGHNESS * levels))
    dx, dy = x - np.average(x, weights=weights), y - np.average(y, weights=weights)
    slope = (weights @ (dx * dy) + 20 * 0.75) / (weights @ dx**2 + 20)
    variance = (weights @ (dy - slope * dx) ** 2 + 20 * 0.25) / (weights.sum() + 20)
    return np.array([slope, np.average(y - slope * x, weights=weights)]), float(variance)
