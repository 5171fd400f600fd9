"""Contrasts, the spread between levels, and categories of many levels."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.base import clone

from skbayes import BayesianLinearClassifier, BayesianLinearRegressor


def trial(n=200, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"arm": rng.choice(["placebo", "drug", "diet"], n), "smokes": rng.random(n) < 0.3})
    return X, 1.0 * (X["arm"] == "drug") + X["smokes"] + rng.logistic(size=n)


def test_the_contrast_of_two_levels_is_the_t_test():
    X, y = trial()
    X, y = X.loc[X["arm"] != "diet", ["arm"]], y[X["arm"] != "diet"]
    test = stats.ttest_ind(y[X["arm"] == "drug"], y[X["arm"] == "placebo"], alternative="less")
    model = BayesianLinearRegressor("flat").fit(X, y)
    row = model.contrasts("arm", " Placebo", coverage=0.9).to_frame().iloc[0]
    assert row.index.tolist() == ["level", "mean", "lower", "upper", "P(>0)"] and row["level"] == "drug"
    assert_allclose(
        [row["upper"], row["P(>0)"]], [test.confidence_interval(0.95).high, test.pvalue], atol=1e-4
    )
    assert "arm=drug" not in repr(model.summary()) and "placebo  drug" in repr(model.summary())


def test_the_odds_ratio_of_a_table_of_counts_is_woolfs():
    X, counts = {"arm": ["drug", "drug", "placebo", "placebo"]}, np.array([268, 27, 255, 52])
    table = BayesianLinearClassifier("flat").fit(X, [0, 1, 0, 1], counts).contrasts(0, "placebo")
    expected = 27 * 255 / (268 * 52) * np.exp(np.array([0, -1.96, 1.96]) * np.sqrt((1 / counts).sum()))
    assert_allclose(
        [table[name][0] for name in ("odds ratio", "ratio lower", "ratio upper")], expected, rtol=0.01
    )


@pytest.mark.parametrize("prior", ["ridge", "ard", "flat"])
def test_contrasts_follow_from_the_covariance(prior):
    X, y = trial()
    model = BayesianLinearRegressor(prior, noise_variance=3).fit(X, np.c_[y, np.cos(np.arange(200))])
    table, matrix = model.contrasts("arm", "placebo").to_frame(), np.array([[1, 0, -1, 0], [0, 1, -1, 0]])
    assert table[["output", "level"]].to_numpy().tolist() == [
        [j, a] for j in (0, 1) for a in ("diet", "drug")
    ]
    assert_allclose(table["mean"], (model.coef_ @ matrix.T).ravel(), atol=1e-12)
    stds = np.sqrt([(matrix @ cov @ matrix.T).diagonal() for cov in model.coef_cov_]).ravel()
    assert_allclose(table["upper"] - table["mean"], stats.norm.ppf(0.975) * stds)
    assert stds.min() > 0.2  # also where "ard" prunes the category
    assert_allclose(model.contrasts("smokes", True)["mean"], -model.coef_[:, -1])


def test_booleans_among_numbers_have_a_contrast_and_a_stream_has_the_reference_of_a_fit():
    X, y = trial()
    model = BayesianLinearRegressor().fit(X[["smokes"]], y)
    assert_allclose(model.contrasts("smokes")["mean"], model.coef_)
    is_early = X["arm"] == "placebo"
    streamed = (
        BayesianLinearRegressor()
        .partial_fit(X[is_early], y[is_early])
        .partial_fit(X[~is_early], y[~is_early])
    )
    assert streamed.contrasts("arm").title == "arm, against diet"


def test_what_has_no_contrast_is_named():
    X, y = trial()
    model = BayesianLinearRegressor().fit(X.assign(age=np.arange(200) % 50), y)
    for arguments, message in (
        (["age"], "no levels"),
        (["arm", "x"], "no level of 'arm'"),
        (["leg"], "no column"),
    ):
        with pytest.raises(ValueError, match=message):
            model.contrasts(*arguments)


@pytest.mark.parametrize("prior", ["ridge", "flat"])
def test_the_spread_has_the_interval_of_the_analysis_of_variance(prior):
    rng, codes = np.random.default_rng(0), np.repeat(np.arange(80), 8)
    y = rng.normal(0, 0.7, 80)[codes] + rng.normal(size=640)
    report = (
        BayesianLinearRegressor(prior, noise_variance=1)
        .fit(pd.DataFrame({"ward": pd.Categorical(codes)}), y)
        .summary()
    )
    squares = 79 * y.reshape(80, 8).mean(axis=1).var(ddof=1)
    expected = np.sqrt(squares / stats.chi2.ppf([0.5, 0.975, 0.025], 79) - 1 / 8)
    assert_allclose([report.parts[-1][name][0] for name in ("spread", "lower", "upper")], expected, rtol=0.02)


def grouped(layout, n=1200, seed=0):
    rng = np.random.default_rng(seed)
    patient = rng.integers(150, size=n)
    codes = {"patient": patient, "ward": patient // 3, "nurse": rng.integers(60, size=n)}
    X = pd.DataFrame({"x": rng.normal(9, 1, n)} | {name: pd.Categorical(codes[name]) for name in layout})
    y = X["x"] + sum(rng.normal(0, 0.6, 150)[codes[name]] for name in layout) + rng.normal(size=n)
    return X, y.to_numpy()


LAYOUTS = [["patient"], ["patient", "ward"], ["patient", "nurse"], ["patient", "ward", "nurse"]]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("prior", ["ridge", "ard"])
def test_sparse_algebra_gives_the_dense_model(layout, prior, monkeypatch):
    X, y = grouped(layout)
    dense = BayesianLinearRegressor(prior).fit(X, y)
    monkeypatch.setattr("skbayes._linear.priors.choose.MANY_LEVELS", 20)
    model, rtol = clone(dense).fit(X, y), 0.25 if len(layout) > 2 else 0.03
    assert len(model._fit.terms.grouped) == len(layout)
    assert_allclose(model.coef_, dense.coef_, atol=0.04)
    assert_allclose(np.diff(model.coef_interval()), np.diff(dense.coef_interval()), rtol=rtol)
    assert_allclose(model.summary()["spread"], dense.summary()["spread"], rtol=0.06)
    assert_allclose(model.predict_loo(X, y), dense.predict_loo(X, y), atol=0.15)
    new = pd.concat([X[:5], X[:2].assign(patient=[999, None])])
    mean, cov = model.predict(new, return_cov=True, include_noise=False)
    assert_allclose(cov.diagonal(), model.predict(new, return_std=True, include_noise=False)[1] ** 2)
    assert_allclose(cov.diagonal()[:6], dense.predict(new, True, include_noise=False)[1][:6] ** 2, rtol=0.15)
    assert_allclose(np.cov(model.sample_y(new, 20_000, 0)), cov, atol=0.03 * cov.max())
    assert_allclose(mean[:6], dense.predict(new)[:6], atol=0.04)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_sparse_algebra_gives_the_dense_classifier(n_classes, monkeypatch):
    X, y = grouped(LAYOUTS[2])
    y = np.digitize(y, [8.5, 10][: n_classes - 1])
    dense = BayesianLinearClassifier().fit(X, y)
    monkeypatch.setattr("skbayes._linear.priors.choose.MANY_LEVELS", 20)
    model = clone(dense).fit(X, y)
    assert abs(model.predict_proba(X) - dense.predict_proba(X)).mean() < 0.01
    assert_allclose(model.coef_interval()[:, 0], dense.coef_interval()[:, 0], atol=0.06)


def test_a_stream_may_grow_into_many_levels(monkeypatch):
    monkeypatch.setattr("skbayes._linear.priors.choose.MANY_LEVELS", 100)
    X, y = grouped(LAYOUTS[0])
    X.loc[::9, "x"] = np.nan
    model = BayesianLinearRegressor()
    for rows in np.split(np.argsort(X["patient"].to_numpy(), kind="stable"), 4):
        model.partial_fit(X.iloc[rows], y[rows])
    assert model._memory.summary.n_rows and model._fit.terms.grouped
    assert_allclose(model.predict_interval(X), clone(model).fit(X, y).predict_interval(X), atol=0.02)


@pytest.mark.parametrize("prior", ["ridge", "flat"])
@pytest.mark.parametrize("columns", [["patient"], ["arm", "patient"]])
def test_thousands_of_patients(prior, columns):
    rng, codes = np.random.default_rng(0), np.repeat(np.arange(6127), 3)
    X = pd.DataFrame({"arm": np.where(codes % 2, "drug", "placebo"), "patient": [f"P{i}" for i in codes]})
    y = rng.normal(0, 2, 6127)[codes] + rng.normal(size=len(codes))
    report = (model := BayesianLinearRegressor(prior).fit(X[columns], y)).summary()
    assert_allclose([report["spread"][-1], model.noise_variance_], [2, 1], rtol=0.04)
    assert ("are pooled" in repr(report)) == (prior == "flat") and len(repr(report)) < 1500
    if "arm" in columns:  # Patients, and not rows, are what was assigned to the arms.
        table = model.contrasts("arm")
        assert_allclose(table["upper"] - table["mean"], 1.96 * np.sqrt(4 * (4 + 1 / 3) / 6127), rtol=0.1)
