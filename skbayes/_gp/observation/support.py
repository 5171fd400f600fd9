"""Read from the targets which values they can take."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtr, stdtr

from skbayes._gaussian.likelihoods.support import Support
from skbayes._gp.observation.examples import Examples
from skbayes._gp.observation.task import Fit
from skbayes._utils.typing import Array

MIN_TIES, MIN_TIED_SHARE = 3.0, 0.01  # The least or the greatest target is a bound if it occurs so often,
PILE = 2.0  # and, unless on a lattice, so many times as often as any value between the two.
MAX_STEPS = 500  # A lattice counts if most rows tie, and the quartiles lie within so many steps.
BEYOND_LATTICE = 1.5  # the rows that must be missing beyond the end of a lattice
NEAR = 1e-3  # A floor at 0 matters if some row would pass it with this probability.
CLOSE, MISSING_ROWS = 0.85, 0.7  # A round ceiling takes a target at this share of it, and so many missing.


def _lattice(values: Array) -> Support:
    """Return the lattice with the least gap between the sorted values, if they all lie on it."""
    gaps, span = np.diff(values), values[-1] - values[0]
    if span > 1e9 * gaps.min():
        return Support()
    spacing = float(f"{span / np.round(gaps / gaps.min()).sum():.12g}")
    lattice = Support(spacing=spacing, origin=float(values[0]), seen=values)
    return lattice if replace(lattice, seen=values[:0]).holds(values).all() else Support()


def shown_support(examples: Examples, has_noise: bool = True) -> Support:
    """Return the lattice on which the targets lie, and the bounds at which they pile up.

    Targets without noise may lie on a lattice because their inputs do, and are not rounded.
    """
    values, places = np.unique(examples.y, return_inverse=True)
    if len(values) < 2:
        return Support()
    ties, support = np.bincount(places, examples.weights * ~examples.censored), _lattice(values)
    is_coarse = np.ptp(np.quantile(examples.y, [0.25, 0.75])) < MAX_STEPS * support.spacing
    least = max(MIN_TIES, MIN_TIED_SHARE * ties.sum())
    if not (has_noise and is_coarse and ties[ties > 1].sum() > ties.sum() / 2):
        support, least = Support(), max(least, PILE * ties[1:-1].max(initial=0))
    is_bound = (ties[[0, -1]] >= least) | (len(values) == 2)
    is_bound[1] &= not examples.censored.any()
    floor, ceiling = np.where(is_bound, values[[0, -1]], [-np.inf, np.inf]).tolist()
    return replace(support, floor=floor, ceiling=ceiling)


def _rows_beyond(fit: Fit, bound: float, side: int) -> float:
    """Return how many rows plain Gaussian noise would put above (1) or below (-1) a bound."""
    rows, (mean, variance, noise) = fit.judged()
    scores = (mean - fit.likelihood.warp(np.array(bound))) / np.sqrt(variance + noise)
    return float(fit.examples.weights[rows] @ ndtr(side * scores))


def with_shown_support(fit: Fit, judge: Fit, has_noise: bool) -> Fit:
    """Return the fit with the support that its ordinary targets show.

    Any value of a lattice has ties, so its end is a bound only if the ``judge``, a fit to the same targets or
    a sample, expects rows beyond it. Counts and scales begin at 0 or 1 in any case.
    """
    support = shown_support(fit.examples.take(np.flatnonzero(~fit.aside)), has_noise)
    half, least = support.spacing / 2, BEYOND_LATTICE * len(judge.judged()[0]) / len(fit.judged()[0])
    if len(support.seen) > 2:
        if _rows_beyond(judge, min(support.ceiling, support.seen[-1]) + half, 1) < least:
            support = replace(support, ceiling=np.inf)
        if not -half < support.floor < 3 * half and _rows_beyond(judge, support.origin - half, -1) < least:
            support = replace(support, floor=-np.inf)
    return fit.with_likelihood(support=support)


def with_natural_bounds(fit: Fit) -> Fit:
    """Return the fit with a bound at 0, and a ceiling such as 1 or 100, if no target passes them.

    A floor that no prediction comes near would change nothing. Data in any units lie below some power of ten,
    so that is a ceiling only if the targets come close to it, and the fit expects some beyond.
    """
    y, support, warp = fit.examples.y[~fit.aside], fit.likelihood.support, fit.likelihood.warp
    if y.min() < 0 < y.max() or np.ptp(y) == 0:
        return fit
    rows, (mean, variance, noise) = fit.judged()
    weights, sign = fit.examples.weights[rows], 1 if y.max() > 0 else -1

    at_zero = (warp(np.array(0.0)) - mean) / np.sqrt(variance + noise)
    ends = [support.floor, support.ceiling][::sign]  # the end towards 0 comes first
    # With few rows the spread is itself in doubt, and new rows lie farther out than the known ones.
    is_near = stdtr(max(weights.sum() / 4, 1), (sign * at_zero).max()) > NEAR
    if np.isinf(ends[0]) and (is_near or not warp.is_identity):
        ends[0] = 0.0 if support.holds(np.array(0.0)) else support.origin % (sign * support.spacing)
    ceiling = float(10 ** np.ceil(np.log10(y.max()))) if sign > 0 else np.inf
    is_close = (
        y.max() > CLOSE * ceiling and support.holds(np.array(ceiling)) and not fit.examples.censored.any()
    )
    if is_close and _rows_beyond(fit, ceiling + support.spacing / 2, 1) > MISSING_ROWS:
        ends[1] = min(ends[1], ceiling)
    floor, ceiling = ends[::sign]
    return fit.with_likelihood(support=replace(support, floor=floor, ceiling=ceiling))
