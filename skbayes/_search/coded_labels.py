"""A pipeline for classifiers that take only the labels 0, 1, 2 and so on."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from skbayes._utils.typing import Array


class CodedLabels(Pipeline):
    """Its steps see each label as its position among the sorted classes, and its user sees the labels."""

    def fit(self, X: Any, y: Any = None, **params: Any) -> CodedLabels:
        check_classification_targets(y)
        self._labels = np.unique(y := column_or_1d(y))
        return super().fit(X, self.codes(y), **params)

    def codes(self, y: Any) -> Array:
        """Return the position of each label. One that ``fit`` did not see gets a neighbour's."""
        return np.searchsorted(self._labels[:-1], column_or_1d(y))

    @property
    def classes_(self) -> Array:
        return self._labels

    def predict(self, X: Any, **params: Any) -> Array:
        codes = np.ravel(super().predict(X, **params)).astype(int)
        return self._labels[codes]

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        return float(np.average(self.predict(X) == column_or_1d(y), weights=sample_weight))
