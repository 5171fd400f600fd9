"""The methods that both regressors share, written once over a few hooks."""

from __future__ import annotations

import warnings
from abc import ABC, abstractmethod
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import stats
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils import check_array, check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from skbayes._gp._times import times_as_seconds
from skbayes._random import as_generator
from skbayes._typing import Array, Seed


def validate_rows(estimator: Any, X: Any, reset: bool, **options: Any) -> Any:
    """Validate X as ``validate_data`` does, with dates and durations read as seconds."""
    numbers = times_as_seconds(X)
    try:
        if numbers is X:
            return validate_data(estimator, X, reset=reset, **options)
        validate_data(estimator, X, reset=reset, skip_check_array=True)
        return check_array(numbers, input_name="X", estimator=estimator, **options)
    except ValueError as error:
        if "could not convert string" not in str(error):
            raise
        raise ValueError(f"X holds text ({error}). Put a OneHotEncoder for those columns in front.") from None


def refuse_times(values: Any, name: str) -> None:
    """Refuse dates and durations, which a cast would count in their own resolution, with NaT as -9e18."""
    if np.asarray(values).dtype.kind in "Mm":
        raise ValueError(
            f"{name} holds dates or durations. Convert them to numbers in the unit that you want, "
            "for example by dividing durations by np.timedelta64(1, 'D')."
        )


def read_targets(y: Any) -> Array:
    """Return finite float targets, (n,) or (n, k)."""
    refuse_times(y, "y")
    return check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")


def check_row_values(values: Any, name: str, n_rows: int) -> Array:
    """Return one finite float per row; ``None`` gives ones and a number is repeated."""
    if values is None or np.isscalar(values):
        values = np.full(n_rows, 1.0 if values is None else values)
    refuse_times(values, name)
    values = check_array(values, ensure_2d=False, dtype=np.float64, input_name=name)
    if values.shape != (n_rows,):
        raise ValueError(f"{name} has shape {values.shape}; give one value per row, shape ({n_rows},).")
    return values


def check_row_weights(sample_weight: Any, noise_scale: Any, n_rows: int) -> tuple[Array, Array]:
    """Return how many times each row counts, and the relative standard deviation of its noise."""
    counts = check_row_values(sample_weight, "sample_weight", n_rows)
    if (counts < 0).any():
        raise ValueError("sample_weight has negative values; it counts rows, so use 0 to drop one.")
    scales = check_row_values(noise_scale, "noise_scale", n_rows)
    if (scales <= 0).any():
        raise ValueError("noise_scale must be positive; give an exact row a small value such as 1e-3.")
    if scales.min() < 1e-100 or scales.max() > 1e100:
        raise ValueError("noise_scale must lie between 1e-100 and 1e100, or its square would overflow.")
    return counts, scales


def check_total_weight(total: float, n_rows: int) -> None:
    """Refuse weights that drop every row, and warn about weights that look normalised."""
    if total == 0:
        raise ValueError("sample_weight is zero for every row; at least one weight must be non-zero.")
    if total < min(2, n_rows):
        warnings.warn(
            f"sample_weight sums to {total:.3g}, and it counts rows: the model sees less than two. "
            "Rescale it to sum to the number of rows, or pass measurement errors as noise_scale.",
            UserWarning,
            stacklevel=3,
        )


def check_coverage(coverage: float) -> float:
    """Return the upper quantile of a central interval that holds ``coverage``."""
    check_scalar(coverage, "coverage", Real, min_val=0, max_val=1, include_boundaries="neither")
    if np.isnan(coverage):
        raise ValueError("coverage is NaN; give a share between 0 and 1, such as 0.95.")
    return (1 + coverage) / 2


def check_positive(values: Any, name: str, size: int, items: str) -> Array:
    """Return one positive, finite float for each of ``size`` items; a number is repeated."""
    message = f"{name} must be a positive number, or one for each of the {size} {items}; got {values!r}."
    try:
        numbers = np.broadcast_to(np.asarray(values, dtype=float), size).copy()
    except (TypeError, ValueError) as error:
        raise ValueError(message) from error
    if not (np.isfinite(numbers) & (numbers > 0)).all():
        raise ValueError(message)
    return numbers


def student_half_width(spread: Array, dof: float | Array, coverage: float) -> Array:
    """Return half the width of a central Student-t interval; it is infinite without degrees of freedom."""
    informed = np.asarray(dof) > 0
    quantile = stats.t.ppf(check_coverage(coverage), np.where(informed, dof, 1))
    return np.where(informed, quantile * np.sqrt(spread), np.inf)


class ProbabilisticRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator, ABC):
    """A regressor whose predictions are Student-t, or Gaussian at infinite degrees of freedom.

    The hooks work in the units of y, with the k outputs on the second axis even where k is 1.
    A *spread* is the squared scale of the distribution: the variance, if it is Gaussian.
    """

    _y_ndim: int  # of the y that ``fit`` saw

    @abstractmethod
    def _check_rows(self, X: Any) -> Any:
        """Validate new rows and return them as the other hooks take them."""

    @abstractmethod
    def _mean(self, X: Any) -> Array:
        """Return the mean, (n, k)."""

    @abstractmethod
    def _marginals(self, X: Any, include_noise: bool) -> tuple[Array, Array]:
        """Return the mean and the spread of each row, both (n, k)."""

    @abstractmethod
    def _joint(self, X: Any, include_noise: bool) -> tuple[Array, Array]:
        """Return the mean, (n, k), and the spread matrices, (n, n, k)."""

    @abstractmethod
    def _draw(self, X: Any, n_samples: int, rng: np.random.Generator, include_noise: bool) -> Array:
        """Return joint posterior draws, (n, k, n_samples)."""

    @abstractmethod
    def _leave_one_out(self, X: Any, y: Array) -> tuple[Array, Array]:
        """Return each training row's mean and standard deviation without it, both (n, k)."""

    def _degrees_of_freedom(self) -> float | Array:
        """Return one value, or one per output."""
        return np.inf

    def _variance_per_spread(self) -> Array:
        dof = np.asarray(self._degrees_of_freedom(), dtype=float)
        with np.errstate(divide="ignore"):
            return np.where(dof > 2, 1 / (1 - 2 / dof), np.inf)

    def _as_variance(self, spread: Array) -> Array:
        """Convert spreads with the outputs on the last axis; what is known exactly stays so."""
        return np.multiply(spread, self._variance_per_spread(), out=np.zeros_like(spread), where=spread != 0)

    def _fitted_rows(self, X: Any) -> Any:
        check_is_fitted(self)
        return self._check_rows(X)

    def _like_y(self, values: Array, axis: int = 1) -> Array:
        return values.squeeze(axis) if values.shape[axis] == 1 and self._y_ndim == 1 else values

    @staticmethod
    def _check_targets(y: Any, shape: tuple[int, ...]) -> Array:
        y = read_targets(y)
        y = y.reshape(len(y), -1)
        if y.shape != shape:
            raise ValueError(f"y has {y.shape} rows and outputs, where X and the fit call for {shape}.")
        return y

    def predict(
        self, X: Any, return_std: bool = False, return_cov: bool = False, include_noise: bool = True
    ) -> Any:
        """Predict the posterior mean and, on request, its uncertainty.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to predict.
        return_std : bool, default=False
            Also return each row's standard deviation.
        return_cov : bool, default=False
            Also return the covariance between the rows.
        include_noise : bool, default=True
            Describe a new observation; if False, the noise-free function.

        Returns
        -------
        mean : ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The posterior mean.
        std : ndarray of the same shape
            Only with ``return_std``.
        cov : ndarray of shape (n_samples, n_samples) or (n_samples, n_samples, n_outputs)
            Only with ``return_cov``.
        """
        if return_std and return_cov:
            raise ValueError("Pass return_std or return_cov, not both: the variances are cov's diagonal.")
        X = self._fitted_rows(X)
        if return_std:
            mean, spread = self._marginals(X, include_noise)
            return self._like_y(mean), self._like_y(np.sqrt(self._as_variance(spread)))
        if return_cov:
            mean, spread = self._joint(X, include_noise)
            return self._like_y(mean), self._like_y(self._as_variance(spread), axis=2)
        return self._like_y(self._mean(X))

    def predict_interval(self, X: Any, coverage: float = 0.95, include_noise: bool = True) -> Array:
        """Predict a central credible interval for each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to predict.
        coverage : float, default=0.95
            The probability that the interval holds.
        include_noise : bool, default=True
            Cover a new observation; if False, the noise-free function.

        Returns
        -------
        ndarray of shape (n_samples, 2) or (n_samples, n_outputs, 2)
            Lower and upper ends.
        """
        check_coverage(coverage)
        mean, spread = self._marginals(self._fitted_rows(X), include_noise)
        half_width = student_half_width(spread, self._degrees_of_freedom(), coverage)
        return self._like_y(np.stack([mean - half_width, mean + half_width], axis=-1))

    def sample_y(
        self, X: Any, n_samples: int = 1, random_state: Seed = None, include_noise: bool = False
    ) -> Array:
        """Draw functions from the posterior, jointly over the rows.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            Where to evaluate the draws.
        n_samples : int, default=1
            The number of draws.
        random_state : int, RandomState, Generator or None, default=None
            Seeds the draws.
        include_noise : bool, default=False
            Add observation noise.

        Returns
        -------
        ndarray of shape (n_rows, n_samples) or (n_rows, n_outputs, n_samples)
            The draws.
        """
        check_scalar(n_samples, "n_samples", Integral, min_val=1)
        rng = as_generator(random_state)
        return self._like_y(self._draw(self._fitted_rows(X), n_samples, rng, include_noise))

    def predict_loo(self, X: Any, y: Any, return_std: bool = False) -> Any:
        """Predict each training row from all the others, with the hyperparameters held fixed.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows that ``fit`` saw.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Their targets.
        return_std : bool, default=False
            Also return the standard deviation of each left-out observation.

        Returns
        -------
        mean : ndarray shaped like y
            The leave-one-out means.
        std : ndarray shaped like y
            Only with ``return_std``.
        """
        X = self._fitted_rows(X)
        y = self._check_targets(y, (X.shape[0], self._mean(X[:1]).shape[1]))
        mean, std = self._leave_one_out(X, y)
        return (self._like_y(mean), self._like_y(std)) if return_std else self._like_y(mean)

    def log_predictive_density(self, X: Any, y: Any) -> Array:
        """Return the log density of each new observation, in the units of y.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            New rows.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Their targets.

        Returns
        -------
        ndarray of shape (n_samples,)
            One value per row, summed over outputs. Its negative mean is the test NLL.
        """
        mean, spread = self._marginals(self._fitted_rows(X), include_noise=True)
        y = self._check_targets(y, mean.shape)
        dof = np.maximum(self._degrees_of_freedom(), np.finfo(float).tiny)
        return stats.t.logpdf(y, dof, mean, np.sqrt(spread)).sum(axis=1)
