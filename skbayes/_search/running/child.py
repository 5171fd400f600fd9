"""What an isolated process does, and the messages that it exchanges with its caller.

It first sends its process id. Then, for each request ``(task, shared data or None, timeout)``, it sends a
complaint if it cannot load the request. Otherwise it sends an empty message, and a ``Reply`` after the task.
"""

from __future__ import annotations

import faulthandler
import io
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
import traceback
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress
from queue import SimpleQueue
from typing import IO, Any, NamedTuple

import numpy as np
from joblib import parallel_config
from joblib.externals.loky.backend.reduction import dumps  # It also pickles what a notebook defines.

from skbayes._search.running.tasks import Task

SELF_DESTRUCT_DELAY = 5  # A process that nobody has killed this many seconds after its timeout ends itself.


class Reply(NamedTuple):
    """The outcome of a task. If there is a traceback, the result is the exception."""

    result: Any
    traceback: str = ""
    printed: str = ""


def send(stream: IO[bytes], message: bytes | memoryview) -> None:
    stream.write(len(message).to_bytes(8))
    stream.write(message)
    stream.flush()


def receive(stream: IO[bytes]) -> bytes:
    header = stream.read(8)
    message = stream.read(int.from_bytes(header))
    if len(header) < 8 or len(message) < int.from_bytes(header):
        raise EOFError
    return message


def kill_with_descendants(pid: int) -> None:
    """Kill an isolated process. On POSIX it leads a process group, which holds all that it has started."""
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(pid)], capture_output=True)
    else:
        with suppress(ProcessLookupError, PermissionError):  # They have all ended already.
            os.killpg(pid, signal.SIGKILL)


def fork_on_request() -> None:
    """Fork an isolated process for each pair of pipes that arrives on the standard input, a socket."""
    orders = socket.socket(fileno=os.dup(0))
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The system then removes children as they end.
    while pipes := socket.recv_fds(orders, 1, 2)[1]:
        if os.fork() == 0:
            orders.close()
            os.setsid()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            np.random.seed()  # noqa: NPY002  # Every fork would otherwise draw the same numbers.
            for standard_stream, pipe in enumerate(pipes):
                os.dup2(pipe, standard_stream)
                os.close(pipe)
            serve()
        for pipe in pipes:
            os.close(pipe)
    with suppress(ChildProcessError):
        os.wait()  # With SIGCHLD ignored, this waits for all children.
    os._exit(0)  # An ordinary exit would spend time on unloading the libraries.


def serve() -> None:
    """Run the tasks that arrive on the standard input, until this process is killed."""
    # The pipes move to other descriptors, so that what a task reads or prints cannot mix with the messages.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(2, 1)
    inbox: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_listen, args=(requests, inbox), daemon=True).start()
    with suppress(OSError):  # The caller may have left already, and then the listener ends this process.
        send(replies, str(os.getpid()).encode())
    shared: Sequence[Any] = ()
    while True:
        try:
            task, data, timeout = pickle.loads(inbox.get())
        except Exception as error:
            send(replies, repr(error).encode())
            continue
        shared = shared if data is None else data
        send(replies, b"")
        if timeout:  # This timer works even while native code keeps Python's threads from running.
            faulthandler.dump_traceback_later(timeout + SELF_DESTRUCT_DELAY, exit=True, file=nowhere)
        reply = _reply_to(task, shared)
        faulthandler.cancel_dump_traceback_later()
        send(replies, reply)


def _listen(requests: IO[bytes], inbox: SimpleQueue[bytes]) -> None:
    """Pass on the requests, and end this process if the caller dies."""
    with suppress(EOFError):
        while True:
            inbox.put(receive(requests))
    kill_with_descendants(os.getpid())


def _reply_to(task: Task, shared: Sequence[Any]) -> memoryview:
    """Run a task, and return the pickle of its ``Reply``."""
    # A task's own parallel work uses threads, as it does in joblib's workers.
    with redirect_stdout(io.StringIO()) as printed, parallel_config("threading"):
        try:
            return dumps(Reply(task.run(shared), printed=printed.getvalue()))
        except BaseException as error:
            failure = traceback.format_exc()
            try:
                portable = pickle.loads(dumps(error))
            except Exception:  # Not every exception survives pickling.
                portable = RuntimeError(repr(error))
            return dumps(Reply(portable, failure, printed.getvalue()))
