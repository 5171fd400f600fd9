"""
A formulation with a list of additives
======================================

A simulated coating is mixed from a resin, a solvent, a filler and one of 60 additives. The shares add up to
100, the recipe has a budget, and the humidity is whatever the day brings. We want the best adhesion.

Two CSV files hold everything: the supplier's list of additives, and the lab book.
"""

import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skbayes import BayesianOptimizer, Categorical, Real, Sum, plot

rng = np.random.default_rng(0)
folder = tempfile.TemporaryDirectory()
catalogue, book = Path(folder.name) / "additives.csv", Path(folder.name) / "lab_book.csv"
pd.DataFrame(
    {
        "name": [f"A-{number}" for number in range(100, 160)],
        "polarity": rng.uniform(0, 1, 60).round(2),
        "chain length": rng.integers(4, 20, 60),
    }
).to_csv(catalogue, index=False)
book.write_text("day,humidity,resin,solvent,filler,dose,additive,Adhesion 1 (MPa),Adhesion 2 (MPa)\n")
additives = pd.read_csv(catalogue)


def true_adhesion(run):
    """Stand in for the laboratory. Damp air asks for less solvent."""
    additive = additives.set_index("name").loc[run["additive"]]
    fit = np.exp(-8 * (additive["polarity"] - 0.7) ** 2 - ((additive["chain length"] - 12) / 8) ** 2)
    misfit = ((run["solvent"] - 45 + run["humidity"] / 3) / 15) ** 2 + ((run["filler"] - 18) / 20) ** 2
    return (5 + 4 * fit * np.tanh(run["dose"] / 2)) * np.exp(-misfit / 2)


def read_book():
    shares = {
        "resin": Real(30, 70, step=0.5),
        "solvent": Real(10, 50, step=0.5),
        "filler": Real(0, 35, step=0.5),
        "dose": Real(0.5, 5, step=0.5),
    }
    others = {"additive": Categorical(additives["name"], features=additives), "humidity": Real(20, 80)}
    prices = {"resin": 0.06, "solvent": 0.02, "filler": 0.01, "dose": 0.3}
    optimizer = BayesianOptimizer(
        shares | others,
        {"adhesion": "maximize"},
        allowed=[Sum(list(shares), 100, 100), Sum(prices, high=5)],
        random_state=0,
    )
    optimizer.tell(pd.read_csv(book))
    return optimizer


# %%
# Each day has four recipes at that day's humidity, and each is measured twice. On the third day, a decimal
# point slips.

for day in range(1, 9):
    runs = pd.DataFrame(read_book().ask(4, fixed={"humidity": rng.integers(30, 70)})).assign(day=day)
    for column in ["Adhesion 1 (MPa)", "Adhesion 2 (MPa)"]:
        runs[column] = (runs.apply(true_adhesion, axis=1) + rng.normal(0, 0.15, 4)).round(2)
    if day == 3:
        runs.loc[0, "Adhesion 1 (MPa)"] *= 10
    runs[pd.read_csv(book).columns].to_csv(book, mode="a", header=False, index=False)

# %%
# The summary points out the slip, which the model has left out.

print(*(line for line in repr(read_book().summary()).splitlines() if "mistake" in line))

# %%
# Correct the cell, and ask for the recipe for a dry day and for a damp one. No recipe reaches 9 MPa.

corrected = pd.read_csv(book)
corrected.loc[8, "Adhesion 1 (MPa)"] /= 10
corrected.to_csv(book, index=False)
optimizer = read_book()
folder.cleanup()

recipes = pd.DataFrame([optimizer.recommend(fixed={"humidity": humidity}) for humidity in (35, 65)])
print(
    recipes.assign(
        predicted=optimizer.predict(recipes)["adhesion"], true=recipes.apply(true_adhesion, axis=1)
    ).round(1)
)

plot.plot_progress(optimizer)
plt.show()
