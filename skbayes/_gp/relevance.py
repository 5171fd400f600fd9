"""How much each column matters to a posterior."""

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
        rng = np.random.default_rng(0)
        rows = X[np.resize(rng.permutation(len(X)), SAMPLE_ROWS)]
        donors = X[rng.integers(len(X), size=SAMPLE_ROWS)]
        sources = np.arange(X.shape[1]) if encoder is None else encoder.sources
        changes = _swap_effects(posterior, rows, donors, sources)
        effects = np.square(changes / (abs(changes).max() or 1)).sum(axis=0)
        _cache[posterior] = effects / (effects.sum() or 1)
    return _cache[posterior].copy()


def _swap_effects(posterior: Posterior, rows: Array, donors: Array, sources: Array) -> Array:
    """Return how far the mean moves when the columns of one source at a time are taken from the donors."""
    if len(sources) == sources.max() + 1:
        return np.where(rows == donors, 0, posterior.swap_effects(rows, donors))
    mean, changes = posterior.mean(rows), []
    for source in range(sources.max() + 1):
        swapped = np.where(sources == source, donors, rows)
        changes.append(np.where((swapped == rows).all(axis=1), 0, posterior.mean(swapped) - mean))
    return np.column_stack(changes)
