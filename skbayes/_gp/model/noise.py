"""The noise of a model: its prior and its bounds."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from skbayes._gp.data import Data
from skbayes._gp.fitting.hyperparameters import NoiseRange
from skbayes._gp.model.component import SAMPLE_ROWS, Component, check_log_variance
from skbayes._gp.model.white import White
from skbayes._utils.blocks import evenly_spaced

# The least, the typical and the most noise variance, as shares of the variance of y.
NOISE_FLOOR, TYPICAL_NOISE, NOISE_CEILING = 1e-9, 0.1, 1e12
LOG_NOISE_PRIOR_STD = 3.0  # of the normal prior around the typical noise; a white term has a flat one


class Noise(NamedTuple):
    """The noise variance in the units of the data; ``HyperparameterSpace`` explains the fields."""

    typical: float
    given: float
    low: float
    high: float
    prior_std: float
    all_noise: float
    noise_range: NoiseRange | None


def scaled_noise(
    noise: float | None, white: White | None, signal: Component, data: Data, variance: float
) -> Noise:
    """Return the noise of targets with this variance.

    A given ``noise`` is added to the white terms, like scikit-learn's ``alpha``.
    """
    log_scale = data.log_scales.sum() / data.counts.sum()
    check_log_variance(np.log(variance) - log_scale, "noise_scale")
    all_noise = float((signal.noise_unit or variance) * np.exp(-log_scale))
    typical, usual = TYPICAL_NOISE * all_noise, np.array([NOISE_FLOOR, NOISE_CEILING]) * all_noise
    if white is None:
        if noise == 0:  # a small jitter keeps the covariance positive definite
            prior_variance = signal.typical.diagonal(evenly_spaced(data.X, SAMPLE_ROWS)).mean()
            noise = usual[0] / 10 * max(1, prior_variance / variance)
        level, (low, high) = noise or typical, usual if noise is None else (noise, noise)
        return Noise(level, level, low, high, LOG_NOISE_PRIOR_STD, all_noise, None)

    level, terms = white
    is_open = (terms.levels == 0) | (terms.levels == np.inf)
    levels = np.column_stack([np.where(is_open, 0, terms.levels), (noise or 0) + is_open.any(axis=1) * usual])
    levels[1] = levels.max(axis=0)  # An upper bound that was missing must not end up below the lower one.
    allowed = NoiseRange(levels, np.pad(terms.powers, [(0, 1), (0, 0)]) * levels[1, :, None].astype(bool))
    low, high = allowed.at(signal.bounds[:, 0])[0], allowed.at(signal.bounds[:, 1])[1]
    typical, tied = low if low == high else typical, allowed if allowed.powers.any() else None
    return Noise(typical, level + (noise or 0), low, high, np.inf, all_noise, tied)
