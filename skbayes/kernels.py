"""Kernels that scikit-learn lacks. They combine with its own and work in its Gaussian processes."""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np
from sklearn.gaussian_process.kernels import Hyperparameter, Kernel

from skbayes._gp._wiener import integrated_wiener
from skbayes._typing import Array

__all__ = ["IntegratedWiener"]


class IntegratedWiener(Kernel):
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
    def hyperparameter_amplitude(self) -> Hyperparameter:
        """The description of the amplitude that scikit-learn's optimiser reads."""
        return Hyperparameter("amplitude", "numeric", self.amplitude_bounds)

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
        K = self.amplitude**2 * integrated_wiener(a[:, None], a if Y is None else self._times(Y))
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
        return self.amplitude**2 * integrated_wiener(times, times)

    def is_stationary(self) -> bool:
        """Return False: the variance grows with the distance from the origin."""
        return False

    def __repr__(self) -> str:
        origin = "" if self.origin is None else f", origin={self.origin:.10g}"
        return f"{type(self).__name__}(amplitude={self.amplitude:.3g}{origin})"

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
