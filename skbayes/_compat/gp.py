"""The migrations of the GP regressor and classifier. Those from one format run in the order of this file."""

from __future__ import annotations

from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from skbayes._compat.classes import as_if_loaded, gone, parts_of
from skbayes._compat.posteriors import upgrade_posterior
from skbayes._gaussian.likelihoods.poisson import Poisson
from skbayes._gaussian.likelihoods.support import Support
from skbayes._gaussian.likelihoods.warped import Warped
from skbayes._gaussian.weights import GaussianWeights
from skbayes._gp.classifier import FeatureGPClassifier
from skbayes._gp.observation.output import Output
from skbayes._gp.regressor import FeatureGPRegressor
from skbayes._utils.random_state import as_generator
from skbayes._utils.stored import migration
from skbayes._utils.tables.encoder import ColumnEncoder
from skbayes._utils.warn import warn_user

OldSeries = gone("_gp.observation.series:SeriesLikelihood")


@migration(FeatureGPRegressor, from_format=1)
def _join_weights_and_root(model: Any) -> None:
    """Posteriors over weights held the mean and the covariance's root as two fields."""
    for posterior in vars(model).get("_posteriors", ()):
        if "root" in (state := vars(posterior)):
            state["weights"] = GaussianWeights(state["weights"], state.pop("root"))


@migration(FeatureGPRegressor, from_format=1)
def _add_encoder(model: Any) -> None:
    """Every column was a number, unless X went to ``features``."""
    if hasattr(model, "features_"):
        plain = ColumnEncoder.for_numbers(model.n_features_in_, getattr(model, "feature_names_in_", None))
        model._encoder = plain if model.features_ is None else None


@migration(FeatureGPRegressor, from_format=1)
def _add_likelihood(model: Any) -> None:
    """The noise was always Gaussian."""
    if "_posteriors" in vars(model):
        posteriors, words = vars(model).pop("_posteriors"), "Gaussian noise"
        model._outputs = [_output(posterior, model._rows, k) for k, posterior in enumerate(posteriors)]
        model.likelihood_ = words if model._y_ndim == 1 else [words] * len(posteriors)
        model._row_labels, model._learned_count = None, float(model._rows.counts.sum())


def _output(posterior: Any, rows: Any, k: int) -> Any:
    """Return the k-th output as format 2 held it."""
    own = vars(rows) | {"Y": rows.Y[:, k : k + 1], "merged": [rows.merged[k]]}
    return as_if_loaded(
        "_gp.observation.output:Output",
        posterior=posterior,
        rows=as_if_loaded("_gp.rows:TrainingRows", **own),
        likelihood=as_if_loaded("_gaussian.likelihoods.normal:Normal"),
        noise_model=None,
        optimism=1.0,
        gap_noise=None,
    )


@migration(FeatureGPRegressor, from_format=2)
@migration(FeatureGPClassifier, from_format=2)
def _upgrade_posteriors(model: Any) -> None:
    for part in parts_of(model):
        upgrade_posterior(part)


@migration(FeatureGPRegressor, from_format=2)
def _restate_likelihoods(model: Any) -> None:
    """Bounds were a floor alone, and counts took their dispersion from the solver's noise."""
    if not hasattr(model, "_outputs"):
        return
    vars(model).setdefault("_n_first_rows", 0)
    model._rows = replace(model._rows)  # This gives it the fields that it lacked.
    outputs = [_restated(output, model._rows.noise_scale) for output in model._outputs]
    if None not in outputs:
        model._outputs = outputs
        return
    warn_user(
        "This FeatureGPRegressor was stored with counts whose dispersion differs from row to row, which "
        "skbayes no longer has. It is fitted again from its stored rows and settings, so its answers "
        "change a little. Store it again to skip this."
    )
    model._learn(model._rows, False, as_generator(model.random_state))


def _restated(output: Output, noise_scale: Any) -> Output | None:
    """Return the output with today's likelihood of the same predictions, or None if there is none."""
    kind, old = type(output.likelihood), SimpleNamespace(**vars(output.likelihood))
    model = output.noise_model and replace(output.noise_model)
    output = replace(output, rows=replace(output.rows), noise_model=model)
    # A row that was set aside had a thousand times the usual noise; one beyond a floor can have that too.
    is_vague = output.rows.noise_scale > 500 * noise_scale
    aside = np.flatnonzero(is_vague) if is_vague.any() and not getattr(old, "is_censored", False) else None
    if kind in (Warped, OldSeries):
        share = 1e-3 * old.expects_mistakes
        likelihood = Warped(old.warp, old.shape, old.dof, Support(old.floor), share)
        return replace(output, likelihood=likelihood, aside=aside, at_face_value=model is None)
    if kind is not Poisson:
        return output
    if output.gap_noise is not None or output.posterior.follows_noise:
        return None
    noise = output.posterior.prior.noise * np.exp(model.log_noise_factor if model else 0) / old.warp.unit**2
    return replace(output, likelihood=Poisson(old.warp, (float(np.log(np.expm1(noise))),)), aside=aside)
