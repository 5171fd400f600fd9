"""Checks of the input that several estimators take: rows, targets, weights and coverages."""

from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array, check_scalar
from sklearn.utils.validation import validate_data

from skbayes._utils.tables.dates import refuse_times, times_as_seconds
from skbayes._utils.tables.frames import is_table
from skbayes._utils.tables.header import check_header
from skbayes._utils.tables.levels import label_of
from skbayes._utils.typing import Array

FEW_ROWS = 5  # Weights that add up to no more than this were not meant as counts,
MAX_SHARE = 0.25  # if they are no larger than this on average or add up to at most 1.


def validate_rows(estimator: Any, X: Any, reset: bool, **options: Any) -> Any:
    """Validate X as ``validate_data`` does, with dates and durations read as seconds."""
    numbers = times_as_seconds(X)
    try:
        if numbers is X and not is_table(X):
            return validate_data(estimator, X, reset=reset, **options)
        check_header(estimator, X, reset)
        return check_array(numbers, input_name="X", estimator=estimator, **options)
    except ValueError as error:
        if "could not convert string" not in str(error):
            raise
        raise ValueError(f"X holds text ({error}). Put a TableEncoder in front, in a pipeline.") from None


def read_targets(y: Any) -> Array:
    """Return finite float targets, (n,) or (n, k)."""
    refuse_times(y, "y")
    refuse_text_and_gaps(y)
    return check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")


def refuse_text_and_gaps(y: Any) -> None:
    """Refuse the targets of a regression if some are missing, or are text that spells no plain number."""
    if y is None or sparse.issparse(y):
        return
    values = np.asarray(y)
    if values.dtype.kind in "OUS":
        labels = [label_of(value) if np.ndim(value) == 0 else value for value in values.ravel().tolist()]
        for text in (label for label in labels if isinstance(label, str) and not _is_float(label)):
            raise ValueError(
                f"y holds text such as {text!r}, but a regressor needs numbers. Convert y to plain numbers "
                "and drop the rows that have none; if it holds classes, use FeatureGPClassifier."
            )
        n_missing = sum(label is None for label in labels)
    else:
        n_missing = int(np.count_nonzero(values != values))
    if n_missing:
        raise ValueError(
            f"Input y contains NaN: {n_missing:,} of its values are missing. Drop those rows from X and y; "
            "a file's empty rows are a common cause."
        )


def _is_float(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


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


def check_total_weight(counts: Array) -> None:
    """Refuse the weights of a fit if they drop every row, or are shares."""
    if not counts.any():
        raise ValueError("sample_weight is zero for every row; at least one weight must be non-zero.")
    refuse_shares_as_counts(counts)


def refuse_shares_as_counts(counts: Array, earlier_total: float = 0.0) -> None:
    """Refuse weights under which many rows would count as hardly any, and teach the model nothing."""
    total, n_rows = earlier_total + counts.sum(), np.count_nonzero(counts)
    if n_rows > 1 and total <= np.clip(MAX_SHARE * n_rows, 1, FEW_ROWS) * (1 + 1e-9):
        raise ValueError(
            f"sample_weight sums to {total:.3g} over {n_rows:,} rows, but it counts rows, so the model would "
            "see next to none. Divide it by its mean, or pass measurement errors as noise_scale."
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


def read_censored(censored: Any, Y: Array) -> Array | None:
    """Return which of the targets Y, (n, k), are censored. One flag for a row serves all its outputs."""
    if censored is None:
        return None
    flags = np.asarray(censored)
    if flags.shape not in (Y.shape, Y.shape[:1], (len(Y), 1)):
        raise ValueError(
            f"censored has the shape {flags.shape}; give one flag for each of the {len(Y)} rows."
        )
    words = np.char.lower(np.char.strip(flags.astype(str)))
    if len(strays := flags[~np.isin(words, ["true", "1", "1.0", "false", "0", "0.0"])]):
        raise ValueError(
            f"censored must hold True or False (or 1 or 0), with True where the target is only known to "
            f"exceed y; got {strays.tolist()[0]!r}."
        )
    return np.broadcast_to(np.isin(words, ["true", "1", "1.0"]).reshape(len(Y), -1), Y.shape)


def is_collection(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)
