"""What a worker is given, and what stands for its result if it dies."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple


class Task(NamedTuple):
    """A call for a worker. ``inputs`` holds the indices of its arguments in the pool's shared data."""

    function: Callable[..., Any]
    inputs: tuple[int, ...] = ()

    def arguments(self, shared: Sequence[Any]) -> list[Any]:
        return [shared[index] for index in self.inputs]

    def run(self, shared: Sequence[Any]) -> Any:
        return self.function(*self.arguments(shared))


class Crash(NamedTuple):
    """The result of a task that killed its process, or whose process was killed at the timeout."""

    error: BaseException
    seconds: float

    @property
    def timed_out(self) -> bool:
        return isinstance(self.error, TimeoutError)
