"""Fit one output under its likelihood, and state the result in the user's rows and units."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from skbayes._gaussian.likelihoods.base import Latent
from skbayes._gp.fitting.calibration import unexplained_variance
from skbayes._gp.fitting.optimism import optimism
from skbayes._gp.latent import LatentFit, fit_latent
from skbayes._gp.model.model import Model
from skbayes._gp.observation.examples import distinct_examples
from skbayes._gp.observation.gaps import gap_noise
from skbayes._gp.observation.named import fit_named
from skbayes._gp.observation.noise import NoiseModel
from skbayes._gp.observation.output import Output
from skbayes._gp.observation.task import Fit, Task
from skbayes._gp.prior import NOISE
from skbayes._gp.rows import TrainingRows
from skbayes._gp.settings import Settings
from skbayes._learners.learners import suits_learners
from skbayes._utils.typing import Array

LEAST_SEEN_SHARE = 0.25  # Even if more rows are censored, they teach as much as this share of seen ones.


class FittedOutput(NamedTuple):
    """The model of one output, and what the estimator's attributes say of it."""

    output: Output
    kernel: Any  # in scikit-learn's classes
    solver: str
    log_evidence: float
    noise_variance: float
    mean: float


def fit_output(
    name: str, settings: Settings, rows: TrainingRows, noise: float | None, mean: float | None, unseen: Array
) -> FittedOutput:
    """Fit the rows' only column of targets under a likelihood of ``fit_named``. What is None is learned.

    If the features were trained on y, ``unseen`` lists the rows that took no part in that.
    """
    if settings.encoder is None or not suits_learners(rows.merged[0].X, settings.encoder):
        settings = replace(settings, has_learners=False, is_rough=False)
    if (
        name == "gaussian" and rows.targets(0).ndim == 1 and not settings.has_learners
    ):  # The targets are their own sites.
        latent = fit_latent(settings, Model.build(settings, rows.merged[0], noise, mean), rows.merged[0])
        output = _for_new_rows(Output(latent.posterior, rows), latent, unseen, seen_share=0)
    else:
        examples, places = distinct_examples(rows, 0)
        fit = fit_named(name, Task(settings, examples, noise, mean), has_seen_targets=len(unseen) > 0)
        share = max(1 - np.average(examples.censored, weights=examples.counts), LEAST_SEEN_SHARE)
        share *= (
            noise is None and fit.likelihood.has_noise and (name != "gaussian" or examples.censored.any())
        )
        latent, output = fit.latent, _for_new_rows(_as_output(fit, rows, places), fit.latent, unseen, share)
        if fit.rival is not None:
            weight, other = fit.rival
            rival = _for_new_rows(_as_output(other, rows, places, True), other.latent, unseen, share)
            output = replace(output, rival=(weight, rival))
        if name in ("gaussian", "lognormal"):  # These give every row its full weight.
            output = replace(output, aside=None)
    prior = latent.posterior.prior
    evidence, variance = latent.log_evidence, float(output.posterior.prior.noise / output.optimism)
    if not output.is_gaussian:
        evidence, variance = fit.log_evidence, noise or _noise_variance(fit) * variance / prior.noise
    level = float(output.likelihood.warp.inverse(np.array(prior.mean)))
    return FittedOutput(
        output, latent.model.to_sklearn(prior.kernel), latent.solver.name, evidence, variance, level
    )


def _as_output(fit: Fit, rows: TrainingRows, places: Array, is_rival: bool = False) -> Output:
    """Return the fit in the order of the user's rows, whose examples are ``places``."""
    likelihood, posterior, kept = fit.likelihood, fit.latent.posterior, np.flatnonzero(rows.counts)
    is_unweighted = (fit.sites.precisions == fit.examples.noise_scale**-2.0) | fit.aside
    at_face_value = bool(likelihood.has_noise and is_unweighted.all() and not fit.examples.censored.any())
    model, aside = fit.noise_model or NoiseModel(), kept[fit.aside[places]]
    has_far_rows = fit.cavity.variance.max() > 2 * model.marginal[1]
    is_special = is_rival or fit.rival or fit.stack or model.effects or len(aside) or has_far_rows
    if at_face_value and likelihood.is_gaussian and not is_special:
        return Output(posterior, rows, aside=aside)
    values, scales = np.zeros((len(rows.Y), 1)), rows.noise_scale.copy()
    values[kept, 0], scales[kept] = fit.sites.values[places], fit.sites.precisions[places] ** -0.5
    sites = TrainingRows(
        values, rows.counts, scales, rows.groups, [replace(fit.latent.data, X=rows.merged[0].X)]
    )
    return Output(
        posterior,
        sites,
        likelihood,
        fit.noise_model,
        aside=aside,
        at_face_value=at_face_value,
        stack=fit.stack,
    )


def _for_new_rows(output: Output, latent: LatentFit, unseen: Array, seen_share: float) -> Output:
    """Return the output with what new rows need beyond the leave-one-out errors.

    Features and hyperparameters flatter the rows that taught them. Only the share of the rows that is not
    censored teaches much; a ``seen_share`` of 0 makes no allowance for the hyperparameters.
    """
    space, prior, model, sites = latent.model.space, latent.posterior.prior, output.noise_model, output.rows
    if len(unseen) and space.free[NOISE] and output.likelihood.has_noise:
        (mean, variance, _), rows = output.cavity(unseen), np.flatnonzero(sites.counts)[unseen]
        errors, scales = sites.Y[rows, 0] - mean, sites.noise_scale[rows]
        noise = unexplained_variance(errors / scales, variance / scales**2, sites.counts[rows])
        prior = space.clip(replace(prior, noise=noise)) if noise > prior.noise else prior
    factor = optimism(space, prior, latent.data.without_copies()) ** (1 / seen_share) if seen_share else 1.0
    if factor > 1:
        prior = prior.with_vector(prior.vector + np.log(factor) * space.scale_direction)
        model = model and replace(model, tested_variance=factor * model.tested_variance)
    if prior is not latent.posterior.prior:
        posterior = latent.solver.condition_within(space, prior, latent.data)
        output = replace(output, posterior=posterior, noise_model=model, optimism=factor)
    return replace(output, gap_noise=gap_noise(output, latent.model.settings.encoder))


def _noise_variance(fit: Fit) -> float:
    """Return the variance of a target given f, averaged over the rows and over the stacked fits."""
    rows, belief = fit.judged(exactly=True)
    mean, _, noise = (fit.noise_model or NoiseModel()).apply(fit.examples.X[rows], belief)
    given_f = fit.likelihood.predictive(Latent(mean, 0 * mean, noise / fit.examples.noise_scale[rows] ** 2))
    own = float(np.average(given_f.variance(), weights=fit.examples.counts[rows]))
    return own if fit.rival is None else own + fit.rival[0] * (_noise_variance(fit.rival[1]) - own)
