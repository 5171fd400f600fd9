"""The seasons that the default kernel adds for a column of dates. They are fixed, and beside its trend."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.gaussian_process import kernels as sk

from skbayes._gp.kernels.base import Kernel, Pullback
from skbayes._gp.kernels.season import harmonics
from skbayes._utils.tables.calendar import CYCLES
from skbayes._utils.typing import Array

N_HARMONICS = 6  # Harmonic j has a variance of 1 / j².


@dataclass(frozen=True, eq=False)
class CalendarSeason(Kernel):
    """``sum_j share_j cos(2 pi j lag)`` on one column of dates, with the lag in cycles."""

    column: int
    cycle: str

    def _waves(self, X: Array) -> Array:
        """Return complex features, whose real inner product is the kernel."""
        sizes = 1 / self._orders
        waves = harmonics(X[..., self.column] / CYCLES[self.cycle].period, N_HARMONICS).view(np.complex128)
        return waves * (sizes / np.linalg.norm(sizes))

    @property
    def _orders(self) -> Array:
        return np.arange(1, N_HARMONICS + 1)

    def _moves(self, A: Array, V: Array) -> Array:
        turns = 2j * np.pi * self._orders * V[..., [self.column]] / CYCLES[self.cycle].period
        return (turns * self._waves(A)).view(float)

    def differentiate(self, A: Array, B: Array) -> tuple[Array, Pullback]:
        K = self._waves(A).view(float) @ self._waves(B).view(float).swapaxes(-1, -2)
        return K, lambda W: np.zeros((*K.shape[:-1], 0))

    def against(self, B: Array) -> Callable[[Array], Array]:
        right = self._waves(B).view(float).T
        return lambda A: self._waves(A).view(float) @ right

    def diagonal(self, A: Array) -> Array:
        return np.ones(A.shape[:-1])

    def slope(self, A: Array, V: Array, B: Array) -> Array:
        return self._moves(A, V) @ self._waves(B).view(float).swapaxes(-1, -2)

    def slope_variance(self, A: Array, V: Array) -> Array:
        return np.square(self._moves(A, V)).sum(axis=-1)


class Calendar(sk.NormalizedKernelMixin, sk.StationaryKernelMixin, sk.Kernel):
    """A season that ``kernel=None`` fitted to a column of dates, as ``kernel_`` shows it.

    Parameters
    ----------
    column : int
        The position of the dates.
    cycle : {"hour", "weekday", "time of year"}
        What the season depends on.
    """

    def __init__(self, column: int, cycle: str) -> None:
        self.column = column
        self.cycle = cycle

    def __call__(self, X: Any, Y: Any = None, eval_gradient: bool = False) -> Any:
        X = np.atleast_2d(X).astype(float)
        K = CalendarSeason(self.column, self.cycle)(X, X if Y is None else np.atleast_2d(Y).astype(float))
        return (K, np.empty((*K.shape, 0))) if eval_gradient else K

    def __repr__(self) -> str:
        return f"Calendar(column={self.column}, cycle={self.cycle!r})"
