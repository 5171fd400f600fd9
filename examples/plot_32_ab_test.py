"""
An A/B test while the rate drifts
=================================

Sign-ups rise from 3% to 6% over two weeks, on every page alike. A bandit shifts its traffic meanwhile, so
pooled totals favour whichever page it showed most on the good days. Comparing within days removes that bias.
"""

# %%
# Three pages, of which "short" is truly 20% better and "video" is no better than the old one. Each day the
# bandit splits 4,000 visitors, and learns from that day's report.
import warnings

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
by_day = ThompsonBandit(list(rates), min_share=0.05, random_state=0)
pooled = ThompsonBandit(list(rates))
for date, rate in rates.iterrows():
    visitors = pd.Series(by_day.select(size=4000)).value_counts()
    signup_rate = rng.binomial(visitors, rate[visitors.index]) / visitors
    by_day.partial_fit(None, visitors.index, reward=signup_rate, sample_weight=visitors, period=date)
    pooled.partial_fit(None, visitors.index, reward=signup_rate, sample_weight=visitors)
by_day.lift("old")

# %%
# A bandit that gets the same reports without their dates overstates the lift, and warns of it.
fig, (top, bottom) = plt.subplots(2, figsize=(7, 4), sharex=True, layout="constrained")
plot_lift(by_day, "old", ax=top).set_title("compared within days")
with warnings.catch_warnings(record=True, action="always") as caught:
    plot_lift(pooled, "old", ax=bottom).set_title("pooled")
print(*(warning.message for warning in caught))
plt.show()

# %%
# Plan the next test
# ------------------
# A smaller threshold picks wrongly less often, and takes longer. Here the gain is only 5%.
means = {"old": rates["old"], "new": 1.05 * rates["old"]}
for threshold in 1e-3, 1e-4:
    plan = simulate_bandit(
        ThompsonBandit(),
        means,
        n_rounds=56_000,
        batch_size=4000,
        period=True,
        threshold=threshold,
        n_runs=20,
        random_state=0,
    )
    days = np.median(plan.duration) / 4000
    print(f"{threshold}: {plan.stopped.sum()} of 20 stop, {plan.wrong.sum()} wrongly; median {days} days")
