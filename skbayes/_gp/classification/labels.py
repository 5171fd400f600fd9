"""Labelled rows with their sites, and the sweeps of ``propagate`` over a solver for each latent function."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skbayes._gaussian.likelihoods.base import Latent
from skbayes._gaussian.likelihoods.classes import ClassLikelihood
from skbayes._gaussian.sites import Sites, propagate
from skbayes._gp.data import Data
from skbayes._gp.solvers.base import Posterior
from skbayes._utils.typing import Array

MAX_SWEEPS = 40


def as_data(X: Array, values: Array, precision: Array) -> Data:
    """Return pseudo-observations as solvers take them, for a prior whose noise is 1."""
    zeros = np.zeros(len(X))
    return Data(X, values, precision, zeros + 1, zeros, -np.log(precision))


def stacked(moments: Iterable[tuple[Array, Array]]) -> Latent:
    """Return the means and the variances of the latent functions as one belief; several make columns."""
    mean, variance = np.transpose(list(moments), (1, 2, 0))
    return Latent(mean, variance, 1.0) if mean.shape[1] > 1 else Latent(mean[:, 0], variance[:, 0], 1.0)


@dataclass(eq=False)
class LabelledRows:
    """Distinct rows, with a site for each label that a row has. Sweeps go on from where the last ended."""

    X: Array
    likelihood: ClassLikelihood
    sites: Sites
    without_row: Latent  # the last belief at each row without any of its labels

    @classmethod
    def start(cls, X: Array, counts: Array, likelihood: ClassLikelihood, guess: Latent | None = None) -> Self:
        """Fit sites under a first guess; ``counts`` (n, n_classes) say how often each label was seen."""
        (rows, y), zeros = np.nonzero(counts), np.zeros((len(X), *likelihood.shape))
        guess = guess or Latent(zeros, zeros + 1)
        values, variances = likelihood.pseudo_observations(y, guess.take(rows))
        values += (1 - likelihood.step) * (guess.mean[rows] - values)
        counts = counts[rows, y].reshape(-1, *[1] * len(likelihood.shape))
        return cls(X, likelihood, Sites(y, rows, counts, counts.clip(max=1), values, 1 / variances), guess)

    def data(self) -> list[Data]:
        """Return the sites of each latent function."""
        columns = (each.reshape(len(self.X), -1).T.copy() for each in self.sites.merged())
        return [as_data(self.X, *each) for each in zip(*columns, strict=True)]

    def converge(
        self, condition: Callable[[int, Data], Posterior], tolerance: float, jointly: bool = True
    ) -> tuple[list[Posterior], float]:
        """Sweep by ``propagate``. Return each latent function's posterior, and the labels' log evidence."""
        posteriors: list[Posterior] = []

        def sweep(sites: Sites) -> Latent:
            posteriors.clear()  # Two sets of Cholesky factors would double the memory.
            data = replace(self, sites=sites).data()
            posteriors.extend(map(condition, range(len(data)), data))
            self.without_row = stacked(posteriors[k].leave_one_out(each) for k, each in enumerate(data))
            return self.without_row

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
        return posteriors, float(value + np.log(2 * np.pi / precisions).sum() / 2)

    def leave_out(self, rows: Array, labels: Array, weights: Array) -> Latent:
        """Return the belief without so much weight of each of these labels at these rows."""
        sites, weights, k = self.sites, weights.reshape(-1, *self.sites.own.shape[1:]), labels.max() + 1
        targets = np.searchsorted(sites.rows * k + sites.y, rows * k + labels)
        parts = Sites(labels, rows, weights, weights, sites.values[targets], sites.precisions[targets])
        return sites.cavity(self.without_row, parts)
