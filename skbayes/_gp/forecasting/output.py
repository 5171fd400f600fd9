"""One output of the regressor under a kernel with a trend or a season."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skbayes._gaussian.likelihoods.base import Latent, Predictive
from skbayes._gaussian.likelihoods.warp import Warp
from skbayes._gaussian.likelihoods.warped import Warped
from skbayes._gp.data import Data
from skbayes._gp.forecasting.course import Belief, Course
from skbayes._gp.forecasting.fit import SeriesFit, fit_series
from skbayes._gp.forecasting.history import History
from skbayes._gp.forecasting.outlook import Outlook
from skbayes._gp.forecasting.transform import series_support
from skbayes._gp.forecasting.zeros import has_excess_zeros, is_launched
from skbayes._gp.kernels.structural import Seasonal, Trend
from skbayes._gp.model.model import Model
from skbayes._gp.observation.fit import FittedOutput
from skbayes._gp.observation.output import Output
from skbayes._gp.rows import TrainingRows
from skbayes._gp.series.leaves import Leaf, leaves_of
from skbayes._gp.settings import Settings
from skbayes._utils.tables.encoder import ColumnEncoder
from skbayes._utils.typing import Array

RARE_ZERO = 0.02  # A zero whose chance was below this is listed among the outliers.


@dataclass(frozen=True, eq=False, kw_only=True)
class SeriesOutput(Output):
    """Its posterior is the course's likelier one. Zeros and rows that are set aside have a count of 0."""

    likelihood: Warped
    course: Course
    occurrence: SeriesOutput | None = None  # the model of the chance that a target is not 0

    def describe(self, encoder: ColumnEncoder | None) -> str:
        return super().describe(encoder) + "; zeros have a model of their own" * (self.occurrence is not None)

    @property
    def is_mixture(self) -> bool:
        return True

    def outlook(self, X: Array, include_noise: bool = True) -> Outlook:
        """Return the distribution of a new target at each row."""
        occurrence = self.occurrence.latent(X) if self.occurrence else None
        return Outlook(self.course.belief(X), self.likelihood, occurrence, include_noise)

    def predictive(self, X: Array, include_noise: bool = True) -> Predictive:
        return self.outlook(X, include_noise)

    def covariance(self, X: Array, include_noise: bool) -> Array:
        of_chance = self.occurrence.course.covariance(X) if self.occurrence else None
        return self.outlook(X, include_noise).joint_covariance(self.course.covariance(X), of_chance)

    def draw(self, X: Array, n_samples: int, rng: np.random.Generator, include_noise: bool) -> Array:
        chances = self.occurrence.course.paths(X, n_samples, rng) if self.occurrence else None
        paths = self.course.paths(X, n_samples, rng)
        return self.outlook(X, include_noise).joint_draws(paths, chances, rng)

    def leave_one_out(self, X: Array, noise_scale: Array) -> Outlook:
        belief = Belief.gaussian(*self.without_own_rows(X, noise_scale), self.course.risks.spikes)
        return Outlook(
            belief,
            self.likelihood,
            self.occurrence.without_own_rows(X, noise_scale) if self.occurrence else None,
        )

    def left_out(self, rows: TrainingRows, wanted: Array) -> Predictive:
        outlook, chosen = self.leave_one_out(rows.X, rows.noise_scale), np.flatnonzero(rows.counts)[wanted]
        weights, means, variances, noise, spikes = outlook.belief
        belief = Belief(weights[:, chosen], means[:, chosen], variances[:, chosen], noise[chosen], spikes)
        return Outlook(
            belief, self.likelihood, outlook.occurrence.take(chosen) if outlook.occurrence else None
        )


def time_column(settings: Settings, n_columns: int) -> tuple[int, bool]:
    """Return the column of the kernel's trend, or else of its first season; and whether it has a trend."""
    root = Leaf(
        settings.kernel, settings.encoder or ColumnEncoder.for_numbers(n_columns), np.arange(n_columns)
    )
    leaves = [leaf for leaf in leaves_of(root) if isinstance(leaf.kernel, Trend | Seasonal)]
    first = min(leaves, key=lambda leaf: not isinstance(leaf.kernel, Trend))
    return int(first.positions[0]), isinstance(first.kernel, Trend)


def fit_series_output(settings: Settings, rows: TrainingRows, mean: float | None) -> FittedOutput:
    """Fit the rows' only column of targets."""
    X, y, (column, has_trend) = rows.X, rows.Y[:, 0], time_column(settings, rows.merged[0].X.shape[1])
    kept = np.flatnonzero(rows.counts)
    kept = kept[np.lexsort((y[kept], rows.groups[kept], X[kept, column]))]
    # The first copy of a row stands for all of them, so that a weight equals repeating its row.
    is_first = np.append(True, (np.diff(rows.groups[kept]) != 0) | (np.diff(y[kept]) != 0))
    first_copy = np.arange(len(y))
    first_copy[kept] = kept[is_first][is_first.cumsum() - 1]
    kept, weights = kept[is_first], np.bincount(first_copy, rows.counts, len(y))
    has_hurdle = has_excess_zeros(y[kept])

    def with_copies(chosen: Array) -> Array:
        return np.isin(first_copy, chosen)

    # The zeros show the seasons as well as the sizes do, so the periods come from the targets as they are.
    common = Model.build(settings, rows.merged[0], None, mean) if has_hurdle else None

    def fitted(
        chosen: Array, targets: Array, mean: float | None, **options: Any
    ) -> tuple[SeriesFit, SeriesOutput]:
        def build(data: Data, warp: Warp, level: float, earlier: Model | None) -> Model:
            given, earlier = None if mean is None else float(warp(np.array(mean))), earlier or common
            return (
                Model.build(settings, data, None, given, warp, level)
                if earlier is None
                else earlier.for_targets(data, None, given, warp, level)
            )

        history = History(
            X[chosen], targets[chosen], column, weights[chosen], rows.noise_scale[chosen], **options
        )
        fit = fit_series(history, build)
        counts = rows.counts * with_copies(chosen[~fit.aside])
        sites = TrainingRows.of(
            X, np.where(counts > 0, fit.warp(targets), 0)[:, None], counts, rows.noise_scale
        )
        likelihood = fit.course.tails.likelihood(fit.warp, series_support(history.y[~fit.aside], has_hurdle))
        course = replace(fit.course, known_X=sites.merged[0].X)
        aside = np.flatnonzero(with_copies(chosen[fit.aside]))
        return fit, SeriesOutput(course.posterior, sites, likelihood=likelihood, aside=aside, course=course)

    sized = kept[y[kept] > 0] if has_hurdle else kept
    fit, output = fitted(sized, y, mean, spacing=series_support(y[sized]).spacing, has_steps=has_trend)
    used = sized[~fit.aside]
    evidence = fit.latent.log_evidence + float(weights[used] @ fit.warp.log_slope(y[used]))
    if has_hurdle:
        launched = kept[is_launched(y[kept])]
        occurrence = fitted(launched, 1.0 * (y > 0), None, has_events=False, has_transform=False)[1]
        chance = occurrence.without_own_rows(X, rows.noise_scale).mean[launched]
        chance = np.where(y[launched] > 0, chance, 1 - chance).clip(RARE_ZERO / 20, 1)
        rare = launched[(y[launched] == 0) & (chance < RARE_ZERO)]
        output = replace(
            output,
            occurrence=occurrence,
            aside=np.flatnonzero(with_copies(np.append(sized[fit.aside], rare))),
        )
        evidence += float(weights[launched] @ np.log(chance))
    prior, latent = output.posterior.prior, fit.latent
    given_f = output.likelihood.predictive(
        Latent(values := fit.warp(y[used][-1000:]), 0 * values, prior.noise)
    )
    level = float(fit.warp.inverse(np.array(prior.mean)))
    kernel = latent.model.to_sklearn(prior.kernel)
    return FittedOutput(output, kernel, latent.solver.name, evidence, float(given_f.variance().mean()), level)
