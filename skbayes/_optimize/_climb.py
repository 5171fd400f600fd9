"""Maximises a cheap function over a box in a space, in a few vectorised rounds of random steps."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skbayes._optimize._space import Space
from skbayes._typing import Array

POOL = 560
STEP_SIZES = (0.15, 0.07, 0.03, 0.01)
N_CLIMBERS = 8
MAX_LISTED = 2000  # a space of no more points is scored whole
JUMP_RATE = 0.15  # at which a step picks a nominal value afresh
EDGE_RATE = 0.3  # at which a step past a bound ends on it; the others bounce, or trials would crowd there


class Box(NamedTuple):
    """A part of the unit cube. An axis whose ends are equal is held fixed."""

    low: Array | float = 0.0
    high: Array | float = 1.0


WHOLE_CUBE = Box()


def _neighbours(space: Space, centres: Array, step: float, size: int, rng: np.random.Generator) -> Array:
    units = centres[rng.integers(len(centres), size=size)]
    # Steps of mixed lengths along a random share of the axes serve both ridges and separable functions.
    moves = rng.random(units.shape) < rng.uniform(0.15, 1, (size, 1))
    units += moves * rng.normal(size=units.shape) * step * rng.lognormal(0, 0.7, (size, 1))
    jumps = rng.random((size, len(space.nominal))) < JUMP_RATE
    units[:, space.nominal] = np.where(jumps, rng.random(jumps.shape), units[:, space.nominal])
    return np.where(rng.random((size, 1)) < EDGE_RATE, units, 1 - np.abs(1 - np.abs(units)))


def climb(
    space: Space,
    function: Callable[[Array], Array],
    starts: Array,
    rng: np.random.Generator,
    box: Box = WHOLE_CUBE,
) -> tuple[Array, Array]:
    """Return the units that were tried and their values, best first."""
    if space.size <= MAX_LISTED:
        units = rng.permutation(space.to_units(space.all_points()))
        values = function(units)
    else:
        spread = box.low + (box.high - box.low) * rng.random((POOL // 2, len(space.axes)))
        near = _neighbours(space, starts, STEP_SIZES[0], POOL // 2, rng)
        units = space.snap(np.vstack([spread, np.clip(near, *box)]))
        values = function(units)
        for step in STEP_SIZES:
            climbers = units[np.argsort(-values, kind="stable")[:N_CLIMBERS]]
            steps = space.snap(np.clip(_neighbours(space, climbers, step, POOL // 4, rng), *box))
            units, values = np.vstack([units, steps]), np.concatenate([values, function(steps)])
    order = np.argsort(-values, kind="stable")
    return units[order], values[order]
