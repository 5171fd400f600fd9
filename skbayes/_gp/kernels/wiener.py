"""The integrated Wiener process, as a function and as a scikit-learn kernel."""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np
from sklearn.gaussian_process import kernels as sk

from skbayes._utils.memory import check_memory
from skbayes._utils.stored import Stored
from skbayes._utils.typing import Array


def shared_time(a: Array, b: Array) -> Array:
    """Return how far the ways from the origin to a and to b run together: Brownian motion's covariance."""
    return np.where((a > 0) == (b > 0), np.minimum(np.abs(a), np.abs(b)), 0.0)


def integrated_wiener(a: Array, b: Array, amplitude: float = 1.0) -> Array:
    """Return the covariance, broadcast over times measured from the origin.

    The process runs outwards from the origin in both directions, and the two halves are independent.
    """
    shared = shared_time(a, b)
    return (amplitude * shared) ** 2 * (shared / 3 + np.abs(a - b) / 2)


class IntegratedWiener(Stored, sk.Kernel):
    r"""The integral of Brownian motion: the prior behind the cubic smoothing spline.

    For times :math:`a, b \ge 0` measured from the origin, and the amplitude :math:`\theta`,

    .. math:: k(a, b) = \theta^2 \left( \min(a, b)^3 / 3 + |a - b| \min(a, b)^2 / 2 \right).

    The function and its slope are zero at the origin. Left of it runs an independent mirror image of the
    process. Add a vague linear trend, such as ``1e4 * DotProduct()``, and the posterior mean is the cubic
    smoothing spline with the penalty ``noise_variance / amplitude**2``, wherever the origin lies.

    The kernel takes one input column.

    Parameters
    ----------
    amplitude : float, default=1.0
        The standard deviation of the change in slope over one unit of the input.
    amplitude_bounds : pair of floats or "fixed", default=(1e-5, 1e5)
        The range in which the amplitude is learned.
    origin : float or None, default=None
        Where the process starts. With None, :class:`~skbayes.FeatureGPRegressor` places it left of the
        data when it learns the kernel, and reports it in ``kernel_``; in every other use None means 0.

    Examples
    --------
    >>> from skbayes.kernels import IntegratedWiener
    >>> IntegratedWiener(amplitude=3.0)([[1.0], [2.0]]).round(2).tolist()
    [[3.0, 7.5], [7.5, 24.0]]
    """

    def __init__(
        self,
        amplitude: float = 1.0,
        amplitude_bounds: tuple[float, float] | str = (1e-5, 1e5),
        origin: float | None = None,
    ) -> None:
        self.amplitude = amplitude
        self.amplitude_bounds = amplitude_bounds
        self.origin = origin

    @property
    def hyperparameter_amplitude(self) -> sk.Hyperparameter:
        """The description of the amplitude that scikit-learn's optimiser reads."""
        return sk.Hyperparameter("amplitude", "numeric", self.amplitude_bounds)

    def __call__(self, X: Any, Y: Any = None, eval_gradient: bool = False) -> Any:
        """Return the kernel matrix and, on request, its gradient.

        Parameters
        ----------
        X : array-like of shape (n_samples_X, 1)
            The left argument.
        Y : array-like of shape (n_samples_Y, 1), default=None
            The right argument; X if None.
        eval_gradient : bool, default=False
            Also return the gradient with respect to the log of the amplitude. Y must be None.

        Returns
        -------
        K : ndarray of shape (n_samples_X, n_samples_Y)
            The covariances.
        K_gradient : ndarray of shape (n_samples_X, n_samples_X, n_dims)
            Only with ``eval_gradient``.
        """
        if eval_gradient and Y is not None:
            raise ValueError("The gradient can only be evaluated when Y is None.")
        a = self._times(X)
        b = a if Y is None else self._times(Y)
        check_memory(len(a) * len(b), "Pass fewer rows in X, or use diag.")
        K = self._covariance(a[:, None], b)
        if not eval_gradient:
            return K
        return K, np.empty((*K.shape, 0)) if self.hyperparameter_amplitude.fixed else 2 * K[:, :, None]

    def diag(self, X: Any) -> Array:
        """Return the prior variance of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, 1)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            The diagonal of ``self(X)``.
        """
        times = self._times(X)
        return self._covariance(times, times)

    def is_stationary(self) -> bool:
        """Return False: the variance grows with the distance from the origin."""
        return False

    def __repr__(self) -> str:
        origin = "" if self.origin is None else f", origin={self.origin:.10g}"
        return f"{type(self).__name__}(amplitude={self.amplitude:.3g}{origin})"

    def _covariance(self, a: Array, b: Array) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            K = integrated_wiener(a, b, self.amplitude)
        if not np.isfinite(K).all():
            raise ValueError(
                "IntegratedWiener's variance, amplitude² |X - origin|³ / 3, is not finite. Remove missing "
                "values from X, rescale it, or lower amplitude."
            )
        return K

    def _times(self, X: Any) -> Array:
        X = np.asarray(X, dtype=np.float64)
        if X.ndim != 2 or X.shape[1] != 1:
            raise ValueError(
                f"IntegratedWiener takes one input column, shape (n, 1); got shape {X.shape}. "
                "Select that column, or use Matern for several."
            )
        origin = 0.0 if self.origin is None else self.origin
        if not isinstance(origin, Real) or not np.isfinite(float(origin)):
            raise ValueError(f"origin must be None or a finite number in the units of X; got {origin!r}.")
        return X[:, 0] - float(origin)
