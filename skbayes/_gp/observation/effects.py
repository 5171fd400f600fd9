"""Learn from the leave-one-out errors how the noise varies with the columns and with the prediction."""

from __future__ import annotations

import heapq
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import optimize, stats

from skbayes._gaussian.factorize import cholesky, whiten
from skbayes._gp.observation.noise import LEVEL, N_KNOTS, Effect, NoiseModel
from skbayes._gp.observation.residuals import Residuals, fit_tails
from skbayes._gp.observation.weighing import weigh
from skbayes._utils.typing import Array

# The log prior odds against an effect. Once the noise is known to vary, a further one is likelier.
FIRST_EFFECT_PENALTY, NEXT_EFFECT_PENALTY = 4.5, 2.0
MAX_EFFECTS, MAX_CANDIDATES = 8, 20
MAX_BETRAYED_SHARE = 0.6  # of the variance of the errors' ranks that the predictions may explain
EFFECT_STDS = np.array([0.1, 0.2, 0.4, 0.8, 1.6])  # the prior sizes of an effect that are tried
# The normal priors of NoiseModel's log_noise_factor, log_signal_factor and coupling.
PRIOR_MEANS, PRIOR_STDS = np.array([0, 0, 0.3]), np.array([3, 0.5, 0.3])


class _Candidate(NamedTuple):
    """A column's basis functions, centred and rotated to be orthogonal over the rows."""

    basis: Effect
    design: Array  # (n, m)
    sizes: Array  # (m,) the weighted sums of squares of the design's columns

    @classmethod
    def of(cls, column: int, residuals: Residuals, is_category: bool) -> _Candidate:
        X, mean, weights = residuals.X, residuals.belief.mean, residuals.weights
        basis = Effect.basis(column, mean if column == LEVEL else X[:, column], is_category)
        design = basis(X, mean)
        centre = weights @ design / weights.sum()
        sizes, rotation = np.linalg.eigh((design - centre).T * weights @ (design - centre))
        basis = replace(basis, values=(basis.values - centre) @ rotation)
        return cls(basis, basis(X, mean), np.maximum(sizes, 0))

    def evidence(self, gradient: Array, information: float) -> tuple[float, float]:
        """Return the log Bayes factor for an effect, by Laplace's method at no effect, and its best size."""
        variances = EFFECT_STDS[:, None] ** 2
        shrinkage = 1 + variances * information * self.sizes
        factors = (variances * (gradient @ self.design) ** 2 / shrinkage - np.log(shrinkage)).sum(axis=1) / 2
        return float(factors.max()), float(EFFECT_STDS[factors.argmax()])


def _maximize(
    residuals: Residuals, dof: float, chosen: list[tuple[_Candidate, float]], start: Array
) -> tuple[NoiseModel, Array]:
    """Return the most probable model with the chosen effects, and its parameters for a later start."""
    belief, weights = residuals.belief, residuals.weights
    design = np.hstack([np.empty((len(weights), 0)), *(term.design for term, _ in chosen)])
    stds = np.concatenate([PRIOR_STDS, *(np.full(len(term.sizes), std) for term, std in chosen)])
    means = np.pad(PRIOR_MEANS, (0, design.shape[1]))
    # Measured in about one posterior standard deviation each, the parameters converge in a few steps.
    sizes = np.concatenate([weights.sum() * np.array([1, 0.2, 0.1]), *(term.sizes for term, _ in chosen)])
    units = 1 / np.sqrt(sizes / 3 + stds**-2)

    def loss(scaled: Array) -> tuple[float, Array]:
        parameters = scaled * units
        (on_noise, on_signal, coupling), h = parameters[:3], design @ parameters[3:]
        noise = belief.noise * np.exp(np.clip(on_noise + h, -50, 50))
        signal = belief.variance * np.exp(np.clip(on_signal + coupling * h, -50, 50))
        values, slopes = residuals.log_likelihoods(noise + signal, dof)
        by_noise, by_signal = weights * slopes * np.array([noise, signal]) / (noise + signal)
        by_effects = (by_noise + coupling * by_signal) @ design
        gradient = np.append([by_noise.sum(), by_signal.sum(), by_signal @ h], by_effects)
        offsets = (parameters - means) / stds
        return offsets @ offsets / 2 - weights @ values, (offsets / stds - gradient) * units

    bounds = np.tile([-np.inf, np.inf], (len(units), 1))
    bounds[2] = 0, 1 / units[2]
    start = np.pad(start, (0, len(units) - len(start))) / units
    options = {"gtol": 0.05, "ftol": 0, "maxiter": 60}
    found = (
        units * optimize.minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
    )
    coefficients = np.split(found[3:], np.cumsum([len(term.sizes) for term, _ in chosen]))
    effects = [
        replace(t.basis, values=t.basis.values @ c) for (t, _), c in zip(chosen, coefficients, strict=False)
    ]
    on_noise, on_signal, coupling = found[:3].tolist()
    return NoiseModel(on_noise, on_signal, coupling, tuple(effects)), found


class NoiseFit(NamedTuple):
    """The result of ``fit_noise``."""

    model: NoiseModel
    dof: float
    variances: Array  # of each error, under the model as it would be without that error


def fit_noise(residuals: Residuals, is_category: Array | None) -> NoiseFit:
    """Return the model of the errors' variance, and their degrees of freedom.

    Effects are added one at a time, each as far as it outweighs no effect. ``is_category=None`` allows none.
    """
    dof, factor = fit_tails(residuals, residuals.variances(NoiseModel()))
    model, parameters = _maximize(residuals, dof, [], np.append(np.log([factor, factor]), PRIOR_MEANS[2]))

    def scores() -> tuple[Array, float]:
        slopes = residuals.log_likelihoods(residuals.variances(model), dof)[1]
        return residuals.weights * slopes, float(np.average(slopes**2, weights=residuals.weights))

    candidates, n_tests = _candidates(residuals, is_category, *scores())
    chosen: list[tuple[_Candidate, float]] = []
    while candidates and len(chosen) < MAX_EFFECTS:
        gradient, information = scores()
        evidences = [candidate.evidence(gradient, information) for candidate in candidates]
        best = int(np.argmax([evidence for evidence, _ in evidences]))
        penalty = NEXT_EFFECT_PENALTY if chosen else FIRST_EFFECT_PENALTY
        weight = weigh([penalty + np.log(n_tests) / (1 + bool(chosen)), evidences[best][0]])[1]
        if not weight:
            break
        chosen.append((candidates.pop(best), weight * evidences[best][1]))
        model, parameters = _maximize(residuals, dof, chosen, parameters)
    variances = residuals.variances(model)
    if chosen:
        # Noise that varies looks heavy-tailed until it is modelled. Once it is, the effects flatter the
        # errors that they were fitted to, so the tails and the scale are judged without each row's own pull.
        variances *= np.exp(-_own_pull(residuals, chosen, *scores()))
        dof, factor = fit_tails(residuals, variances)
        model, variances = model.scaled(factor), factor * variances
    tested = float(np.quantile(residuals.belief.variance, 0.95))
    return NoiseFit(replace(model, tested_variance=tested), dof, variances)


def _own_pull(
    residuals: Residuals, chosen: list[tuple[_Candidate, float]], gradient: Array, information: float
) -> Array:
    """Return how far each row has moved its own log variance, by one step of Newton's method."""
    design = np.hstack([std * term.design for term, std in chosen])
    curvatures = information * residuals.weights
    factor = cholesky(design.T * curvatures @ design + np.eye(design.shape[1]))
    uncertainty = np.square(whiten(factor, design.T)).sum(axis=0)
    # A row that stands for several leaves out only one of them.
    own = np.minimum(1 / residuals.weights, 1)
    return own * gradient * uncertainty / (1 - own * curvatures * uncertainty)


def _level_betrays_errors(residuals: Residuals) -> bool:
    """Return whether the predictions tell the signed errors, which those of new rows cannot.

    Leaving a row out moves the prediction away from its target. If the rows fall into a few groups, little
    else sets the predictions within a group apart, and they would seem to show where the noise is large.
    """
    is_exact = ~residuals.is_wide
    if is_exact.sum() < 2 * N_KNOTS:
        return True
    ranks = stats.rankdata(residuals.errors[is_exact]) - (is_exact.sum() + 1) / 2
    design = _Candidate.of(LEVEL, residuals, False).design[is_exact]
    design = np.column_stack([design, np.ones(len(ranks))])
    explained = design @ np.linalg.lstsq(design, ranks, rcond=None)[0]
    return bool(explained @ explained > MAX_BETRAYED_SHARE * (ranks @ ranks))


def _candidates(
    residuals: Residuals, is_category: Array | None, gradient: Array, information: float
) -> tuple[list[_Candidate], int]:
    """Return the most promising columns for an effect, and how many were looked at."""
    if is_category is None:
        return [], 0
    has_level = np.ptp(residuals.belief.mean) > 0 and not _level_betrays_errors(residuals)
    varies = np.append(np.ptp(residuals.X[:, : len(is_category)], axis=0) > 0, has_level)
    columns = np.append(np.arange(len(is_category)), LEVEL)[varies]
    candidates = (_Candidate.of(j, residuals, j != LEVEL and is_category[j]) for j in columns.tolist())
    best = heapq.nlargest(MAX_CANDIDATES, candidates, key=lambda c: c.evidence(gradient, information)[0])
    return best, len(columns)
