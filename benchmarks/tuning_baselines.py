"""Compute the baselines of the held-out YAHPO tasks, and write them to tuning_baselines.json.

    python benchmarks/tuning_baselines.py --data DIR [--check]

"random" is the mean best score of 2,000 random searches of 50 candidates. "best_known" is the best score of
those candidates and of 30 runs of differential evolution, with 9,000 candidates each. No tuner under test
has a part in either. --check writes nothing: it prints this method's baselines for the tasks of the surrogate
suite, beside the stored ones. tuning.py --help says where to get the data.
"""

from __future__ import annotations

import argparse
import json
from pathlib import Path

import numpy as np
from scipy.optimize import differential_evolution
from tuning_tasks import Range, Task, surrogate_suite

PATH = Path(__file__).with_suffix(".json")
N_ITER, N_SEARCHES = 50, 2000
N_EVOLUTIONS, POPULATION, GENERATIONS = 30, 60, 150
MARGIN = 0.25  # Evolution overshoots each bound by this much, since many optima lie on edges and in corners.


def from_unit(values: Range | list, unit: np.ndarray) -> np.ndarray:
    """Map [0, 1] to a dimension, so that uniform numbers give the draws of a random search."""
    if not isinstance(values, Range):
        return np.array(values)[np.minimum(unit * len(values), len(values) - 1).astype(int)]
    low, high = (values.low - 0.5, values.high + 0.5) if values.integer else (values.low, values.high)
    drawn = low * (high / low) ** unit if values.log else low + (high - low) * unit
    return np.clip(drawn.round() if values.integer else drawn, values.low, values.high)


def baselines(task: Task) -> dict[str, float]:
    def loss(units: np.ndarray) -> np.ndarray:
        """Take one row for each dimension, and one column for each candidate."""
        units = units.clip(0, 1)
        columns = {name: from_unit(v, u) for (name, v), u in zip(task.space.items(), units, strict=True)}
        return -task.estimator.score_candidates(columns)

    rng, n_dims = np.random.default_rng(0), len(task.space)
    random = [-loss(rng.random((n_dims, N_ITER))).min() for _ in range(N_SEARCHES)]
    options = {"maxiter": GENERATIONS - 1, "tol": 0, "polish": False, "updating": "deferred", "seed": rng}
    bounds = (-MARGIN, 1 + MARGIN)
    starts = rng.uniform(*bounds, (N_EVOLUTIONS, POPULATION, n_dims))
    evolved = [
        -differential_evolution(loss, [bounds] * n_dims, init=start, vectorized=True, **options).fun
        for start in starts
    ]
    return {"best_known": round(float(max(random + evolved)), 8), "random": round(float(np.mean(random)), 8)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--check", action="store_true")
    options = parser.parse_args()
    stored = json.loads(PATH.read_text())
    for name, make in surrogate_suite(options.data, held_out=not options.check).items():
        found = baselines(make())
        print(name, found, f"stored: {stored.get(name)}", flush=True)
        stored[name] = found
    if not options.check:
        lines = [f"  {json.dumps(name)}: {json.dumps(row)}" for name, row in stored.items()]
        PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
