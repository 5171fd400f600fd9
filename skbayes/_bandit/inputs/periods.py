"""The labels of periods, and their order in time."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from skbayes._utils.tables.date_text import read_date_text
from skbayes._utils.tables.dates import times_as_seconds
from skbayes._utils.tables.frames import as_array
from skbayes._utils.tables.levels import fold, label_of
from skbayes._utils.tables.notation import Notation, Unclear
from skbayes._utils.typing import Array
from skbayes._utils.validation import is_collection

LEAST_PERIOD_PLAYS = 5  # A long log is refused if its periods have fewer plays than this on average.
COLUMN_NAMES = {"date", "datetime", "hour", "month", "period", "time", "timestamp", "week"}


class Calendar(NamedTuple):
    """The periods so far. Each has its position here as its number."""

    labels: tuple[Any, ...] = ()
    plays: Array = np.zeros(0)

    def with_plays(self, periods: Array, counts: Array, needs_order: bool) -> tuple[Calendar, Array]:
        """Return the calendar with these rows, and the number of each one's period."""
        items, numbers = periods.tolist(), {label: number for number, label in enumerate(self.labels)}
        new = [label for label in dict.fromkeys(items) if label not in numbers]
        if len(new) > 1:
            order = in_order_of_time((*self.labels, *new))
            if order is not None:
                new = [new[number - len(numbers)] for number in order if number >= len(numbers)]
            elif needs_order:
                raise ValueError(
                    f"half_life needs the order of the periods, which {new[0]!r} and {new[1]!r} leave open. "
                    "Pass period as dates or numbers, or one new period in each call."
                )
        numbers |= {label: len(self.labels) + place for place, label in enumerate(new)}
        codes = np.array([numbers[item] for item in items])
        plays = np.bincount(codes, counts, len(numbers))
        plays[: len(self.plays)] += self.plays
        return Calendar(tuple(numbers), plays), codes


def check_periods(period: Any, counts: Array) -> Array:
    """Return each row's label. A date is read as seconds, so that it is the same label in any container."""
    if isinstance(period, str) and fold(period) in COLUMN_NAMES:
        raise ValueError(
            f"period is {period!r}, the name of a column; pass the column, as report[{period!r}]."
        )
    values = times_as_seconds(period if is_collection(period) else [period])
    # A list stays one of objects, or NumPy would turn its numbers and gaps into text.
    values = np.array(values, dtype=object) if isinstance(values, list | tuple) else as_array(values)
    if values.shape not in [(len(counts),), (len(counts), 1), (1,)] or is_collection(values.flat[0]):
        raise ValueError(
            f"period has shape {values.shape}; give one label, such as a date, or one for each of the "
            f"{len(counts)} rows of y. Join a label of several parts into one text, such as '2025-W10'."
        )
    items = values.ravel().tolist()
    labels = {item: read_label(item) for item in dict.fromkeys(items)}
    if None in labels.values():
        raise ValueError("period has missing values; give each row a label, such as its date.")
    if len(labels) > 100 and counts.sum() < LEAST_PERIOD_PLAYS * len(labels):
        raise ValueError(
            f"period has {len(labels)} labels for {counts.sum():g} plays, too few to compare arms within "
            "one. Round times to the hour, the day or the week."
        )
    return np.broadcast_to(np.array([labels[item] for item in items], dtype=object), len(counts))


@lru_cache(maxsize=1)
def in_order_of_time(labels: tuple[Any, ...]) -> list[int] | None:
    """Return the positions of the labels from the earliest to the latest, or None if they show no order."""
    times = np.array([label if isinstance(label, Real) else np.nan for label in labels], dtype=float)
    texts = [str(label) for label in labels if not isinstance(label, Real)]
    with suppress(Unclear):
        if texts:
            times[np.isnan(times)] = read_date_text(texts, Notation(), None)[0]
        if not np.isnan(times).any():
            return times.argsort(kind="stable").tolist()
    # Labels such as "week 9" and "2025-W10" differ in one number, or in several that start with the year.
    numbers = [re.findall(r"\d+", str(label)) for label in labels]
    is_one_form = len({re.sub(r"\d+", "0", str(label)) for label in labels}) == 1
    if not is_one_form or not all(len(each) == 1 or (each and len(each[0]) == 4) for each in numbers):
        return None
    return sorted(range(len(labels)), key=lambda place: list(map(float, numbers[place])))


def read_label(item: Any) -> Any:
    """Return the label of one period. An ISO date or a number in text, as from a CSV file, is that value."""
    label = label_of(item)
    if not isinstance(label, str):
        return label
    with suppress(ValueError):
        return label_of(times_as_seconds([datetime.fromisoformat(label)])[0])
    return label_of(float(label)) if label.isdecimal() and len(label) < 16 else fold(label)
