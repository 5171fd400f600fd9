"""Read from the targets which values they can take."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from skbayes._gaussian.likelihoods.support import Support
from skbayes._gp.observation.examples import Examples
from skbayes._gp.observation.noise import NoiseModel
from skbayes._gp.observation.task import Fit

MIN_TIES, MIN_TIED_SHARE = 3.0, 0.01  # The least or the greatest target is a bound if it occurs so often,
PILE = 2.0  # and, unless on a lattice, so many times as often as any value between the two.
MAX_STEPS = (
    500  # A lattice counts if the quartiles lie within so many steps of each other, and most rows tie.
)
REACH = 1e-3  # A natural bound is kept if some row would pass it with this probability.


def shown_support(examples: Examples, has_noise: bool = True) -> Support:
    """Return the lattice on which the targets lie, and the bounds at which they pile up.

    Targets without noise may lie on a lattice because their inputs do, and are not rounded.
    """
    values, places = np.unique(examples.y, return_inverse=True)
    if len(values) < 2:
        return Support()
    ties = np.bincount(places, examples.weights * ~examples.censored)
    gaps = np.diff(values)
    spacing = (
        float(np.ptp(values) / np.round(gaps / gaps.min()).sum())
        if np.ptp(values) < 1e9 * gaps.min()
        else 0.0
    )
    lattice = Support(spacing=float(f"{spacing:.12g}"), origin=float(values[0]))
    is_coarse = np.ptp(np.quantile(examples.y, [0.25, 0.75])) < MAX_STEPS * spacing
    has_lattice = (
        has_noise and is_coarse and ties[ties > 1].sum() > ties.sum() / 2 and lattice.holds(values).all()
    )
    least = max(MIN_TIES, MIN_TIED_SHARE * ties.sum(), 0 if has_lattice else PILE * ties[1:-1].max(initial=0))
    floor, ceiling = np.where(ties[[0, -1]] >= least, values[[0, -1]], [-np.inf, np.inf]).tolist()
    if has_lattice and len(values) == 2:
        floor, ceiling = values.tolist()
    return replace(
        lattice if has_lattice else Support(),
        floor=floor,
        ceiling=np.inf if examples.censored.any() else ceiling,
    )


def with_natural_bounds(fit: Fit) -> Fit:
    """Return the fit with a floor at 0, and a ceiling at 1 or 100, if no target passes them but some might.

    A bound that the predictions never reach would change nothing. The ceiling is the next power of ten,
    which data in any units have, so it takes targets that the fit expects beyond it and does not find.
    """
    (rows, belief), y, likelihood = fit.judged(), fit.examples.y, fit.likelihood
    if np.ptp(y) == 0:
        return fit
    belief = (fit.noise_model or NoiseModel()).apply(fit.examples.X[rows], belief)
    std, weights, support = (
        np.sqrt(belief.variance + belief.noise),
        fit.examples.weights[rows],
        likelihood.support,
    )
    from scipy.special import ndtr, stdtr

    def scores(bound: float) -> np.ndarray:
        return (likelihood.warp(np.array(bound)) - belief.mean) / std

    if np.isinf(support.floor) and y.min() >= 0:
        # With few rows the spread is itself in doubt, and new rows lie farther out than the known ones.
        is_near = stdtr(max(weights.sum() / 4, 1), scores(0.0).max()) > REACH
        if is_near or not likelihood.warp.is_identity or fit.noise_model is not None:
            support = replace(support, floor=0.0)
    if np.isinf(support.ceiling) and y.min() >= 0 and not fit.examples.censored.any():
        ceiling = float(10 ** np.ceil(np.log10(y.max())))
        if (
            y.max() > 0.9 * ceiling
            and weights @ ndtr(-likelihood.shape.inverse(scores(ceiling + support.spacing / 2))) > 2
        ):
            support = replace(support, ceiling=ceiling)
    if support.spacing and not replace(support, floor=-np.inf).holds(
        np.array(max(support.floor, -1e300) if np.isfinite(support.floor) else support.origin)
    ):
        support = replace(support, floor=float(support.origin % support.spacing))
    return replace(fit, likelihood=replace(likelihood, support=support))
