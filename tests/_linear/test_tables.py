"""The linear model on raw tables."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.base import clone

from skbayes import BayesianLinearRegressor, Gaussian

every_prior = pytest.mark.parametrize("prior", ["ridge", "ard", "flat"])


def shops(n=120, n_levels=6, seed=0, gaps=False):
    rng = np.random.default_rng(seed)
    shop, size = rng.integers(n_levels, size=n), rng.normal(50, 10, n)
    X = pd.DataFrame({"size": size, "shop": [f"s{i}" for i in shop], "open": rng.random(n) < 0.5})
    y = 0.3 * size + 3 * np.cos(2.0 * shop) + 2 * X["open"].to_numpy() + rng.normal(size=n)
    if gaps:
        X.loc[rng.random(n) < 0.2, "size"] = np.nan
        X.loc[rng.random(n) < 0.1, "shop"] = None
    return X, y


def new_rows(**changes):
    return pd.DataFrame({"size": 50.0, "shop": "s1", "open": True} | changes)


def by_term(model):
    return model.summary().to_frame().set_index("term").sort_index()[["mean", "lower", "upper"]]


def test_the_flat_prior_is_least_squares_with_effects_that_sum_to_zero():
    X, y = shops()
    dummies = pd.get_dummies(X["shop"]).to_numpy(float)
    design = np.c_[np.ones(len(y)), X["size"], dummies[:, :-1] - dummies[:, -1:], X["open"]]
    coef, (misfit,), *_ = np.linalg.lstsq(design, y, rcond=None)
    dof = len(y) - design.shape[1]
    expand = np.insert(np.eye(8), 7, [0, 0, -1, -1, -1, -1, -1, 0], axis=0)  # adds the last level
    dispersion = expand @ np.linalg.inv(design.T @ design) @ expand.T * misfit / dof
    model = BayesianLinearRegressor("flat").fit(X, y)
    table = model.summary().to_frame()
    assert table["term"].tolist() == ["(intercept)", "size", *(f"shop=s{i}" for i in range(6)), "open"]
    assert_allclose(table["mean"], expand @ coef)
    assert_allclose(table["upper"] - table["mean"], stats.t.ppf(0.975, dof) * np.sqrt(dispersion.diagonal()))
    assert_allclose(model.coef_cov_, dispersion[1:, 1:] * dof / (dof - 2), atol=1e-12)


@pytest.mark.parametrize(("prior", "n", "n_levels"), [("ridge", 60, 6), ("ard", 60, 6), ("ridge", 12, 200)])
def test_pooling_is_a_gaussian_prior_with_one_variance_for_all_levels(prior, n, n_levels):
    X, y = shops(n, n_levels)
    model = BayesianLinearRegressor(prior, noise_variance=1).fit(X, y)
    assert np.ptp(model.prior_variance_[1:-1]) < 1e-12 * model.prior_variance_[1]
    design = np.c_[X["size"], pd.get_dummies(X["shop"]), X["open"]].astype(float)
    plain = BayesianLinearRegressor(Gaussian(0, model.prior_variance_), noise_variance=1).fit(design, y)
    assert_allclose(model.predict(X, return_std=True), plain.predict(design, return_std=True))
    assert_allclose(model.predict_loo(X, y, return_std=True), plain.predict_loo(design, y, return_std=True))
    assert_allclose(model.log_marginal_likelihood_value_, plain.log_marginal_likelihood_value_)
    center = np.eye(design.shape[1])
    center[1:-1, 1:-1] -= 1 / (design.shape[1] - 2)
    doubt = model.coef_cov_ - center @ plain.coef_cov_ @ center
    assert np.linalg.eigvalsh(doubt).min() > -1e-9 and (n < n_levels or abs(doubt).max() < 5e-3)
    assert_allclose(model.summary()["std"][1:], np.sqrt(model.coef_cov_.diagonal()))


@pytest.mark.parametrize("prior", ["ridge", "ard"])
def test_each_category_gets_its_own_variance(prior):
    rng = np.random.default_rng(0)
    codes, effects = rng.integers(150, size=(900, 2)), 2 * rng.normal(size=150)
    X = pd.DataFrame(codes, columns=["useful", "useless"]).astype("category")
    model = BayesianLinearRegressor(prior).fit(X, effects[codes[:, 0]] + rng.normal(size=900))
    assert_allclose(model.prior_variance_[0], effects.var(), rtol=0.15)
    assert model.prior_variance_[-1] <= (0.06 if prior == "ridge" else 0)


@every_prior
def test_unseen_levels_are_covered(prior):
    rng = np.random.default_rng(1)
    shop = rng.integers(1040, size=2000)
    shop[:300] %= 40
    X, y = (
        pd.DataFrame({"shop": pd.Categorical(shop)}),
        3 * rng.normal(size=1040)[shop] + rng.normal(size=2000),
    )
    model = BayesianLinearRegressor(prior).fit(X[:300], y[:300])
    low, high = model.predict_interval(X[shop >= 40]).T
    assert 0.9 < np.mean((low < y[shop >= 40]) & (y[shop >= 40] < high)) < 0.995
    assert (high - low).min() > 2 * np.diff(model.predict_interval(X[:300])).max()


@every_prior
def test_a_row_of_gaps_has_the_moments_of_the_rows_that_fit_saw(prior):
    X, y = shops(4000)
    model = BayesianLinearRegressor(prior, noise_variance=1).fit(X, y)
    means, stds = model.predict(X, return_std=True)
    gap = model.predict(new_rows(**{name: [None] for name in X}), return_std=True)
    assert_allclose(gap[0], means.mean())
    assert_allclose(gap[1] ** 2, means.var() + np.mean(stds**2), rtol=3e-3)


def test_gaps_in_plain_numbers_allow_for_their_correlation():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 1)) + 0.1 * rng.normal(size=(200, 4))
    y = X.sum(axis=1) + rng.normal(size=200)
    model = BayesianLinearRegressor().fit(X, y)
    for blank in [[np.nan] * 4], np.ma.masked_all((1, 4)):
        assert_allclose(np.ravel(model.predict(blank, return_std=True)), [y.mean(), y.std()], rtol=0.05)


@every_prior
def test_gaps_that_fit_saw_get_a_table_and_wider_intervals(prior):
    model = BayesianLinearRegressor(prior).fit(*shops(gaps=True))
    assert model.summary()["term"][-2:] == ["shop=s5", "open"]
    assert_allclose(model.summary()["missing"], shops(gaps=True)[0].isna().mean()[["shop", "size"]])
    _, std = model.predict(new_rows(size=[50, None, 50], shop=["s1", "s1", None]), return_std=True)
    assert (std[1:] > 1.2 * std[0]).all()


@every_prior
def test_rows_of_one_unseen_level_share_its_effect(prior):
    X, y = shops()
    model = BayesianLinearRegressor(prior).fit(X, np.c_[y, -2 * y])
    rows = new_rows(shop=["new", "new", "other", None, "s1"], size=[50, 50, 50, 50, None])
    mean, cov = model.predict(rows, return_cov=True, include_noise=False)
    assert_allclose(cov[..., 1], 4 * cov[..., 0], rtol=1e-5)
    assert_allclose(cov[0, 1], cov[0, 0])
    assert cov[0, 2, 0] < 0.01 * cov[0, 0, 0]
    assert_allclose(cov.diagonal().T, model.predict(rows, return_std=True, include_noise=False)[1] ** 2)
    assert_allclose(np.cov(model.sample_y(rows, 20_000, 0)[:, 0]), cov[..., 0], atol=0.05 * cov[0, 0, 0])
    quantiles = model.predict_quantiles(rows, [0.025, 0.5, 0.975])
    assert_allclose(quantiles[..., ::2], model.predict_interval(rows))
    assert_allclose(quantiles[..., 1], mean)


@pytest.mark.parametrize(("prior", "n_levels"), [("ridge", 5), ("ard", 5), ("flat", 5), ("ridge", 300)])
@settings(derandomize=True, deadline=None, max_examples=4)
@given(seed=st.integers(0, 10**6))
@pytest.mark.slow
def test_a_stream_with_new_levels_and_gaps_equals_one_fit(prior, n_levels, seed):
    (X, y), rng = shops(60 if n_levels < 10 else 19, n_levels, seed, gaps=True), np.random.default_rng(seed)
    X["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(99, size=len(y)), "D")
    X.loc[:2, "day"] = pd.NaT
    counts, scales = rng.integers(0, 4, len(y)), rng.uniform(0.5, 2, len(y))
    counts = counts if n_levels < 10 else counts.clip(max=1)  # Copies of a level's only row fit exactly.
    whole = BayesianLinearRegressor(prior).fit(X, y, counts, scales)
    streamed = clone(whole)
    for rows in np.split(np.arange(len(y)), np.unique([1, 2, *rng.integers(1, len(y), 3)])):
        streamed.partial_fit(X.iloc[rows], y[rows], counts[rows], scales[rows])
    pd.testing.assert_frame_equal(by_term(streamed), by_term(whole), rtol=1e-4, atol=1e-6)
    X.loc[0, "shop"] = "new"
    assert_allclose(streamed.predict(X, return_std=True), whole.predict(X, return_std=True), atol=1e-5)


@pytest.mark.parametrize("width", [3, 50])
def test_a_stream_of_numbers_may_meet_its_first_gap_late(width):
    rng = np.random.default_rng(0)
    X = rng.normal(5, 1, size=(30, width))
    y = X[:, 0] + rng.normal(size=30)
    X[[15, 16], 0] = np.nan
    streamed = BayesianLinearRegressor()
    for rows in np.split(np.arange(30), 3):
        streamed.partial_fit(X[rows], y[rows])
    assert_allclose(streamed.coef_interval(), BayesianLinearRegressor().fit(X, y).coef_interval())


@every_prior
def test_a_row_without_weight_leaves_its_level_and_its_gap_unseen(prior):
    X, y = shops()
    X.loc[0, "shop"], X.loc[1, "shop"], X.loc[2, "size"] = "closed", None, np.nan
    weighted = BayesianLinearRegressor(prior).fit(X, y, np.arange(len(y)) > 2)
    dropped = BayesianLinearRegressor(prior).fit(X[3:], y[3:])
    assert_allclose(weighted.predict(X[:5], return_std=True), dropped.predict(X[:5], return_std=True), 1e-6)


@every_prior
def test_a_sparse_design_gives_the_same_model(prior, monkeypatch):
    X, y = shops(gaps=True)
    rows = new_rows(shop=["new", None, "s2"], size=[50, 50, None])
    expected = BayesianLinearRegressor(prior).fit(X, y).predict(rows, return_std=True)
    monkeypatch.setattr("skbayes._linear.terms.MAX_DENSE_TERMS", 0)
    assert_allclose(BayesianLinearRegressor(prior).fit(X, y).predict(rows, return_std=True), expected)


def test_every_container_gives_the_same_model():
    X, y = shops(gaps=True)
    expected = BayesianLinearRegressor().fit(X, y).predict(X, return_std=True)
    in_polars = pl.DataFrame(X.astype(object).where(X.notna(), None).to_dict("list"))
    for table in X.convert_dtypes(), X.astype({"shop": "category"}), in_polars, X.to_numpy().tolist():
        model = pickle.loads(pickle.dumps(BayesianLinearRegressor().fit(table, y)))
        assert_allclose(model.predict(table, return_std=True), expected)
    assert model.summary(feature_names=list("abc"))["term"][1:3] == ["a", "b=s0"]
    assert BayesianLinearRegressor().sample_prior(X, 3, 0).shape == model.sample_prior(table, 3, 0).shape


@every_prior
def test_identifiers_are_named_and_columns_that_say_nothing_change_nothing(prior):
    X, y = shops()
    expected = BayesianLinearRegressor(prior).fit(X, y)
    padded = X.assign(order=[f"A{i}" for i in range(len(y))], blank=np.nan, land="DE")
    with pytest.warns(UserWarning, match="'order' of X looks like an identifier"):
        model = BayesianLinearRegressor(prior).fit(padded, y)
    assert model.summary()["note"][-3:].tolist() == ["ignored", "ignored", "constant"]
    assert_allclose(model.summary()["upper"][:-3], expected.summary()["upper"], rtol=1e-6)
    assert_allclose(model.predict_interval(padded), expected.predict_interval(X), rtol=1e-6)
    assert (
        np.diff(model.predict_interval(padded.assign(land="FR"))) > np.diff(expected.predict_interval(X))
    ).all()
    with pytest.warns(UserWarning, match="'user_id' of X looks like an identifier"):
        model.fit(pd.DataFrame({"user_id": range(len(y))}), y)


def test_too_many_levels_are_refused_and_change_nothing(monkeypatch):
    model = BayesianLinearRegressor().fit(*shops())
    before = pickle.dumps(model)
    monkeypatch.setattr("skbayes._linear.terms.MAX_LEVELS", 10)
    with pytest.raises(ValueError, match="over 10 levels, most of all column 'shop'"):
        model.partial_fit(*shops(n_levels=20))
    assert pickle.dumps(model) == before
