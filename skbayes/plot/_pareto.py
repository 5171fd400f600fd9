"""The plot of a trade-off between objectives."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from skbayes._optimize.outcomes import Outcomes
from skbayes.plot._colors import BLUE, DARK, GREY, RED
from skbayes.plot._labels import labels
from skbayes.plot._layout import add_legend, get_axes
from skbayes.plot._trials import read_results


def _columns(goals: Outcomes, names: Sequence[str] | None) -> list[int]:
    """Return the columns of the outcomes to draw."""
    if len(goals.names) < 2:
        raise ValueError(
            "plot_pareto needs several outcomes: give a search objectives, or an optimiser a dict as "
            "direction. For one outcome, use plot_progress."
        )
    if names is None:
        return [0, 1, 2] if goals.n_objectives > 2 else [0, 1]
    if isinstance(names, str) or len(names) not in (2, 3) or not all(name in goals.names for name in names):
        raise ValueError(f"outcomes must list two or three of {goals.names}; got {names!r}.")
    return [goals.names.index(name) for name in names]


def plot_pareto(search: Any, outcomes: Sequence[str] | None = None, *, ax: Axes | None = None) -> Axes:
    """Plot the results in two outcomes, and mark those of ``pareto_front_``.

    A third outcome colours the front. Dashed lines show the limits on the two axes. Failures, runs
    outside the space and candidates of a search that were stopped early are left out.

    Parameters
    ----------
    search : BayesSearchCV, BayesianOptimizer or result of ``minimize``
        With several objectives, or with constraints.
    outcomes : list of two or three str, default=None
        The outcomes for the horizontal axis, the vertical axis and the colour; by default the first
        three objectives. With more objectives than axes, a point of the front may look dominated in this
        projection.
    ax : matplotlib Axes, default=None
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib Axes
        The axes drawn on.

    Examples
    --------
    >>> from skbayes import Real, minimize
    >>> from skbayes.plot import plot_pareto
    >>> def run(params):
    ...     return {"yield": params["hours"] ** 0.5, "cost": params["hours"]}
    >>> direction = {"cost": "minimize", "yield": "maximize"}
    >>> result = minimize(run, {"hours": Real(1, 9)}, n_iter=6, direction=direction, random_state=0)
    >>> plot_pareto(result).get_ylabel()
    'yield (higher is better)'
    """
    goals, values = read_results(search)
    columns = _columns(goals, outcomes)
    is_drawn = np.isfinite(values[:, columns]).all(axis=1)
    if not is_drawn.any():
        raise ValueError(f"No result has all of {[goals.names[column] for column in columns]} yet.")
    titles = labels(goals.names)
    for column in range(goals.n_objectives):
        better = f"nearer to {goals.targets[column]:g}" if column in goals.targets else "higher"
        titles[column] += f" ({better if goals.signs[column] > 0 else 'lower'} is better)"
    ax, (x, y) = get_axes(ax), values[:, columns[:2]].T
    is_front = np.isin(np.arange(len(values)), goals.front(values)) & is_drawn
    is_missed = ((values < goals.lows) | (values > goals.highs)).any(axis=1) & is_drawn
    kinds = [(is_drawn & ~is_front & ~is_missed, "o", GREY, "other"), (is_missed, "x", RED, "misses a limit")]
    for chosen, marker, color, meaning in kinds:
        if chosen.any():
            ax.plot(x[chosen], y[chosen], marker, color=color, ms=4, label=meaning)
    if is_front.any():
        colors = values[is_front, columns[2]] if len(columns) == 3 else BLUE
        meaning = "Pareto front" if goals.n_objectives > 1 else "best"
        points = ax.scatter(x[is_front], y[is_front], c=colors, edgecolors=DARK, zorder=3, label=meaning)
        if len(columns) == 3:
            ax.figure.colorbar(points, ax=ax, label=titles[columns[2]])
    if goals.n_objectives == 2 and sorted(columns[:2]) == [0, 1] and not goals.targets:
        # From the best x on, each point's y holds until the next: the edge of what the front dominates.
        order = np.argsort(-goals.signs[columns[0]] * x[is_front])
        ax.step(x[is_front][order], y[is_front][order], where="post", color=BLUE, lw=1)
    for column, draw_line in zip(columns, (ax.axvline, ax.axhline), strict=False):
        for limit in filter(np.isfinite, (goals.lows[column], goals.highs[column])):
            draw_line(limit, color=RED, linestyle="--", lw=1)
    ax.set(xlabel=titles[columns[0]], ylabel=titles[columns[1]])
    add_legend(ax)
    return ax
