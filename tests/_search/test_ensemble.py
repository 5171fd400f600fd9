"""Blends of candidates, and the keywords of predict."""

import pickle

import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.datasets import make_classification, make_friedman1
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import BayesianRidge
from sklearn.metrics import log_loss
from sklearn.model_selection import FixedThresholdClassifier, LeaveOneGroupOut, TimeSeriesSplit
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from skbayes import BayesianLinearRegressor, BayesSearchCV, Integer
from skbayes._search.blend import Blend
from skbayes._search.ensemble import select_weights

X, Y = make_friedman1(150, 5, noise=1, random_state=0)
X_CLASSES, LABELS = make_classification(150, 6, n_informative=4, n_classes=3, random_state=0)
NAMES = np.array(["ant", "bee", "cow"])[LABELS]
SEEDS = {"random_state": range(4)}


def average(search, method, X):
    return sum(member["weight"] * getattr(member["estimator"], method)(X) for member in search.ensemble_)


def test_selection_finds_the_weights_of_an_exact_blend():
    predictions = np.random.default_rng(0).normal(size=(6, 200))
    truth = 0.75 * predictions[0] + 0.25 * predictions[4]
    assert select_weights(predictions, lambda blend: -np.mean((blend - truth) ** 2)) == {0: 0.75, 4: 0.25}


def test_a_blend_of_trees_beats_the_best_one_on_new_rows():
    search = BayesSearchCV(DecisionTreeRegressor(splitter="random"), SEEDS, ensemble=True).fit(X, Y)
    search = pickle.loads(pickle.dumps(search))
    X_new, y_new = make_friedman1(500, 5, noise=1, random_state=1)
    np.testing.assert_allclose(search.predict(X_new), average(search, "predict", X_new))
    assert search.score(X_new, y_new) > search.best_estimator_.score(X_new, y_new) + 0.1
    assert not hasattr(search.set_params(ensemble=False).fit(X, Y), "ensemble_")


def test_classifiers_blend_their_probabilities():
    model = DecisionTreeClassifier(min_samples_leaf=10, max_features=2)
    search = BayesSearchCV(model, SEEDS, scoring="neg_log_loss", ensemble=True).fit(X_CLASSES, NAMES)
    probabilities = average(search, "predict_proba", X_CLASSES)
    assert len(search.ensemble_) > 1 and not hasattr(search, "decision_function")
    np.testing.assert_array_equal(search.predict(X_CLASSES), search.classes_[probabilities.argmax(axis=1)])
    assert search.score(X_CLASSES, NAMES) == pytest.approx(-log_loss(NAMES, probabilities))


def test_decision_values_serve_too_even_where_a_fold_lacks_a_class():
    groups = np.where(LABELS == 0, 0, np.arange(150) % 3)
    search = BayesSearchCV(SVC(), {"gamma": [0.01, 0.3, 3]}, cv=LeaveOneGroupOut(), ensemble=True)
    search.fit(X_CLASSES, NAMES, groups=groups)
    np.testing.assert_allclose(
        search.decision_function(X_CLASSES), average(search, "decision_function", X_CLASSES)
    )
    assert not hasattr(search, "predict_proba")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"scoring": lambda model, X, y: 0.0}, "a scoring that works from"),
        ({"cv": [(np.arange(100), np.arange(50, 150))]}, "out-of-fold"),
        ({"refit": False}, "refit=True"),
        ({"constraints": {"score_time": (None, 1)}}, "no constraint on a time"),
        ({"estimator": SVC(decision_function_shape="ovo")}, "its top class"),
        ({"estimator": SVC(), "param_grid": {"decision_function_shape": ["ovr", "ovo"]}}, "its top class"),
        (
            {"estimator": Pipeline([("m", SVC())]), "param_grid": {"m": [FixedThresholdClassifier(SVC())]}},
            "its top class",
        ),
        ({"estimator": KMeans()}, "a regressor, or a classifier"),
    ],
)
def test_what_cannot_be_blended_is_refused_before_any_fit(arguments, message):
    never_fits = DecisionTreeRegressor(max_depth=-1)
    search = BayesSearchCV(never_fits, SEEDS, ensemble=True, error_score="raise").set_params(**arguments)
    with pytest.raises(ValueError, match=message):
        search.fit(X_CLASSES, LABELS)


@pytest.mark.parametrize("ensemble", [False, True])
def test_predict_passes_its_keywords_on(ensemble):
    model = Pipeline([("ridge", BayesianRidge())])
    search = BayesSearchCV(model, {"ridge__lambda_2": [1e-6, 100.0]}, ensemble=ensemble).fit(X, Y)
    mean, std = search.predict(X, return_std=True)
    np.testing.assert_allclose(mean, search.predict(X))
    np.testing.assert_allclose(std, search.best_estimator_.predict(X, return_std=True)[1], rtol=0.05)


def test_without_refit_the_cause_of_the_missing_predict_is_that_of_grid_search():
    search = BayesSearchCV(DecisionTreeRegressor(), SEEDS, refit=False).fit(X, Y)
    with pytest.raises(AttributeError, match="predict") as caught:
        search.predict(X)
    assert "refit=False" in str(caught.value.__cause__)


class Rolled(DecisionTreeClassifier):
    """Its classes come in an order of its own, as CatBoost's may."""

    def fit(self, X, y, check_input=True):  # scikit-learn 1.6 looks for check_input in each of these.
        super().fit(X, y)
        self.classes_ = np.roll(self.classes_, self.random_state)
        return self

    def predict_proba(self, X, check_input=True):
        return np.roll(super().predict_proba(X), self.random_state, axis=1)

    def predict(self, X, check_input=True):
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


def test_the_order_of_the_members_classes_does_not_matter():
    plain, rolled = (
        BayesSearchCV(cls(min_samples_leaf=10, max_features=2), SEEDS, ensemble=True).fit(X_CLASSES, NAMES)
        for cls in (DecisionTreeClassifier, Rolled)
    )
    assert len(plain.ensemble_) > 1
    np.testing.assert_allclose(
        rolled.predict_proba(X_CLASSES)[:, np.argsort(rolled.classes_)], plain.predict_proba(X_CLASSES)
    )


def test_folds_may_be_masks():
    masks = [(np.arange(150) % 3 != fold, np.arange(150) % 3 == fold) for fold in range(3)]
    by_mask, by_position = (
        BayesSearchCV(DecisionTreeRegressor(splitter="random"), SEEDS, cv=cv, ensemble=True).fit(X, Y)
        for cv in (masks, [tuple(map(np.flatnonzero, fold)) for fold in masks])
    )
    np.testing.assert_array_equal(by_mask.predict(X), by_position.predict(X))
    assert by_mask.summary().corrected_interval == by_position.summary().corrected_interval


def test_the_intervals_of_counts_stay_counts_and_keep_their_zeros():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(300, 2))
    counts = rng.poisson(np.exp(rows[:, 0]))
    model = BayesianLinearRegressor(likelihood="poisson").fit(rows, counts)
    other = DummyRegressor(strategy="constant", constant=4).fit(rows, counts)
    members = [{"weight": 0.8, "estimator": model}, {"weight": 0.2, "estimator": other}]
    own, moved = (each.predict_quantiles(rows, [0.05, 0.95]) for each in (model, Blend(members)))
    assert (moved == moved.round()).all() and (moved[own == 0] == 0).all() and (moved != own).any()


@pytest.mark.parametrize(("cv", "n_members"), [(4, 5), (2, 1), (TimeSeriesSplit(5), 1)])
def test_a_boosters_folds_predict_only_if_each_row_trained_most_of_them(cv, n_members):
    booster, space = GradientBoostingRegressor(max_depth=2), {"n_estimators": Integer(5, 60)}
    search = BayesSearchCV(booster, space, cv=cv, ensemble=True).fit(X, Y)
    assert len(search.ensemble_) == n_members
    assert {len(member["estimator"]) for member in search.ensemble_} == {search.best_params_["n_estimators"]}
    np.testing.assert_allclose(search.predict(X), average(search, "predict", X))
