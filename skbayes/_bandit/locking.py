"""One call at a time on each bandit, so that threads can share it."""

from collections.abc import Callable
from functools import wraps
from threading import RLock
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

Method = TypeVar("Method", bound=Callable[..., Any])

# A lock cannot be pickled or copied, so the locks are kept beside their owners.
_LOCKS: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()


def locked(method: Method) -> Method:
    """Make a method wait until no other thread is in a locked method of the same object."""

    @wraps(method)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        with _LOCKS.get(self) or _LOCKS.setdefault(self, RLock()):
            return method(self, *args, **kwargs)

    return cast(Method, wrapper)
