"""What a linear model remembers of its rows, so that ``partial_fit`` can go on.

A complete row with Gaussian noise goes into a summary of bounded size, and loses nothing by it. What any
other row says depends on the posterior, so it is held and read again at each update. Once many are held,
those whose sites can hardly move any more are *frozen*: their sites go into a summary of their own.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skbayes._linear.rows import RowSummary
from skbayes._utils.blocks import dense
from skbayes._utils.tables.encoder import ColumnEncoder
from skbayes._utils.typing import Array


class Batch(NamedTuple):
    """Training rows, with k targets each."""

    values: Any  # as the encoder reads them or, without one, the user's X
    Y: Array
    counts: Array
    scales: Array
    offsets: Array  # what is added to the function
    censored: Array  # (n, k)

    def take(self, rows: Array) -> Batch:
        """Return a copy of the rows that a mask selects."""
        return Batch(*(each[rows] for each in self))

    def followed_by(self, other: Batch) -> Batch:
        """Return these rows and then the others."""
        rest = map(np.concatenate, zip(self[1:], other[1:], strict=True))
        return Batch(stack_rows(self.values, other.values), *rest)


def stack_rows(*tables: Any) -> Any:
    """Return tables of numbers one below the other. The result is sparse if one is, and none has gaps."""
    if any(map(sparse.issparse, tables)) and all(sparse.issparse(X) or not np.isnan(X.sum()) for X in tables):
        return sparse.vstack([sparse.csr_array(X, dtype=float) for X in tables], format="csr")
    return np.vstack([dense(X) for X in tables])


class FixedRows(NamedTuple):
    """Rows with Gaussian noise that stand for a summary, for one output."""

    design: Any
    y: Array
    weights: Array
    n_rows: float  # how many they stand for
    log_noise_scale: float


def fixed_rows(summary: RowSummary, n_outputs: int, output: int, n_terms: int) -> list[FixedRows]:
    """Return the rows that stand for a summary, unless it is empty."""
    if summary.store is None:
        return []
    X, Y, weights = summary.store.as_rows(n_outputs)
    if X.shape[1] < n_terms:
        X = sparse.csr_array(X) @ sparse.eye_array(X.shape[1], n_terms, format="csr")
    return [FixedRows(X, Y[:, output], weights, summary.count, summary.log_noise_scale)]


@dataclass(frozen=True, eq=False)
class Memory:
    """All rows so far. A summary may lack the latest terms, which are 0 in its rows."""

    n_outputs: int
    summary: RowSummary = field(default_factory=RowSummary)
    held: Batch | None = None
    frozen: tuple[RowSummary, ...] = ()  # one for each latent function
    unscaled: RowSummary | None = None  # the summary without any noise scales, to model gaps by
    n_rows: int = 0
    count: float = 0.0  # the sum of sample_weight
    y_total: Any = 0.0  # the sum of each output, by which its rows are known again

    @property
    def is_fixed(self) -> bool:
        """Whether some rows can no longer be read again."""
        return bool(self.summary.n_rows or self.frozen)

    def weighted_rows(self) -> Batch | None:
        """Return the held rows that have some weight, if there are any."""
        if self.held is None or not self.held.counts.any():
            return None
        return self.held if self.held.counts.all() else self.held.take(self.held.counts > 0)

    def holding(self, batch: Batch) -> Memory:
        """Return the memory with more rows, which it refers to and does not copy."""
        held = batch if self.held is None else self.held.followed_by(batch)
        n_rows, count = self.n_rows + len(batch.Y), self.count + batch.counts.sum()
        return replace(
            self, held=held, n_rows=n_rows, count=count, y_total=self.y_total + batch.Y.sum(axis=0)
        )

    def keeping(self, rows: Array) -> Memory:
        """Return the memory with its own copy of some of the held rows."""
        return replace(self, held=self.held.take(rows) if self.held and rows.any() else None)

    def restated(self, earlier: ColumnEncoder, encoder: ColumnEncoder) -> Memory:
        """Return the memory after a column has changed its reading."""
        # Rows are held while a reading is open, so a summary can only have seen that column empty.
        shifts = [
            (term, earlier.gap_markers[source], encoder.columns[source].fill)
            for term, (source, role, _) in enumerate(encoder.slots)
            if role == "value" and earlier.columns[source].is_empty and source in earlier.gap_markers
        ]

        def filled(summary: RowSummary, n_outputs: int) -> RowSummary:
            return summary.widened(len(encoder.slots), n_outputs).shifted(shifts) if shifts else summary

        held = self.held and self.held._replace(values=encoder.restated(earlier, dense(self.held.values)))
        frozen = tuple(filled(summary, 1) for summary in self.frozen)
        summary = filled(self.summary, self.n_outputs)
        unscaled = self.unscaled and filled(self.unscaled, self.n_outputs)
        return replace(self, summary=summary, held=held, frozen=frozen, unscaled=unscaled)

    def summarizing(self, design: Any, batch: Batch, precise: bool, may_borrow: bool) -> Memory:
        """Return the memory with these rows in its summary."""

        def extended(summary: RowSummary, scales: Array) -> RowSummary:
            summary = summary.widened(design.shape[1], self.n_outputs)
            with np.errstate(over="ignore", invalid="ignore"):  # build_problem reports an overflow
                return summary.extended(design, batch.Y, batch.counts, scales, precise, may_borrow)

        unscaled = self.unscaled or (self.summary if (batch.scales != 1).any() else None)
        unscaled = unscaled and extended(unscaled, np.ones_like(batch.scales))
        return replace(self, summary=extended(self.summary, batch.scales), unscaled=unscaled)

    def fixed_rows(self, n_terms: int, function: int) -> list[FixedRows]:
        """Return rows that stand for the summary, and for the frozen sites, of one latent function."""
        frozen = fixed_rows(self.frozen[function], 1, 0, n_terms) if self.frozen else []
        return fixed_rows(self.summary, self.n_outputs, function, n_terms) + frozen
