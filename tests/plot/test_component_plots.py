import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose
from scipy.stats import norm
from sklearn.gaussian_process.kernels import RBF

from skbayes import BayesianLinearRegressor, FeatureGPRegressor
from skbayes.kernels import OnColumns, Seasonal, Trend
from skbayes.plot import plot_components


@pytest.fixture(scope="module")
def fitted():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"date": pd.date_range("2024", periods=60), "$price": rng.uniform(1, 2, 60)})
    X["store"] = rng.choice(["a", "b"], 60)
    y = (
        np.arange(60) / 9
        + (X.date.dt.day_of_week == 0)
        - X["$price"]
        + (X.store == "b")
        + rng.normal(0, 0.1, 60)
    )
    kernel = OnColumns(Trend() + Seasonal("week"), "date") + OnColumns(RBF(), 1) + OnColumns(RBF(), "store")
    yield FeatureGPRegressor(kernel, likelihood="gaussian").fit(X, y), X
    plt.close("all")


def test_each_component_is_drawn_along_its_own_column(fitted):
    model, X = fitted
    means, stds = model.predict_components(X, return_std=True)
    trend, season, price, store = plot_components(model, X[::-1], coverage=0.8)
    assert [ax.get_ylabel() for ax in (trend, season, price, store)] == [
        "trend",
        "season",
        r"\$price",
        "store",
    ]
    assert (trend.lines[0].get_xdata() == X.date.to_numpy()).all()
    assert_allclose(season.lines[0].get_ydata(), means["season"])
    assert_allclose(price.lines[0].get_ydata(), means["$price"][X["$price"].argsort()])
    top = trend.collections[0].get_paths()[0].vertices[:, 1].max()
    assert_allclose(top, (means["trend"] + norm.ppf(0.9) * stds["trend"]).max())
    assert [text.get_text() for text in store.get_xticklabels()] == ["a", "b"]
    assert_allclose(np.ptp(store.lines[0].get_ydata()), np.ptp(means["store"]))


def test_a_season_of_many_cycles_is_shown_for_the_last_few(fitted):
    model, X = fitted
    year = X.sample(365, replace=True, random_state=0).assign(date=pd.date_range("2024", periods=365))
    trend, season, *_ = plot_components(model, year)
    assert (len(trend.lines[0].get_xdata()), len(season.lines[0].get_xdata())) == (365, 29)


def test_other_models_and_too_few_axes_are_refused(fitted):
    with pytest.raises(ValueError, match="one Axes for each"):
        plot_components(*fitted, ax=plt.subplots(2)[1])
    with pytest.raises(TypeError, match="predict_components"):
        plot_components(BayesianLinearRegressor(), fitted[1])
