"""Constraints, several objectives, and time as the budget."""

import time

import numpy as np
import pytest
from search_helpers import ROWS, SQUARE, Bowl, bowl, search_bowl
from sklearn import config_context
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.metrics import make_scorer, recall_score
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.tree import DecisionTreeClassifier

from skbayes import BayesSearchCV, Integer, simplest_tied

X, Y = make_classification(200, weights=[0.8], flip_y=0.1, random_state=0)
TREE = DecisionTreeClassifier(max_depth=2, random_state=0)
WEIGHTS = {"class_weight": [{0: 1, 1: weight} for weight in (1, 3, 10, 100)]}


def both(model, X, y=None):
    return {"bowl": model.score(X), "a": model.a}


def test_the_winner_is_the_best_that_meets_the_constraints():
    search = search_bowl(scoring=both, refit="bowl", constraints={"a": (0.6, None)}, n_iter=20).fit(ROWS)
    assert search.best_params_["a"] >= 0.6 and search.best_score_ > bowl(0.6, 0.7) - 0.04
    assert search.cv_results_["n_splits_evaluated"].min() < 5
    assert "The winner meets the constraints" in repr(search.summary())


def test_a_constraint_may_name_a_scorer_that_scoring_lacks():
    search = BayesSearchCV(TREE, WEIGHTS, constraints={"recall": (0.8, None)}).fit(X, Y)
    recall = cross_val_score(clone(search.best_estimator_), X, Y, scoring="recall").mean()
    assert recall == search.cv_results_["mean_test_recall"][search.best_index_] >= 0.8
    assert search.best_score_ < search.cv_results_["mean_test_score"].max()
    assert search.score(X, Y) == search.best_estimator_.score(X, Y)


def test_if_none_meets_them_the_nearest_is_named():
    with pytest.warns(UserWarning, match=r"No candidate meets.*'a': 0.9.*a=0.9 is below 2"):
        search = search_bowl(
            space={"a": [0.3, 0.9]}, scoring=both, refit="bowl", constraints={"a": (2, None)}
        ).fit(ROWS)
    assert search.best_params_ == {"a": 0.9} and not search.summary().meets_constraints


def test_the_front_is_the_undominated_rows():
    search = search_bowl(scoring=both, objectives=["a", "bowl"], n_iter=12, refit=True).fit(ROWS)
    assert search.score(ROWS) == search.best_params_["a"] == search.cv_results_["mean_test_a"].max()
    values = np.transpose([search.cv_results_[f"mean_test_{name}"] for name in ("bowl", "a")])
    front = [i for i, row in enumerate(values) if not ((values >= row).all(1) & (values > row).any(1)).any()]
    assert sorted(search.pareto_front_) == front and len(front) > 2
    assert (search.cv_results_["n_splits_evaluated"][front] == 5).all()
    assert "Pareto front" in repr(search.summary())


def test_a_tie_in_the_first_objective_is_settled_by_the_others():
    space = {"a": [0.5, 0.1], "b": [0.1, 0.7, 0.2]}
    search = search_bowl(space=space, scoring=both, objectives=["a", "bowl"], refit=True).fit(ROWS)
    assert search.best_params_ == {"a": 0.5, "b": 0.7} and search.best_index_ == search.pareto_front_[0]


def test_objectives_need_no_scoring():
    space = {"min_samples_leaf": Integer(1, 60)}
    search = BayesSearchCV(TREE, space, objectives=["f1", "score_time"], n_iter=4, cv=2).fit(X, Y)
    assert search.best_index_ == search.pareto_front_[0]
    assert search.best_score_ == search.cv_results_["mean_test_f1"].max()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"constraints": {"recal": (0.5, None)}}, "Did you mean 'recall'"),
        ({"constraints": {"recall": 0.5}}, "must be a pair"),
        ({"objectives": ["f1", "f1"]}, "different names"),
        ({"constraints": {"f1": (0.5, None)}, "scoring": lambda model, X, y: 1.0}, "add it there"),
        ({"n_iter": None}, "Give max_time"),
    ],
)
def test_goals_that_make_no_sense_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        BayesSearchCV(TREE, WEIGHTS, **arguments).fit(X, Y)


class Metered(Bowl):
    """Each row of a fit takes a tick of a clock that the test controls."""

    now, sizes = 0.0, []

    def fit(self, X, y=None):
        Metered.now += len(X)
        self.sizes.append(len(X))
        return super().fit(X, y)


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(Metered, "now", 0.0)
    monkeypatch.setattr(Metered, "sizes", [])
    for name in ("monotonic", "time"):
        monkeypatch.setattr(time, name, lambda: Metered.now)


def test_without_n_iter_the_search_and_its_refit_end_at_max_time(clock):
    search = BayesSearchCV(Metered(), SQUARE, n_iter=None, max_time=600, random_state=0).fit(ROWS)
    assert 500 < Metered.now <= 620 and search.summary().ended_by == "max_time"


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"racing": False},
        {"param_grid": {"a": [0.1, 0.3]}, "n_iter": 5},
        {"refit": simplest_tied("a")},
        {"constraints": {"fit_time": (None, 99)}},
        {"initial_params": [{}], "return_train_score": True},
    ],
)
def test_max_time_holds_even_if_no_candidate_can_run_on_every_fold(clock, arguments):
    # A fold takes 16 ticks and the refit 20, so there is time for three folds.
    search = BayesSearchCV(Metered(), SQUARE, n_iter=None, max_time=70, random_state=0).set_params(
        **arguments
    )
    with pytest.warns(UserWarning, match="3 of 5 folds"):
        search.fit(ROWS)
    assert Metered.sizes == [16, 16, 16, 20] and search.best_estimator_.fitted_
    summary = search.summary()
    assert summary.best_score == pytest.approx(cross_val_score(Bowl(**search.best_params_), ROWS)[:3].mean())
    assert "3 of the 5 folds" in repr(summary) and "nan" not in repr(summary)


def test_a_whole_grid_leaves_time_for_the_refit(clock):
    search = BayesSearchCV(Metered(), {"a": [0.1, 0.2, 0.3]}, max_time=170).fit(ROWS)
    assert 150 < Metered.now <= 170 and search.summary().ended_by == "max_time"


def test_on_large_data_poor_candidates_see_only_a_share_of_the_rows(clock):
    rows = np.zeros((40_000, 1))
    search = BayesSearchCV(Metered(), SQUARE, n_iter=None, max_time=8e5, random_state=0).fit(rows)
    n_screened = sum(size < 5000 for size in Metered.sizes)
    assert n_screened > len(search.cv_results_["params"]) > 1
    assert search.best_score_ == cross_val_score(Bowl(**search.best_params_), rows).mean()
    assert "a share of the rows" in repr(search.summary())


def weighted_recall(search, weights):
    model = clone(TREE).set_params(**search.best_params_)
    scores = []
    for train, test in StratifiedKFold(2).split(X, Y):
        predicted = model.fit(X[train], Y[train], sample_weight=weights[train]).predict(X[test])
        scores.append(recall_score(Y[test], predicted, sample_weight=weights[test]))
    return np.mean(scores)


@pytest.mark.parametrize("name", ["sample_weight", "importance"])
@pytest.mark.parametrize("goal", [{"constraints": {"recall": (0, None)}}, {"objectives": ["recall"]}])
def test_routed_weights_reach_a_metric_that_only_a_goal_names(name, goal):
    weights = np.random.default_rng(0).exponential(size=len(Y))
    with config_context(enable_metadata_routing=True):
        model = clone(TREE).set_fit_request(sample_weight=name).set_score_request(sample_weight=name)
        search = BayesSearchCV(model, WEIGHTS, cv=2, **goal).fit(X, Y, **{name: weights})
    recall = search.cv_results_["mean_test_recall"][search.best_index_]
    assert recall == pytest.approx(weighted_recall(search, weights))


@pytest.mark.skipif(not hasattr(BayesSearchCV, "_check_scorers_accept_sample_weight"), reason="unweighted")
def test_a_constraint_is_weighted_even_if_the_score_cannot_be():
    weights = np.random.default_rng(0).exponential(size=len(Y))
    scoring = make_scorer(lambda y, predicted: np.mean(y == predicted))
    search = BayesSearchCV(TREE, WEIGHTS, cv=2, scoring=scoring, constraints={"recall": (0, None)})
    with pytest.warns(UserWarning, match="does not support sample_weight"):
        search.fit(X, Y, sample_weight=weights)
    recall = search.cv_results_["mean_test_recall"][search.best_index_]
    assert recall == pytest.approx(weighted_recall(search, weights))
