"""Checks that the squares of the data fit in float64. A column too small would pass for a constant."""

from typing import Any

import numpy as np

from skbayes._linear.problem import TooFewRows
from skbayes._utils.blocks import blocks, dense
from skbayes._utils.typing import Array

LEAST_X, LEAST_Y = 1e-130, 1e-94  # the smallest sizes of a column of X, and of y, that a fit accepts
MAX_SLOPE = 1e145  # the largest ratio of the units of y and X; its square is a coefficient's variance


def check_targets(Y: Array, mean: Array, std: Array) -> None:
    """Refuse targets that floating point cannot hold, given their latest rows and their moments."""
    if _lost_columns(Y, mean, std, LEAST_Y):
        raise ValueError(f"y is under {LEAST_Y:.0e} in size and would be lost; rescale it.")


def check_columns(X: Any, x_mean: Array, x_std: Array, y_std: Array, standardize: bool) -> None:
    """Refuse such columns, and those whose coefficients it could not hold."""
    # Unless it is standardised, a tiny column beside larger ones has no effect and needs no digits.
    if (standardize or x_std.max() < LEAST_X) and (lost := _lost_columns(X, x_mean, x_std, LEAST_X)):
        # Later rows may be larger, as in the tail of a Gaussian feature, so partial_fit keeps these rows.
        raise TooFewRows(
            f"The columns {lost[:10]} of X are under {LEAST_X:.0e} in size and would be lost; rescale them."
        )
    sizes = x_std if standardize else x_std.max(keepdims=True)
    log_slopes = np.log(y_std[y_std > 0]) - np.log(sizes[sizes > 0])[:, None]
    if (abs(log_slopes) > np.log(MAX_SLOPE)).any():
        raise ValueError(f"The units of X and y differ by a factor of over {MAX_SLOPE:.0e}; rescale them.")


def _lost_columns(values: Any, mean: Array, std: Array, least: float) -> list[int]:
    """Return the columns that are not zero, but under ``least``. Their ``std`` may have underflowed."""
    suspects = np.flatnonzero((std < least) & (abs(mean) < least))
    sizes = abs(mean[suspects])
    if values.dtype == np.float64:  # no other type holds such numbers
        for some in blocks(len(suspects), 1 if hasattr(values, "nnz") else len(values)):
            sizes[some] += dense(abs(values[:, suspects[some]]).max(axis=0)).ravel()
    return suspects[(sizes > 0) & (sizes < least)].tolist()
