"""Random Fourier features (Rahimi and Recht 2007): a linear model on waves from the kernel's spectrum."""

from functools import cached_property

import numpy as np
from scipy import special, stats
from scipy.stats import qmc

from skbayes._gaussian.weights import GaussianWeights
from skbayes._gp.data import Data
from skbayes._gp.fitting.calibration import unexplained_variance
from skbayes._gp.fitting.hyperparameters import HyperparameterSpace
from skbayes._gp.kernels.base import Kernel, Product
from skbayes._gp.kernels.elementary import Ones
from skbayes._gp.kernels.stationary import Matern, Periodic, RationalQuadratic
from skbayes._gp.kernels.table import as_euclidean
from skbayes._gp.prior import NOISE, Prior
from skbayes._gp.solvers.base import Posterior, Solver
from skbayes._gp.solvers.low_rank import Basis, LowRankPosterior, choose_points, fit_weights
from skbayes._utils.typing import Array

DEFAULT_SIZE = 1024  # the number of features: a sine and a cosine for each frequency
VALIDATION_ROWS = 20_000  # What the features miss is measured on a sample of at most this many rows.
CHANCE_SCORE = 2.6  # Held-out errors that are too large by fewer standard errors than this may be chance.


def has_spectrum(kernel: Kernel, n_columns: int) -> bool:
    """Return whether ``sample_spectrum`` knows the kernel."""
    return all(
        has_spectrum(term.left, n_columns) and has_spectrum(term.right, n_columns)
        if isinstance(term, Product)
        else isinstance(term, Ones | Matern | RationalQuadratic)
        or (isinstance(term, Periodic) and n_columns == 1)
        for _, term in kernel.terms()
    )


def _sample_term(term: Kernel, size: int, d: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return frequencies and their powers for one term of a sum, with a variance of 1."""
    if isinstance(term, Ones):
        return np.zeros((1, d)), np.ones(1)
    if isinstance(term, Product):  # The frequencies of a product are sums of its factors' frequencies.
        frequencies, power = np.zeros((size, d)), np.ones(size)
        for factor in (term.left, term.right):
            drawn, weights = sample_spectrum(factor, size, d, rng)
            chances = (weights / weights.sum() + 1 / len(weights)) / 2
            picks = rng.permutation(np.searchsorted(chances.cumsum(), (np.arange(size) + 0.5) / size))
            frequencies += drawn[picks]
            power *= (weights / chances)[picks]
        return frequencies, power / size
    # The length of the frequency is drawn once from each of ``size`` strata. The strata get finer towards
    # the high frequencies, which have little prior power but which dense data can still resolve.
    edges = np.linspace(1, 0, size + 1) ** 3
    power = -np.diff(edges)
    tail = edges[1:] + power * rng.uniform(0.25, 0.75, size)
    sobol = qmc.Sobol(d, scramble=False).random_base2((size - 1).bit_length())[:size]
    directions = special.ndtri(((sobol + rng.uniform(size=d)) % 1).clip(1e-12))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    if isinstance(term, Periodic):
        harmonics = np.arange(int(min(10 + 10 / term.length_scale, 1e6)))
        beyond = 1 - np.cumsum(special.ive(harmonics, term.length_scale**-2) * np.where(harmonics, 2, 1))
        return directions * (2 * np.pi / term.period * np.searchsorted(-beyond, -tail))[:, None], power
    assert isinstance(term, Matern | RationalQuadratic)
    if isinstance(term, Matern) and term.nu < np.inf:
        squared_radius = d * stats.f.isf(tail, d, 2 * term.nu).clip(max=1e30)  # A tiny nu overflows.
    else:
        squared_radius = stats.chi2.isf(tail, d)
    if isinstance(term, RationalQuadratic):  # a gamma mixture of RBF kernels
        squared_radius *= stats.gamma.ppf((rng.permutation(size) + 0.5) / size, term.alpha) / term.alpha
    return directions * np.sqrt(squared_radius[:, None] * term.metric(d)), power


def sample_spectrum(kernel: Kernel, size: int, d: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return about ``size`` frequencies w and powers p, with ``k(a, b) ≈ sum p cos(w . (a - b))``."""
    terms = kernel.terms()
    share = max(size // max(sum(not isinstance(term, Ones) for _, term in terms), 1), 1)
    frequencies, powers = zip(*(_sample_term(term, share, d, rng) for _, term in terms), strict=True)
    scaled = [variance * power for (variance, _), power in zip(terms, powers, strict=True)]
    return np.vstack(frequencies), np.concatenate(scaled)


class FourierSolver(Solver):
    """O(n m²) time and O(m²) memory for m features.

    Waves that fit the data keep oscillating beyond it, with a variance that is far too small. So the
    posterior is evaluated at inducing points among the data, and the true kernel extends it from there.
    """

    name = "fourier"
    handles = (
        "sums and products of Constant, RBF, Matern, RationalQuadratic and, on one column, ExpSineSquared"
    )
    _misfit = 0.0  # the variance of what the waves cannot express

    @classmethod
    def supports(cls, kernel: Kernel, n_columns: int) -> bool:
        return has_spectrum(as_euclidean(kernel, np.zeros((1, n_columns)))[0], n_columns)

    def learn(self, space: HyperparameterSpace, data: Data) -> Prior:
        prior = super().learn(space, data)
        if not space.free[NOISE] or len(data) < 100:
            return prior
        # The posterior of the waves ignores what they cannot express, so held-out rows measure it.
        order = self.rng.permutation(len(data))[:VALIDATION_ROWS]
        held_out, rest = data.take(order[: len(order) // 10]), data.take(order[len(order) // 10 :])
        mean, variance = self.condition_within(space, prior, rest).marginals(held_out.X)
        variance += prior.noise / held_out.precision
        excess = np.mean((held_out.y - mean) ** 2 / variance) - 1
        if excess < CHANCE_SCORE * np.sqrt(2 / len(held_out)):
            return prior
        # Noisy rows say little about the misfit, so they count less.
        weights = np.minimum(held_out.precision, np.median(held_out.precision))
        self._misfit = unexplained_variance(held_out.y - mean, variance, weights)
        return prior

    @cached_property
    def _seed(self) -> int:
        """One seed for every ``condition``, so that the final fit has the waves that were validated."""
        return int(self.rng.integers(2**63))

    def condition(self, prior: Prior, data: Data) -> Posterior:
        size, rng = self.size or DEFAULT_SIZE, np.random.default_rng(self._seed)
        kernel, embed = as_euclidean(prior.kernel, data.X)
        origin = embed(data.X[:1])
        frequencies, power = sample_spectrum(kernel, size // 2, origin.shape[1], rng)
        amplitudes = np.tile(np.sqrt(power), 2)

        def waves(X: Array) -> Array:
            phases = (embed(X) - origin) @ frequencies.T
            return amplitudes * np.hstack([np.cos(phases), np.sin(phases)])

        fit = fit_weights(waves, len(amplitudes), prior, data, self.progress)
        basis = Basis(prior.kernel, choose_points(prior.kernel, data, size, self.rng))
        to_basis = basis.whitener @ waves(basis.points)
        weights = GaussianWeights(to_basis @ fit.weights.mean, to_basis @ fit.weights.root)
        return LowRankPosterior(prior, fit.log_evidence, basis, weights, self._misfit)
