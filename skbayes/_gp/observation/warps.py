"""Weigh transforms of the target by their leave-one-out scores, with one eigendecomposition for all."""

from dataclasses import replace

import numpy as np
from scipy.linalg import eigh

from skbayes._gaussian.likelihoods.mistakes import mistyped_log_density, ordinary_log_density
from skbayes._gaussian.likelihoods.shape import Shape
from skbayes._gaussian.likelihoods.support import log_normal_mass, truncated_normal
from skbayes._gaussian.likelihoods.warp import Blend, Warp
from skbayes._gp.fitting.composite import local_partition
from skbayes._gp.left_out import BLOCK_ROWS
from skbayes._gp.observation.examples import Examples
from skbayes._gp.observation.task import Fit
from skbayes._gp.observation.weighing import weigh
from skbayes._utils.typing import Array

# The log prior odds against a transform. Plain ones, such as the log, are likelier than shifted ones.
PLAIN_PENALTY, SHIFTED_PENALTY = 5.0, 8.0
DURATION_ODDS = {0.0: 5.0, 0.25: 3.5, 0.5: 0.0}  # for each power, if some targets are censored
SHIFTS = (0.1, 0.3, 1.0, 3.0)  # of the shifted transforms, in distances from their centre to the median
NEGLIGIBLE_SHIFT = 1e-3  # of a plain transform, as a share of the least target
# A transform goes straight beyond the targets. Censored ones may lie so many times as far out.
CENSORED_REACH = 100.0
# Exact targets prove the curve, which then reaches twice as far. Noise of this share of their variance halves
# the extra reach, because the curve would carry that noise into the mean.
HALVING_NOISE = 1e-3
RATIO_FACTORS = 2.0 ** np.arange(-6, 6.1, 0.5)  # tried on the fitted ratio of the signal to the noise
N_BLOCKS = 4  # The score is that of so many blocks of nearby rows,
SCORE_DOF = 8.0  # under Student's t, so that a few wild errors do not choose the transform.
EM_STEPS = 8


def power_warp(y: Array, power: float, reach: float, centre: float = 0.0, scale: float | None = None) -> Warp:
    """Return a transform that suits the size of y. Without a scale it is Box and Cox's, for positive y."""
    is_shifted, scale = scale is not None, float(NEGLIGIBLE_SHIFT * y.min() if scale is None else scale)
    warp = Warp(power, centre, scale, float(reach * abs(y - centre).max() / scale), is_shifted=is_shifted)
    return warp.anchored(float(np.median(y)))


def _candidates(y: Array, reach: float, is_censored: bool) -> dict[Warp, float]:
    """Return the transforms, each with the log of its prior odds."""
    low, high = float(y.min()), float(y.max())
    odds = {Warp(): 0.0}
    if low > 0:
        odds |= {power_warp(y, power, reach): -PLAIN_PENALTY for power in (0.0, 0.5)}
    if low > 0 and is_censored:  # Durations lie between the log-normal and the exponential.
        odds |= {power_warp(y, power, reach): prior for power, prior in DURATION_ODDS.items()}
    # The target may trail off upwards from its least value, downwards from its greatest, or both ways from 0.
    for centre in [low, *[high] * (not is_censored), *[0.0] * (low < 0 < high)]:
        scales = np.multiply(SHIFTS, np.median(abs(y[y != centre] - centre)))
        odds |= {power_warp(y, p, reach, centre, s): -SHIFTED_PENALTY for s in scales for p in (0.0, 0.5)}
    return odds


def _blocks(fit: Fit, examples: Examples) -> list[Examples]:
    """Return blocks of nearby examples, in which each occurs about as often as it counts."""
    kernel, blocks = fit.latent.posterior.prior.kernel, []
    for rows in local_partition(kernel, examples.X, BLOCK_ROWS, N_BLOCKS, np.random.default_rng(0)):
        ends = np.cumsum(examples.weights[rows])
        size = int(np.clip(np.round(ends[-1]), 2, BLOCK_ROWS))
        blocks.append(examples.take(rows[np.searchsorted(ends, (np.arange(size) + 0.5) / size * ends[-1])]))
    return blocks


def _scores(warps: list[Warp], fit: Fit, blocks: list[Examples]) -> Array:
    """Return the log density of each target without its own row, (n, len(warps)).

    The kernel keeps its shape, while the mean, the scale and the share of noise suit each transform.
    """
    prior, y = fit.latent.posterior.prior, np.concatenate([block.y for block in blocks])
    spectra, bases = zip(
        *(eigh(prior.kernel.matrix(b.X, b.X) / prior.noise, driver="evd") for b in blocks), strict=True
    )
    ends = np.cumsum([len(block) for block in blocks])[:-1]

    def times(matrices: list[Array] | tuple[Array, ...], columns: Array) -> Array:
        return np.vstack([m @ part for m, part in zip(matrices, np.split(columns, ends), strict=True)])

    def rotated(columns: Array) -> Array:
        return times([basis.T for basis in bases], columns)

    values = np.column_stack([warp(y) for warp in warps])
    centres, likelihoods = np.median(values, axis=0), [replace(fit.likelihood, warp=warp) for warp in warps]
    low, high = np.stack(
        [
            np.hstack([each.errors(b.targets, c) for b in blocks])
            for each, c in zip(likelihoods, centres, strict=True)
        ],
        axis=-1,
    )
    values -= centres
    ones, targets = rotated(np.ones((len(y), 1))), rotated(values)
    precisions = 1 / (1 + RATIO_FACTORS[:, None] * np.maximum(np.concatenate(spectra), 0))  # (ratios, rows)
    misfits = precisions @ targets**2 - (precisions @ (ones * targets)) ** 2 / (precisions @ ones**2)
    evidences = np.log(precisions).sum(axis=1, keepdims=True) - len(y) * np.log(np.maximum(misfits, 1e-300))
    precisions = precisions[evidences.argmax(axis=0)].T  # (rows, warps)
    diagonal = times([basis**2 for basis in bases], precisions)

    # EM: a target that is an interval is replaced by its mean within that, as the other rows predict it.
    # A wild one is moved in, so that it does not spoil the predictions of its neighbours.
    scale, is_wide, is_open = np.ones(len(warps)), (low < high)[:, 0], np.isinf(high - low)[:, 0]
    for step in range(EM_STEPS if is_wide.any() else 2):
        targets = rotated(values)
        targets -= ones * (ones * precisions * targets).sum(axis=0) / (ones**2 * precisions).sum(axis=0)
        errors = times(bases, precisions * targets) / diagonal
        means = values - errors
        scale = scale if step else (errors**2 * diagonal).mean(axis=0) + 1e-300
        stds = np.sqrt(scale / diagonal)
        shifts, spreads = truncated_normal((low - means) / stds, (high - means) / stds)
        values, squares = means + stds * shifts.clip(-3, 3), shifts**2 + spreads
        # Rows that are open on one side say little of the scale, so they are left out of the step's length.
        scale = scale * np.clip(1 + (squares - 1).sum(axis=0) / max((~is_open).sum(), len(y) / 3), 0.5, 2)
    # A duration's unseen tail must follow from the form of the seen one, which heavy tails would excuse.
    dof = 100.0 if fit.examples.censored.any() else SCORE_DOF
    factor = np.ones(len(warps))
    for _ in range(EM_STEPS):  # Student's scale, by EM too
        factor = ((dof + 1) * squares / (dof - 2 + squares / factor)).mean(axis=0) + 1e-300
    stds *= np.sqrt(factor)
    low, high, shape = (low - means) / stds, (high - means) / stds, Shape.student(dof)
    slopes = np.column_stack([warp.log_slope(y) for warp in warps])
    scores = ordinary_log_density(low, dof) - np.log(stds) + slopes
    scores = np.logaddexp(scores, mistyped_log_density(y)[:, None])
    scores[is_wide] = log_normal_mass(shape.inverse(low[is_wide]), shape.inverse(high[is_wide]))
    return scores


def weighted_warp(fit: Fit, everything: Examples | None = None) -> tuple[Warp, float]:
    """Return the blend of the candidates, and what the best of them gains a row over the fit's transform.

    If the fit saw only a sample, the blend suits the range of ``everything``.
    """
    examples, current = fit.examples.take(np.flatnonzero(~fit.aside)), fit.likelihood.warp
    y = (everything or examples).y
    if len(np.unique(examples.y)) < 3:
        return current, 0.0
    is_censored, halving = bool(fit.examples.censored.any()), HALVING_NOISE * np.var(current(examples.y))
    reach = CENSORED_REACH if is_censored else 1 + halving / (halving + fit.latent.posterior.prior.noise)
    odds = _candidates(y, reach, is_censored)
    scores = _scores([*odds, current], fit, _blocks(fit, examples))
    totals = scores.sum(axis=0)
    weights = weigh(totals[:-1] + list(odds.values()))
    warp = Blend.of(list(odds), weights, y.min(), y.min() + reach * np.ptp(y))
    return warp, float(weights @ totals[:-1] - totals[-1]) / len(scores)
