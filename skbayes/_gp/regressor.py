"""Gaussian process regression, from kernels or from features."""

from __future__ import annotations

import reprlib
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_consistent_length, check_scalar
from sklearn.utils.validation import check_is_fitted

from skbayes._gaussian.likelihoods.base import Predictive
from skbayes._gaussian.regressor import ProbabilisticRegressor
from skbayes._gp.calculus.methods import CalculusMixin
from skbayes._gp.components import ComponentsMixin
from skbayes._gp.estimator import BaseFeatureGP
from skbayes._gp.explain import contributions
from skbayes._gp.feature_map import fit_features, unseen_rows
from skbayes._gp.forecasting.output import fit_series_output
from skbayes._gp.kernels.structural import follows_the_clock, scales_itself
from skbayes._gp.model.model import prior_before_data
from skbayes._gp.observation.fit import fit_output
from skbayes._gp.observation.named import NAMED, check_targets
from skbayes._gp.observation.runaway import warn_of_runaway_mean
from skbayes._gp.relevance import relevance
from skbayes._gp.rows import TrainingRows
from skbayes._gp.settings import Settings
from skbayes._gp.solvers.base import Posterior, check_joint_size, draw_jointly
from skbayes._gp.streaming import StreamingMixin
from skbayes._gp.summary import LEFT_OUT_SCOPE, judge_outputs, relevance_table, row_labels, stack
from skbayes._utils.extremes import check_magnitude
from skbayes._utils.memory import check_memory
from skbayes._utils.random_state import as_generator
from skbayes._utils.reports import Report, format_cell
from skbayes._utils.rollback import unchanged_on_error
from skbayes._utils.tables.encoder import fit_encoder
from skbayes._utils.tables.frames import column_names
from skbayes._utils.typing import Array, Seed
from skbayes._utils.validation import check_row_weights, check_total_weight, read_censored, read_targets


class FeatureGPRegressor(
    CalculusMixin, ComponentsMixin, StreamingMixin, BaseFeatureGP, ProbabilisticRegressor
):
    """Gaussian process regression that works on raw data, from a few rows to millions.

    The model is ``y = mean + f(x) + noise``, where f has a kernel, a set of features, or a kernel on
    features, and ``likelihood`` may transform y and shape the noise. Whatever is left at None is learned
    from the evidence. All arguments and results are in the units of the data. Each output gets a model of
    its own. At the defaults, pooled effects and trees join the kernel where they help. See :doc:`/gp`,
    :doc:`/big_tables` and :doc:`/solvers`.

    Parameters
    ----------
    kernel : scikit-learn kernel, default=None
        The covariance of f. None is a Matérn kernel with a learned amplitude, smoothness and length scale
        per column, plus the seasons of dates or, with ``features``, a linear kernel.
        A ``WhiteKernel`` term is moved into the noise.
        Bounds left at scikit-learn's default are widened to suit the data.
    features : transformer, default=None
        Fitted to X and y, and applied before the kernel. It receives X as it was passed.
    noise_variance : float or array-like of shape (n_outputs,), default=None
        The variance of the observation noise, if it is known.
    mean : float or array-like of shape (n_outputs,), default=None
        The constant prior mean, if it is known.
    optimizer : "lbfgs" or None, default="lbfgs"
        "lbfgs" learns the kernel by maximising the evidence. The name follows scikit-learn's; the method is
        a quasi-Newton trust region. With None the kernel is used as given, but a noise or a mean that is
        not given is still learned.
    solver : str, default="auto"
        One of "auto", "cholesky", "cg", "inducing", "fourier", "kalman" and "neighbors". "auto" is exact up
        to 10,000 distinct rows and wherever "kalman" applies; beyond, it takes the approximation that
        predicts held-out rows best. Beside the trees, a kernel that adds little is approximated from 2,500.
    solver_size : int, default=None
        The number of inducing points, Fourier features or neighbours, or the rank of the preconditioner of
        "cg". More is slower and closer to exact. None leaves it to the solver.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the approximate solvers, and ``features`` if that has no seed of its own.
    verbose : bool, default=False
        Show the progress of the fit.
    likelihood : {"auto", "gaussian", "student", "lognormal", "poisson"}, default="auto"
        How the targets scatter around f. "auto" weighs what the data support: a transformed target, noise
        that varies with the input, heavy tails, steps as in counts, a floor and a ceiling. It is "gaussian"
        if they support none of these, or if a kernel, ``noise_variance`` or ``noise_scale`` is given; with
        ``Trend`` or ``Seasonal`` it finds a transform, outliers, steps and zeros. "student" resists outliers,
        "lognormal" is for positive targets with relative errors, and "poisson" is for counts, overdispersed
        or not.

    Attributes
    ----------
    kernel_ : scikit-learn kernel, or a list with one per output
        The fitted kernel, without the noise, the pooled effects, the trees and the steps of a series.
        Under a transform, it has the units of y near a typical target.
    noise_variance_ : float or ndarray of shape (n_outputs,)
        The variance of the noise; where that varies, its mean over the training rows.
    mean_ : float or ndarray of shape (n_outputs,)
        The constant prior mean.
    likelihood_ : str, or a list with one per output
        The fitted likelihood, in words.
    solver_ : str
        The solver that was used. If "auto" chose differently for some outputs, the names joined by commas.
    log_marginal_likelihood_value_ : float
        The log evidence of y, summed over outputs; an estimate or a bound under an approximate solver, or
        where the noise is not Gaussian.
    features_ : transformer or None
        The fitted copy of ``features``.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had names that are all strings.

    Examples
    --------
    >>> import numpy as np
    >>> from skbayes import FeatureGPRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 10, size=(200, 2))
    >>> y = 1000 * np.sin(X[:, 0]) + 100 * rng.normal(size=200)
    >>> model = FeatureGPRegressor().fit(X, y)
    >>> mean, std = model.predict([[np.pi / 2, 5.0]], return_std=True)
    >>> round(float(mean[0]), -2), round(float(std[0]), -2)
    (1000.0, 100.0)
    >>> model.relevance_.round(2).tolist()
    [1.0, 0.0]
    >>> model.likelihood_
    'Gaussian noise'
    """

    def __init__(
        self,
        kernel: Any = None,
        *,
        features: Any = None,
        noise_variance: Any = None,
        mean: Any = None,
        optimizer: str | None = "lbfgs",
        solver: str = "auto",
        solver_size: int | None = None,
        random_state: Seed = None,
        verbose: bool = False,
        likelihood: str = "auto",
    ) -> None:
        self.kernel = kernel
        self.features = features
        self.noise_variance = noise_variance
        self.mean = mean
        self.optimizer = optimizer
        self.solver = solver
        self.solver_size = solver_size
        self.random_state = random_state
        self.verbose = verbose
        self.likelihood = likelihood

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, noise_scale: Any = None, censored: Any = None
    ) -> FeatureGPRegressor:
        """Learn the hyperparameters, and condition on the data.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The inputs, in any units: numbers, categories, sentences, booleans and dates, with any gaps.
            Dates and durations are read as seconds.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets, in any units.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts: 3 equals the row three times, and 0 drops it.
        noise_scale : array-like of shape (n_samples,), default=None
            Each row's noise has this many times the common standard deviation.
        censored : array-like of bool, of shape (n_samples,) or that of y, default=None
            True where the target is only known to exceed y, such as a duration that had not ended.
            Predictions are of the true targets.

        Returns
        -------
        self
            The fitted estimator.
        """
        with unchanged_on_error(self):
            self._check_parameters()
            rng = as_generator(self.random_state)
            self._output_names, self._row_labels = column_names(y), row_labels(X, y)
            y = self._read_targets(y)
            table, X = X, self._read_training_rows(X, sample_weight)
            check_consistent_length(X, y)
            Y, self._y_ndim = y.reshape(len(y), -1), y.ndim
            counts, scales = check_row_weights(sample_weight, noise_scale, len(y))
            check_total_weight(counts)
            censored, has_scales = read_censored(censored, Y), noise_scale is not None
            self._settings(Y, counts, has_scales, censored)  # Refuse bad ones before features are trained.
            X = self._fit_features(X, y, counts, rng)
            self._learn(TrainingRows.of(X, Y, counts, scales, censored), has_scales, rng)
            if self._has_idle_clock:  # A season such as the tides does not change with daylight saving time.
                local, X = X, self._read_training_rows(table, sample_weight, in_utc=True)
                if not np.array_equal(local, X):
                    self._learn(TrainingRows.of(X, Y, counts, scales, censored), has_scales, rng)
            self._n_first_rows = len(Y)
        return self

    @property
    def _has_idle_clock(self) -> bool:
        """Whether dates were read on the local clock, for seasons that have proved not to follow it."""
        is_local = self._encoder is not None and any(
            column.zone is not None for column in self._encoder.columns
        )
        return is_local and not any(
            map(follows_the_clock, self.kernel_ if isinstance(self.kernel_, list) else [self.kernel_])
        )

    def _read_targets(self, y: Any) -> Array:
        """Return a copy of the targets as floats, (n,) or (n, k)."""
        if y is None:
            raise ValueError("FeatureGPRegressor requires y to be passed, but the target y is None.")
        y = read_targets(y).copy()
        check_magnitude(y.reshape(len(y), -1), "y")
        return y

    def _settings(
        self, Y: Array, counts: Array, has_noise_scale: bool, censored: Array | None
    ) -> tuple[str, list[Any], list[Any]]:
        """Return the likelihood, the noises and the means to fit these targets with, after checking them."""
        noises = self._per_output("noise_variance", Y.shape[1], minimum=0)
        means = self._per_output("mean", Y.shape[1])
        check_magnitude(np.array([[mean or 0 for mean in means]]), "mean", smallest=0)
        name = self._likelihood_to_fit(has_noise_scale)
        check_targets(self.likelihood, Y[counts > 0], means)
        if censored is not None and censored.any() and not NAMED[self.likelihood].has_noise:
            raise ValueError(f"likelihood={name!r} takes no censored rows; use likelihood='auto'.")
        if censored is not None and censored[counts > 0].all(axis=0).any():
            raise ValueError("censored is True in every row. It must be False where the target was seen.")
        return name, noises, means

    def _learn(self, rows: TrainingRows, has_noise_scale: bool, rng: np.random.Generator) -> None:
        """Fit to encoded rows, and set the fitted attributes."""
        name, noises, means = self._settings(rows.Y, rows.counts, has_noise_scale, rows.censored)
        with self._progress_bar() as progress:
            settings = Settings(
                kernel=self.kernel,
                optimize=self.optimizer is not None,
                is_linear=self.features is not None,
                encoder=self._encoder,
                solver=self.solver,
                solver_size=self.solver_size,
                n_outputs=len(noises),
                rng=rng,
                progress=progress,
                has_learners=self._has_learners,
                is_rough=self._has_learners,
            )
            fits = [
                fit_series_output(settings, rows.of_output(k), mean)
                if name == "series" and rows.targets(k).ndim == 1
                else fit_output(name, settings, rows.of_output(k), noise, mean, unseen_rows(self.features_))
                for k, (noise, mean) in enumerate(zip(noises, means, strict=True))
            ]
        self._keep([fit.output for fit in fits], rows)
        self._learned_count = float(rows.counts.sum())
        self.kernel_ = fits[0].kernel if self._y_ndim == 1 else [fit.kernel for fit in fits]
        self.noise_variance_ = self._like_targets([fit.noise_variance for fit in fits])
        self.mean_ = self._like_targets([fit.mean for fit in fits])
        self.solver_ = ", ".join(dict.fromkeys(fit.solver for fit in fits))
        self.log_marginal_likelihood_value_ = float(sum(fit.log_evidence for fit in fits))

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if not isinstance(self.likelihood, str) or self.likelihood not in NAMED:
            raise ValueError(f"likelihood must be one of {list(NAMED)}; got {self.likelihood!r}.")

    def _likelihood_to_fit(self, has_noise_scale: bool) -> str:
        """Return the name that ``fit_output`` takes. A given kernel or noise overrules "auto"."""
        has_noise = has_noise_scale or self.noise_variance is not None
        if has_noise and not NAMED[self.likelihood].has_noise:
            raise ValueError(
                f"likelihood={self.likelihood!r} takes the noise from the targets themselves; leave out "
                "noise_variance and noise_scale."
            )
        if self.likelihood != "auto" or (self.kernel is None and not has_noise):
            return self.likelihood
        return "series" if scales_itself(self.kernel) and not has_noise else "gaussian"

    def _per_output(self, name: str, n_outputs: int, minimum: float = -np.inf) -> list[Any]:
        """Return the parameter ``name`` as one number, or None, for each output."""
        given = getattr(self, name)
        if given is None:
            return [None] * n_outputs
        values = np.ravel(given).tolist()
        are_numbers = all(
            isinstance(v, Real) and np.isfinite(float(v)) and float(v) >= minimum for v in values
        )
        if not are_numbers or len(values) not in (1, n_outputs):
            number = "a finite number" + (" >= 0" if minimum == 0 else "")
            hint = " Noise that differs by row goes in fit's noise_scale." if minimum == 0 else ""
            raise ValueError(
                f"{name} must be None, {number}, or one per output ({n_outputs}); "
                f"got {reprlib.repr(given)}.{hint}"
            )
        return [float(value) for value in values] * (n_outputs // len(values))

    def _like_targets(self, values: list[Any]) -> Any:
        """Return the only value if y had one dimension, and otherwise an array with one per output."""
        return values[0] if self._y_ndim == 1 else np.array(values)

    def _predict_left_out(self) -> Array:
        """Return the mean of each training row's one target, given the other rows. No weight may be 0."""
        return self._outputs[0].left_out(self._rows.of_output(0), np.arange(len(self._rows.Y))).mean()

    @property
    def _posteriors(self) -> list[Posterior]:
        return [output.complete for output in self._outputs]

    @property
    def relevance_(self) -> Array:
        """Each column's share in the variation of the predicted mean; the shares add up to 1.

        The shape is (n_columns,) or (n_outputs, n_columns). With ``features``, the columns are the features.
        It is worked out on the first access, from how far the mean moves when one column is shuffled.
        """
        check_is_fitted(self)
        X = self._rows.merged[0].X
        return self._like_targets([relevance(posterior, X, self._encoder) for posterior in self._posteriors])

    def explain(self, X: Any) -> Array:
        """Return how far each column moves each prediction from the average, in the units of y.

        A row's contributions add up to its ``predict``, minus the mean of ``predict`` over the training rows.
        They estimate Shapley values, and are the parts themselves where the function is a sum of parts. They
        describe the model, and not what a change would cause. See :doc:`/big_tables`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows to explain.

        Returns
        -------
        ndarray of shape (n_samples, n_features) or (n_samples, n_outputs, n_features)
            The contribution of each of the columns of X.

        Examples
        --------
        >>> import numpy as np
        >>> from skbayes import FeatureGPRegressor
        >>> X = np.array([(a, b) for a in range(5) for b in range(5)])
        >>> model = FeatureGPRegressor().fit(X, 10.5 * X[:, 0] - 0.5 * X[:, 1] ** 2)
        >>> model.explain([[4, 4]]).round().tolist()
        [[21.0, -5.0]]
        """
        check_is_fitted(self)
        data, means = self._rows.merged[0], [output.quick_mean() for output in self._outputs]
        functions: Any = self._mean, [lambda rows: np.column_stack([mean(rows) for mean in means])]
        return self._like_y(
            contributions(self, self._rows, X, self._check_rows, functions, (data.X, data.counts))
        )

    def summary(self, coverage: float = 0.95) -> Report:
        """Describe the fit: the columns that matter, the noise, the accuracy, and rows that look like errors.

        Parameters
        ----------
        coverage : float, default=0.95
            The probability of the intervals whose leave-one-out coverage is reported.

        Returns
        -------
        Report
            It prints as text, or as HTML in a notebook. ``to_frame()`` gives the table of columns, and
            ``summary["row"]`` the positions in the training data of the rows that look like errors.
        """
        check_is_fitted(self)
        names = list(self._output_names) or [f"y{k}" for k in range(len(self._outputs))]
        likelihoods, noises = np.atleast_1d(self.likelihood_), np.atleast_1d(self.noise_variance_)
        words = [f"{a}. Noise std {format_cell(b**0.5, 3)}" for a, b in zip(likelihoods, noises, strict=True)]
        notes, errors = judge_outputs(self._outputs, self._rows, names, words, self._row_labels, coverage)
        columns = [relevance_table(self._encoder, shares) for shares in np.atleast_2d(self.relevance_)]
        readings = self._encoder.readings() if self._encoder else []
        size = f"{self._rows.counts.sum():,.10g} rows, solver {self.solver_}."
        return Report(
            "FeatureGPRegressor", [size, *notes, LEFT_OUT_SCOPE, stack(columns, names), errors, *readings]
        )

    def sample_prior(self, X: Any, n_samples: int = 1, random_state: Seed = None) -> Array:
        """Draw functions from the prior: the fitted one or, before ``fit``, the one that was given.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            Where to evaluate the draws.
        n_samples : int, default=1
            The number of draws.
        random_state : int, RandomState, Generator or None, default=None
            Seeds the draws.

        Returns
        -------
        ndarray of shape (n_rows, n_samples) or (n_rows, n_outputs, n_samples)
            The draws, without noise. Before ``fit``, what was not given is scaled to X and a target of
            mean 0 and variance 1.
        """
        check_scalar(n_samples, "n_samples", Integral, min_val=1)
        rng = as_generator(random_state)
        if hasattr(self, "_outputs"):
            X = self._check_rows(X) if self._encoder is None else self._encoder.transform(X, self)
            _check_draws(len(X), len(self._outputs) * int(n_samples))
            return self._like_y(
                np.stack([each.draw_prior(X, n_samples, rng) for each in self._outputs], axis=1)
            )
        self._check_parameters()
        if self.features is None:
            encoder, X = fit_encoder(None, X, one_hot=True)
        else:
            encoder = None
            X = fit_features(self.features, X, None, np.ones(len(X)), as_generator(self.random_state))[1]
        check_magnitude(X, "X")
        mean = self._per_output("mean", 1)[0] or 0.0
        prior = prior_before_data(X, self.kernel, mean, is_linear=self.features is not None, encoder=encoder)
        _check_draws(len(X), int(n_samples))
        return draw_jointly(np.full(len(X), mean), prior.kernel.matrix(X, X), n_samples, rng)

    def _n_fitted_outputs(self, X: Array) -> int:
        return len(self._outputs)

    def _mean(self, X: Array) -> Array:
        warn_of_runaway_mean(self.kernel, self._outputs, X)
        return np.column_stack([output.mean(X) for output in self._outputs])

    def _predictives(self, X: Array, include_noise: bool) -> list[Predictive]:
        warn_of_runaway_mean(self.kernel, self._outputs, X)
        return [output.predictive(X, include_noise) for output in self._outputs]

    def _covariances(self, X: Array, include_noise: bool) -> Array:
        check_joint_size(len(X))
        check_memory(len(X) ** 2 * len(self._outputs), "Use return_std in place of return_cov.")
        covariances = [output.covariance(X, include_noise) for output in self._outputs]
        return covariances[0][..., None] if len(covariances) == 1 else np.dstack(covariances)

    def _draw(self, X: Array, n_samples: int, rng: np.random.Generator, include_noise: bool) -> Array:
        return np.stack([output.draw(X, n_samples, rng, include_noise) for output in self._outputs], axis=1)

    def _leave_one_out(self, X: Array, y: Array) -> tuple[Array, Array]:
        rows = self._rows
        kept = rows.groups >= 0
        if not np.array_equal(y, rows.Y) or (
            self.features_ is None and not np.array_equal(X[kept], rows.merged[0].X[rows.groups[kept]])
        ):
            raise ValueError(
                "predict_loo needs the X and y that fit saw, in the same order; use predict for other rows."
            )
        outputs = [output.leave_one_out(X, rows.noise_scale) for output in self._outputs]
        variance = np.column_stack([output.variance() for output in outputs])
        return np.column_stack([output.mean() for output in outputs]), np.sqrt(variance)


def _check_draws(n_rows: int, n_draws: int) -> None:
    check_joint_size(n_rows)
    check_memory(n_rows * n_draws, "Lower n_samples, or pass fewer rows.")
