"""Kernels with no parameter of their own, and the adapter for kernels that have no fast path."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from skbayes._gp.kernels.base import Kernel, Pullback, Scaled, row_sums
from skbayes._utils.typing import Array

DIFFERENCE_STEP = 1e-5  # the step in theta of the central differences


class _Parameterless(Kernel):
    def differentiate(self, A: Array, B: Array) -> tuple[Array, Pullback]:
        K = self(A, B)
        return K, lambda W: np.empty((*K.shape[:-1], 0))


class _Constant(_Parameterless):
    value: ClassVar[float]

    def __call__(self, A: Array, B: Array) -> Array:
        return np.full((*A.shape[:-1], B.shape[-2]), self.value)

    def slope(self, A: Array, V: Array, B: Array) -> Array:
        return np.zeros((*A.shape[:-1], B.shape[-2]))

    def slope_variance(self, A: Array, V: Array) -> Array:
        return np.zeros(len(A))


class Ones(_Constant):
    """1 everywhere; a constant kernel is a multiple of it."""

    value = 1.0


class Zero(_Constant):
    """A function that is known to be 0, such as a season that was not found."""

    value = 0.0

    def terms(self) -> list[tuple[float, Kernel]]:
        return []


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


def shared_time(a: Array, b: Array) -> Array:
    """Return how far the ways from the origin to a and to b run together: Brownian motion's covariance."""
    return np.where((a > 0) == (b > 0), np.minimum(np.abs(a), np.abs(b)), 0.0)


@dataclass(frozen=True, eq=False)
class RandomWalk(_Parameterless):
    """Brownian motion that runs outwards from the origin in both directions, on one column."""

    origin: float

    def __call__(self, A: Array, B: Array) -> Array:
        return shared_time(A - self.origin, B.swapaxes(-1, -2) - self.origin)


def integrated_wiener(a: Array, b: Array, amplitude: float = 1.0) -> Array:
    """Return the covariance at times measured from the origin, whose two sides are independent."""
    shared = shared_time(a, b)
    return (amplitude * shared) ** 2 * (shared / 3 + np.abs(a - b) / 2)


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
