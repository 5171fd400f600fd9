"""How the predicted mean follows the latent function, where a likelihood lies between the two."""

from __future__ import annotations

import numpy as np

from skbayes._gaussian.likelihoods.base import Latent
from skbayes._gp.observation.output import Output
from skbayes._utils.typing import Array


def predicted_mean(output: Output, X: Array, latent: Latent) -> Array:
    """Return the mean of the target at the rows, if the solver's belief there were ``latent``."""
    return output.likelihood.predictive(output.corrected(X, latent)).mean()


def link_slope(output: Output, X: Array, latent: Latent) -> Array:
    """Return the factor by which an error of f becomes an error of the predicted mean.

    It is the ratio of their standard deviations, so at a single row it gives what ``predict`` does.
    """
    variance = latent.variance + 1e-6 * latent.noise  # The ratio needs a width even where f is known.
    belief = output.corrected(X, latent._replace(variance=variance))
    return np.sqrt(output.likelihood.predictive(belief, include_noise=False).variance() / variance)
