"""The posterior over the coefficients, in the user's units.

It is a Student-t, so the variances of its ``weights`` are dispersions (see ``_gaussian/student.py``).
There are n rows, p columns and k outputs.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skbayes._gaussian.weights import GaussianWeights, scaled_grams
from skbayes._linear.problem import WideDesign
from skbayes._utils.blocks import blocks, matmul
from skbayes._utils.typing import Array


@dataclass(frozen=True)
class DualWeights:
    """The ridge posterior in its dual form, which needs no p x p matrix when columns outnumber rows.

    It has the methods of ``GaussianWeights``, but always takes the mean training row as the ``origin``.
    Let Z be the standardised design, with ``Z Z' = U diag(eigenvalues) U'``. By the Woodbury identity,
    the covariance is ``prior_variance * (I - Z'U diag(1 / (eigenvalues + penalty)) U'Z)``.
    """

    mean: Array  # (k, p)
    design: WideDesign
    vectors: Array  # U, (n, m)
    eigenvalues: Array  # (m,)
    penalty: Array  # (k,)
    prior_variance: Array  # (k,)

    @property
    def _explained(self) -> Array:
        """How much of the prior variance the rows remove along each column of ``Z'U``, (m, k)."""
        return self.prior_variance / (self.eigenvalues[:, None] + self.penalty)

    def _loadings(self, X: Any, training_X: Any) -> Array:
        """Return the standardised rows of X times ``Z'U``."""
        return (self.design.inner(X, training_X) * np.sqrt(self.design.rows.weights)) @ self.vectors

    def variance(self, X: Any, origin: Array) -> Array:
        training_X = self.design.rows.checked_X()
        variance = np.empty((X.shape[0], len(self.mean)))
        for rows in blocks(X.shape[0], len(self.vectors) // 4):
            part = X[rows]
            variance[rows] = np.outer(self.design.squared_norms(part), self.prior_variance)
            variance[rows] -= self._loadings(part, training_X) ** 2 @ self._explained
        return np.maximum(variance, 0)

    def covariance(self, X: Any, origin: Array) -> Array:
        explained = scaled_grams(self._loadings(X, self.design.rows.checked_X()), self._explained)
        covariance = self.design.inner(X, X)[:, :, None] * self.prior_variance - explained
        diagonal = np.diag_indices(len(covariance))
        covariance[diagonal] = np.maximum(covariance[diagonal], 0)
        return covariance

    def weight_variance(self) -> Array:
        variance = np.repeat(self.prior_variance[None], self.mean.shape[1], axis=0)
        for some in blocks(len(self.eigenvalues), len(variance)):
            variance -= self.design.combine(self.vectors[:, some]) ** 2 @ self._explained[some]
        return self.design.inverse_scale[:, None] ** 2 * np.maximum(variance, 0)

    def weight_covariance(self) -> Array:
        axes = self.design.inverse_scale[:, None] * self.design.combine(self.vectors)
        covariance = scaled_grams(axes, -self._explained)
        covariance[np.diag_indices(len(covariance))] = self.weight_variance()
        return covariance

    def deviations(self, n_samples: int, rng: np.random.Generator) -> Array:
        design, inverse_scale = self.design, self.design.inverse_scale[:, None]
        draws = rng.standard_normal((*self.mean.shape, n_samples))
        for draw, penalty, prior_variance in zip(draws, self.penalty, self.prior_variance, strict=True):
            coef = inverse_scale * draw
            fitted = matmul(design.rows.checked_X(), coef) - (design.shift + design.remainder) @ coef
            seen = self.vectors.T @ (np.sqrt(design.rows.weights)[:, None] * fitted)
            # I - Z'U diag(shrink) U'Z is the square root of the bracket in the class's formula.
            shrink = (1 - np.sqrt(penalty / (self.eigenvalues + penalty))) / self.eigenvalues
            draw -= design.combine(self.vectors @ (shrink[:, None] * seen))
            draw *= np.sqrt(prior_variance) * inverse_scale
        return draws


@dataclass(frozen=True)
class SeparateWeights:
    """One posterior for each output, with the methods of ``GaussianWeights``."""

    outputs: list[Any]

    @property
    def mean(self) -> Array:
        return np.vstack([output.mean for output in self.outputs])

    def variance(self, X: Any, origin: Array) -> Array:
        return np.hstack([output.variance(X, origin) for output in self.outputs])

    def covariance(self, X: Any, origin: Array) -> Array:
        return np.dstack([output.covariance(X, origin) for output in self.outputs])

    def weight_variance(self) -> Array:
        return np.hstack([output.weight_variance() for output in self.outputs])

    def weight_covariance(self) -> Array:
        return np.dstack([output.weight_covariance() for output in self.outputs])

    def deviations(self, n_samples: int, rng: np.random.Generator) -> Array:
        return np.vstack([output.deviations(n_samples, rng) for output in self.outputs])


@dataclass(frozen=True)
class CoefficientPosterior:
    """What a prior and a ``Problem`` give together."""

    weights: GaussianWeights | DualWeights | SeparateWeights
    noise: Array  # (k,), the dispersion of the noise
    dof: Array  # (k,), infinite where the noise is known
    prior_variance: Array  # (p, k)
    log_evidence: Array  # (k,)
    # The directions that neither the prior nor the rows constrain, one in each column, (p, q).
    null_space: Array | None = None
    doubt: Array | None = None  # (p, k): the dispersion to report for a coefficient that was pruned to 0
    penalties: Array | None = None  # of the groups of columns, for a like problem to start from
