"""Find a region that only a test describes, and spread points over it by a random walk.

The steps are differences between walkers (ter Braak 2006), so they take on the region's size and shape.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from skbayes._utils.typing import Array

N_WALKERS, N_STEPS = 200, 60
N_PROBES, N_ROUNDS = 1000, 30  # The search for a first point gives up after this many rounds of so many.


def probes(starts: Array, n_axes: int, rng: np.random.Generator) -> Iterator[Array]:
    """Yield the starts, and then rows that crowd where small regions tend to lie.

    A budget leaves a corner, and a tolerance the diagonal. Some rows are sorted, for a chain of orderings.
    """
    if len(starts):
        yield starts
    for _ in range(N_ROUNDS):
        units, kinds = rng.random((N_PROBES, n_axes)), rng.integers(6, size=(N_PROBES, 1))
        diagonal, corners = rng.random((N_PROBES, 1)), rng.integers(2, size=units.shape)
        anchors = np.select([kinds < 2, kinds == 2, kinds == 3], [kinds, diagonal, corners], 0)
        nearness = np.where(kinds < 4, 10 ** -rng.uniform(0, 3, (N_PROBES, 1)), 1)
        is_moved = (kinds > 3) | (rng.random(units.shape) < rng.uniform(0, 2, (N_PROBES, 1)))
        probed = anchors + is_moved * nearness * (units - anchors)
        probed[::20, 1:].sort(axis=1)
        probed[::40, 1:] = 1 - probed[::40, 1:]
        probed[:, 0] = units[:, 0]  # the branch
        yield probed


def step_among(walkers: Array, size: int, rng: np.random.Generator) -> Array:
    """Return steps along the difference of two walkers or along a few axes, by any length."""
    first, second = walkers[rng.integers(len(walkers), size=(2, size))]
    is_moved = rng.random(first.shape) < 2 / first.shape[1]
    lengths, kinds = rng.random((2, size, 1))
    alone = is_moved * rng.normal(size=first.shape) * 10 ** (-3 * lengths**2) / 2
    return np.where(kinds < 0.5, (first - second) * lengths, alone)


def walk(
    starts: Array, snap: Callable[[Array], Array], admits: Callable[[Array], Array], rng: np.random.Generator
) -> Array:
    """Return rows that are spread over the region, given some that lie in it."""
    walkers = starts[np.arange(N_WALKERS) % len(starts)]
    for _ in range(N_STEPS):
        moved = snap(walkers + step_among(walkers, N_WALKERS, rng))
        walkers = np.where(admits(moved)[:, None], moved, walkers)
    return walkers
