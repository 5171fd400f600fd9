"""Stochastic local search: it maximises a cheap function in a few vectorised rounds of steps."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skbayes._optimize.space.region import Region
from skbayes._optimize.space.walk import step_among
from skbayes._utils.typing import Array

N_CANDIDATES = 560  # the points of the first round; each later round has a quarter as many
STEP_SIZES = (0.15, 0.07, 0.03, 0.01)  # the standard deviation of a step in each round, in the unit cube
N_PARENTS = 8  # the number of best points so far from which a round steps
START_DISTANCE = 0.15  # The points from which the gradient is followed lie at least this far apart.
NUDGE = 1e-6  # the step of a finite difference
FIRST_STEP = 0.05  # the length of a step before the curvature is known
STEP_LENGTHS = np.append(0, 4 * 0.4 ** np.arange(10))  # the multiples of a step that are tried
N_SCREENED = 5000  # the described choices that are tried at the best settings of the other parameters
JUMP_RATE = 0.15  # the probability that a step draws a nominal parameter afresh


class Box(NamedTuple):
    """A part of the unit cube, given by two opposite corners."""

    low: Array | float = 0.0
    high: Array | float = 1.0


class Polish(NamedTuple):
    """From how many of the best points the gradient is followed at the end, and for how many steps."""

    n_starts: int
    n_steps: int


WHOLE_CUBE = Box()


def _neighbours(region: Region, centres: Array, step: float, size: int, rng: np.random.Generator) -> Array:
    space, parents = region.space, centres[rng.integers(len(centres), size=size)]
    # Steps along a random share of the axes serve both ridges and separable functions.
    moves = rng.random(parents.shape) < rng.uniform(0.15, 1, (size, 1))
    units = parents + moves * rng.normal(size=parents.shape) * step
    for j, axis in space.described.items():
        units[:, j] = np.where(moves[:, j], axis.neighbours(parents[:, j], rng), parents[:, j])
    jumps = rng.random((size, len(space.nominal))) < JUMP_RATE
    units[:, space.nominal] = np.where(jumps, rng.random(jumps.shape), units[:, space.nominal])
    if region.walkers is not None and len(region.walkers):  # Most of those steps would leave a narrow region.
        units[::2] = parents[::2] + step / STEP_SIZES[0] * step_among(region.walkers, len(units[::2]), rng)
    return units


def _far_apart(units: Array, size: int) -> Array:
    """Return the first rows, at most ``size``, that lie apart from each other."""
    chosen: list[Array] = []
    while len(units) and len(chosen) < size:
        chosen.append(units[0])
        units = units[np.abs(units - units[0]).max(axis=1) > START_DISTANCE]
    return np.array(chosen)


def _climb(function: Callable[[Array], Array], units: Array, axes: Array, box: Box, n_steps: int) -> Array:
    """Take BFGS steps along some axes from all rows at once, and return where they end.

    They follow a narrow ridge, like the edge of a feasible region, off which random steps would fall.
    SciPy's optimisers take one start at a time, and would call the function far more often.
    """
    units, identity = units.copy(), np.eye(len(axes))
    low, high = (np.broadcast_to(corner, units.shape[1])[axes] for corner in box)

    def values_at(places: Array) -> Array:
        rows = np.repeat(units[:, None], places.shape[1], axis=1)  # (starts, places, all axes)
        rows[:, :, axes] = places
        return function(rows.reshape(-1, units.shape[1])).reshape(len(units), -1)

    x = last_x = units[:, axes]
    values = values_at(x[:, None])[:, 0]
    for step in range(n_steps):
        nudges = np.where(x < 0.5, NUDGE, -NUDGE)
        with np.errstate(invalid="ignore"):
            slopes = (values_at(x[:, None] + nudges[:, None] * identity) - values[:, None]) / nudges
        slopes[~np.isfinite(slopes)] = 0  # A neighbour may be forbidden.
        if step == 0:
            last_slopes = slopes
            curvatures = identity * (np.linalg.norm(slopes, axis=1) / FIRST_STEP + 1e-9)[:, None, None]
        for curvature, move, change in zip(curvatures, x - last_x, last_slopes - slopes, strict=True):
            expected = curvature @ move
            if min(move @ change, move @ expected) > 1e-12:
                curvature += np.outer(change, change) / (move @ change)
                curvature -= np.outer(expected, expected) / (move @ expected)
        is_free = np.where(slopes > 0, x < high, x > low)  # The other axes press against a bound.
        inverses = np.linalg.pinv(curvatures * (is_free[:, :, None] & is_free[:, None]), hermitian=True)
        places = np.clip(x[:, None] + STEP_LENGTHS[:, None] * (slopes[:, None] @ inverses), low, high)
        found = values_at(places)
        last_x, last_slopes = x, slopes
        x, values = places[np.arange(len(x)), found.argmax(axis=1)], found.max(axis=1)
    units[:, axes] = x
    return units


def local_search(
    region: Region,
    function: Callable[[Array], Array],
    starts: Array,
    rng: np.random.Generator,
    box: Box = WHOLE_CUBE,
    polish: Polish | None = None,
) -> tuple[Array, Array]:
    """Return the rows of the region that were tried and their values, best first."""

    def where_admitted(rows: Array) -> Array:
        return np.where(region.admits(rows), function(rows), -np.inf)

    def best(size: int) -> Array:
        return units[np.argsort(-values, kind="stable")[: min(size, max(np.isfinite(values).sum(), 1))]]

    def joined(rows: Array) -> tuple[Array, Array]:
        rows = region.snap(rows)
        return np.vstack([units, rows]), np.concatenate([values, where_admitted(rows)])

    space = region.space
    if region.few is not None:
        units = rng.permutation(space.to_units(region.few))
        values = where_admitted(units) if len(units) else np.zeros(0)
    else:
        spread = box.low + (box.high - box.low) * rng.random((N_CANDIDATES // 2, len(space.axes)))
        near = _neighbours(region, starts, STEP_SIZES[0], N_CANDIDATES // 2, rng)
        units = np.vstack([region.sample(spread, rng), region.snap(np.clip(near, *box))])
        values = where_admitted(units)
        for j, axis in space.described.items():
            screened = np.repeat(best(1), size := min(N_SCREENED, axis.n_distinct), axis=0)
            screened[:, j] = (np.arange(size) + rng.random(size)) / size
            units, values = joined(screened)
        for step in STEP_SIZES:
            units, values = joined(
                np.clip(_neighbours(region, best(N_PARENTS), step, N_CANDIDATES // 4, rng), *box)
            )
        axes = np.flatnonzero(np.isnan(region.held) & [not axis.is_discrete for axis in space.axes])
        if polish and len(axes) and np.isfinite(values).any():
            climbers = _far_apart(best(len(units)), polish.n_starts)
            units, values = joined(
                _climb(lambda rows: where_admitted(region.snap(rows)), climbers, axes, box, polish.n_steps)
            )
    order = np.argsort(-values, kind="stable")[: (values > -np.inf).sum()]
    return units[order], values[order]
