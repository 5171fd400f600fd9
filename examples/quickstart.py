"""
Quickstart
==========

Give ``BayesSearchCV`` a raw table and fifteen seconds, and get the best blend of several families of models.
"""

import numpy as np

from skbayes import BayesSearchCV, default_models

# Made-up flats, with text, dates, gaps and numbers saved as text. A DataFrame works as this list does.
rng = np.random.default_rng(0)
flats, prices = [], []
for _ in range(1200):
    area, floor, day = rng.uniform(30, 150), int(rng.integers(8)), int(rng.integers(1000))
    district, has_lift = str(rng.choice(["centre", "harbour", "hills"])), bool(rng.random() < 0.5)
    flats.append(
        {
            "area": f"{area:.0f} m2" if rng.random() < 0.97 else None,
            "district": district,
            "floor": floor,
            "lift": "yes" if has_lift else "no",
            "sold": str(np.datetime64("2023-01-01") + day),
        }
    )
    rate = (
        (4.5 if district == "centre" else 3) * (1 + day / 5000) * (0.8 if floor > 3 and not has_lift else 1)
    )
    prices.append(area * rate * rng.lognormal(0, 0.08))  # in thousands

search = BayesSearchCV(default_models("regression"), n_iter=None, max_time=15, ensemble=True)
search.fit(flats[:600], prices[:600])
print(search.summary())

low, high = search.predict_interval(flats[600:]).T
print(f"\nOn 600 new flats, R² is {search.score(flats[600:], prices[600:]):.3f},", end=" ")
print(
    f"and the 95% intervals hold {np.mean((low <= prices[600:]) & (prices[600:] <= high)):.0%} of the prices."
)
