"""Mend the posterior's covariance for what independent Gaussian sites leave out.

Each step works on the whitened weights z of ``Joint`` functions, whose precision starts as the identity.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag, eigh
from scipy.special import softmax

from skbayes._gaussian.factorize import square_root
from skbayes._gaussian.likelihoods.classes import ClassLikelihood
from skbayes._gaussian.likelihoods.noise import LearnedNoise
from skbayes._gaussian.likelihoods.softmax import moderation
from skbayes._linear.functions import Functions, Joint, Stacked
from skbayes._linear.sites.sweeps import Sweeps
from skbayes._linear.solution import Solution
from skbayes._utils.blocks import blocks
from skbayes._utils.typing import Array

MAX_COUPLED, MAX_COUPLED_FLOATS = 2500, 5e7  # Beyond such a z, or such a root, the classes stay independent.
LEAST_PRECISION = 1e-10  # of z, where a shift of all classes alike is left to rounding
NEWTON_TOLERANCE, MAX_NEWTON_STEPS = 0.01, 20  # in standard errors
STEP = 1e-3  # of the finite differences in a likelihood's parameters


def mended(fit: Sweeps) -> Solution:
    """Return the fit's solution, mended if its functions have a root."""
    parts = (solution := fit.solution).functions.as_joints()
    joints = [part for part in parts if part is not None]
    size = sum(part.root.shape[2] for part in joints)
    if len(joints) < len(parts):
        return solution
    if len(joints) > 1:
        is_small = size <= MAX_COUPLED and size * solution.prior_variance.size <= MAX_COUPLED_FLOATS
        return replace(solution, functions=_coupled(joints, fit)) if is_small else solution
    function = _with_true_noise(joints[0], fit)
    if not fit.likelihood.inner.parameters:
        return replace(solution, functions=function)
    spread, zeros = _nuisance(function, fit), np.zeros(size)
    if not isinstance(fit.likelihood.inner, ClassLikelihood):
        return replace(solution, functions=function.given(zeros, np.hstack([np.eye(size), spread])))
    # Cut points move with the weights, so that spread concerns the coefficients and not the probabilities.
    doubt: Functions = replace(function.given(zeros, spread), own=0 * function.own)
    doubt = doubt if solution.doubt is None else Stacked([solution.doubt, doubt], np.ones((2, 1)))
    return replace(solution, functions=function, doubt=doubt)


def _gram(function: Joint, design: Any, weights: Array) -> Array:
    """Return ``L' diag(weights) L`` for the loadings L of the rows."""
    gram = np.zeros((function.root.shape[2],) * 2)
    for rows in blocks(len(weights), len(gram)):
        loadings = function.loadings(design[rows])
        gram += loadings.T * weights[rows] @ loadings
    return gram


def _with_true_noise(function: Joint, fit: Sweeps) -> Joint:
    """Allow for sites that overstate their information, and for errors that rows with gaps share."""
    surplus, size = 1 - fit.likelihood.inner.information_share, function.root.shape[2]
    if not surplus and fit.gaps is None:
        return function
    precision = np.eye(size)
    if surplus:
        precision -= surplus * _gram(function, fit.models[0].design, fit.all_weights / fit.noise)
    weights = fit.counts * (fit.weights[:, 0] / fit.noise * np.sqrt(fit.shared_blur)) ** 2
    sandwich = square_root(precision + _gram(function, fit.design, weights))
    return function.given(np.zeros(size), np.linalg.solve(precision, sandwich))


def _nuisance(function: Joint, fit: Sweeps) -> Array:
    """Return a root of how far z would move with the likelihood's parameters, as those are uncertain."""
    likelihood, y, counts, belief = fit.likelihood, fit.sites.y, fit.counts, fit.belief(fit.cavity)
    parameters = likelihood.inner.parameters

    def scores(parameters: Any) -> Array:
        """Return each row's slope in f, and its log density."""
        other = replace(likelihood, inner=replace(likelihood.inner, parameters=tuple(parameters)))
        values, variances = other.pseudo_observations(y, belief)
        return np.array([(values - fit.marginal.mean) / variances, other.log_predictive(y, fit.cavity)])

    base = scores(parameters)
    changes = (
        np.dstack([scores(point) - base for point in parameters + STEP * np.eye(len(parameters))]) / STEP
    )
    pulls, information = counts[:, None] * changes[0], np.eye(len(parameters))  # of a weak prior
    if isinstance(likelihood.inner, LearnedNoise) and likelihood.inner.known_variance is None:
        # The fixed rows and the prior balance the held rows' slopes, and weaken as the noise grows.
        pulls[:, 0] += counts * base[0]
        information[0, 0] += fit.others[0] / 2
    moves = function.root[0].T @ (fit.design.T @ pulls) + np.outer(
        function.intercept_root[0], pulls.sum(axis=0)
    )
    moved = function.given(np.zeros(len(moves)), moves)
    # The empirical Fisher information of the parameters, with the weights following them.
    profile = changes[1] + base[0][:, None] * moved.loadings(fit.design)
    return moves @ np.linalg.cholesky(np.linalg.inv(information + profile.T * counts @ profile))


def _coupled(parts: list[Joint], fit: Sweeps) -> Joint:
    """Join the classes' functions, with the softmax's own curvature in place of that of their sites."""
    sites, likelihood, mean = fit.sites, fit.likelihood, fit.marginal.mean
    counts, vague = fit.counts, likelihood.vague_precisions
    site_slopes = sites.precisions * (sites.values - mean) - vague * (likelihood.center - mean)
    of_gaps = moderation(2 * likelihood.blur.mean(axis=1, keepdims=True))
    variance = likelihood.blur + (0 if fit.takes_mode else fit.marginal.variance)
    of_all = moderation(2 * variance.mean(axis=1, keepdims=True))
    # What is not the labels' doing counts as the prior.
    grams = (
        _gram(part, fit.design, (counts * (sites.precisions - vague))[:, k]) for k, part in enumerate(parts)
    )
    prior = block_diag(*(np.eye(len(gram)) - gram for gram in grams))
    sizes = [part.root.shape[2] for part in parts]
    owner, z = np.repeat(np.arange(len(parts)), sizes), np.zeros(sum(sizes))
    members = owner[:, None] == np.arange(len(parts))

    for _ in range(MAX_NEWTON_STEPS):
        precision, slope = prior.copy(), -prior @ z
        for rows in blocks(len(mean), len(z)):
            loadings = np.hstack([part.loadings(fit.design[rows]) for part in parts])
            chances = softmax(of_all[rows] * (mean[rows] + loadings @ (members * z[:, None])), axis=1)
            errors = of_gaps[rows] * ((sites.y[rows, None] == np.arange(len(parts))) - chances)
            slope += (loadings * (counts[rows] * (errors - site_slopes[rows]))[:, owner]).sum(axis=0)
            # The curvature is diag(p) - p p'.
            strength = of_gaps[rows] ** 2
            if not fit.takes_mode:
                trace = (chances * (1 - chances)).sum(axis=1, keepdims=True).clip(1e-12)
                strength = (sites.precisions - vague)[rows].sum(axis=1, keepdims=True).clip(0) / trace
            loadings *= np.sqrt(counts[rows] * strength * chances)[:, owner]
            own = np.split(loadings, np.cumsum(sizes)[:-1], axis=1)
            precision += block_diag(*(each.T @ each for each in own))
            loadings *= np.sqrt(chances)[:, owner]
            precision -= loadings.T @ loadings
        values, vectors = eigh(precision, overwrite_a=True, check_finite=False)
        root = vectors / np.sqrt(values.clip(LEAST_PRECISION))
        if not fit.takes_mode or (distance := np.linalg.norm(step := slope @ root)) < NEWTON_TOLERANCE:
            break
        z = z + root @ step / max(distance / np.sqrt(len(z)), 1)

    places = zip(parts, members.T, strict=True)
    moved = [part.given(z[is_own], root[is_own]) for part, is_own in places]
    return Joint(
        np.hstack([part.coef for part in moved]),
        np.hstack([part.intercept for part in moved]),
        np.vstack([part.root for part in moved]),
        np.vstack([part.intercept_root for part in moved]),
        np.hstack([part.own for part in moved]),
        None if parts[0].links is None else sum(part.links for part in parts) / len(parts),
    )
