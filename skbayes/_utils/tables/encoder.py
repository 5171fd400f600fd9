"""The column encoder: from a table as users hold it to an array, and from its columns back to the user's."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, compress
from numbers import Integral
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse

from skbayes._utils.memory import check_memory
from skbayes._utils.reports import Table
from skbayes._utils.tables.clock import on_clock, zone_name
from skbayes._utils.tables.columns import Labels, Numbers, read_columns, read_numbers
from skbayes._utils.tables.frames import Records, as_table, column_names, holds_only_numbers, is_table
from skbayes._utils.tables.header import check_header
from skbayes._utils.tables.identifiers import names_rows
from skbayes._utils.tables.one_row import CellReader, cell_reader, cells_of_row
from skbayes._utils.tables.schema import UNSEEN_GAP, Column, read_values, settle, with_levels
from skbayes._utils.tables.stream import extend, recalled
from skbayes._utils.tables.totals import refuse_totals
from skbayes._utils.tables.words import read_words
from skbayes._utils.typing import Array
from skbayes._utils.validation import check_row_values

MAX_STREAM_LEVELS = 1000  # A stream of ever new labels must not grow a model without end.


class Slot(NamedTuple):
    """One column of the array: numbers, the codes of levels, a 0/1 mark of a level or a gap, or words."""

    source: int  # the user's column
    role: Literal["value", "code", "indicator", "word"]
    level: Any = None  # what an indicator marks; None is a gap. Of words, the place among a text's words.


@dataclass(frozen=True, eq=False)
class ColumnEncoder:
    """Turns tables into finite arrays, in which numbers keep their units and times are in seconds.

    With ``one_hot`` a category becomes one indicator for each level, and an unseen level is all zeros.
    Without, it becomes the code of its level, and each unseen level gets a negative code of its own. A gap
    among numbers is filled in, and marked by an indicator at the end if the fitted column had gaps. The
    hashes of the words of sentences come last of all, both in the array and in the result of ``read``.
    """

    columns: tuple[Column, ...]
    slots: tuple[Slot, ...]
    one_hot: bool

    @classmethod
    def for_numbers(
        cls, n_columns: int, names: Any = None, means: Any = 0.0, stds: Any = None
    ) -> ColumnEncoder:
        """Return the encoder of a table of numbers without gaps."""
        names = [f"x{j}" for j in range(n_columns)] if names is None else names
        fills = np.broadcast_to(means, n_columns).tolist()
        spans = [None] * n_columns if stds is None else zip(means - 2 * stds, means + 2 * stds, strict=True)
        facts = zip(names, fills, spans, strict=True)
        columns = tuple(Column(name, "number", (), fill, span) for name, fill, span in facts)
        return cls(columns, tuple(Slot(j, "value") for j in range(n_columns)), one_hot=False)

    @cached_property
    def sources(self) -> Array:
        """The user's column from which each column of the array comes."""
        return np.array([slot.source for slot in self.slots], dtype=int)

    @cached_property
    def _places(self) -> Array:
        """The column of the result of ``read`` from which each column of the array comes."""
        return np.where(self.is_word, len(self.columns) + np.cumsum(self.is_word) - 1, self.sources)

    def _has_role(self, role: str) -> Array:
        return np.array([slot.role == role for slot in self.slots], dtype=bool)

    @cached_property
    def is_word(self) -> Array:
        """Which columns of the array hold the hashes of words."""
        return self._has_role("word")

    @cached_property
    def is_code(self) -> Array:
        """Which columns of the array hold codes of levels."""
        return self._has_role("code")

    @cached_property
    def is_indicator(self) -> Array:
        """Which columns of the array mark a level or a gap."""
        return self._has_role("indicator")

    @property
    def is_date(self) -> Array:
        """Which columns of the array hold dates."""
        return self._has_role("value") & np.array([c.kind == "date" for c in self.columns])[self.sources]

    @property
    def marks_gap(self) -> Array:
        """Which columns of the array mark a gap among numbers."""
        return (
            self.is_indicator & np.array([column.kind != "category" for column in self.columns])[self.sources]
        )

    @cached_property
    def gap_markers(self) -> dict[int, int]:
        """From each of the user's columns that had gaps to the column of the array that marks them."""
        return {slot.source: j for j, slot in enumerate(self.slots) if slot[1:] == ("indicator", None)}

    @cached_property
    def marked_codes(self) -> Array:
        """The code of the level that each column of the array marks, or NaN."""
        codes = [{level: code for code, level in enumerate(column.levels)} for column in self.columns]
        marked = [codes[slot.source].get(slot.level, np.nan) for slot in self.slots]
        return np.where(self.is_word, np.nan, np.array(marked, dtype=float))

    @cached_property
    def _idle_slots(self) -> list[tuple[int, float]]:
        """The columns of the array whose source has changed its kind in a stream, each with its constant."""
        return [
            (j, self.columns[source].fill * (role == "value"))
            for j, (source, role, _) in enumerate(self.slots)
            if (role == "code" and self.one_hot)
            or (role == "value" and self.columns[source].kind == "category")
        ]

    @cached_property
    def is_plain(self) -> bool:
        """Whether the array is the user's columns as they are, with no categories and no indicators."""
        return self.slots == tuple((j, "value", None) for j in range(len(self.columns)))

    @cached_property
    def passes_numbers(self) -> bool:
        """Whether a table of numbers needs no further look. Numbers in place of times or of text do."""
        are_numbers = (c.kind in ("number", "boolean") and not c.notation.example for c in self.columns)
        return self.is_plain and all(are_numbers) and not self.is_open

    @property
    def is_open(self) -> bool:
        """Whether further rows could change how earlier ones are read."""
        return any(column.cells for column in self.columns)

    def closed(self) -> ColumnEncoder:
        """Return the encoder without what it remembers for the sake of a stream."""
        return replace(self, columns=tuple(column._replace(cells=()) for column in self.columns))

    @property
    def names(self) -> list[str]:
        """A name for each column of the array, such as "age", "city=Paris" or "age is missing"."""
        names = []
        for source, role, level in self.slots:
            suffix = "" if role != "indicator" else " is missing" if level is None else f"={level}"
            names.append(f"{self.columns[source].name}{suffix}")
        return names

    def renamed(self, names: Sequence[Any]) -> ColumnEncoder:
        """Return the encoder with other names for the user's columns."""
        pairs = zip(self.columns, names, strict=True)
        return replace(self, columns=tuple(column._replace(name=name) for column, name in pairs))

    def readings(self, every_column: bool = False) -> list[Table]:
        """Return a table of the columns that were read from text or ignored, if there are any."""
        shown = [c for c in self.columns if every_column or c.is_ignored or c.n_words or c.notation.example]
        columns = {"column": [c.name for c in shown], "read as": [c.describe() for c in shown]}
        return [Table("How columns are read", columns)] if shown else []

    def index(self, column: Any) -> int:
        """Return the position of one of the user's columns, which is given by name or by position."""
        names = [known.name for known in self.columns]
        if isinstance(column, Integral) and -len(names) <= int(column) < len(names):
            return int(column) % len(names)
        if column in names:
            return names.index(column)
        raise ValueError(f"X has no column {column!r}; its {len(names)} columns begin with {names[:20]}.")

    def positions(self, column: Any) -> Array:
        """Return the columns of the array that come from one of the user's."""
        return np.flatnonzero(self.sources == self.index(column))

    @cached_property
    def _column_names(self) -> list[Any]:
        return [column.name for column in self.columns]

    @cached_property
    def _cell_readers(self) -> list[CellReader]:
        return list(map(cell_reader, self.columns))

    def transform(self, X: Any, estimator: Any = None, keep_gaps: bool = False) -> Array:
        """Return the array for new rows. With ``keep_gaps``, a gap that has no indicator stays NaN."""
        if (cells := cells_of_row(X := as_table(X), self._column_names)) is not None:
            values = [read(cell) for read, cell in zip(self._cell_readers, cells, strict=True)]
            if None not in values:
                return self.encode(np.array([values]), keep_gaps)
        if self.passes_numbers and holds_only_numbers(X):
            numbers = read_numbers(X, estimator)
            self._check_header(X, numbers.shape[1], estimator)
            if keep_gaps or not np.isnan(numbers.min()):
                return numbers
        return self.encode(self.read(X, estimator), keep_gaps)

    def read(self, X: Any, estimator: Any = None) -> Array:
        """Return one column for each of the user's: its numbers with NaN in the gaps, or its codes."""
        raw = self._split(X, estimator)
        return _side_by_side(self.columns, raw, list(map(read_values, self.columns, raw)))

    def _split(self, X: Any, estimator: Any) -> list[Numbers | Labels]:
        if isinstance(X := as_table(X), Records):
            return read_columns(X.aligned(self._column_names), estimator)
        raw = read_columns(X, estimator)
        self._check_header(X, len(raw), estimator)
        return raw

    def encode(self, values: Array, keep_gaps: bool = False) -> Array:
        """Return the array for the result of ``read``. Words that are left off are none."""
        check_memory(len(values) * len(self.slots), "Merge the rare levels of X's categories, or drop them.")
        if (n_absent := self._places.max(initial=0) + 1 - values.shape[1]) > 0:
            values = np.pad(values, [(0, 0), (0, n_absent)])
        array = np.take(values, self._places, axis=1)
        is_indicator, gaps = self.is_indicator, np.isnan(array)
        if is_indicator.any():
            # A gap among numbers has no code, and shows in ``gaps`` instead.
            np.copyto(array, (array == self.marked_codes) | gaps, where=is_indicator)
        if gaps.any():
            is_filled = ~is_indicator & (np.isin(self.sources, self.sources[is_indicator]) | (not keep_gaps))
            np.copyto(array, [self.columns[source].fill for source in self.sources], where=gaps & is_filled)
        for j, constant in self._idle_slots:
            array[:, j] = constant
        return array

    def decode(self, array: Array) -> Array:
        """Undo ``encode``. Levels that no indicator marks come back as one unseen level."""
        values = np.full((len(array), len(self.columns) + self.is_word.sum()), UNSEEN_GAP - 1.0)
        values[:, self._places[~self.is_indicator]] = array[:, ~self.is_indicator]
        for j in np.flatnonzero(self.is_indicator):
            values[array[:, j] == 1, self.sources[j]] = self.marked_codes[j]
        return values

    def blank_unseen(self, array: Array) -> Array:
        """Return the array with NaN in place of the zeros by which indicators show an unseen level."""
        is_level = ~np.isnan(self.marked_codes)
        for source in np.unique(self.sources[is_level]) if self.one_hot else ():
            levels = is_level & (self.sources == source)
            is_unseen = ~array[:, levels].any(axis=1)
            if levels.sum() > 1 and is_unseen.any():
                array = np.where(np.outer(is_unseen, levels), np.nan, array)
        return array

    def zero_unseen(self, array: Array) -> Array:
        """Undo ``blank_unseen``."""
        return np.where(np.isnan(array) & self.is_indicator, 0, array)

    def encode_sparsely(self, values: Array) -> Any:
        """Return the result of ``encode`` as a sparse matrix, without a dense column for each level."""
        is_level = ~np.isnan(self.marked_codes)
        others = replace(self, slots=tuple(compress(self.slots, ~is_level)))
        parts, order = [sparse.csc_array(others.encode(values))], [np.flatnonzero(~is_level)]
        for source in np.unique(self.sources[is_level]):
            levels = np.flatnonzero(is_level & (self.sources == source))
            order.append(levels[np.argsort(self.marked_codes[levels])])
            rows = np.flatnonzero(values[:, source] >= 0)
            ones = np.ones(len(rows)), (rows, values[rows, source].astype(int))
            parts.append(sparse.csc_array(ones, shape=(len(values), len(order[-1]))))
        return sparse.hstack(parts, format="csc")[:, np.argsort(np.concatenate(order))].tocsr()

    def extended(
        self,
        X: Any,
        max_levels: int = MAX_STREAM_LEVELS,
        estimator: Any = None,
        may_restate: bool = False,
        words: bool = False,
    ) -> tuple[ColumnEncoder, Array]:
        """Return an encoder that has also learned from X, and what its ``read`` gives for X.

        The columns of the array keep their place and meaning. New ones come last, and are 0 in earlier rows.
        Once a category has ``max_levels``, further levels stay unseen. A caller that passes ``may_restate``
        restates its earlier rows, unless the result ``reads_like`` this encoder. It may also take ``words``.
        """
        X = as_table(X)
        if self.passes_numbers and holds_only_numbers(X):
            values = self.transform(X, estimator, keep_gaps=True)
            if not np.isnan(values.min()):
                return self, values
        raw = self._split(X, estimator)
        columns = [
            extend(*pair, max_levels, self.one_hot, may_restate, words)
            for pair in zip(self.columns, raw, strict=True)
        ]
        values = _side_by_side(columns, raw, list(map(read_values, columns, raw)))
        slots = tuple(dict.fromkeys(self.slots + _lay_out(columns, values, self.one_hot)))
        is_same = (tuple(columns), slots) == (self.columns, self.slots)
        return self if is_same else replace(self, columns=tuple(columns), slots=slots), values

    def reads_like(self, earlier: ColumnEncoder) -> bool:
        """Return whether the rows that an earlier state of the encoder has read keep their values."""
        return self is earlier or all(map(Column.reads_like, self.columns, earlier.columns))

    def restated(self, earlier: ColumnEncoder, values: Array) -> Array:
        """Return the last rows that an earlier state of the encoder has read, as this one reads them."""
        values, *words = np.hsplit(
            values.copy(), np.cumsum([len(self.columns)] + [c.n_words for c in earlier.columns[:-1]])
        )
        for j, (column, before) in enumerate(zip(self.columns, earlier.columns, strict=True)):
            if not column.reads_like(before):
                values[:, j] = read_values(column, cells := recalled(before, len(values)))
                words[j] = read_words(cells, column.n_words) if column.n_words else words[j][:, :0]
        return np.hstack([values, *words])

    def laid_out(self, values: Array) -> ColumnEncoder:
        """Return the encoder with the columns of the array that a fit to these values would have."""
        return replace(self, slots=_lay_out(self.columns, values, self.one_hot))

    def _check_header(self, X: Any, n_columns: int, estimator: Any) -> None:
        names, known = column_names(X), self._column_names
        if estimator is not None:
            _check_names(estimator, X, n_columns, reset=False)
        elif n_columns != len(known):
            raise ValueError(f"X has {n_columns} features, but {len(known)} features are expected.")
        # scikit-learn compares only names that are text.
        is_mixed_up = set(names) == set(known) if estimator is not None else set(names) & set(known)
        if names != known and is_mixed_up:
            raise ValueError(f"X has the columns {names}, where {known} are expected, in that order.")


def fit_encoder(estimator: Any, X: Any, **options: Any) -> tuple[ColumnEncoder, Array]:
    """Return the encoder of a table, and its array; see ``read_table``."""
    encoder, values = read_table(estimator, X, **options)
    return encoder, values if encoder.is_plain else encoder.encode(values)


def read_table(
    estimator: Any,
    X: Any,
    *,
    one_hot: bool,
    sample_weight: Any = None,
    wanted: Collection[Any] = (),
    words: bool = False,
    local: bool = False,
    labelled: Collection[Any] = (),
) -> tuple[ColumnEncoder, Array]:
    """Return the encoder of a table, and what its ``read`` gives. Warn of the identifiers that it ignores.

    An ``estimator`` other than None gets ``n_features_in_`` and ``feature_names_in_``. The integers of a
    ``wanted`` column, given by name or position, are numbers whatever its name suggests. Only a caller that
    asks for ``words`` gets those of sentences. With ``local``, dates count on their local clock, and a
    ``labelled`` one is a category whatever it holds.
    """
    X = as_table(X)
    raw = read_columns(X, estimator)
    if estimator is not None:
        _check_names(estimator, X, len(raw), reset=True)
    names = column_names(X) or [f"x{j}" for j in range(len(raw))]
    weights = (
        None if sample_weight is None else check_row_values(sample_weight, "sample_weight", len(raw[0][0]))
    )
    if len(names) == 1 and names_rows(names[0]):  # On their own, row numbers are the times of a series.
        wanted = names

    def settled_column(j: int, name: Any, new: Numbers | Labels) -> tuple[Column, Array]:
        is_wanted, is_labelled = (
            any(key in each for key in (name, j, j - len(raw))) for each in (wanted, labelled)
        )
        if is_labelled:
            column = Column(name, "category", with_levels(Column(name, "category"), new))
            return column, read_values(column, new)
        column, values = settle(name, new, weights, is_wanted, words)
        if local and column.kind == "date":
            return column._replace(zone=(zone := zone_name(new))), on_clock(values, new, zone)
        return column, values

    settled = list(map(settled_column, range(len(raw)), names, raw))
    columns = tuple(column for column, _ in settled)
    values = _side_by_side(columns, raw, [v for _, v in settled])
    refuse_totals(columns, raw, values[:, : len(columns)])
    return ColumnEncoder(columns, _lay_out(columns, values, one_hot), one_hot), values


def _side_by_side(columns: Sequence[Column], raw: list[Numbers | Labels], values: list[Array]) -> Array:
    """Return the values and then the words in C order, which this is quicker to do than ``column_stack``."""
    words = (read_words(new, c.n_words).T for c, new in zip(columns, raw, strict=True) if c.n_words)
    return np.ascontiguousarray(np.array([*values, *chain.from_iterable(words)]).T)


def _check_names(estimator: Any, X: Any, n_columns: int, reset: bool) -> None:
    is_frame = is_table(X) and not isinstance(X, Records)
    check_header(estimator, X if is_frame else np.empty((0, n_columns)), reset)
    if isinstance(X, Records) and all(isinstance(name, str) for name in X.columns):
        estimator.feature_names_in_ = np.array(list(X.columns), dtype=object)


def _lay_out(columns: Sequence[Column], values: Array, one_hot: bool) -> tuple[Slot, ...]:
    """Return the slots of each column in turn, then the indicators of gaps among numbers, then words."""
    slots = []
    for j, column in enumerate(columns):
        if column.kind != "category":
            slots.append(Slot(j, "value"))
        elif one_hot and column.levels:
            slots += [Slot(j, "indicator", level) for level in column.levels]
        else:
            slots.append(Slot(j, "code"))
    slots += [Slot(j, "indicator") for j in np.flatnonzero(np.isnan(values).any(axis=0)).tolist()]
    return (*slots, *(Slot(j, "word", k) for j, column in enumerate(columns) for k in range(column.n_words)))
