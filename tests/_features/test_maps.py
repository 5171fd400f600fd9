import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.gaussian_process.kernels import RBF
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks as checks

from skbayes import BayesianLinearRegressor
from skbayes.features import FourierFeatures, GaussianFeatures, ReLUFeatures

MAPS = [ReLUFeatures(), GaussianFeatures(random_state=0), FourierFeatures(random_state=0)]


@checks.parametrize_with_checks(MAPS)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("transformer", MAPS)
def test_names_and_data_frames(transformer):
    checks.check_transformer_get_feature_names_out("map", transformer)
    checks.check_transformer_get_feature_names_out_pandas("map", transformer)
    checks.check_get_feature_names_out_error("map", transformer)
    checks.check_dataframe_column_names_consistency("map", transformer)
    frame = pd.DataFrame({"a": [1, 2, 4], "b": [0.0, 1, 0]}, index=[7, 8, 9])
    out = type(transformer)().set_output(transform="pandas").fit_transform(frame)
    assert list(out.index) == [7, 8, 9]
    assert out.columns.is_unique


@pytest.mark.parametrize("hinges", [ReLUFeatures(400), ReLUFeatures(knots=np.linspace(3, 13, 2000))])
def test_hinges_approach_the_integrated_wiener_kernel(hinges):
    u = np.linspace(0, 1, 30) ** 3
    features = hinges.fit_transform(3 + 10 * u[:, None])
    low = np.minimum(u, u[:, None])
    kernel = low**3 / 3 + abs(u - u[:, None]) * low**2 / 2
    assert_allclose(features @ features.T, kernel + np.outer(u, u), atol=3e-4)
    features = hinges.set_params(include_linear=False).fit_transform(3 + 10 * u[:, None])
    assert_allclose(features @ features.T, kernel, atol=3e-4)


def test_bumps_approach_the_rbf_kernel():
    x = np.linspace(0, 5, 20)[:, None]
    features = GaussianFeatures(200, width=0.4).fit_transform(x)
    assert_allclose(features @ features.T, RBF(0.4 * np.sqrt(2))(x), atol=0.02)
    grid = np.mgrid[-5:5:40j, -10:10:40j].reshape(2, -1).T
    X = np.random.default_rng(0).uniform(-1, 1, (20, 2))
    features = GaussianFeatures(centers=grid, width=[0.5, 1]).fit_transform(X)
    assert_allclose(features @ features.T, RBF(np.sqrt(2) * np.array([0.5, 1]))(X), atol=1e-6)


def test_waves_approach_the_rbf_kernel():
    X = np.random.default_rng(0).normal(size=(20, 3))
    features = FourierFeatures(20_001, length_scale=[1, 2, 3], random_state=0).fit_transform(X)
    assert_allclose(features @ features.T, RBF([1, 2, 3])(X), atol=0.02)


@pytest.mark.parametrize("transformer", MAPS)
@pytest.mark.parametrize("n_columns", [1, 3])
def test_units_do_not_matter(transformer, n_columns):
    X = np.random.default_rng(0).normal(size=(200, n_columns))
    moved = (X + [1e6, 0, -5][:n_columns]) * [1e-9, 1e9, 3][:n_columns]
    assert_allclose(transformer.fit_transform(moved), transformer.fit_transform(X), atol=1e-7)


@pytest.mark.parametrize("transformer", MAPS)
@pytest.mark.parametrize("n_columns", [1, 2])
def test_defaults_fit_a_curve(transformer, n_columns):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 8, (600, n_columns))
    y = np.sin(X).sum(axis=1)
    model = make_pipeline(transformer, BayesianLinearRegressor(standardize=False))
    assert model.fit(X[:300], y[:300] + 0.1 * rng.normal(size=300)).score(X[300:], y[300:]) > 0.98


@pytest.mark.parametrize("transformer", MAPS)
@pytest.mark.parametrize("X", [[[0.1]] * 3, [[1, 2]], [[0.1, 0], [0.1, 1]] * 40])
def test_constant_columns_and_repeated_rows(transformer, X):
    assert np.isfinite(transformer.fit_transform(X)).all()


@pytest.mark.parametrize(
    ("transformer", "name"),
    [
        (ReLUFeatures(0), "n_knots"),
        (ReLUFeatures(knots=5), "use n_knots"),
        (ReLUFeatures(knots=np.ones((2, 3))), "knots has 3 columns"),
        (GaussianFeatures(width=[1, 2, 3]), "width"),
        (GaussianFeatures(centers=[0, np.nan]), "centers"),
        (GaussianFeatures(centers=[0, 1]), "centers has 1 columns"),
        (FourierFeatures(length_scale=-1), "length_scale"),
    ],
)
def test_bad_parameters_are_named(transformer, name):
    with pytest.raises(ValueError, match=name):
        transformer.fit(np.eye(2))


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_times_among_the_parameters_are_read_as_those_in_x(zone):
    frame = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=20, tz=zone)})
    seconds = [frame["day"][row].timestamp() for row in (3, 9)]
    for days in frame.iloc[[3, 9]], frame["day"][[3, 9]], frame["day"][[3, 9]].tolist():
        assert_allclose(ReLUFeatures(knots=days).fit(frame).knots_[:, 0], seconds, rtol=1e-15)
    for week in np.timedelta64(7, "D"), pd.Timedelta(days=7), [pd.Timedelta(days=7)]:
        assert GaussianFeatures(width=week).fit(frame).width_.tolist() == [7 * 86_400]


def test_named_parameters_are_matched_to_the_columns():
    frame = pd.DataFrame({"a": [0.0, 1], "b": [10.0, 30]})
    bumps = GaussianFeatures(centers=frame[["b", "a"]], width=pd.Series({"b": 5, "a": 1})).fit(frame)
    assert_allclose(bumps.centers_, frame)
    assert_allclose(bumps.width_, [1, 5])
    with pytest.raises(ValueError, match="length_scale names the columns"):
        FourierFeatures(length_scale={"a": 1, "c": 2}).fit(frame)
