import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.gaussian_process.kernels import Matern
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from skbayes import FeatureGPClassifier
from skbayes._gp.classification import learn
from skbayes.features import NeuralFeatures

LEVELS, CUTS = ["none", "low", "medium", "high", "extreme"], [-1.5, -0.4, 0.3, 1.4]


def graded(n, seed=0, n_columns=2):
    """Return rows, ordered labels, and the true probabilities of the sorted classes."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (n, n_columns))
    y = pd.Categorical.from_codes(np.digitize(rng.normal(X[:, 0], 0.5), CUTS), LEVELS, ordered=True)
    truth = np.diff(stats.norm.cdf([-np.inf, *CUTS, np.inf], X[:, :1], 0.5))
    return X, y, truth[:, np.argsort(LEVELS)]


def fixed(**options):
    return FeatureGPClassifier(4.0 * Matern(4.0), optimizer=None, random_state=0, **options)


def test_the_order_brings_the_probabilities_closer_to_the_truth():
    (X, y, _), (X_new, y_new, truth) = graded(150), graded(1000, seed=1)
    model = pickle.loads(pickle.dumps(FeatureGPClassifier().fit(X, y)))
    plain = FeatureGPClassifier().fit(X, y.as_unordered())
    assert (model.likelihood_, plain.likelihood_) == ("ordinal", "softmax")
    assert model.classes_.tolist() == sorted(LEVELS)
    chances, ends = model.predict_proba(X_new), model.predict_proba_interval(X_new)
    assert log_loss(y_new, chances) < log_loss(y_new, plain.predict_proba(X_new))
    assert abs(chances - truth).mean() < 0.05
    assert np.mean((ends[..., 0] - 0.002 < truth) & (truth < ends[..., 1] + 0.002)) > 0.85
    assert model.relevance_[0] > 0.95


def arrow_chunks(y):
    pa = pytest.importorskip("pyarrow")
    return pa.chunked_array([pa.array(y[:10]), pa.array(y[10:])])


def polars_enum(y):
    pl = pytest.importorskip("polars")
    return pl.Series(list(y), dtype=pl.Enum(LEVELS))


@pytest.mark.parametrize(
    "convert",
    [
        pd.Series,
        pd.CategoricalIndex,
        lambda y: y.set_categories(["unused", *LEVELS[:2], "also unused", *LEVELS[2:]]),
        lambda y: pytest.importorskip("pyarrow").array(y),
        lambda y: pd.Series(pd.arrays.ArrowExtensionArray(arrow_chunks(y))),
        arrow_chunks,
        polars_enum,
    ],
)
def test_each_library_can_declare_the_order(convert):
    X, y, _ = graded(40)
    model = fixed().fit(X, convert(y))
    assert model.likelihood_ == "ordinal"
    assert_allclose(model.predict_proba(X), fixed().fit(X, y).predict_proba(X))


def test_bins_are_ordered_but_numbers_and_two_classes_are_not():
    X, y, _ = graded(40)
    assert fixed().fit(X, pd.cut(y.codes, 5)).likelihood_ == "ordinal"
    assert fixed().fit(X, y.codes).likelihood_ == "softmax"
    assert fixed().fit(X, pd.cut(y.codes, 2)).likelihood_ == "logistic"


def test_an_order_that_the_data_contradict_is_set_aside():
    X, y, _ = graded(60)
    model = fixed().fit(X, y.reorder_categories(sorted(LEVELS)))
    assert "better than the declared order" in repr(model.summary())
    assert_allclose(model.predict_proba(X), fixed().fit(X, y.as_unordered()).predict_proba(X))


@pytest.mark.parametrize("solver", ["cg", "inducing", "fourier", "kalman", "neighbors"])
def test_every_solver_agrees_with_cholesky(solver):
    X, y, _ = graded(30, n_columns=1)
    model = fixed(solver=solver, solver_size=50 if solver == "fourier" else None).fit(X, y)
    assert (model.solver_, model.likelihood_) == (solver, "ordinal")
    assert_allclose(model.predict_proba(X + 0.1), fixed().fit(X, y).predict_proba(X + 0.1), atol=0.05)


def test_weights_count_rows_and_class_weights_multiply_the_odds():
    X, y, _ = graded(60)
    weights = np.random.default_rng(0).integers(3, size=60) * (y != "medium")
    model = fixed(class_weight={"extreme": 3}).fit(X, y, sample_weight=weights)
    odds = fixed().fit(X.repeat(weights, axis=0), y.repeat(weights)).predict_proba(X) * [3, 1, 1, 1]
    assert model.likelihood_ == "ordinal"
    assert_allclose(model.predict_proba(X), odds / odds.sum(axis=1, keepdims=True), atol=1e-6)


def test_a_wrong_label_is_named_and_spoils_nothing():
    X, y, truth = graded(200)
    y[wrong := X[:, 0].argmax()] = "none"
    model = FeatureGPClassifier(features=FunctionTransformer()).fit(X, y)
    assert model.summary()["row"][0] == wrong
    assert abs(model.predict_proba(X) - truth).mean() < 0.03


def test_thinned_blocks_give_the_probabilities_of_all_rows(monkeypatch):
    for name, rows in {"PILOT_ROWS": 50, "MAX_WHOLE_ROWS": 80, "MAX_ROWS": 150, "BLOCK_ROWS": 80}.items():
        monkeypatch.setattr(learn, name, rows)
    X, y, truth = graded(400)
    model = FeatureGPClassifier(solver="inducing", solver_size=20, random_state=0).fit(X, y)
    assert model.likelihood_ == "ordinal"
    assert abs(model.predict_proba(X) - truth).mean() < 0.03


def test_it_is_calibrated_on_the_rows_that_a_network_held_out():
    X, y, _ = graded(800, n_columns=10)
    model = FeatureGPClassifier(features=NeuralFeatures(16, n_iter_no_change=5), random_state=0)
    assert log_loss(y[300:], model.fit(X[:300], y[:300]).predict_proba(X[300:])) < 1.15


def test_cross_validation_and_pipelines_keep_the_order():
    X, y, _ = graded(60)
    pipeline = make_pipeline(StandardScaler(), fixed())

    def is_ordinal(fitted, X, y):
        return float(fitted[-1].likelihood_ == "ordinal" and log_loss(y, fitted.predict_proba(X)) < 1.4)

    assert cross_val_score(pipeline, X, y, cv=2, scoring=is_ordinal).all()
