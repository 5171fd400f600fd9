"""Tell whether a column of text holds numbers or times, and read it, with its placeholders as gaps."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from skbayes._utils.tables.columns import Kind, Labels
from skbayes._utils.tables.date_text import (
    are_days_without_years,
    is_date,
    parse_duration,
    read_date_text,
    read_duration_text,
)
from skbayes._utils.tables.dates import is_time, times_as_seconds
from skbayes._utils.tables.levels import TRUTH_WORDS
from skbayes._utils.tables.notation import MixedUnits, Notation, Span, Unclear
from skbayes._utils.tables.number_text import is_money, parse_number, read_number_text
from skbayes._utils.typing import Array

MAX_CELL_LENGTH = 64  # Longer text is no number and no date.
SAMPLE_CELLS = 200  # These many distinct cells show which kind a column could be.
MIN_READ_SHARE = 0.75  # Numbers or times make up at least this share of a column's distinct values,
MAX_STRAY_SHARE = 0.02  # and texts that would be lumped together as gaps at most this share of its rows.
# A category loses little against numbers if it has so many rows for each value, or a few values that repeat.
MIN_ROWS_PER_LEVEL, FEW_LEVELS = 5, 20
MAX_KNOWN_GAPS = 100

PLACEHOLDER = re.compile(
    r"[-?.:*_/#… \u2010-\u2015\u2212]+|x|nr|#[^\d\s].*[!?]|#n/?[a-z]|#div/0|(?-i:#[A-Z_]{4,})|err:\d+|\\n"
    r"|0+([-/.])0+\1(0+)( [0:]+)?"
    r"|[(<\[]?(n\.?/? ?[adk]\.?|k\.? ?a\.?|t\.?b\.?[acd]\.?|-?nan|nat|nil|null|none|void|unk|unknown"
    r"|unavailable|undefined|missing|blank|empty|pending|error|no (data|value|answer)|not [a-z]+)[)>\]]? ?%?",
    re.IGNORECASE,
)
SECONDS = {"second": 1, "sec": 1, "minute": 60, "min": 60, "hour": 3600, "day": 86400, "week": 604800}
MAX_NAMED_LEVELS = 8  # So few values that repeat are names, if they look like these: 4G, 2 rooms, 1:10.
NAME_WITH_NUMBER = re.compile(r"\d+( ?[A-Z]+| ?[^\W\d_]{4,}|[^\W\d_gmhslt]|:\d\d)")
SCHOOL_YEAR = re.compile(r"\d\d(\d\d)[-/](\d\d)")
LETTERS_AND_DIGITS = re.compile(r"[^\W_]+")
PADDED, TOO_LONG = re.compile(r"0\d+"), re.compile(r"\d{17,}")  # A float would lose an account's digits.
# Every kind of minus sign, space and apostrophe, and the full-width marks.
PLAIN_MARKS = str.maketrans(
    dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212\ufe63\uff0d", "-")
    | dict.fromkeys("\t\u00a0\u2007\u2009\u202f\u3000", " ")
    | {"\u2019": "'", "\uff05": "%", "\uff0c": ",", "\uff0e": ".", "\uffe5": "¥"}
)

Reader = Callable[[Sequence[str], Notation, Span], tuple[Array, Notation]]


def _read_truth_text(texts: Sequence[str], notation: Notation, span: Span) -> tuple[Array, Notation]:
    return read_number_text([str(TRUTH_WORDS.get(text.lower(), text)) for text in texts], notation, span)


READERS: dict[Kind, Reader] = {
    "number": read_number_text,
    "boolean": _read_truth_text,
    "date": read_date_text,
    "duration": read_duration_text,
}
SHAPES: dict[Kind, Callable[[str], Any]] = {
    "date": is_date,
    "duration": lambda text: parse_duration(text) is not None and not parse_number(text),
    "number": parse_number,
    "boolean": lambda text: text.lower() in ("true", "false"),
}


def is_placeholder(label: Any) -> bool:
    """Return whether a label is one of the usual ways to write that a value is missing."""
    return isinstance(label, str) and len(label) <= MAX_CELL_LENGTH and bool(PLACEHOLDER.fullmatch(label))


def _plain(label: Any) -> str:
    """Return the text of a label with plain marks and single spaces, or "?" if it is too long to read."""
    text = str(label)
    if len(text) > MAX_CELL_LENGTH:
        return "?"
    return " ".join((text if text.isascii() else text.translate(PLAIN_MARKS)).split())


def read_cells(labels: list[Any], kind: Kind, notation: Notation, span: Span) -> tuple[Array, Notation]:
    """Return each label's value or NaN. Real numbers and times among the text stand for themselves."""
    values, is_text = (
        np.full(len(labels), np.nan),
        np.array([isinstance(label, str) for label in labels], bool),
    )
    for place in np.flatnonzero(~is_text):
        label, wants_time = labels[place], kind in ("date", "duration")
        if is_time(type(label)):
            values[place] = times_as_seconds([label])[0] if wants_time else np.nan
        elif isinstance(label, Real | Decimal) and not wants_time:
            values[place] = label
    texts = [_plain(label) for label in labels if isinstance(label, str)]
    values[is_text], notation = READERS[kind](texts, notation, span)
    if notation.unit == "day":  # pandas writes a duration as "3 days", unless some have hours too.
        seconds = read_duration_text(texts, Notation(), None)[0]
        values[is_text] = np.where(np.isnan(values[is_text]), seconds / SECONDS["day"], values[is_text])
    return values, notation


def _are_labels(kind: Kind, counts: Counter[Any]) -> bool:
    """Return whether texts that look like numbers or times are codes or names."""
    texts = [str(label) for label in counts if not is_placeholder(label)]
    if len(texts) <= min(MAX_NAMED_LEVELS, counts.total() / 2):
        is_named = [NAME_WITH_NUMBER.fullmatch(text) and not is_money(text) for text in texts]
        if 2 * sum(map(bool, is_named)) > len(texts):
            return True
    if kind == "date":
        years = map(SCHOOL_YEAR.fullmatch, texts)
        return all(y and (int(y[1]) + 1) % 100 == int(y[2]) for y in years) or are_days_without_years(texts)
    if kind != "number":
        return False
    # Postcodes keep their zeros, and have one width. One "05" among amounts is a slip.
    n_padded = sum(map(bool, map(PADDED.fullmatch, texts)))
    is_padded = n_padded > MAX_STRAY_SHARE * len(texts) or (n_padded and len(set(map(len, texts))) == 1)
    are_classes = all(text[-1] == "-" and text[:-1].isdigit() for text in texts)  # such as "50-" and "60-"
    return bool(is_padded or are_classes or any(map(TOO_LONG.fullmatch, texts)))


def could_change_kind(counts: Counter[Any]) -> bool:
    """Return whether further rows could yet make numbers of these labels, or a category of these numbers."""
    if len(counts) > FEW_LEVELS:
        return False
    texts = [_plain(label) for label in counts if not is_placeholder(label)]
    return len(texts) < 2 or any(fits(text) for text in texts for fits in SHAPES.values())


def settle_text(column: Labels, counts: Counter[Any]) -> tuple[Kind, Array, Notation] | None:
    """Return the kind of a column, its values and their notation; None if it is a category.

    ``counts`` holds the rows of each label. Raise ``Unclear`` if its numbers or times cannot be read.
    """
    sample = list(counts)[:: -(-len(counts) // SAMPLE_CELLS) or 1]
    sample = [_plain(label) for label in sample if not is_placeholder(label)]
    kind = next(
        (k for k, fits in SHAPES.items() if 2 * sum(map(bool, map(fits, sample))) > len(sample)), None
    )
    if kind is None or _are_labels(kind, counts):
        return None
    has_few_levels = kind == "number" and len(counts) <= min(FEW_LEVELS, counts.total() / 2)
    could_be_levels = has_few_levels or (
        kind == "number" and counts.total() >= MIN_ROWS_PER_LEVEL * len(counts)
    )
    try:
        values, notation = read_cells(column.labels, kind, Notation(), None)
    except MixedUnits:
        if could_be_levels:
            return None
        raise
    is_read = dict(zip(column.labels, ~np.isnan(values), strict=True))
    gaps = sorted((label for label in counts if not is_read[label]), key=lambda g: (-counts[g], str(g)))
    others, n_read = [label for label in gaps if not is_placeholder(label)], len(counts) - len(gaps)
    if not n_read or n_read < MIN_READ_SHARE * (n_read + len(others)):
        return None
    # Among many values, one other text such as "90+" has its own effect, through the mark of the gaps.
    lumped = others if has_few_levels else others[1:]
    if kind == "number" and sum(counts[label] for label in lumped) > MAX_STRAY_SHARE * counts.total():
        odd = [str(label) for label in others if any(map(str.isdigit, str(label)))]
        if could_be_levels or (odd and all(map(LETTERS_AND_DIGITS.fullmatch, odd))):
            return None
        if odd:
            raise Unclear(
                f"holds numbers, but also text such as {odd[0]!r}. Convert it to numbers, with None for what "
                "is missing, or cast it to a category."
            )
    example = min((str(label) for label in counts if is_read[label]), key=lambda text: (-len(text), text))
    notation = notation._replace(example=example, gaps=tuple(map(str, gaps[:MAX_KNOWN_GAPS])))
    return kind, values[column.codes], notation


def read_text(
    column: Labels, kind: Kind, notation: Notation, span: Span
) -> tuple[Array, Notation, list[Any]]:
    """Return the values of new rows, the notation with what they add, and the new texts taken for gaps.

    Those are the ones that no list of placeholders has. Raise ``Unclear`` if they are more than a few.
    """
    values, notation = read_cells(column.labels, kind, notation, span)
    unread = [label for label, is_gap in zip(column.labels, np.isnan(values), strict=True) if is_gap]
    others = [u for u in unread if u is not None and not is_placeholder(u) and str(u) not in notation.gaps]
    n_read = np.count_nonzero(~np.isnan(values[column.codes]))
    if others and n_read < MIN_READ_SHARE * (n_read + sum(map(column.counts().__getitem__, set(others)))):
        raise Unclear(
            f"held {kind}s in fit, but now holds text such as {others[0]!r}. Convert it to {kind}s, "
            "with None or NaN for what is missing."
        )
    return values[column.codes], notation, others
