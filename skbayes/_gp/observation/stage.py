"""One step of fitting an output: a latent fit, the likelihood that it served, and its errors."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from skbayes._gaussian.likelihoods.base import Latent, Likelihood, PseudoObservations
from skbayes._gaussian.likelihoods.warped import Warped
from skbayes._gp.observation.examples import MAX_JUDGED_ROWS, Examples, affordable_rows, is_costly, left_out
from skbayes._gp.observation.noise import NoiseModel
from skbayes._gp.observation.outputs import LatentFit
from skbayes._gp.observation.residuals import Residuals
from skbayes._gp.solvers.base import Posterior
from skbayes._gp.solvers.neighbors import NeighborPosterior
from skbayes._utils.typing import Array


@dataclass(frozen=True, eq=False)
class Task:
    """The examples of one output, and what the user said of its model."""

    examples: Examples
    fit_latent: Callable[..., LatentFit]  # with the kernel, the solver and the like already filled in
    noise: float | None
    mean: float | None
    is_category: Array  # which columns of X hold codes of levels

    def cold(self, likelihood: Warped, examples: Examples | None = None) -> Fit:
        """Search the hyperparameters for the transformed targets, or for those of other ``examples``."""
        examples = examples or self.examples
        values = likelihood.warp(examples.y)
        return self._fit(likelihood, values, examples.noise_scale, self.noise)

    def retransformed(self, start: Fit, likelihood: Warped, evaluations: int) -> Fit:
        """Fit the targets under another transform, from the hyperparameters of ``start``."""
        values, options = (
            likelihood.warp(self.examples.y),
            {"start": start.latent, "evaluations": evaluations},
        )
        return self._fit(likelihood, values, self.examples.noise_scale, self.noise, **options)

    def reweighted(self, choice: Choice, evaluations: int) -> Fit:
        """Fit again, with each row weighted as the choice's likelihood and noise say."""
        fit, likelihood, model = choice
        belief = (model or NoiseModel()).apply(self.examples.X, fit.belief)
        return self.warm(
            fit, likelihood, likelihood.pseudo_observations(self.examples.y, belief), evaluations
        )

    def warm(self, start: Fit, likelihood: Likelihood, pseudo: PseudoObservations, evaluations: int) -> Fit:
        """Fit pseudo-observations, from the hyperparameters of ``start``."""
        noise = start.posterior.prior.noise
        is_free = self.noise is None and likelihood.scatters_as_stated
        scales = np.sqrt(pseudo.variances / noise)
        options = {"start": start.latent, "evaluations": evaluations}
        return self._fit(likelihood, pseudo.values, scales, None if is_free else noise, **options)

    def _fit(
        self, likelihood: Likelihood, values: Array, scales: Array, noise: float | None, **options: Any
    ) -> Fit:
        X, counts = self.examples.X, self.examples.counts
        mean = None if self.mean is None else float(likelihood.warp(np.array(self.mean)))
        options["warp"] = likelihood.warp
        latent = self.fit_latent(X, values[:, None], counts, scales, noises=[noise], means=[mean], **options)
        return Fit(self.examples, latent, likelihood)


@dataclass(frozen=True, eq=False)
class Fit:
    """A latent fit to the pseudo-observations of one output."""

    examples: Examples
    latent: LatentFit
    likelihood: Any  # the ``Likelihood`` that made them

    @property
    def posterior(self) -> Posterior:
        """The posterior of f."""
        return self.latent.posteriors[0]

    @property
    def follows_noise(self) -> bool:
        """Whether the solver's variances follow the nearby errors, which weights would hide."""
        return isinstance(self.posterior, NeighborPosterior)

    @property
    def is_rough(self) -> bool:
        """Whether each example is only left out of a block of nearby ones, which saves time."""
        return is_costly(self.posterior, len(self.latent.rows.merged[0]))

    @cached_property
    def belief(self) -> Latent:
        """The belief about f at every example, without that example."""
        everything = np.arange(len(self.examples))
        return left_out(self.posterior, self.latent.rows, self.examples, everything, self.is_rough)

    @cached_property
    def judged(self) -> tuple[Examples, Latent]:
        """The examples by which the fit is judged, and the belief at each without it."""
        rows = self.examples.sample(MAX_JUDGED_ROWS)
        return self.examples.take(rows), Latent(*(values[rows] for values in self.belief))

    @cached_property
    def residuals(self) -> Residuals:
        """The errors of the judged examples, on the scale of f."""
        examples, belief = self.judged
        errors = self.likelihood.warp(examples.y) - belief.mean
        return Residuals(examples.X, errors, belief, examples.weights, self.likelihood.censored(examples.y))

    def verified(self) -> Fit:
        """Return the fit, judged by the errors that its solver really makes. The last fit needs that."""
        return _VerifiedFit(self.examples, self.latent, self.likelihood, self) if self.is_rough else self


@dataclass(frozen=True, eq=False)
class _VerifiedFit(Fit):
    rough: Fit

    @cached_property
    def belief(self) -> Latent:
        return self.rough.belief

    @cached_property
    def judged(self) -> tuple[Examples, Latent]:
        rows = self.examples.sample(affordable_rows(self.posterior))
        return self.examples.take(rows), left_out(self.posterior, self.latent.rows, self.examples, rows)


class Choice(NamedTuple):
    """The last latent fit, and what turns it into a predictive distribution."""

    fit: Fit
    likelihood: Likelihood
    noise_model: NoiseModel | None = None
