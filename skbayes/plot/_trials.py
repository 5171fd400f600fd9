"""One view of a search or an optimiser, and of the axes that show their parameters."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator
from scipy.optimize import OptimizeResult

from skbayes._optimize._axes import identity, is_number
from skbayes._optimize._landscape import Landscape
from skbayes._optimize._optimizer import BayesianOptimizer
from skbayes._typing import Array
from skbayes.plot._style import label

MAX_TICKS = 30


@dataclass
class Trials:
    """The trials in order. ``sign`` is -1 where lower values are better."""

    values: Array  # NaN where it failed
    costs: Array
    is_stopped: Array
    sign: int
    value_name: str
    cost_name: str
    landscape: Callable[[], Landscape]  # fits a surrogate, so it is called only where needed


def read_trials(search: Any) -> Trials:
    """Return the trials of a fitted search, an optimiser, or a result of ``minimize``."""
    source = search.get("optimizer") if isinstance(search, OptimizeResult) else search
    if isinstance(source, BayesianOptimizer):
        values = np.array([value if np.isfinite(value) else np.nan for _, value in source.history_])
        if not len(values):
            raise ValueError("The optimiser has no results yet; tell it one first.")
        costs, is_stopped = np.ones(len(values)), np.zeros(len(values), bool)
        return Trials(values, costs, is_stopped, source._sign, "value", "trials", lambda: source._landscape)
    if not hasattr(source, "_read_history"):
        raise TypeError(
            "search must be a fitted BayesSearchCV, a BayesianOptimizer or a result of skbayes.minimize; "
            f"got {type(search).__name__}."
        )
    history = source._read_history()
    metric = source.scoring if isinstance(source.scoring, str) else history.metric
    values = np.where(history.has_failed, np.nan, history.means)
    return Trials(
        values, history.n_fits, history.is_stopped, 1, label(metric), "fits", lambda: history.landscape
    )


class Ruler:
    """Places the values of one parameter: numbers at their size, and other choices side by side."""

    def __init__(self, landscape: Landscape, name: str, values: list[Any]) -> None:
        self.name, self.values = name, values
        self.axis = landscape.space.axes[landscape.axis_index([name])[1][0]]
        self.is_numeric = all(is_number(value) and np.isfinite(float(value)) for value in values)
        self.positions = np.array(values, dtype=float) if self.is_numeric else np.arange(len(values))

    def locate(self, settings: list[dict[str, Any]]) -> Array:
        """Return the position of each setting; NaN where it lacks the parameter or lies on another axis."""
        slots = {identity(value): slot for slot, value in enumerate(self.values)}

        def position(value: Any) -> float:
            if self.is_numeric:
                return float(value) if is_number(value) and self.axis.code(value) is not None else np.nan
            return slots.get(identity(value), np.nan)

        return np.array([position(s[self.name]) if self.name in s else np.nan for s in settings], dtype=float)

    def mark(self, axis: Axis) -> None:
        """Label and scale a matplotlib axis."""
        is_horizontal = axis is axis.axes.xaxis
        axis.set_label_text(label(self.name, 70 if is_horizontal else 45))
        if not self.is_numeric:
            step = -(-len(self.values) // MAX_TICKS)
            texts = [label(value, 24) for value in self.values[::step]]
            is_tight = is_horizontal and len(texts) * max(map(len, texts)) > 50
            slant: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
            axis.set_ticks(self.positions[::step], texts, **(slant if is_tight else {}))
        elif self.axis.is_log:
            axis.axes.set(**{"xscale" if is_horizontal else "yscale": "log"})
        elif all(position.is_integer() for position in self.positions):
            axis.set_major_locator(MaxNLocator(integer=True))
