"""Pickles that outlive a release: public class paths, a format version, and migrations."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from typing import Any, TypeAlias

FORMAT = 3  # Raise it when a release changes fitted state. 0.1.0 wrote format 1, without a number.

Migration: TypeAlias = Callable[[Any], None]
_migrations: list[tuple[int, type, Migration]] = []


def migration(cls: type, from_format: int) -> Callable[[Migration], Migration]:
    """Register a function that brings a loaded object up to the next format, in place."""

    def register(migrate: Migration) -> Migration:
        _migrations.append((from_format, cls, migrate))
        _migrations.sort(key=lambda entry: entry[0])
        return migrate

    return register


class Stored:
    """A public class whose pickles carry their format. An old one gets the defaults of new parameters."""

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_format": FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        stored_format = state.get("_format", 1)
        if stored_format > FORMAT:
            raise ValueError(f"This {type(self).__name__} was pickled by a later skbayes: upgrade.")
        vars(self).update({name: value for name, value in state.items() if name != "_format"})
        if stored_format == FORMAT:
            return
        # A user's subclass may hide the parameters of our class, so every class above it is asked.
        for base in type(self).__mro__:
            if base.__module__.partition(".")[0] == "skbayes":
                for name, parameter in inspect.signature(base).parameters.items():
                    if parameter.default is not parameter.empty and not hasattr(self, name):
                        vars(self)[name] = parameter.default
        for from_format, cls, migrate in _migrations:
            if from_format >= stored_format and isinstance(self, cls):
                migrate(self)


def publish(module_name: str) -> None:
    """Make the classes that a public module exports pickle under its path, wherever they are defined."""
    module = sys.modules[module_name]
    for name in module.__all__:
        if isinstance(exported := getattr(module, name), type):
            exported.__module__ = module_name
