"""The components of a series in the units of its targets, so that they add up to the forecast."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from skbayes._gp.forecasting.outlook import Outlook
from skbayes._utils.typing import Array

Parts: TypeAlias = dict[str, Array]  # each component's mean and standard deviation, (2, n)


def _base(parts: Parts) -> str:
    return "trend" if "trend" in parts else next(iter(parts))


def carried(parts: Parts, function: Callable[[Array], Array]) -> Parts:
    """Return the components of a monotone function of their sum. It takes a shift of that sum.

    The trend is what the function gives without the others. They share the rest in proportion.
    """
    base = _base(parts)
    others = np.sum([part[0] for name, part in parts.items() if name != base], axis=0) + 0 * parts[base][0]
    least = 1e-6 * (abs(np.array(list(parts.values()))).max() or 1)
    shift = np.where(abs(others) < least, least, others)
    whole = function(0 * shift)
    slope = (whole - function(-shift)) / shift
    moved = {name: part * slope for name, part in parts.items()}
    moved[base][0] = whole - others * slope
    return moved


def in_target_units(outlook: Outlook, parts: Parts, of_chance: Parts | None) -> Parts:
    """Return the components of the outlook's mean, from those of f and of the chance that it is not 0."""
    belief = outlook.belief
    sizes = carried(
        parts, lambda shift: replace(outlook, belief=belief._replace(means=belief.means + shift)).size
    )
    if outlook.occurrence is None or of_chance is None:
        return sizes
    unclipped, base, none = outlook.occurrence.mean, _base(parts), np.zeros((2, len(belief.noise)))
    chances = carried(of_chance, lambda shift: np.clip(unclipped + shift, 0, 1))
    # The change of a product is that of each factor, times the middle value of the other.
    usual_size, usual_chance = sizes[base][0], chances[base][0]
    middles = np.array([usual_chance + outlook.chance, usual_size + outlook.size])[:, None] / 2
    products = {}
    for name in sizes | chances:
        factors = np.array([usual_chance, usual_size])[:, None] if name == base else middles
        means, stds = (np.array([sizes.get(name, none), chances.get(name, none)]) * factors).swapaxes(0, 1)
        products[name] = np.array([means[0] if name == base else means.sum(axis=0), np.hypot(*stds)])
    return products
