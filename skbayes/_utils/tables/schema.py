"""What one of the user's columns means: settled in fit, held to in new rows, and revised in a stream."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from skbayes._utils.tables.columns import Kind, Labels, Numbers, as_labels, factorize, read_column
from skbayes._utils.tables.date_text import refuse_after_guess
from skbayes._utils.tables.frames import objects
from skbayes._utils.tables.identifiers import (
    MIN_IDENTIFIER_ROWS,
    are_distinct_integers,
    is_distinct,
    is_saved_index,
    may_name_identifier,
)
from skbayes._utils.tables.levels import find_labels, label_key, respellings, spelled_value
from skbayes._utils.tables.notation import Notation, Span, Unclear
from skbayes._utils.tables.number_text import refuse_shares
from skbayes._utils.tables.text import is_placeholder, read_text, settle_text
from skbayes._utils.typing import Array
from skbayes._utils.warn import warn_user

UNSEEN_GAP = -1  # the code of a gap in a category that had none; unseen levels count down from -2
MAX_OPEN_ROWS = 5000  # A column's reading stays open to revision for at most this many rows.
# Numbers pass for a date's seconds between 1973 and about 5000. Others count in days, say, or nanoseconds.
MIN_DATE_SECONDS, MAX_DATE_SECONDS = 1e8, 1e11


class Column(NamedTuple):
    """What is known of one of the user's columns.

    A column of identifiers is a category without levels, and a column of nothing but gaps is a category
    whose only level is None. Neither tells one row from another.
    """

    name: Any
    kind: Kind
    levels: tuple[Any, ...] = ()  # of a category, where None stands for a gap
    fill: float = 0.0  # the number that stands in for a gap: the mean of the others
    span: Span = None
    notation: Notation = Notation()
    # The labels of the latest rows, while further rows could change the reading: as long as they all differ,
    # are all placeholders, or leave the order of day and month open.
    cells: tuple[Any, ...] = ()
    is_identifier: bool = False  # In a stream that began with gaps, it has their level.

    @property
    def is_ignored(self) -> bool:
        """Whether it is a column of identifiers or of gaps."""
        return self.kind == "category" and self.levels in ((), (None,))

    @property
    def is_empty(self) -> bool:
        """Whether it has held nothing but gaps."""
        return self.levels == (None,) and not self.is_identifier

    def reads_like(self, earlier: Column) -> bool:
        """Return whether the rows that an earlier state of the column has read keep their values."""
        is_same_kind = (self.kind, self.is_ignored) == (earlier.kind, earlier.is_ignored)
        return is_same_kind and earlier.notation.order in ("", self.notation.order)

    def parse(self, new: Labels) -> tuple[Array, Notation, list[Any]]:
        """Read new rows that hold text. Where the span is not known, the mean stands for it."""
        return read_text(new, self.kind, self.notation, self.span or (self.fill, self.fill))

    def describe(self) -> str:
        """Return in words how it is read."""
        if self.is_ignored:
            return "ignored: no values" if self.is_empty else "ignored: an identifier"
        if self.kind == "category":
            return f"a category of {len(self.levels):,} level{'s' * (len(self.levels) > 1)}"
        source = f" from text such as {self.notation.example!r}" if self.notation.example else ""
        return "; ".join(filter(None, [f"{self.kind}s{source}", self.notation.describe()]))


@contextmanager
def _naming(name: Any) -> Iterator[None]:
    try:
        yield
    except Unclear as error:
        raise ValueError(f"Column {name!r} of X {error}") from None


def settle(
    name: Any, new: Numbers | Labels, weights: Array | None = None, is_wanted: bool = False
) -> tuple[Column, Array]:
    """Return the reading of a column, and its values. Integers that ``is_wanted`` are no identifier."""
    notation, is_blank = Notation(), False
    if isinstance(new, Labels):
        counts = new.counts()
        if not counts:
            return _empty(name, new)
        is_blank = not new.is_declared and all(map(is_placeholder, counts))
        with _naming(name):
            found = None if new.is_declared else settle_text(new, counts)
        may_identify, n_present = is_distinct(len(counts), counts.total()), counts.total()
    else:
        found = new.kind, new.values, notation
    if found:
        kind, values, notation = found
        if not (n_present := len(values) - int(np.count_nonzero(np.isnan(values)))):
            return _empty(name, new)
        may_identify = kind == "number" and not is_wanted and not notation.unit and may_name_identifier(name)
        if may_identify and is_saved_index(name, values):
            return _identifier(name, new, ())
        may_identify = may_identify and are_distinct_integers(values)

    is_open = (may_identify or is_blank or notation.undecided) and len(new[0]) <= MAX_OPEN_ROWS
    cells = _cells(new) if is_open else ()
    if may_identify and n_present >= MIN_IDENTIFIER_ROWS:
        return _identifier(name, new, cells)
    if not found:
        column = Column(name, "category", cells=cells)
        column = column._replace(levels=_with_levels(column, new))
        return column, _codes(column, new)
    _warn_of_gaps(name, kind, [text for text in notation.gaps if not is_placeholder(text)])
    return Column(name, kind, (), *_mean_and_span(name, values, weights), notation, cells), values


def _empty(name: Any, new: Numbers | Labels) -> tuple[Column, Array]:
    return Column(name, "category", (None,)), np.zeros(len(new[0]))


def _identifier(name: Any, new: Numbers | Labels, cells: tuple[Any, ...]) -> tuple[Column, Array]:
    advice = " If it is a quantity or a time, rename it." * isinstance(new, Numbers)
    warn_user(f"Column {name!r} of X looks like an identifier or a row number, and is ignored.{advice}")
    return Column(name, "category", cells=cells, is_identifier=True), np.zeros(len(new[0]))


def _warn_of_gaps(name: Any, kind: Kind, texts: list[Any]) -> None:
    if texts:
        warn_user(f"Column {name!r} of X holds {kind}s, so text such as {texts[0]!r} is read as a gap.")


def _cells(new: Numbers | Labels) -> tuple[Any, ...]:
    labels = as_labels(new)
    return tuple(objects(labels.labels)[labels.codes])


def _mean_and_span(name: Any, values: Array, weights: Array | None) -> tuple[float, Span]:
    if np.isnan(low := values.min()):
        is_present = ~np.isnan(values)
        values, weights = values[is_present], None if weights is None else weights[is_present]
        low = values.min()
    span = float(low), float(values.max())
    _refuse_infinity(name, np.array(span))
    shares = np.ones(len(values)) if weights is None or not weights.sum() > 0 else weights
    return float(values @ (shares / shares.sum())), span


def _refuse_infinity(name: Any, values: Array) -> None:
    if np.isinf(values).any():
        raise ValueError(f"Column {name!r} of X contains infinity; put NaN there to mark it as missing.")


def read_values(known: Column, new: Numbers | Labels) -> Array:
    """Return new rows of a column as numbers, or as the codes of the known levels."""
    if known.is_ignored:
        return np.full(len(new[0]), known.fill)
    with _naming(known.name):
        if known.kind == "category":
            return _codes(known, new)
        if isinstance(new, Labels):
            values, _, others = known.parse(new)
            _warn_of_gaps(known.name, known.kind, others)
        elif not np.isnan(values := new.values).all():
            _check_meaning(known, new)
    _refuse_infinity(known.name, values)
    return values


def _check_meaning(known: Column, new: Numbers) -> None:
    """Refuse values of another kind than the column's, unless they are dates and their seconds since 1970."""
    refuse_after_guess(known.notation)
    if known.notation.unit == "%" and known.span:
        refuse_shares(new.values, known.span)
    if known.kind == new.kind or {known.kind, new.kind} == {"number", "boolean"}:
        return
    if {known.kind, new.kind} == {"date", "number"}:
        size = abs(known.fill) if new.kind == "date" else np.nanmax(abs(new.values))
        if MIN_DATE_SECONDS < size < MAX_DATE_SECONDS:
            return
    # Format 1 kept times as plain seconds, so nothing may be known of such a column.
    if known.kind == "number" and known.span is None and (new.kind == "duration" or not known.fill):
        return
    raise Unclear(
        f"held {known.kind}s in fit, but now holds {new.kind}s. Convert it to {known.kind}s, or fit again."
    )


def _with_levels(known: Column, new: Numbers | Labels) -> tuple[Any, ...]:
    """Return the known levels and then the new ones, in an order that does not depend on that of the rows."""
    labels = as_labels(new)
    merged = {} if labels.is_declared else respellings(labels.counts())
    distinct = list(dict.fromkeys(merged.get(label, label) for label in labels.labels))
    # Texts that these rows keep apart, such as "a" and "A", cannot both be one known level.
    found, present = find_labels(distinct, known.levels), set(distinct)
    is_taken = [isinstance(level, str) and level in present for level in known.levels]
    fresh = {
        label_key(label): label
        for label, code in zip(distinct, found, strict=True)
        if code is None or (is_taken[code] and isinstance(label, str) and label != known.levels[code])
    }
    ranks = {label: rank for rank, label in enumerate(labels.order)}

    def place(label: Any) -> tuple[Any, ...]:
        return label is None, ranks.get(label, 0), label if isinstance(label, Real) else np.inf, str(label)

    return known.levels + tuple(sorted(fresh.values(), key=place))


def _codes(known: Column, new: Numbers | Labels) -> Array:
    """Return the position of each row's level, or a negative code if it is unseen."""
    labels = as_labels(new)
    codes = find_labels(labels.labels, known.levels)
    if None in codes:
        gap = known.levels.index(None) if None in known.levels else UNSEEN_GAP
        keys = [None if is_placeholder(label) else label_key(label) for label in labels.labels]
        unseen = sorted({key for key, code in zip(keys, codes, strict=True) if code is None and key})
        if unseen and isinstance(new, Numbers):
            _refuse_numbers_for_words(known, new)
        spare = {None: gap} | {key: -2 - rank for rank, key in enumerate(unseen)}
        codes = [spare[key] if code is None else code for key, code in zip(keys, codes, strict=True)]
    return np.array(codes, dtype=float)[labels.codes]


def _refuse_numbers_for_words(known: Column, new: Numbers) -> None:
    words = [level for level in known.levels if level is not None]
    if all(isinstance(word, str) and spelled_value(word) is None for word in words):
        raise Unclear(
            f"held text such as {words[0]!r} in fit, but now holds {new.kind}s. Give the labels themselves, "
            "as text."
        )


def extend(known: Column, new: Numbers | Labels, max_levels: int, may_restate: bool) -> Column:
    """Return the column after more rows of a stream.

    A column is in use while the rows show that it holds more than gaps, and is no identifier. Only a caller
    that ``may_restate`` its earlier rows can have the order of day and month corrected.
    """
    if known.is_empty or (known.cells and _is_blank(known)):
        column = _after_blanks(known, new)
    else:
        column = _reconsidered(known, new, may_restate) if known.cells else known
    if not column.reads_like(known) or column.is_ignored:
        if None in known.levels and column.kind == "category":  # The earlier gaps keep their level.
            column = column._replace(levels=tuple(dict.fromkeys((None, *column.levels))))
        if may_restate:
            return column
        if column.is_ignored:  # Numbers that were in use stay at their mean.
            return column._replace(fill=known.fill)
        return column._replace(levels=column.levels[:max_levels], cells=())
    if column.kind == "category":
        with _naming(known.name):
            _codes(known, new)  # Numbers in place of text are no new levels.
        return column._replace(levels=_with_levels(column, new)[: max(max_levels, len(column.levels))])
    if isinstance(new, Labels):
        with _naming(known.name):
            return column._replace(notation=column.parse(new)[1])
    return column


def _is_blank(column: Column) -> bool:
    """Return whether a column is in use as a category, but has only placeholders as its levels."""
    levels = (level for level in column.levels if level is not None)
    return column.kind == "category" and not column.is_ignored and all(map(is_placeholder, levels))


def _after_blanks(known: Column, new: Numbers | Labels) -> Column:
    """Return a column that held only gaps or placeholders, whose kind the first real values show."""
    column = settle(known.name, new)[0]
    if known.is_empty or column.kind != "category":
        return column
    # Among words, a placeholder such as "none" is a level like any other.
    cells = known.cells + _cells(new) if column.is_empty or column.cells else ()
    return known._replace(cells=cells if len(cells) <= MAX_OPEN_ROWS else ())


def _reconsidered(known: Column, new: Numbers | Labels, may_restate: bool) -> Column:
    """Return a column whose reading was open, as its remembered and its new rows together show it."""
    holds_times = isinstance(new, Numbers) and new.kind in ("date", "duration")
    if holds_times or (known.kind == "date" and not may_restate):
        return known._replace(cells=())
    cells = known.cells + _cells(new)
    distinct, n_present = set(cells) - {None}, len(cells) - cells.count(None)
    may_identify = known.kind != "date" and is_distinct(len(distinct), n_present)
    if known.kind != "date" and (may_identify and n_present >= MIN_IDENTIFIER_ROWS) == known.is_ignored:
        return known._replace(cells=cells if may_identify and len(cells) <= MAX_OPEN_ROWS else ())
    is_declared = getattr(new, "is_declared", False) or (known.kind == "category" and not known.is_ignored)
    joined = read_column(objects(cells), known.name)
    if is_declared:
        joined = factorize(list(cells))._replace(is_declared=True, order=getattr(new, "order", ()))
    column = settle(known.name, joined)[0]
    # Where the reading holds, the earlier rows keep their codes and their fill.
    keeps = column.reads_like(known)
    return known._replace(notation=column.notation, cells=column.cells) if keeps else column


def read_levels(column: Labels) -> tuple[tuple[Any, ...], Array]:
    """Return the levels of a category in the encoder's order, and each row's position among them."""
    known = Column(None, "category", _with_levels(Column(None, "category"), column))
    return known.levels, _codes(known, column).astype(int)


def recalled_values(column: Column, earlier: Column, n_rows: int) -> Array:
    """Return the last rows that an earlier state of the column has read, as the column reads them now."""
    cells = (None,) * (n_rows - len(earlier.cells)) + earlier.cells
    return read_values(column, factorize(list(cells)))
