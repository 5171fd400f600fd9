import itertools

import numpy as np
import pandas as pd
import pytest
from matplotlib.dates import date2num
from numpy.testing import assert_allclose

from skbayes import BayesianForecaster
from skbayes.plot import plot_components, plot_forecast

LONG_NAME = "the price in $ that the customer pays at the till, with $ of tax"
DAYS = pd.date_range("2024", periods=60)
RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {"day": np.tile(DAYS, 2), "shop": np.repeat(["a", "b$"], 60), LONG_NAME: RNG.normal(size=120)}
)
Y = np.repeat([50, 200], 60) + 5 * X[LONG_NAME].to_numpy() + RNG.normal(size=120)
Y[100] = 20_000


@pytest.fixture(scope="module")
def model():
    return BayesianForecaster(series="shop").fit(X, Y)


def test_the_plot_shows_one_items_history_forecast_and_outlier(model):
    future = model.future(7).assign(**{LONG_NAME: 0.0})
    ax = plot_forecast(model, future, np.arange(14), item="b$")
    lines = {line.get_label(): line for line in ax.lines}
    assert_allclose(lines["history"].get_ydata(), np.delete(Y[60:], 40))
    assert_allclose(lines["forecast"].get_ydata(), model.predict(future)[7:])
    assert_allclose(lines["observed"].get_ydata(), np.arange(7, 14))
    assert date2num(lines["set aside"].get_xdata()) == date2num(DAYS[40])
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert_allclose([band.min(), band.max()], np.quantile(model.predict_interval(future)[7:], [0, 1]))
    assert ax.get_ylim()[1] < 400
    assert ax.get_title() == r"b\$"
    with pytest.raises(ValueError, match="item='c'"):
        plot_forecast(model, item="c")


def test_components_are_those_of_one_item_and_their_labels_do_not_overlap(model):
    axes = plot_components(model, X, item="a")
    assert_allclose(axes[0].lines[0].get_ydata(), model.predict_components(X[:60])["trend"])
    axes[0].figure.draw_without_rendering()
    boxes = [ax.yaxis.label.get_window_extent() for ax in axes]
    assert all(lower.y1 < upper.y0 for upper, lower in itertools.pairwise(boxes))
    assert boxes[-1].y0 > 0
