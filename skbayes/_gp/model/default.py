"""The default kernel: a Matérn kernel on the views of a table's columns, and its dates' seasons."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag
from sklearn.gaussian_process import kernels as sk

from skbayes._gp.data import Data
from skbayes._gp.kernels.base import Kernel, sum_of
from skbayes._gp.kernels.calendar import Calendar, CalendarSeason
from skbayes._gp.kernels.embedding import PLAIN, Embedding, column_spreads, embed
from skbayes._gp.kernels.screening import influential_columns
from skbayes._gp.kernels.stationary import SMOOTHNESS, Matern
from skbayes._gp.kernels.table import EmbeddedMatern, TableMatern
from skbayes._gp.kernels.translate import bounds_around
from skbayes._gp.model.component import Component, Targets, bounds_of
from skbayes._gp.settings import Settings
from skbayes._gp.solvers.choose import MAX_EXACT_ROWS, takes_views
from skbayes._utils.scaling import center_and_spread
from skbayes._utils.tables.calendar import shown_cycles
from skbayes._utils.tables.encoder import ColumnEncoder
from skbayes._utils.typing import Array

# The standard deviations of the normal priors on the log hyperparameters.
LOG_AMPLITUDE_PRIOR_STD = 2.0
LOG_SHARED_LENGTH_PRIOR_STD = 1.0  # of a factor that all length scales share
LOG_COLUMN_LENGTH_PRIOR_STD = 0.8  # of each column's own factor
LOG_BULK_LENGTH_PRIOR_STD = 3.0  # of the length scale that most columns of a wide table share
LOG_MINOR_PRIOR_STD, MINOR_SHARE = 4.0, 0.01  # Any further term has typically this share of the variance.
DETAIL_LENGTH = 0.5  # the typical length scales of a second Matérn kernel, relative to those of the first
START_SMOOTHNESS = 2.5  # the nu from which the search starts
MAX_SIGNAL_TO_NOISE = 1e12  # Beyond this, the noise is lost in the rounding.
# A typical draw from the posterior of p hyperparameters lies p / 2 below the peak, so with many of them the
# last steps of the search only fit the noise. A step must promise so much log evidence for each.
LEAST_GAIN_PER_LENGTH = 0.1
MIN_TIES = 0.1  # A table gets ramps if, in some column, this share of the rows repeats a value.
LONG_TAIL = 1.2  # Where views are dear, a column needs a standard deviation of so many spreads to get one.
# A table is wide if it has fewer than so many rows for each column. Up to the first count of columns it never
# is, and beyond the second always.
ROWS_PER_LENGTH, MANY_COLUMNS, TOO_MANY_COLUMNS = 2, 40, 1000


class DefaultComponent(Component):
    """Under the typical kernel, two rows are on average about 1.4 length scales apart.

    In a wide table, only the columns that clearly matter get length scales of their own; the rest share one.
    """

    @classmethod
    def build(cls, settings: Settings, data: Data, targets: Targets) -> DefaultComponent:
        """Return the kernel that suits these columns."""
        encoder = settings.encoder or ColumnEncoder.for_numbers(data.X.shape[1])
        n_rows, n_columns, has_words = len(data), np.count_nonzero(~encoder.is_word), encoder.is_word.any()
        X, is_code = data.X[:, :n_columns], encoder.is_code[:n_columns]
        spreads = np.where(is_code, 0.5, column_spreads(X))  # Levels are 1 apart, like an indicator's values.
        varies = np.where(is_code, np.ptp(X, axis=0) > 0, spreads > 0)
        is_wide = varies.sum() > np.clip(n_rows // ROWS_PER_LENGTH, MANY_COLUMNS, TOO_MANY_COLUMNS)
        is_own = is_code | influential_columns(X, data.y) if is_wide else np.ones(n_columns, bool)
        has_views = is_own & takes_views(settings, data)
        # Views triple the time of an approximate fit, unless most coordinates are levels in any case.
        are_cheap = n_rows <= MAX_EXACT_ROWS or X[:, is_code].max(axis=0).sum() > np.sum(~is_code)
        has_views &= are_cheap or _long_tails(X, spreads)
        embedding = embed(X, spreads, is_code, has_views, are_cheap and _has_ties(X[:, varies]))

        # Columns that share a length scale count as one. A constant column gets a huge length scale, so that
        # a new value in it changes no prediction.
        n_shared = int(np.count_nonzero(varies & ~is_own))
        n_parts = max(np.count_nonzero(varies & is_own) + (n_shared > 0), 1)
        lengths = spreads * np.sqrt(n_parts * np.where(is_own, 1, max(n_shared, 1)))
        lengths = np.where(spreads > 0, lengths, 1e12 * (1 + abs(X[0])))
        is_plain = len(embedding.columns) == n_columns and is_own.all() and not (is_code.any() or has_words)
        matern = (
            Matern(lengths, START_SMOOTHNESS) if is_plain else _embedded_matern(embedding, lengths, is_own)
        )
        dates = np.flatnonzero(encoder.is_date & takes_views(settings, data) & settings.optimize).tolist()
        seasons = [CalendarSeason(j, cycle.name) for j in dates for cycle in shown_cycles(X[:, j])]
        kernel = _with_amplitudes([matern, *seasons], targets)

        columns, kinds = (each[is_own[embedding.columns]] for each in (embedding.columns, embedding.kinds))
        is_free, has_shared = varies[columns], not is_own.all()
        covariance = _hyperprior_covariance(columns[is_free], kinds[is_free])
        covariance = block_diag(
            covariance,
            *[LOG_BULK_LENGTH_PRIOR_STD**2] * has_shared,
            *[LOG_MINOR_PRIOR_STD**2] * len(seasons),
        )
        is_learned = np.array([True, *is_free, *[True] * (has_shared + len(seasons))])
        precision = np.zeros((len(is_learned), len(is_learned)))
        precision[np.ix_(is_learned, is_learned)] = np.linalg.inv(covariance)
        roles = np.where(
            settings.optimize,
            ["amplitude"] + ["length"] * len(matern.theta) + ["amplitude"] * len(seasons),
            "fixed",
        )
        return cls(
            typical=kernel,
            roles=roles,
            bounds=bounds_of(kernel.theta, np.where(is_learned, roles, "fixed")),
            precision=precision,
            max_signal_to_noise=MAX_SIGNAL_TO_NOISE,
            smoothness=SMOOTHNESS if settings.optimize else (),
            has_length_per_column=settings.optimize and int(n_columns) > 1 and not (has_shared or has_words),
            least_gain=0.0 if is_plain else LEAST_GAIN_PER_LENGTH * is_learned.sum(),
        )

    def with_detail(self, targets: Targets) -> DefaultComponent:
        """Return the sum with a second Matérn kernel, which has shorter length scales of its own."""
        terms = [term for _, term in self.typical.terms()]
        first = terms[0]
        assert isinstance(first, EmbeddedMatern)
        detail = replace(first, length_scale=DETAIL_LENGTH * first.length_scale)
        lengths = slice(1, 1 + len(detail.theta))
        bounds = np.vstack([self.bounds, self.bounds[:1], self.bounds[lengths] + np.log(DETAIL_LENGTH)])
        return replace(
            self,
            typical=_with_amplitudes([*terms, detail], targets),
            roles=np.append(self.roles, self.roles[: lengths.stop]),
            bounds=bounds,
            precision=block_diag(self.precision, LOG_MINOR_PRIOR_STD**-2, self.precision[lengths, lengths]),
        )

    def for_targets(self, data: Data, targets: Targets) -> Component:
        kernel = _with_amplitudes([term for _, term in self.typical.terms()], targets)
        is_length = (self.roles == "length")[:, None]
        return replace(
            self, typical=kernel, bounds=np.where(is_length, self.bounds, bounds_of(kernel.theta, self.roles))
        )

    def to_sklearn(self, fitted: Kernel) -> Any:
        first, *seasons = (
            sk.ConstantKernel(v, bounds_around(v)) * _in_sklearn(term) for v, term in fitted.terms()
        )
        return sum(seasons, first)


def _with_amplitudes(terms: list[Kernel], targets: Targets) -> Kernel:
    """Return the typical sum of the Matérn kernel and any further terms."""
    return sum_of([(targets.mean_square * (MINOR_SHARE if i else 1), term) for i, term in enumerate(terms)])


def _in_sklearn(term: Kernel) -> Any:
    if isinstance(term, CalendarSeason):
        return Calendar(term.column, term.cycle)
    if isinstance(term, Matern):
        return sk.Matern(term.length_scale, bounds_around(term.length_scale), term.nu)
    assert isinstance(term, EmbeddedMatern)
    lengths = term.metric(len(term.embedding.n_levels)) ** -0.5
    if term.embedding.n_levels.any() or (term.embedding.kinds != PLAIN).any():
        return TableMatern(lengths, bounds_around(lengths), term.nu, term)
    return sk.Matern(lengths, bounds_around(lengths), term.nu)


def _has_ties(X: Array) -> bool:
    """Return whether some column often repeats a value, as recorded data do, whose effects have kinks.

    Inputs that never repeat are mostly samples of a smooth function, which ramps would blur.
    """
    return any(len(np.unique(column)) < (1 - MIN_TIES) * len(X) for column in X.T)


def _long_tails(X: Array, spreads: Array) -> Array:
    """Mark the columns whose far values raise the standard deviation well above the spread."""
    # A column that mostly holds one value has a tiny spread, and is more like an indicator.
    is_graded = np.mean(np.median(X, axis=0) == X, axis=0) < 0.5
    return is_graded & (center_and_spread(X)[1] > LONG_TAIL * spreads)


def _embedded_matern(embedding: Embedding, lengths: Array, is_own: Array) -> EmbeddedMatern:
    """Return the kernel with a length scale for each view of an own column, then a factor on all the rest."""
    lengths, is_own = lengths[embedding.columns], is_own[embedding.columns]
    groups = np.where(is_own, np.cumsum(is_own) - 1, is_own.sum())
    length_scale = np.append(lengths[is_own], [1.0] * (not is_own.all()))
    return EmbeddedMatern(length_scale, START_SMOOTHNESS, embedding, groups, np.where(is_own, 1, lengths))


def _hyperprior_covariance(columns: Array, kinds: Array) -> Array:
    """Return the prior covariance of the log amplitude and of the views' log length scales.

    The length scales are correlated: they move together more easily than apart, which keeps a small sample
    from singling out columns by chance. So do the views of one column, and the views of one kind.
    """
    is_extra = kinds != PLAIN
    lengths = LOG_SHARED_LENGTH_PRIOR_STD**2 * (
        1 + is_extra * (kinds[:, None] == kinds)
    ) + LOG_COLUMN_LENGTH_PRIOR_STD**2 * ((columns[:, None] == columns) + np.diag(is_extra * 1.0))
    return block_diag(LOG_AMPLITUDE_PRIOR_STD**2, lengths)
