"""How the digests of every checkpoint format take things apart. A change here changes all formats."""

from __future__ import annotations

import functools
import hashlib
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

# Functions of these libraries are known by name alone, so that an upgrade keeps a checkpoint valid.
LIBRARIES = ("sklearn", "skbayes", "numpy", "scipy", "builtins")
# The types that stand for themselves, and are hashed as text.
ATOMS = (type(None), str, bytes, int, float, range)


def library_of(thing: Any) -> str:
    """Return the top-level package that defines a class or a function."""
    return str(getattr(thing, "__module__", "")).partition(".")[0]


def changed_params(estimator: Any, is_same: Callable[[Any, Any], bool]) -> dict[str, Any]:
    """Return the parameters that can affect a score and differ from their defaults.

    Defaults are left out so that a release which adds a parameter does not change the digest.
    """
    signature = inspect.signature(type(estimator).__init__).parameters
    return {
        name: value
        for name, value in estimator.get_params(deep=False).items()
        if name not in ("verbose", "n_jobs")
        and not (name in signature and is_same(value, signature[name].default))
    }


def array_parts(array: np.ndarray) -> Iterator[Any]:
    """Yield an array's shape and content. Numbers are hashed in blocks, so that no large copy is made."""
    yield array.shape
    if array.dtype.kind in "OUST":
        yield array.ravel().tolist()
        return
    # All integers are hashed as 64 bits, because the default integer's width depends on the platform.
    is_integer = array.dtype.kind in "iu"
    content = hashlib.sha256()
    rows = np.atleast_1d(array)
    step = max(2**20 * len(rows) // max(rows.size, 1), 1)
    for start in range(0, len(rows), step):
        content.update(rows[start : start + step].astype("<i8" if is_integer else rows.dtype).tobytes())
    yield "integer" if is_integer else array.dtype.name, content.hexdigest()


def sparse_parts(matrix: Any) -> tuple[Any, ...]:
    """Return the content of a sparse matrix, whichever layout it is stored in."""
    matrix = sparse.csr_array(matrix).sorted_indices()
    return "sparse", matrix.shape, matrix.data, matrix.indices, matrix.indptr


def known_object_parts(thing: Any) -> tuple[Any, ...] | None:
    """Return the parts of a partial function, a random generator or a scorer, and None for anything else."""
    if isinstance(thing, functools.partial):
        return "partial", thing.func, thing.args, thing.keywords
    if isinstance(thing, np.random.RandomState):
        return "random state", thing.get_state()
    if isinstance(thing, np.random.Generator):
        return "generator", thing.bit_generator.state
    if hasattr(thing, "_score_func"):
        return "scorer", thing._score_func, thing._sign, thing._kwargs, thing._response_method
    return None
