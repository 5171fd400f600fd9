"""What the contextual models share: a Gaussian over each arm's intercept and slopes, and its prior.

The data are kept as natural parameters: a precision matrix, and a shift, which is that times the mean.
"""

from typing import Any

import numpy as np

from skbayes._bandit.rewards.scale import ContextScale
from skbayes._gaussian.factorize import cholesky, inverse_root
from skbayes._gaussian.weights import GaussianWeights
from skbayes._utils.typing import Array

AUTO_WIDTH = 0.25  # With context, exploration="auto" draws at this share of the posterior's width.
AUTO_OPTIMISM = 1.0  # Those draws are centred this many standard deviations above the mean.


def location_and_scale(
    weights: GaussianWeights, design: Array, exploration: float | None
) -> tuple[Array, Array]:
    """Return the centre and the width of each arm's draws at each row, both (n, K).

    Varied contexts already make the bandit try every arm. The remaining danger is that an arm is never played
    again after an unlucky start. So the default with context is narrow draws around an optimistic centre.
    """
    means, stds = weights.predict(design), np.sqrt(weights.variance(design))
    if exploration is None and design.shape[1] > 1:
        return means + AUTO_OPTIMISM * stds, AUTO_WIDTH * stds
    return means, (exploration or 1.0) * stds


def with_prior(
    precisions: Array,
    shifts: Array,
    scale: ContextScale,
    slope_precision: Array,
    level_mean: Any,
    level_precision: Array,
) -> tuple[Array, Array]:
    """Add priors on the slopes and on the level at the average context to each arm's natural parameters."""
    center = scale.design(None)[0]
    total = level_precision[:, None, None] * (center[:, None] * center)
    total += precisions
    size = len(center)  # The slice below is the diagonal, without the intercept.
    total.reshape(len(total), -1)[:, size + 1 :: size + 1] += slope_precision
    return total, shifts + (level_mean * level_precision)[:, None] * center


def solve_arms(precisions: Array, shifts: Array) -> GaussianWeights:
    """Return the posterior of all arms from their natural parameters. It overwrites the precisions."""
    roots = np.array([inverse_root(cholesky(precision, overwrite=True)) for precision in precisions])
    return GaussianWeights((shifts[:, None] @ roots @ roots.swapaxes(1, 2))[:, 0], roots)
