"""All that a linear model needs to remember of its rows, in memory that stops growing with them."""

from __future__ import annotations

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import blas, lapack

from skbayes._linear._blocks import blocks, dense, mostly_filled, subtract_sparsely, weighted_sum
from skbayes._typing import Array

CHEAP_QR = 3e7  # rows x columns^2; more goes through the Gram matrix, which is several times as fast
SPARSE_PRODUCT_DENSITY = 0.05
LARGEST_COPY = 2**22  # bytes


@dataclass(frozen=True)
class Triangle:
    """The R of a QR factorisation of ``sqrt(weight) * [1, X - origin, Y - origin]``.

    Its first row holds the total weight and the means. The rest is a square root of the centred scatter.
    """

    origin: Array
    root: Array

    @property
    def weight(self) -> float:
        return float(self.root[0, 0] ** 2)

    @property
    def mean(self) -> Array:
        return self.origin + self.root[0, 1:] / self.root[0, 0]

    @classmethod
    def empty(cls, n_columns: int) -> Triangle:
        return cls(np.zeros(n_columns), np.zeros((n_columns + 1, n_columns + 1), order="F"))

    def extended(self, X: Any, Y: Array, weights: Array, precise: bool) -> Triangle:
        """Return the triangle with more rows. ``precise`` avoids the Gram matrix and its loss of digits."""
        total = np.concatenate([weighted_sum(X, weights), weights @ Y])
        origin = (total + self.weight * self.origin) / (weights.sum() + self.weight)
        root = self.root.copy(order="F")
        root[0, 1:] += root[0, 0] * (self.origin - origin)
        n_rows, size = X.shape[0], len(root)
        if precise or n_rows * size**2 < CHEAP_QR or n_rows < size // 2:
            for rows in blocks(n_rows, size):
                root = _merge(root, _augmented(X[rows], Y[rows], weights[rows], origin))
        elif sparse.issparse(X) and X.nnz < SPARSE_PRODUCT_DENSITY * n_rows * size:
            root = _merge(root, _sparse_root(X, Y, weights, origin))
        else:
            gram = np.zeros((size, size), order="F")
            for rows in blocks(n_rows, size):
                block = _augmented(X[rows], Y[rows], weights[rows], origin)
                gram = blas.dsyrk(1.0, block.T, beta=1.0, c=gram, overwrite_c=True)
            root = _merge(root, _gram_root(gram))
        return Triangle(origin, root)


def _augmented(X: Any, Y: Array, weights: Array, origin: Array) -> Array:
    n_features = X.shape[1]
    block = np.empty((len(Y), 1 + len(origin)))
    block[:, 0] = 1
    np.subtract(dense(X), origin[:n_features], out=block[:, 1 : 1 + n_features])
    np.subtract(Y, origin[n_features:], out=block[:, 1 + n_features :])
    if (weights != 1).any():
        block *= np.sqrt(weights)[:, None]
    return block


def _merge(triangle: Array, rows: Array) -> Array:
    return lapack.dtpqrt(0, min(len(triangle), 16), triangle, rows, overwrite_a=True, overwrite_b=True)[0]


def _gram_root(gram: Array) -> Array:
    """Return R with ``R'R = gram``, from the upper triangle of a matrix that may be singular."""
    scale = np.sqrt(gram.diagonal())
    if not np.isfinite(scale).all():
        return np.full((1, len(gram)), np.inf)
    divisor = np.where(scale > 0, scale, 1)
    gram /= divisor
    gram /= divisor[:, None]
    factor, pivots, rank, _ = lapack.dpstrf(gram, overwrite_a=True)
    root = np.triu(factor[:rank])[:, np.argsort(pivots)]
    root *= scale
    return root


def _sparse_root(X: Any, Y: Array, weights: Array, origin: Array) -> Array:
    n_features = X.shape[1]
    shift = origin.copy()
    shift[:n_features] *= mostly_filled(X, weights)
    parts = [np.ones((len(Y), 1)), subtract_sparsely(X, shift[:n_features]), Y - shift[n_features:]]
    rows = sparse.diags_array(np.sqrt(weights)) @ sparse.hstack(
        [sparse.csr_array(p) for p in parts], format="csr"
    )
    root = _gram_root((rows.T @ rows).toarray(order="F"))
    root[:, 1:] += root[:, :1] * (shift - origin)
    return root


@dataclass(frozen=True)
class HeldRows:
    """The rows themselves, while they are fewer than the columns and so the smaller summary."""

    X: Any
    Y: Array
    weights: Array
    checksum: int | None = None  # set where X is the caller's array

    @classmethod
    def keep(cls, X: Any, Y: Array, weights: Array, may_borrow: bool) -> HeldRows:
        if may_borrow and not sparse.issparse(X) and X.nbytes > LARGEST_COPY:
            return cls(X, Y.copy(), weights, _checksum(X))
        return cls(X.copy(), Y.copy(), weights)

    @property
    def mean(self) -> Array:
        return (
            np.concatenate([weighted_sum(self.X, self.weights), self.weights @ self.Y]) / self.weights.sum()
        )

    def checked_X(self) -> Any:
        if self.checksum is not None and _checksum(self.X) != self.checksum:
            raise ValueError(
                "The X given to fit was changed in place. A model with more columns than rows refers to a "
                "large X rather than copy it: fit again, on X.copy() if you mean to change it."
            )
        return self.X


def _checksum(X: Array) -> int:
    checksum = 0
    for row in X:
        checksum = zlib.crc32(np.ascontiguousarray(row), checksum)  # type: ignore[arg-type]
    return checksum


@dataclass(frozen=True)
class RowSummary:
    """The rows seen so far. A row's weight is its count divided by its squared noise scale."""

    store: Triangle | HeldRows | None = None
    n_rows: int = 0
    count: float = 0.0
    log_noise_scale: float = 0.0  # summed over counted rows

    @property
    def mean(self) -> Array:
        """The weighted means of the columns of X, then of Y."""
        assert self.store is not None
        return self.store.mean

    def extended(
        self, X: Any, Y: Array, counts: Array, scales: Array, precise: bool, may_borrow: bool = False
    ) -> RowSummary:
        """Return the summary with more rows; see ``Triangle.extended`` and ``HeldRows.keep``."""
        store, weights, n_rows = self.store, counts / scales**2, self.n_rows + len(Y)
        if weights.any():
            if isinstance(store, HeldRows) and len(store.Y) + len(Y) <= X.shape[1]:
                held = store.checked_X()
                both = (
                    sparse.vstack([sparse.csr_array(held), sparse.csr_array(X)], format="csr")
                    if sparse.issparse(held)
                    else np.vstack([held, dense(X)])
                )
                store = HeldRows(both, np.vstack([store.Y, Y]), np.concatenate([store.weights, weights]))
            elif store is None and len(Y) <= X.shape[1]:
                store = HeldRows.keep(X, Y, weights, may_borrow)
            else:
                triangle = store if isinstance(store, Triangle) else Triangle.empty(X.shape[1] + Y.shape[1])
                if isinstance(store, HeldRows):
                    triangle = triangle.extended(store.checked_X(), store.Y, store.weights, precise)
                store = triangle.extended(X, Y, weights, precise)
        return RowSummary(
            store, n_rows, self.count + counts.sum(), self.log_noise_scale + counts @ np.log(scales)
        )
