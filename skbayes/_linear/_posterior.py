"""The Student-t posterior over coefficients, and the two forms that its spread takes.

A *spread* is the scale matrix of the Student-t. Everything here is in the user's units.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from skbayes._linear._blocks import blocks, matmul
from skbayes._linear._problem import WideDesign
from skbayes._typing import Array


@dataclass(frozen=True)
class FactoredSpread:
    """Output j has the spread ``basis @ diag(variances[:, j]) @ basis.T``."""

    x_mean: Array
    basis: Array  # (p, m)
    variances: Array  # (m, k)

    @classmethod
    def from_roots(cls, x_mean: Array, roots: list[Array]) -> FactoredSpread:
        return cls(x_mean, np.hstack(roots), block_diag(*(np.ones((root.shape[1], 1)) for root in roots)))

    def _project(self, X: Any) -> Array:
        projected = X @ self.basis
        projected -= self.x_mean @ self.basis
        return projected

    def marginals(self, X: Any) -> Array:
        """Return the spread of ``(x - x_mean) @ coef`` for each row, (n, k)."""
        return np.vstack(
            [self._project(X[rows]) ** 2 @ self.variances for rows in blocks(X.shape[0], self.basis.shape[1])]
        )

    def joint(self, X: Any) -> Array:
        """Return the spread between rows, (n, n, k)."""
        return _sandwich(self._project(X), self.variances)

    def diagonal(self) -> Array:
        """Return each coefficient's spread, (p, k)."""
        return self.basis**2 @ self.variances

    def matrix(self) -> Array:
        """Return the spread between coefficients, (p, p, k)."""
        return _sandwich(self.basis, self.variances)

    def draw(self, n_samples: int, rng: np.random.Generator) -> list[Array]:
        """Return, for each output, centred Gaussian draws of the coefficients, (p, n_samples)."""
        return [
            self.basis @ (np.sqrt(v)[:, None] * rng.standard_normal((len(v), n_samples)))
            for v in self.variances.T
        ]


@dataclass(frozen=True)
class WideSpread:
    """The prior less what the rows explain, with the methods of ``FactoredSpread`` and no p x p matrix.

    On standardised columns it is ``prior * (I - Z'U diag(1 / (strengths + penalty)) U'Z)``, where the
    design Z has ``Z Z' = U diag(strengths) U'``.
    """

    design: WideDesign
    vectors: Array  # U, (n, m)
    strengths: Array  # (m,)
    penalty: Array  # (k,)
    prior: Array  # (k,)

    @property
    def _explained(self) -> Array:
        return self.prior / (self.strengths[:, None] + self.penalty)

    def _project(self, X: Any, held: Any) -> Array:
        return (self.design.inner(X, held) * np.sqrt(self.design.rows.weights)) @ self.vectors

    def _basis(self) -> Array:
        return self.design.inverse_scale[:, None] * self.design.combine(self.vectors)

    def marginals(self, X: Any) -> Array:
        held = self.design.rows.checked_X()
        spread = np.empty((X.shape[0], len(self.prior)))
        for rows in blocks(X.shape[0], len(self.vectors) // 4):
            part = X[rows]
            spread[rows] = np.outer(self.design.squared_norms(part), self.prior)
            spread[rows] -= self._project(part, held) ** 2 @ self._explained
        return np.maximum(spread, 0)

    def joint(self, X: Any) -> Array:
        explained = _sandwich(self._project(X, self.design.rows.checked_X()), self._explained)
        spread = self.design.inner(X, X)[:, :, None] * self.prior - explained
        rows = np.arange(len(spread))
        spread[rows, rows] = np.maximum(spread[rows, rows], 0)
        return spread

    def diagonal(self) -> Array:
        spread = np.repeat(self.prior[None], len(self.design.shift), axis=0)
        for some in blocks(len(self.strengths), len(spread)):
            spread -= self.design.combine(self.vectors[:, some]) ** 2 @ self._explained[some]
        return self.design.inverse_scale[:, None] ** 2 * np.maximum(spread, 0)

    def matrix(self) -> Array:
        spread = _sandwich(self._basis(), -self._explained)
        columns = np.arange(len(spread))
        spread[columns, columns] = self.diagonal()
        return spread

    def draw(self, n_samples: int, rng: np.random.Generator) -> list[Array]:
        design, draws = self.design, []
        for penalty, prior in zip(self.penalty, self.prior, strict=True):
            white = rng.standard_normal((len(design.shift), n_samples))
            scaled = design.inverse_scale[:, None] * white
            seen = matmul(design.rows.checked_X(), scaled) - (design.shift + design.remainder) @ scaled
            seen = self.vectors.T @ (np.sqrt(design.rows.weights)[:, None] * seen)
            # (I - Z'U diag(shrink) U'Z) squared is the bracket in the class's formula.
            shrink = (1 - np.sqrt(penalty / (self.strengths + penalty))) / self.strengths
            white -= design.combine(self.vectors @ (shrink[:, None] * seen))
            draws.append(np.sqrt(prior) * design.inverse_scale[:, None] * white)
        return draws


def _sandwich(basis: Array, variances: Array) -> Array:
    return np.stack([(basis * v) @ basis.T for v in variances.T], axis=-1)


@dataclass(frozen=True)
class Posterior:
    """What a prior makes of a ``Problem``, for k outputs."""

    coef: Array  # (p, k)
    spread: FactoredSpread | WideSpread
    noise: Array  # (k,), the spread of the noise
    dof: Array  # (k,), infinite where the noise is known
    prior_variance: Array  # (p, k)
    log_evidence: Array  # (k,)
    blind: Array | None = None  # (p, q): directions that neither prior nor data constrain, in standard units
