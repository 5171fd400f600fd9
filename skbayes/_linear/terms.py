"""From the user's table to the *terms* of the model: each number, each level and each mark of a gap.

A table of numbers without gaps is its own design. It needs no encoder, and is not copied.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import assert_all_finite

from skbayes._utils.blocks import dense
from skbayes._utils.tables.encoder import ColumnEncoder, read_table
from skbayes._utils.tables.frames import as_table, column_names, holds_only_numbers
from skbayes._utils.tables.identifiers import may_name_identifier
from skbayes._utils.tables.schema import UNSEEN_GAP
from skbayes._utils.typing import Array
from skbayes._utils.validation import validate_rows

MAX_LEVELS = 2_000_000  # of all categories together
MAX_DENSE_TERMS = 20  # With more terms than this for each column, the design is sparse.
# The types of X that are used as they are, without a float64 copy.
DTYPES = [np.float64, np.float32, np.int64, np.int32, np.uint8, np.bool_]


@dataclass(frozen=True, eq=False)
class Terms:
    """The columns of the design, as the training rows show them."""

    encoder: ColumnEncoder | None  # None while X has been nothing but numbers without gaps
    mean: Array
    std: Array  # about 0, if the model has no intercept
    shown: Array  # the terms of ``coef_``, in its order
    levels: dict[int, Array]  # the terms of each category's levels
    marks: dict[int, int]  # the term that marks the gaps of each column that had some
    grouped: tuple[int, ...] = ()  # the categories with so many levels that they take sparse algebra
    absent: tuple[int, ...] = ()  # the columns in which a gap hides no value

    @classmethod
    def of(
        cls, encoder: ColumnEncoder | None, mean: Array, std: Array, grouped: tuple[int, ...] = ()
    ) -> Self:
        """Sort the encoder's terms. A level or a gap that has no weight counts as unseen."""
        if encoder is None:
            return cls(None, mean, std, np.arange(len(mean)), {}, {})
        is_level = (mean > 0) & ~np.isnan(encoder.marked_codes)
        is_level[list(encoder.gap_markers.values())] = False
        found = {j: np.flatnonzero((encoder.sources == j) & is_level) for j in categories(encoder)}
        levels, markers = {j: terms for j, terms in found.items() if len(terms)}, encoder.gap_markers.items()
        marks = {j: term for j, term in markers if mean[term] > 0 and not encoder.columns[j].is_ignored}
        return cls(
            encoder, mean, std, shown_terms(encoder), levels, marks, tuple(j for j in grouped if j in levels)
        )

    @property
    def sources(self) -> Array:
        """The user's column from which each term comes."""
        return np.arange(len(self.mean)) if self.encoder is None else self.encoder.sources


def categories(encoder: ColumnEncoder) -> list[int]:
    """Return the user's columns that hold levels."""
    return [j for j, column in enumerate(encoder.columns) if column.levels and not column.is_ignored]


def shown_terms(encoder: ColumnEncoder) -> Array:
    """Return the terms but the marks of gaps, and those that a stream has left idle."""
    shown = []
    for term, (source, role, level) in enumerate(encoder.slots):
        column = encoder.columns[source]
        if column.kind != "category":
            is_shown = role == "value"
        else:
            is_shown = role == "indicator" and (level is not None or column.is_empty)
        shown += [term] * is_shown
    # An identifier has no level, and shows as its first term.
    sources, firsts = np.unique(encoder.sources, return_index=True)
    terms = np.union1d(shown, firsts[~np.isin(sources, encoder.sources[shown])]).astype(int)
    return terms[np.argsort(encoder.sources[terms])] if len(terms) == len(sources) else terms


def read_rows(
    estimator: Any, X: Any, encoder: ColumnEncoder | None, *, first: bool = False, learn: bool = False
) -> tuple[ColumnEncoder | None, Any, bool]:
    """Return the encoder, the rows, and whether they are a design already or else the encoder's values.

    With ``learn`` the encoder takes in new levels and gaps, and with ``first`` it is made anew.
    """
    X, is_plain = as_table(X), encoder is None or encoder.passes_numbers
    if first and any(map(may_name_identifier, column_names(X))):
        is_plain = not holds_only_numbers(X)  # A sparse frame stays sparse: "key" is a word of a text there.
    if is_plain and holds_only_numbers(X, allow_sparse=True) and not np.ma.is_masked(X):
        numbers = validate_rows(
            estimator, X, first, accept_sparse="csr", dtype=DTYPES, ensure_all_finite=False
        )
        if not _has_gaps(numbers, allow_nan=not sparse.issparse(X)):
            return encoder, sparse.csr_array(numbers) if sparse.issparse(numbers) else numbers, True
    if first:
        encoder, values = read_table(estimator, X, one_hot=True)
    elif learn:
        encoder = encoder or plain_encoder(estimator)
        encoder, values = encoder.extended(X, MAX_LEVELS + 1, estimator, may_restate=True)
    else:
        encoder = encoder or plain_encoder(estimator)
        values = encoder.read(X, estimator)
    check_levels(encoder, categories(encoder), MAX_LEVELS, "The categories of X")
    return encoder, values, False


def count_levels(encoder: ColumnEncoder, columns: Iterable[int]) -> int:
    """Return the number of levels in these columns together."""
    return sum(len(encoder.columns[j].levels) for j in columns)


def check_levels(encoder: ColumnEncoder, columns: list[int], limit: int, subject: str) -> None:
    """Refuse more than ``limit`` levels in these columns together."""
    if count_levels(encoder, columns) > limit:
        largest = max((encoder.columns[j] for j in columns), key=lambda column: len(column.levels))
        raise ValueError(
            f"{subject} have over {limit:,} levels, most of all column {largest.name!r}. "
            "Merge its rare levels, or drop it."
        )


def plain_encoder(estimator: Any) -> ColumnEncoder:
    """Return the encoder of an estimator that has seen nothing but numbers."""
    n_columns, fit = estimator.n_features_in_, getattr(estimator, "_fit", None)
    moments = (0.0, None) if fit is None else (fit.terms.mean, fit.terms.std)
    return ColumnEncoder.for_numbers(n_columns, getattr(estimator, "feature_names_in_", None), *moments)


def _has_gaps(numbers: Any, allow_nan: bool) -> bool:
    """Return whether a table holds NaN. Refuse infinity."""
    with np.errstate(over="ignore", invalid="ignore"):
        if numbers.dtype.kind != "f" or np.isfinite(
            (numbers @ np.ones(numbers.shape[1], numbers.dtype)).sum()
        ):
            return False
    assert_all_finite(numbers, allow_nan=allow_nan, input_name="X")
    return bool(np.isnan(numbers.data if sparse.issparse(numbers) else numbers).any())


def encode(encoder: ColumnEncoder | None, values: Any) -> Any:
    """Return the design for the encoder's values, in which only columns that have a mark have gaps."""
    if encoder is None or encoder.is_plain:
        return values
    values = dense(values).astype(float, copy=False)
    is_sparse = len(encoder.slots) > MAX_DENSE_TERMS * len(encoder.columns)
    return encoder.encode_sparsely(values) if is_sparse else encoder.encode(values)


def find_gaps(encoder: ColumnEncoder, values: Any) -> Array:
    """Return which of the encoder's values are missing. A column that is ignored has no gaps."""
    is_gap = np.isnan(values := dense(values))
    for j in categories(encoder):
        known = encoder.columns[j].levels
        is_gap[:, j] = values[:, j] == (known.index(None) if None in known else UNSEEN_GAP)
    return is_gap


def term_notes(encoder: ColumnEncoder) -> Array:
    """Say which terms are ignored, and which have a unit that the user did not choose."""
    times, notes = ("date", "duration"), []
    for source, role, _ in encoder.slots:
        column = encoder.columns[source]
        is_time = column.kind in times and role == "value"
        notes.append("ignored" if column.is_ignored else "per second" if is_time else "")
    return np.array(notes)
