"""The estimator: it checks input, holds the fitted state and answers in the user's units."""

import warnings
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_consistent_length, check_scalar
from sklearn.utils.validation import check_is_fitted

from skbayes._gaussian.distribution import Gaussian
from skbayes._gaussian.likelihoods.base import Predictive
from skbayes._gaussian.likelihoods.normal import StudentPredictive
from skbayes._gaussian.regressor import ProbabilisticRegressor
from skbayes._gaussian.student import GAUSSIAN_DOF, student_half_width, variance_ratio
from skbayes._linear.backlog import Backlog
from skbayes._linear.loo import leave_one_out, training_weights
from skbayes._linear.magnitudes import check_magnitudes
from skbayes._linear.priors.choose import GRAM_PRIORS, MAX_SHORTER_SIDE, check_prior, condition, draw_prior
from skbayes._linear.priors.gaussian import hold_noise
from skbayes._linear.problem import Problem, TooFewRows, build_problem
from skbayes._linear.rows import RowSummary
from skbayes._linear.summary import coefficient_table
from skbayes._linear.terms import encode, level_groups, plain_encoder, read_rows, refill, term_notes
from skbayes._linear.unknowns import Rows, complete_rows
from skbayes._utils.blocks import dense, matmul
from skbayes._utils.extremes import binary_scale, refuses_overflow
from skbayes._utils.memory import check_memory
from skbayes._utils.random_state import as_generator
from skbayes._utils.reports import Report
from skbayes._utils.rollback import unchanged_on_error
from skbayes._utils.scaling import column_moments
from skbayes._utils.tables.encoder import ColumnEncoder
from skbayes._utils.tables.frames import column_names
from skbayes._utils.typing import Array, Seed
from skbayes._utils.validation import (
    check_positive,
    check_row_weights,
    check_total_weight,
    read_targets,
    refuse_shares_as_counts,
)

NULL_TOLERANCE = 1e-4  # A row this many standard deviations along the null space is unconstrained.
UNCONSTRAINED_STD = 100  # It stands in for such a row's infinite deviation, in standard deviations of y.
MAX_SCALE_RATIO = 1e6  # the widest ratio of noise scales that a Gram matrix resolves
FAR_ROWS = "X lies too far from the rows that fit saw; check its units."  # the advice after an overflow
# The public attributes that exist only while the rows define a posterior.
INFERRED = ("coef_", "intercept_", "prior_variance_", "noise_variance_", "log_marginal_likelihood_value_")


class BayesianLinearRegressor(ProbabilisticRegressor):
    """Linear regression with error bars that hold on few rows or many, in any units.

    The intercept and, unless it is given, the noise variance are integrated out, so predictions are
    Student-t. See :doc:`/linear` for the equations and limits.

    X may be a raw table. The model has a *term* for each column of numbers, each level of a category and
    each column that had gaps; :meth:`summary` names them in order. A category's levels are pooled, and a gap
    or an unseen level widens the interval.

    Parameters
    ----------
    prior : {"ridge", "ard", "flat"} or Gaussian, default="ridge"
        The prior over the coefficients.

        - ``"ridge"``: one variance for all standardised columns, chosen by the evidence.
        - ``"ard"``: one variance per column; useless columns get a coefficient of exactly zero.
        - ``"flat"``: none. This is least squares, with its exact intervals.
        - A :class:`~skbayes.Gaussian` with one variable per term, in the units of X and y.
    noise_variance : float or array-like of shape (n_outputs,), default=None
        The variance of the noise in the units of y, if it is known.
    fit_intercept : bool, default=True
        Add an intercept, with a flat prior.
    standardize : bool, default=True
        Whether ``"ridge"`` measures each column in its own standard deviations. Set it to False where
        the relative sizes of the columns carry meaning, as after a map from :mod:`skbayes.features`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_terms,) or (n_outputs, n_terms)
        The posterior mean of the coefficients. A table of numbers without gaps has one term per column.
    intercept_ : float or ndarray of shape (n_outputs,)
        The posterior mean of the intercept.
    coef_cov_ : ndarray of shape (n_terms, n_terms) or (n_outputs, n_terms, n_terms)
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

    _encoder: ColumnEncoder | None = None  # None while X has been nothing but numbers without gaps
    _backlog: Backlog | None = None  # the latest rows, while the encoder may yet read them otherwise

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
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, noise_scale: Any = None) -> Self:
        """Compute the posterior from these rows alone.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Training rows: numbers, text, categories, booleans and dates, with or without gaps.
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
            self._rows = RowSummary()
            X, Y, counts, scales = self._read_training_rows(X, y, sample_weight, noise_scale)
            check_total_weight(counts)
            self._summarize(X, Y, counts, scales, may_borrow=True)
            unweighted = sample_weight is None and noise_scale is None
            self._row_weights = None if unweighted else np.array([counts, scales])
            self._infer(X, Y)
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, noise_scale: Any = None) -> Self:
        """Add rows to those seen so far. The result equals ``fit`` on all of them.

        A flat prior collects rows until it has enough, and refuses to predict before then.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            One or more new rows. New levels, and a column's first gaps, add terms at the end.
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
            self._rows = getattr(self, "_rows", RowSummary())
            X, Y, counts, scales = self._read_training_rows(X, y, sample_weight, noise_scale)
            self._summarize(X, Y, counts, scales, may_borrow=False)
            weighted = getattr(self, "_row_weights", None) is not None or np.any([counts != 1, scales != 1])
            self._row_weights = np.empty((2, 0)) if weighted else None  # Keeping them would grow the state.
            try:
                self._infer(X, Y)
            except TooFewRows as error:
                self._shortfall = str(error)
                for name in INFERRED:  # a column that starts to vary can make enough rows too few
                    self.__dict__.pop(name, None)
        return self

    def _read_training_rows(
        self, X: Any, y: Any, sample_weight: Any, noise_scale: Any
    ) -> tuple[Any, Array, Array, Array]:
        """Return the design, the targets, the counts and the noise scales. Make room for any new terms."""
        seen, first = self._rows, not self._rows.n_rows
        if y is None:
            raise ValueError("BayesianLinearRegressor requires y to be passed, but the target y is None.")
        encoder, n_seen_terms = (None, 0) if first else (self._encoder, self._n_terms)
        self._encoder, X, is_design = read_rows(self, X, encoder, first=first, learn=True)
        names, y = column_names(y), read_targets(y)
        check_consistent_length(X, y)
        Y = y.reshape(len(y), -1)
        if first:
            self._y_ndim, self._n_outputs, self._output_names = y.ndim, Y.shape[1], names
        elif Y.shape[1] != self._n_outputs:
            raise ValueError(f"y has {Y.shape[1]} outputs, where earlier rows had {self._n_outputs}.")
        elif names and self._output_names and names != self._output_names:
            raise ValueError(f"y has the columns {names}, where earlier rows had {self._output_names}.")
        self._output_names = self._output_names or names
        counts, scales = check_row_weights(sample_weight, noise_scale, len(Y))
        refuse_shares_as_counts(counts, seen.count)
        batch = Backlog(seen, n_seen_terms, X, Y, counts, scales)
        seen, n_seen_terms, X, Y, counts, scales = self._with_backlog(batch, encoder)
        n_terms = self._n_terms
        self._check_parameters(n_terms)
        self._known_noise()
        if min(seen.n_rows + len(Y), n_terms) > MAX_SHORTER_SIDE:
            raise ValueError(
                f"X passes the limit of {MAX_SHORTER_SIDE} in both rows and columns; reduce the columns."
            )
        summary_width = n_terms + Y.shape[1] if seen.n_rows + len(Y) > n_terms else n_terms
        check_memory(summary_width * Y.shape[1], "Fit fewer columns of y at a time.")
        if self.prior in GRAM_PRIORS and np.median(scales) > MAX_SCALE_RATIO * scales.min():
            warnings.warn(
                f"Some noise_scale is under a millionth of the usual one, and prior={self.prior!r} loses "
                "the other rows in rounding. Raise the smallest values, or use prior='flat'.",
                UserWarning,
                stacklevel=3,
            )
        if self._encoder is not None and not is_design:
            self._encoder, self._rows = refill(self._encoder, seen, n_seen_terms, X, counts / scales**2)
            X = encode(self._encoder, X)
        return X, Y, counts, scales

    def _with_backlog(self, batch: Backlog, earlier: ColumnEncoder | None) -> Backlog:
        """Return the rows to add: the batch, after the backlog if a column has changed its reading."""
        encoder, backlog = self._encoder, batch
        if encoder is not None and earlier is not None and self._backlog is not None:
            backlog = self._backlog.followed_by(batch, earlier, encoder)
            if not encoder.reads_like(earlier):
                batch = backlog
                self._encoder = encoder if backlog.seen.n_rows else encoder.laid_out(backlog.values)
        is_open = encoder is not None and encoder.is_open
        # The caller may change the arrays that it passed.
        self._backlog = Backlog(*backlog[:2], *map(np.array, backlog[2:])) if is_open else None
        return batch

    @property
    def _n_terms(self) -> int:
        return self.n_features_in_ if self._encoder is None else len(self._encoder.slots)

    @property
    def _levels(self) -> dict[int, Array]:
        """The terms of each category."""
        return level_groups(self._encoder, self._rows)

    @property
    def _contrasts(self) -> dict[int, Array]:
        """The terms of the categories whose effects are measured from the mean level.

        The intercept can take over any amount that all levels share, so only their differences are known.
        """
        return self._levels if self._level_dispersion.any() and not isinstance(self._prior, Gaussian) else {}

    def _check_parameters(self, n_features: int) -> None:
        check_scalar(self.fit_intercept, "fit_intercept", (bool, np.bool_))
        check_scalar(self.standardize, "standardize", (bool, np.bool_))
        check_prior(self.prior, n_features)

    def _known_noise(self) -> Array | None:
        if self.noise_variance is None:
            return None
        return check_positive(self.noise_variance, "noise_variance", self._n_outputs, "outputs")

    def _summarize(self, X: Any, Y: Array, counts: Array, scales: Array, may_borrow: bool) -> None:
        with np.errstate(over="ignore", invalid="ignore"):  # build_problem reports an overflow
            self._rows = self._rows.extended(X, Y, counts, scales, self.prior not in GRAM_PRIORS, may_borrow)

    def _build_problem(self, standardize: bool) -> Problem:
        with np.errstate(over="ignore", invalid="ignore"):
            problem = build_problem(self._rows, self._n_terms, self.fit_intercept, standardize)
        if self._encoder is None:
            return problem
        levels = [terms for terms in self._levels.values() if problem.x_std[terms].all()]
        return replace(
            problem, levels=levels, gap_marks=np.flatnonzero(self._encoder.marks_gap * problem.x_std)
        )

    def _infer(self, X: Any, Y: Array) -> None:
        """Set the posterior from the summary of all rows. X and Y are the latest ones."""
        if self._rows.store is None:
            raise TooFewRows("Every row so far has a sample_weight of zero.")
        standardize = self.standardize or self.prior != "ridge"
        problem = self._build_problem(standardize)
        check_magnitudes(problem, X, Y, standardize and not isinstance(self.prior, Gaussian))
        noise = self._known_noise()
        try:
            with np.errstate(over="raise"):
                posterior = condition(self.prior, problem, noise)
        except FloatingPointError:
            raise ValueError(
                "The posterior overflows float64. Bring X, y, sample_weight, noise_variance and prior to "
                "units nearer 1."
            ) from None
        if levels := self._levels:
            dispersions = {
                j: posterior.contrast_dispersion(terms, problem.x_mean) for j, terms in levels.items()
            }
            posterior = replace(posterior, level_dispersions=dispersions)
        self._posterior, self._shortfall, self._prior = posterior, "", self.prior
        self._x_mean, self._y_mean, self._x_std = problem.x_mean, problem.y_mean, problem.x_std
        # This is the uncertainty of the function at the mean row, which is independent of the coefficients.
        self._level_dispersion = posterior.noise * self.fit_intercept / problem.weight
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
        check_memory(self._n_terms**2 * self._n_outputs, "Use coef_interval in place of coef_cov_.")
        dispersion = self._posterior.weights.weight_covariance()
        for terms in self._contrasts.values():
            dispersion[terms] -= dispersion[terms].mean(axis=0)
            dispersion[:, terms] -= dispersion[:, terms].mean(axis=1, keepdims=True)
        return self._per_output(self._coef_variance(dispersion))

    def _coef_variance(self, dispersion: Array) -> Array:
        """Turn dispersions into variances. Up to two degrees of freedom, all but zeros become infinite."""
        dof = self._posterior.dof
        ratio = np.where(dof > 2, variance_ratio(dof), np.inf)
        return np.multiply(dispersion, ratio, out=np.zeros_like(dispersion), where=dispersion != 0)

    def _coef_dispersion(self) -> Array:
        dispersion, null_space = self._posterior.weights.weight_variance(), self._posterior.null_space
        for column, terms in self._contrasts.items():
            dispersion[terms] = self._posterior.level_dispersions[column]
        if null_space is not None:
            null_space = null_space.copy()
            for terms in self._contrasts.values():
                null_space[terms] -= null_space[terms].mean(axis=0)
            collinear = abs(null_space).max(axis=1) * self._x_std > NULL_TOLERANCE
            dispersion[collinear | (self._x_std == 0)] = np.inf
        return dispersion

    def coef_interval(self, coverage: float = 0.95) -> Array:
        """Return a central credible interval for each coefficient.

        Under ``"flat"`` it is infinite for a coefficient that collinear columns leave undetermined.

        Parameters
        ----------
        coverage : float, default=0.95
            The probability that the interval holds.

        Returns
        -------
        ndarray of shape (n_terms, 2) or (n_outputs, n_terms, 2)
            Lower and upper ends.
        """
        self._check_ready()
        coef = self._posterior.coef
        half_width = student_half_width(self._coef_dispersion(), self._posterior.dof, coverage)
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
            ``to_frame()`` gives it as a pandas DataFrame. A level's coefficient is its distance from the
            mean of its category's levels.
        """
        self._check_ready()
        posterior, terms = self._posterior, self._term_names(feature_names)
        mean, dispersion, is_constant = posterior.coef, self._coef_dispersion(), self._x_std == 0
        notes = np.full(len(terms), "") if self._encoder is None else term_notes(self._encoder)
        if self._level_dispersion.any():
            # The intercept is the prediction where all numbers are zero, averaged over the levels.
            origin = np.zeros(len(terms)) if self._encoder is None else self._x_mean * (notes == "ignored")
            for levels in self._contrasts.values():
                origin[levels] = 1 / len(levels)
            at_origin = self._marginals(Rows(origin[None]), include_noise=False)
            terms.insert(0, "(intercept)")
            mean, dispersion = np.vstack([at_origin[0], mean]), np.vstack([at_origin[1], dispersion])
            is_constant, notes = np.insert(is_constant, 0, False), np.insert(notes, 0, "")
        kinds = {
            "ignored": notes[:, None] == "ignored",
            "constant": is_constant[:, None],
            "collinear": np.isinf(dispersion),
            "pruned": (dispersion == 0) & (self._prior == "ard"),
        }
        notes = np.select(list(kinds.values()), list(kinds), notes[:, None])
        outputs, variance = self._output_names or range(self._n_outputs), self._coef_variance(dispersion)
        table = coefficient_table(terms, outputs, mean, dispersion, variance, posterior.dof, notes, coverage)
        noise = ", ".join(f"{std:.4g}" for std in np.sqrt(np.atleast_1d(self.noise_variance_)))
        facts = (
            f"{self._rows.count:.10g} rows, noise std {noise}, "
            f"log evidence {self.log_marginal_likelihood_value_:.1f}. Intervals hold {100 * coverage:g}%."
        )
        prior = "Gaussian" if isinstance(self._prior, Gaussian) else self._prior
        readings = self._encoder.readings() if self._encoder else []
        return Report(f"Bayesian linear regression, {prior} prior", [facts, table, *readings])

    def _term_names(self, feature_names: Any) -> list[Any]:
        """Return the name of each term, from other names for the user's columns if they are given."""
        encoder = self._encoder or plain_encoder(self)
        if feature_names is None:
            return encoder.names
        if len(feature_names) != self.n_features_in_:
            raise ValueError(
                f"feature_names has {len(feature_names)} names for {self.n_features_in_} columns."
            )
        return encoder.renamed(feature_names).names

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
            X = self._check_rows(X).design
        else:
            encoder, X, is_design = read_rows(BayesianLinearRegressor(), X, None, first=True)
            X = X if encoder is None or is_design else encode(encoder, X)
        check_memory(int(n_samples) * max(X.shape) * getattr(self, "_n_outputs", 1), "Lower n_samples.")
        if fitted:
            draws = [draw_prior(prior, v, n_samples, rng) for v in self._posterior.prior_variance.T]
            return self._like_y(self._y_mean[:, None] + self._centered_products(X, draws))
        self._check_parameters(X.shape[1])
        if isinstance(prior, Gaussian) or not self.standardize:
            return matmul(X, draw_prior(prior, np.ones(X.shape[1]), n_samples, rng))
        # Standardised columns have no units, so take out those that would spoil the squares.
        sizes = binary_scale(dense(abs(X.astype(float)).max(axis=0)).reshape(1, -1), axis=0)
        X, ones = X @ sparse.diags_array(1 / sizes), np.ones(X.shape[0])
        mean, scatter = column_moments(X, ones, self.fit_intercept)
        variances = np.divide(len(ones), scatter, out=np.zeros_like(scatter), where=scatter > 0)
        coef = draw_prior(prior, variances, n_samples, rng)
        return matmul(X, coef) - mean @ coef

    def _centered_products(self, X: Any, coefs: Any) -> Array:
        """Multiply the centred rows by each output's draws of the coefficients, giving (n, k, n_samples)."""
        return np.stack([matmul(X, coef) - self._x_mean @ coef for coef in coefs], axis=1)

    def _check_rows(self, X: Any) -> Rows:
        self._check_ready()
        encoder, X, is_design = read_rows(self, X, self._encoder)
        if encoder is None or is_design:
            return Rows(X)
        return complete_rows(encoder, X, self._levels, self._rows, self._posterior)

    def _widest_variances(self) -> Array:
        """Return the variance that stands in for each output where a prediction is unconstrained."""
        if self._posterior.null_space is None:
            return np.full(self._n_outputs, np.inf)
        y_variance = ((self._x_std[:, None] * self._posterior.coef) ** 2).sum(axis=0) + self._posterior.noise
        return UNCONSTRAINED_STD**2 * y_variance

    def _predictives(self, X: Rows, include_noise: bool) -> list[Predictive]:
        mean, dispersion = self._marginals(X, include_noise)
        outputs = zip(mean.T, dispersion.T, self._posterior.dof, self._widest_variances(), strict=True)
        return [StudentPredictive(*output) for output in outputs]

    @refuses_overflow(FAR_ROWS)
    def _mean(self, X: Rows) -> Array:
        return matmul(X.design, self._posterior.coef) + self._intercept

    def _is_unconstrained(self, X: Rows) -> Array:
        """Mark the rows that break a linear relation between the training columns of a flat prior."""
        null_space = self._posterior.null_space
        if null_space is None:
            return np.zeros(X.shape[0], bool)
        return abs(matmul(X.design, null_space) - self._x_mean @ null_space).max(axis=1) > NULL_TOLERANCE

    @refuses_overflow(FAR_ROWS)
    def _dispersion(self, X: Rows, joint: bool) -> Array:
        weights = self._posterior.weights
        dispersion = (weights.covariance if joint else weights.variance)(X.design, self._x_mean)
        dispersion += self._level_dispersion + X.dispersion(joint)
        return dispersion

    def _marginals(self, X: Rows, include_noise: bool) -> tuple[Array, Array]:
        dispersion = self._dispersion(X, joint=False) + include_noise * self._posterior.noise
        dispersion[self._is_unconstrained(X)] = np.inf
        return self._mean(X), dispersion

    def _covariances(self, X: Rows, include_noise: bool) -> Array:
        check_memory(X.shape[0] ** 2 * self._n_outputs, "Pass fewer rows with return_cov, or use return_std.")
        dispersion, noise = self._dispersion(X, joint=True), include_noise * self._posterior.noise
        unconstrained = self._is_unconstrained(X)[:, None]
        dispersion[np.diag_indices(len(dispersion))] += np.where(unconstrained, np.inf, noise)
        variance = dispersion * variance_ratio(self._posterior.dof)
        return np.where(np.isinf(dispersion), self._widest_variances(), variance)

    def _draw(self, X: Rows, n_samples: int, rng: np.random.Generator, include_noise: bool) -> Array:
        posterior, shape = self._posterior, (self._n_outputs, n_samples)
        check_memory(int(n_samples) * posterior.coef.size, "Lower n_samples.")
        if not posterior.dof.all() or self._is_unconstrained(X).any():
            raise ValueError(
                "The posterior is infinitely wide at some of these rows; add training rows or a prior."
            )
        draws = self._centered_products(X.design, posterior.weights.deviations(n_samples, rng))
        draws += X.deviations(n_samples, rng)
        draws += np.sqrt(self._level_dispersion)[:, None] * rng.standard_normal(shape)
        if include_noise:
            draws += np.sqrt(posterior.noise)[:, None] * rng.standard_normal(draws.shape)
        # Dividing a Gaussian draw by the root of a scaled chi-squared draw makes it Student-t.
        dof = np.minimum(posterior.dof, GAUSSIAN_DOF)[:, None]
        return self._mean(X)[:, :, None] + draws * np.sqrt(dof / rng.chisquare(dof, shape))

    def _leave_one_out(self, X: Rows, y: Array) -> tuple[Array, Array]:
        mean, std = self._leave_rows_out(X.design, y)
        return mean, np.hypot(std, np.sqrt(X.dispersion()))

    def _leave_rows_out(self, X: Any, y: Array) -> tuple[Array, Array]:
        counts, scales = training_weights(self._rows, self._row_weights, self._x_std, X, y)
        if not isinstance(self._prior, Gaussian) or np.isinf(self._posterior.dof).all():
            mean, dispersion = self._marginals(Rows(X), include_noise=False)
            residual, std = leave_one_out(y - mean, dispersion, self._posterior, counts, scales)
            return y - residual, std
        problem = build_problem(self._rows, X.shape[1], self._level_dispersion.any(), standardize=True)
        posterior = hold_noise(problem, self._posterior, self._prior)
        dispersion = posterior.weights.variance(X, self._x_mean)
        dispersion += posterior.noise * problem.fit_intercept / problem.weight
        coefs = [posterior.coef, np.broadcast_to(self._prior.mean[:, None], posterior.coef.shape)]
        residual, prior_residual = y - self._y_mean - self._centered_products(X, coefs).swapaxes(0, 1)
        misfit = (counts / scales**2 * residual * prior_residual).sum(axis=0) / posterior.noise
        refit_noise = problem.dof - counts.max() > X.shape[1]  # Fewer rows could be fitted exactly.
        residual, std = leave_one_out(residual, dispersion, posterior, counts, scales, misfit, refit_noise)
        return y - residual, std
