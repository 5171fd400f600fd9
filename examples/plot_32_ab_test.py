"""
An A/B test while the rate drifts
=================================

Sign-ups rise from 3% to 6% over two weeks, on every page alike. Meanwhile two new pages are rolled out, so
pooled totals credit them with the good days. The default model allows for that.
"""

# %%
# Three pages, of which "short" is truly 20% better and "video" is no better than the old one. Their share
# of the 4,000 daily visitors grows from 10% to 90%, and the bandit gets each day's report.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skbayes import ThompsonBandit, simulate_bandit
from skbayes.plot import plot_lift

rates = pd.DataFrame(
    np.outer(np.linspace(0.03, 0.06, 14), [1.0, 1.2, 1.0]),
    index=pd.date_range("2025-03-03", periods=14),
    columns=["old", "short", "video"],
)
rng = np.random.default_rng(0)
test = ThompsonBandit(list(rates))
pooled = ThompsonBandit(list(rates), prior=(1, 1))
for share, rate in zip(np.linspace(0.1, 0.9, 14), rates.to_numpy(), strict=True):
    visitors = rng.multinomial(4000, [1 - share, share / 2, share / 2])
    signup_rate = rng.binomial(visitors, rate) / visitors
    for bandit in test, pooled:
        bandit.partial_fit(None, list(rates), reward=signup_rate, sample_weight=visitors)
test.summary()

# %%
# The textbook Beta-Bernoulli bandit pools the same reports over all days.
fig, (top, bottom) = plt.subplots(2, figsize=(7, 4), sharex=True, layout="constrained")
plot_lift(test, "old", ax=top).set_title("default")
plot_lift(pooled, "old", ax=bottom).set_title("pooled")
plt.show()

# %%
# Plan the next test
# ------------------
# An even split names a winner soonest. Identical pages should give none.
for gain in 1.2, 1.0:
    plan = simulate_bandit(
        ThompsonBandit(min_share=0.5),
        {"old": rates["old"], "new": gain * rates["old"]},
        n_rounds=56_000,
        batch_size=4000,
        error_rate=0.05,
        n_runs=20,
        random_state=0,
    )
    days = np.median(plan.duration) / 4000
    print(f"{gain - 1:.0%} better: {plan.stopped.sum()} of 20 name a winner; median {days} days")
