"""Hyperparameters at any size, from the exact evidence of blocks of neighbouring rows.

A random subset is sparser than the data, and so blind to its fine structure; a block keeps the density.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from skbayes._gp._blocks import single_threaded_blas
from skbayes._gp._data import Data
from skbayes._gp._exact import block_evidence
from skbayes._gp._kernel import Kernel
from skbayes._gp._learn import pilot, search
from skbayes._gp._local import kernel_coordinates
from skbayes._gp._prior import Prior
from skbayes._gp._space import Space

BLOCK_ROWS = 480


def local_blocks(
    kernel: Kernel, data: Data, size: int, max_blocks: int, rng: np.random.Generator
) -> list[Data]:
    """Halve the rows along the widest length-scaled column until no block exceeds ``size``; keep some."""
    factors = kernel_coordinates(kernel, data.X)[1]
    blocks = [np.arange(len(data))]
    while max(map(len, blocks)) > size:
        halves = []
        for rows in blocks:
            widest = (data.X[rows[:: -(-len(rows) // 1000)]].std(axis=0) * factors).argmax()
            halves += np.array_split(rows[np.argsort(data.X[rows, widest], kind="stable")], 2)
        blocks = [halves[i] for i in rng.permutation(len(halves))[:max_blocks]]
    return [data.take(np.sort(rows)) for rows in blocks]


def _thinned_blocks(kernel: Kernel, data: Data, n_blocks: int, rng: np.random.Generator) -> list[Data]:
    """Return blocks from ever thinner samples of the rows, which see the long range."""
    blocks = []
    halvings = int(np.log2(max(len(data) / BLOCK_ROWS, 1)))
    for level in np.linspace(0, halvings, min(n_blocks, halvings), endpoint=False).astype(int):
        blocks += local_blocks(kernel, data.sample(BLOCK_ROWS * 2**level, rng), BLOCK_ROWS, 1, rng)
    return blocks


def learn_from_blocks(
    space: Space, data: Data, rng: np.random.Generator, progress: Callable[[str], None]
) -> Prior:
    """Return hyperparameters at a cost that hardly grows with the number of rows."""
    prior = pilot(space, data.sample(BLOCK_ROWS, rng))
    # The first round finds the length scales by which the second cuts its blocks.
    rounds = [(8, replace(space, smoothness=())), (40, replace(space, given=None))]
    with single_threaded_blas():
        for n_blocks, stage in rounds:
            dense = local_blocks(prior.kernel, data, BLOCK_ROWS, n_blocks, rng)
            blocks = dense + _thinned_blocks(prior.kernel, data, n_blocks // 4, rng)
            rows = Data.join(blocks)
            prior = search(
                partial(block_evidence, blocks),
                stage,
                prior,
                rows,
                rng,
                dense_rows=Data.join(dense),
                tolerance=max(len(rows) / 5000, 0.1),
                progress=progress,
            )
    return prior
