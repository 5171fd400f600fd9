"""The optimiser on its own: two classic functions, and the cost of ``ask`` after many results.

python benchmarks/optimizer.py functions
python benchmarks/optimizer.py ask
"""

import os

os.environ["OMP_NUM_THREADS"] = "1"

import argparse
import resource
import time
import warnings

import numpy as np

from skbayes import BayesianOptimizer, Real, minimize

HARTMANN_HEIGHTS = np.array([1, 1.2, 3, 3.2])
HARTMANN_WIDTHS = np.array(
    [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
)
HARTMANN_CENTRES = 1e-4 * np.array(
    [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
)


def branin(params):
    x, y = params["x"], params["y"]
    valley = y - 5.1 * x**2 / (4 * np.pi**2) + 5 * x / np.pi - 6
    return valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(x) + 10


def hartmann(params):
    x = np.array([params[f"x{i}"] for i in range(6)])
    return -HARTMANN_HEIGHTS @ np.exp(-(HARTMANN_WIDTHS * (x - HARTMANN_CENTRES) ** 2).sum(axis=1))


def functions():
    for function, space, n_iter, lowest in [
        (branin, {"x": Real(-5, 10), "y": Real(0, 15)}, 40, 0.397887),
        (hartmann, {f"x{i}": Real(0, 1) for i in range(6)}, 100, -3.32237),
    ]:
        gaps = [minimize(function, space, n_iter, seed).fun - lowest for seed in range(10)]
        print(
            f"{function.__name__}, {n_iter} trials: mean {np.mean(gaps):.2g}, worst {max(gaps):.2g}, "
            f"{sum(gap > 0.1 for gap in gaps)} of {len(gaps)} over 0.1"
        )


def ask(n_results=1000, n_dimensions=20, n_asks=4):
    names = [f"x{i}" for i in range(n_dimensions)]
    rng = np.random.default_rng(0)
    settings = [dict(zip(names, row, strict=True)) for row in rng.random((n_results, n_dimensions)).tolist()]

    def loss(params):
        return sum((params[name] - 0.3) ** 2 / (1 + i) for i, name in enumerate(names))

    def median_seconds(step):
        stamps = [time.perf_counter()] + [(step(), time.perf_counter())[1] for _ in range(n_asks)]
        return np.median(np.diff(stamps))

    optimizer = BayesianOptimizer(dict.fromkeys(names, Real(0, 1)), random_state=0)
    optimizer.tell(settings, list(map(loss, settings)))
    ours = median_seconds(lambda: optimizer.tell(params := optimizer.ask(), loss(params)))
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"skbayes: {ours:.3f} s an ask; the whole process peaks at {megabytes:.0f} MB")

    import optuna

    warnings.simplefilter("ignore")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    space = dict.fromkeys(names, optuna.distributions.FloatDistribution(0, 1))
    study = optuna.create_study(sampler=optuna.samplers.GPSampler(seed=0))
    study.add_trials(
        [optuna.trial.create_trial(params=p, distributions=space, value=loss(p)) for p in settings]
    )
    theirs = median_seconds(lambda: study.tell(trial := study.ask(space), loss(trial.params)))
    print(f"Optuna GP: {theirs:.3f} s an ask, {theirs / ours:.0f} times as long")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("figure", choices=["functions", "ask"])
    {"functions": functions, "ask": ask}[parser.parse_args().figure]()
