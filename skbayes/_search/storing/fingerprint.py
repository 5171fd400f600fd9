"""Digests by which a checkpoint knows its search.

A digest takes a thing apart, down to numbers and strings, and hashes those. No memory address enters it,
so it is the same in every process. State that code changes as it runs, such as a counter or a cache, is left
out. These are the digests of format 2: a change to what they cover needs a new format.
"""

from __future__ import annotations

import datetime
import dis
import enum
import functools
import hashlib
import inspect
import os
import sysconfig
import types
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from typing import Any

import numpy as np
from scipy import sparse, stats

from skbayes._search.storing.fingerprint_common import (
    ATOMS,
    LIBRARIES,
    array_parts,
    changed_params,
    known_object_parts,
    library_of,
    sparse_parts,
)
from skbayes._utils.stored import without_caches

MAX_DEPTH = 80  # Parts that are nested deeper than this are left out.
# Open files, locks, loggers and the like change all the time and cannot affect a score, so they are ignored.
IGNORED_MODULES = {"_io", "_thread", "concurrent", "itertools", "logging", "multiprocessing", "os", "queue"}
IGNORED_MODULES |= {"tempfile", "threading", "tqdm", "unittest"}
# A call of one of these methods is taken to change the object that it is called on.
MUTATING_METHODS = {"add", "append", "appendleft", "clear", "extend", "insert", "pop", "setdefault", "update"}
MUTATING_METHODS |= {"fit", "fit_predict", "fit_transform", "partial_fit", "put", "write"}
# Code outside these folders is the user's own, and is examined more closely.
INSTALL_PATHS = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _instructions(constant)


@functools.lru_cache(maxsize=256)
def _used_names(code: types.CodeType) -> tuple[set[str], set[str], set[str]]:
    """Return the globals that code reads, the attributes that it reads, and the names that it changes."""
    steps = [(i.opname, i.argval, i.positions and i.positions[::2]) for i in _instructions(code)]
    loads = [step for step in steps if step[0] in ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR", "LOAD_METHOD")]
    attributes = {name for op, name, _ in loads if op in ("LOAD_ATTR", "LOAD_METHOD")}
    # In ``calls[0] += 1`` and ``calls.append(1)``, the change starts at the same line and column as the name.
    changes = {start for op, _, start in steps if op in ("STORE_SUBSCR", "STORE_ATTR", "DELETE_SUBSCR")}
    changes |= {start for _, name, start in loads if name in attributes & MUTATING_METHODS}
    written = {name for _, name, start in loads if start in changes}
    written |= {name for op, name, _ in steps if op in ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR")}
    return {name for op, name, _ in loads if op == "LOAD_GLOBAL"}, attributes, written


def _is_users(thing: type | types.ModuleType) -> bool:
    """Tell whether a class or a module is the user's own code."""
    module = inspect.getmodule(thing)
    is_own = getattr(module, "__name__", "__main__") == "__main__" or not str(
        getattr(module, "__file__", INSTALL_PATHS[0])
    ).startswith(INSTALL_PATHS)
    return is_own and library_of(thing) not in LIBRARIES


def _variable_parts(value: Any, attributes: set[str]) -> Any:
    """Return what matters of a variable to a function that reads these attributes."""
    if isinstance(value, np.random.RandomState | np.random.Generator) or library_of(type(value)) == "random":
        return "random numbers"
    if isinstance(value, type | types.ModuleType) and _is_users(value):
        return value, {name: item for name, item in vars(value).items() if name in attributes}
    return value


def _function_parts(function: Any) -> Iterator[Any]:
    """Yield a function's name and, outside ``LIBRARIES``, its code and the variables that it only reads."""
    yield function.__qualname__
    if library_of(function) in LIBRARIES:
        return
    code = function.__code__
    global_names, attributes, written = _used_names(code)
    variables = {name: function.__globals__[name] for name in global_names & function.__globals__.keys()}
    if code.co_filename.startswith(INSTALL_PATHS):
        # Of an installed package's globals only plain values count, or the digest would cover all its code.
        variables = {name: v for name, v in variables.items() if isinstance(v, int | float | str | list)}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The cell may be empty.
            variables[name] = cell.cell_contents
    yield code, function.__defaults__, function.__kwdefaults__
    yield {
        name: _variable_parts(value, attributes) for name, value in variables.items() if name not in written
    }


def _callable_parts(thing: Any, method: str) -> Iterator[Any]:
    """Yield an object without the attributes that a call of its method changes."""
    reached, written = [method], set()
    for name in reached:
        if code := getattr(getattr(type(thing), name, None), "__code__", None):
            _, attributes, changed = _used_names(code)
            reached += attributes.difference(reached)
            written |= changed
    yield type(thing).__name__
    yield {name: value for name, value in vars(thing).items() if name not in written}


def _is_same(value: Any, default: Any) -> bool:
    is_simple = isinstance(default, str | int | float | tuple) and isinstance(value, type(default))
    return value is default or (is_simple and digest(value) == digest(default))


def _estimator_parts(estimator: Any) -> Iterator[Any]:
    params, state = estimator.get_params(deep=False), getattr(estimator, "__dict__", {})
    yield type(estimator).__name__
    yield changed_params(estimator, _is_same)
    yield str(state.get("_metadata_request")), state.get("_sklearn_output_config")
    # Fitted state counts too. It survives cloning if the estimator is frozen, or a function refers to it.
    if any(name.endswith("_") or name in ("_Booster", "_random_seed") for name in state):
        yield {name: v for name, v in state.items() if name not in params and name != "_metadata_request"}


def _column_parts(column: Any) -> Iterator[Any]:
    """Yield an array of any library, with the parts of its type that NumPy drops."""
    dtype: Any = getattr(column, "dtype", getattr(column, "type", None))
    if not isinstance(dtype, np.dtype):
        yield str(dtype)
    if library_of(type(column)) == "pandas":
        values = getattr(column, "array", column) if getattr(column, "nlevels", 1) == 1 else column
        if hasattr(values, "categories"):
            yield values.categories, values.ordered, values.codes
            return
        if hasattr(values, "asi8"):  # dates, durations and periods
            yield str(dtype), values.asi8
            return
    if np.ma.isMaskedArray(column):
        yield np.ma.getmaskarray(column)
    array = np.asarray(column)
    # Field by field, since the padding between fields is arbitrary.
    yield [(name, array[name]) for name in array.dtype.names] if array.dtype.names else (*array_parts(array),)


def _data_parts(data: Any) -> Iterator[Any]:
    """Yield the named columns of a data frame, a series or an array."""
    if hasattr(data, "iloc"):
        yield data.index
        columns = data.items() if data.ndim == 2 else [(data.name, data)]
    elif hasattr(data, "columns"):
        columns = ((name, data[name]) for name in getattr(data, "column_names", data.columns))
    else:
        columns = [(None, data)]
    for name, column in columns:
        yield name, *_column_parts(column)


def _parts(thing: Any) -> Any:
    """Return the simpler things that make up a thing."""
    library = library_of(type(thing))
    if library in IGNORED_MODULES:
        return ("machinery",)
    if isinstance(thing, list | tuple):
        return "list" if isinstance(thing, list) else "tuple", *thing
    if isinstance(thing, Mapping):
        return "dict", sorted(thing.items(), key=lambda item: digest(item[0]))
    if isinstance(thing, Set):
        return "set", sorted(map(digest, thing))
    if isinstance(thing, type | types.ModuleType):
        return "named", thing.__name__
    if isinstance(thing, datetime.date | datetime.timedelta | enum.Enum | np.generic | np.dtype):
        return "value", str(thing), str(getattr(thing, "tzinfo", None))
    if isinstance(thing, os.PathLike):
        return "path", os.fspath(thing)
    if sparse.issparse(thing):
        return sparse_parts(thing)
    if isinstance(thing, bytearray):
        return "bytes", hashlib.sha256(thing).hexdigest()
    if hasattr(type(thing), "__array__"):
        return "data", *_data_parts(thing)
    if hasattr(type(thing), "get_params"):
        return "estimator", *_estimator_parts(thing)
    if isinstance(thing, types.FunctionType):
        return "function", *_function_parts(thing)
    if isinstance(thing, types.MethodType | types.BuiltinMethodType):
        owner: Any = None if thing.__name__ in MUTATING_METHODS else thing.__self__
        if hasattr(owner, "__dict__") and not hasattr(owner, "get_params") and _is_plain(owner):
            owner = (*_callable_parts(owner, thing.__name__),)
        return "method", getattr(thing, "__func__", thing.__name__), _variable_parts(owner, set())
    if isinstance(thing, types.CodeType):
        return "code", thing.co_code, thing.co_consts, thing.co_names, thing.co_freevars
    if parts := known_object_parts(thing):
        return parts
    if isinstance(thing, stats.rv_continuous | stats.rv_discrete):
        settings = ("name", "a", "b", "xk", "pk", "_hbins", "_hpdf")
        return "family", type(thing), [getattr(thing, name, None) for name in settings]
    if hasattr(thing, "dist") and hasattr(thing, "ppf"):
        return "distribution", thing.dist, thing.args, thing.kwds
    if library == "scipy" and hasattr(thing, "icdf"):
        return "distribution", [f"{value:.10g}" for value in thing.icdf(np.linspace(0.01, 0.99, 15))]
    if library == "sklearn" and hasattr(thing, "get_arrays"):  # A tree of neighbours counts its queries.
        return "neighbours", np.asarray(thing.data)
    if callable(thing) and hasattr(thing, "__name__") and (library in (*LIBRARIES, "functools", "numba")):
        return "named", thing.__name__, getattr(thing, "pyfunc", getattr(thing, "__wrapped__", None))
    if library == "skbayes" and hasattr(thing, "__dict__"):  # A later release may add a field that is None.
        state = without_caches(thing, vars(thing))
        return "object", type(thing), {k: v for k, v in state.items() if k[0] != "_" and v is not None}
    if callable(thing) and getattr(thing, "__dict__", None):
        return "callable", *_callable_parts(thing, "__call__")
    # Any other object is described by what pickle would store of it.
    try:
        recipe = thing.__reduce_ex__(4)
    except Exception:  # An object may refuse to be pickled with any error.
        return "object", type(thing), getattr(thing, "__dict__", None)
    if isinstance(recipe, str):
        return "named", recipe
    return "object", type(thing), [list(x) if isinstance(x, Iterator) else x for x in recipe[1:]]


def _is_plain(thing: Any) -> bool:
    """Tell whether an object is no more than its attributes."""
    is_special = isinstance(thing, type | types.ModuleType | Mapping) or hasattr(thing, "__array__")
    return not is_special and library_of(type(thing)) not in (*LIBRARIES, *IGNORED_MODULES, "random")


def _hash(thing: Any, seen: dict[int, tuple[Any, str]], depth: int) -> str:
    """Return the hash of a thing. ``seen`` keeps hashes by id, which saves work and ends cycles."""
    if isinstance(thing, np.generic) and thing.dtype.kind in "biufUS":
        thing = thing.item()
    if isinstance(thing, ATOMS):
        return ascii(thing)
    if id(thing) not in seen:
        seen[id(thing)] = thing, "cycle"  # Holding the thing keeps its id from being used again.
        content = hashlib.sha256()
        for part in _parts(thing) if depth < MAX_DEPTH else ():
            content.update(_hash(part, seen, depth + 1).encode() + b",")
        seen[id(thing)] = thing, content.hexdigest()
    return seen[id(thing)][1]


def digest(thing: Any) -> str:
    """Return a digest of data, an estimator, a space or a scorer."""
    return _hash([thing], {}, 0)


def digest_of_classes(thing: Any) -> str:
    """Return a digest of the code of the user's classes inside a thing, which ``digest`` only names."""
    seen: dict[int, tuple[Any, str]] = {}
    _hash([thing], seen, 0)
    classes = (part if isinstance(part, type) else type(part) for part, _ in seen.values())
    bases = dict.fromkeys(base for cls in dict.fromkeys(classes) for base in cls.__mro__)
    members = (item for base in filter(_is_users, bases) for item in vars(base).values())
    methods = (getattr(member, "__func__", getattr(member, "fget", member)) for member in members)
    return digest([method for method in methods if isinstance(method, types.FunctionType)])
