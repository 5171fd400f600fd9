import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from skbayes import FeatureGPRegressor
from skbayes.features import NeuralFeatures


def quick(**changes):
    return NeuralFeatures(
        **{"hidden_layer_sizes": (16, 8), "n_iter_no_change": 3, "random_state": 0} | changes
    )


def interactions(n, noise, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (n, 4))
    truth = np.sin(X[:, 0] * X[:, 1]) + 0.5 * X[:, 2] * X[:, 3] + np.cos(2 * X[:, 2])
    return X, truth + noise * rng.normal(size=n), truth


def test_scikit_learn_contract():
    check_estimator(quick(n_iter_no_change=1), on_skip=None)


@pytest.mark.slow
def test_a_precise_output_is_not_drowned_by_noisy_ones_in_larger_units():
    X, y, truth = interactions(2000, 0.05)
    Y = np.column_stack([1e-6 * y, 1e6 * np.random.default_rng(1).normal(size=(2000, 3))])
    features = NeuralFeatures(random_state=0).fit(X[:1000], Y[:1000]).transform(X)
    last_layer = LinearRegression().fit(features[:1000], y[:1000])
    assert r2_score(truth[1000:], last_layer.predict(features[1000:])) > 0.95


def test_units_row_order_and_constant_columns_do_not_matter():
    X, y, _ = interactions(200, 0.1)
    X[:, 3] = 0.1
    expected = quick().fit(X, y).transform(X)
    moved, order = X * [1e6, 1e-6, 1, 1] + [1.7e9, 0, 0, 5], np.random.default_rng(0).permutation(200)
    features = quick().fit(moved[order], 1e-9 * y[order])
    moved[:, 3] = 1e9
    assert_allclose(features.transform(moved), expected, atol=1e-3)


def test_dates_mean_the_same_in_every_resolution():
    seconds, y = 1_700_000_000 + 3600 * np.arange(30)[:, None], np.sin(np.arange(30))
    dates = seconds.astype("datetime64[s]")
    found = quick().fit(dates.astype("datetime64[ns]"), y).transform(dates)
    assert_allclose(found, quick().fit(seconds, y).transform(seconds))


def test_copies_of_a_row_stay_on_one_side_and_dropped_rows_on_neither():
    X, y, _ = interactions(100, 0.1)
    weights = np.tile(np.arange(100) >= 20, 2)
    held = quick().fit(np.tile(X, (2, 1)), np.tile(y, 2), sample_weight=weights).validation_rows_
    assert len(held) == 24
    assert held.min() >= 20
    assert_array_equal(held[:12] + 100, held[12:])


def test_back_propagation_never_sees_the_held_out_targets():
    X, y, _ = interactions(100, 0.1)
    with pytest.warns(ConvergenceWarning, match="raise max_iter"):
        first = quick(max_iter=1).fit(X, y)
    y[first.validation_rows_] = y[first.validation_rows_[::-1]]
    with pytest.warns(ConvergenceWarning):
        second = quick(max_iter=1).fit(X, y)
    assert_allclose(first.transform(X), second.transform(X), atol=1e-6)
    assert first.validation_scores_ != second.validation_scores_


@pytest.mark.parametrize("y", [[3.0], [3.0, 3.0], [1.0, 2.0]])
def test_degenerate_data_give_finite_features(y):
    X = np.arange(len(y))[:, None]
    assert np.isfinite(quick().fit(X, y).transform([[0.5], [100]])).all()


def test_frames_and_the_progress_bar(capsys):
    X, y, _ = interactions(50, 0.1)
    frame = pd.DataFrame(X, columns=list("abcd"))
    out = quick(hidden_layer_sizes=2, verbose=True).set_output(transform="pandas").fit_transform(frame, y)
    assert list(out.columns) == ["neuralfeatures0", "neuralfeatures1"]
    assert "validation R²" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("hidden_layer_sizes", ()),
        ("hidden_layer_sizes", (8, 0)),
        ("hidden_layer_sizes", (8.5,)),
        ("hidden_layer_sizes", (10**5, 10**5)),
        ("learning_rate", 0),
        ("learning_rate", np.nan),
        ("learning_rate", 1e20),
        ("weight_decay", -1),
        ("validation_fraction", 1),
        ("batch_size", 0),
        ("input_shape", (3, 3)),
        ("input_shape", (-2, -2)),
        ("input_shape", (1, 2, 2, 1)),
        ("loss", "hinge"),
    ],
)
def test_bad_parameters_are_named(name, value):
    X, y, _ = interactions(20, 0.1)
    with pytest.raises(ValueError, match=name):
        quick(**{name: value}).fit(X, y)


@pytest.mark.slow
def test_under_a_bayesian_last_layer_it_is_accurate_and_calibrated():
    X, y, truth = interactions(6000, 0.3)
    model = FeatureGPRegressor(features=NeuralFeatures(), random_state=0).fit(X[:2000], y[:2000])
    X, y, truth = X[2000:], y[2000:], truth[2000:]
    lower, upper = model.predict_interval(X).T
    assert model.score(X, y) > r2_score(y, truth) - 0.05
    assert 0.91 < np.mean((lower < y) & (y < upper)) < 0.985


def test_intervals_hold_where_the_network_has_memorised_its_training_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2400, 15))
    Y = np.column_stack([np.sin(X[:, 0]) * X[:, 1], X[:, 2]]) + 0.2 * rng.normal(size=(2400, 2))
    model = FeatureGPRegressor(features=NeuralFeatures(), random_state=0).fit(X[:400], Y[:400])
    seen = np.setdiff1d(np.arange(400), model.features_.validation_rows_)
    errors, ends = (Y - model.predict(X)) ** 2, model.predict_interval(X[400:])
    assert errors[seen].mean() < errors[400:].mean() / 2
    assert np.mean((ends[..., 0] < Y[400:]) & (Y[400:] < ends[..., 1])) > 0.9


def test_durations_as_targets_are_refused():
    with pytest.raises(ValueError, match="y holds dates or durations"):
        NeuralFeatures().fit([[0], [1], [2]], np.array([1, 2, "NaT"], "timedelta64[s]"))


def spikes(n, seed):
    """Signals with a peak or a dip at a random place."""
    rng = np.random.default_rng(seed)
    X, is_peak = 0.2 * rng.normal(size=(n, 24)), rng.random(n) < 0.5
    X[np.arange(n), rng.integers(24, size=n)] += np.where(is_peak, 2, -2)
    return X - X.mean(axis=1, keepdims=True), np.where(is_peak, "peak", "dip")


def test_convolution_finds_a_shape_wherever_it_lies():
    (X, y), (X_new, y_new) = spikes(100, 0), spikes(200, 1)
    model = make_pipeline(quick(input_shape=(24,)), LogisticRegression()).fit(X, y)
    assert model.score(X_new, y_new) > 0.95
    assert make_pipeline(quick(), LogisticRegression()).fit(X, y).score(X_new, y_new) < 0.85


def test_images_may_be_stacked_or_flat_and_in_any_units():
    X, y = spikes(30, 0)
    images = X.reshape(30, 3, 4, 2)
    flat = quick(input_shape=(3, 4, 2), n_iter_no_change=1).fit(X, y).transform(X)
    rescaled = (images * [255, 0.01] + [9, -3]).tolist()
    assert_allclose(
        quick(input_shape=(3, 4, 2), n_iter_no_change=1).fit_transform(rescaled, y), flat, atol=1e-2
    )
    with pytest.raises(ValueError, match=r"has the shape \(3, 4, 2\), but input_shape is \(2, 3, 4\)"):
        quick(input_shape=(2, 3, 4)).fit(images, y)


def test_labels_mean_the_same_as_text_categories_or_declared_integers():
    X, y, _ = interactions(60, 0.1)
    codes = np.digitize(y, [-0.5, 0.5])
    expected = quick(loss="log_loss").fit_transform(X, codes)
    for labels in (np.array(["a", "b", "c"])[codes].tolist(), pd.Series(10 * codes, dtype="category")):
        assert_allclose(quick().fit_transform(X, labels), expected)
    assert_allclose(quick().fit_transform(X, codes), quick().fit_transform(X, codes.astype(float)))
    with pytest.warns(UserWarning, match="loss='log_loss' if they are classes"):
        quick(input_shape=(2, 2), n_iter_no_change=1).fit(X, codes)
