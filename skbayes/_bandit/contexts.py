"""The reading of contexts: raw tables become arrays, whose columns may grow as a stream shows new levels."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skbayes._bandit.backlog import Backlog
from skbayes._bandit.rewards.base import RewardModel
from skbayes._bandit.rewards.scale import LEAST_SPAN
from skbayes._utils.blocks import dense
from skbayes._utils.extremes import MAX_MAGNITUDE, check_magnitude
from skbayes._utils.tables.encoder import ColumnEncoder, read_table
from skbayes._utils.tables.header import check_header
from skbayes._utils.typing import Array

MAX_LEVELS = 200  # A stream stops adding levels to a category here, as an update's cost is cubic in them.


@dataclass(frozen=True)
class ContextReader:
    """Checks and encodes X. Its ``owner`` is the estimator, on which scikit-learn notes the columns."""

    encoder: ColumnEncoder | None  # None if a frozen transformer gets X untouched
    # A column that comes into use late is 0 in the earlier rows. Its numbers therefore count from their mean.
    origins: Array | float = 0.0
    backlog: Backlog | None = None

    @classmethod
    def fit(cls, owner: Any, X: Any, keep_raw: bool) -> tuple[ContextReader, Any]:
        """Return the reader for these first rows, and their contexts."""
        if keep_raw:
            check_header(owner, X, reset=True)
            return cls(None), X
        encoder, values = read_table(owner, dense(X), one_hot=True)
        contexts = encoder.encode(values)
        check_magnitude(contexts, "X", smallest=LEAST_SPAN)
        return cls(encoder, 0.0, Backlog(values, contexts.shape[1]) if encoder.is_open else None), contexts

    def read(self, owner: Any, X: Any) -> Any:
        """Return X as the model takes it: a float array, or untouched for a frozen transformer."""
        if self.encoder is None:
            check_header(owner, X, reset=False)
        elif not self._is_clean(owner, X):
            return self._checked(self.encoder.transform(dense(X), owner))
        return X

    def learn(self, owner: Any, X: Any, model: RewardModel) -> tuple[ContextReader, RewardModel, Any]:
        """Teach the encoder new rows. Return it, the model in line with its columns, and the contexts."""
        earlier, backlog, origins = self.encoder, self.backlog, self.origins
        if earlier is None:
            return self, model, self.read(owner, X)
        if self._is_clean(owner, X):
            return self, model, X
        encoder, values = earlier.extended(dense(X), MAX_LEVELS, owner, may_restate=backlog is not None)
        if new := encoder.slots[len(earlier.slots) :]:
            model = model.widened(len(new))
            fills = [encoder.columns[slot.source].fill * (slot.role == "value") for slot in new]
            origins = np.append(np.broadcast_to(origins, len(earlier.slots)), fills)
        if backlog is not None:
            restated = encoder.restated(earlier, backlog.values)
            if not encoder.reads_like(earlier):
                model = backlog.replayed(encoder.encode(restated) - origins)
            backlog = replace(backlog, values=np.vstack([restated, values])) if encoder.is_open else None
        reader = ContextReader(encoder, origins, backlog)
        return reader, model, reader._checked(encoder.encode(values))

    def _checked(self, contexts: Array) -> Array:
        check_magnitude(contexts, "X", smallest=0)
        return contexts - self.origins

    def _is_clean(self, owner: Any, X: Any) -> bool:
        """Whether X can skip the encoder and scikit-learn's validation, which take longer than a decision."""
        is_alike = is_plain_array(X) and X.shape[1] == owner.n_features_in_
        has_names = hasattr(owner, "feature_names_in_")
        return is_alike and not has_names and self.encoder is not None and self.encoder.passes_numbers


def is_plain_array(X: Any) -> bool:
    """Whether X is a matrix of floats, with no gaps and no value that is too large."""
    is_matrix = type(X) is np.ndarray and X.dtype == np.float64 and X.ndim == 2 and X.size > 0
    return is_matrix and bool(np.vdot(X, X) <= MAX_MAGNITUDE**2)
