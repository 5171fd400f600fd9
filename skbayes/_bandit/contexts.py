"""The reading of contexts: raw tables become arrays, whose columns may grow as a stream shows new levels."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import validate_data

from skbayes._bandit.backlog import Backlog
from skbayes._bandit.inputs.values import count_rows
from skbayes._bandit.rewards.base import RewardModel
from skbayes._bandit.rewards.scale import check_state_size
from skbayes._utils.blocks import dense
from skbayes._utils.extremes import MAX_MAGNITUDE, check_magnitude
from skbayes._utils.tables.encoder import ColumnEncoder, read_table
from skbayes._utils.typing import Array

MAX_LEVELS = 200  # A stream stops adding levels to a category here, as an update's cost is cubic in them.


class ContextReader(BaseEstimator):
    """The part of ``ThompsonBandit`` that checks and encodes X."""

    features: Any

    _model: RewardModel
    _classes: Array
    _has_context: bool | None  # None before any data
    _takes_raw_contexts: bool  # whether a frozen transformer gets X untouched
    _encoder: ColumnEncoder
    # A column that comes into use late is 0 in the earlier rows. Its numbers therefore count from their mean.
    _origins: Array | float = 0.0
    _backlog: Backlog | None = None

    def _check_contexts(self, X: Any, n_rows: int | None = None, learning: bool = False) -> Any:
        """Return X as the model takes it: a float array, or untouched for a frozen transformer."""
        if X is None:
            if self._has_context:
                raise ValueError(
                    "The context X is missing; this bandit has learned from contexts, and needs one per row."
                )
            return None
        if self._has_context is False:
            raise ValueError(
                "This bandit has learned without context, so X must be None; call fit to start afresh."
            )
        if self._has_context is None:
            # Only learning may fix the columns, so an earlier decision is checked on a spare bandit.
            if learning or not _is_plain_array(X):
                X = (self if learning else type(self)())._read_first(
                    X, isinstance(self.features, FrozenEstimator)
                )
        elif self._takes_raw_contexts:
            validate_data(self, X, reset=False, skip_check_array=True)
        elif not self._is_clean(X):
            X = self._read_later(dense(X), learning)
        if n_rows is not None and count_rows(X) != n_rows:
            raise ValueError(f"X and y have inconsistent numbers of samples: {count_rows(X)} and {n_rows}.")
        return X

    def _read_first(self, X: Any, keep_raw: bool) -> Any:
        self._takes_raw_contexts = keep_raw
        if keep_raw:
            return validate_data(self, X, reset=True, skip_check_array=True)
        self._encoder, values = read_table(self, dense(X), one_hot=True)
        contexts = self._encoder.encode(values)
        self._backlog = Backlog(values, contexts.shape[1]) if self._encoder.is_open else None
        check_magnitude(contexts, "X", smallest=0)
        return contexts

    def _read_later(self, X: Any, learning: bool) -> Array:
        contexts = self._learn_columns(X) if learning else self._encoder.transform(X, self)
        check_magnitude(contexts, "X", smallest=0)
        return contexts - self._origins

    def _learn_columns(self, X: Any) -> Array:
        """Teach the encoder new rows and return them encoded. Bring the model into line with its columns."""
        earlier, backlog = self._encoder, self._backlog
        encoder, values = earlier.extended(X, MAX_LEVELS, self, may_restate=backlog is not None)
        if new := encoder.slots[len(earlier.slots) :]:
            check_state_size(len(self._classes), len(encoder.slots))
            self._model = self._model.widened(len(new))
            fills = [encoder.columns[slot.source].fill * (slot.role == "value") for slot in new]
            self._origins = np.append(np.broadcast_to(self._origins, len(earlier.slots)), fills)
        if backlog is not None:
            restated = encoder.restated(earlier, backlog.values)
            if not encoder.reads_like(earlier):
                self._model = backlog.replayed(encoder.encode(restated) - self._origins)
            self._backlog = (
                replace(backlog, values=np.vstack([restated, values])) if encoder.is_open else None
            )
        self._encoder = encoder
        return encoder.encode(values)

    def _is_clean(self, X: Any) -> bool:
        """Whether X can skip the encoder and scikit-learn's validation, which take longer than a decision."""
        return (
            _is_plain_array(X)
            and X.shape[1] == self.n_features_in_
            and self._encoder.passes_numbers
            and not hasattr(self, "feature_names_in_")
        )


def _is_plain_array(X: Any) -> bool:
    """Whether X is a matrix of floats, with no gaps and no value that is too large."""
    is_matrix = type(X) is np.ndarray and X.dtype == np.float64 and X.ndim == 2 and X.size > 0
    return is_matrix and bool(np.vdot(X, X) <= MAX_MAGNITUDE**2)
