"""One fitted output: its latent posterior, its likelihood, and the predictive distribution that they make."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from skbayes._gaussian.likelihoods.base import MAX_VARIANCE_RATIO, Latent, Likelihood, Predictive
from skbayes._gaussian.likelihoods.normal import Normal
from skbayes._gaussian.likelihoods.stacked import Stacked
from skbayes._gp.gaps import fill_gaps, over_gaps
from skbayes._gp.left_out import without_rows
from skbayes._gp.observation.noise import NoiseModel
from skbayes._gp.rows import TrainingRows
from skbayes._gp.solvers.base import Posterior, draw_jointly
from skbayes._gp.stack import Stack, StackedPosterior
from skbayes._utils.blocks import evenly_spaced
from skbayes._utils.tables.encoder import ColumnEncoder
from skbayes._utils.typing import Array

TYPICAL_ROWS = 64  # the rows that show the typical variance, and the range of f
MAX_REMEMBERED = 2**21  # The latest rows are remembered if they hold at most this many numbers.

# Means, intervals and quantiles are often asked of the same rows in turn, and the variance of f costs far
# more than they do. The memory lives outside the outputs, so that it changes neither a model nor its pickle.
_latest: WeakKeyDictionary[Output, tuple[Array, Latent]] = WeakKeyDictionary()


def _scores(draws: Array, mean: Array, variance: Array) -> Array:
    """Return draws of f as standard normal scores."""
    return (draws - mean[:, None]) / np.sqrt(np.where(variance > 0, variance, np.inf))[:, None]


@dataclass(frozen=True, eq=False)
class Output:
    """The model of one column of y. Its methods take encoded rows, which may have NaN in their gaps."""

    posterior: Posterior
    rows: TrainingRows  # the pseudo-observations of the user's rows, on which the posterior was conditioned
    likelihood: Likelihood = field(default_factory=Normal)
    noise_model: NoiseModel | None = None
    optimism: float = 1.0  # the factor by which the variances were widened beyond the leave-one-out errors
    gap_noise: Array | None = None  # what each column of X adds to the noise where it marks a gap
    aside: Array | None = None  # the user's rows that were taken for mistakes; None if none can be
    rival: tuple[float, Output] | None = None  # a second model with a weight in the predictions
    at_face_value: bool = False  # whether each site is its transformed target, whatever the likelihood
    stack: Stack | None = None  # the learners that are averaged with the posterior
    learned: Posterior | None = None  # the posterior when they were weighed, if rows have been added since

    def describe(self, encoder: ColumnEncoder | None) -> str:
        """Say in words what the likelihood is, how the noise varies, and how many rows were set aside."""
        parts = [self.likelihood.describe()]
        if self.noise_model is not None and self.noise_model.effects:
            parts.append(self.noise_model.describe(None if encoder is None else encoder.names))
        if self.rival is not None:
            parts.append(f"mixed with {self.rival[0]:.0%} of a second fit")
        if self.aside is not None and (n := len(self.aside)):
            parts.append(f"{n} outlier{'s' * (n > 1)} set aside")
        return "; ".join(parts)

    @property
    def is_gaussian(self) -> bool:
        """Whether the target is f plus the solver's own Gaussian noise."""
        return isinstance(self.likelihood, Normal)

    @property
    def is_mixture(self) -> bool:
        """Whether predictions hold more than the likelihood makes of the posteriors."""
        return False

    @cached_property
    def complete(self) -> Posterior:
        """The posterior of f, for finite rows."""
        kernel = self.posterior
        if self.stack is None:
            return kernel
        return StackedPosterior(kernel.prior, kernel.log_evidence, kernel, self.stack, self.learned)

    @property
    def of_kernel(self) -> Output:
        """The model without its learners."""
        return (
            self
            if self.stack is self.rival is None
            else replace(self, stack=None, rival=self.rival and (self.rival[0], self.rival[1].of_kernel))
        )

    @property
    def function(self) -> Posterior:
        """The posterior of f, for rows that may have gaps."""
        return over_gaps(self.complete, self.rows.merged[0].X)

    def corrected(self, X: Array, latent: Latent) -> Latent:
        """Return the solver's belief at the rows X as the noise model and the rows' gaps correct it."""
        if self.noise_model is None and self.gap_noise is None:
            return latent
        X = fill_gaps(X, self.rows.merged[0].X)
        if self.noise_model is not None:
            latent = self.noise_model.apply(X, latent)
        if self.gap_noise is not None:  # partial_fit may have added columns since
            latent = latent._replace(noise=latent.noise + X[:, : len(self.gap_noise)] @ self.gap_noise)
        return latent

    def latent(self, X: Array) -> Latent:
        """Return the belief about f at each row, and the noise there."""
        known, latent = _latest.get(self, (None, None))
        if known is None or latent is None or not np.array_equal(known, X, equal_nan=True):
            latent = self.corrected(X, Latent(*self.function.marginals_with_noise(X)))
            if X.size <= MAX_REMEMBERED:
                _latest[self] = X.copy(), latent
        return latent

    def predictive(self, X: Array, include_noise: bool = True) -> Predictive:
        """Return the distribution of a new target at each row or, without noise, of its mean given f."""
        return self.stacked(lambda output: output.latent(X), include_noise)

    @property
    def members(self) -> list[tuple[float, Output]]:
        """The models whose predictions are mixed, each with its weight."""
        return [(1.0, self)] if self.rival is None else [(1 - self.rival[0], self), self.rival]

    def stacked(self, belief: Callable[[Output], Latent], include_noise: bool = True) -> Predictive:
        """Return the distribution of the target, given each member's corrected belief."""
        weights, outputs = zip(*self.members, strict=True)
        parts: Any = [output.likelihood.predictive(belief(output), include_noise) for output in outputs]
        return parts[0] if self.rival is None else Stacked(parts, np.array(weights))

    def mean(self, X: Array) -> Array:
        """Return the predictive mean. Under Gaussian noise it takes no variance."""
        return self.function.mean(X) if self.is_gaussian else self.predictive(X).mean()

    def quick_mean(self) -> Callable[[Array], Array]:
        """Return a function near ``mean`` that takes no variance: it gives each row that of a typical one."""
        if self.is_gaussian:
            return self.function.mean
        sample, parts = evenly_spaced(self.rows.merged[0].X, TYPICAL_ROWS), []
        for weight, member in self.members:
            mean, variance, noise = member.corrected(
                sample, Latent(*member.complete.marginals_with_noise(sample))
            )
            reach = np.ptp(mean) + np.sqrt(np.median(variance + noise))
            grid = np.linspace(mean.min() - reach, mean.max() + reach, 600)
            belief = Latent(grid, *(np.full(len(grid), np.median(each)) for each in (variance, noise)))
            parts.append((member.function, grid, weight * member.likelihood.predictive(belief).mean()))
        return lambda X: np.sum([np.interp(f.mean(X), grid, means) for f, grid, means in parts], axis=0)

    def with_learners(self, X: Array, cavity: Latent) -> Latent:
        """Return the belief at training rows without them, from that of the kernel."""
        return cavity if self.stack is None else self.stack.without_rows(X, cavity, self.learned)

    def covariance(self, X: Array, include_noise: bool) -> Array:
        """Return the predictive covariance between the rows."""
        covariance = self.function.covariance(X)
        if self.is_gaussian:
            covariance.flat[:: len(X) + 1] += self.latent(X).noise if include_noise else 0
            return covariance
        std = np.sqrt(covariance.diagonal())
        std[std == 0] = 1
        return self.predictive(X, include_noise).covariance(np.clip(covariance / std / std[:, None], -1, 1))

    def draw(self, X: Array, n_samples: int, rng: np.random.Generator, include_noise: bool) -> Array:
        """Return joint draws, (n, n_samples)."""
        draws = self.function.draw(X, n_samples, rng)
        if self.is_gaussian:
            noise = (
                np.sqrt(self.latent(X).noise)[:, None] * rng.normal(size=draws.shape) if include_noise else 0
            )
            return draws + noise
        return self.predictive(X, include_noise).draws(_scores(draws, *self.function.marginals(X)), rng)

    def draw_prior(self, X: Array, n_samples: int, rng: np.random.Generator) -> Array:
        """Return joint draws of the noise-free function from the fitted prior, at finite rows."""
        prior = self.posterior.prior
        latent = Latent(np.full(len(X), prior.mean), prior.kernel.diagonal(X), prior.noise)
        draws = draw_jointly(latent.mean, prior.kernel.matrix(X, X), n_samples, rng)
        if self.is_gaussian:
            return draws
        predictive = self.likelihood.predictive(self.corrected(X, latent), include_noise=False)
        return predictive.draws(_scores(draws, latent.mean, latent.variance), rng)

    def without_own_rows(self, X: Array, noise_scale: Array) -> Latent:
        """Return the belief at each training row, given the other rows."""
        kept, moments, data = self.rows.groups >= 0, np.empty((3, len(X))), self.rows.merged[0]
        cavity = self.rows.cavity(Latent(*self.posterior.leave_one_out_with_noise(data)))
        moments[:, kept] = self.with_learners(data.X[self.rows.groups[kept]], cavity)
        if not kept.all():
            moments[:, ~kept] = self.function.marginals_with_noise(X[~kept])
        return self.corrected(X, Latent(moments[0], moments[1], moments[2] * noise_scale**2))

    def leave_one_out(self, X: Array, noise_scale: Array) -> Predictive:
        """Return the distribution of each training row's target, given the other rows."""
        return self.stacked(lambda output: output.without_own_rows(X, noise_scale))

    def left_out(self, rows: TrainingRows, wanted: Array) -> Predictive:
        """Return that of some of the user's rows of non-zero count, as far as the solver can afford it."""
        chosen = np.flatnonzero(rows.counts)[wanted]
        X, scales = rows.merged[0].X[rows.groups[chosen]], rows.noise_scale[chosen]

        def belief(member: Output) -> Latent:
            # These rows taught the hyperparameters, so their errors lack what new rows are allowed for that.
            (mean, variance, noise), factor = member.cavity(wanted), member.optimism
            return member.corrected(X, Latent(mean, variance / factor, noise * scales**2 / factor))

        return self.stacked(belief)

    def cavity(self, wanted: Array) -> Latent:
        """Return the solver's belief at some of the rows of non-zero count, each without that row."""
        groups = self.rows.groups[self.rows.groups >= 0][wanted]
        cavity = self.rows.cavity(without_rows(self.posterior, self.rows.merged[0], groups)).take(wanted)
        return self.with_learners(self.rows.merged[0].X[groups], cavity)

    def new_sites(
        self, X: Array, y: Array, noise_scale: Array, is_aside: Array | None = None
    ) -> tuple[Array, Array, Array]:
        """Return the values and the noise scales with which new rows enter, and which are set aside."""
        if self.is_gaussian:
            return y, noise_scale, np.zeros(len(y), bool)
        latent = self.latent(X)
        latent = latent._replace(noise=latent.noise * noise_scale**2)
        if is_aside is None:  # A mistake is one to every member.
            is_aside = np.all(
                [each.likelihood.mistakes(y, each.latent(X)) for _, each in self.members], axis=0
            )
        values, variances = self.likelihood.pseudo_observations(y, latent)
        scales = np.sqrt(variances / self.posterior.prior.noise)
        if self.at_face_value:
            values, scales = self.likelihood.warp(y), noise_scale
        return (
            np.where(is_aside, latent.mean, values),
            np.where(is_aside, MAX_VARIANCE_RATIO**0.5 * noise_scale, scales),
            is_aside,
        )

    def sharing(self, X: Array, values: Array, precisions: Array) -> tuple[Output, Array]:
        """Return the output whose levels have learned from new sites, and what is left for the kernel."""
        if not isinstance(whole := self.complete, StackedPosterior):
            return self, values
        noise = np.median(self.latent(X).noise) / precisions.clip(min=1e-300)
        stack = whole.stack.updated(X, values - whole.marginals(X)[0], 1 / noise)
        return replace(self, stack=stack), values - replace(whole, stack=stack).addition(X).mean
