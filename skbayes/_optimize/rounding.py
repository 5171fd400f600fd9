"""How coarsely people have rounded the numbers that they tell, to judge by their digits."""

from __future__ import annotations

import math
from decimal import Decimal

import numpy as np

from skbayes._optimize.space.space import Space
from skbayes._utils.typing import Array

N_RECENT = 5  # the last runs, whose digits show how the next will be rounded
MAX_MARGIN = 0.05  # of a range. Wider steps are taken for a design, until a setting is run twice.


def _decimals(numbers: Array) -> list[Decimal]:
    return [Decimal(repr(number).removesuffix(".0")) for number in numbers.tolist()]


def rounding_errors(column: Array) -> Array:
    """Return how far each number may be off, if all were rounded to the decimals or digits they have."""
    errors, is_finite = np.zeros(len(column)), np.isfinite(column)
    if numbers := _decimals(column[is_finite]):
        finest = min(int(number.as_tuple().exponent) for number in numbers)
        n_digits = max(len(number.as_tuple().digits) for number in numbers)
        errors[is_finite] = [
            10.0 ** max(finest, n.adjusted() + 1 - n_digits if n else finest) / 2 for n in numbers
        ]
    return errors


def _common_step(column: Array) -> float:
    numerators, denominators = zip(*(number.as_integer_ratio() for number in _decimals(column)), strict=True)
    return math.gcd(*numerators) / math.lcm(*denominators)


def rounding_margins(space: Space, points: Array) -> Array:
    """Return how far around each run, in the unit cube, a proposal would be rounded to that run."""
    margins, units = np.zeros(points.shape), space.to_units(points)
    for j, axis in enumerate(space.axes):
        # A proposal on a bound is round by itself.
        recent = points[(units[:, j] > 0) & (units[:, j] < 1) & np.isfinite(points[:, j]), j][-N_RECENT:]
        if axis.is_discrete or not len(recent):
            continue
        shares = rounding_errors(recent)[recent != 0] / np.abs(recent[recent != 0])
        errors = np.maximum(_common_step(recent) / 2, shares.min(initial=0.5) * np.abs(points[:, j]))
        with np.errstate(over="ignore"):
            margins[:, j] = np.nan_to_num(axis.to_unit(points[:, j] + errors) - units[:, j])
    is_stalled = len(np.unique(np.nan_to_num(points), axis=0)) < len(points)
    return margins if is_stalled else np.minimum(margins, MAX_MARGIN)
