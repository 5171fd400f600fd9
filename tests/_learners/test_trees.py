import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import log_softmax
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingClassifier

from skbayes._learners.folds import CrossFit, View
from skbayes._learners.growing import _boosted_nodes
from skbayes._learners.targets import Responses, log_chances
from skbayes._learners.trees import Nodes, Trees


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.sampled_from([1, 7, 900]))
def test_flat_trees_predict_as_scikit_learn_does(seed, n_rows):
    rng = np.random.default_rng(seed)
    X, Y, new = rng.normal(size=(300, 4)), rng.normal(size=(300, 2)), rng.normal(size=(n_rows, 4))
    forest = ExtraTreesRegressor(5, random_state=seed).fit(X, Y)
    parts = (each.tree_ for each in forest)
    trees = Trees.of(
        [Nodes(t.feature, t.threshold, t.children_left, t.children_right, t.value[..., 0]) for t in parts]
    )
    assert_allclose(trees.totals(new.astype(np.float32).astype(float)) / 5, forest.predict(new), atol=1e-6)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_boosted_scores_give_scikit_learns_probabilities(n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3))
    y = np.digitize(X[:, 0] + rng.normal(size=200), [0.5, 1.5][: n_classes - 1])
    model = HistGradientBoostingClassifier(max_iter=5).fit(X, y)
    responses = Responses.of_counts(np.eye(n_classes)[y], np.full(n_classes, 1 / n_classes))
    scores = Trees.of(_boosted_nodes(model, responses)).totals(X, responses.n_scores)
    expected = log_softmax(np.log(model.predict_proba(X)), axis=1)
    assert_allclose(log_chances(scores, responses.log_shares), expected, atol=1e-5)


@pytest.mark.parametrize("is_boosted", [False, True])
def test_a_rows_left_out_score_does_not_depend_on_its_target(is_boosted):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(120, 2)), rng.normal(size=(120, 1))
    is_changed = Responses(y, np.ones(120)).folds == 2

    def left_out(y):
        view = View(X, np.arange(2), np.zeros((120, 1)))
        return CrossFit(lambda fold: view, Responses(y, np.ones(120)), is_boosted).finish()[1]

    before, after = left_out(y), left_out(y + 0.1 * is_changed[:, None])
    assert_allclose(after[is_changed], before[is_changed], atol=0.05 * is_boosted)
    assert abs(after - before)[~is_changed].mean() > 0.01
