"""Heavy tails: Student's t for ordinary errors, and Cauchy's law for the rare gross mistake.

Cauchy's tails are heavier than any other's, so a target far enough out, such as one with a misplaced decimal
point, is always a mistake. Errors are standardised here.
"""

import numpy as np
from scipy.special import betaln

from skbayes._utils.typing import Array

MISTAKE_SHARE = 1e-3  # the prior probability that a row is a mistake
LOG_SIZE_RANGE = 10.0  # of the logarithm of a mistake's size
MAX_ERROR = 1e150  # larger errors are cut, so that their squares are finite


def mistaken_log_density(errors: Array) -> Array:
    """Return the joint log density of being a mistake and of these errors."""
    return np.log(MISTAKE_SHARE / np.pi) - np.log1p(np.minimum(abs(errors), MAX_ERROR) ** 2)


def mistyped_log_density(y: Array) -> Array:
    """Return the joint log density of being a mistake and of these targets, whatever their model.

    The size of a mistake is spread evenly in its logarithm, towards 0 as well as away from the others.
    """
    sizes = abs(y - np.median(y)) + (np.ptp(np.quantile(y, [0.25, 0.75])) or y.std())
    return np.log(MISTAKE_SHARE / LOG_SIZE_RANGE / np.where(y.min() > 0, np.minimum(sizes, y), sizes))


def ordinary_log_density(errors: Array, dof: float) -> Array:
    """Return the log density of Student's t with a variance of 1."""
    squares = np.minimum(abs(errors), MAX_ERROR) ** 2
    if np.isinf(dof):
        return -(squares + np.log(2 * np.pi)) / 2
    return -betaln(dof / 2, 0.5) - np.log(dof - 2) / 2 - (dof + 1) / 2 * np.log1p(squares / (dof - 2))


def are_mistakes(errors: Array, dof: float, share: float = MISTAKE_SHARE) -> Array:
    """Return which errors are more likely gross mistakes than not, if this share of all rows are."""
    odds = np.exp(np.minimum(mistaken_log_density(errors) - ordinary_log_density(errors, dof), 100))
    return odds * share > MISTAKE_SHARE
