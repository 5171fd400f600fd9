"""Work in blocks of rows: small enough for the cache and ``working_memory``, spread over the cores."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from sklearn import config_context, get_config
from threadpoolctl import ThreadpoolController

from skbayes._typing import Array

CACHE_SIZED = 2**15  # elements: the temporaries of a kernel evaluation then stay in the L2 cache
BLAS_SIZED = 2**20  # elements: enough rows for a matrix product to run at full speed
ARRAYS_PER_BLOCK = 8  # an upper estimate of the temporaries that are alive at once

Item = TypeVar("Item")
Result = TypeVar("Result")


class _Blas:
    """The process-wide thread limit, counted so that nested and concurrent users restore it once."""

    def __init__(self) -> None:
        self.libraries = ThreadpoolController().select(user_api="blas")
        self.lock = threading.Lock()
        self.users = 0
        self.threads = 1
        self.limit: Any = None


_blas = functools.cache(_Blas)
_worker = threading.local()


def core_count() -> int:
    """Return how many threads the user allows BLAS; joblib's workers and ``OMP_NUM_THREADS`` lower it."""
    blas = _blas()
    with blas.lock:
        if not blas.users:
            blas.threads = min((lib.num_threads for lib in blas.libraries.lib_controllers), default=1)
        return blas.threads


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Keep BLAS on one thread. On small matrices its threads cost more than they bring."""
    blas = _blas()
    core_count()
    with blas.lock:
        if not blas.users:
            blas.limit = blas.libraries.limit(limits=1)
        blas.users += 1
    try:
        yield
    finally:
        with blas.lock:
            blas.users -= 1
            if not blas.users:
                blas.limit.restore_original_limits()


def row_blocks(n_rows: int, row_size: int, elements: int = CACHE_SIZED, min_rows: int = 1) -> list[slice]:
    """Split the rows into slices of about ``elements`` numbers, where one row takes ``row_size``."""
    allowed = get_config()["working_memory"] * 2**20 / (8 * ARRAYS_PER_BLOCK * core_count())
    row_size = max(row_size, 1)
    step = max(1, int(min(max(elements / row_size, min_rows), allowed / row_size)))
    return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


def kernel_blocks(X: Array, n_others: int) -> list[slice]:
    """Split X for a kernel against other rows. Each block rescales those, so a wide table needs more rows."""
    return row_blocks(len(X), n_others, min_rows=min(4 * X.shape[1], 128, max(len(X), n_others) // 16))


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

    with single_threaded_blas():
        pool = ThreadPoolExecutor(n_threads)
        try:
            yield from pool.map(work, blocks)
        finally:
            pool.shutdown(cancel_futures=True)


def for_each_block(function: Callable[[Item], None], blocks: Sequence[Item]) -> None:
    """Call ``function`` on every block, for what it writes."""
    for _ in map_blocks(function, blocks):
        pass
