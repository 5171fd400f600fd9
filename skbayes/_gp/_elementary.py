"""Kernels with no parameter of their own, and the adapter for kernels that have no fast path."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from skbayes._gp._kernel import Kernel, Pullback, row_sums
from skbayes._gp._wiener import integrated_wiener
from skbayes._typing import Array

DIFFERENCE_STEP = 1e-5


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


class Linear(_Parameterless):
    """``a . b``."""

    def __call__(self, A: Array, B: Array) -> Array:
        return A @ B.swapaxes(-1, -2)

    def diagonal(self, A: Array) -> Array:
        return np.einsum("...c,...c->...", A, A)


@dataclass(frozen=True, eq=False)
class Wiener(_Parameterless):
    """The integrated Wiener process of unit amplitude, on one column."""

    origin: float

    def __call__(self, A: Array, B: Array) -> Array:
        return integrated_wiener(A - self.origin, B.swapaxes(-1, -2) - self.origin)


@dataclass(frozen=True, eq=False)
class Foreign(Kernel):
    """Any scikit-learn kernel, through its own ``__call__``.

    Its own gradient is an n x n x p tensor and exists for square blocks only, so central differences serve.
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
