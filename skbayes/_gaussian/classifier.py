"""The public methods that the linear and the Gaussian process classifiers share."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import check_consistent_length

from skbayes._gaussian.likelihoods.base import Latent
from skbayes._gaussian.likelihoods.classes import ClassLikelihood
from skbayes._utils.stored import Stored
from skbayes._utils.tables.frames import objects
from skbayes._utils.tables.labels import as_known, class_factors, holds_labels, label_vector
from skbayes._utils.typing import Array
from skbayes._utils.validation import check_coverage

MAX_CLASSES = 1000  # more are refused, since each costs as much as a regression


class ProbabilisticClassifier(Stored, ClassifierMixin, ABC):
    """A classifier whose probabilities come from a Gaussian belief about latent scores."""

    class_weight: Any

    @property
    def _max_classes(self) -> int:
        return MAX_CLASSES

    @abstractmethod
    def _latent(self, X: Any) -> Latent:
        """Return the belief about the scores at the user's rows."""

    @property
    @abstractmethod
    def _likelihood(self) -> ClassLikelihood:
        """The fitted likelihood."""

    def _set_classes(self, classes: Array, totals: Array, is_kept: Array) -> None:
        """Keep some of the classes, whose rows number ``totals``, and weigh them."""
        self.classes_ = classes[is_kept]
        if len(self.classes_) < 2:
            raise ValueError(
                f"y holds only one class, {self.classes_.tolist()[0]!r}; a classifier needs two."
            )
        if len(self.classes_) > self._max_classes:
            raise ValueError(
                f"y has {len(self.classes_):,} classes, and the limit is {self._max_classes:,}. "
                "Merge the rare ones, or use a regressor if they are amounts."
            )
        factors = class_factors(self.class_weight, classes.tolist(), totals)[is_kept]
        self._log_class_weights = np.log(factors.clip(np.finfo(float).tiny))

    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithm of :meth:`predict_proba`, which stays finite where that rounds to 0.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows to classify.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The log probabilities, in the order of ``classes_``.
        """
        return self._log_probabilities(X)

    def _log_probabilities(self, X: Any) -> Array:
        latent = self._latent(X)
        return self._likelihood.log_probabilities(latent, self._log_class_weights)

    def predict_proba(self, X: Any) -> Array:
        """Return the probability of each class, averaged over what the model does not know.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows to classify.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of ``classes_``.
        """
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> Array:
        """Return the likeliest class of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows to classify.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from ``classes_``.
        """
        likeliest = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of the rows whose label is predicted.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows to classify.
        y : array-like of shape (n_samples,)
            Their true labels.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        float
            The accuracy.
        """
        labels, predicted = label_vector(y), self.predict(X)
        check_consistent_length(labels, predicted, sample_weight)
        if holds_labels(labels) != holds_labels(predicted):
            raise ValueError(
                f"y holds labels such as {labels.tolist()[0]!r}, but the classes are "
                f"{self.classes_.tolist()[:20]}."
            )
        if labels.dtype.kind in "OU":
            labels = objects(as_known(labels.tolist(), self.classes_.tolist()))
        # scikit-learn's metrics refuse some labels that fit takes, such as the intervals of pandas.cut.
        return float(np.average(labels == predicted, weights=sample_weight))

    def predict_proba_interval(self, X: Any, coverage: float = 0.95) -> Array:
        """Return an interval for each probability, which says how sure the model is of it.

        A probability of 0.5 with a narrow interval means that the classes overlap. With a wide one, it means
        that the model has seen too few rows like this.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows to classify.
        coverage : float, default=0.95
            The chance that an interval holds the true probability. The interval is the central one,
            stretched where need be to hold :meth:`predict_proba`.

        Returns
        -------
        ndarray of shape (n_samples, n_classes, 2)
            The lower and the upper ends, in the order of ``classes_``.
        """
        upper_level = check_coverage(coverage)
        chances, ends = self._probability_quantiles(X, np.array([1 - upper_level, upper_level]))
        return np.dstack([np.minimum(ends[..., 0], chances), np.maximum(ends[..., 1], chances)])

    def _probability_quantiles(self, X: Any, levels: Array) -> tuple[Array, Array]:
        """Return the probabilities, and their quantiles on a last axis."""
        latent, likelihood = self._latent(X), self._likelihood
        ends = likelihood.probability_quantiles(latent, levels, self._log_class_weights)
        return np.exp(likelihood.log_probabilities(latent, self._log_class_weights)), ends
