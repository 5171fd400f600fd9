"""The value of a policy, from rows that another policy logged."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from skbayes._gaussian.student import student_half_width
from skbayes._utils.typing import Array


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
    row_variance: Array,
    propensities: Array,
    counts: Array,
    coverage: float,
) -> PolicyValue:
    """Return the model's value of the policy, corrected by its importance-weighted residuals.

    This is the self-normalised doubly robust estimate (Dudik, Langford and Li, 2011). The weights sum to
    one, so that the offset of the rewards does not matter. ``policy`` and ``predicted`` are (n, K) or
    (1, K). ``row_variance`` is the variance among the plays that one row averages.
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
    # The jackknife measures how far the estimate moves when each row is left out. Plain residuals would
    # understate the error, because a heavy row pulls the estimate towards itself.
    leverages = shares / np.maximum(1 - shares, 1e-12)
    moves = (direct - model_value) / counts.sum() + leverages * (residuals - correction)
    variance = counts @ (moves**2 + leverages**2 * row_variance) if effective_rows > 1 + 1e-9 else np.inf
    value = float(model_value + correction)
    # Satterthwaite's degrees of freedom are few when a few heavy rows make up most of the variance.
    dof = (counts @ shares**2) ** 2 / (counts @ shares**4) - 1
    half_width = float(student_half_width(np.asarray(variance), dof, coverage))
    return PolicyValue(
        value, float(np.sqrt(variance)), value - half_width, value + half_width, float(effective_rows)
    )
