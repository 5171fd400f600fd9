"""The package's limits on threads.

The limit on BLAS holds for the whole process, so its users are counted: the first sets it, the last lifts it.
"""

import functools
import threading
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_limit = ExitStack()  # holds the limit while it is in force
_n_users = 0  # the count of open ``one_blas_thread`` blocks, in all threads
_allowed = 1  # the count of threads before the limit was set


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@functools.cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")


def openmp_threads(limit: int | None) -> AbstractContextManager[object]:
    """Return a context that limits scikit-learn's own threads. OpenMP keeps that count for each thread."""
    return _openmp().limit(limits=limit)


@contextmanager
def threaded_fits() -> Iterator[None]:
    """Restore the filters of warnings afterwards, which scikit-learn's fits in threads may leave changed."""
    with one_blas_thread(), warnings.catch_warnings():
        yield


def _thread_counts() -> list[int]:
    return [library["num_threads"] for library in _blas().info()] or [1]


def core_count() -> int:
    """Return how many threads the user allows BLAS; joblib's workers and ``OMP_NUM_THREADS`` lower it."""
    with _lock:
        return _allowed if _n_users else min(_thread_counts())


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep BLAS on one thread. On small matrices its threads cost more than they bring."""
    global _n_users, _allowed
    with _lock:
        if not _n_users:
            counts = _thread_counts()
            _allowed = min(counts)
            # A count of 1 may be another library's temporary limit. If we set ours on top of it, lifting
            # ours would restore that 1 for good.
            if max(counts) > 1:
                _limit.enter_context(_blas().limit(limits=1))
        _n_users += 1
    try:
        yield
    finally:
        with _lock:
            _n_users -= 1
            if not _n_users:
                _limit.close()
