import numpy as np
import pytest
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose
from sklearn.datasets import make_regression
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import Lasso, Ridge

from skbayes import BayesianOptimizer, BayesSearchCV, Integer, Real, minimize
from skbayes.plot import plot_effect, plot_importance, plot_progress, plot_surrogate

RATE, KIND = r"$\rate$", "_kind $"
KINDS = ["$a$", "_b", None, (1, 2)]


@pytest.fixture(scope="module")
def result():
    space = {
        RATE: Real(1e-4, 1, prior="log-uniform"),
        "depth": Integer(1, 30),
        KIND: KINDS,
        "cap": [1, 2, None],
    }

    def loss(p):
        return (np.log10(p[RATE]) + 2) ** 2 + p["depth"] / 60 + 0.2 * KINDS.index(p[KIND])

    return minimize(loss, space, n_iter=30, random_state=0)


def told(values, space=None, **options):
    optimizer = BayesianOptimizer(space or {"x": Real(0, 10)}, random_state=0, **options)
    for x, value in enumerate(values):
        optimizer.tell({"x": x}, value)
    return optimizer


def test_progress_of_a_search_counts_fits_and_marks_stopped_and_failed(drawn):
    X, y = make_regression(60, 5, noise=10, random_state=0)
    search = BayesSearchCV(
        Ridge(), {"alpha": [-1, 0.1, 1, 2, 5, 10, 30, 100, 300, 1000]}, n_iter=9, scoring="r2", random_state=0
    )
    with pytest.warns((FitFailedWarning, UserWarning)):
        search.fit(X, y)
    ax, results = plot_progress(search), search.cv_results_
    fits, scores = results["n_splits_evaluated"], results["mean_test_score"]
    spent, best = drawn(ax, "best so far").get_data()
    assert list(spent) == list(fits.cumsum())
    assert best[-1] == search.best_score_
    assert list(drawn(ax, "failed").get_xdata()) == list(spent[np.isnan(scores)])
    stopped = set(drawn(ax, "stopped early").get_xdata())
    assert stopped and stopped <= set(spent[fits < 5])
    assert ax.get_ylabel() == "r2"
    assert "ruled out" in plot_surrogate(search).get_legend_handles_labels()[1]


def test_progress_does_not_count_a_result_that_misses_a_limit(drawn):
    X, y = make_regression(60, 5, noise=10, random_state=0)
    search = BayesSearchCV(Ridge(), {"alpha": [300, 1, 100]}, constraints={"r2": (None, 0.8)}).fit(X, y)
    ax, scores = plot_progress(search), search.cv_results_["mean_test_score"]
    assert list(drawn(ax, "best so far").get_ydata()) == list(scores[[0, 0, 2]])
    assert list(drawn(ax, "misses a limit").get_ydata()) == [scores[1]]


@pytest.mark.parametrize(("direction", "sign"), [("minimize", 1), ("maximize", -1)])
def test_progress_keeps_a_wild_result_off_the_scale(direction, sign, drawn):
    ax = plot_progress(told(sign * np.array([np.nan, 3, 1e9, 2, 4, np.inf, 1]), direction=direction))
    assert_allclose(sign * drawn(ax, "best so far").get_ydata(), [np.nan, 3, 3, 2, 2, 2, 1])
    assert list(drawn(ax, "off the scale").get_xdata()) == [3]
    assert list(drawn(ax, "failed").get_xdata()) == [1, 6]
    assert np.ptp(ax.get_ylim()) < 4


def test_effect_is_the_prediction_through_the_best_trial(result, drawn, printed):
    ax = plot_effect(result, RATE)
    rates, mean = drawn(ax, "predicted").get_data()
    assert_allclose(mean, result.optimizer.predict([{**result.x, RATE: rate} for rate in rates]))
    assert ax.get_xscale() == "log"
    assert RATE in printed(ax)


@pytest.mark.parametrize("names", [KIND, [KIND, "depth"], ["depth", KIND], ["cap", KIND]])
def test_choices_are_printed_as_they_are(result, names, printed):
    assert {KIND, "$a$", "_b", "None", "(1, 2)"} <= set(printed(plot_effect(result, names)))


def test_map_of_two_numbers_marks_the_trials_and_the_best(result, drawn, printed):
    ax = plot_effect(result, ["depth", RATE])
    assert (ax.get_xscale(), ax.get_yscale()) == ("linear", "log")
    assert len(drawn(ax, "trials").get_offsets()) == 30
    assert_allclose(drawn(ax, "best").get_offsets(), [[result.x["depth"], result.x[RATE]]])
    assert any(text.get_text().startswith("−0") for text in ax.texts)
    assert RATE in printed(ax)


def test_importance_puts_the_strongest_first(result, printed):
    ax = plot_importance(result, max_shown=3)
    assert ax.get_yticklabels()[0].get_text() == RATE.replace("$", r"\$")
    assert_allclose(ax.patches[0].get_width(), max(result.optimizer._surface.importance().values()))
    assert {RATE, "top 3 of 4"} <= set(printed(ax))


@pytest.mark.parametrize("acquisition", ["ei", "ucb", "thompson"])
def test_surrogate_rules_out_the_far_slopes_and_looks_near_the_minimum(acquisition, drawn):
    ax = plot_surrogate(told((np.arange(11) - 4.5) ** 2, acquisition=acquisition))
    out, edges, _ = drawn(ax, "ruled out").get_data()
    assert list(out[np.searchsorted(edges, [1, 4.5, 9]) - 1]) == [1, 0, 1]
    assert 4 < edges[drawn(ax, "acquisition").get_data().values.argmax()] < 5


@pytest.mark.parametrize("values", [[1.0], [2.0, 2.0, 2.0], [np.nan, 0.0]])
def test_few_or_equal_results_still_plot(values, printed):
    optimizer = BayesianOptimizer({"x": Real(0, 10), "z": Real(0, 1)}, random_state=0)
    for value in values:
        optimizer.tell(optimizer.ask(), value)
    axes = plt.subplots(2, 2)[1].ravel()
    plot_effect(optimizer, ["x", "z"], ax=axes[0])
    plot_importance(optimizer, ax=axes[1])
    plot_progress(optimizer, ax=axes[2])
    plot_surrogate(told(values), ax=axes[3])
    texts = printed(axes[0])
    assert [texts.count(name) for name in ("x", "z", "trials")] == [3, 2, 2]


def test_branches_show_only_their_own_trials(drawn):
    space = [{"model": ["a"], "p": Real(0, 1)}, {"model": ["b"], "q": Real(0, 1)}]
    found = minimize(lambda s: s.get("p", 0) + s.get("q", 0), space, n_iter=8, random_state=0)
    rug = drawn(plot_effect(found, "q"), "trials").get_xdata()
    assert list(rug[np.isfinite(rug)]) == [s["q"] for s, _ in found.optimizer.history_ if "q" in s]


def test_bad_input_names_the_cause(result):
    for error, message, call in [
        (TypeError, "BayesSearchCV", lambda: plot_progress(Ridge())),
        (ValueError, "no results", lambda: plot_progress(told([]))),
        (ValueError, "finite result", lambda: plot_importance(told([np.nan]))),
        (ValueError, "tuned parameters are", lambda: plot_effect(result, "typo")),
        (ValueError, "two different", lambda: plot_effect(result, ["depth", "depth"])),
        (ValueError, "plot_effect", lambda: plot_surrogate(result)),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_progress_gives_each_model_of_a_list_a_colour(drawn):
    X, y = make_regression(60, 5, noise=10, random_state=0)
    search = BayesSearchCV([Ridge(), Lasso()], n_iter=6, racing=False, random_state=0).fit(X, y)
    ax, results = plot_progress(search), search.cv_results_
    colors = {name: drawn(ax, name).get_color() for name in ("Ridge", "Lasso")}
    assert len(set(colors.values())) == 2
    marks = [line for line in ax.lines if line.get_marker() == "o" and len(line.get_xdata())]
    for name, color in colors.items():
        (own,) = [line.get_ydata() for line in marks if line.get_markeredgecolor() == color]
        assert set(own) <= set(results["mean_test_score"][results["param_model"] == name])
