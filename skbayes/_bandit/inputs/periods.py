"""The labels of periods, and their order in time."""

from __future__ import annotations

from datetime import datetime
from numbers import Real
from typing import Any

import numpy as np

from skbayes._bandit.inputs.values import is_collection
from skbayes._utils.tables.dates import times_as_seconds
from skbayes._utils.tables.frames import as_array
from skbayes._utils.tables.levels import label_of
from skbayes._utils.typing import Array

LEAST_PERIOD_PLAYS = 5  # A long log is refused if its periods have fewer plays than this on average.


def check_periods(period: Any, counts: Array) -> Array:
    """Return each row's label. A date is read as seconds, so that it is the same label in any container."""
    values = times_as_seconds(period if is_collection(period) else [period])
    # A list stays one of objects, or NumPy would turn its numbers and gaps into text.
    values = np.array(values, dtype=object) if isinstance(values, list | tuple) else as_array(values)
    if values.shape not in [(len(counts),), (len(counts), 1), (1,)] or is_collection(values.flat[0]):
        raise ValueError(
            f"period has shape {values.shape}; give one label, such as a date, or one for each of the "
            f"{len(counts)} rows of y. Join a label of several parts into one text, such as '2025-W10'."
        )
    items = values.ravel().tolist()
    labels = {item: _read_label(item) for item in dict.fromkeys(items)}
    if None in labels.values():
        raise ValueError("period has missing values; give each row a label, such as its date.")
    if len(labels) > 100 and counts.sum() < LEAST_PERIOD_PLAYS * len(labels):
        raise ValueError(
            f"period has {len(labels)} labels for {counts.sum():g} plays, too few to compare arms within "
            "one. Round times to the hour, the day or the week."
        )
    return np.broadcast_to(np.array([labels[item] for item in items], dtype=object), len(counts))


def in_order_of_time(periods: Array) -> tuple[list[Any], Array]:
    """Return the distinct labels, and each row's place among them.

    Numbers and dates go by their value, and other labels by their first appearance.
    """
    items = periods.tolist()
    labels = list(dict.fromkeys(items))
    if all(isinstance(label, Real) for label in labels):
        labels.sort()
    places = {label: place for place, label in enumerate(labels)}
    return labels, np.array([places[item] for item in items])


def _read_label(item: Any) -> Any:
    """Return the label of one period. An ISO date in text, as from a CSV file, is that date."""
    label = label_of(item)
    if not isinstance(label, str):
        return label
    try:
        return label_of(times_as_seconds([datetime.fromisoformat(label)])[0])
    except ValueError:
        return label
