"""The values of the regressor's ``likelihood``: how each reads its targets, starts, and predicts."""

from typing import Any

import numpy as np

from skbayes._gaussian.likelihoods.base import Latent, Predictive
from skbayes._gaussian.likelihoods.noise import LEAST_DOF, TAIL_PRIOR, LearnedNoise
from skbayes._gaussian.likelihoods.normal import Normal
from skbayes._gaussian.likelihoods.poisson import PlainPoisson
from skbayes._gaussian.likelihoods.shape import Shape
from skbayes._gaussian.likelihoods.warp import Warp
from skbayes._gaussian.likelihoods.warped import Warped
from skbayes._linear.fit import Targets
from skbayes._linear.memory import Batch, Memory
from skbayes._linear.priors.ridge import RESOLUTION
from skbayes._linear.problem import EPS, LEAST_SQUARE, RESCALE, TooFewRows
from skbayes._utils.extremes import check_overflow
from skbayes._utils.typing import Array
from skbayes._utils.validation import check_row_values

# Each likelihood, with the name of exp(coefficient) where its link is the logarithm.
LIKELIHOODS = {"gaussian": "", "student": "", "lognormal": "ratio", "poisson": "rate ratio"}
LOG_RATE_VARIANCE = 1.0  # of a typical function
LAST_SCORE = (
    3.0  # Beyond it Student's tails go on as a normal's, or the mean of their exponential is infinite.
)


def check_likelihood(name: Any, **given: Any) -> None:
    """Refuse an unknown likelihood, and the arguments other than None that it has no use for."""
    if not isinstance(name, str) or name not in LIKELIHOODS:
        raise ValueError(f"likelihood must be one of {list(LIKELIHOODS)}; got {name!r}.")
    for argument, value in given.items():
        if value is not None and (argument == "exposure") != (name == "poisson"):
            advice = "needs likelihood='poisson'" if argument == "exposure" else "does not apply to counts"
            raise ValueError(f"{argument} {advice}; leave it out under likelihood={name!r}.")


def linked(name: str, Y: Array) -> Array:
    """Return the targets as the model holds them. Refuse those that the likelihood cannot have produced."""
    likelihood = {"poisson": PlainPoisson(), "lognormal": Warped(Warp.log())}.get(name)
    if likelihood is not None and len(impossible := Y[~likelihood.admits(Y)]):
        advice = (
            "Pass the counts, and what they are divided by as exposure"
            if name == "poisson"
            else "Drop such rows"
        )
        raise ValueError(
            f"likelihood={name!r} needs {likelihood.targets}, but y has {impossible[0]:g}. "
            f"{advice}, or choose another likelihood."
        )
    return np.log(Y) if name == "lognormal" else Y


def read_offsets(exposure: Any, n_rows: int) -> Array:
    """Return the log of each row's exposure."""
    if exposure is None:
        return np.zeros(n_rows)
    if ((exposure := check_row_values(exposure, "exposure", n_rows)) <= 0).any():
        raise ValueError("exposure must be positive; drop the rows that were not exposed at all.")
    return np.log(exposure)


def _median(values: Array, weights: Array) -> float:
    order = np.argsort(values)
    return values[order[np.searchsorted(np.cumsum(weights[order]), weights.sum() / 2)]]


def start(name: str, noise: Array | None, rows: Batch, memory: Memory, has_gaps: bool) -> list[Targets]:
    """Return each output's targets."""
    outputs = []
    for j, (y, censored) in enumerate(zip(rows.Y.T, rows.censored.T, strict=True)):
        if name == "poisson":
            rate = (rows.counts @ y + 0.5) / (rows.counts @ np.exp(rows.offsets))
            outputs.append(Targets(y, PlainPoisson(), np.log(rate), LOG_RATE_VARIANCE, y == 0))
            continue
        known, fixed = None if noise is None else float(noise[j]), memory.summary.store
        every_y, weights = y, rows.counts / rows.scales**2
        if fixed is not None:
            _, Y, others = fixed.as_rows(rows.Y.shape[1])
            every_y, weights = np.append(y, Y[:, j]), np.append(weights, others)
        center = np.average(every_y, weights=weights)
        with np.errstate(over="ignore"):
            check_overflow(RESCALE, variance := np.average((every_y - center) ** 2, weights=weights))
        if name == "student":  # A wild target must not set the start.
            center = _median(y, rows.counts)
            variance = 2 * _median(abs(y - center), rows.counts) ** 2 or variance
        least = RESOLUTION * variance + (4 * EPS * center) ** 2 + LEAST_SQUARE
        unit = weights.sum() / (rows.counts.sum() + memory.summary.count)  # of the noise, under noise_scale
        variance = max(variance, least, (known or 0.0) / unit)
        # A row with a gap says little of the noise, which the closed form would not allow for.
        is_gaussian = name != "student" and not censored.any()
        if is_gaussian and (known is not None or not has_gaps):
            outputs.append(Targets(y, Normal(), center, variance, is_cautious=False, noise=known))
            continue
        if censored.all() and not memory.is_fixed:
            raise TooFewRows(
                "Every row is censored, so nothing bounds the targets; add some that have ended."
            )
        parameters = (np.log(variance * unit),) * (known is None) + TAIL_PRIOR[:1] * (name == "student")
        likelihood = LearnedNoise(parameters, name == "student", known, least * unit)
        outputs.append(
            Targets(np.column_stack([y, censored]), likelihood, center, variance, censored, not is_gaussian)
        )
    return outputs


def predictive(name: str, fitted: Any, latent: Latent, dof: float, include_noise: bool) -> Predictive:
    """Return the distribution of an output that is not Gaussian. ``latent`` holds dispersions."""
    if name == "poisson":
        return fitted.predictive(latent, include_noise)
    if name == "student":
        latent = latent._replace(noise=latent.noise / (1 - 2 / fitted.dof))
        tails = max(1 / (1 / fitted.dof + 1 / dof), LEAST_DOF)
        ratio, likelihood = 1 / (1 - 2 / max(dof, LEAST_DOF)), Warped(shape=Shape.student(tails))
    else:
        tails = max(dof, LEAST_DOF)
        ratio, likelihood = 1 / (1 - 2 / tails), Warped(Warp.log(), Shape.student(tails, LAST_SCORE))
    return likelihood.predictive(
        Latent(latent.mean, ratio * latent.variance, ratio * latent.noise), include_noise
    )
