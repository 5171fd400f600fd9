"""Fit a latent function to each column of Y."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from skbayes._gaussian.likelihoods.warp import Warp
from skbayes._gp import latent
from skbayes._gp.data import merge_rows
from skbayes._gp.fitting.calibration import unexplained_variance
from skbayes._gp.fitting.hyperparameters import HyperparameterSpace
from skbayes._gp.model.model import Model
from skbayes._gp.prior import NOISE
from skbayes._gp.rows import TrainingRows
from skbayes._gp.settings import Settings
from skbayes._gp.solvers.base import Posterior, Solver
from skbayes._utils.typing import Array


class LatentFit(NamedTuple):
    """The result of ``fit_latent``. The lists have one entry per output."""

    posteriors: list[Posterior]
    kernels: list[Any]  # in scikit-learn's classes
    solver: str  # the names of the solvers that were used, joined by commas
    log_evidence: float  # of all rows, summed over the outputs
    rows: TrainingRows
    solvers: list[Solver]
    spaces: list[HyperparameterSpace]
    fits: list[latent.LatentFit]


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
    noises: Sequence[float | None],
    means: Sequence[float | None],
    held_out: Array,
    n_outputs: int | None = None,
    start: LatentFit | None = None,
    evaluations: int = 0,
    distinct: Array | None = None,
    warp: Warp | None = None,
    **options: Any,
) -> LatentFit:
    """Fit each column of Y, from the hyperparameters of ``start`` if there is one.

    If X holds features that were trained on Y, the evidence finds too little noise. ``held_out`` then lists
    the rows that took no part in that training, as positions among the rows of non-zero count, and a learned
    noise is raised to match their errors.
    """
    merged, groups = merge_rows(X, Y, counts, noise_scale, distinct)
    rows = TrainingRows(Y, counts.copy(), noise_scale.copy(), groups, merged)
    settings, fits = Settings(n_outputs=n_outputs or len(merged), **options), []
    for output, (data, noise, mean) in enumerate(zip(merged, noises, means, strict=True)):
        if start is None:
            fit = latent.fit_latent(settings, Model.build(settings, data, noise, mean, warp), data)
        else:
            fit = start.fits[output]
            fit = fit.retarget(fit.model.for_targets(data, noise, mean, warp), data, evaluations)
        if fit.model.space.free[NOISE] and len(held_out):
            noise, prior = _held_out_noise(rows, fit.posterior, output, held_out), fit.posterior.prior
            if noise > prior.noise:
                fit = fit.refit(data, noise=fit.model.space.clip(replace(prior, noise=noise)).noise)
        fits.append(fit)
    return LatentFit(
        [fit.posterior for fit in fits],
        [fit.model.to_sklearn(fit.posterior.prior.kernel) for fit in fits],
        ", ".join(dict.fromkeys(fit.solver.name for fit in fits)),
        sum(fit.log_evidence for fit in fits),
        rows,
        [fit.solver for fit in fits],
        [fit.model.space for fit in fits],
        fits,
    )
