"""Fit the latent functions of a classifier to clean arrays. The estimator validates, then calls this."""

from dataclasses import replace
from functools import partial

import numpy as np

from skbayes._gaussian.likelihoods.classes import TYPICAL_VARIANCE, ClassLikelihood
from skbayes._gaussian.likelihoods.ordinal import Ordinal
from skbayes._gaussian.likelihoods.softmax import Softmax
from skbayes._gp.classification.beside import KernelFit, with_learners
from skbayes._gp.classification.fitted import FittedClasses
from skbayes._gp.classification.labels import LabelledRows, as_data
from skbayes._gp.classification.learn import learn
from skbayes._gp.classification.shared_basis import SharedBasis
from skbayes._gp.data import Data, merge_rows
from skbayes._gp.kernels.elementary import is_weight_space
from skbayes._gp.model.model import Model
from skbayes._gp.model.noise import split_noise
from skbayes._gp.settings import Settings
from skbayes._gp.solvers.base import Posterior, Solver
from skbayes._gp.solvers.choose import MAX_SMALL_ROWS, choose_solver
from skbayes._gp.solvers.inducing import DEFAULT_SIZE, InducingSolver, RoughSolver
from skbayes._gp.solvers.low_rank import ROUGH_SIZE
from skbayes._learners.learners import suits_learners
from skbayes._utils.blocks import evenly_spaced
from skbayes._utils.memory import check_memory
from skbayes._utils.typing import Array

N_SWEEPS = 8  # about how often the sites of each latent function are conditioned on
TOLERANCE = 0.05  # of the last sweeps on many rows. On fewer it is smaller, since sweeps cost little.


def _build_model(X: Array, counts: Array, scores: Array, settings: Settings) -> Model:
    """Return the model of a regression on targets with a typical spread of log odds."""
    # The targets follow the labels, so that they can suggest a period or rank the columns of a wide table.
    labels, ones = counts @ scores / counts.sum(axis=1), np.ones(len(X))
    targets = (labels - labels.mean()) * np.sqrt(TYPICAL_VARIANCE / max(labels.var(), 1e-12))
    # Where all rows have the same mix of labels, the scatter stands in for the variance.
    stand_in = replace(as_data(X, targets, ones), scatter=max(TYPICAL_VARIANCE - targets.var(), 0) * ones)
    # White noise on the log odds has much the effect of a lower amplitude, so it is left out.
    signal = None if settings.kernel is None else split_noise(settings.kernel)[0]
    return Model.build(replace(settings, kernel=signal), stand_in, 1.0, 0.0)


def _fit_latent(
    settings: Settings, model: Model, rows: Data, counts: Array, likelihood: ClassLikelihood
) -> tuple[LabelledRows, type[Solver], list[Posterior], float]:
    """Return the converged sites, the solver, each latent function's posterior, and the evidence."""
    settings = replace(settings, n_outputs=(n_functions := int(np.prod(likelihood.shape))))
    kind = choose_solver(settings, model.space.typical.kernel, rows, N_SWEEPS * n_functions, is_noisy=True)
    priors, labelled = learn(model.space, rows.X, counts, likelihood, settings.progress, kind is RoughSolver)
    seed, tolerance = int(settings.rng.integers(2**32)), TOLERANCE * min(len(rows) / MAX_SMALL_ROWS, 1)

    def converge(kind: type[Solver], size: int | None) -> tuple[list[Posterior], float]:
        basis = None
        if issubclass(kind, InducingSolver):
            basis = SharedBasis.of(priors[0].kernel, rows, size or DEFAULT_SIZE, np.random.default_rng(seed))

        def condition(function: int, data: Data) -> Posterior:
            settings.progress(f"conditioning with {kind.name}")
            # Each call makes the same random choices, so that the sweeps settle.
            return (basis or kind(np.random.default_rng(seed), size)).condition(priors[function], data)

        posteriors, log_evidence = labelled.converge(condition, tolerance)
        return basis.released(posteriors) if basis else posteriors, log_evidence

    if kind is RoughSolver:
        return labelled, kind, *converge(kind, ROUGH_SIZE)
    if len(rows) > MAX_SMALL_ROWS and not is_weight_space(priors[0].kernel, rows.X) and rows.X.shape[1] > 1:
        converge(InducingSolver, ROUGH_SIZE)  # The first sweeps can be rough.
    return labelled, kind, *converge(kind, settings.solver_size)


def fit_classes(
    settings: Settings, X: Array, labels: Array, weights: Array, ranks: Array | None, held_out: Array
) -> FittedClasses:
    """Learn the hyperparameters and condition on the labels, which count from 0 and all have some weight.

    If the classes have ``ranks``, the ordinal model competes with the softmax in predicting left-out rows.

    If X holds features that were trained on the labels, the classes look easier to tell apart than they are.
    ``held_out`` then lists the rows that took no part in that training, as positions among the rows of
    non-zero weight. They calibrate the probabilities, and judge the order.
    """
    (rows,), places = merge_rows(X, np.zeros((len(X), 1)), weights, np.ones(len(X)))
    places, labels, weights = (each[weights > 0] for each in (places, labels, weights))
    shares = np.bincount(labels, weights) / weights.sum()
    check_memory(16 * len(rows) * len(shares), "Merge the rare classes, or fit fewer rows.")
    counts = np.zeros((len(rows), len(shares)))
    np.add.at(counts, (places, labels), weights)
    judged = held_out if len(held_out) else np.arange(len(labels))

    def fit(settings: Settings, likelihood: ClassLikelihood, scores: Array) -> KernelFit:
        model = _build_model(rows.X, counts, scores, settings)
        labelled, solver, posteriors, log_evidence = _fit_latent(settings, model, rows, counts, likelihood)
        kernel, left_out = posteriors[0].prior.kernel, labelled.leave_out(places, labels, weights)
        known, score = (labels[judged], left_out.take(judged), weights[judged]), 0.0
        likelihood = labelled.likelihood.calibrated(*known) if len(held_out) else labelled.likelihood
        variance = float(kernel.diagonal(evenly_spaced(rows.X, 1000)).mean()) or 1.0
        likelihood = likelihood.for_predictions(*known, variance)
        if ranks is not None:  # A row of weight 3 is judged as three copies would be, one at a time.
            logs = likelihood.log_probabilities(labelled.leave_out(places, labels, weights.clip(max=1)))
            score = float(weights[judged] @ logs[judged, labels[judged]])
        reported = model.to_sklearn(kernel), likelihood.describe(), solver.name, log_evidence
        fitted = FittedClasses(likelihood, posteriors, rows.X, left_out, *reported, counts.sum(axis=1))
        return KernelFit(fitted, labelled, score, solver is RoughSolver)

    def fit_kernel(settings: Settings) -> KernelFit:
        unordered = fit(settings, Softmax(shares), np.arange(len(shares)))
        if ranks is None:
            return unordered
        if (ordered := fit(settings, Ordinal(shares, ranks), ranks)).score >= unordered.score:
            return ordered
        words = ", which predicts left-out rows better than the declared order does"
        return unordered._replace(
            fitted=replace(unordered.fitted, description=unordered.fitted.description + words)
        )

    if not settings.has_learners or settings.encoder is None or not suits_learners(rows.X, settings.encoder):
        return fit_kernel(replace(settings, is_rough=False)).fitted
    in_full = partial(fit_kernel, replace(settings, is_rough=False))
    return with_learners(settings, fit_kernel(settings), in_full, counts, places)
