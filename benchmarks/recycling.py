"""Count the iterations of ``solver="cg"`` over a fit: with subspace recycling, and with warm starts alone.

    python benchmarks/recycling.py --data FOLDER [--rows 2000] [--sets pol protein]

FOLDER is the ``uci_datasets`` folder of https://github.com/treforevans/uci_datasets. Without ``--data`` the
script runs on two synthetic functions.

An iteration is one pass over the kernel matrix. All are counted: those of the search, those of the final
solve, and the one that carries the solutions and the subspace from each system to the next. The two fits may
end after different numbers of evaluations, so ``--replay`` also gives what warm starts alone need for exactly
the systems that the recycling fit solved.
"""

from __future__ import annotations

import argparse
import time
from pathlib import Path
from unittest import mock

import numpy as np
from sklearn.datasets import make_friedman1

from skbayes import FeatureGPRegressor
from skbayes._gp.solvers.cg.evidence import StochasticEvidence
from skbayes._gp.solvers.cg.solver import CGSolver
from skbayes._gp.solvers.cg.system import KernelSystem


def load(name: str, folder: Path | None, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    if name == "friedman":
        return make_friedman1(n_rows, noise=0.1, random_state=0)
    if name == "creases":
        X = rng.uniform(-2, 2, (n_rows, 3))
        return X, abs(np.sin(3 * X[:, 0] * X[:, 1])) + abs(X[:, 2]) + 0.05 * rng.normal(size=n_rows)
    if folder is None:
        raise SystemExit("Pass --data FOLDER; --help says where to get it.")
    table = rng.permutation(np.loadtxt(folder / name / "data.csv.gz", delimiter=","))[:n_rows]
    return table[:, :-1], table[:, -1]


def counted(owner: type, method: str) -> mock._patch:
    return mock.patch.object(owner, method, autospec=True, side_effect=getattr(owner, method))


class Passes:
    """Counts the products with the kernel matrix, and the processor's time."""

    def __enter__(self) -> Passes:
        multiply, self.count, self.start = KernelSystem.multiply, 0, time.process_time()

        def count(system: KernelSystem, V: np.ndarray) -> np.ndarray:
            self.count += 1
            return multiply(system, V)

        self.patch = mock.patch.object(KernelSystem, "multiply", count)
        self.patch.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.patch.stop()
        self.seconds = time.process_time() - self.start


def compare(X: np.ndarray, y: np.ndarray, replay: bool) -> str:
    with Passes() as recycled, counted(StochasticEvidence, "system") as systems:
        FeatureGPRegressor(solver="cg", random_state=0).fit(X, y)
    with mock.patch("skbayes._gp.solvers.cg.solver.MAX_RECYCLED", 0):
        with Passes() as warm:
            FeatureGPRegressor(solver="cg", random_state=0).fit(X, y)
        line = (
            f"recycling {recycled.count:5} in {recycled.seconds:5.1f} s   "
            f"warm starts {warm.count:5} in {warm.seconds:5.1f} s   "
            f"cut {1 - recycled.count / warm.count:4.0%}"
        )
        if not replay:
            return line
        *search, (last, posterior) = (call.args for call in systems.call_args_list)
        solver = CGSolver(np.random.default_rng(0))
        with Passes() as replayed:
            estimator = solver._estimator(search[0][1], last.data)
            for _, prior in search:
                estimator.evidence(prior)
            solver.condition(posterior, last.data)
    return f"{line}   replayed {replayed.count:5}, cut {1 - recycled.count / replayed.count:4.0%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument("--sets", nargs="+")
    parser.add_argument("--replay", action="store_true")
    args = parser.parse_args()
    default = ["pol", "elevators", "kin40k", "protein"] if args.data else ["friedman", "creases"]
    for name in args.sets or default:
        print(f"{name:10}", compare(*load(name, args.data, args.rows), args.replay), flush=True)


if __name__ == "__main__":
    main()
