"""Each prior against dense formulas or known answers."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from sklearn.linear_model import LinearRegression, Ridge

from skbayes import BayesianLinearRegressor, Gaussian


def make_data(n, p, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n + 5, p)) * rng.uniform(0.5, 3, p) + rng.normal(size=p)
    return X[:n], X[:n] @ rng.normal(size=p) + 2 + rng.normal(size=n), X[n:]


def test_flat_is_least_squares_with_its_intervals():
    X, y, X_new = make_data(12, 3)
    model = BayesianLinearRegressor("flat").fit(X, y)
    A, A_new = np.c_[np.ones(12), X], np.c_[np.ones(5), X_new]
    beta, (rss,), *_ = np.linalg.lstsq(A, y, rcond=None)
    cov, t = rss / 8 * np.linalg.inv(A.T @ A), stats.t.ppf([0.05, 0.95], 8)
    assert_allclose([model.intercept_, *model.coef_, model.noise_variance_], [*beta, rss / 8])
    assert_allclose(model.coef_interval(0.9), (beta[:, None] + np.outer(np.sqrt(cov.diagonal()), t))[1:])
    assert_allclose(model.coef_cov_, cov[1:, 1:] * 8 / 6)
    scale = np.sqrt((A_new @ cov * A_new).sum(axis=1) + rss / 8)
    assert_allclose(model.predict_interval(X_new, 0.9), (A_new @ beta)[:, None] + np.outer(scale, t))
    assert_allclose(
        model.log_predictive_density(X_new, np.ones(5)), stats.t.logpdf(1, 8, A_new @ beta, scale)
    )
    assert_allclose(model.summary(0.9)["lower"], beta + t[0] * np.sqrt(cov.diagonal()))


def test_flat_keeps_its_digits_on_a_badly_conditioned_polynomial():
    x = np.arange(40, 80)
    X = x[:, None] ** np.arange(1, 8)
    # An eighth difference is orthogonal to every polynomial of degree 7, so the exact answer is all ones.
    residual = np.r_[np.polynomial.polynomial.polypow([1, -1], 8), np.zeros(31)]
    assert sum(Fraction(r) * int(v) for r, v in zip(residual, X[:, -1], strict=True)) == 0
    model = BayesianLinearRegressor("flat").fit(X, X @ 64.0 ** -np.arange(1, 8) + residual / 2**20)
    assert_allclose(model.coef_ * 64.0 ** np.arange(1, 8), 1, rtol=1e-6)


def test_flat_tells_what_collinear_columns_leave_open():
    X, y, X_new = make_data(30, 2)

    def widen(X):
        return np.c_[X, 3 * X[:, 0] + 1e6, np.full(len(X), 0.1)]

    plain, model = BayesianLinearRegressor("flat").fit(X, y), BayesianLinearRegressor("flat").fit(widen(X), y)
    assert_allclose(model.predict(widen(X_new), return_std=True), plain.predict(X_new, return_std=True))
    assert np.isinf(model.coef_interval()[:, 0]).tolist() == [True, False, True, True]
    assert model.summary()["note"].tolist() == ["collinear", "collinear", "", "collinear", "constant"]
    broken = widen(X_new) + np.array([0, 0, 1, 0])
    assert np.isinf(model.predict_interval(broken)).all()
    assert_allclose(model.predict(broken, return_std=True)[1], 100 * y.std(), rtol=0.5)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_flat_weights_match_weighted_least_squares(fit_intercept):
    X, y, _ = make_data(20, 3)
    scales = np.linspace(0.1, 3, 20)
    model = BayesianLinearRegressor("flat", fit_intercept=fit_intercept).fit(X, y, noise_scale=scales)
    reference = LinearRegression(fit_intercept=fit_intercept).fit(X, y, sample_weight=scales**-2)
    assert_allclose([model.intercept_, *model.coef_], [reference.intercept_, *reference.coef_])


@pytest.mark.parametrize("shape", [(30, 4), (8, 20)])
@pytest.mark.parametrize("prior", ["ridge", "ard", "given"])
def test_known_noise_matches_the_gaussian_algebra(shape, prior):
    X, y, X_new = make_data(*shape)
    rng = np.random.default_rng(1)
    scales, root = rng.uniform(0.5, 2, len(y)), rng.normal(size=(shape[1], 3))
    given = Gaussian(rng.normal(size=shape[1]), root @ root.T)
    model = BayesianLinearRegressor(
        given if prior == "given" else prior, noise_variance=0.7, fit_intercept=False
    )
    model.fit(X, y, noise_scale=scales)
    start = given if prior == "given" else Gaussian(0, model.prior_variance_)
    total = X @ start.cov @ X.T + np.diag(0.7 * scales**2)
    gain = start.cov @ X.T @ np.linalg.inv(total)
    cov = start.cov - gain @ X @ start.cov
    assert_allclose(model.coef_, start.mean + gain @ (y - X @ start.mean), atol=1e-9)
    # What the coefficients report also holds the doubt about a prior that was learned.
    assert np.linalg.eigvalsh(model.coef_cov_ - cov).min() > -1e-9
    assert prior != "given" or np.allclose(model.coef_cov_, cov, atol=1e-9)
    assert_allclose(
        model.predict(X_new, return_cov=True)[1], X_new @ cov @ X_new.T + 0.7 * np.eye(5), atol=1e-8
    )
    assert_allclose(
        model.log_marginal_likelihood_value_, stats.multivariate_normal(X @ start.mean, total).logpdf(y)
    )


@pytest.mark.parametrize("shape", [(15, 3), (8, 20)])
@pytest.mark.parametrize("standardize", [True, False])
def test_ridge_is_a_ridge_and_its_evidence_an_integral(shape, standardize):
    X, y, X_new = make_data(*shape)
    model = BayesianLinearRegressor(standardize=standardize).fit(X, y)
    unit = X.std(axis=0) if standardize else 1
    penalties = model.noise_variance_ / model.prior_variance_ / unit**2
    assert_allclose(penalties, penalties[0])
    assert_allclose(model.predict(X_new), Ridge(penalties[0]).fit(X / unit, y).predict(X_new / unit))

    # A flat intercept is the limit of a wide one.
    Z, wide = (X - X.mean(axis=0)) / unit, 1e6
    kernel = Z @ Z.T / penalties[0] + np.eye(len(y)) + wide

    def density(log_noise):
        to_flat = np.log(wide * np.exp(log_noise) / y.var()) / 2
        return np.exp(
            stats.multivariate_normal(y * 0 + y.mean(), np.exp(log_noise) * kernel).logpdf(y) + to_flat
        )

    grid = np.log(model.noise_variance_) + np.linspace(-4, 8, 61)
    evidence = integrate.trapezoid([density(value) for value in grid], grid)
    assert_allclose(model.log_marginal_likelihood_value_, np.log(evidence), atol=1e-4)


def test_ridge_finds_the_true_variances():
    rng = np.random.default_rng(0)
    X, coef = rng.normal(size=(2000, 200)), 0.1 * rng.normal(size=200)
    model = BayesianLinearRegressor().fit(X, X @ coef + 2 * rng.normal(size=2000))
    assert_allclose([model.prior_variance_.mean(), model.noise_variance_], [coef.var(), 4], rtol=0.12)


@pytest.mark.parametrize("shape", [(200, 30), (40, 300)])
def test_ard_keeps_the_useful_columns(shape):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape)
    model = BayesianLinearRegressor("ard").fit(
        X, X[:, [2, 9, 20]] @ [3, -2, 1] + 0.3 * rng.normal(size=len(X))
    )
    assert_allclose(model.coef_[[2, 9, 20]], [3, -2, 1], atol=0.2)
    assert np.count_nonzero(model.coef_) <= 5
    assert (model.summary()["note"][1:] == "pruned").tolist() == (model.coef_ == 0).tolist()


@pytest.mark.parametrize("n", [12, 200])
def test_a_pruned_column_reports_what_least_squares_would_make_of_it(n):
    rng = np.random.default_rng(3)
    X = rng.normal(size=(n, 2)) * [1, 50]
    y = 20 * X[:, 0] + rng.normal(size=n)
    model, flat = (BayesianLinearRegressor(prior, noise_variance=1).fit(X, y) for prior in ("ard", "flat"))
    row = model.summary().to_frame().iloc[2]
    assert (row["mean"], row["P(>0)"], row["note"]) == (0, 0.5, "pruned")
    assert_allclose(row["std"] ** 2, flat.coef_[1] ** 2 + flat.coef_cov_[1, 1], rtol=0.02)


def test_the_intervals_of_a_few_weak_coefficients_do_not_collapse():
    rng, coef, hits = np.random.default_rng(0), np.array([0.3, -0.2, 0.1]), []
    for _ in range(200):
        X = rng.normal(size=(50, 3))
        lower, upper = BayesianLinearRegressor().fit(X, X @ coef + rng.normal(size=50)).coef_interval().T
        hits.append((lower < coef) & (coef < upper))
    assert np.mean(hits, axis=0).min() > 0.9


def test_the_interval_of_one_effect_among_useless_columns_allows_for_its_shrinkage():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 21))
    y = 0.17 * X[:, 0] + rng.normal(size=500)
    model, flat = (BayesianLinearRegressor(prior, noise_variance=1).fit(X, y) for prior in ("ridge", "flat"))
    assert model.coef_[0] < 0.6 * flat.coef_[0]
    expected = flat.coef_cov_.diagonal() + (flat.coef_ - model.coef_) ** 2
    assert (0.7 * expected < model.coef_cov_.diagonal()).all() and (
        model.coef_cov_.diagonal() < expected
    ).all()


def test_ard_ends_at_a_peak_of_the_evidence():
    X, y, _ = make_data(40, 5)
    model = BayesianLinearRegressor("ard", noise_variance=1).fit(X, y)
    for column in np.flatnonzero(model.coef_):
        for factor in 0.9, 1.1:
            prior = Gaussian(0, model.prior_variance_ * np.where(np.arange(5) == column, factor, 1))
            other = BayesianLinearRegressor(prior, noise_variance=1).fit(X, y)
            assert other.log_marginal_likelihood_value_ < model.log_marginal_likelihood_value_


def test_ard_finds_columns_that_only_help_together():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 1)) + 0.02 * rng.normal(size=(100, 6))
    model = BayesianLinearRegressor("ard").fit(X, X[:, 0] - X[:, 1] + 0.002 * rng.normal(size=100))
    assert_allclose(model.coef_, [1, -1, 0, 0, 0, 0], atol=0.05)


@pytest.mark.parametrize("n", [6, 12, 5000])
def test_a_vague_gaussian_prior_is_flat(n):
    X, y, X_new = make_data(n, 2)
    vague, flat = (BayesianLinearRegressor(prior).fit(X, y) for prior in (Gaussian([0, 0], 1e16), "flat"))
    assert_allclose(vague.predict_interval(X_new), flat.predict_interval(X_new), rtol=1e-5)


def test_a_gaussian_prior_with_unknown_noise_matches_brute_force():
    X, y, X_new = make_data(10, 2)
    prior = Gaussian([1, -1], [0.05, 0.3])
    noises = np.exp(np.linspace(-5, 7, 200))
    fits = [prior.observe(X, y, noise, return_log_evidence=True) for noise in noises]
    masses = np.exp([log_evidence for _, log_evidence in fits])
    means = np.array([X_new @ g.mean for g, _ in fits])
    stds = np.sqrt([(X_new @ g).std ** 2 + noise for (g, _), noise in zip(fits, noises, strict=True)])
    model = BayesianLinearRegressor(prior, fit_intercept=False).fit(X, y)
    assert_allclose(model.predict(X_new), masses @ means / masses.sum(), rtol=1e-6)
    assert_allclose(model.log_marginal_likelihood_value_, np.log(masses.sum() * 12 / 199), rtol=1e-6)
    for ends, level in zip(model.predict_interval(X_new).T, [0.025, 0.975], strict=True):
        assert_allclose(masses @ stats.norm.cdf(ends, means, stds) / masses.sum(), level, atol=0.005)


@pytest.mark.parametrize(
    ("prior", "n", "p"),
    [("ridge", 5, 1), ("ridge", 12, 8), ("ridge", 30, 300), ("ard", 40, 10), ("given", 10, 30)],
)
def test_intervals_cover(prior, n, p):
    rng, hits = np.random.default_rng(0), []
    model = BayesianLinearRegressor(Gaussian(np.zeros(p), 1 / p) if prior == "given" else prior)
    for _ in range(1200 // (n + 3)):  # on fewer rows, the coverage varies more between fits
        X = rng.normal(size=(n + 50, p))
        y = X @ rng.normal(size=p) / np.sqrt(p) + 0.5 * rng.normal(size=len(X))
        lower, upper = model.fit(X[:n], y[:n]).predict_interval(X[n:]).T
        hits.append((lower < y[n:]) & (y[n:] < upper))
    assert 0.92 < np.mean(hits) < 0.985


def test_a_gaussian_prior_is_right_under_huge_weights_or_refuses_them():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(20, 2)), rng.normal(size=20)
    model = BayesianLinearRegressor(Gaussian([0, 0], 1))
    assert_allclose(model.fit(X, y, sample_weight=1e13).coef_, LinearRegression().fit(X, y).coef_)
    with pytest.raises(ValueError, match="sample_weight sums to"):
        model.fit(X, y, sample_weight=1e200)


@pytest.mark.parametrize("n", [2, 3, 4])
@pytest.mark.parametrize("width", [1, 100])
def test_leave_one_out_under_a_gaussian_prior_equals_refits_on_few_rows(n, width):
    prior = Gaussian([0.5, -1], width)
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(n, 2))
        y = X @ [1, 2] + rng.normal(size=n)
        model = BayesianLinearRegressor(prior).fit(X, y)
        mean, std = model.predict_loo(X, y, return_std=True)
        refit = BayesianLinearRegressor(prior, noise_variance=model.noise_variance_)
        expected = [refit.fit(np.delete(X, i, 0), np.delete(y, i)).predict(X)[i] for i in range(n)]
        assert_allclose(mean, expected, atol=1e-3)
        assert np.isfinite(std).all()
        assert std.min() > 1e-3


def test_the_log_density_of_a_huge_target_follows_the_tail():
    X, y = np.arange(6.0)[:, None], [0, 1, 3, 2, 5, 4]
    model = BayesianLinearRegressor("flat").fit(X, y)
    near, far = model.log_predictive_density(X[[0, 0]], [1e20, 1e200])
    assert_allclose(near - far, 5 * np.log(1e180))  # With 4 degrees of freedom, it falls as y^-5.
    model.set_params(noise_variance=1).fit(X, y)
    assert model.log_predictive_density(X[:1], [1e200]) == -np.inf
