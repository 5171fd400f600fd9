"""Sentences as bags of words. A word is known by its hash, so a stream needs no growing vocabulary."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from sklearn.feature_extraction.text import HashingVectorizer

from skbayes._utils.blocks import evenly_spaced
from skbayes._utils.tables.columns import Labels, Numbers
from skbayes._utils.tables.frames import objects
from skbayes._utils.typing import Array

MIN_TEXTS = 20  # With fewer distinct texts, a column is a plain category.
MIN_WORDS = 3  # in the average text; names and codes have fewer
MAX_WORDS = 200  # the most distinct words that are read from one text
SAMPLE_TEXTS = 2000  # the most texts from which these counts are taken

_hasher = HashingVectorizer(n_features=2**24, binary=True, norm=None, strip_accents="unicode")


def _bags(labels: Any) -> Any:
    return _hasher.transform([label if isinstance(label, str) else "" for label in labels])


def room_for_words(column: Numbers | Labels) -> int:
    """Return how many words to read from each row of a category; 0 unless it holds sentences."""
    if isinstance(column, Numbers) or len(counts := column.counts()) < MIN_TEXTS:
        return 0
    texts = evenly_spaced(objects(sorted(map(str, counts))), SAMPLE_TEXTS)
    if np.mean([sum(any(map(str.isalpha, word)) for word in text.split()) for text in texts]) < MIN_WORDS:
        return 0
    return int(min(1.5 * np.quantile(np.diff(_bags(texts).indptr), 0.99), MAX_WORDS))


def read_words(column: Numbers | Labels, room: int) -> Array:
    """Return the ascending hashes of each row's distinct words, and then zeros, (n, room)."""
    if isinstance(column, Numbers):
        return np.zeros((len(column.values), room))
    bags = _bags(column.labels).tocoo()
    places = np.arange(bags.nnz) - np.searchsorted(bags.row, bags.row)
    words, fits = np.zeros((len(column.labels), room)), places < room
    words[bags.row[fits], places[fits]] = bags.col[fits]
    return words[column.codes]


class Vocabulary(NamedTuple):
    """The words that several texts share, and their inverse document frequencies."""

    hashes: Array  # ascending, from the 0 that stands for no word
    rarities: Array

    @classmethod
    def of(cls, words: Array) -> Vocabulary:
        """Learn from the result of ``read_words``. Texts that repeat count once."""
        words = np.unique(words, axis=0)
        hashes, counts = np.unique(words[words > 0], return_counts=True)
        rarities = 1 + np.log(len(words) / counts)
        return cls(np.append(0, hashes[counts > 1]), np.append(0, rarities[counts > 1]))

    def weigh(self, words: Array) -> tuple[Array, Array]:
        """Return each word's place in the vocabulary and its TF-IDF, which is 0 for an unknown word."""
        places = np.searchsorted(self.hashes[:-1], words)
        weights = self.rarities[places] * (self.hashes[places] == words)
        return places, weights / np.linalg.norm(weights, axis=1, keepdims=True).clip(min=1)
