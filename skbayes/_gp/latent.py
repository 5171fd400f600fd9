"""Fit one latent Gaussian process to clean arrays, and fit it again to other targets at the same inputs."""

from __future__ import annotations

from dataclasses import dataclass, replace

from skbayes._gp.data import Data
from skbayes._gp.model.model import Model
from skbayes._gp.prior import Prior
from skbayes._gp.settings import Settings
from skbayes._gp.solvers.base import Posterior, Solver
from skbayes._gp.solvers.choose import choose_solver
from skbayes._gp.solvers.inducing import RoughSolver


@dataclass(frozen=True)
class LatentFit:
    """A model, conditioned on data. Its solver holds a callback, so an estimator keeps only the posterior."""

    model: Model
    solver: Solver
    posterior: Posterior
    data: Data

    @property
    def log_evidence(self) -> float:
        """The log evidence of all rows, those that were merged included."""
        posterior = self.posterior
        return float(posterior.log_evidence + self.data.replicate_log_evidence(posterior.prior.noise))

    @property
    def is_rough(self) -> bool:
        """Whether the kernel was fitted with little effort."""
        return isinstance(self.solver, RoughSolver)

    def refit(self, data: Data, evaluations: int = 0, noise: float | None = None) -> LatentFit:
        """Return the fit to other values or precisions, on the same scale and at the same inputs.

        The hyperparameters climb from the present ones for at most so many ``evaluations`` of the evidence.
        A given ``noise`` is held at that value during this call.
        """
        space, prior = self.model.space, self.posterior.prior
        if noise is not None:
            space, prior = space.with_noise(noise), replace(prior, noise=noise)
        if evaluations and space.free.any():
            prior = self.solver.relearn(space, space.clip(prior), data.without_copies(), evaluations)
        return replace(self, posterior=self.solver.condition_within(space, prior, data), data=data)

    def retarget(self, model: Model, data: Data, evaluations: int) -> LatentFit:
        """Return the fit of a model from ``for_targets``, whose search starts where this one's ended."""
        return replace(self, model=model).restarted(model.space.clip(self.posterior.prior), data, evaluations)

    def restarted(self, prior: Prior, data: Data, evaluations: int) -> LatentFit:
        """Return the fit to any rows, after a climb from this prior."""
        space = self.model.space
        if evaluations and space.free.any():
            prior = self.solver.relearn(space, prior, data.without_copies(), evaluations)
        return replace(self, posterior=self.solver.condition_within(space, prior, data), data=data)


def fit_latent(
    settings: Settings,
    model: Model,
    data: Data,
    n_conditionings: int = 1,
    is_noisy: bool = False,
    start: Prior | None = None,
) -> LatentFit:
    """Choose the solver, search the hyperparameters and condition; ``choose_solver`` explains the options."""
    kind = choose_solver(settings, model.space.typical.kernel, data, n_conditionings, is_noisy)
    solver = kind(settings.rng, settings.solver_size, settings.progress, start)
    return LatentFit(model, *solver.fit(model.space, data), data)
