"""The value of a policy, from rows that another policy logged."""

from typing import NamedTuple

import numpy as np

from skbayes._regressor import student_half_width
from skbayes._typing import Array


class PolicyValue(NamedTuple):
    """The expected reward per decision, with its confidence interval."""

    value: float
    std_error: float
    lower: float
    upper: float
    effective_rows: float


def doubly_robust(
    policy: Array,
    predicted: Array,
    arms: Array,
    rewards: Array,
    hidden_variance: Array,
    propensities: Array,
    counts: Array,
    coverage: float,
) -> PolicyValue:
    """Return the model's value of the policy, corrected by its importance-weighted residuals.

    ``policy`` and ``predicted`` are (n, K) or (1, K). The weights are normalised to sum to one, so
    that the offset of the rewards does not matter. ``hidden_variance`` is that of the plays
    which a row averages.
    """
    rows = np.arange(len(arms)) % len(policy)
    direct = (policy * predicted).sum(axis=1)[rows]
    ratios, residuals = policy[rows, arms] / propensities, rewards - predicted[rows, arms]
    total = counts @ ratios
    if not total > 0:
        raise ValueError(
            "No logged row played an arm that this policy would choose, so its value is unknown."
        )
    shares = ratios / total
    model_value, correction = counts @ direct / counts.sum(), counts @ (shares * residuals)
    effective_rows = 1 / (counts @ shares**2)
    # The jackknife: how far the estimate moves without each row, which a heavy row's own pull would hide.
    pulls = shares / np.maximum(1 - shares, 1e-12)
    moves = (direct - model_value) / counts.sum() + pulls * (residuals - correction)
    variance = counts @ (moves**2 + pulls**2 * hidden_variance) if effective_rows > 1 + 1e-9 else np.inf
    value = float(model_value + correction)
    # Satterthwaite: the variance rests on the rows of large squared share, which are fewer still.
    dof = (counts @ shares**2) ** 2 / (counts @ shares**4) - 1
    half_width = float(student_half_width(np.asarray(variance), dof, coverage))
    return PolicyValue(
        value, float(np.sqrt(variance)), value - half_width, value + half_width, float(effective_rows)
    )
