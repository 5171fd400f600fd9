"""What one of the user's columns means: settled in fit, and held to in new rows."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from skbayes._utils.tables.clock import on_clock
from skbayes._utils.tables.columns import Kind, Labels, Numbers, as_labels
from skbayes._utils.tables.date_text import refuse_after_guess
from skbayes._utils.tables.frames import objects
from skbayes._utils.tables.identifiers import (
    MIN_IDENTIFIER_ROWS,
    are_distinct_integers,
    is_distinct,
    is_saved_index,
    may_name_identifier,
)
from skbayes._utils.tables.levels import find_labels, label_key, level_order, respellings, spelled_value
from skbayes._utils.tables.notation import Notation, Span, Unclear
from skbayes._utils.tables.number_text import refuse_shares
from skbayes._utils.tables.text import SECONDS, could_change_kind, is_placeholder, read_text, settle_text
from skbayes._utils.tables.words import room_for_words
from skbayes._utils.typing import Array
from skbayes._utils.warn import warn_user

UNSEEN_GAP = -1  # the code of a gap in a category that had none; unseen levels count down from -2
MAX_OPEN_ROWS = 5000  # A column's reading stays open to revision for at most this many rows.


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
    cells: tuple[Any, ...] = ()  # the label of each of the latest rows, while more could change the reading
    is_declared: bool = False  # whether its type said that it is a category
    may_hold_times: bool = False  # Format 1 kept times as seconds, and not whether the numbers were times.
    n_words: int = 0  # the most words that are read from a row, if it holds sentences
    zone: str | None = None  # Its dates count on this zone's clock, on their own if it is "", or else in UTC.

    @property
    def is_ignored(self) -> bool:
        """Whether it is a column of identifiers or of gaps."""
        return self.kind == "category" and self.levels in ((), (None,))

    @property
    def is_empty(self) -> bool:
        """Whether it has held nothing but gaps."""
        return self.levels == (None,)

    def reads_like(self, earlier: Column) -> bool:
        """Return whether the rows that an earlier state of the column has read keep their values."""
        is_same_kind = all(
            getattr(self, a) == getattr(earlier, a) for a in ("kind", "is_ignored", "is_empty", "n_words")
        )
        return is_same_kind and self.notation.agrees_with(earlier.notation)

    def parse(self, new: Labels) -> tuple[Array, Notation, list[Any]]:
        """Read new rows that hold text. Where the span is not known, the mean stands for it."""
        with _naming(self.name):
            return read_text(new, self.kind, self.notation, self.span or (self.fill, self.fill))

    def describe(self) -> str:
        """Return in words how it is read."""
        if self.n_words:
            return "sentences" + f", and a category of {len(self.levels):,} levels" * bool(self.levels)
        if self.is_ignored:
            return "ignored: no values" if self.is_empty else "ignored: an identifier"
        if self.kind == "category":
            return f"a category of {len(self.levels):,} level{'s' * (len(self.levels) > 1)}"
        source = f" from text such as {self.notation.example!r}" if self.notation.example else ""
        return "; ".join(filter(None, [f"{self.kind}s{source}", self.notation.describe()]))


@contextmanager
def _naming(name: Any) -> Iterator[None]:
    """Put the column's name before the message of an ``Unclear``."""
    try:
        yield
    except Unclear as error:
        raise ValueError(f"Column {name!r} of X {error}") from None


def settle(
    name: Any,
    new: Numbers | Labels,
    weights: Array | None = None,
    is_wanted: bool = False,
    words: bool = False,
) -> tuple[Column, Array]:
    """Return the reading of a column, and its values. Integers that ``is_wanted`` are no identifier.

    With ``words``, nor are sentences. Where those repeat they are a category as well.
    """
    found: tuple[Kind, Array, Notation] | None
    is_declared = is_tentative = False
    if isinstance(new, Labels):
        counts, is_declared = new.counts(), new.is_declared
        with _naming(name):
            found = None if is_declared else settle_text(new, counts)
        is_tentative = not is_declared and could_change_kind(counts)
        may_identify, n_present = is_distinct(len(counts), counts.total()), counts.total()
    else:
        found = new.kind, new.values, Notation()
    if found:
        kind, values, notation = found
        n_present = len(values) - int(np.count_nonzero(np.isnan(values)))
        may_identify = kind == "number" and not is_wanted and not notation.unit and may_name_identifier(name)
        if may_identify and n_present and is_saved_index(name, values):
            return _identifier(Column(name, "category"), new)
        may_identify = may_identify and are_distinct_integers(values)
        is_tentative = is_tentative or bool(notation.undecided)

    is_open = (may_identify or is_tentative or not n_present) and len(new[0]) <= MAX_OPEN_ROWS
    column = Column(name, "category", cells=cells_of(new) if is_open else (), is_declared=is_declared)
    if not n_present:
        return column._replace(levels=(None,)), np.zeros(len(new[0]))
    if words and not found and (n_words := room_for_words(new)):
        column = column._replace(n_words=n_words, cells=())
        if may_identify:
            return column, np.zeros(len(new[0]))
    if may_identify and n_present >= MIN_IDENTIFIER_ROWS:
        return _identifier(column, new)
    if not found:
        column = column._replace(levels=with_levels(column, new))
        return column, _codes(column, new)
    _warn_of_gaps(name, kind, [text for text in notation.gaps if not is_placeholder(text)])
    fill, span = _mean_and_span(name, values, weights)
    return column._replace(kind=kind, fill=fill, span=span, notation=notation), values


def _identifier(column: Column, new: Numbers | Labels) -> tuple[Column, Array]:
    advice = "rename it" if isinstance(new, Numbers) else "convert it to numbers or dates"
    warn_user(
        f"Column {column.name!r} of X looks like an identifier or a row number, and is ignored. If it is a "
        f"quantity or a time, {advice}."
    )
    return column, np.zeros(len(new[0]))


def _warn_of_gaps(name: Any, kind: Kind, texts: list[Any]) -> None:
    if texts:
        warn_user(f"Column {name!r} of X holds {kind}s, so text such as {texts[0]!r} is read as a gap.")


def cells_of(new: Numbers | Labels) -> tuple[Any, ...]:
    """Return the label of each row."""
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
        return np.zeros(len(new[0]))
    with _naming(known.name):
        if known.kind == "category":
            return _codes(known, new)
        if isinstance(new, Labels):
            values, _, others = known.parse(new)
            _warn_of_gaps(known.name, known.kind, others)
        elif not np.isnan(values := new.values).all():
            values = _in_known_unit(known, new)
    _refuse_infinity(known.name, values)
    return values if known.zone is None else on_clock(values, new, known.zone)


def _in_known_unit(known: Column, new: Numbers) -> Array:
    """Return real numbers or times in the unit of the column. Refuse them if they mean something else."""
    refuse_after_guess(known.notation)
    if known.notation.unit == "%" and known.span:
        refuse_shares(new.values, known.span)
    if new.kind == "duration" and known.notation.unit in SECONDS:
        return new.values / SECONDS[known.notation.unit]
    is_share = known.kind == "boolean" and new.kind == "number" and not (abs(new.values - 0.5) > 0.5).any()
    is_flag = known.kind == "number" and new.kind == "boolean"
    if known.kind == new.kind or is_share or is_flag or known.may_hold_times:
        return new.values
    raise Unclear(
        f"held {known.kind}s in fit, but now holds {new.kind}s. Convert it to {known.kind}s, or fit again."
    )


def with_levels(known: Column, new: Numbers | Labels) -> tuple[Any, ...]:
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
        return label is None, ranks.get(label, 0), *level_order(label)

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
    are_words = all(isinstance(word, str) and spelled_value(word) is None for word in words)
    if are_words or new.kind in ("date", "duration"):
        raise Unclear(
            f"held labels such as {words[0]!r} in fit, but now holds {new.kind}s. Give the labels as fit "
            "had them."
        )


def read_levels(column: Labels) -> tuple[tuple[Any, ...], Array]:
    """Return the levels of a category in the encoder's order, and each row's position among them."""
    known = Column(None, "category", with_levels(Column(None, "category"), column))
    return known.levels, _codes(known, column).astype(int)
