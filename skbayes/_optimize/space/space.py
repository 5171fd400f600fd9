"""A search space: its branches, and the maps between parameters, points and the unit cube.

A *point* is a row of floats: the branch, then each axis's code, with NaN for the axes of other branches.
A row of *units* is its image in the unit cube, with 0.5 in place of NaN. It is *snapped* if each discrete
axis sits exactly on one of its values. A *branch* is one dict in a list of parameter grids, or one
path through nested choices.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from skbayes._optimize.space.axes import Axis, identity
from skbayes._optimize.space.choices import ChoiceAxis, DescribedAxis
from skbayes._optimize.space.nesting import flatten
from skbayes._optimize.space.notation import abridge, make_axis
from skbayes._utils.typing import Array

MAX_AXES = 1000  # the most parameters that can be tuned


class Space:
    """One dict of parameters, or a list of them. Axis 0 chooses the branch."""

    def __init__(self, grid: Any, retired: Mapping[int, list[Any]] | None = None) -> None:
        self.grid = branches = flatten(grid)
        self.names = ["branch"]
        self.axes: list[Axis] = [ChoiceAxis([str(i) for i in range(len(branches))])]
        self.written: list[Any] = [None]  # each axis's values as the user wrote them
        # Branches that give a name the same values share its axis, and so learn from each other.
        columns: dict[Hashable, int] = {}
        self.branches = [
            {name: self._column(name, branch[name], columns) for name in _sorted_names(branch)}
            for branch in branches
        ]
        for j, choices in (retired or {}).items():
            for choice in choices:
                self.axes[j].outside_code(choice)
        # active[b, j] tells whether branch b has axis j.
        self.active = np.zeros((len(branches), len(self.axes)), dtype=bool)
        for row, branch in zip(self.active, self.branches, strict=True):
            row[[0, *branch.values()]] = True
        # Floats, since a product of large integers overflows when it meets infinity.
        self.size = sum(math.prod(float(self.axes[j].size) for j in b.values()) for b in self.branches)
        self.free = np.array([axis.size > 1 for axis in self.axes])  # the axes with a choice to make
        self.ordered = [j for j, axis in enumerate(self.axes) if self.free[j] and axis.is_ordered]
        self.nominal = [j for j, axis in enumerate(self.axes) if axis.is_nominal]
        self.described = {j: axis for j in self.ordered if isinstance(axis := self.axes[j], DescribedAxis)}
        self.n_positions = sum(self.axes[j].n_positions for j in self.ordered)
        counts = self.free * [axis.n_dimensions for axis in self.axes]
        self.n_dimensions = max(round((self.active @ counts).max()), 1)
        if self.free.sum() > MAX_AXES:
            raise ValueError(f"The space has {self.free.sum()} parameters to tune; the limit is {MAX_AXES}.")

    @property
    def retired(self) -> dict[int, list[Any]]:
        """The choices that were run although the lists lack them, by axis."""
        return {j: a.retired for j, a in enumerate(self.axes) if isinstance(a, ChoiceAxis) and a.retired}

    def _column(self, name: str, values: Any, columns: dict[Hashable, int]) -> int:
        key = name, identity(values) if self.axes[0].size > 1 else None
        if key not in columns:
            columns[key] = len(self.axes)
            self.axes.append(make_axis(name, values))
            self.names.append(name)
            self.written.append(values)
        return columns[key]

    def active_axes(self, units: Array) -> Array:
        """Tell for each row which axes belong to its branch."""
        return self.active[self.axes[0].from_unit(units[:, 0]).astype(int)]

    def from_units(self, units: Array) -> Array:
        """Return the points at these places."""
        points = np.column_stack([axis.from_unit(units[:, j]) for j, axis in enumerate(self.axes)])
        return np.where(self.active_axes(units), points + 0.0, np.nan)  # adding 0.0 turns -0.0 into 0.0

    def to_units(self, points: Array) -> Array:
        """Return the places of these points."""
        units = np.full(points.shape, 0.5)
        for j, axis in enumerate(self.axes):
            rows = ~np.isnan(points[:, j])
            units[rows, j] = axis.to_unit(points[rows, j])
        return units

    def snap(self, units: Array) -> Array:
        """Move each row to the place of the point that it stands for."""
        units = np.clip(units, 0, 1)
        for j, axis in enumerate(self.axes):
            if axis.is_discrete:
                units[:, j] = axis.to_unit(axis.from_unit(units[:, j]))
        return units if len(self.branches) == 1 else np.where(self.active_axes(units), units, 0.5)

    def inputs(self, units: Array) -> Array:
        """Return the kernel's view of snapped rows: positions on the ordered axes, then nominal labels."""
        columns = [self.axes[j].position(units[:, j]) for j in self.ordered]
        columns += [self.axes[j].label(units[:, j])[:, None] for j in self.nominal]
        return np.hstack([np.empty((len(units), 0)), *columns])

    def places(self, units: Array) -> Array:
        """Return coordinates in which distances mean something: descriptors stand in for their choices."""
        described = [axis.position(units[:, j]) for j, axis in self.described.items()]
        return np.hstack([np.delete(units, list(self.described), axis=1), *described])

    def params(self, point: Array) -> dict[str, Any]:
        """Return the parameters that a point stands for."""
        return {name: self.axes[j].value(point[j]) for name, j in self.branches[int(point[0])].items()}

    def has(self, point: Array) -> bool:
        """Tell whether a point lies within the bounds, on the steps and among the choices."""
        axes = [(self.axes[j], point[j]) for j in self.branches[int(point[0])].values()]
        return all(axis.code(axis.value(code)) is not None for axis, code in axes)

    def key(self, point: Array) -> Hashable:
        """Return what two points share if they stand for the same parameters, in any branches."""
        if len(self.branches) == 1:
            return point.tobytes()
        params = self.params(point)
        rounded = {name: float(f"{v:.14e}") for name, v in params.items() if isinstance(v, float)}
        return identity(params | rounded)

    def point(
        self,
        params: Any,
        argument: str = "params",
        defaults: Mapping[str, Any] | None = None,
        keep_outside: bool = False,
    ) -> Array:
        """Return the point of these parameters, or say why there is none.

        ``defaults`` fills gaps. ``keep_outside`` also takes numbers beyond an interval or between its steps,
        and retires the choices that a list lacks.
        """
        if not isinstance(params, Mapping):
            raise TypeError(f"{argument} must be a dict of parameters, or a list of such; got {params!r}.")
        # The branch with the fewest gaps goes first, so that exact parameters find their own.
        order = sorted(range(len(self.branches)), key=lambda i: len(self.branches[i].keys() ^ params.keys()))
        complaints = []
        for is_lenient in [False, True] if keep_outside else [False]:
            for index in order:
                point, faults = self._point_in_branch(index, params, defaults, is_lenient)
                if not faults:
                    return point
                complaints.append(faults)
        fewest = min(complaints, key=len)
        reason = "; ".join(fewest)
        raise ValueError(f"{argument} lies outside the space: {reason}. Correct it, or widen the space.")

    def _point_in_branch(
        self, index: int, params: Mapping[str, Any], defaults: Mapping[str, Any] | None, keep_outside: bool
    ) -> tuple[Array, list[str]]:
        """Return the point of these parameters in one branch, and what keeps them from lying in it."""
        branch = self.branches[index]
        point = np.full(len(self.axes), np.nan)
        point[0] = index
        faults = [f"{name!r} is not one of {list(branch)}" for name in params if name not in branch]
        for name, j in branch.items():
            source = params if name in params else defaults or {}
            code = self.axes[j].code(source[name]) if name in source else None
            if code is None and name not in params and defaults is not None and not self.free[j]:
                code = 0
            if code is None and name in source and keep_outside:
                code = self.axes[j].outside_code(source[name])
            if code is not None:
                point[j] = code + 0.0
            elif name in params:
                faults.append(f"{name}={params[name]!r} is not in {abridge(self.written[j])}")
            else:
                faults.append(f"{name!r} is missing")
        return point, faults


def _sorted_names(branch: Mapping[Any, Any]) -> list[str]:
    for name in branch:
        if not isinstance(name, str):
            raise TypeError(f"Parameter names must be strings; got {name!r}.")
    return sorted(branch)
