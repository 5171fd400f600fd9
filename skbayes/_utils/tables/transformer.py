"""The package's reader of tables, as a step for any pipeline."""

from __future__ import annotations

from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_scalar
from sklearn.utils.validation import check_is_fitted

from skbayes._utils.reports import Report
from skbayes._utils.rollback import unchanged_on_error
from skbayes._utils.stored import Stored
from skbayes._utils.tables.calendar import shown_cycles
from skbayes._utils.tables.derived import CalendarColumns, LevelMeans, Topics, as_targets
from skbayes._utils.tables.encoder import read_table
from skbayes._utils.tables.schema import UNSEEN_GAP
from skbayes._utils.typing import Array


class TableEncoder(Stored, TransformerMixin, BaseEstimator):
    """Turn a raw table into finite numbers, as the package's own estimators read it.

    Numbers keep their units, and dates and durations become seconds, also where they were saved as text. A
    gap among them gets the column's mean and, if ``fit`` saw gaps there, a further column that marks it.
    Sentences become topics. Identifiers, row numbers and empty columns are dropped.
    :ref:`raw-tables` has the rules.

    Parameters
    ----------
    one_hot : bool or int, default=True
        Give each level of a category a column of 0 and 1; an unseen level is all zeros. If False, a category
        is one column with the position of its level, or -1 for an unseen one. A number suits trees
        best: a category of up to so many levels gets a column for each, and a larger one gets the position
        of its level, the level's count, and the mean of ``y`` there.
    calendar : bool, default=False
        Add each date's hour, weekday and time of year, as far as the dates of ``fit`` go through them. With
        ``one_hot=True`` these have a column for each hour, day and twelfth of the year; else one number each.
    n_topics : int, default=30
        Read a column of sentences, most of which differ, as so many directions of its words' TF-IDF. With 0,
        it is a category or an identifier as any other text is.

    Attributes
    ----------
    n_features_in_ : int
        The number of columns that ``fit`` saw.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they all are text.

    Examples
    --------
    >>> from skbayes import TableEncoder
    >>> rows = [
    ...     {"price": "$1,200.50", "city": "Oslo"},
    ...     {"price": "$799.50", "city": "Rome"},
    ...     {"price": "?", "city": "Oslo"},
    ... ]
    >>> encoder = TableEncoder().fit(rows)
    >>> encoder.get_feature_names_out().tolist()
    ['price', 'city=Oslo', 'city=Rome', 'price is missing']
    >>> encoder.transform({"price": "TBC", "city": "rome"}).tolist()
    [[1000.0, 0.0, 1.0, 1.0]]
    """

    def __init__(self, one_hot: bool | int = True, *, calendar: bool = False, n_topics: int = 30) -> None:
        self.one_hot = one_hot
        self.calendar = calendar
        self.n_topics = n_topics

    def fit(self, X: Any, y: Any = None) -> Self:
        """Settle how each column is read.

        Parameters
        ----------
        X : frame, array-like or list of dicts, of shape (n_samples, n_features)
            The raw table.
        y : array-like of shape (n_samples,), default=None
            The targets, which are used only if ``one_hot`` is a number.

        Returns
        -------
        self
            The fitted transformer.
        """
        self._fit(X, y)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Settle how each column is read, and return the table as numbers.

        Parameters
        ----------
        X : frame, array-like or list of dicts, of shape (n_samples, n_features)
            The raw table.
        y : array-like of shape (n_samples,), default=None
            The targets, which are used only if ``one_hot`` is a number. A row's means then come from other
            rows, so they differ from those of ``transform``.

        Returns
        -------
        ndarray of shape (n_samples, n_features_out)
            The columns, in the order of ``get_feature_names_out``.
        """
        return self._encode(*self._fit(X, y))

    def _encode(self, values: Array, targets: Array | None = None) -> Array:
        """Return the output. ``targets`` are given with the rows of ``fit``."""
        array = np.maximum(self._encoder.encode(values), np.where(self._encoder.is_code, UNSEEN_GAP, -np.inf))
        derived = [
            each.encode_training(values, targets)
            if targets is not None and isinstance(each, LevelMeans)
            else each.encode(values)
            for each in self._derived
        ]
        return np.hstack([array, *derived]) if derived else array

    def _fit(self, X: Any, y: Any) -> tuple[Array, Array]:
        if has_limit := not isinstance(self.one_hot, bool | np.bool_):
            check_scalar(self.one_hot, "one_hot", (bool, Integral), min_val=2)
        check_scalar(self.calendar, "calendar", (bool, np.bool_))
        check_scalar(self.n_topics, "n_topics", Integral, min_val=0)
        with unchanged_on_error(self):
            encoder, values = read_table(self, X, one_hot=bool(self.one_hot), words=self.n_topics > 0)
            self._derived: list[CalendarColumns | Topics | LevelMeans] = []
            targets, is_marked = (
                as_targets(y if has_limit else None, len(values)),
                bool(self.one_hot) and not has_limit,
            )
            columns, word_sources = list(encoder.closed().columns), encoder.sources[encoder.is_word]
            for j, column in enumerate(columns):
                if column.kind == "date" and self.calendar:
                    self._derived += [CalendarColumns(j, c, is_marked) for c in shown_cycles(values[:, j])]
                elif column.n_words and not 0 < len(column.levels) <= len(values) / 2:
                    places = len(columns) + np.flatnonzero(word_sources == j)
                    self._derived.append(Topics.of(j, places, values, self.n_topics))
                    columns[j] = column._replace(levels=())
            large = [j for j, column in enumerate(columns) if has_limit and len(column.levels) > self.one_hot]
            self._derived += [LevelMeans.of(j, len(columns[j].levels), values[:, j], targets) for j in large]
            dropped = {*large, *(j for j, column in enumerate(columns) if column.is_ignored)}
            slots = tuple(s for s in encoder.slots if s.role != "word" and s.source not in dropped)
            self._encoder = replace(encoder, columns=tuple(columns), slots=slots)
        return values, targets

    def transform(self, X: Any) -> Array:
        """Return new rows as numbers.

        Parameters
        ----------
        X : frame, array-like, list of dicts or one dict, of shape (n_samples, n_features)
            Rows with the columns that ``fit`` saw.

        Returns
        -------
        ndarray of shape (n_samples, n_features_out)
            The columns, in the order of ``get_feature_names_out``.
        """
        check_is_fitted(self)
        if self._derived:
            return self._encode(self._encoder.read(X, self))
        array = self._encoder.transform(X, self)
        # The array may be X itself, which a later step must not be able to change.
        return np.maximum(array, np.where(self._encoder.is_code, UNSEEN_GAP, -np.inf))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the names of the output's columns, such as "age", "city=Paris" and "age is missing".

        Parameters
        ----------
        input_features : array-like of str, default=None
            The names of the columns of X; by default those that ``fit`` saw.

        Returns
        -------
        ndarray of shape (n_features_out,)
            The names.
        """
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        derived = (f"{names[each.source]}{suffix}" for each in self._derived for suffix in each.suffixes)
        return np.array([*self._encoder.renamed(names).names, *derived], dtype=object)

    def summary(self) -> Report:
        """Say how each column is read.

        Returns
        -------
        Report
            It prints as text, or as HTML in a notebook. Index it by ``"column"`` or ``"read as"``, or call
            ``to_frame()``.
        """
        check_is_fitted(self)
        return Report(type(self).__name__, self._encoder.readings(every_column=True))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
