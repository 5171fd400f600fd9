"""Labelled rows with their sites, and the sweeps of ``propagate`` over a solver for each latent function."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from skbayes._gaussian.likelihoods.base import Latent
from skbayes._gaussian.likelihoods.classes import ClassLikelihood
from skbayes._gaussian.sites import Sites, propagate
from skbayes._gp.data import Data
from skbayes._gp.solvers.base import Posterior
from skbayes._utils.typing import Array

# It gets the number of a latent function, and that function's sites.
Condition: TypeAlias = Callable[[int, Data], Posterior]

MAX_SWEEPS = 40


def as_data(X: Array, values: Array, precision: Array) -> Data:
    """Return pseudo-observations as solvers take them, for a prior whose noise is 1."""
    zeros = np.zeros(len(X))
    return Data(X, values, precision, zeros + 1, zeros, -np.log(precision))


def stacked(moments: Iterable[tuple[Array, Array]]) -> Latent:
    """Return the means and the variances of the latent functions as one belief; several make columns."""
    mean, variance = np.transpose(list(moments), (1, 2, 0))
    return Latent(mean, variance, 1.0) if mean.shape[1] > 1 else Latent(mean[:, 0], variance[:, 0], 1.0)


class Conditioned(NamedTuple):
    """The latent functions given the sites."""

    posteriors: list[Posterior]
    without_row: Latent  # the belief at each distinct row without any of its labels
    log_evidence: float  # of the labels


@dataclass(eq=False)
class LabelledRows:
    """Distinct rows, with a site for each label that a row has. Sweeps go on from where the last ended."""

    X: Array
    likelihood: ClassLikelihood
    sites: Sites

    @staticmethod
    def start(
        X: Array, counts: Array, likelihood: ClassLikelihood, guess: Latent | None = None
    ) -> LabelledRows:
        """Fit sites under a first guess; ``counts`` (n, n_classes) say how often each label was seen."""
        rows, y = np.nonzero(counts)
        zeros = np.zeros((len(y), *likelihood.shape))
        belief = Latent(zeros, zeros + 1) if guess is None else guess.take(rows)
        values, variances = likelihood.pseudo_observations(y, belief)
        counts = counts[rows, y].reshape(-1, *[1] * len(likelihood.shape))
        values = belief.mean + likelihood.step * (values - belief.mean)
        return LabelledRows(X, likelihood, Sites(y, rows, counts, counts.clip(max=1), values, 1 / variances))

    def data(self) -> list[Data]:
        """Return the sites of each latent function."""
        columns = (each.reshape(len(self.X), -1).T.copy() for each in self.sites.merged())
        return [as_data(self.X, *each) for each in zip(*columns, strict=True)]

    def converge(self, condition: Condition, tolerance: float, jointly: bool = True) -> Conditioned:
        """Sweep until the marginals move by fewer nats than ``tolerance``; see ``propagate``."""
        posteriors: list[Posterior] = []
        beliefs: list[Latent] = []

        def sweep(sites: Sites) -> Latent:
            posteriors.clear()  # Two sets of Cholesky factors would double the memory.
            data = replace(self, sites=sites).data()
            posteriors.extend(map(condition, range(len(data)), data))
            beliefs[:] = [stacked(p.leave_one_out(each) for p, each in zip(posteriors, data, strict=True))]
            return beliefs[0]

        limit = tolerance * np.prod(self.likelihood.shape)
        self.sites, self.likelihood, cavity = propagate(
            self.sites, self.likelihood, sweep, tolerance=limit, max_sweeps=MAX_SWEEPS, jointly=jointly
        )
        # The evidence is that of the sites, with each one's own likelihood swapped for that of its label.
        sites, (values, precisions) = self.sites, self.sites.merged()
        merged = Latent(values[sites.rows], np.zeros_like(sites.values), 1.0)
        swaps = self.likelihood.log_predictive(sites.y, cavity) - sites.log_densities(cavity)
        swaps += sites.log_densities(merged)  # The solver saw only the mean of a row's sites.
        value = sum(posterior.log_evidence for posterior in posteriors) + sites.counts.ravel() @ swaps
        return Conditioned(posteriors, beliefs[0], float(value + np.log(2 * np.pi / precisions).sum() / 2))

    def advance(self, without_row: Latent) -> None:
        """Make the move that the last sweep found too small to go on for."""
        pseudo = self.likelihood.pseudo_observations(self.sites.y, self.sites.cavity(without_row))
        self.sites = self.sites.toward(pseudo, step=self.likelihood.step)

    def leave_out(self, without_row: Latent, rows: Array, labels: Array, weights: Array) -> Latent:
        """Return the belief without so much weight of each of these labels at these rows."""
        n_classes = len(self.likelihood.shares)
        targets = np.searchsorted(self.sites.rows * n_classes + self.sites.y, rows * n_classes + labels)
        sites, weights = self.sites, weights.reshape(-1, *self.sites.own.shape[1:])
        parts = Sites(labels, rows, weights, weights, sites.values[targets], sites.precisions[targets])
        return sites.cavity(without_row, parts)
