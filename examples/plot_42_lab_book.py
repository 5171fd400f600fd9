"""
Experiments from a spreadsheet
==============================

A simulated reactor turns a raw material into a product, which heat then breaks down. We want a high yield
at a low cost, with a purity of at least 90%. Readings are noisy, and four runs fit in a day.

A CSV file is the lab book, and the only thing that is kept from one day to the next.
"""

import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skbayes import BayesianOptimizer, Real, plot

rng = np.random.default_rng(0)


def run_reactor(run):
    """Stand in for the laboratory: first-order reactions A -> product -> impurity, and noisy readings."""
    warmth = (run["celsius"] - 80) / 20
    forming, decaying = 0.9 * run["catalyst"] ** 0.7 * np.exp(0.6 * warmth), 0.04 * np.exp(1.1 * warmth)
    left = np.exp(-forming * run["hours"])
    product = forming / (forming - decaying) * (np.exp(-decaying * run["hours"]) - left)
    return {
        "yield": round(100 * product + rng.normal(0, 1.5), 1),
        "cost": round(20 * run["catalyst"] + run["hours"] * (4 + run["celsius"] / 20), 2),
        "purity": round(100 * product / (1 - left) + rng.normal(0, 0.4), 1),
    }


def read_book(path):
    optimizer = BayesianOptimizer(
        {
            "celsius": Real(50, 110, step=1),
            "hours": Real(1, 8, step=0.25),
            "catalyst": Real(0.5, 3, step=0.1),
        },
        {"yield": "maximize", "cost": "minimize"},
        constraints={"purity": (90, None)},
        allowed=lambda run: run["celsius"] <= 100 or run["hours"] <= 3,  # The seals cannot stay hot for long.
        random_state=0,
    )
    optimizer.tell(pd.read_csv(path))
    return optimizer


# %%
# Each morning, the optimiser reads the book and adds four rows without results. Each evening they are filled
# in. The column ``day`` is ours, and is ignored.

folder = tempfile.TemporaryDirectory()
path = Path(folder.name) / "lab_book.csv"
path.write_text("day,celsius,hours,catalyst,yield,cost,purity\n")

for day in range(1, 9):
    planned = pd.DataFrame(read_book(path).ask(4)).assign(day=day)
    planned.reindex(columns=pd.read_csv(path).columns).to_csv(path, mode="a", header=False, index=False)

    book = pd.read_csv(path)
    for row in book.index[book["yield"].isna()]:
        for outcome, reading in run_reactor(book.loc[row]).items():
            book.loc[row, outcome] = reading
    book.to_csv(path, index=False)

optimizer = read_book(path)
folder.cleanup()

# %%
# The front shows what each further point of yield costs.

plot.plot_pareto(optimizer, ["cost", "yield"])
plt.show()

# %%
# The summary recommends a compromise, and estimates the noise: in truth it is 1.5 for the yield,
# 0 for the cost and 0.4 for the purity.

print(optimizer.summary())
