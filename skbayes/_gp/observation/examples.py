"""The training rows of one output in a canonical form, and what a latent fit says of each without it."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace

import numpy as np

from skbayes._gaussian.likelihoods.base import Latent
from skbayes._gp.data import Data
from skbayes._gp.fitting.composite import local_partition
from skbayes._gp.rows import TrainingRows
from skbayes._gp.solvers.base import Posterior
from skbayes._gp.solvers.cg.solver import CGPosterior
from skbayes._gp.solvers.cholesky import CholeskyPosterior
from skbayes._gp.solvers.choose import MAX_EXACT_LEARNING_ROWS
from skbayes._gp.solvers.low_rank import LowRankPosterior
from skbayes._gp.solvers.neighbors import NeighborPosterior
from skbayes._utils.blocks import map_blocks
from skbayes._utils.typing import Array

MAX_JUDGED_ROWS = 3000  # The noise is modelled on at most this many rows.
MANY_NEIGHBORS = 200  # With more neighbours than this, a third as many rows are judged.
BLOCK_ROWS = 400  # Where leaving each row out of all rows costs too much, it is left out of a block of these.


@dataclass(frozen=True, eq=False)
class Examples:
    """Distinct pairs of an input and a target, sorted.

    They are the same however the user's rows were ordered, and whether a row was repeated or weighted.
    """

    X: Array
    y: Array
    counts: Array
    noise_scale: Array
    weights: Array  # the counts, but with exact copies counted once, as ``Data.without_copies`` does

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Array) -> Examples:
        """Return some of the examples."""
        return Examples(*(getattr(self, field.name)[rows] for field in fields(self)))

    def sample(self, size: int) -> Array:
        """Return the sorted indices of at most ``size`` random examples; the same ones at every call."""
        if len(self) <= size:
            return np.arange(len(self))
        return np.sort(np.random.default_rng(0).choice(len(self), size, replace=False))


def distinct_examples(rows: TrainingRows, output: int) -> tuple[Examples, Array]:
    """Return the examples of one output, and the example of each row of non-zero count."""
    data, kept = rows.merged[output], rows.groups >= 0
    groups, y, counts, scales = (
        v[kept] for v in (rows.groups, rows.Y[:, output], rows.counts, rows.noise_scale)
    )
    has_equal_inputs = len(groups) > len(data)
    order = np.lexsort((scales, y, groups)) if has_equal_inputs else np.argsort(groups)
    is_new = np.append(True, np.diff([groups[order], y[order], scales[order]]).any(axis=0))
    places = np.empty(len(y), dtype=int)
    places[order] = np.cumsum(is_new) - 1
    first, counts = order[is_new], np.bincount(places, counts)
    share = (data.without_copies().counts / data.counts)[groups[first]]
    X = data.X[groups[first]] if has_equal_inputs else data.X
    return Examples(X, y[first], counts, scales[first], counts * share), places


def left_out(
    posterior: Posterior, rows: TrainingRows, examples: Examples, wanted: Array, in_blocks: bool = False
) -> Latent:
    """Return the belief about f at the wanted examples, each given all the others or those of its block.

    ``rows`` holds the pseudo-observations of the examples, on which the posterior was conditioned.
    """
    # One count of an example is left out, or all of them if they are copies.
    own = np.where(examples.weights < examples.counts, examples.counts, np.minimum(examples.counts, 1))
    mean, variance, noise = moments_without(posterior, replace(rows, counts=own), wanted, in_blocks)
    return Latent(mean, variance, noise * examples.noise_scale[wanted] ** 2)


def costs_by_row(posterior: Posterior) -> bool:
    """Return whether each row that is left out costs as much as a prediction."""
    return isinstance(posterior, NeighborPosterior | LowRankPosterior)


def affordable_rows(posterior: Posterior) -> int:
    """Return on how many rows a fit is judged, each left out of all the others."""
    size = posterior.size if isinstance(posterior, NeighborPosterior) else 0
    return MAX_JUDGED_ROWS if size <= MANY_NEIGHBORS else MAX_JUDGED_ROWS // 3


def is_costly(posterior: Posterior, n_rows: int) -> bool:
    """Return whether leaving each of so many distinct rows out of all the others takes long."""
    if isinstance(posterior, CholeskyPosterior):
        return n_rows > MAX_EXACT_LEARNING_ROWS
    return costs_by_row(posterior) and n_rows > affordable_rows(posterior)


def moments_without(
    posterior: Posterior, rows: TrainingRows, wanted: Array, in_blocks: bool = False
) -> Array:
    """Return the leave-one-out mean, variance and noise at some of the rows of non-zero count, (3, n).

    They are exact where the solver makes that affordable, and otherwise come from blocks of nearby rows.
    """
    data, groups = rows.merged[0], np.unique(rows.groups[rows.groups >= 0][wanted])
    are_many = costs_by_row(posterior) and len(groups) > MAX_JUDGED_ROWS
    if in_blocks or are_many or isinstance(posterior, CGPosterior):
        moments = _within_blocks(posterior, data)
    else:
        moments = np.ones((3, len(data)))
        moments[:, groups] = posterior.leave_some_out(data, groups)
    return np.array(rows.with_equal_inputs(moments, 0))[:, wanted]


def _within_blocks(posterior: Posterior, data: Data) -> Array:
    """Return the leave-one-out moments of each merged row, given the other rows of its block."""
    rng, prior = np.random.default_rng(0), posterior.prior

    def leave_out(block: Array) -> tuple[Array, Array, Array]:
        part = data.take(block)
        return CholeskyPosterior.given(prior, part).leave_one_out_with_noise(part)

    blocks, moments = (
        local_partition(prior.kernel, data.X, BLOCK_ROWS, len(data), rng),
        np.empty((3, len(data))),
    )
    for block, found in zip(blocks, map_blocks(leave_out, blocks), strict=True):
        moments[:, block] = found
    return moments
