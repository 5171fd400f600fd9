"""Fit a latent Gaussian process to clean arrays. An estimator validates its input and then calls this."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from skbayes._gaussian.likelihoods.warp import Warp
from skbayes._gp.data import merge_rows
from skbayes._gp.fitting.calibration import unexplained_variance
from skbayes._gp.fitting.hyperparameters import HyperparameterSpace
from skbayes._gp.fitting.model import build_model
from skbayes._gp.kernels.structural import with_seasons_of
from skbayes._gp.prior import NOISE
from skbayes._gp.rows import TrainingRows
from skbayes._gp.solvers.base import Posterior, Solver
from skbayes._gp.solvers.choose import check_solver, fit_output, wants_kalman
from skbayes._gp.solvers.warm import relearn
from skbayes._utils.tables.encoder import ColumnEncoder
from skbayes._utils.typing import Array


class LatentFit(NamedTuple):
    """The result of ``fit_latent``. The lists have one entry per output."""

    posteriors: list[Posterior]
    kernels: list[Any]  # in scikit-learn's classes
    solver: str  # the names of the solvers that were used, joined by commas
    log_evidence: float  # of all rows, summed over the outputs
    rows: TrainingRows
    solvers: list[Solver]  # for a warm start; they hold callbacks, so an estimator does not keep them
    spaces: list[HyperparameterSpace]


def _held_out_noise(rows: TrainingRows, posterior: Posterior, output: int, held_out: Array) -> float:
    """Return the noise variance that the leave-one-out errors of the held-out rows imply."""
    mean, variance, _ = (values[held_out] for values in rows.leave_one_out(posterior, output))
    original = np.flatnonzero(rows.counts)[held_out]
    errors, scale = rows.Y[original, output] - mean, rows.noise_scale[original]
    return unexplained_variance(errors / scale, variance / scale**2, rows.counts[original])


def fit_latent(
    X: Array,
    Y: Array,
    counts: Array,
    noise_scale: Array,
    *,
    kernel: Any,
    noises: Sequence[float | None],
    means: Sequence[float | None],
    optimize: bool,
    is_linear: bool,
    solver: str,
    solver_size: int | None,
    held_out: Array,
    rng: np.random.Generator,
    progress: Callable[[str], None],
    encoder: ColumnEncoder | None = None,
    flexible: bool = False,
    n_outputs: int | None = None,
    start: LatentFit | None = None,
    evaluations: int = 0,
    distinct: Array | None = None,
    warp: Warp | None = None,
) -> LatentFit:
    """Learn the hyperparameters of one Gaussian process per column of Y, and condition it on the data.

    ``noises`` and ``means`` hold one value per column, or None where it is to be learned. ``build_model``
    explains ``optimize``, ``is_linear``, ``encoder``, ``flexible`` and ``warp``, and ``merge_rows``
    ``distinct``.

    If X holds features that were trained on Y, the evidence finds too little noise. ``held_out`` then lists
    the rows that took no part in that training, as positions among the rows of non-zero count, and a learned
    noise is raised to match their errors.

    ``start`` is an earlier fit to the same X, with other targets or weights. Its solver and its kind of
    kernel are kept. Its hyperparameters get at most so many ``evaluations`` to adapt; with 0 they stay.
    ``n_outputs`` counts the posteriors that must fit in memory together, if Y holds only some of them.
    """
    merged, groups = merge_rows(X, Y, counts, noise_scale, distinct)
    rows = TrainingRows(Y, counts.copy(), noise_scale.copy(), groups, merged)
    n_outputs = n_outputs or len(merged)
    posteriors, kernels, solvers, spaces, log_evidence = [], [], [], [], 0.0
    for output, (data, noise, mean) in enumerate(zip(merged, noises, means, strict=True)):
        space, to_sklearn = build_model(
            data.without_copies(),
            kernel if start is None else with_seasons_of(kernel, start.kernels[output]),
            noise,
            mean,
            optimize=optimize,
            is_linear=is_linear,
            encoder=encoder,
            flexible=flexible and not wants_kalman(solver, data),  # which needs the plain Matérn kernel
            like=None if start is None else start.posteriors[output].prior.kernel,
            warp=warp,
        )
        if start is None:
            check_solver(solver, space.typical.kernel, data, n_outputs, solver_size)
            chosen, posterior = fit_output(solver, space, data, n_outputs, rng, solver_size, progress)
        else:
            chosen, prior = start.solvers[output], space.clip(start.posteriors[output].prior)
            if evaluations and space.free.any():
                prior = relearn(chosen, space, prior, data.without_copies(), evaluations)
            posterior = chosen.condition_within(space, prior, data)
        if space.free[NOISE] and len(held_out):
            noise = _held_out_noise(rows, posterior, output, held_out)
            if noise > posterior.prior.noise:
                posterior = chosen.condition(space.clip(replace(posterior.prior, noise=noise)), data)
        posteriors.append(posterior)
        kernels.append(to_sklearn(posterior.prior.kernel))
        solvers.append(chosen)
        spaces.append(space)
        log_evidence += float(posterior.log_evidence + data.replicate_log_evidence(posterior.prior.noise))
    names = ", ".join(dict.fromkeys(chosen.name for chosen in solvers))
    return LatentFit(posteriors, kernels, names, log_evidence, rows, solvers, spaces)
