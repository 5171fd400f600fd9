"""The kernels that stand in for ``kernel=None``, and the weak priors on the default one."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag
from sklearn.gaussian_process import kernels as sk

from skbayes._gp.kernels.base import Kernel, Scaled
from skbayes._gp.kernels.embedding import PLAIN, RAMPS, Embedding, embed
from skbayes._gp.kernels.screening import influential_columns
from skbayes._gp.kernels.stationary import Matern
from skbayes._gp.kernels.table import EmbeddedMatern, TableMatern
from skbayes._gp.kernels.translate import MAX_VARIANCE, UNSET_BOUNDS, Parameter, bounds_around
from skbayes._utils.blocks import evenly_spaced
from skbayes._utils.scaling import center_and_spread
from skbayes._utils.tables.encoder import ColumnEncoder
from skbayes._utils.typing import Array

# The standard deviations of the normal priors on the default kernel's log hyperparameters.
LOG_AMPLITUDE_PRIOR_STD = 2.0
LOG_SHARED_LENGTH_PRIOR_STD = 1.0  # of a factor that all length scales share
LOG_COLUMN_LENGTH_PRIOR_STD = 0.8  # of each column's own factor
LOG_BULK_LENGTH_PRIOR_STD = 3.0  # of the length scale that most columns of a wide table share
LEAST_GAIN_PER_LENGTH, MAX_LEAST_GAIN = 0.1, 6.0  # see DefaultKernel.least_gain
START_SMOOTHNESS = 2.5  # the nu from which the search starts
MINOR_VIEW_LENGTH = 2.0  # Ramps, and a skewed column as it is, start with this many times the usual length.
MAX_RAMPED_ROWS = 10_000  # A longer table of plain numbers gets no ramps, which would triple its time,
LONG_TAIL = 1.2  # and logarithms only if a column's standard deviation is this many times its spread.
# A table is wide if it has fewer than so many rows for each column. Up to the first count of columns it never
# is, and beyond the second always.
ROWS_PER_LENGTH, MANY_COLUMNS, TOO_MANY_COLUMNS = 2, 40, 1000


def check_log_variance(logs: Array | float, name: str) -> None:
    """Refuse a variance that would leave floating point; ``name`` is the input to blame besides y."""
    if np.any(np.abs(logs) > np.log(MAX_VARIANCE)):
        raise ValueError(f"The sizes of y and of {name} are too far apart to compute with; rescale them.")


def column_spreads(X: Array) -> Array:
    """Return each column's standard deviation, robust to outliers; 0 if it is constant up to rounding."""
    low, high = X.min(axis=0), X.max(axis=0)
    spreads = center_and_spread(X)[1]
    # A few wild values, such as a code for "missing", must not set the scale of the others.
    lower, upper = np.percentile(evenly_spaced(X, 20_000), [25, 75], axis=0)
    spreads = np.where(upper - lower > 1e-6 * abs(upper), np.minimum(spreads, 3 * (upper - lower)), spreads)
    # The standard deviation of a rare indicator is tiny, which would put its few rows far from all others.
    is_indicator = ((low == X) | (high == X)).all(axis=0)
    spreads = np.where(is_indicator, (high - low) / 2, spreads)
    return np.where(high - low > 1e-14 * np.maximum(abs(low), abs(high)), spreads, 0)


class DefaultKernel(NamedTuple):
    """The default kernel, scaled to the data, with the prior around it. The arrays run along its theta."""

    kernel: Scaled
    precision: Array  # of the normal prior
    is_learned: Array  # False for the length scale of a constant column

    @property
    def least_gain(self) -> float:
        """The gain in log evidence that is not worth another step of the search.

        A typical draw from the posterior of p hyperparameters lies p / 2 below the peak. With the many of a
        table's kernel, the last steps to the peak therefore only fit the noise.
        """
        if not isinstance(self.kernel.kernel, EmbeddedMatern):
            return 0.0
        return min(LEAST_GAIN_PER_LENGTH * self.is_learned.sum(), MAX_LEAST_GAIN)

    @property
    def parameters(self) -> list[Parameter]:
        """What the entries of theta mean."""
        n_lengths, unset = len(self.is_learned) - 1, np.array([UNSET_BOUNDS])
        return [Parameter("", "amplitude", unset), Parameter("", "length", unset, n_lengths)]


def default_kernel(
    X: Array,
    y: Array,
    variance: float,
    encoder: ColumnEncoder | None = None,
    flexible: bool = False,
    like: Kernel | None = None,
) -> DefaultKernel:
    """Return a Matérn kernel under which two rows are, on average, about 1.4 length scales apart.

    A table with categories or gaps gets all the views of ``embedding``, and with ``flexible`` so does any. In
    a wide table, only the columns that clearly matter get length scales of their own, and the rest share one.
    ``like`` is an earlier default kernel, whose choices in all this are kept.
    """
    is_code = np.zeros(X.shape[1], bool) if encoder is None else encoder.is_code
    spreads = np.where(is_code, 0.5, column_spreads(X))  # Levels are 1 apart, like an indicator's values.
    varies = np.where(is_code, np.ptp(X, axis=0) > 0, spreads > 0)
    if like is None:
        is_own = is_code | influential_columns(X, y) if _is_wide(X[:, varies]) else np.ones(X.shape[1], bool)
        is_raw = encoder is not None and not encoder.is_plain
        has_ramps = is_raw or len(X) <= MAX_RAMPED_ROWS
        has_views = is_raw or (flexible and (has_ramps or _has_long_tail(X, spreads)))
        embedding = None
        if has_views or not is_own.all():
            embedding = embed(X, spreads, is_code, has_views & is_own, has_ramps)
    else:
        embedding, is_own = _choices_of(like, X.shape[1])

    # Columns that share a length scale count as one. A constant column gets a huge length scale, so that a
    # new value in it changes no prediction.
    n_shared = int(np.count_nonzero(varies & ~is_own))
    n_parts = max(np.count_nonzero(varies & is_own) + (n_shared > 0), 1)
    lengths = spreads * np.sqrt(n_parts * np.where(is_own, 1, max(n_shared, 1)))
    lengths = np.where(spreads > 0, lengths, 1e12 * (1 + abs(X[0])))
    if embedding is None:
        matern: Kernel = Matern(lengths, START_SMOOTHNESS)
        columns, kinds = np.arange(X.shape[1]), np.full(X.shape[1], PLAIN)
    else:
        matern = _embedded_matern(embedding, lengths, is_own)
        columns, kinds = (
            embedding.columns[is_own[embedding.columns]],
            embedding.kinds[is_own[embedding.columns]],
        )

    is_free, has_shared = varies[columns], not is_own.all()
    covariance = _hyperprior_covariance(columns[is_free], kinds[is_free])
    covariance = block_diag(covariance, *[LOG_BULK_LENGTH_PRIOR_STD**2] * has_shared)
    is_learned = np.array([True, *is_free, *[True] * has_shared])
    precision = np.zeros((len(is_learned), len(is_learned)))
    precision[np.ix_(is_learned, is_learned)] = np.linalg.inv(covariance)
    return DefaultKernel(Scaled(variance, matern), precision, is_learned)


def _has_long_tail(X: Array, spreads: Array) -> bool:
    """Return whether the far values of some column raise its standard deviation well above its spread."""
    # A column that mostly holds one value has a tiny spread, and is more like an indicator.
    is_graded = np.mean(np.median(X, axis=0) == X, axis=0) < 0.5
    return bool((is_graded & (center_and_spread(X)[1] > LONG_TAIL * spreads) & (spreads > 0)).any())


def _is_wide(X: Array) -> bool:
    """Return whether a length scale per column is more than the rows can teach, or the search can afford."""
    return X.shape[1] > np.clip(len(X) // ROWS_PER_LENGTH, MANY_COLUMNS, TOO_MANY_COLUMNS)


def _choices_of(kernel: Kernel, n_columns: int) -> tuple[Embedding | None, Array]:
    """Return a default kernel's embedding, and which columns have a length scale of their own."""
    ((_, matern),) = kernel.terms()
    if not isinstance(matern, EmbeddedMatern):
        return None, np.ones(n_columns, bool)
    return matern.embedding, np.bincount(matern.groups)[matern.groups[:n_columns]] == 1


def _embedded_matern(embedding: Embedding, lengths: Array, is_own: Array) -> EmbeddedMatern:
    """Return the kernel with a length scale for each view of an own column, then a factor on all the rest."""
    is_skewed = np.isin(embedding.columns, embedding.skewed)
    is_minor = (embedding.kinds == RAMPS) | (is_skewed & (embedding.kinds == PLAIN))
    lengths = lengths[embedding.columns] * np.where(is_minor, MINOR_VIEW_LENGTH, 1.0)
    is_own = is_own[embedding.columns]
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


def default_to_sklearn(fitted: Kernel) -> Any:
    """Return the fitted default kernel in scikit-learn's classes."""
    ((variance, matern),) = fitted.terms()
    amplitude = sk.ConstantKernel(variance, bounds_around(variance))
    if isinstance(matern, Matern):
        return amplitude * sk.Matern(matern.length_scale, bounds_around(matern.length_scale), matern.nu)
    assert isinstance(matern, EmbeddedMatern)
    lengths = matern.metric(len(matern.embedding.n_levels)) ** -0.5
    if matern.embedding.n_levels.any() or (matern.embedding.kinds != PLAIN).any():
        return amplitude * TableMatern(lengths, bounds_around(lengths), matern.nu, matern)
    return amplitude * sk.Matern(lengths, bounds_around(lengths), matern.nu)


def linear_kernel(X: Array, variance: float) -> Any:
    """Return the kernel of a linear model whose weights share one prior variance."""
    mean_square = np.einsum("ij,ij->", X, X) / len(X)
    check_log_variance(np.log(variance) - np.log(mean_square or 1), "the output of features")
    return sk.ConstantKernel(variance / (mean_square or 1)) * sk.DotProduct(0.0, "fixed")
