"""Mistyped targets, and the summary that names them."""

import numpy as np
import pandas as pd
import pytest

from skbayes import FeatureGPRegressor

ROW = 17
TARGETS = {
    "gaussian": lambda f, rng: 10 + f + 0.2 * rng.normal(size=len(f)),
    "price": lambda f, rng: 1e5 * np.exp(f + 0.2 * rng.normal(size=len(f))),
    "count": lambda f, rng: rng.poisson(np.exp(2 + f)).astype(float),
}


def table(target, n_rows=150, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"idle": rng.normal(size=n_rows), "size": rng.uniform(0, 6, n_rows)})
    X.index = [f"house {k}" for k in range(n_rows)]
    return X, TARGETS[target](np.sin(X["size"].to_numpy()), rng)


def error(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


@pytest.mark.parametrize("target", TARGETS)
def test_a_target_mistyped_a_hundredfold_does_no_harm_and_is_named(target):
    (X, y), new = table(target, seed=2), table(target, seed=1)
    clean = FeatureGPRegressor().fit(X, y)
    model = FeatureGPRegressor().fit(X, np.where(np.arange(len(y)) == ROW, 100 * y, y))
    assert error(model, *new) < 1.05 * error(clean, *new)
    assert list(clean.summary()["row"]) == []
    assert list(model.summary()["row"]) == [ROW]
    assert f"house {ROW}" in str(model.summary())


def test_a_price_that_lost_two_digits_is_named():
    X, y = table("price", 100)
    y[ROW] /= 100
    assert list(FeatureGPRegressor().fit(X, y).summary()["row"]) == [ROW]


def test_a_mistyped_price_is_named_among_heavy_tails():
    X, y = table("gaussian", 250)
    y = np.exp(y / 4 + 0.15 * np.random.default_rng(1).standard_t(4, 250))
    y[ROW] *= 100
    assert ROW in FeatureGPRegressor().fit(X, y).summary()["row"]


def test_a_mistake_is_found_where_the_fit_could_bend_to_it():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 3))
    y = np.exp(0.3 * X.sum(axis=1) + 0.02 * rng.normal(size=400))
    row = np.linalg.norm(X[:100], axis=1).argmax()  # No other row is near enough to contradict it.
    model = FeatureGPRegressor().fit(X[:100], np.where(np.arange(100) == row, 100, 1) * y[:100])
    assert model.score(X[100:], y[100:]) > 0.98
    assert list(model.summary()["row"]) == [row]


def test_a_rare_group_with_huge_targets_is_no_mistake():
    X, y = table("gaussian", 80)
    X["kind"] = ["palace"] * 3 + ["house"] * 77
    y[:3] += 500
    model = FeatureGPRegressor().fit(X, y)
    assert model.predict(X[:3]) == pytest.approx(y[:3], abs=2)
    assert "outlier" not in model.likelihood_


@pytest.mark.parametrize("noise", [0, 0.05])
def test_a_far_row_on_the_line_of_the_others_is_no_mistake(noise):
    rng = np.random.default_rng(0)
    x = np.append(rng.uniform(size=60), 30)
    model = FeatureGPRegressor().fit(x[:, None], 2 * x + noise * rng.normal(size=61))
    assert model.predict([[30]]) == pytest.approx([60], abs=0.3)


def test_the_summary_gives_the_columns_and_the_accuracy_of_predict_loo():
    X, y = table("gaussian", 150, seed=2)
    model = FeatureGPRegressor(likelihood="gaussian").fit(X, y)
    mean, std = model.predict_loo(X, y, return_std=True)
    summary = model.summary(coverage=0.6827)
    assert summary.to_frame().reset_index()["column"].tolist() == ["size", "idle"]
    assert f"RMSE {np.sqrt(np.mean((y - mean) ** 2)):.3g}" in str(summary)
    assert f"covers {np.mean(abs(y - mean) < std):.1%}" in str(summary)
    assert "150 rows, solver cholesky" in str(summary)
