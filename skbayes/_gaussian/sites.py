"""Expectation propagation (Minka 2001): the one loop that fits a likelihood to a Gaussian model.

Each target is replaced by a Gaussian pseudo-observation of f, called its *site*. A sweep conditions the model
on the sites, asks what it believes without each one (the *cavity*), and refits all sites at once. The loop
knows neither the likelihood nor the model, which may be any solver of a GP or a posterior over weights.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from skbayes._gaussian.likelihoods.base import Latent, Likelihood, PseudoObservations
from skbayes._utils.typing import Array


def _updated(belief: Latent, weighted_values: Array, precisions: Array) -> Latent:
    """Return the belief after observations, given their precisions and the products of the two."""
    gain = belief.variance / (belief.noise + precisions * belief.variance)
    mean = belief.mean + gain * (weighted_values - precisions * belief.mean)
    return Latent(mean, gain * belief.noise, belief.noise)


@dataclass(frozen=True, eq=False)
class Sites:
    """The sites of m targets. Arrays are (m,) or, with several latent functions, (m, k) and (m, 1).

    A target that counts three times has three equal sites (Li, Hernandez-Lobato and Turner 2015). A site's
    variance is the model's noise divided by its precision; a model without a noise of its own has 1.
    """

    y: Array
    rows: Array  # (m,) the row of the model that each target belongs to; several may share one
    counts: Array
    own: Array  # how much of each count its cavity leaves out
    values: Array
    precisions: Array

    def _by_row(self, terms: Array) -> Array:
        sums = [np.bincount(self.rows, column) for column in terms.reshape(len(terms), -1).T]
        return np.column_stack(sums).reshape(-1, *terms.shape[1:])

    def merged(self) -> tuple[Array, Array]:
        """Return one value and one precision for each row of the model."""
        precisions = self._by_row(self.counts * self.precisions)
        return self._by_row(self.counts * self.precisions * self.values) / precisions, precisions

    def cavity(self, without_row: Latent, parts: Sites | None = None) -> Latent:
        """Return the belief at each target without it, from that at each row without any of its targets.

        ``parts`` of these sites may be left out in place of the targets.
        """
        parts = parts or self
        (values, precisions), own = (each[parts.rows] for each in self.merged()), parts.own * parts.precisions
        belief, others = without_row.take(parts.rows), np.maximum(precisions - own, 0)
        is_shared = others > 1e-12 * precisions  # Rounding must not bring a row's only site back in.
        return _updated(
            belief, is_shared * (others * values + own * (values - parts.values)), is_shared * others
        )

    def toward(self, pseudo: PseudoObservations, noise: Any = 1.0, step: float = 1.0) -> Sites:
        """Return the sites moved by this share of the way, in their natural parameters."""
        added = step * noise / pseudo.variances
        precisions = (1 - step) * self.precisions + added
        values = pseudo.values + (1 - added / precisions) * (self.values - pseudo.values)
        return replace(self, values=values, precisions=precisions)

    def divergence(self, other: Sites, cavity: Latent) -> float:
        """Return the mean Kullback-Leibler divergence by which the other sites would move a marginal."""
        old, new = (
            _updated(cavity, each.precisions * each.values, each.precisions) for each in (self, other)
        )
        ratios = (cavity.noise + other.precisions * cavity.variance) / (
            cavity.noise + self.precisions * cavity.variance
        )
        terms = ratios - 1 - np.log(ratios) + (new.mean - old.mean) ** 2 / np.maximum(new.variance, 1e-300)
        return float((self.counts * terms).sum() / self.own.sum() / 2)

    def leverage(self, cavity: Latent) -> float:
        """Return the mean share that a site has in the precision of its marginal."""
        added = self.precisions * cavity.variance
        return float((self.counts * added / (cavity.noise + added)).mean() / self.counts.mean())

    def log_densities(self, cavity: Latent) -> Array:
        """Return the log density of each site's value under its cavity, summed over the latent functions."""
        variances = cavity.variance + cavity.noise / self.precisions
        terms = (self.values - cavity.mean) ** 2 / variances + np.log(2 * np.pi * variances)
        return -terms.reshape(len(terms), -1).sum(axis=1) / 2


class Sweep(NamedTuple):
    """The state after the model was conditioned on the ``sites``."""

    sites: Sites
    likelihood: Any
    cavity: Latent


def propagate(
    sites: Sites,
    likelihood: Likelihood,
    condition: Callable[[Sites], Latent],
    *,
    tolerance: float,
    max_sweeps: int,
    tune: Callable[[Any, Latent], tuple[Any, Latent]] | None = None,
    jointly: bool = False,
) -> Sweep:
    """Sweep until the sites move by less than ``tolerance``; the last call of ``condition`` is the result.

    ``condition`` fits the model to the sites, hyperparameters too if it likes, and returns the belief at each
    row without that row's sites, with the model's noise. ``tune`` returns the likelihood, and the cavities,
    to refit the sites with. By default it learns the likelihood's own parameters.

    The move is that of a marginal by its own site. Where many rows inform each marginal, that is tiny even if
    all sites are off alike; ``jointly`` allows for them all moving the same way.
    """
    for n_sweeps in count(1):
        belief = cavity = sites.cavity(condition(sites))
        if tune is None:
            likelihood = likelihood.tuned(sites.y, cavity, sites.counts.ravel())
        else:
            likelihood, belief = tune(likelihood, cavity)
        moved = sites.toward(likelihood.pseudo_observations(sites.y, belief), cavity.noise, likelihood.step)
        limit = tolerance * sites.leverage(cavity) ** 2 if jointly else tolerance
        if n_sweeps == max_sweeps or sites.divergence(moved, cavity) <= limit:
            break
        sites = moved
    return Sweep(sites, likelihood, cavity)
