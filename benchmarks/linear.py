"""Measure BayesianLinearRegressor against scikit-learn's BayesianRidge.

    python benchmarks/linear.py speed        # time, test loss and extra memory on three shapes
    python benchmarks/linear.py coverage     # how often the 95% interval holds a new point
    python benchmarks/linear.py units        # what a change of units does to the predictions
    python benchmarks/linear.py nist --data FOLDER

FOLDER holds the .dat files of NIST's Statistical Reference Datasets for linear least squares:
https://www.itl.nist.gov/div898/strd/lls/lls.shtml
"""

import argparse
import time
import tracemalloc
from pathlib import Path

import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.linear_model import BayesianRidge

from skbayes import BayesianLinearRegressor

MODELS = {"skbayes": BayesianLinearRegressor, "BayesianRidge": BayesianRidge}


def speed(args):
    """CPU seconds to fit and to predict 2,000 rows with their std; peak memory of fit as a share of X."""
    for n, p in (500_000, 50), (50_000, 500), (500, 5000):
        rng = np.random.default_rng(0)
        X = rng.normal(size=(n + 2000, p)) + rng.normal(size=(n + 2000, 1))
        y = X @ rng.normal(size=p) + 3 * rng.normal(size=len(X))
        for name in args.models:
            MODELS[name]().fit(X[:60], y[:60])
            start = time.process_time()
            mean, std = MODELS[name]().fit(X[:n], y[:n]).predict(X[n:], return_std=True)
            seconds = time.process_time() - start
            nll = np.mean(((y[n:] - mean) / std) ** 2 / 2 + np.log(np.sqrt(2 * np.pi) * std / y[:n].std()))
            tracemalloc.start()
            MODELS[name]().fit(X[:n], y[:n])
            memory = tracemalloc.get_traced_memory()[1] / X[:n].nbytes
            tracemalloc.stop()
            print(f"{n:>7} x {p:<5} {name:14} seconds {seconds:6.3f}  nll {nll:7.3f}  memory {memory:5.2f} X")


def coverage(args):
    """Share of new points inside the 95% interval, by shape and by the kind of signal."""
    signals = {"none": (0, 1), "weak": (0.5, 1), "strong": (3, 1), "sparse": (3, 0), "correlated": (3, 1)}
    print(f"{'':28}" + "".join(f"{name:>12}" for name in signals))
    for n, p in (5, 1), (5, 3), (10, 3), (10, 10), (20, 10), (30, 30), (100, 10), (30, 100), (30, 300):
        for name in args.models:
            shares = []
            for signal, (strength, dense) in signals.items():
                rng, hits = np.random.default_rng(0), []
                for _ in range(args.repeats):
                    X = rng.normal(size=(n + 100, p))
                    X += (signal == "correlated") * rng.normal(size=(n + 100, 1))
                    active = p if dense else min(p, 3)
                    y = X[:, :active] @ rng.normal(size=active) * strength / np.sqrt(active)
                    y += rng.normal(size=len(X))
                    if name == "skbayes":
                        model = BayesianLinearRegressor(args.prior).fit(X[:n], y[:n])
                        lower, upper = model.predict_interval(X[n:]).T
                    else:
                        mean, std = BayesianRidge().fit(X[:n], y[:n]).predict(X[n:], return_std=True)
                        lower, upper = mean - 1.96 * std, mean + 1.96 * std
                    hits.append((lower <= y[n:]) & (y[n:] <= upper))
                shares.append(np.mean(hits))
            print(f"{n:>5} x {p:<5} {name:14}" + "".join(f"{share:12.3f}" for share in shares), flush=True)


def units(args):
    """Largest change of a mean or std, in predictive stds, when every column and y get other units."""
    X, y = load_diabetes(return_X_y=True, scaled=False)
    models = {
        "ridge": BayesianLinearRegressor(),
        "ard": BayesianLinearRegressor("ard"),
        "BayesianRidge": BayesianRidge(),
    }
    for name, model in models.items():
        rng, worst = np.random.default_rng(0), 0
        mean, std = model.fit(X[:300], y[:300]).predict(X[300:], return_std=True)
        for _ in range(20):
            scales, offsets = 10 ** rng.uniform(-9, 9, 11), rng.choice([0, 1e3, 1.7e9], 11)
            table = (np.column_stack([X, y]) + offsets) * scales
            model.fit(table[:300, :-1], table[:300, -1])
            new_mean, new_std = np.array(model.predict(table[300:, :-1], return_std=True)) / scales[-1]
            worst = max(worst, (abs(new_mean - offsets[-1] - mean) / std).max(), abs(new_std / std - 1).max())
        print(f"{name:14}{worst:9.1e}")


def nist(args):
    """Correct digits of the worst coefficient, and of the worst standard error, under the flat prior."""
    if args.data is None:
        raise SystemExit("nist needs --data, the folder with NIST's .dat files.")
    for name in ["Norris", "Pontius", "Longley", "Filip", *(f"Wampler{i}" for i in range(1, 6))]:
        lines = (args.data / f"{name}.dat").read_text().splitlines()
        certified = np.array(
            [line.split()[1:] for line in lines[30:60] if line.strip().startswith("B")], float
        )
        table = np.loadtxt(lines[60:])
        X, y = table[:, 1:], table[:, 0]
        if X.shape[1] == 1:
            X = X ** np.arange(1, len(certified))
        streamed = BayesianLinearRegressor("flat")
        for row in range(len(y)):
            streamed.partial_fit(X[[row]], y[[row]])
        report, dof = BayesianLinearRegressor("flat").fit(X, y).summary(), len(y) - len(certified)
        found = {
            "fit": (report["mean"], certified[:, 0]),
            "row by row": (streamed.summary()["mean"], certified[:, 0]),
            "standard errors": (report["std"] * np.sqrt(1 - 2 / dof), certified[:, 1]),
        }
        errors = {label: abs(ours / true - 1).max() for label, (ours, true) in found.items() if true.all()}
        print(f"{name:10}" + "".join(f"  {k} {-np.log10(max(e, 1e-15)):4.1f}" for k, e in errors.items()))


if __name__ == "__main__":
    figures = {figure.__name__: figure for figure in (speed, coverage, units, nist)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("figure", choices=figures)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--prior", default="ridge", choices=["ridge", "ard"], help="for coverage")
    parser.add_argument("--repeats", type=int, default=300, help="for coverage")
    parser.add_argument("--data", type=Path)
    args = parser.parse_args()
    figures[args.figure](args)
