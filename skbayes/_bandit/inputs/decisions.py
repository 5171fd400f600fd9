"""The rules of a call of ``select``: how many decisions, the arms they exclude, and the traffic floor."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from skbayes._bandit.inputs.arms import encode
from skbayes._bandit.inputs.values import check_positive_number
from skbayes._utils.memory import check_memory
from skbayes._utils.tables.frames import column_names, is_table
from skbayes._utils.typing import Array
from skbayes._utils.validation import is_collection


def check_decisions(
    n_contexts: int | None, size: Any, exclude: Any, top_k: Any, classes: Array
) -> tuple[int, Array | None]:
    """Return the number of decisions, and the mask of excluded arms, (1, K) or (n, K), if there is one."""
    excluded = None if exclude is None else _exclusions(exclude, classes)
    if size is None:
        size = n_contexts or (1 if excluded is None else len(excluded))
    elif not isinstance(size, (int, Integral)) or size < 0 or n_contexts not in (None, size):
        raise ValueError(f"size must be a count of decisions, and with X its number of rows; got {size!r}.")
    check_memory(4 * int(size) * len(classes), "Lower size, or pass fewer rows of X in one call.")
    if top_k is not None:
        check_scalar(top_k, "top_k", Integral, min_val=1, max_val=len(classes))
    if excluded is not None:
        if len(excluded) not in (1, size):
            raise ValueError(f"exclude has {len(excluded)} rows for {size} decisions.")
        if (len(classes) - excluded.sum(axis=1) < (top_k or 1)).any():
            raise ValueError(f"exclude leaves fewer than {top_k or 1} arm(s) for some decision.")
    return int(size), excluded


def check_exploration(exploration: Any) -> float | None:
    return None if exploration == "auto" else check_positive_number(exploration, "exploration", "'auto' or ")


def check_min_share(min_share: Any, n_arms: int) -> float:
    if not isinstance(min_share, (float, Real)) or not 0 <= float(min_share) <= 1 / n_arms:
        raise ValueError(
            f"min_share must be a number from 0 to 1/{n_arms}, as each of {n_arms} arms gets that share; "
            f"got {min_share!r}."
        )
    return float(min_share)


def force_floor(draws: Array, excluded: Array | None, min_share: float, rng: np.random.Generator) -> None:
    """Give each allowed arm the top draw with probability ``min_share``, in place."""
    is_allowed = np.ones(draws.shape, bool) if excluded is None else np.broadcast_to(~excluded, draws.shape)
    ranks = rng.random((len(draws), 1)) // min_share + 1  # a rank beyond the allowed arms forces none
    draws[is_allowed & (is_allowed.cumsum(axis=1) == ranks)] = np.inf


def with_floor(probabilities: Array, n_allowed: Any, min_share: float) -> Array:
    """Return the probabilities of allowed arms after ``force_floor``."""
    return np.minimum(min_share + (1 - n_allowed * min_share) * probabilities, 1)


def _exclusions(exclude: Any, classes: Array) -> Array:
    """Return a mask of shape (1, K) or (n, K) from arms, a list of arms per row, or a boolean mask."""
    if is_table(exclude):
        return _named_mask(column_names(exclude), np.asarray(exclude), classes)
    if isinstance(exclude, np.ndarray) and exclude.dtype == bool and exclude.ndim == 2:
        rows = exclude
    else:
        items = list(exclude) if is_collection(exclude) else [exclude]
        if isinstance(exclude, Mapping) or not any(map(is_collection, items)):
            items = [exclude if hasattr(exclude, "keys") else items]
        rows = np.array([_exclusion_row(row, classes) for row in items])
    if rows.shape[1] != len(classes):
        raise ValueError(
            f"exclude, as a mask, needs one column for each of the {len(classes)} arms in classes_."
        )
    return rows


def _exclusion_row(arms: Any, classes: Array) -> Array:
    """Return one decision's mask from arms, from flags by name, or from flags in the order of the arms."""
    listed = list(arms) if is_collection(arms) else [] if arms is None else [arms]
    are_flags = bool(listed) and classes.dtype != bool and all(isinstance(a, bool | np.bool_) for a in listed)
    if isinstance(arms, Mapping) or (are_flags and hasattr(arms, "keys")):
        flags = dict(arms)
        return _named_mask(flags, np.array([list(flags.values())]), classes)[0]
    if are_flags:
        return np.array(listed)
    mask = np.zeros(len(classes), bool)
    mask[encode(np.array(listed, dtype=object), classes, "exclude")] = True
    return mask


def _named_mask(names: Any, flags: Array, classes: Array) -> Array:
    if flags.size and flags.dtype != bool:
        raise ValueError("exclude, as a data frame or a dict, must hold True or False under each arm.")
    mask = np.zeros((len(flags), len(classes)), bool)
    mask[:, encode(np.array(list(names), dtype=object), classes, "exclude")] = flags
    return mask
