from itertools import permutations

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import logit
from sklearn.exceptions import NotFittedError
from sklearn.preprocessing import MaxAbsScaler, PolynomialFeatures

from skbayes import FeatureGPClassifier, FeatureGPRegressor, TableEncoder
from skbayes._gp.shapley import Explainer


@pytest.fixture(scope="module")
def additive():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"a": rng.normal(size=150), "b": rng.choice(list("xyz"), 150), "c": rng.uniform(-2, 2, 150)}
    )
    parts = np.column_stack([2 * X["a"], X["b"].map({"x": 0, "y": 1, "z": -2}), 0 * X["c"]])
    return X, parts.sum(axis=1) + 0.05 * rng.normal(size=150), parts - parts.mean(axis=0)


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.integers(0, 1000))
def test_pairwise_interactions_get_their_shapley_values(seed):
    rng = np.random.default_rng(seed)
    X, form, row = rng.normal(size=(256, 3)), np.triu(rng.normal(size=(3, 3))), rng.normal(size=3)

    def function(rows):
        return np.einsum("ni,ij,nj->n", rows, form, rows)[:, None]

    exact = np.zeros(3)
    for order in permutations(range(3)):
        means = [function(np.where(np.isin(range(3), order[:k]), row, X)).mean() for k in range(4)]
        exact[list(order)] += np.diff(means) / 6
    found = Explainer.of(function, [function], X, np.ones(256), np.arange(3)).explain(
        function, [function], row[None]
    )
    assert_allclose(found[0, 0], exact, atol=0.15 * abs(form).sum() / 2)
    assert found.sum() == pytest.approx(exact.sum())


@pytest.mark.parametrize("features", [None, TableEncoder()])
def test_the_parts_of_a_sum_are_recovered_in_the_users_columns(additive, features):
    X, y, parts = additive
    model = FeatureGPRegressor(features=features).fit(X, y)
    found = model.explain(X[:30])
    assert_allclose(found, parts[:30], atol=0.1)
    assert_allclose(
        found.sum(axis=1), model.predict(X[:30]) - model.predict(X).mean(), atol=0.02 if features else 1e-9
    )
    assert_allclose(
        model.explain(pl.DataFrame(X[:1].to_dict("list"))), found[:1], atol=0.02 if features else 1e-6
    )


def test_contributions_add_up_under_a_transform_with_gaps_and_weights(additive):
    X, y, _ = additive
    X, weights = X.assign(c=X["c"].where(X["c"] > -1)), np.arange(150) % 3
    model = FeatureGPRegressor().fit(X, np.column_stack([np.exp(y / 2), y]), sample_weight=weights)
    rows = X[:6].assign(a=[np.nan, 0, 1, 2, 3, 4], b=list("xyzwxy"))
    found = model.explain(rows)
    assert found.shape == (6, 2, 3)
    assert_allclose(
        found.sum(axis=2), model.predict(rows) - np.average(model.predict(X), 0, weights), atol=1e-8
    )


@pytest.mark.parametrize("edges", [[0], [-1, 1]])
def test_each_class_gets_contributions_to_its_log_odds(additive, edges):
    X, y, parts = additive
    model = FeatureGPClassifier().fit(X, np.digitize(y + np.random.default_rng(1).logistic(size=150), edges))
    found, odds = model.explain(X[:40]), logit(model.predict_proba(X))
    assert_allclose(found.sum(axis=2), odds[:40] - odds.mean(axis=0), atol=1e-6)
    assert np.corrcoef(found[:, -1, 0], parts[:40, 0])[0, 1] > 0.9


def test_features_of_an_array_are_explained_by_its_columns():
    X = np.random.default_rng(0).normal(size=(64, 2))
    model = FeatureGPRegressor(features=PolynomialFeatures()).fit(X, X[:, 0] ** 2 + X[:, 1])
    assert_allclose(
        model.explain(X),
        np.column_stack([X[:, 0] ** 2, X[:, 1]]) - [np.mean(X[:, 0] ** 2), X[:, 1].mean()],
        atol=1e-3,
    )


def test_an_ignored_column_is_called_so_and_contributes_nothing(additive):
    X, y, _ = additive
    X = X.assign(id=np.random.default_rng(0).permutation(150) + 1000)
    with pytest.warns(UserWarning, match="'id'"):
        model = FeatureGPRegressor().fit(X, np.exp(y / 2))
    assert not model.explain(X[:10])[:, -1].any()
    kinds = model.summary().to_frame().set_index("column")["kind"]
    assert kinds.to_dict() == {"a": "number", "b": "category", "c": "number", "id": "ignored"}


def test_contributions_add_up_where_the_walks_find_nothing():
    X, quick = np.arange(20.0).reshape(10, 2), [lambda rows: np.zeros((len(rows), 1))]

    def predict(rows):
        return rows[:, :1]

    found = Explainer.of(predict, quick, X, np.ones(10), np.arange(2)).explain(predict, quick, X)
    assert_allclose(found.sum(axis=2), X[:, :1] - X[:, 0].mean())


def test_what_cannot_be_explained_is_refused():
    with pytest.raises(NotFittedError):
        FeatureGPClassifier().explain([[1.0]])
    X = sparse.csr_array(np.eye(5))
    with pytest.raises(ValueError, match="frame or a dense table"):
        FeatureGPRegressor(features=MaxAbsScaler()).fit(X, np.arange(5)).explain(X)
