"""The part of a space in which proposals may lie: where the rules hold, at the values that are fixed."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from skbayes._optimize.space.feasibility import centres, conflict
from skbayes._optimize.space.notation import abridge
from skbayes._optimize.space.polytope import Polytope
from skbayes._optimize.space.rules import Allowed, read_allowed
from skbayes._optimize.space.space import Space
from skbayes._optimize.space.walk import N_WALKERS, probes, step_among, walk
from skbayes._utils.typing import Array

MAX_ENUMERATED = 2000  # In a region of at most this many points, every point is evaluated.
MAX_LISTED = 200_000  # Up to this many points are listed to find out whether any is left.
NARROW_SHARE = 0.2  # A region is narrow if less than this share of random points land in it.


class Region:
    """A space with its rules and functions. ``known`` are points from which to walk, if any is allowed."""

    def __init__(
        self,
        space: Space,
        allowed: Allowed = None,
        fixed: Mapping[str, Any] | None = None,
        known: Array | None = None,
    ) -> None:
        self.space, self.allowed, self.fixed, self.known = space, allowed, dict(fixed or {}), known
        rules, self.functions = read_allowed(allowed)
        self.is_whole = not (rules or self.functions or self.fixed)
        self.held = np.full(len(space.axes), np.nan)  # the code of each fixed axis
        self.branches = self._hold_fixed()
        self.polytope = Polytope(space, rules, self.held) if rules else None
        self._centres = np.empty((0, len(space.axes)))  # the units of a point well within the rules
        if self.polytope:
            found = centres(self.polytope, self.branches)
            if not found:
                culprits = conflict(space, rules, self.held, self.branches)
                problem = "contradict each other" if len(culprits) > 1 else "cannot be met"
                raise ValueError(
                    f"In allowed, {' and '.join(map(abridge, culprits))} {problem}, given the bounds and "
                    f"steps of the space{f' and fixed={self.fixed}' if self.fixed else ''}. "
                    "Loosen one of them."
                )
            self.branches, middles = list(found), np.full((len(found), len(space.axes)), 0.5)
            middles[:, 0] = space.axes[0].to_unit(np.array(self.branches))
            points = self.polytope.points(space.from_units(middles), np.array(list(found.values())))
            self._centres = space.to_units(points)

    def _hold_fixed(self) -> list[int]:
        """Note the codes of the fixed values, and return the branches that have them all."""
        space, branches = self.space, np.ones(len(self.space.branches), dtype=bool)
        for name, value in self.fixed.items():
            columns = [j for j, other in enumerate(space.names) if j and other == name]
            self.held[columns] = np.array([space.axes[j].code(value) for j in columns], dtype=float)
            branches &= (space.active & ~np.isnan(self.held))[:, columns].any(axis=1)
        if not branches.any():
            raise ValueError(f"No branch of the space has all of fixed={self.fixed}. Leave one of them out.")
        return np.flatnonzero(branches).tolist()

    def snap(self, units: Array) -> Array:
        """Move each row to a point that has the fixed values and, nearly always, meets the rules."""
        space = self.space
        if len(self.branches) < len(space.branches):
            units, branches = units.copy(), space.axes[0].from_unit(np.clip(units[:, 0], 0, 1)).astype(int)
            others = np.take(self.branches, branches, mode="wrap")
            units[:, 0] = space.axes[0].to_unit(np.where(np.isin(branches, self.branches), branches, others))
        if not (self.polytope or self.fixed):
            return space.snap(units)
        points = self.points(np.clip(units, 0, 1))
        return space.to_units(self.polytope.repair(points) if self.polytope else points)

    def points(self, units: Array) -> Array:
        """Return the points at these places, with the fixed values to their last digit."""
        points = self.space.from_units(units)
        if self.fixed:
            points = np.where(np.isnan(self.held) | np.isnan(points), points, self.held)
        return self.polytope.with_exact_zeros(points) if self.polytope else points

    def has_fixed_values(self, points: Array) -> Array:
        is_held = np.isnan(self.held) | np.isnan(points) | np.isclose(points, self.held, rtol=1e-12, atol=0)
        return np.isin(points[:, 0], self.branches) & is_held.all(axis=1)

    def holds(self, points: Array, as_written: bool = False) -> Array:
        """Tell which points lie in the region. ``as_written``, a mixture's shares may have been rounded."""
        holds = self.has_fixed_values(points)
        if self.polytope:
            holds &= self.polytope.holds(points, as_written)
        for function in self.functions:
            holds[holds] = [bool(function(self.space.params(point))) for point in points[holds]]
        return holds

    def admits(self, units: Array) -> Array:
        """Tell which snapped rows lie in the region."""
        if not (self.polytope or self.functions):
            return np.ones(len(units), dtype=bool)
        return self.holds(self.points(units))

    def stand_ins(self, units: Array) -> Array:
        """Return the nearest rows in the region, of those trials that have one; if none has, of all."""
        units = self.snap(units)
        return units[is_in] if (is_in := self.admits(units)).any() else units

    def listed(self, limit: int = MAX_LISTED) -> Array | None:
        """Return the points that meet the rules, in ``ParameterGrid``'s order; None if there are too many.

        The functions are not asked.
        """
        space, blocks, room = self.space, [], max(limit, MAX_LISTED if self.polytope else 0)
        for branch in self.branches:
            columns, block = list(space.branches[branch].values()), np.full((1, len(space.axes)), np.nan)
            block[:, 0] = branch
            for j in columns:
                is_free = np.isnan(self.held[j])
                if is_free and len(block) * float(space.axes[j].size) > room:
                    return None
                codes = np.array(space.axes[j].all_codes() if is_free else self.held[[j]])
                block = np.repeat(block, len(codes), axis=0)
                block[:, j] = np.tile(codes, len(block) // len(codes))
                block = block[self.polytope.could_hold(block)] if self.polytope else block
            blocks.append(block)
            if sum(map(len, blocks)) > limit:
                return None
        return np.vstack(blocks)

    @cached_property
    def few(self) -> Array | None:
        """All points that meet the rules, if they are few enough to evaluate each."""
        return self.listed(MAX_ENUMERATED)

    def _scatter(self, units: Array, rng: np.random.Generator) -> Array:
        """Snap random rows. That puts most on the rules' edges, so half are drawn inwards again."""
        units = self.snap(units)
        if self.polytope:
            inner, columns = units[::2], self.polytope.columns
            targets = self._centres[np.abs(inner[:, :1] - self._centres[:, 0]).argmin(axis=1)]
            inner[:, columns] += rng.random((len(inner), 1)) * (targets - inner)[:, columns]
            units[::2] = self.snap(inner)
        return units

    @cached_property
    def walkers(self) -> Array | None:
        """Rows that are spread over a narrow region, or none if it was not found; None for a wide one."""
        if not (self.polytope or self.functions):
            return None
        rng, shape = np.random.default_rng(0), (N_WALKERS, len(self.space.axes))
        if self.admits(self._scatter(rng.random(shape), rng)).mean() >= NARROW_SHARE:
            return None
        starts = (
            self._centres
            if self.known is None
            else np.vstack([self._centres, self.space.to_units(self.known)])
        )
        for units in probes(starts, shape[1], rng):
            if len(found := (units := self.snap(units))[self.admits(units)]):
                return walk(found, self.snap, self.admits, rng)
        return units[:0]

    def sample(self, units: Array, rng: np.random.Generator) -> Array:
        """Turn random rows of the cube into snapped ones, of which a fair share lie in the region."""
        if self.walkers is None or not len(self.walkers):
            return self._scatter(units, rng)
        units = self.walkers[rng.integers(len(self.walkers), size=len(units))]
        units[::2] = self.snap(units[::2] + step_among(self.walkers, len(units[::2]), rng))
        return units
