"""The posterior over k linear functions ``f(x) = x @ coef + intercept`` of p terms, in three forms.

Spreads are dispersions (see ``_gaussian/student.py``), and a design X may be sparse.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from skbayes._gaussian.factorize import square_root
from skbayes._gaussian.weights import GaussianWeights
from skbayes._linear.posterior import DualWeights, SeparateWeights
from skbayes._utils.blocks import blocks, dense, matmul
from skbayes._utils.typing import Array

MAX_WIDE_ROOT = 300  # With more columns than this, and fewer rows, the dual form is the cheaper one.


class Functions(ABC):
    """What predictions and reports ask of a posterior. The functions are on the last axis."""

    coef: Array  # (p, k)
    intercept: Array  # (k,)

    def mean(self, X: Any) -> Array:
        """Return the mean at each row, (n, k)."""
        return matmul(X, self.coef) + self.intercept

    @abstractmethod
    def dispersion(self, X: Any, joint: bool = False) -> Array:
        """Return the dispersion at each row, (n, k), or if ``joint`` between the rows, (n, n, k)."""

    @abstractmethod
    def coef_dispersion(self, joint: bool = False) -> Array:
        """Return the dispersion of each coefficient, (p, k), or if ``joint`` between them, (p, p, k)."""

    @abstractmethod
    def level_dispersion(self, terms: Array, shares: Array) -> Array:
        """Return the dispersion of ``coef[terms] - shares @ coef[terms]``."""

    @abstractmethod
    def deviations(self, X: Any, n_samples: int, rng: np.random.Generator) -> Array:
        """Draw each function less its mean, jointly over the rows, (n, k, n_samples)."""

    def mixed(self, matrix: Array) -> Functions:
        """Return the functions ``f @ matrix``."""
        return Stacked([self], matrix)

    @abstractmethod
    def as_joints(self) -> list[Joint | None]:
        """Return the independent parts in the form with a root, or None for a function too wide for that."""


@dataclass(frozen=True, eq=False)
class Centred(Functions):
    """Independent functions whose values at the mean row are independent of their coefficients."""

    weights: GaussianWeights | DualWeights | SeparateWeights
    origin: Array  # (p,), the mean row
    height: Array  # (k,), the mean there
    height_dispersion: Array

    @cached_property
    def coef(self) -> Array:  # type: ignore[override]
        return self.weights.mean.T

    @cached_property
    def intercept(self) -> Array:  # type: ignore[override]
        return self.height - self.origin @ self.coef

    def dispersion(self, X: Any, joint: bool = False) -> Array:
        dispersion = (self.weights.covariance if joint else self.weights.variance)(X, self.origin)
        dispersion += self.height_dispersion
        return dispersion

    def coef_dispersion(self, joint: bool = False) -> Array:
        return self.weights.weight_covariance() if joint else self.weights.weight_variance()

    def level_dispersion(self, terms: Array, shares: Array) -> Array:
        rows = np.tile(self.origin, (len(terms), 1))
        rows[:, terms] += np.eye(len(terms)) - shares
        return self.weights.variance(rows, self.origin)

    def deviations(self, X: Any, n_samples: int, rng: np.random.Generator) -> Array:
        coefs = self.weights.deviations(n_samples, rng)
        draws = np.stack([matmul(X, coef) - self.origin @ coef for coef in coefs], axis=1)
        return draws + np.sqrt(self.height_dispersion)[:, None] * rng.standard_normal(draws.shape[1:])

    def as_joints(self) -> list[Joint | None]:
        return [self._as_joint(function) for function in range(len(self.height))]

    def _as_joint(self, function: int) -> Joint | None:
        weights, output = self.weights, function
        if isinstance(weights, SeparateWeights):
            weights, output = weights.outputs[function], 0
        if not isinstance(weights, DualWeights):
            root = weights.root * np.sqrt(weights.axis_variances[:, output])  # type: ignore[index, union-attr]
        elif len(self.origin) <= MAX_WIDE_ROOT:
            root = square_root(weights.weight_covariance()[..., output])
        else:
            return None
        root, coef = np.pad(root, ((0, 0), (0, 1))), self.coef[:, [function]]
        intercept_root = -self.origin @ root
        intercept_root[-1] = np.sqrt(self.height_dispersion[function])
        return Joint(coef, self.intercept[[function]], root[None], intercept_root[None], np.zeros_like(coef))


@dataclass(frozen=True, eq=False)
class Joint(Functions):
    """Functions that deviate from their means by a root times one shared ``z ~ N(0, I)`` of m entries.

    Coefficients may also deviate by a sparse matrix times p independent parts, as those of many levels do.
    """

    coef: Array
    intercept: Array
    root: Array  # (k, p, m)
    intercept_root: Array  # (k, m)
    own: Array  # (p, k), the dispersions of those parts
    links: Any = None  # that matrix, unless it is the identity

    @classmethod
    def independent(cls, dispersions: Array) -> Joint:
        """Return functions whose coefficients are independent, with a mean of 0."""
        p, k = dispersions.shape
        return cls(np.zeros((p, k)), np.zeros(k), np.zeros((k, p, 0)), np.zeros((k, 0)), dispersions)

    def loadings(self, X: Any, function: int = 0) -> Array:
        """Return how one function at each row depends on z, (n, m)."""
        return matmul(X, self.root[function]) + self.intercept_root[function]

    def shared_dispersion(self, X: Any) -> Array:
        """Return the part of ``dispersion`` that comes from z."""
        dispersion = np.empty((X.shape[0], len(self.root)))
        for rows in blocks(X.shape[0], self.root.shape[2]):
            for function in range(len(self.root)):
                loadings = self.loadings(X[rows], function)
                dispersion[rows, function] = np.einsum("ij,ij->i", loadings, loadings)
        return dispersion

    @cached_property
    def _links(self) -> Any:
        return sparse.eye_array(len(self.own), format="csr") if self.links is None else self.links

    def _own_dispersion(self, X: Any, joint: bool) -> Array | float:
        if not self.own.any():
            return 0.0
        if joint:
            loadings = X @ self._links
            return np.dstack([dense((loadings * own) @ loadings.T) for own in self.own.T])
        parts = (X[rows] @ self._links for rows in blocks(X.shape[0], 4))
        return np.vstack([(loadings * loadings) @ self.own for loadings in parts])

    def dispersion(self, X: Any, joint: bool = False) -> Array:
        if not joint:
            return self.shared_dispersion(X) + self._own_dispersion(X, joint)
        loadings = (self.loadings(X, function) for function in range(len(self.root)))
        return np.dstack([each @ each.T for each in loadings]) + self._own_dispersion(X, joint)

    def coef_dispersion(self, joint: bool = False) -> Array:
        if joint:
            identity = sparse.eye_array(len(self.own), format="csr")
            return np.dstack([root @ root.T for root in self.root]) + self._own_dispersion(identity, joint)
        return np.einsum("kpm,kpm->pk", self.root, self.root) + (self._links * self._links) @ self.own

    def level_dispersion(self, terms: Array, shares: Array) -> Array:
        root, links = self.root[:, terms], self._links[terms]
        root -= (shares @ root)[:, None]
        common = (shares @ links)[:, None]
        own = (
            (links * links) @ self.own - 2 * links @ (common * self.own) + (common**2 * self.own).sum(axis=0)
        )
        return np.einsum("kpm,kpm->pk", root, root) + own.clip(0)

    def deviations(self, X: Any, n_samples: int, rng: np.random.Generator) -> Array:
        z, draws = rng.standard_normal((self.root.shape[2], n_samples)), []
        for root, intercept_root, own in zip(self.root, self.intercept_root, self.own.T, strict=True):
            parts = np.sqrt(own)[:, None] * rng.standard_normal((len(own), n_samples))
            draws.append(matmul(X, root @ z + self._links @ parts) + intercept_root @ z)
        return np.stack(draws, axis=1)

    def mixed(self, matrix: Array) -> Joint:
        root, intercept_root = np.tensordot(matrix.T, self.root, 1), matrix.T @ self.intercept_root
        return Joint(
            self.coef @ matrix,
            self.intercept @ matrix,
            root,
            intercept_root,
            self.own @ matrix**2,
            self.links,
        )

    def as_joints(self) -> list[Joint | None]:
        return [self]

    def given(self, mean: Array, root: Array) -> Joint:
        """Return the functions where z has this mean and this root of its covariance."""
        coef, intercept = self.coef + (self.root @ mean).T, self.intercept + self.intercept_root @ mean
        return Joint(coef, intercept, self.root @ root, self.intercept_root @ root, self.own, self.links)


@dataclass(frozen=True, eq=False)
class Stacked(Functions):
    """Independent functions side by side, or sums of them with the factors in the columns of ``matrix``."""

    parts: list[Functions]
    matrix: Array | None = None

    def _joined(self, values: list[Array], power: int = 2) -> Array:
        joined = np.concatenate(values, axis=-1)
        return joined if self.matrix is None else joined @ self.matrix**power

    @cached_property
    def coef(self) -> Array:  # type: ignore[override]
        return self._joined([part.coef for part in self.parts], 1)

    @cached_property
    def intercept(self) -> Array:  # type: ignore[override]
        return self._joined([part.intercept for part in self.parts], 1)

    def dispersion(self, X: Any, joint: bool = False) -> Array:
        return self._joined([part.dispersion(X, joint) for part in self.parts])

    def coef_dispersion(self, joint: bool = False) -> Array:
        return self._joined([part.coef_dispersion(joint) for part in self.parts])

    def level_dispersion(self, terms: Array, shares: Array) -> Array:
        return self._joined([part.level_dispersion(terms, shares) for part in self.parts])

    def deviations(self, X: Any, n_samples: int, rng: np.random.Generator) -> Array:
        draws = [part.deviations(X, n_samples, rng).swapaxes(1, 2) for part in self.parts]
        return self._joined(draws, 1).swapaxes(1, 2)

    def as_joints(self) -> list[Joint | None]:
        assert self.matrix is None
        return [joint for part in self.parts for joint in part.as_joints()]
