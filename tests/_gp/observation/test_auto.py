"""What ``likelihood="auto"`` promises on any table: a right mean, bounds that hold, and no flips."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, ndtr

from skbayes import FeatureGPRegressor


def table(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n_rows, 2)), rng.normal(size=n_rows), rng


def test_the_mean_of_costs_with_a_pile_and_a_long_tail_is_the_mean_cost():
    X, noise, rng = table(400, seed=3)
    y = np.exp(4 + 0.3 * X[:, 0] + noise + 3 * (rng.random(400) < 0.1)) * (rng.random(400) > 0.25)
    assert FeatureGPRegressor().fit(X, y).predict(X).mean() == pytest.approx(y.mean(), rel=0.2)


@pytest.mark.parametrize("transform", [lambda y: y, np.exp], ids=["plain", "skewed"])
def test_the_mean_does_not_explode_far_from_the_data(transform):
    X, noise, _ = table(120)
    y = transform(5 + X[:, 0] + 0.05 * noise)
    far = np.array([[30.0, 0], [-30, 0], [0, 1e4], [1e6, 1e6]])
    assert (abs(FeatureGPRegressor().fit(X, y).predict(far) - y.mean()) < 5 * np.ptp(y)).all()


BOUNDED = {
    "ceiling": (lambda f: np.minimum(f, 0.4), -np.inf, 0.4),
    "shares": (lambda f: expit(2 * f), 0, 1),
    "percent": (lambda f: 100 * expit(2 * f), 0, 100),
    "ratings": (lambda f: np.clip(np.round(3.5 + f), 1, 5), 1, 5),
    "half stars": (lambda f: np.clip(np.round(7 + 2 * f) / 2, 2, 5), 2, 5),
    "losses": (lambda f: -np.exp(f), -np.inf, 0),
}


@pytest.mark.parametrize("name", BOUNDED)
def test_bounds_hold_on_both_sides(name):
    (transform, low, high), (X, noise, _) = BOUNDED[name], table(600)
    y = transform(X[:, 0] + 0.5 * noise)
    model = FeatureGPRegressor().fit(X[:150], y[:150])
    lower, upper = model.predict_interval(X[150:]).T
    assert np.mean((lower <= y[150:]) & (y[150:] <= upper)) > 0.9
    for values in (
        model.predict(3 * X),
        model.predict_interval(3 * X, 0.999),
        model.sample_y(X[:20], 9, 0, True),
    ):
        assert low <= values.min() <= values.max() <= high


def test_the_mean_of_0_and_1_is_the_probability():
    X, noise, _ = table(300)
    model = FeatureGPRegressor().fit(X, X[:, 0] + noise > 0.5)
    assert abs(model.predict(X) - ndtr(X[:, 0] - 0.5)).mean() < 0.05
    assert set(model.predict_interval(X).ravel()) == {0, 1}


def test_whole_numbers_without_noise_are_not_rounded():
    x = np.arange(40)[:, None] % 10
    assert FeatureGPRegressor().fit(x, 2 * x[:, 0] + 1).predict([[2.2]]) == pytest.approx(5.4, abs=0.01)


@pytest.mark.parametrize("seed", [3, 4])
def test_rare_overdispersed_counts_get_a_flat_mean(seed):
    X, _, rng = table(400, seed)
    y = rng.negative_binomial(0.05, 0.2, 400)
    means = FeatureGPRegressor().fit(X, y).predict(rng.normal(size=(500, 2)))
    assert means.mean() == pytest.approx(y.mean(), rel=0.25)
    assert means.max() < 4 * y.mean()


@pytest.mark.parametrize("code", [-999, 1e9])
@pytest.mark.parametrize("law", ["gaussian", "counts"])
def test_a_few_wild_targets_spoil_nothing_and_are_named_alike(law, code):
    X, noise, rng = table(400)
    y = 10 + X[:, 0] + 0.3 * noise if law == "gaussian" else rng.poisson(np.exp(2 + X[:, 0] / 2)) * 1.0
    clean = FeatureGPRegressor().fit(X[:150], y[:150])
    y[[3, 7, 9]] = code
    model = FeatureGPRegressor().fit(X[:150], y[:150])
    assert model.score(X[150:], y[150:]) > clean.score(X[150:], y[150:]) - 0.03
    assert sorted(model.summary()["row"]) == [3, 7, 9]
    assert "3 outliers" in model.likelihood_
    model.partial_fit(X[:1], [code])
    assert sorted(model.summary()["row"]) == [3, 7, 9, 150]
    assert "4 outliers" in model.likelihood_


def test_many_wild_targets_are_the_targets_own_tail():
    X, noise, rng = table(300)
    y = X[:, 0] + 0.1 * noise + 50 * (rng.random(300) < 0.08)
    model = FeatureGPRegressor().fit(X, y)
    assert len(model.summary()["row"]) == 0
    assert model.predict(X).mean() == pytest.approx(y.mean(), abs=1.5)


def test_rare_events_are_no_outliers():
    X, noise, _ = table(300)
    y = np.where(np.arange(300) % 50 == 0, np.exp(noise), 0)
    model = FeatureGPRegressor().fit(X, y)
    assert len(model.summary()["row"]) == 0
    assert model.predict(X + 0.3).mean() == pytest.approx(y.mean(), rel=0.5)


def test_intervals_end_on_the_users_own_decimals():
    X, noise, _ = table(200)
    y = np.round(36.8 + 0.15 * X[:, 0] + 0.06 * noise, 1).astype(np.float32)
    ends = FeatureGPRegressor().fit(X, y).predict_interval(X[abs(X[:, 0]) < 1])
    assert set(ends.ravel()) <= set(y.tolist())


@pytest.mark.parametrize("seed", range(4))
def test_the_last_value_of_counts_or_of_a_trend_is_no_ceiling(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=(100, 1))
    for y in rng.poisson(1, 100), np.round(12 * x[:, 0] + 0.3 * rng.normal(size=100)):
        assert "ceiling" not in FeatureGPRegressor().fit(x, y).likelihood_


def test_counts_without_a_signal_are_noise():
    X, _, rng = table(300, seed=2)
    y = rng.poisson(2, 300)
    assert FeatureGPRegressor().fit(X, y).noise_variance_ == pytest.approx(y.var(), rel=0.2)


def test_poisson_sets_a_wild_count_aside():
    X, _, rng = table(150)
    model = FeatureGPRegressor(likelihood="poisson").fit(X, np.r_[9999, rng.poisson(2, 149)])
    assert_allclose(model.predict(X), 2, atol=1)
    assert list(model.summary()["row"]) == [0]
    assert "1 outlier" in model.likelihood_


def test_a_table_too_long_to_leave_each_row_out_is_judged_in_blocks(monkeypatch):
    X, noise, _ = table(900)
    y = np.exp(X[:, 0] + 0.3 * noise)
    y[5] *= 100
    exact = FeatureGPRegressor().fit(X[:500], y[:500])
    monkeypatch.setattr(type(exact._posteriors[0]), "rows_to_leave_out", 200)
    model = FeatureGPRegressor().fit(X[:500], y[:500])
    lower, upper = model.predict_interval(X[500:]).T
    assert 0.91 < np.mean((lower < y[500:]) & (y[500:] < upper)) < 0.99
    assert model.score(X[500:], y[500:]) > exact.score(X[500:], y[500:]) - 0.02
    assert list(model.summary()["row"]) == [5]


def test_the_noise_is_the_scatter_of_replicates():
    rng = np.random.default_rng(5)
    shop, scales = rng.integers(0, 60, 360), np.exp(rng.normal(size=60))
    X = pd.DataFrame({"shop": pd.Categorical(shop), "size": pd.Categorical(rng.integers(0, 2, 360))})
    y = pd.Series(rng.normal(0, 6, 60)[shop] + scales[shop] * rng.standard_t(5, 360))
    scatter = y.groupby([X["shop"], X["size"]], observed=True).var().mean()
    assert 0.5 < (FeatureGPRegressor().fit(X, y).noise_variance_ / scatter) ** 0.5 < 2


def test_one_more_row_changes_the_error_bars_little():
    rng = np.random.default_rng(4)
    x = rng.uniform(0, 10, (75, 1))
    y = np.sin(x[:, 0]) + rng.normal(size=75) * (0.05 + 0.06 * x[:, 0])
    stds = [FeatureGPRegressor().fit(x[:n], y[:n]).predict([[0.5]], True)[1][0] for n in range(55, 75, 2)]
    assert abs(np.diff(np.log(stds))).max() < np.log(2)


@pytest.mark.parametrize("n_rows", [10, 100])
def test_counts_in_other_units_give_the_same_intervals(n_rows):
    X, _, rng = table(n_rows)
    y = rng.poisson(np.exp(1 + X[:, 0] / 2))
    plain, other = (FeatureGPRegressor().fit(X, y * unit).predict_interval(X) / unit for unit in (1, 0.0173))
    assert_allclose(other, plain, atol=1e-3)


def test_a_stack_predicts_streams_and_checks_itself_with_both_fits():
    rng = np.random.default_rng(0)
    group = rng.integers(0, 25, 220)
    rates = np.exp(rng.normal(0.5, 1.5, 25))[group]
    X, y = pd.DataFrame({"group": pd.Categorical(group)}), rng.poisson(rates)
    model = FeatureGPRegressor().fit(X[:200], y[:200])
    lead = model._outputs[0]
    assert lead.rival is not None
    assert np.mean((model.predict_loo(X[:200], y[:200]) - rates[:200]) ** 2) < 0.1 * rates.var()
    model.partial_fit(X[200:], y[200:])
    assert [len(member.rows.Y) for _, member in model._outputs[0].members] == [220, 220]
    assert np.mean((model.predict(X) - rates) ** 2) < 0.1 * rates.var()


def test_the_log_of_exact_targets_goes_on_beyond_the_largest():
    X, rates = np.random.default_rng(2).uniform(size=(64, 3)), np.array([2.0, 1.5, 1.8])
    y = np.exp(X @ rates)
    beyond = X[[y.argmax()]] + np.log(1.5) / rates.sum()
    model = FeatureGPRegressor().fit(X, y)
    assert "log" in str(model.likelihood_)
    assert model.predict(beyond)[0] == pytest.approx(1.5 * y.max(), rel=0.01)
