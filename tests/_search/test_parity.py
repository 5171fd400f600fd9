"""BayesSearchCV against GridSearchCV."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from scipy import sparse
from search_helpers import ROWS, Bowl, search_bowl, splits
from sklearn.base import clone, is_classifier
from sklearn.cluster import KMeans
from sklearn.datasets import load_iris
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import make_scorer, mean_squared_error
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from skbayes import BayesSearchCV, Real

X, y = load_iris(return_X_y=True)
LOG_RANGE = Real(0.01, 100, prior="log-uniform")


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [
        BayesSearchCV(Ridge(), {"alpha": [0.1, 1.0]}, cv=2, error_score="raise"),
        BayesSearchCV(
            LogisticRegression(), {"C": Real(0.1, 1)}, n_iter=2, cv=2, error_score="raise", random_state=0
        ),
    ],
    expected_failed_checks=lambda search: (
        {} if is_classifier(search) else {"check_supervised_y_2d": "GridSearchCV fails it too, around Ridge"}
    ),
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_takes_every_argument_of_grid_search_with_its_default():
    ours, theirs = BayesSearchCV(None, {}).get_params(), GridSearchCV(None, {}).get_params()
    np.testing.assert_equal({name: ours[name] for name in theirs}, theirs)


@pytest.mark.parametrize("arguments", [{}, {"scoring": ["accuracy", "f1_macro"], "refit": "f1_macro"}])
def test_a_small_grid_gives_the_results_of_grid_search(arguments):
    grid = [{"kernel": ["rbf", "poly"], "C": (10, 1, 1.0, 1)}, {"degree": range(1, 3)}, {}]
    ours = BayesSearchCV(SVC(), grid, n_iter=11, return_train_score=True, **arguments).fit(X, y)
    theirs = GridSearchCV(SVC(), grid, return_train_score=True, **arguments).fit(X, y)
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    for key, column in theirs.cv_results_.items():
        if not key.endswith("_time"):
            assert repr(ours.cv_results_[key]) == repr(column)
    assert (ours.best_index_, ours.best_score_) == (theirs.best_index_, theirs.best_score_)
    np.testing.assert_array_equal(ours.decision_function(X), theirs.decision_function(X))
    assert ours.score(X, y) == theirs.score(X, y)


@pytest.mark.parametrize("convert", [np.ndarray.tolist, pd.DataFrame, pl.DataFrame, sparse.csr_matrix])
def test_the_container_does_not_matter(convert):
    search = BayesSearchCV(SVC(), {"C": LOG_RANGE}, n_iter=6, random_state=0)
    np.testing.assert_allclose(splits(clone(search).fit(convert(X), y)), splits(search.fit(X, y)))


def test_precomputed_kernel():
    arguments = {"param_grid": {"C": LOG_RANGE}, "n_iter": 6, "random_state": 0}
    precomputed = BayesSearchCV(SVC(kernel="precomputed"), **arguments).fit(X @ X.T, y)
    assert precomputed.best_score_ == BayesSearchCV(SVC(kernel="linear"), **arguments).fit(X, y).best_score_


def test_text_and_no_targets():
    texts, labels = ["good fine", "bad poor"] * 10, [1, 0] * 10
    space = {"countvectorizer__ngram_range": [(1, 1), (1, 2)], "multinomialnb__alpha": LOG_RANGE}
    search = BayesSearchCV(
        make_pipeline(CountVectorizer(), MultinomialNB()), space, n_iter=5, random_state=0
    ).fit(texts, labels)
    assert search.predict(["poor"]) == [0]
    clusters = BayesSearchCV(KMeans(n_init=1), {"n_clusters": range(1, 12)}, n_iter=5).fit(X)
    assert clusters.transform(X).shape == (150, clusters.best_params_["n_clusters"])


@pytest.mark.parametrize("routing", [False, True])
def test_groups_and_weights_arrive(routing):
    metadata = {"groups": np.arange(150) % 7, "sample_weight": np.linspace(0.1, 3, 150)}
    with sklearn.config_context(enable_metadata_routing=routing):
        ridge, scorer = Ridge(), make_scorer(mean_squared_error, greater_is_better=False)
        if routing:
            ridge.set_fit_request(sample_weight=True), scorer.set_score_request(sample_weight=True)
        shared = {"cv": GroupKFold(3), "scoring": scorer}
        ours = BayesSearchCV(ridge, {"alpha": LOG_RANGE}, n_iter=6, **shared).fit(X, y, **metadata)
        theirs = GridSearchCV(ridge, {"alpha": [ours.best_params_["alpha"]]}, **shared).fit(X, y, **metadata)
    assert ours.best_score_ == pytest.approx(theirs.best_score_)
    np.testing.assert_allclose(ours.best_estimator_.coef_, theirs.best_estimator_.coef_)


def test_nests_and_pickles():
    search = BayesSearchCV(SVC(), {"C": LOG_RANGE}, n_iter=5, cv=3, random_state=0)
    assert is_classifier(search)
    assert cross_val_score(search, X, y, cv=3).mean() > 0.9
    copy = pickle.loads(pickle.dumps(search.fit(X, y)))
    np.testing.assert_array_equal(copy.predict(X), search.predict(X))
    assert repr(copy.summary()) == repr(search.summary())


def test_branches_swap_a_step_and_leave_the_choices_unfitted():
    tree, svc = DecisionTreeClassifier(random_state=0), SVC()
    space = [{"model": [tree], "model__max_depth": [1, 2, 3, None]}, {"model": [svc], "model__C": LOG_RANGE}]
    search = BayesSearchCV(Pipeline([("model", Ridge())]), space, n_iter=12, random_state=0).fit(X, y)
    tried = {(params["model"], *sorted(params)[1:]) for params in search.cv_results_["params"]}
    assert tried == {(tree, "model__max_depth"), (svc, "model__C")}
    assert not hasattr(svc, "support_") and not hasattr(tree, "tree_") and svc.C == 1
    assert "model" in search.summary().importance


def test_folds_are_drawn_once():
    seen = set()

    def scorer(estimator, X, y=None):
        seen.add(X.tobytes())
        return estimator.a

    search_bowl(cv=KFold(4, shuffle=True), scoring=scorer).fit(ROWS)
    assert len(seen) == 4


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"svc__gama": [1]}, "'svc__gama'.*Did you mean 'svc__gamma'"),
        ({"C": [1]}, "Did you mean 'svc__C'"),
        ({"svc": [SVC(), Ridge()], "svc__C": [1]}, r"'svc__C'.*Ridge\(\)"),
        ({"svc__C": []}, "'svc__C'.*non-empty"),
        ({"svc__C": (1e-6, 1e6, "log-uniform")}, r"Real\(1e-06, 1000000.0, prior='log-uniform'\)"),
    ],
)
def test_a_bad_space_is_named_before_any_fit(space, message):
    with pytest.raises(ValueError, match=message):
        BayesSearchCV(make_pipeline(SVC()), space, scoring=lambda *_: pytest.fail("a fit ran")).fit(X, y)


def test_verbosity(capsys):
    search_bowl().fit(ROWS)
    assert capsys.readouterr() == ("", "")
    search = search_bowl(verbose=1).fit(ROWS)
    bar = capsys.readouterr().err
    assert "15/15" in bar and f"best score {search.best_score_:.4g}" in bar
    search = search_bowl(verbose=2).fit(ROWS)
    assert capsys.readouterr().out.count("[CV] END") == search.cv_results_["n_splits_evaluated"].sum()


@pytest.mark.skipif(not hasattr(GridSearchCV, "set_callbacks"), reason="needs scikit-learn 1.9")
def test_scikit_learn_callbacks_see_each_fit():
    class Recorder:
        def __init__(self):
            self.tasks = []

        def setup(self, estimator, context): ...
        def teardown(self, estimator, context): ...
        def on_fit_task_begin(self, estimator, context): ...
        def on_fit_task_end(self, estimator, context):
            self.tasks.append(context.task_name)

    recorder = Recorder()
    search = search_bowl(Bowl(), refit=True).set_callbacks(recorder).fit(ROWS)
    fits = ["candidate-split-evaluation"] * search.cv_results_["n_splits_evaluated"].sum()
    assert recorder.tasks == [*fits, "search", "refit-with-best-params", "fit"]
