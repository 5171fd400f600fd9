"""Class labels as users hold them: text, numbers, booleans or categories."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from skbayes._utils.typing import Array

FEW_CLASSES = 50  # More classes than this are refused unless they have two rows each on average.


def holds_labels(y: Any) -> bool:
    """Return whether y is text or of a categorical type, which a number is not."""
    if str(getattr(y, "dtype", "")).lower().startswith(("categor", "enum")):
        return True
    values = np.asarray(y)
    return values.dtype.kind in "US" or (
        values.dtype.kind == "O" and any(isinstance(value, str) for value in values.flat)
    )


def _is_missing(label: Any) -> bool:
    is_itself = label == label  # False for NaN and NaT, and no boolean at all for pandas' NA
    return label is None or not (isinstance(is_itself, bool | np.bool_) and is_itself)


def label_vector(y: Any) -> Array:
    """Return the labels as a vector of one type, and refuse missing ones."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    # NumPy would turn a NaN or a number in a list of text into text.
    labels = column_or_1d(np.asarray(y, dtype=object if isinstance(y, list | tuple) else None), warn=True)
    if labels.dtype == object:
        if n_missing := sum(map(_is_missing, labels)):
            raise ValueError(f"y lacks the label of {n_missing} row(s) (None or NaN); drop those rows.")
        is_text = [isinstance(label, str) for label in labels]
        if any(is_text) and not all(is_text):
            raise ValueError("y mixes text and numbers; give all labels the same type.")
        if all(isinstance(label, Real | np.generic) for label in labels) and not any(is_text):
            labels = np.array(labels.tolist())
    elif labels.dtype.kind in "fMm" and not np.isfinite(labels).all():
        raise ValueError("y lacks the label of some rows (NaN, NaT or infinity); drop those rows.")
    return labels


def read_labels(y: Any) -> tuple[Array, Array]:
    """Return the sorted classes, and each row's position among them."""
    labels = label_vector(y)
    if labels.dtype.kind == "f" and not holds_labels(y):
        check_classification_targets(labels)
    try:
        classes, codes = np.unique(labels, return_inverse=True)
    except TypeError:  # Some labels, such as the members of an Enum, have no order but that of their text.
        _, firsts, codes = np.unique(list(map(repr, labels)), return_index=True, return_inverse=True)
        classes = labels[firsts]
    if len(classes) > max(len(labels) / 2, FEW_CLASSES):
        raise ValueError(
            f"y has {len(classes):,} different labels in {len(labels):,} rows, too many to be classes. If it "
            "holds measurements, pass them as numbers to a regressor."
        )
    return classes, codes
