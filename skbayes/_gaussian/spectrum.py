"""The singular value decomposition of a linear model, in which each direction is updated on its own."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import svd

from skbayes._utils.extremes import row_norms
from skbayes._utils.typing import Array


class Spectrum(NamedTuple):
    """The problem ``targets = design @ v + noise`` in the right singular vectors of the design."""

    singular_values: Array  # (d,), zero where the design sees nothing
    directions: Array  # (d, d), one per column
    projections: Array  # (d, k): the targets along the left singular vectors
    residual: Array  # (k,): their sum of squares outside those vectors

    def update(self, noise: Array) -> tuple[Array, Array]:
        """Return each direction's posterior mean and variance under ``v ~ N(0, I)``.

        ``noise`` holds one variance per output. For a single output it may hold a grid of variances.
        """
        values = self.singular_values[:, None]
        total = values**2 + noise
        return values * self.projections / total, noise / total

    def log_evidence(self, noise: Array, n_observations: float) -> Array:
        """Return the log density of the targets for each entry of ``noise``."""
        eigenvalues = self.singular_values[:, None] ** 2
        misfit = self.residual / noise + (self.projections**2 / (eigenvalues + noise)).sum(axis=0)
        log_determinant = np.log1p(eigenvalues / noise).sum(axis=0)
        return -(misfit + log_determinant + n_observations * np.log(2 * np.pi * noise)) / 2

    def output(self, index: int) -> "Spectrum":
        """Return the spectrum of one output."""
        return self._replace(projections=self.projections[:, [index]], residual=self.residual[[index]])


def diagonalize(design: Array, targets: Array) -> Spectrum:
    """Return the spectrum of an (n, d) design with (n, k) targets."""
    n, d = design.shape
    if not n or not d:
        return Spectrum(np.zeros(d), np.eye(d), np.zeros((d, targets.shape[1])), (targets**2).sum(axis=0))
    # With the long columns first, small singular values stay accurate beside far larger ones.
    order = np.argsort(-row_norms(design.T))
    left, values, right = svd(design[:, order], full_matrices=n < d, overwrite_a=True, check_finite=False)
    projections = left.T @ targets
    residual = ((targets - left @ projections) ** 2).sum(axis=0) if n > d else np.zeros(targets.shape[1])
    unseen = (0, d - len(values))
    return Spectrum(
        np.pad(values, unseen), right.T[np.argsort(order)], np.pad(projections, (unseen, (0, 0))), residual
    )
