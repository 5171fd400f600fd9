"""Ask and tell with noise, constraints, several objectives and failures.

    python benchmarks/experiments.py gaps [--run skbayes optuna-gp optuna-tpe] [--first-seed 100]
    python benchmarks/experiments.py failures

A gap is what is missing at the end, as a share of what random search misses.
"""

import os

os.environ["OMP_NUM_THREADS"] = "1"  # one core an optimiser

import argparse
import functools
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import moocore
import numpy as np
import pandas as pd
from scipy.stats import qmc

from skbayes import BayesianOptimizer, Real

FLOOR = 0.003  # A gap under this share of random search's counts as solved.
RANDOM_SEEDS = range(60)
WILD_CYCLE = 25  # With --wild, one noisy reading in this many is ten times too large.


class Problem(NamedTuple):
    """Objectives to minimise, then constraints to keep at or under 0, on the unit cube."""

    outcomes: Callable[[np.ndarray], list[Any]]
    dims: int
    best: float = 0.0  # the optimum of a single objective
    noise: float = 0.0
    reference: tuple[float, ...] = ()  # of the hypervolume, for several objectives
    front: Callable[[np.ndarray], np.ndarray] = lambda x: x  # moves points to where the front lies
    evaluations: int = 40
    batch: int = 1

    @property
    def objectives(self) -> int:
        return len(self.reference) or 1


def branin(x: np.ndarray) -> Any:
    a, b = 15 * x[0] - 5, 15 * x[1]
    return (
        (b - 5.1 * a**2 / (4 * np.pi**2) + 5 * a / np.pi - 6) ** 2
        + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a)
        + 10
    )


def hartmann3(x: np.ndarray) -> Any:
    widths = np.array([[3, 10, 30], [0.1, 10, 35], [3, 10, 30], [0.1, 10, 35]])
    centres = 1e-4 * np.array([[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]])
    return -np.array([1, 1.2, 3, 3.2]) @ np.exp(-(widths * (x - centres) ** 2).sum(axis=1))


def ridge(x: np.ndarray) -> Any:
    """A yield that needs four of six settings right, two of them together."""
    return -80 * np.exp(
        -3 * ((x[0] - 0.75) ** 2 + 2 * (x[1] - 0.4 * x[0]) ** 2 + (x[2] - 0.2) ** 2 + 0.5 * (x[3] - 0.8) ** 2)
    )


def gramacy(x: np.ndarray) -> list[Any]:
    return [
        x[0] + x[1],
        1.5 - x[0] - 2 * x[1] - 0.5 * np.sin(2 * np.pi * (x[0] ** 2 - 2 * x[1])),
        x[0] ** 2 + x[1] ** 2 - 1.5,
    ]


def gardner(x: np.ndarray) -> list[Any]:
    """Under 2% of the square is feasible."""
    return [np.sin(6 * x[0]) + 6 * x[1], np.sin(6 * x[0]) * np.sin(6 * x[1]) + 0.95]


def vessel(x: np.ndarray) -> list[Any]:
    """The cost of a pressure vessel."""
    shell, head, radius, length = 0.1 + 2 * x[0], 0.1 + 2 * x[1], 10 + 60 * x[2], 10 + 190 * x[3]
    cost = (
        0.6224 * shell * radius * length
        + 1.7781 * head * radius**2
        + shell**2 * (3.1661 * length + 19.84 * radius)
    )
    return [
        cost,
        0.0193 * radius - shell,
        0.00954 * radius - head,
        1296000 - np.pi * radius**2 * (length + 4 * radius / 3),
    ]


def branin_currin(x: np.ndarray) -> list[Any]:
    damping = 1 - np.exp(-1 / (2 * np.maximum(x[1], 1e-9)))
    return [
        branin(x),
        damping * np.polyval([2300, 1900, 2092, 60], x[0]) / np.polyval([100, 500, 4, 20], x[0]),
    ]


def zdt2(x: np.ndarray) -> list[Any]:
    distance = 1 + 9 * ((x[1:] - 0.3) ** 2).mean(axis=0)
    return [x[0], distance * (1 - (x[0] / distance) ** 2)]


def dtlz2(x: np.ndarray) -> list[Any]:
    radius, a, b = 1 + ((x[2:] - 0.7) ** 2).sum(axis=0), np.pi / 2 * x[0], np.pi / 2 * x[1]
    return [radius * np.cos(a) * np.cos(b), radius * np.cos(a) * np.sin(b), radius * np.sin(a)]


def settle(free: int, value: float) -> Callable[[np.ndarray], np.ndarray]:
    return lambda x: np.where(np.arange(len(x))[:, None] < free, x, value)


TASKS = {
    "noisy branin": Problem(lambda x: [branin(x)], 2, 0.397887, noise=6.0, batch=4),
    "noisy hartmann": Problem(lambda x: [hartmann3(x)], 3, -3.86278, noise=0.3, batch=4),
    "noisy ridge": Problem(lambda x: [ridge(x)], 6, -80.0, noise=6.0, batch=4, evaluations=48),
    "constrained gramacy": Problem(gramacy, 2, 0.59978, evaluations=18),
    "constrained gardner": Problem(gardner, 2, 0.25323, evaluations=18),
    "constrained vessel": Problem(vessel, 4, 5885.33, evaluations=20),
    "pareto branin-currin": Problem(branin_currin, 2, reference=(18.0, 6.0)),
    "pareto zdt2": Problem(zdt2, 5, reference=(1.1, 1.1), front=settle(1, 0.3)),
    "pareto dtlz2": Problem(dtlz2, 5, reference=(1.1, 1.1, 1.1), front=settle(2, 0.7)),
}


class Skbayes:
    def __init__(self, problem: Problem, seed: int) -> None:
        self.names = [f"y{j}" for j in range(len(problem.outcomes(np.zeros(problem.dims))))]
        self.space = {f"x{j}": Real(0, 1) for j in range(problem.dims)}
        goals = (
            {}
            if len(self.names) == 1
            else {
                "direction": dict.fromkeys(self.names[: problem.objectives], "minimize"),
                "constraints": dict.fromkeys(self.names[problem.objectives :], (None, 0.0)),
            }
        )
        self.optimizer = BayesianOptimizer(self.space, random_state=seed, **goals)

    def ask(self, n: int) -> np.ndarray:
        self.asked = self.optimizer.ask(n)
        return np.array([[params[name] for name in self.space] for params in self.asked])

    def tell(self, outcomes: np.ndarray) -> None:
        for params, row in zip(self.asked, outcomes, strict=True):
            self.optimizer.tell(params, row[0] if len(row) == 1 else dict(zip(self.names, row, strict=True)))

    def recommend(self, luckiest: np.ndarray) -> np.ndarray:
        params = self.optimizer.recommend()
        return np.array([params[name] for name in self.space])

    def covers(self, problem: Problem) -> bool:
        """Tell whether the 95% interval at the recommendation holds its true value."""
        summary = self.optimizer.summary()
        return (
            summary["lower"][0]
            <= problem.outcomes(np.array(summary["recommended"]))[0]
            <= summary["upper"][0]
        )


class Optuna:
    def __init__(self, sampler: str, problem: Problem, seed: int) -> None:
        import optuna

        optuna.logging.disable_default_handler()
        constrained = len(problem.outcomes(np.zeros(problem.dims))) > problem.objectives
        limits = {"constraints_func": lambda trial: trial.user_attrs["limits"]} if constrained else {}
        made = getattr(optuna.samplers, sampler)(seed=seed, **({} if sampler == "RandomSampler" else limits))
        self.problem, self.study = (
            problem,
            optuna.create_study(directions=["minimize"] * problem.objectives, sampler=made),
        )

    def ask(self, n: int) -> np.ndarray:
        self.asked, points = [], []
        for _ in range(n):  # each is filled in before the next, so that the next sees it as pending
            self.asked.append(self.study.ask())
            points.append([self.asked[-1].suggest_float(f"x{j}", 0, 1) for j in range(self.problem.dims)])
        return np.array(points)

    def tell(self, outcomes: np.ndarray) -> None:
        for trial, row in zip(self.asked, outcomes.tolist(), strict=True):
            trial.set_user_attr("limits", row[self.problem.objectives :])
            self.study.tell(trial, row[: self.problem.objectives])

    def recommend(self, luckiest: np.ndarray) -> np.ndarray:
        return luckiest  # its best_params


OPTIMIZERS = {"skbayes": Skbayes} | {
    name: functools.partial(Optuna, sampler)
    for name, sampler in {
        "random": "RandomSampler",
        "optuna-tpe": "TPESampler",
        "optuna-gp": "GPSampler",
    }.items()
}


@functools.cache
def _best_volume(problem: Problem) -> float:
    points = problem.front(qmc.Sobol(problem.dims, seed=0).random(2**18).T)
    return moocore.hypervolume(np.transpose(problem.outcomes(points)), ref=problem.reference)


def _gap(problem: Problem, optimizer: Any, X: np.ndarray, Y: np.ndarray) -> float:
    """Return what is missing of the hypervolume, the best feasible value or the recommendation's value."""
    if problem.reference:
        return _best_volume(problem) - moocore.hypervolume(Y, ref=problem.reference)
    if problem.noise:
        return problem.outcomes(optimizer.recommend(X[Y[:, 0].argmin()]))[0] - problem.best
    return np.where((Y[:, 1:] <= 0).all(axis=1), Y[:, 0], Y[:, 0].max()).min() - problem.best


def run(contender: str, task: str, seeds: range, wild: bool = False) -> Iterator[dict[str, Any]]:
    problem = TASKS[task]
    for seed in seeds:
        start = time.process_time()
        rng, optimizer, X, Y = np.random.default_rng(seed), OPTIMIZERS[contender](problem, seed), [], []
        first_wild = np.random.default_rng([seed, 7]).integers(WILD_CYCLE)
        while len(X) < problem.evaluations:
            points = optimizer.ask(problem.batch)
            outcomes = np.array([problem.outcomes(x) for x in points])
            outcomes[:, 0] += problem.noise * rng.normal(size=len(points))
            if wild and problem.noise:
                outcomes[(len(X) + np.arange(len(points))) % WILD_CYCLE == first_wild, 0] *= 10
            optimizer.tell(outcomes)
            X, Y = [*X, *points], [*Y, *outcomes]
        gap = _gap(problem, optimizer, np.array(X), np.array(Y))
        seconds = time.process_time() - start
        covers = float(optimizer.covers(problem)) if problem.noise and contender == "skbayes" else np.nan
        yield {"contender": contender, "task": task, "gap": gap, "seconds": seconds, "coverage": covers}


def gaps(options: argparse.Namespace) -> None:
    records = []
    for task in options.tasks:
        records += run("random", task, RANDOM_SEEDS)
        n_seeds = options.seeds or (16 if TASKS[task].noise else 6)
        for contender in options.run:
            records += run(
                contender, task, range(options.first_seed, options.first_seed + n_seeds), options.wild
            )
    print_gaps(pd.DataFrame(records))


def print_gaps(runs: pd.DataFrame) -> None:
    """Print each task's mean gap as a share of random search's, and the geometric mean of each kind."""
    means = runs.pivot_table("gap", "task", "contender")
    shares = means.div(means["random"], axis=0).clip(lower=FLOOR)
    kinds = np.exp(np.log(shares).groupby(lambda task: task.split()[0]).mean()).T
    print(
        shares.round(3),
        kinds.join(runs.drop(columns=["task", "gap"]).groupby("contender").mean()).round(3),
        sep="\n\n",
    )


# Each fails on half of the cube. The loss is least at 0.3, 0.3, ...
FAILING = {
    "the best lies inside": lambda x: x[0] > 0.5,
    "the best lies on the edge": lambda x: x[0] > x[1],
    "the best lies beyond the edge": lambda x: x.mean() < 0.5,
    "two opposite quarters": lambda x: (x[0] > 0.5) != (x[1] > 0.5),
}


def failures(options: argparse.Namespace) -> None:
    for name, fails in FAILING.items():
        shares = []
        for dims in (2, 5):
            for seed in range(options.first_seed, options.first_seed + (options.seeds or 6)):
                optimizer, failed = Skbayes(Problem(lambda x: [0], dims), seed), []
                for _ in range(40):
                    (x,) = optimizer.ask(1)
                    failed.append(fails(x))
                    optimizer.tell(np.array([[np.nan if failed[-1] else ((x - 0.3) ** 2).sum()]]))
                shares.append(np.mean(failed[10:]))
        print(f"{name}: {np.mean(shares):.0%} of proposals 11 to 40 fail; {max(shares):.0%} at worst")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("figure", choices=["gaps", "failures"])
    parser.add_argument("--run", nargs="+", choices=OPTIMIZERS, default=["skbayes"])
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--seeds", type=int, help="by default 16 for a noisy task, and otherwise 6")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument(
        "--wild", action="store_true", help="make one noisy reading in 25 ten times too large"
    )
    options = parser.parse_args()
    warnings.filterwarnings("ignore", module="optuna")
    {"gaps": gaps, "failures": failures}[options.figure](options)
