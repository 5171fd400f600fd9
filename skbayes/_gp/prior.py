"""A Gaussian process before it sees data, and the evidence (log marginal likelihood) for it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skbayes._gp.kernels.base import Kernel
from skbayes._utils.typing import Array

NOISE, MEAN = -2, -1  # positions in the vector of hyperparameters, after the kernel's theta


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
    """The log evidence ``log N(y; mean, C)``, or a solver's approximation of it, with its derivatives.

    Here ``C = K + noise / precision``, and the derivatives are with respect to ``Prior.vector``.
    """

    value: float
    gradient: Array
    information: Array  # a positive semi-definite estimate of minus the Hessian
    # The gradient of the data-fit term, -(y - mean)' C^-1 (y - mean) / 2, alone. A solver gives it only if it
    # and the information are both divided by s when C is multiplied by s. The best s then has a closed form.
    fit_gradient: Array | None = None
