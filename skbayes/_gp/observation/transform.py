"""Choose a transform of the target by its evidence, with one eigendecomposition for all candidates."""

from __future__ import annotations

import numpy as np
from scipy.linalg import eigh

from skbayes._gaussian.likelihoods.warp import Warp
from skbayes._gaussian.likelihoods.warped import Warped
from skbayes._gp.fitting.composite import local_partition
from skbayes._gp.observation.examples import Examples
from skbayes._gp.observation.stage import Fit
from skbayes._gp.prior import Prior
from skbayes._utils.typing import Array

# What a transform must gain in log evidence over the identity. Plain ones, such as the log, need less.
PLAIN_PENALTY, SHIFTED_PENALTY = 5.0, 8.0
SWITCH_PENALTY = 0.005  # what it must gain besides, for each row, to be worth a refit
SHIFTS = (0.1, 0.3, 1.0, 3.0)  # of the shifted transforms, in distances from their centre to the median
NEGLIGIBLE_SHIFT = 1e-3  # of a plain transform, as a share of the least target
REACH = 2.0  # A transform goes straight beyond this multiple of the farthest target's distance.
RATIO_FACTORS = 2.0 ** np.arange(-6, 6.1, 0.5)  # tried on the fitted ratio of the signal to the noise
BLOCK_ROWS, N_BLOCKS = 400, 4  # the evidence is that of so many blocks of nearby rows


def power_warp(y: Array, power: float, centre: float = 0.0, scale: float | None = None) -> Warp:
    """Return a transform that suits the size of y. Without a scale it is Box and Cox's, for positive y."""
    if power == 1:
        return Warp()
    scale = NEGLIGIBLE_SHIFT * y.min() if scale is None else scale
    reach, is_shifted = REACH * abs(y - centre).max() / scale, centre != 0 or scale > y.min() / 10
    return Warp(power, centre, float(scale), float(reach), is_shifted=bool(is_shifted)).anchored(
        float(np.median(y))
    )


def starts_with_pile(ties: Array) -> bool:
    """Return whether the first of the distinct targets, which occur so many times each, is far commoner."""
    return bool(ties[0] >= max(5, 0.02 * ties.sum(), 3 * ties[1:].max()))


def candidate_warps(y: Array) -> dict[Warp, float]:
    """Return the transforms to choose from, each with the log evidence that it must gain."""
    low, high = float(y.min()), float(y.max())
    penalties = {Warp(): 0.0}
    if low > 0:
        penalties |= {power_warp(y, power): PLAIN_PENALTY for power in (0.0, 0.5)}
    # A transform that is steep at a ceiling would take the ties there for a high density.
    has_ceiling = starts_with_pile(np.unique(y, return_counts=True)[1][::-1])
    ends = [low] if has_ceiling else [low, high]
    # The target may trail off upwards from its least value, downwards from its greatest, or both ways from 0.
    for centre in [*ends, 0.0] if low < 0 < high else ends:
        distance = float(np.median(abs(y[y != centre] - centre)))
        for shift in SHIFTS:
            penalties |= {
                power_warp(y, power, centre, shift * distance): SHIFTED_PENALTY for power in (0.0, 0.5)
            }
    return penalties


def _log_evidences(warps: list[Warp], prior: Prior, blocks: list[Examples], likelihood: Warped) -> Array:
    """Return the log evidence of the targets under each transform, up to a constant.

    The kernel keeps its shape, while the mean, the scale and the share of noise take their best values. A
    censored target has a probability and no density, so neither the scale nor the slope counts for it.
    """
    spectrum, rotated = [], []
    for block in blocks:
        X, y, root = block.X, block.y, np.sqrt(block.weights)
        values, vectors = eigh(root[:, None] * prior.kernel.matrix(X, X) * root / prior.noise, driver="evd")
        columns = np.column_stack([np.ones(len(y)), *(warp(y) - warp(blocks[0].y[0]) for warp in warps)])
        spectrum.append(np.maximum(values, 0))
        rotated.append(vectors.T @ (root[:, None] * columns))
    ones, targets = np.hsplit(np.vstack(rotated), [1])
    precisions = 1 / (1 + RATIO_FACTORS[:, None] * np.concatenate(spectrum))  # (ratios, rows)
    misfits = precisions @ targets**2 - (precisions @ (ones * targets)) ** 2 / (precisions @ ones**2)
    y = np.concatenate([block.y for block in blocks])
    weights = np.concatenate([block.weights for block in blocks]) * ~likelihood.censored(y)
    log_misfits = np.log(np.maximum(misfits, np.finfo(float).tiny))
    profiles = np.log(precisions).sum(axis=1, keepdims=True) - weights.sum() * log_misfits
    return profiles.max(axis=0) / 2 + [weights @ warp.log_slope(y) for warp in warps]


def best_warp(fit: Fit, mistakes: Array) -> tuple[Warp, float]:
    """Return the transform with the highest evidence, and what it gains a row over that of the fit."""
    examples, current = fit.examples.take(np.flatnonzero(~mistakes)), fit.likelihood.warp
    if np.ptp(examples.y) == 0:
        return current, 0.0
    rng, prior = np.random.default_rng(0), fit.posterior.prior
    indices = local_partition(prior.kernel, examples.X, BLOCK_ROWS, N_BLOCKS, rng)
    blocks, n_rows = (
        [examples.take(rows) for rows in indices],
        examples.weights[np.concatenate(indices)].sum(),
    )
    switch = SWITCH_PENALTY * n_rows
    penalties = {warp: cost + switch * (cost > 0) for warp, cost in candidate_warps(examples.y).items()}
    if not current.is_identity:
        penalties[current] = SHIFTED_PENALTY if current.is_shifted else PLAIN_PENALTY
    warps = list(penalties)
    evidences = _log_evidences(warps, prior, blocks, fit.likelihood)
    best = np.argmax(evidences - list(penalties.values()))
    return warps[best], float(evidences[best] - evidences[warps.index(current)]) / n_rows
