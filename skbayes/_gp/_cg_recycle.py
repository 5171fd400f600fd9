"""Subspace recycling between related linear systems (de Roos and Hennig 2017)."""

from __future__ import annotations

import numpy as np

from skbayes._gp._cg_system import System
from skbayes._typing import Array

DEPENDENT = 1e-7  # a direction with less than this share of its own is dropped


class Subspace:
    """The directions that slow conjugate gradients most, gathered from the directions of earlier solves.

    They approximate the top eigenvectors of ``P^-1 C``. A solve handles them directly, and iterates on the
    rest. ``basis`` W has ``W' C W = I``, and ``image`` is ``C W``.
    """

    def __init__(self, n_rows: int, size: int) -> None:
        self.size = size
        self.basis = self.image = np.empty((n_rows, 0))
        self._seen: list[tuple[Array, Array]] = []

    def move_to(self, image: Array) -> None:
        """Carry the basis over to another system, given its image there."""
        mix = _orthonormalizer(self.basis, image)
        self.basis, self.image, self._seen = self.basis @ mix, image @ mix, []

    def record(self, system: System, directions: Array, images: Array) -> None:
        """Take note of a solve's directions. The basis stays as it is until ``update``."""
        self._seen.append((directions, images))
        if sum(seen.shape[1] for seen, _ in self._seen) > 3 * self.size:
            self._seen = [self._best(system, self._seen)]

    def update(self, system: System) -> None:
        """Replace the basis with the best of itself and of the recorded directions."""
        self.basis, self.image = self._best(system, [(self.basis, self.image), *self._seen])
        self._seen = []

    def correct(self, estimate: Array, residual: Array) -> Array:
        """Return an estimate of ``C^-1 residual`` that is exact within the subspace."""
        return estimate + self.basis @ (self.basis.T @ residual - self.image.T @ estimate)

    def _best(self, system: System, parts: list[tuple[Array, Array]]) -> tuple[Array, Array]:
        """Return the top harmonic Ritz vectors, which need no further product with C, and their image."""
        directions, images = (np.hstack(side) for side in zip(*parts, strict=True))
        mix = _orthonormalizer(directions, images)
        vectors = np.linalg.eigh(mix.T @ (images.T @ system.precondition(images)) @ mix)[1]
        mix = mix @ vectors[:, ::-1][:, : self.size]
        return directions @ mix, images @ mix


def _orthonormalizer(directions: Array, images: Array) -> Array:
    """Return M such that ``directions M`` is orthonormal under C, for directions of similar length."""
    values, vectors = np.linalg.eigh(directions.T @ images)
    kept = values > DEPENDENT * values.max(initial=0)
    return vectors[:, kept] / np.sqrt(values[kept])
