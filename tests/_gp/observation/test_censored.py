"""Durations that are only known to exceed their recorded value."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from sklearn.gaussian_process.kernels import ConstantKernel
from sklearn.model_selection import cross_val_predict

from skbayes import FeatureGPRegressor


def durations(n_rows, seed=0, fixed_end=False):
    """Return X, the recorded durations, which of them are censored (about 40%), and the true ones."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 2))
    true = np.exp(3 + 0.7 * X[:, 0] + 0.6 * rng.normal(size=n_rows))
    ends = np.full(n_rows, np.exp(3.23)) if fixed_end else np.exp(3.33 + 0.9 * rng.normal(size=n_rows))
    return X, np.minimum(true, ends), true > ends, true


@pytest.mark.parametrize("fixed_end", [False, True])
@pytest.mark.parametrize("likelihood", ["auto", "lognormal"])
def test_intervals_cover_the_true_durations(likelihood, fixed_end):
    (X, y, censored, _), (new, _, _, true) = durations(300, fixed_end=fixed_end), durations(2000, seed=1)
    model = FeatureGPRegressor(likelihood=likelihood).fit(X, y, censored=censored)
    lower, upper = model.predict_interval(new).T
    assert 0.92 < np.mean((lower < true) & (true < upper)) < 0.98
    assert model.predict(new).mean() == pytest.approx(true.mean(), rel=0.2)
    assert "censored" in model.likelihood_
    assert len(model.summary()["row"]) == 0


def test_whole_days_exceed_the_day_of_censoring():
    X, _, _, true = durations(300)
    days = np.ceil(true / 7)
    model = FeatureGPRegressor().fit(X, np.minimum(days, 3), censored=days > 3)
    assert np.mean(model.sample_y(X, 20, 0, include_noise=True) > 3) == pytest.approx(
        np.mean(days > 3), abs=0.05
    )


def test_the_neighbours_honour_censoring():
    X, y, censored, true = durations(200, fixed_end=True)
    model = FeatureGPRegressor(solver="neighbors", solver_size=60, random_state=0).fit(
        X, y, censored=censored
    )
    assert np.mean(true < model.predict_interval(X)[:, 1]) > 0.91


def test_a_constant_kernel_gives_the_maximum_likelihood_of_tobit():
    _, y, censored, _ = durations(400)
    y = np.log(y)

    def loss(p):
        law = stats.norm(p[0], np.exp(p[1]))
        return -np.where(censored, law.logsf(y), law.logpdf(y)).sum()

    best = optimize.minimize(loss, [3, 0]).x
    model = FeatureGPRegressor(ConstantKernel()).fit(np.zeros((400, 1)), y, censored=censored)
    assert_allclose(np.ravel(model.predict([[0]], True)), [best[0], np.exp(best[1])], rtol=0.03)


def test_flags_count_in_any_form_and_none_set_changes_nothing():
    X, y, censored, _ = durations(40)
    model = FeatureGPRegressor(likelihood="lognormal")
    expected = model.fit(X, y, censored=censored).predict(X)
    for flags in (
        censored.tolist(),
        1.0 * censored,
        pd.Series(censored, dtype="boolean"),
        censored.astype(str),
    ):
        assert_allclose(model.fit(X, y, censored=flags).predict(X), expected)
    assert_allclose(model.fit(X, y, censored=0 * censored).predict(X), model.fit(X, y).predict(X))
    both = model.fit(X, np.column_stack([y, y]), censored=np.column_stack([censored, 0 * censored])).predict(
        X
    )
    assert_allclose(both, np.column_stack([expected, model.fit(X, y).predict(X)]))
    folds = cross_val_predict(model, X, y, cv=2, params={"censored": censored})
    assert_allclose(folds[20:], model.fit(X[:20], y[:20], censored=censored[:20]).predict(X[20:]))


def test_a_stream_takes_censored_rows():
    X, y, censored, _ = durations(100)
    model = FeatureGPRegressor(likelihood="lognormal").fit(X, y, censored=censored)
    before = model.predict(X[:1])
    assert_allclose(model.partial_fit(X[:1], [1e-3], censored=[True]).predict(X[:1]), before, rtol=1e-3)
    assert model.partial_fit(X[:1], 3 * before, censored=[True]).predict(X[:1]) > 1.01 * before


@pytest.mark.parametrize(
    ("likelihood", "censored", "message"),
    [
        ("auto", [True, False], "one flag for each of the 3 rows"),
        ("auto", [0, 1, 2], "True or False.*got 2"),
        ("auto", [True, None, False], "True or False"),
        ("auto", [1, 1, 1], "True in every row"),
        ("poisson", [0, 1, 0], "takes no censored rows"),
    ],
)
def test_bad_flags_are_refused(likelihood, censored, message):
    with pytest.raises(ValueError, match=message):
        FeatureGPRegressor(likelihood=likelihood).fit([[0], [1], [2]], [1, 2, 3], censored=censored)
