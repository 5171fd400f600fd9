"""The migration of bandits. Their logistic, normal and hierarchical models become the one regression.

It takes over their sums and their posterior, so a bandit answers as it did until it learns more. What it had
learned without periods counts as one moment.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit

from skbayes._bandit.contexts import ContextReader
from skbayes._bandit.estimator import ThompsonBandit
from skbayes._bandit.inputs.periods import Calendar, read_label
from skbayes._bandit.rewards.base import Feedback, ModelSpec
from skbayes._bandit.rewards.beta import BetaModel
from skbayes._bandit.rewards.families import plain_model, streamed_model
from skbayes._bandit.rewards.featurized import FeaturizedModel
from skbayes._bandit.rewards.glm.model import Regression
from skbayes._bandit.rewards.glm.record import Record, Sums
from skbayes._bandit.rewards.revenue import Hurdle
from skbayes._bandit.rewards.screened import ScreenedModel
from skbayes._bandit.rewards.streamed import StreamedModel
from skbayes._bandit.rewards.visitors import Visitors
from skbayes._bandit.state import BanditState
from skbayes._compat import estimators as estimators  # Its migration of the encoder must run first.
from skbayes._compat.classes import gone, parts_of
from skbayes._gaussian.weights import GaussianWeights
from skbayes._utils.stored import migration
from skbayes._utils.tables.encoder import ColumnEncoder
from skbayes._utils.typing import Array

ArmWeights: Any = gone("_bandit._weights:ArmWeights")
Logistic: Any = gone("_bandit.rewards.logistic:LogisticModel")
Normal: Any = gone("_bandit.rewards.normal:NormalModel")
Revenue: Any = gone("_bandit.rewards.revenue:RevenueModel")
PeriodRecord: Any = gone("_bandit.rewards.hierarchical.record:Record")
gone("_bandit.rewards.hierarchical.record:Sites")
gone("_bandit.rewards.logistic:HierarchicalRates")
gone("_bandit.rewards.normal:HierarchicalNormal")
gone("_bandit.rewards.poisson:PoissonModel")
gone("_bandit.rewards.revenue:OrderSizeModel")
gone(
    "_bandit.diagnostics.timeline:Timeline",
    "spans origin plays zeros pending pending_rows pending_plays pending_decay",
)
LONG_AGO = -1e18  # Multiples of this label the periods that were made by merging.


@migration(ThompsonBandit, from_format=1)
def _gather_model_spec(bandit: Any) -> None:
    """The likelihood and the priors were loose attributes, and the arms' weights had a class of their own."""
    if not hasattr(bandit, "_model"):
        return
    likelihood, priors, model = vars(bandit).pop("_likelihood"), vars(bandit).pop("_priors"), bandit._model
    # Only rates took a prior; other bandits held a placeholder.
    bandit._spec = ModelSpec(likelihood, priors if likelihood == "bernoulli" else priors * float("nan"))
    if hasattr(bandit, "n_features_in_"):
        bandit._encoder = ColumnEncoder.for_numbers(
            bandit.n_features_in_, vars(bandit).get("feature_names_in_")
        )
    model = getattr(model, "inner", model)
    if isinstance(weights := getattr(model, "weights", None), ArmWeights):
        vars(model)["weights"] = GaussianWeights(weights.means, weights.roots)


@migration(ThompsonBandit, from_format=2)
def _gather_state(bandit: Any) -> None:
    if not hasattr(bandit, "_model"):
        return
    periods = _number_periods(bandit)
    names = (
        "model spec classes pulls has_context saw_rewards has_selected takes_raw_contexts encoder arm_encoder"
    )
    old = {name: vars(bandit).pop(f"_{name}", None) for name in [*names.split(), "timeline"]}
    spec, has_data = old["spec"], old["has_context"] is not None
    if spec.likelihood == "bernoulli" and not np.array_equal(bandit.prior, (1, 1)):  # That was the default.
        spec = replace(spec, priors=np.where((spec.priors == 1).all(axis=1)[:, None], np.nan, spec.priors))
    model = _converted(old["model"], spec, old["pulls"], periods) if has_data else plain_model(spec)
    reader = None
    if old["has_context"]:
        reader = ContextReader(None if old["takes_raw_contexts"] else old["encoder"])
    plays = np.zeros(len(periods))
    if spec.has_periods:
        core: Any = model
        while not isinstance(core, Regression):
            core = getattr(core, "inner", None) or getattr(core, "core", None) or core.chance
        plays[: len(core.record.effects)] = core.record.plays.sum(axis=0)
    flags = old["saw_rewards"], has_data and not old["saw_rewards"], bool(old["has_selected"])
    rest = old["classes"], spec, old["arm_encoder"], *flags
    bandit._state = BanditState(model, old["pulls"], reader, Calendar(tuple(periods), plays), 0.0, *rest)


def _number_periods(bandit: Any) -> dict[Any, int]:
    """Give each record the numbers of its periods, and return the number of each label."""
    records = [part for part in parts_of(bandit) if isinstance(part, PeriodRecord)]
    merged = (LONG_AGO * age for age in range(sum(record.labels.count(None) for record in records), 0, -1))
    for record in records:
        record.labels = [next(merged) if label is None else read_label(label) for label in record.labels]
    labels = [label for record in records for label in record.labels]
    for part in parts_of(bandit):  # An outlier may be all that a period holds.
        for batch in getattr(part, "history", ()):
            labels += [] if batch.periods is None else map(read_label, batch.periods)
    labels.sort(key=lambda label: not (isinstance(label, float) and label <= LONG_AGO))
    numbers = {label: number for number, label in enumerate(dict.fromkeys(labels))}
    for record in records:
        record.numbers = [numbers[label] for label in record.labels]
    return numbers if bandit._spec.has_periods else {}


def _converted(old: Any, spec: ModelSpec, pulls: Array, periods: dict[Any, int], sample: Any = None) -> Any:
    """Return today's model. ``sample`` holds some recent contexts, if a model around this one kept any."""
    if isinstance(old, BetaModel):
        witness, plays = streamed_model(replace(spec, priors=spec.priors * np.nan)), old.counts.sum(axis=1)
        if len(arms := np.flatnonzero(plays)):
            totals = Feedback(None, arms, old.counts[arms, 0] / plays[arms], plays[arms])
            witness = witness.updated(totals, 1.0)
        return BetaModel(old.priors, old.counts, witness)
    if not isinstance(old, ScreenedModel | FeaturizedModel):
        return _streamed(old, spec, pulls, sample)
    history = tuple(
        batch._replace(periods=np.array([periods[read_label(label)] for label in batch.periods]))
        if batch.periods is not None
        else batch
        for batch in old.history
    )
    if isinstance(old, FeaturizedModel):
        inner = _converted(old.inner, spec, pulls, periods, old._transform(sample))
        return replace(old, inner=inner, spec=spec, history=history)
    accepted = old.recent[old._in_range(old.recent).all(axis=1)]
    inner = _converted(old.inner, spec, pulls, periods, accepted if len(accepted) else None)
    initial = old.initial and _converted(old.initial, spec, 0 * pulls, periods)
    return replace(old, inner=inner, initial=initial, spec=spec, history=history)


def _streamed(old: Any, spec: ModelSpec, pulls: Array, sample: Any) -> StreamedModel:
    scale = getattr(old, "chance", old).scale
    blank = streamed_model(spec, len(scale.origin), scale.per_column)
    if not pulls.any():
        return blank
    core: Any = blank.core
    if isinstance(old, Revenue):
        core = Hurdle(
            _regression(old.chance, core.chance), _regression(old.size, core.size), old.priors, old.totals
        )
    else:
        core = _regression(old if hasattr(old, "record") else _with_one_moment(old, core, pulls), core)
    visitors = blank.visitors
    if len(scale.origin) and scale.weight:
        mean = scale.origin + scale.mean
        rows = mean[None] if sample is None else sample
        visitors = Visitors(rows, np.full(len(rows), core.counts.sum() / len(rows)), mean - rows[0], True)
    seen = np.column_stack([core.counts > 0] * 2)
    arrival = blank.arrival._replace(seen=seen, plays=float(core.counts.sum()), is_sorted=False)
    return StreamedModel(core, arrival, visitors, blank.room)


def _with_one_moment(old: Any, blank: Regression, pulls: Array) -> Any:
    """Describe a logistic or a normal model as the hierarchical one was."""
    own, origin = old.weights, getattr(old, "origin", 0.0)
    if isinstance(old, Logistic):
        grams = np.pad(old.precisions, ((0, 0), (0, 1), (0, 1)))
        grams[:, -1, :-1] = grams[:, :-1, -1] = old.shifts
        rates = expit(own.mean @ np.append(1, old.scale.mean))
        power_sums = pulls[:, None] * rates[:, None] ** [0, 1, 1, 1, 1]
    else:
        grams, power_sums = (
            old.sums[:, :-1, :-1],
            np.column_stack([old.sums[:, 0, [0, -2, -1]], old.sums[:, -1, -2:]]),
        )
        own = GaussianWeights(own.mean, own.root * np.sqrt(old.dof / (old.dof - 2))[:, None, None])
    record = PeriodRecord(
        numbers=[0],
        effects=np.zeros(1),
        plays=power_sums[:, :1],
        totals=np.zeros((len(grams), 1, 3)),
        settled=PeriodRecord(grams=grams, by_period=grams[:, :, :1]),
    )
    shared = {"levels": blank.levels, "features": blank.features, "loadings": 0 * own.root[:, :, :1]}
    return PeriodRecord(
        scale=old.scale, record=record, power_sums=power_sums, origin=origin, own=own, **shared
    )


def _regression(old: Any, blank: Regression) -> Regression:
    """Restate a hierarchical model, whose design was ``[1, x - origin]``, for the standardised design."""
    scale, kept = old.scale, old.record
    places = np.eye(max(kept.numbers, default=-1) + 1)[kept.numbers]
    factors, offsets = (
        np.pad(scale.inverse_stds, 1, constant_values=1),
        np.pad(-scale.mean * scale.inverse_stds, 1),
    )
    sums = Sums(kept.settled.grams, kept.settled.by_period @ places).restated(factors, offsets)
    effects, totals = kept.effects @ places / np.maximum(places.sum(axis=0), 1), places.T @ kept.totals
    record = Record(np.arange(len(effects) + 1), effects, kept.plays @ places, totals, old.power_sums, sums)
    fields = {"scale": scale, "levels": old.levels, "features": old.features, "origin": old.origin}
    refitted = replace(blank, record=record, weights=None, **fields).polished()

    change = np.diag(1 / np.where(factors > 0, factors, np.inf)[:-1])
    change[0, 1:] = scale.mean
    loadings = np.pad(old.loadings, ((0, len(old.own.mean) - len(old.loadings)), (0, 0), (0, 0)))
    weights = GaussianWeights(
        old.own.mean @ change.T, change @ np.concatenate([old.own.root, loadings], axis=2)
    )
    return replace(refitted, record=record, weights=weights)
