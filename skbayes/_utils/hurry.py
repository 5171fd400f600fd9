"""A soft limit on time, by which a search tells a long fit to settle for less."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_allowance: ContextVar[tuple[float, float]] = ContextVar("allowance", default=(0.0, math.inf))


@contextmanager
def time_allowed(seconds: float) -> Iterator[None]:
    """Ask the code inside to end within so many seconds."""
    token = _allowance.set((time.monotonic(), max(seconds, 1e-9)))
    try:
        yield
    finally:
        _allowance.reset(token)


def share_of_time_used(after: float = 0.0) -> float:
    """Return the share of the allowed time that has passed ``after`` more seconds; 0 without a limit."""
    start, seconds = _allowance.get()
    return (time.monotonic() + after - start) / seconds
