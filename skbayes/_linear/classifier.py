"""Logistic regression: for two classes, for many, and for ordered ones."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from skbayes._gaussian.classifier import ProbabilisticClassifier
from skbayes._gaussian.distribution import Gaussian
from skbayes._gaussian.likelihoods.base import Latent
from skbayes._gaussian.likelihoods.classes import ClassLikelihood
from skbayes._gaussian.likelihoods.proportional_odds import ProportionalOdds
from skbayes._gaussian.likelihoods.softmax import Softmax
from skbayes._linear.coefficients import Coefficients
from skbayes._linear.estimator import BaseLinearModel
from skbayes._linear.fit import Outputs, Targets
from skbayes._linear.labels import SeenClasses
from skbayes._linear.memory import Batch, Memory
from skbayes._linear.problem import TooFewRows
from skbayes._linear.summary import Tables
from skbayes._utils.memory import check_memory
from skbayes._utils.rollback import unchanged_on_error
from skbayes._utils.tables.labels import read_labels
from skbayes._utils.typing import Array
from skbayes._utils.validation import check_row_weights, check_total_weight, refuse_shares_as_counts

SCORE_VARIANCE = 1.0  # of a typical score; the log odds of two classes are the difference of two
N_DRAWS = 128  # over which the probabilities of three or more classes are averaged


class BayesianLinearClassifier(ProbabilisticClassifier, BaseLinearModel):
    """Logistic regression on raw tables, with odds ratios, intervals, and probabilities that allow for both.

    Two classes get the logistic model, more get the softmax, and three or more that a categorical y declares
    as ordered get proportional odds. X, its terms and the priors are those of
    :class:`BayesianLinearRegressor`. See :doc:`/linear`.

    Parameters
    ----------
    prior : {"ridge", "ard", "flat"} or Gaussian, default="ridge"
        The prior over the coefficients.

        - ``"ridge"``: one variance for all standardised columns, chosen by the evidence.
        - ``"ard"``: one variance per column; useless columns get a coefficient of zero.
        - ``"flat"``: next to none. This is maximum likelihood, but finite where classes are separable.
        - A :class:`~skbayes.Gaussian` with one variable per term, in log odds and the units of X. For three
          or more classes without an order it applies to each, and its mean must be 0.
    class_weight : dict, "balanced" or None, default=None
        Predict as if each class were this many times as common; a class that is not named has the weight 1.
        "balanced" makes all classes equally common. The weights multiply the odds before these are averaged
        over the posterior, so ``predict_proba`` moves by less where the model is unsure. They leave the
        coefficients and their certainty as they are.
    fit_intercept : bool, default=True
        Add an intercept. Ordered classes always have their cut points.
    standardize : bool, default=True
        Whether ``"ridge"`` measures each column in its own standard deviations.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    coef_ : ndarray of shape (1, n_terms) or (n_classes, n_terms)
        The coefficients of the log odds of the second class, or of a higher class if they are ordered.
        Three or more classes without an order have a row each, and the rows add up to zero.
    intercept_ : ndarray of shape (1,), (n_classes,) or (n_classes - 1,)
        The intercepts. Ordered classes have one for the log odds of lying above each class but the highest.
    coef_cov_ : ndarray of shape (1, n_terms, n_terms) or (n_classes, n_terms, n_terms)
        The posterior covariance of each row of ``coef_``, computed on access.
    prior_variance_ : ndarray shaped like ``coef_``
        Each coefficient's prior variance: zero if it is pruned, infinite under ``"flat"``.
    likelihood_ : str
        The model in words.
    log_marginal_likelihood_value_ : float
        The approximate log evidence of the labels.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of str
        Their names, if X had any.

    Examples
    --------
    >>> import numpy as np
    >>> from skbayes import BayesianLinearClassifier
    >>> rng = np.random.default_rng(0)
    >>> dose = rng.uniform(0, 4, (500, 1))
    >>> cured = dose[:, 0] - 2 + rng.logistic(size=500) > 0
    >>> model = BayesianLinearClassifier().fit(dose, cured)
    >>> np.exp(model.coef_interval()).round(1).tolist()  # the odds ratio for one unit
    [[[2.1, 3.0]]]
    >>> model.predict_proba([[3]]).round(2).tolist()
    [[0.25, 0.75]]
    """

    _seen: SeenClasses
    _ranks: Array | None  # each class's place, if they are ordered

    def __init__(
        self,
        prior: str | Gaussian = "ridge",
        *,
        class_weight: Mapping[Any, float] | str | None = None,
        fit_intercept: bool = True,
        standardize: bool = True,
    ) -> None:
        self.prior = prior
        self.class_weight = class_weight
        self.fit_intercept = fit_intercept
        self.standardize = standardize

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Compute the posterior from these rows alone.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Training rows: numbers, text, categories, booleans and dates, with or without gaps.
        y : array-like of shape (n_samples,)
            The labels: text, whole numbers, booleans or categories.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        self
            The fitted estimator.
        """
        with unchanged_on_error(self):
            self._update(X, y, None, sample_weight, first=True, is_whole=True)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows to those seen so far. Up to 20,000 rows the result equals ``fit``, and then stays close.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            One or more new rows. New levels add terms at the end.
        y : array-like of shape (n_samples,)
            Their labels.
        classes : array-like of shape (n_classes,), default=None
            All labels that the stream will hold. Without it, a class is added when it first appears, which
            it must do within the first 20,000 rows.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        self
            The updated estimator.
        """
        with unchanged_on_error(self):
            self._update(X, y, classes, sample_weight, first=not hasattr(self, "_memory"), is_whole=False)
        return self

    def _update(self, X: Any, y: Any, classes: Any, sample_weight: Any, first: bool, is_whole: bool) -> None:
        self._check_parameters()
        earlier = SeenClasses() if first else self._seen
        labels, codes = read_labels(y)
        counts, scales = check_row_weights(sample_weight, None, len(codes))
        refuse_shares_as_counts(counts, earlier.totals.sum())
        if is_whole:
            check_total_weight(counts)
        seen = earlier if classes is None else earlier.promised(classes)
        seen, numbers = seen.counted(y, labels, codes, counts)
        order, self._seen, self._ranks = seen.order, seen, seen.ranks
        is_frozen = not first and self._memory.frozen
        if is_frozen and (len(order), seen.ranks is None) != (len(earlier.order), earlier.ranks is None):
            raise ValueError(
                "y has a class, or an order, that the earlier rows lacked. "
                "Pass classes to the first partial_fit."
            )
        if is_whole or len(order) > 1:
            self._set_classes(seen.labels[order], seen.totals[order], np.ones(len(order), bool))
        else:
            self.classes_ = seen.labels[order]
        if (
            len(order) > 2
            and self._ranks is None
            and isinstance(self.prior, Gaussian)
            and self.prior.mean.any()
        ):
            raise ValueError(
                "prior applies to each of the three or more classes alike, so its mean would cancel. "
                "Give it a mean of 0, or declare y an ordered category."
            )
        check_memory(24 * len(codes) * len(order), "Merge the rare classes, or fit fewer rows.")
        facts = numbers[:, None].astype(float), counts, scales, 0 * counts, np.zeros((len(codes), 1), bool)
        self._learn(X, facts, Outputs(self._start), first, is_whole)

    def _settings(self) -> Any:
        settings = super()._settings()
        return settings._replace(fit_intercept=settings.fit_intercept or self._ranks is not None)

    def _start(self, rows: Batch, memory: Memory, has_gaps: bool) -> list[Targets]:
        """Return the held labels as positions in ``classes_``, with their likelihood."""
        if len(order := self._seen.order) < 2:
            raise TooFewRows(f"The rows so far hold only one class, {self.classes_.tolist()[0]!r}.")
        positions = np.zeros(len(self._seen.labels), int)
        positions[order] = np.arange(len(order))
        shares = (totals := self._seen.totals[order] + 0.5) / totals.sum()
        likelihood: ClassLikelihood = Softmax(np.full(len(order), 1 / len(order)), n_draws=N_DRAWS)
        if self._ranks is not None:
            likelihood, center = ProportionalOdds.start(shares, self._ranks)
        else:
            logs = np.log(shares) * self.fit_intercept
            center = logs[1] - logs[0] if len(order) == 2 else logs - logs.mean()
        variance = SCORE_VARIANCE * (1 if likelihood.shape else 2)
        return [Targets(positions[rows.Y[:, 0].astype(int)], likelihood, center, variance, True)]

    @property
    def _likelihood(self) -> Any:
        return self._ready.likelihoods[0]

    def _latent(self, X: Any) -> Latent:
        rows, functions = self._check_rows(X), self._fit.functions
        mean, variance = rows.mean(functions), rows.total_dispersion(functions)
        if (size := mean.shape[1]) == 1:
            return Latent(mean[:, 0], variance[:, 0])
        # Independent scores with these variances have the given ones once their mean is taken out.
        variance = (variance - variance.sum(axis=1, keepdims=True) / (size * (size - 1))) / (1 - 2 / size)
        return Latent(mean, variance.clip(0))

    def _per_function(self, values: Array) -> Array:
        return np.moveaxis(values, -1, 0).copy()

    @property
    def intercept_(self) -> Array:
        """The intercepts."""
        return self._ready.functions.intercept - getattr(self._likelihood, "cuts", 0)

    @property
    def likelihood_(self) -> str:
        """The model in words."""
        return self._likelihood.describe()

    @property
    def log_marginal_likelihood_value_(self) -> float:
        """The approximate log evidence of the labels."""
        return float(self._ready.solution.log_evidence.sum())

    @property
    def _shows_intercept(self) -> bool:
        return self._ranks is None and super()._shows_intercept

    def _tables(self, coverage: float, feature_names: Any = None) -> Tables:
        """Without an order, each of many classes is compared with the first, which makes odds ratios."""
        size, encoder = len(self._ready.solution.noise), self._named_encoder(feature_names)
        if size == 1:
            return Tables(Coefficients(self._fit), encoder, coverage, {}, "odds ratio")
        differences = Coefficients(self._fit, np.eye(size)[:, 1:] - np.eye(size)[:, :1])
        return Tables(differences, encoder, coverage, {"class": self.classes_.tolist()[1:]}, "odds ratio")

    def _facts(self) -> tuple[str, list[str]]:
        names = self.classes_.tolist()
        size = f"{self._memory.count:.10g} rows, log evidence {self.log_marginal_likelihood_value_:.1f}."
        if self._ranks is None:
            subject = repr(names[1]) if len(names) == 2 else "each class"
            odds = f"The odds are those of {subject} against {names[0]!r}."
            return "Bayesian logistic regression", [size, odds]
        ordered = [names[position] for position in np.argsort(self._ranks)]
        cuts = ", ".join(
            f"{name!r} {value:.4g}" for name, value in zip(ordered, self.intercept_, strict=False)
        )
        odds = f"The odds are those of a higher class, up to {ordered[-1]!r}."
        odds += f" The intercepts for lying above each class: {cuts}."
        return "Bayesian ordinal logistic regression", [size, odds]
