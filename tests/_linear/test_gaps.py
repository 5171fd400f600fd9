"""Gaps as unknowns, against closed forms and simulations."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_selection import RFE, SelectFromModel

from skbayes import BayesianLinearClassifier, BayesianLinearRegressor, Gaussian


def confounded(n, rng, by_treatment=False):
    """A useless treatment, given to the severe cases."""
    severity = rng.normal(size=n)
    treated = 1.0 * (severity + rng.normal(size=n) > 0)
    is_gap = rng.random(n) < (0.1 + 0.2 * treated if by_treatment else 0.2)
    return np.column_stack([treated, np.where(is_gap, np.nan, severity)]), 2 * severity


@pytest.mark.parametrize("by_treatment", [False, True])
@pytest.mark.parametrize("prior", ["ridge", "flat"])
@pytest.mark.slow
def test_intervals_cover_with_gaps_in_a_confounder(prior, by_treatment):
    rng, hits = np.random.default_rng(0), []
    for _ in range(60):
        X, f = confounded(400, rng, by_treatment)
        lower, upper = BayesianLinearRegressor(prior).fit(X, f + rng.normal(size=400)).coef_interval().T
        hits.append((lower < [0, 2]) & (upper > [0, 2]))
    assert np.mean(hits, axis=0).min() > 0.88


@pytest.mark.parametrize("likelihood", ["student", "lognormal", "poisson", "logistic"])
def test_every_likelihood_sees_through_the_gaps(likelihood):
    rng = np.random.default_rng(0)
    X, f = confounded(8000, rng)
    if likelihood == "logistic":
        model = BayesianLinearClassifier().fit(X, f / 2 + rng.logistic(size=8000) > 0)
    else:
        noisy = f / 2 + rng.normal(size=8000)
        y = {"student": noisy, "lognormal": np.exp(noisy), "poisson": rng.poisson(np.exp(f / 2))}[likelihood]
        model = BayesianLinearRegressor(likelihood=likelihood).fit(X, y)
    assert (abs(np.ravel(model.coef_) - [0, 1]) < 3 * model.summary()["std"][1:]).all()


def test_a_confounder_may_be_a_category():
    rng = np.random.default_rng(0)
    stage = rng.integers(3, size=5000)
    treated = stage + rng.normal(size=5000) > 1
    X = pd.DataFrame(
        {"treated": treated, "stage": np.where(rng.random(5000) < 0.3, None, np.array(list("abc"))[stage])}
    )
    for prior in "ridge", "flat":
        model = BayesianLinearRegressor(prior).fit(X, 2.0 * stage + rng.normal(size=5000))
        assert abs(model.coef_[0]) < 0.1
        assert_allclose(model.contrasts("stage")["mean"], [2, 4], atol=0.15)
        assert np.isfinite(model.predict_interval(X)).all()


@pytest.mark.parametrize("share", [0, 0.05, 0.5])
def test_a_prediction_is_the_conditional_of_the_joint_normal(share):
    rng, coef = np.random.default_rng(0), np.array([5.0, 1, -2])
    cov = np.array([[1, 0.8, 0.3], [0.8, 1, 0], [0.3, 0, 2]])
    X = rng.multivariate_normal([10, 0, -5], cov, 20_000)
    y = X @ coef + rng.normal(0, 0.3, len(X))
    model = BayesianLinearRegressor().fit(np.where(rng.random(X.shape) < share, np.nan, X), y)
    assert_allclose(model.noise_variance_, 0.09, rtol=0.08)
    joint = np.vstack([np.eye(3), coef]) @ Gaussian([10, 0, -5], cov)
    for known in [1], [1, 2], [0, 2]:
        row = np.full(3, np.nan)
        row[known] = np.array([11, 1, -4])[known]
        expected, (mean, std) = (
            joint.conditional(known, row[known])[-1],
            model.predict([row], return_std=True),
        )
        assert_allclose(mean, expected.mean, atol=0.1)
        assert_allclose(std**2, expected.std**2 + 0.09, rtol=0.06)


def test_a_gap_that_says_something_of_y_is_learned_beside_the_coefficients():
    rng = np.random.default_rng(0)
    X, is_gap = rng.normal(size=(500, 2)), rng.random(500) < 0.2
    y = X[:, 0] + 8 * is_gap + rng.normal(0, 0.3, 500)
    X[is_gap, 1] = np.nan
    model = BayesianLinearRegressor().fit(X, y)
    assert_allclose(model.coef_, [1, 0], atol=0.05)
    assert_allclose(model.predict([[0, 0], [0, np.nan]], return_std=True), [[0, 8], [0.3, 0.3]], atol=0.1)
    assert_allclose(model.summary().parts[-1]["mean"], 8, atol=0.1)


@pytest.mark.parametrize("is_category", [False, True])
def test_a_gap_may_hide_nothing(is_category):
    rng = np.random.default_rng(0)
    area, has_garage = rng.normal(size=400), rng.random(400) < 0.7
    cars = 1 + (area + rng.normal(size=400) > 0)
    y = area + 3 * cars * has_garage + rng.normal(0, 0.2, 400)
    X = pd.DataFrame({"area": area, "cars": np.where(has_garage, cars, np.nan)})
    X = X.astype({"cars": "category"}) if is_category else X
    mean, std = (model := BayesianLinearRegressor().fit(X, y)).predict(X[~has_garage], return_std=True)
    assert model.summary()["hides"] == ["nothing"]
    assert_allclose([mean, std], [area[~has_garage], np.full(len(std), 0.2)], atol=0.06)
    hidden = BayesianLinearRegressor().fit(X, y + 3 * cars * ~has_garage)
    assert hidden.summary()["hides"] == ["a value"]


@pytest.mark.parametrize("share", [0.6, 0.95, 0.99])
def test_useless_columns_with_few_values_change_little(share):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(1000, 11))
    f = X[:, :3].sum(axis=1)
    X[:, 3:][rng.random((1000, 8)) < share] = np.nan
    targets = f + rng.normal(size=1000), f + rng.logistic(size=1000) > 0
    for model, y in zip([BayesianLinearRegressor(), BayesianLinearClassifier()], targets, strict=True):
        expected = model.fit(X[:, :3], y).coef_interval()
        assert_allclose(model.fit(X, y).coef_interval()[..., :3, :], expected, atol=0.15)


def test_a_confounder_with_few_values_still_hides_the_others():
    rng = np.random.default_rng(0)
    severity = rng.normal(size=2000)
    X = np.column_stack(
        [severity + rng.normal(size=2000) > 0, np.where(rng.random(2000) < 0.95, np.nan, severity)]
    )
    model = BayesianLinearRegressor().fit(X, 2 * severity + rng.normal(size=2000))
    assert model.summary()["hides"] == ["a value"] and abs(model.coef_[0]) < 0.7  # Unadjusted, it is 2.3.


def test_precise_rows_have_no_more_say_in_what_a_gap_hides():
    X, f = confounded(600, rng := np.random.default_rng(0))
    scales, row = np.where(np.arange(600) < 3, 0.01, 1), [[1, np.nan]]
    y = f + scales * rng.normal(size=600)
    precise, plain = (
        BayesianLinearRegressor().fit(X, y, noise_scale=scales),
        BayesianLinearRegressor().fit(X, y),
    )
    assert_allclose(precise.predict(row, return_std=True), plain.predict(row, return_std=True), rtol=0.1)


def test_a_wide_table_finds_the_columns_that_tell_of_a_gap(monkeypatch):
    monkeypatch.setattr("skbayes._linear.gaps.BLOCK_TERMS", 4)
    monkeypatch.setattr("skbayes._linear.gaps.N_HELPERS", 2)
    rng = np.random.default_rng(0)
    X, f = confounded(3000, rng)
    X = np.column_stack([X[:, 0], rng.normal(size=(3000, 12)), X[:, 1]])
    assert abs(BayesianLinearRegressor().fit(X, f + rng.normal(size=3000)).coef_[0]) < 0.12


def test_each_output_weighs_the_gaps_in_its_own_way():
    X, f = confounded(100, rng := np.random.default_rng(0))
    Y = np.column_stack([f, 0 * f]) + rng.normal(size=(100, 2))
    model, rows = BayesianLinearRegressor().fit(X, Y), [[0, np.nan], [1, 1]]
    assert_allclose(model.coef_interval(), [BayesianLinearRegressor().fit(X, y).coef_interval() for y in Y.T])
    assert_allclose(
        model.sample_y(rows, 20_000, 0).std(axis=2), model.predict(rows, True, False, False)[1], rtol=0.03
    )


def test_a_gaussian_prior_has_no_variable_for_gaps():
    X, f = confounded(50, np.random.default_rng(0))
    assert_allclose(BayesianLinearRegressor(Gaussian([3, 1], 1e-10)).fit(X, f).coef_, [3, 1], atol=1e-3)
    with pytest.raises(ValueError, match="none for the intercept or for gaps"):
        BayesianLinearRegressor(Gaussian([3, 1, 0], 1)).fit(X, f)


def test_left_out_rows_with_gaps_are_predicted_as_by_a_refit():
    rng = np.random.default_rng(0)
    X, f = confounded(200, rng)
    model = BayesianLinearRegressor("flat").fit(X, y := f + rng.normal(size=200))
    mean, std = model.predict_loo(X, y, return_std=True)
    for row in 0, np.isnan(X[:, 1]).argmax():
        refit = BayesianLinearRegressor("flat").fit(np.delete(X, row, 0), np.delete(y, row))
        assert_allclose(np.ravel(refit.predict(X[[row]], return_std=True)), [mean[row], std[row]], atol=0.03)
    for other in (X, y + 1), (X + 1, y), (X[1:], y[1:]):
        with pytest.raises(ValueError, match="these differ"):
            model.predict_loo(*other)


@pytest.mark.parametrize("selector", [SelectFromModel, RFE])
@pytest.mark.parametrize("model", [BayesianLinearRegressor(), BayesianLinearClassifier()])
def test_selectors_choose_among_the_users_columns(selector, model):
    X = np.random.default_rng(0).normal(size=(300, 4))
    y = np.sign(X[:, 3] + X[:, 1])
    X[::7, 0] = X[::9, 3] = np.nan
    assert selector(model).fit(X, y).get_support().tolist() == [False, True, False, True]


def test_a_selector_is_told_that_levels_are_no_columns():
    X = pd.DataFrame({"x": np.arange(30.0), "town": list("abc") * 10})
    selector = SelectFromModel(BayesianLinearRegressor())
    with pytest.raises(ValueError, match="4 terms for the 2 columns"):
        selector.fit(X, X["x"] ** 2).get_support()
    assert selector.estimator_.coef_.shape == (4,)


def test_a_column_that_wakes_late_in_a_stream_takes_its_own_place(monkeypatch):
    monkeypatch.setattr("skbayes._linear.update.MAX_OPEN_ROWS", 20)
    monkeypatch.setattr("skbayes._utils.tables.schema.MAX_OPEN_ROWS", 20)
    X = np.random.default_rng(0).normal([100, 0], size=(600, 2))
    y = X @ [1, 2]
    X[:50, 0] = np.nan
    model = BayesianLinearRegressor().partial_fit(X[:50], y[:50]).partial_fit(X[50:], y[50:])
    assert_allclose(model.coef_, [1, 2], atol=0.05)
    assert_allclose(model.predict([[np.nan, 0]]), 100, atol=0.5)
