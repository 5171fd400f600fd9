"""joblib's backends as pools that take one fit at a time.

``Parallel`` pulls its tasks in batches on a callback thread, so it cannot ask for the next fit when a
worker comes free. These pools drive its backend directly. joblib's private names stay in this file.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from queue import Empty, SimpleQueue
from typing import Any

from joblib import Parallel, delayed
from joblib._utils import eval_expr
from joblib.parallel import BatchedCalls

from skbayes._search._folds import Split, Workload
from skbayes._search._ledger import FoldResult, Job

Task = Callable[[Workload, Split], FoldResult]


class Workers(ABC):
    """Runs ``task(workload, splits[job.fold])`` for each job that is submitted."""

    def __init__(self, workload: Workload, splits: Sequence[Split], size: int) -> None:
        self.workload, self.splits, self.size = workload, splits, size
        self.running: dict[Job, Any] = {}
        self._ended: SimpleQueue[tuple[Job, Any]] = SimpleQueue()

    @abstractmethod
    def submit(self, job: Job, task: Task) -> None:
        """Start a job, and put it in ``_ended`` when it is over."""

    @abstractmethod
    def _result(self, job: Job, handle: Any, outcome: Any) -> FoldResult | None:
        """Return an ended job's result or raise its error. None means that it runs again."""

    def capacity(self, pre_dispatch: int | str) -> int:
        """Return how many jobs to hand over at once."""
        if pre_dispatch == "all":
            return 2 * self.size
        return max(int(eval_expr(str(pre_dispatch).replace("n_jobs", str(self.size)))), 1)

    def withdraw(self) -> None:  # noqa: B027
        """Take back the jobs that have not begun, where the backend allows it."""

    def collect(self, wait: bool) -> Iterator[tuple[Job, FoldResult]]:
        """Yield the jobs that have ended; with ``wait``, at least one."""
        while wait or not self._ended.empty():
            try:
                job, outcome = self._ended.get(timeout=0.2)  # an endless wait would block Ctrl-C on Windows
            except Empty:
                continue
            result = self._result(job, self.running.pop(job), outcome)
            if result is not None:
                wait = False
                yield job, result


class SerialWorkers(Workers):
    """Runs a job in this thread when its result is waited for."""

    def submit(self, job: Job, task: Task) -> None:
        self.running[job] = task

    def _result(self, job: Job, handle: Any, outcome: Any) -> FoldResult:
        return handle(self.workload, self.splits[job.fold])

    def capacity(self, pre_dispatch: int | str) -> int:
        return 1

    def withdraw(self) -> None:
        self.running.clear()

    def collect(self, wait: bool) -> Iterator[tuple[Job, FoldResult]]:
        if wait:
            job, task = self.running.popitem()
            yield job, self._result(job, task, None)


class BackendWorkers(Workers):
    """Processes, threads or a third party's backend."""

    def __init__(self, workload: Workload, splits: Sequence[Split], size: int, parallel: Any) -> None:
        super().__init__(workload, splits, size)
        # An ordinary call sets up the folder in which processes share large arrays.
        parallel([delayed(int)()])
        self._backend, self._on_pickle = parallel._backend, parallel._reducer_callback

    def submit(self, job: Job, task: Task) -> None:
        call: Any = task, (self.workload, self.splits[job.fold]), {}
        batch = BatchedCalls([call], self._backend.get_nested_backend(), self._on_pickle)
        self.running[job] = self._backend.submit(batch, callback=lambda out: self._ended.put((job, out)))

    def _result(self, job: Job, handle: Any, outcome: Any) -> FoldResult:
        if self._backend.supports_retrieve_callback:
            return self._backend.retrieve_result_callback(outcome)[0]
        return self._backend.retrieve_result(handle)[0]


class DaskWorkers(Workers):
    """A Dask cluster, through the client of joblib's backend. Each worker gets the data once."""

    MAX_ATTEMPTS = 3

    def __init__(self, workload: Workload, splits: Sequence[Split], size: int, backend: Any) -> None:
        super().__init__(workload, splits, size)
        self._client, self._options = backend.client, backend.submit_kwargs
        self._scatter()

    def _scatter(self) -> None:
        self._client.wait_for_workers(1, timeout=600)
        self._shared = self._client.scatter([self.workload, *self.splits], broadcast=True, hash=False)

    def submit(self, job: Job, task: Task, attempt: int = 1) -> None:
        shared = self._shared
        future = self._client.submit(task, shared[0], shared[1 + job.fold], **self._options | {"pure": False})
        self.running[job] = future, task, attempt, shared
        future.add_done_callback(lambda _: self._ended.put((job, None)))

    def _result(self, job: Job, handle: Any, outcome: Any) -> FoldResult | None:
        future, task, attempt, shared = handle
        try:
            return future.result()
        except CancelledError:
            # Dask itself reruns a dead worker's task, unless the last copy of the data died too.
            if attempt == self.MAX_ATTEMPTS:
                raise
        if shared is self._shared:
            self._scatter()
        self.submit(job, task, attempt + 1)
        return None

    def cancel(self) -> None:
        self._client.cancel([handle[0] for handle in self.running.values()])


@contextmanager
def open_workers(n_jobs: int | None, workload: Workload, splits: Sequence[Split]) -> Iterator[Workers]:
    """Yield the pool that ``n_jobs`` and joblib's configuration call for. An error stops its workers."""
    with Parallel(n_jobs=n_jobs) as parallel:
        backend, size = parallel._backend, parallel._effective_n_jobs()
        if type(backend).__name__ == "DaskDistributedBackend":
            cluster = DaskWorkers(workload, splits, max(size, 1), backend)
            try:
                with backend.retrieval_context():
                    yield cluster
            finally:
                cluster.cancel()
        elif size == 1:
            yield SerialWorkers(workload, splits, 1)
        else:
            workers = BackendWorkers(workload, splits, size, parallel)
            backend.start_call()
            try:
                with backend.retrieval_context():
                    yield workers
            except BaseException:
                backend.abort_everything(ensure_ready=False)
                raise
            finally:
                backend.stop_call()
