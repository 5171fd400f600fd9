"""Pickles that outlive a release: public class paths, tags for private classes, a format, and migrations.

A public class is stored under its public path. An object of a private class is stored as a tag, such as
"gp.Prior", and a dict of its attributes. No ``cached_property`` is stored, so each must be a function of the
attributes that are.
"""

from __future__ import annotations

import copyreg
import inspect
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from typing import Any, TypeAlias

FORMAT = 3  # Raise it when a release changes fitted state. 0.1.0 wrote format 1, without a number.

Migration: TypeAlias = Callable[[Any], None]
_migrations: list[tuple[int, type, Migration]] = []
classes: dict[str, Any] = {}  # the private class for each tag


def migration(cls: type, from_format: int) -> Callable[[Migration], Migration]:
    """Register a function that brings a loaded object up to the next format, in place."""

    def register(migrate: Migration) -> Migration:
        _migrations.append((from_format, cls, migrate))
        _migrations.sort(key=lambda entry: entry[0])
        return migrate

    return register


def _is_ours(cls: type) -> bool:
    return cls.__module__.partition(".")[0] == "skbayes"


@cache
def _caches(cls: type) -> set[str]:
    """Return the names of a class's cached properties. Those of a user's subclass may hold real state."""
    members = {
        name: item for base in cls.__mro__[::-1] if _is_ours(base) for name, item in vars(base).items()
    }
    return {name for name, item in members.items() if isinstance(item, cached_property)}


def without_caches(owner: Any, state: dict[str, Any]) -> dict[str, Any]:
    """Return an object's attributes without those that it computes on demand."""
    caches = _caches(next(filter(_is_ours, type(owner).__mro__)))
    # The copy is taken in one step, since another thread may be filling a cache.
    return {name: value for name, value in state.copy().items() if name not in caches}


def _check_format(name: str, stored_format: int) -> None:
    if stored_format > FORMAT:
        raise ValueError(f"This {name} was pickled by a later skbayes: upgrade.")


class Stored:
    """A public class whose pickles carry their format. An old one gets the defaults of new parameters."""

    def __getstate__(self) -> dict[str, Any]:
        return {**without_caches(self, vars(self)), "_format": FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        stored_format = state.get("_format", 1)
        _check_format(type(self).__name__, stored_format)
        vars(self).update({name: value for name, value in state.items() if name != "_format"})
        if stored_format == FORMAT:
            return
        # A user's subclass may hide the parameters of our class, so every class above it is asked.
        for base in type(self).__mro__:
            if _is_ours(base):
                for name, parameter in inspect.signature(base).parameters.items():
                    if parameter.default is not parameter.empty and not hasattr(self, name):
                        vars(self)[name] = parameter.default
        for from_format, cls, migrate in _migrations:
            if from_format >= stored_format and isinstance(self, cls):
                migrate(self)


class StoredPart:
    """The name under which pickles hold the inner parts of models, and results such as summaries.

    Only ``pickle`` and ``copy`` call it. It returns the part itself, wherever this release defines its class.
    If you restrict the names that an unpickler accepts, allow this one.

    Parameters
    ----------
    tag : str
        The kind of part.
    stored_format : int
        The format of the pickle.
    fields : dict, default=None
        The fields of a named tuple. Any other part gets its attributes afterwards.
    """

    def __new__(cls, tag: str, stored_format: int, fields: dict[str, Any] | None = None) -> Any:
        _check_format("object", stored_format)
        kind = classes.get(tag) or _moved_class(tag)
        return kind.__new__(kind, **(fields or {}))


def _tag_of(cls: type) -> str:
    """Return a private class's tag: its package and its name, but not its module."""
    return f"{cls.__module__.split('.')[1].lstrip('_')}.{cls.__name__}"


def _moved_class(tag: str) -> Any:
    """Return the only class of the tag's name, which is now in another package."""
    namesakes = {cls for known, cls in classes.items() if known.partition(".")[2] == tag.partition(".")[2]}
    if len(namesakes) != 1:
        raise ValueError(
            f"This pickle holds a {tag!r}, which this skbayes does not know. Open it with the version that "
            "wrote it, or with a later release."
        )
    return namesakes.pop()


def _reduce(part: Any) -> Any:
    head = sys.intern(_tag_of(type(part))), FORMAT  # A pickle holds an interned text only once.
    if isinstance(part, tuple) and hasattr(part, "_asdict"):
        return StoredPart, (*head, part._asdict())
    recipe: Any = object.__reduce_ex__(part, 2)
    state, *items = recipe[2:]
    return StoredPart, head, without_caches(part, state) if isinstance(state, dict) else state, *items


def _private_classes() -> Iterator[type]:
    """Yield the classes of the loaded private modules, but not those that pickle in a way of their own."""
    for path, module in list(sys.modules.items()):
        if path.startswith("skbayes._") and not path.startswith("skbayes._compat"):
            for cls in dict.fromkeys(item for item in vars(module).values() if isinstance(item, type)):
                is_plain = (cls.__reduce__, cls.__reduce_ex__) == (object.__reduce__, object.__reduce_ex__)
                if cls.__module__ == path and is_plain:
                    yield cls


def tag_private_classes() -> None:
    """Make the objects of private classes pickle under their tags. Call it once the package is imported."""
    found = list(_private_classes())
    uses = Counter(map(_tag_of, found))
    for cls in found:
        if uses[_tag_of(cls)] == 1:  # Under a shared tag, an object could load as the wrong class.
            classes[_tag_of(cls)] = cls
            copyreg.pickle(cls, _reduce)


def publish(module_name: str) -> None:
    """Make the classes that a public module exports pickle under its path, wherever they are defined."""
    module = sys.modules[module_name]
    for name in module.__all__:
        if isinstance(exported := getattr(module, name), type):
            exported.__module__ = module_name
