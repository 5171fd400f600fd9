"""Read the trials of a search or an optimiser, and place their parameters on the axes of a plot."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib.axis import Axis
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter
from scipy.optimize import OptimizeResult

from skbayes._optimize.optimizer import BayesianOptimizer
from skbayes._optimize.outcomes import Outcomes
from skbayes._optimize.space.axes import identity, is_number
from skbayes._optimize.surface import ResponseSurface
from skbayes._utils.typing import Array
from skbayes.plot._labels import label, labels

MAX_TICKS = 30  # with more choices than this, only every few get a label


@dataclass
class SearchProgress:
    """The trials in order. ``sign`` is -1 where lower values are better."""

    values: Array  # NaN where it failed
    costs: Array  # what each trial spent, in the unit ``cost_name``
    is_stopped: Array  # true for a candidate that was stopped before its last fold
    is_feasible: Array  # true for a trial that may count as the best
    sign: int
    value_name: str
    cost_name: str
    surface: Callable[[], ResponseSurface]  # fits a surrogate, so it is called only where needed
    target: float | None = None  # the value to come near to, if that is the goal
    families: list[str] | None = None  # each trial's model, in a search over several

    def as_distances(self) -> "SearchProgress":
        """Return the trials with their distances from the target as values, if there is one."""
        if self.target is None:
            return self
        name = f"distance of {self.value_name} from {self.target:g}"
        return replace(self, values=abs(self.values - self.target), sign=-1, value_name=name, target=None)


def _source(search: Any) -> Any:
    """Return the optimiser or the search that holds the trials."""
    source = search.get("optimizer") if isinstance(search, OptimizeResult) else search
    if not (isinstance(source, BayesianOptimizer) or hasattr(source, "_read_history")):
        raise TypeError(
            "search must be a fitted BayesSearchCV, a BayesianOptimizer or a result of skbayes.minimize; "
            f"got {type(search).__name__}."
        )
    return source


def read_results(search: Any) -> tuple[Outcomes, Array]:
    """Return the outcomes, and a row of their values for each trial; NaN if it cannot be the best."""
    source = _source(search)
    if isinstance(source, BayesianOptimizer):
        return source._outcomes, source._eligible_values()
    history = source._read_history()
    return history.outcomes, history.values


def read_progress(search: Any) -> SearchProgress:
    """Return the trials of a fitted search, an optimiser, or a result of ``minimize``."""
    source = _source(search)
    if isinstance(source, BayesianOptimizer):
        values = source._outcomes.signs[0] * source._outcomes.readings(source._trials([]).values)[:, 0]
        if not len(values):
            raise ValueError("The optimiser has no results yet; tell it one first.")
        costs, is_stopped = np.ones(len(values)), np.zeros(len(values), bool)
        eligible = source._eligible_values()
        return SearchProgress(
            values,
            costs,
            is_stopped,
            source._outcomes.is_feasible(eligible) & np.isfinite(eligible[:, 0]),
            source._outcomes.signs[0],
            label(source._outcomes.names[0]),
            "trials",
            lambda: source._surface,
            source._outcomes.targets.get(0),
        )
    history = source._read_history()
    metric = source.scoring if isinstance(source.scoring, str) else history.metric
    values = np.where(history.has_failed, np.nan, history.means)
    return SearchProgress(
        values,
        history.n_fits,
        history.is_stopped,
        history.meets_constraints,
        1,
        label(metric),
        "fits",
        lambda: history.surface,
        families=history.models,
    )


class ParameterScale:
    """Maps the values of one parameter to positions. A number is its own, and other choices get 0, 1, ..."""

    def __init__(self, surface: ResponseSurface, name: str, values: list[Any]) -> None:
        self.surface, self.name, self.values = surface, name, values
        self.axis = surface.space.axes[surface.axis_index([name])[1][0]]
        self.is_numeric = all(is_number(value) and np.isfinite(float(value)) for value in values)
        self.positions = np.array(values, dtype=float) if self.is_numeric else np.arange(len(values))

    def tried(self) -> Array:
        """Return the position of each trial, or NaN if its branch of the space lacks this scale."""
        settings = [self.surface.space.params(point) for point in self.surface.trials.points]
        slots = {identity(value): slot for slot, value in enumerate(self.values)}

        def position(value: Any) -> float:
            if self.is_numeric:
                return float(value) if is_number(value) and self.axis.code(value) is not None else np.nan
            return slots.get(identity(value), np.nan)

        return np.array([position(s[self.name]) if self.name in s else np.nan for s in settings], dtype=float)

    def label_axis(self, axis: Axis) -> None:
        """Label and scale a matplotlib axis."""
        is_horizontal = axis is axis.axes.xaxis
        names = list(dict.fromkeys(self.surface.space.names))
        axis.set_label_text(labels(names, 70 if is_horizontal else 45)[names.index(self.name)])
        if not self.is_numeric:
            step = -(-len(self.values) // MAX_TICKS)
            texts = labels(self.values[::step], 24)
            is_tight = is_horizontal and len(texts) * max(map(len, texts)) > 50
            slant: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
            axis.set_ticks(self.positions[::step], texts, **(slant if is_tight else {}))
        elif self.axis.is_log:
            axis.axes.set(**{"xscale" if is_horizontal else "yscale": "log"})
            _label_log_axis(axis, self.positions.min(), self.positions.max())
        elif all(position.is_integer() for position in self.positions):
            axis.set_major_locator(MaxNLocator(integer=True))


def _label_log_axis(axis: Axis, low: float, high: float) -> None:
    """Give a short log axis a few plain labels; matplotlib's own, such as 2 x 10^-1, run into each other."""
    axis.set_minor_formatter(NullFormatter())
    if high / 100 < low:
        steps = LogLocator(subs=(1, 2, 5) if high / 20 < low else (1, 3))
        axis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]) if high / 5 < low else steps)
        axis.set_major_formatter("{x:.12g}")
