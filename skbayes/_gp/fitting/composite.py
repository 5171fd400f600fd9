"""Learn hyperparameters from any number of rows, by a block composite likelihood (Varin et al. 2011).

That is the sum of the exact evidences of small blocks of neighbouring rows. A random subset is sparser than
the data and would miss their fine structure, whereas a block is as dense as they are.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from skbayes._gp.data import Data
from skbayes._gp.exact import block_evidence
from skbayes._gp.fitting.hyperparameters import HyperparameterSpace
from skbayes._gp.fitting.learn import multi_start, search
from skbayes._gp.kernels.base import Kernel
from skbayes._gp.local import kernel_coordinates
from skbayes._gp.prior import Prior
from skbayes._utils.blocks import evenly_spaced
from skbayes._utils.threads import one_blas_thread
from skbayes._utils.typing import Array

BLOCK_ROWS = 480  # the most rows in one block
ROUGH_ROWS, ROUGH_BLOCKS = 320, 6  # the size and the number of the blocks of a rough search


def local_partition(
    kernel: Kernel, X: Array, size: int, max_blocks: int, rng: np.random.Generator
) -> list[Array]:
    """Return the indices of up to ``max_blocks`` random blocks of at most ``size`` neighbouring rows.

    As in a k-d tree, the rows are halved again and again along the column that spans most length scales.
    """
    coordinates = kernel_coordinates(kernel, X)(X)
    blocks = [np.arange(len(X))]
    while max(map(len, blocks)) > size:
        halves = []
        for rows in blocks:
            widest = coordinates[evenly_spaced(rows, 1000)].std(axis=0).argmax()
            halves += np.array_split(rows[np.argsort(coordinates[rows, widest], kind="stable")], 2)
        blocks = [halves[i] for i in rng.permutation(len(halves))[:max_blocks]]
    return [np.sort(rows) for rows in blocks]


def local_blocks(
    kernel: Kernel, data: Data, size: int, max_blocks: int, rng: np.random.Generator
) -> list[Data]:
    """Return the rows of ``local_partition``."""
    return [data.take(rows) for rows in local_partition(kernel, data.X, size, max_blocks, rng)]


def _thinned_blocks(kernel: Kernel, data: Data, n_blocks: int, rng: np.random.Generator) -> list[Data]:
    """Return blocks from ever thinner samples of the rows, which show long-range structure."""
    blocks = []
    halvings = int(np.log2(max(len(data) / BLOCK_ROWS, 1)))
    for level in np.linspace(0, halvings, min(n_blocks, halvings), endpoint=False).astype(int):
        blocks += local_blocks(kernel, data.sample(BLOCK_ROWS * 2**level, rng), BLOCK_ROWS, 1, rng)
    return blocks


def learn_roughly(
    space: HyperparameterSpace, data: Data, rng: np.random.Generator, progress: Callable[[str], None]
) -> Prior:
    """Return hyperparameters from a few small blocks, at the smoothness from which the search starts."""
    prior = multi_start(space, data.sample(ROUGH_ROWS, rng))
    with one_blas_thread():
        dense = local_blocks(prior.kernel, data, ROUGH_ROWS, ROUGH_BLOCKS, rng)
        blocks = [*dense, data.sample(BLOCK_ROWS, rng)]
        evidence, stage = partial(block_evidence, blocks), replace(space, smoothness=())
        return search(
            evidence,
            stage,
            prior,
            Data.join(blocks),
            rng,
            dense_rows=Data.join(dense),
            tolerance=1.0,
            progress=progress,
        )


def learn_from_blocks(
    space: HyperparameterSpace,
    data: Data,
    rng: np.random.Generator,
    progress: Callable[[str], None],
    start: Prior | None = None,
) -> Prior:
    """Return hyperparameters at a cost that hardly grows with the number of rows.

    A ``start`` from ``learn_roughly`` takes the place of the first round.
    """
    prior = start or multi_start(space, data.sample(BLOCK_ROWS, rng))
    # The first round finds the length scales by which the second cuts its blocks.
    rounds = [(8, replace(space, smoothness=())), (40, replace(space, given=None))]
    with one_blas_thread():
        for n_blocks, stage in rounds[start is not None :]:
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
