"""Noise that varies with the input: the log of its variance is a sum of smooth effects of single columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skbayes._gaussian.factorize import square_root
from skbayes._gaussian.likelihoods.base import Latent
from skbayes._utils.typing import Array

LEVEL = -1  # stands for the predicted mean, on which the noise may depend as on a column
N_KNOTS = 12  # of the effect of a number, at its quantiles
WIGGLE_LENGTH = 0.15  # the length scale of an effect's bends, as a share of the rows
MAX_LEVELS = 200  # Of a category, only so many of the most frequent levels get an effect.
NAMED_EFFECTS = 3  # the most columns that a description names


@dataclass(frozen=True, eq=False)
class Effect:
    """A function of one column: straight between the knots and flat beyond, or a value for each level."""

    column: int
    knots: Array
    values: Array  # (n_knots,), or (n_knots, m) for m functions at once
    is_category: bool

    @classmethod
    def basis(cls, column: int, inputs: Array, is_category: bool) -> Effect:
        """Return functions whose sum, with standard normal weights, is the prior of a column's effect."""
        if is_category:
            levels, counts = np.unique(inputs, return_counts=True)
            knots = np.sort(levels[np.argsort(-counts, kind="stable")[:MAX_LEVELS]])
            return cls(column, knots, np.eye(len(knots)), True)
        ordered = np.sort(inputs)
        knots = np.unique(ordered[np.linspace(0, len(inputs) - 1, N_KNOTS).round().astype(int)])
        ranks = np.linspace(-0.5, 0.5, len(knots))
        covariance = 12 * np.outer(ranks, ranks) + np.exp(
            -(((ranks[:, None] - ranks) / WIGGLE_LENGTH) ** 2) / 2
        )
        return cls(column, knots, square_root(covariance / 2), False)

    def __call__(self, X: Array, mean: Array) -> Array:
        inputs = mean if self.column == LEVEL else X[:, self.column]
        if self.is_category:  # an unseen level has no effect
            nearest = np.searchsorted(self.knots[:-1], inputs)
            return (self.values[nearest].T * (self.knots[nearest] == inputs)).T
        position = np.interp(inputs, self.knots, np.arange(len(self.knots)))
        left = np.minimum(position.astype(int), len(self.knots) - 2)
        return (self.values[left].T + np.diff(self.values, axis=0)[left].T * (position - left)).T


@dataclass(frozen=True, eq=False)
class NoiseModel:
    """Corrects a latent fit's variances, so that they match its errors on the rows that were left out.

    With h the sum of the effects, the noise is multiplied by ``exp(log_noise_factor + h)``, and the variance
    of f by ``exp(log_signal_factor + coupling * h)``: where the targets are noisier, f is often rougher too.
    """

    log_noise_factor: float = 0.0
    log_signal_factor: float = 0.0
    coupling: float = 0.0
    effects: tuple[Effect, ...] = ()
    # The left-out rows hardly had a larger variance of f than this, so they cannot show that it is too large.
    tested_variance: float = np.inf
    # Far from the data, a smooth kernel lets f and its doubt grow far beyond the targets' own spread. So past
    # the second number the variance levels off, and by steps of the third the mean returns to the first.
    marginal: tuple[float, float, float] = (0.0, np.inf, np.inf)
    noise_share: float = 0.0  # of the tested variance of f, which replicates show to be noise

    def scaled(self, factor: float) -> NoiseModel:
        """Return the model with all variances multiplied by a factor."""
        shift = float(np.log(factor))
        return replace(
            self,
            log_noise_factor=self.log_noise_factor + shift,
            log_signal_factor=self.log_signal_factor + shift,
        )

    def describe(self, names: Sequence[Any] | None) -> str:
        """Say with which columns the noise varies. Without ``names`` they are features."""
        words = [
            "the prediction" if j == LEVEL else f"feature {j}" if names is None else str(names[j])
            for j in (effect.column for effect in self.effects)
        ]
        more = f" and {len(words) - NAMED_EFFECTS} more" if len(words) > NAMED_EFFECTS else ""
        return f"noise that varies with {', '.join(words[:NAMED_EFFECTS])}{more}"

    def apply(self, X: Array, latent: Latent) -> Latent:
        """Return the corrected belief at finite rows X."""
        h = sum((effect(X, latent.mean) for effect in self.effects), np.zeros(len(X)))
        factor = np.exp(self.log_signal_factor + self.coupling * h)
        tested = np.minimum(latent.variance, self.tested_variance)
        variance = factor * tested + np.maximum(factor, 1) * (latent.variance - tested)
        centre, most, reach = self.marginal
        excess = np.maximum(variance - most, 0)
        mean = latent.mean + (1 - 1 / np.hypot(1, excess / reach)) * (centre - latent.mean)
        variance = np.minimum(variance, most) + excess / np.hypot(1, excess / most)
        moved = self.noise_share * np.minimum(variance, factor * tested)
        return Latent(mean, variance - moved, latent.noise * np.exp(self.log_noise_factor + h) + moved)
