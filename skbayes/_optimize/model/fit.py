"""Fit the model of one outcome: its hyperparameters, and which of its readings are mistakes."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.spatial.distance import pdist, squareform

from skbayes._gaussian.likelihoods.mistakes import MISTAKE_SHARE, mistyped_log_density
from skbayes._optimize.model.gaussian_process import GaussianProcess
from skbayes._optimize.model.readings import NOISE_FREE, NOISY, Assumptions, Readings, subsample
from skbayes._optimize.model.warp import ScoreWarp
from skbayes._optimize.trials import EXACT
from skbayes._utils.extremes import binary_scale
from skbayes._utils.typing import Array

MAX_POINTS = 600  # the most trials that the posterior is conditioned on
MAX_FITTED_POINTS = 200  # the most trials that the hyperparameters are learned from
MAX_TESTED_POINTS = 60  # the most readings that the test for noise looks at
COLD_STEPS, WARM_STEPS = 50, 12  # the steps of a fit that starts from the prior, and from an earlier fit
SLIP_SHARE = 0.02  # the prior probability that a reading is a mistake
LEAST_TRUSTED = 6  # Mistakes are only sought while more readings than this are left to compare them with.
N_SUSPECT_ROUNDS = 4  # how often the least likely readings are set aside, and the others fitted again
SUSPECT_CHANCE = 0.5  # A reading is suspect if all readings together should have fewer than this as far out.
AGREEMENT = (
    0.2  # A repeat confirms a reading if it is within this share of that reading's distance from most.
)
GROSS_ERROR = 5.0  # All readings this many standard deviations out are set aside in one round.


class Fitted(NamedTuple):
    """A model of readings."""

    warp: ScoreWarp
    process: GaussianProcess
    hyperparameters: Array  # from which a later fit can start
    log_evidence: float  # with the hyperprior's density, and that of the mistakes
    mistakes: Array = np.zeros(0, dtype=int)  # the rows of the readings that it leaves out


def _fit(readings: Readings, assumptions: Assumptions, start: Array | None, refit: bool) -> Fitted:
    sample, prior, level = readings.sample(MAX_FITTED_POINTS), readings.prior(assumptions), assumptions.level
    # A stored vector of another length comes from another model, so the fit starts afresh.
    if start is None or start.shape != prior.mean.shape or not start.any():
        start = prior.most_probable(sample.loss(level), prior.mean, COLD_STEPS)
        refit = not readings.given_warp  # The anchors can only be settled once there is a first fit.
    if refit:
        start = prior.most_probable(sample.settled(start, level).loss(level), start, WARM_STEPS)
    process, log_jacobian = readings.settled(start, level).process(start, level)
    log_evidence = process.log_evidence + log_jacobian - prior.penalty((start - prior.mean) / prior.std)[0]
    return Fitted(readings.warp(start), process, start, log_evidence)


def _log_density_of_mistakes(scores: Array) -> Array:
    unit = binary_scale(scores) * (np.sign(np.median(scores / 2)) or 1)
    return mistyped_log_density(scores / unit) - np.log(abs(unit) * MISTAKE_SHARE / SLIP_SHARE)


def _are_confirmed(readings: Readings) -> Array:
    """Tell which readings are said to be exact, or have a repeat that is far nearer to them than most are."""
    halves, is_repeat = readings.scores / 2, squareform(pdist(readings.units, "chebyshev") == 0)
    agrees = np.abs(halves - halves[:, None]) < np.abs(halves - np.median(halves)) * AGREEMENT
    return (readings.errors == EXACT) | (is_repeat & agrees).any(axis=0)


def fit_readings(
    readings: Readings,
    assumptions: Assumptions,
    start: Array | None = None,
    refit: bool = True,
    max_points: int = MAX_POINTS,
    trusting: bool = False,
) -> Fitted:
    """Model at least one reading. The fit begins at ``start``; without ``refit`` it stays there.

    A wild reading can hide behind the noise, the bend or the length scales that it brings about. So the
    readings that the others predict worst are set aside in turn, and the evidence of the whole fits decides.
    A ``trusting`` fit keeps them all.
    """
    sampled = subsample(readings.scores, max_points)
    readings = readings.take(sampled)
    best = fitted = _fit(readings, assumptions, start, refit)
    if trusting or readings.given_warp or not np.ptp(readings.scores / 2):
        return best
    is_kept, log_densities = np.ones(len(sampled), dtype=bool), _log_density_of_mistakes(readings.scores)
    is_confirmed = _are_confirmed(readings)
    for _ in range(N_SUSPECT_ROUNDS):
        errors = np.abs(fitted.process.left_out_errors()) * ~is_confirmed[is_kept]
        if 2 * len(errors) * special.ndtr(-errors.max()) > SUSPECT_CHANCE:
            break
        is_kept[is_kept] = errors < min(errors.max(), GROSS_ERROR)
        if is_kept.sum() < LEAST_TRUSTED:
            break
        fitted = _fit(readings.take(is_kept), assumptions, start, refit)
        log_evidence = fitted.log_evidence + log_densities[~is_kept].sum()
        if log_evidence > best.log_evidence:
            best = fitted._replace(log_evidence=log_evidence, mistakes=sampled[~is_kept])
    return best


def weigh_noise(readings: Readings) -> tuple[Fitted, float]:
    """Return the noisy fit of some readings, and the log of its odds against the best exact explanation."""
    rows = subsample(readings.scores, MAX_TESTED_POINTS)
    noisy = fit_readings(readings, NOISY, max_points=MAX_TESTED_POINTS)
    return noisy, noisy.log_evidence - _fit(readings.take(rows), NOISE_FREE, None, True).log_evidence
