"""
Which button gets the clicks?
=============================

Three buttons are clicked by 4%, 5% and 6% of visitors. An even split keeps showing the worse ones
until the test ends. Thompson sampling moves the traffic as the evidence comes in.
"""

# %%
# Twenty simulated campaigns, in which clicks are reported after every 200 visitors.
import matplotlib.pyplot as plt
import numpy as np

from skbayes import ThompsonBandit, simulate_bandit

rates = {"blue": 0.04, "green": 0.06, "orange": 0.05}
result = simulate_bandit(ThompsonBandit(), rates, n_rounds=20_000, batch_size=200, n_runs=20, random_state=0)

visitors = np.arange(1, 20_001)
fig, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
left.plot(visitors, result.even_split_regret.mean(axis=0), "k--", label="even split")
left.plot(visitors, result.regret.mean(axis=0), color="C4", label="Thompson sampling")
left.fill_between(visitors, *np.quantile(result.regret, [0.1, 0.9], axis=0), color="C4", alpha=0.2, lw=0)
left.set(xlabel="visitors", ylabel="clicks lost against the best button")
left.legend(frameon=False)
right.stackplot(
    visitors, result.share(500).T, labels=result.arms, colors=[f"tab:{arm}" for arm in result.arms]
)
right.set(xlabel="visitors", ylabel="share of the traffic", xlim=(0, 20_000), ylim=(0, 1))
right.legend(loc="center right")
for ax in left, right:
    ax.set_xticks(range(0, 20_001, 5000))
plt.show()

# %%
# When to stop
# ------------
# Run one campaign until settling on the leader is expected to cost under one click in 10,000 visitors.
rng = np.random.default_rng(0)
bandit = ThompsonBandit(list(rates), random_state=0)
while not bandit.should_stop(1e-4):
    shown = bandit.select(size=200)
    clicked = rng.random(200) < [rates[button] for button in shown]
    bandit.partial_fit(None, shown, reward=clicked)
bandit.summary()
