import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skbayes import BayesianLinearClassifier, FeatureGPClassifier, FeatureGPRegressor
from skbayes.plot import plot_calibration, plot_explanation

RNG = np.random.default_rng(0)
X = pd.DataFrame({"size": RNG.normal(size=60), "$town$": RNG.choice(["$a$", "b"], 60)})
Y = 3 * X["size"] + (X["$town$"] == "b")


def test_the_bars_are_the_contributions_and_names_stay_text():
    model, row = FeatureGPRegressor().fit(X, Y), pd.DataFrame({"size": [2.0], "$town$": ["$a$"]})
    ax = plot_explanation(model, row)
    assert_allclose([bar.get_width() for bar in ax.patches], model.explain(row)[0])
    assert [text.get_text() for text in ax.get_yticklabels()] == ["size = 2", r"\$town\$ = \$a\$"]
    with pytest.raises(ValueError, match="one row"):
        plot_explanation(model, X[:2])


def test_a_classifier_shows_the_predicted_or_the_named_class():
    model, row = FeatureGPClassifier().fit(X, np.where(Y > 0, "high", "low")), {"size": 2.0, "$town$": "b"}
    assert plot_explanation(model, row).get_xlabel().endswith("high")
    assert plot_explanation(model, row, label="low").patches[0].get_width() < 0
    with pytest.raises(ValueError, match="label must be"):
        plot_explanation(model, row, label="middle")


def test_the_low_range_of_a_rare_class_is_resolved():
    x = RNG.normal(size=(6000, 1))
    y = RNG.random(6000) < np.exp(x[:, 0] - 5)
    ax = plot_calibration(BayesianLinearClassifier().fit(x, y), x, y)
    assert np.count_nonzero(ax.lines[1].get_xdata() < 0.05) >= 5 and ax.get_xlim()[1] < 1
