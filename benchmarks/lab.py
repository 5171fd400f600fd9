"""Campaigns as laboratories run them: mixtures, lists of candidates, and conditions that nobody controls.

    python benchmarks/lab.py gaps --data FOLDER [--run skbayes botorch] [--seeds 8] [--first-seed 0]
    python benchmarks/lab.py ask

FOLDER holds the UCI regression sets, as for regression.py. A gap is a share of random search's.
"""

import os

os.environ["OMP_NUM_THREADS"] = "1"  # one core an optimiser

import argparse
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from experiments import print_gaps

import skbayes as sb

BATCH, BATCHES, RANDOM_SEEDS = 4, 7, range(100)


class Campaign(NamedTuple):
    """A result to maximise. The last setting of a "context" campaign is the weather's choice."""

    kind: str  # mixture, list or context
    result: Callable[[np.ndarray], np.ndarray]  # of rows of settings
    dims: int
    noise: float = 0.0
    rows: np.ndarray | None = None  # of a list: the descriptors, and last the result


def blend(dims: int, active: int, seed: int, noise: float) -> Campaign:
    """The best recipe uses some of the ingredients, and the result falls away from it in a skewed bowl."""
    rng = np.random.default_rng(seed)
    best = np.zeros(dims)
    best[rng.permutation(dims)[:active]] = rng.dirichlet(np.full(active, 4))
    mixing = np.eye(dims) + 0.3 * rng.normal(size=(dims, dims))
    return Campaign(
        "mixture", lambda x: np.exp(-3 * (((x - best) @ mixing) ** 2).sum(axis=1)) - 1, dims, noise
    )


def measured(folder: Path, sign: int) -> Campaign:
    """Real measurements of a UCI set, whose rows are the candidates."""
    table = pd.read_csv(folder / "data.csv.gz", header=None)
    table = table.drop_duplicates(table.columns[:-1]).to_numpy(float, copy=True)
    table[:, -1] = sign * table[:, -1] - (sign * table[:, -1]).max()
    return Campaign("list", lambda i: table[i[:, 0].astype(int), -1], 1, rows=table)


def weather(dims: int, seed: int, noise: float) -> Campaign:
    """The best settings move with the last column, which also shifts the level."""
    rng = np.random.default_rng(seed)
    dry, wet = rng.uniform(0.1, 0.9, (2, dims - 1))

    def result(x: np.ndarray) -> np.ndarray:
        return (
            np.exp(-3 * ((x[:, :-1] - dry - (wet - dry) * x[:, -1:]) ** 2).sum(axis=1))
            - 1
            + (x[:, -1] - 0.5) * (x[:, -1] - 0.8)
        )

    return Campaign("context", result, dims, noise)


def campaigns(data: Path) -> dict[str, Campaign]:
    return {
        "mixture of 5": blend(5, 4, 0, 0.03),
        "mixture of 10": blend(10, 4, 1, 0.02),
        "list concrete": measured(data / "concrete", 1),
        "list airfoil": measured(data / "airfoil", -1),
        "context of 3": weather(3, 0, 0.04),
        "context of 5": weather(5, 1, 0.03),
    }


TODAY = 0.8  # the weather for which a context campaign must recommend


class Random:
    def __init__(self, task: Campaign, seed: int) -> None:
        self.task, self.rng, self.seed = task, np.random.default_rng([seed, 1]), seed
        self.X, self.y = np.empty((0, task.dims)), np.empty(0)

    def ask(self, context: float) -> np.ndarray:
        if self.task.kind == "mixture":
            return self.rng.dirichlet(np.ones(self.task.dims), BATCH)
        if self.task.kind == "list":
            return self.rng.choice(
                np.setdiff1d(np.arange(len(self.task.rows)), self.X), (BATCH, 1), replace=False
            )
        return np.c_[self.rng.random((BATCH, self.task.dims - 1)), np.full(BATCH, context)]

    def tell(self, X: np.ndarray, y: np.ndarray) -> None:
        self.X, self.y = np.r_[self.X, X], np.r_[self.y, y]

    def recommend(self) -> np.ndarray:
        return self.X[self.y.argmax()]


class BoTorch(Random):
    """Its default model and batch acquisition, after two random batches."""

    def _best(self, acquisition: str, q: int, context: float) -> np.ndarray:
        import torch
        from botorch import acquisition as acq
        from botorch import fit_gpytorch_mll, models, optim
        from gpytorch.mlls import ExactMarginalLogLikelihood

        torch.manual_seed(self.seed)
        task, X = self.task, self.X
        if task.kind == "list":
            pool = task.rows[:, :-1]
            pool = (pool - pool.min(axis=0)) / np.ptp(pool, axis=0)
            X = pool[X[:, 0].astype(int)]
        model = models.SingleTaskGP(torch.tensor(X), torch.tensor(self.y[:, None]))
        fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
        function = (
            acq.PosteriorMean(model)
            if acquisition == "mean"
            else acq.qLogNoisyExpectedImprovement(model, torch.tensor(X))
        )
        if task.kind == "list":
            left = np.setdiff1d(np.arange(len(pool)), self.X)
            chosen = optim.optimize_acqf_discrete(function, q, torch.tensor(pool[left]))[0].numpy()
            return left[np.abs(pool[left] - chosen[:, None]).sum(axis=2).argmin(axis=1)][:, None]
        rule = (
            {"equality_constraints": [(torch.arange(task.dims), torch.ones(task.dims).double(), 1.0)]}
            if task.kind == "mixture"
            else {"fixed_features": {task.dims - 1: context}}
        )
        bounds = torch.tensor([[0.0], [1.0]]).double().repeat(1, task.dims)
        return optim.optimize_acqf(
            function, bounds, q, num_restarts=4, raw_samples=256, sequential=True, **rule
        )[0].numpy()

    def ask(self, context: float) -> np.ndarray:
        return super().ask(context) if len(self.y) < 2 * BATCH else self._best("improvement", BATCH, context)

    def recommend(self) -> np.ndarray:
        return self._best("mean", 1, TODAY)[0]


class Skbayes:
    def __init__(self, task: Campaign, seed: int) -> None:
        self.space, self.kind = {f"x{j}": sb.Real(0, 1) for j in range(task.dims)}, task.kind
        if task.kind == "list":
            descriptors = pd.DataFrame(task.rows[:, :-1]).add_prefix("d")
            self.space = {"x0": sb.Categorical(list(descriptors.index), features=descriptors)}
        allowed = [sb.Sum(list(self.space), 1, 1)] if task.kind == "mixture" else None
        self.optimizer = sb.BayesianOptimizer(self.space, "maximize", allowed=allowed, random_state=seed)

    def _fixed(self, context: float) -> dict[str, Any]:
        return {"fixed": {list(self.space)[-1]: context}} if self.kind == "context" else {}

    def ask(self, context: float) -> np.ndarray:
        self.asked = self.optimizer.ask(BATCH, **self._fixed(context))
        return pd.DataFrame(self.asked)[list(self.space)].to_numpy(float)

    def tell(self, X: np.ndarray, y: np.ndarray) -> None:
        self.optimizer.tell(self.asked, y)

    def recommend(self) -> np.ndarray:
        return pd.Series(self.optimizer.recommend(**self._fixed(TODAY)))[list(self.space)].to_numpy(float)


def measure(contender: str, task: Campaign, seeds: range) -> Iterator[dict[str, Any]]:
    """The gap is the recommendation's or, in a list, the best row's, averaged from the third batch on."""
    for seed in seeds:
        start = time.process_time()
        optimizer = {"random": Random, "botorch": BoTorch, "skbayes": Skbayes}[contender](task, seed)
        rng, bests = np.random.default_rng(seed), []
        for context in rng.random(BATCHES):
            X = optimizer.ask(context)
            assert task.kind != "mixture" or np.allclose(X.sum(axis=1), 1, atol=1e-5)
            assert task.kind != "context" or np.allclose(X[:, -1], context)
            optimizer.tell(X, task.result(X) + task.noise * rng.normal(size=BATCH))
            bests.append(task.result(X).max())
        if task.kind == "list":
            reached = np.maximum.accumulate(bests)[2:].mean()
        else:
            x = optimizer.recommend()
            reached = task.result((np.r_[x[:-1], TODAY] if task.kind == "context" else x)[None])[0]
        yield {"contender": contender, "gap": -reached, "seconds": time.process_time() - start}


def gaps(options: argparse.Namespace) -> None:
    records, seeds = [], range(options.first_seed, options.first_seed + options.seeds)
    for name, task in campaigns(options.data).items():
        for contender in ["random", *options.run]:
            runs = measure(contender, task, RANDOM_SEEDS if contender == "random" else seeds)
            records += [run | {"task": name} for run in runs]
    print_gaps(pd.DataFrame(records))


def ask(_: argparse.Namespace) -> None:
    """Time ``ask(8)`` in large spaces, as noisy results add up."""
    rng, names = np.random.default_rng(0), [f"x{j}" for j in range(30)]
    hidden = rng.random((100_000, 6))
    listed = sb.Categorical(range(len(hidden)), features=hidden @ rng.normal(size=(6, 200)))
    mixture = sb.Sum(names, 1, 1)
    spaces = {
        "30 ingredients": (dict.fromkeys(names, sb.Real(0, 1)), mixture),
        "30 in steps, 6 at most": (
            dict.fromkeys(names, sb.Real(0, 1, step=0.01)),
            [mixture, sb.AtMost(6, names)],
        ),
        "100,000 choices": ({"row": listed}, None),
    }
    for name, (space, allowed) in spaces.items():
        optimizer, seconds = sb.BayesianOptimizer(space, allowed=allowed, random_state=0), []
        for _batch in range(25):
            start, batch = time.process_time(), optimizer.ask(8)
            seconds.append(time.process_time() - start)
            X = np.array([hidden[p["row"]] if "row" in p else list(p.values()) for p in batch])
            optimizer.tell(batch, ((X[:, :6] - 0.15) ** 2).sum(axis=1) + rng.normal(0, 0.01, 8))
        print(f"{name}: {np.mean(seconds):.2f} s on average, {max(seconds):.2f} s at most")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("figure", choices=["gaps", "ask"])
    parser.add_argument("--data", type=Path)
    parser.add_argument("--run", nargs="+", choices=["skbayes", "botorch"], default=["skbayes"])
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    warnings.filterwarnings("ignore", module="botorch|gpytorch|linear_operator")
    {"gaps": gaps, "ask": ask}[options.figure](options)
