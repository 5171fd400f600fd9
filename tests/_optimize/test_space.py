"""Spaces and their notation."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.model_selection import ParameterGrid
from sklearn.svm import SVC

from skbayes import BayesianOptimizer, Categorical, Integer, Real
from skbayes._optimize._space import Space

MIXED = [
    {
        "real": Real(-3, 1e-3),
        "log": Real(1e-300, 1e300, "log-uniform"),
        "integer": Integer(1, 10**12, "log-uniform"),
        "normal": stats.norm(5, 2),
        "poisson": stats.poisson(3),
    },
    {
        "choice": [None, 1, 1.0, True, "auto", (1, 2), [1, 2], {"a": 1}, SVC(), np.nan],
        "array": np.geomspace(1, 1e-4, 5),
        "range": range(10**9, 0, -7),
        "randint": stats.randint(-2, 3),
    },
]


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.floats(0, 1), min_size=10, max_size=10))
def test_parameters_points_and_units_agree(coordinates):
    space = Space(MIXED)
    units = space.snap(np.array([coordinates]))
    point = space.from_units(units)[0]
    np.testing.assert_array_equal(space.point(space.params(point)), point)
    np.testing.assert_allclose(space.to_units(point[None]), units, atol=1.1e-3)
    np.testing.assert_array_equal(space.snap(units), units)


def test_choices_arrive_as_written():
    choices = MIXED[1]["choice"]
    asked = [params["c"] for params in BayesianOptimizer({"c": choices}).ask(len(choices))]
    assert sorted(map(id, asked)) == sorted(map(id, choices))


def test_numbers_among_other_choices_are_ordered():
    space = Space({"depth": [8, None, 2, "auto", 4]})
    inputs = space.inputs(space.to_units(space.all_points()))
    assert inputs.positions[2] < inputs.positions[4] < inputs.positions[0]
    assert inputs.labels.ravel().tolist() == [0, 1, 0, 2, 0]


def test_a_grid_is_listed_in_scikit_learns_order():
    grid = [{"b": [2, 1], "a": ("x", "y", "x")}, {}, {"c": range(3)}]
    space = Space(grid)
    assert [space.params(point) for point in space.all_points()] == list(ParameterGrid(grid))


def test_huge_ranges_are_not_expanded():
    params = BayesianOptimizer({"a": range(10**15), "b": range(0, 10**15, 5)}).ask()
    assert type(params["a"]) is int and params["b"] % 5 == 0


def test_overlapping_branches_give_no_setting_twice():
    optimizer = BayesianOptimizer([{"a": [1, 2, 2]}, {"a": [2, 3]}])
    with pytest.raises(ValueError, match="exhausted"):
        optimizer.ask(4)
    assert sorted(params["a"] for params in optimizer.ask(3)) == [1, 2, 3]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Real(1, 1), "low must be less than high"),
        (lambda: Real(0, 1, "log-uniform"), "cannot reach zero"),
        (lambda: Real(0, np.inf), "high must be a finite"),
        (lambda: Real(1, 2, "log"), "prior must be"),
        (lambda: Integer(0.5, 3), "whole numbers"),
        (lambda: Integer(0, 2**60), "at most"),
        (lambda: Categorical([]), "empty"),
        (lambda: Categorical("abc"), "must be a list"),
        (lambda: Space({"a": 3}), "'a'.*skbayes.Real"),
        (lambda: Space({"a": stats.uniform(0, -1)}), "'a' has invalid"),
        (lambda: Space({"a": (1, 9, "uniform")}), r"Integer\(1, 9"),
        (lambda: Space([Real(0, 1)]), "not a dict"),
        (lambda: Space({str(i): [0, 1] for i in range(1001)}), "limit is 1000"),
    ],
)
def test_bad_spaces(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()
