"""Find a series' outliers, passing spells and lasting steps.

Each is a column that may join the model, with a prior rate and a vague size. They are added in the order of
their posterior odds (Tipping and Faul 2003), from the statistics of de Jong and Penzer (1998).
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from skbayes._gp.forecasting.system import System
from skbayes._utils.typing import Array

# The log prior odds that an event starts at a row, with a size within a factor of e of any given one.
OUTLIER_ODDS, SPELL_ODDS, STEP_ODDS = -6.0, -7.5, -8.0
CAUTION = 3.5  # Ordinary errors have heavier tails than the model, so an event must gain this much more.
BRIEF_TIMES = 3  # A spell of up to so many times is a run of outliers.
MAX_SPELL_SHARE = 0.2  # of the rows
MIN_ROWS = 12  # Fewer rows cannot show what is ordinary.
# The candidates are the latest rows, and those whose statistics exceed a score, up to a number of each kind.
LATEST_ROWS, LEAST_SCORE, MAX_CANDIDATES = 4, 2.5, 60
ROBUST_SLACK = 1.7  # The errors count as at most so many times as large as their quartile implies.
RESOLUTION = 1e-9  # Below this share of the first misfit, what is left of it is rounding.


class Events(NamedTuple):
    """Each event adds its size to the sorted rows from its start on, and before its end."""

    starts: Array
    ends: Array
    sizes: Array
    is_step: Array  # A step has lasted to the last row.
    is_aside: Array  # An outlier or a brief spell has its rows set aside. Any other event shifts the level.

    @staticmethod
    def none() -> Events:
        """Return those of a series in which nothing has happened."""
        return Events(np.empty(0, int), np.empty(0, int), np.empty(0), *np.empty((2, 0), bool))

    def take(self, chosen: Array) -> Events:
        """Return some of them."""
        return Events(*(values[chosen] for values in self))

    def total(self, n_rows: int, sizes: Array | None = None) -> Array:
        """Return the sum of the sizes at each row."""
        sizes = self.sizes if sizes is None else sizes
        changes = np.bincount(self.starts, sizes, n_rows + 1) - np.bincount(self.ends, sizes, n_rows + 1)
        return changes.cumsum()[:-1]

    def aside(self, n_rows: int) -> Array:
        """Return which rows are set aside."""
        return self.total(n_rows, 1.0 * self.is_aside) > 0.5

    def same_as(self, other: Events) -> bool:
        """Return whether both cover the same rows."""
        return {*zip(self.starts, self.ends, strict=True)} == {*zip(other.starts, other.ends, strict=True)}


def survival(n_times: Array | float, size: Array | float) -> Array:
    """Return the prior odds of a jump that lasts for at least so many times; its size is in levels.

    A spell outlasts d times with the probability 1 / d. A typing error may have any size, but a series seldom
    moves by several times its level.
    """
    real = (np.exp(STEP_ODDS) + np.exp(SPELL_ODDS) / np.maximum(n_times - 1, 1)) / (1 + np.square(size))
    return real + np.exp(OUTLIER_ODDS) * np.less_equal(n_times, 1)


def _strongest(scores: Array, limit: int) -> Array:
    found = np.flatnonzero(scores > LEAST_SCORE)
    return found[np.argsort(-scores[found], kind="stable")[:limit]]


def _shortlist(
    errors: Array, variances: Array, firsts: Array, earlier: Events, has_steps: bool
) -> tuple[Array, Array]:
    """Return the rows at which a step or a spell may start or end, and those that may be outliers."""
    n = len(errors)
    is_single = (earlier.ends - earlier.starts == 1) & earlier.is_aside
    points = np.union1d(
        _strongest(abs(errors) / np.sqrt(variances), MAX_CANDIDATES), earlier.starts[is_single]
    )
    if not has_steps:
        return points[:0], points
    # The sum of C^-1 y from a row on has about one variance all along the series, except near its ends.
    sums = abs(np.cumsum((errors / variances)[::-1])[::-1][firsts])
    strongest = _strongest(ndtri(0.75) * sums / (np.median(sums) or 1), MAX_CANDIDATES // 2)
    longer = earlier.take(~is_single)
    edges = [firsts[strongest], firsts[-LATEST_ROWS:], firsts[:LATEST_ROWS], longer.starts, longer.ends]
    # The last row's step is its outlier too.
    return np.setdiff1d(np.concatenate(edges), n), points[(points < n - 1) | (firsts[-1] < n - 1)]


def find_events(
    system: System, y: Array, times: Array, earlier: Events, has_steps: bool, least: float, level: float
) -> Events:
    """Return the events in y, whose covariance without any is the system's.

    The system's own targets are y without the ``earlier`` events, which would hide the others. An event must
    be larger than ``least``, and ``level`` is the usual size of y.
    """
    n, firsts = len(y), np.flatnonzero(np.diff(times, prepend=-np.inf))
    if len(firsts) < MIN_ROWS:
        return Events.none()
    errors, variances = system.left_out()
    edges, points = _shortlist(errors, variances, firsts, earlier, has_steps)
    # Many outliers would hide each other behind their misfit, but not behind the quartile of the errors.
    scores = errors / np.sqrt(variances)
    robust_std = np.quantile(abs(scores - np.median(scores)), 0.75) / ndtri(0.875)
    most_misfit = n * (ROBUST_SLACK * robust_std) ** 2 or np.inf

    def columns(rows: slice) -> Array:
        index = np.arange(*rows.indices(n))[:, None]
        return np.hstack([index >= edges, index == points, y[rows, None]])

    # A candidate is the difference of two columns. The last of the Gram matrix is a column of zeros.
    gram = np.pad(system.products(columns, len(edges) + len(points) + 1), (0, 1))
    ranks, (rise, fall) = np.searchsorted(firsts, edges), np.triu_indices(len(edges), 1)
    lengths = ranks[fall] - ranks[rise]
    is_spell = (edges[fall] - edges[rise] > 1) & (lengths <= MAX_SPELL_SHARE * len(firsts))
    rise, fall, lengths = rise[is_spell], fall[is_spell], lengths[is_spell]
    plus = np.concatenate([np.arange(len(edges) + len(points)), rise])
    minus = np.append(np.full(len(edges) + len(points), -1), fall)
    is_step = np.arange(len(plus)) < len(edges)
    starts = np.concatenate([edges, points, edges[rise]])
    ends = np.concatenate([np.full(len(edges), n), points + 1, edges[fall]])
    durations = np.concatenate([len(firsts) - ranks, np.ones(len(points)), lengths])

    def log_odds(chosen: Array | slice, sizes: Array, precisions: Array, misfit: Array | float) -> Array:
        """Return the posterior odds of events, given the misfit that each would leave."""
        d, relative, dof = durations[chosen], sizes / level, n / 2
        spell = SPELL_ODDS - np.log(np.maximum(d * (d - 1), 1) * (1 + relative**2))
        prior = np.where(is_step[chosen], np.log(survival(d, relative)), np.where(d > 1, spell, OUTLIER_ODDS))
        # Student's t, since the scale of the errors is learned from the same rows.
        square = np.maximum(
            (dof + 1) * np.log1p(sizes**2 * precisions / (np.minimum(misfit, most_misfit) * dof / n)), 1
        )
        # What a step in the first rows would explain is a spell before it.
        is_possible = (abs(sizes) > least) & (d < len(firsts) - BRIEF_TIMES)
        return np.where(is_possible, (square - 1 - np.log(square)) / 2 + prior - CAUTION, -np.inf)

    found: list[int] = []
    left, floor = gram.copy(), RESOLUTION * gram[-2, -2]
    first_precisions = gram[plus, plus] + gram[minus, minus] - 2 * gram[plus, minus]
    while len(plus) and len(found) < n // 4 and left[-2, -2] > floor:
        precisions = left[plus, plus] + left[minus, minus] - 2 * left[plus, minus]
        precisions = np.where(precisions > 1e-6 * abs(first_precisions), precisions, np.inf)
        sizes = (left[plus, -2] - left[minus, -2]) / precisions
        precisions[np.isinf(precisions)] = 0
        odds = log_odds(
            slice(None), sizes, precisions, np.maximum(left[-2, -2] - sizes**2 * precisions, floor)
        )
        if not odds[best := odds.argmax()] > 0:
            break
        column = left[plus[best]] - left[minus[best]]
        left -= np.outer(column, column / precisions[best])
        found.append(int(best))

    chosen = np.array(found, int)
    while len(chosen):  # Later events can make an earlier one needless.
        rows = gram[plus[chosen]] - gram[minus[chosen]]
        covariance = np.linalg.pinv(rows[:, plus[chosen]] - rows[:, minus[chosen]], hermitian=True)
        sizes = covariance @ rows[:, -2]
        odds = log_odds(
            chosen, sizes, 1 / covariance.diagonal(), max(gram[-2, -2] - sizes @ rows[:, -2], floor)
        )
        if odds.min() > 0:
            is_aside = ~is_step[chosen] & (durations[chosen] <= BRIEF_TIMES)
            return Events(starts[chosen], ends[chosen], sizes, is_step[chosen], is_aside)
        chosen = np.delete(chosen, odds.argmin())
    return Events.none()
