"""Each fold's table as a pipeline's ``TableEncoder`` gives it, worked out once for all candidates."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from skbayes._optimize.space.axes import identity
from skbayes._search.libraries import final_step
from skbayes._search.sklearn_private import n_rows, take_rows
from skbayes._utils.tables.transformer import TableEncoder
from skbayes._utils.typing import Array

MAX_BYTES = 400_000_000  # A larger array serves one fit, and is not kept.


class Encoded(NamedTuple):
    step: tuple[str, TableEncoder]  # with the encoder as fitted to the fold's training rows
    X: Array  # all rows of the data, of which those outside the fold are 0


class Encodings:
    """What encoders have made of one fold."""

    def __init__(self, train: Any, test: Any) -> None:
        self.train, self.test = train, test
        self._known: dict[Hashable, tuple[TableEncoder, Array] | None] = {}

    def get(self, model: Any, params: Mapping[str, Any], X: Any, y: Any) -> Encoded | None:
        """Return the input of a pipeline's second step, if its first is an encoder that is not tuned."""
        if not final_step(model)[2] or len(model.steps) < 2:
            return None
        name, encoder = model.steps[0]
        if type(encoder) is not TableEncoder or any(
            key.partition("__")[0] in (name, "steps") for key in params
        ):
            return None
        key = identity([encoder, getattr(encoder, "_sklearn_output_config", None)])
        found = self._known[key] if key in self._known else self._encode(clone(encoder), X, y)
        if found is None or found[1].nbytes <= MAX_BYTES:
            self._known[key] = found
        return None if found is None else Encoded((name, found[0]), found[1])

    def _encode(self, encoder: TableEncoder, X: Any, y: Any) -> tuple[TableEncoder, Array] | None:
        if np.isin(
            self.test, self.train
        ).any():  # A row is encoded in one way to train, and in another to test.
            return None
        with suppress(Exception):  # The fit itself will fail in the same way, and report it.
            y_train = None if y is None else take_rows(y, self.train)
            trained = encoder.fit_transform(take_rows(X, self.train), y_train)
            if isinstance(trained, np.ndarray):
                array = np.zeros((n_rows(X), trained.shape[1]))
                array[self.train], array[self.test] = trained, encoder.transform(take_rows(X, self.test))
                return encoder, array
        return None
