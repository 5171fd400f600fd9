"""The column encoder: from a table as users hold it to an array, and from its columns back to the user's."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils.validation import validate_data

from skbayes._utils.memory import check_memory
from skbayes._utils.tables.columns import (
    Kind,
    Labels,
    Numbers,
    as_labels,
    as_numbers,
    as_table,
    find_labels,
    holds_only_numbers,
    is_table,
    label_key,
    read_columns,
    read_numbers,
)
from skbayes._utils.tables.suspects import check_codes, check_times, screen
from skbayes._utils.typing import Array
from skbayes._utils.validation import check_row_values, column_names

MAX_STREAM_LEVELS = 1000  # A stream of ever new labels must not grow a model without end.
UNSEEN_GAP = -1  # the code of a gap in a category that had none; unseen levels count down from -2


class Column(NamedTuple):
    """What is known of one of the user's columns.

    A column of identifiers is a category without levels, and a column of nothing but gaps is a category
    whose only level is None. Neither tells one row from another.
    """

    name: Any
    kind: Kind
    levels: tuple[Any, ...] = ()  # of a category, where None stands for a gap
    fill: float = 0.0  # the number that stands in for a gap: the mean of the others

    @property
    def is_ignored(self) -> bool:
        """Whether it is a column of identifiers or of gaps."""
        return self.kind == "category" and self.levels in ((), (None,))


class Slot(NamedTuple):
    """One column of the array: the user's numbers, the codes of levels, or a 0/1 mark of a level or a gap."""

    source: int  # the user's column
    role: Literal["value", "code", "indicator"]
    level: Any = None  # what an indicator marks; None is a gap


@dataclass(frozen=True, eq=False)
class ColumnEncoder:
    """Turns tables into finite arrays, in which numbers keep their units and times are in seconds.

    With ``one_hot`` a category becomes one indicator for each level, and an unseen level is all zeros.
    Without, it becomes the code of its level, and each unseen level gets a negative code of its own. A gap
    among numbers is filled in, and marked by an indicator at the end if the fitted column had gaps.
    """

    columns: tuple[Column, ...]
    slots: tuple[Slot, ...]
    one_hot: bool

    @classmethod
    def for_numbers(cls, n_columns: int, names: Any = None, means: Any = 0.0) -> ColumnEncoder:
        """Return the encoder of a table of numbers without gaps."""
        names = [f"x{j}" for j in range(n_columns)] if names is None else names
        fills = np.broadcast_to(means, n_columns).tolist()
        columns = tuple(Column(name, "number", fill=fill) for name, fill in zip(names, fills, strict=True))
        return cls(columns, tuple(Slot(j, "value") for j in range(n_columns)), one_hot=False)

    @cached_property
    def sources(self) -> Array:
        """The user's column from which each column of the array comes."""
        return np.array([slot.source for slot in self.slots], dtype=int)

    @property
    def is_code(self) -> Array:
        """Which columns of the array hold codes of levels."""
        return np.array([slot.role == "code" for slot in self.slots])

    @property
    def is_indicator(self) -> Array:
        """Which columns of the array mark a level or a gap."""
        return np.array([slot.role == "indicator" for slot in self.slots], dtype=bool)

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
        return np.array([codes[slot.source].get(slot.level, np.nan) for slot in self.slots], dtype=float)

    @cached_property
    def is_plain(self) -> bool:
        """Whether the array is the user's columns as they are, with no categories and no indicators."""
        return self.slots == tuple((j, "value", None) for j in range(len(self.columns)))

    @cached_property
    def passes_numbers(self) -> bool:
        """Whether a table of numbers needs no further look. Numbers in place of dates do."""
        return self.is_plain and all(column.kind != "date" for column in self.columns)

    def __getstate__(self) -> dict[str, Any]:
        return {"columns": self.columns, "slots": self.slots, "one_hot": self.one_hot}  # without the caches

    @property
    def names(self) -> list[str]:
        """A name for each column of the array, such as "age", "city=Paris" or "age is missing"."""
        names = []
        for source, role, level in self.slots:
            suffix = "" if role != "indicator" else " is missing" if level is None else f"={level}"
            names.append(f"{self.columns[source].name}{suffix}")
        return names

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

    def transform(self, X: Any, estimator: Any = None, keep_gaps: bool = False) -> Array:
        """Return the array for new rows. With ``keep_gaps``, a gap that has no indicator stays NaN."""
        X = as_table(X)
        if self.passes_numbers and holds_only_numbers(X):
            numbers = read_numbers(X, estimator)
            self._check_header(X, numbers.shape[1], estimator)
            if keep_gaps or not np.isnan(numbers.min()):
                return numbers
        return self.encode(self.read(X, estimator), keep_gaps)

    def read(self, X: Any, estimator: Any = None) -> Array:
        """Return one column for each of the user's: its numbers with NaN in the gaps, or its codes."""
        raw = read_columns(X, estimator)
        self._check_header(X, len(raw), estimator)
        return np.column_stack(list(map(_values, self.columns, raw)))

    def encode(self, values: Array, keep_gaps: bool = False) -> Array:
        """Return the array for the result of ``read``."""
        check_memory(len(values) * len(self.slots), "Merge the rare levels of X's categories, or drop them.")
        array = np.take(values, self.sources, axis=1)
        is_indicator, gaps = self.is_indicator, np.isnan(array)
        if is_indicator.any():
            # A gap among numbers has no code, and shows in ``gaps`` instead.
            np.copyto(array, (array == self.marked_codes) | gaps, where=is_indicator)
        is_filled = ~is_indicator & (np.isin(self.sources, self.sources[is_indicator]) | (not keep_gaps))
        np.copyto(array, [self.columns[source].fill for source in self.sources], where=gaps & is_filled)
        return array

    def blank_unseen(self, array: Array) -> Array:
        """Return the array with NaN in place of the zeros by which indicators show an unseen level."""
        is_level = ~np.isnan(self.marked_codes)
        for source in np.unique(self.sources[is_level]):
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
            order.append(np.flatnonzero(is_level & (self.sources == source)))  # in the order of the codes
            rows = np.flatnonzero(values[:, source] >= 0)
            ones = np.ones(len(rows)), (rows, values[rows, source].astype(int))
            parts.append(sparse.csc_array(ones, shape=(len(values), len(order[-1]))))
        return sparse.hstack(parts, format="csc")[:, np.argsort(np.concatenate(order))].tocsr()

    def extended(self, X: Any, max_levels: int = MAX_STREAM_LEVELS) -> ColumnEncoder:
        """Return an encoder that also knows the levels and the gaps of X; this one, if none is new.

        The columns of the array keep their place and meaning. New ones come last, and are 0 in earlier rows.
        Once a category has ``max_levels``, further levels stay unseen.
        """
        X = as_table(X)
        if self.is_plain and holds_only_numbers(X) and not np.isnan(read_numbers(X).min()):
            return self
        raw = read_columns(X)
        self._check_header(X, len(raw), None)
        columns = list(self.columns)
        for j, (known, new) in enumerate(zip(self.columns, raw, strict=True)):
            if known.levels == (None,):  # After nothing but gaps, the first values show the column's kind.
                first = _describe(known.name, screen(new, known.name), None)
                if first.kind != "category" or not first.levels:
                    columns[j] = first if self.one_hot and first.kind != "category" else known
                    continue
            if known.levels:
                levels = _with_levels(known, new)
                columns[j] = known._replace(levels=levels[: max(max_levels, len(known.levels))])
        slots = _lay_out(columns, list(map(_values, columns, raw)), self.one_hot)
        grown = replace(self, columns=tuple(columns), slots=tuple(dict.fromkeys(self.slots + slots)))
        return self if (grown.columns, grown.slots) == (self.columns, self.slots) else grown

    def _check_header(self, X: Any, n_columns: int, estimator: Any) -> None:
        names, known = column_names(X), [column.name for column in self.columns]
        if estimator is not None:
            _check_names(estimator, X, n_columns, reset=False)
        elif n_columns != len(known):
            raise ValueError(f"X has {n_columns} features, but {len(known)} features are expected.")
        # scikit-learn compares only names that are text.
        is_mixed_up = set(names) == set(known) if estimator is not None else set(names) & set(known)
        if names != known and is_mixed_up:
            raise ValueError(f"X has the columns {names}, where {known} are expected, in that order.")


def fit_encoder(
    estimator: Any, X: Any, *, one_hot: bool, sample_weight: Any = None
) -> tuple[ColumnEncoder, Array]:
    """Return the encoder of a table, and its array; see ``read_table``."""
    encoder, values = read_table(estimator, X, one_hot=one_hot, sample_weight=sample_weight)
    return encoder, values if encoder.is_plain else encoder.encode(values)


def read_table(
    estimator: Any, X: Any, *, one_hot: bool, sample_weight: Any = None
) -> tuple[ColumnEncoder, Array]:
    """Return the encoder of a table, and what its ``read`` gives. Warn of columns that look like a mistake.

    An ``estimator`` other than None gets ``n_features_in_`` and ``feature_names_in_``.
    """
    raw = read_columns(X, estimator)
    if estimator is not None:
        _check_names(estimator, X, len(raw), reset=True)
    names = column_names(X) or [f"x{j}" for j in range(len(raw))]
    weights = (
        None if sample_weight is None else check_row_values(sample_weight, "sample_weight", len(raw[0][0]))
    )
    columns = [_describe(name, screen(new, name), weights) for name, new in zip(names, raw, strict=True)]
    values = list(map(_values, columns, raw))
    return ColumnEncoder(tuple(columns), _lay_out(columns, values, one_hot), one_hot), np.column_stack(values)


def read_levels(column: Labels) -> tuple[tuple[Any, ...], Array]:
    """Return the levels of a category in the encoder's order, and each row's position among them."""
    known = _describe(None, column, None)
    return known.levels, _values(known, column).astype(int)


def _check_names(estimator: Any, X: Any, n_columns: int, reset: bool) -> None:
    validate_data(
        estimator, X if is_table(X) else np.empty((0, n_columns)), reset=reset, skip_check_array=True
    )


def _describe(name: Any, column: Numbers | Labels | None, weights: Array | None) -> Column:
    if column is None:
        return Column(name, "category")
    if isinstance(column, Labels):
        return Column(name, "category", _with_levels(Column(name, "category"), column))
    is_present = ~np.isnan(column.values)
    if not is_present.any():
        return Column(name, "category", (None,))
    shares = is_present * (1.0 if weights is None or not weights[is_present].sum() > 0 else weights)
    finite = np.nan_to_num(column.values, posinf=0, neginf=0)
    return Column(name, column.kind, fill=float(finite @ (shares / shares.sum())))


def _with_levels(known: Column, new: Numbers | Labels) -> tuple[Any, ...]:
    """Return the known levels and then the new ones, in an order that does not depend on that of the rows."""
    labels = as_labels(new)
    pairs = zip(labels.labels, find_labels(labels.labels, known.levels), strict=True)
    fresh = {label_key(label): label for label, code in pairs if code is None}
    ranks = {label: rank for rank, label in enumerate(labels.order)}

    def place(label: Any) -> tuple[Any, ...]:
        return label is None, ranks.get(label, 0), label if isinstance(label, Real) else np.inf, str(label)

    return known.levels + tuple(sorted(fresh.values(), key=place))


def _values(known: Column, new: Numbers | Labels) -> Array:
    """Return a new column as numbers, or as the codes of the known levels."""
    if known.is_ignored:
        return np.zeros(len(new[0]))
    if known.kind == "category":
        return _codes(known, new)
    try:
        numbers = as_numbers(new)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"Column {known.name!r} of X held {known.kind}s in fit, but now holds text ({error}). "
            f"Convert it to {known.kind}s, with None or NaN for what is missing."
        ) from None
    if isinstance(new, Numbers):
        check_times(known.name, known.kind, known.fill, new)
    if np.isinf(numbers).any():
        raise ValueError(
            f"Column {known.name!r} of X contains infinity; put NaN there to mark it as missing."
        )
    return numbers


def _codes(known: Column, new: Numbers | Labels) -> Array:
    """Return the position of each row's level, or a negative code if it is unseen."""
    labels = as_labels(new)
    found, keys = find_labels(labels.labels, known.levels), list(map(label_key, labels.labels))
    unseen = sorted({key for key, code in zip(keys, found, strict=True) if code is None and key is not None})
    if isinstance(new, Numbers) and 1 < len(unseen) == len(set(keys) - {None}):
        check_codes(known.name, known.levels)
    spare = {None: UNSEEN_GAP} | {key: -2 - rank for rank, key in enumerate(unseen)}
    codes = [spare[key] if code is None else code for key, code in zip(keys, found, strict=True)]
    return np.array(codes, dtype=float)[labels.codes]


def _lay_out(columns: list[Column], values: list[Array], one_hot: bool) -> tuple[Slot, ...]:
    """Return the slots of each column in turn, and then the indicators of gaps among numbers."""
    slots = []
    for j, column in enumerate(columns):
        if column.kind != "category":
            slots.append(Slot(j, "value"))
        elif one_hot and column.levels:
            slots += [Slot(j, "indicator", level) for level in column.levels]
        else:
            slots.append(Slot(j, "code"))
    return (*slots, *(Slot(j, "indicator") for j, numbers in enumerate(values) if np.isnan(numbers).any()))
