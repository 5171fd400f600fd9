"""
Reading digits from right-or-wrong feedback
===========================================

The context is an image of a handwritten digit, and the ten arms are guesses. The bandit is never told
the label: it learns only whether its guess was right. The data are the UCI digits of Alpaydin and
Kaynak, which ship with scikit-learn.
"""

# %%
# On the left the bandit learns online, and on the right from another policy's log.
import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from skbayes import ThompsonBandit, simulate_bandit

X, y = load_digits(return_X_y=True)
fig, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
for label, exploration in ("default", "auto"), ("exact Thompson sampling", 1):
    result = simulate_bandit(
        ThompsonBandit(exploration=exploration), X=X, y=y, batch_size=10, n_runs=3, random_state=0
    )
    left.plot(result.regret.mean(axis=0), label=label)
left.plot(result.even_split_regret[0], "k--", label="random guesses")
left.set(xlabel="images", ylabel="wrong guesses")
left.legend(frameon=False)

# Learning from a log: a policy that guessed at random left these rows, each with propensity 1/10.
# Half of them train a bandit, and the other half estimate its accuracy without a single label.
guesses = np.random.default_rng(0).integers(10, size=(len(y), 4))
train, test = train_test_split(np.arange(len(y)), test_size=0.5, random_state=0)


def logged(rows):
    """Each image was shown four times."""
    shown, guessed = rows.repeat(4), guesses[rows].ravel()
    return X[shown], guessed, guessed == y[shown]


sizes, estimates, accuracies = [25, 50, 100, 300, 898], [], []
for size in sizes:
    bandit = ThompsonBandit(range(10)).fit(*logged(train[:size]))
    estimates.append(bandit.off_policy_value(*logged(test), propensity=0.1, greedy=True))
    accuracies.append(np.mean(bandit.predict(X[test]) == y[test]))
errors = [estimate.upper - estimate.value for estimate in estimates]
right.errorbar(
    sizes, [e.value for e in estimates], errors, fmt="o", capsize=3, label="off-policy estimate, 95%"
)
right.plot(sizes, accuracies, "kx", zorder=3, label="true accuracy")
right.set(xscale="log", xlabel="images in the training log", ylabel="accuracy")
right.legend(frameon=False)
plt.show()
