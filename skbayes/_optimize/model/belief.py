"""What is believed of one outcome's true score: a mixture of warped Gaussian processes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from skbayes._optimize.model.gaussian_process import GaussianProcess
from skbayes._optimize.model.warp import ScoreWarp
from skbayes._utils.typing import Array

N_BISECTIONS = 30


def log_probability_between(mean: Array, std: Array, low: float, high: float) -> Array:
    """Return the log probability that a normal variable lies between two limits, exact in the tails."""
    upper, lower = (high - mean) / std, (low - mean) / std
    # The interval is mirrored into the lower tail, where the distribution function keeps its digits.
    near, far = np.minimum(upper, -lower), np.minimum(lower, -upper)
    log_near = special.log_ndtr(near)
    return log_near + np.log(np.maximum(-np.expm1(special.log_ndtr(far) - log_near), 1e-300))


@dataclass(eq=False)
class Explanation:
    """One model of the readings, and its probability."""

    warp: ScoreWarp
    process: GaussianProcess
    weight: float = 1.0
    is_widened: bool = False  # whether it allows for the error of the fitted hyperparameters

    @cached_property
    def _widened(self) -> tuple[float, GaussianProcess]:
        """Multiply the fitted variances by ``1 + 2 p / n``, as in Akaike's final prediction error.

        Noise that the user gave was not fitted, so it keeps its size.
        """
        process = self.process
        factor = 1 + 2 * min(len(process.hyperparameters) / len(process.values), 1)
        return factor, replace(process, known_noise=process.known_noise / factor)

    def predict(self, units: Array) -> tuple[Array, Array]:
        if not self.is_widened:
            return self.process.predict(units)
        factor, process = self._widened
        return self.process.mean(units), np.sqrt(factor) * process.predict(units)[1]


@dataclass(eq=False)
class Belief:
    """The explanations of an outcome, the most probable first."""

    explanations: list[Explanation]

    def log_probability(self, units: Array, limits: Array) -> Array:
        """Return the log probability that each true score lies between two limits."""
        terms = [
            np.log(part.weight) + log_probability_between(*part.predict(units), *part.warp.forward(limits))
            for part in self.explanations
        ]
        return np.logaddexp.reduce(terms)

    def median(self, units: Array) -> Array:
        """Return the median of the most probable explanation."""
        first = self.explanations[0]
        return first.warp.inverse(first.process.mean(units))

    def quantile(self, units: Array, n_stds: float) -> Array:
        """Return the quantile that lies this many standard deviations above the mean of a normal."""
        parts = [(part, *part.predict(units)) for part in self.explanations]
        # A mixture's quantile lies between those of its parts.
        ends = [part.warp.inverse(mean + n_stds * std) for part, mean, std in parts]
        low, high = np.min(ends, axis=0), np.max(ends, axis=0)
        for _ in range(N_BISECTIONS if len(parts) > 1 else 0):
            middle = low / 2 + high / 2
            below = sum(
                p.weight * special.ndtr((p.warp.forward(middle) - mean) / std) for p, mean, std in parts
            )
            is_low = below < special.ndtr(n_stds)
            low, high = np.where(is_low, middle, low), np.where(is_low, high, middle)
        return low
