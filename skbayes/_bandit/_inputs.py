"""Checks of arms, priors and rewards, quick enough to run on every single decision."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import column_or_1d

from skbayes._regressor import refuse_times
from skbayes._typing import Array

UNIFORM_PRIOR = (1.0, 1.0)


def is_collection(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def count_rows(X: Any) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


def check_positive_number(value: Any, name: str, alternative: str = "") -> float:
    if not isinstance(value, Real) or isinstance(value, np.timedelta64) or not 0 < float(value) < math.inf:
        raise ValueError(f"{name} must be {alternative}a positive number; got {value!r}.")
    return float(value)


def check_arms(arms: Any, name: str = "arms") -> list[Any]:
    """Return distinct arms as Python strings or numbers, in the order given."""
    if not is_collection(arms):
        raise ValueError(
            f"{name} must be a list of names or numbers, such as ['a', 'b'] or range(3); got {arms!r}."
        )
    listed = [arm.item() if isinstance(arm, np.generic) else arm for arm in arms]
    numbers = all(isinstance(arm, Real) and np.isfinite(float(arm)) for arm in listed)
    if not listed or not (numbers or all(isinstance(arm, str) for arm in listed)):
        raise ValueError(
            f"{name} must be all strings or all finite numbers, and not empty; got {listed[:10]!r}."
        )
    if len(set(listed)) < len(listed):
        raise ValueError(f"{name} lists an arm twice: {listed[:10]!r}.")
    if np.array(listed).tolist() != listed:
        raise ValueError(f"{name} do not fit one array exactly; name them by strings. Got {listed[:10]!r}.")
    return listed


def check_priors(prior: Any, arms: list[Any]) -> Array:
    """Return alpha and beta for each of ``arms``, (K, 2)."""
    if isinstance(prior, Mapping):
        if unknown := [arm for arm in prior if arm not in arms]:
            raise ValueError(f"prior names the unknown arm {unknown[0]!r}; the arms are {arms[:10]!r}.")
        prior = [prior.get(arm, UNIFORM_PRIOR) for arm in arms]
    message = (
        f"prior must be a positive pair (alpha, beta), or a dict from arms to such pairs; got {prior!r}."
    )
    try:
        pairs = np.array(UNIFORM_PRIOR if prior is None else prior, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(message) from error
    if pairs.shape not in ((2,), (len(arms), 2)) or not (np.isfinite(pairs) & (pairs > 0)).all():
        raise ValueError(message)
    return np.broadcast_to(pairs, (len(arms), 2)).copy()


def as_labels(y: Any) -> Array:
    """Return the arms played as a vector; a single arm is one row."""
    if y is None:
        raise ValueError(
            "ThompsonBandit requires y to be passed, but the target y is None; y is the arm played."
        )
    labels = np.asarray(y)
    if labels.dtype.kind == "U" and isinstance(y, list | tuple) and "nan" in labels:
        labels = np.array(y, dtype=object)  # a NaN among names is no arm, though NumPy made text of it
    labels = labels.reshape(-1) if labels.ndim < 2 else column_or_1d(labels, warn=True)
    if not len(labels):
        raise ValueError("y is empty; give at least one row.")
    return labels


def encode(labels: Array, classes: Array, name: str = "y") -> Array:
    """Return the position of each label in ``classes``."""
    if labels.dtype == np.float32 and classes.dtype.kind == "f":
        classes = classes.astype(np.float32)
    positions = {arm: position for position, arm in enumerate(classes.tolist())}
    try:
        return np.array([positions[label] for label in labels.tolist()], dtype=np.intp)
    except KeyError as error:
        raise ValueError(
            f"{name} holds the unknown arm {error.args[0]!r}; the arms are {classes[:10].tolist()!r}"
            f"{' and more' * (len(classes) > 10)}. List it in arms, or call add_arm."
        ) from None


def check_numbers(values: Any, name: str, n_rows: int) -> tuple[Array, float, float]:
    """Return one float per row, with the least and the greatest."""
    refuse_times(values, name)
    try:
        numbers = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers, with none missing: {error}") from error
    if numbers.shape not in ((n_rows,), (n_rows, 1)) and (numbers.ndim or n_rows > 1):
        raise ValueError(
            f"{name} has shape {numbers.shape}; give one value for each of the {n_rows} rows of y."
        )
    numbers = numbers.reshape(n_rows)
    low, high = numbers.min(), numbers.max()
    if not -1e60 < low <= high < 1e60:
        raise ValueError(
            f"{name} contains NaN, infinity or a value beyond 1e60; leave out rows that are not known yet."
        )
    return numbers, low, high


def check_rewards(reward: Any, n_rows: int, likelihood: str) -> Array:
    rewards, low, high = check_numbers(reward, "reward", n_rows)
    if likelihood == "bernoulli" and (low < 0 or high > 1):
        raise ValueError(
            f"reward holds {low if low < 0 else high:g}, outside [0, 1]. Use likelihood='gaussian' for "
            "amounts; for counts, pass the rate as reward and the trials as sample_weight."
        )
    return rewards


def check_counts(sample_weight: Any, n_rows: int) -> Array:
    if sample_weight is None:
        return np.ones(n_rows)
    counts, low, _ = check_numbers(_repeated(sample_weight, n_rows), "sample_weight", n_rows)
    if low < 0:
        raise ValueError("sample_weight has negative values; it counts rows, so use 0 to drop one.")
    return counts


def check_propensities(propensity: Any, n_rows: int) -> Array:
    propensities, low, high = check_numbers(_repeated(propensity, n_rows), "propensity", n_rows)
    if low <= 0 or high > 1:
        raise ValueError("propensity must lie in (0, 1]: it is the probability that the logged arm had.")
    return propensities


def _repeated(values: Any, n_rows: int) -> Any:
    return np.full(n_rows, values) if np.isscalar(values) else values
