"""The names of the arms, and their positions among the sorted ones."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sized
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from skbayes._utils.memory import check_memory
from skbayes._utils.tables.labels import as_known, one_spelling
from skbayes._utils.tables.levels import label_of
from skbayes._utils.typing import Array
from skbayes._utils.validation import is_collection


def check_arms(arms: Any, name: str = "arms") -> list[Any]:
    """Return distinct arms as Python strings or numbers, in the order given."""
    if not is_collection(arms):
        raise ValueError(
            f"{name} must be a list of names or numbers, such as ['a', 'b'] or range(3); got {arms!r}."
        )
    if isinstance(arms, Sized):  # A huge range is refused before listing it fills the memory.
        check_memory(30 * len(arms), f"Give fewer {name}.")
    listed = [arm.item() if isinstance(arm, np.generic) else arm for arm in arms]
    numbers = all(isinstance(arm, Real) and math.isfinite(arm) for arm in listed)
    if not listed or not (numbers or all(isinstance(arm, str) for arm in listed)):
        raise ValueError(
            f"{name} must be all strings or all finite numbers, and not empty; got {listed[:10]!r}."
        )
    if len(set(map(label_of, listed))) < len(listed):
        raise ValueError(f"{name} lists an arm twice: {listed[:10]!r}.")
    if np.array(listed).tolist() != listed:
        raise ValueError(f"{name} do not fit one array exactly; name them by strings. Got {listed[:10]!r}.")
    return listed


def arms_in(labels: Array, reward: Any) -> list[Any]:
    """Return the arms that a first batch defines."""
    if labels.dtype.kind == "f" and not np.isfinite(labels).all():
        raise ValueError("y contains NaN or infinity.")
    if reward is None:
        check_classification_targets(labels)
    return sorted(check_arms(dict.fromkeys(one_spelling(labels).tolist()), "y"))


def as_labels(y: Any) -> Array:
    """Return the arms played as a vector; a single arm is one row."""
    if y is None:
        raise ValueError(
            "ThompsonBandit requires y to be passed, but the target y is None; y is the arm played."
        )
    labels = np.asarray(y)
    if labels.dtype.kind == "U" and isinstance(y, list | tuple) and "nan" in labels:
        labels = np.array(y, dtype=object)  # NumPy turns a NaN among strings into "nan"; undo that.
    if labels.ndim != 1:
        labels = column_or_1d(labels, warn=True) if labels.ndim else labels.reshape(1)
    if not len(labels):
        raise ValueError("y is empty; give at least one row.")
    return labels


def encode(labels: Array, classes: Array, name: str = "y") -> Array:
    """Return the position of each label in ``classes``."""
    if len(labels) == 1 and (label := labels.item()) in (listed := classes.tolist()):
        return np.array([listed.index(label)])
    if len(labels) > 30 and labels.dtype == classes.dtype:  # A search is quicker, if it finds them all.
        found = classes.searchsorted(labels)
        if not np.count_nonzero(classes.take(found, mode="clip") != labels):
            return found
    if classes.dtype.kind == "f" and labels.dtype == np.float32:
        classes = classes.astype(np.float32)
    positions, listed = dict(zip(classes.tolist(), itertools.count())), labels.tolist()
    if not positions.keys() >= set(listed):
        listed = as_known(listed, classes.tolist())
    try:
        return np.fromiter(map(positions.__getitem__, listed), np.intp, len(labels))
    except KeyError as error:
        raise ValueError(
            f"{name} holds the unknown arm {error.args[0]!r}; the arms are {classes[:10].tolist()!r}"
            f"{' and more' * (len(classes) > 10)}. List it in arms, or call add_arm."
        ) from None


def position_of(arm: Any, classes: Array, name: str) -> int:
    """Return the position of one arm in ``classes``."""
    if is_collection(arm):
        raise ValueError(f"{name} must be one arm, such as {classes[:1].tolist()[0]!r}; got {arm!r}.")
    return int(encode(np.array([arm]), classes, name)[0])
