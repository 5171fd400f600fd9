"""The prior over the arms' weights and over the level that they share, and the learning of its variances.

Arm k has one weight for its level and one for each standardised context column. They are

    weights_k = means_k + B' [1, features_k] + own_k,

where the matrix B is shared by all arms. The entries of B and of ``own`` are independent Gaussians. They fall
into groups, and the variance of each group follows the evidence. Each moment adds its effect to all arms.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from skbayes._utils.scaling import center_and_spread
from skbayes._utils.typing import Array

# A factor multiplies the expected variance of a group. After these come the own slopes, one for each column.
FIXED, WANDER, OWN_LEVELS, SHARED_SLOPES, FEATURE_EFFECTS, INTERACTIONS, OWN_SLOPES = range(7)

# These variances are on the latent scale or, for Gaussian rewards, multiples of the rewards' variance.
GROUP_VARIANCE = 0.25  # Each group of shared weights is expected to add this much variance to the rewards.
OWN_LEVEL_VARIANCE = 0.25**2  # Arms are expected to differ by about a quarter, as most changes do little.
COMMON_LEVEL_VARIANCE = 4.0  # The level that all arms share is this uncertain around the pooled reward.
# Between the user's periods the level may jump freely. A narrower prior, even if it were learned, would leave
# part of the drift in the comparison of the arms.
PERIOD_VARIANCE = 9.0
GROUP_STRENGTH = 2.0  # The expectation about a group counts as much as this many well-measured weights.
# How far the level may wander from the first play to the last, as a variance. Its root is half-Cauchy.
WANDERS = np.geomspace(1e-3, 10, 25) ** 2
WANDER_LOG_PRIOR = np.log(WANDERS) / 2 - np.log(0.1**2 + WANDERS)
# Drift that is missed moves the traffic, which adds to its bias. Allowing for too much costs next to nothing.
WANDER_MARGIN = 3.0**2


class Hierarchy(NamedTuple):
    """The rows of the last two are the K arms' own weights, and then the rows of B."""

    means: Array  # (K, p)
    is_tied: Array  # (K, p): whether B has a part in a weight
    arm_design: Array  # (K, 1 + m)
    groups: Array  # (K + 1 + m, p)
    expected_variances: Array

    @classmethod
    def build(
        cls, levels: Array, features: Array, varies: Array, center: float, unit: float, signal: float
    ) -> Hierarchy:
        """Lay out the prior.

        ``levels`` holds the mean and the variance of each arm's level where the user gave them, and else
        NaN. ``features`` is (K, m), and ``varies`` marks the context columns that are not constant.
        """
        n_arms, p = len(features), len(varies) + 1
        arm_design = np.concatenate([np.ones((n_arms, 1)), _standardized(features)], axis=1)
        groups = np.empty((n_arms + arm_design.shape[1], p), np.intp)
        own, shared = groups[:n_arms], groups[n_arms:]
        own[:, 0], own[:, 1:] = OWN_LEVELS, OWN_SLOPES + np.arange(p - 1)
        shared[0, 0], shared[0, 1:] = FIXED, SHARED_SLOPES
        shared[1:, 0], shared[1:, 1:] = FEATURE_EFFECTS, INTERACTIONS
        variances = np.full(groups.shape, GROUP_VARIANCE * unit)
        if not features.size:  # Features are expected to explain most of what sets an arm apart.
            variances[:n_arms] = signal * unit
        variances[:, 1:] /= max(np.count_nonzero(varies), 1)
        variances[:n_arms, 0], variances[n_arms, 0] = OWN_LEVEL_VARIANCE * unit, COMMON_LEVEL_VARIANCE * unit
        means, is_tied = np.zeros((n_arms, p)), np.ones((n_arms, p), bool)
        means[:, 0] = center

        given = np.flatnonzero(~np.isnan(levels[:, 0]))
        if len(given) and features.size:  # With arm features, the user's prior is that of the average arm.
            means[:, 0], variances[n_arms, 0] = levels.mean(axis=0)
        elif len(given):  # An arm with a prior of its own takes no part in the common level.
            means[given, 0], variances[given, 0] = levels[given].T
            own[given, 0], is_tied[given, 0] = FIXED, False
        return cls(means, is_tied, arm_design, groups, variances)

    def next_factors(self, squares: Array, measured: Array, per_column: bool) -> Array:
        """Take one fixed-point step that raises the evidence (MacKay, 1992).

        A group's variance is the sum of the ``squares`` of its posterior means, divided by the number of
        its weights that the data have ``measured``. A column's is expected to be that of all columns.
        """
        groups, size = self.groups.ravel(), OWN_SLOPES + self.groups.shape[1] - 1
        sums = np.bincount(groups, (squares / self.expected_variances).ravel(), size)
        counts, expected = np.bincount(groups, measured.ravel(), size), np.ones(size)
        strength = 2 * GROUP_STRENGTH
        common = (sums[OWN_SLOPES:].sum() + strength) / (counts[OWN_SLOPES:].sum() + strength)
        expected[OWN_SLOPES:] = common
        factors = (sums + GROUP_STRENGTH * expected) / (counts + GROUP_STRENGTH)
        factors[OWN_SLOPES:] = factors[OWN_SLOPES:] if per_column else common
        factors[FIXED] = 1
        return factors


def next_wander(mean: Array, root: Array, wander: float) -> float:
    """Return the next variance of the walk, from the posterior of its steps under ``wander``."""
    variances, axes = np.linalg.eigh(root @ root.T)
    variances = variances.clip(1e-14, 1)
    # Along each axis the data alone give a precision and a shift, on which the evidence depends.
    gains = WANDERS[:, None] / wander * (1 / variances - 1)
    terms = WANDERS[:, None] / wander * (mean @ axes / variances) ** 2 / (1 + gains) - np.log1p(gains)
    log_masses = WANDER_LOG_PRIOR + terms.sum(axis=1) / 2
    return WANDER_MARGIN * float(np.exp(softmax(log_masses) @ np.log(WANDERS)))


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
