"""The columns that ``TableEncoder`` derives: the calendar of dates, and the topics of sentences."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from skbayes._utils.tables.calendar import Cycle
from skbayes._utils.tables.words import Vocabulary
from skbayes._utils.typing import Array


class CalendarColumns(NamedTuple):
    """Where a date lies in one cycle: as a number, or with a mark for each step."""

    source: int
    cycle: Cycle
    one_hot: bool

    def encode(self, values: Array) -> Array:
        """Return the columns, given what the encoder has read. A gap gets -1, or no mark."""
        positions = np.nan_to_num(self.cycle.position(values[:, [self.source]]), nan=-1)
        steps = np.floor(positions + 1e-9)
        return (
            1.0 * (steps == np.arange(self.cycle.n_steps))
            if self.one_hot
            else steps
            if self.cycle.name == "weekday"
            else positions
        )

    @property
    def suffixes(self) -> list[str]:
        """What follows the source's name in that of each column."""
        return [
            f" {self.cycle.name}{step}"
            for step in ([f"={k}" for k in range(self.cycle.n_steps)] if self.one_hot else [""])
        ]


class Topics(NamedTuple):
    """The leading directions of a text's TF-IDF: latent semantic analysis (Deerwester et al. 1990)."""

    source: int
    places: Array  # of its words in what the encoder reads
    vocabulary: Vocabulary
    directions: Array  # (words, topics)

    @classmethod
    def of(cls, source: int, places: Array, values: Array, n_topics: int) -> Topics:
        """Learn from what the encoder has read."""
        vocabulary = Vocabulary.of(values[:, places])
        matrix = _weighted(vocabulary, np.unique(values[:, places], axis=0))
        return cls(
            source,
            places,
            vocabulary,
            randomized_svd(matrix, min(n_topics, *matrix.shape), random_state=0)[2].T,
        )

    def encode(self, values: Array) -> Array:
        """Return the columns, given what the encoder has read."""
        return _weighted(self.vocabulary, values[:, self.places]) @ self.directions

    @property
    def suffixes(self) -> list[str]:
        """What follows the source's name in that of each column."""
        return [f" topic {k}" for k in range(self.directions.shape[1])]


def _weighted(vocabulary: Vocabulary, words: Array) -> Any:
    places, weights = vocabulary.weigh(words)
    ends = np.arange(len(words) + 1) * words.shape[1]
    return sparse.csr_array((weights.ravel(), places.ravel(), ends), (len(words), len(vocabulary.hashes)))
