"""Sums and counts as arrays: which points meet them, and how to move the others there.

The *amounts* of a point are its values on the axes that some rule names, with 0 where its branch lacks one.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skbayes._optimize.space.choices import ChoiceAxis
from skbayes._optimize.space.rules import AtMost, Rule, Sum
from skbayes._optimize.space.space import Space
from skbayes._utils.extremes import row_norms
from skbayes._utils.typing import Array

TOLERANCE = 1e-12  # A sum may miss a limit by this share of its terms' size, which rounding can take.
MARGIN = 1e-13  # A sum that is moved to an open limit stops this share short, to be inside after rounding.
N_PASSES, N_SWEEPS = 3, 12  # of a projection; each pass frees the amounts that the last one held at a bound
MAX_WEIGHING_ERROR = 0.03  # the most by which the rounded shares of a told mixture may miss their total


class Limits(NamedTuple):
    """The least and the most that each row may have, in a column for each amount or for each sum."""

    low: Array
    high: Array

    def take(self, rows: Array) -> Limits:
        return Limits(self.low[rows], self.high[rows])

    def misses(self, values: Array) -> Array:
        return np.maximum(np.maximum(self.low - values, values - self.high), 0)


class Polytope:
    """Rules on a space. ``held`` has the code at which each axis is fixed, and NaN for the others."""

    def __init__(self, space: Space, rules: Sequence[Rule], held: Array) -> None:
        self.space = space
        for rule in rules:
            if unknown := [name for name in rule.parameters if name not in space.names[1:]]:
                known = list(dict.fromkeys(space.names[1:]))
                raise ValueError(f"allowed names {unknown[0]!r}, which is not one of the parameters {known}.")
        named = {name for rule in rules for name in rule.parameters}
        self.columns = [j for j, name in enumerate(space.names) if j and name in named]
        self.axes, names = [space.axes[j] for j in self.columns], [space.names[j] for j in self.columns]
        sums = [rule for rule in rules if isinstance(rule, Sum)]
        counts = [rule for rule in rules if isinstance(rule, AtMost)]
        self.weights = np.reshape([[r._weights.get(n, 0.0) for n in names] for r in sums], (-1, len(names)))
        self.lows = np.array([-np.inf if rule.low is None else rule.low for rule in sums], dtype=float)
        self.highs = np.array([np.inf if rule.high is None else rule.high for rule in sums], dtype=float)
        counted = [[name in rule.parameters for name in names] for rule in counts]
        self.counted = np.array(counted, dtype=bool).reshape(-1, len(names))
        self.most = np.array([rule.k for rule in counts], dtype=int)
        self.is_discrete = np.array([axis.is_discrete for axis in self.axes])
        self.is_log = np.array([axis.is_log for axis in self.axes])
        for name, axis in zip(names, self.axes, strict=True):
            if isinstance(axis, ChoiceAxis) and not np.isfinite(axis.amounts(axis.all_codes())).all():
                raise ValueError(f"allowed has a rule on {name!r}, so all its values must be finite numbers.")
        ends = self.nearest(np.repeat([[-np.inf], [np.inf]], len(names), axis=1))
        self.ranges = np.where(ends[1] > ends[0], ends[1] - ends[0], 1)
        self.reaches = row_norms(self.weights * self.ranges) + 1e-300  # the scale of each sum
        self.ends = np.where(np.isnan(held[self.columns]), ends, self.amounts(held[None]))
        self.has_zero = self.nearest(np.zeros((1, len(names))))[0] == 0
        self.has_zero &= (self.ends[0] <= 0) & (self.ends[1] >= 0)

    def amounts(self, points: Array) -> Array:
        codes = points[:, self.columns]
        amounts = [
            axis.amounts(column) for axis, column in zip(self.axes, np.nan_to_num(codes).T, strict=True)
        ]
        return np.where(np.isnan(codes), 0, np.transpose(amounts))

    def nearest(self, amounts: Array, shift: int = 0) -> Array:
        """Return the nearest amounts that the axes have, or those ``shift`` steps further up."""
        pairs = zip(self.axes, amounts.T, strict=True)
        return np.transpose([axis.amounts(axis.nearest(column, shift)) for axis, column in pairs])

    def limits(self, branches: Array) -> tuple[Limits, Limits]:
        """Return the limits of the amounts and of the sums, for rows in these branches."""
        active = self.space.active[:, self.columns][branches.astype(int)]
        applies = active @ (self.weights != 0).T
        sums = Limits(np.where(applies, self.lows, -np.inf), np.where(applies, self.highs, np.inf))
        return Limits(*(active * self.ends[:, None])), sums

    def _sizes(self, amounts: Array) -> Array:
        return np.abs(amounts) @ np.abs(self.weights).T

    def _meets_sums(self, amounts: Array, sums: Limits, slack: Array | float = 0.0) -> Array:
        is_met = sums.misses(amounts @ self.weights.T) <= TOLERANCE * self._sizes(amounts) + slack
        return np.asarray(is_met.all(axis=1))

    def _meets_counts(self, amounts: Array) -> Array:
        return np.asarray(((amounts != 0).astype(int) @ self.counted.T <= self.most).all(axis=1))

    def holds(self, points: Array, as_written: bool = False) -> Array:
        """Tell which points meet the rules. ``as_written``, a mixture's shares may have been rounded."""
        amounts = self.amounts(points)
        slack = self._rounding(amounts) * (self.lows == self.highs) if as_written else 0.0
        return self._meets_sums(amounts, self.limits(points[:, 0])[1], slack) & self._meets_counts(amounts)

    def _rounding(self, amounts: Array) -> Array:
        """Return how far each sum may be off, if a row was rounded to the decimals that it has."""
        half_digit = np.zeros((len(amounts), 1))
        for decimals in range(12, -1, -1):
            half_digit[(amounts.round(decimals) == amounts).all(axis=1)] = 10.0**-decimals / 2
        return np.minimum(
            self._sizes(half_digit * ~self.is_discrete), MAX_WEIGHING_ERROR * self._sizes(amounts)
        )

    def could_hold(self, points: Array) -> Array:
        """Tell which points may yet meet the rules, once the axes on which they have NaN are filled in."""
        amounts, (box, sums) = self.amounts(points), self.limits(points[:, 0])
        low, high = np.where(np.isnan(points[:, self.columns]), box, amounts)
        middle, reach = (low / 2 + high / 2), self._sizes(high / 2 - low / 2)
        return self._meets_sums(middle, sums, (1 + TOLERANCE) * reach) & self._meets_counts(amounts)

    def points(self, points: Array, amounts: Array) -> Array:
        """Return the points with other amounts."""
        points, pairs = points.copy(), zip(self.axes, amounts.T, strict=True)
        codes = np.transpose([axis.nearest(column) for axis, column in pairs]) + 0.0
        points[:, self.columns] = np.where(np.isnan(points[:, self.columns]), np.nan, codes)
        return points

    def with_exact_zeros(self, points: Array) -> Array:
        """Undo the rounding error that a zero picks up on its way through the unit cube."""
        for column, extent, is_snapped in zip(
            self.columns, self.ranges, self.is_discrete | self.is_log, strict=True
        ):
            if not is_snapped:
                points[np.abs(points[:, column]) < 1e-15 * extent, column] = 0
        return points

    def repair(self, points: Array) -> Array:
        """Return nearby points that meet the rules. Where rules overlap, a few rows may fail to."""
        box, sums = self.limits(points[:, 0])
        amounts = np.clip(self.amounts(points), *box)
        # A move is measured in the unit cube, where a logarithmic axis is finer at its low end.
        scales = np.where(self.is_log & (amounts > 0), np.minimum(self.ranges, 5 * amounts), self.ranges)
        for counted, most in zip(self.counted, self.most, strict=True):
            is_open = counted & ((box.low != 0) | (box.high != 0))
            sizes = np.where(is_open, np.where(self.has_zero, np.abs(amounts) / self.ranges, np.inf), -1)
            ranks = np.argsort(np.argsort(-sizes, axis=1, kind="stable"), axis=1)
            is_kept = (ranks < most) | ~counted | ~self.has_zero
            amounts, box = amounts * is_kept, Limits(box.low * is_kept, box.high * is_kept)
        amounts = self._project(amounts, scales, box, sums)
        if self.is_discrete.any():
            amounts = self._round(amounts, scales, box, sums)
        return self.points(points, amounts)

    def _project(self, amounts: Array, scales: Array, box: Limits, sums: Limits) -> Array:
        """Take the shortest step to the limits that are missed, hold what then leaves its box, and repeat.

        For one sum that is the exact projection (Michelot 1986).
        """
        amounts, inward = amounts.copy(), np.where(self.lows < self.highs, MARGIN, 0)
        for sweep in range(N_PASSES * N_SWEEPS):
            if sweep % N_SWEEPS == 0:
                free, goals = (box.low < box.high) * scales, np.full(sums.low.shape, np.nan)
            totals, sizes = amounts @ self.weights.T, self._sizes(amounts)
            is_missed = sums.misses(totals) > (MARGIN - inward) / 100 * sizes
            rows = np.flatnonzero(is_missed.any(axis=1) & free.any(axis=1))
            if not len(rows):
                break
            nearest = np.clip(totals, *sums)
            nearest += np.sign(nearest - totals) * inward * np.minimum(sizes, self._sizes(box.high - box.low))
            goals = np.where(is_missed, nearest, goals)
            normals = (
                self.weights * ~np.isnan(goals[rows, :, None]) * free[rows, None]
            )  # (rows, sums, amounts)
            lengths = np.abs(normals).max(axis=2) + 1e-300
            gaps = np.nan_to_num(goals[rows] - totals[rows]) * normals.any(axis=2) / lengths
            normals /= lengths[:, :, None]
            gram = normals @ normals.swapaxes(1, 2) + 1e-12 * np.eye(len(self.weights))
            moved = amounts[rows] + free[rows] * (np.linalg.solve(gram, gaps[..., None]) * normals).sum(
                axis=1
            )
            amounts[rows] = np.clip(moved, *box.take(rows))
            free[rows] *= amounts[rows] == moved
        return amounts

    def _round(self, wanted: Array, scales: Array, box: Limits, sums: Limits) -> Array:
        """Round to the steps. What the continuous amounts cannot make up for is mended a step at a time."""
        down, amounts, up = (np.clip(self.nearest(wanted, shift), *box) for shift in (-1, 0, 1))
        moves = np.stack([down - amounts, up - amounts], axis=1)  # (rows, 2, amounts)
        # Of moves that mend as much, the one that strays least from what was wanted is taken.
        strays = np.abs((amounts - wanted)[:, None] + moves) / np.maximum(
            np.abs(moves), np.finfo(float).tiny ** 0.5
        )
        rows, lengths = np.arange(len(amounts)), self.reaches
        for _ in range(len(self.axes) + 1):
            if not self.is_discrete.all():
                rest = Limits(*np.where(self.is_discrete, amounts[rows], box.take(rows)))
                amounts[rows] = self._project(amounts[rows], scales[rows], rest, sums.take(rows))
            rows = rows[~self._meets_sums(amounts[rows], sums.take(rows)) & moves[rows].any(axis=(1, 2))]
            if not len(rows):
                break
            totals = (amounts[rows] @ self.weights.T)[:, None, None] + moves[
                rows, :, :, None
            ] * self.weights.T
            misses = Limits(*np.array(sums.take(rows))[:, :, None, None]).misses(totals) @ (1 / lengths)
            costs = np.where(moves[rows] != 0, misses + 1e-9 * strays[rows], np.inf)
            sides, axes = np.divmod(costs.reshape(len(rows), -1).argmin(axis=1), len(self.axes))
            amounts[rows, axes] += moves[rows, sides, axes]
            moves[rows, :, axes] = 0
        return amounts
