"""Fit one output under its likelihood, and state the result in the user's rows and units."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from skbayes._gaussian.likelihoods.base import Latent
from skbayes._gaussian.likelihoods.censored import Censored
from skbayes._gaussian.likelihoods.normal import Normal
from skbayes._gp.fitting.calibration import unexplained_variance
from skbayes._gp.fitting.optimism import optimism
from skbayes._gp.latent import LatentFit, fit_latent
from skbayes._gp.left_out import without_rows
from skbayes._gp.model.model import Model
from skbayes._gp.observation.auto import fit_auto
from skbayes._gp.observation.calibration import with_noise
from skbayes._gp.observation.examples import distinct_examples
from skbayes._gp.observation.gaps import gap_noise
from skbayes._gp.observation.named import NAMED
from skbayes._gp.observation.noise import NoiseModel
from skbayes._gp.observation.output import Output
from skbayes._gp.observation.residuals import TAILS
from skbayes._gp.observation.series import fit_series
from skbayes._gp.observation.start import without_wild_targets
from skbayes._gp.observation.support import with_natural_bounds
from skbayes._gp.observation.task import Fit, Task
from skbayes._gp.prior import NOISE
from skbayes._gp.rows import TrainingRows
from skbayes._gp.settings import Settings
from skbayes._utils.typing import Array

MAX_SWEEPS = 10  # of a named likelihood


class FittedOutput(NamedTuple):
    """The model of one output, and what the estimator's attributes say of it."""

    output: Output
    kernel: Any  # in scikit-learn's classes
    solver: str
    log_evidence: float
    noise_variance: float
    mean: float


def fit_output(
    name: str,
    settings: Settings,
    rows: TrainingRows,
    noise: float | None,
    mean: float | None,
    held_out: Array,
) -> FittedOutput:
    """Fit the rows' only column of targets. A ``noise`` or a ``mean`` of None is learned.

    ``name`` is one of ``NAMED``, or "series", which replaces "auto" when the kernel has a trend or a season.
    ``held_out`` lists the rows that took no part in training the features, if those were trained on y.
    """
    if name == "gaussian" and rows.targets(0).ndim == 1:  # The targets are their own sites.
        latent = fit_latent(settings, Model.build(settings, rows.merged[0], noise, mean), rows.merged[0])
        output, evidence = Output(latent.posterior, rows), latent.log_evidence
        variance = latent.posterior.prior.noise
    else:
        examples, places = distinct_examples(rows, 0)
        fit = _fit(name, Task(settings, examples, noise, mean), has_seen_targets=len(held_out) > 0)
        output, evidence, latent = _as_output(fit, rows, places), fit.log_evidence, fit.latent
        variance = _noise_variance(fit)
        evidence = latent.log_evidence if output.is_gaussian else evidence
        if name not in ("auto", "series", "student"):
            output = replace(output, aside=None)
    if len(held_out) and output.likelihood.has_noise:
        raised = _with_held_out_noise(latent, output.rows, held_out)
        variance *= raised.posterior.prior.noise / latent.posterior.prior.noise
        latent, output = raised, replace(output, posterior=raised.posterior)
    is_widened = noise is None and name != "gaussian" and output.likelihood.has_noise
    # Censored rows say little of the hyperparameters, so the optimism is that of the others alone.
    seen_share = is_widened * (
        1 if rows.censored is None else 1 - np.average(rows.censored[:, 0], weights=rows.counts)
    )
    output = _for_new_rows(output, latent, seen_share)
    if name == "auto" and fit.rival is not None:
        weight, rival = fit.rival
        output = replace(
            output,
            rival=(weight, _for_new_rows(_as_output(rival, rows, places, True), rival.latent, seen_share)),
        )
        variance += weight * (_noise_variance(rival) - variance)
    prior = latent.posterior.prior
    return FittedOutput(
        output,
        latent.model.to_sklearn(prior.kernel),
        latent.solver.name,
        evidence,
        variance if noise is None or output.is_gaussian else noise,
        float(output.likelihood.warp.inverse(np.array(prior.mean))),
    )


def _fit(name: str, task: Task, has_seen_targets: bool) -> Fit:
    likelihood: Any = NAMED.get(name, NAMED["auto"])
    examples = task.examples
    if not likelihood.has_noise:
        typical = max(
            np.average(examples.y, weights=examples.counts),
            0.5 / examples.counts.sum() * (examples.y.min() == 0),
        )
        start = task.search(replace(likelihood, warp=likelihood.warp.anchored(float(typical))))
        return start.propagated(_tuned, MAX_SWEEPS, holds_noise=True)
    if not likelihood.warp.is_identity:
        likelihood = replace(likelihood, warp=likelihood.warp.anchored(float(np.median(examples.y))))
    if is_censored := bool(examples.censored.any()):
        likelihood = Censored(**vars(likelihood))
    if name == "series" and not is_censored:
        return fit_series(task)
    # Features that were trained on y have seen every row, so leave-one-out errors say nothing of the noise.
    if name == "auto" and not has_seen_targets:
        return fit_auto(task, likelihood)
    fit, has_tails = task.search(likelihood), bool(np.isfinite(likelihood.dof))
    if has_tails or is_censored:

        def tune(fit: Fit) -> Fit:
            fit = with_noise(fit, varies=False, tails=TAILS[1:] if has_tails else TAILS[:1])
            return fit if task.noise is None else replace(fit, noise_model=None)

        fit = without_wild_targets(task, fit, is_auto=False) if has_tails else fit
        fit = fit.propagated(tune, MAX_SWEEPS, holds_noise=is_censored)
    return with_natural_bounds(fit) if name == "auto" else fit


def _tuned(fit: Fit) -> Fit:
    rows, belief = fit.judged()
    return replace(
        fit, likelihood=fit.likelihood.tuned(fit.examples.y[rows], belief, fit.examples.weights[rows])
    )


def _is_at_face_value(fit: Fit) -> bool:
    is_unweighted = (fit.sites.precisions == fit.examples.noise_scale**-2.0) | fit.aside
    return bool(fit.likelihood.has_noise and is_unweighted.all() and not fit.examples.censored.any())


def _is_gaussian(fit: Fit) -> bool:
    """Return whether the fit found nothing but Gaussian noise of one size."""
    likelihood, model = fit.likelihood, fit.noise_model or NoiseModel()
    return bool(
        likelihood.has_noise
        and likelihood.describe() == Normal().describe()
        and np.isinf(likelihood.dof)
        and not model.effects
        and fit.cavity.variance.max() < 2 * model.marginal[1]
        and fit.rival is None
        and _is_at_face_value(fit)
        and not fit.aside.any()
    )


def _as_output(fit: Fit, rows: TrainingRows, places: Array, is_rival: bool = False) -> Output:
    """Return the fit in the order of the user's rows, whose examples are ``places``."""
    kept = np.flatnonzero(rows.counts)
    aside = kept[fit.aside[places]]
    if _is_gaussian(fit) and not is_rival:
        return Output(fit.latent.posterior, rows, aside=aside)
    values, scales = np.zeros((len(rows.Y), 1)), rows.noise_scale.copy()
    values[kept, 0], scales[kept] = fit.sites.values[places], fit.sites.precisions[places] ** -0.5
    sites = replace(
        rows,
        Y=values,
        noise_scale=scales,
        merged=[replace(fit.latent.data, X=rows.merged[0].X)],
        censored=None,
    )
    return Output(
        fit.latent.posterior,
        sites,
        fit.likelihood,
        fit.noise_model,
        aside=aside,
        at_face_value=_is_at_face_value(fit),
    )


def _with_held_out_noise(latent: LatentFit, sites: TrainingRows, held_out: Array) -> LatentFit:
    """Raise a learned noise to what the rows show that the features were not trained on."""
    space, prior = latent.model.space, latent.posterior.prior
    if not (len(held_out) and space.free[NOISE]):
        return latent
    rows = np.flatnonzero(sites.counts)[held_out]
    mean, variance, _ = sites.cavity(without_rows(latent.posterior, latent.data, sites.groups[rows])).take(
        held_out
    )
    scales = sites.noise_scale[rows]
    noise = unexplained_variance((sites.Y[rows, 0] - mean) / scales, variance / scales**2, sites.counts[rows])
    return (
        latent.refit(latent.data, noise=space.clip(replace(prior, noise=noise)).noise)
        if noise > prior.noise
        else latent
    )


def _for_new_rows(output: Output, latent: LatentFit, seen_share: float) -> Output:
    """Return the output with what new rows need beyond the leave-one-out errors."""
    output = _widened(output, latent, seen_share) if seen_share else output
    return replace(output, gap_noise=gap_noise(output, latent.model.settings.encoder))


def _widened(output: Output, latent: LatentFit, seen_share: float) -> Output:
    """Return the output with every variance multiplied by the fit's ``optimism``, and the same mean of f."""
    space, prior, model = latent.model.space, output.posterior.prior, output.noise_model
    factor = optimism(space, prior, latent.data.without_copies()) ** (1 / seen_share)
    if factor == 1:
        return output
    prior = prior.with_vector(prior.vector + np.log(factor) * space.scale_direction)
    if model is not None:
        model = replace(model, tested_variance=factor * model.tested_variance)
    posterior = latent.solver.condition_within(space, prior, latent.data)
    return replace(output, posterior=posterior, noise_model=model, optimism=factor)


def _noise_variance(fit: Fit) -> float:
    """Return the variance of a target given f, averaged over the rows."""
    if _is_gaussian(fit):
        return fit.latent.posterior.prior.noise
    rows, belief = fit.judged(True)
    belief = (fit.noise_model or NoiseModel()).apply(fit.examples.X[rows], belief)
    given_f = Latent(belief.mean, np.zeros(len(rows)), belief.noise / fit.examples.noise_scale[rows] ** 2)
    return float(np.average(fit.likelihood.predictive(given_f).variance(), weights=fit.examples.counts[rows]))
