"""The scale of the rewards: their pooled moments, and each arm's noise."""

from typing import NamedTuple

import numpy as np

from skbayes._bandit.rewards.base import TINY
from skbayes._utils.typing import Array

POOLED_NOISE_STRENGTH = 10  # In an arm's noise estimate, the pooled noise counts as this many rows.
RESOLUTION = 1e-11  # Less than this share of a sum of squares is taken for rounding error.


class PooledMoments(NamedTuple):
    mean: float  # measured from the model's origin
    variance: float
    kurtosis: float
    has_varied: bool  # If False, the variance is only a placeholder.


def pooled_moments(power_sums: Array, origin: float) -> PooledMoments:
    """Describe all rewards together, given each arm's sums of ``reward - origin`` to the powers 0 to 4."""
    count, *sums = power_sums.sum(axis=0).tolist()
    mean, square, cube, fourth = (total / max(count, TINY) for total in sums)
    variance = square - mean**2
    are_all_equal = variance <= RESOLUTION * square + (1e-15 * origin) ** 2
    if are_all_equal:
        return PooledMoments(mean, square + (1e-6 * origin) ** 2 or 1.0, 3.0, False)
    central = fourth - 4 * mean * cube + 6 * mean**2 * square - 3 * mean**4
    return PooledMoments(mean, variance, central / variance / variance, True)


def guided_by_priors(pooled: PooledMoments, count: float, means: Array, variances: Array) -> PooledMoments:
    """Until the rewards vary, take their scale from the priors of the arms; NaN marks an arm without one."""
    if pooled.has_varied or np.isnan(means).all():
        return pooled
    mean = pooled.mean if count > 0 else float(np.nanmean(means))
    return pooled._replace(mean=mean, variance=float(np.nanmean(variances + (means - mean) ** 2)))


def next_noises(
    squared_errors: Array, own_dof: Array, kurtosis: float, expected: float, least_dof: int
) -> Array:
    """Return each arm's Pearson statistic, shrunk towards the pooled one."""
    padding = max(least_dof - own_dof.sum(), 0)
    pooled_dof = own_dof.sum() + padding
    pooled = (squared_errors.sum() + padding * expected) / pooled_dof + RESOLUTION * expected
    borrowed = np.minimum(pooled_dof - own_dof, POOLED_NOISE_STRENGTH)
    dof = borrowed + own_dof
    # When large rewards are rare, an arm with a small variance may just not have met one yet. A row then says
    # only 2 / (kurtosis - 1) as much about a variance as a Gaussian row does, so the pooled noise counts for
    # more. This may raise an arm's noise, but never lowers it.
    strength = POOLED_NOISE_STRENGTH * max(kurtosis - 1, 2) / 2
    cautious = (strength * pooled + squared_errors) / (strength + own_dof)
    # The last ratio allows for the uncertainty of the noise, as in the variance of Student's t.
    return np.maximum((borrowed * pooled + squared_errors) / dof, cautious) * dof / (dof - 2)
