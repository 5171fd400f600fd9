"""The public methods that the linear and the Gaussian process regressors share."""

import reprlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from skbayes._gaussian.likelihoods.base import Predictive
from skbayes._utils.memory import check_memory
from skbayes._utils.random_state import as_generator
from skbayes._utils.stored import Stored
from skbayes._utils.tables.dates import refuse_times
from skbayes._utils.tables.frames import column_names
from skbayes._utils.typing import Array, Seed
from skbayes._utils.validation import check_coverage, read_targets, refuse_text_and_gaps


def _check_levels(quantiles: Any) -> Array:
    """Return the levels of quantiles as a vector."""
    message = (
        "quantiles must be a number or a list of numbers strictly between 0 and 1, such as [0.1, 0.5, 0.9]; "
        f"got {reprlib.repr(quantiles)}."
    )
    try:
        levels = np.atleast_1d(np.asarray(quantiles, dtype=float))
    except (TypeError, ValueError) as error:
        raise ValueError(message) from error
    if levels.ndim != 1 or not len(levels) or not ((levels > 0) & (levels < 1)).all():
        raise ValueError(message)
    return levels


class ProbabilisticRegressor(Stored, MultiOutputMixin, RegressorMixin, BaseEstimator, ABC):
    """A regressor that predicts a distribution for each row.

    A subclass writes the abstract methods. They work in the units of y, and put the k outputs on the
    second axis even where k is 1.
    """

    _y_ndim: int  # the number of dimensions of the y that ``fit`` saw
    _output_names: Sequence[Any]  # its columns, if it was a frame

    @abstractmethod
    def _check_rows(self, X: Any) -> Any:
        """Validate new rows and return them in the form that the other abstract methods take."""

    @abstractmethod
    def _mean(self, X: Any) -> Array:
        """Return the mean, (n, k)."""

    @abstractmethod
    def _predictives(self, X: Any, include_noise: bool) -> list[Predictive]:
        """Return the distribution of each output at the rows."""

    @abstractmethod
    def _covariances(self, X: Any, include_noise: bool) -> Array:
        """Return the covariance between the rows, (n, n, k)."""

    @abstractmethod
    def _draw(self, X: Any, n_samples: int, rng: np.random.Generator, include_noise: bool) -> Array:
        """Return joint posterior draws, (n, k, n_samples)."""

    @abstractmethod
    def _leave_one_out(self, X: Any, y: Array) -> tuple[Array, Array]:
        """Return each training row's mean and standard deviation without it, both (n, k)."""

    def _quantiles(self, X: Any, levels: Array, include_noise: bool) -> Array:
        """Return the quantiles, (n, k, len(levels))."""
        return np.stack([output.quantiles(levels) for output in self._predictives(X, include_noise)], axis=1)

    def _fitted_rows(self, X: Any) -> Any:
        check_is_fitted(self)
        return self._check_rows(X)

    def _like_y(self, values: Array, axis: int = 1) -> Array:
        """Drop the axis of the outputs if ``fit`` saw a one-dimensional y."""
        return values.squeeze(axis) if values.shape[axis] == 1 and self._y_ndim == 1 else values

    def _n_fitted_outputs(self, X: Any) -> int:
        return self._mean(X[:1]).shape[1]

    def _check_output_order(self, y: Any) -> None:
        """Refuse a frame of targets in which a column that ``fit`` saw stands in another place."""
        names, known = column_names(y), list(self._output_names)
        if any(new != old and (new in known or old in names) for new, old in zip(names, known, strict=False)):
            raise ValueError(f"y has the columns {names}, where fit saw {known}; put them in that order.")

    def _check_targets(self, y: Any, shape: tuple[int, ...]) -> Array:
        self._check_output_order(y)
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
            Also return each row's standard deviation. It is finite however few rows ``fit`` saw.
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
            outputs = self._predictives(X, include_noise)
            mean = np.column_stack([output.mean() for output in outputs])
            variance = np.column_stack([output.variance() for output in outputs])
            return self._like_y(mean), self._like_y(np.sqrt(variance))
        if return_cov:
            covariances = self._covariances(X, include_noise)
            return self._like_y(self._mean(X)), self._like_y(covariances, axis=2)
        return self._like_y(self._mean(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R², the share of the variance of y that the posterior mean explains.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            New rows.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Their targets, with the columns in the order that ``fit`` saw.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        float
            At most 1, averaged over outputs.
        """
        refuse_times(y, "y")
        refuse_text_and_gaps(y)
        self._check_output_order(y)
        return super().score(X, y, sample_weight)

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
        upper = check_coverage(coverage)
        return self._like_y(
            self._quantiles(self._fitted_rows(X), np.array([1 - upper, upper]), include_noise)
        )

    def predict_quantiles(self, X: Any, quantiles: Any, include_noise: bool = True) -> Array:
        """Predict quantiles of each row's distribution.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to predict.
        quantiles : float or array-like of shape (n_quantiles,)
            Levels between 0 and 1, in any order. 0.5 is the median.
        include_noise : bool, default=True
            Describe a new observation; if False, the noise-free function.

        Returns
        -------
        ndarray of shape (n_samples, n_quantiles) or (n_samples, n_outputs, n_quantiles)
            The quantiles. If ``quantiles`` is one number, the last axis is left out.
        """
        levels = _check_levels(quantiles)
        X = self._fitted_rows(X)
        check_memory(len(levels) * X.shape[0] * self._n_fitted_outputs(X), "Ask for fewer quantiles.")
        values = self._like_y(self._quantiles(X, levels, include_noise))
        return values if np.ndim(quantiles) else values[..., 0]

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
        X = self._fitted_rows(X)
        check_memory(int(n_samples) * X.shape[0] * self._n_fitted_outputs(X), "Lower n_samples.")
        return self._like_y(self._draw(X, n_samples, rng, include_noise))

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
        y = self._check_targets(y, (X.shape[0], self._n_fitted_outputs(X)))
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
        X = self._fitted_rows(X)
        outputs = self._predictives(X, include_noise=True)
        y = self._check_targets(y, (X.shape[0], len(outputs)))
        return np.sum(
            [output.log_density(column) for output, column in zip(outputs, y.T, strict=True)], axis=0
        )
