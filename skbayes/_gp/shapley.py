"""Shapley values by walks (Štrumbelj and Kononenko 2014), for any function of a table's rows.

A walk starts at a training row, its *baseline*, and takes over the explained row's columns one at a time.
Each column is credited with the change that it makes. Each order is also walked backwards, so that a
baseline's result is exact where no more than two columns interact.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from skbayes._utils.blocks import BLAS_SIZED, row_blocks
from skbayes._utils.scaling import center_and_spread
from skbayes._utils.typing import Array

N_BASELINES = 8
SAMPLE_ROWS = 1024  # Over so many training rows, each column's contributions are centred.
MAX_AVERAGED_ROWS = 5000  # With more distinct rows, the average prediction is that of a sample.

Function = Callable[[Array], Array]  # from rows (n, d) to values (n, k)


def systematic_sample(counts: Array, size: int) -> Array:
    """Return so many rows, each about as often as its count says."""
    return np.searchsorted(np.cumsum(counts), (np.arange(size) + 0.5) / size * counts.sum())


def _herded(X: Array) -> Array:
    """Return a few rows whose columns have about the means of all rows (Chen, Welling and Smola 2010)."""
    centre, spread = center_and_spread(X)
    scores = ((X - centre) / np.where(spread > 0, spread, 1)).clip(-4, 4)
    chosen = np.linspace(0, len(X), N_BASELINES, endpoint=False).astype(int)
    for place in 3 * list(range(N_BASELINES)):
        others = scores[chosen].sum(axis=0) - scores[chosen[place]]
        chosen[place] = np.square(scores + others).sum(axis=1).argmin()
    return X[chosen]


def _walk(function: Function, X: Array, baselines: Array, turns: Array, sources: Array) -> Array:
    """Return one walk's contributions for each row, (n, k, columns). ``turns`` orders the columns."""
    n_columns = turns.shape[1]
    differs = (
        (baselines != X) @ (sources[:, None] == np.arange(n_columns))
        if len(sources) > n_columns
        else baselines != X
    )
    # Step 0 is the baseline. A step that changes nothing takes the value of the one before.
    is_new = np.ones((len(X), n_columns + 1), bool)
    np.put_along_axis(is_new[:, 1:], turns, differs, axis=1)
    rows, steps = np.nonzero(is_new)
    found = function(np.where(turns[:, sources][rows] < steps[:, None], X[rows], baselines[rows]))
    changes = np.diff(found[np.cumsum(is_new).reshape(is_new.shape) - 1], axis=1)
    return np.take_along_axis(changes, turns[..., None], axis=1).swapaxes(1, 2)


def _mean_walk(
    quick: Sequence[Function], X: Array, walks: Array, baselines: Array, turns: Array, sources: Array
) -> Array:
    """Return each row's contributions, averaged over its ``walks``, (n, w). The functions take turns."""
    parts = []
    for rows in row_blocks(len(X), walks.shape[1] * turns.shape[1] * len(sources), BLAS_SIZED):
        ends, chosen = np.repeat(X[rows], walks.shape[1], axis=0), walks[rows].ravel()
        groups = [np.flatnonzero(chosen % len(quick) == k) for k in range(len(quick))]
        found = [
            _walk(f, ends[g], baselines[chosen[g]], turns[chosen[g]], sources)
            for f, g in zip(quick, groups, strict=True)
            if len(g)
        ]
        ordered = np.concatenate(found)[np.argsort(np.concatenate(groups))]
        parts.append(ordered.reshape(-1, walks.shape[1], *ordered.shape[1:]).mean(axis=1))
    return np.concatenate(parts)


@dataclass(frozen=True, eq=False)
class Explainer:
    """What explanations of one fit share. The walks use ``quick`` functions, which are near ``predict``."""

    sources: Array  # the user's column of each column of a row
    baselines: Array  # of each walk
    turns: Array  # (walks, columns)
    offsets: Array  # (k, columns): the mean contributions over the training rows
    average: Array  # (k,) of the predictions

    @classmethod
    def of(
        cls, predict: Function, quick: Sequence[Function], X: Array, counts: Array, sources: Array
    ) -> Explainer:
        """Prepare for the training rows X."""
        rng, sample = np.random.default_rng(0), X[systematic_sample(counts, SAMPLE_ROWS)]
        turns = rng.permuted(np.tile(np.arange(sources.max() + 1), (N_BASELINES, 1)), axis=1)
        baselines, turns = (
            np.tile(_herded(1.0 * sample).astype(X.dtype), (2, 1)),
            np.vstack([turns, sources.max() - turns]),
        )
        walks = np.arange(SAMPLE_ROWS)[:, None] % len(turns)
        offsets = _mean_walk(quick, sample, walks, baselines, turns, sources).mean(axis=0)
        if len(X) > MAX_AVERAGED_ROWS:
            X, counts = X[systematic_sample(counts, MAX_AVERAGED_ROWS)], np.ones(MAX_AVERAGED_ROWS)
        return cls(sources, baselines, turns, offsets, counts @ predict(X) / counts.sum())

    def explain(self, predict: Function, quick: Sequence[Function], X: Array) -> Array:
        """Return the contributions, (n, k, columns). They add up to the prediction less the average."""
        walks = np.tile(np.arange(len(self.turns)), (len(X), 1))
        parts = _mean_walk(quick, X, walks, self.baselines, self.turns, self.sources) - self.offsets
        # What the walks miss is shared out in proportion, so a column without an effect keeps none.
        rest, sizes = predict(X) - self.average - parts.sum(axis=2), abs(parts)
        sizes += ~sizes.any(axis=2, keepdims=True)  # Where the walks found nothing, the shares are equal.
        return parts + rest[..., None] * (sizes / sizes.sum(axis=2, keepdims=True))
