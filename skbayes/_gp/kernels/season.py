"""A season that drifts, as a sum of damped harmonics (Harvey 1989, section 2.3.4)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skbayes._gp.kernels.base import Kernel, NotDifferentiableError, Pullback, row_sums
from skbayes._gp.kernels.stationary import MAX_EXPONENT
from skbayes._utils.tables.calendar import calendar_phases
from skbayes._utils.typing import Array

FIXED_MEMORY = 1e8  # A season with more memory counts as fixed, and so as smooth. No fit learns as much.


def harmonics(cycles: Array, n_harmonics: int) -> Array:
    """Return the cosine and the sine of each harmonic in turn, (..., 2 n_harmonics), at times in periods."""
    first = np.exp(2j * np.pi * (cycles % 1))
    # Powers of the first harmonic take a tenth of the time of as many sines and cosines.
    return np.repeat(first[..., None], n_harmonics, axis=-1).cumprod(axis=-1).view(np.float64)


def season_phases(times: Array, period: float, calendar: str | None) -> tuple[Array, Array | float]:
    """Return the times in periods, (..., n_phases), and their derivative in time."""
    return (times[..., None] / period, 1 / period) if calendar is None else calendar_phases(times, calendar)


def waves_per_harmonic(calendar: str | None) -> int:
    """Return how many columns of ``season_waves`` each harmonic has."""
    return 4 if calendar in ("month", "quarter") else 2


def season_waves(times: Array, period: float, calendar: str | None, n_harmonics: int) -> Array:
    """Return the cosine and the sine of each phase for each harmonic in turn, (..., n_waves)."""
    waves = harmonics(season_phases(times, period, calendar)[0], n_harmonics).view(np.complex128)
    return (
        np.ascontiguousarray(waves.swapaxes(-1, -2))
        .reshape(*times.shape, waves.shape[-2] * n_harmonics)
        .view(np.float64)
    )


@dataclass(frozen=True, eq=False)
class Season(Kernel):
    """``exp(-|lag| / memory) sum_j share_j cos(2 pi j lag)`` on one column, with the lag in periods.

    The shares are proportional to ``j ** -smoothness`` and add up to 1. The period is not part of theta.
    """

    period: float
    n_harmonics: int
    smoothness: float
    memory: float
    calendar: str | None = None  # the name of an uneven period, whose phases then follow the calendar
    parameter_names = "smoothness", "memory"

    @cached_property
    def shares(self) -> Array:
        """The share of the variance that goes with each column of ``waves``."""
        weights = np.exp(-np.minimum(self.smoothness * self._log_orders, MAX_EXPONENT))
        return 2 * weights / weights.sum()

    @cached_property
    def share_slopes(self) -> Array:
        """The derivatives of the logs of the shares in the log of the smoothness."""
        return self.smoothness * (self.shares @ self._log_orders / 2 - self._log_orders)

    @property
    def _log_orders(self) -> Array:
        per_harmonic = waves_per_harmonic(self.calendar)
        return np.log(np.arange(per_harmonic * self.n_harmonics) // per_harmonic + 1)

    def waves(self, times: Array) -> Array:
        """Return the cosines and sines whose coefficients drift."""
        return season_waves(times, self.period, self.calendar, self.n_harmonics)

    def differentiate(self, A: Array, B: Array) -> tuple[Array, Pullback]:
        waves = self.waves(A[..., 0])
        left, right = waves * self.shares, (waves if B is A else self.waves(B[..., 0])).swapaxes(-1, -2)
        exponent = np.abs(A - B.swapaxes(-1, -2))
        exponent *= -1 / (self.memory * self.period)
        decay = np.exp(np.maximum(exponent, -MAX_EXPONENT, out=exponent))
        K = left @ right
        K *= decay
        exponent *= K

        def pullback(W: Array) -> Array:
            if W.shape[-2] == 1:
                by_wave = decay @ (W * right).swapaxes(-1, -2) * left
            else:
                by_wave = (W * decay) @ right.swapaxes(-1, -2) * left
            return np.concatenate([by_wave @ self.share_slopes[:, None], -row_sums(W, exponent)], axis=-1)

        return K, pullback

    def diagonal(self, A: Array) -> Array:
        return np.ones(A.shape[:-1])

    def _frequencies(self, A: Array) -> Array:
        """Return the angular frequency of each column of ``waves``, if the season has a slope."""
        if self.memory < FIXED_MEMORY:
            raise NotDifferentiableError
        return 2 * np.pi * np.exp(self._log_orders) * season_phases(A[..., 0], self.period, self.calendar)[1]

    def slope(self, A: Array, V: Array, B: Array) -> Array:
        # A cosine and its sine form one complex wave, whose derivative is i times its frequency times itself.
        turned = (1j * self.waves(A[..., 0]).view(np.complex128)).view(np.float64)
        return V * ((turned * self._frequencies(A) * self.shares) @ self.waves(B[..., 0]).swapaxes(-1, -2))

    def slope_variance(self, A: Array, V: Array) -> Array:
        return V[:, 0] ** 2 * (self._frequencies(A) ** 2 @ self.shares) / 2
