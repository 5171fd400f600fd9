"""The Gaussian posterior over the weights of a linear model, and what it says about rows of a design."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from skbayes._gaussian.factorize import cholesky, inverse_root
from skbayes._utils.blocks import blocks
from skbayes._utils.typing import Array


@dataclass(frozen=True)
class GaussianWeights:
    """The weights ``w = mean + root @ N(0, I)`` of the function ``f(x) = x @ w``.

    It holds one model, or a batch of k independent ones, such as a regressor's outputs or a bandit's arms.
    The shapes below are those of a batch; for one model, leave out the k. A design is (n, p), and may be
    sparse unless each model has a root of its own.
    """

    mean: Array  # (k, p)
    root: Array  # (k, p, m), or (p, m) if the models share it
    # With a shared root, model j has the covariance root @ diag(axis_variances[:, j]) @ root.T.
    axis_variances: Array | None = None  # (m, k)

    @classmethod
    def from_precision(cls, precision: Array, shift: Array) -> GaussianWeights:
        """Build one model from its natural parameters: the inverse covariance, and that times the mean."""
        root = inverse_root(cholesky(precision))
        return cls(root @ (shift @ root), root)

    @classmethod
    def from_roots(cls, mean: Array, roots: Sequence[Array]) -> GaussianWeights:
        """Build a batch from roots of any widths. They stand side by side, and each model uses its own."""
        return cls(mean, np.hstack(roots), block_diag(*(np.ones((root.shape[1], 1)) for root in roots)))

    def predict(self, design: Any) -> Array:
        """Return the mean of f at each row, (n, k)."""
        return design @ self.mean.T

    def variance(self, design: Any, origin: Array | None = None) -> Array:
        """Return the variance of f at each row, (n, k). With an ``origin``, that of ``f(x) - f(origin)``."""
        variance = np.empty((design.shape[0], *self.mean.shape[:-1]))
        for rows in blocks(design.shape[0], self.root.size // max(self.mean.shape[-1], 1)):
            variance[rows] = self._squared_lengths(self._loadings(design[rows], origin))
        return variance

    def covariance(self, design: Any, origin: Array | None = None) -> Array:
        """Return the covariance of f between the rows, (n, n, k)."""
        return self._inner_products(self._loadings(design, origin))

    def weight_variance(self) -> Array:
        """Return the variance of each weight, (p, k)."""
        return self._squared_lengths(self.root)

    def weight_covariance(self) -> Array:
        """Return the covariance between the weights, (p, p, k)."""
        return self._inner_products(self.root)

    def deviations(self, n_samples: int, rng: np.random.Generator) -> Array:
        """Draw ``w - mean``, (k, p, n_samples)."""
        white = rng.standard_normal((*self.mean.shape[:-1], self.root.shape[-1], n_samples))
        if self.axis_variances is not None:
            white *= np.sqrt(self.axis_variances.T)[..., None]
        return self.root @ white

    def draw(self, design: Array, n_samples: int, rng: np.random.Generator, widen: Any = 1.0) -> Array:
        """Draw f at the rows, (n, k, n_samples). ``widen`` multiplies each draw's distance from the mean."""
        weights = self.mean[..., None] + widen * self.deviations(n_samples, rng)
        return (design @ weights).swapaxes(0, -2)

    def _loadings(self, design: Any, origin: Array | None) -> Array:
        """Return ``(design - origin) @ root``, without making a sparse design dense."""
        loadings = design @ self.root
        if origin is not None:
            loadings -= origin[None] @ self.root
        return loadings

    def _squared_lengths(self, loadings: Array) -> Array:
        if self.axis_variances is not None:
            return loadings**2 @ self.axis_variances
        return np.einsum("...ni,...ni->n...", loadings, loadings)

    def _inner_products(self, loadings: Array) -> Array:
        if self.axis_variances is not None:
            return scaled_grams(loadings, self.axis_variances)
        return (loadings @ loadings.swapaxes(-1, -2)).T


def scaled_grams(loadings: Array, variances: Array) -> Array:
    """Return ``loadings @ diag(v) @ loadings.T`` for each column v of ``variances``, on the last axis."""
    return np.stack([(loadings * column) @ loadings.T for column in variances.T], axis=-1)
