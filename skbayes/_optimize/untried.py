"""The points of a region that no trial stands for, and how to spread trials over them without a model."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist, pdist
from scipy.stats import qmc
from sklearn.utils import gen_batches

from skbayes._optimize.rounding import rounding_margins
from skbayes._optimize.space.region import MAX_ENUMERATED, Region
from skbayes._utils.typing import Array

DESIGN_SIZES = 4, 12  # the least and the most points that are tried before the surrogate is used
N_DESIGNS = 20  # the number of designs of which the best is taken
SAME_PLACE = 2e-6  # Settings that are closer than this share of each continuous axis count as one.
N_MAXIMIN = 16  # An exploring trial is the most remote of this many random points.
MAX_DRAWS = 5  # the batches of random points among which a new one is sought


def first_design(region: Region, seed: int) -> Array:
    """Return the first points: the centre, and the most widely spread of a few Latin hypercubes."""
    space, rng = region.space, np.random.default_rng([seed])
    size = int(np.clip(1 + space.n_dimensions // 4 + len(region.branches), *DESIGN_SIZES))
    sampler = qmc.LatinHypercube(len(space.axes), seed=rng)
    designs = np.array([sampler.random(size) for _ in range(N_DESIGNS)])
    designs[:, 0, [j for j in space.ordered if j not in space.nominal]] = 0.5
    designs = region.sample(np.vstack(list(designs)), rng).reshape(designs.shape)
    return region.points(designs[np.argmax([pdist(space.places(design)).min() for design in designs])])


class Untried:
    """A region less the ``points`` of its trials, of which those that ``may_be_rounded`` came from people."""

    def __init__(
        self, region: Region, points: Array, key: Callable[[Array], Hashable], may_be_rounded: Array
    ) -> None:
        self.region, self.space, self.points, self.may_be_rounded = (
            region,
            region.space,
            points,
            may_be_rounded,
        )
        self.units, self.taken = self.space.to_units(points), set(map(key, points))
        self._margins = np.array([0 if axis.is_discrete else SAME_PLACE for axis in self.space.axes])

    @cached_property
    def _rounded_margins(self) -> Array:
        """Around each trial, the part of the unit cube that would be run as the same setting."""
        margins = np.zeros(self.units.shape)
        margins[self.may_be_rounded] = rounding_margins(self.space, self.points[self.may_be_rounded])
        return np.maximum(margins, self._margins)

    def has(self, point: Array, once_rounded: bool = False) -> bool:
        """Tell whether a point differs from every trial, perhaps even once it is rounded as they were."""
        if self.space.key(point) in self.taken:
            return False
        margins = self._rounded_margins if once_rounded else self._margins
        return not (np.abs(self.units - self.space.to_units(point[None])) <= margins).all(axis=1).any()

    def first(self, points: Array, once_rounded: bool = False) -> Array | None:
        """Return the first of these points that is untried and in the region."""
        for rows in gen_batches(len(points), 20) if len(points) else ():
            for point in points[rows][self.region.holds(points[rows])]:
                if self.has(point, once_rounded):
                    return point
        return None

    def remote(self, rng: np.random.Generator) -> Array | None:
        """Return a random point: of the first few, the one that lies farthest from all trials."""
        space, region = self.space, self.region
        for _ in range(MAX_DRAWS if region.few is None else 1):
            if region.few is None:
                points = region.points(region.sample(rng.random((MAX_ENUMERATED, len(space.axes))), rng))
            else:
                points = rng.permutation(region.few)
            places = space.places(space.to_units(points[:N_MAXIMIN]))
            distances = cdist(places, space.places(self.units)).min(axis=1, initial=np.inf)
            points[:N_MAXIMIN] = points[np.argsort(-distances, kind="stable")]
            if (point := self.first(points)) is not None:
                return point
        # Draws can miss the last few points of a finite region.
        listed = region.listed() if region.few is None else None
        return None if listed is None else self.first(listed)
