from itertools import pairwise, product

import pytest
from matplotlib import pyplot as plt

from skbayes import Real, ThompsonBandit, minimize, simulate_bandit
from skbayes.plot import plot_arms, plot_effect, plot_regret
from skbayes.plot._labels import labels

OFFER = "Buy now, while stocks last, and save {}% on {} when you place your first order with us"


@pytest.mark.parametrize(
    "names",
    [
        [OFFER.format(*pair) for pair in product((10, 20), ("shoes", "socks"))],
        ["a" * n for n in (50, 51, 90)],
        ["a b", "a  b", "a\nb"],
        [1, "1", 0.1 + 0.2, 0.3],
    ],
)
def test_different_names_get_different_labels(names):
    assert len(set(labels(names, 24))) == len(names)


def test_short_labels_show_the_difference():
    arms = [OFFER.format(percent, "shoes") for percent in (10, 20)]
    result = simulate_bandit(ThompsonBandit(arms), [0.9, 0.1], n_rounds=30, random_state=0)
    legend = plot_regret(dict.fromkeys(arms, result)).get_legend()
    for first, second, *_ in plot_arms(result.bandit).get_yticklabels(), legend.get_texts():
        assert "10%" in first.get_text() and "20%" in second.get_text() and len(first.get_text()) <= 40


def test_a_summary_tells_names_apart():
    assert "'a  b'" in repr(ThompsonBandit(["a b", "a  b"]).summary())


@pytest.mark.parametrize("ends", [(0.001, 0.009), (0.02, 0.5), (1000, 1100), (2, 150), (1e-9, 1e9)])
def test_labels_on_a_log_axis_do_not_overlap(ends):
    result = minimize(lambda p: p["x"], {"x": Real(*ends, "log-uniform")}, n_iter=3, random_state=0)
    ax = plot_effect(result, "x", ax=plt.subplots(figsize=(4, 3))[1])
    ax.figure.draw_without_rendering()
    low, high = ax.get_xlim()
    shown = [
        t for t in ax.get_xticklabels(which="both") if t.get_text() and low <= t.get_position()[0] <= high
    ]
    spans = sorted(tuple(text.get_window_extent().intervalx) for text in shown)
    assert len(spans) >= 2 and all(left[1] < right[0] for left, right in pairwise(spans))
