"""Columns that are probably not what they seem: identifiers, and numbers or dates that were saved as text."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from skbayes._utils.tables.columns import Kind, Labels, Numbers, as_numbers
from skbayes._utils.typing import Array
from skbayes._utils.warn import warn_user

MIN_IDENTIFIER_ROWS = 20  # In fewer rows, the levels of a true category may all differ by chance.
MIN_DISTINCT_SHARE = 0.95  # In an identifier, distinct values number at least this share of the rows.
MIN_MATCHING_SHARE = 0.8  # A column counts as numbers, or as dates, if this share of its rows look like them.
# Numbers pass for a date's seconds between 1973 and about 5000. Others count in days, say, or nanoseconds.
MIN_DATE_SECONDS, MAX_DATE_SECONDS = 1e8, 1e11

IDENTIFIER_NAME = re.compile(r"(?i:(.*[\W_])?(id|uid|key)|id[\W_].*|row_?names?|unnamed: 0)|.*[a-z](Id|ID)")
FORMATTED_NUMBER = re.compile(r"[-+(]?[$€£¥]?\s?[-+]?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?\s?[%$€£¥)]?")
FORMATTED_DATE = re.compile(r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d{2,4})([T ]\d\d?:.*)?")
ZERO_PADDED = re.compile(r"0\d+")  # such as a postcode, which is a label


def screen(column: Numbers | Labels, name: Any) -> Numbers | Labels | None:
    """Warn if a column is suspect. Return it as it should be read, or None if it should be ignored."""
    if isinstance(column, Numbers):
        if column.kind == "number" and IDENTIFIER_NAME.fullmatch(str(name)):
            values = column.values
            if (values % 1 == 0).all() and _is_distinct(len(np.unique(values)), len(values)):
                _warn(name, "looks like an identifier, and is read as a number. Drop it.")
        return column

    rows_per_label = np.bincount(column.codes, minlength=len(column.labels))
    counts = {label: n for label, n in zip(column.labels, rows_per_label, strict=True) if label is not None}
    is_ignored = _is_distinct(len(counts), sum(counts.values()))
    fate = "is ignored" if is_ignored else "is read as a category"
    is_text = not column.is_declared and not any(ZERO_PADDED.fullmatch(str(label)) for label in counts)
    unreadable = [label for label in counts if not _is_number(label)]
    if is_text and not unreadable:
        _warn(name, "holds numbers saved as text, and is read as numbers. Cast it to float or to category.")
        return screen(Numbers(as_numbers(column), "number"), name)
    if is_text and _mostly_match(FORMATTED_DATE, counts):
        _warn(name, f"holds dates saved as text, such as {unreadable[0]!r}, and {fate}. Convert it to dates.")
    elif is_text and _mostly_match(FORMATTED_NUMBER, counts):
        _warn(
            name,
            f"holds numbers saved as text. As {unreadable[0]!r} is not a plain number, the column {fate}. "
            "Convert it to numbers, with NaN for what is missing.",
        )
    elif is_ignored:
        _warn(name, "looks like an identifier, as nearly every row has its own value, and is ignored.")
    return None if is_ignored else column


def screen_numbers(X: Array, names: list[Any]) -> None:
    """Warn of the suspect columns of a table of numbers."""
    for name, values in zip(names, X.T, strict=False):
        screen(Numbers(values, "number"), name)


def check_codes(name: Any, levels: tuple[Any, ...]) -> None:
    """Called when a column holds only unseen numbers. Warn if its levels in fit were text."""
    words = [level for level in levels if level is not None]
    if words and not any(map(_is_number, words)):
        _warn(name, f"held text such as {words[0]!r} in fit, but now holds numbers, which are unseen levels.")


def check_times(name: Any, kind: Kind, mean: float, column: Numbers) -> None:
    """Refuse dates in place of durations or the reverse. Warn if dates and numbers of another unit are mixed.

    ``kind`` and ``mean`` are those of the column in fit. A mean of 0 may be one that is not known.
    """
    if {kind, column.kind} == {"date", "duration"} and not np.isnan(column.values).all():
        raise ValueError(f"Column {name!r} of X held {kind}s in fit, but now holds {column.kind}s.")
    if {kind, column.kind} != {"date", "number"} or np.isnan(column.values).all():
        return
    size = np.nanmax(abs(column.values))
    if kind == "date" and (size > MAX_DATE_SECONDS or size < MIN_DATE_SECONDS < abs(mean)):
        _warn(name, "held dates in fit. Its numbers are read as seconds since 1970; convert them to dates.")
    if kind == "number" and mean and not MIN_DATE_SECONDS < abs(mean) < MAX_DATE_SECONDS:
        _warn(name, f"held numbers around {mean:.4g} in fit. Its dates are read as seconds since 1970.")


def _is_distinct(n_values: int, n_rows: int) -> bool:
    return n_rows >= MIN_IDENTIFIER_ROWS and n_values >= MIN_DISTINCT_SHARE * n_rows


def _is_number(label: Any) -> bool:
    try:
        return not np.isinf(float(label)) and "_" not in str(label)  # Python reads "1_2" as 12.
    except (TypeError, ValueError):
        return False


def _mostly_match(pattern: re.Pattern[str], counts: dict[Any, int]) -> bool:
    matching = sum(count for label, count in counts.items() if pattern.fullmatch(str(label)))
    return matching >= MIN_MATCHING_SHARE * sum(counts.values())


def _warn(name: Any, problem: str) -> None:
    warn_user(f"Column {name!r} of X {problem}")
