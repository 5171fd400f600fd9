"""Subspace recycling between related linear systems (de Roos and Hennig 2017)."""

import numpy as np

from skbayes._gp.solvers.cg.system import KernelSystem
from skbayes._utils.typing import Array

RANK_TOLERANCE = 1e-7  # Directions whose relative eigenvalue is smaller count as linearly dependent.


class DeflationSpace:
    """The directions that slow conjugate gradients most, gathered from the directions of earlier solves.

    They approximate the top eigenvectors of ``P^-1 C``, where C is the covariance of the targets and P its
    preconditioner. A solve handles them directly, and iterates only on the rest of the space.
    The columns of ``basis`` W satisfy ``W' C W = I``, and ``image`` is ``C W``.
    """

    def __init__(self, n_rows: int, size: int) -> None:
        self.size = size
        self.basis = self.image = np.empty((n_rows, 0))
        self._seen: list[tuple[Array, Array]] = []

    def move_to(self, image: Array) -> None:
        """Carry the basis over to another system, given its image there."""
        coefficients = _orthonormalizer(self.basis, image)
        self.basis, self.image, self._seen = self.basis @ coefficients, image @ coefficients, []

    def record(self, system: KernelSystem, directions: Array, images: Array) -> None:
        """Take note of a solve's directions. The basis stays as it is until ``update``."""
        self._seen.append((directions, images))
        if sum(seen.shape[1] for seen, _ in self._seen) > 3 * self.size:
            self._seen = [self._ritz_vectors(system, self._seen)]

    def update(self, system: KernelSystem) -> None:
        """Replace the basis with the best of itself and of the recorded directions."""
        self.basis, self.image = self._ritz_vectors(system, [(self.basis, self.image), *self._seen])
        self._seen = []

    def correct(self, estimate: Array, residual: Array) -> Array:
        """Return an estimate of ``C^-1 residual`` that is exact within the subspace."""
        return estimate + self.basis @ (self.basis.T @ residual - self.image.T @ estimate)

    def _ritz_vectors(self, system: KernelSystem, parts: list[tuple[Array, Array]]) -> tuple[Array, Array]:
        """Return the top harmonic Ritz vectors, which need no further product with C, and their image."""
        directions, images = (np.hstack(side) for side in zip(*parts, strict=True))
        coefficients = _orthonormalizer(directions, images)
        vectors = np.linalg.eigh(coefficients.T @ (images.T @ system.precondition(images)) @ coefficients)[1]
        coefficients = coefficients @ vectors[:, ::-1][:, : self.size]
        return directions @ coefficients, images @ coefficients


def _orthonormalizer(directions: Array, images: Array) -> Array:
    """Return M such that ``directions M`` is orthonormal under C, for directions of similar length."""
    values, vectors = np.linalg.eigh(directions.T @ images)
    kept = values > RANK_TOLERANCE * values.max(initial=0)
    return vectors[:, kept] / np.sqrt(values[kept])
