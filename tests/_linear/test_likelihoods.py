"""The regressor's likelihoods, against maximum likelihood, closed forms and simulations."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, stats
from sklearn.base import clone

from skbayes import BayesianLinearRegressor, Gaussian

COEF = np.array([0.6, -0.3])
KINDS = ["student", "lognormal", "poisson", "overdispersed", "censored"]


def simulate(kind, n, rng, prior="ridge"):
    """Return a model, X, y and further arguments of fit."""
    X = rng.normal(size=(n, 2))
    f, likelihood, options = 1 + X @ COEF, kind, {}
    if kind in ("poisson", "overdispersed"):
        likelihood, options = "poisson", {"exposure": rng.uniform(0.5, 3, n)}
        y = rng.poisson(options["exposure"] * np.exp(f) * (rng.gamma(2, 0.5, n) if kind != "poisson" else 1))
    elif kind == "censored":
        y, limits = f + 0.5 * rng.normal(size=n), rng.normal(1.2, 0.5, n)
        likelihood, options, y = "gaussian", {"censored": y > limits}, np.minimum(y, limits)
    else:
        y = f + 0.5 * rng.standard_t(4, n) if kind == "student" else np.exp(f + 0.5 * rng.normal(size=n))
    return BayesianLinearRegressor(prior, likelihood=likelihood), X, y, options


def log_likelihood(kind, theta, X, y, exposure=1.0, censored=False):
    f, size = theta[0] + X @ theta[1:3], np.exp(theta[3:])
    if kind == "poisson":
        return stats.poisson.logpmf(y, exposure * np.exp(f))
    if kind == "overdispersed":
        return stats.nbinom.logpmf(y, 1 / size[0], 1 / (1 + size[0] * exposure * np.exp(f)))
    if kind == "student":
        return stats.t.logpdf(y, 1 / size[1], f, size[0])
    y = np.log(y) if kind == "lognormal" else y
    return np.where(censored, stats.norm.logsf(y, f, size[0]), stats.norm.logpdf(y, f, size[0]))


@pytest.mark.parametrize("kind", KINDS)
def test_the_flat_prior_gives_maximum_likelihood(kind):
    model, X, y, options = simulate(kind, 1500, np.random.default_rng(0), "flat")

    def slope(theta):
        return optimize.approx_fprime(theta, loss, 1e-6)

    def loss(theta):
        return -log_likelihood(kind, theta, X, y, **options).sum()

    start = [1, *COEF, *{"poisson": [], "student": [-0.7, -1.4]}.get(kind, [-0.7])]
    best = optimize.minimize(loss, start).x
    std = np.sqrt(np.linalg.inv(optimize.approx_fprime(best, slope, 1e-4)).diagonal()[:3])
    table = model.fit(X, y, **options).summary()
    assert (abs(table["mean"] - best[:3]) < 0.15 * std).all()
    assert_allclose(table["std"], std, rtol=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_the_intervals_of_coefficients_and_of_new_targets_cover_on_few_rows(kind):
    rng, coefs, targets = np.random.default_rng(0), [], []
    for _ in range(150):
        model, X, y, options = simulate(kind, 50, rng)
        lower, upper = model.fit(X, y, **options).coef_interval().T
        coefs.append((lower < COEF) & (upper > COEF))
        if not options:
            _, X, y, _ = simulate(kind, 50, rng)
            lower, upper = model.predict_interval(X).T
            targets.append((lower < y) & (y < upper))
    assert 0.92 <= np.mean(coefs) <= 0.98
    assert options or 0.935 < np.mean(targets) < 0.965


def test_a_lognormal_target_is_the_gaussian_model_of_its_log():
    model, X, y, _ = simulate("lognormal", 200, np.random.default_rng(0))
    logs = BayesianLinearRegressor().fit(X, np.log(y))
    assert_allclose(model.fit(X, y).coef_interval(), logs.coef_interval())
    assert_allclose(model.predict_interval(X), np.exp(logs.predict_interval(X)), rtol=1e-3)
    mean, std = logs.predict(X, return_std=True)
    assert_allclose(model.predict(X), np.exp(mean + std**2 / 2), rtol=1e-3)
    assert_allclose(
        model.log_marginal_likelihood_value_, logs.log_marginal_likelihood_value_ - np.log(y).sum()
    )
    assert_allclose(model.summary()["ratio"], np.exp(logs.summary()["mean"]))


def test_counts_predict_a_rate_and_learn_their_overdispersion():
    for kind, expected in ("poisson", 0), ("overdispersed", 0.5):
        model, X, y, options = simulate(kind, 3000, np.random.default_rng(0))
        assert_allclose(model.fit(X, y, **options).noise_variance_, expected, atol=0.04)
        assert_allclose(model.predict([[0, 0]]), np.e, rtol=0.05)
        assert_allclose(model.summary()["rate ratio"][1:], np.exp(COEF), rtol=0.05)
        hours = clone(model).fit(X, y, exposure=24 * options["exposure"])
        assert_allclose(24 * hours.predict(X), model.predict(X), rtol=1e-5)


@pytest.mark.parametrize("prior", ["ridge", "ard", "flat"])
def test_a_group_without_events_gets_a_small_finite_rate(prior):
    is_safe = np.arange(100) < 20
    y = np.random.default_rng(0).poisson(2, 100) * ~is_safe
    model = BayesianLinearRegressor(prior, likelihood="poisson").fit(is_safe[:, None], y)
    assert np.isfinite(model.coef_interval()).all() and 0 < model.predict([[1]]) < 0.1


def test_the_evidence_of_a_single_rate_is_its_integral():
    y, rates = np.random.default_rng(0).poisson(4, 200), np.exp(grid := np.linspace(-6, 6, 4001))
    prior_variance = 1.5
    model = BayesianLinearRegressor(Gaussian([0], prior_variance), likelihood="poisson", fit_intercept=False)
    model.fit(np.ones((200, 1)), y)
    logs = stats.nbinom.logpmf(y[:, None], 1 / model.noise_variance_, 1 / (1 + model.noise_variance_ * rates))
    density = np.exp(logs.sum(axis=0)) * stats.norm.pdf(grid, 0, prior_variance**0.5)
    assert_allclose(model.log_marginal_likelihood_value_, np.log(density.sum() * 12 / 4000), atol=0.05)
    assert_allclose(model.coef_, np.average(grid, weights=density), atol=2e-3)


@pytest.mark.parametrize("size", [10, 1e4, 1e20])
def test_wild_targets_lose_their_say(size):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    y = X @ COEF + 0.1 * rng.normal(size=200) + size * (np.arange(200) < 10)
    model = BayesianLinearRegressor(likelihood="student").fit(X, y)
    assert_allclose(model.coef_, COEF, atol=0.03)
    assert np.diff(model.predict_interval(X)).max() < 1


@pytest.mark.parametrize("kind", KINDS)
def test_draws_and_covariances_match_the_marginals(kind):
    model, X, y, options = simulate(kind, 60, np.random.default_rng(0))
    mean, cov = model.fit(X, y, **options).predict(X[:3], return_cov=True)
    assert_allclose(cov.diagonal(), model.predict(X[:3], return_std=True)[1] ** 2)
    draws = model.sample_y(X[:3], 20_000, 0, include_noise=True)
    assert_allclose(draws.mean(axis=1), mean, atol=0.04 * cov.max() ** 0.5)
    assert_allclose(
        np.quantile(draws, 0.9, axis=1), model.predict_quantiles(X[:3], 0.9), atol=0.3 * cov.max() ** 0.5
    )


@pytest.mark.parametrize("kind", KINDS)
def test_a_left_out_row_is_predicted_as_by_a_refit(kind):
    model, X, y, options = simulate(kind, 150, np.random.default_rng(0))
    mean, std = model.fit(X, y, **options).predict_loo(X, y, return_std=True)
    refit = clone(model).fit(X, y, np.arange(150) > 0, **options)
    exposure = options.get("exposure", [1])[0]
    assert_allclose(mean[0], exposure * refit.predict(X[:1]), atol=0.03 * std[0])


@pytest.mark.parametrize("kind", KINDS)
@settings(derandomize=True, deadline=None, max_examples=3)
@given(seed=st.integers(0, 10**6))
def test_streams_weights_order_and_units_change_nothing(kind, seed):
    model, X, y, options = simulate(kind, 60, rng := np.random.default_rng(seed))
    counts, streamed = rng.integers(0, 3, 60), clone(model)
    expected = model.fit(X, y, counts, **options).coef_interval()
    for rows in np.split(rng.permutation(np.repeat(np.arange(60), counts)), [1, 20]):
        streamed.partial_fit(
            (X[rows] + 1e4) * 1e-9, y[rows], **{name: each[rows] for name, each in options.items()}
        )
    assert_allclose(streamed.coef_interval() * 1e-9, expected, atol=3e-3)


@pytest.mark.parametrize("kind", ["student", "overdispersed", "censored"])
def test_a_long_stream_holds_few_rows_and_stays_close(kind, monkeypatch):
    model, X, y, options = simulate(kind, 3000, np.random.default_rng(0))
    whole = clone(model).fit(X, y, **options)
    monkeypatch.setattr("skbayes._linear.sites.freezing.MAX_HELD_ROWS", 600)
    for rows in np.split(np.arange(3000), 6):
        model.partial_fit(X[rows], y[rows], **{name: each[rows] for name, each in options.items()})
    assert len(model._memory.held.Y) == (options["censored"].sum() if kind == "censored" else 600)
    assert_allclose(model.coef_interval(), whole.coef_interval(), atol=0.5 * whole.summary()["std"][1])


@pytest.mark.parametrize("kind", ["student", "lognormal", "censored"])
def test_the_unit_of_noise_scale_changes_nothing(kind):
    model, X, y, options = simulate(kind, 60, rng := np.random.default_rng(0))
    X[::6, 0], scales = np.nan, rng.uniform(0.5, 2, 60)
    ends = [model.fit(X, y, noise_scale=unit * scales, **options).coef_interval() for unit in (1, 1e-9, 1e9)]
    assert_allclose(ends[1:], [ends[0]] * 2, atol=2e-3)


def test_each_output_has_its_own_censoring():
    model, X, y, options = simulate("censored", 100, np.random.default_rng(0))
    singles = [clone(model).fit(X, y, **options).coef_, clone(model).fit(X, -y).coef_]
    model.fit(X, np.c_[y, -y], censored=np.c_[options["censored"], np.zeros(100, bool)])
    assert_allclose(model.coef_, singles, atol=1e-6)


@pytest.mark.parametrize(
    ("likelihood", "change", "message"),
    [
        ("poisson", {"y": [1, 2.5]}, "whole numbers .* exposure"),
        ("poisson", {"exposure": [1, 0]}, "exposure must be positive"),
        ("poisson", {"exposure": [1, 2, 3]}, "exposure has shape"),
        ("poisson", {"censored": [0, 1]}, "censored does not apply"),
        ("poisson", {"noise_scale": [1, 2]}, "noise_scale does not apply"),
        ("gaussian", {"exposure": [1, 2]}, "exposure needs likelihood='poisson'"),
        ("lognormal", {"y": [1, 0]}, "positive targets"),
        ("student", {"censored": ["a", "b"]}, "censored must hold"),
    ],
)
def test_a_refused_update_names_its_cause_and_changes_nothing(likelihood, change, message):
    model = BayesianLinearRegressor(likelihood=likelihood).fit([[0], [1], [2], [3]], [1, 3, 2, 5])
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.partial_fit(**{"X": [[0], [1]], "y": [1, 2], **change})
    assert pickle.dumps(model) == before


def test_what_defines_no_model_is_refused():
    X, y = [[0], [1], [2]], [1, 3, 2]
    with pytest.raises(ValueError, match="likelihood must be one of"):
        BayesianLinearRegressor(likelihood="binomial").fit(X, y)
    with pytest.raises(ValueError, match="Every row is censored"):
        BayesianLinearRegressor().fit(X, y, censored=[True] * 3)
    with pytest.raises(ValueError, match="were fitted with likelihood='gaussian'"):
        BayesianLinearRegressor().fit(X, y).set_params(likelihood="poisson").partial_fit(X, y)
