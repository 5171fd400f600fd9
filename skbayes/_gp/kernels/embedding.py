"""The space in which the default kernel measures the distance between two rows of a table.

A column enters it in up to three ways, called *views*, and each view gets a length scale of its own.

- As it is. Two different levels of a category are a distance of 1 apart.
- By its inverse hyperbolic sine, if it is very skewed. That is like a logarithm, but takes any sign.
- As ramps, one between each two neighbouring quantiles (the piecewise linear encoding of Gorishniy et al.
  2022). Their squared distance grows with the difference in rank, not with its square, so the function may
  have steps and kinks along the column, as a tree's does.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from skbayes._utils.blocks import evenly_spaced
from skbayes._utils.scaling import center_and_spread
from skbayes._utils.typing import Array

PLAIN, LOGARITHM, RAMPS = range(3)  # the kinds of view
MIN_RAMPS, MAX_RAMPS = 4, 12  # for one column
MAX_TOTAL_RAMPS = 600  # A wide table gets fewer ramps for each column, or none, because they cost time.
MIN_SKEW_GAIN = 0.1  # A logarithm must raise a column's correlation with its normal scores by this much.
MAX_SPREADS = 1e4  # A wild value is moved in to this many spreads, where it costs the others no digits.
MAX_SAMPLE_ROWS = 2000  # the most rows from which the quantiles and the skew are taken


class Coordinates(NamedTuple):
    """Coordinate i is ``weights[i] * (clip(t, low[i], high[i]) - middle[i])``, where t is ``tracks[i]``.

    The *tracks* are the columns of X, followed by the inverse hyperbolic sines of the skewed ones.
    """

    tracks: Array
    views: Array
    low: Array
    high: Array
    middle: Array
    weights: Array


@dataclass(frozen=True, eq=False)
class Embedding:
    """The views of a table. View j is column j as it is, and the others follow.

    Each view is scaled to vary as much as its column, so that every length scale is in that column's units.
    Rows may end in further columns, which hold words and have no view.
    """

    columns: Array  # of each view
    kinds: Array  # of each view
    n_levels: Array  # of each column; 0 where it holds numbers
    skewed: Array  # the columns that have the view asinh((x - centre) / scale)
    centres: Array
    scales: Array
    coordinates: Coordinates  # of the views of numbers

    def _tracks(self, X: Array) -> Array:
        X = X[..., : len(self.n_levels)]
        return np.concatenate([X, np.arcsinh((X[..., self.skewed] - self.centres) / self.scales)], axis=-1)

    def numbers(self, X: Array, inverse_lengths: Array) -> Array:
        """Return the coordinates of the numbers, each multiplied by its view's inverse length."""
        tracks, views, low, high, middle, weights = self.coordinates
        values = np.take(self._tracks(X), tracks, axis=-1)
        np.clip(values, low, high, out=values)
        values -= middle
        values *= weights * inverse_lengths[views]
        return values

    def slopes(self, X: Array, V: Array, inverse_lengths: Array) -> Array:
        """Return the derivative of ``numbers`` as each row of X moves along its row of V."""
        tracks, views, low, high, _, weights = self.coordinates
        of_skewed = V[..., self.skewed] / np.hypot(X[..., self.skewed] - self.centres, self.scales)
        values = self._tracks(X)[..., tracks]
        inside = (np.sign(values - low) + np.sign(high - values)) / 2  # A corner takes the mean of its sides.
        return (
            np.concatenate([V[..., : len(self.n_levels)], of_skewed], axis=-1)[..., tracks]
            * inside
            * weights
            * inverse_lengths[views]
        )

    def levels_in(self, X: Array) -> tuple[Array, Array]:
        """Return the column and the code of every level that occurs in X."""
        columns = np.flatnonzero(self.n_levels)
        codes = np.sort(X[..., columns].reshape(X.size // X.shape[-1], -1).T, axis=1)
        is_first = np.diff(codes, axis=1, prepend=-np.inf) > 0
        return columns[is_first.nonzero()[0]], codes[is_first]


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


def embed(X: Array, spreads: Array, is_code: Array, has_views: Array, has_ramps: bool = True) -> Embedding:
    """Return the embedding of a table. A column outside ``has_views`` enters only as it is."""
    sample, n_columns = evenly_spaced(X, MAX_SAMPLE_ROWS), X.shape[1]
    numbers = np.flatnonzero(~is_code)
    middle = np.median(sample[:, numbers], axis=0)
    # The reach covers every ordinary value, even where most rows share one and the spread is tiny.
    reach = np.where(spreads[numbers] > 0, MAX_SPREADS * spreads[numbers], np.inf)
    parts = [Coordinates(numbers, numbers, middle - reach, middle + reach, middle, np.ones(len(numbers)))]
    columns, kinds = list(range(n_columns)), [PLAIN] * n_columns
    skewed: list[tuple[int, float, float]] = []

    graded = [int(j) for j in numbers if has_views[j] and spreads[j] > 0 and len(np.unique(sample[:, j])) > 2]
    n_ramps = min(MAX_RAMPS, MAX_TOTAL_RAMPS // max(len(graded), 1))
    for column in graded if n_ramps >= MIN_RAMPS else []:
        track, values = column, sample[:, column]
        if (shape := _logarithm_for(values)) is not None:
            track, values = n_columns + len(skewed), np.arcsinh((values - shape[0]) / shape[1])
            skewed.append((column, *shape))
            # If most rows share one value, the standard deviation would put the others too far away.
            weight = spreads[column] / max(values.std(), np.ptp(values) / 8)
            fields = track, len(columns), -np.inf, np.inf, values.mean(), weight
            parts.append(Coordinates(*map(np.atleast_1d, fields)))
            columns.append(column)
            kinds.append(LOGARITHM)
        if has_ramps:
            parts.append(_ramps(values, track, len(columns), n_ramps, spreads[column]))
            columns.append(column)
            kinds.append(RAMPS)

    n_levels = np.where(is_code, np.maximum(X.max(axis=0), 0) + 1, 0).astype(int)
    skewed_columns, centres, scales = np.reshape(skewed, (-1, 3)).T
    coordinates = Coordinates(*map(np.concatenate, zip(*parts, strict=True)))
    return Embedding(
        np.array(columns), np.array(kinds), n_levels, skewed_columns.astype(int), centres, scales, coordinates
    )


def _logarithm_for(values: Array) -> tuple[float, float] | None:
    """Return the centre and the scale at which asinh makes the values most normal; None if they need none."""
    scores = special.ndtri((stats.rankdata(values) - 0.5) / len(values))
    to_beat = np.corrcoef(values / np.ptp(values), scores)[0, 1] + MIN_SKEW_GAIN
    if to_beat >= 1:
        return None
    shapes = []
    for centre in np.percentile(values, [0, 50, 100]):
        distances = abs(values - centre)
        shapes += [(centre, share * np.median(distances[distances > 0])) for share in (0.01, 0.1, 0.3, 1, 3)]
    fits = np.corrcoef([scores, *(np.arcsinh((values - centre) / scale) for centre, scale in shapes)])[0, 1:]
    return shapes[fits.argmax()] if fits.max() > to_beat else None


def _ramps(values: Array, track: int, view: int, n_ramps: int, spread: float) -> Coordinates:
    """Return ramps between the quantiles, each with a squared height in proportion to the ranks it spans."""
    ordered = np.sort(values)
    knots = np.unique(np.quantile(ordered, np.linspace(0, 1, n_ramps + 1), method="nearest"))
    ranks = (np.searchsorted(ordered, knots, "left") + np.searchsorted(ordered, knots, "right")) / 2
    # Two random ranks differ by a third on average, so the 6 gives the view a variance of spread².
    heights = spread * np.sqrt(6 * np.diff(ranks) / len(values))
    low, high = knots[:-1], knots[1:]
    return Coordinates(
        np.full(len(low), track), np.full(len(low), view), low, high, low, heights / (high - low)
    )
