"""Plain numbers: positive parameters, and columns with one value for each row."""

from __future__ import annotations

import math
from numbers import Real
from typing import Any

import numpy as np

from skbayes._utils.tables.dates import refuse_times
from skbayes._utils.typing import Array

ONE = np.ones(1)  # Repeating this takes a third of the time of np.ones.


def count_rows(X: Any) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


def check_length(X: Any, n_rows: int) -> Any:
    if X is not None and count_rows(X) != n_rows:
        raise ValueError(f"X and y have inconsistent numbers of samples: {count_rows(X)} and {n_rows}.")
    return X


def check_positive_number(value: Any, name: str, alternative: str = "") -> float:
    if not isinstance(value, Real) or isinstance(value, np.timedelta64) or not 0 < float(value) < math.inf:
        raise ValueError(f"{name} must be {alternative}a positive number; got {value!r}.")
    return float(value)


def _as_column(values: Any, name: str, n_rows: int) -> Array:
    if type(values) is not np.ndarray or values.dtype.kind not in "biuf":
        refuse_times(values, name)
    try:
        numbers = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers, with none missing: {error}") from error
    if numbers.shape not in ((n_rows,), (n_rows, 1)) and (numbers.ndim or n_rows > 1):
        raise ValueError(
            f"{name} has shape {numbers.shape}; give one value for each of the {n_rows} rows of y."
        )
    return numbers.reshape(n_rows)


def zero_if_unplayed(reward: Any, counts: Array) -> Array:
    """Replace the NaN that a report gives as the rate of an arm without visitors."""
    rewards = _as_column(reward, "reward", len(counts))
    return np.where(np.isnan(rewards) & (counts == 0), 0.0, rewards)


def check_numbers(values: Any, name: str, n_rows: int, repeat: bool = False) -> tuple[Array, float, float]:
    """Return one float per row, with the least and the greatest. ``repeat`` lets one serve all rows."""
    if repeat and np.isscalar(values):
        values = np.full(n_rows, values)
    numbers = _as_column(values, name, n_rows)
    # On a few rows this is several times quicker than min and max, and it finds a NaN too.
    low, high = numbers.item(numbers.argmin()), numbers.item(numbers.argmax())
    if not -1e60 < low <= high < 1e60:
        raise ValueError(
            f"{name} contains NaN, infinity or a value beyond 1e60; leave out rows that are not known yet."
        )
    return numbers, low, high


def check_counts(sample_weight: Any, n_rows: int) -> Array:
    """Return how many plays each row stands for, in an array of our own."""
    if sample_weight is None:
        return ONE.repeat(n_rows)
    counts, low, _ = check_numbers(sample_weight, "sample_weight", n_rows, repeat=True)
    if low < 0:
        raise ValueError("sample_weight has negative values; it counts rows, so use 0 to drop one.")
    return counts.copy()


def check_propensities(propensity: Any, n_rows: int) -> Array:
    propensities, low, high = check_numbers(propensity, "propensity", n_rows, repeat=True)
    if low <= 0 or high > 1:
        raise ValueError("propensity must lie in (0, 1]: it is the probability that the logged arm had.")
    return propensities
