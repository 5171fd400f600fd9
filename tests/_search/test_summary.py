"""``summary()`` and ``simplest_tied``."""

import numpy as np
import pytest
from scipy import stats
from search_helpers import ROWS, Bowl, bowl, jitter, search_bowl
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import ElasticNet
from sklearn.metrics import make_scorer, max_error
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from skbayes import Integer, Real, simplest_tied
from skbayes._search.ties import tied_rows


def test_pure_noise_loses_most_of_its_optimism():
    summaries = [
        search_bowl(scoring=lambda m, X, s=seed: jitter(m.a, m.b, X[0, 0], s), random_state=seed)
        .fit(ROWS)
        .summary()
        for seed in range(12)
    ]
    optimism = np.mean([summary.best_score for summary in summaries])
    assert abs(np.mean([summary.corrected_score for summary in summaries])) < 0.4 * optimism
    assert np.mean([s.corrected_interval[0] < 0 < s.corrected_interval[1] for s in summaries]) > 0.9


@pytest.mark.parametrize("offset", [0, 10])
def test_a_real_lead_is_kept(offset):
    search = search_bowl(Bowl(noise=0.001, offset=offset)).fit(ROWS)
    assert search.summary().corrected_score == pytest.approx(
        bowl(**search.best_params_) + 2 * offset, abs=0.002
    )


def test_importance_and_edges():
    space = {"a": Real(0, 1), "b": Integer(1, 9), "c": ["x", "y"], "noise": Real(0, 1)}

    def scorer(model, X):
        return -40 * (model.a - 0.5) ** 2 + 0.4 * model.b + 0.8 * (model.c == "y")

    summary = search_bowl(space=space, scoring=scorer, n_iter=35).fit(ROWS).summary()
    assert list(summary.importance) == ["a", "b", "c", "noise"]
    assert sum(summary.importance.values()) == pytest.approx(1)
    assert summary.edges["b"] == "high" and not {"a", "c"} & summary.edges.keys()
    assert summary.n_fits + summary.n_fits_saved == 175


@pytest.mark.filterwarnings("ignore:One or more of the test scores")
def test_failures_are_grouped_and_text_stays_text():
    search = search_bowl(Bowl(fail_above=0.6), {"a": [0.1, 0.3, 0.7, 0.8], "c": ["<script>$x$"]})
    with pytest.warns(FitFailedWarning):
        summary = search.fit(ROWS).summary()
    assert summary.failures == {"ArithmeticError: a is too <large>": 10}
    assert not summary.more_search_may_pay
    assert "<script>$x$" in repr(summary) and "<large>" in repr(summary)
    assert "&lt;script&gt;" in summary._repr_html_() and "<large>" not in summary._repr_html_()


def test_more_search_pays_only_while_much_is_unknown():
    assert search_bowl(Bowl(noise=0.003), n_iter=5).fit(ROWS).summary().more_search_may_pay
    assert not search_bowl(Bowl(noise=0.003, offset=0.01), n_iter=40).fit(ROWS).summary().more_search_may_pay


@pytest.mark.parametrize(
    "arguments", [{"cv": ShuffleSplit(1)}, {"space": {}}, {"scoring": lambda *_: 0}, {"n_iter": 1}]
)
def test_degenerate_searches_have_a_summary(arguments):
    search = search_bowl(**arguments).fit(ROWS)
    summary = search.summary()
    assert summary.tied[0] == search.best_index_ and "nan" not in repr(summary)
    assert np.isnan(summary.corrected_score) == ("cv" in arguments)


def test_ties_match_scipys_paired_test_with_the_correction():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(60, 5)) + 30 * rng.normal(size=5) - np.linspace(0, 4, 60)[:, None]
    best = scores.mean(axis=1).argmax()
    others = np.delete(np.arange(60), best)
    t = np.array([stats.ttest_rel(scores[best], scores[row]).statistic for row in others]) * np.sqrt(
        0.2 / 0.45
    )
    assert set(tied_rows(scores)) == {best, *others[stats.t.sf(t, 4) > 0.05]} != set(range(60))


@pytest.mark.parametrize("complexity", ["c", lambda params: params["c"] or 99])
def test_simplest_tied(complexity):
    def scorer(model, X):
        depth = model.c or 99
        return min(depth, 3) + 1e-4 * depth + 0.05 * jitter(depth, X[0, 0]) + 0.1 * X[0, 0]

    grid = {"c": [None, 9, 5, 3, 2, 1]}
    arguments = {"scoring": scorer, "refit": simplest_tied(complexity)}
    assert search_bowl(space=grid, **arguments).fit(ROWS).best_params_ == {"c": 3}
    assert GridSearchCV(Bowl(), grid, **arguments).fit(ROWS).best_params_ == {"c": 3}


@pytest.mark.parametrize(
    ("refit", "message"),
    [
        (simplest_tied("depth"), "no parameter"),
        (simplest_tied("c"), "cannot order"),
        (simplest_tied("a", "f1"), "no metric"),
    ],
)
def test_simplest_tied_is_checked_before_the_search(refit, message):
    with pytest.raises(ValueError, match=message):
        search_bowl(Bowl(fail_above=-1), {"a": Real(0, 1), "c": [1, "auto"]}, refit=refit).fit(ROWS)


@pytest.mark.parametrize("unit", [1e200, 1e-200])
def test_the_summary_scales_with_the_scores(unit):
    def summarize(factor):
        space = {"a": [0.2, 0.28, 0.3, 0.32, 0.9], "b": [0.68, 0.7]}
        return search_bowl(space=space, scoring=lambda m, X: factor * m.score(X)).fit(ROWS).summary()

    plain, scaled = summarize(1), summarize(unit)
    assert plain.corrected_score < plain.best_score
    assert scaled.tied == plain.tied and 1 < len(plain.tied) < 10
    assert scaled.corrected_score / unit == pytest.approx(plain.corrected_score)
    np.testing.assert_allclose(np.array(scaled.corrected_interval) / unit, plain.corrected_interval)


def own_loss(model, X, y):
    return -1.0


@pytest.mark.parametrize(
    ("model", "arguments", "name"),
    [
        (make_pipeline(DecisionTreeRegressor()), {}, "r2"),
        (DecisionTreeClassifier(), {}, "accuracy"),
        (DecisionTreeClassifier(), {"constraints": {"recall": (0, None)}}, "accuracy"),
        (DecisionTreeClassifier(), {"objectives": ["recall"]}, "recall"),
        (DecisionTreeClassifier(), {"scoring": "neg_brier_score"}, "neg_brier_score"),
        (DecisionTreeClassifier(), {"scoring": {"a": "f1", "hits": "accuracy"}, "refit": "hits"}, "hits"),
        (
            DecisionTreeRegressor(),
            {"scoring": make_scorer(max_error, greater_is_better=False)},
            "neg_max_error",
        ),
        (DecisionTreeRegressor(), {"scoring": own_loss}, "own_loss"),
        (Bowl(), {}, "Bowl.score"),
    ],
)
def test_the_summary_names_its_metric(model, arguments, name):
    summary = search_bowl(model, {}, cv=2, **arguments).fit(ROWS, np.arange(20) % 2).summary()
    assert name in summary.metric and f"Best mean {summary.metric}:" in repr(summary)


@pytest.mark.parametrize(
    ("model", "values", "name", "edge", "has_room"),
    [
        (ElasticNet(), [0.2, 0.5, 1], "l1_ratio", "high", False),
        (ElasticNet(), stats.uniform(0.5, 0.5), "l1_ratio", "high", False),
        (ElasticNet(), Real(0.2, 0.95), "l1_ratio", "high", True),
        (ElasticNet(), [1, 10, 100], "alpha", "low", True),
        (
            make_pipeline(DecisionTreeRegressor()),
            Integer(1, 9),
            "decisiontreeregressor__min_samples_leaf",
            "low",
            False,
        ),
        (DecisionTreeRegressor(), Integer(2, 9), "min_samples_leaf", "low", True),
        (DecisionTreeRegressor(), Integer(1, 3), "max_features", "high", False),
        ("lightgbm.LGBMRegressor", [0.2, 0.5, 1.0], "feature_fraction", "high", False),
        ("lightgbm.LGBMRegressor", [2, 4, 8], "num_leaves", "low", False),
        ("xgboost.XGBRegressor", [0, 1, 2], "gamma", "low", False),
        ("xgboost.XGBRegressor", [0.25, 0.5, 1], "reg_lambda", "high", True),
    ],
)
def test_no_advice_to_go_past_a_hard_bound(model, values, name, edge, has_room):
    if isinstance(model, str):
        library, cls = model.split(".")
        model = getattr(pytest.importorskip(library), cls)(n_estimators=1, n_jobs=1, verbosity=0)

    def scorer(model, X, y):
        return model.get_params()[name] * (1 if edge == "high" else -1)

    search = search_bowl(model, {name: values}, scoring=scorer, n_iter=9, cv=2, refit=True)
    summary = search.fit(np.random.default_rng(0).normal(size=(20, 3)), ROWS[:, 0]).summary()
    assert summary.edges == ({name: edge} if has_room else {})
    assert ("try widening" in repr(summary)) == has_room
