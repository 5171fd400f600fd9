"""Weigh two fits by how well they predict left-out targets in the user's units (Yao et al. 2018).

A transform or heavy tails suit the typical row, and a log score rewards that. The mean, however, rests on the
few largest targets, which the fit to the targets as they are can predict far better.
"""

from __future__ import annotations

import numpy as np

from skbayes._gp.observation.task import Fit

LEVELS = (np.arange(10) + 0.5) / 10  # the quantiles that stand for a distribution
FADE = 0.25, 0.85  # Below the first weight and above the second, one fit predicts alone, which saves time.
DUMP = []


def weight_of_second(first: Fit, second: Fit) -> float:
    """Return the weight with the least squared error and CRPS, each relative to that of an even mixture.

    Both are quadratic in the weight w. With the distance ``d`` between the fits, and the losses ``a`` and
    ``b``, each is ``(1 - w) a + w b - w (1 - w) d``.
    """
    examples, rows = first.examples, first.judged()[0]
    rows = rows[~(first.aside | second.aside)[rows]]
    y, weights = examples.y[rows], examples.weights[rows]
    both = [fit.likelihood.predictive(fit.belief.take(rows)) for fit in (first, second)]
    means, (p, q) = [each.mean() for each in both], (each.quantiles(LEVELS) for each in both)

    def distance(a: np.ndarray, b: np.ndarray) -> float:
        return float(weights @ abs(a[:, :, None] - b[:, None]).mean(axis=(1, 2)))

    def energy(a: np.ndarray, b: np.ndarray) -> float:
        return distance(a, b) - (distance(a, a) + distance(b, b)) / 2

    squares = [weights @ each**2 for each in (means[0] - y, means[1] - y, means[0] - means[1])]
    terms = np.array([squares, [energy(p, y[:, None]), energy(q, y[:, None]), energy(p, q)]])
    DUMP[:] = [terms, y, weights, means, p, q]
    a, b, d = np.array([1, 4]) / np.maximum(terms @ [0.5, 0.5, -0.25], 1e-300) @ terms
    best = 0.5 + (a - b) / (2 * d) if d > 0 else 0.0
    return float(np.interp(best, FADE, (0, 1)))
