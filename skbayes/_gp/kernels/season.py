"""A season that drifts, as a sum of damped harmonics (Harvey 1989, section 2.3.4)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skbayes._gp.kernels.base import Kernel, NotDifferentiableError, Pullback, row_sums
from skbayes._gp.kernels.stationary import MAX_EXPONENT
from skbayes._utils.typing import Array

FIXED_MEMORY = 1e8  # A season with more memory counts as fixed, and so as smooth. No fit learns as much.


def harmonics(cycles: Array, n_harmonics: int) -> Array:
    """Return the cosine and the sine of each harmonic in turn, (..., 2 n_harmonics), at times in periods."""
    first = np.exp(2j * np.pi * (cycles % 1))
    # Powers of the first harmonic take a tenth of the time of as many sines and cosines.
    return np.repeat(first[..., None], n_harmonics, axis=-1).cumprod(axis=-1).view(np.float64)


@dataclass(frozen=True, eq=False)
class Season(Kernel):
    """``exp(-|lag| / memory) sum_j share_j cos(2 pi j lag)`` on one column, with the lag in periods.

    The shares are proportional to ``j ** -smoothness`` and add up to 1. The period is not part of theta.
    """

    period: float
    n_harmonics: int
    smoothness: float
    memory: float
    parameter_names = "smoothness", "memory"

    @cached_property
    def shares(self) -> Array:
        """The share of the variance that goes with each column of ``waves``."""
        weights = np.exp(-np.minimum(self.smoothness * self._log_orders, MAX_EXPONENT))
        return 2 * weights / weights.sum()

    @cached_property
    def _share_slopes(self) -> Array:
        """The derivatives of the logs of the shares in the log of the smoothness."""
        return self.smoothness * (self.shares @ self._log_orders / 2 - self._log_orders)

    @property
    def _log_orders(self) -> Array:
        return np.log(np.arange(2 * self.n_harmonics) // 2 + 1)

    def waves(self, times: Array) -> Array:
        """Return the cosines and sines whose coefficients drift."""
        return harmonics(times / self.period, self.n_harmonics)

    def differentiate(self, A: Array, B: Array) -> tuple[Array, Pullback]:
        left, right = self.waves(A[..., 0]) * self.shares, self.waves(B[..., 0]).swapaxes(-1, -2)
        exponent = np.minimum(abs(A - B.swapaxes(-1, -2)) / (self.memory * self.period), MAX_EXPONENT)
        decay = np.exp(-exponent)
        K = decay * (left @ right)

        def pullback(W: Array) -> Array:
            by_wave = (W * decay) @ right.swapaxes(-1, -2) * left
            return np.concatenate([by_wave @ self._share_slopes[:, None], row_sums(W, K * exponent)], axis=-1)

        return K, pullback

    def diagonal(self, A: Array) -> Array:
        return np.ones(A.shape[:-1])

    def _frequencies(self) -> Array:
        """Return the angular frequency of each column of ``waves``, if the season has a slope."""
        if self.memory < FIXED_MEMORY:
            raise NotDifferentiableError
        return 2 * np.pi * np.exp(self._log_orders) / self.period

    def slope(self, A: Array, V: Array, B: Array) -> Array:
        # A cosine and its sine form one complex wave, whose derivative is i times its frequency times itself.
        turned = (1j * self.waves(A[..., 0]).view(np.complex128)).view(np.float64)
        return V * ((turned * self._frequencies() * self.shares) @ self.waves(B[..., 0]).swapaxes(-1, -2))

    def slope_variance(self, A: Array, V: Array) -> Array:
        return V[:, 0] ** 2 * (self.shares @ self._frequencies() ** 2) / 2
