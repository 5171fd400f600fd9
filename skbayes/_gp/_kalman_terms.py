"""Which kernels have a Markov form, and what it is."""

from __future__ import annotations

import numpy as np

from skbayes._gp._elementary import Linear, Ones, Wiener
from skbayes._gp._kalman_states import (
    LevelProcess,
    LineProcess,
    MaternProcess,
    Process,
    StateSpace,
    WienerProcess,
)
from skbayes._gp._kernel import Kernel
from skbayes._gp._stationary import Matern
from skbayes._typing import Array

MARKOV_KINDS = (Matern, Wiener, Linear, Ones)  # from the briefest memory to the longest


def is_markov(kernel: Kernel) -> bool:
    """Return whether the kernel, on one column, is a sum of Gauss-Markov processes."""
    return all(type(term) in MARKOV_KINDS and getattr(term, "nu", 0) < np.inf for _, term in kernel.terms())


def _terms(kernel: Kernel) -> list[tuple[float, Kernel]]:
    # In this order the sums that ``StateSpace`` keeps are the ones that the data pin down.
    return sorted(kernel.terms(), key=lambda pair: MARKOV_KINDS.index(type(pair[1])))


def _process(variance: float, term: Kernel, unit: float) -> Process:
    if isinstance(term, Matern):
        return MaternProcess(variance, float(term.length_scale[0]) / unit, round(term.nu + 0.5))
    if isinstance(term, Wiener):
        return WienerProcess(variance * unit**3, term.origin / unit)
    return LineProcess(variance * unit**2) if isinstance(term, Linear) else LevelProcess(variance)


def state_space(kernel: Kernel, unit: float) -> StateSpace:
    """Return the Markov form, for times that are measured in ``unit``."""
    return StateSpace([_process(variance, term, unit) for variance, term in _terms(kernel)])


def term_jacobian(kernel: Kernel) -> Array:
    """Return the derivatives of the processes' log variances and log length scales, (p, 2 n_processes)."""

    def logs(theta: Array) -> Array:
        terms = _terms(kernel.with_theta(theta))
        return np.append(np.log([variance for variance, _ in terms]), [term.theta.sum() for _, term in terms])

    # They are linear in theta, and zero where it is.
    return np.array([logs(row) for row in np.eye(len(kernel.theta))]).reshape(-1, 2 * len(kernel.terms()))
