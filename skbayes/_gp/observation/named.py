"""The likelihoods that a user can ask for by name."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from skbayes._gaussian.likelihoods.base import Likelihood
from skbayes._gaussian.likelihoods.poisson import Poisson
from skbayes._gaussian.likelihoods.shape import Shape
from skbayes._gaussian.likelihoods.warp import Warp
from skbayes._gaussian.likelihoods.warped import Warped
from skbayes._gp.observation.counts import fit_counts
from skbayes._gp.observation.noise import NoiseModel
from skbayes._gp.observation.residuals import fit_noise
from skbayes._gp.observation.settle import settle
from skbayes._gp.observation.stage import Choice, Fit, Task
from skbayes._utils.typing import Array

STUDENT_SCHEDULE = (8, 4)  # the evaluations of the evidence in each warm refit


def _fit_student(task: Task) -> Choice:
    def with_tails(fit: Fit) -> Choice:
        model, dof, _ = fit_noise(fit.residuals, None, tails_penalty=-np.inf)
        likelihood = Warped(shape=Shape.student(dof), dof=dof, expects_mistakes=True)
        return Choice(fit, likelihood, model if task.noise is None else NoiseModel())

    fit = settle(task, Warped(), may_warp=False)
    for evaluations in STUDENT_SCHEDULE:
        fit = task.reweighted(with_tails(fit), evaluations)
    return with_tails(fit.verified())


def _fit_lognormal(task: Task) -> Choice:
    fit = task.cold(Warped(Warp.log().anchored(float(np.median(task.examples.y)))))
    return Choice(fit, fit.likelihood)


def _fit_poisson(task: Task) -> Choice:
    shifted_log = Warped(Warp(power=0.0).anchored(float(task.examples.y.mean())), floor=0.0)
    fit = task.cold(shifted_log)
    fit, overdispersion = fit_counts(task, fit, shifted_log.predictive(fit.belief).mean())
    return Choice(fit, fit.likelihood, overdispersion)


class Named(NamedTuple):
    """How to fit a likelihood, and which targets it takes."""

    fit: Callable[[Task], Choice]
    unfitted: Likelihood  # It says which targets are possible,
    targets: str  # and this names them in an error message.


NAMED = {
    "student": Named(_fit_student, Warped(), "finite targets"),
    "lognormal": Named(_fit_lognormal, Warped(Warp.log()), "positive targets"),
    "poisson": Named(_fit_poisson, Poisson(), "counts, which are whole numbers from 0 upwards"),
}
LIKELIHOODS = ("auto", "gaussian", *NAMED)


def check_targets(name: str, y: Array, means: Sequence[float | None]) -> None:
    """Refuse targets, or given means, that the named likelihood cannot have produced."""
    if name not in NAMED:
        return
    _, likelihood, targets = NAMED[name]
    if not np.isfinite(likelihood.warp(np.array([mean for mean in means if mean is not None]))).all():
        raise ValueError(
            f"mean is in the units of y, so likelihood={name!r} needs it to be positive or None."
        )
    values = y.ravel()
    if likelihood.admits(values):
        return
    while len(values) > 1:  # Bisection finds the first target that is impossible.
        first, second = np.array_split(values, 2)
        values = second if likelihood.admits(first) else first
    raise ValueError(
        f"likelihood={name!r} needs {targets}, but y has {values[0]:g}. "
        "Use likelihood='auto', which allows any numbers."
    )
