import pickle
from dataclasses import replace
from enum import Enum

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit, logsumexp, softmax
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, DotProduct, Matern, WhiteKernel
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import check_estimator

from skbayes import FeatureGPClassifier
from skbayes._gp.classification import learn
from skbayes._gp.classification.evidence import SharedKernel
from skbayes._gp.classification.labels import as_data
from skbayes._gp.exact import exact_evidence
from skbayes._gp.kernels import stationary
from skbayes._gp.kernels.base import Scaled
from skbayes.features import NeuralFeatures


def waves(n, n_classes=2, seed=0, n_columns=2):
    """Return rows, labels and the true probabilities, which depend on the first column alone."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-3, 3, (n, n_columns))
    scores = 2 * np.sin(X[:, :1] + 2 * np.pi * np.arange(n_classes) / n_classes)
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1), softmax(scores, axis=1)


def fixed(**options):
    return FeatureGPClassifier(4.0 * Matern(2.0), optimizer=None, random_state=0, **options)


@pytest.mark.slow
def test_scikit_learn_contract():
    check_estimator(FeatureGPClassifier(), on_skip=None)


@pytest.mark.parametrize(("n_classes", "tolerance"), [(2, 0.02), (3, 0.06)])
def test_posterior_and_evidence_match_importance_sampling(n_classes, tolerance):
    X, y, _ = waves(8, n_classes, seed=1, n_columns=1)
    everywhere = np.vstack([X, [[-2], [0.5], [9]]])
    model = fixed().fit(X, y)
    means = [posterior.prior.mean for posterior in model._fit.posteriors]
    root = np.linalg.cholesky(model.kernel(everywhere) + 1e-9 * np.eye(11))
    scores = means + root @ np.random.default_rng(0).normal(size=(40_000, 11, len(means)))
    chances = softmax((scores if n_classes > 2 else scores * [0, 1]) + np.log(np.bincount(y)), axis=2)
    logs = np.log(chances[:, np.arange(8), y]).sum(axis=1)
    assert_allclose(model.predict_proba(everywhere), np.average(chances, 0, softmax(logs)), atol=tolerance)
    assert_allclose(model.log_marginal_likelihood_value_, logsumexp(logs) - np.log(len(logs)), atol=0.5)


def test_the_probabilities_of_separate_classes_are_as_sure_as_importance_sampling():
    X, y, kernel = np.repeat([[-3.0], [0], [3]], 2, axis=0), np.repeat(range(3), 2), 16.0 * RBF(0.5)
    scores = 4 * np.random.default_rng(0).normal(size=(40_000, 3))
    own = softmax(scores, axis=1)[:, 0]  # The three places are independent, and each saw its label twice.
    chances = FeatureGPClassifier(kernel, optimizer=None).fit(X, y).predict_proba(X)
    assert_allclose(chances[range(6), y], np.average(own, weights=own**2), atol=0.03)


def test_classes_and_sweeps_share_the_kernel_matrix(monkeypatch):
    X, y, _ = waves(40, n_classes=5)
    prior = fixed().fit(X, y)._fit.posteriors[0].prior
    assert isinstance(prior.kernel, Scaled)  # The cache is not kept.
    first, second = (as_data(X, 1.0 * (y == label), np.ones(40)) for label in (0, 1))
    expected = exact_evidence(replace(prior, kernel=SharedKernel(prior.kernel)), first)
    prior = replace(prior, kernel=SharedKernel(prior.kernel))
    exact_evidence(prior, second)
    monkeypatch.setattr(stationary, "_squared_distances", None)
    assert_allclose(exact_evidence(prior, first).gradient, expected.gradient)


def test_the_learned_kernel_is_a_maximum_of_the_evidence():
    X, y, _ = waves(120, n_columns=1)
    model = FeatureGPClassifier(1.0 * RBF() + WhiteKernel()).fit(X, y)
    for step in np.vstack([np.eye(2), -np.eye(2)]) * [2, 0.7]:
        other = FeatureGPClassifier(
            model.kernel_.clone_with_theta(model.kernel_.theta + step), optimizer=None
        )
        assert other.fit(X, y).log_marginal_likelihood_value_ < model.log_marginal_likelihood_value_


@pytest.mark.parametrize("n_classes", [2, 3])
def test_it_finds_the_true_probabilities_and_the_column_that_matters(n_classes):
    (X, y, _), (X_new, _, truth) = waves(250, n_classes), waves(300, n_classes, seed=1)
    model = FeatureGPClassifier().fit(X, y)
    chances, ends = model.predict_proba(X_new), model.predict_proba_interval(X_new)
    assert abs(chances - truth).mean() < 0.05
    assert np.mean((ends[..., 0] < truth) & (truth < ends[..., 1])) > 0.9
    assert ((ends[..., 0] <= chances) & (chances <= ends[..., 1])).all()
    assert np.diff(model.predict_proba_interval([[50, 0]])).min() > 2 * np.diff(ends).mean()
    assert model.relevance_[0] > 0.95


@pytest.mark.parametrize("solver", ["cg", "inducing", "fourier", "kalman", "neighbors"])
def test_every_solver_agrees_with_cholesky(solver):
    X, y, _ = waves(50, n_columns=1)
    model = fixed(solver=solver, solver_size=100 if solver == "fourier" else None).fit(X, y)
    assert model.solver_ == solver
    assert_allclose(model.predict_proba(X + 0.1), fixed().fit(X, y).predict_proba(X + 0.1), atol=0.03)


def test_the_default_kernel_suits_the_fourier_solver():
    X, y, truth = waves(100)
    model = FeatureGPClassifier(solver="fourier", solver_size=100, random_state=0).fit(X, y)
    assert abs(model.predict_proba(X) - truth).mean() < 0.1


def test_thinned_blocks_keep_a_rare_class_rare(monkeypatch):
    for name, rows in {"PILOT_ROWS": 60, "MAX_WHOLE_ROWS": 80, "MAX_ROWS": 200, "BLOCK_ROWS": 100}.items():
        monkeypatch.setattr(learn, name, rows)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2600, 2))
    truth = expit(X[:, 0] - 4)
    model = FeatureGPClassifier(solver="inducing", solver_size=30, random_state=0)
    chances = model.fit(X, rng.random(2600) < truth).predict_proba(X)[:, 1]
    assert abs(chances - truth).mean() < 0.4 * truth.mean()


def test_structure_too_fine_for_a_random_sample_is_found(monkeypatch):
    monkeypatch.setattr(learn, "PILOT_ROWS", 100)
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 200, (500, 1))
    truth = expit(4 * np.sin(X[:, 0]))
    model = FeatureGPClassifier().fit(X, rng.random(500) < truth)
    assert abs(model.predict_proba(X)[:, 1] - truth).mean() < 0.15


def test_weights_count_rows_in_any_order_and_units():
    X, y, _ = waves(40, 3)
    weights = np.random.default_rng(0).integers(4, size=40)
    expected = FeatureGPClassifier().fit(X, y, sample_weight=weights).predict_proba(X)
    moved = X * [1e6, 1e-6] + [1e7, 0]
    model = FeatureGPClassifier().fit(moved.repeat(weights, axis=0)[::-1], y.repeat(weights)[::-1])
    assert_allclose(model.predict_proba(moved), expected, atol=1e-5)


def test_large_counts_give_their_own_shares():
    counts = np.array([[9000, 900, 100], [2000, 3000, 5000]])
    model = FeatureGPClassifier().fit(np.repeat([[0], [1]], 3, axis=0), [0, 1, 2] * 2, counts.ravel())
    assert_allclose(model.predict_proba([[0], [1]]), counts / 1e4, atol=0.002)


def test_class_weights_multiply_the_odds():
    X, y = np.zeros((1000, 1)), np.repeat(["common", "rare"], [900, 100])
    for class_weight, expected in [(None, 0.1), ("balanced", 0.5), ({"rare": 3}, 0.25), ({"rare": 0}, 0)]:
        chances = FeatureGPClassifier(class_weight=class_weight).fit(X, y).predict_proba([[0]])
        assert_allclose(chances[0, 1], expected, atol=0.005)


@pytest.mark.parametrize(
    "convert",
    [
        lambda y: y == 1,
        lambda y: (7.0 * y - 1).tolist(),
        lambda y: pd.Series(y, dtype="Int64"),
        lambda y: pd.Series(y == 1, dtype="boolean"),
        lambda y: pd.Categorical.from_codes(y, ["no", "yes", "never seen"]),
        lambda y: pytest.importorskip("polars").Series(np.array(["no", "yes"])[y].tolist()),
    ],
)
def test_labels_come_back_as_they_were_given(convert):
    X, y, _ = waves(30)
    assert fixed().fit(X, convert(y)).predict(X).tolist() == list(convert(fixed().fit(X, y).predict(X)))


@pytest.mark.parametrize(
    "classes",
    [
        pd.cut([0, 1], 2),
        pd.Categorical([0.5, 1.5]),
        np.array(list(Enum("Answer", "NO YES"))),
        pd.Series([("a", 0), ("a", 1)]).to_numpy(),
    ],
    ids=["intervals", "fractions", "enum", "tuples"],
)
def test_labels_that_scikit_learn_cannot_score(classes):
    (X, y, _), weights = waves(30), np.arange(30)
    model, is_right = fixed().fit(X, classes[y]), fixed().fit(X, y).predict(X) == y
    assert model.score(X, classes[y], weights) == np.average(is_right, weights=weights)
    with pytest.raises(ValueError, match="but the classes are"):
        model.score(X, y.astype(str))


def test_a_raw_table_and_its_summary():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"city": rng.choice(["Lyon", "Oslo", "Kyiv"], 200), "age": rng.uniform(20, 80, 200)})
    y = np.where(frame["city"] == "Oslo", "stays", "leaves")
    wrong = np.flatnonzero(y == "leaves")[3]
    y[wrong] = "stays"
    model = pickle.loads(pickle.dumps(FeatureGPClassifier().fit(frame, y)))
    summary = model.summary()
    assert summary.to_frame()["column"].tolist() == ["city", "age"]
    assert_array_equal(summary["row"], [wrong])
    assert "accuracy: 99.5%" in repr(summary)
    new = pd.DataFrame({"city": ["Oslo", "Lima", "Oslo"], "age": [50, 50, None]})
    known, unseen, with_gap = np.diff(model.predict_proba_interval(new)[:, 1]).ravel()
    assert unseen > 3 * known
    assert with_gap > known


def test_an_amplitude_that_is_too_large_for_the_units_is_only_a_bad_start():
    X, y, _ = waves(40, n_columns=1)
    large, plain = (FeatureGPClassifier(1.0 * DotProduct()).fit(unit * X, y) for unit in (1e10, 1))
    assert_allclose(large.predict_proba(1e10 * X), plain.predict_proba(X), atol=0.03)


def test_leaving_one_out_matches_refits_where_inputs_repeat():
    X, y, _ = waves(60, n_columns=1)
    X = X.round()
    left_out = fixed().fit(X, y)._fit.left_out
    for row in (0, 1, 2):
        latent = fixed().fit(np.delete(X, row, 0), np.delete(y, row))._latent(X[[row]])
        assert_allclose(left_out.mean[row], latent.mean[0], atol=0.15)
        assert_allclose(left_out.variance[row], latent.variance[0], rtol=0.1)


def test_features_give_logistic_regression():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 3))
    truth = expit(X @ [2, -1, 0] - 1)
    X, y = X + 1000, rng.random(3000) < truth
    model = FeatureGPClassifier(features=FunctionTransformer()).fit(X, y)
    chances = LogisticRegression(C=1e6).fit(X - 1000, y).predict_proba(X - 1000)
    assert_allclose(model.predict_proba(X), chances, atol=0.01)
    assert model.relevance_.argsort().tolist() == [2, 1, 0]
    # The interval of the log odds is Wald's, from the inverse of the Fisher information.
    design = np.column_stack([np.ones(3000), X - 1000])
    std = np.sqrt(np.linalg.inv((design.T * chances.prod(axis=1)) @ design)[0, 0])
    ends = model.predict_proba_interval([[1000, 1000, 1000]])[0, 1]
    assert_allclose(np.ptp(logit(ends)), 2 * 1.96 * std, rtol=0.03)


def test_labels_that_are_pure_noise_are_not_read_as_fine_structure():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3))
    model = FeatureGPClassifier().fit(X, rng.integers(2, size=300))
    assert np.diff(model.predict_proba_interval(X + 0.5)).mean() < 0.5


def test_chance_events_are_not_listed_as_errors_but_flipped_labels_are():
    rng = np.random.default_rng(0)
    X, model = rng.normal(size=(1500, 2)), FeatureGPClassifier(features=FunctionTransformer())
    assert len(model.fit(X, rng.random(1500) < expit(X[:, 0] - 4)).summary()["row"]) == 0
    y, flipped = X[:, 0] > 0, np.flatnonzero(abs(X[:, 0]) > 1.5)[:4]
    y[flipped] ^= True
    assert sorted(model.fit(X, y).summary()["row"]) == flipped.tolist()


def test_probabilities_stay_honest_where_a_network_has_memorised_its_rows():
    X, y, _ = waves(1300, n_columns=30)
    network = NeuralFeatures(32, n_iter_no_change=5)
    model = FeatureGPClassifier(features=network, random_state=0).fit(X[:300], y[:300])
    assert model._fit.likelihood.temperature > 1.2
    assert log_loss(y[300:], model.predict_proba(X[300:])) < 0.55


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (["a", "a", "a"], {}, "only one class"),
        (["a", None, "b"], {}, "lacks the label"),
        (["a", np.nan, "b"], {}, "lacks the label"),
        (pd.Series([1, None, 0], dtype="Int64"), {}, "lacks the label"),
        (pd.to_datetime(["2020", None, "2021"]), {}, "lacks the label"),
        (["a", 1, "b"], {}, "mixes text and numbers"),
        ([0.5, 1.5, 2.25], {}, "continuous"),
        ([0, 1, 1], {"class_weight": {"1": 2}}, "class_weight names"),
        ([0, 1, 1], {"class_weight": {1: -2}}, "class_weight must hold"),
        ([0, 1, 1], {"class_weight": "auto"}, "class_weight must be"),
        ([0, 1, 1], {"solver": "kalman", "kernel": ConstantKernel() * RBF()}, "solver='kalman' needs"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(y, options, message):
    X = [[0, 1], [1, 0], [2, 2]]
    model = fixed().fit(X, [5, 6, 5])
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit(X, y)
    assert_array_equal(model.predict_proba(X), before)
    assert_array_equal(model.classes_, [5, 6])


def test_the_amplitude_stays_bounded_where_many_classes_separate(monkeypatch):
    monkeypatch.setattr(learn, "MAX_VARIANCE", 10.0)
    X = np.linspace(0, 1, 60)[:, None]
    model = FeatureGPClassifier().fit(X, np.arange(60) // 12)
    assert_allclose(model.kernel_.diag(X), 10)
