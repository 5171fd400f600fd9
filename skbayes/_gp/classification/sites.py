"""Expectation propagation (Minka 2001) on top of any solver.

The labels of each row are replaced by a Gaussian pseudo-observation of each latent function, called a *site*.
A sweep conditions on the sites, asks the posterior what it believes without each one (the *cavity*), and
refits all sites to their labels at once. The labels of equal rows share a site (Li, Hernandez-Lobato and
Turner 2015), so a weight of 3 is the same as three copies.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import count
from typing import NamedTuple, TypeAlias

import numpy as np

from skbayes._gaussian.likelihoods import softmax
from skbayes._gaussian.likelihoods.base import Latent
from skbayes._gp.data import Data
from skbayes._gp.prior import Prior
from skbayes._gp.solvers.base import Posterior
from skbayes._utils.typing import Array

Condition: TypeAlias = Callable[[Prior, Data], Posterior]

# Sites go only this share of the way to their new values, since all moving at once can overshoot. With a
# score for each class, both sides of a contest make the whole correction, so the step is shorter.
STEP, MULTICLASS_STEP = 0.8, 0.6
MAX_SWEEPS = 40


class Sweep(NamedTuple):
    """What one sweep found, before it moved the sites."""

    posteriors: list[Posterior]  # one for each latent function
    without_site: Latent  # the belief at each row without any of its labels
    cavity: Latent  # the belief at each row without one of its labels
    log_evidence: float  # of the labels


def as_data(X: Array, values: Array, precision: Array) -> Data:
    """Return pseudo-observations as solvers take them, for a prior whose noise is 1."""
    zeros = np.zeros(len(X))
    return Data(X, values, precision, zeros + 1, zeros, -np.log(precision))


def _updated(belief: Latent, values: Array, precision: Array) -> Latent:
    """Return the belief after Gaussian observations."""
    shrinkage = 1 / (1 + belief.variance * precision)
    return Latent(values + shrinkage * (belief.mean - values), shrinkage * belief.variance)


def beliefs(posteriors: Iterable[Posterior], X: Array) -> Latent:
    """Return the belief at the rows X, with a column for each posterior."""
    return Latent(*np.transpose([posterior.marginals(X) for posterior in posteriors], (1, 2, 0)))


def take(latent: Latent, rows: Array) -> Latent:
    """Return the belief at some rows."""
    return Latent(latent.mean[rows], latent.variance[rows])


class Sites:
    """The sites of distinct rows X, whose ``counts`` (n, n_classes) say how often each label was seen."""

    def __init__(self, X: Array, counts: Array) -> None:
        self.X, self.counts = X, counts
        mean = np.tile(softmax.as_latent(np.log(counts.sum(axis=0) + 0.5)), (len(X), 1))
        self.step = STEP if counts.shape[1] == 2 else MULTICLASS_STEP
        self.start_from(Latent(mean, np.ones_like(mean)))  # a belief that knows only the classes' shares

    def start_from(self, belief: Latent) -> None:
        """Fit the sites under a first guess of the latent functions."""
        values, variances = softmax.pseudo_observations(self.counts, belief)
        self.values, self.precision = belief.mean + self.step * (values - belief.mean), 1 / variances

    def data(self) -> list[Data]:
        """Return the sites of each latent function."""
        columns = zip(self.values.T.copy(), self.precision.T.copy(), strict=True)
        return [as_data(self.X, values, precision) for values, precision in columns]

    def sweep(self, priors: list[Prior], condition: Condition) -> Sweep:
        """Condition on the sites, and then improve them."""
        posteriors, left_out = [], []
        for prior, data in zip(priors, self.data(), strict=True):
            posteriors.append(condition(prior, data))
            left_out.append(posteriors[-1].leave_one_out(data))
        without_site = Latent(*np.transpose(left_out, (1, 2, 0)))
        n_copies = np.maximum(self.counts.sum(axis=1, keepdims=True), 1)
        cavity = _updated(without_site, self.values, self.precision * (1 - 1 / n_copies))

        # The evidence is that of the sites, with each one's own likelihood swapped for that of its labels.
        own = self.precision / n_copies
        widening = 1 + cavity.variance * own
        of_sites = n_copies * (np.log(widening) + own * (self.values - cavity.mean) ** 2 / widening)
        log_evidence = sum(posterior.log_evidence for posterior in posteriors)
        log_evidence += (of_sites + np.log(2 * np.pi / self.precision)).sum() / 2
        log_evidence += softmax.log_likelihood(self.counts, cavity)

        values, variances = softmax.pseudo_observations(self.counts, cavity)
        if len(priors) > 1:
            # Labels say nothing of the sum of the scores, which would take many sweeps to return to 0.
            drift = _updated(without_site, self.values, self.precision).mean.mean(axis=1, keepdims=True)
            values, self.values = values - drift, self.values - drift
        precision = self.precision + self.step * (1 / variances - self.precision)
        self.values = self.values + self.step * (values - self.values) / (variances * precision)
        self.precision = precision
        return Sweep(posteriors, without_site, cavity, float(log_evidence))

    def converge(self, priors: list[Prior], condition: Condition, tolerance: float) -> Sweep:
        """Sweep until the probabilities move by less than ``tolerance`` times their entropy."""
        previous, weights = None, self.counts.sum(axis=1)
        for n_sweeps in count(1):
            sweep = self.sweep(priors, condition)
            logs = softmax.moderated_log_probabilities(sweep.cavity)
            if previous is not None:
                # A row with many labels is known more precisely, so its moves count for more.
                divergence = weights @ (np.exp(previous) * (previous - logs)).sum(axis=1)
                entropy = -np.minimum(weights, 1) @ (np.exp(logs) * logs).sum(axis=1)
                if divergence < tolerance * entropy or n_sweeps == MAX_SWEEPS:
                    break
            previous = logs
            sweep.posteriors.clear()  # Two sets of Cholesky factors would double the memory.
        return sweep

    def leave_out(self, sweep: Sweep, groups: Array, labels: Array, weights: Array) -> Latent:
        """Return the belief at each original row without that row; ``groups`` are their places in X."""
        others = self.counts[groups]
        others[np.arange(len(groups)), labels] -= weights
        belief, shared = take(sweep.without_site, groups), np.flatnonzero(others.any(axis=1))
        if len(shared):  # The other rows with the same input come back in.
            values, variances = softmax.pseudo_observations(
                others[shared], take(sweep.cavity, groups[shared])
            )
            belief.mean[shared], belief.variance[shared], _ = _updated(
                take(belief, shared), values, 1 / variances
            )
        return belief
