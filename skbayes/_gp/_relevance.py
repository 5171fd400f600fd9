"""How much each column matters to a posterior."""

import numpy as np

from skbayes._gp._solver import Posterior
from skbayes._typing import Array

SAMPLE_ROWS = 256


def relevance(posterior: Posterior, X: Array) -> Array:
    """Return the mean squared change of the mean when a column is shuffled, as shares of the total.

    These are Sobol's total effects, estimated on the training inputs. Unlike inverse length scales, they
    exist for any kernel and do not overlook a strong linear effect.
    """
    rng = np.random.default_rng(0)
    rows = X[np.resize(rng.permutation(len(X)), SAMPLE_ROWS)]
    donors = X[rng.integers(len(X), size=SAMPLE_ROWS)]
    mean, effects = posterior.mean(rows), np.empty(X.shape[1])
    for column in range(X.shape[1]):
        shuffled = rows.copy()
        shuffled[:, column] = donors[:, column]
        effects[column] = np.mean((posterior.mean(shuffled) - mean) ** 2)
    return effects / (effects.sum() or 1)
