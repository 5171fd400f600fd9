"""The interface that solvers use to compute with a kernel, and sums, products, multiples and powers.

Inputs are arrays (..., n, d) and (..., m, d) in the user's units; leading axes are a batch. ``theta`` holds
the logarithms of all parameters, fixed ones too.

The n x m x p gradient is too large to form. As in reverse-mode differentiation, ``differentiate`` returns a
*pullback* instead. It takes weights W that broadcast to (..., n, m) and returns the row sums
``sum_j W_ij dK_ij / dtheta_p`` as (..., n, p). Summed over rows they are the gradient of ``sum(W * K)``;
with one row of weights v they are the products ``(dK / dtheta_p) v``.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, TypeAlias

import numpy as np

from skbayes._utils.blocks import for_each_block, kernel_blocks
from skbayes._utils.typing import Array

Pullback: TypeAlias = Callable[[Array], Array]


def row_sums(weights: Array, values: Array) -> Array:
    """Return ``sum_j weights_ij values_ij`` as (..., n, 1)."""
    if weights.shape[-2:] == (1, values.shape[-1]):
        return values @ weights.swapaxes(-1, -2)
    return np.einsum("...j,...j->...", np.broadcast_to(weights, values.shape), values)[..., None]


def swap_columns(rows: Array, donors: Array) -> Iterator[Array]:
    """Yield the rows once for each column, with that column taken from the donors."""
    for column in range(rows.shape[1]):
        swapped = rows.copy()
        swapped[:, column] = donors[:, column]
        yield swapped


class NotDifferentiableError(ValueError):
    """The functions that a kernel describes have no slope, or we have no formula for it."""

    def __init__(self) -> None:
        super().__init__(
            "predict_gradient needs a kernel of smooth functions, and kernel_ is not one. Use "
            "kernel=Matern(nu=2.5) or RBF(); Matern with nu > 1, RationalQuadratic, ExpSineSquared, "
            "DotProduct and IntegratedWiener work too, and so do their sums and products."
        )


class Kernel(ABC):
    """An immutable covariance function. The matrices that it returns belong to the caller."""

    parameter_names: ClassVar[tuple[str, ...]] = ()  # the fields of a dataclass that make up its theta

    @property
    def theta(self) -> Array:
        """The logarithms of the parameters."""
        return np.log([getattr(self, name) for name in self.parameter_names])

    def with_theta(self: Any, theta: Array) -> Kernel:
        """Return the same kernel with other parameters."""
        values = dict(zip(self.parameter_names, np.exp(theta), strict=True))
        return replace(self, **values) if values else self

    @abstractmethod
    def differentiate(self, A: Array, B: Array) -> tuple[Array, Pullback]:
        """Return the covariances and their pullback. Do not overwrite them: the pullback may read them."""

    def __call__(self, A: Array, B: Array) -> Array:
        """Return the covariances between the rows of A and of B, (..., n, m)."""
        return self.differentiate(A, B)[0]

    def against(self, B: Array) -> Callable[[Array], Array]:
        """Return the covariances with the rows B as a function of A. Subclasses prepare B once."""
        return lambda A: self(A, B)

    def diagonal(self, A: Array) -> Array:
        """Return the variance of each row, (..., n)."""
        rows = A[..., None, :]
        return self(rows, rows)[..., 0, 0]

    def diagonal_gradient(self, A: Array) -> Array:
        """Return the derivatives of each row's variance, (n, p)."""
        rows = A[:, None, :]
        return self.differentiate(rows, rows)[1](np.ones((1, 1)))[:, 0]

    def terms(self) -> list[tuple[float, Kernel]]:
        """Write the kernel as a sum of ``variance * kernel``, and return those pairs."""
        return [(1.0, self)]

    def metric(self, n_columns: int) -> Array:
        """Return ``1 / length_scale²`` for each column; 0 if the kernel does not fade with distance."""
        return np.zeros(n_columns)

    def swapped(self, A: Array, donors: Array, B: Array) -> Iterator[Array]:
        """Yield the covariances of each table of ``swap_columns`` with B. Subclasses do it faster."""
        return (self(rows, B) for rows in swap_columns(A, donors))

    def slope(self, A: Array, V: Array, B: Array) -> Array:
        """Return the derivative of ``k(a, b)`` as each row a moves along its row of V, (..., n, m)."""
        raise NotDifferentiableError

    def slope_variance(self, A: Array, V: Array) -> Array:
        """Return the variance of the function's slope at each row of A along its row of V, (n,)."""
        raise NotDifferentiableError

    def diagonal_slope(self, A: Array, V: Array) -> Array:
        """Return the covariance of that slope with the function's value at the same row, (n,)."""
        return self.slope(A[:, None], V[:, None], A[:, None])[:, 0, 0]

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
        return np.concatenate([[np.log(self.variance)], self.kernel.theta])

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

    def against(self, B: Array) -> Callable[[Array], Array]:
        inner = self.kernel.against(B)
        return lambda A: self.variance * inner(A)

    def diagonal(self, A: Array) -> Array:
        return self.variance * self.kernel.diagonal(A)

    def terms(self) -> list[tuple[float, Kernel]]:
        return [(self.variance * variance, kernel) for variance, kernel in self.kernel.terms()]

    def metric(self, n_columns: int) -> Array:
        return self.kernel.metric(n_columns)

    def swapped(self, A: Array, donors: Array, B: Array) -> Iterator[Array]:
        return (self.variance * K for K in self.kernel.swapped(A, donors, B))

    def slope(self, A: Array, V: Array, B: Array) -> Array:
        return self.variance * self.kernel.slope(A, V, B)

    def slope_variance(self, A: Array, V: Array) -> Array:
        return self.variance * self.kernel.slope_variance(A, V)


@dataclass(frozen=True, eq=False)
class _Pair(Kernel):
    """Two kernels, combined element by element."""

    left: Kernel
    right: Kernel
    combine: ClassVar[np.ufunc]

    @property
    def theta(self) -> Array:
        return np.concatenate([self.left.theta, self.right.theta])

    def with_theta(self, theta: Array) -> Kernel:
        split = len(theta) - len(self.right.theta)  # A long sum nests on the left, so the right is short.
        return type(self)(self.left.with_theta(theta[:split]), self.right.with_theta(theta[split:]))

    def metric(self, n_columns: int) -> Array:
        return self.left.metric(n_columns) + self.right.metric(n_columns)

    def __call__(self, A: Array, B: Array) -> Array:
        K = self.left(A, B)
        return self.combine(K, self.right(A, B), out=K)

    def against(self, B: Array) -> Callable[[Array], Array]:
        left, right = self.left.against(B), self.right.against(B)
        return lambda A: self.combine(left(A), right(A))

    def diagonal(self, A: Array) -> Array:
        return self.combine(self.left.diagonal(A), self.right.diagonal(A))

    def swapped(self, A: Array, donors: Array, B: Array) -> Iterator[Array]:
        return map(self.combine, self.left.swapped(A, donors, B), self.right.swapped(A, donors, B))


class Sum(_Pair):
    """``left + right``."""

    combine = np.add

    def differentiate(self, A: Array, B: Array) -> tuple[Array, Pullback]:
        left, pull_left = self.left.differentiate(A, B)
        right, pull_right = self.right.differentiate(A, B)
        return left + right, lambda W: np.concatenate([pull_left(W), pull_right(W)], axis=-1)

    def terms(self) -> list[tuple[float, Kernel]]:
        return self.left.terms() + self.right.terms()

    def slope(self, A: Array, V: Array, B: Array) -> Array:
        return self.left.slope(A, V, B) + self.right.slope(A, V, B)

    def slope_variance(self, A: Array, V: Array) -> Array:
        return self.left.slope_variance(A, V) + self.right.slope_variance(A, V)


class Product(_Pair):
    """``left * right``."""

    combine = np.multiply

    def differentiate(self, A: Array, B: Array) -> tuple[Array, Pullback]:
        left, pull_left = self.left.differentiate(A, B)
        right, pull_right = self.right.differentiate(A, B)
        return left * right, lambda W: np.concatenate([pull_left(W * right), pull_right(W * left)], axis=-1)

    def slope(self, A: Array, V: Array, B: Array) -> Array:
        return self.left.slope(A, V, B) * self.right(A, B) + self.left(A, B) * self.right.slope(A, V, B)

    def slope_variance(self, A: Array, V: Array) -> Array:
        left, right = self.left, self.right
        return (
            left.slope_variance(A, V) * right.diagonal(A)
            + 2 * left.diagonal_slope(A, V) * right.diagonal_slope(A, V)
            + left.diagonal(A) * right.slope_variance(A, V)
        )


@dataclass(frozen=True, eq=False)
class Power(Kernel):
    """``kernel ** exponent``, for an exponent of at least 1."""

    kernel: Kernel
    exponent: float

    @property
    def theta(self) -> Array:
        return self.kernel.theta

    def with_theta(self, theta: Array) -> Kernel:
        return Power(self.kernel.with_theta(theta), self.exponent)

    def differentiate(self, A: Array, B: Array) -> tuple[Array, Pullback]:
        base, pull = self.kernel.differentiate(A, B)
        return base**self.exponent, lambda W: pull(W * self.exponent * base ** (self.exponent - 1))

    def diagonal(self, A: Array) -> Array:
        return self.kernel.diagonal(A) ** self.exponent

    def swapped(self, A: Array, donors: Array, B: Array) -> Iterator[Array]:
        return (K**self.exponent for K in self.kernel.swapped(A, donors, B))

    def slope(self, A: Array, V: Array, B: Array) -> Array:
        return self.exponent * self.kernel(A, B) ** (self.exponent - 1) * self.kernel.slope(A, V, B)

    def slope_variance(self, A: Array, V: Array) -> Array:
        base, squared_slope = self.kernel.diagonal(A), self.kernel.diagonal_slope(A, V) ** 2
        chain_rule_term = (self.exponent - 1) * squared_slope / np.where(base > 0, base, 1)
        return (
            self.exponent * base ** (self.exponent - 1) * (self.kernel.slope_variance(A, V) + chain_rule_term)
        )


def sum_of(terms: list[tuple[float, Kernel]]) -> Kernel:
    """Undo ``Kernel.terms``."""
    total: Kernel = Scaled(*terms[0])
    for term in terms[1:]:
        total = Sum(total, Scaled(*term))
    return total
