"""How much each column matters to a posterior."""

from collections.abc import Callable
from weakref import WeakKeyDictionary

import numpy as np

from skbayes._gp.solvers.base import Posterior
from skbayes._utils.tables.encoder import ColumnEncoder
from skbayes._utils.typing import Array

SAMPLE_ROWS = 256  # the rows on which the effects are estimated

# The cache lives outside the posteriors, so that reading the shares changes neither a model nor its pickle.
_cache: WeakKeyDictionary[Posterior, Array] = WeakKeyDictionary()


def relevance(posterior: Posterior, X: Array, encoder: ColumnEncoder | None = None) -> Array:
    """Return the mean squared change of the mean when a column is shuffled, as shares of the total.

    These are Sobol's total effects, estimated on the training inputs X. Unlike inverse length scales, they
    exist for any kernel and do not overlook a strong linear effect. With an ``encoder`` there is one
    share for each of the user's columns, whose columns in X are shuffled together.
    """
    if posterior not in _cache:
        if encoder is None or len(encoder.sources) == len(encoder.columns):
            rows, donors = _rows_and_donors(X)
            _cache[posterior] = _shares(np.where(rows == donors, 0, posterior.swap_effects(rows, donors)))
        else:
            _cache[posterior] = shuffled_shares(posterior.mean, X, encoder)
    return _cache[posterior].copy()


def shuffled_shares(function: Callable[[Array], Array], X: Array, encoder: ColumnEncoder | None) -> Array:
    """Return ``relevance`` for any function of rows. If it has several outputs, their changes add up."""
    (rows, donors), sources = (
        _rows_and_donors(X),
        np.arange(X.shape[1]) if encoder is None else encoder.sources,
    )
    values, changes = function(rows), []
    for source in range(sources.max() + 1):
        swapped = np.where(sources == source, donors, rows)
        changes.append(np.where((swapped == rows).all(axis=1), 0, (function(swapped) - values).T).ravel())
    return _shares(np.column_stack(changes))


def _rows_and_donors(X: Array) -> tuple[Array, Array]:
    rng = np.random.default_rng(0)
    return X[np.resize(rng.permutation(len(X)), SAMPLE_ROWS)], X[rng.integers(len(X), size=SAMPLE_ROWS)]


def _shares(changes: Array) -> Array:
    effects = np.square(changes / (abs(changes).max() or 1)).sum(axis=0)
    return effects / (effects.sum() or 1)
