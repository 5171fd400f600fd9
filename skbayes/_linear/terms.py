"""From the user's table to the *terms* of the model: each number, each level and each mark of a gap.

A table of numbers without gaps is its own design. It needs no encoder, and is not copied.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import assert_all_finite

from skbayes._linear.rows import RowSummary
from skbayes._utils.tables.encoder import ColumnEncoder, read_table
from skbayes._utils.tables.frames import as_table, column_names, holds_only_numbers
from skbayes._utils.tables.identifiers import may_name_identifier
from skbayes._utils.typing import Array
from skbayes._utils.validation import validate_rows

MAX_LEVELS = 5000  # of all categories together, since a fit is cubic in their number
MAX_DENSE_TERMS = 20  # With more terms than this for each column, the design is sparse.
# The types of X that are used as they are, without a float64 copy.
DTYPES = [np.float64, np.float32, np.int64, np.int32, np.uint8, np.bool_]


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
            return encoder, numbers, True
    if first:
        encoder, values = read_table(estimator, X, one_hot=True)
    elif learn:
        encoder = encoder or plain_encoder(estimator)
        encoder, values = encoder.extended(X, MAX_LEVELS + 1, estimator, may_restate=True)
    else:
        encoder = encoder or plain_encoder(estimator)
        values = encoder.read(X, estimator)
    if sum(len(column.levels) for column in encoder.columns) > MAX_LEVELS:
        largest = max(encoder.columns, key=lambda column: len(column.levels))
        raise ValueError(
            f"The categories of X have over {MAX_LEVELS:,} levels, most of all column {largest.name!r}. "
            "Merge its rare levels, or drop it."
        )
    return encoder, values, False


def plain_encoder(estimator: Any) -> ColumnEncoder:
    """Return the encoder of an estimator that has seen nothing but numbers."""
    n_columns, store = estimator.n_features_in_, estimator._rows.store
    means = 0.0 if store is None else store.mean[:n_columns]
    stds = getattr(estimator, "_x_std", np.zeros(n_columns))
    return ColumnEncoder.for_numbers(n_columns, getattr(estimator, "feature_names_in_", None), means, stds)


def _has_gaps(numbers: Any, allow_nan: bool) -> bool:
    """Return whether a table holds NaN. Refuse infinity."""
    with np.errstate(over="ignore", invalid="ignore"):
        if numbers.dtype.kind != "f" or np.isfinite(numbers.sum()):
            return False
    assert_all_finite(numbers, allow_nan=allow_nan, input_name="X")
    return bool(np.isnan(numbers.data if sparse.issparse(numbers) else numbers).any())


def encode(encoder: ColumnEncoder, values: Array) -> Any:
    """Return the design for the encoder's values."""
    is_sparse = len(encoder.slots) > MAX_DENSE_TERMS * len(encoder.columns)
    return encoder.encode_sparsely(values) if is_sparse else encoder.encode(values)


def refill(
    encoder: ColumnEncoder, seen: RowSummary, n_seen_terms: int, values: Array, weights: Array
) -> tuple[ColumnEncoder, RowSummary]:
    """Prepare for more rows: fill gaps with the mean of all values so far, in the earlier rows too.

    The earlier rows get the new terms, as zeros. The result does not depend on how a stream is cut.
    """
    seen = seen.widened(n_seen_terms, len(encoder.slots))
    columns, markers = list(encoder.columns), encoder.gap_markers
    mean = np.zeros(len(encoder.slots)) if seen.store is None else seen.store.mean
    weight, shifts = 0.0 if seen.store is None else seen.store.weight, []
    for term, (source, role, _) in enumerate(encoder.slots):
        if role != "value" or source not in markers:
            continue
        # The earlier gaps hold the mean of their column, so its mean is that of its values.
        is_present, earlier = ~np.isnan(values[:, source]), weight * (1 - mean[markers[source]])
        earlier *= earlier > 1e-12 * weight  # Less is the rounding of a column of gaps.
        fill = mean[term] if earlier else columns[source].fill
        if total := earlier + weights[is_present].sum():
            fill += weights[is_present] / total @ (values[is_present, source] - fill)
        columns[source] = columns[source]._replace(fill=float(fill))
        if mean[markers[source]]:
            shifts.append((term, markers[source], fill - mean[term]))
    return replace(encoder, columns=tuple(columns)), seen.shifted(shifts)


def level_groups(encoder: ColumnEncoder | None, seen: RowSummary) -> dict[int, Array]:
    """Return the terms of each category's levels. A level that has no weight counts as unseen."""
    if encoder is None or seen.store is None:
        return {}
    is_seen = seen.store.mean[: len(encoder.slots)] > 0
    categories = (j for j, column in enumerate(encoder.columns) if column.levels and not column.is_ignored)
    return {j: np.flatnonzero((encoder.sources == j) & is_seen) for j in categories}


def term_notes(encoder: ColumnEncoder) -> Array:
    """Say which terms are ignored, and which have a unit that the user did not choose."""
    times, notes = ("date", "duration"), []
    for source, role, _ in encoder.slots:
        column = encoder.columns[source]
        is_time = column.kind in times and role == "value"
        notes.append("ignored" if column.is_ignored else "per second" if is_time else "")
    return np.array(notes)
