"""The estimator: it checks input, holds the fitted state and answers in the user's units."""

import warnings
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import check_scalar

from skbayes._gaussian.distribution import Gaussian
from skbayes._gaussian.likelihoods.base import Latent, Predictive
from skbayes._gaussian.likelihoods.family import MAX_LINK_VARIANCE
from skbayes._gaussian.likelihoods.normal import StudentPredictive
from skbayes._gaussian.regressor import ProbabilisticRegressor
from skbayes._gaussian.student import GAUSSIAN_DOF, variance_ratio
from skbayes._linear import loo, targets
from skbayes._linear.coefficients import Coefficients, is_unconstrained
from skbayes._linear.estimator import BaseLinearModel
from skbayes._linear.fit import Outputs
from skbayes._linear.memory import Batch
from skbayes._linear.priors.choose import GRAM_PRIORS, draw_prior
from skbayes._linear.summary import Tables
from skbayes._linear.terms import encode, read_rows, shown_terms
from skbayes._linear.unknowns import Rows
from skbayes._utils.blocks import dense, matmul
from skbayes._utils.extremes import binary_scale
from skbayes._utils.memory import check_memory
from skbayes._utils.random_state import as_generator
from skbayes._utils.rollback import unchanged_on_error
from skbayes._utils.scaling import column_moments
from skbayes._utils.tables.frames import column_names
from skbayes._utils.typing import Array, Seed
from skbayes._utils.validation import (
    check_positive,
    check_row_weights,
    check_total_weight,
    read_censored,
    read_targets,
    refuse_shares_as_counts,
)

UNCONSTRAINED_STD = 100  # It stands in for a row's infinite deviation, in standard deviations of y.
MAX_SCALE_RATIO = 1e6  # the widest ratio of noise scales that a Gram matrix resolves


class BayesianLinearRegressor(BaseLinearModel, ProbabilisticRegressor):
    """Linear regression with error bars that hold on few rows or many, in any units.

    The intercept and, unless it is given, the noise variance are integrated out, so predictions are
    Student-t. Other likelihoods serve heavy tails, positive amounts and counts. See :doc:`/linear`.

    X may be a raw table. The model has a *term* for each column of numbers and each level of a category;
    :meth:`summary` names them in order. A category's levels are pooled, however many they are. A gap is an
    unknown, given the row's other columns, and widens the interval of that row alone.

    Parameters
    ----------
    prior : {"ridge", "ard", "flat"} or Gaussian, default="ridge"
        The prior over the coefficients.

        - ``"ridge"``: one variance for all standardised columns, chosen by the evidence.
        - ``"ard"``: one variance per column; useless columns get a coefficient of zero.
        - ``"flat"``: none. This is least squares, with its exact intervals.
        - A :class:`~skbayes.Gaussian` with one variable per term, in the units of X and y.
    likelihood : {"gaussian", "student", "lognormal", "poisson"}, default="gaussian"
        How y scatters about the linear function f.

        - ``"gaussian"``: normal noise.
        - ``"student"``: noise with heavy tails, which are learned. Wild targets lose their say.
        - ``"lognormal"``: positive amounts, with normal noise on ``log(y) = f + noise``.
        - ``"poisson"``: counts with the mean ``exposure * exp(f)``, and as much overdispersion as the data
          show. Predictions are for an exposure of 1.
    noise_variance : float or array-like of shape (n_outputs,), default=None
        The variance of the noise, if it is known: in the units of y, or of its log under ``"lognormal"``.
    fit_intercept : bool, default=True
        Add an intercept, with a flat prior.
    standardize : bool, default=True
        Whether ``"ridge"`` measures each column in its own standard deviations. Set it to False where
        the relative sizes of the columns carry meaning, as after a map from :mod:`skbayes.features`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_terms,) or (n_outputs, n_terms)
        The posterior mean of the coefficients. A table without categories has one term per column.
    intercept_ : float or ndarray of shape (n_outputs,)
        The posterior mean of the intercept.
    coef_cov_ : ndarray of shape (n_terms, n_terms) or (n_outputs, n_terms, n_terms)
        The posterior covariance of the coefficients, computed on access.
    prior_variance_ : ndarray shaped like ``coef_``
        Each coefficient's prior variance: zero if it is pruned, infinite under ``"flat"``.
    noise_variance_ : float or ndarray of shape (n_outputs,)
        The noise variance. Under ``"flat"`` it is the usual unbiased estimate. For counts it is the
        overdispersion a, where a count with the mean m has the variance ``m + a * m**2``.
    likelihood_ : str
        The fitted likelihood in words.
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

    _log_jacobian: float
    _row_facts: tuple[Array, ...] | None  # the last fields of fit's Batch; None if plain, empty if not kept

    def __init__(
        self,
        prior: str | Gaussian = "ridge",
        *,
        noise_variance: Any = None,
        fit_intercept: bool = True,
        standardize: bool = True,
        likelihood: str = "gaussian",
    ) -> None:
        self.prior = prior
        self.noise_variance = noise_variance
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.likelihood = likelihood

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        noise_scale: Any = None,
        *,
        exposure: Any = None,
        censored: Any = None,
    ) -> Self:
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
        exposure : array-like of shape (n_samples,), default=None
            For counts, how much time, area or population each row was counted over.
        censored : array-like of bool, of shape (n_samples,) or like y, default=None
            True where the target is only known to exceed y, as a duration that had not ended.

        Returns
        -------
        self
            The fitted estimator.
        """
        with unchanged_on_error(self):
            self._update(X, y, sample_weight, noise_scale, exposure, censored, is_whole=True)
        return self

    def partial_fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        noise_scale: Any = None,
        *,
        exposure: Any = None,
        censored: Any = None,
    ) -> Self:
        """Add rows to those seen so far. The result equals ``fit`` on all of them.

        Beyond 20,000 rows with gaps, or of a likelihood with heavy tails or counts, it only stays close.
        A flat prior collects rows until it has enough, and refuses to predict before then.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            One or more new rows. New levels add terms at the end.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Their targets.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.
        noise_scale : array-like of shape (n_samples,), default=None
            Each row's noise, as a multiple of the common standard deviation.
        exposure : array-like of shape (n_samples,), default=None
            For counts, how much time, area or population each row was counted over.
        censored : array-like of bool, of shape (n_samples,) or like y, default=None
            True where the target is only known to exceed y.

        Returns
        -------
        self
            The updated estimator.
        """
        with unchanged_on_error(self):
            self._update(X, y, sample_weight, noise_scale, exposure, censored, is_whole=False)
        return self

    def _update(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        noise_scale: Any,
        exposure: Any,
        censored: Any,
        is_whole: bool,
    ) -> None:
        first, name = is_whole or not hasattr(self, "_memory"), self.likelihood
        given = {"noise_variance": self.noise_variance, "noise_scale": noise_scale, "censored": censored}
        self._check_parameters()
        targets.check_likelihood(name, exposure=exposure, **given)
        Y = self._read_targets(y, first)
        counts, scales = check_row_weights(sample_weight, noise_scale, len(Y))
        refuse_shares_as_counts(counts, 0.0 if first else self._memory.count)
        if is_whole:
            check_total_weight(counts)
        if (
            noise_scale is not None
            and self.prior in GRAM_PRIORS
            and np.median(scales) > MAX_SCALE_RATIO * scales.min()
        ):
            warnings.warn(
                f"Some noise_scale is under a millionth of the usual one, and prior={self.prior!r} loses "
                "the other rows in rounding. Raise the smallest values, or use prior='flat'.",
                UserWarning,
                stacklevel=3,
            )
        flags, offsets = read_censored(censored, Y), targets.read_offsets(exposure, len(Y))
        flags = np.zeros(Y.shape, bool) if flags is None else flags
        facts = targets.linked(name, Y), counts, scales, offsets, flags
        self._learn(X, facts, self._outputs(), first, is_whole)

        # A density of log(y) is one of y when it is divided by y.
        jacobian = counts @ (facts[0] * ~flags).sum(axis=1) if name == "lognormal" else 0.0
        self._log_jacobian = jacobian + (0.0 if first else self._log_jacobian)
        is_plain = (counts == 1).all() and (scales == 1).all() and exposure is None and not flags.any()
        if is_plain and (first or self._row_facts is None):
            self._row_facts = None
        else:  # For a stream, keeping them would grow the state.
            self._row_facts = tuple(map(np.array, facts[1:])) if is_whole else ()

    def _read_targets(self, y: Any, first: bool) -> Array:
        """Return the targets as columns. Refuse those that do not go on from the earlier ones."""
        if y is None:
            raise ValueError("BayesianLinearRegressor requires y to be passed, but the target y is None.")
        names, y = column_names(y), read_targets(y)
        Y = y.reshape(len(y), -1)
        if first:
            self._y_ndim, self._n_outputs, self._output_names = y.ndim, Y.shape[1], names
            self._likelihood = self.likelihood
        elif Y.shape[1] != self._n_outputs:
            raise ValueError(f"y has {Y.shape[1]} outputs, where earlier rows had {self._n_outputs}.")
        elif names and self._output_names and names != self._output_names:
            raise ValueError(f"y has the columns {names}, where earlier rows had {self._output_names}.")
        elif self.likelihood != self._likelihood:
            raise ValueError(f"The earlier rows were fitted with likelihood={self._likelihood!r}; call fit.")
        self._output_names = self._output_names or names
        return Y

    def _outputs(self) -> Outputs:
        noise = self.noise_variance
        noise = None if noise is None else check_positive(noise, "noise_variance", self._n_outputs, "outputs")
        is_gaussian = self._likelihood in ("gaussian", "lognormal")
        return Outputs(partial(targets.start, self._likelihood, noise), is_gaussian, noise)

    def _per_function(self, values: Array) -> Any:
        values = np.moveaxis(values, -1, 0).copy()
        if self._y_ndim > 1:
            return values
        return values[0] if values.ndim > 1 else float(values[0])

    @property
    def intercept_(self) -> Any:
        """The posterior mean of the intercept."""
        return self._per_function(self._ready.functions.intercept)

    @property
    def noise_variance_(self) -> Any:
        """The noise variance, or the overdispersion of counts."""
        solution, likelihoods = self._ready.solution, self._fit.likelihoods
        if self._likelihood in ("student", "poisson"):
            name = "variance" if self._likelihood == "student" else "dispersion"
            return self._per_function(np.array([getattr(each, name) for each in likelihoods]))
        return self._per_function(np.where(solution.dof > 0, solution.noise, np.inf))

    @property
    def likelihood_(self) -> str:
        """The fitted likelihood in words."""
        words = dict.fromkeys(each.describe() for each in self._ready.likelihoods) or ["Gaussian noise"]
        return "; ".join(words) + " on the log of the target" * (self._likelihood == "lognormal")

    @property
    def log_marginal_likelihood_value_(self) -> float:
        """The log evidence in the units of y, summed over outputs."""
        return float(self._ready.solution.log_evidence.sum() - self._log_jacobian)

    def _tables(self, coverage: float, feature_names: Any = None) -> Tables:
        coefficients, encoder = Coefficients(self._ready), self._named_encoder(feature_names)
        outputs = {"output": self._output_names or range(self._n_outputs)} if self._n_outputs > 1 else {}
        return Tables(coefficients, encoder, coverage, outputs, targets.LIKELIHOODS[self._likelihood])

    def _facts(self) -> tuple[str, list[str]]:
        noise = np.atleast_1d(self.noise_variance_)
        name, sizes = (
            ("overdispersion", noise) if self._likelihood == "poisson" else ("noise std", noise**0.5)
        )
        facts = [
            f"{self._memory.count:.10g} rows, {name} {', '.join(f'{size:.4g}' for size in sizes)}, "
            f"log evidence {self.log_marginal_likelihood_value_:.1f}."
        ]
        return "Bayesian linear regression", facts + [f"Likelihood: {self.likelihood_}."] * (
            not self._is_plain
        )

    @property
    def _is_plain(self) -> bool:
        """Whether the target is the function plus Gaussian noise."""
        return self._likelihood == "gaussian"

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
        rng, fitted = as_generator(random_state), hasattr(self, "_fit")
        if (self._fit.settings.prior if fitted else self.prior) == "flat":
            raise ValueError("prior='flat' has no draws; use 'ridge' or a Gaussian.")
        targets.check_likelihood(name := self._likelihood if fitted else self.likelihood)
        draws = self._fitted_prior(X, n_samples, rng) if fitted else self._unfitted_prior(X, n_samples, rng)
        return np.exp(draws) if targets.LIKELIHOODS[name] else draws

    def _fitted_prior(self, X: Any, n_samples: int, rng: np.random.Generator) -> Array:
        X, fit = self._check_rows(X).design, self._fit
        check_memory(int(n_samples) * max(X.shape) * self._n_outputs, "Lower n_samples.")
        origin = fit.terms.mean * fit.settings.fit_intercept
        coefs = (
            draw_prior(fit.settings.prior, each, n_samples, rng) for each in fit.solution.prior_variance.T
        )
        draws = np.stack([matmul(X, coef) - origin @ coef for coef in coefs], axis=1)
        return self._like_y(fit.functions.mean(origin[None])[..., None] + draws)

    def _unfitted_prior(self, X: Any, n_samples: int, rng: np.random.Generator) -> Array:
        encoder, X, _ = read_rows(BayesianLinearRegressor(), X, None, first=True)
        X, prior = X if encoder is None else encode(encoder, X)[:, shown_terms(encoder)], self.prior
        check_memory(int(n_samples) * max(X.shape), "Lower n_samples.")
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

    def _n_fitted_outputs(self, X: Any) -> int:
        return self._n_outputs

    def _widest_variances(self) -> Array:
        """Return the variance that stands in for each output where a prediction is unconstrained."""
        solution = self._fit.solution
        if solution.null_space is None:
            return np.full(self._n_outputs, np.inf)
        y_variance = ((self._fit.terms.std[:, None] * solution.functions.coef) ** 2).sum(
            axis=0
        ) + solution.noise
        return UNCONSTRAINED_STD**2 * y_variance

    def _mean(self, X: Rows) -> Array:
        if not targets.LIKELIHOODS[self._likelihood]:
            return X.mean(self._fit.functions)
        return np.column_stack([output.mean() for output in self._predictives(X, include_noise=True)])

    def _predictives(self, X: Rows, include_noise: bool) -> list[Predictive]:
        stand_in = np.inf if self._is_plain else self._widest_variances()
        dispersion = np.where(
            is_unconstrained(self._fit, X.design)[:, None], stand_in, X.total_dispersion(self._fit.functions)
        )
        means = X.mean(self._fit.functions)
        if self._likelihood == "poisson" and self._fit.settings.prior == "flat":
            # Under this prior the likeliest rate is the posterior's mean, and not its median.
            means -= (dispersion - X.dispersion()).clip(max=MAX_LINK_VARIANCE) / 2
        latents = map(Latent, means.T, dispersion.T, self._fit.solution.noise)
        return [self._predictive(j, latent, include_noise) for j, latent in enumerate(latents)]

    def _predictive(self, output: int, latent: Latent, include_noise: bool) -> Predictive:
        dof, fitted = self._fit.solution.dof[output], self._fit.likelihoods
        if not self._is_plain:
            return targets.predictive(self._likelihood, fitted and fitted[output], latent, dof, include_noise)
        dispersion = latent.variance + include_noise * latent.noise
        return StudentPredictive(latent.mean, dispersion, dof, self._widest_variances()[output])

    def _covariances(self, X: Rows, include_noise: bool) -> Array:
        check_memory(X.shape[0] ** 2 * self._n_outputs, "Pass fewer rows with return_cov, or use return_std.")
        dispersion, solution = X.total_dispersion(self._fit.functions, joint=True), self._fit.solution
        if not self._is_plain:
            stds = np.sqrt(dispersion.diagonal().T).clip(np.finfo(float).tiny ** 0.5)
            pairs = zip(
                self._predictives(X, include_noise), (dispersion / stds / stds[:, None]).T, strict=True
            )
            return np.dstack([output.covariance(correlation) for output, correlation in pairs])
        unconstrained = is_unconstrained(self._fit, X.design)[:, None]
        dispersion[np.diag_indices(len(dispersion))] += np.where(
            unconstrained, np.inf, include_noise * solution.noise
        )
        return np.where(
            np.isinf(dispersion), self._widest_variances(), dispersion * variance_ratio(solution.dof)
        )

    def _draw(self, X: Rows, n_samples: int, rng: np.random.Generator, include_noise: bool) -> Array:
        solution = self._fit.solution
        check_memory(int(n_samples) * solution.prior_variance.size, "Lower n_samples.")
        if not solution.dof.all() or is_unconstrained(self._fit, X.design).any():
            raise ValueError(
                "The posterior is infinitely wide at some of these rows; add training rows or a prior."
            )
        draws = solution.functions.deviations(X.design, n_samples, rng) + X.deviations(n_samples, rng)
        if not self._is_plain:
            scores = draws / np.sqrt(X.total_dispersion(self._fit.functions))[..., None].clip(
                np.finfo(float).tiny
            )
            pairs = zip(self._predictives(X, include_noise), scores.swapaxes(0, 1), strict=True)
            return np.stack([output.draws(own, rng) for output, own in pairs], axis=1)
        if include_noise:
            draws += np.sqrt(solution.noise)[:, None] * rng.standard_normal(draws.shape)
        # Dividing a Gaussian draw by the root of a scaled chi-squared draw makes it Student-t.
        dof = np.minimum(solution.dof, GAUSSIAN_DOF)[:, None]
        return X.mean(self._fit.functions)[:, :, None] + draws * np.sqrt(
            dof / rng.chisquare(dof, draws.shape[1:])
        )

    def _leave_one_out(self, X: Rows, y: Array) -> tuple[Array, Array]:
        fit, ones = self._fit, np.ones(len(y))
        if self._row_facts is not None and not self._row_facts:
            raise ValueError("predict_loo needs each row's weight, which partial_fit does not keep; use fit.")
        if len(y) != self._memory.n_rows:
            raise ValueError(loo.OTHER_ROWS)
        facts = self._row_facts or (ones, ones, 0 * ones, np.zeros(y.shape, bool))
        rows = Batch(X.values, targets.linked(self._likelihood, y), *facts)
        if self._is_plain and fit.summary is not None:
            mean, std = loo.from_summary(fit, X.design, rows)
            return mean, np.hypot(std, np.sqrt(X.dispersion()))
        # A row without weight is left out already.
        means = X.mean(self._fit.functions) + rows.offsets[:, None]
        dispersions = X.total_dispersion(self._fit.functions)
        outputs = []
        for j, belief in enumerate(
            loo.from_sites(fit, self._settings(), rows, self._outputs(), self._memory.y_total)
        ):
            means[rows.counts > 0, j], dispersions[rows.counts > 0, j] = belief[:2]
            latent = Latent(means[:, j], dispersions[:, j], fit.solution.noise[j] * rows.scales**2)
            outputs.append(self._predictive(j, latent, include_noise=True))
        moments = np.array([(output.mean(), np.sqrt(output.variance())) for output in outputs])
        return moments[:, 0].T, moments[:, 1].T
