"""What the linear regressor and classifier share: reading rows, learning from them, and the coefficients."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_scalar
from sklearn.utils.validation import check_is_fitted

from skbayes._gaussian.distribution import Gaussian
from skbayes._linear.coefficients import Coefficients
from skbayes._linear.fit import Fit, Outputs
from skbayes._linear.memory import Batch, Memory
from skbayes._linear.priors.choose import check_prior
from skbayes._linear.problem import TooFewRows
from skbayes._linear.solution import Settings
from skbayes._linear.summary import Tables
from skbayes._linear.terms import plain_encoder, read_rows, shown_terms
from skbayes._linear.unknowns import Rows, complete_rows
from skbayes._linear.update import update
from skbayes._utils.memory import check_memory
from skbayes._utils.reports import Report, Table
from skbayes._utils.tables.encoder import ColumnEncoder
from skbayes._utils.typing import Array
from skbayes._utils.validation import check_coverage


class BaseLinearModel(BaseEstimator, ABC):
    """A subclass reads the targets, and says how they are observed and how its functions are named."""

    prior: str | Gaussian
    fit_intercept: bool
    standardize: bool
    _memory: Memory
    _fit: Fit
    _encoder: ColumnEncoder | None = None  # None while X has been nothing but numbers without gaps
    _shortfall = ""  # why the rows so far define no posterior

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    @abstractmethod
    def _per_function(self, values: Array) -> Any:
        """Move the functions from the last axis to where scikit-learn has them."""

    @abstractmethod
    def _tables(self, coverage: float, feature_names: Any = None) -> Tables:
        """Return what lays out the coefficients."""

    @abstractmethod
    def _facts(self) -> tuple[str, list[str]]:
        """Return the title of the summary, and its first sentences."""

    def _check_parameters(self, n_terms: int | None = None) -> None:
        check_scalar(self.fit_intercept, "fit_intercept", (bool, np.bool_))
        check_scalar(self.standardize, "standardize", (bool, np.bool_))
        check_prior(self.prior, n_terms)

    def _settings(self) -> Settings:
        return Settings(self.prior, self.fit_intercept, self.standardize or self.prior != "ridge")

    def _learn(self, X: Any, facts: Sequence[Array], outputs: Outputs, first: bool, is_whole: bool) -> None:
        """Add rows, whose ``facts`` are the other fields of a ``Batch``.

        Unless they are the whole table, rows that are too few for a posterior are kept for later.
        """
        earlier = None if first else self._encoder
        encoder, values, _ = read_rows(self, X, earlier, first=first, learn=True)
        if values.shape[0] != len(facts[0]):
            raise ValueError(
                f"X and y have inconsistent numbers of samples: {values.shape[0]} and {len(facts[0])}."
            )
        memory = Memory(facts[0].shape[1]) if first else self._memory
        is_restated = encoder is not None and earlier is not None and not encoder.reads_like(earlier)
        memory = (memory.restated(earlier, encoder) if is_restated else memory).holding(Batch(values, *facts))  # type: ignore[arg-type]
        if encoder is not None and memory.held is not None and is_restated and not memory.is_fixed:
            encoder = encoder.laid_out(memory.held.values)
        if isinstance(self.prior, Gaussian):
            self._check_parameters(values.shape[1] if encoder is None else len(shown_terms(encoder)))
        self._encoder = encoder
        self._memory, fit = update(self._settings(), encoder, memory, outputs, may_borrow=is_whole)
        if isinstance(fit, Fit):
            self._fit, self._shortfall = fit, ""
        elif is_whole:
            raise fit
        else:
            self._set_aside(fit)

    def _set_aside(self, shortfall: TooFewRows) -> None:
        """A column that starts to vary can make enough rows too few."""
        self._shortfall = str(shortfall)
        self.__dict__.pop("_fit", None)

    @property
    def _ready(self) -> Fit:
        check_is_fitted(self)
        if self._shortfall:
            raise NotFittedError(self._shortfall)
        return self._fit

    def _check_rows(self, X: Any) -> Rows:
        fit = self._ready
        encoder, X, is_design = read_rows(self, X, self._encoder)
        return (
            Rows(X, values=X)
            if encoder is None or is_design
            else complete_rows(encoder, X, fit, self._memory)
        )

    def _named_encoder(self, feature_names: Any) -> ColumnEncoder:
        """Return the encoder, with other names for the user's columns if they are given."""
        encoder = self._encoder or plain_encoder(self)
        if feature_names is not None and len(feature_names) != self.n_features_in_:
            raise ValueError(
                f"feature_names has {len(feature_names)} names for {self.n_features_in_} columns."
            )
        return encoder if feature_names is None else encoder.renamed(feature_names)

    @property
    def coef_(self) -> Array:
        """The posterior mean of the coefficients."""
        fit = self._ready
        shown, caller = fit.terms.shown, sys._getframe(1).f_globals.get("__name__", "")
        # scikit-learn's selectors take the terms for the columns without a check, and offer no other hook.
        if len(shown) != self.n_features_in_ and caller.startswith("sklearn.feature_selection"):
            raise ValueError(
                f"coef_ has {len(shown):,} terms for the {self.n_features_in_} columns of X, since each "
                "level of a category has one, so a selector cannot rank the columns by it. Put a "
                "TableEncoder before the selector, or let prior='ard' prune whole columns."
            )
        return self._per_function(fit.functions.coef[shown])

    @property
    def prior_variance_(self) -> Array:
        """Each coefficient's prior variance."""
        return self._per_function(self._ready.solution.prior_variance[self._fit.terms.shown])

    @property
    def coef_cov_(self) -> Array:
        """The posterior covariance of the coefficients."""
        shown = self._ready.terms.shown
        check_memory(
            len(shown) * self._fit.solution.prior_variance.size, "Use coef_interval in place of coef_cov_."
        )
        covariance = Coefficients(self._fit).covariance()
        is_all = np.array_equal(shown, np.arange(len(covariance)))
        return self._per_function(covariance if is_all else covariance[np.ix_(shown, shown)])

    def coef_interval(self, coverage: float = 0.95) -> Array:
        """Return a central credible interval for each coefficient.

        Under ``"flat"`` it is infinite for a coefficient that collinear columns leave undetermined. For one
        that ``"ard"`` has pruned to 0, it shows how large the data would still let it be.

        Parameters
        ----------
        coverage : float, default=0.95
            The probability that the interval holds.

        Returns
        -------
        ndarray shaped like ``coef_``, with a last axis of 2
            Lower and upper ends.
        """
        ends = Coefficients(self._ready).terms.take(self._fit.terms.shown).interval(coverage)
        return self._per_function(ends.swapaxes(0, 1))

    def contrasts(self, column: Any, reference: Any = None, coverage: float = 0.95) -> Table:
        """Compare each level of a category with a reference level, other things being equal.

        Parameters
        ----------
        column : str or int
            The name or the position of a column of levels, or of booleans.
        reference : label, default=None
            The level to compare with. By default the first, as they are sorted or declared as ordered.
        coverage : float, default=0.95
            The probability that each interval holds.

        Returns
        -------
        table
            A row for each other level. Index it by ``"level"``, ``"mean"``, ``"lower"``, ``"upper"`` or
            ``"P(>0)"`` for a column, or call ``to_frame()``. Where the model has odds or rates, it also has
            their ratios, as in :meth:`summary`.

        Examples
        --------
        >>> from skbayes import BayesianLinearRegressor
        >>> X, y = {"arm": ["placebo", "drug"] * 4}, [5, 8, 6, 9, 4, 7, 5, 8]
        >>> BayesianLinearRegressor("flat").fit(X, y).contrasts("arm", "placebo")
        arm, against placebo
        level  mean  lower  upper   P(>0)
        drug      3  1.587  4.413  0.999
        """
        tables = self._tables(coverage)
        index = tables.encoder.index(column)
        levels, reference, estimates = tables.contrasts(index, reference)
        title = f"{tables.encoder.columns[index].name}, against {reference}"
        return Table(" ".join(title.split()), tables.columns({"level": levels}, estimates))

    def summary(self, coverage: float = 0.95, feature_names: Any = None) -> Report:
        """Tabulate the coefficients, for a terminal or a notebook.

        Further tables compare the levels of small categories with the first, give the spread between each
        category's levels, and say how rows with gaps differ.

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
            Prints as tables. Index it by ``"term"``, ``"mean"``, ``"std"``, ``"lower"``, ``"upper"`` or
            ``"P(>0)"`` for a column of the first, with the intercept first and the outputs or classes one
            after another. ``to_frame()`` gives that table as a pandas DataFrame. A level's coefficient is its
            distance from the mean of its category's levels. A classifier adds ``"odds ratio"``, counts
            ``"rate ratio"`` and a log-normal target ``"ratio"``, each with ``"ratio lower"`` and
            ``"ratio upper"``.
        """
        check_coverage(coverage)
        tables, (title, facts) = self._tables(coverage, feature_names), self._facts()
        prior = self._fit.settings.prior
        facts[0] += f" Intervals hold {100 * coverage:g}%."
        if tables.coefficients.centred:
            facts.append("A level's term is its distance from the mean level. to_frame() lists every term.")
        if prior == "flat" and self._fit.terms.grouped:
            names = [tables.encoder.columns[j].name for j in self._fit.terms.grouped]
            facts.append(f"The levels of {names} are too many to leave free, and are pooled.")
        parts = [tables.terms(self._shows_intercept), *tables.references(), *tables.spreads(), *tables.gaps()]
        readings = self._encoder.readings() if self._encoder else []
        return Report(
            f"{title}, {prior if isinstance(prior, str) else 'Gaussian'} prior", [*facts, *parts, *readings]
        )

    @property
    def _shows_intercept(self) -> bool:
        return self._fit.settings.fit_intercept
