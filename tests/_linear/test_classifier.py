"""Logistic regression, against maximum likelihood, integrals on a grid and simulations."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, sparse, stats
from scipy.special import expit, log_expit, log_softmax, softmax
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

from skbayes import BayesianLinearClassifier, Gaussian

COEF = np.array([1.0, -0.5])
GRADES = ["low", "fair", "good", "top"]
every_kind = pytest.mark.parametrize("kind", ["two", "many", "ordered"])


def simulate(kind, n, rng, noise=1.0):
    """Return X, y and the true coefficients."""
    X = rng.normal(size=(n, 2))
    if kind == "many":
        coef = np.array([-COEF, [0.5, 0.5], COEF - 0.5])
        return X, (X @ coef.T + noise * rng.gumbel(size=(n, 3))).argmax(axis=1), coef
    latent = X @ COEF + noise * rng.logistic(size=n)
    y = (
        latent > 0.5
        if kind == "two"
        else pd.Series(pd.cut(latent, [-np.inf, -1, 0, 1, np.inf], labels=GRADES))
    )
    return X, y, COEF[None]


@parametrize_with_checks([BayesianLinearClassifier()])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@every_kind
def test_the_flat_prior_gives_maximum_likelihood(kind):
    X, y, _ = simulate(kind, 500, np.random.default_rng(0))
    design = np.c_[np.ones(500), X]

    def loss(theta):
        if kind == "ordered":
            cuts, codes = np.r_[-np.inf, np.sort(theta[2:]), np.inf], y.cat.codes.to_numpy()
            return -np.log(expit(cuts[codes + 1] - X @ theta[:2]) - expit(cuts[codes] - X @ theta[:2])).sum()
        scores = np.c_[np.zeros(500), design @ theta.reshape(-1, 3).T]
        return -log_softmax(scores, axis=1)[np.arange(500), y * 1].sum()

    best = optimize.minimize(
        loss, {"two": np.zeros(3), "many": np.zeros(6), "ordered": [1, 0, -1, 0, 1]}[kind]
    ).x
    hessian = optimize.approx_fprime(best, lambda theta: optimize.approx_fprime(theta, loss, 1e-6), 1e-4)
    model = BayesianLinearClassifier("flat").fit(X, y)
    table = model.summary().to_frame()
    std = np.sqrt(np.linalg.inv(hessian).diagonal())[: len(table)]
    assert (abs(table["mean"] - best[: len(table)]) < 0.12 * std).all()
    assert_allclose(table["std"], std, rtol=0.04)
    assert_allclose(table[["odds ratio", "ratio lower"]], np.exp(table[["mean", "lower"]]))
    assert kind != "ordered" or np.allclose(model.intercept_, -best[2:], atol=0.02)


def test_a_given_prior_gives_the_posterior_and_the_evidence_on_a_grid():
    X, y, _ = simulate("two", 40, np.random.default_rng(0))
    model = BayesianLinearClassifier(Gaussian([0.5, 0], [1, 0.25]), fit_intercept=False).fit(X, y)
    grid = np.stack(np.meshgrid(*2 * [np.linspace(-5, 5, 201)]), axis=-1).reshape(-1, 2)
    density = np.exp(log_expit((2 * y - 1)[:, None] * (X @ grid.T)).sum(axis=0))
    density *= stats.norm.pdf(grid, [0.5, 0], [1, 0.5]).prod(axis=1)
    assert_allclose(model.coef_[0], np.average(grid, axis=0, weights=density), atol=0.03)
    assert_allclose(model.coef_cov_[0], np.cov(grid.T, aweights=density, ddof=0), atol=0.01)
    assert_allclose(model.log_marginal_likelihood_value_, np.log(density.sum() * 0.05**2), atol=0.1)
    assert_allclose(model.predict_proba(X)[:, 1], expit(X @ grid.T) @ density / density.sum(), atol=0.01)


@every_kind
@pytest.mark.slow
def test_the_intervals_of_coefficients_and_probabilities_cover_on_few_rows(kind):
    rng, coefs, chances, row = np.random.default_rng(0), [], [], np.array([0.5, -1])
    for _ in range(120):
        X, y, truth = simulate(kind, 50, rng)
        ends = (model := BayesianLinearClassifier().fit(X, y)).coef_interval()
        coefs.append((ends[..., 0] < truth) & (truth < ends[..., 1]))
        # The sorted grades are fair, good, low and top.
        ordered = np.diff(expit(np.array([-np.inf, -1, 0, 1, np.inf]) - row @ COEF))[[1, 2, 0, 3]]
        truth = {"two": expit([-0.5, 0.5]), "many": softmax(truth @ row), "ordered": ordered}[kind]
        lower, upper = model.predict_proba_interval([row])[0].T
        chances.append(np.mean((lower < truth) & (truth < upper)) if len(lower) == len(truth) else np.nan)
    assert 0.91 < np.mean(coefs) < 0.985
    assert 0.9 < np.nanmean(chances) < 0.995


@every_kind
@pytest.mark.parametrize("prior", ["ridge", "ard", "flat"])
def test_separable_classes_give_finite_answers(kind, prior):
    X, y, truth = simulate(kind, 100, np.random.default_rng(0), noise=0)
    model = BayesianLinearClassifier(prior).fit(X, y)
    assert np.isfinite(model.coef_interval()).all() and abs(model.coef_).max() < 100
    assert model.score(X, y) > 0.95 and model.predict_proba(X).max(axis=1).mean() > 0.85
    assert np.corrcoef(model.coef_.ravel(), truth.ravel())[0, 1] > 0.95


@pytest.mark.parametrize(("events", "is_clear"), [(2, False), (30, True)])
def test_an_arm_without_events_is_judged_as_by_fishers_test(events, is_clear):
    X, y = {"arm": ["a"] * 100 + ["b"] * 100}, np.arange(200) >= 200 - events
    assert (stats.fisher_exact([[0, 100], [events, 100 - events]]).pvalue < 0.05) == is_clear
    assert (BayesianLinearClassifier().fit(X, y).contrasts("arm")["lower"][0] > 0) == is_clear


def test_a_prior_mean_that_would_cancel_is_refused():
    with pytest.raises(ValueError, match="its mean would cancel"):
        BayesianLinearClassifier(Gaussian([3], 1)).fit([[0], [1], [2]], list("abc"))


def test_a_declared_order_is_followed_whatever_holds_it():
    X, y, _ = simulate("ordered", 300, np.random.default_rng(0))
    model = BayesianLinearClassifier().fit(X, y)
    assert model.classes_.tolist() == sorted(GRADES) and model.likelihood_.startswith("ordinal")
    assert model.predict([[-9, 0], [9, 0]]).tolist() == ["low", "top"]
    assert (np.diff(model.intercept_) < 0).all()
    assert_allclose(clone(model).fit(X, pl.Series(y.tolist(), dtype=pl.Enum(GRADES))).coef_, model.coef_)
    assert_allclose(
        clone(model).fit(X, y.cat.reorder_categories(GRADES[::-1])).coef_, -model.coef_, atol=1e-3
    )
    assert clone(model).fit(X, y.tolist()).coef_.shape == (4, 2)


@every_kind
@settings(derandomize=True, deadline=None, max_examples=3)
@given(seed=st.integers(0, 10**6))
def test_streams_weights_order_and_units_change_nothing(kind, seed):
    X, y, _ = simulate(kind, 80, rng := np.random.default_rng(seed))
    X[rng.random(80) < 0.1, 0] = np.nan
    counts, streamed = rng.integers(0, 3, 80), BayesianLinearClassifier()
    whole = BayesianLinearClassifier().fit(X, y, counts)
    for rows in np.split(rng.permutation(np.repeat(np.arange(80), counts)), [1, 3, 30]):
        streamed.partial_fit((X[rows] + 1e4) * 1e9, y[rows])
    assert_allclose(streamed.predict_proba((X + 1e4) * 1e9), whole.predict_proba(X), atol=1e-4)
    assert_allclose(streamed.coef_interval() * 1e9, whole.coef_interval(), atol=1e-3)


@every_kind
@pytest.mark.parametrize("is_sorted", [False, True])
def test_a_long_stream_stays_close_even_if_it_is_sorted_by_class(kind, is_sorted, monkeypatch):
    X, y, _ = simulate(kind, 3000, np.random.default_rng(0))
    whole, model = BayesianLinearClassifier().fit(X, y), BayesianLinearClassifier()
    monkeypatch.setattr("skbayes._linear.sites.freezing.MAX_HELD_ROWS", 600)
    for rows in np.split(np.argsort(np.asarray(y), kind="stable") if is_sorted else np.arange(3000), 6):
        model.partial_fit(X[rows], y[rows], classes=np.unique(y))
    assert is_sorted or len(model._memory.held.Y) < 700
    assert_allclose(model.coef_interval(), whole.coef_interval(), atol=0.5 * whole.summary()["std"].min())


def test_the_classes_of_a_stream():
    X = np.arange(12.0)[:, None]
    waiting = BayesianLinearClassifier().partial_fit(X[:4], ["no"] * 4)
    with pytest.raises(NotFittedError, match="only one class"):
        waiting.predict(X)
    assert waiting.partial_fit(X[4:], ["No"] * 2 + ["maybe"] * 6).classes_.tolist() == ["maybe", "no"]
    model = BayesianLinearClassifier().partial_fit(X, ["b"] * 12, classes=["c", "b", "a"])
    assert model.classes_.tolist() == list("abc") and model.predict_proba(X)[:, 1].min() > 0.9
    before = pickle.dumps(model)
    for change, message in ({"y": ["d"] * 12}, "y holds 'd'"), ({"y": ["a"] * 11}, "inconsistent"):
        with pytest.raises(ValueError, match=message):
            model.partial_fit(X, **change)
    assert pickle.dumps(model) == before


def test_batches_that_declare_different_orders_are_refused():
    model = BayesianLinearClassifier().partial_fit([[0], [1], [4]], pd.Categorical([1, 2, 5], ordered=True))
    with pytest.raises(ValueError, match="give every batch all of them"):
        model.partial_fit([[2], [3]], pd.Categorical([3, 4], ordered=True))


def test_class_weights_multiply_the_odds():
    X, y, _ = simulate("two", 2000, np.random.default_rng(0))
    plain, weighted = (BayesianLinearClassifier(class_weight=each).fit(X, y) for each in (None, {True: 3}))
    assert_allclose(weighted.coef_interval(), plain.coef_interval())
    logs = [np.diff(model.predict_log_proba(X)) for model in (plain, weighted)]
    assert_allclose(logs[1] - logs[0], np.log(3), rtol=0.02)
    balanced = BayesianLinearClassifier(class_weight="balanced").fit(X, y).predict(X)
    assert abs(balanced[y].mean() - (~balanced[~y]).mean()) < 0.05


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_wide_sparse_table_gives_the_model_of_its_dense_copy(n_classes):
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=90)
    X = 1.0 * (rng.random((90, 400)) < 0.03 + 0.3 * (np.arange(400) // 20 == y[:, None]))
    model, dense = (
        BayesianLinearClassifier(standardize=False).fit(each[:60], y[:60])
        for each in (sparse.csr_matrix(X), X)
    )
    assert_allclose(model.predict_proba(sparse.csr_matrix(X)), dense.predict_proba(X), atol=1e-6)
    assert dense.score(X[60:], y[60:]) > 0.9
