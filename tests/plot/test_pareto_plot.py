"""``plot_pareto`` on optimisers and searches."""

import numpy as np
import pytest
from search_helpers import ROWS, search_bowl

from skbayes import BayesianOptimizer
from skbayes.plot import plot_pareto

RESULTS = [(1, 1, 5), (3, 2, 4), (2, 3, 3), (9, 9, 2), (np.nan,) * 3]


def told(direction, **options):
    optimizer = BayesianOptimizer({"k": range(5)}, direction, **options)
    for k, result in enumerate(RESULTS):
        optimizer.tell({"k": k}, dict(zip(["gain", "cost in $", "time"], result, strict=True)))
    return optimizer


def test_two_objectives_and_a_limit(drawn, printed):
    optimizer = told({"gain": "maximize", "cost in $": "minimize"}, constraints={"time": (2.5, None)})
    ax = plot_pareto(optimizer)
    assert drawn(ax, "Pareto front").get_offsets().tolist() == [[1, 1], [3, 2]]
    assert drawn(ax, "other").get_xydata().tolist() == [[2, 3]]
    assert drawn(ax, "misses a limit").get_xydata().tolist() == [[9, 9]]
    assert "cost in $ (lower is better)" in printed(ax)
    assert plot_pareto(optimizer, ["gain", "time"]).lines[-1].get_ydata() == [2.5, 2.5]


def test_a_third_objective_is_the_colour(drawn):
    ax = plot_pareto(told({"gain": "maximize", "cost in $": "minimize", "time": "maximize"}))
    assert drawn(ax, "Pareto front").get_array().tolist() == [5, 4, 2]


def test_a_search_with_objectives(drawn):
    scoring = {"high": lambda bowl, X, y=None: bowl.a, "low": lambda bowl, X, y=None: -bowl.a * bowl.b}
    search = search_bowl(scoring=scoring, objectives=["high", "low"], n_iter=6).fit(ROWS)
    table, rows = search.cv_results_, sorted(search.pareto_front_)
    expected = np.column_stack([table["mean_test_high"][rows], table["mean_test_low"][rows]])
    np.testing.assert_array_equal(drawn(plot_pareto(search), "Pareto front").get_offsets(), expected)


def test_refusals():
    goals = {"gain": "maximize", "time": "minimize"}
    with pytest.raises(ValueError, match="use plot_progress"):
        plot_pareto(BayesianOptimizer({"k": [1, 2]}))
    with pytest.raises(ValueError, match="No result has all of"):
        plot_pareto(BayesianOptimizer({"k": [1, 2]}, goals))
    with pytest.raises(ValueError, match="outcomes must list"):
        plot_pareto(BayesianOptimizer({"k": [1, 2]}, goals), ["gain", "cost"])
