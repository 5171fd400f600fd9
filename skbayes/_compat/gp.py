"""The migrations of the GP regressor and classifier. Those from one format run in the order of this file."""

from __future__ import annotations

from typing import Any

from skbayes._compat.classes import as_if_loaded, parts_of
from skbayes._compat.posteriors import upgrade_posterior
from skbayes._gaussian.weights import GaussianWeights
from skbayes._gp.classifier import FeatureGPClassifier
from skbayes._gp.regressor import FeatureGPRegressor
from skbayes._utils.stored import migration
from skbayes._utils.tables.encoder import ColumnEncoder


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
