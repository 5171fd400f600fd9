import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skbayes import FeatureGPClassifier
from skbayes.plot import plot_calibration, plot_relevance


def test_the_reliability_diagram_sets_shares_against_probabilities():
    X = np.repeat([[0], [1]], 200, axis=0)
    y = np.repeat(["no", "yes", "no", "yes"], [170, 30, 50, 150])
    model = make_pipeline(StandardScaler(), FeatureGPClassifier()).fit(X, y)
    curve = plot_calibration(model, X, y[::-1]).lines[-1]
    assert curve.get_label() == "yes"
    assert_allclose(curve.get_xydata(), [[0.15, 0.75], [0.75, 0.15]], atol=0.02)
    with pytest.raises(ValueError, match="the classes are"):
        plot_calibration(model, X, y == "yes")


def test_many_classes_get_a_curve_each_and_one_relevance():
    X, y = np.arange(30).reshape(15, 2), np.repeat([3, 5, 9], 5)
    model = FeatureGPClassifier().fit(X, y)
    assert [line.get_label() for line in plot_calibration(model, X, y).lines[1:]] == ["3", "5", "9"]
    assert_allclose(
        sorted(bar.get_width() for bar in plot_relevance(model).patches), sorted(model.relevance_)
    )
