"""Kernels with no parameter of their own, and the adapter for kernels that have no fast path."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from skbayes._gp.kernels.base import Kernel, Pullback, Scaled, row_sums
from skbayes._gp.kernels.wiener import integrated_wiener, shared_time
from skbayes._utils.typing import Array

DIFFERENCE_STEP = 1e-5  # the step in theta of the central differences


class _Parameterless(Kernel):
    @property
    def theta(self) -> Array:
        return np.empty(0)

    def with_theta(self, theta: Array) -> Kernel:
        return self

    def differentiate(self, A: Array, B: Array) -> tuple[Array, Pullback]:
        K = self(A, B)
        return K, lambda W: np.empty((*K.shape[:-1], 0))


class Ones(_Parameterless):
    """1 everywhere; a constant kernel is a multiple of it."""

    def __call__(self, A: Array, B: Array) -> Array:
        return np.ones((*A.shape[:-1], B.shape[-2]))

    def swapped(self, A: Array, donors: Array, B: Array) -> Iterator[Array]:
        return (self(A, B) for _ in A.T)

    def slope(self, A: Array, V: Array, B: Array) -> Array:
        return np.zeros((*A.shape[:-1], B.shape[-2]))

    def slope_variance(self, A: Array, V: Array) -> Array:
        return np.zeros(len(A))


class Zero(_Parameterless):
    """A function that is known to be 0, such as a season that was not found."""

    def __call__(self, A: Array, B: Array) -> Array:
        return np.zeros((*A.shape[:-1], B.shape[-2]))

    def terms(self) -> list[tuple[float, Kernel]]:
        return []

    def slope(self, A: Array, V: Array, B: Array) -> Array:
        return self(A, B)

    def slope_variance(self, A: Array, V: Array) -> Array:
        return np.zeros(len(A))


class Linear(_Parameterless):
    """``a . b``."""

    def __call__(self, A: Array, B: Array) -> Array:
        return A @ B.swapaxes(-1, -2)

    def diagonal(self, A: Array) -> Array:
        return np.einsum("...c,...c->...", A, A)

    def swapped(self, A: Array, donors: Array, B: Array) -> Iterator[Array]:
        K = self(A, B)
        return (K + np.outer(change, b) for change, b in zip((donors - A).T, B.T, strict=True))

    def slope(self, A: Array, V: Array, B: Array) -> Array:
        return self(V, B)

    def slope_variance(self, A: Array, V: Array) -> Array:
        return self.diagonal(V)


@dataclass(frozen=True, eq=False)
class Line(_Parameterless):
    """A line through the origin whose slope has a variance of 1, on one column."""

    origin: float

    def __call__(self, A: Array, B: Array) -> Array:
        return (A - self.origin) * (B.swapaxes(-1, -2) - self.origin)

    def slope(self, A: Array, V: Array, B: Array) -> Array:
        return V * (B.swapaxes(-1, -2) - self.origin)

    def slope_variance(self, A: Array, V: Array) -> Array:
        return V[:, 0] ** 2


@dataclass(frozen=True, eq=False)
class RandomWalk(_Parameterless):
    """Brownian motion that runs outwards from the origin in both directions, on one column."""

    origin: float

    def __call__(self, A: Array, B: Array) -> Array:
        return shared_time(A - self.origin, B.swapaxes(-1, -2) - self.origin)


@dataclass(frozen=True, eq=False)
class Wiener(_Parameterless):
    """The integrated Wiener process of unit amplitude, on one column."""

    origin: float

    def __call__(self, A: Array, B: Array) -> Array:
        return integrated_wiener(A - self.origin, B.swapaxes(-1, -2) - self.origin)

    def slope(self, A: Array, V: Array, B: Array) -> Array:
        # The slope is Brownian motion, whose covariance min(a, t) is integrated over t up to b.
        a, b = A - self.origin, B.swapaxes(-1, -2) - self.origin
        shared = shared_time(a, b)
        return V * np.sign(a) * shared * (abs(b) - shared / 2)

    def slope_variance(self, A: Array, V: Array) -> Array:
        return (V**2 * abs(A - self.origin))[:, 0]


@dataclass(frozen=True, eq=False)
class Foreign(Kernel):
    """Any scikit-learn kernel, through its own ``__call__``.

    We use central differences, because its own gradient is an n x n x p array and needs square blocks.
    """

    source: Any

    @property
    def theta(self) -> Array:
        return self.source.theta

    def with_theta(self, theta: Array) -> Kernel:
        return Foreign(self.source.clone_with_theta(theta))

    def __call__(self, A: Array, B: Array) -> Array:
        if A.ndim == 2:
            return np.array(self.source(A, B), dtype=np.float64)
        if A is B and A.shape[-2] == 1:
            return self.diagonal(A)[..., None]
        return np.stack([self(a, b) for a, b in zip(A, B, strict=True)])

    def diagonal(self, A: Array) -> Array:
        return np.array(self.source.diag(A.reshape(-1, A.shape[-1])), dtype=np.float64).reshape(A.shape[:-1])

    def differentiate(self, A: Array, B: Array) -> tuple[Array, Pullback]:
        K, theta = self(A, B), self.theta

        def pullback(W: Array) -> Array:
            sums = [np.empty((*K.shape[:-1], 0))]
            for step in DIFFERENCE_STEP * np.eye(len(theta)):
                change = self.with_theta(theta + step)(A, B) - self.with_theta(theta - step)(A, B)
                sums.append(row_sums(W, change) / (2 * DIFFERENCE_STEP))
            return np.concatenate(sums, axis=-1)

        return K, pullback


def is_weight_space(kernel: Kernel, X: Array) -> bool:
    """Return whether the kernel is that of a linear model with fewer weights than X has rows."""
    return isinstance(kernel, Scaled) and isinstance(kernel.kernel, Linear) and X.shape[1] < len(X)
