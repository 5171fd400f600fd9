"""Digests by which a checkpoint knows its search.

They rest on content alone, not on pickles or addresses, so they hold across processes and releases.
What they cover is part of the checkpoint's format.
"""

from __future__ import annotations

import functools
import hashlib
import inspect
import numbers
import types
from collections.abc import Iterator, Mapping, Set
from typing import Any

import numpy as np
from scipy import sparse

LIBRARIES = ("sklearn", "skbayes", "numpy", "scipy", "builtins")
WITHOUT_EFFECT = ("verbose", "n_jobs")
MAX_DEPTH = 40


def _library(thing: Any) -> str:
    return (getattr(thing, "__module__", None) or "").partition(".")[0]


def _settings(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Drop the lists, dicts and sets of a closure or an object's private state, where tallies live."""
    return {name: value for name, value in attributes.items() if not isinstance(value, list | dict | set)}


def _array_parts(array: np.ndarray) -> Iterator[Any]:
    yield array.shape
    if array.dtype.kind in "OUST":
        yield array.ravel().tolist()
        return
    # The kind alone, so that indices read the same where the default integer is narrower.
    wide = array.dtype.kind in "iu"
    content = hashlib.sha256()
    rows = np.atleast_1d(array)
    step = max(2**20 * len(rows) // max(rows.size, 1), 1)
    for start in range(0, len(rows), step):
        content.update(rows[start : start + step].astype("<i8" if wide else rows.dtype).tobytes())
    yield "integer" if wide else array.dtype.name, content.hexdigest()


def _function_parts(function: Any) -> Iterator[Any]:
    yield function.__qualname__
    if _library(function) not in LIBRARIES:
        used = inspect.getclosurevars(function)
        constants = {name: v for name, v in used.globals.items() if isinstance(v, numbers.Number | str)}
        yield function.__code__, function.__defaults__, function.__kwdefaults__
        yield _settings(used.nonlocals), constants


def _estimator_parts(estimator: Any) -> Iterator[Any]:
    # Defaults are left out, so that a release which adds a parameter changes nothing.
    signature = inspect.signature(type(estimator).__init__).parameters
    yield type(estimator).__name__
    yield {
        name: value
        for name, value in estimator.get_params(deep=False).items()
        if name not in WITHOUT_EFFECT
        and (name not in signature or digest(value) != digest(signature[name].default))
    }


def _parts(thing: Any) -> Any:
    """Return the simpler things that make up a thing."""
    if isinstance(thing, Mapping):
        return "dict", sorted(thing.items(), key=lambda item: repr(item[0]))
    if isinstance(thing, Set):
        return "set", sorted(map(digest, thing))
    if isinstance(thing, type):
        return "class", thing.__name__
    if sparse.issparse(thing):
        matrix = sparse.csr_array(thing).sorted_indices()
        return "sparse", matrix.shape, matrix.data, matrix.indices, matrix.indptr
    if hasattr(thing, "columns") and hasattr(thing, "__array__"):
        columns = thing.items() if hasattr(thing, "iloc") else ((name, thing[name]) for name in thing.columns)
        return "frame", [(name, np.asarray(column)) for name, column in columns]
    if hasattr(thing, "__array__"):
        return "array", *_array_parts(np.asarray(thing))
    if hasattr(thing, "get_params"):
        return "estimator", *_estimator_parts(thing)
    if isinstance(thing, types.FunctionType):
        return "function", *_function_parts(thing)
    if isinstance(thing, types.MethodType):
        return "method", thing.__func__, thing.__self__
    if isinstance(thing, types.CodeType):
        return "code", thing.co_code, thing.co_consts, thing.co_names
    if isinstance(thing, functools.partial):
        return "partial", thing.func, thing.args, thing.keywords
    if isinstance(thing, np.random.RandomState):
        return "random state", thing.get_state()
    if isinstance(thing, np.random.Generator):
        return "generator", thing.bit_generator.state
    if hasattr(thing, "dist") and hasattr(thing, "ppf"):
        return "distribution", thing.dist.name, thing.args, thing.kwds
    if hasattr(thing, "_score_func"):
        return "scorer", thing._score_func, thing._sign, thing._kwargs, thing._response_method
    if hasattr(thing, "__name__"):
        return "named", thing.__name__
    if hasattr(thing, "__dict__"):
        public = {name: value for name, value in vars(thing).items() if not name.startswith("_")}
        return "object", type(thing).__name__, _settings(public) if callable(thing) else public
    return "other", type(thing).__name__, None if " at 0x" in repr(thing) else repr(thing)


def _feed(content: Any, thing: Any, ancestors: tuple[int, ...]) -> None:
    if isinstance(thing, np.generic):
        thing = thing.item()
    if thing is None or isinstance(thing, str | bytes | int | float | range):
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
