"""The surrogate's kernel, and the prior on its hyperparameters.

    k(a, b) = amplitude * Matérn52(r) + sum_j weight_j p(a_j)' p(b_j) + 1

The squared distance r² adds up ``(w_j(a_j) - w_j(b_j))² / l_j²`` over the ordered columns and
``[a_j != b_j] / l_j²`` over the nominal ones, where l_j is a length scale. The map w_j stretches one end of
an axis (input warping, Snoek et al. 2014), since a parameter often matters at one end of its range only.

The second term is an additive model in Legendre polynomials p. It carries what a parameter does by itself
to corners that no trial has come near.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import optimize, special
from scipy.spatial.distance import cdist

from skbayes._gp.kernels.base import Kernel, Pullback, row_sums
from skbayes._gp.kernels.stationary import Matern
from skbayes._optimize.space.space import Space
from skbayes._utils.typing import Array

# Log-normal priors, as (median, standard deviation of the log), for standardised values on the unit cube.
LENGTH_PRIOR = 0.4, 0.7  # of a length scale; the median is multiplied by sqrt(number of parameters)
ADDITIVE_PRIOR = 0.3, 1.0  # of a weight_j; the median is divided by the number of parameters
OWN_LENGTH_PRIOR = 10.0, 1.0  # of the length scale between choices that have the same descriptors
AMPLITUDE_PRIOR = 1.0, 1.0  # of the variance of the Matérn term
MAX_DEVIATIONS = 4.0  # A hyperparameter stays within this many prior standard deviations of its median.
MAX_LOG_STRETCH = 2.5  # A stronger stretch would shrink most of an axis to a point, never to be explored.
N_POLYNOMIALS = 3  # for each ordered column
N_FOURIER_FEATURES = 256  # in a draw from the prior
MATERN = Matern(np.ones(1), nu=2.5)  # Its correlation is a function of 5 r².


def _polynomials(positions: Array) -> Array:
    """Return Legendre polynomials of degrees 1 to 3, (n, 3 d), with less weight on the higher ones."""
    x = 2 * positions - 1
    square = x * x
    return np.concatenate([1.3 * x, 1.98 * square - 0.66, x * (1.95 * square - 1.17)], axis=1)


class SurrogateKernel(Kernel):
    """The kernel on rows of ``Space.inputs``. ``theta`` is in the order of ``hyperprior``, less the noise."""

    def __init__(self, theta: Array, n_ordered: int) -> None:
        self._theta, self.n_ordered = theta, n_ordered
        values = np.exp(theta)
        self.inverse_lengths = np.sqrt(5) / values[:n_ordered]
        self.log_stretches = theta[n_ordered : 2 * n_ordered]
        self.additive_stds = np.concatenate([np.sqrt(values[2 * n_ordered : 3 * n_ordered])] * N_POLYNOMIALS)
        self.mismatch_costs = 5 / values[3 * n_ordered : -1] ** 2  # what unequal labels add to 5 r²
        self.amplitude = values[-1]

    @property
    def theta(self) -> Array:
        return self._theta

    def with_theta(self, theta: Array) -> SurrogateKernel:
        return SurrogateKernel(theta, self.n_ordered)

    def _warped(self, A: Array, step: float = 0.0) -> Array:
        """Return ``w(x) = (exp(s x) - 1) / (exp(s) - 1)`` in length scales; s is the log stretch + step."""
        x, s = A[:, : self.n_ordered], self.log_stretches + step
        return x * special.exprel(s * x) * (self.inverse_lengths / special.exprel(s))

    def _additive_features(self, A: Array) -> Array:
        return _polynomials(A[:, : self.n_ordered]) * self.additive_stds

    def _mismatches(self, A: Array, B: Array) -> list[Array]:
        """Return what each nominal column adds to the squared distances."""
        costs = enumerate(self.mismatch_costs, start=self.n_ordered)
        return [cost * (A[:, column, None] != B[:, column]) for column, cost in costs]

    def correlation(self, A: Array, B: Array) -> Array:
        """Return the Matérn term alone, which says how alike two settings are."""
        squared = sum(self._mismatches(A, B), cdist(self._warped(A), self._warped(B), "sqeuclidean"))
        return MATERN._correlation(squared, with_slope=False)[0]

    def __call__(self, A: Array, B: Array) -> Array:
        additive = self._additive_features(A) @ self._additive_features(B).T
        return self.amplitude * self.correlation(A, B) + additive + 1

    def diagonal(self, A: Array) -> Array:
        return self.amplitude + (self._additive_features(A) ** 2).sum(axis=1) + 1

    def differentiate(self, A: Array, B: Array) -> tuple[Array, Pullback]:
        def describe(rows: Array) -> tuple[Array, Array, Array]:
            warped = self._warped(rows)
            step = 1e-6  # A finite difference, as the closed form loses its digits near a stretch of 1.
            return warped, (self._warped(rows, step) - warped) / step, self._additive_features(rows)

        a, da, features_a = describe(A)
        b, db, features_b = (a, da, features_a) if B is A else describe(B)
        mismatches = self._mismatches(A, B)
        squared = sum(mismatches, cdist(a, b, "sqeuclidean"))
        correlation, slope = MATERN._correlation(squared, with_slope=True)

        def pullback(W: Array) -> Array:
            S = self.amplitude * W * slope
            # The sums of S_ij (a_i - b_j)² and S_ij (a_i - b_j) (da_i - db_j), expanded into matrix products.
            Sb = S @ b
            offsets = a * S.sum(axis=1)[:, None] - Sb
            by_length = a * (offsets - Sb) + S @ (b * b)
            by_stretch = a * (S @ db) - da * offsets - S @ (b * db)
            by_weight = (W @ features_b * features_a).reshape(len(A), N_POLYNOMIALS, -1).sum(axis=1)
            by_nominal_length = [row_sums(S, mismatch) for mismatch in mismatches]
            by_amplitude = self.amplitude * row_sums(W, correlation)
            return np.concatenate([by_length, by_stretch, by_weight, *by_nominal_length, by_amplitude], 1)

        return self.amplitude * correlation + features_a @ features_b.T + 1, pullback

    def prior_draw(self, A: Array, seed: int) -> Array:
        """Evaluate the function that the seed draws, with random Fourier features (Rahimi and Recht 2007)."""
        rng, size = np.random.default_rng(seed), N_FOURIER_FEATURES
        angles = self._warped(A) @ rng.normal(size=(self.n_ordered, size))
        for column, cost in enumerate(self.mismatch_costs, start=self.n_ordered):
            by_label = rng.normal(size=(64, size)) * np.sqrt(cost / 2)
            angles += by_label[A[:, column].astype(int) % len(by_label)]
        angles /= np.sqrt(rng.chisquare(5, size))  # The spectrum of Matérn 5/2 is Student's t.
        weights = rng.normal(scale=np.sqrt(2 * self.amplitude / size), size=size)
        matern = np.cos(angles + rng.uniform(0, 2 * np.pi, size)) @ weights
        return matern + self._additive_features(A) @ rng.normal(size=len(self.additive_stds)) + rng.normal()


class Hyperprior(NamedTuple):
    """A truncated normal prior on the kernel's theta and, last, the log of the noise variance.

    In units of ``std``, each deviates from its mean by a standard normal of its own, plus ``shared`` times
    one that all have in common.
    """

    mean: Array
    std: Array
    limit: Array  # how far each may move from its mean, in standard deviations
    shared: Array

    def penalty(self, deviation: Array) -> tuple[float, Array]:
        """Return minus the log density, up to a constant, and its gradient, both in units of ``std``."""
        gradient = deviation - self.shared * (self.shared @ deviation) / (1 + self.shared @ self.shared)
        return deviation @ gradient / 2, gradient

    def most_probable(
        self, loss: Callable[[Array], tuple[float, Array]], start: Array, n_steps: int
    ) -> Array:
        """Return the mode that L-BFGS-B reaches, given minus the log likelihood with its gradient."""

        def objective(deviation: Array) -> tuple[float, Array]:
            value, gradient = loss(self.mean + self.std * deviation)
            penalty, by_deviation = self.penalty(deviation)
            return value + penalty, self.std * gradient + by_deviation

        result = optimize.minimize(
            objective,
            np.clip((start - self.mean) / self.std, -self.limit, self.limit),
            jac=True,
            method="L-BFGS-B",
            bounds=optimize.Bounds(-self.limit, self.limit),
            options={"maxiter": n_steps, "ftol": 1e-4},
        )
        return self.mean + self.std * result.x


def hyperprior(
    space: Space,
    noise_prior: tuple[float, float],
    stretch_std: float,
    smoothness_std: float = 0.0,
) -> Hyperprior:
    """Return the prior that suits the number of parameters in a space.

    ``smoothness_std`` is that of a log factor on all length scales. The amplitude rises with its square and
    the additive weights fall with it. In that direction the process tends to a polynomial of low degree, as
    many physical laws are. Independent priors would charge for each of these moves apart.
    """
    n_ordered = space.n_positions
    length = LENGTH_PRIOR[0] * np.sqrt(space.n_dimensions), LENGTH_PRIOR[1]
    additive = ADDITIVE_PRIOR[0] / space.n_dimensions, ADDITIVE_PRIOR[1]
    priors = [length] * n_ordered + [(1.0, stretch_std)] * n_ordered + [additive] * n_ordered
    priors += [OWN_LENGTH_PRIOR if j in space.described else length for j in space.nominal]
    priors += [AMPLITUDE_PRIOR, noise_prior]
    median, std = np.transpose(priors)
    powers = np.repeat([1, 0, -2, 1, 2, 0], [n_ordered] * 3 + [len(space.nominal), 1, 1])
    shared = smoothness_std * powers / std
    limit = MAX_DEVIATIONS * np.hypot(1, shared)
    limit[n_ordered : 2 * n_ordered] = MAX_LOG_STRETCH / stretch_std
    return Hyperprior(np.log(median), std, limit, shared)
