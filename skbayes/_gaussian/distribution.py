"""A multivariate normal distribution with arithmetic, held as a mean and a root of the covariance."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import eigh, qr
from sklearn.utils import check_scalar

from skbayes._gaussian.factorize import compress_root
from skbayes._gaussian.spectrum import diagonalize
from skbayes._utils.extremes import Function, check_overflow, row_norms
from skbayes._utils.memory import check_memory
from skbayes._utils.random_state import as_generator
from skbayes._utils.stored import Stored
from skbayes._utils.tables.dates import refuse_times
from skbayes._utils.typing import Array, Seed

EPS = np.finfo(float).eps
NEGLIGIBLE_STD = 1e-12  # A deviation under this share of those that it came from is rounding error.
ON_SUPPORT = 1e-7  # A point this many standard deviations off a singular support still lies on it.
INPUT_ROUNDING = 1e-6  # the asymmetry or negative eigenvalue that a single-precision covariance may have
RESCALE = "Give the variables and the noise in units nearer 1."  # the advice after an overflow


def _quietly(method: Function) -> Function:
    """Silence NumPy in a method whose result is checked for overflow, or is rightly ``-inf``."""
    return np.errstate(over="ignore", invalid="ignore")(method)


class Gaussian(Stored):
    """A multivariate normal distribution whose operations return new distributions.

    The covariance is held as a square root, so it may be singular, the variables may have very
    different units, and no chain of operations makes a variance negative.

    ``A @ g + b``, ``c * g`` and ``g / c`` transform the variable. ``g + h`` and ``g - h`` combine
    independent variables. ``g * h`` is the normalised product of the densities, and ``g[i]`` a marginal.

    Parameters
    ----------
    mean : float or array-like of shape (d,)
        The mean. A number is repeated to the size of ``cov``.
    cov : float or array-like of shape (d,) or (d, d)
        One variance for all variables, one for each, or the covariance matrix.

    Attributes
    ----------
    mean : ndarray of shape (d,)
        The mean.
    cov : ndarray of shape (d, d)
        The covariance.
    std : ndarray of shape (d,)
        Each variable's standard deviation.

    Examples
    --------
    >>> from skbayes import Gaussian
    >>> prior = Gaussian([0, 0], [[1, 0.5], [0.5, 1]])
    >>> posterior = prior.observe([[1, 0]], [2.0], noise=1.0)
    >>> posterior.mean.round(2).tolist()
    [1.0, 0.5]
    >>> ([1, -1] @ posterior + 10).mean.round(2).tolist()
    [10.5]
    """

    __array_ufunc__ = None  # so that NumPy leaves ``A @ g`` and ``b + g`` to this class
    __pandas_priority__ = 5000  # and pandas its arithmetic

    def __init__(self, mean: Any, cov: Any) -> None:
        if hasattr(mean, "keys") and hasattr(cov, "keys") and list(mean.keys()) != list(cov.keys()):
            raise ValueError("mean and cov name their variables differently; put them in the same order.")
        mean, cov = _finite(mean, "mean"), _finite(cov, "cov")
        size = mean.size if mean.ndim or not cov.ndim else len(cov)
        if mean.ndim > 1 or not size:
            raise ValueError(f"mean has shape {mean.shape}; give a number or a non-empty vector.")
        check_memory(size**2, "Give mean and cov fewer variables.")
        root = _checked_root(cov, "cov", size)
        self._mean = np.broadcast_to(mean, size).copy()
        self._root = _as_matrix(root)[:, np.atleast_2d(root).any(axis=0)]

    @classmethod
    def _from_root(cls, mean: Array, root: Array, reference_std: Array | float = 0.0) -> Gaussian:
        """Return ``mean + root @ N(0, I)``, with 0 for a deviation negligible beside ``reference_std``."""
        root = compress_root(root)
        check_overflow(RESCALE, mean, root, reference_std)
        alive = row_norms(root) > NEGLIGIBLE_STD * reference_std
        self = cls.__new__(cls)
        self._mean, self._root = mean, root * alive[:, None]
        return self

    @property
    def mean(self) -> Array:
        """The mean, (d,)."""
        return self._mean.copy()

    @property
    def cov(self) -> Array:
        """The covariance, (d, d)."""
        cov = self._cov()
        check_overflow(RESCALE, cov)
        return cov

    @_quietly
    def _cov(self) -> Array:
        return self._root @ self._root.T

    @property
    def std(self) -> Array:
        """Each variable's standard deviation, (d,)."""
        return row_norms(self._root)

    def __repr__(self) -> str:
        with np.printoptions(precision=4, threshold=36):
            mean = np.array2string(self._mean, separator=", ", prefix="Gaussian(mean=")
            cov = np.array2string(self._cov(), separator=", ", prefix="         cov=")
        return f"Gaussian(mean={mean},\n         cov={cov})"

    def marginal(self, indices: Any) -> Gaussian:
        """Return the distribution of some of the variables.

        Parameters
        ----------
        indices : int, slice, or array-like of int or bool
            The variables to keep, in the order wanted.

        Returns
        -------
        Gaussian
            Their joint distribution.
        """
        kept = self._positions(indices)
        return self._from_root(self._mean[kept], self._root[kept])

    __getitem__ = marginal

    def conditional(self, indices: Any, values: Any) -> Gaussian:
        """Return the distribution of the other variables, given the exact values of some.

        Parameters
        ----------
        indices : int, slice, or array-like of int or bool
            The known variables.
        values : float or array-like
            One value for each.

        Returns
        -------
        Gaussian
            The remaining variables, in their order.
        """
        known = self._positions(indices)
        others = np.setdiff1d(np.arange(len(self._mean)), known)
        if not len(others):
            raise ValueError("indices names every variable, which leaves none; logpdf gives their density.")
        values = _vector(values, "values", len(known))
        return self.observe(np.eye(len(self._mean))[known], values, noise=0)[others]

    @_quietly
    def observe(self, A: Any, y: Any, noise: Any, return_log_evidence: bool = False) -> Any:
        """Return the posterior after seeing ``y = A @ x + e``, with ``e ~ N(0, noise)``.

        Parameters
        ----------
        A : array-like of shape (n, d) or (d,)
            One row per observation.
        y : float or array-like of shape (n,)
            The observed values.
        noise : float or array-like of shape (n,) or (n, n)
            The variance or covariance of the errors. Zero makes an observation exact.
        return_log_evidence : bool, default=False
            Also return the log density of y before it was seen.

        Returns
        -------
        posterior : Gaussian
            The distribution of x given y.
        log_evidence : float
            Only with ``return_log_evidence``.
        """
        A = self._matrix(A)
        y = _vector(y, "y", len(A))
        noise_root = _checked_root(_finite(noise, "noise"), "noise", len(A))
        if noise_root.ndim == 1 and noise_root.all():
            stds = noise_root
            design, errors = A @ self._root / stds[:, None], (y - A @ self._mean) / stds
            check_overflow(RESCALE, design, errors)
            values, directions, projections, residual = diagonalize(design, errors[:, None])
            # Along each direction, y has the prior deviation sqrt(1 + value²); hypot cannot overflow.
            widths = np.hypot(1, values)
            white, basis = projections[:, 0] / widths, self._root @ directions
            posterior = self._from_root(self._mean + basis @ (values / widths * white), basis / widths)
            misfit = residual[0] + white @ white + len(A) * np.log(2 * np.pi)
            log_evidence = float(-misfit / 2 - np.log(widths).sum() - np.log(stds).sum())
        else:
            check_memory(4 * len(A) ** 2, "Observe fewer rows of A at a time.")
            posterior, log_evidence = self._observe_jointly(A, y, _as_matrix(noise_root))
        return (posterior, log_evidence) if return_log_evidence else posterior

    @_quietly
    def _observe_jointly(self, A: Array, y: Array, noise_root: Array) -> tuple[Gaussian, float]:
        """Observe with correlated or zero noise.

        Both x and y are linear in one vector of standard normal ("white") variables. Seeing y fixes
        some directions of that vector, and the others stay free.
        """
        signal = A @ self._root
        check_overflow(RESCALE, signal, A @ self._mean)
        signal[row_norms(signal) <= NEGLIGIBLE_STD * (abs(A) @ self.std)] = 0
        root, size = np.hstack([signal, noise_root]), abs(A) @ abs(self._mean)
        log_density, white, free = _solve_white(A @ self._mean, root, y[None], size)
        if log_density[0] == -np.inf:
            raise ValueError("The exact values contradict each other or the distribution; allow some noise.")
        rank = self._root.shape[1]
        exact = 0.0 if row_norms(noise_root).all() else self.std
        posterior = self._from_root(
            self._mean + self._root @ white[:rank, 0], self._root @ free[:rank], exact
        )
        return posterior, float(log_density[0])

    def product(self, other: Gaussian) -> tuple[Gaussian, float]:
        """Multiply two densities over the same variables.

        Parameters
        ----------
        other : Gaussian
            The second factor.

        Returns
        -------
        product : Gaussian
            The normalised product, which ``self * other`` also gives.
        log_normalizer : float
            The log of the integral of the product, ``log N(mean; other.mean, cov + other.cov)``.
        """
        self._check_peer(other)
        return self._observe_jointly(np.eye(len(self._mean)), other._mean, other._root)

    @_quietly
    def logpdf(self, x: Any) -> Any:
        """Return the log density.

        A singular distribution has its density on its support, as in SciPy, and ``-inf`` elsewhere.

        Parameters
        ----------
        x : array-like of shape (d,) or (..., d)
            Points. For one variable, a vector is also read as many points.

        Returns
        -------
        float or ndarray
            One value per point.
        """
        x, size = _finite(x, "x"), len(self._mean)
        if size == 1 and x.shape[-1:] != (1,):
            x = x[..., None]
        if x.shape[-1:] != (size,):
            raise ValueError(f"x has shape {x.shape}; its last axis must hold the {size} variables.")
        values = _solve_white(self._mean, self._root, x.reshape(-1, size), abs(self._mean))[0]
        return values.reshape(x.shape[:-1]) if x.ndim > 1 else float(values[0])

    def sample(self, n_samples: int = 1, random_state: Seed = None) -> Array:
        """Draw from the distribution.

        Parameters
        ----------
        n_samples : int, default=1
            The number of draws.
        random_state : int, RandomState, Generator or None, default=None
            Seeds the draws.

        Returns
        -------
        ndarray of shape (n_samples, d)
            One draw per row.
        """
        check_scalar(n_samples, "n_samples", Integral, min_val=1)
        check_memory(int(n_samples) * len(self._mean), "Lower n_samples.")
        white = as_generator(random_state).standard_normal((n_samples, self._root.shape[1]))
        return self._mean + white @ self._root.T

    @_quietly
    def __rmatmul__(self, A: Any) -> Gaussian:
        A = self._matrix(A)
        return self._from_root(A @ self._mean, A @ self._root, abs(A) @ self.std)

    @_quietly
    def __add__(self, other: Any) -> Gaussian:
        if isinstance(other, Gaussian):
            self._check_peer(other)
            return self._from_root(self._mean + other._mean, np.hstack([self._root, other._root]))
        return self._from_root(self._mean + self._per_variable(other, "The shift"), self._root)

    @_quietly
    def __mul__(self, other: Any) -> Gaussian:
        if isinstance(other, Gaussian):
            return self.product(other)[0]
        factors = self._per_variable(other, "The factor")
        return self._from_root(factors * self._mean, factors[:, None] * self._root)

    __radd__ = __add__
    __rmul__ = __mul__

    @_quietly
    def __truediv__(self, other: Any) -> Gaussian:
        divisors = self._per_variable(other, "The divisor")
        if not divisors.all():
            raise ZeroDivisionError("The divisor of a Gaussian must not be zero.")
        return self * (1 / divisors)

    def __neg__(self) -> Gaussian:
        return self * -1

    def __sub__(self, other: Any) -> Gaussian:
        return -(-self + other)

    def __rsub__(self, other: Any) -> Gaussian:
        return -self + other

    def _positions(self, indices: Any) -> Array:
        if isinstance(indices, tuple):
            indices = list(indices)
        positions = np.atleast_1d(np.arange(len(self._mean))[indices])
        if positions.ndim != 1 or not len(positions):
            raise ValueError(f"indices must name at least one variable, in a flat list; got {indices!r}.")
        return positions

    def _matrix(self, A: Any) -> Array:
        A = np.atleast_2d(_finite(A, "A"))
        if A.shape[1:] != self._mean.shape or not len(A):
            raise ValueError(
                f"A has shape {A.shape}; give one column for each of the {len(self._mean)} variables."
            )
        return A

    def _per_variable(self, values: Any, name: str) -> Array:
        values = _finite(values, name)
        return _vector(values, name, len(self._mean)) if values.ndim else np.full(len(self._mean), values)

    def _check_peer(self, other: Any) -> None:
        if not isinstance(other, Gaussian):
            raise TypeError(f"other must be a Gaussian; got {type(other).__name__}.")
        if other._mean.shape != self._mean.shape:
            raise ValueError(
                f"The Gaussians have {len(self._mean)} and {len(other._mean)} variables; they must match."
            )


def _finite(values: Any, name: str) -> Array:
    refuse_times(values, name)
    values = np.asarray(values.toarray() if sparse.issparse(values) else values, dtype=float)
    if not np.isfinite(values).all():
        raise ValueError(f"{name} contains NaN or infinity.")
    return values


def _vector(values: Any, name: str, size: int) -> Array:
    values = np.atleast_1d(_finite(values, name))
    if values.shape != (size,):
        raise ValueError(f"{name} has shape {values.shape}, where ({size},) is needed.")
    return values


def _as_matrix(root: Array) -> Array:
    return np.diag(root) if root.ndim == 1 else root


def _checked_root(cov: Array, name: str, size: int) -> Array:
    """Check cov and return R with ``cov = R R'``. If cov is diagonal, return only the diagonal of R."""
    if cov.shape not in ((), (size,), (size, size)):
        raise ValueError(
            f"{name} has shape {cov.shape}; give a number, {size} variances or a {size} x {size} matrix."
        )
    variances = cov.diagonal() if cov.ndim == 2 else np.broadcast_to(cov, size)
    if (variances < 0).any():
        raise ValueError(f"{name} has a negative variance.")
    stds = np.sqrt(variances)
    if cov.ndim < 2 or np.count_nonzero(cov) == np.count_nonzero(variances):
        return stds
    divisor = np.where(stds > 0, stds, stds.max() or 1)
    correlation = cov / divisor / divisor[:, None]
    if abs(correlation - correlation.T).max() > INPUT_ROUNDING:
        raise ValueError(f"{name} is not symmetric.")
    values, vectors = eigh(correlation, driver="evd")
    if values[0] < -INPUT_ROUNDING * values[-1]:
        raise ValueError(
            f"{name} is not positive semi-definite: its correlations have the eigenvalue {values[0]:.3g}."
        )
    rounding = max(8 * size * EPS * values[-1], -2 * values[0])
    return stds[:, None] * vectors * np.sqrt(np.where(values > rounding, values, 0))


def _solve_white(mean: Array, root: Array, points: Array, size: Array) -> tuple[Array, Array, Array]:
    """Solve ``point = mean + root @ white`` for each row of ``points``.

    Return the log densities, the shortest white vectors as columns, and the directions that stay free.
    ``size`` is the magnitude of the terms in ``mean``, which bounds its rounding.
    """
    stds = row_norms(root)
    varies = stds > 0
    errors = (points - mean).T
    scaled_root, scaled_errors = root[varies] / stds[varies, None], errors[varies] / stds[varies, None]
    values, directions, projections, _ = diagonalize(scaled_root, scaled_errors)
    seen = values > NEGLIGIBLE_STD
    white = directions[:, seen] @ (projections[seen] / values[seen, None])
    if seen.sum() == len(root):
        log_volume = np.log(stds).sum() + np.log(values[seen]).sum()
        possible = np.ones(len(points), bool)
    else:  # The distribution is singular: measure volume on its support, and check that points lie there.
        spanning = (root @ directions[:, seen])[np.argsort(-stds)]
        log_volume = (
            np.log(abs(qr(spanning, mode="r", pivoting=True)[0].diagonal())).sum() if seen.any() else 0
        )
        rounding = (size + abs(points)).T * np.where(varies, 64 * EPS, NEGLIGIBLE_STD)[:, None]
        slack = ON_SUPPORT * (1 + np.linalg.norm(white, axis=0))
        slack += np.linalg.norm(rounding[varies] / stds[varies, None], axis=0)
        possible = (abs(errors - root @ white) <= stds[:, None] * slack + rounding).all(axis=0)
    log_density = -((white**2).sum(axis=0) + seen.sum() * np.log(2 * np.pi)) / 2 - log_volume
    return np.where(possible & ~np.isnan(log_density), log_density, -np.inf), white, directions[:, ~seen]
