"""Spaces and their notation."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats
from sklearn.model_selection import ParameterGrid
from sklearn.svm import SVC

from skbayes import BayesianOptimizer, BayesSearchCV, Categorical, Integer, Real
from skbayes._compat.points import points_from_format_1
from skbayes._optimize.space.region import Region
from skbayes._optimize.space.space import Space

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
    inputs = space.inputs(space.to_units(Region(space).listed()))
    assert inputs[2, 0] < inputs[4, 0] < inputs[0, 0]
    assert inputs[:, 1:].ravel().tolist() == [0, 1, 0, 2, 0]


def test_a_grid_is_listed_in_scikit_learns_order():
    grid = [{"b": [2, 1], "a": ("x", "y", "x")}, {}, {"c": range(3)}]
    space = Space(grid)
    assert [space.params(point) for point in Region(space).listed()] == list(ParameterGrid(grid))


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
        (lambda: Real(0, 1, step=0), "step must be a positive"),
        (lambda: Real(0, 1, step=np.nan), "step must be a positive"),
        (lambda: Real(0, 1, step=2), "wider than the range"),
        (lambda: Real(0, 1, step=1e-15), "too fine"),
        (lambda: Space({"class_weight": {0: 1, 1: 5}}), "'class_weight' are a dict.*put it in a list"),
        (lambda: Space({"a": [1], "b": {"x": {"a": [2]}}}), "'a' twice"),
        (lambda: Space({str(i): {0: {}, 1: {}} for i in range(40)}), "over 10,000 combinations"),
        (lambda: Integer(0.5, 3), "whole numbers"),
        (lambda: Integer(0, 2**60), "at most"),
        (lambda: Categorical([]), "empty"),
        (lambda: Categorical("abc"), "must be a list"),
        (lambda: Space({"a": 3}), "'a'.*skbayes.Real"),
        (lambda: Space({"a": stats.uniform(0, -1)}), "'a' has invalid"),
        (lambda: Space({"a": (1, 9, "uniform")}), r"Integer\(1, 9"),
        (lambda: Space({"a": stats.gamma}), "'a' lacks its arguments"),
        (lambda: Space({"a": range(10**30)}), "range of 'a' has over"),
        (lambda: Real(0, 10**400), "high must be a finite"),
        (lambda: Space({"a": Real(1e300, np.nextafter(1e300, 2e300), "log-uniform")}), "up to rounding"),
        (lambda: Space([Real(0, 1)]), "not a dict"),
        (lambda: Space({str(i): [0, 1] for i in range(1001)}), "limit is 1000"),
    ],
)
def test_bad_spaces(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()


def values_at(values, units):
    space = Space({"x": values})
    return [space.params(point)["x"] for point in space.from_units(np.column_stack([units, units]))]


@pytest.mark.parametrize(
    "distribution",
    [stats.expon, stats.uniform(0, 1), stats.beta(1e-3, 1e-3), stats.gamma(1e-4), stats.pareto(1e-3)],
)
def test_the_edge_of_a_support_is_never_proposed(distribution):
    low, high = distribution.support()
    assert all(low < value < high for value in values_at(distribution, [0, 0.5, 1]))


def test_unfrozen_distributions():
    assert values_at(stats.norm, [0.975]) == pytest.approx([1.959964])
    assert values_at(stats.rv_histogram(([1, 3], [0, 1, 2])), [0.625]) == pytest.approx([1.5])
    assert values_at(stats.rv_discrete(values=([2, 7], [0.5, 0.5])), [0, 1]) == [2, 7]


@pytest.mark.skipif(not hasattr(stats, "Binomial"), reason="needs SciPy 1.16")
def test_the_newer_distributions():
    assert values_at(stats.Uniform(a=2, b=6), [0, 0.25]) == pytest.approx([2.004, 3])
    assert values_at(stats.exp(stats.Normal()), [0.5]) == pytest.approx([1])
    mixture = stats.Mixture([stats.Normal(), stats.Normal(mu=4)])
    assert values_at(mixture, [0.5]) == pytest.approx([2])
    counts = [params["k"] for params in BayesianOptimizer({"k": stats.Binomial(n=3, p=0.5)}).ask(4)]
    assert sorted(counts) == [0, 1, 2, 3] and type(counts[0]) is int
    with pytest.raises(TypeError, match="lacks its arguments"):
        Space({"x": stats.Normal})


@pytest.mark.parametrize(
    "make",
    [
        lambda p: stats.rv_histogram(([p, 1 - p], [0, 1, 2]))(),
        lambda p: stats.rv_discrete(values=([0, 1], [p, 1 - p]))(),
    ],
)
def test_branches_share_a_distribution_only_if_it_is_the_same(make):
    columns = [branch["x"] for branch in Space([{"x": make(p)} for p in (0.2, 0.8, 0.2)]).branches]
    assert columns[0] == columns[2] != columns[1]


@pytest.mark.parametrize(
    "grid",
    [
        {"x": [0.3, 0.1 + 0.2, 0.5, 0.5]},
        {"x": np.array([0.3, 0.1 + 0.2, 0.5])},
        [{"x": [0.3, 0.5]}, {"x": [0.1 + 0.2]}],
    ],
)
def test_choices_that_are_equal_up_to_rounding_are_one_setting(grid):
    optimizer = BayesianOptimizer(grid, random_state=0)
    assert sorted(params["x"] for params in optimizer.ask(2)) == pytest.approx([0.3, 0.5])
    with pytest.raises(ValueError, match="exhausted"):
        optimizer.ask()


def test_in_the_search_a_pair_of_floats_is_two_choices_with_a_warning():
    with pytest.warns(UserWarning, match=r"'C'.*Real\(0.5, 2\)") as caught:
        search = BayesSearchCV(SVC(), {"C": (0.5, 2)}, cv=2).fit(np.eye(4), [0, 1, 0, 1])
    assert len(caught) == 1 and search.cv_results_["params"] == [{"C": 0.5}, {"C": 2}]


def test_in_the_optimizer_a_pair_is_an_interval():
    space = {"a": (0.5, 2), "b": [1, 4], "c": Categorical((1, 4)), "d": (False, True)}
    space |= {"kind": {"deep": {"layers": (np.int64(1), 4)}}}
    settings = BayesianOptimizer(space, random_state=0).ask(12)
    seen = {name: {params[name] for params in settings} for name in settings[0]}
    assert len(seen["a"]) == 12 and 0.5 <= min(seen["a"]) < max(seen["a"]) <= 2
    assert seen["layers"] == {1, 2, 3, 4} and seen["b"] == seen["c"] == {1, 4}
    assert {type(value) for value in seen["d"]} == {bool}
    with pytest.raises(ValueError, match=r"'a'.*low must be less.*write a list"):
        BayesianOptimizer({"a": (64, 32)})


def test_an_optimizer_that_was_stored_with_a_pair_as_choices_keeps_them():
    state = BayesianOptimizer({"a": [0.5, 2.0]}).__getstate__()
    state |= {"space": {"a": (0.5, 2.0)}, "_grid": [{"a": (0.5, 2.0)}], "_format": 2}
    state |= {"_told": [], "_values": []}
    (optimizer := object.__new__(BayesianOptimizer)).__setstate__(state)
    assert sorted(params["a"] for params in optimizer.ask(2)) == [0.5, 2.0]


@pytest.mark.parametrize(
    ("distribution", "cdf"),
    [
        (stats.zipf(1.3), lambda k: 1 - special.zeta(1.3, k + 1) / special.zeta(1.3)),
        (stats.zipf(3, loc=-4), lambda k: 1 - special.zeta(3, k + 5) / special.zeta(3)),
        (stats.yulesimon(0.4), stats.yulesimon(0.4).cdf),
        (stats.logser(0.999), stats.logser(0.999).cdf),
        (stats.betabinom(300, 0.5, 2), stats.betabinom(300, 0.5, 2).cdf),
    ],
)
def test_discrete_distributions_without_a_formula_for_their_quantiles(distribution, cdf):
    units = np.linspace(0.001, 0.999, 30)
    values = np.array(values_at(distribution, units), dtype=float)
    assert (cdf(values - 1) < units + 1e-6).all() and (units < cdf(values) + 1e-6).all()
    settings = BayesianOptimizer([{"k": distribution}, {"k": distribution, "j": [0]}], random_state=0).ask(6)
    assert all(type(params["k"]) is int and distribution.pmf(params["k"]) for params in settings)


def test_the_widest_spaces():
    assert values_at(Real(-1e308, 1e308), [0, 0.5, 0.75, 1]) == pytest.approx([-1e308, 0, 5e307, 1e308])
    assert values_at(range(10**18), [1]) == [10**18 - 1]
    assert Space({f"k{i}": Integer(0, 10**15) for i in range(30)} | {"x": Real(0, 1)}).size == np.inf


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(1, 10**6), st.integers(1, 500), st.integers(1, 40), st.sampled_from([1, 10, 1000]))
def test_steps_give_the_decimals_that_a_user_would_type(first, stride, n_steps, scale):
    expected = [(first + k * stride) / scale for k in range(n_steps + 1)]
    for high, prior in [(expected[-1], "uniform"), (expected[-1] + 0.7 * stride / scale, "log-uniform")]:
        dimension = Real(expected[0], high, prior, step=stride / scale)
        space = Space({"x": dimension})
        assert [space.params(point)["x"] for point in Region(space).listed()] == expected
        assert set(values_at(dimension, np.linspace(0, 1, 50))) <= set(expected)
        np.testing.assert_array_equal(
            space.from_units(space.to_units(Region(space).listed())), Region(space).listed()
        )


def test_a_value_is_on_a_step_up_to_rounding():
    space = Space({"x": Real(-0.2, 0.3, step=0.1)})
    for value in (0.3, 0.1 + 0.2, np.float32(0.3)):
        assert space.params(space.point({"x": value})) == {"x": 0.3}
    for value in (0.25, 0.4, np.inf, "0.3"):
        with pytest.raises(ValueError, match=r"step=0\.1"):
            space.point({"x": value})


def test_nested_choices_are_short_for_a_list_of_dicts():
    nested = {
        "C": [1, 2],
        "kernel": {"linear": None, "poly": {"degree": {2: {}, 3: [{"coef0": [0, 1]}, {"gamma": [5]}]}}},
        "shrinking": {True: {"tol": [0.1]}, False: {}},
    }
    kernels = [
        {"kernel": ["linear"]},
        {"kernel": ["poly"], "degree": [2]},
        {"kernel": ["poly"], "degree": [3], "coef0": [0, 1]},
        {"kernel": ["poly"], "degree": [3], "gamma": [5]},
    ]
    others = [{"shrinking": [True], "tol": [0.1]}, {"shrinking": [False]}]
    flat = [{"C": [1, 2]} | kernel | other for kernel in kernels for other in others]
    space = Space(nested)
    assert [space.params(point) for point in Region(space).listed()] == list(ParameterGrid(flat))
    assert space.names.count("C") == 1


def test_numbers_outside_an_interval_can_be_kept():
    space = Space([{"x": Real(1, 10, "log-uniform"), "k": Integer(0, 3)}, {"x": Real(50, 60), "k": [0]}])
    point = space.point({"x": 100, "k": 4.5}, keep_outside=True)
    assert space.params(point) == {"x": 100, "k": 4.5}
    assert space.to_units(point[None])[0, 1:3] == pytest.approx([1.25, 2])
    assert space.point({"x": 55, "k": 0}, keep_outside=True)[0] == 1  # the branch that holds it
    with pytest.raises(ValueError, match="outside the space"):
        Space(space.grid[0]).point({"x": -1, "k": 1}, keep_outside=True)


def test_the_first_release_stored_two_histograms_in_one_column():
    space = Space([{"a": stats.rv_histogram(([1, w], [0, 1, 2]))(), "b": [5, 6]} for w in (1, 9)])
    points = points_from_format_1(space, [[0, 0.25, 1], [1, 1.5, 0]])
    assert list(map(space.params, points)) == [{"a": 0.25, "b": 6}, {"a": 1.5, "b": 5}]
    np.testing.assert_array_equal(points, [[0, 0.25, 1, np.nan], [1, np.nan, 0, 1.5]])
