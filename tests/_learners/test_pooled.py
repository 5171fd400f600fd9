import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from skbayes._learners.design import Design
from skbayes._learners.levels import LevelBeliefs
from skbayes._learners.pooled import cross_fit, learn_penalties
from skbayes._learners.targets import Responses
from skbayes._learners.trial import Trial
from skbayes._learners.weights import stacking_weights, supported_weights
from skbayes._utils.tables.encoder import fit_encoder


def customers(n_rows, n_levels, rng):
    codes, x = rng.integers(n_levels, size=n_rows), rng.normal(size=n_rows)
    encoder, X = fit_encoder(None, pd.DataFrame({"who": [f"c{k}" for k in codes], "x": x}), one_hot=False)
    return encoder, X, rng.normal(0, 0.6, n_levels)[codes] + 0.5 * x


def test_the_effects_without_two_folds_are_those_of_a_dense_solve():
    rng = np.random.default_rng(0)
    encoder, X, f = customers(300, 40, rng)
    responses = Responses((f + rng.normal(size=300))[:, None], rng.uniform(0.5, 2, 300))
    matrix = Design.of(X, encoder).matrix(X)
    penalties, Z = rng.uniform(1, 3, (matrix.shape[1], 1)), matrix.toarray()
    whole, without = cross_fit(matrix, penalties, responses)
    for effects, is_used in (whole, True), (without[:, 3, 1], ~np.isin(responses.folds, [1, 3])):
        weighted = Z.T * responses.weights * is_used
        exact = np.linalg.solve(weighted @ Z + np.diag(penalties[:, 0]), weighted @ responses.values)
        assert_allclose(Z @ effects, Z @ exact, atol=0.03)


def test_the_effects_on_labels_are_those_of_logistic_regression():
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(400, 5))
    y = (Z[:, 0] + rng.logistic(size=400) > 0).astype(int)
    responses = Responses.of_counts(np.eye(2)[y], np.array([0.5, 0.5]))
    effects = cross_fit(sparse.csr_array(Z), np.ones((5, 1)), responses)[0]
    assert_allclose(effects.T, LogisticRegression(fit_intercept=False).fit(Z, y).coef_, atol=0.01)


def test_the_variance_of_many_levels_is_found():
    rng = np.random.default_rng(0)
    encoder, X, f = customers(3000, 600, rng)
    design, responses = (
        Design.of(X, encoder),
        Responses((f + 0.5 * rng.normal(size=3000))[:, None], np.ones(3000)),
    )
    penalties, noise = learn_penalties(design.matrix(X), design.sizes, responses)
    assert (noise, noise / penalties[0, 0]) == pytest.approx((0.25, 0.36), rel=0.15)


def test_what_a_folds_trees_learn_from_holds_nothing_of_that_folds_targets():
    rng = np.random.default_rng(0)
    encoder, X, f = customers(300, 60, rng)
    responses = Responses(f[:, None], np.ones(300))
    inputs, matrix = Trial.start(X, encoder, responses).inputs, Design.of(X, encoder).matrix(X)
    changed = Responses(
        responses.values + 0.5 * rng.normal(size=(300, 1)) * (responses.folds == 1)[:, None], np.ones(300)
    )
    views = [
        inputs.view(X, each, cross_fit(matrix, np.ones((matrix.shape[1], 1)), each)[1], 1).X
        for each in (responses, changed)
    ]
    assert_allclose(*views, atol=0.03)


def test_far_values_do_not_make_the_pooled_effects_certain():
    rng = np.random.default_rng(0)
    counts = rng.poisson(0.005, size=(2000, 12)) * rng.integers(1, 40, size=(2000, 12))
    y = (rng.random(2000) < np.where(counts.any(axis=1), 0.95, 0.1)).astype(int)
    encoder, X = fit_encoder(None, counts, one_hot=False)
    learners = Trial.start(X, encoder, Responses.of_counts(np.eye(2)[y])).finish([])[0]
    assert 6 < learners.scores(np.full((1, 12), 80.0)).item() < 12


def test_a_level_learns_as_a_normal_mean_does():
    beliefs = LevelBeliefs.before_data(np.array([4.0])).updated(
        np.array([[2], [2], [-1]]), np.array([1.0, 3, 9]), np.ones(3)
    )
    shift, variances = beliefs.at(np.array([[2], [0], [7], [-1]]))
    assert_allclose(shift, [4 / 2.25, 0, 0, 0])
    assert_allclose(variances[:, 0], [1 / 2.25, 4, 4, 4])


def test_weights_follow_the_precisions_and_need_support():
    rng = np.random.default_rng(0)
    y = rng.normal(size=(4000, 1))
    responses, scores = Responses(y, np.ones(4000)), y[..., None] + rng.normal(size=(4000, 1, 2)) * [1, 2]
    assert_allclose(stacking_weights(scores, responses), [0.8, 0.2], atol=0.03)
    scores[..., 1] = scores[..., 0] + 0.1 * rng.normal(size=(4000, 1))
    assert supported_weights(scores, responses).tolist() == [1, 0]
