"""``allowed``: sums, counts and functions, against plain arithmetic and enumeration."""

import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats
from sklearn.datasets import load_iris
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.model_selection import GridSearchCV, ParameterGrid
from sklearn.tree import DecisionTreeClassifier

from skbayes import AtMost, BayesianOptimizer, BayesSearchCV, Integer, Real, Sum, minimize
from skbayes._optimize.space.region import Region
from skbayes._optimize.space.space import Space

NAMES = list("abcde")
SHARES = dict.fromkeys(NAMES, Real(0, 1))


def meets(rule, params):
    if isinstance(rule, AtMost):
        return sum(params.get(name, 0) != 0 for name in rule.parameters) <= rule.k
    weights = rule.parameters if isinstance(rule.parameters, dict) else dict.fromkeys(rule.parameters, 1)
    total = sum(weight * params.get(name, 0) for name, weight in weights.items())
    low, high = -np.inf if rule.low is None else rule.low, np.inf if rule.high is None else rule.high
    return low - 1e-9 <= total <= high + 1e-9


CAMPAIGNS = {
    "mixture": (SHARES, [Sum(NAMES, 1, 1)]),
    "few ingredients": (SHARES, [Sum(NAMES, 1, 1), AtMost(2, NAMES)]),
    "mixture at a price": (SHARES, [Sum(NAMES, 1, 1), Sum(dict(zip(NAMES, range(5), strict=True)), 3, 3)]),
    "ordering": (SHARES, [Sum({a: 1, b: -1}, high=-0.1) for a, b in itertools.pairwise(NAMES)]),
    "steps": (dict.fromkeys(NAMES, Real(0, 100, step=2.5)), [Sum(NAMES, 100, 100), AtMost(3, NAMES)]),
    "knapsack": (dict.fromkeys("abc", Integer(0, 200)), [Sum({"a": 3, "b": 5, "c": 7}, 1000, 1000)]),
    "signs": (dict.fromkeys(NAMES, Real(-1, 2)), [AtMost(1, NAMES)]),
    "all kinds": (
        {
            "a": Real(1e-4, 1, "log-uniform"),
            "b": [0, 0.1, 0.7],
            "c": range(3),
            "d": stats.beta(2, 2),
            "e": ["x", "y"],
        },
        [Sum(list("abcd"), 2, 2), AtMost(1, ["b", "c"])],
    ),
    "branches": (
        {
            "a": Real(0, 1),
            "b": Real(0, 1),
            "kind": {"plain": {}, "rich": {"c": Real(0.2, 0.5)}, "odd": {"c": [2]}},
        },
        [Sum(list("abc"), 1, 1)],
    ),
}


@pytest.mark.parametrize("name", CAMPAIGNS)
def test_proposals_and_the_recommendation_meet_the_rules(name):
    space, rules = CAMPAIGNS[name]
    optimizer = BayesianOptimizer(space, allowed=rules, random_state=0)
    for _ in range(3):
        batch = optimizer.ask(3)
        optimizer.tell(batch, [(params["a"] - 0.3) ** 2 - params["b"] for params in batch])
        optimizer = pickle.loads(pickle.dumps(optimizer))
    tried = [params for params, _ in optimizer.history_]
    assert len(set(map(repr, tried))) == 9
    assert all(meets(rule, params) for rule in rules for params in [*tried, optimizer.recommend()])


@pytest.mark.slow
def test_the_best_recipe_is_found_on_a_face_of_the_simplex():
    best = dict(zip(NAMES, [0.5, 0, 0.2, 0.3, 0], strict=True))
    result = minimize(
        lambda p: sum((p[name] - best[name]) ** 2 for name in NAMES), SHARES, 25, 0, allowed=Sum(NAMES, 1, 1)
    )
    assert result.x == pytest.approx(best, abs=0.03)


@pytest.mark.parametrize("unit", [1e-200, 1e-9, 1e200])
def test_shares_in_any_unit(unit):
    optimizer = BayesianOptimizer(dict.fromkeys(NAMES, Real(0, unit)), allowed=Sum(NAMES, unit, unit))
    assert [sum(params.values()) / unit for params in optimizer.ask(3)] == pytest.approx([1] * 3)


def test_one_sum_is_met_by_the_nearest_point():
    weights, starts = np.arange(1.0, 6), np.random.default_rng(0).random((5, 6))
    region = Region(Space(SHARES), Sum(dict(zip(NAMES, weights, strict=True)), 3, 3))
    for start, found in zip(starts[:, 1:], region.snap(starts)[:, 1:], strict=True):
        rule = optimize.LinearConstraint(weights, 3, 3)
        nearest = optimize.minimize(
            lambda x, s=start: (x - s) @ (x - s), start, bounds=[(0, 1)] * 5, constraints=rule, tol=1e-12
        )
        np.testing.assert_allclose(found, nearest.x, atol=1e-5)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.lists(st.integers(-3, 3), min_size=8, max_size=8),
    st.integers(-4, 9),
    st.integers(0, 2),
    st.integers(0, 4),
)
def test_a_finite_region_is_listed_and_refused_as_by_enumeration(weights, low, width, k):
    grid = {"a": [0, 1, 4], "b": range(-1, 3), "c": [False, True], "d": range(2, 9, 3)}
    first, second = (dict(zip(grid, part, strict=True)) for part in (weights[:4], weights[4:]))
    rules = [Sum(first, low, low + width), Sum(second, high=5), AtMost(k, list(grid))]
    expected = [params for params in ParameterGrid(grid) if all(meets(rule, params) for rule in rules)]
    if not expected:
        with pytest.raises(ValueError, match="In allowed"):
            Region(Space(grid), rules)
        return
    region = Region(Space(grid), rules)
    assert list(map(region.space.params, region.listed())) == expected


def test_the_rules_that_contradict_each_other_are_named_alone():
    rules = [Sum(NAMES, 1, 1), AtMost(4, NAMES), Sum(["a", "b"], low=0.8), Sum(["c"], low=0.3)]
    with pytest.raises(ValueError, match=r"'e'\), low=1.*low=0.8.*low=0.3.*contradict") as caught:
        BayesianOptimizer(SHARES, allowed=rules)
    assert "AtMost" not in str(caught.value)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Sum("ab", 1, 1), "must list different names"),
        (lambda: Sum(["a", "a"], 1), "must list different names"),
        (lambda: Sum(["a"]), "give low, high or both"),
        (lambda: Sum(["a"], 2, 1), "low <= high"),
        (lambda: Sum(SHARES, 1, 1), "give a list"),
        (lambda: AtMost(["a"], 1), "come before the names"),
        (lambda: BayesianOptimizer(SHARES, allowed=Sum(["z"], 1)), "names 'z', which is not one"),
        (lambda: BayesianOptimizer({"a": ["x", 1]}, allowed=Sum(["a"], 1)), "must be finite numbers"),
        (
            lambda: BayesianOptimizer({"a": Real(0, 1, step=0.4)}, allowed=Sum(["a"], 0.5, 0.7)),
            "cannot be met",
        ),
        (lambda: BayesianOptimizer(SHARES, allowed=[Sum]), "allowed must be"),
        (lambda: BayesianOptimizer(SHARES, allowed=Sum(NAMES, high=0.5)).ask(fixed={"a": 0.6}), "fixed="),
    ],
)
def test_bad_rules(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()


SMALL_REGIONS = {
    "corner": lambda x: x.sum() <= 1,
    "slab": lambda x: abs(x.sum() - 1) < 0.01,
    "chain": lambda x: (np.diff(x) > 0).all(),
}


@pytest.mark.parametrize("name", SMALL_REGIONS)
@pytest.mark.slow
def test_a_small_region_is_found_and_crossed(name):
    space, holds = {f"x{j}": Real(0, 1) for j in range(10)}, SMALL_REGIONS[name]
    result = minimize(lambda p: -p["x0"], space, 12, 0, allowed=lambda p: holds(np.array(list(p.values()))))
    assert result.nfev == 12 and all(holds(np.array(list(p.values()))) for p in result.x_iters)
    assert result.x["x0"] > 0.4


def test_a_hidden_region_is_not_called_exhausted_and_a_run_leads_into_it():
    centre = dict(zip(NAMES, [0.2, 0.9, 0.3, 0.7, 0.1], strict=True))

    def is_near(params):
        return max(abs(params[name] - centre[name]) for name in NAMES) < 0.01

    optimizer = BayesianOptimizer(SHARES, allowed=is_near, random_state=0)
    with pytest.raises(ValueError, match=r"^The search found fewer than 1.*initial_params"):
        optimizer.ask()
    optimizer.tell(centre, 1.0)
    assert all(map(is_near, optimizer.ask(3)))


@pytest.mark.parametrize("allowed", [Sum(NAMES, 0.2, 0.2), lambda p: 0.19 < sum(p.values()) < 0.21])
def test_exhausted_is_said_when_every_setting_was_proposed(allowed):
    optimizer = BayesianOptimizer(
        dict.fromkeys(NAMES, Real(0, 0.5, step=0.1)), allowed=allowed, random_state=0
    )
    assert len(set(map(repr, optimizer.ask(15)))) == 15  # two tenths among five ingredients
    with pytest.raises(ValueError, match="exhausted"):
        optimizer.ask()


def test_a_forbidden_run_is_never_the_best_but_a_rounded_recipe_may_be():
    optimizer = BayesianOptimizer(
        dict.fromkeys("abc", Real(0, 1)), "maximize", allowed=Sum(list("abc"), 1, 1)
    )
    recipes = [dict(zip("abc", row, strict=True)) for row in [(1, 0, 0), (0.33, 0.33, 0.33), (0.5, 0.3, 0.3)]]
    optimizer.tell(recipes, [1.0, 2.0, 3.0])
    assert optimizer.best_params_ == recipes[1] and optimizer.pareto_front_ == [(recipes[1], 2.0)]
    assert optimizer.predict(recipes[2]) > 2.5 and sum(optimizer.recommend().values()) == pytest.approx(1)


IRIS, TREE = load_iris(return_X_y=True), DecisionTreeClassifier(random_state=0)
ORDERED = Sum({"min_samples_leaf": 2, "min_samples_split": -1}, high=0)


@pytest.mark.parametrize("allowed", [ORDERED, lambda params: meets(ORDERED, params)])
def test_a_search_runs_the_allowed_part_of_a_grid_whole(allowed):
    grid = {"min_samples_leaf": [1, 5, 20, 40], "min_samples_split": [2, 10, 40]}
    kept = [{k: [v] for k, v in params.items()} for params in ParameterGrid(grid) if meets(ORDERED, params)]
    search = BayesSearchCV(TREE, grid, n_iter=len(kept), allowed=allowed).fit(*IRIS)
    expected = GridSearchCV(TREE, kept).fit(*IRIS).cv_results_
    assert search.cv_results_["params"] == expected["params"]
    np.testing.assert_array_equal(search.cv_results_["mean_test_score"], expected["mean_test_score"])


def test_a_search_proposes_only_what_is_allowed(tmp_path):
    space = {"min_samples_leaf": Integer(1, 50), "min_samples_split": Integer(2, 100)}
    search = BayesSearchCV(
        TREE, space, n_iter=10, allowed=ORDERED, random_state=0, checkpoint=tmp_path / "file"
    )
    tried = search.fit(*IRIS).cv_results_["params"]
    assert len(tried) == 10 and all(meets(ORDERED, params) for params in tried)
    assert search.summary().best_score == search.best_score_ and 0 < search.share_in_play_ <= 1
    with pytest.raises(ValueError, match="space"):
        search.set_params(allowed=Sum(["min_samples_leaf"], low=30)).fit(*IRIS)
    with pytest.raises(ValueError, match="allowed refuses"):
        search.set_params(initial_params={"min_samples_leaf": 9, "min_samples_split": 9}).fit(*IRIS)


def test_rounds_that_a_rule_names_are_not_read_off_a_curve():
    space, rule = (
        {"n_estimators": Integer(1, 12), "max_depth": Integer(1, 9)},
        Sum(["n_estimators", "max_depth"], 10, 10),
    )
    search = BayesSearchCV(GradientBoostingClassifier(), space, n_iter=4, cv=2, allowed=rule, random_state=0)
    assert all(meets(rule, params) for params in search.fit(*IRIS).cv_results_["params"])


def test_own_settings_that_are_not_allowed_are_not_tried():
    search = BayesSearchCV(TREE, n_iter=5, allowed=lambda p: p["min_samples_leaf"] > 3, random_state=0).fit(
        *IRIS
    )
    assert min(params["min_samples_leaf"] for params in search.cv_results_["params"]) > 3
