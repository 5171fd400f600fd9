"""Fit the latent functions of a classifier to clean arrays. The estimator validates, then calls this."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from skbayes._gaussian.likelihoods import softmax
from skbayes._gaussian.likelihoods.base import Latent
from skbayes._gp.classification.learn import learn
from skbayes._gp.classification.shared import CachedKernel, exact_conditioner
from skbayes._gp.classification.sites import Condition, Sites, as_data, take
from skbayes._gp.data import Data, merge_rows
from skbayes._gp.kernels.base import Kernel
from skbayes._gp.model.model import Model
from skbayes._gp.model.white import split_noise
from skbayes._gp.prior import Prior
from skbayes._gp.settings import Settings
from skbayes._gp.solvers.base import Posterior, Solver
from skbayes._gp.solvers.cholesky import CholeskySolver
from skbayes._gp.solvers.choose import choose_solver
from skbayes._gp.solvers.inducing import InducingSolver
from skbayes._gp.solvers.kalman.solver import KalmanSolver
from skbayes._gp.solvers.weight_space import WeightSpaceSolver
from skbayes._utils.memory import check_memory
from skbayes._utils.tables.encoder import ColumnEncoder
from skbayes._utils.typing import Array

TYPICAL_VARIANCE = 4.0  # of a latent function, around which the search starts and the hyperprior lies
N_SWEEPS = 8  # about how often the sites of each latent function are conditioned on
ROUGH_ROWS, ROUGH_SIZE = 2500, 200  # Beyond so many rows, the first sweeps use so few inducing points.
TOLERANCE = 2e-4  # Sweeps end when the probabilities move by less than this share of their entropy.


class ClassFit(NamedTuple):
    """The result of ``fit_classes``."""

    posteriors: list[Posterior]  # one for two classes, and otherwise one for each
    kernel: Any  # in scikit-learn's classes
    solver: str
    log_evidence: float
    X: Array  # the distinct rows
    left_out: Latent  # the belief at each original row of non-zero weight, without that row
    prior_variance: float  # of a latent function at a typical row
    temperature: float  # by which the latent functions are to be divided


def _build_model(X: Array, counts: Array, settings: Settings) -> Model:
    """Return the model of a regression on targets with a typical spread of log odds."""
    # The targets follow the labels, so that they can suggest a period or rank the columns of a wide table.
    labels, ones = counts @ np.arange(counts.shape[1]) / counts.sum(axis=1), np.ones(len(X))
    targets = (labels - labels.mean()) * np.sqrt(TYPICAL_VARIANCE / max(labels.var(), 1e-12))
    # Where all rows have the same mix of labels, the scatter stands in for the variance.
    stand_in = replace(as_data(X, targets, ones), scatter=max(TYPICAL_VARIANCE - targets.var(), 0) * ones)
    # White noise on the log odds has much the effect of a lower amplitude, so it is left out.
    signal = None if settings.kernel is None else split_noise(settings.kernel)[0]
    return Model.build(replace(settings, kernel=signal), stand_in, 1.0, None)


def _conditioner(
    kind: type[Solver], kernel: Kernel, size: int | None, seed: int, progress: Callable[[str], None]
) -> Condition:
    """Return a solver's ``condition`` with the same random choices in each call, so that sweeps settle."""
    exact = exact_conditioner(CachedKernel(kernel))

    def condition(prior: Prior, data: Data) -> Posterior:
        progress(f"conditioning with {kind.name}")
        if kind is CholeskySolver:
            return exact(prior, data)
        return kind(np.random.default_rng(seed), size).condition(prior, data)

    return condition


def _temperature(latent: Latent, labels: Array, weights: Array) -> float:
    """Return the temperature of at least 1 under which the labels are likeliest (Guo et al. 2017).

    A few rows may hold no confident error by chance, so each label is doubted a little (Platt 1999).
    """
    n_classes, doubt = max(latent.mean.shape[1], 2), 1 / (weights.sum() + 2)
    targets = np.where(labels[:, None] == np.arange(n_classes), 1 - doubt, doubt / (n_classes - 1))

    def loss(log_temperature: float) -> float:
        logs = softmax.log_probabilities(tempered(latent, np.exp(log_temperature)))
        return -float(weights @ (targets * logs).sum(axis=1))

    return float(np.exp(minimize_scalar(loss, bounds=(0, 5), method="bounded").x))


def tempered(latent: Latent, temperature: float) -> Latent:
    """Return the belief about the latent functions divided by the temperature."""
    return Latent(latent.mean / temperature, latent.variance / temperature**2)


def sharpened(latent: Latent, prior_variance: float) -> Latent:
    """Return the belief under which independent scores give the right probabilities.

    A label informs the difference of two scores, but each score gets a site of its own. Their difference then
    has the noise of both sites, which is twice too much. So the precision that the labels added is doubled.
    """
    if latent.mean.shape[1] == 1:  # Two classes have just the difference.
        return latent
    return latent._replace(variance=latent.variance / (2 - np.minimum(latent.variance / prior_variance, 1)))


def fit_classes(
    X: Array,
    labels: Array,
    weights: Array,
    *,
    kernel: Any,
    optimize: bool,
    is_linear: bool,
    encoder: ColumnEncoder | None,
    solver: str,
    solver_size: int | None,
    held_out: Array,
    rng: np.random.Generator,
    progress: Callable[[str], None],
) -> ClassFit:
    """Learn the hyperparameters and condition on the labels, which count from 0 and all have some weight.

    If X holds features that were trained on the labels, the classes look easier to tell apart than they are.
    ``held_out`` then lists the rows that took no part in that training, as positions among the rows of
    non-zero weight, and the temperature is fitted to them.
    """
    (rows,), groups = merge_rows(X, np.zeros((len(X), 1)), weights, np.ones(len(X)))
    kept, n_classes = np.flatnonzero(weights), labels.max() + 1
    check_memory(16 * len(rows) * n_classes, "Merge the rare classes, or fit fewer rows.")
    counts = np.zeros((len(rows), n_classes))
    np.add.at(counts, (groups[kept], labels[kept]), weights[kept])
    sites = Sites(rows.X, counts)
    n_functions = sites.values.shape[1]

    settings = Settings(kernel, optimize, is_linear, encoder, solver, solver_size, n_functions, rng, progress)
    model = _build_model(rows.X, counts, settings)
    space, to_sklearn = model.space, model.to_sklearn
    kind = choose_solver(settings, space.typical.kernel, rows, N_SWEEPS * n_functions, is_noisy=True)
    priors = learn(space, sites, progress)

    fitted, seed, tolerance = priors[0].kernel, int(rng.integers(2**32)), TOLERANCE
    if len(rows) > ROUGH_ROWS and kind not in (WeightSpaceSolver, KalmanSolver):
        sites.converge(priors, _conditioner(InducingSolver, fitted, ROUGH_SIZE, 0, progress), tolerance)
        tolerance *= 5  # The rough sweeps have come close, and these cost far more.
    sweep = sites.converge(priors, _conditioner(kind, fitted, solver_size, seed, progress), tolerance)

    labels, weights = labels[kept], weights[kept]
    variance, temperature = float(fitted.diagonal(rows.X[:: len(rows) // 1000 + 1]).mean()) or 1.0, 1.0
    left_out = sharpened(sites.leave_out(sweep, groups[kept], labels, weights), variance)
    if len(held_out):
        temperature = _temperature(take(left_out, held_out), labels[held_out], weights[held_out])
    kernel = to_sklearn(fitted)
    return ClassFit(
        sweep.posteriors, kernel, kind.name, sweep.log_evidence, rows.X, left_out, variance, temperature
    )
