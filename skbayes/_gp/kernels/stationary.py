"""Kernels that depend on the distance between two rows alone."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist

from skbayes._gp.kernels.base import Kernel, NotDifferentiableError, Pullback, row_sums
from skbayes._gp.kernels.bessel import log_matern, matern_slope
from skbayes._utils.typing import Array

SMOOTHNESS = (0.5, 1.5, 2.5, np.inf)  # the values of nu with a closed form; infinity is the RBF kernel
# The fast formulas subtract large numbers, as in |a|² - 2 a.b + |b|². Past these limits that loses too many
# digits, and distances are computed directly.
MAX_EXPANDED_NORM = 1e4  # on |a|², for the distances
MAX_GRADIENT_OFFSET = 1e5  # on an entry of a, for the gradient, which needs fewer digits
MAX_CANCELLATION = 1e6  # on the ratio of one column's squared distance to that of the others, for ``swapped``
MAX_EXPONENT = 200.0  # correlations below exp(-200) would bring slow subnormal numbers into LAPACK


def _direct_distances(A: Array, B: Array) -> Array:
    if A.ndim == 2:
        return cdist(A, B, "sqeuclidean")
    return np.stack([_direct_distances(a, b) for a, b in zip(A, B, strict=True)])


def _squared_distances(A: Array, B: Array) -> Array:
    if A.shape[-1] == 1:
        differences = A - B.swapaxes(-1, -2)
        return np.square(differences, out=differences)
    # With norms a few roundings too small, equal rows come out at or below 0, which callers clip to 0.
    shrink = 1 - (4 + A.shape[-1] ** 0.5) * np.finfo(A.dtype).eps
    norms_a = shrink * np.einsum("...c,...c->...", A, A)[..., None]
    norms_b = norms_a if B is A else shrink * np.einsum("...c,...c->...", B, B)[..., None]
    if norms_a.max() > MAX_EXPANDED_NORM:
        return _direct_distances(A, B)
    left = np.concatenate([-2 * A, norms_a, np.ones_like(norms_a)], axis=-1)
    right = np.concatenate([B, np.ones_like(norms_b), norms_b], axis=-1)
    return left @ right.swapaxes(-1, -2)  # may be a rounding below 0


class _Stationary(Kernel):
    @property
    @abstractmethod
    def _unit(self) -> Array | float:
        """The length, in each column, that ``_profile`` counts as a distance of 1."""

    @abstractmethod
    def _profile(self, squared: Array) -> Array:
        """Return the correlations at these squared distances, which it may overwrite."""

    @abstractmethod
    def _decay(self, squared: Array) -> Array:
        """Return ``-2 dk/d(squared)`` at these squared distances, which it may overwrite."""

    def _inputs(self, A: Array, B: Array) -> tuple[Array, Array]:
        """Return both inputs in length scales, measured from a point among the rows of A."""
        # That point is the median of three rows: subtracting an outlier would cost the others digits.
        first, middle, last = (A[..., row, None, :] for row in (0, A.shape[-2] // 2, -1))
        origin = np.maximum(np.minimum(first, last), np.minimum(np.maximum(first, last), middle))
        scaled = (A - origin) / (unit := self._unit)
        return scaled, scaled if B is A else (B - origin) / unit

    def _distances(self, A: Array, B: Array) -> Array:
        return _squared_distances(A, B)

    def __call__(self, A: Array, B: Array) -> Array:
        return self._profile(self._distances(*self._inputs(A, B)))

    def against(self, B: Array) -> Callable[[Array], Array]:
        origin, unit = np.median(B, axis=0), self._unit
        scaled = (B - origin) / unit
        return lambda A: (
            self(A, B) if len(A) > 1 else self._profile(_direct_distances((A - origin) / unit, scaled))
        )

    def swapped(self, A: Array, donors: Array, B: Array) -> Iterator[Array]:
        A, others = self._inputs(A, np.vstack([donors, B]))
        donors, B = others[: len(A)], others[len(A) :]
        squared = _direct_distances(A, B)
        for column, (a, donor, b) in enumerate(zip(A.T, donors.T, B.T.copy(), strict=True)):
            rest = squared - np.subtract.outer(a, b) ** 2
            if (squared > MAX_CANCELLATION * (1 + rest)).any():  # an outlier has cost ``rest`` its digits
                rest = _direct_distances(np.delete(A, column, 1), np.delete(B, column, 1))
            yield self._profile(rest + np.subtract.outer(donor, b) ** 2)

    def slope(self, A: Array, V: Array, B: Array) -> Array:
        (A, B), V = self._inputs(A, B), V / self._unit
        towards_b = V @ B.swapaxes(-1, -2) - (V * A).sum(axis=-1, keepdims=True)  # v . (b - a)
        return self._decay(self._distances(A, B)) * towards_b

    def slope_variance(self, A: Array, V: Array) -> Array:
        return self._decay(np.zeros(1)) * np.square(V / self._unit).sum(axis=1)

    def diagonal(self, A: Array) -> Array:
        return np.ones(A.shape[:-1])


@dataclass(frozen=True, eq=False)
class Matern(_Stationary):
    """The Matérn correlation, with one length scale or one per column."""

    length_scale: Array
    nu: float
    column_units: Array | float = 1.0  # fixed factors on the length scale, where columns share one

    @property
    def theta(self) -> Array:
        return np.log(self.length_scale)

    def with_theta(self, theta: Array) -> Kernel:
        return replace(self, length_scale=np.exp(theta))

    def metric(self, n_columns: int) -> Array:
        return np.broadcast_to((self.length_scale * self.column_units) ** -2.0, n_columns)

    @property
    def _unit(self) -> Array:
        """In this unit the exponent is the distance, or its square for the RBF kernel."""
        factor = np.sqrt(2) if self.nu == np.inf else (2 * self.nu) ** -0.5
        return factor * self.length_scale * self.column_units

    def _correlation(self, squared: Array, with_slope: bool) -> tuple[Array, Array]:
        """Return k and, on request, the slope ``-2 dk/d(squared)``. Works in place."""
        if self.nu == np.inf:
            np.clip(squared, 0, MAX_EXPONENT, out=squared)
            K = np.exp(np.negative(squared, out=squared), out=squared)
            return K, 2 * K if with_slope else K
        np.clip(squared, 0, MAX_EXPONENT**2, out=squared)
        r = np.sqrt(squared, out=squared if self.nu < 2 else None)
        decay = np.negative(r)
        np.exp(decay, out=decay)
        if self.nu == 0.5:
            return decay, np.divide(decay, r, out=r, where=r > 0) if with_slope else r
        r += 1
        r *= decay
        if self.nu == 1.5:
            return r, decay
        squared *= decay
        squared *= 1 / 3
        squared += r
        return squared, np.multiply(r, 1 / 3, out=r) if with_slope else r

    def _profile(self, squared: Array) -> Array:
        return self._correlation(squared, with_slope=False)[0]

    def _decay(self, squared: Array) -> Array:
        if self.nu <= 1:
            raise NotDifferentiableError
        return self._correlation(squared, with_slope=True)[1]

    def differentiate(self, A: Array, B: Array) -> tuple[Array, Pullback]:
        A, B = self._inputs(A, B)
        squared = self._distances(A, B)
        if len(self.length_scale) == 1:
            K, slope = self._correlation(squared.copy(), with_slope=True)
            slope *= squared
            return K, lambda W: row_sums(W, slope)
        K, slope = self._correlation(squared, with_slope=True)
        d = A.shape[-1]
        powers = np.concatenate([B, B * B, np.ones_like(B[..., :1])], axis=-1)
        outlier_columns = np.flatnonzero(abs(A).reshape(-1, d).max(axis=0) > MAX_GRADIENT_OFFSET)

        def pullback(W: Array) -> Array:
            # sum_j W_ij slope_ij (a_ic - b_jc)², expanded so that no n x m x d tensor arises
            sums = slope @ (W.swapaxes(-1, -2) * powers) if W.shape[-2] == 1 else (W * slope) @ powers
            result = A * (A * sums[..., -1:] - 2 * sums[..., :d]) + sums[..., d:-1]
            for c in outlier_columns:
                result[..., c, None] = row_sums(W, slope * _squared_distances(A[..., [c]], B[..., [c]]))
            return result

        return K, pullback


class BesselMatern(Matern):
    """The Matérn correlation for a nu that has no closed form."""

    def _distances(self, A: Array, B: Array) -> Array:
        return _direct_distances(A, B)  # at a small nu, even a rounding error changes the correlation

    def _correlation(self, squared: Array, with_slope: bool) -> tuple[Array, Array]:
        r = np.sqrt(squared.clip(0, 1e300))
        K = np.exp(log_matern(r, self.nu).clip(-MAX_EXPONENT, 0))
        return K, matern_slope(r, self.nu) if with_slope else K


@dataclass(frozen=True, eq=False)
class RationalQuadratic(_Stationary):
    """``(1 + r² / (2 alpha length_scale²)) ** -alpha``."""

    length_scale: float
    alpha: float
    parameter_names = "length_scale", "alpha"

    def metric(self, n_columns: int) -> Array:
        return np.full(n_columns, self.length_scale**-2.0)

    @property
    def _unit(self) -> float:
        return self.length_scale * np.sqrt(2 * self.alpha)

    def _decay(self, squared: Array) -> Array:
        return 2 * self.alpha * self._profile(squared) / (1 + squared)

    def _profile(self, squared: Array) -> Array:
        return np.exp(-np.minimum(self.alpha * np.log1p(squared.clip(0)), MAX_EXPONENT))

    def differentiate(self, A: Array, B: Array) -> tuple[Array, Pullback]:
        ratio = _squared_distances(*self._inputs(A, B)).clip(0)
        log_base = np.log1p(ratio)
        K = np.exp(-np.minimum(self.alpha * log_base, MAX_EXPONENT))

        def pullback(W: Array) -> Array:
            weighted = W * K
            fraction = row_sums(weighted, ratio / (1 + ratio))
            return self.alpha * np.concatenate([2 * fraction, fraction - row_sums(weighted, log_base)], -1)

        return K, pullback


@dataclass(frozen=True, eq=False)
class Periodic(_Stationary):
    """``exp(-2 sin²(pi r / period) / length_scale²)``."""

    length_scale: float
    period: float
    parameter_names = "length_scale", "period"

    @property
    def _unit(self) -> float:
        return self.period / np.pi

    def _decay(self, squared: Array) -> Array:
        angle = np.sqrt(squared.clip(0))
        return 4 * self._profile(squared) * np.sinc(2 * angle / np.pi) / self.length_scale**2

    def _profile(self, squared: Array) -> Array:
        exponent = 2 * (np.sin(np.sqrt(squared.clip(0))) / self.length_scale) ** 2
        return np.exp(-np.minimum(exponent, MAX_EXPONENT))

    def differentiate(self, A: Array, B: Array) -> tuple[Array, Pullback]:
        angle = np.sqrt(_squared_distances(*self._inputs(A, B)).clip(0))
        exponent = 2 * (np.sin(angle) / self.length_scale) ** 2
        K = np.exp(-np.minimum(exponent, MAX_EXPONENT))

        def pullback(W: Array) -> Array:
            weighted = W * K
            by_period = row_sums(weighted, angle * np.sin(2 * angle)) / self.length_scale**2
            return 2 * np.concatenate([row_sums(weighted, exponent), by_period], axis=-1)

        return K, pullback
