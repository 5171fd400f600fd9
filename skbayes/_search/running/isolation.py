"""Tasks in processes of their own, which can be killed whatever they are doing.

Native code that never returns to Python can only be ended with its process, and joblib's pools cannot lose
one process without losing them all. ``child.py`` has the other end of the conversation.
"""

from __future__ import annotations

import os
import pickle
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import IO, Any

from skbayes._search.running import child
from skbayes._search.running.child import Reply, dumps, kill_with_descendants, receive, send
from skbayes._search.running.tasks import Crash, Task

# Windows has no fork, and the system libraries of macOS do not survive one.
CAN_FORK = sys.platform == "linux"
MAX_TIMEOUT = 1e6  # Timers overflow on some platforms not far above this many seconds (11 days).


class Isolation:
    """Runs each task in an idle process, or else in a new one. Several threads may call ``run`` at once.

    A process gets the shared data once. The timeout counts from when it has loaded the data and the task.
    """

    def __init__(
        self,
        shared: Sequence[Any],
        timeout: float | None = None,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self.shared, self._launcher = shared, _Launcher(environment or {})
        self.timeout = float(timeout) if timeout is not None and timeout < MAX_TIMEOUT else None
        self._idle: list[_Process] = []
        self._busy: set[_Process] = set()
        self._is_closed = False
        self._lock = threading.Lock()

    def run(self, task: Task) -> Any:
        """Return the task's result or a ``Crash``. A task that cannot be sent raises ``PicklingError``."""
        with self._lock:
            if self._is_closed:
                raise CancelledError
            process = self._idle.pop() if self._idle else self._launcher.start()
            self._busy.add(process)
        is_reusable = False
        try:
            reply = process.run(task, self.shared, self.timeout)
            is_reusable = not process.was_killed
        finally:
            with self._lock:
                self._busy.remove(process)
                if is_reusable and not self._is_closed:
                    self._idle.append(process)
                else:
                    process.close()
        print(reply.printed, end="")
        if reply.traceback:
            raise reply.result from ChildProcessError(reply.traceback)
        return reply.result

    def close(self) -> None:
        """Kill all processes, and refuse further tasks."""
        with self._lock:
            self._is_closed = True
            for process in self._busy:
                process.kill()
            while self._idle:
                self._idle.pop().close()
            self._launcher.close()


class _Launcher:
    """Starts isolated processes.

    A new interpreter takes seconds to import the libraries. So where possible a server does that alone,
    and the processes are forks of it. The caller is never forked, as OpenMP hangs in a fork after use.
    """

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment
        self._interpreters: list[subprocess.Popen[bytes]] = []
        self._orders: socket.socket | None = None

    def start(self) -> _Process:
        (their_input, requests), (replies, their_output) = os.pipe(), os.pipe()
        try:
            if CAN_FORK:
                socket.send_fds(self._fork_server(), [b"."], [their_input, their_output])
            else:
                self._run_python(child.serve, their_input, their_output)
        finally:
            os.close(their_input)
            os.close(their_output)
        return _Process(os.fdopen(requests, "wb"), os.fdopen(replies, "rb"))

    def _fork_server(self) -> socket.socket:
        if self._orders is None:
            self._orders, their_end = socket.socketpair()
            with their_end:
                self._run_python(child.fork_on_request, their_end.fileno())
        return self._orders

    def _run_python(self, function: Any, stdin: int, stdout: int | None = None) -> None:
        script = f"import sys; sys.path[:] = sys.argv[1:]; import {child.__name__} as child; "
        command = [sys.executable, "-c", f"{script}child.{function.__name__}()", *map(str, sys.path)]
        environment = {**os.environ, **self._environment}
        self._interpreters.append(
            subprocess.Popen(command, stdin=stdin, stdout=stdout, env=environment, start_new_session=True)
        )

    def close(self) -> None:
        """Wait until the processes, which must have been killed, are gone."""
        if self._orders:
            self._orders.shutdown(socket.SHUT_WR)  # Closing is not enough if the caller has been forked.
            self._orders.close()
            self._orders = None
        for interpreter in self._interpreters:
            interpreter.wait()


class _Process:
    """The caller's end of one process."""

    def __init__(self, requests: IO[bytes], replies: IO[bytes]) -> None:
        self._requests, self._replies = requests, replies
        self._has_data = self.was_killed = False
        try:
            self._pid = int(receive(replies))
        except BaseException as error:
            requests.close()  # The process ends itself when it sees that.
            replies.close()
            if isinstance(error, EOFError):
                raise ChildProcessError(f"{sys.executable} could not start a worker.") from None
            raise

    def run(self, task: Task, shared: Sequence[Any], timeout: float | None) -> Reply:
        start, timer = time.monotonic(), None
        try:
            self._load(task, shared, timeout)
            start = time.monotonic()
            if timeout:
                timer = threading.Timer(timeout, self.kill)
                timer.start()
            return pickle.loads(receive(self._replies))
        except EOFError:
            seconds = time.monotonic() - start
            self.kill()
            if timer and seconds >= timer.interval:
                return Reply(Crash(TimeoutError(f"It ran for longer than {timeout:g} seconds."), seconds))
            return Reply(Crash(ChildProcessError("Its process died."), seconds))
        finally:
            if timer and timer.is_alive():
                timer.cancel()
                timer.join()

    def _load(self, task: Task, shared: Sequence[Any], timeout: float | None) -> None:
        """Send a task, and wait until the process begins it."""
        try:
            request = dumps((task, None if self._has_data else shared, timeout))
        except Exception as error:  # An object may refuse to be pickled with any error.
            raise pickle.PicklingError(repr(error)) from error
        with suppress(OSError):  # If the process has died, the missing reply will show it.
            send(self._requests, request)
        if complaint := receive(self._replies):
            raise pickle.PicklingError(complaint.decode())
        self._has_data = True

    def kill(self) -> None:
        if not self.was_killed:
            self.was_killed = True
            kill_with_descendants(self._pid)

    def close(self) -> None:
        self.kill()
        self._replies.close()
        with suppress(OSError):  # It may hold bytes that can no longer be written.
            self._requests.close()
