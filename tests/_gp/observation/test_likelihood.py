"""``likelihood=``: what "auto" chooses, and that every method describes the same distribution."""

import functools
import pickle
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as sk

from skbayes import FeatureGPRegressor
from skbayes._gp.solvers.choose import SOLVERS

# The true distribution of the target, given the inputs x.
LAWS = {
    "gaussian": lambda x: stats.norm(np.sin(x), 0.3),
    "student": lambda x: stats.t(3, np.sin(x), 0.2),
    "lognormal": lambda x: stats.lognorm(0.4, scale=100 * np.exp(np.sin(x))),
    "poisson": lambda x: stats.poisson(np.exp(1 + np.sin(x))),
    "overdispersed": lambda x: stats.nbinom(2, 2 / (2 + np.exp(2 + np.sin(x)))),
    "uneven": lambda x: stats.norm(np.sin(x), 0.05 * np.exp(x / 2.5)),
}
NAMED = ["gaussian", "student", "lognormal", "poisson"]
GRID = np.linspace(0.3, 5.7, 40)[:, None]


def sample(law, n_rows=300, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 6, n_rows)
    if law == "floor":
        return x[:, None], np.maximum(LAWS["gaussian"](x).rvs(random_state=rng), 0)
    return x[:, None], LAWS[law](x).rvs(random_state=rng).astype(float)


@functools.cache
def fitted(law):
    return FeatureGPRegressor().fit(*sample(law))


@functools.cache
def solved(law, likelihood, solver):
    size = {"inducing": 24, "fourier": 64, "neighbors": 40}.get(solver)
    model = FeatureGPRegressor(likelihood=likelihood, solver=solver, solver_size=size, random_state=0)
    return model.fit(*sample(law, 90))


def excess_log_loss(model, law, n_rows=1000):
    """Return how much worse the model predicts new rows than the true distribution does, in nats a row."""
    X, y = sample(law, n_rows, seed=1)
    truth = LAWS[law](X[:, 0])
    log_truth = truth.logpmf(y) if hasattr(truth.dist, "logpmf") else truth.logpdf(y)
    return np.mean(log_truth - model.log_predictive_density(X, y))


@pytest.mark.parametrize(
    ("law", "words"),
    [
        ("gaussian", "^Gaussian noise$"),
        ("student", "^heavy-tailed"),
        ("lognormal", "log of the target"),
        ("poisson", "^counts"),
        ("overdispersed", "^counts"),
        ("uneven", "noise that varies with x0"),
    ],
)
def test_auto_names_the_true_law_and_comes_close_to_it(law, words):
    assert re.search(words, fitted(law).likelihood_)
    assert excess_log_loss(fitted(law), law) < 0.05


def test_a_weak_transform_is_found_too():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 6, 300)
    model = FeatureGPRegressor().fit(x[:, None], np.exp(0.3 * np.sin(x) + 0.15 * rng.normal(size=300)))
    assert "log of the target" in model.likelihood_
    expected = np.exp(0.3 * np.sin(GRID) + 0.15 * stats.norm.ppf([0.025, 0.975]))
    assert_allclose(model.predict_interval(GRID), expected, rtol=0.08)


def test_auto_puts_the_true_mass_on_a_floor():
    model, zeros = fitted("floor"), np.zeros(len(GRID))
    assert "a floor at 0" in model.likelihood_
    mass = np.exp(model.log_predictive_density(GRID, zeros))
    assert_allclose(mass, LAWS["gaussian"](GRID[:, 0]).cdf(0), atol=0.15)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("law", NAMED[1:])
def test_every_named_likelihood_works_with_every_solver(law, solver):
    model, exact = solved(law, law, solver), solved(law, law, "cholesky")
    assert model.solver_ == solver
    assert excess_log_loss(model, law, 200) < min(0.15, excess_log_loss(exact, law, 200) + 0.05)


@pytest.mark.parametrize("solver", [name for name in SOLVERS if name != "cholesky"])
@pytest.mark.parametrize("law", ["uneven", "floor"])
def test_auto_finds_the_same_intervals_with_every_solver(law, solver):
    exact, other = (solved(law, "auto", name).predict_interval(GRID) for name in ("cholesky", solver))
    assert abs(other - exact).mean() < 0.15 * np.ptp(exact, axis=1).mean()


@pytest.mark.parametrize("law", [*LAWS, "floor"])
class TestOneDistribution:
    rows = GRID[[3, 4, 20]]

    @pytest.mark.parametrize("include_noise", [True, False])
    def test_draws_have_the_moments_and_the_quantiles(self, law, include_noise):
        model, options, levels = fitted(law), {"include_noise": include_noise}, np.array([0.05, 0.5, 0.95])
        draws = model.sample_y(self.rows, 20_000, random_state=0, **options)
        mean, std = model.predict(self.rows, return_std=True, **options)
        covariance = model.predict(self.rows, return_cov=True, **options)[1]
        assert_allclose(model.predict(self.rows), mean)
        assert_allclose(covariance.diagonal(), std**2)
        assert_allclose((draws.mean(axis=1) - mean) / std, 0, atol=0.04)
        assert_allclose((np.cov(draws) - covariance) / np.outer(std, std), 0, atol=0.1)
        quantiles = model.predict_quantiles(self.rows, levels, **options)
        assert_allclose(model.predict_interval(self.rows, 0.9, **options), quantiles[:, ::2])
        assert ((draws[:, None] < quantiles[..., None]).mean(axis=2) < levels + 0.015).all()
        assert ((draws[:, None] <= quantiles[..., None]).mean(axis=2) > levels - 0.015).all()

    def test_the_density_adds_up_to_the_quantiles(self, law):
        model, row = fitted(law), self.rows[:1]
        low, high = model.predict_quantiles(row, [0.3, 0.9])[0]
        if model.likelihood_.startswith("counts"):
            y = np.arange(high + 1)
            cdf = np.exp(model.log_predictive_density(row.repeat(len(y), axis=0), y)).cumsum()
            assert np.searchsorted(cdf, [0.3, 0.9]).tolist() == [low, high]
        else:
            y = np.linspace(low, high, 400)
            density = np.exp(model.log_predictive_density(row.repeat(len(y), axis=0), y))
            assert integrate.trapezoid(density, y) == pytest.approx(0.6, abs=0.005)

    def test_a_pickle_predicts_the_same(self, law):
        copy = pickle.loads(pickle.dumps(fitted(law)))
        assert_allclose(copy.predict_interval(GRID), fitted(law).predict_interval(GRID))


@pytest.mark.parametrize("law", ["lognormal", "poisson", "overdispersed", "floor"])
def test_nothing_goes_below_zero_even_far_from_the_data(law):
    X = np.vstack([GRID, [[-3.0], [100.0]]])
    assert fitted(law).predict_interval(X, 0.999).min() >= 0
    assert fitted(law).sample_y(X, 50, random_state=0, include_noise=True).min() >= 0


@pytest.mark.parametrize("n_groups", [1, 2])
@pytest.mark.parametrize("floor", [-np.inf, 0])
def test_a_few_large_groups_get_their_own_means_and_spreads(n_groups, floor):
    groups = np.arange(200) % n_groups
    y = np.maximum(0.5 + groups + np.random.default_rng(0).normal(size=200), floor)
    means, stds = FeatureGPRegressor().fit(groups[:, None], y).predict(groups[:n_groups, None], True)
    assert_allclose(means, y.reshape(-1, n_groups).mean(axis=0), atol=0.1)
    assert_allclose(stds, y.reshape(-1, n_groups).std(axis=0), rtol=0.15)


def test_scores_that_pile_up_at_a_ceiling_get_no_logarithm():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(200, 2))
    y = np.minimum(100, 80 + 40 * X[:, 0] + 8 * rng.normal(size=200))
    model = FeatureGPRegressor().fit(X, y)
    assert "log" not in model.likelihood_
    assert model.predict(X, return_std=True)[1].mean() < y.std()


@pytest.mark.parametrize("unit, dtype", [(1, int), (100, float), (100, np.float32)])
def test_ten_prices_give_no_negative_bound(unit, dtype):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 20))
    prices = (np.round(1e5 * (3 + 0.6 * rng.normal(size=10))) / unit).astype(dtype)
    assert FeatureGPRegressor().fit(X[:10], prices).predict_interval(X[10:], 0.9999).min() == 0


def test_lognormal_is_scikit_learns_process_on_the_logarithm():
    X, y = sample("lognormal", 60)
    model = FeatureGPRegressor(likelihood="lognormal", kernel=1.0 * sk.RBF()).fit(X, y)
    unit = np.median(y)  # The fitted kernel has the units of y at its median.
    kernel = sk.ConstantKernel(unit**-2) * model.kernel_ + sk.WhiteKernel(
        model._posteriors[0].prior.noise / unit**2
    )
    exact = GaussianProcessRegressor(kernel, optimizer=None).fit(X, np.log(y / model.mean_))
    mean, std = exact.predict(GRID, return_std=True)
    assert_allclose(model.predict(GRID), model.mean_ * np.exp(mean + std**2 / 2), rtol=1e-6)
    evidence = exact.log_marginal_likelihood_value_ - np.log(y).sum()
    assert model.log_marginal_likelihood_value_ == pytest.approx(evidence)


@pytest.mark.parametrize("law", ["uneven", "lognormal", pytest.param("floor", marks=pytest.mark.slow)])
def test_units_and_the_order_of_the_rows_change_nothing(law):
    X, y = sample(law)
    other = FeatureGPRegressor().fit(1e3 * X[::-1] + 5, 1e-4 * y[::-1])
    assert other.likelihood_ == fitted(law).likelihood_
    expected = fitted(law).predict_interval(GRID)
    assert_allclose(1e4 * other.predict_interval(1e3 * GRID + 5), expected, atol=1e-3 * y.std())
    assert other.noise_variance_ == pytest.approx(1e-8 * fitted(law).noise_variance_, rel=1e-3)


@pytest.mark.parametrize("law", ["student", "lognormal", "poisson"])
def test_a_weight_equals_repeating_the_row(law):
    X, y = sample(law, 80)
    counts = np.arange(80) % 3
    weighted = FeatureGPRegressor().fit(X, y, sample_weight=counts)
    repeated = FeatureGPRegressor().fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(weighted.predict(GRID, True), repeated.predict(GRID, True), rtol=1e-6)


def test_a_logarithm_does_not_admit_a_first_zero():
    likelihood = fitted("lognormal")._outputs[0].likelihood
    assert likelihood.admits(np.array([1.0]))
    assert not likelihood.admits(np.array([0.0]))


@pytest.mark.parametrize("likelihood", ["auto", "student"])
def test_a_fitted_model_holds_the_training_inputs_once(likelihood):
    X, y = sample("student", 30)
    model = FeatureGPRegressor(likelihood=likelihood).fit(X, np.column_stack([y, np.exp(2 * y)]))
    assert pickle.dumps(model).count(np.sort(X, axis=0).tobytes()) == 1


def test_each_output_gets_its_own_likelihood():
    (X, first), second = sample("gaussian"), sample("poisson")[1]
    model = FeatureGPRegressor().fit(X, np.column_stack([first, second]))
    assert model.likelihood_ == [fitted("gaussian").likelihood_, fitted("poisson").likelihood_]
    assert model.noise_variance_.shape == model.mean_.shape == (2,)
    assert_allclose(model.predict_quantiles(GRID, 0.8)[:, 1], fitted("poisson").predict_quantiles(GRID, 0.8))


@pytest.mark.parametrize(
    ("parameters", "y", "message"),
    [
        ({"likelihood": "gamma"}, [1, 2, 3], "likelihood must be one of"),
        ({"likelihood": "lognormal"}, [1, 0, 3], "needs positive targets, but y has 0"),
        ({"likelihood": "poisson"}, [1, 2.5, 3], "needs counts.*2.5"),
        ({"likelihood": "poisson"}, [1, -2, 3], "needs counts.*-2"),
        ({"likelihood": "poisson", "noise_variance": 1}, [1, 2, 3], "leave out noise_variance"),
        ({"likelihood": "lognormal", "mean": 0}, [1, 2, 3], "mean is in the units of y"),
    ],
)
def test_what_a_likelihood_cannot_describe_is_refused(parameters, y, message):
    with pytest.raises(ValueError, match=message):
        FeatureGPRegressor(**parameters).fit([[0], [1], [2]], y)


@pytest.mark.parametrize("likelihood", ["auto", *NAMED])
@pytest.mark.parametrize("y", [[3.0], [2.0, 5.0], [4.0] * 20], ids=["one row", "two rows", "constant"])
def test_degenerate_targets_give_finite_intervals_around_them(likelihood, y):
    X = np.arange(len(y))[:, None]
    lower, upper = FeatureGPRegressor(likelihood=likelihood).fit(X, y).predict_interval(X).T
    assert ((lower <= y) & (y <= upper) & np.isfinite(upper - lower)).all()
