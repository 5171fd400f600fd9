"""How much surer of itself a model is because its hyperparameters were fitted to the rows that judge it."""

import numpy as np

from skbayes._gp.data import Data
from skbayes._gp.exact import exact_evidence
from skbayes._gp.fitting.hyperparameters import HyperparameterSpace
from skbayes._gp.fitting.maximize import penalized
from skbayes._gp.prior import Prior

MAX_ROWS = 1000  # With more distinct rows the factor is near 1, and not worth an evaluation of the evidence.


def optimism(space: HyperparameterSpace, prior: Prior, data: Data) -> float:
    """Return the factor by which squared errors on new rows exceed the variances of the default kernel.

    It is Akaike's (1970) final prediction error, ``(n + p) / (n - p)``. Here p is the effective number of
    hyperparameters (MacKay 1992): each counts as far as the data, and not its prior, determine it.
    """
    n, free = float(data.counts.sum()), space.free
    if not space.smoothness or len(data) > MAX_ROWS:
        return 1.0
    evidence, block = penalized(exact_evidence, space, prior, data)[1], np.ix_(free, free)
    if evidence.value == -np.inf:
        return 1.0
    curvature = (evidence.information * np.outer(space.units, space.units))[block]
    by_prior = np.linalg.lstsq(curvature, space.hyperprior_precision[block], rcond=None)[0].trace()
    p = max(free.sum() - by_prior, 0)
    return (n + p) / max(n - p, 1)
