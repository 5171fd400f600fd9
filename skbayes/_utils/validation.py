"""Checks of the input that several estimators take: rows, targets, weights and coverages."""

import warnings
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import check_array, check_scalar
from sklearn.utils.validation import validate_data

from skbayes._utils.tables.dates import refuse_times, times_as_seconds
from skbayes._utils.typing import Array


def validate_rows(estimator: Any, X: Any, reset: bool, **options: Any) -> Any:
    """Validate X as ``validate_data`` does, with dates and durations read as seconds."""
    numbers = times_as_seconds(X)
    try:
        if numbers is X:
            return validate_data(estimator, X, reset=reset, **options)
        validate_data(estimator, X, reset=reset, skip_check_array=True)
        return check_array(numbers, input_name="X", estimator=estimator, **options)
    except ValueError as error:
        if "could not convert string" not in str(error):
            raise
        raise ValueError(f"X holds text ({error}). Put a OneHotEncoder for those columns in front.") from None


def column_names(table: Any) -> list[Any]:
    """Return the names of a pandas, polars or Arrow table's columns, and none for anything else."""
    return list(getattr(table, "columns" if hasattr(table, "dtypes") else "column_names", ()))


def read_targets(y: Any) -> Array:
    """Return finite float targets, (n,) or (n, k)."""
    refuse_times(y, "y")
    return check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")


def check_row_values(values: Any, name: str, n_rows: int) -> Array:
    """Return one finite float per row; ``None`` gives ones and a number is repeated."""
    if values is None:
        return np.ones(n_rows)
    if np.isscalar(values):
        values = np.full(n_rows, values)
    refuse_times(values, name)
    values = check_array(values, ensure_2d=False, dtype=np.float64, input_name=name)
    if values.shape != (n_rows,):
        raise ValueError(f"{name} has shape {values.shape}; give one value per row, shape ({n_rows},).")
    return values


def check_row_weights(sample_weight: Any, noise_scale: Any, n_rows: int) -> tuple[Array, Array]:
    """Return how many times each row counts, and the relative standard deviation of its noise."""
    counts = check_row_values(sample_weight, "sample_weight", n_rows)
    if (counts < 0).any():
        raise ValueError("sample_weight has negative values; it counts rows, so use 0 to drop one.")
    scales = check_row_values(noise_scale, "noise_scale", n_rows)
    if (scales <= 0).any():
        raise ValueError("noise_scale must be positive; give an exact row a small value such as 1e-3.")
    if scales.min() < 1e-100 or scales.max() > 1e100:
        raise ValueError("noise_scale must lie between 1e-100 and 1e100, or its square would overflow.")
    return counts, scales


def check_total_weight(total: float, n_rows: int) -> None:
    """Refuse weights that drop every row, and warn about weights that look normalised."""
    if total == 0:
        raise ValueError("sample_weight is zero for every row; at least one weight must be non-zero.")
    if total < min(2, n_rows):
        warnings.warn(
            f"sample_weight sums to {total:.3g}, and it counts rows: the model sees less than two. "
            "Rescale it to sum to the number of rows, or pass measurement errors as noise_scale.",
            UserWarning,
            stacklevel=3,
        )


def check_coverage(coverage: float) -> float:
    """Return the upper quantile of a central interval that holds ``coverage``."""
    check_scalar(coverage, "coverage", Real, min_val=0, max_val=1, include_boundaries="neither")
    if np.isnan(coverage):
        raise ValueError("coverage is NaN; give a share between 0 and 1, such as 0.95.")
    return (1 + coverage) / 2


def check_positive(values: Any, name: str, size: int, items: str) -> Array:
    """Return one positive, finite float for each of ``size`` items; a number is repeated."""
    message = f"{name} must be a positive number, or one for each of the {size} {items}; got {values!r}."
    try:
        numbers = np.broadcast_to(np.asarray(values, dtype=float), size).copy()
    except (TypeError, ValueError) as error:
        raise ValueError(message) from error
    if not (np.isfinite(numbers) & (numbers > 0)).all():
        raise ValueError(message)
    return numbers
