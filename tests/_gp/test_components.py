"""OnColumns, and the components of a kernel's sum."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, DotProduct, Matern, WhiteKernel

from skbayes import FeatureGPRegressor
from skbayes.kernels import IntegratedWiener, OnColumns, Seasonal, Trend

RNG = np.random.default_rng(0)
X = RNG.uniform(0, 4, (60, 3))
Y = 5 + np.sin(2 * X[:, 0]) + X[:, 2] + 0.1 * RNG.normal(size=60)
QUERIES = RNG.uniform(-1, 5, (12, 3))


def shop(n=120):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "store": rng.choice(["north", "south", "west"], n),
            "price": rng.uniform(5, 15, n),
            "date": pd.date_range("2024-01-01", periods=n),
        }
    )
    effects = {"price": -3 * frame.price, "store": 10 * (frame.store == "west"), "trend": 0.2 * np.arange(n)}
    effects["season"] = 8 * (frame.date.dt.day_of_week == 5)
    return frame, 100 + sum(effects.values()) + 0.3 * rng.normal(size=n), effects


def test_on_columns_has_the_values_and_gradients_of_its_kernel_on_those_columns():
    inner = 2.0 * RBF([0.5, 2.0])
    kernel = clone(OnColumns(inner, [2, 0]))
    for found, expected in zip(kernel(X, eval_gradient=True), inner(X[:, [2, 0]], None, True), strict=True):
        assert_allclose(found, expected)
    assert_allclose(kernel.clone_with_theta(np.zeros(3)).kernel.theta, 0)
    frame = pd.DataFrame(X, columns=list("abc"))
    assert_allclose(OnColumns(inner, ["c", "a"])(frame), kernel(X))


def test_a_fit_on_columns_reaches_scikit_learns_optimum():
    kernel = (
        OnColumns(1.0 * RBF(), 0) + OnColumns(1.0 * RBF(), [1]) * OnColumns(DotProduct(), -1) + WhiteKernel()
    )
    model = FeatureGPRegressor(kernel, mean=0.0).fit(X, Y)
    fitted = model.kernel_ + WhiteKernel(model.noise_variance_)
    reference = GaussianProcessRegressor(fitted, optimizer=None).fit(X, Y)
    value, gradient = reference.log_marginal_likelihood(fitted.theta, eval_gradient=True)
    assert_allclose(model.log_marginal_likelihood_value_, value, atol=1e-4)
    assert abs(gradient).max() < 2


def test_each_selection_is_scaled_to_its_own_column():
    kernel = OnColumns(1.0 * RBF(), 0) + OnColumns(IntegratedWiener(), 2)
    units, shift = np.array([1e-9, 1, 1e9]), np.array([0, 0, 1e12])
    plain, raw = FeatureGPRegressor(kernel).fit(X, Y), FeatureGPRegressor(kernel).fit(X * units + shift, Y)
    assert_allclose(raw.predict(X * units + shift), plain.predict(X), atol=0.03)


@pytest.mark.parametrize(
    ("kernel", "error", "message"),
    [
        (OnColumns(RBF(), "cost"), ValueError, "no column 'cost'"),
        (OnColumns(RBF(), 3), ValueError, "no column 3"),
        (OnColumns(RBF(), []), ValueError, "columns of OnColumns"),
        (OnColumns(RBF(), [True, False, True]), ValueError, "columns of OnColumns"),
        (OnColumns(RBF(), [1, "price"]), ValueError, "twice"),
        (OnColumns("price", RBF()), TypeError, "kernel first"),
        (OnColumns(RBF() + WhiteKernel(), "price"), ValueError, "top level"),
        (OnColumns(Trend(), "store"), ValueError, "'store' holds text"),
        (Trend(), ValueError, "OnColumns"),
    ],
    ids=repr,
)
def test_bad_columns_are_named(kernel, error, message):
    with pytest.raises(error, match=message):
        FeatureGPRegressor(kernel).fit(*shop()[:2])


@pytest.mark.parametrize(
    ("solver", "tolerance"), [("cholesky", 1e-8), ("inducing", 1e-3), ("cg", 0.02), ("neighbors", 1e-6)]
)
def test_components_have_the_closed_form_and_add_up(solver, tolerance):
    terms = [OnColumns(2.0 * Matern(0.8), 0), 0.5 * RBF(3.0), OnColumns(DotProduct(0.1), [1, 2])]
    kernel = terms[0] + terms[1] + terms[2]
    model = FeatureGPRegressor(
        kernel, noise_variance=0.1, mean=4.0, optimizer=None, solver=solver, random_state=0
    )
    means, stds = model.fit(X, Y).predict_components(QUERIES, return_std=True)
    assert list(means) == list(stds) == ["x0", "RBF", "x1, x2"]
    assert_allclose(sum(means.values()), model.predict(QUERIES), atol=1e-7)
    inverse = np.linalg.inv(kernel(X) + 0.1 * np.eye(len(X)))
    for name, term in zip(means, terms, strict=True):
        cross = term(QUERIES, X)
        assert_allclose(means[name], 4 * (name == "x0") + cross @ inverse @ (Y - 4), atol=tolerance)
        assert_allclose(
            stds[name] ** 2, term.diag(QUERIES) - np.diag(cross @ inverse @ cross.T), atol=tolerance
        )


def test_the_effects_in_a_raw_table_are_told_apart():
    frame, y, effects = shop()
    kernel = (
        OnColumns(1.0 * RBF(), "price") + OnColumns(Trend() + Seasonal(), "date") + OnColumns(1.0 * RBF(), 0)
    )
    model = FeatureGPRegressor(kernel, likelihood="gaussian").fit(frame, y)
    parts = model.predict_components(frame)
    assert list(parts) == ["price", "trend", "season", "store"]
    for name, part in parts.items():
        assert np.std(part - effects[name]) < 0.2, name
    awkward = frame[:3].assign(price=[np.nan, 9, 9], store=["north", "new", None])
    assert_allclose(sum(model.predict_components(awkward).values()), model.predict(awkward))


def test_components_follow_the_shape_of_y_and_repeated_names_are_numbered():
    model = FeatureGPRegressor(1.0 * RBF() + 1.0 * RBF(5.0)).fit(X, np.column_stack([Y, -Y]))
    parts = model.predict_components(QUERIES)
    assert list(parts) == ["RBF", "RBF 2"]
    assert_allclose(parts["RBF"] + parts["RBF 2"], model.predict(QUERIES), atol=1e-6)


def test_a_kernel_of_one_term_is_its_own_component():
    model = FeatureGPRegressor(likelihood="gaussian").fit(X, Y)
    means, stds = model.predict_components(QUERIES, return_std=True)
    assert_allclose([*means.values(), *stds.values()], model.predict(QUERIES, True, include_noise=False))


@pytest.mark.parametrize("other", [1.0, OnColumns(1.0 * RBF(), "shop")], ids=["alone", "product"])
def test_a_linear_effect_far_from_its_origin_is_named(other):
    frame = pd.DataFrame({"shop": ["a", "b"] * 30, "code": 1e6 + X[:, 0], "year": 2000 + X[:, 2]})
    with pytest.warns(UserWarning, match="column 'year' lies .* Centre it"):
        FeatureGPRegressor(other * OnColumns(DotProduct(), "year")).fit(frame, Y)


def test_a_wrong_number_of_length_scales_lists_the_levels():
    frame = pd.DataFrame({"shop": ["a", "b"] * 30, "price": X[:, 0]})
    with pytest.raises(ValueError, match="'shop=a', 'shop=b', 'price'"):
        FeatureGPRegressor(RBF([1.0, 1.0])).fit(frame, Y)
