"""The rows of a stream that may have to be read again, which a summary of them would not allow."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from skbayes._linear.rows import RowSummary
from skbayes._utils.tables.encoder import ColumnEncoder
from skbayes._utils.typing import Array


class Backlog(NamedTuple):
    """Rows that wait to be added to a summary, or that were added while a column's reading was open."""

    seen: RowSummary  # the summary of the rows before them
    n_seen_terms: int
    values: Array  # as the encoder reads them
    Y: Array
    counts: Array
    scales: Array

    def followed_by(self, batch: Backlog, earlier: ColumnEncoder, encoder: ColumnEncoder) -> Backlog:
        """Return these rows, which ``earlier`` has read, and a batch, all as ``encoder`` reads them."""
        own = encoder.restated(earlier, self.values), self.Y, self.counts, self.scales
        return Backlog(self.seen, self.n_seen_terms, *map(np.concatenate, zip(own, batch[2:], strict=True)))
