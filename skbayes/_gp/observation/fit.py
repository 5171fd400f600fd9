"""Fit every output under its likelihood, and state the results in the user's rows and units."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from skbayes._gaussian.likelihoods.base import Latent
from skbayes._gaussian.likelihoods.normal import Normal
from skbayes._gaussian.likelihoods.poisson import Poisson
from skbayes._gaussian.likelihoods.warped import Warped
from skbayes._gp.data import merge_rows
from skbayes._gp.fitting.optimism import optimism
from skbayes._gp.observation.choose import fit_auto, with_floor_if_near
from skbayes._gp.observation.examples import distinct_examples
from skbayes._gp.observation.gaps import gap_noise
from skbayes._gp.observation.mistakes import SURE_MISTAKE
from skbayes._gp.observation.named import NAMED
from skbayes._gp.observation.noise import LEVEL, NoiseModel
from skbayes._gp.observation.output import Output, rows_of_output
from skbayes._gp.observation.outputs import LatentFit
from skbayes._gp.observation.series import fit_series
from skbayes._gp.observation.stage import Choice, Task
from skbayes._gp.rows import TrainingRows
from skbayes._utils.tables.encoder import ColumnEncoder
from skbayes._utils.typing import Array

NAMED_EFFECTS = 3  # the most columns that the description of the noise names
# Counts are called overdispersed if their typical variance exceeds Poisson's by this share.
NOTABLE_OVERDISPERSION = 0.2


class FittedOutput(NamedTuple):
    """The model of one output, and what the estimator's attributes say of it."""

    output: Output
    kernel: Any  # in scikit-learn's classes
    solver: str
    log_evidence: float
    noise_variance: float
    mean: float
    description: str


def fit_outputs(
    likelihood: str,
    X: Array,
    Y: Array,
    counts: Array,
    noise_scale: Array,
    *,
    noises: Sequence[float | None],
    means: Sequence[float | None],
    held_out: Array,
    encoder: ColumnEncoder | None,
    fit_latent: Callable[..., LatentFit],
) -> tuple[list[FittedOutput], TrainingRows]:
    """Return the model of each column of Y, and the user's rows.

    ``likelihood`` is one of the estimator's, or "series", which replaces "auto" when the kernel has a trend
    or a season. ``fit_latent`` has every argument filled in but the data and those that are given here.
    """
    if likelihood == "gaussian":
        fit = fit_latent(X, Y, counts, noise_scale, noises=noises, means=means, held_out=held_out)
        fitted = [_gaussian_output(fit, k, rows_of_output(fit.rows, k)) for k in range(Y.shape[1])]
        return [_with_gap_noise(one, encoder) for one in fitted], fit.rows

    merged, groups = merge_rows(X, Y, counts, noise_scale)
    rows = TrainingRows(Y, counts.copy(), noise_scale.copy(), groups, merged)
    is_category = np.zeros(X.shape[1], bool) if encoder is None else encoder.is_code
    fitted = []
    for k, (noise, mean) in enumerate(zip(noises, means, strict=True)):
        examples, places = distinct_examples(rows, k)
        fit_one = partial(
            fit_latent, held_out=np.unique(places[held_out]), n_outputs=Y.shape[1], distinct=merged[k].X
        )
        choice = _choose(likelihood, Task(examples, fit_one, noise, mean, is_category), len(held_out) > 0)
        if isinstance(choice.likelihood, Normal):
            one = _gaussian_output(choice.fit.latent, 0, rows_of_output(rows, k))
        else:
            one = _non_gaussian_output(choice, rows, places, noise, encoder)
        if noise is None:
            one = one._replace(output=_widened(one.output, choice.fit.latent))
        fitted.append(_with_gap_noise(one, encoder))
    return fitted, rows


def _widened(output: Output, fit: LatentFit) -> Output:
    """Return the output with every variance multiplied by the fit's ``optimism``, and the same mean of f."""
    (space,), (data,), prior, model = fit.spaces, fit.rows.merged, output.posterior.prior, output.noise_model
    factor = optimism(space, prior, data.without_copies())
    if factor == 1:
        return output
    prior = prior.with_vector(prior.vector + np.log(factor) * space.scale_direction)
    if model is not None:
        model = replace(model, tested_variance=factor * model.tested_variance)
    posterior = fit.solvers[0].condition_within(space, prior, data)
    return replace(output, posterior=posterior, noise_model=model, optimism=factor)


def _with_gap_noise(fitted: FittedOutput, encoder: ColumnEncoder | None) -> FittedOutput:
    return fitted._replace(output=replace(fitted.output, gap_noise=gap_noise(fitted.output, encoder)))


def _choose(likelihood: str, task: Task, has_trained_features: bool) -> Choice:
    if likelihood == "series":
        return fit_series(task)
    if likelihood != "auto":
        return NAMED[likelihood].fit(task)
    # Features that were trained on y have seen every row, so leave-one-out errors say nothing of the noise.
    return with_floor_if_near(task.cold(Warped())) if has_trained_features else fit_auto(task)


def _gaussian_output(fit: LatentFit, k: int, rows: TrainingRows) -> FittedOutput:
    posterior, prior = fit.posteriors[k], fit.posteriors[k].prior
    log_evidence = posterior.log_evidence + rows.merged[0].replicate_log_evidence(prior.noise)
    output, words = Output(posterior, rows), Normal().describe()
    return FittedOutput(
        output, fit.kernels[k], fit.solvers[k].name, log_evidence, prior.noise, prior.mean, words
    )


def _non_gaussian_output(
    choice: Choice,
    rows: TrainingRows,
    places: Array,
    given_noise: float | None,
    encoder: ColumnEncoder | None,
) -> FittedOutput:
    fit, likelihood, model = choice.fit, choice.likelihood, choice.noise_model or NoiseModel()
    pseudo, kept = fit.latent.rows, rows.groups >= 0
    values, scales = np.zeros((len(kept), 1)), rows.noise_scale.copy()
    values[kept], scales[kept] = pseudo.Y[places], pseudo.noise_scale[places]
    in_users_order = replace(rows, Y=values, noise_scale=scales, merged=pseudo.merged)

    judged, belief = fit.judged
    belief = model.apply(judged.X, belief._replace(noise=belief.noise / judged.noise_scale**2))
    given_f = likelihood.predictive(Latent(belief.mean, np.zeros(len(judged)), belief.noise))
    noise = float(np.average(given_f.variance(), weights=judged.counts))
    return FittedOutput(
        Output(fit.posterior, in_users_order, likelihood, choice.noise_model),
        fit.latent.kernels[0],
        fit.latent.solver,
        _log_evidence(choice),
        noise if given_noise is None else given_noise,
        float(fit.likelihood.warp.inverse(np.array(fit.posterior.prior.mean))),
        _describe(choice, belief, encoder),
    )


def _log_evidence(choice: Choice) -> float:
    """Return the log evidence of the targets, from that of their pseudo-observations.

    As in expectation propagation, each row's Gaussian leave-one-out density is exchanged for its true one.
    Under a mere transform that adds the log of its slope, and is exact. Mistakes are left out.
    """
    fit, examples = choice.fit, choice.fit.examples
    if choice.noise_model is None:
        return fit.latent.log_evidence + float(examples.counts @ fit.likelihood.warp.log_slope(examples.y))
    pseudo, belief = fit.latent.rows, choice.noise_model.apply(examples.X, fit.belief)
    noise = fit.belief.noise * (pseudo.noise_scale / examples.noise_scale) ** 2
    gaussian = Normal().predictive(fit.belief._replace(noise=noise)).log_density(pseudo.Y[:, 0])
    true = choice.likelihood.predictive(belief).log_density(examples.y)
    true[choice.likelihood.mistakes(examples.y, belief)] = 0
    return fit.latent.log_evidence + float(examples.counts @ (true - gaussian))


def _describe(choice: Choice, belief: Latent, encoder: ColumnEncoder | None) -> str:
    likelihood, model, examples = choice.likelihood, choice.noise_model, choice.fit.examples
    parts = [likelihood.describe()]
    if (
        isinstance(likelihood, Poisson)
        and np.median(belief.noise) > NOTABLE_OVERDISPERSION * likelihood.warp.unit
    ):
        parts.append("overdispersed")
    if model is None:
        return ", ".join(parts)
    if model.effects:
        names = [_name(effect.column, encoder) for effect in model.effects]
        more = f" and {len(names) - NAMED_EFFECTS} more" if len(names) > NAMED_EFFECTS else ""
        parts.append(f"noise that varies with {', '.join(names[:NAMED_EFFECTS])}{more}")
    mistakes = likelihood.mistakes(examples.y, model.apply(examples.X, choice.fit.belief))
    mistakes &= choice.fit.latent.rows.noise_scale > SURE_MISTAKE * examples.noise_scale  # weighted down
    if mistakes.any():
        parts.append(f"{mistakes.sum()} outlier{'s' * bool(mistakes.sum() > 1)} set aside")
    return "; ".join(parts)


def _name(column: int, encoder: ColumnEncoder | None) -> str:
    if column == LEVEL:
        return "the prediction"
    return f"feature {column}" if encoder is None else encoder.names[column]
