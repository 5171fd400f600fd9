"""From the points of a search to the settings that they stand for, and back."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from skbayes._optimize.space.axes import Axis, identity, is_number
from skbayes._optimize.space.region import Region
from skbayes._optimize.space.rules import Allowed, read_allowed
from skbayes._optimize.space.space import Space
from skbayes._search.lineup import MODEL, Lineup
from skbayes._search.rounds.choice import rounds_name, stages_of
from skbayes._utils.typing import Array


def _nearest_code(axis: Axis, value: Any) -> float:
    """Return the code of the axis's number that is nearest to a value, or else that of its middle."""
    codes = axis.from_unit(np.linspace(0, 1, 101))
    if not is_number(value):
        return codes[50]
    distances = [abs(other - value) if is_number(other) else np.inf for other in map(axis.value, codes)]
    return codes[np.argmin(distances)]


def nearest_point(space: Space, params: Mapping[str, Any], among: Any = None) -> Array:
    """Return the point of a space that agrees best with some parameters, which may come from another.

    ``among`` lists the branches to consider, if not all.
    """
    options = []
    for index in range(len(space.branches)) if among is None else among:
        branch = space.branches[index]
        point, n_misses = np.full(len(space.axes), np.nan), 0.0
        point[0] = index
        for name, j in branch.items():
            code = space.axes[j].code(params[name]) if name in params else None
            point[j] = _nearest_code(space.axes[j], params.get(name)) if code is None else code
            # Another choice of model or kernel is a larger change than a number at the end of its range.
            n_misses += (
                0 if code is not None else 1 if name in params and not is_number(params[name]) else 0.01
            )
        options.append((n_misses, -len(branch.keys() & params.keys()), index, point + 0.0))
    return min(options)[-1]


class Candidates:
    """The three views of a search's space.

    - ``written`` is the space as the user wrote it, and as reports show it.
    - ``searched`` is where candidates are proposed. It lacks the rounds that come for free.
    - ``stored`` holds every point of the ledger. It has the axes of ``searched``, and a last, empty branch,
      whose one point stands for the estimator as it is.

    ``arguments`` are those of each fit, on which it depends whether rounds can be free. They cannot if
    ``allowed`` may have a say in them.
    """

    def __init__(
        self,
        estimator: Any,
        written: Space,
        has_free_rounds: bool,
        arguments: Mapping[str, Any],
        allowed: Allowed = None,
    ) -> None:
        self.written, self.own_params = written, estimator.get_params()
        self.lineup = estimator if isinstance(estimator, Lineup) else None
        # Each branch's model, if there is a list of them.
        self.model_names: list[str] = [branch[MODEL][0] for branch in written.grid] if self.lineup else []
        self.rounds: dict[
            int, tuple[str, list[int]]
        ] = {}  # a branch's parameter for the rounds, and its stages
        rules, functions = read_allowed(allowed)
        for index, branch in enumerate(written.branches if has_free_rounds and not functions else []):
            name = rounds_name(estimator, written, branch, arguments)
            if name and not any(name in rule.parameters for rule in rules):
                self.rounds[index] = name, stages_of(written.axes[branch[name]])
        grid = [self._without_rounds(index, branch) for index, branch in enumerate(written.grid)]
        self.searched = Space(grid) if self.rounds else written
        self.region = Region(self.searched, allowed)

    @cached_property
    def stored(self) -> Space:
        return Space([*self.searched.grid, {}])

    def _without_rounds(self, branch: int, params: Mapping[str, Any]) -> dict[str, Any]:
        name = self.rounds.get(branch, [None])[0]
        return {key: value for key, value in params.items() if key != name}

    def nearest(self, space: Space, params: Mapping[str, Any]) -> Array:
        """Return the nearest point of one of the three spaces, where the estimator's own values fill gaps."""
        if self.lineup is None:
            return nearest_point(space, self.own_params | dict(params))
        among = [branch for branch, name in enumerate(self.model_names) if name == params[MODEL]]
        return nearest_point(space, self.lineup.models[params[MODEL]].get_params() | dict(params), among)

    @cached_property
    def own_point(self) -> Array:
        """The point of the estimator as it is."""
        point = nearest_point(self.searched, self.own_params)
        is_inside = int(point[0]) not in self.rounds and self.are_own(self.searched.params(point))
        return point if is_inside else np.r_[len(self.searched.branches), np.full(len(point) - 1, np.nan)]

    def are_own(self, params: Mapping[str, Any]) -> bool:
        """Tell whether these parameters would leave the estimator as it is."""
        own = self.own_params
        return all(name in own and _is_same(value, own[name]) for name, value in params.items())

    def is_allowed(self, point: Array) -> bool:
        """Tell whether a point meets ``allowed``. Own settings outside the space go by the nearest inside."""
        if self.is_outside(point):
            point = nearest_point(self.searched, self.own_params)
        return bool(self.region.holds(point[None])[0])

    def is_outside(self, points: Array) -> Any:
        """Tell which points are the estimator's own settings where these lie outside the space."""
        return points[..., 0] == len(self.searched.branches)

    def params(self, point: Array) -> dict[str, Any]:
        """Return the parameters of a point. Free rounds are at their most."""
        if self.is_outside(point):
            # A name that is missing from some branch may belong to a step that the estimator does not have.
            names = sorted(set(self.written.names[1:]) & self.own_params.keys())
            return {name: self.own_params[name] for name in names}
        params = self.searched.params(point)
        if int(point[0]) in self.rounds:
            name, stages = self.rounds[int(point[0])]
            params = dict(sorted({**params, name: stages[-1]}.items()))
        return params

    def rate_axis(self, point: Array) -> int | None:
        """Return the axis of a point's learning rate, if its rounds are free and the rate is searched."""
        if int(point[0]) not in self.rounds:
            return None
        step, separator, _ = self.rounds[int(point[0])][0].rpartition("__")
        return self.searched.branches[int(point[0])].get(f"{step}{separator}learning_rate")

    def slowed(self, point: Array, rounds: int, most: float) -> tuple[Array, float]:
        """Return a booster's point with its learning rate divided by up to ``most``, and that factor.

        It needs that many times the ``rounds``, which must stay within their range.
        """
        if (j := self.rate_axis(point)) is None:
            return point, 1.0
        axis, slow = self.searched.axes[j], point.copy()
        rate = axis.value(point[j])
        if not is_number(rate):
            return point, 1.0
        most = min(most, self.rounds[int(point[0])][1][-1] / rounds)
        slow[j] = _nearest_code(axis, rate / max(most, 1))
        if not self.is_allowed(slow):
            return point, 1.0
        return slow, rate / axis.value(slow[j]) if axis.value(slow[j]) > 0 else 1.0

    def from_written(self, point: Array) -> Array:
        """Return the point of ``searched`` for one of ``written``."""
        return _translate(point, self.written, self.searched)

    def to_written(self, point: Array, params: Mapping[str, Any]) -> Array:
        """Return the point of ``written`` for a candidate, whose ``params`` hold the rounds that it chose."""
        if self.is_outside(point):
            return nearest_point(self.written, params)
        point = _translate(point, self.searched, self.written)
        if int(point[0]) in self.rounds:
            name = self.rounds[int(point[0])][0]
            j = self.written.branches[int(point[0])][name]
            point[j] = self.written.axes[j].code(params[name])
        return point


def _is_same(first: Any, second: Any) -> bool:
    return first == second if is_number(first) and is_number(second) else identity(first) == identity(second)


def _translate(point: Array, source: Space, target: Space) -> Array:
    """Carry a point over to a space with the same branches. An axis that ``source`` lacks gets NaN."""
    branch = int(point[0])
    translated = np.r_[branch, np.full(len(target.axes) - 1, np.nan)]
    for name in source.branches[branch].keys() & target.branches[branch].keys():
        translated[target.branches[branch][name]] = point[source.branches[branch][name]]
    return translated
