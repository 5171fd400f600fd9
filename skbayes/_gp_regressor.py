"""Gaussian process regression, from kernels or from features."""

from __future__ import annotations

import reprlib
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.gaussian_process.kernels import Kernel
from sklearn.utils import check_array, check_consistent_length, check_scalar, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from skbayes._gp._choose import SOLVERS, check_solver, fit_output
from skbayes._gp._data import merge_rows
from skbayes._gp._feature_map import as_features, fit_features, unseen_rows
from skbayes._gp._model import build_model, prior_before_data
from skbayes._gp._prior import NOISE
from skbayes._gp._relevance import relevance
from skbayes._gp._rows import TrainingRows
from skbayes._gp._solver import Posterior, Solver, check_joint_size, draw_jointly
from skbayes._gp._times import time_resolutions, times_as_seconds
from skbayes._random import as_generator
from skbayes._regressor import (
    ProbabilisticRegressor,
    check_row_weights,
    check_total_weight,
    refuse_times,
    validate_rows,
)
from skbayes._typing import Array, Seed

MAX_SOLVER_SIZE = 10_000
MAX_MAGNITUDE = 1e100  # variances, and their ratios, must stay within floating point


@contextmanager
def _progress_bar(verbose: bool) -> Iterator[Callable[[str], None]]:
    if not verbose:
        yield lambda status: None
        return
    from tqdm.auto import tqdm  # late, because in a notebook it loads the widgets

    with tqdm(desc="FeatureGPRegressor", unit=" steps") as bar:

        def progress(status: str) -> None:
            bar.set_postfix_str(status, refresh=False)
            bar.update()

        yield progress


def _check_magnitude(values: Array, name: str) -> None:
    sizes = np.maximum(values.max(axis=0), -values.min(axis=0))
    for column in np.flatnonzero((sizes > MAX_MAGNITUDE) | ((sizes > 0) & (sizes < 1 / MAX_MAGNITUDE))):
        raise ValueError(
            f"Column {column} of {name} has a size of {sizes[column]:.3g}; rescale it, or take its log, "
            f"to bring it between {1 / MAX_MAGNITUDE:g} and {MAX_MAGNITUDE:g}."
        )


class FeatureGPRegressor(ProbabilisticRegressor):
    """Gaussian process regression that works on raw data, from a few rows to millions.

    The model is ``y = mean + f(x) + noise``, where f has a kernel, a set of features, or a kernel on
    features. Whatever is left at None is learned from the evidence. All arguments and results are in the
    units of the data. Each output gets a model of its own. See :doc:`/gp` and :doc:`/solvers`.

    Parameters
    ----------
    kernel : scikit-learn kernel, default=None
        The covariance of f. None is a Matérn kernel with a learned amplitude, smoothness and length scale
        per column or, with ``features``, a linear kernel. A ``WhiteKernel`` term is moved into the noise.
        Bounds left at scikit-learn's default are widened to suit the data.
    features : transformer, default=None
        Fitted to X and y, and applied before the kernel. It receives X as it was passed.
    noise_variance : float or array-like of shape (n_outputs,), default=None
        The variance of the observation noise, if it is known.
    mean : float or array-like of shape (n_outputs,), default=None
        The constant prior mean, if it is known.
    optimizer : "lbfgs" or None, default="lbfgs"
        With None the kernel is used as given. A noise or a mean that is not given is still learned.
    solver : str, default="auto"
        One of "auto", "cholesky", "cg", "inducing", "fourier", "kalman" and "neighbors". "auto" is exact up
        to 10,000 distinct rows and wherever "kalman" applies; beyond, it takes the approximation that
        predicts held-out rows best.
    solver_size : int, default=None
        The number of inducing points, Fourier features or neighbours, or the rank of the preconditioner of
        "cg". More is slower and closer to exact. None leaves it to the solver.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the approximate solvers, and ``features`` if that has no seed of its own.
    verbose : bool, default=False
        Show the progress of the fit.

    Attributes
    ----------
    kernel_ : scikit-learn kernel, or a list with one per output
        The fitted kernel, without the noise.
    noise_variance_ : float or ndarray of shape (n_outputs,)
        The variance of the noise.
    mean_ : float or ndarray of shape (n_outputs,)
        The constant prior mean.
    solver_ : str
        The solver that was used. If "auto" chose differently for some outputs, the names joined by commas.
    log_marginal_likelihood_value_ : float
        The log evidence of y, summed over outputs; an estimate or a bound under an approximate solver.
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

    def fit(self, X: Any, y: Any, sample_weight: Any = None, noise_scale: Any = None) -> FeatureGPRegressor:
        """Learn the hyperparameters, and condition on the data.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The inputs, in any units. Dates and durations are read as seconds.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets, in any units.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts: 3 equals the row three times, and 0 drops it.
        noise_scale : array-like of shape (n_samples,), default=None
            Each row's noise has this many times the common standard deviation.

        Returns
        -------
        self
            The fitted estimator.
        """
        before = dict(vars(self))
        try:
            self._fit(X, y, sample_weight, noise_scale)
        except BaseException:  # a refused or interrupted fit leaves the last one whole
            self.__dict__ = before
            raise
        return self

    def _check_parameters(self) -> None:
        if self.kernel is not None and not isinstance(self.kernel, Kernel):
            raise TypeError(
                "kernel must be None or a kernel object from sklearn.gaussian_process.kernels, such as "
                f"1.0 * Matern(); got {self.kernel!r}. A transformer goes in features."
            )
        if self.optimizer not in ("lbfgs", None):
            raise ValueError(f"optimizer must be 'lbfgs' or None; got {self.optimizer!r}.")
        if self.solver not in ("auto", *SOLVERS):
            raise ValueError(f"solver must be one of {['auto', *SOLVERS]}; got {self.solver!r}.")
        if self.solver_size is not None:
            check_scalar(self.solver_size, "solver_size", Integral, min_val=2, max_val=MAX_SOLVER_SIZE)
            if self.solver == "auto":
                raise ValueError("solver_size means something else to each solver; name a solver with it.")

    def _per_output(self, name: str, n_outputs: int, minimum: float = -np.inf) -> list[Any]:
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

    def _fit(self, X: Any, y: Any, sample_weight: Any, noise_scale: Any) -> None:
        self._check_parameters()
        rng = as_generator(self.random_state)
        refuse_times(y, "y")
        y = validate_data(self, y=y, multi_output=True, y_numeric=True)
        y = check_array(y, ensure_2d=False, dtype=np.float64, copy=True, input_name="y")
        X = self._validate_inputs(X, reset=True)
        check_consistent_length(X, y)
        Y, self._y_ndim = y.reshape(len(y), -1), y.ndim
        counts, scales = check_row_weights(sample_weight, noise_scale, len(y))
        check_total_weight(counts.sum(), len(y))
        noises, means = (
            self._per_output("noise_variance", Y.shape[1], 0),
            self._per_output("mean", Y.shape[1]),
        )

        _check_magnitude(Y, "y")
        self.features_ = None
        if self.features is None:
            _check_magnitude(X, "X")
        else:
            self.features_, X = fit_features(self.features, X, y, counts, rng)
        merged, groups = merge_rows(X, Y, counts, scales)
        self._rows = TrainingRows(Y, counts.copy(), scales.copy(), groups, merged)

        solver_names, kernels, self._posteriors = [], [], []
        with _progress_bar(self.verbose) as progress:
            for output, (data, noise, mean) in enumerate(zip(merged, noises, means, strict=True)):
                model = build_model(
                    data.without_copies(),
                    self.kernel,
                    noise,
                    mean,
                    optimize=self.optimizer is not None,
                    is_linear=self.features is not None,
                )
                check_solver(self.solver, model.space.typical.kernel, data, len(merged))
                solver, posterior = fit_output(
                    self.solver, model.space, data, len(merged), rng, self.solver_size, progress
                )
                if model.space.free[NOISE]:
                    posterior = self._allow_for_learned_features(solver, posterior, output)
                solver_names.append(solver.name)
                kernels.append(model.kernel_of(posterior.prior))
                self._posteriors.append(posterior)

        self.solver_ = ", ".join(dict.fromkeys(solver_names))
        self.kernel_ = kernels[0] if y.ndim == 1 else kernels
        self.noise_variance_ = self._like_targets([posterior.prior.noise for posterior in self._posteriors])
        self.mean_ = self._like_targets([posterior.prior.mean for posterior in self._posteriors])
        self.log_marginal_likelihood_value_ = sum(
            float(posterior.log_evidence + data.replicate_log_evidence(posterior.prior.noise))
            for posterior, data in zip(self._posteriors, merged, strict=True)
        )

    def _allow_for_learned_features(self, solver: Solver, posterior: Posterior, output: int) -> Posterior:
        """Raise the noise to what the rows show that the features never trained on; the others flatter it."""
        rows, unseen = self._rows, unseen_rows(self.features_)
        if not len(unseen):
            return posterior
        mean, variance, _ = (values[unseen] for values in rows.leave_one_out(posterior, output))
        unseen = np.flatnonzero(rows.counts)[unseen]
        excess = ((rows.Y[unseen, output] - mean) ** 2 - variance) / rows.noise_scale[unseen] ** 2
        noise = float(np.average(excess, weights=rows.counts[unseen]))
        if noise <= posterior.prior.noise:
            return posterior
        return solver.condition(replace(posterior.prior, noise=noise), rows.merged[output])

    def _like_targets(self, values: list[Any]) -> Any:
        return values[0] if self._y_ndim == 1 else np.array(values)

    @property
    def relevance_(self) -> Array:
        """Each column's share in the variation of the predicted mean; the shares add up to 1.

        The shape is (n_columns,) or (n_outputs, n_columns). With ``features``, the columns are the features.
        It is worked out on each access, from how far the mean moves when one column is shuffled.
        """
        check_is_fitted(self)
        X = self._rows.merged[0].X
        return self._like_targets([relevance(posterior, X) for posterior in self._posteriors])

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
        is_fitted = hasattr(self, "_posteriors")
        if is_fitted:
            X, priors = self._check_rows(X), [posterior.prior for posterior in self._posteriors]
        else:
            self._check_parameters()
            if self.features is None:
                X = check_array(times_as_seconds(X), dtype=np.float64, input_name="X")
            else:
                X = fit_features(self.features, X, None, np.ones(len(X)), as_generator(self.random_state))[1]
            mean = self._per_output("mean", 1)[0] or 0.0
            priors = [prior_before_data(X, self.kernel, mean, is_linear=self.features is not None)]
        check_joint_size(len(X))
        draws = [draw_jointly(np.full(len(X), p.mean), p.kernel.matrix(X, X), n_samples, rng) for p in priors]
        return self._like_y(np.stack(draws, axis=1)) if is_fitted else draws[0]

    def _validate_inputs(self, X: Any, reset: bool) -> Any:
        if self.features is None:
            return validate_rows(self, X, reset, dtype=np.float64, order="C")
        if not hasattr(X, "columns"):  # a frame goes to the transformer as it is, with its names and types
            X = check_array(X, dtype=None, accept_sparse="csr", ensure_all_finite=False, input_name="X")
        if reset:
            self._time_resolutions = time_resolutions(X)
        elif time_resolutions(X) != self._time_resolutions and not type(self.features).__module__.startswith(
            "skbayes"
        ):
            warnings.warn(
                f"The dates or durations in X count in {time_resolutions(X)}, but those of fit counted in "
                f"{self._time_resolutions}. The transformer in features may misread them: cast them alike.",
                stacklevel=4,
            )
        return validate_data(self, X, reset=reset, skip_check_array=True)

    def _check_rows(self, X: Any) -> Array:
        X = self._validate_inputs(X, reset=False)
        return X if self.features_ is None else as_features(self.features_.transform(X))

    def _mean(self, X: Array) -> Array:
        return np.column_stack([posterior.mean(X) for posterior in self._posteriors])

    def _marginals(self, X: Array, include_noise: bool) -> tuple[Array, Array]:
        moments = [p.predictive(X) if include_noise else p.marginals(X) for p in self._posteriors]
        means, variances = zip(*moments, strict=True)
        return np.column_stack(means), np.column_stack(variances)

    def _joint(self, X: Array, include_noise: bool) -> tuple[Array, Array]:
        check_joint_size(len(X))
        covariances = [posterior.covariance(X) for posterior in self._posteriors]
        if include_noise:
            for posterior, covariance in zip(self._posteriors, covariances, strict=True):
                covariance.flat[:: len(X) + 1] += posterior.noise(X)
        return self._mean(X), covariances[0][..., None] if len(covariances) == 1 else np.dstack(covariances)

    def _draw(self, X: Array, n_samples: int, rng: np.random.Generator, include_noise: bool) -> Array:
        draws = np.stack([posterior.draw(X, n_samples, rng) for posterior in self._posteriors], axis=1)
        if include_noise:
            noise = np.column_stack([posterior.noise(X) for posterior in self._posteriors])
            draws += np.sqrt(noise)[..., None] * rng.normal(size=draws.shape)
        return draws

    def _leave_one_out(self, X: Array, y: Array) -> tuple[Array, Array]:
        rows = self._rows
        kept = rows.groups >= 0
        if not np.array_equal(y, rows.Y) or (
            self.features_ is None and not np.array_equal(X[kept], rows.merged[0].X[rows.groups[kept]])
        ):
            raise ValueError(
                "predict_loo needs the X and y that fit saw, in the same order; use predict for other rows."
            )
        moments = np.empty((3, *y.shape))
        for output, posterior in enumerate(self._posteriors):
            moments[:, kept, output] = rows.leave_one_out(posterior, output)
            if not kept.all():
                moments[:, ~kept, output] = *posterior.marginals(X[~kept]), posterior.noise(X[~kept])
        mean, variance, noise = moments
        return mean, np.sqrt(variance + noise * rows.noise_scale[:, None] ** 2)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if hasattr(self.features, "__sklearn_tags__"):
            inner = get_tags(self.features).input_tags
            tags.input_tags.sparse, tags.input_tags.allow_nan = inner.sparse, inner.allow_nan
        return tags
