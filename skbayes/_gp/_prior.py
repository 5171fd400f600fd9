"""A Gaussian process before it sees data, and what the data say about it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skbayes._gp._kernel import Kernel
from skbayes._typing import Array

NOISE, MEAN = -2, -1  # positions in the vector of hyperparameters


@dataclass(frozen=True, eq=False)
class Prior:
    """``y = mean + f(x) + e``, with f drawn from the kernel and e of variance ``noise / precision``.

    Everything is in the user's units, which may be far from 1.
    """

    kernel: Kernel
    noise: float
    mean: float

    @property
    def vector(self) -> Array:
        """The hyperparameters: the kernel's theta, the log of the noise, and the mean."""
        return np.append(self.kernel.theta, [np.log(self.noise), self.mean])

    def with_vector(self, vector: Array) -> Prior:
        """Return the same model with other hyperparameters."""
        # A noise that was given must not pick up a rounding error on its way through the logarithm.
        noise = self.noise if vector[NOISE] == np.log(self.noise) else float(np.exp(vector[NOISE]))
        return Prior(self.kernel.with_theta(vector[:NOISE]), noise, float(vector[MEAN]))


class Evidence(NamedTuple):
    """``log N(y; mean, K + noise / precision)``, or a stand-in for it, at one ``Prior.vector``."""

    value: float
    gradient: Array
    information: Array | None = None  # a positive semi-definite estimate of minus the Hessian
    # The gradient of -(y - mean)' C^-1 (y - mean) / 2 alone. It and the information must both go as 1 / s
    # when the covariance C is multiplied by s; the search then finds the best s at no cost.
    fit_gradient: Array | None = None
