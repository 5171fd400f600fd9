"""The hierarchical prior over the arms' weights, and the learning of its variances.

Arm k has one weight for its level and one for each standardised context column. They are

    weights_k = means_k + B' [1, features_k] + own_k,

where the matrix B is shared by all arms. The entries of B and of ``own`` are independent Gaussians. They fall
into five groups, and the variance of each group follows the evidence.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from skbayes._utils.scaling import center_and_spread
from skbayes._utils.typing import Array

OWN_LEVELS, OWN_SLOPES, SHARED_SLOPES, FEATURE_EFFECTS, INTERACTIONS, FIXED = range(6)

# These variances are on the latent scale or, for Gaussian rewards, multiples of the rewards' variance.
GROUP_VARIANCE = 0.25  # Each group of slopes is expected to add this much variance to the arms' rewards.
OWN_LEVEL_VARIANCE = 0.25**2  # Arms are expected to differ by about a quarter, as most changes do little.
COMMON_LEVEL_VARIANCE = 4.0  # The level that all arms share is this uncertain around the pooled reward.
GROUP_STRENGTH = 2.0  # The expectation about a group counts as much as this many well-measured weights.


@dataclass(frozen=True)
class Hierarchy:
    means: Array  # (K, p)
    basis: Array  # (K, p, M): how each arm's weights depend on the M entries of B
    groups: Array  # (K p + M,): the group of each own weight, and then of each entry of B
    expected_variances: Array  # (K p + M,): their prior variances before any data

    @classmethod
    def build(cls, levels: Array, features: Array, varies: Array, center: float, unit: float) -> Hierarchy:
        """Lay out the prior.

        ``levels`` holds the mean and the variance of each arm's level where the user gave them, and else
        NaN. ``features`` is (K, m), and ``varies`` marks the context columns that are not constant.
        """
        n_arms, p = len(features), len(varies) + 1
        arm_design = np.column_stack([np.ones(n_arms), _standardized(features)])
        basis = (arm_design[:, None, :, None] * np.eye(p)[:, None]).reshape(n_arms, p, -1)
        groups = np.empty((n_arms + arm_design.shape[1], p), np.intp)
        own, shared = groups[:n_arms], groups[n_arms:]
        own[:, 0], own[:, 1:] = OWN_LEVELS, OWN_SLOPES
        shared[0, 0], shared[0, 1:] = FIXED, SHARED_SLOPES
        shared[1:, 0], shared[1:, 1:] = FEATURE_EFFECTS, INTERACTIONS
        variances = np.full(groups.shape, GROUP_VARIANCE * unit)
        variances[:, 1:] /= max(np.count_nonzero(varies), 1)
        variances[:n_arms, 0], variances[n_arms, 0] = OWN_LEVEL_VARIANCE * unit, COMMON_LEVEL_VARIANCE * unit
        means = np.zeros((n_arms, p))
        means[:, 0] = center

        given = np.flatnonzero(~np.isnan(levels[:, 0]))
        if len(given) and features.size:  # With arm features, the user's prior is that of the average arm.
            means[:, 0], variances[n_arms, 0] = levels.mean(axis=0)
        else:  # An arm with a prior of its own takes no part in the common level.
            means[given, 0], variances[given, 0] = levels[given].T
            own[given, 0], basis[given, 0] = FIXED, 0
        return cls(means, basis, groups.ravel(), variances.ravel())

    def variances(self, factors: Array) -> Array:
        """Return the prior variances, when those of each group are ``factors`` times as expected."""
        return self.expected_variances * factors[self.groups]

    def next_factors(self, squares: Array, measured: Array) -> Array:
        """Take one fixed-point step that raises the evidence (MacKay, 1992).

        A group's variance is the sum of the ``squares`` of its posterior means, divided by the number of
        its weights that the data have ``measured``.
        """
        sums = np.bincount(self.groups, squares / self.expected_variances, FIXED + 1)
        factors = (sums + GROUP_STRENGTH) / (np.bincount(self.groups, measured, FIXED + 1) + GROUP_STRENGTH)
        factors[FIXED] = 1
        return factors


def _standardized(features: Array) -> Array:
    """Centre the features, and scale them to a total variance of 1.

    Columns of 0 and 1 are not scaled on their own, so that all levels of a category weigh as one number.
    """
    if not features.size:
        return features
    center, spread = center_and_spread(features)
    is_indicator = ((features == 0) | (features == 1)).all(axis=0)
    scaled = (features - center) / np.where(is_indicator, 1, np.where(spread > 0, spread, np.inf))
    return scaled / (np.sqrt(np.sum(scaled**2) / len(scaled)) or 1)
