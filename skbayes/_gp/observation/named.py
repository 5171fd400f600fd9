"""The likelihoods that a user can ask for by name, and how each is fitted."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from skbayes._gaussian.likelihoods.base import Likelihood
from skbayes._gaussian.likelihoods.censored import Censored
from skbayes._gaussian.likelihoods.poisson import Poisson
from skbayes._gaussian.likelihoods.warp import Warp
from skbayes._gaussian.likelihoods.warped import Warped
from skbayes._gp.observation.auto import fit_auto
from skbayes._gp.observation.beside import Beside, kernel_deserves_more, stacked
from skbayes._gp.observation.calibration import most_mistakes, with_noise
from skbayes._gp.observation.residuals import TAILS
from skbayes._gp.observation.start import isolated, without_wild_targets
from skbayes._gp.observation.support import with_natural_bounds
from skbayes._gp.observation.task import Fit, Task
from skbayes._utils.typing import Array

NAMED: dict[str, Likelihood] = {
    "auto": Warped(),
    "gaussian": Warped(),
    "student": Warped(dof=4.0),
    "lognormal": Warped(Warp.log()),
    "poisson": Poisson(),
}
MAX_SWEEPS = 10


def check_targets(name: str, y: Array, means: Sequence[float | None]) -> None:
    """Refuse targets, or given means, that the named likelihood cannot have produced."""
    likelihood = NAMED[name]
    if not np.isfinite(likelihood.warp(np.array([mean for mean in means if mean is not None]))).all():
        raise ValueError(
            f"mean is in the units of y, so likelihood={name!r} needs it to be positive or None."
        )
    if len(impossible := y[~likelihood.admits(y)]):
        raise ValueError(
            f"likelihood={name!r} needs {likelihood.targets}, but y has {impossible[0]:g}. "
            "Use likelihood='auto', which allows any numbers."
        )


def fit_named(name: str, task: Task, has_seen_targets: bool) -> Fit:
    """Fit a likelihood of ``NAMED``, or "series": "auto" for censored rows under a trend or a season.

    Where features were trained on the targets, leave-one-out errors say nothing of the noise.
    """
    likelihood: Any = NAMED["auto" if name == "series" else name]
    examples, is_censored = task.examples, bool(task.examples.censored.any())
    if not likelihood.warp.is_identity:  # f gets the units of y near a typical target.
        y, weights = examples.y, examples.counts * ~isolated(examples.y)
        typical = np.median(y) if likelihood.has_noise else (weights @ y or 0.5) / weights.sum()
        likelihood = replace(likelihood, warp=likelihood.warp.anchored(float(typical)))
    if likelihood.has_noise and is_censored:
        likelihood = Censored(**vars(likelihood))
    if name == "auto" and not has_seen_targets:
        return fit_auto(task, likelihood)
    fit, beside = _fit_kernel(task, likelihood), None
    if fit.latent.is_rough and kernel_deserves_more(beside := Beside.of(fit)):
        fit = _fit_kernel(task.in_full, likelihood)
    if (fit := stacked(fit, fit, beside)).stack is not None:
        fit = (
            _tuned(task, fit, bool(np.isfinite(likelihood.dof)))
            if likelihood.has_noise
            else _with_parameters(fit)
        )
    return with_natural_bounds(fit) if name in ("auto", "series") else fit


def _fit_kernel(task: Task, likelihood: Any) -> Fit:
    if not likelihood.has_noise:
        start = task.search(
            likelihood, isolated(task.examples.y)
        )  # The loop takes such a target back if it fits.
        return start.propagated(_with_parameters, MAX_SWEEPS, holds_noise=True)
    fit, has_tails = task.search(likelihood), bool(np.isfinite(likelihood.dof))
    fit, is_censored = (
        without_wild_targets(task, fit, is_auto=False) if has_tails else fit,
        bool(task.examples.censored.any()),
    )
    tune = partial(_tuned, task, has_tails=has_tails)
    return fit.propagated(tune, MAX_SWEEPS, holds_noise=is_censored) if has_tails or is_censored else fit


def _tuned(task: Task, fit: Fit, has_tails: bool) -> Fit:
    """Learn one noise for all rows, unless it is given, and its tails."""
    fit = with_noise(fit, varies=False, tails=TAILS[1:] if has_tails else TAILS[:1])
    return fit if task.noise is None else replace(fit, noise_model=None)


def _with_parameters(fit: Fit) -> Fit:
    """Learn the likelihood's own parameters, from all but the few targets that are far too wild for it."""
    examples, (rows, belief), mistakes = fit.examples, fit.judged(), fit.mistakes
    weights = examples.weights * ~(mistakes & (mistakes.sum() <= most_mistakes(examples.y)))
    return replace(fit, likelihood=fit.likelihood.tuned(examples.y[rows], belief, weights[rows]))
