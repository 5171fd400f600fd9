"""predict_gradient, against finite differences of predict and of its covariance."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.gaussian_process import kernels as sk
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from skbayes import FeatureGPRegressor
from skbayes.features import FourierFeatures
from skbayes.kernels import OnColumns, Seasonal, Trend


def surface(n_columns, n_rows=80, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 3, size=(n_rows, n_columns))
    return X, np.sin(2 * X[:, 0]) + X[:, -1] ** 2 / 4 + 0.05 * rng.normal(size=n_rows)


def by_differences(model, X, step=1e-3):
    """Return the mean and the standard deviation of the central difference in each column."""
    moments = np.empty((2, *X.shape))
    for column, shift in enumerate(np.diag(np.broadcast_to(step, X.shape[1]))):
        mean, cov = model.predict(np.vstack([X + shift, X - shift]), return_cov=True, include_noise=False)
        difference = np.hstack([np.eye(len(X)), -np.eye(len(X))]) / (2 * shift.sum())
        moments[:, :, column] = difference @ mean, np.sqrt((difference @ cov @ difference.T).diagonal())
    return moments


@pytest.mark.parametrize("solver", ["cholesky", "cg", "inducing", "fourier", "kalman", "neighbors"])
def test_every_solver_gives_the_slopes_of_the_exact_posterior(solver):
    X, y = surface(1 if solver == "kalman" else 2)
    settings = {"noise_variance": 0.01, "mean": 0.5, "optimizer": None, "random_state": 0}
    exact = FeatureGPRegressor(sk.Matern(1.5, nu=2.5), **settings).fit(X, y)
    model = FeatureGPRegressor(sk.Matern(1.5, nu=2.5), solver=solver, **settings).fit(X, y)
    slopes, stds = model.predict_gradient(X[:5] + 0.1, return_std=True)
    expected = by_differences(model if solver == "fourier" else exact, X[:5] + 0.1)
    assert_allclose(slopes, expected[0], atol=2e-3 if solver == "cg" else 1e-4)
    assert_allclose(stds, expected[1], rtol=0.02)
    assert_allclose(model.predict_gradient(X[:5] + 0.1), slopes)


def test_slopes_are_in_the_users_units_for_each_output():
    X, y = surface(2)
    units = np.array([1e-6, 1e5])
    model = FeatureGPRegressor().fit(X * units + [0, 1e9], np.column_stack([y, -1000 * y]))
    rows = np.array([[1.0, 1.0], [1.5, 2.0]])
    slopes, stds = model.predict_gradient(rows * units + [0, 1e9], return_std=True)
    truth = np.column_stack([2 * np.cos(2 * rows[:, 0]), rows[:, 1] / 2]) / units
    assert slopes.shape == stds.shape == (2, 2, 2)
    assert (abs(slopes[:, 0] - truth) < 4 * stds[:, 0]).all()
    assert (stds[:, 0] * units < 0.2).all()
    assert_allclose(slopes[:, 1], -1000 * slopes[:, 0], rtol=0.02)


@pytest.mark.parametrize("likelihood", ["lognormal", "poisson", "auto"])
def test_slopes_pass_through_the_likelihood(likelihood):
    X, y = surface(2, n_rows=150)
    rng = np.random.default_rng(1)
    y = (
        rng.poisson(np.exp(1 + y))
        if likelihood == "poisson"
        else np.exp(1.5 * y + 0.2 * rng.normal(size=150))
    )
    model = FeatureGPRegressor(likelihood=likelihood).fit(X, y)
    assert not model._outputs[0].is_gaussian
    slopes, stds = model.predict_gradient(X[:5] + 0.05, return_std=True)
    expected = by_differences(model, X[:5] + 0.05)
    assert_allclose(slopes, expected[0], rtol=2e-3, atol=1e-3)
    assert_allclose(stds, expected[1], rtol=0.5 if model._outputs[0].rival else 0.1)


@pytest.mark.parametrize("kernel", [None, sk.RBF(3.0)])
def test_slopes_pass_through_features(kernel):
    X, y = surface(2)
    X = pd.DataFrame(1e6 + X * [1, 1000], columns=["a", "b"])
    model = FeatureGPRegressor(kernel, features=FourierFeatures(20), random_state=0).fit(X, y)
    slopes, stds = model.predict_gradient(X[:3], return_std=True)
    with pytest.warns(UserWarning, match="feature names"):
        expected = by_differences(model, X[:3].to_numpy(), step=np.array([1e-2, 10]))
    assert_allclose(slopes * [1, 1000], expected[0] * [1, 1000], atol=2e-3)
    assert_allclose(stds, expected[1], rtol=0.02)


@pytest.mark.parametrize("kernel", [None, 1.0 * sk.RBF([1.0, 1.0, 1.0, 1e5, 1.0])])
def test_dates_count_in_seconds_and_categories_and_gaps_have_no_slope(kernel):
    X, y = surface(2)
    when = pd.Timestamp("2024-01-01") + pd.to_timedelta(X[:, 1], "D")
    frame = pd.DataFrame({"x": X[:, 0], "shop": ["a", "b"] * 40, "when": when})
    frame.loc[0, "x"] = np.nan
    model = FeatureGPRegressor(kernel, likelihood="gaussian").fit(frame, y)
    rows, minute = frame[:4], pd.Timedelta(minutes=1)
    slopes = model.predict_gradient(rows)
    assert np.isnan(slopes).tolist() == [[True, True, False]] + 3 * [[False, True, False]]
    later, earlier = (model.predict(rows.assign(when=rows.when + shift)) for shift in (minute, -minute))
    assert_allclose(slopes[:, 2], (later - earlier) / 120, rtol=1e-3)
    with pytest.raises(ValueError, match="needs a value in column 'when'"):
        model.predict_gradient(rows.assign(when=rows.when.mask(rows.index == 1)))


@pytest.mark.parametrize("solver", ["cholesky", "kalman", "neighbors"])
def test_a_rough_kernel_is_refused_with_the_name_of_a_smooth_one(solver):
    X, y = surface(1)
    model = FeatureGPRegressor(sk.Matern(nu=0.5), optimizer=None, solver=solver).fit(X, y)
    with pytest.raises(ValueError, match=r"Matern\(nu=2.5\)"):
        model.predict_gradient(X[:2])


def test_features_that_need_a_frame_are_refused():
    X, y = surface(2)
    frame, features = pd.DataFrame(X, columns=["a", "b"]), make_column_transformer((StandardScaler(), ["a"]))
    with pytest.raises(ValueError, match="features that take an array"):
        FeatureGPRegressor(features=features).fit(frame, y).predict_gradient(frame[:2])


@pytest.mark.parametrize("is_smooth", [False, True])
def test_a_trends_slope_has_a_finite_std_only_without_its_rough_parts_and_hides_no_other(is_smooth):
    X, y = surface(2, 40)
    trend = Trend(level_drift=0, deviation=0) if is_smooth else Trend()
    model = FeatureGPRegressor(OnColumns(trend, 0) + OnColumns(1.0 * sk.RBF(), 1), likelihood="gaussian")
    queries = np.array([[0.7, 1.0], [2.1, 2.0]])
    expected = by_differences(model.fit(X, y), queries)
    if not is_smooth:
        expected[1, :, 0] = np.inf
    assert_allclose(model.predict_gradient(queries, return_std=True), expected, rtol=0.01)


def monthly_sales():
    dates, t = pd.date_range("2015", periods=48, freq="MS").to_frame(), np.arange(48)
    return dates, 100 + 2 * t + 10 * np.sin(2 * np.pi * t / 12) + np.random.default_rng(0).normal(0, 0.3, 48)


def test_a_forecast_has_a_slope_and_names_the_settings_that_give_it_a_std():
    dates, y = monthly_sales()
    model = FeatureGPRegressor(Trend() + Seasonal()).fit(dates[:40], y[:40])
    t = np.arange(36, 48)
    per_month = model.predict_gradient(dates[36:])[:, 0] * 30.44 * 86_400
    assert_allclose(per_month, 2 + 10 * np.pi / 6 * np.cos(np.pi * t / 6), atol=0.7)
    with pytest.raises(ValueError, match=r"Trend\(level_drift=0, deviation=0\) and Seasonal\(memory=1e9\)"):
        model.predict_gradient(dates, return_std=True)


@pytest.mark.parametrize("solver", ["cholesky", "kalman"])
def test_the_smooth_forms_of_a_trend_and_a_season_have_slopes_with_stds(solver):
    X, y = np.arange(48.0)[:, None], monthly_sales()[1]
    kernel = Trend(level_drift=0, deviation=0) + Seasonal(12, memory=1e9)
    model = FeatureGPRegressor(kernel, likelihood="gaussian", solver=solver).fit(X, y)
    queries = np.array([[7.0], [20.4], [60.0]])
    expected = by_differences(model, queries, step=0.02)
    assert_allclose(model.predict_gradient(queries, return_std=True), expected, rtol=0.01)


def test_images_must_be_flat():
    X, y = surface(4, n_rows=20)
    flatten = FunctionTransformer(lambda images: images.reshape(len(images), -1))
    model = FeatureGPRegressor(features=flatten).fit(X.reshape(-1, 2, 2), y)
    with pytest.raises(ValueError, match="one column for each pixel"):
        model.predict_gradient(X.reshape(-1, 2, 2))
