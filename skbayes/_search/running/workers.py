"""Pools that take one job at a time, and know nothing of what a job computes.

joblib's ``Parallel`` pulls its tasks in batches on a callback thread, so it cannot ask for the next job when
a worker comes free. These pools drive its backends directly.
"""

from __future__ import annotations

import math
import threading
import time
import uuid
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pickle import PicklingError
from queue import Empty, SimpleQueue
from typing import Any

from joblib import Parallel, delayed, parallel_config
from joblib._parallel_backends import LokyBackend, PoolManagerMixin, SequentialBackend
from joblib._utils import eval_expr
from joblib.externals.loky.process_executor import TerminatedWorkerError
from joblib.parallel import BatchedCalls

from skbayes._search.running.interrupt import call_until
from skbayes._search.running.isolation import Isolation
from skbayes._search.running.tasks import Crash, Task

__all__ = ["Crash", "Task", "Workers", "open_workers"]

POLL_SECONDS = 0.2  # The longest single wait. An endless one would block Ctrl-C on Windows.


class Quarantine:
    """A process that runs one task at a time. If it dies, the cause is known and nothing else is lost."""

    def __init__(self, shared: Sequence[Any]) -> None:
        self.n_suspects: float = 0  # This many of the next tasks might kill the calling process.
        self._isolation = Isolation(shared)
        self._lock = threading.Lock()

    def guard(self, task: Task) -> Task:
        """Return a task that is safe to run in the calling process. A suspect is sent to the quarantine."""
        if self.n_suspects < 1:
            return task
        self.n_suspects -= 1
        return Task(partial(self.run, task))

    def run(self, task: Task) -> Any:
        """Return the task's result, or a ``Crash``. After a crash, every later task is a suspect."""
        try:
            with self._lock:
                result = self._isolation.run(task)
        except PicklingError:  # It cannot leave this process, and nor can the next ones.
            self.n_suspects = 0
            return task.run(self._isolation.shared)
        if isinstance(result, Crash):
            self.n_suspects = math.inf
        return result

    def close(self) -> None:
        self._isolation.close()


class Workers:
    """A pool of ``size`` workers. This base class runs a job in the calling thread when it is waited for."""

    def __init__(self, shared: Sequence[Any], size: int) -> None:
        self.shared, self.size = shared, size
        self.running: dict[Any, Any] = {}  # From each submitted job to what is needed to get its result.
        self.quarantine = Quarantine(shared)

    def capacity(self, pre_dispatch: int | str) -> int:
        """Return how many jobs may be submitted and unfinished at once."""
        return 1

    def submit(self, job: Hashable, task: Task) -> None:
        """Hand over a task. ``job`` is the key under which ``collect`` gives its result."""
        self.running[job] = self.quarantine.guard(task)

    def collect(self, until: float, take: Callable[[Any, Any], None]) -> None:
        """Give ``take`` each job that has ended, with its result. If none has, wait for one until this time.

        A generator would turn a job's ``StopIteration`` into another exception.
        """
        if time.monotonic() < until:
            job, task = self.running.popitem()
            for result in call_until(until, partial(task.run, self.shared)):
                take(job, result)

    def withdraw(self) -> None:
        """Take back the jobs that have not begun, where the backend allows it."""
        self.running.clear()

    def abandon(self) -> None:
        """Give up all jobs, and end those that have begun where the backend allows it."""
        self.running.clear()

    def close(self) -> None:
        self.quarantine.close()
        self.abandon()


class ParallelWorkers(Workers, ABC):
    """A pool whose jobs run in the background. Each puts itself in the queue ``_ended`` when it is over."""

    def __init__(self, shared: Sequence[Any], size: int) -> None:
        super().__init__(shared, size)
        self._ended: SimpleQueue[tuple[Hashable, Any]] = SimpleQueue()

    @abstractmethod
    def _result(self, job: Hashable, outcome: Any) -> Any:
        """Take an ended job out of ``running`` and return its result, or else submit it again."""

    @abstractmethod
    def _end_jobs(self) -> None:
        """End the jobs in ``running``, and leave the pool able to take new ones."""

    def _on_end(self, job: Hashable) -> Any:
        """Return the callback for a job's end."""
        ended = self._ended
        return lambda outcome: ended.put((job, outcome))

    def capacity(self, pre_dispatch: int | str) -> int:
        if pre_dispatch == "all":
            return 2 * self.size
        return max(int(eval_expr(str(pre_dispatch).replace("n_jobs", str(self.size)))), 1)

    def collect(self, until: float, take: Callable[[Any, Any], None]) -> None:
        while (seconds := until - time.monotonic()) > 0 or not self._ended.empty():
            try:
                job, outcome = self._ended.get(timeout=min(max(seconds, 0), POLL_SECONDS))
            except Empty:
                continue
            result = self._result(job, outcome)
            if job not in self.running:
                until = -math.inf
                take(job, result)

    def withdraw(self) -> None:
        """Do nothing, because a submitted job may already have begun."""

    def abandon(self) -> None:
        self._end_jobs()
        self.running.clear()
        self._ended = SimpleQueue()  # The abandoned jobs report to the old queue, which nobody reads.


class IsolatedWorkers(ParallelWorkers):
    """Processes that are killed at a timeout. A thread waits for each."""

    def __init__(self, shared: Sequence[Any], size: int, timeout: float, thread_limits: dict[str, str]):
        super().__init__(shared, size)
        self._new_isolation = partial(Isolation, shared, timeout, thread_limits)
        self._isolation, self._threads = self._new_isolation(), ThreadPoolExecutor(size)

    def capacity(self, pre_dispatch: int | str) -> int:
        return 1 if self.size == 1 else super().capacity(pre_dispatch)

    def submit(self, job: Hashable, task: Task) -> None:
        self.running[job] = self._threads.submit(self._isolation.run, task)
        self.running[job].add_done_callback(self._on_end(job))

    def _result(self, job: Hashable, outcome: Any) -> Any:
        try:
            return self.running.pop(job).result()
        except PicklingError as error:
            raise TypeError(
                "fit_timeout runs each fit in another process, so the estimator, the scorer and the data "
                f"must be picklable. Make them so, or set fit_timeout=None. Pickling gave {error}"
            ) from error

    def _end_jobs(self) -> None:
        self._isolation.close()
        self._threads.shutdown()
        self._isolation, self._threads = self._new_isolation(), ThreadPoolExecutor(self.size)


class BackendWorkers(ParallelWorkers):
    """Processes, threads or a third party's joblib backend."""

    def __init__(self, shared: Sequence[Any], size: int, parallel: Any) -> None:
        super().__init__(shared, size)
        # An ordinary call sets up the folder in which processes share large arrays.
        parallel([delayed(int)()])
        self._parallel, self._backend = parallel, parallel._backend
        self._is_aborted = False

    def submit(self, job: Hashable, task: Task) -> None:
        if self._is_aborted:
            self._parallel._initialize_backend()
            self._is_aborted = False
        if getattr(self._backend, "uses_threads", False):
            task = self.quarantine.guard(task)
        call: Any = task.function, task.arguments(self.shared), {}
        batch = BatchedCalls([call], self._backend.get_nested_backend(), self._parallel._reducer_callback)
        try:
            self.running[job] = self._backend.submit(batch, callback=self._on_end(job)), task
        except TerminatedWorkerError:  # An earlier job has killed a worker, so the pool must be restarted.
            self._abort()
            self.submit(job, task)

    def _result(self, job: Hashable, outcome: Any) -> Any:
        future, task = self.running.pop(job)
        try:
            if self._backend.supports_retrieve_callback:
                return self._backend.retrieve_result_callback(outcome)[0]
            return self._backend.retrieve_result(future)[0]
        except TerminatedWorkerError:
            # One dead worker ends all the jobs of its pool. Each is run again alone to find the cause.
            return self.quarantine.run(task)

    def _end_jobs(self) -> None:
        if self.running:  # Idle processes stay, as joblib's do, so that the next search need not start them.
            self._await_dispatch()
            self._abort()

    def _await_dispatch(self) -> None:
        """Let loky pass on the jobs that it has just got. Its thread crashes if it is aborted before that."""
        futures = [future for future, _ in self.running.values() if isinstance(future, Future)]
        until = time.monotonic() + POLL_SECONDS
        while time.monotonic() < until and not all(future.running() or future.done() for future in futures):
            time.sleep(0.001)

    def _abort(self) -> None:
        self._is_aborted = True
        self._backend.abort_everything(ensure_ready=False)


class _DaskData:
    """All the shared data as one object, of which Dask keeps a copy on each worker while any job needs it."""

    def __init__(self, shared: Sequence[Any]) -> None:
        self.shared, self.key = shared, uuid.uuid4().hex


_isolations: dict[str, Isolation] = {}  # On a Dask worker, the processes of each search with a timeout.


def _run_on_dask(task: Task, timeout: float | None, data: _DaskData) -> Any:
    if timeout is None:
        # A task's own parallel work goes to the cluster, since joblib can start no process on a Dask worker.
        with parallel_config(backend="dask"):
            return task.run(data.shared)
    new = Isolation(data.shared, timeout)
    isolation = _isolations.setdefault(data.key, new)
    if isolation is new:  # If the search dies, its processes end when Dask lets go of its data.
        weakref.finalize(data, _close_isolation, data.key)
    return isolation.run(task)


def _close_isolation(key: str) -> None:
    if isolation := _isolations.pop(key, None):
        isolation.close()


class DaskWorkers(ParallelWorkers):
    """A Dask cluster, through the client of joblib's backend. Each worker gets the shared data once."""

    MAX_ATTEMPTS = 3  # A job that the cluster has lost this often goes to the quarantine.

    def __init__(self, shared: Sequence[Any], size: int, timeout: float | None, backend: Any) -> None:
        super().__init__(shared, size)
        self._client, self._options = backend.client, backend.submit_kwargs | {"pure": False}
        self._timeout, self._data = timeout, _DaskData(shared)
        self._scatter()

    def _scatter(self) -> None:
        self._client.wait_for_workers(1, timeout=600)
        self._scattered = self._client.scatter(self._data, broadcast=True, hash=False)
        # Dask drops the copies of data beyond the number of tasks that await it, and sends them again later.
        # These tasks ask for a resource that no worker has, so they await it until the search ends.
        options = {"resources": {"skbayes-never": 1}, "pure": False}
        self._holders = [self._client.submit(id, self._scattered, **options) for _ in range(self.size)]

    def close(self) -> None:
        super().close()
        for holder in self._holders:
            holder.release()

    def submit(self, job: Hashable, task: Task, attempt: int = 1) -> None:
        function = partial(_run_on_dask, task, self._timeout)
        future = self._client.submit(function, self._scattered, **self._options)
        self.running[job] = future, task, attempt, self._scattered
        future.add_done_callback(self._on_end(job))

    def _result(self, job: Hashable, outcome: Any) -> Any:
        from distributed import KilledWorker

        future, task, attempt, scattered = self.running.pop(job)
        try:
            return future.result()
        except (CancelledError, KilledWorker) as error:
            # Dask itself reruns a dead worker's task. It cancels it if the last copy of the data died too.
            if attempt == self.MAX_ATTEMPTS or isinstance(error, KilledWorker):
                return self.quarantine.run(task)
        if scattered is self._scattered:  # No other job has sent the data again yet.
            self._scatter()
        self.submit(job, task, attempt + 1)
        return None

    def _end_jobs(self) -> None:
        self._client.cancel([future for future, *_ in self.running.values()])
        if self._timeout is not None:
            self._client.run(_close_isolation, self._data.key, on_error="ignore")


@contextmanager
def open_workers(
    n_jobs: int | None, shared: Sequence[Any], timeout: float | None = None
) -> Iterator[Workers]:
    """Yield the pool that ``n_jobs`` and joblib's configuration call for. Its jobs end on exit.

    A job that runs for longer than ``timeout`` seconds is killed, and its result is a ``Crash``.
    """
    parallel = Parallel(n_jobs=n_jobs)
    is_dask = type(parallel._backend).__name__ == "DaskDistributedBackend"
    with ExitStack() as stack:
        workers: Workers
        if timeout is not None and not is_dask:
            workers = _isolated_workers(parallel, shared, timeout)
        else:
            stack.enter_context(parallel)
            backend, size = parallel._backend, parallel._effective_n_jobs()
            if is_dask:
                workers = DaskWorkers(shared, max(size, 1), timeout, backend)
            elif size == 1:
                workers = Workers(shared, 1)
            else:
                workers = BackendWorkers(shared, size, parallel)
                backend.start_call()
                stack.callback(backend.stop_call)
        with closing(workers), parallel._backend.retrieval_context():
            yield workers


def _isolated_workers(parallel: Any, shared: Sequence[Any], timeout: float) -> IsolatedWorkers:
    """Return as many processes as one of joblib's local backends would have workers."""
    backend, size = parallel._backend, parallel._effective_n_jobs()
    if not isinstance(backend, SequentialBackend | PoolManagerMixin | LokyBackend):
        raise ValueError(
            f"fit_timeout cannot end a fit on {type(backend).__name__}. "
            "Use one of joblib's own backends or Dask, or set fit_timeout=None."
        )
    return IsolatedWorkers(shared, size, timeout, backend._prepare_worker_env(size))
