import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from skbayes import ThompsonBandit, simulate_bandit
from skbayes.plot import plot_arms, plot_lift, plot_regret, plot_traffic


@pytest.fixture(scope="module")
def result():
    means = {f"${i} or $_": 0.05 * i for i in range(10)}
    return simulate_bandit(ThompsonBandit(), means, n_rounds=400, batch_size=20, n_runs=3, random_state=0)


def test_arms_show_their_beta_posteriors_and_leave_the_bandit_alone(printed):
    bandit = ThompsonBandit(prior=(1, 1), random_state=0)
    bandit.fit(None, ["$a$", "_b"], reward=[0.1, 0.5], sample_weight=[100, 50])
    twin, ax = copy.deepcopy(bandit), plot_arms(bandit, coverage=0.8)
    ends = [segment[:, 0] for segment in ax.collections[-1].get_segments()]
    assert_allclose(ends, [stats.beta(26, 26).interval(0.8), stats.beta(11, 91).interval(0.8)], atol=0.004)
    assert {"$a$", "_b", "100%", "0%"} <= set(printed(ax))
    assert list(bandit.select(None, 20)) == list(twin.select(None, 20))


def test_the_lift_shows_its_table(printed):
    bandit = ThompsonBandit().fit(None, ["$a$", "b", "c"], reward=[0.1, 0.08, 0.2], sample_weight=1000)
    ax, table = plot_lift(bandit, "$a$", coverage=0.8), bandit.lift("$a$", coverage=0.8)
    ends = [segment[:, 0] for segment in ax.collections[-1].get_segments()]
    assert_allclose(ends, np.c_[table["lower"], table["upper"]][::-1])
    assert {"lift over $a$, with 80% interval", "c", "100%", "6%"} <= set(printed(ax))
    with pytest.raises(ValueError, match="scale is unknown"):
        plot_lift(ThompsonBandit([0, 1], likelihood="revenue"), 0)


def test_arms_follow_the_context():
    rng = np.random.default_rng(0)
    X, arms = rng.normal(size=(200, 1)), rng.choice(["up", "down"], 200)
    reward = np.where(arms == "up", 1, -1) * X[:, 0] + 0.1 * rng.normal(size=200)
    bandit = ThompsonBandit(likelihood="gaussian").fit(X, arms, reward=reward)
    assert [plot_arms(bandit, [[x]]).get_yticklabels()[0].get_text() for x in (1, -1)] == ["up", "down"]
    for contexts in None, X[:50]:
        report, ax = bandit.summary(contexts), plot_arms(bandit, contexts)
        ends = [segment[:, 0] for segment in ax.collections[-1].get_segments()]
        assert_allclose(
            ends, np.c_[report["lower"], report["upper"]][np.argsort(-report["mean"])], atol=0.002
        )


def test_traffic_stacks_the_most_played_first_and_pools_the_rest(result, printed):
    ax, shares = plot_traffic(result, window=50), result.share(50)
    top = shares.sum(axis=0).argmax()
    assert_allclose(np.unique(ax.collections[0].get_paths()[0].vertices[:, 1]), np.union1d(shares[:, top], 0))
    assert_allclose(ax.collections[-1].get_paths()[0].vertices[:, 1].max(), 1)
    assert {result.arms[top], "3 more"} <= set(printed(ax))


def test_regret_is_the_mean_over_runs(result, drawn, printed):
    ax = plot_regret({"first": result, "_$x$": result})
    assert_allclose(drawn(ax, "first").get_ydata(), result.regret.mean(axis=0))
    assert_allclose(drawn(ax, "even split").get_ydata()[-1], 400 * 0.225)
    assert "_$x$" in printed(ax)


def test_wrong_objects_are_refused(result):
    for plot, wrong in [(plot_arms, result), (plot_traffic, result.bandit), (plot_regret, {})]:
        with pytest.raises(TypeError, match="must"):
            plot(wrong)


def test_prices_are_named_in_full_and_an_unknown_scale_is_not_invented(printed):
    bandit = ThompsonBandit([129.99, 130.01])
    assert {"129.99", "130.01", "50%"} <= set(printed(plot_arms(bandit)))
    assert "130.01" in repr(bandit.summary())
    with pytest.raises(ValueError, match="scale is unknown"):
        plot_arms(ThompsonBandit([0, 1], likelihood="gaussian"))
