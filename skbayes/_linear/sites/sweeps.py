"""Fit a likelihood to held rows: the package's loop of sites, over the posterior of the weights."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from skbayes._gaussian.likelihoods.base import Latent, Likelihood, PseudoObservations
from skbayes._gaussian.likelihoods.classes import ClassLikelihood
from skbayes._gaussian.likelihoods.noise import LearnedNoise
from skbayes._gaussian.likelihoods.normal import Normal
from skbayes._gaussian.likelihoods.poisson import Poisson
from skbayes._gaussian.sites import Sites, Sweep, propagate
from skbayes._linear.fit import Targets
from skbayes._linear.gaps import Gaps
from skbayes._linear.memory import Batch, FixedRows, stack_rows
from skbayes._linear.rows import RowSummary
from skbayes._linear.sites.weighted import DenseModel, GroupedModel
from skbayes._linear.solution import Settings, Solution
from skbayes._linear.terms import Terms
from skbayes._utils.typing import Array

# The loop ends once the sites move the fit by about the root of twice this many standard errors.
TOLERANCE, LEAST_TOLERANCE, MAX_SWEEPS = 1e-3, 1e-5, 60
VAGUE = 100.0  # the variance of f where the targets set it no bound; under noise, in variances of y
PRECISION = 0.02  # of a likelihood's parameters, in about their standard errors
LEAST_SLACK = 1e-6  # No row counts as more than one minus this of what is known about it.


@dataclass(frozen=True, eq=False)
class AtRows(Likelihood):
    """A likelihood as the rows have it: each with an offset, a noise, gaps, and a vague prior of its own."""

    inner: Any
    offsets: Any
    noises: Any
    blur: Any  # the variance that gaps add to f
    vague_precisions: Any
    center: Any

    @property
    def step(self) -> float:  # type: ignore[override]
        return self.inner.step

    def seen(self, belief: Latent) -> Latent:
        """Return the belief as the inner likelihood takes it."""
        return Latent(belief.mean + self.offsets, belief.variance + self.blur, self.noises)

    def log_prob(self, y: Array, f: Array, noise: Any = 0.0) -> Array:
        return np.column_stack([self.log_predictive(y, Latent(column, 0 * column)) for column in f.T])

    def log_predictive(self, y: Array, belief: Latent) -> Array:
        return self.inner.log_predictive(y, self.seen(belief))

    def pseudo_observations(self, y: Array, latent: Latent) -> PseudoObservations:
        values, variances = self.inner.pseudo_observations(y, self.seen(latent))
        values, variances = values - self.offsets, variances + self.blur
        pull = self.vague_precisions * variances
        return PseudoObservations((values + pull * self.center) / (1 + pull), variances / (1 + pull))


class Sweeps:
    """The fit of one output to ``held`` rows. It has a latent function for each list of ``fixed`` rows.

    Sites and beliefs are in the units of f. The models take each site's precision times the ``noise``.
    """

    # After each sweep:
    n_sweeps = 0
    marginal: Latent  # the belief at each held row,
    without_row: Latent  # and that without the row's sites
    leverages: Array
    weights: Array  # (n, k), of the sites
    all_weights: Array  # of the last function's held and fixed rows, counts included
    n_determined: float  # the effective number of its parameters
    others: tuple[float, float]  # the fixed rows' count and expected misfit

    def __init__(
        self,
        settings: Settings,
        terms: Terms,
        design: Any,
        gaps: Gaps | None,
        fixed: list[list[FixedRows]],
        targets: Targets,
        held: Batch,
    ) -> None:
        self.settings, self.terms, self.design, self.gaps, self.fixed = settings, terms, design, gaps, fixed
        self.targets, self.shape = targets, (len(held.Y), *np.shape(targets.center))
        column = (-1, *[1] * np.ndim(targets.center))
        self.counts, self.scales = held.counts.reshape(column), held.scales.reshape(column)
        designs = (stack_rows(design, *(each.design for each in rows)) if rows else design for rows in fixed)
        kind = GroupedModel if terms.grouped else DenseModel
        self.models = [kind(settings, terms, each, targets.is_cautious) for each in designs]
        self.is_conjugate = isinstance(targets.likelihood, Normal)
        self.has_noise = self.is_conjugate or isinstance(targets.likelihood, LearnedNoise)
        # Without a prior, the mode and its curvature are the classical estimate and its standard error.
        self.takes_mode = settings.prior == "flat" and not self.has_noise
        # A typical function varies as much as a typical row's noise, which is this many times the model's.
        count = held.counts.sum() + sum(rows.n_rows for rows in fixed[0])
        weight = held.counts @ held.scales**-2 + sum(rows.weights.sum() for rows in fixed[0])
        self.typical = count / weight if self.has_noise else targets.variance
        self.noise = (targets.noise or targets.variance / self.typical) if self.is_conjugate else 1.0
        self.shared_blur: Any = 0.0  # the second result of ``Gaps.variances``
        offsets, zeros = held.offsets.reshape(column), np.zeros(self.shape)
        self.likelihood = self._at_rows(AtRows(targets.likelihood, offsets, 1.0, zeros, 0.0, targets.center))
        self.sites, _, self.cavity = self._converge()

    def _converge(self) -> Sweep:
        y, counts, zeros = self.targets.y, self.counts, np.zeros(self.shape)
        guess = Latent(zeros + self.targets.center, zeros + self.targets.variance)
        values, variances = self.likelihood.pseudo_observations(y, guess)
        start = Sites(y, np.arange(len(y)), counts, counts.clip(max=1), values, 1 / variances)
        # The variance of many levels with few rows each creeps to its value in small steps.
        crowding = max(map(len, self.terms.levels.values()), default=0) ** 2 / counts.sum()
        tolerance = max(TOLERANCE / (1 + crowding), LEAST_TOLERANCE) * len(self.models)
        # A row that counts twice stops the loop as two rows would.
        tolerance *= counts.sum() / start.own.sum()
        # Rows in a summary have no sites, so the loop does not see their noise move.
        while True:
            limits: dict[str, Any] = {"tolerance": tolerance, "max_sweeps": MAX_SWEEPS - self.n_sweeps}
            sweep = propagate(
                start, self.likelihood, self._condition, tune=self._tune, jointly=True, **limits
            )
            moved = np.log(self.noise / self.models[0].solution.noise[0])
            if moved**2 * (counts.sum() + self.others[0]) < 4 * TOLERANCE or self.n_sweeps == MAX_SWEEPS:
                return sweep
            start = sweep.sites.toward(self.likelihood.pseudo_observations(y, sweep.cavity))

    def _at_rows(self, likelihood: AtRows) -> AtRows:
        """Take note of the model's noise, and return the likelihood with each row's."""
        self.noise = getattr(likelihood.inner, "dispersion", self.noise) if self.has_noise else 1.0
        return replace(likelihood, noises=self.scales**2 * (self.noise if self.is_conjugate else 1.0))

    @property
    def solution(self) -> Solution:
        """The posterior, given the last sites."""
        return Solution.side_by_side([model.solution for model in self.models])

    def _condition_function(self, function: int, y: Array, weights: Array) -> tuple[Array, Array]:
        """Condition one function on the sites and its fixed rows. Return its moments at the held rows."""
        model = self.models[function]
        fixed = self.fixed[function]
        counts = self.counts.ravel()
        n_rows = len(y)
        count = sum(rows.n_rows for rows in fixed)
        log_scale = sum(rows.log_noise_scale for rows in fixed) - counts @ np.log(weights) / 2
        y = np.concatenate([y, *(rows.y for rows in fixed)])
        weights = np.concatenate([counts * weights, *(rows.weights for rows in fixed)])
        totals = RowSummary(None, len(y), count + counts.sum(), log_scale)
        noise = self.targets.noise if self.is_conjugate else self.noise
        variance = model.condition(y, weights, totals, noise, self.typical)
        mean = model.solution.functions.mean(model.design)[:, 0]
        self.others = count, weights[n_rows:] @ ((y - mean) ** 2 + variance)[n_rows:]
        self.all_weights, self.n_determined = weights, weights @ variance / model.solution.noise[0]
        return mean[:n_rows], variance[:n_rows]

    def _condition(self, sites: Sites) -> Latent:
        """Condition each function on its sites, and return the belief at each row without them."""
        self.n_sweeps += 1
        self.weights = sites.precisions.reshape(len(sites.y), -1) * self.noise
        values = sites.values.reshape(self.weights.shape)
        moments = map(self._condition_function, range(len(self.models)), values.T, self.weights.T)
        mean, variance = (np.column_stack(each).reshape(self.shape) for each in zip(*moments, strict=True))
        if self.is_conjugate:
            self.noise = self.models[0].solution.noise[0]
        self.marginal = Latent(mean, variance)
        self.leverages = sites.counts * self.weights.reshape(self.shape) * variance / self.noise
        slack = np.maximum(1 - self.leverages, LEAST_SLACK)
        self.without_row = Latent(sites.values - (sites.values - mean) / slack, variance / slack, 1.0)
        return self.without_row

    def _tune(self, _: Any, cavity: Latent) -> tuple[AtRows, Latent]:
        """Bring the gaps, the likelihood's parameters and the vague prior up to date."""
        likelihood, targets = self.likelihood, self.targets
        if self.gaps is not None:
            blur, shared = self.gaps.variances(*gap_effects(self.solution, self.terms))
            likelihood, self.shared_blur = replace(likelihood, blur=blur.reshape(self.shape)), shared[:, 0]
        inner, counts = likelihood.inner, self.counts
        if isinstance(inner, LearnedNoise) and not inner.has_tails:
            inner = replace(inner, others=self.others)
        inner = inner.tuned(
            targets.y, likelihood.seen(cavity), counts.ravel(), PRECISION / np.sqrt(counts.sum())
        )
        # It bounds each direction that the prior leaves free: the intercept, or under "flat" all of them.
        shares = self.leverages.clip(max=1) / counts if self.settings.prior == "flat" else 1 / counts.sum()
        vague = shares * targets.is_open / (VAGUE * (targets.variance if self.has_noise else 1.0))
        self.likelihood = self._at_rows(replace(likelihood, inner=inner, vague_precisions=vague))
        return self.likelihood, self.belief(cavity)

    def belief(self, cavity: Latent) -> Latent:
        """Return the belief under which the sites are fitted."""
        return Latent(self.marginal.mean, 0 * cavity.variance) if self.takes_mode else cavity

    def dof(self, count: float) -> Array:
        """Return the degrees of freedom with which so many rows in all tell the size of the noise."""
        inner, y = self.likelihood.inner, self.sites.y
        if isinstance(inner, LearnedNoise) and inner.known_variance is None:
            own = self.noise * self.scales**2  # A row informs the noise as far as that is all its error.
            lost = self.counts @ (1 - (1 - y[:, 1]) * own / (own + self.likelihood.blur))
            return np.array([max((count - lost) * (1 - self.n_determined / count), 1.0)])
        if isinstance(inner, Poisson):  # Only the share of a count's variance beyond Poisson's is estimated.
            share = np.average(1 - 1 / (1 + inner.dispersion * y), weights=self.counts)
            return np.array([max(count - self.n_determined, 1.0) / max(share**2, 1e-12)])
        return self.solution.dof

    def mean_error(self, rows: Array) -> Array:
        """Return by how many standard errors these rows' sites lie above each function."""
        precisions = (self.counts * self.sites.precisions)[rows]
        errors = (self.sites.values - self.marginal.mean)[rows]
        return (precisions * errors).sum(axis=0) / np.sqrt(precisions.sum(axis=0) + np.finfo(float).tiny)

    def fitted_likelihood(self) -> Any:
        """Return the likelihood of new rows."""
        inner = self.likelihood.inner
        if not isinstance(inner, ClassLikelihood):
            return inner
        varies, belief = self.terms.std > 0, self.likelihood.seen(self.cavity)
        prior_variance = (self.terms.std[varies] ** 2 @ self.solution.prior_variance[varies]).mean()
        return inner.for_predictions(self.sites.y, belief, self.counts, prior_variance or np.inf)

    @property
    def log_evidence(self) -> float:
        """Of all rows."""
        return float(self.solution.log_evidence.sum() + self.log_evidence_terms.sum())

    @cached_property
    def log_evidence_terms(self) -> Array:
        """What each row adds to the evidence when its own likelihood replaces that of its site."""
        if self.is_conjugate:
            return np.zeros(len(self.sites.y))
        own = self.likelihood.log_predictive(self.sites.y, self.cavity)
        return self.counts.ravel() * (own - self.sites.log_densities(self.cavity))


def gap_effects(solution: Solution, terms: Terms) -> tuple[Array, Array, Array]:
    """Return the arguments of ``Gaps.variances``."""
    functions = solution.functions
    dispersion = functions.coef_dispersion()
    for j in terms.levels.keys() & terms.marks.keys() - set(terms.grouped):
        levels = terms.levels[j]
        dispersion[levels] = functions.level_dispersion(levels, np.full(len(levels), 1 / len(levels)))
    return functions.coef, dispersion, solution.prior_variance
