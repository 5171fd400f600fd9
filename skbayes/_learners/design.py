"""The sparse design of a table: effects of levels, words and the calendar, and curves of numbers."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from skbayes._learners.targets import on_grid
from skbayes._utils.blocks import BLAS_SIZED, evenly_spaced, row_blocks
from skbayes._utils.tables.calendar import DAY, WEEKDAY, Cycle, shown_cycles
from skbayes._utils.tables.encoder import ColumnEncoder
from skbayes._utils.tables.words import Vocabulary
from skbayes._utils.typing import Array

N_KNOTS = 13  # of a number's curve, at its quantiles
MAX_DAYS = 50_000  # So many days from the first have an effect of their own.
SAMPLE_ROWS = 20_000  # the most rows from which quantiles are taken


@dataclass(frozen=True, eq=False)
class Design:
    """Each row has the same number of *entries*. An entry is the place of an effect and a factor on it.

    The effects come in groups that share a prior variance, in this order: the levels of each category, the
    words of each text, the knots of each curve, each straight line, and the constant. A date has a curve for
    its trend, its hour and its time of year, and levels for its weekday and for each day.
    """

    categories: Array  # the columns of X that hold codes
    dates: tuple[tuple[int, float, list[Cycle]], ...]  # each one's column, first day and cycles
    texts: tuple[tuple[Array, Vocabulary], ...]  # each one's columns and words
    numbers: Array  # the columns that have a line
    lines: Array  # (4, lines): the centre, the spread, and the two ends beyond which a line is flat
    curves: Array  # of the ``tracks``, those that have a curve
    knots: Array  # (curves, 25), ascending, and infinite after the last
    n_levels: Array  # of each category, then of each date's days and weekdays

    @classmethod
    def of(cls, X: Array, encoder: ColumnEncoder) -> Design:
        """Lay out the effects of encoded rows."""
        varies, sample = np.ptp(X, axis=0) > 0, evenly_spaced(X, SAMPLE_ROWS)
        categories = np.flatnonzero(encoder.is_code & varies)
        numbers = np.flatnonzero(~encoder.is_code & ~encoder.is_word & varies)
        n_levels, dates = list(X[:, categories].max(axis=0) + 1), []
        knots = [
            np.unique(np.quantile(x, np.linspace(0, 1, N_KNOTS), method="nearest")) for x in sample.T[numbers]
        ]
        for column in np.flatnonzero(encoder.is_date & varies).tolist():
            cycles, days = shown_cycles(X[:, column]), X[:, column] // DAY
            dates.append((column, float(days.min()), cycles))
            n_levels += [min(np.ptp(days) + 1, MAX_DAYS)] + [7] * (WEEKDAY in cycles)
            knots += [np.linspace(0, c.n_steps, 25) if c != WEEKDAY else np.zeros(1) for c in cycles]
        words = (
            encoder.is_word & (encoder.sources == j) for j in np.unique(encoder.sources[encoder.is_word])
        )
        texts = tuple((np.flatnonzero(columns), Vocabulary.of(X[:, columns])) for columns in words)
        curves = np.flatnonzero([len(each) > 2 for each in knots])
        padded = np.full((len(curves), 25), np.inf)
        for row, curve in zip(padded, curves, strict=True):
            row[: len(knots[curve])] = knots[curve]
        lines = _lines(X, numbers)
        return cls(categories, tuple(dates), texts, numbers, lines, curves, padded, np.array(n_levels, int))

    @cached_property
    def _n_knots(self) -> Array:
        return np.isfinite(self.knots).sum(axis=1)

    @cached_property
    def sizes(self) -> Array:
        """The number of effects in each group."""
        n_words = [len(vocabulary.hashes) for _, vocabulary in self.texts]
        return np.concatenate([self.n_levels, n_words, self._n_knots, np.ones(len(self.numbers) + 1)]).astype(
            int
        )

    @cached_property
    def groups(self) -> Array:
        """The group of each entry."""
        widths = [1] * len(self.n_levels) + [len(columns) for columns, _ in self.texts]
        return np.repeat(
            np.arange(len(self.sizes)), widths + [2] * len(self.curves) + [1] * (len(self.numbers) + 1)
        )

    @cached_property
    def starts(self) -> Array:
        """The place of each group's first effect."""
        return np.cumsum(self.sizes) - self.sizes

    def tracks(self, X: Array) -> Array:
        """Return the numbers, and then each date's position in each of its cycles."""
        positions = (cycle.position(X[:, [j]]) for j, _, cycles in self.dates for cycle in cycles)
        return np.concatenate([X[:, self.numbers], *positions], axis=1)

    def levels(self, X: Array) -> Array:
        """Return the code of each row's level in each category, and then of its days and weekdays."""
        parts = [X[:, self.categories]]
        for j, first_day, cycles in self.dates:
            parts += [X[:, [j]] // DAY - first_day] + [WEEKDAY.position(X[:, [j]])] * (WEEKDAY in cycles)
        return np.concatenate(parts, axis=1).astype(int)

    def entries(self, X: Array) -> tuple[Array, Array]:
        """Return the places and the factors, both (n, entries). What fit has not seen has the factor 0."""
        levels = self.levels(X)
        is_known = (levels >= 0) & (levels < self.n_levels)
        pairs: list[tuple[Array, Array]] = [(levels * is_known, is_known)]
        pairs += [vocabulary.weigh(X[:, columns]) for columns, vocabulary in self.texts]

        # A curve is straight between its knots, and flat beyond them.
        values, curves = self.tracks(X)[:, self.curves], np.arange(len(self.curves))
        left = np.minimum((values[..., None] >= self.knots[:, 1:]).sum(axis=2), self._n_knots - 2)
        low, high = self.knots[curves, left], self.knots[curves, left + 1]
        share = (np.minimum(np.maximum(values, low), high) - low) / (high - low)
        places, factors = left[..., None] + (0, 1), share[..., None] * (-1, 1) + (1, 0)
        pairs.append((places.reshape(len(X), -1), factors.reshape(len(X), -1)))

        centre, spread, least, most = self.lines
        lines = np.ones((len(X), len(centre) + 1))
        lines[:, :-1] = (np.minimum(np.maximum(X[:, self.numbers], least), most) - centre) / spread
        pairs.append((np.zeros(lines.shape, int), lines))
        places, factors = (np.concatenate(each, axis=1) for each in zip(*pairs, strict=True))
        return places + self.starts[self.groups], on_grid(factors)

    def matrix(self, X: Array) -> Any:
        """Return the design as a sparse matrix."""
        parts = []
        for rows in row_blocks(len(X), len(self.groups), BLAS_SIZED // 4):
            places, factors = self.entries(X[rows])
            ends = np.arange(len(places) + 1, dtype=np.int32) * places.shape[1]
            shape = len(places), self.sizes.sum()
            parts.append(sparse.csr_array((factors.ravel(), places.ravel().astype(np.int32), ends), shape))
            parts[-1].eliminate_zeros()
        return sparse.vstack(parts, format="csr")


def _lines(X: Array, numbers: Array) -> Array:
    """Return ``Design.lines``. A line goes on beyond the data, but not as far as a wild value."""
    lines = np.empty((4, len(numbers)))
    for line, values in zip(lines.T, (X[:, j] for j in numbers), strict=True):
        low, high = np.quantile(values, [0.01, 0.99], method="nearest")
        reach = 3 * (high - low) or np.inf
        ends = max(low - reach, 2 * values.min() - high), min(high + reach, 2 * values.max() - low)
        centre, width = float(np.median(values)), ends[1] - ends[0]
        scaled = (values.clip(*ends) - centre) / width
        line[:] = centre + width * scaled.mean(), width * scaled.std(), *ends
    return lines
