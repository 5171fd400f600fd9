"""Whether rules can be met at all, which an integer program decides."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import optimize

from skbayes._optimize.space.choices import ChoiceAxis
from skbayes._optimize.space.polytope import Polytope
from skbayes._optimize.space.rules import Rule
from skbayes._optimize.space.space import Space
from skbayes._utils.typing import Array

MAX_NODES = 2000  # The solver gives up after this many, and the rules then count as possible.
INFEASIBLE = 2  # its status if they are not


def central_amounts(polytope: Polytope, branch: int) -> Array | None:
    """Return amounts that meet the rules with much room to the open limits, or None if there are none.

    The amounts are ``start + scale * v``. The variables are v, a switch for each amount that is 0 where the
    amount must be, the room, and a switch for each choice of a list.
    """
    box, sums = polytope.limits(np.array([branch]))
    (low,), (high,), n = *box, len(polytope.axes)
    second = np.clip(polytope.nearest(low[None], 1)[0], low, high)
    lists = {
        i: axis.amounts(axis.all_codes())
        for i, axis in enumerate(polytope.axes)
        if isinstance(axis, ChoiceAxis) and low[i] < high[i]
    }
    is_stepped = (second > low) & ~np.isin(np.arange(n), list(lists))
    scale = np.where(is_stepped, second - low, polytope.ranges)
    identity = np.eye(2 * n + 1 + sum(map(len, lists.values())))
    moves, switches, room = scale[:, None] * identity[:n], identity[n : 2 * n], identity[2 * n]
    constraints = []

    def require(rows: Array, least: Array | float, most: Array | float, unit: Array | float = 1.0) -> None:
        if len(rows := np.atleast_2d(rows)):
            constraints.append(optimize.LinearConstraint(rows / np.c_[unit], least / unit, most / unit))

    lengths = polytope.reaches
    totals, start = polytope.weights @ moves, polytope.weights @ low
    margins = np.outer(lengths * (polytope.lows < polytope.highs), room)
    require(totals - margins, sums.low[0] - start, np.inf, lengths)
    require(totals + margins, -np.inf, sums.high[0] - start, lengths)
    margins = np.outer((high - low) * ~polytope.is_discrete * ~polytope.counted.any(axis=0), room)
    require(moves - margins - low[:, None] * switches, -low, np.inf, polytope.ranges)
    require(moves + margins - high[:, None] * switches, -np.inf, -low, polytope.ranges)
    require(polytope.counted @ switches, 0, polytope.most)
    first = 2 * n + 1
    for i, amounts in lists.items():
        choices, first = identity[first : first + len(amounts)], first + len(amounts)
        require(choices.sum(axis=0), 1, 1)
        require(moves[i] - (amounts - low[i]) @ choices, 0, 0, polytope.ranges[i])
    least, most, is_whole = np.zeros(len(room)), np.ones(len(room)), room == 0
    least[n : 2 * n] = (high != 0) | (low != 0)
    least[n : 2 * n] *= ~(polytope.has_zero & polytope.counted.any(axis=0))
    most[:n], is_whole[:n] = (high - low) / scale + 1e-9 * is_stepped, is_stepped
    result = optimize.milp(
        -room,
        integrality=is_whole,
        bounds=optimize.Bounds(least, most),
        constraints=constraints,
        options={"node_limit": MAX_NODES, "mip_rel_gap": 0.5},
    )
    if result.x is None:
        return None if result.status == INFEASIBLE else low / 2 + high / 2
    return (low + scale * result.x[:n]) * result.x[n : 2 * n].round()


def centres(polytope: Polytope, branches: Sequence[int]) -> dict[int, Array]:
    """Return central amounts for each of these branches that can meet the rules."""
    solved: dict[bytes, Array | None] = {}
    kinds = {branch: polytope.space.active[branch, polytope.columns].tobytes() for branch in branches}
    for branch, kind in kinds.items():
        if kind not in solved:
            solved[kind] = central_amounts(polytope, branch)
    return {branch: amounts for branch, kind in kinds.items() if (amounts := solved[kind]) is not None}


def conflict(space: Space, rules: Sequence[Rule], held: Array, branches: Sequence[int]) -> list[Rule]:
    """Return rules that cannot all be met, of which none could be left out."""
    needed = list(range(len(rules)))
    for number in range(len(rules)):
        others = [rules[other] for other in needed if other != number]
        if others and not centres(Polytope(space, others, held), branches):
            needed.remove(number)
    return [rules[number] for number in needed]
