"""Ends a call in this process at a deadline, in the way in which Ctrl-C would."""

from __future__ import annotations

import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import Any


class Interrupted(BaseException):
    """The deadline has passed. Like ``KeyboardInterrupt``, it gets through ``except Exception``."""


def call_until(deadline: float, function: Callable[[], Any]) -> list[Any]:
    """Return a list with the function's result, or an empty list if it was interrupted.

    Native code is interrupted only when it returns to Python. On Windows, and outside the main thread, no
    signal can reach the call, and it runs to its end.
    """
    seconds = deadline - time.monotonic()
    is_main_thread = threading.current_thread() is threading.main_thread()
    if sys.platform == "win32" or not is_main_thread or seconds > threading.TIMEOUT_MAX:
        return [function()]
    is_running, was_interrupted = True, False
    # SIGURG is used because few programs have a use for it, and a stray one is harmless.
    previous = signal.getsignal(signal.SIGURG)

    def interrupt(*arguments: Any) -> None:
        nonlocal was_interrupted
        if callable(previous):  # This call may be part of another, whose deadline is the one that passed.
            previous(*arguments)
        if is_running and not was_interrupted and time.monotonic() >= deadline:
            was_interrupted = True
            raise Interrupted

    def ring(thread: int) -> None:
        # The clock of a wait need not be the deadline's, so an early end of it is waited out.
        while not is_over.wait(max(deadline - time.monotonic(), 0)):
            if time.monotonic() >= deadline:
                return signal.pthread_kill(thread, signal.SIGURG)

    is_over = threading.Event()
    timer = threading.Thread(target=ring, args=[threading.get_ident()])
    try:
        try:
            signal.signal(signal.SIGURG, interrupt)
            timer.start()
            result = function()
        finally:
            is_running = False
    except BaseException:
        # A library may swallow the exception or turn it into another, so the flag decides.
        if not was_interrupted:
            raise
    finally:
        is_over.set()
        signal.signal(signal.SIGURG, previous or signal.SIG_DFL)
    return [] if was_interrupted else [result]
