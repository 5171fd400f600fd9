"""Kernels as numbers: what a solver may ask of one, and their sums, products and multiples.

Inputs are arrays (..., n, d) and (..., m, d) in the user's units; leading axes are a batch. ``theta`` holds
the logarithms of all parameters, fixed ones too. A gradient is never formed: ``differentiate`` returns a
*pullback*, which takes weights W that broadcast to (..., n, m) and returns the row sums
``sum_j W_ij dK_ij / dtheta_p`` as (..., n, p). Summed over rows they are the gradient of ``sum(W * K)``;
with one row of weights v they are the products ``(dK / dtheta_p) v``.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from skbayes._gp._blocks import for_each_block, kernel_blocks
from skbayes._typing import Array

Pullback: TypeAlias = Callable[[Array], Array]


def row_sums(weights: Array, values: Array) -> Array:
    """Return ``sum_j weights_ij values_ij`` as (..., n, 1)."""
    if weights.shape[-2:] == (1, values.shape[-1]):
        return values @ weights.swapaxes(-1, -2)
    return np.einsum("...j,...j->...", np.broadcast_to(weights, values.shape), values)[..., None]


class Kernel(ABC):
    """An immutable covariance function. The matrices that it returns belong to the caller."""

    @property
    @abstractmethod
    def theta(self) -> Array:
        """The logarithms of the parameters."""

    @abstractmethod
    def with_theta(self, theta: Array) -> Kernel:
        """Return the same kernel with other parameters."""

    @abstractmethod
    def differentiate(self, A: Array, B: Array) -> tuple[Array, Pullback]:
        """Return the covariances and their pullback, which may read them: do not overwrite them."""

    def __call__(self, A: Array, B: Array) -> Array:
        """Return the covariances between the rows of A and of B, (..., n, m)."""
        return self.differentiate(A, B)[0]

    def diagonal(self, A: Array) -> Array:
        """Return the variance of each row, (..., n)."""
        rows = A[..., None, :]
        return self(rows, rows)[..., 0, 0]

    def diagonal_gradient(self, A: Array) -> Array:
        """Return the derivatives of each row's variance, (n, p)."""
        rows = A[:, None, :]
        return self.differentiate(rows, rows)[1](np.ones((1, 1)))[:, 0]

    def terms(self) -> list[tuple[float, Kernel]]:
        """Return pairs (variance, kernel), free of sums and multiples at the top, that add up to this."""
        return [(1.0, self)]

    def metric(self, n_columns: int) -> Array:
        """Return the inverse squared distance along each column over which the kernel fades; 0 if never."""
        return np.zeros(n_columns)

    def matrix(self, A: Array, B: Array) -> Array:
        """Return the covariances of two tables, with no temporary of that size."""
        K = np.empty((len(A), len(B)))

        def fill(rows: slice) -> None:
            K[rows] = self(A[rows], B)

        for_each_block(fill, kernel_blocks(A, len(B)))
        return K


@dataclass(frozen=True, eq=False)
class Scaled(Kernel):
    """``variance * kernel``; the variance comes first in theta."""

    variance: float
    kernel: Kernel

    @property
    def theta(self) -> Array:
        return np.append(np.log(self.variance), self.kernel.theta)

    def with_theta(self, theta: Array) -> Kernel:
        return Scaled(float(np.exp(theta[0])), self.kernel.with_theta(theta[1:]))

    def __call__(self, A: Array, B: Array) -> Array:
        K = self.kernel(A, B)
        K *= self.variance
        return K

    def differentiate(self, A: Array, B: Array) -> tuple[Array, Pullback]:
        inner, pull = self.kernel.differentiate(A, B)
        K = self.variance * inner
        return K, lambda W: np.concatenate([row_sums(W, K), self.variance * pull(W)], axis=-1)

    def diagonal(self, A: Array) -> Array:
        return self.variance * self.kernel.diagonal(A)

    def terms(self) -> list[tuple[float, Kernel]]:
        return [(self.variance * variance, kernel) for variance, kernel in self.kernel.terms()]

    def metric(self, n_columns: int) -> Array:
        return self.kernel.metric(n_columns)


@dataclass(frozen=True, eq=False)
class _Pair(Kernel):
    left: Kernel
    right: Kernel

    @property
    def theta(self) -> Array:
        return np.append(self.left.theta, self.right.theta)

    def with_theta(self, theta: Array) -> Kernel:
        split = len(self.left.theta)
        return type(self)(self.left.with_theta(theta[:split]), self.right.with_theta(theta[split:]))

    def metric(self, n_columns: int) -> Array:
        return self.left.metric(n_columns) + self.right.metric(n_columns)


class Sum(_Pair):
    """``left + right``."""

    def __call__(self, A: Array, B: Array) -> Array:
        K = self.left(A, B)
        K += self.right(A, B)
        return K

    def differentiate(self, A: Array, B: Array) -> tuple[Array, Pullback]:
        left, pull_left = self.left.differentiate(A, B)
        right, pull_right = self.right.differentiate(A, B)
        return left + right, lambda W: np.concatenate([pull_left(W), pull_right(W)], axis=-1)

    def diagonal(self, A: Array) -> Array:
        return self.left.diagonal(A) + self.right.diagonal(A)

    def terms(self) -> list[tuple[float, Kernel]]:
        return self.left.terms() + self.right.terms()


class Product(_Pair):
    """``left * right``."""

    def __call__(self, A: Array, B: Array) -> Array:
        K = self.left(A, B)
        K *= self.right(A, B)
        return K

    def differentiate(self, A: Array, B: Array) -> tuple[Array, Pullback]:
        left, pull_left = self.left.differentiate(A, B)
        right, pull_right = self.right.differentiate(A, B)
        return left * right, lambda W: np.concatenate([pull_left(W * right), pull_right(W * left)], axis=-1)

    def diagonal(self, A: Array) -> Array:
        return self.left.diagonal(A) * self.right.diagonal(A)
