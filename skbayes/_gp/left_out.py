"""What a posterior believes of its own rows without them, at a cost that the solver can afford."""

import numpy as np

from skbayes._gaussian.likelihoods.base import Latent
from skbayes._gp.data import Data
from skbayes._gp.fitting.composite import local_partition
from skbayes._gp.prior import Prior
from skbayes._gp.solvers.base import Posterior
from skbayes._gp.solvers.cholesky import CholeskyPosterior
from skbayes._utils.blocks import map_blocks
from skbayes._utils.typing import Array

MAX_JUDGED_ROWS = 3000  # A fit is judged, and its noise is modelled, on at most this many rows.
BLOCK_ROWS = 400  # Where leaving each row out of all rows costs too much, it is left out of a block of these.
JUDGED_BLOCKS = 16  # So many of those show what a kernel could do, given more time.


def judged_size(posterior: Posterior) -> int:
    """Return on how many rows a fit is judged by the errors that its solver really makes."""
    return int(min(posterior.rows_to_leave_out or MAX_JUDGED_ROWS, MAX_JUDGED_ROWS))


def without_rows(posterior: Posterior, data: Data, rows: Array | None = None) -> Latent:
    """Return the belief at each merged row, given all others or its block. It holds at ``rows`` only."""
    rows = np.arange(len(data)) if rows is None else np.unique(rows)
    moments = np.ones((3, len(data)))
    if len(rows) <= posterior.rows_to_leave_out:
        moments[:, rows] = posterior.leave_one_out_with_noise(data, rows)
        return Latent(*moments)
    rows, found = in_blocks(posterior.prior, data, len(data))
    moments[:, rows] = found
    return Latent(*moments)


def in_blocks(prior: Prior, data: Data, max_blocks: int) -> tuple[Array, Array]:
    """Return the rows of some blocks of neighbours, and each one's moments given the rest of its block."""

    def leave_out(block: Array) -> Array:
        part = data.take(block)
        return CholeskyPosterior.given(prior, part).leave_one_out_with_noise(part)

    blocks = local_partition(prior.kernel, data.X, BLOCK_ROWS, max_blocks, np.random.default_rng(0))
    return np.concatenate(blocks), np.hstack(list(map_blocks(leave_out, blocks)))
