"""The sufficient statistics of a linear model: what it remembers of its rows, in bounded memory."""

from __future__ import annotations

import zlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import blas, lapack

from skbayes._utils.blocks import blocks, dense, weighted_sum
from skbayes._utils.extremes import row_norms
from skbayes._utils.scaling import ROUNDING, mostly_filled, subtract_sparsely
from skbayes._utils.typing import Array

CHEAP_QR = 3e7  # Above this many rows x columns², the Gram matrix replaces QR: it is several times as fast.
SPARSE_PRODUCT_DENSITY = 0.05  # Below this share of non-zeros, a sparse product beats dense blocks.
LARGEST_COPY = 2**22  # ``fit`` refers to a wide X of more bytes than this, and does not copy it.


@dataclass(frozen=True)
class QRTriangle:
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
    def empty(cls, n_columns: int) -> QRTriangle:
        return cls(np.zeros(n_columns), np.zeros((n_columns + 1, n_columns + 1), order="F"))

    @classmethod
    def from_gram(cls, origin: Array, gram: Array, rounding: float) -> QRTriangle:
        """Return the triangle with this ``R'R``, whose entries are known up to a share ``rounding``."""
        return cls(origin, _merge(np.zeros(gram.shape, order="F"), _gram_root(gram.copy("F"), rounding)))

    def as_rows(self, n_outputs: int) -> tuple[Any, Array, Array]:
        """Return X, Y and the weights of a few rows with this triangle: pairs on either side of the mean."""
        root = self.root[1:, 1:]
        root = root * (row_norms(root.T) > ROUNDING * np.sqrt(self.weight) * abs(self.mean))  # 0 if constant
        steps = np.sqrt(len(root) / self.weight) * root
        rows = self.mean + np.vstack([steps, -steps])
        return rows[:, :-n_outputs], rows[:, -n_outputs:], np.full(len(rows), self.weight / len(rows))

    def extended(self, X: Any, Y: Array, weights: Array, precise: bool) -> QRTriangle:
        """Return the triangle with more rows. ``precise`` avoids the Gram matrix and its loss of digits."""
        # Measuring from the running mean keeps the digits of columns that lie far from zero.
        total = column_sums(X, Y, weights)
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
        return QRTriangle(origin, root)

    def widened(self, n_old: int, n_new: int) -> QRTriangle:
        """Return the triangle with columns of zeros after the ``n_old`` of X, up to ``n_new``."""
        places = np.full(n_new - n_old, n_old)
        root = np.insert(np.insert(self.root, places + 1, 0, axis=0), places + 1, 0, axis=1)
        return QRTriangle(np.insert(self.origin, places, 0), root)

    def shifted(self, targets: Array, sources: Array, factors: Array) -> QRTriangle:
        """Return the triangle after ``X[:, targets] += factors * X[:, sources]``."""
        origin, rows = self.origin.copy(), self.root.copy(order="F")
        origin[targets] += factors * origin[sources]
        rows[:, targets + 1] += factors * rows[:, sources + 1]
        return QRTriangle(origin, _merge(np.zeros_like(rows), rows))


def column_sums(X: Any, Y: Array, weights: Array) -> Array:
    """Return the weighted sums of the columns of X, then of Y."""
    return np.concatenate([weighted_sum(X, weights), weights @ Y])


def _augmented(X: Any, Y: Array, weights: Array, origin: Array) -> Array:
    """Return ``sqrt(weights) * ([1, X, Y] - [0, origin])`` as a dense block."""
    n_features = X.shape[1]
    block = np.empty((len(Y), 1 + len(origin)))
    block[:, 0] = 1
    np.subtract(dense(X), origin[:n_features], out=block[:, 1 : 1 + n_features])
    np.subtract(Y, origin[n_features:], out=block[:, 1 + n_features :])
    if (weights != 1).any():
        block *= np.sqrt(weights)[:, None]
    return block


def _merge(triangle: Array, rows: Array) -> Array:
    """Return the R of the triangle stacked on the rows. Both arguments are overwritten."""
    return lapack.dtpqrt(0, min(len(triangle), 16), triangle, rows, overwrite_a=True, overwrite_b=True)[0]


def _gram_root(gram: Array, rounding: float = -1) -> Array:
    """Return R with ``R'R = gram``, from the upper triangle of a matrix that may be singular."""
    scale = np.sqrt(gram.diagonal().clip(0))
    if not np.isfinite(scale).all():
        return np.full((1, len(gram)), np.inf)
    divisor = np.where(scale > 0, scale, 1)
    gram /= divisor
    gram /= divisor[:, None]
    factor, pivots, rank, _ = lapack.dpstrf(gram, rounding, overwrite_a=True)
    root = np.triu(factor[:rank])[:, np.argsort(pivots)]
    root *= scale
    return root


def _sparse_root(X: Any, Y: Array, weights: Array, origin: Array) -> Array:
    """Return a root of the Gram matrix of the augmented rows, while X stays sparse."""
    n_features = X.shape[1]
    shift = origin.copy()
    shift[:n_features] *= mostly_filled(X, weights)
    parts = [np.ones((len(Y), 1)), subtract_sparsely(X, shift[:n_features]), Y - shift[n_features:]]
    rows = sparse.hstack([sparse.csr_array(part) for part in parts], format="csr")
    rows = sparse.diags_array(np.sqrt(weights)) @ rows
    root = _gram_root((rows.T @ rows).toarray(order="F"))
    root[:, 1:] += root[:, :1] * (shift - origin)
    return root


@dataclass(frozen=True)
class HeldRows:
    """The rows themselves, while they are fewer than the columns and so the smaller summary."""

    X: Any
    Y: Array
    weights: Array
    checksum: int | None = None  # It is set if X is the caller's own array, to notice a later change.

    @classmethod
    def keep(cls, X: Any, Y: Array, weights: Array, may_borrow: bool) -> HeldRows:
        if may_borrow and not sparse.issparse(X) and X.nbytes > LARGEST_COPY:
            return cls(X, Y.copy(), weights, _checksum(X))
        return cls(X.copy(), Y.copy(), weights)

    @property
    def weight(self) -> float:
        return float(self.weights.sum())

    @property
    def mean(self) -> Array:
        return column_sums(self.X, self.Y, self.weights) / self.weight

    def as_rows(self, n_outputs: int) -> tuple[Any, Array, Array]:
        return self.checked_X(), self.Y, self.weights

    def widened(self, n_old: int, n_new: int) -> HeldRows:
        return self._times(sparse.eye_array(n_old, n_new))

    def shifted(self, targets: Array, sources: Array, factors: Array) -> HeldRows:
        identity = sparse.eye_array(self.X.shape[1])
        return self._times(identity + sparse.csr_array((factors, (sources, targets)), shape=identity.shape))

    def _times(self, matrix: Any) -> HeldRows:
        return HeldRows(self.checked_X() @ matrix.tocsr(), self.Y, self.weights)

    def extended(self, X: Any, Y: Array, weights: Array) -> HeldRows:
        if sparse.issparse(held := self.checked_X()):
            X = sparse.vstack([sparse.csr_array(held), sparse.csr_array(X)], format="csr")
        else:
            X = np.vstack([held, dense(X)])
        return HeldRows(X, np.vstack([self.Y, Y]), np.concatenate([self.weights, weights]))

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

    store: QRTriangle | HeldRows | None = None
    n_rows: int = 0
    count: float = 0.0  # the sum of sample_weight
    log_noise_scale: float = 0.0  # the sum of each row's count times the log of its noise scale

    def extended(
        self, X: Any, Y: Array, counts: Array, scales: Array, precise: bool, may_borrow: bool = False
    ) -> RowSummary:
        """Return the summary with more rows. ``may_borrow`` lets it refer to a large X without a copy."""
        is_scaled = (scales != 1).any()
        store = self.store
        weights = counts / scales**2 if is_scaled else counts.copy()
        n_rows = self.n_rows + len(Y)
        if weights.any():
            if isinstance(store, HeldRows) and len(store.Y) + len(Y) <= X.shape[1]:
                store = store.extended(X, Y, weights)
            elif store is None and len(Y) <= X.shape[1]:
                store = HeldRows.keep(X, Y, weights, may_borrow)
            else:
                width = X.shape[1] + Y.shape[1]
                triangle = store if isinstance(store, QRTriangle) else QRTriangle.empty(width)
                if isinstance(store, HeldRows):
                    triangle = triangle.extended(store.checked_X(), store.Y, store.weights, precise)
                store = triangle.extended(X, Y, weights, precise)
        log_noise_scale = self.log_noise_scale + (counts @ np.log(scales) if is_scaled else 0.0)
        return RowSummary(store, n_rows, self.count + counts.sum(), log_noise_scale)

    def widened(self, n_terms: int, n_outputs: int) -> RowSummary:
        """Return the summary with further columns of X, up to ``n_terms``, which are zero in all its rows."""
        store = self.store
        if store is None:
            return self
        n_old = store.X.shape[1] if isinstance(store, HeldRows) else len(store.origin) - n_outputs
        return self if n_old == n_terms else replace(self, store=store.widened(n_old, n_terms))

    def shifted(self, shifts: list[tuple[int, int, float]]) -> RowSummary:
        """Return the summary after ``X[:, target] += factor * X[:, source]`` for each such triple."""
        if self.store is None or not shifts:
            return self
        return replace(self, store=self.store.shifted(*map(np.array, zip(*shifts, strict=True))))
