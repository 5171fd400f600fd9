"""One output's examples, and the latent fits to their sites."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from skbayes._gaussian.likelihoods.base import MAX_VARIANCE_RATIO, Latent, Likelihood
from skbayes._gaussian.sites import Sites, propagate
from skbayes._gp.data import Data
from skbayes._gp.latent import LatentFit, fit_latent
from skbayes._gp.left_out import MAX_JUDGED_ROWS, judged_size, without_rows
from skbayes._gp.model.model import Model
from skbayes._gp.observation.examples import Examples
from skbayes._gp.observation.noise import NoiseModel
from skbayes._gp.settings import Settings
from skbayes._gp.solvers.base import judged_order
from skbayes._gp.stack import Stack
from skbayes._utils.blocks import evenly_spaced
from skbayes._utils.typing import Array

EVALUATIONS = 5  # of the evidence, each time that the kernel climbs on
TOLERANCE = 0.05  # of ``propagate``


@dataclass(frozen=True, eq=False)
class Task:
    """The examples of one output, and what the user said of its model."""

    settings: Settings
    examples: Examples
    noise: float | None
    mean: float | None

    def _at_face_value(
        self, likelihood: Likelihood, aside: Array, model: Model | None
    ) -> tuple[Sites, Data, Model]:
        examples, warp = self.examples, likelihood.warp
        # A count of 0 has no logarithm, so a likelihood without noise starts a little nearer to the mean.
        values = warp(examples.y if likelihood.has_noise else 0.9 * examples.y + 0.1 * warp.unit)
        values = np.where(aside, np.median(values), values) if aside.any() else values
        sites = examples.sites(values, examples.noise_scale**-2.0 / np.where(aside, MAX_VARIANCE_RATIO, 1))
        data, mean = examples.data(sites), None if self.mean is None else float(warp(np.array(self.mean)))
        build = partial(Model.build, self.settings) if model is None else model.for_targets
        return sites, data, build(data, self.noise, mean, warp)

    def search(self, likelihood: Likelihood, aside: Array | None = None, model: Model | None = None) -> Fit:
        """Learn the hyperparameters from the transformed targets at face value, but for those set aside."""
        aside = np.zeros(len(self.examples), bool) if aside is None else aside
        sites, data, model = self._at_face_value(likelihood, aside, model)
        return Fit(self.examples, fit_latent(self.settings, model, data), sites, likelihood, aside)

    def thorough(self, rough: Fit) -> Fit:
        """Do what ``search`` does, from where a rough fit ended. This task must not be rough itself."""
        sites, data, model = self._at_face_value(rough.likelihood, rough.aside, rough.latent.model)
        start = model.space.clip(rough.latent.posterior.prior)
        return Fit(
            self.examples,
            fit_latent(self.settings, model, data, start=start),
            sites,
            rough.likelihood,
            rough.aside,
        )

    @property
    def in_full(self) -> Task:
        """The task that gives the kernel all the time that it needs."""
        return replace(self, settings=replace(self.settings, is_rough=False))

    def climb(
        self, likelihood: Likelihood, aside: Array, start: LatentFit, evaluations: int = EVALUATIONS
    ) -> Fit:
        """Do what ``search`` does, but only for a few steps from where an earlier fit ended."""
        sites, data, model = self._at_face_value(likelihood, aside, start.model)
        return Fit(self.examples, start.retarget(model, data, evaluations), sites, likelihood, aside)


@dataclass(frozen=True, eq=False)
class Fit:
    """A latent function conditioned on the sites of the examples, and what turns it into predictions."""

    examples: Examples
    latent: LatentFit
    sites: Sites
    likelihood: Any
    aside: Array  # the examples that are taken for mistakes
    noise_model: NoiseModel | None = None
    rival: tuple[float, Fit] | None = None  # a second fit that has a weight in the predictions
    stack: Stack | None = None  # the learners that are averaged with the kernel's function
    _beliefs: dict[str, Any] = field(default_factory=dict)  # shared by copies with the same latent fit

    @property
    def without_rows(self) -> Latent:
        """The kernel's belief at each distinct row, without any of its examples."""
        if "all" not in self._beliefs:
            self._beliefs["all"] = without_rows(self.latent.posterior, self.latent.data)
        return self._beliefs["all"]

    def _with_scales(self, cavity: Latent) -> Latent:
        return cavity._replace(noise=cavity.noise * self.examples.noise_scale**2)

    @cached_property
    def cavity(self) -> Latent:
        """The belief about f at every example without it, and that example's noise."""
        return self._stacked(slice(None), self._with_scales(self.sites.cavity(self.without_rows)))

    def _stacked(self, rows: Array | slice, cavity: Latent) -> Latent:
        return cavity if self.stack is None else self.stack.without_rows(self.examples.X[rows], cavity)

    @cached_property
    def belief(self) -> Latent:
        """The cavities, as the noise model corrects them."""
        return (self.noise_model or NoiseModel()).apply(self.examples.X, self.cavity)

    @cached_property
    def mistakes(self) -> Array:
        """The examples that the likelihood would now set aside."""
        return self.likelihood.mistakes(self.sites.y, self.belief)

    @property
    def log_evidence(self) -> float:
        """The log evidence of the targets, from that of their sites. Mistakes are left out.

        Each site's leave-one-out density is exchanged for that of its target. Under a mere transform that
        adds the log of its slope, and is exact.
        """
        exchange = self.likelihood.log_predictive(self.sites.y, self.belief) * ~self.aside
        exchange -= self.sites.log_densities(self.sites.cavity(self.without_rows))
        return self.latent.log_evidence + float(self.examples.counts @ exchange)

    @property
    def squared_error(self) -> float:
        """The mean squared leave-one-out error of the sites."""
        return float(np.mean((self.sites.values - self.cavity.mean)[~self.aside] ** 2))

    def judged(self, exactly: bool = False) -> tuple[Array, Latent]:
        """Return the examples by which the fit is judged, and their cavities.

        With ``exactly``, they are what the solver itself would predict.
        """
        if not (exactly and self.is_blockwise):
            rows = self.examples.sample(MAX_JUDGED_ROWS)
            return rows, self.cavity.take(rows)
        first = judged_order(len(self.latent.data))[: (size := judged_size(self.latent.posterior))]
        rows = evenly_spaced(np.flatnonzero(np.isin(self.sites.rows, first)), 2 * size)
        if "judged" not in self._beliefs:
            self._beliefs["judged"] = self._solver_cavity(rows)
        return rows, self._stacked(rows, self._beliefs["judged"])

    @property
    def is_blockwise(self) -> bool:
        """Whether ``cavity`` comes from blocks of rows, where the solver could do better for a few."""
        return 0 < self.latent.posterior.rows_to_leave_out < len(self.latent.data)

    def exact_cavity(self, rows: Array) -> Latent:
        """Return the solver's own belief at a few examples, each without it."""
        return self._stacked(rows, self._solver_cavity(rows))

    def _solver_cavity(self, rows: Array) -> Latent:
        without = without_rows(self.latent.posterior, self.latent.data, self.sites.rows[rows])
        return self._with_scales(self.sites.cavity(without)).take(rows)

    def with_likelihood(self, **changes: Any) -> Fit:
        """Return the fit with some of its likelihood's fields changed."""
        return replace(self, likelihood=replace(self.likelihood, **changes))

    def without(self, mistakes: Array) -> Fit:
        """Return the fit in which just these examples have no say. The cavities are kept as they are."""
        if not (differs := mistakes != self.aside).any():
            return self
        values = np.where(mistakes, self.cavity.mean, self.likelihood.warp(self.examples.y))
        precisions = self.examples.noise_scale**-2.0 / np.where(mistakes, MAX_VARIANCE_RATIO, 1)
        sites = self.examples.sites(
            *np.where(differs, [values, precisions], [self.sites.values, self.sites.precisions])
        )
        return replace(self, latent=self.latent.refit(self.examples.data(sites)), sites=sites, aside=mistakes)

    def smoothed(self) -> Fit:
        """Return the fit to the same sites under the typical kernel, with all of the errors as its noise."""
        latent, space = self.latent, self.latent.model.space
        prior = space.clip(replace(space.typical, noise=self.squared_error))
        posterior = latent.solver.condition_within(space, prior, latent.data)
        return replace(self, latent=replace(latent, posterior=posterior), _beliefs={})

    def propagated(self, tune: Callable[[Fit], Fit], max_sweeps: int, holds_noise: bool) -> Fit:
        """Return the fit after the loop of sites, in each sweep of which the kernel climbs a little.

        ``tune`` learns the likelihood and the noise model. Only sites that scatter as their variances say
        let the evidence scale those; for all others, ``holds_noise`` is set.
        """
        fit = self

        def condition(sites: Sites) -> Latent:
            nonlocal fit
            if sites is not fit.sites:
                noise = fit.latent.posterior.prior.noise if holds_noise else None
                latent = fit.latent.refit(fit.examples.data(sites), EVALUATIONS, noise)
                fit = replace(fit, latent=latent, sites=sites, aside=fit.mistakes, _beliefs={})
            return fit.without_rows

        def tuned(likelihood: Likelihood, cavity: Latent) -> tuple[Likelihood, Latent]:
            nonlocal fit
            fit = tune(fit)
            return fit.likelihood, fit.belief

        # Sites so sharp that they cannot be factorised end the loop, and the last fit stands.
        with suppress(np.linalg.LinAlgError):
            propagate(
                self.sites,
                self.likelihood,
                condition,
                tolerance=TOLERANCE,
                jointly=True,
                max_sweeps=max_sweeps,
                tune=tuned,
            )
        return fit
