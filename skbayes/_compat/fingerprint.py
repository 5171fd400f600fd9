"""The digests of checkpoint format 1. They must not change, or those files no longer know their search."""

from __future__ import annotations

import hashlib
import inspect
import numbers
import types
from collections.abc import Iterator, Mapping, Set
from typing import Any

import numpy as np
from scipy import sparse

from skbayes._search.storing.fingerprint_common import (
    ATOMS,
    LIBRARIES,
    array_parts,
    changed_params,
    known_object_parts,
    library_of,
    sparse_parts,
)

MAX_DEPTH = 40  # Parts that are nested deeper than this are left out.


def _settings(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Drop the lists, dicts and sets, because code often uses them to count or log its own calls."""
    return {name: value for name, value in attributes.items() if not isinstance(value, list | dict | set)}


def _function_parts(function: Any) -> Iterator[Any]:
    yield function.__qualname__
    if library_of(function) not in LIBRARIES:
        used = inspect.getclosurevars(function)
        constants = {name: v for name, v in used.globals.items() if isinstance(v, numbers.Number | str)}
        yield function.__code__, function.__defaults__, function.__kwdefaults__
        yield _settings(used.nonlocals), constants


def _parts(thing: Any) -> Any:
    """Return the simpler things that make up a thing."""
    if isinstance(thing, Mapping):
        return "dict", sorted(thing.items(), key=lambda item: repr(item[0]))
    if isinstance(thing, Set):
        return "set", sorted(map(digest, thing))
    if isinstance(thing, type):
        return "class", thing.__name__
    if sparse.issparse(thing):
        return sparse_parts(thing)
    if hasattr(thing, "columns") and hasattr(thing, "__array__"):
        columns = thing.items() if hasattr(thing, "iloc") else ((name, thing[name]) for name in thing.columns)
        return "frame", [(name, np.asarray(column)) for name, column in columns]
    if hasattr(thing, "__array__"):
        return "array", *array_parts(np.asarray(thing))
    if hasattr(thing, "get_params"):
        return "estimator", type(thing).__name__, changed_params(thing, lambda a, b: digest(a) == digest(b))
    if isinstance(thing, types.FunctionType):
        return "function", *_function_parts(thing)
    if isinstance(thing, types.MethodType):
        return "method", thing.__func__, thing.__self__
    if isinstance(thing, types.CodeType):
        return "code", thing.co_code, thing.co_consts, thing.co_names
    if parts := known_object_parts(thing):
        return parts
    if hasattr(thing, "dist") and hasattr(thing, "ppf"):
        return "distribution", thing.dist.name, thing.args, thing.kwds
    if hasattr(thing, "__name__"):
        return "named", thing.__name__
    if hasattr(thing, "__dict__"):
        public = {name: value for name, value in vars(thing).items() if not name.startswith("_")}
        if library_of(type(thing)) == "skbayes" and public.get("step", 0) is None:
            del public["step"]  # A range had no step in this format.
        return "object", type(thing).__name__, _settings(public) if callable(thing) else public
    return "other", type(thing).__name__, None if " at 0x" in repr(thing) else repr(thing)


def _feed(content: Any, thing: Any, ancestors: tuple[int, ...]) -> None:
    """Add a thing to the hash ``content``. ``ancestors`` holds the ids of its containers, to end cycles."""
    if isinstance(thing, np.generic):
        thing = thing.item()
    if isinstance(thing, ATOMS):
        content.update(ascii(thing).encode() + b",")
    elif id(thing) not in ancestors and len(ancestors) < MAX_DEPTH:
        content.update(b"[" if isinstance(thing, list) else b"(")
        for part in thing if isinstance(thing, list | tuple) else _parts(thing):
            _feed(content, part, (*ancestors, id(thing)))
        content.update(b")")


def digest(thing: Any) -> str:
    """Return a digest of data, an estimator, a space or a scorer."""
    content = hashlib.sha256()
    _feed(content, thing, ())
    return content.hexdigest()
