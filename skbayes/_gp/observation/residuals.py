"""Learn from the leave-one-out errors how the noise varies, how heavy its tails are, and its shape."""

from __future__ import annotations

import heapq
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import optimize, stats
from scipy.special import ndtr, ndtri

from skbayes._gaussian.factorize import cholesky, whiten
from skbayes._gaussian.likelihoods.base import Latent
from skbayes._gaussian.likelihoods.mistakes import mistaken_log_density, ordinary_log_density
from skbayes._gaussian.likelihoods.shape import Shape
from skbayes._gaussian.student import GAUSSIAN_DOF
from skbayes._gp.observation.noise import LEVEL, Effect, NoiseModel
from skbayes._utils.typing import Array

DEGREES_OF_FREEDOM = (np.inf, 15.0, 8.0, 5.0, 4.0, 3.0)
# What each departure from the Gaussian must gain in log likelihood. Chance gets there about once in 200.
TAILS_PENALTY, SHAPE_PENALTY, FIRST_EFFECT_PENALTY = 3.5, 6.0, 3.5
NEXT_EFFECT_PENALTY = 1.5  # Once the noise is known to vary, a further effect needs less.
MAX_EFFECTS, MAX_CANDIDATES = 8, 20
MAX_BETRAYED_SHARE = 0.6  # of the variance of the errors' ranks that the predictions may explain
EFFECT_STDS = np.array([0.1, 0.2, 0.4, 0.8, 1.6])  # the prior sizes of an effect that are tried
# The normal priors of NoiseModel's log_noise_factor, log_signal_factor and coupling.
PRIOR_MEANS, PRIOR_STDS = np.array([0, 0, 0.3]), np.array([3, 0.5, 0.3])
SHAPE_SCORES = np.array([-2.5, -2, -1.4, -0.7, 0, 0.7, 1.4, 2, 2.5])  # the knots of a learned shape
SHAPE_PRIOR_ROWS = 5.0  # A knot with this many rows beyond it moves half way to their quantile.
LAST_SCORE = 2.8  # Beyond this normal score data say little, so a learned shape's tails stop growing heavier.


@dataclass(frozen=True, eq=False)
class Residuals:
    """The errors of the transformed targets, each against the belief without its own row."""

    X: Array
    errors: Array
    belief: Latent
    weights: Array
    censored: Array  # where the error is only an upper bound

    def log_likelihoods(self, variances: Array, dof: float) -> tuple[Array, Array]:
        """Return each error's log likelihood, and the derivative of that in the log of its variance."""
        z = np.clip(self.errors / np.sqrt(variances), -1e100, 1e100)
        ordinary, mistaken = ordinary_log_density(z, dof), mistaken_log_density(z)
        density, nu = np.logaddexp(ordinary, mistaken), min(dof, GAUSSIAN_DOF)
        share = np.exp(ordinary - density)
        influence = share * (nu + 1) * z**2 / (nu - 2 + z**2) + (1 - share) * 2 * z**2 / (1 + z**2)
        values, slopes = density - np.log(variances) / 2, (influence - 1) / 2
        if self.censored.any():
            bounds = np.clip(z[self.censored], -6, 30)
            mass = stats.t.cdf(bounds / np.sqrt(1 - 2 / nu), nu)
            values[self.censored] = np.log(mass)
            slopes[self.censored] = -bounds * np.exp(ordinary[self.censored]) / mass / 2
        return values, slopes

    def variances(self, model: NoiseModel) -> Array:
        """Return the variance of each error under the model."""
        belief = model.apply(self.X, self.belief)
        return belief.variance + belief.noise


def _profile(residuals: Residuals, variances: Array, dof: float) -> tuple[float, float]:
    """Return the best common factor on the variances, and the log likelihood there."""
    weights, squares = residuals.weights, (residuals.errors**2 / variances)[~residuals.censored]
    factor = max(float(np.median(squares)) / stats.chi2.median(1), 1e-6)  # a start that mistakes cannot move
    for _ in range(8):
        values, slopes = residuals.log_likelihoods(factor * variances, dof)
        factor *= max(1 + 2 * (weights @ slopes) / (weights @ ~residuals.censored), 0.1) ** (1 + 1 / dof)
    return factor, float(weights @ values)


def fit_tails(residuals: Residuals, variances: Array, penalty: float = TAILS_PENALTY) -> tuple[float, float]:
    """Return the errors' degrees of freedom, and the common factor on their variances that goes with them."""
    factors, values = np.transpose([_profile(residuals, variances, dof) for dof in DEGREES_OF_FREEDOM])
    best = np.argmax(values + np.where(np.isinf(DEGREES_OF_FREEDOM), penalty, 0))
    return DEGREES_OF_FREEDOM[best], float(factors[best])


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


def fit_noise(
    residuals: Residuals, is_category: Array | None, tails_penalty: float = TAILS_PENALTY
) -> NoiseFit:
    """Return the model of the errors' variance, and their degrees of freedom.

    Effects are added one at a time while the evidence supports them. ``is_category=None`` allows none.
    """
    dof, factor = fit_tails(residuals, residuals.variances(NoiseModel()), tails_penalty)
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
        if evidences[best][0] < penalty + np.log(n_tests) / (1 + bool(chosen)):
            break
        chosen.append((candidates.pop(best), evidences[best][1]))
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
    is_exact = ~residuals.censored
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
    varies = np.append(np.ptp(residuals.X, axis=0) > 0, has_level)
    columns = np.append(np.arange(len(is_category)), LEVEL)[varies]
    candidates = (_Candidate.of(j, residuals, j != LEVEL and is_category[j]) for j in columns.tolist())
    best = heapq.nlargest(MAX_CANDIDATES, candidates, key=lambda c: c.evidence(gradient, information)[0])
    return best, len(columns)


def _weighted_quantiles(values: Array, weights: Array, levels: Array) -> Array:
    """Return quantiles, with each value standing in the middle of its share of the weight."""
    order = np.argsort(values, kind="stable")
    middles = np.cumsum(weights[order]) - weights[order] / 2
    return np.interp(levels, middles / weights.sum(), values[order])


def fit_shape(residuals: Residuals, variances: Array, dof: float) -> Shape:
    """Return the shape of the standardised errors.

    It is Student's shape, bent towards the errors' own quantiles if that makes them clearly likelier.
    """
    student = Shape.student(dof, LAST_SCORE)
    errors = residuals.errors / np.sqrt(variances)
    # A censored error is filled in from below its bound, by levels that the golden ratio spreads evenly.
    levels = (np.arange(1, len(errors) + 1) * (np.sqrt(5) - 1) / 2) % 1
    filled = student(ndtri(np.maximum(levels * ndtr(student.inverse(errors)), 1e-12)))
    errors = np.where(residuals.censored, filled, errors)
    ordinary = ordinary_log_density(errors, dof) > mistaken_log_density(errors)
    errors, weights = errors[ordinary], residuals.weights[ordinary]

    rows_beyond = weights.sum() * ndtr(-abs(SHAPE_SCORES))
    gaps = _weighted_quantiles(errors, weights, ndtr(SHAPE_SCORES)) - student(SHAPE_SCORES)
    scores = np.linspace(-LAST_SCORE, LAST_SCORE, 67)
    base = student(scores)
    bent = base + np.interp(scores, SHAPE_SCORES, gaps * rows_beyond / (rows_beyond + SHAPE_PRIOR_ROWS))
    steps = np.maximum(np.diff(bent), np.diff(base) / 10)  # Tied errors must not make a spike of density.
    bent = np.append(0, np.cumsum(steps))
    shape = Shape(scores, bent - bent[33] + base[33] + gaps[len(gaps) // 2], is_learned=True)
    gain = weights @ (shape.log_density(errors) - student.log_density(errors))
    return shape if gain > SHAPE_PENALTY + len(SHAPE_SCORES) / 2 else student
