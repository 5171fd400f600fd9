"""The features of the other columns: curves in numbers, and marks of levels."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from skbayes._forecast.calendar import Block, Calendar, crossed
from skbayes._utils.blocks import evenly_spaced
from skbayes._utils.lookup import nearest_places
from skbayes._utils.typing import Array

N_KNOTS, N_BENDS = 12, 5  # A curve is a line plus so many of the leading shapes of a spline.
MAX_LEVELS = 100  # Rarer levels of a category share one effect.
FEW_LEVELS = 4  # Each of up to so many levels may have a daily shape of its own.
FEW_COLUMNS = 6  # With more, each gets fewer terms.
SAMPLE_ROWS = 5000


class Curve(NamedTuple):
    """The basis of a smoothing spline, which goes on straight beyond its knots."""

    knots: Array
    softness: float  # of the bend at each knot
    reach: tuple[float, float]  # Farther out, a value is more likely a mistake, and has no further effect.
    centres: Array
    mixing: Array  # from the line and the bends to the features

    @staticmethod
    def of(values: Array) -> Curve:
        """Return a basis in which the line has a variance of 1, and so have all bends together."""
        x = evenly_spaced(np.sort(values), SAMPLE_ROWS)
        low, high = np.quantile(x, [0.01, 0.99])
        low, high = (low, high) if high > low else (x[0], x[-1])
        reach = max(x[0], 3 * low - 2 * high) - (high - low), min(x[-1], 3 * high - 2 * low) + (high - low)
        # Half of the knots follow the data, and half lie evenly, so that the rare extremes can bend too.
        levels = (np.arange(N_KNOTS // 2) + 0.5) / (N_KNOTS // 2)
        knots = np.append(np.quantile(x, levels), low + (high - low) * levels)[
            : N_KNOTS * (len(np.unique(x)) > 2)
        ]
        unmixed = Curve(knots, (high - low) / 16 or 1.0, reach, np.zeros(1), np.eye(len(knots) + 1))
        raw = unmixed(x)
        centres = raw.mean(axis=0)
        covariance = (raw - centres).T @ (raw - centres) / len(x)
        unit = np.eye(len(covariance))
        straightened = unit[:, 1:] - np.outer(unit[0], covariance[0, 1:] / (covariance[0, 0] or 1))
        variances, shapes = np.linalg.eigh(straightened.T @ covariance @ straightened)
        bends = straightened @ shapes[:, ::-1][:, :N_BENDS] / np.sqrt(max(variances.sum(), 1e-9))
        mixing = np.column_stack([unit[0] / np.sqrt(covariance[0, 0] or 1), bends])
        return unmixed._replace(centres=centres, mixing=mixing)

    def __call__(self, values: Array) -> Array:
        x = values.clip(*self.reach)[:, None]
        raw = np.hstack([x - self.reach[0], np.hypot(x - self.knots, self.softness)]) / self.softness
        return (raw - self.centres) @ self.mixing


class Marks(NamedTuple):
    """A 0/1 column for each common level, and one for all others, less their means."""

    codes: Array
    shares: Array

    @staticmethod
    def of(values: Array) -> Marks:
        """Return the marks of these codes."""
        codes, counts = np.unique(values, return_counts=True)
        common = np.sort(np.argsort(-counts, kind="stable")[:MAX_LEVELS])
        shares = counts[common] / len(values)
        return Marks(codes[common], np.append(shares, 1 - shares.sum()))

    def __call__(self, values: Array) -> Array:
        marks = values[:, None] == self.codes
        return np.column_stack([marks, ~marks.any(axis=1)]) - self.shares


class Delay(NamedTuple):
    """A column as it was some rows ago, or its mean over about so many rows."""

    rows: float
    is_mean: bool

    def __call__(self, times: Array, values: Array, step: float) -> Array:
        """Return it at sorted times. Rows at one time are alternatives, whose mean serves as the past."""
        distinct, places = np.unique(times, return_inverse=True)
        means = np.bincount(places, values) / np.bincount(places)
        if not self.is_mean:
            return np.interp(times - self.rows * step, distinct, means)
        kept = np.exp(-np.diff(distinct, prepend=-np.inf) / (self.rows * step))
        bands = np.array([np.ones(len(kept)), np.append(-kept[1:], 0)])
        moving = lapack.dtbtrs(bands, ((1 - kept) * means)[:, None], uplo="L")[0][:, 0]
        return moving[places] + (1 - kept[places]) * (values - means[places])

    def describe(self) -> str:
        """Say what it is."""
        return (
            f"its mean over about {self.rows:g} rows"
            if self.is_mean
            else f"its value {self.rows:g} rows earlier"
        )


@dataclass(frozen=True, eq=False)
class Covariate:
    """One of the other columns. Its narrow columns are its value, the trust in that, and its delays."""

    name: str
    source: int  # among the user's columns
    basis: Curve | Marks
    mean: float  # that stands in for its gaps in a delay
    memory: float  # the time in which a value stops telling of later ones
    delays: tuple[tuple[Delay, Curve], ...] = ()

    @staticmethod
    def of(
        name: str, source: int, values: Array, is_category: bool, is_next: Array, step: float
    ) -> Covariate:
        """Return the column with these values. ``is_next`` marks the rows that follow one of their item."""
        known = values[~np.isnan(values)]
        basis = Marks.of(known) if is_category else Curve.of(known)
        pairs = np.column_stack([values[:-1], values[1:]])[is_next[1:]]
        pairs = evenly_spaced(pairs[~np.isnan(pairs).any(axis=1)], SAMPLE_ROWS)
        before, after = (basis(each)[:, : None if is_category else 1] for each in pairs.T)
        correlation = 1 - np.square(before - after).sum() / (np.square([before, after]).sum() or 1)
        return Covariate(
            name, source, basis, float(known.mean()), -step / np.log(np.clip(correlation, 1e-3, 0.999))
        )

    @property
    def width(self) -> int:
        """The number of its narrow columns."""
        return 2 + len(self.delays)

    def is_smooth(self, step: float) -> bool:
        """Return whether it is a number that changes little from row to row."""
        return isinstance(self.basis, Curve) and len(self.basis.knots) > 0 and self.memory > 2 * step

    def filled(self, times: Array, values: Array) -> Array:
        """Return the nearest known value at each sorted time, and how far it can be trusted, (n, 2)."""
        if not len(known := np.flatnonzero(~np.isnan(values))):
            return np.column_stack([np.full(len(times), self.mean), np.zeros(len(times))])
        nearest = known[nearest_places(times[known], times)]
        nearest[known] = known
        return np.column_stack([values[nearest], np.exp(-abs(times - times[nearest]) / self.memory)])

    def expected(self, filled: Array) -> Array:
        """Return the values with their gaps drawn towards the mean."""
        return self.mean + filled[:, 1] * (filled[:, 0] - self.mean)

    def narrow(self, times: Array, values: Array, step: float) -> Array:
        """Return its narrow columns at the sorted rows of one item."""
        filled = self.filled(times, values)
        return np.column_stack(
            [filled, *(delay(times, self.expected(filled), step) for delay, _ in self.delays)]
        )

    def blocks(self, times: Array, narrow: Array, calendar: Calendar | None) -> Iterator[Block]:
        """Yield its features."""
        features = self.basis(narrow[:, 0]) * narrow[:, 1:2]
        delayed = [curve(column) for (_, curve), column in zip(self.delays, narrow[:, 2:].T, strict=True)]
        yield from (Block(self.name, each, 1) for each in (features, *delayed))
        if calendar is None or (isinstance(self.basis, Marks) and len(self.basis.codes) > FEW_LEVELS):
            return
        # It may act differently at weekends, and at each time of the day.
        is_kind = isinstance(self.basis, Marks) or not len(self.basis.knots)
        leading = features if is_kind else np.hstack([each[:, :2] for each in (features, *delayed)])
        yield Block(self.name, crossed(leading, calendar.weekends(times)), 0.2)
        yield Block(self.name, crossed(leading, calendar.daily_shape(times, 12 if is_kind else 3)), 0.3)
