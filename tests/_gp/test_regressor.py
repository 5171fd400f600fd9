"""FeatureGPRegressor as its users meet it."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as sk
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, PolynomialFeatures, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from skbayes import FeatureGPRegressor


def sine(n_rows=200, seed=0, periods=2, noise=0.2):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 2 * np.pi * periods, n_rows)
    return x[:, None], np.sin(x) + noise * rng.normal(size=n_rows)


def table(n_rows=60, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    return X, np.sin(2 * X[:, 0]) + 0.5 * X[:, 1] + 0.1 * rng.normal(size=n_rows)


def coverage(model, X, y):
    lower, upper = model.predict_interval(X).T
    return np.mean((lower < y) & (y < upper))


def frozen(model, **changes):
    """Return an unfitted copy with the hyperparameters that the model has learned."""
    learned = {"kernel": model.kernel_, "noise_variance": model.noise_variance_, "mean": model.mean_}
    return clone(model).set_params(**learned, optimizer=None, **changes)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "parameters",
    [
        {},
        pytest.param({"features": PolynomialFeatures(1)}, marks=pytest.mark.slow),
    ],
    ids=["default", "features"],
)
def test_scikit_learn_contract(parameters):
    check_estimator(FeatureGPRegressor(**parameters))


class TestDefaults:
    @pytest.mark.parametrize(
        "change",
        [
            pytest.param(lambda X, y: (X, y), id="plain"),
            pytest.param(lambda X, y: (X, 5e7 + 1e6 * y), id="millions"),
            pytest.param(lambda X, y: (X, 1e-9 * y), id="billionths"),
            pytest.param(lambda X, y: ((1.7e18 + 1e14 * X).astype(np.int64), y), id="timestamps"),
            pytest.param(lambda X, y: (X.astype(np.float32), y.astype(np.float32)), id="float32"),
            pytest.param(lambda X, y: (np.hstack([X, 1e12 * sine(len(X), 9)[0]]), y), id="useless column"),
            pytest.param(lambda X, y: (np.hstack([X, np.full_like(X, 0.1)]), y), id="constant column"),
            pytest.param(lambda X, y: (X.round(1), y), id="repeated inputs"),
        ],
    )
    def test_noisy_sine_in_any_form(self, change):
        X, y = change(*sine(1200))
        model = FeatureGPRegressor().fit(X[:200], y[:200])
        assert model.score(X[200:], y[200:]) > 0.91  # the noise allows 0.926
        assert 0.92 < coverage(model, X[200:], y[200:]) < 0.98
        assert np.sqrt(model.noise_variance_) / y.std() == pytest.approx(0.27, abs=0.04)

    @pytest.mark.parametrize(("n_rows", "periods"), [(30, 3), (300, 50), (900, 120)])
    def test_fast_oscillation_is_not_taken_for_noise(self, n_rows, periods):
        model = FeatureGPRegressor().fit(*sine(n_rows, periods=periods))
        assert model.score(*sine(500, 1, periods)) > 0.7

    def test_fast_oscillation_is_found_among_useless_columns(self):
        x, y = sine(600, periods=25)
        X = np.hstack([np.random.default_rng(1).normal(size=(600, 4)), x])
        assert FeatureGPRegressor().fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.85

    def test_a_wild_input_does_not_set_the_scale(self):
        X, y = sine(60)
        X[0] = -999_999_999
        assert FeatureGPRegressor().fit(X, y).score(*sine(seed=1)) > 0.85

    @pytest.mark.parametrize("column", [0, 2])
    @pytest.mark.parametrize("likelihood", ["gaussian", "auto"])
    def test_the_size_of_a_code_for_missing_hardly_matters(self, column, likelihood):
        (X, y), new = table(150), table(9, 1)[0]
        predictions = []
        for code in (-1e6, -1e15):
            X[:5, column] = code
            predictions.append(
                FeatureGPRegressor(likelihood=likelihood).fit(X, y).predict(new, return_std=True)
            )
        assert_allclose(*predictions, atol=0.06)

    def test_detail_in_one_column_is_found_beneath_a_trend_in_others(self):
        rng = np.random.default_rng(0)
        X = rng.uniform(0, 6, size=(300, 4))
        y = 0.3 * np.sin(8 * X[:, 0]) + X[:, 1] + X[:, 2] + 0.02 * rng.normal(size=300)
        assert FeatureGPRegressor().fit(X, y).noise_variance_ == pytest.approx(0.02**2, rel=0.3)

    def test_fast_wiggles_on_a_slow_trend_are_not_taken_for_noise(self):
        X, y = sine(900, periods=60, noise=0.1)
        assert FeatureGPRegressor().fit(X, y + 5 * np.sin(X[:, 0] / 60)).noise_variance_ < 0.02

    @pytest.mark.parametrize("seed", range(4))
    def test_noise_is_not_taken_for_signal(self, seed):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(600, 2)), rng.normal(size=600)
        assert FeatureGPRegressor().fit(X[:100], y[:100]).score(X[100:], y[100:]) > -0.15

    def test_copies_of_rows_do_not_pass_for_a_lack_of_noise(self):
        X, y = sine()
        rows = np.random.default_rng(0).integers(200, size=400)
        model = FeatureGPRegressor().fit(X[rows], y[rows])
        assert model.noise_variance_ == pytest.approx(0.04, rel=0.3)
        assert model.score(*sine(seed=1)) > 0.9

    def test_a_function_without_noise_is_interpolated(self):
        model = FeatureGPRegressor().fit(*sine(60, noise=0))
        X, y = sine(seed=1, noise=0)
        assert_allclose(model.predict(X), y, atol=2e-3)

    def test_smoothness_follows_the_data(self):
        X, y = sine(300, noise=0.02)
        walk = np.random.default_rng(0).normal(size=300).cumsum()
        assert FeatureGPRegressor().fit(X, y).kernel_.k2.nu >= 2.5
        assert FeatureGPRegressor().fit(np.arange(300)[:, None], walk).kernel_.k2.nu == 0.5

    def test_relevance_equals_the_shares_of_variance(self):
        X, y = table(200)
        assert_allclose(
            FeatureGPRegressor().fit(X * [1, 1e6, 1e-6], y).relevance_, [2 / 3, 1 / 3, 0], atol=0.08
        )

    @settings(derandomize=True, deadline=None, max_examples=8)
    @given(st.integers(-30, 30), st.integers(-30, 30), st.floats(-1e3, 1e3))
    def test_units_and_order_change_nothing(self, x_power, y_power, shift):
        X, y = table(40)
        plain = FeatureGPRegressor().fit(X, y)
        moved, unit = (X + shift) * 10.0 ** np.array([x_power, 0, -x_power]), 10.0**y_power
        model = FeatureGPRegressor().fit(moved[::-1], unit * (y[::-1] + shift))
        mean, std = model.predict(moved, return_std=True)
        assert_allclose([mean / unit - shift, std / unit], plain.predict(X, return_std=True), atol=1e-6)
        assert model.log_marginal_likelihood_value_ + 40 * np.log(unit) == pytest.approx(
            plain.log_marginal_likelihood_value_
        )

    @pytest.mark.parametrize("container", [np.ndarray.tolist, pd.DataFrame, pl.DataFrame, np.asfortranarray])
    def test_containers(self, container):
        X, y = table()
        assert_allclose(
            FeatureGPRegressor().fit(container(X), list(y)).predict(container(X)),
            FeatureGPRegressor().fit(X, y).predict(X),
        )

    @pytest.mark.parametrize("library", ["numpy", "list", "pandas", "pandas with a zone", "polars"])
    def test_dates_mean_the_same_in_every_resolution(self, library):
        X, y = sine()
        seconds = (1.7e9 + 86400 * X[:, 0]).astype(int)

        def dated(unit):
            dates = seconds.astype("datetime64[s]").astype(f"datetime64[{unit}]")
            if library == "numpy":
                return dates[:, None]
            if library == "list":
                return [[date] for date in dates]
            if library == "pandas with a zone":
                dates = pd.Series(dates).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
            return (pl if library == "polars" else pd).DataFrame({"when": dates, "flag": np.ones(200, bool)})

        plain = seconds.astype("datetime64[s]")[:, None]
        expected = FeatureGPRegressor().fit(plain, y).predict(plain)
        assert_allclose(FeatureGPRegressor().fit(dated("ms"), y).predict(dated("ns")), expected, atol=1e-6)

    def test_a_very_wide_table_shares_one_length_scale(self):
        rng = np.random.default_rng(0)
        hidden, units = rng.normal(size=(200, 2)), 10 ** rng.uniform(-3, 3, 1100)
        X = (hidden @ rng.normal(size=(2, 1100)) + rng.normal(size=(200, 1100))) * units
        y = np.sin(hidden[:, 0]) + 0.1 * rng.normal(size=200)
        model = FeatureGPRegressor(likelihood="gaussian").fit(X[:100], y[:100])
        assert model.score(X[100:], y[100:]) > 0.85
        relative = np.log(model.kernel_.k2.length_scale / X[:100].std(axis=0))
        assert np.mean(abs(relative - np.median(relative)) < 1e-9) > 0.99
        assert_allclose(frozen(model).fit(X[:100], y[:100]).predict(X), model.predict(X))


class TestKernels:
    @pytest.mark.parametrize(
        "kernel",
        [
            2.0 * sk.Matern([1.0, 2.0, 3.0], nu=0.5),
            sk.RBF(2.0) * sk.RationalQuadratic() + sk.DotProduct(0.5) + sk.WhiteKernel(0.2),
            sk.DotProduct() ** 2,
            0.5 * sk.DotProduct(0.0, "fixed"),
        ],
        ids=repr,
    )
    def test_given_values_equal_scikit_learn(self, kernel):
        (X, y), new = table(), table(9, 1)[0]
        ours = FeatureGPRegressor(kernel, noise_variance=0.05, mean=0, optimizer=None).fit(X, y)
        theirs = GaussianProcessRegressor(kernel, alpha=0.05, optimizer=None).fit(X, y)
        mean, cov = theirs.predict(new, return_cov=True)
        cov += 0.05 * np.eye(9)
        assert_allclose(ours.predict(new, return_cov=True)[1], cov, atol=1e-10)
        assert_allclose(ours.predict(new, return_std=True), [mean, cov.diagonal() ** 0.5], atol=1e-10)
        assert ours.log_marginal_likelihood_value_ == pytest.approx(
            theirs.log_marginal_likelihood_value_, rel=1e-10
        )

    @pytest.mark.parametrize(
        "signal", [1.0 * sk.RBF([1.0, 1.0]), 1.0 * sk.Matern(), 1.0 * sk.RBF() ** 2], ids=repr
    )
    def test_learning_reaches_scikit_learns_optimum(self, signal):
        X, y = table()
        ours = FeatureGPRegressor(signal + sk.WhiteKernel(), mean=0).fit(X[:, :2], y)
        theirs = GaussianProcessRegressor(signal + sk.WhiteKernel()).fit(X[:, :2], y)
        assert ours.log_marginal_likelihood_value_ > theirs.log_marginal_likelihood_value_ - 0.1
        theta = np.append(ours.kernel_.theta, np.log(ours.noise_variance_))
        assert theirs.log_marginal_likelihood(theta) == pytest.approx(ours.log_marginal_likelihood_value_)

    def test_fitted_attributes_rebuild_the_model(self):
        X, y = table()
        model = FeatureGPRegressor(likelihood="gaussian").fit(1e7 * X, 1e-8 * y)
        assert_allclose(
            frozen(model).fit(1e7 * X, 1e-8 * y).predict(2e7 * X, True), model.predict(2e7 * X, True)
        )

    def test_bounds_and_fixed_values_hold_and_the_argument_is_untouched(self):
        kernel = sk.ConstantKernel(0.7, "fixed") * sk.RBF(5.0, (4.0, 9.0)) + sk.WhiteKernel(1.0, (0.9, 2.0))
        model = FeatureGPRegressor(kernel, mean=0.25).fit(*sine())
        assert (model.kernel_.k1.constant_value, model.mean_, kernel.k1.k2.length_scale) == (0.7, 0.25, 5.0)
        assert 4 - 1e-9 <= model.kernel_.k2.length_scale <= 9 + 1e-9
        assert model.noise_variance_ == pytest.approx(0.9)

    def test_default_bounds_give_way_to_the_units_of_the_data(self):
        X, y = sine()
        model = FeatureGPRegressor(1.0 * sk.RBF() + sk.WhiteKernel()).fit(1e9 + 1e7 * X, 1e6 * y)
        assert model.score(1e9 + 1e7 * X, 1e6 * y) > 0.9
        assert (model.kernel_.bounds[:, 0] < model.kernel_.theta).all()
        assert (model.kernel_.bounds[:, 1] > model.kernel_.theta).all()

    def test_a_kernel_without_a_fast_path_also_finds_its_length_in_any_units(self):
        X, y = sine(100)
        squared, plain = (FeatureGPRegressor(1.0 * k).fit(1e9 * X, y) for k in (sk.RBF() ** 2, sk.RBF()))
        assert_allclose(squared.predict(1e9 * X), plain.predict(1e9 * X), atol=0.01)

    def test_a_linear_kernel_far_from_its_origin_warns(self):
        X, y = sine(30)
        with pytest.warns(UserWarning, match="column 'x0' lies .* Centre it"):
            FeatureGPRegressor(1.0 * sk.RBF() + 1.0 * sk.DotProduct()).fit(2000 + X, y)

    def test_a_kernel_without_an_amplitude_warns_when_it_cannot_reach_y(self):
        X, y = sine()
        with pytest.warns(UserWarning, match=r"1\.0 \* kernel"):
            FeatureGPRegressor(sk.RBF()).fit(X, 1e3 * y)

    def test_trend_and_season_extrapolate(self):
        rng = np.random.default_rng(0)
        t = np.arange(300)[:, None] / 12
        y = 300 + 1.5 * t[:, 0] + 3 * np.sin(2 * np.pi * t[:, 0]) + 0.3 * rng.normal(size=300)
        kernel = 1.0 * sk.RBF(30.0) + 1.0 * sk.ExpSineSquared(1.0, 1.0)
        model = FeatureGPRegressor(kernel).fit(t[:250], y[:250])
        assert model.kernel_.k2.k2.periodicity == pytest.approx(1, abs=0.01)
        assert np.sqrt(np.mean((model.predict(t[250:]) - y[250:]) ** 2)) < 0.5

    def test_what_is_not_given_is_learned_even_without_an_optimizer(self):
        X, y = sine()
        model = FeatureGPRegressor(sk.RBF(1.5), optimizer=None).fit(X, y + 100)
        assert model.kernel_ == sk.RBF(1.5)
        assert (model.noise_variance_, model.mean_) == (
            pytest.approx(0.04, rel=0.25),
            pytest.approx(100, abs=1),
        )

    def test_a_noise_of_zero_interpolates(self):
        X, y = sine(30, noise=0)
        assert_allclose(FeatureGPRegressor(noise_variance=0).fit(X, y).predict(X), y, atol=1e-3)

    def test_kernel_parameters_can_be_searched(self):
        model = FeatureGPRegressor(sk.RBF(), optimizer=None)
        search = GridSearchCV(model, {"kernel__length_scale": [0.01, 1.5, 100]}, cv=2).fit(*sine())
        assert search.best_params_ == {"kernel__length_scale": 1.5}


class TestFeatures:
    @pytest.mark.parametrize("n_features", [20, 200], ids=["weight space", "function space"])
    def test_features_alone_equal_the_linear_kernel(self, n_features):
        (X, y), new = table(), table(9, 1)[0]
        model = FeatureGPRegressor(
            features=RBFSampler(gamma=0.2, n_components=n_features), random_state=0
        ).fit(X, y)
        transform = model.features_.transform
        theirs = GaussianProcessRegressor(model.kernel_, alpha=model.noise_variance_, optimizer=None)
        mean, cov = theirs.fit(transform(X), y - model.mean_).predict(transform(new), return_cov=True)
        assert_allclose(model.predict(new), mean + model.mean_)
        assert_allclose(model.predict(new, return_cov=True, include_noise=False)[1], cov, atol=1e-9)
        assert model.log_marginal_likelihood_value_ == pytest.approx(theirs.log_marginal_likelihood_value_)
        assert model.score(X, y) > 0.6

    def test_few_features_stay_exact_on_many_rows(self):
        X, _ = table(40_000)
        y = X[:, 0] * X[:, 1] + np.random.default_rng(1).normal(size=len(X))
        model = FeatureGPRegressor(features=PolynomialFeatures(2), solver="cholesky").fit(X, y)
        assert model.noise_variance_ == pytest.approx(1, rel=0.03)

    @pytest.mark.parametrize(("units", "offset"), [(1, 2000), (1, 1e6), ([1e-4, 1, 1e4], 0)])
    def test_raw_features_come_close_to_least_squares(self, units, offset):
        X, _ = table(200)
        y = X @ [1, 2, 3] + 0.1 * np.random.default_rng(1).normal(size=200)
        model = FeatureGPRegressor(features=FunctionTransformer()).fit(X * units + offset, y)
        assert_allclose(model.predict(X * units + offset), LinearRegression().fit(X, y).predict(X), atol=0.01)

    def test_a_kernel_acts_on_the_features(self):
        X, y = table()
        inside = FeatureGPRegressor(1.0 * sk.RBF(), features=FunctionTransformer(np.tanh)).fit(X, y)
        assert_allclose(
            inside.predict(X), FeatureGPRegressor(1.0 * sk.RBF()).fit(np.tanh(X), y).predict(np.tanh(X))
        )

    def test_the_transformer_gets_the_frame_with_its_strings(self):
        X, y = table()
        frame = pd.DataFrame({"x": X[:, 1], "kind": np.where(X[:, 0] > 0, "a", "b")})
        features = make_column_transformer((OneHotEncoder(), ["kind"]), (StandardScaler(), ["x"]))
        model = FeatureGPRegressor(features=features).fit(frame, y, sample_weight=np.arange(60) > 0)
        assert list(model.feature_names_in_) == ["x", "kind"]
        assert model.score(frame, y) > 0.5


class TestMethods:
    @pytest.mark.parametrize("features", [None, PolynomialFeatures(2)])
    def test_leave_one_out_equals_refits(self, features):
        X, y = table(25)
        X[20:] = X[[0, 0, 1, 2, 3]]
        counts, scales = np.resize([1, 2, 0, 0.5, 1, 1], 25), np.resize([1.0, 2.0, 0.5], 25)
        model = FeatureGPRegressor(features=features).fit(X, y, sample_weight=counts, noise_scale=scales)
        mean, std = model.predict_loo(X, y, return_std=True)
        for row in range(25):
            refit = frozen(model).fit(X, y, sample_weight=counts * (np.arange(25) != row), noise_scale=scales)
            (expected,), (spread,) = refit.predict(X[[row]], return_std=True, include_noise=False)
            assert mean[row] == pytest.approx(expected)
            assert std[row] ** 2 == pytest.approx(spread**2 + model.noise_variance_ * scales[row] ** 2)

    def test_leave_one_out_refuses_other_rows(self):
        X, y = table()
        model = FeatureGPRegressor().fit(X, y)
        for other in [(X + 1, y), (X, y + 1), (X[:5], y[:5])]:
            with pytest.raises(ValueError, match="that fit saw"):
                model.predict_loo(*other)

    def test_noise_scale_equals_scikit_learns_alpha(self):
        X, y = table()
        scales = np.linspace(0.1, 3, 60)
        ours = FeatureGPRegressor(sk.RBF(), noise_variance=0.1, mean=0, optimizer=None).fit(
            X, y, noise_scale=scales
        )
        theirs = GaussianProcessRegressor(sk.RBF(), alpha=0.1 * scales**2, optimizer=None).fit(X, y)
        assert_allclose(ours.predict(X), theirs.predict(X))

    @pytest.mark.parametrize("unit", [1e-9, 1e9])
    def test_noise_scale_may_be_in_the_units_of_y(self, unit):
        X, y = sine()
        model = FeatureGPRegressor().fit(X, unit * y, noise_scale=np.full(200, 0.2 * unit))
        assert model.noise_variance_ == pytest.approx(1, abs=0.2)

    def test_a_huge_noise_scale_all_but_drops_a_row(self):
        X, y = sine()
        scales = np.where(np.arange(200) < 20, 1e6, 1.0)
        spoiled = y + 0.2 * (scales - 1) * np.random.default_rng(1).normal(size=200)
        model = FeatureGPRegressor().fit(X, spoiled, noise_scale=scales)
        without = FeatureGPRegressor().fit(X[20:], y[20:])
        assert_allclose(model.predict(X, return_std=True), without.predict(X, return_std=True), atol=0.02)

    def test_noise_scale_is_routed(self):
        X, y = sine()
        scales = np.where(np.arange(200) % 2, 1.0, 30.0)
        y = y + 0.2 * (scales - 1) * np.random.default_rng(1).normal(size=200)
        with config_context(enable_metadata_routing=True):
            model = FeatureGPRegressor().set_fit_request(noise_scale=True)
            folds = cross_validate(model, X, y, params={"noise_scale": scales}, cv=2, return_estimator=True)
        assert all(0.02 < fold.noise_variance_ < 0.06 for fold in folds["estimator"])

    def test_each_output_has_its_own_scale_and_noise(self):
        X, y = table()
        Y = np.column_stack([y, 1e6 * (X[:, 2] + np.random.default_rng(1).normal(size=60))])
        model, alone = FeatureGPRegressor().fit(X, Y), [FeatureGPRegressor().fit(X, column) for column in Y.T]
        assert_allclose(model.predict(X, True), np.stack([one.predict(X, True) for one in alone], axis=-1))
        assert_allclose(model.noise_variance_, [one.noise_variance_ for one in alone])
        assert model.log_marginal_likelihood_value_ == pytest.approx(
            sum(one.log_marginal_likelihood_value_ for one in alone)
        )
        assert model.predict(X[:5], return_cov=True)[1].shape == (5, 5, 2)
        assert model.sample_y(X[:5], 4).shape == model.sample_prior(X[:5], 4).shape == (5, 2, 4)
        assert model.relevance_.argmax(axis=1).tolist() == [0, 2]

    def test_density_and_noisy_draws(self):
        X, y = table()
        model = FeatureGPRegressor().fit(X[:50], y[:50])
        mean, std = model.predict(X[50:], return_std=True)
        assert_allclose(model.log_predictive_density(X[50:], y[50:]), stats.norm.logpdf(y[50:], mean, std))
        assert_allclose(model.sample_y(X[50:], 4000, 0, include_noise=True).std(axis=1), std, rtol=0.06)

    def test_prior_draws_before_and_after_fit(self):
        (X, y), rows = sine(), np.array([[0.0], [1.0], [5.0]])
        model = FeatureGPRegressor(4.0 * sk.RBF(2.0), mean=3.0)
        draws = model.sample_prior(rows, 20_000, random_state=0)
        assert_allclose(draws.mean(axis=1), 3, atol=0.05)
        assert_allclose(np.cov(draws), model.kernel(rows), atol=0.15)
        model.fit(X, y)
        assert_allclose(
            np.cov(model.sample_prior(rows, 20_000, 0)),
            model.kernel_(rows),
            atol=0.05 * model.kernel_.k1.constant_value,
        )

    def test_progress_shows_only_on_request(self, capsys):
        FeatureGPRegressor().fit(*sine(30))
        assert capsys.readouterr() == ("", "")
        FeatureGPRegressor(verbose=True).fit(*sine(30))
        assert "log evidence" in capsys.readouterr().err

    @pytest.mark.slow
    def test_an_exact_fit_and_its_predictions_hold_few_large_arrays(self):
        rng = np.random.default_rng(0)
        X, new = rng.normal(size=(1000, 30)), rng.normal(size=(5000, 30))
        tracemalloc.start()
        try:
            FeatureGPRegressor().fit(X, X[:, 0] + rng.normal(size=1000)).predict(new, return_std=True)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert peak < 3 * 8 * 1000**2


class TestBadInput:
    @pytest.mark.parametrize(
        ("parameters", "message"),
        [
            ({"kernel": "rbf"}, "kernel must be None or a kernel object"),
            ({"kernel": sk.RBF([1.0, 2.0])}, "Give one value, or 3"),
            ({"kernel": sk.RBF(-1.0)}, "length_scale of RBF must be positive"),
            ({"kernel": sk.RBF(1.0, (2.0, 1.0))}, "length_scale_bounds"),
            ({"kernel": sk.WhiteKernel()}, "white noise alone"),
            (
                {"kernel": 9.0 * sk.ExpSineSquared(), "optimizer": None, "noise_variance": 0.01},
                "Raise noise_variance",
            ),
            ({"features": sk.RBF()}, "features must be a transformer"),
            ({"features": FunctionTransformer(lambda X: X * np.nan)}, "output of features contains NaN"),
            ({"noise_variance": -1}, "noise_variance must be"),
            ({"noise_variance": np.ones(60)}, "noise_scale"),
            ({"mean": np.nan}, "mean must be"),
            ({"mean": "zero"}, "mean must be"),
            ({"optimizer": "adam"}, "optimizer must be"),
            ({"solver": "svd"}, "solver must be one of"),
            ({"solver_size": 100}, "name a solver"),
            ({"solver": "inducing", "solver_size": 0}, "solver_size"),
        ],
    )
    def test_parameters(self, parameters, message):
        with pytest.raises((ValueError, TypeError), match=message):
            FeatureGPRegressor(**parameters).fit(*table())

    @pytest.mark.parametrize("unit", [1e200, 1e-200])
    def test_magnitudes_whose_squares_leave_floating_point(self, unit):
        X, y = table()
        with pytest.raises(ValueError, match="Column 1 of X"):
            FeatureGPRegressor().fit(X * [1, unit, 1], y)
        with pytest.raises(ValueError, match="Column 0 of y"):
            FeatureGPRegressor().fit(X, y * unit)

    def test_sizes_that_cannot_fit_in_memory(self):
        X, y = table(40_000)
        with pytest.raises(ValueError, match=r"12\.8 GB.*solver='auto'"):
            FeatureGPRegressor(solver="cholesky").fit(X, y)
        with pytest.raises(ValueError, match="return_std"):
            FeatureGPRegressor().fit(X[:20], y[:20]).predict(X, return_cov=True)

    def test_a_refused_fit_keeps_the_last_one(self):
        X, y = table()
        model = FeatureGPRegressor().fit(X, y)
        expected = model.predict(X)
        with pytest.raises(ValueError, match="infinity"):
            model.fit(X[:, :2] + np.inf, y)
        with pytest.raises(ValueError, match="negative"):
            model.fit(X[:, :2], y, sample_weight=-np.ones(60))
        assert_allclose(model.predict(X), expected)


def test_durations_as_targets_are_refused():
    with pytest.raises(ValueError, match="y holds dates or durations"):
        FeatureGPRegressor().fit([[0], [1], [2]], np.array([1, 2, "NaT"], "timedelta64[s]"))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, lambda columns: columns["when"][:, None]])
def test_a_foreign_transformer_with_dates_of_another_resolution_warns(frame):
    dates = np.arange(20).astype("datetime64[D]").astype("datetime64[ms]")
    cast = FunctionTransformer(lambda X: np.asarray(X).astype(float))
    model = FeatureGPRegressor(features=cast).fit(frame({"when": dates}), np.sin(np.arange(20)))
    model.predict(frame({"when": dates}))
    with pytest.warns(UserWarning, match=r"count in \['ns'\], but those of fit counted in \['ms'\]"):
        model.predict(frame({"when": dates.astype("datetime64[ns]")}))
