"""A surrogate that is calibrated in the user's units: ``reading = unwarp(f) + noise``, with f a process.

The bend of the warp and the size of the noise are learned with the kernel's hyperparameters, as in a warped
Gaussian process (Snelson, Rasmussen and Ghahramani 2003). Unlike there, the noise is added after the warp.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from skbayes._optimize.model.gaussian_process import GaussianProcess
from skbayes._optimize.model.kernel import Hyperprior, hyperprior
from skbayes._optimize.model.warp import Bend
from skbayes._optimize.space.space import Space
from skbayes._optimize.surrogate import (
    COLD_STEPS,
    MAX_FITTED_POINTS,
    MAX_POINTS,
    WARM_STEPS,
    Surrogate,
    first_guess,
    subsample,
)
from skbayes._optimize.trials import EXACT
from skbayes._utils.typing import Array

# Log-normal priors on the noise variance of standardised readings, in the form of the kernel's priors.
NOISE_PRIORS = {False: (1e-5, 2.0), None: (1e-4, 4.0), True: (0.05, 1.5)}  # by whether readings are noisy
MAX_TESTED_POINTS = 60  # the most readings that the test for noise looks at
# The standard deviations of the normal priors on the log stretch of an axis and on the bend of the warp.
# Noise would pass for either, so they are held closer to zero where there is some.
SHAPE_STDS, NOISY_SHAPE_STDS = (2.0, 2.0), (0.6, 1.0)
SMOOTHNESS_STDS = {False: 0.0, None: 1.0, True: 0.0}  # of ``hyperprior``, by whether readings are noisy
BEND_MARGIN = 1.0  # how much further than ``max_bend``'s rule of the median the warp may bend
MAX_BEND = 40.0  # enough to bring a penalty of 1e12 next to ordinary scores
N_NEWTON_STEPS = 2


@dataclass(eq=False)
class Readings:
    """The finite scores of one outcome, whose noise is known or else of one size in the user's units."""

    space: Space
    units: Array
    scores: Array
    errors: Array
    anchors: Array  # estimates of the true scores, at which the warp is taken as straight
    may_bend: bool = True

    def __post_init__(self) -> None:
        self.inputs = self.space.inputs(self.units)
        known = self.errors[self.errors > EXACT]
        self._typical_error = float(np.median(known)) if len(known) else 0.0

    def sample(self, size: int) -> Readings:
        """Return at most this many of the readings."""
        if len(self.scores) <= size:
            return self
        rows = subsample(self.scores, size)
        columns = {name: getattr(self, name)[rows] for name in ("units", "scores", "errors", "anchors")}
        return replace(self, **columns)

    def warp(self, bend: float) -> Bend:
        return Bend(self.scores, bend, least_range=self._typical_error)

    def max_bend(self) -> float:
        """Return the bend that brings the median of the distinct scores to the middle, and a little more.

        Without a limit, ties at one end would draw the bend to infinity, where their density is infinite.
        """
        distinct = np.unique(self.scores) / 2
        median = np.median(distinct)
        near, far = sorted([median - distinct[0], distinct[-1] - median])
        return min(2 * (np.log(far) - np.log(near)) + BEND_MARGIN, MAX_BEND) if near > 0 else BEND_MARGIN

    def prior(self, is_noisy: bool | None) -> Hyperprior:
        """Return the prior on the process's hyperparameters and, last, the bend."""
        stretch_std, bend_std = NOISY_SHAPE_STDS if is_noisy else SHAPE_STDS
        bend = 0, bend_std, self.may_bend * self.max_bend() / bend_std, 0
        prior = hyperprior(self.space, NOISE_PRIORS[is_noisy], stretch_std, SMOOTHNESS_STDS[is_noisy])
        return Hyperprior(*map(np.append, prior, bend))

    def process(self, warp: Bend, hyperparameters: Array) -> tuple[GaussianProcess, float]:
        """Return the process on the warped scores, and the log of the warp's Jacobian up to a constant.

        A reading is warped along the tangent at its anchor, so its noise stays normal and only changes size.
        """
        warped, slopes = warp.tangent(self.anchors)
        warped += slopes * ((self.scores - self.anchors) / warp.unit)
        log_jacobian = np.log(slopes).sum()
        with np.errstate(over="ignore"):
            known_noise = np.minimum(self.errors / warp.unit * slopes, 1e6) ** 2
        noise_scale = (slopes / np.exp(log_jacobian / len(slopes))) ** 2 * (self.errors == 0)
        data = self.units, self.inputs, warped, known_noise
        return GaussianProcess(self.space, *data, hyperparameters[:-1], 0.0, noise_scale), log_jacobian

    def settled(self, hyperparameters: Array) -> Readings:
        """Move the anchors to the posterior mode by Gauss-Newton steps, as in Laplace's method.

        Anchored at themselves, lucky readings would get another weight than unlucky ones, and bias the mean.
        """
        readings, warp = self, self.warp(hyperparameters[-1])
        for _ in range(N_NEWTON_STEPS):
            mode = warp.inverse(readings.process(warp, hyperparameters)[0].smoothed_values())
            readings = replace(self, anchors=mode)
        return readings

    def loss(self, hyperparameters: Array) -> tuple[float, Array]:
        """Return minus the log likelihood of the scores, up to a constant, and its gradient."""
        bend, step = hyperparameters[-1], 1e-5
        process, log_jacobian = self.process(self.warp(bend), hyperparameters)
        moved, moved_log_jacobian = self.process(self.warp(bend + step), hyperparameters)
        loss = process.loss()
        # The bend acts through the values, their noise and the Jacobian. One difference follows all three.
        change = loss.by_values @ (moved.values - process.values) + loss.by_noise @ (
            moved.noise - process.noise
        )
        by_bend = (change - moved_log_jacobian + log_jacobian) / step
        return loss.value - log_jacobian, np.append(loss.by_hyperparameters, by_bend)

    def log_odds_of_noise(self) -> float:
        """Return how much more probable the best noisy explanation is than the best exact one, as a log."""
        sample, losses = self.sample(MAX_TESTED_POINTS), []
        for is_noisy in (False, True):
            prior = sample.prior(is_noisy)
            mode = prior.most_probable(sample.loss, prior.mean, COLD_STEPS)
            losses.append(sample.loss(mode)[0] + prior.penalty((mode - prior.mean) / prior.std)[0])
        return losses[0] - losses[1]


def fit_measurement(
    readings: Readings,
    unread: Array,
    is_noisy: bool | None,
    start: Array | None = None,
    refit: bool = True,
    max_points: int = MAX_POINTS,
) -> Surrogate[Bend]:
    """Model at least one reading. The fit begins at ``start``; without ``refit`` it stays there."""
    readings = readings.sample(max_points)
    sample, prior = readings.sample(MAX_FITTED_POINTS), readings.prior(is_noisy)
    start, n_steps = first_guess(prior, start, refit)
    if n_steps == COLD_STEPS:  # The anchors can only be settled once there is a first fit.
        start = prior.most_probable(sample.loss, start, COLD_STEPS)
    if n_steps:
        start = prior.most_probable(sample.settled(start).loss, start, WARM_STEPS)
    warp = readings.warp(start[-1])
    return Surrogate(warp, readings.settled(start).process(warp, start)[0], start, unread)
