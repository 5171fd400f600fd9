"""The columns that ``TableEncoder`` derives: the calendar of dates, topics of sentences, means of levels."""

from __future__ import annotations

from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.extmath import randomized_svd

from skbayes._utils.tables.calendar import Cycle
from skbayes._utils.tables.words import Vocabulary
from skbayes._utils.typing import Array

N_FOLDS = 5  # A training row's level gets its mean from the rows of the other folds.
MAX_CLASSES = 10  # The commonest labels get a column each. Whole numbers with more values are amounts.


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


class LevelMeans(NamedTuple):
    """A category of many levels as a few columns: the level's position, its count, and its mean targets."""

    source: int
    table: Array  # (levels + 1, columns), of which the last row is for an unseen level

    @classmethod
    def of(cls, source: int, n_levels: int, codes: Array, targets: Array) -> LevelMeans:
        """Learn from each row's level, and from its targets, (rows, k).

        A mean is drawn to the overall one by the ratio of the variance within levels to that between them,
        which a one-way analysis of variance estimates (Micci-Barreca 2001).
        """
        codes, centre = np.where(codes >= 0, codes, n_levels).astype(int), targets.mean(axis=0)
        marks = sparse.csr_array(
            (np.ones(len(codes)), (codes, np.arange(len(codes)))), (n_levels + 1, len(codes))
        )
        scale = np.abs(targets - centre).max(axis=0, initial=0) + np.finfo(float).tiny
        counts, sums = marks.sum(axis=1)[:, None], marks @ (centred := (targets - centre) / scale)
        n_seen, explained = np.count_nonzero(counts), (sums**2 / counts.clip(1)).sum(axis=0)
        within = ((centred**2).sum(axis=0) - explained).clip(0) / max(len(codes) - n_seen, 1)
        between = (explained - (n_seen - 1) * within).clip(0) / len(codes)
        means = centre + scale * between * sums / (counts * between + within + np.finfo(float).tiny)
        return cls(source, np.column_stack([np.append(np.arange(n_levels), -1), counts, means]))

    def encode(self, values: Array) -> Array:
        """Return the columns, given what the encoder has read."""
        return self.table[np.fmax(values[:, self.source], -1).astype(int)]

    def encode_training(self, values: Array, targets: Array) -> Array:
        """Return the same for the rows of ``fit``, without their own targets, which a model would exploit."""
        columns, folds = self.encode(values), np.random.default_rng(0).permutation(len(values)) % N_FOLDS
        columns[:, 1] -= 1
        for fold in np.unique(folds):
            codes, others = values[folds != fold, self.source], targets[folds != fold]
            without = self.of(self.source, len(self.table) - 1, codes, others)
            columns[folds == fold, 2:] = without.encode(values[folds == fold])[:, 2:]
        return columns

    @property
    def suffixes(self) -> list[str]:
        """What follows the source's name in that of each column."""
        return ["", " count", *(f" mean {k}" for k in range(self.table.shape[1] - 2))]


def as_targets(y: Any, n_rows: int) -> Array:
    """Return what to average for each level, (rows, k): amounts as they are, and labels as marks."""
    if y is None:
        return np.empty((n_rows, 0))
    y = np.asarray(y)
    if len(y) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but y has {len(y)}.")
    parts = []
    for column in y.reshape(n_rows, -1).T:
        labels, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
        if len(labels) > MAX_CLASSES and all(isinstance(label, Real) for label in labels[[0, -1]]):
            parts.append(check_array(column[:, None], input_name="y"))
        else:
            commonest = np.argsort(-counts, kind="stable")[: 1 if len(labels) == 2 else MAX_CLASSES]
            parts.append(codes[:, None] == commonest)
    return np.hstack(parts, dtype=float)


def _weighted(vocabulary: Vocabulary, words: Array) -> Any:
    places, weights = vocabulary.weigh(words)
    ends = np.arange(len(words) + 1) * words.shape[1]
    return sparse.csr_array((weights.ravel(), places.ravel(), ends), (len(words), len(vocabulary.hashes)))
