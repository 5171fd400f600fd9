"""Work on a large table in blocks that fit the cache and ``working_memory``, spread over the cores."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
from scipy import sparse
from sklearn import config_context, get_config

from skbayes._utils.threads import core_count, one_blas_thread
from skbayes._utils.typing import Array

CACHE_SIZED = 2**15  # the numbers in a block whose temporary arrays stay in the processor's L2 cache
BLAS_SIZED = 2**20  # the numbers in a block on which a matrix product runs at full speed
ARRAYS_PER_BLOCK = 8  # an upper estimate of the temporary arrays that one block needs at once
MIN_PRODUCT_LENGTH = 256  # a matrix product is slow on a block with fewer rows or columns

Item = TypeVar("Item")
Result = TypeVar("Result")

_worker = threading.local()  # marks the threads of a pool, so that they start no pool of their own


def _slices(length: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def blocks(length: int, width: int) -> list[slice]:
    """Split an axis of ``length`` for one pass of products over a matrix whose other axis has ``width``."""
    return _slices(length, max(2 * CACHE_SIZED // max(width, 1), MIN_PRODUCT_LENGTH))


def row_blocks(n_rows: int, row_size: int, elements: int = CACHE_SIZED, min_rows: int = 1) -> list[slice]:
    """Split the rows into slices of about ``elements`` numbers, where one row takes ``row_size``.

    The slices are smaller if one on each core would exceed scikit-learn's ``working_memory``.
    """
    allowed = get_config()["working_memory"] * 2**20 / (8 * ARRAYS_PER_BLOCK * core_count())
    row_size = max(row_size, 1)
    return _slices(n_rows, max(1, int(min(max(elements / row_size, min_rows), allowed / row_size))))


def kernel_blocks(X: Array, n_others: int) -> list[slice]:
    """Split X to evaluate a kernel against ``n_others`` other rows.

    Every block rescales all the other rows again. That costs more in a wide table, so its blocks are longer.
    """
    min_rows = min(24 * X.shape[1], 256, max(len(X), n_others) // 6)
    return row_blocks(len(X), n_others, CACHE_SIZED * min(X.shape[1], 4), min_rows)


def map_blocks(function: Callable[[Item], Result], blocks: Sequence[Item]) -> Iterator[Result]:
    """Yield ``function(block)`` in order, using every allowed core. Consume the result to its end."""
    n_threads = min(core_count(), len(blocks))
    if n_threads < 2 or getattr(_worker, "busy", False):
        yield from map(function, blocks)
        return
    config = get_config()

    def work(block: Item) -> Result:
        _worker.busy = True
        with config_context(**config):
            return function(block)

    with one_blas_thread():
        pool = ThreadPoolExecutor(n_threads)
        try:
            yield from pool.map(work, blocks)
        finally:
            pool.shutdown(cancel_futures=True)


def for_each_block(function: Callable[[Item], None], blocks: Sequence[Item]) -> None:
    """Call ``function`` on every block, for its side effects."""
    for _ in map_blocks(function, blocks):
        pass


def evenly_spaced(rows: Array, size: int) -> Array:
    """Return at most ``size`` evenly spaced rows."""
    return rows[:: max(-(-len(rows) // size), 1)]


def dense(X: Any) -> Array:
    """Return X as an ndarray."""
    return X.toarray() if sparse.issparse(X) else X


def weighted_sum(X: Any, weights: Array) -> Array:
    """Return ``weights @ X``, without a float64 copy of the whole of X."""
    if sparse.issparse(X) or X.dtype == np.float64:
        return weights @ X
    return np.sum([weights[rows] @ X[rows] for rows in blocks(*X.shape)], axis=0)


def matmul(X: Any, matrix: Array) -> Array:
    """Return ``X @ matrix``, without a float64 copy of the whole of X."""
    if sparse.issparse(X) or X.dtype == np.float64:
        return X @ matrix
    return np.vstack([X[rows] @ matrix for rows in blocks(*X.shape)])
