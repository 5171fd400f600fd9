"""FeatureGPRegressor on tables as users hold them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.gaussian_process.kernels import RBF, DotProduct

from skbayes import FeatureGPRegressor
from skbayes.kernels import OnColumns

NOISE = 0.2


def shops(n, n_shops=20, seed=0, first_shop=0):
    """Return rows whose target is a curve in the price plus an effect of the shop."""
    rng = np.random.default_rng(seed)
    shop, price = first_shop + rng.integers(n_shops, size=n), rng.uniform(0, 6, n)
    effects = np.random.default_rng(100).normal(size=first_shop + n_shops)
    X = pd.DataFrame({"price": price, "shop": [f"s{k}" for k in shop], "idle": rng.choice(list("abc"), n)})
    return X, 2 * np.sin(price) + effects[shop] + NOISE * rng.normal(size=n)


def coverage(model, X, y):
    lower, upper = model.predict_interval(X).T
    return np.mean((lower <= y) & (y <= upper))


def error(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


@pytest.fixture(scope="module")
def model():
    return FeatureGPRegressor().fit(*shops(200))


def test_a_category_is_learned_and_has_one_relevance(model):
    assert error(model, *shops(300, seed=1)) < 1.4 * NOISE
    assert model.relevance_.shape == model.kernel_.k2.length_scale.shape == (3,)
    assert model.relevance_[1] > 0.2 > 0.01 > model.relevance_[2]


def test_integer_categories_equal_text_and_a_pickle_predicts_the_same(model):
    X, y = shops(200)
    codes = X.assign(shop=pd.Categorical(7 * pd.factorize(X["shop"], sort=True)[0]))
    assert_allclose(FeatureGPRegressor().fit(codes, y).predict(codes), model.predict(X))
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


def test_unseen_levels_are_covered_by_a_wider_interval(model):
    X, y = shops(300, n_shops=300, first_shop=20, seed=2)
    assert coverage(model, X, y) > 0.9
    assert (model.predict(X, return_std=True)[1] > 2 * model.predict(X.assign(shop="s1"), True)[1]).all()


@pytest.mark.parametrize("likelihood", ["auto", "gaussian"])
@pytest.mark.parametrize("share_in_training", [0, 0.15])
def test_a_gap_is_covered_by_a_wider_interval(share_in_training, likelihood):
    (X, y), (new, y_new) = shops(200, n_shops=3), shops(100, n_shops=3, seed=1)
    X.loc[np.arange(200) < 200 * share_in_training, "price"] = np.nan
    model, blank = FeatureGPRegressor(likelihood=likelihood).fit(X, y), new.assign(price=None)
    std = model.predict(blank, return_std=True)[1]
    assert coverage(model, blank, y_new) > 0.88
    assert (std > 1.5 * model.predict(new, return_std=True)[1]).all()
    assert_allclose(model.predict(blank, return_cov=True)[1].diagonal(), std**2, rtol=1e-6)
    assert np.isfinite(model.sample_y(blank, 2, random_state=0)).all()


@pytest.mark.parametrize("solver", ["cg", "inducing", "fourier", "neighbors"])
def test_every_solver_takes_categories(solver, model):
    new = shops(200, seed=1)
    size = 80 if solver == "neighbors" else None
    other = FeatureGPRegressor(solver=solver, solver_size=size, likelihood="gaussian", random_state=0)
    other.fit(*shops(200))
    assert error(other, *new) < 1.3 * error(model, *new)


def test_the_fitted_kernel_rebuilds_the_model(model):
    X, y = shops(200)
    settings = {"noise_variance": model.noise_variance_, "mean": model.mean_, "optimizer": None}
    assert_allclose(FeatureGPRegressor(model.kernel_, **settings).fit(X, y).predict(X), model.predict(X))
    with pytest.raises(ValueError, match="other columns"):
        FeatureGPRegressor(model.kernel_).fit(X[["price"]], y)


def test_a_very_skewed_column_is_fitted_as_well_as_its_logarithm():
    rng = np.random.default_rng(0)
    logs = rng.normal(0, 2.5, size=(450, 1))
    y = np.sin(logs[:, 0]) + NOISE * rng.normal(size=450)
    skewed, even = (FeatureGPRegressor().fit(X[:150], y[:150]) for X in (np.exp(logs), logs))
    assert error(skewed, np.exp(logs[150:]), y[150:]) < 1.25 * error(even, logs[150:], y[150:])


@pytest.mark.parametrize("function", [lambda a, b: np.sin(2 * a) + b, lambda a, b: a * b])
def test_two_useful_columns_are_found_among_more_columns_than_rows(function):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 201))
    y = function(X[:, 7], X[:, 150]) + 0.1 * rng.normal(size=300)
    assert FeatureGPRegressor().fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.95


def test_intervals_from_ten_rows_allow_for_the_fitted_hyperparameters():
    held = {"auto": [], "gaussian": []}
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = rng.uniform(size=(110, 2))
        y = np.sin(4 * X[:, 0]) * np.cos(3 * X[:, 1]) + NOISE * rng.normal(size=110)
        for name, shares in held.items():
            shares.append(coverage(FeatureGPRegressor(likelihood=name).fit(X[:10], y[:10]), X[10:], y[10:]))
    assert np.mean(held["auto"]) > 0.92 > np.mean(held["gaussian"])


@pytest.mark.parametrize("kernel", [1.0 * DotProduct(), 1.0 * RBF(10.0)], ids=["linear", "rbf"])
def test_under_a_given_kernel_an_unseen_level_is_any_of_the_known_ones(kernel):
    X, y = shops(120, n_shops=5)
    on_columns = OnColumns(1.0 * RBF(), "price") + OnColumns(kernel, "shop")
    model = FeatureGPRegressor(on_columns).fit(X, y)
    known = X.assign(price=2.0)
    means, stds = model.predict(known, return_std=True)
    new = known[:1].assign(shop="new")
    mean, std = model.predict(new, return_std=True)
    assert_allclose(mean, means.mean(), atol=0.1)
    assert_allclose(std, np.sqrt(means.var() + np.mean(stds**2)), rtol=0.1)
    assert_allclose(model.predict_gradient(new), model.predict_gradient(known[:1]))
