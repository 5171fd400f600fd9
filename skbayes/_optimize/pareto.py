"""Pareto fronts and the volume that they dominate. Each row is a point, and higher is better."""

from __future__ import annotations

import numpy as np

from skbayes._utils.typing import Array


def is_undominated(scores: Array) -> Array:
    """Tell for each row whether no other is as good in every column and better in one."""
    is_kept = np.ones(len(scores), dtype=bool)
    # In this order a row comes after all that dominate it, so only rows of the front are compared.
    for row in np.lexsort(-scores.T):
        if is_kept[row]:
            is_kept &= (scores > scores[row]).any(axis=1) | (scores == scores[row]).all(axis=1)
    return is_kept


def undominated_boxes(front: Array, reference: Array) -> tuple[Array, Array]:
    """Split what lies above the reference, and under no point of the front, into disjoint boxes.

    Return their lower and upper corners, (n_boxes, n_objectives) each. Upper corners may be infinite.
    """
    lower, upper = np.array([reference], dtype=float), np.full((1, len(reference)), np.inf)
    for point in front[np.argsort(-front[:, 0], kind="stable")]:
        is_cut = (lower < point).all(axis=1)
        lowers, uppers = [lower[~is_cut]], [upper[~is_cut]]
        lower, upper = lower[is_cut], upper[is_cut]
        # What lies past the point is sliced off along one axis after another. The remainder is dominated.
        for axis, level in enumerate(point):
            reaches_past = upper[:, axis] > level
            lowers.append(lower[reaches_past])
            lowers[-1][:, axis] = level
            uppers.append(upper[reaches_past])
            upper[reaches_past, axis] = level
        lower, upper = np.vstack(lowers), np.vstack(uppers)
    return lower, upper
