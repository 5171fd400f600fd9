"""The estimator: it checks input, holds the fitted state and answers in the user's units."""

from __future__ import annotations

import warnings
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_consistent_length, check_scalar
from sklearn.utils.validation import check_is_fitted

from skbayes._gaussian._distribution import Gaussian
from skbayes._linear._blocks import matmul
from skbayes._linear._flat import TooFewRows
from skbayes._linear._loo import leave_one_out, training_weights
from skbayes._linear._priors import GRAM_PRIORS, MAX_SHORTER_SIDE, check_prior, condition, draw_prior
from skbayes._linear._problem import column_moments, pose
from skbayes._linear._rows import RowSummary
from skbayes._linear._table import coefficient_table
from skbayes._random import as_generator
from skbayes._regressor import (
    ProbabilisticRegressor,
    check_positive,
    check_row_weights,
    check_total_weight,
    read_targets,
    student_half_width,
    validate_rows,
)
from skbayes._report import Report
from skbayes._state import unchanged_on_error
from skbayes._typing import Array, Seed

BLIND_TOLERANCE = 1e-4  # in standard deviations of the columns
MAX_SCALE_RATIO = 1e6
INFERRED = ("coef_", "intercept_", "prior_variance_", "noise_variance_", "log_marginal_likelihood_value_")
ROW_FORMAT: dict[str, Any] = {
    "accept_sparse": "csr",
    "dtype": [np.float64, np.float32, np.int64, np.int32, np.uint8, np.bool_],
}


class BayesianLinearRegressor(ProbabilisticRegressor):
    """Linear regression with error bars that hold on few rows or many, in any units.

    The intercept and, unless it is given, the noise variance are integrated out, so predictions are
    Student-t. See :doc:`/linear` for the equations and limits.

    Parameters
    ----------
    prior : {"ridge", "ard", "flat"} or Gaussian, default="ridge"
        The prior over the coefficients.

        - ``"ridge"``: one variance for all standardised columns, chosen by the evidence.
        - ``"ard"``: one variance per column; useless columns get a coefficient of exactly zero.
        - ``"flat"``: none. This is least squares, with its exact intervals.
        - A :class:`~skbayes.Gaussian` with one variable per column, in the units of X and y.
    noise_variance : float or array-like of shape (n_outputs,), default=None
        The variance of the noise in the units of y, if it is known.
    fit_intercept : bool, default=True
        Add an intercept, with a flat prior.
    standardize : bool, default=True
        Whether ``"ridge"`` measures each column in its own standard deviations. Set it to False where
        the relative sizes of the columns carry meaning, as after a map from :mod:`skbayes.features`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_outputs, n_features)
        The posterior mean of the coefficients.
    intercept_ : float or ndarray of shape (n_outputs,)
        The posterior mean of the intercept.
    coef_cov_ : ndarray of shape (n_features, n_features) or (n_outputs, n_features, n_features)
        The posterior covariance of the coefficients, computed on access.
    prior_variance_ : ndarray shaped like ``coef_``
        Each coefficient's prior variance: zero if it is pruned, infinite under ``"flat"``.
    noise_variance_ : float or ndarray of shape (n_outputs,)
        The noise variance in the units of y. Under ``"flat"`` it is the usual unbiased estimate.
    log_marginal_likelihood_value_ : float
        The log evidence in the units of y, summed over outputs.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of str
        Their names, if X had any.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skbayes import BayesianLinearRegressor
    >>> X, y = load_diabetes(return_X_y=True, scaled=False)
    >>> model = BayesianLinearRegressor().fit(X, y)
    >>> model.predict_interval(X[:1]).round().tolist()
    [[95.0, 310.0]]
    >>> model.coef_interval()[2].round(1).tolist()  # body mass index
    [4.2, 6.9]
    """

    def __init__(
        self,
        prior: str | Gaussian = "ridge",
        *,
        noise_variance: Any = None,
        fit_intercept: bool = True,
        standardize: bool = True,
    ) -> None:
        self.prior = prior
        self.noise_variance = noise_variance
        self.fit_intercept = fit_intercept
        self.standardize = standardize

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, noise_scale: Any = None) -> Self:
        """Compute the posterior from these rows alone.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Training rows.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Targets. Each output gets a model of its own.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.
        noise_scale : array-like of shape (n_samples,), default=None
            Each row's noise, as a multiple of the common standard deviation.

        Returns
        -------
        self
            The fitted estimator.
        """
        with unchanged_on_error(self):
            X, Y, counts, scales = self._check_training_rows(X, y, sample_weight, noise_scale, RowSummary())
            check_total_weight(counts.sum(), len(Y))
            self._rows = self._summarize(RowSummary(), X, Y, counts, scales, may_borrow=True)
            self._row_weights = (
                None if sample_weight is None and noise_scale is None else np.array([counts, scales])
            )
            self._infer()
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, noise_scale: Any = None) -> Self:
        """Add rows to those seen so far. The result equals ``fit`` on all of them.

        A flat prior collects rows until it has enough, and refuses to predict before then.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            One or more new rows.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Their targets.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.
        noise_scale : array-like of shape (n_samples,), default=None
            Each row's noise, as a multiple of the common standard deviation.

        Returns
        -------
        self
            The updated estimator.
        """
        with unchanged_on_error(self):
            rows = getattr(self, "_rows", RowSummary())
            X, Y, counts, scales = self._check_training_rows(X, y, sample_weight, noise_scale, rows)
            self._rows = self._summarize(rows, X, Y, counts, scales, may_borrow=False)
            unweighted = (
                getattr(self, "_row_weights", None) is None and (counts == 1).all() and (scales == 1).all()
            )
            self._row_weights = None if unweighted else np.empty((2, 0))
            try:
                self._infer()
            except TooFewRows as error:
                self._shortfall = str(error)
                for name in INFERRED:  # a column that starts to vary can make enough rows too few
                    self.__dict__.pop(name, None)
        return self

    def _check_training_rows(
        self, X: Any, y: Any, sample_weight: Any, noise_scale: Any, seen: RowSummary
    ) -> tuple[Any, Array, Array, Array]:
        first = not seen.n_rows
        if y is None:
            raise ValueError("BayesianLinearRegressor requires y to be passed, but the target y is None.")
        X = validate_rows(self, X, first, **ROW_FORMAT)
        names, y = list(getattr(y, "columns", ())), read_targets(y)
        check_consistent_length(X, y)
        Y = y.reshape(len(y), -1)
        if first:
            self._y_ndim, self._n_outputs, self._output_names = y.ndim, Y.shape[1], names
        elif Y.shape[1] != self._n_outputs:
            raise ValueError(f"y has {Y.shape[1]} outputs, where earlier rows had {self._n_outputs}.")
        elif names and self._output_names and names != self._output_names:
            raise ValueError(f"y has the columns {names}, where earlier rows had {self._output_names}.")
        self._check_parameters(X.shape[1])
        self._known_noise()
        if min(seen.n_rows + len(Y), X.shape[1]) > MAX_SHORTER_SIDE:
            raise ValueError(
                f"X passes the limit of {MAX_SHORTER_SIDE} in both rows and columns; reduce the columns."
            )
        counts, scales = check_row_weights(sample_weight, noise_scale, len(Y))
        if self.prior in GRAM_PRIORS and np.median(scales) > MAX_SCALE_RATIO * scales.min():
            warnings.warn(
                f"Some noise_scale is under a millionth of the usual one, and prior={self.prior!r} loses "
                "the other rows in rounding. Raise the smallest values, or use prior='flat'.",
                UserWarning,
                stacklevel=3,
            )
        return X, Y, counts, scales

    def _check_parameters(self, n_features: int) -> None:
        check_scalar(self.fit_intercept, "fit_intercept", (bool, np.bool_))
        check_scalar(self.standardize, "standardize", (bool, np.bool_))
        check_prior(self.prior, n_features)

    def _known_noise(self) -> Array | None:
        if self.noise_variance is None:
            return None
        return check_positive(self.noise_variance, "noise_variance", self._n_outputs, "outputs")

    def _summarize(
        self, seen: RowSummary, X: Any, Y: Array, counts: Array, scales: Array, may_borrow: bool
    ) -> RowSummary:
        with np.errstate(over="ignore", invalid="ignore"):  # pose reports an overflow
            return seen.extended(X, Y, counts, scales, self.prior not in GRAM_PRIORS, may_borrow)

    def _infer(self) -> None:
        if self._rows.store is None:
            raise TooFewRows("Every row so far has a sample_weight of zero.")
        standardize = self.standardize or self.prior != "ridge"
        with np.errstate(over="ignore", invalid="ignore"):
            problem = pose(self._rows, self.n_features_in_, self.fit_intercept, standardize)
        noise = self._known_noise()
        posterior = condition(self.prior, problem, noise)
        self._posterior, self._shortfall, self._prior = posterior, "", self.prior
        self._x_mean, self._y_mean, self._x_std = problem.x_mean, problem.y_mean, problem.x_std
        self._mean_spread = posterior.noise * self.fit_intercept / problem.weight
        self.coef_ = self._per_output(posterior.coef)
        self.intercept_ = self._per_output(self._intercept)
        self.prior_variance_ = self._per_output(posterior.prior_variance)
        self.noise_variance_ = self._per_output(np.where(posterior.dof > 0, posterior.noise, np.inf))
        self.log_marginal_likelihood_value_ = float(
            (posterior.log_evidence + problem.log_evidence_offset(noise)).sum()
        )

    def _per_output(self, values: Array) -> Any:
        """Move the outputs from the last axis to the first, as scikit-learn has them, or drop that axis."""
        values = np.moveaxis(values, -1, 0).copy()
        if self._y_ndim > 1:
            return values
        return values[0] if values.ndim > 1 else float(values[0])

    @property
    def _intercept(self) -> Array:
        return self._y_mean - self._x_mean @ self._posterior.coef

    def _check_ready(self) -> None:
        check_is_fitted(self)
        if self._shortfall:
            raise NotFittedError(self._shortfall)

    @property
    def coef_cov_(self) -> Array:
        """The posterior covariance of the coefficients."""
        self._check_ready()
        return self._per_output(self._as_variance(self._posterior.spread.matrix()))

    def _coef_spread(self) -> Array:
        spread, blind = self._posterior.spread.diagonal(), self._posterior.blind
        if blind is not None:
            spread[(abs(blind).max(axis=1) * self._x_std > BLIND_TOLERANCE) | (self._x_std == 0)] = np.inf
        return spread

    def coef_interval(self, coverage: float = 0.95) -> Array:
        """Return a central credible interval for each coefficient.

        Under ``"flat"`` it is infinite for a coefficient that collinear columns leave undetermined.

        Parameters
        ----------
        coverage : float, default=0.95
            The probability that the interval holds.

        Returns
        -------
        ndarray of shape (n_features, 2) or (n_outputs, n_features, 2)
            Lower and upper ends.
        """
        self._check_ready()
        coef = self._posterior.coef
        half_width = student_half_width(self._coef_spread(), self._posterior.dof, coverage)
        return self._per_output(np.stack([coef - half_width, coef + half_width], axis=1))

    def summary(self, coverage: float = 0.95, feature_names: Any = None) -> Report:
        """Tabulate the coefficients, for a terminal or a notebook.

        Parameters
        ----------
        coverage : float, default=0.95
            The probability that each interval holds.
        feature_names : array-like of str, default=None
            Names for the columns, such as ``pipeline[:-1].get_feature_names_out()``.
            By default those that ``fit`` saw.

        Returns
        -------
        report
            Prints as a table. Index it by ``"term"``, ``"mean"``, ``"std"``, ``"lower"``, ``"upper"`` or
            ``"P(>0)"`` for a column, with the intercept first and the outputs one after another.
        """
        self._check_ready()
        posterior, n_features = self._posterior, self.n_features_in_
        if feature_names is None:
            feature_names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(n_features)])
        if len(feature_names) != n_features:
            raise ValueError(f"feature_names has {len(feature_names)} names for {n_features} columns.")
        terms, mean, spread = list(feature_names), posterior.coef, self._coef_spread()
        constant = np.broadcast_to(self._x_std[:, None] == 0, mean.shape)
        if self._mean_spread.any():
            at_zero = self._marginals(np.zeros((1, n_features)), include_noise=False)
            terms.insert(0, "(intercept)")
            mean, spread = np.vstack([at_zero[0], mean]), np.vstack([at_zero[1], spread])
            constant = np.pad(constant, ((1, 0), (0, 0)))
        kinds = [constant, np.isinf(spread), (spread == 0) & (self._prior == "ard")]
        notes = np.select(kinds, ["constant", "collinear", "pruned"], "")
        outputs, variance = self._output_names or range(self._n_outputs), self._as_variance(spread)
        table = coefficient_table(terms, outputs, mean, spread, variance, posterior.dof, notes, coverage)
        noise = ", ".join(f"{std:.4g}" for std in np.sqrt(np.atleast_1d(self.noise_variance_)))
        facts = (
            f"{self._rows.count:.10g} rows, noise std {noise}, "
            f"log evidence {self.log_marginal_likelihood_value_:.1f}. Intervals hold {100 * coverage:g}%."
        )
        prior = "Gaussian" if isinstance(self._prior, Gaussian) else self._prior
        return Report(f"Bayesian linear regression, {prior} prior", [facts, table])

    def sample_prior(self, X: Any, n_samples: int = 1, random_state: Seed = None) -> Array:
        """Draw functions from the prior.

        After ``fit``, the prior has the variance that the evidence chose, and each draw passes through
        the means of X and y. Before, ``"ridge"`` and ``"ard"`` draw with unit variance and no intercept.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            Where to evaluate the draws.
        n_samples : int, default=1
            The number of draws.
        random_state : int, RandomState, Generator or None, default=None
            Seeds the draws.

        Returns
        -------
        ndarray of shape (n_rows, n_samples) or (n_rows, n_outputs, n_samples)
            The draws.
        """
        check_scalar(n_samples, "n_samples", Integral, min_val=1)
        rng, fitted = as_generator(random_state), hasattr(self, "_posterior")
        prior = self._prior if fitted else self.prior
        if prior == "flat":
            raise ValueError("prior='flat' has no draws; use 'ridge' or a Gaussian.")

        if fitted:
            draws = [draw_prior(prior, v, n_samples, rng) for v in self._posterior.prior_variance.T]
            return self._like_y(self._y_mean[:, None] + self._centered_products(self._check_rows(X), draws))
        X = validate_rows(BayesianLinearRegressor(), X, True, **ROW_FORMAT)
        self._check_parameters(X.shape[1])
        if isinstance(prior, Gaussian) or not self.standardize:
            return matmul(X, draw_prior(prior, np.ones(X.shape[1]), n_samples, rng))
        ones = np.ones(X.shape[0])
        mean, scatter = column_moments(X, ones, self.fit_intercept)
        variances = np.divide(len(ones), scatter, out=np.zeros_like(scatter), where=scatter > 0)
        coef = draw_prior(prior, variances, n_samples, rng)
        return matmul(X, coef) - mean @ coef

    def _centered_products(self, X: Any, coefs: list[Array]) -> Array:
        return np.stack([matmul(X, coef) - self._x_mean @ coef for coef in coefs], axis=1)

    def _check_rows(self, X: Any) -> Any:
        self._check_ready()
        return validate_rows(self, X, False, **ROW_FORMAT)

    def _degrees_of_freedom(self) -> Array:
        return self._posterior.dof

    def _mean(self, X: Any) -> Array:
        return matmul(X, self._posterior.coef) + self._intercept

    def _is_blind(self, X: Any) -> Array:
        """Mark rows that break a linear relation of the training columns: only a prior could bound them."""
        blind = self._posterior.blind
        if blind is None:
            return np.zeros(X.shape[0], bool)
        return abs(matmul(X, blind) - self._x_mean @ blind).max(axis=1) > BLIND_TOLERANCE

    def _marginals(self, X: Any, include_noise: bool) -> tuple[Array, Array]:
        spread = (
            self._posterior.spread.marginals(X) + self._mean_spread + include_noise * self._posterior.noise
        )
        spread[self._is_blind(X)] = np.inf
        return self._mean(X), spread

    def _joint(self, X: Any, include_noise: bool) -> tuple[Array, Array]:
        spread, rows = self._posterior.spread.joint(X), np.arange(X.shape[0])
        spread += self._mean_spread
        spread[rows, rows] += np.where(
            self._is_blind(X)[:, None], np.inf, include_noise * self._posterior.noise
        )
        return self._mean(X), spread

    def _draw(self, X: Any, n_samples: int, rng: np.random.Generator, include_noise: bool) -> Array:
        posterior, shape = self._posterior, (self._n_outputs, n_samples)
        if not posterior.dof.all() or self._is_blind(X).any():
            raise ValueError(
                "The posterior is infinitely wide at some of these rows; add training rows or a prior."
            )
        draws = self._centered_products(X, posterior.spread.draw(n_samples, rng))
        draws += np.sqrt(self._mean_spread)[:, None] * rng.standard_normal(shape)
        if include_noise:
            draws += np.sqrt(posterior.noise)[:, None] * rng.standard_normal(draws.shape)
        dof = np.minimum(posterior.dof, 1e30)[:, None]
        return self._mean(X)[:, :, None] + draws * np.sqrt(dof / rng.chisquare(dof, shape))

    def _leave_one_out(self, X: Any, y: Array) -> tuple[Array, Array]:
        counts, scales = training_weights(self._rows, self._row_weights, self._x_std, X, y)
        mean, spread = self._marginals(X, include_noise=False)
        return leave_one_out(y, mean, spread, self._posterior, counts, scales)
