"""Effects and maps in the user's columns."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from skbayes import BayesianLinearClassifier, BayesianLinearRegressor, FeatureGPClassifier
from skbayes.plot import plot_coefficients, plot_posterior, plot_prior

EFFECTS = {"$a$": 0, "b": 5, None: 2}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    size, days, hours = rng.uniform(0, 10, (3, 90)).round()
    kinds = rng.choice(list(EFFECTS), 90)
    X = pd.DataFrame({"size": size, "kind": kinds, "lift": rng.random(90) < 0.5})
    X["day"], X["wait"] = pd.Timestamp("2024-03-01") + pd.to_timedelta(days, "D"), pd.to_timedelta(hours, "h")
    y = size + np.array([EFFECTS[kind] for kind in kinds]) + 3 * X["lift"] + 2 * days - hours
    X.loc[:5, "size"], y[:6] = np.nan, y[:6] - size[:6] + 20
    return X, (y + 0.01 * rng.normal(size=90)).rename("price")


CONTAINERS = {
    "pandas": lambda X: X.set_axis(X.index[::-1]),
    "nullable": lambda X: X.convert_dtypes().astype({"kind": "category"}).assign(day=X["day"].dt.date),
    "polars": lambda X: pl.DataFrame(X.astype(object).where(X.notna(), None).to_dict("list")),
    "arrow": lambda X: pytest.importorskip("pyarrow").Table.from_pandas(X),
    "lists": lambda X: X.to_numpy().tolist(),
    "dicts": lambda X: X.to_dict("records"),
    "text": lambda X: X.assign(
        size=X["size"].map("{} m".format).replace("nan m", "?"),
        day=X["day"].dt.strftime("%d %b %Y"),
        wait=X["wait"].astype(str),
    ),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_kind_of_column_shows_its_effect(table, container, drawn):
    X, y = CONTAINERS[container](table[0]), table[1]
    model = BayesianLinearRegressor().fit(X, y)
    size, kind, lift, day, wait = (plot_posterior(model, X, y, column=j, n_draws=0) for j in range(5))
    for ax, rise in (size, 10), (lift, 3), (day, 20), (wait, -10):
        assert_allclose(np.diff(drawn(ax, "mean").get_ydata()[[0, -1]]), rise, atol=0.05)
    assert_allclose(np.diff(drawn(kind, "mean").get_ydata()), [5, -3], atol=0.05)
    assert [text.get_text() for text in kind.get_xticklabels()] == [r"\$a\$", "b", "missing"]
    assert [text.get_text() for text in lift.get_xticklabels()] == ["False", "True"]
    assert drawn(day, "mean").get_xdata()[-1] == np.datetime64("2024-03-11")
    assert wait.get_xlabel().endswith("(hours)") and drawn(wait, "mean").get_xdata()[-1] == 10
    # The rows with a gap stand at the right, around the prediction for a gap.
    x, adjusted = drawn(size, "data, adjusted").get_offsets().T
    assert_allclose(adjusted[x > 10] - drawn(size, "mean").get_ydata()[0], [20] * 6, atol=0.1)
    assert [text.get_text() for text in size.texts] == ["missing"]


def test_maps_hold_the_mean_and_the_std(table, printed):
    X, y = table[0][["size", "day"]], table[1]
    model = BayesianLinearRegressor().fit(X, y)
    axes = plot_posterior(model, X, y, limits=[(2, 8), None])
    corners = pd.DataFrame(
        {"size": [2, 8, 2, 8], "day": pd.to_datetime(["2024-03-01", "2024-03-11"]).repeat(2)}
    )
    for ax, expected in zip(axes, model.predict(corners, return_std=True, include_noise=False), strict=True):
        assert_allclose(ax.collections[0].get_array()[::59, ::59].ravel(), expected)
        assert_allclose(ax.get_xlim(), (2, 8), atol=0.1)
    assert {"mean of price", "std of the function", "2024-Mar", "size"} <= set(printed(axes[0]))


@pytest.mark.parametrize("edges", [[15], [10, 20]])
def test_a_classifier_shows_its_probabilities(table, edges, drawn):
    X, y = table[0][["kind", "day"]], np.array(["low", "mid", "top"])[np.digitize(table[1], edges)]
    model = FeatureGPClassifier(optimizer=None).fit(X, y)
    ax = plot_posterior(model, X, y, column="day")
    days, chances = drawn(ax, "mean" if len(edges) == 1 else "mid").get_data()
    rows = pd.DataFrame({"kind": X["kind"].mode(dropna=False)[0], "day": days})
    assert_allclose(chances, model.predict_proba(rows)[:, 1])
    maps = plot_posterior(model, X, column=("day", "kind"), output=len(edges) - 1)
    rows = pd.DataFrame({"kind": list(EFFECTS), "day": days[-1]})
    assert_allclose(maps[0].collections[0].get_array()[:, -1], model.predict_proba(rows)[:, 1])
    assert_allclose(
        maps[1].collections[0].get_array()[:, -1], np.diff(model.predict_proba_interval(rows))[:, 1, 0]
    )
    shares = drawn(plot_posterior(model, X, y, column="kind"), "data, adjusted").get_offsets()
    assert shares[:, 0].round().tolist() == [0, 1, 2]


def test_many_levels_a_wild_target_and_a_vector_of_dates(drawn):
    X, y = pd.DataFrame({"shop": pd.Categorical(np.r_[np.arange(90) % 30, 10:30])}), np.cos(np.arange(110))
    model = BayesianLinearRegressor().fit(X, y)
    ax = plot_posterior(model, X, np.r_[y[:-1], 1e6])
    assert ax.get_xlabel() == "shop (commonest 20 of 30)" and ax.get_xticklabels()[0].get_text() == "10"
    assert ax.get_ylim()[1] < 10 and len(drawn(ax, "off the scale").get_offsets()) == 1
    assert len(plot_prior(model, X).lines[0].get_xdata()) == 20
    days = pd.Series(pd.date_range("2024-01-01", periods=110), name="day")
    ax = plot_posterior(model.fit(days, y), days, y, limits=("2024-02-01", "2025-01-01"))
    assert ax.get_xlabel() == "day" and drawn(ax, "mean").get_xdata()[-1] == np.datetime64("2025-01-01")


def test_gaps_are_left_out_if_a_pipeline_refuses_them():
    X, y = np.arange(9.0)[:, None], np.cos(np.arange(9))
    model = make_pipeline(PolynomialFeatures(), BayesianLinearRegressor()).fit(X, y)
    assert not plot_posterior(model, np.where(X > 0, X, np.nan), y).texts


def test_a_level_that_arrives_late_is_named_against_its_reference(printed):
    noise = np.random.default_rng(0).normal(size=6000)
    model = BayesianLinearRegressor().partial_fit({"arm": ["b", "b"] * 3000, "x": noise[::-1]}, noise)
    model.partial_fit({"arm": ["a"] * 50, "x": noise[-50:]}, 3 + noise[:50])
    ax = plot_coefficients(model)
    assert "arm=b vs a" in printed(ax)
    assert abs(ax.collections[-1].get_offsets()[0, 0] + 3) < 0.5


def test_coefficients_are_named_by_column_and_level(table, printed):
    model = BayesianLinearRegressor().fit(*table)
    assert {"kind=b vs $a$", "kind is missing", "size is missing", "day"} <= set(
        printed(plot_coefficients(model))
    )
    effects = plot_coefficients(model, standardize=True).collections[-1].get_offsets()[:, 0]
    assert np.isin(model.contrasts("kind")["mean"], effects).all()


def test_a_large_category_leaves_room_for_the_other_columns_and_shows_its_spread():
    rng = np.random.default_rng(0)
    codes, X = rng.integers(60, size=3000), pd.DataFrame(rng.normal(size=(3000, 4)), columns=list("abcd"))
    y = 3 * rng.normal(size=60)[codes] + rng.normal(size=3000)
    model = BayesianLinearRegressor().fit(X.assign(shop=pd.Categorical(codes)), y)
    ax = plot_coefficients(model, max_shown=7)
    names = [text.get_text() for text in ax.get_yticklabels()]
    assert names[0] == "shop, spread" and set(names[3:]) == set("abcd")
    assert_allclose(ax.collections[-2].get_offsets()[0, 0], model.summary()["spread"])
    assert len(plot_coefficients(model).get_yticklabels()) == 15


@pytest.mark.parametrize("n_classes", [2, 3])
def test_odds_are_drawn_as_ratios(n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 1))
    model = BayesianLinearClassifier().fit(
        X, np.digitize(X[:, 0] + rng.logistic(size=300), [0, 1][: n_classes - 1])
    )
    ax, row = plot_coefficients(model, output=n_classes - 2), model.summary().to_frame().iloc[-1]
    assert ax.get_xscale() == "log" and ax.get_xlabel().startswith("odds ratio")
    assert_allclose(ax.collections[0].get_segments()[0][:, 0], [row["ratio lower"], row["ratio upper"]])


def test_bad_maps_are_refused_before_a_figure_opens(table):
    model = BayesianLinearRegressor().fit(*table)
    for message, options in {
        "two different": {"column": ("size", 0)},
        "one column": {"column": [0, 1, 2]},
        "Maps need limits": {"column": (0, 3), "limits": (0, 1)},
        "takes no limits": {"column": "kind", "limits": (0, 1)},
        "two Axes": {"column": (0, 1), "ax": object()},
    }.items():
        with pytest.raises(ValueError, match=message):
            plot_posterior(model, table[0], **options)
    assert not plt.get_fignums()
