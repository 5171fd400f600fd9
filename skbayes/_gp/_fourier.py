"""A linear model on sines and cosines drawn from the spectrum of a stationary kernel."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy import special, stats
from scipy.stats import qmc

from skbayes._gaussian._factorize import whiten
from skbayes._gp._composite import learn_from_blocks
from skbayes._gp._data import Data
from skbayes._gp._elementary import Ones
from skbayes._gp._kernel import Kernel, Product
from skbayes._gp._low_rank import Basis, LowRankPosterior, choose_points, fit_weights
from skbayes._gp._prior import NOISE, Prior
from skbayes._gp._solver import Posterior, Solver
from skbayes._gp._space import Space
from skbayes._gp._stationary import Matern, Periodic, RationalQuadratic
from skbayes._typing import Array

DEFAULT_SIZE = 1024
CHECKING_ROWS = 20_000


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
    if isinstance(term, Ones):
        return np.zeros((1, d)), np.ones(1)
    if isinstance(term, Product):  # the spectrum of a product is that of a sum of frequencies
        frequencies, power = np.zeros((size, d)), np.ones(size)
        for factor in (term.left, term.right):
            drawn, weights = sample_spectrum(factor, size, d, rng)
            chances = (weights / weights.sum() + 1 / len(weights)) / 2
            picks = rng.permutation(np.searchsorted(chances.cumsum(), (np.arange(size) + 0.5) / size))
            frequencies += drawn[picks]
            power *= (weights / chances)[picks]
        return frequencies, power / size
    # Data resolve frequencies far out in the tail, so the strata of the radius get finer towards it.
    edges = np.linspace(1, 0, size + 1) ** 3
    power = -np.diff(edges)
    tail = edges[1:] + power * rng.uniform(0.25, 0.75, size)
    spread_out = qmc.Sobol(d, scramble=False).random_base2((size - 1).bit_length())[:size]
    directions = special.ndtri(((spread_out + rng.uniform(size=d)) % 1).clip(1e-12))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    if isinstance(term, Periodic):
        harmonics = np.arange(int(min(10 + 10 / term.length_scale, 1e6)))
        beyond = 1 - np.cumsum(special.ive(harmonics, term.length_scale**-2) * np.where(harmonics, 2, 1))
        return directions * (2 * np.pi / term.period * np.searchsorted(-beyond, -tail))[:, None], power
    assert isinstance(term, Matern | RationalQuadratic)
    if isinstance(term, Matern) and term.nu < np.inf:
        squared_radius = d * stats.f.isf(tail, d, 2 * term.nu)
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

    Waves that fit the data swing on beyond it, with a variance that is far too small. So the posterior is
    read off at points among the data, and the true kernel carries it from there.
    """

    name = "fourier"
    handles = (
        "sums and products of Constant, RBF, Matern, RationalQuadratic and, on one column, ExpSineSquared"
    )
    _misfit = 0.0

    @classmethod
    def supports(cls, kernel: Kernel, n_columns: int) -> bool:
        return has_spectrum(kernel, n_columns)

    def learn(self, space: Space, data: Data) -> Prior:
        prior = learn_from_blocks(space, data, self.rng, self.progress)
        if not space.free[NOISE] or len(data) < 100:
            return prior
        # The waves' posterior knows nothing of what they cannot express; held-out rows show it.
        order = self.rng.permutation(len(data))[:CHECKING_ROWS]
        held_out, rest = data.take(order[: len(order) // 10]), data.take(order[len(order) // 10 :])
        mean, variance = self.condition_within(space, prior, rest).marginals(held_out.X)
        excess = (held_out.y - mean) ** 2 - variance - prior.noise / held_out.precision
        weights = np.minimum(held_out.precision, np.median(held_out.precision))  # noisy rows show little
        self._misfit = max(float(np.average(excess, weights=weights)), 0)
        return prior

    @cached_property
    def _seed(self) -> int:
        """The final fit must have the very waves that were checked."""
        return int(self.rng.integers(2**63))

    def condition(self, prior: Prior, data: Data) -> Posterior:
        size, rng = self.size or DEFAULT_SIZE, np.random.default_rng(self._seed)
        frequencies, power = sample_spectrum(prior.kernel, size // 2, data.X.shape[1], rng)
        amplitudes = np.tile(np.sqrt(power), 2)

        def waves(X: Array) -> Array:
            phases = (X - data.X[0]) @ frequencies.T
            return amplitudes * np.hstack([np.cos(phases), np.sin(phases)])

        fit = fit_weights(waves, len(amplitudes), prior, data, self.progress)
        basis = Basis(prior.kernel, choose_points(prior.kernel, data, size, self.rng))
        to_basis = basis.whitener @ waves(basis.points)
        root = whiten(fit.factor, to_basis.T).T
        return LowRankPosterior(prior, fit.log_evidence, basis, to_basis @ fit.weights, root, self._misfit)
