"""Stochastic local search: it maximises a cheap function in a few vectorised rounds of steps."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skbayes._optimize.space.space import Space
from skbayes._utils.typing import Array

N_CANDIDATES = 560  # the points of the first round; each later round has a quarter as many
STEP_SIZES = (0.15, 0.07, 0.03, 0.01)  # the standard deviation of a step in each round, in the unit cube
N_PARENTS = 8  # the number of best points so far from which a round steps
START_DISTANCE = 0.15  # The points from which the gradient is followed lie at least this far apart.
NUDGE = 1e-6  # the step of a finite difference
FIRST_STEP = 0.05  # the length of a step before the curvature is known
STEP_LENGTHS = np.append(0, 4 * 0.4 ** np.arange(10))  # the multiples of a step that are tried
MAX_ENUMERATED = 2000  # In a space of at most this many points, every point is evaluated.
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


def _neighbours(space: Space, centres: Array, step: float, size: int, rng: np.random.Generator) -> Array:
    units = centres[rng.integers(len(centres), size=size)]
    # Steps along a random share of the axes serve both ridges and separable functions.
    moves = rng.random(units.shape) < rng.uniform(0.15, 1, (size, 1))
    units += moves * rng.normal(size=units.shape) * step
    jumps = rng.random((size, len(space.nominal))) < JUMP_RATE
    units[:, space.nominal] = np.where(jumps, rng.random(jumps.shape), units[:, space.nominal])
    return units


def _far_apart(units: Array, size: int) -> Array:
    """Return the first rows, at most ``size``, that lie apart from each other."""
    chosen: list[Array] = []
    while len(units) and len(chosen) < size:
        chosen.append(units[0])
        units = units[np.abs(units - units[0]).max(axis=1) > START_DISTANCE]
    return np.array(chosen)


def _climb(
    function: Callable[[Array], Array], units: Array, axes: Array, box: Box, n_steps: int
) -> tuple[Array, Array]:
    """Take BFGS steps along some axes from all rows at once, and return where they end, with the values.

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
    return units, values


def local_search(
    space: Space,
    function: Callable[[Array], Array],
    starts: Array,
    rng: np.random.Generator,
    box: Box = WHOLE_CUBE,
    polish: Polish | None = None,
) -> tuple[Array, Array]:
    """Return the units that were tried and their values, best first."""
    if space.size <= MAX_ENUMERATED:
        units = rng.permutation(space.to_units(space.all_points()))
        values = function(units)
    else:
        spread = box.low + (box.high - box.low) * rng.random((N_CANDIDATES // 2, len(space.axes)))
        near = _neighbours(space, starts, STEP_SIZES[0], N_CANDIDATES // 2, rng)
        units = space.snap(np.vstack([spread, np.clip(near, *box)]))
        values = function(units)
        for step in STEP_SIZES:
            parents = units[np.argsort(-values, kind="stable")[:N_PARENTS]]
            steps = space.snap(np.clip(_neighbours(space, parents, step, N_CANDIDATES // 4, rng), *box))
            units, values = np.vstack([units, steps]), np.concatenate([values, function(steps)])
        axes = np.flatnonzero([not axis.is_discrete for axis in space.axes])
        if polish and len(axes) and (n_finite := np.isfinite(values).sum()):
            climbers = _far_apart(units[np.argsort(-values, kind="stable")[:n_finite]], polish.n_starts)
            ends, heights = _climb(
                lambda rows: function(space.snap(rows)), climbers, axes, box, polish.n_steps
            )
            units, values = np.vstack([units, space.snap(ends)]), np.concatenate([values, heights])
    order = np.argsort(-values, kind="stable")
    return units[order], values[order]
