"""The measures that ``integrate`` averages over, with the closed-form averages of an RBF kernel under them.

The RBF kernel here is ``exp(-sum_c precision_c (a_c - b_c)² / 2)``. The formulas are those of O'Hagan (1991)
for a Gaussian, and follow from the error function for a box.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.special import erf, ndtri
from scipy.stats import qmc

from skbayes._utils.typing import Array

NARROW = 1e-7  # A side shorter than this many length scales counts as a point, where erf would lose digits.


class Measure(ABC):
    """A probability distribution over the inputs."""

    center: Array  # its mean, (d,)

    def sobol_nodes(self, n_nodes: int, rng: np.random.Generator) -> Array:
        """Return random points that cover the measure evenly; their number must be a power of 2."""
        return self.from_unit_cube(qmc.Sobol(len(self.center), seed=rng).random(n_nodes))

    @abstractmethod
    def from_unit_cube(self, uniform: Array) -> Array:
        """Turn points that are uniform on the unit cube into points of the measure."""

    @abstractmethod
    def rbf_mean(self, precision: Array, B: Array) -> Array:
        """Return the mean of ``k(x, b)`` over x for each row of B, (m,)."""

    @abstractmethod
    def rbf_double_mean(self, precision: Array) -> float:
        """Return the mean of ``k(x, x')`` over independent x and x'."""


@dataclass(eq=False)
class BoxMeasure(Measure):
    """The uniform distribution on a box. A side of width 0 holds its column fixed."""

    center: Array
    widths: Array

    def from_unit_cube(self, uniform: Array) -> Array:
        return self.center + self.widths * (uniform - 0.5)

    def rbf_mean(self, precision: Array, B: Array) -> Array:
        scale = np.sqrt(precision / 2)
        offsets, widths = (self.center - B) * scale, self.widths * scale
        is_wide = widths > NARROW
        areas = np.sqrt(np.pi) / 2 * (erf(offsets + widths / 2) - erf(offsets - widths / 2))
        return np.where(is_wide, areas / np.where(is_wide, widths, 1), np.exp(-(offsets**2))).prod(axis=1)

    def rbf_double_mean(self, precision: Array) -> float:
        widths = self.widths * np.sqrt(precision / 2)
        widths = widths[widths > NARROW]
        return float(np.prod(np.sqrt(np.pi) * erf(widths) / widths + np.expm1(-(widths**2)) / widths**2))


@dataclass(eq=False)
class GaussianMeasure(Measure):
    """The distribution of ``center + root @ N(0, I)``."""

    center: Array
    root: Array  # (d, d)

    def from_unit_cube(self, uniform: Array) -> Array:
        return self.center + ndtri(uniform.clip(1e-12, 1 - 1e-12)) @ self.root.T

    def rbf_mean(self, precision: Array, B: Array) -> Array:
        axes, variances = self._principal_axes(precision)
        offsets = ((B - self.center) * np.sqrt(precision)) @ axes
        return np.exp(-(offsets**2 @ (1 / (1 + variances)) + np.log1p(variances).sum()) / 2)

    def rbf_double_mean(self, precision: Array) -> float:
        return float(np.exp(-np.log1p(2 * self._principal_axes(precision)[1]).sum() / 2))

    def _principal_axes(self, precision: Array) -> tuple[Array, Array]:
        """Return the eigenvectors and the eigenvalues of the covariance, measured in length scales."""
        axes, spreads, _ = np.linalg.svd(np.sqrt(precision)[:, None] * self.root)
        return axes, spreads**2
