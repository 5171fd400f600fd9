"""Arithmetic on numbers whose squares leave the range of float64, such as 1e-170 and 1e200."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from skbayes._utils.typing import Array

Function = TypeVar("Function", bound=Callable[..., Any])

MAX_MAGNITUDE = 1e100  # the squares of such values, and sums of those, are still far from overflow


def binary_scale(values: Array, axis: int | None = None) -> Array:
    """Return a power of two near the largest magnitude. Dividing by it is exact, and makes squares safe."""
    return np.ldexp(0.5, np.frexp(abs(values).max(axis=axis, initial=0))[1])


def row_norms(matrix: Array) -> Array:
    """Return the Euclidean length of each row, even where its squares would overflow or underflow."""
    scale = binary_scale(matrix, axis=1)
    return scale * np.linalg.norm(matrix / scale[:, None], axis=1)


def check_magnitude(
    values: Array, name: str, smallest: float = 1 / MAX_MAGNITUDE, largest: float = MAX_MAGNITUDE
) -> None:
    """Refuse a table with a column whose largest absolute value is out of range, unless it is all zeros."""
    sizes = np.fmax(np.fmax.reduce(values), -np.fmin.reduce(values))  # These skip NaN.
    for column in np.flatnonzero((sizes > largest) | ((sizes > 0) & (sizes < smallest))):
        raise ValueError(
            f"Column {column} of {name} has a size of {sizes[column]:.3g}; rescale it, or take its log, "
            f"to bring it between {smallest:g} and {largest:g}."
        )


def check_overflow(advice: str, *results: Any) -> None:
    """Refuse results that have overflowed to infinity or NaN. ``advice`` names what to rescale."""
    if not all(np.isfinite(result).all() for result in results):
        raise ValueError(f"The result overflows float64. {advice}")


def refuses_overflow(advice: str) -> Callable[[Function], Function]:
    """Make a function that returns an array raise a ``ValueError`` where it would overflow."""

    def decorate(function: Function) -> Function:
        @wraps(function)
        def checked(*args: Any, **kwargs: Any) -> Any:
            with np.errstate(over="ignore", invalid="ignore"):
                result = function(*args, **kwargs)
            check_overflow(advice, result)
            return result

        return cast(Function, checked)

    return decorate
