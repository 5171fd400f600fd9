import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from skbayes import BayesianLinearRegressor, FeatureGPClassifier, FeatureGPRegressor
from skbayes.features import TreeFeatures


def steps(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(n_rows, 3))
    return X, 4 * (X[:, :2] > 0.4).all(axis=1) + rng.normal(size=n_rows)


@pytest.mark.parametrize("weights", [None, np.arange(400) % 3])
def test_the_trees_flatter_nothing_on_pure_noise(weights):
    X, y = steps(400, 0)[0], np.random.default_rng(5).normal(size=400)
    model = FeatureGPRegressor(features=TreeFeatures("randomized")).fit(X, y, sample_weight=weights)
    assert np.std(model.predict_loo(X, y) - y) > 0.97 * y.std()
    assert model.predict(steps(50, 1)[0], return_std=True)[1].min() > 0.9


# As with scikit-learn's TargetEncoder, fit_transform differs from transform by design.
CROSS_FITTED = dict.fromkeys(
    ["check_transformer_general", "check_transformer_data_not_an_array"], "cross-fitted"
)


@pytest.mark.slow
@parametrize_with_checks([TreeFeatures("randomized")], expected_failed_checks=lambda _: CROSS_FITTED)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def test_copies_of_a_row_do_not_give_its_target_away():
    X, y = np.repeat(steps(150, 0)[0], 3, axis=0), np.repeat(np.random.default_rng(5).normal(size=150), 3)
    assert np.corrcoef(TreeFeatures("randomized").fit_transform(X, y)[:, 0], y)[0, 1] < 0.2


def test_a_linear_model_on_the_leaves_finds_steps_with_intervals_that_hold():
    model, (X, y) = (
        make_pipeline(TreeFeatures(), BayesianLinearRegressor()).fit(*steps(500, 0)),
        steps(1500, 1),
    )
    low, high = model[-1].predict_interval(model[0].transform(X)).T
    assert np.std(model.predict(X) - y) < 1.15
    assert 0.93 < np.mean((low <= y) & (y <= high)) < 0.98
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


def test_each_class_and_each_output_gets_a_feature():
    X, y = steps(200, 0)
    labels = np.digitize(X[:, 0], [0.3, 0.6])
    model = FeatureGPClassifier(features=TreeFeatures("randomized")).fit(X, labels)
    assert model.score(X, labels) > 0.95 and len(model.features_.get_feature_names_out()) == 3
    assert TreeFeatures("randomized").fit_transform(X, np.column_stack([y, 0 * y])).std(axis=0).round(
        1
    ).tolist()[1:] == [0]


@pytest.mark.parametrize(
    ("kind", "n_rows", "y", "message"),
    [
        ("forest", 20, range(20), "kind must be"),
        ("both", 3, range(3), "4 distinct rows"),
        ("both", 20, ["a"] * 20, "1 class"),
        ("both", 20, None, "requires y"),
    ],
)
def test_bad_input_is_refused(kind, n_rows, y, message):
    with pytest.raises(ValueError, match=message):
        TreeFeatures(kind).fit(steps(n_rows, 0)[0], y and list(y))
