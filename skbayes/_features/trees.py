"""Features from the leaves of boosted and randomised trees."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils.validation import check_is_fitted

from skbayes._learners.targets import MAX_CLASSES, N_FOLDS, Responses
from skbayes._learners.trial import Trial
from skbayes._utils.extremes import check_magnitude
from skbayes._utils.rollback import unchanged_on_error
from skbayes._utils.stored import Stored
from skbayes._utils.tables.encoder import fit_encoder
from skbayes._utils.tables.labels import holds_labels, read_labels
from skbayes._utils.typing import Array
from skbayes._utils.validation import check_row_weights, check_total_weight, read_targets

KINDS = {"both": ("boosted", "forest"), "boosted": ("boosted",), "randomized": ("forest",)}


class TreeFeatures(Stored, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """The leaves of scikit-learn's boosted and extremely randomised trees, as features of a Bayesian model.

    A feature is the sum of the leaves that a row reaches in one ensemble. There is one for each ensemble and
    each output; with three or more classes, for each class. The trees take a raw table, and see categories of
    many levels, dates and sentences through pooled effects. See :doc:`/big_tables`.

    ``fit_transform`` gives each row the leaves of trees that grew without it. A model on these features
    therefore meets the errors that new rows will have, so its intervals and its leave-one-out figures are
    honest. ``fit(X, y).transform(X)`` uses all trees, and is not for training a model. The same data always
    give the same trees.

    Parameters
    ----------
    kind : {"both", "boosted", "randomized"}, default="both"
        The ensembles to grow.

    Attributes
    ----------
    n_features_in_ : int
        The number of columns that ``fit`` saw.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they all are text.

    Examples
    --------
    >>> import numpy as np
    >>> from skbayes import FeatureGPRegressor
    >>> from skbayes.features import TreeFeatures
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(size=(400, 2))
    >>> y = 10 * (X > 0.5).all(axis=1) + rng.normal(size=400)
    >>> model = FeatureGPRegressor(features=TreeFeatures()).fit(X, y)
    >>> model.predict([[0.8, 0.8], [0.8, 0.2]]).round(-1).astype(int).tolist()
    [10, 0]
    """

    def __init__(self, kind: str = "both") -> None:
        self.kind = kind

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The raw table.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Numbers, or one column of text or categories, which are read as classes.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        self
            The fitted transformer.
        """
        self.fit_transform(X, y, sample_weight)
        return self

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Grow the trees, and return each row's features from those that have not seen it or a copy of it.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The raw table.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Numbers, or one column of text or categories, which are read as classes.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        ndarray of shape (n_samples, n_features_out)
            The features.
        """
        if not isinstance(self.kind, str) or self.kind not in KINDS:
            raise ValueError(f"kind must be one of {list(KINDS)}; got {self.kind!r}.")
        if y is None:
            raise ValueError("TreeFeatures requires y to be passed, but the target y is None.")
        with unchanged_on_error(self):
            encoder, X = fit_encoder(self, X, one_hot=False, sample_weight=sample_weight, words=True)
            check_consistent_length(X, y)
            check_magnitude(X, "X")
            counts = check_row_weights(sample_weight, None, len(X))[0]
            check_total_weight(counts)
            distinct, groups = np.unique(X[counts > 0], axis=0, return_inverse=True)
            if len(distinct) < N_FOLDS:
                raise ValueError(
                    f"TreeFeatures needs {N_FOLDS} distinct rows of X; got {len(distinct)} sample(s)."
                )
            trials = (Trial.start(distinct, encoder, each) for each in _responses(y, counts, groups.ravel()))
            fits = [trial.finish([getattr(trial, kind) for kind in KINDS[self.kind]]) for trial in trials]
            self._encoder, self._learners = encoder.closed(), [learners for learners, _ in fits]
            left_out = _side_by_side([scores for _, scores in fits])
            features, self._n_features_out = np.empty((len(X), left_out.shape[1])), left_out.shape[1]
            features[counts > 0] = left_out[groups.ravel()]
            if not counts.all():
                features[counts == 0] = self._features(X[counts == 0])
        return features

    def transform(self, X: Any) -> Array:
        """Return the features of new rows, averaged over all folds' trees.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows with the columns that ``fit`` saw.

        Returns
        -------
        ndarray of shape (n_samples, n_features_out)
            The features.
        """
        check_is_fitted(self)
        return self._features(self._encoder.transform(X, self))

    def _features(self, X: Array) -> Array:
        return _side_by_side([learners.scores(X) for learners in self._learners])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.required = True
        return tags


def _side_by_side(scores: list[Array]) -> Array:
    """Return the trees' scores of each output as columns. Those of the pooled effects come first, and go."""
    return np.hstack([each[..., 1:].reshape(len(each), -1) for each in scores])


def _responses(y: Any, counts: Array, groups: Array) -> list[Responses]:
    """Return the labels, or each output, of the distinct rows. ``groups`` places the counted rows."""
    kept = counts > 0
    if holds_labels(y):
        classes, labels = np.unique(read_labels(y)[1][kept], return_inverse=True)
        if not 2 <= len(classes) <= MAX_CLASSES:
            raise ValueError(f"y has {len(classes):,} class(es), and TreeFeatures takes 2 to {MAX_CLASSES}.")
        totals = np.zeros((groups.max() + 1, len(classes)))
        np.add.at(totals, (groups, labels), counts[kept])
        return [Responses.of_counts(totals)]
    Y, totals = read_targets(y).reshape(len(counts), -1)[kept], np.bincount(groups, counts[kept])
    check_magnitude(Y, "y")
    return [
        Responses.of_amounts(np.bincount(groups, counts[kept] * each) / totals, totals)[0] for each in Y.T
    ]
