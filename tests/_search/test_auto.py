"""The default space, the estimator's own settings, and starting from an earlier search."""

import pickle

import numpy as np
import pytest
from search_helpers import ROWS, SQUARE, Bowl, bowl, search_bowl
from sklearn.base import clone, is_classifier
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import make_classification, make_friedman1
from sklearn.ensemble import BaggingRegressor, RandomForestRegressor, VotingRegressor
from sklearn.feature_selection import SelectFromModel
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Lasso, LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils import all_estimators

from skbayes import BayesSearchCV, Real, default_space
from skbayes._optimize.space.space import Space
from skbayes._search.spaces.default import find_parts, joint_portfolio
from skbayes._search.spaces.families import FAMILIES

X, Y = make_friedman1(90, 5, noise=1, random_state=0)
KNOWN = [cls for name, cls in all_estimators() if name in FAMILIES]


@pytest.mark.parametrize("cls", KNOWN)
def test_every_default_space_holds_valid_values_and_its_portfolio(cls):
    model = cls()
    y = Y > 14 if is_classifier(model) else Y
    space = Space(default_space(model, X, y))
    for point in space.from_units(np.outer([0, 1], np.ones(len(space.axes)))):
        clone(model).set_params(**space.params(point))._validate_params()
    portfolio = joint_portfolio(find_parts(model, X, y))
    assert portfolio
    for params in portfolio:
        assert all(
            space.axes[space.branches[0][name]].code(value) is not None for name, value in params.items()
        )


@pytest.mark.parametrize(
    "name", ["lightgbm.LGBMRegressor", "xgboost.XGBClassifier", "catboost.CatBoostRegressor"]
)
def test_the_portfolio_of_a_library_sets_its_whole_space_in_round_numbers(name):
    library, cls = name.split(".")
    model = getattr(pytest.importorskip(library), cls)()
    space, portfolio = default_space(model), joint_portfolio(find_parts(model, None, None))
    assert len(portfolio) > 3
    for params in portfolio:
        assert Space(space).params(Space(space).point(params, "portfolio", {})) == params
        assert all(len(repr(value)) < 9 for value in params.values())


def test_under_max_time_a_users_space_starts_from_the_portfolio_too():
    first = joint_portfolio(find_parts(SVR(), X, Y))[0]
    space = {"C": Real(1e-3, 1e4, "log-uniform"), "gamma": Real(1e-4, 1e2, "log-uniform")}
    search = BayesSearchCV(SVR(), space, n_iter=2, max_time=1e4, cv=2).fit(X, Y)
    assert search.cv_results_["params"][0] == {name: first[name] for name in space}


def test_it_looks_inside_but_not_at_the_steps_that_prepare_the_data():
    voters = VotingRegressor([("a", Ridge()), ("b", TransformedTargetRegressor(SVR(kernel="linear")))])
    model = make_pipeline(SelectFromModel(Lasso()), voters)
    assert set(default_space(model)) == {
        "votingregressor__a__alpha",
        "votingregressor__b__regressor__C",
        "votingregressor__b__regressor__epsilon",
    }


def test_what_the_user_set_stays_under_any_of_its_names():
    assert "max_features" not in default_space(RandomForestRegressor(max_features="sqrt"))
    assert "max_samples" not in default_space(RandomForestRegressor(bootstrap=False))
    model = pytest.importorskip("lightgbm").LGBMRegressor(min_data_in_leaf=7, learning_rate=0.05)
    assert default_space(clone(model)).keys() == default_space(type(model)()).keys() - {
        "min_child_samples",
        "learning_rate",
    }


def test_ranges_follow_the_size_and_the_units_of_the_data():
    usual, scaled = default_space(SVR(), X, Y), default_space(SVR(), 10 * X, 1000 * Y)
    assert scaled["C"].high == pytest.approx(1000 * usual["C"].high)
    assert scaled["gamma"].high == pytest.approx(usual["gamma"].high / 100)
    behind_a_step = default_space(make_pipeline(SimpleImputer(), SVR()), 10 * X, Y)
    assert behind_a_step["svr__gamma"].high == pytest.approx(scaled["gamma"].high, rel=0.4)
    assert default_space(KNeighborsClassifier(), X[:12].tolist())["n_neighbors"].high <= 6


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (GaussianNB(), "no default space.*'var_smoothing': Real"),
        (BaggingRegressor(), r"'max_features': Real\(0.01, 1,"),
        (Ridge(3.0), "nothing to tune"),
        (LinearRegression(), r"'fit_intercept': \[False, True"),
    ],
)
def test_without_a_default_space_the_error_shows_how_to_write_one(model, message):
    with pytest.raises(ValueError, match=message):
        BayesSearchCV(model).fit(X, Y > 14)


def test_auto_scores_the_own_settings_and_reports_the_gain():
    model, noisy = DecisionTreeRegressor(random_state=0), Y + np.random.default_rng(0).normal(0, 5, len(Y))
    search = BayesSearchCV(model, n_iter=8, random_state=0).fit(X, noisy)
    own = cross_val_score(model, X, noisy).mean()
    assert search.cv_results_["params"][0] == {"max_leaf_nodes": None, "min_samples_leaf": 1}
    summary = pickle.loads(pickle.dumps(search)).summary()
    assert summary.gain == pytest.approx(search.best_score_ - own)
    assert summary.gain_interval[0] < summary.gain < summary.gain_interval[1]
    assert summary.to_frame().set_index("parameter")["best value"].to_dict() == search.best_params_


@pytest.mark.parametrize("space", [{"a": Real(0.8, 1)}, {"a": [0.8, 0.9]}, {"a": [0.9], "b": Real(0, 1)}])
def test_own_settings_outside_the_space_can_win(space):
    search = search_bowl(Bowl(0.3, 0.7), space, initial_params=[{}], n_iter=6).fit(ROWS)
    assert search.best_params_["a"] == 0.3
    assert search.summary().gain == 0 and "own settings won" in repr(search.summary())


def test_own_settings_are_never_stopped():
    search = search_bowl(Bowl(2, 2), initial_params=[{"a": 0.3, "b": 0.7}, {}], n_iter=4).fit(ROWS)
    assert search.cv_results_["n_splits_evaluated"][1] == 5
    assert search.summary().gain == pytest.approx(-bowl(2, 2), abs=0.05)
    assert search_bowl(n_iter=2).fit(ROWS).summary().gain is None


def test_a_search_carries_on_from_another_with_other_data_and_another_space():
    earlier = search_bowl(n_iter=12).fit(ROWS)
    space = SQUARE | {"a": Real(0.5, 1), "c": ["x", "y"]}
    search = clone(search_bowl(Bowl(offset=1), space, initial_params=earlier, n_iter=7)).fit(ROWS)
    assert search.cv_results_["params"][0]["a"] == 0.5
    assert search.cv_results_["params"][0]["b"] == earlier.best_params_["b"]
    assert len(search.cv_results_["params"]) == 7


def test_a_grid_search_of_the_bare_model_starts_a_search_of_a_pipeline():
    data = make_classification(60, random_state=0)
    earlier = GridSearchCV(SVC(), {"C": [0.05, 2.0]}).fit(*data)
    model = make_pipeline(StandardScaler(), SVC())
    search = BayesSearchCV(model, initial_params=earlier, n_iter=2).fit(*data)
    assert search.cv_results_["params"][1]["svc__C"] == earlier.best_params_["C"]
    with pytest.raises(ValueError, match="not fitted"):
        BayesSearchCV(model, initial_params=clone(earlier)).fit(*data)


def test_earlier_best_params_are_a_start_even_if_the_own_settings_won():
    earlier = BayesSearchCV(SVR(), n_iter=1).fit(X, Y)
    search = BayesSearchCV(SVR(), n_iter=3, initial_params=earlier.best_params_).fit(X, Y)
    assert search.cv_results_["params"][0] == {"C": 1.0, "epsilon": 0.1, "gamma": "scale"}
    assert search.cv_results_["params"].count(earlier.best_params_) == 1


@pytest.mark.parametrize("unit", [1e-170, 1e200])
def test_extreme_units_give_the_right_range_or_a_refusal(unit):
    usual, scaled = (default_space(Lasso(), X, y)["alpha"].high for y in (Y, unit * Y))
    assert scaled / unit == pytest.approx(usual)
    with pytest.raises(ValueError, match="Scale X"):
        default_space(SVR(), unit * X, Y)


def test_a_search_carries_on_from_itself():
    search = search_bowl(n_iter=4).fit(ROWS)
    best = search.best_params_
    search = clone(search.set_params(initial_params=search)).fit(ROWS)
    assert search.cv_results_["params"][0] == best and "initial_params" in repr(search)


def test_an_earlier_value_does_not_pass_to_another_model_with_the_same_parameter():
    voters = VotingRegressor([("a", Ridge()), ("b", Ridge())])
    earlier = GridSearchCV(voters, {"a__alpha": [5.0]}, cv=2).fit(X, Y)
    search = BayesSearchCV(voters, initial_params=earlier, n_iter=2, cv=2).fit(X, Y)
    assert search.cv_results_["params"][1] == {"a__alpha": 5.0, "b__alpha": 1.0}
