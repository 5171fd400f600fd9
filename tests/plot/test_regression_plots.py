import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.gaussian_process.kernels import RBF
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, PolynomialFeatures

from skbayes import BayesianLinearRegressor, FeatureGPRegressor
from skbayes.plot import plot_calibration, plot_coefficients, plot_posterior, plot_prior, plot_relevance

AWKWARD = r"$\bad$ per $_"


def plane(n=60, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 3)) * [1, 10, 1], columns=[AWKWARD, "big", "idle"])
    return X, (3 * X[AWKWARD] + 0.1 * X["big"] + 0.1 * rng.normal(size=n)).rename("_cost in $, not $")


def test_posterior_shows_the_models_mean_and_bands(drawn):
    X, y = [[0], [1], [2], [4], [5]], [0.1, 0.8, 0.9, -0.8, -1.0]
    model, given = FeatureGPRegressor().fit(X, y), plt.subplots()[1]
    ax = plot_posterior(model, X, y, limits=(-2, 4.5), coverage=0.8, ax=given)
    grid, mean = drawn(ax, "mean").get_data()
    assert ax is given
    assert (grid[0], grid[-1]) == (-2, 4.5)
    assert_allclose(mean, model.predict(grid[:, None]))
    for name, noisy in [("80% for the function", False), ("80% for a new observation", True)]:
        heights = drawn(ax, name).get_paths()[0].vertices[:, 1]
        assert_allclose(np.unique(heights), np.unique(model.predict_interval(grid[:, None], 0.8, noisy)))
    assert sorted(drawn(ax, "data").get_offsets()[:, 0]) == [0, 1, 2, 4]


@pytest.mark.parametrize("table", [pd.DataFrame, lambda X: pl.DataFrame(X.to_dict("list"))])
def test_other_columns_effects_are_taken_out_of_the_data(table, drawn, printed):
    X, y = plane()
    X["kind"] = np.resize(["a", "b"], len(X))
    X, y = table(X), y + 5 * (X["kind"] == "a").to_numpy()
    encode = make_column_transformer(
        (OneHotEncoder(drop="first"), [3]), (FunctionTransformer(np.asarray), [0, 1])
    )
    ax = plot_posterior(make_pipeline(encode, BayesianLinearRegressor()).fit(X, y), X, y, column=AWKWARD)
    x, adjusted = drawn(ax, "data, adjusted").get_offsets().T
    assert np.std(adjusted - 3 * x) < 0.15
    assert {AWKWARD, y.name} <= set(printed(ax))


def test_dates_and_several_outputs(drawn):
    X = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=30)})
    days = FunctionTransformer(lambda frame: (frame - X["day"][0]) / pd.Timedelta(days=1))
    Y = np.arange(30)[:, None] * [1, -2] + np.random.default_rng(0).normal(scale=0.01, size=(30, 2))
    ax = plot_posterior(make_pipeline(days, BayesianLinearRegressor()).fit(X, Y), X, Y, output=1)
    grid, mean = drawn(ax, "mean").get_data()
    assert grid[-1] == np.datetime64("2024-01-30")
    assert_allclose(mean[-1], -58, atol=0.05)
    assert ax.get_ylabel() == "y1"


@pytest.mark.parametrize("library", [pd, pl])
def test_dates_keep_their_time_zone(library, drawn, printed):
    hours = pd.date_range("2024-01-01 09:00", periods=6, freq="h", tz="Asia/Tokyo")
    X, y = library.DataFrame({"time": hours.to_pydatetime().tolist()}), np.arange(6)
    ax = plot_posterior(BayesianLinearRegressor("flat").fit(X, y), X, y)
    assert_allclose(drawn(ax, "mean").get_ydata()[[0, -1]], [0, 5], atol=1e-6)
    assert {"09:00", "14:00"} <= set(printed(ax))


def test_prior_draws_have_the_kernels_spread():
    ax = plot_prior(FeatureGPRegressor(9.0 * RBF(0.3)), [[0], [50]], n_draws=8)
    assert len(ax.lines) == 8
    assert 2.7 < np.std([line.get_ydata() for line in ax.lines]) < 3.3


def test_calibration_equals_the_coverage_of_the_intervals(drawn):
    model, (X, y) = BayesianLinearRegressor(prior="flat").fit(*plane(9)), plane(500, seed=1)
    levels, held = drawn(plot_calibration(model, X, y.to_numpy()), "y").get_data()
    for index in (20, 50, 95):
        lower, upper = model.predict_interval(X, levels[index]).T
        assert held[index] == np.mean((lower <= y) & (y <= upper))


def test_coefficients_are_sorted_named_and_scaled(printed):
    X, y = plane()
    search = GridSearchCV(BayesianLinearRegressor(), {"prior": ["ridge"]}).fit(X, y)
    ax = plot_coefficients(search, coverage=0.9)
    ends = [segment[:, 0] for segment in ax.collections[0].get_segments()]
    assert_allclose(ends, search.best_estimator_.coef_interval(0.9))
    ax = plot_coefficients(search, standardize=True, max_shown=2)
    assert_allclose(ax.collections[-1].get_offsets()[:, 0], [3, 0.1] * X.std(ddof=0)[:2], rtol=0.05)
    assert {AWKWARD, "big", "top 2 of 3"} <= set(printed(ax))


def test_many_long_names_from_a_pipeline_stay_short_and_distinct(printed):
    X, y = plane(200)
    X.columns = [f"{'a long name ' * 20}{j}" for j in range(3)]
    ax = plot_coefficients(make_pipeline(PolynomialFeatures(4), BayesianLinearRegressor()).fit(X, y))
    names = [text.get_text() for text in ax.get_yticklabels()]
    assert len(set(names)) == 30
    assert max(map(len, names)) <= 60  # over the usual 40, because these names differ in several places
    assert names[0].endswith("name 0") and names[1].endswith("name 1")
    assert "top 30 of 35" in printed(ax)


@pytest.mark.parametrize("features", [None, PolynomialFeatures(1, include_bias=False)])
def test_relevance_shows_the_shares_in_order(features, printed):
    model = FeatureGPRegressor(features=features).fit(*plane())
    ax = plot_relevance(model)
    assert_allclose([bar.get_width() for bar in ax.patches], model.relevance_)
    assert [text for text in printed(ax) if text in (AWKWARD, "big", "idle")] == [AWKWARD, "big", "idle"]


def test_bad_input_is_named_before_a_figure_opens():
    X, y = plane()
    model = BayesianLinearRegressor().fit(X, y)
    for error, message, call in [
        (ValueError, "column must be", lambda: plot_posterior(model, X)),
        (ValueError, "output", lambda: plot_posterior(model, X, column=0, output=1)),
        (ValueError, "limits", lambda: plot_posterior(model, X, column=0, limits=(1, 0))),
        (ValueError, "nothing but gaps", lambda: plot_posterior(model, X * np.nan, column=0)),
        (ValueError, "feature_names", lambda: plot_coefficients(model, feature_names=["a"])),
        (TypeError, "skbayes regressor", lambda: plot_calibration(Ridge().fit(X, y), X, y)),
        (TypeError, "relevance_", lambda: plot_relevance(model)),
        (NotFittedError, "not fitted", lambda: plot_relevance(FeatureGPRegressor())),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert not plt.get_fignums()


def test_without_matplotlib_the_error_says_what_to_install():
    code = "import sys; sys.modules['matplotlib'] = None; import skbayes.plot"
    assert (
        "pip install matplotlib"
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr.splitlines()[
            -1
        ]
    )
