"""Class labels as users hold them: text, numbers, booleans or categories."""

from collections import Counter
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from skbayes._utils.tables.frames import as_array, declared_levels, ordered_codes
from skbayes._utils.tables.levels import find_labels, label_of, respellings
from skbayes._utils.typing import Array

FEW_CLASSES = 50  # More classes than this are refused unless they have two rows each on average.


def holds_labels(y: Any) -> bool:
    """Return whether y is text or of a categorical type, which a number is not."""
    if declared_levels(y) is not None or str(getattr(y, "dtype", "")) == "category":
        return True
    values = np.asarray(y)
    return values.dtype.kind in "US" or (
        values.dtype.kind == "O" and any(isinstance(value, str) for value in values.flat)
    )


def label_vector(y: Any) -> Array:
    """Return the labels as a vector of one type, and refuse missing ones."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    # NumPy would turn a NaN or a number in a list of text into text.
    labels = column_or_1d(
        np.asarray(y, dtype=object) if isinstance(y, list | tuple) else as_array(y), warn=True
    )
    if labels.dtype.kind in "OU" and (n_missing := sum(label_of(label) is None for label in labels.tolist())):
        raise ValueError(f"y lacks the label of {n_missing} row(s) (None, NaN or blank); drop those rows.")
    if labels.dtype == object:
        is_text = [isinstance(label, str) for label in labels]
        if any(is_text) and not all(is_text):
            raise ValueError("y mixes text and numbers; give all labels the same type.")
        if all(isinstance(label, Real | np.generic) for label in labels) and not any(is_text):
            labels = np.array(labels.tolist())
    elif labels.dtype.kind in "fMm" and not np.isfinite(labels).all():
        raise ValueError("y lacks the label of some rows (NaN, NaT or infinity); drop those rows.")
    return labels


def one_spelling(labels: Array) -> Array:
    """Return the labels with each class in its commonest spelling, which predictions then share with y."""
    if labels.dtype.kind not in "OU" or not (merged := respellings(Counter(labels.tolist()))):
        return labels
    return np.array([merged.get(label, label) for label in labels.tolist()], dtype=labels.dtype)


def as_known(labels: list[Any], classes: list[Any]) -> list[Any]:
    """Return the labels, with the one class that a text respells in its place."""
    known = set(classes)
    strays = [label for label in dict.fromkeys(labels) if isinstance(label, str) and label not in known]
    texts = [each for each in classes if isinstance(each, str)]
    found = find_labels(list(map(label_of, strays)), list(map(label_of, texts)))
    meant = {label: texts[code] for label, code in zip(strays, found, strict=True) if code is not None}
    return [meant.get(label, label) for label in labels]


def keyed_by_known(mapping: Mapping[Any, Any], classes: list[Any]) -> dict[Any, Any]:
    """Return a mapping whose keys are the classes that they respell, unless such a class is a key already."""
    meant = as_known(list(mapping), classes)
    return {
        key if known in mapping else known: mapping[key] for key, known in zip(mapping, meant, strict=True)
    }


def read_labels(y: Any, lists_classes: bool = False) -> tuple[Array, Array]:
    """Return the sorted classes, and each row's position among them. In a list of classes, all differ."""
    labels = one_spelling(label_vector(y))
    if labels.dtype.kind == "f" and not holds_labels(y):
        check_classification_targets(labels)
    try:
        classes, codes = np.unique(labels, return_inverse=True)
    except TypeError:  # Some labels, such as the members of an Enum, have no order but that of their text.
        _, firsts, codes = np.unique(list(map(repr, labels)), return_index=True, return_inverse=True)
        classes = labels[firsts]
    if len(classes) > max(len(labels) / 2, FEW_CLASSES) and not lists_classes:
        raise ValueError(
            f"y has {len(classes):,} different labels in {len(labels):,} rows, too many to be classes. If it "
            "holds measurements, pass them as numbers to a regressor."
        )
    return classes, codes


def declared_ranks(y: Any, labels: Array, weights: Array) -> Array | None:
    """Return each class's place, if y orders three or more. ``labels`` are the rows' classes."""
    if (codes := ordered_codes(y)) is None or labels.max() < 2:
        return None
    # Several levels may spell one class, which then stands at the mean place of its rows.
    places = np.bincount(labels, weights * codes) / np.bincount(labels, weights)
    return np.argsort(np.argsort(places, kind="stable"))


def class_factors(class_weight: Any, classes: list[Any], totals: Array) -> Array:
    """Return the weight of each class that ``class_weight`` gives; ``totals`` count the classes' rows."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        return 1 / np.where(totals > 0, totals, 1)
    if not isinstance(class_weight, Mapping):
        raise ValueError(
            f"class_weight must be None, 'balanced' or a dict from label to weight; got {class_weight!r}."
        )
    class_weight = keyed_by_known(class_weight, classes)
    unknown = [label for label in class_weight if label not in classes]
    # A fold may lack a rare class, so an unknown label is an error only while some class has no weight.
    if unknown and any(label not in class_weight for label in classes):
        raise ValueError(f"class_weight names {unknown[:10]}, but the classes of y are {classes[:20]}.")
    factors = [class_weight.get(label, 1) for label in classes]
    if not all(isinstance(factor, Real) and 0 <= float(factor) < np.inf for factor in factors) or not any(
        factors
    ):
        raise ValueError(f"class_weight must hold finite numbers >= 0, not all 0; got {class_weight!r}.")
    return np.array(factors, dtype=float)
