"""The default space, the estimator's own settings, and starting from an earlier search."""

import inspect
import pickle

import numpy as np
import pytest
from search_helpers import ROWS, SQUARE, Bowl, bowl, needs_recent_sklearn, search_bowl
from sklearn.base import clone, is_classifier
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import make_classification, make_friedman1
from sklearn.ensemble import (
    BaggingRegressor,
    ExtraTreesRegressor,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
    VotingRegressor,
)
from sklearn.feature_selection import SelectFromModel
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Lasso, LinearRegression, Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR, NuSVC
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


def library_model(name, **params):
    library, cls = name.split(".")
    quiet = {
        "lightgbm": {"verbose": -1, "n_jobs": 1},
        "xgboost": {"n_jobs": 1},
        "catboost": {"verbose": 0, "thread_count": 1, "allow_writing_files": False},
    }
    return getattr(pytest.importorskip(library), cls)(n_estimators=5, **quiet[library], **params)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("make", "y"),
    [
        (lambda: library_model("lightgbm.LGBMRegressor", data_sample_strategy="GOSS"), Y),
        (
            lambda: make_pipeline(
                StandardScaler(), library_model("xgboost.XGBClassifier", tree_method="exact")
            ),
            Y > 14,
        ),
        (lambda: library_model("catboost.CatBoostRegressor", num_leaves=64), Y),
        (lambda: library_model("catboost.CatBoostRegressor", model_shrink_rate=5), Y),
        (lambda: BaggingRegressor(KNeighborsRegressor(), 2, max_samples=0.15), Y),
        (lambda: MLPRegressor(solver="sgd", max_iter=40, random_state=0), 3 * Y),
        (NuSVC, np.quantile(Y, 0.7) < Y),
    ],
)
def test_the_ends_of_the_default_space_fit_where_the_users_model_does(make, y):
    model = make()
    space = Space(default_space(model, X, y))
    ends = map(space.params, space.from_units(np.outer([0, 1], np.ones(len(space.axes)))))
    for params in [*ends, *joint_portfolio(find_parts(model, X, y))[:1]]:
        assert np.isfinite(clone(model).set_params(**params).fit(X, y).predict(X)).all()


def test_the_default_space_suits_the_folds_and_the_arguments_of_fit():
    options = {"n_iter": 6, "error_score": "raise", "random_state": 0}
    search = BayesSearchCV(KNeighborsRegressor(), cv=TimeSeriesSplit(8), **options).fit(X, Y)
    assert max(search.cv_results_["param_n_neighbors"]) <= 10
    if "X_val" in inspect.signature(HistGradientBoostingRegressor.fit).parameters:
        model = Pipeline([("trees", HistGradientBoostingRegressor(max_iter=3))])
        search = BayesSearchCV(model, cv=2, **options).fit(X, Y, trees__X_val=X[:9], trees__y_val=Y[:9])
        assert np.isfinite(search.cv_results_["mean_test_score"]).all()


@pytest.mark.parametrize(
    "make",
    [
        lambda: library_model("lightgbm.LGBMRegressor"),
        lambda: library_model("xgboost.XGBRegressor"),
        lambda: library_model("catboost.CatBoostRegressor"),
        lambda: ExtraTreesRegressor(3, bootstrap=True, random_state=0),
        Ridge,
        Lasso,
        SVR,
    ],
)
def test_the_candidates_do_not_depend_on_the_scale_of_the_weights(make):
    def predictions(scale):
        model, weights = make(), scale * (1.0 + np.arange(len(Y)) % 3)
        space = Space(default_space(model, X, Y, sample_weight=weights))
        model.set_params(**space.params(space.from_units(np.full((1, len(space.axes)), 0.25))[0]))
        return model.fit(X, Y, sample_weight=weights).predict(X)

    np.testing.assert_allclose([predictions(1e-4), predictions(100)], [predictions(1)] * 2, rtol=0.02)


def test_a_search_finds_the_weights_of_a_step_and_of_the_classes():
    def scores(scale):
        model = Pipeline(
            [("scale", StandardScaler()), ("model", RidgeClassifier(class_weight={0: scale, 1: scale}))]
        )
        search = BayesSearchCV(model, n_iter=4, cv=2, scoring="roc_auc", racing=False, random_state=0)
        search.fit(X, (Y > 14).astype(int), model__sample_weight=np.full(len(Y), scale))
        return search.cv_results_["mean_test_score"][1:3]  # the portfolio, which follows the own settings

    np.testing.assert_allclose(scores(0.01), scores(1), atol=0.002)


def test_an_arrow_table_gets_the_space_of_the_same_frame():
    needs_recent_sklearn()
    pyarrow, model = pytest.importorskip("pyarrow"), library_model("lightgbm.LGBMRegressor")
    numbers = pyarrow.table({"a": X[:, 0], "b": X[:, 3]})
    mixed = numbers.append_column("kind", pyarrow.array(["x", "y"] * 45).dictionary_encode())
    for table, has_categories in [(numbers, False), (mixed, True)]:
        space = default_space(model, table, pyarrow.chunked_array([Y]))
        assert (
            space == default_space(model, table.to_pandas(), Y) and ("cat_smooth" in space) == has_categories
        )
    searches = [
        BayesSearchCV(make_pipeline(StandardScaler(), SVR()), n_iter=3, cv=2, random_state=0) for _ in "ab"
    ]
    assert searches[0].fit(numbers, Y).best_score_ == pytest.approx(
        searches[1].fit(X[:, [0, 3]], Y).best_score_
    )
