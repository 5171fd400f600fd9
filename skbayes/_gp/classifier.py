"""Gaussian process classification, from kernels or from features."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import expit, logit, ndtri
from sklearn.utils import check_consistent_length
from sklearn.utils.validation import check_is_fitted

from skbayes._gaussian.classifier import ProbabilisticClassifier
from skbayes._gaussian.likelihoods.base import Latent
from skbayes._gaussian.likelihoods.classes import ClassLikelihood
from skbayes._gp.classification.fit import fit_classes
from skbayes._gp.classification.fitted import FittedClasses
from skbayes._gp.classification.summary import accuracy_notes, class_table, doubtful_labels
from skbayes._gp.estimator import BaseFeatureGP
from skbayes._gp.explain import contributions
from skbayes._gp.feature_map import unseen_rows
from skbayes._gp.relevance import SAMPLE_ROWS, relevance, shuffled_shares
from skbayes._gp.settings import Settings
from skbayes._gp.summary import LEFT_OUT_SCOPE, relevance_table, row_labels
from skbayes._learners.targets import MAX_CLASSES
from skbayes._utils.blocks import evenly_spaced
from skbayes._utils.random_state import as_generator
from skbayes._utils.reports import Report, Table
from skbayes._utils.rollback import unchanged_on_error
from skbayes._utils.scaling import center_and_spread
from skbayes._utils.tables.labels import (
    declared_ranks,
    read_labels,
)
from skbayes._utils.typing import Array, Seed
from skbayes._utils.validation import check_row_weights, check_total_weight


class FeatureGPClassifier(ProbabilisticClassifier, BaseFeatureGP):
    """Gaussian process classification of raw data, with calibrated probabilities and their uncertainty.

    Each class has a latent score with a kernel, a set of features, or a kernel on features. The probabilities
    are the softmax of the scores; two classes need one score, their log odds. The classes share one kernel,
    which is learned from the evidence. Ordered classes, which a categorical y declares, share one score with
    cut points between them. At the defaults, pooled effects and trees join the kernel where they help. See
    :doc:`/classifier` and :doc:`/big_tables`.

    Parameters
    ----------
    kernel : scikit-learn kernel, default=None
        The covariance of a score. None is the default kernel of :class:`FeatureGPRegressor` or, with
        ``features``, a linear kernel. A ``WhiteKernel`` term is left out, since labels bring their own noise.
    features : transformer, default=None
        Fitted to X and the labels, and applied before the kernel. It receives X as it was passed.
    class_weight : dict, "balanced" or None, default=None
        Predict as if each class were this many times as common; a class that is not named has the weight 1.
        "balanced" makes all classes equally common. The weights multiply the odds before these are averaged
        over the posterior, so ``predict_proba`` moves by less where the model is unsure. They add no
        certainty.
    optimizer : "lbfgs" or None, default="lbfgs"
        "lbfgs" learns the kernel by maximising the evidence. The name follows scikit-learn's; the method is
        Newton's. With None the kernel is used as given.
    solver : str, default="auto"
        One of "auto", "cholesky", "cg", "inducing", "fourier", "kalman" and "neighbors". "auto" takes
        "kalman" where it applies, "cholesky" up to 2,500 distinct rows (fewer with many classes), and beyond
        that "inducing", unless the kernel earns more time beside the trees; see :doc:`/solvers`.
    solver_size : int, default=None
        The number of inducing points, Fourier features or neighbours, or the rank of the preconditioner of
        "cg". More is slower and closer to exact. None leaves it to the solver.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the approximate solvers, and ``features`` if that has no seed of its own.
    verbose : bool, default=False
        Show the progress of the fit.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels of the rows that have some weight.
    kernel_ : scikit-learn kernel
        The fitted kernel, without the pooled effects and the trees. The linear one acts on the centred
        features and a constant.
    likelihood_ : str
        How the scores give the probabilities, in words: "logistic", "softmax" or "ordinal". It says so if a
        declared order was set aside.
    solver_ : str
        The solver that was used.
    log_marginal_likelihood_value_ : float
        The approximate log evidence of the labels.
    features_ : transformer or None
        The fitted copy of ``features``.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had names that are all strings.

    Examples
    --------
    >>> import numpy as np
    >>> from skbayes import FeatureGPClassifier
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(-3, 3, size=(200, 2))
    >>> y = np.where(abs(X[:, 0]) + 0.3 * rng.normal(size=200) < 1.5, "inside", "outside")
    >>> model = FeatureGPClassifier().fit(X, y)
    >>> model.predict([[0, 0], [2.5, 0]]).tolist()
    ['inside', 'outside']
    >>> model.relevance_.round(1).tolist()
    [1.0, 0.0]
    """

    def __init__(
        self,
        kernel: Any = None,
        *,
        features: Any = None,
        class_weight: Mapping[Any, float] | str | None = None,
        optimizer: str | None = "lbfgs",
        solver: str = "auto",
        solver_size: int | None = None,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.kernel = kernel
        self.features = features
        self.class_weight = class_weight
        self.optimizer = optimizer
        self.solver = solver
        self.solver_size = solver_size
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the hyperparameters, and condition on the labels.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The inputs, in any units: numbers, text, categories, booleans and dates, with or without gaps.
        y : array-like of shape (n_samples,)
            The labels: text, whole numbers, booleans or categories. Three or more ordered categories get the
            ordinal likelihood, unless left-out rows are predicted better without the order.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts: 3 equals the row three times, and 0 drops it.

        Returns
        -------
        self
            The fitted estimator.
        """
        with unchanged_on_error(self):
            self._check_parameters()
            rng = as_generator(self.random_state)
            classes, labels = read_labels(y)
            self._row_labels = row_labels(X, y)
            X = self._read_training_rows(X, sample_weight)
            self._encoder = self._encoder and self._encoder.closed()
            check_consistent_length(X, labels)
            weights, _ = check_row_weights(sample_weight, None, len(labels))
            check_total_weight(weights)
            totals = np.bincount(labels, weights)
            self._set_classes(classes, totals, totals > 0)
            labels = np.where(totals > 0, np.cumsum(totals > 0) - 1, 0)[labels]
            ranks = declared_ranks(y, labels, weights)
            # As text, the labels cannot be mistaken for amounts by a transformer that takes both.
            X = self._fit_features(X, np.char.zfill(labels.astype(str), 4), weights, rng)
            self._intercept = None
            if self.features is not None and self.kernel is None:
                center, spread = center_and_spread(X, weights)
                self._intercept = center, float(np.linalg.norm(spread)) or 1.0
            X = self._with_intercept(X)

            with self._progress_bar() as progress:
                model = self.kernel, self.optimizer is not None, self.features is not None, self._encoder
                settings = Settings(
                    *model,
                    self.solver,
                    self.solver_size,
                    1,
                    rng,
                    progress,
                    self._has_learners,
                    self._has_learners,
                )
                self._fit = fit_classes(settings, X, labels, weights, ranks, unseen_rows(self.features_))
            self._labels, self._weights = labels, weights.copy()
            self.kernel_, self.solver_ = self._fit.kernel, self._fit.solver
            self.likelihood_ = self._fit.description
            self.log_marginal_likelihood_value_ = self._fit.log_evidence
        return self

    @property
    def _max_classes(self) -> int:
        """A linear model on features needs far less for each class than a kernel does."""
        return super()._max_classes if self.features is not None and self.kernel is None else MAX_CLASSES

    def _with_intercept(self, X: Array) -> Array:
        """Centre the features of a linear model and append a constant, so that its intercept is uncertain."""
        if self._intercept is None:
            return X
        center, constant = self._intercept
        return np.column_stack([X - center, np.full(len(X), constant)])

    def _fitted_rows(self, X: Any) -> Array:
        if not hasattr(self, "_fit"):  # The check takes a tenth of the time of one row.
            check_is_fitted(self, "_fit")
        return self._with_intercept(self._check_rows(X))

    def _latent(self, X: Any) -> Latent:
        X = self._fitted_rows(X)
        return self._fit.latent(X)

    def _log_probabilities(self, X: Any) -> Array:
        X = self._fitted_rows(X)
        return self._fit.log_probabilities(X, self._log_class_weights)

    def _predict_left_out(self) -> Array:
        """Return the probabilities of each training row of non-zero weight, given the other rows."""
        return np.exp(self._fit.left_out_log_probabilities(self._log_class_weights))

    def _probability_quantiles(self, X: Any, levels: Array) -> tuple[Array, Array]:
        """Centre the kernel's quantiles on the pool's log odds, and widen them by its members' spread."""
        own, ends = super()._probability_quantiles(X, levels)
        if self._fit.pool is None:
            return own, ends
        X = self._fitted_rows(X)
        pooled = np.exp(self._fit.log_probabilities(X, self._log_class_weights))
        before, after, ends = (logit(each.clip(1e-300, 1 - 1e-16))[..., None] for each in (own, pooled, ends))
        reach = np.hypot(ends[..., 0] - before, self._fit.spread(X)[..., None] * ndtri(levels))
        return pooled, expit(after + np.sign(levels - 0.5) * reach)

    @property
    def _likelihood(self) -> ClassLikelihood:
        return self._fit.likelihood

    @property
    def relevance_(self) -> Array:
        """Each column's share in the variation of the scores, (n_columns,); the shares add up to 1.

        With ``features``, the columns are the features. It is worked out on the first access, from how far
        the scores move when one column is shuffled.
        """
        check_is_fitted(self, "_fit")
        X, posteriors = self._fit.X, self._fit.posteriors
        if self._fit.pool is not None:
            return shuffled_shares(self._fit.scores, X, self._encoder)
        shares = [relevance(posterior, X, self._encoder) for posterior in posteriors]
        sample = evenly_spaced(X, SAMPLE_ROWS)
        effects = np.dot([posterior.mean(sample).var() for posterior in posteriors], shares)
        effects = effects if self._intercept is None else effects[:-1]
        return effects / (effects.sum() or 1)

    def explain(self, X: Any) -> Array:
        """Return how far each column moves each class's log odds from the average.

        The scale is ``log(p / (1 - p))`` of the class's ``predict_proba``. A row's contributions add up to
        that, minus its mean over the training rows. They estimate Shapley values, and describe the model, not
        what a change would cause. See :doc:`/big_tables`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows to explain.

        Returns
        -------
        ndarray of shape (n_samples, n_classes, n_features)
            The contribution of each of the columns of X, with the classes in the order of ``classes_``.

        Examples
        --------
        >>> import numpy as np
        >>> from skbayes import FeatureGPClassifier
        >>> X = np.random.default_rng(0).normal(size=(100, 3))
        >>> model = FeatureGPClassifier().fit(X, X[:, 1] > 0)
        >>> int(model.explain([[1.0, 1.0, 1.0]])[0, 1].argmax())
        1
        """
        check_is_fitted(self, "_fit")
        fit, typical = self._fit, np.median(self._fit.left_out.variance, axis=0)
        is_cheap = not fit.likelihood.shape  # Three or more classes would be averaged over draws.

        def log_odds(rows: Array, fit: FittedClasses = fit, variance: Any = None) -> Array:
            logs = fit.log_probabilities(rows, self._log_class_weights, variance)
            return logs - _log_of_others(logs)

        quick: list[Any] = [
            partial(log_odds, fit=each, variance=typical * is_cheap) for each in fit.by_fold()
        ]
        counts = np.ones(len(fit.X)) if fit.counts is None else fit.counts
        return contributions(self, fit, X, self._fitted_rows, (log_odds, quick), (fit.X, counts))

    def summary(self) -> Report:
        """Describe the fit: the columns that matter, how well each class is predicted, and doubtful labels.

        The figures are those of each training row as predicted from all others.

        Returns
        -------
        Report
            It prints as text, and shows as HTML in a notebook. ``to_frame()`` gives the table of columns,
            and ``summary["row"]`` the positions of the rows whose labels look like errors.
        """
        columns, rows = relevance_table(self._encoder, self.relevance_), np.flatnonzero(self._weights)
        labels, weights = self._labels[rows], self._weights[rows]
        weighted = self._fit.left_out_log_probabilities(self._log_class_weights)
        # Class weights change the decisions, but not how surprising a label is.
        plain = self._fit.left_out_log_probabilities(0.0)
        parts: list[str | Table] = [
            f"{weights.sum():,.10g} rows, {len(self.classes_)} classes, solver {self.solver_}.",
            f"Likelihood: {self.likelihood_}.",
        ]
        parts += [] if self._fit.pool is None else self._fit.pool.describe()
        parts += [*accuracy_notes(weighted, labels, weights), LEFT_OUT_SCOPE]
        if len(unseen_rows(self.features_)):
            parts.append("The features were trained on most of these rows, so these figures are optimistic.")
        parts += [columns, class_table(weighted.argmax(axis=1), self.classes_, labels, weights)]
        parts += doubtful_labels(np.exp(plain), self.classes_, labels, weights, rows, self._row_labels)
        return Report(type(self).__name__, [*parts, *(self._encoder.readings() if self._encoder else [])])


def _log_of_others(logs: Array) -> Array:
    """Return ``log(1 - p)`` for each class, which stays exact where p rounds to 1."""
    if logs.shape[1] == 2:
        return logs[:, ::-1]
    is_top = np.arange(logs.shape[1]) == logs.argmax(axis=1)[:, None]
    rest = np.where(is_top, -np.inf, logs)
    return np.where(is_top, np.logaddexp.reduce(rest, axis=1)[:, None], np.log1p(-np.exp(rest)))
