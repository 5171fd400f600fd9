"""The likelihood of one outcome: ``reading = unwarp(f) + noise``, with f a process.

The bend of the warp and the size of the noise are learned with the kernel's hyperparameters, as in a warped
Gaussian process (Snelson, Rasmussen and Ghahramani 2003). Unlike there, the noise is added after the warp.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from skbayes._optimize.model.gaussian_process import GaussianProcess
from skbayes._optimize.model.kernel import Hyperprior, hyperprior
from skbayes._optimize.model.warp import ScoreWarp
from skbayes._optimize.space.space import Space
from skbayes._optimize.trials import EXACT
from skbayes._utils.typing import Array

BEND_MARGIN = 1.0  # how much further than ``max_bend``'s rule of the median the warp may bend
MAX_BEND = 40.0  # enough for scores that span twelve powers of ten
N_NEWTON_STEPS = 2


class Assumptions(NamedTuple):
    """What is expected of an outcome before it is read."""

    noise: tuple[float, float]  # a log-normal prior on the noise variance, in the form of the kernel's priors
    stretch_std: float  # of the log of an axis's slope at its top over that at its bottom
    bend_std: float  # Noise would pass for a stretch or a bend, so both are held closer to zero under it.
    smoothness_std: float = 0.0  # as in ``hyperprior``
    level: float | None = None  # The prior mean is this quantile of the scores, or else their mean.


NOISY = Assumptions((0.05, 1.5), 0.6, 1.0)
NOISE_FREE = Assumptions((1e-5, 2.0), 2.0, 2.0)
PERHAPS_NOISY = Assumptions((1e-4, 4.0), 2.0, 2.0, smoothness_std=1.0)
RANKED = Assumptions((3e-4, 2.0), 2.0, 0.0, level=0.25)  # Far from all trials, a search should expect little.


def subsample(scores: Array, size: int) -> Array:
    """Return at most ``size`` rows: half are the best, and half are spread evenly over time."""
    if len(scores) <= size:
        return np.arange(len(scores))
    order = np.argsort(-scores, kind="stable")
    best, others = order[: size // 2], np.sort(order[size // 2 :])
    return np.concatenate([best, others[np.linspace(0, len(others) - 1, size - len(best)).astype(int)]])


@dataclass(eq=False)
class Readings:
    """The scores of one outcome, whose noise is known or else of one size in the user's units.

    Under a ``given_warp``, the unknown noise is of one size on the warped scale, and NaN is a failure.
    """

    space: Space
    units: Array
    scores: Array
    errors: Array
    given_warp: ScoreWarp | None = None
    anchors: Array | None = None  # estimates of the true scores, at which a learned warp is taken as straight

    def __post_init__(self) -> None:
        self.inputs = self.space.inputs(self.units)
        known = self.errors[self.errors > EXACT]
        self._typical_error = float(np.median(known)) if len(known) else 0.0

    def take(self, rows: Array) -> Readings:
        columns = {name: getattr(self, name)[rows] for name in ("units", "scores", "errors")}
        return replace(self, **columns, anchors=None)

    def sample(self, size: int) -> Readings:
        """Return at most this many of the readings."""
        return self if len(self.scores) <= size else self.take(subsample(self.scores, size))

    def warp(self, hyperparameters: Array) -> ScoreWarp:
        return self.given_warp or ScoreWarp(self.scores, hyperparameters[-1], self._typical_error)

    def max_bend(self) -> float:
        """Return the bend that brings the median of the distinct scores to the middle, and a little more.

        Without a limit, ties at one end would draw the bend to infinity, where their density is infinite.
        """
        distinct = np.unique(self.scores) / 2
        median = np.median(distinct)
        near, far = sorted([median - distinct[0], distinct[-1] - median])
        return min(2 * (np.log(far) - np.log(near)) + BEND_MARGIN, MAX_BEND) if near > 0 else BEND_MARGIN

    def prior(self, assumptions: Assumptions) -> Hyperprior:
        """Return the prior on the process's hyperparameters and, last, the bend of a learned warp."""
        prior = hyperprior(self.space, assumptions.noise, assumptions.stretch_std, assumptions.smoothness_std)
        if self.given_warp:
            return prior
        bend = 0, assumptions.bend_std, self.max_bend() / assumptions.bend_std, 0
        return Hyperprior(*map(np.append, prior, bend))

    def process(self, hyperparameters: Array, level: float | None = None) -> tuple[GaussianProcess, float]:
        """Return the process on the warped scores, and the log of a learned warp's Jacobian.

        A reading is warped along the tangent at its anchor, so its noise stays normal and only changes size.
        """
        warp, anchors = self.warp(hyperparameters), self.scores if self.anchors is None else self.anchors
        warped, slopes = warp.forward(anchors), warp.slope(anchors)
        with np.errstate(over="ignore"):
            known_stds = np.minimum(self.errors / warp.unit * slopes, 1 if self.given_warp else 1e6)
        noise_scale, log_jacobian = 1.0, 0.0
        if not self.given_warp:
            warped += slopes * ((self.scores - anchors) / warp.unit)
            log_slopes, hyperparameters = np.log(slopes), hyperparameters[:-1]
            noise_scale = np.exp(2 * (log_slopes - log_slopes.mean())) * (self.errors == 0)
            log_jacobian = (log_slopes - np.log(warp.unit)).sum()
        data = self.units, self.inputs, warped, np.nan_to_num(known_stds) ** 2
        prior_mean = 0.0 if level is None else float(np.quantile(warped, level))
        return GaussianProcess(self.space, *data, hyperparameters, prior_mean, noise_scale), log_jacobian

    def settled(self, hyperparameters: Array, level: float | None = None) -> Readings:
        """Move the anchors to the posterior mode by Gauss-Newton steps, as in Laplace's method.

        Anchored at themselves, lucky readings would get another weight than unlucky ones, and bias the mean.
        """
        readings = self
        for _ in range(0 if self.given_warp else N_NEWTON_STEPS):
            smoothed = readings.process(hyperparameters, level)[0].smoothed_values()
            readings = replace(self, anchors=self.warp(hyperparameters).inverse(smoothed))
        return readings

    def loss(self, level: float | None = None) -> Callable[[Array], tuple[float, Array]]:
        """Return a function of the hyperparameters: minus the log likelihood, and its gradient."""
        if self.given_warp:
            process = self.process(np.empty(0), level)[0]
            return lambda hyperparameters: replace(process, hyperparameters=hyperparameters).loss()[:2]

        def with_bend(hyperparameters: Array, step: float = 1e-5) -> tuple[float, Array]:
            process, log_jacobian = self.process(hyperparameters, level)
            moved, moved_log_jacobian = self.process(
                np.append(hyperparameters[:-1], hyperparameters[-1] + step), level
            )
            loss = process.loss()
            # The bend acts through the values, their noise and the Jacobian. One difference follows all.
            shifts = moved.values - moved.prior_mean - process.values + process.prior_mean
            change = loss.by_values @ shifts + loss.by_noise @ (moved.noise - process.noise)
            by_bend = (change - moved_log_jacobian + log_jacobian) / step
            return loss.value - log_jacobian, np.append(loss.by_hyperparameters, by_bend)

        return with_bend
