"""How old pickles find classes that have moved or are gone.

Formats 1 and 2 name a private class by its path, which is written here as "_gp.prior:Prior". Later formats
name it by its tag, such as "gp.Prior". ``moved`` and ``gone`` take either.
"""

from __future__ import annotations

import importlib
import pkgutil
import sys
from collections.abc import Iterator
from functools import partial
from types import ModuleType
from typing import Any, ClassVar, Self

from skbayes._utils import stored
from skbayes._utils.stored import Stored, migration

declared: dict[str, str | type[Record]] = {}  # from a former name to the next path, or to a kind of record
_reused: dict[type, type[Record]] = {}  # the classes that have taken the path of one that is gone


class Record:
    """The attributes of an object whose class is gone, for the migration of its owner to read."""

    _fields: ClassVar[list[str]] = []  # of a named tuple, whose old pickles hold only the values

    def __new__(cls, *values: Any, **attributes: Any) -> Self:
        record = super().__new__(cls)
        vars(record).update(zip(cls._fields if values else (), values, strict=True), **attributes)
        return record


def moved(former: str, path: str) -> None:
    """Declare that a class has another path or another name, and the same attributes."""
    if ":" not in former:
        stored.classes[former] = find(path)
        return
    declared[former] = path
    if (holder := _holder(former)) and holder is not find(path):
        raise TypeError(f"Old pickles would load {holder} for {former}. Give it another name or module.")


def gone(former: str, fields: str = "") -> type[Record]:
    """Declare that a class is gone, and return the kind of record as which its objects now load.

    For a named tuple, ``fields`` lists the former fields in their order, with spaces between them.
    """
    name = former.replace(":", ".").rpartition(".")[2]
    record: type[Record] = type(name, (Record,), {"_fields": fields.split()})
    if ":" not in former:
        stored.classes[former] = record
        return record
    declared[former] = record
    if holder := _holder(former):
        if fields or issubclass(holder, tuple):  # A tuple cannot become a record once it is made.
            raise TypeError(f"Old pickles would load {holder} for {former}. Give it another name or module.")
        _reused[holder] = record
    return record


def find(path: str) -> Any:
    """Return today's class for a path of any release, or its kind of record."""
    later = declared.get(path)
    if later is None:
        return pkgutil.resolve_name(f"skbayes.{path}")
    return find(later) if isinstance(later, str) else later


def as_if_loaded(path: str, **attributes: Any) -> Any:
    """Return an object of a former class, for a migration whose result the next one will read."""
    part = object.__new__(find(path))
    vars(part).update(attributes)
    return part


def parts_of(owner: Any) -> Iterator[Any]:
    """Yield each private object and each record below a public one, but none below a further public one."""
    seen: dict[int, Any] = {}  # Holding an item keeps its id from being used again.
    waiting = list(vars(owner).values())
    while waiting:
        item = waiting.pop()
        if id(item) in seen or isinstance(item, Stored):
            continue
        seen[id(item)] = item
        if isinstance(item, list | tuple | dict):
            waiting += item.values() if isinstance(item, dict) else item
        elif type(item).__module__.startswith("skbayes._"):
            yield item
            waiting += getattr(item, "__dict__", {}).values()


@migration(Stored, from_format=1)
@migration(Stored, from_format=2)
def _turn_into_records(owner: Any) -> None:
    """The unpickler takes whichever class has the old path, so its objects become records afterwards."""
    for part in parts_of(owner):
        if type(part) in _reused:
            object.__setattr__(part, "__class__", _reused[type(part)])


def _holder(former: str) -> Any:
    """Make a former path's module answer for it, and return the class that has that path today, if any."""
    module_path, _, name = former.partition(":")
    attributes = vars(_module(f"skbayes.{module_path}"))
    attributes["__getattr__"] = partial(_answer, module_path)
    return attributes.get(name)


def _answer(module_path: str, name: str) -> Any:
    if f"{module_path}:{name}" not in declared:
        raise AttributeError(f"module 'skbayes.{module_path}' has no attribute {name!r}")
    return find(f"{module_path}:{name}")


def _module(path: str) -> ModuleType:
    """Return a module, or an empty one in its place if it no longer exists."""
    if path not in sys.modules:
        _module(path.rpartition(".")[0])
        try:
            importlib.import_module(path)
        except ModuleNotFoundError as error:
            if error.name != path:
                raise
            sys.modules[path] = ModuleType(path)
    return sys.modules[path]
