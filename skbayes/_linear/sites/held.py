"""Fit a model to held rows and summaries: measure the terms, fill the gaps, and sweep each output."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from skbayes._gaussian.likelihoods.classes import ClassLikelihood
from skbayes._linear.doubt import WEAK_VARIANCE, weak_variance
from skbayes._linear.fit import Fit, Outputs
from skbayes._linear.gaps import (
    Block,
    Sample,
    fill_gaps,
    training_sample,
)
from skbayes._linear.magnitudes import check_columns, check_targets
from skbayes._linear.memory import Memory, stack_rows
from skbayes._linear.priors.choose import grouped_columns
from skbayes._linear.problem import RESCALE
from skbayes._linear.sites.absence import with_absences
from skbayes._linear.sites.freezing import freeze
from skbayes._linear.sites.laplace import mended
from skbayes._linear.sites.sweeps import Sweeps
from skbayes._linear.solution import Settings, Solution
from skbayes._linear.terms import Terms
from skbayes._utils.extremes import check_overflow
from skbayes._utils.scaling import column_moments, spread_from_scatter
from skbayes._utils.tables.encoder import ColumnEncoder
from skbayes._utils.typing import Array


def _measured(settings: Settings, design: Any, weights: Array) -> tuple[Array, Array]:
    """Return the columns' means, and their standard deviations as the prior takes them."""
    with np.errstate(over="ignore", invalid="ignore"):
        mean, scatter = column_moments(design, weights)
        check_overflow(RESCALE, scatter.sum() + weights.sum() * (mean @ mean))
        if settings.fit_intercept:
            return mean, spread_from_scatter(scatter, weights.sum(), mean)
        return mean, np.hypot(mean, np.sqrt(scatter / weights.sum()))


def _measured_terms(
    settings: Settings, encoder: ColumnEncoder | None, memory: Memory, sample: Sample
) -> Terms:
    """Return the terms as all rows show them, with whatever stands in their gaps."""
    design, weights = sample.design, sample.weights
    if memory.frozen:
        frozen = memory.fixed_rows(design.shape[1], 0)[-1]
        design = stack_rows(design, frozen.design)
        weights = np.append(weights, frozen.weights / frozen.weights.sum() * frozen.n_rows)
    return Terms.of(encoder, *_measured(settings, design, weights), grouped_columns(settings.prior, encoder))


def _present_std(terms: Terms, blocks: dict[int, Block], settings: Settings, memory: Memory) -> Array:
    """Return the terms' standard deviations as the values that are present show them."""
    std = terms.std.copy()
    for block in blocks.values():
        own, center, spread = (each[: block.n_own] for each in (block.terms, block.mean, block.std))
        is_measured = (spread > 0) | (not memory.frozen)  # The blocks have not seen the frozen rows.
        std[own[is_measured]] = np.hypot(spread, center * (not settings.fit_intercept))[is_measured]
    return std


def sweep_outputs(
    settings: Settings, encoder: ColumnEncoder | None, memory: Memory, outputs: Outputs
) -> tuple[list[Sweeps], dict[int, Block]]:
    """Fit each output to the held rows that have some weight, and to the summaries."""
    held = memory.weighted_rows()
    assert held is not None
    n_rows, n_columns = held.values.shape
    n_terms = n_columns if encoder is None else len(encoder.slots)
    sample = training_sample(encoder, memory, n_terms, n_columns)
    measured = _measured_terms(settings, encoder, memory, sample)
    (y_mean, y_std) = _measured(settings, held.Y, held.counts)
    check_targets(held.Y, y_mean, y_std)
    check_columns(sample.design, measured.mean, measured.std, y_std, settings.scales_columns)
    blocks: dict[int, Block] = {}

    def sweep(absent: tuple[int, ...]) -> list[Sweeps]:
        terms = replace(measured, absent=absent)
        design, gaps, fits, function = sample.design[:n_rows], None, [], 0
        if sample.is_gap.any():
            design, gaps = fill_gaps(given := design, sample.is_gap[:n_rows], terms, blocks, lambda: sample)
            mean = terms.mean + sample.weights[:n_rows] @ (design - given) / memory.count
            terms = replace(terms, mean=mean, std=_present_std(terms, blocks, settings, memory))
        for targets in outputs.targets(held, memory, gaps is not None):
            fixed = [memory.fixed_rows(n_terms, function + k) for k in range(np.size(targets.center))]
            own, function = settings.for_terms(terms, targets.variance), function + len(fixed)
            fits.append(Sweeps(own, terms, design, gaps, fixed, targets, held))
        return fits

    return with_absences(sweep, sample.weights @ sample.is_gap / sample.weights.sum()), blocks


def fit_held(
    settings: Settings, encoder: ColumnEncoder | None, memory: Memory, outputs: Outputs
) -> tuple[Fit, Memory]:
    """Return the fit, and the memory with the settled rows frozen."""
    fits, blocks = sweep_outputs(settings, encoder, memory, outputs)
    solutions = []
    for fit in fits:
        # Few labels overstate a coefficient that no prior holds, so theirs is less weak.
        factor = 1.0 if isinstance(fit.likelihood.inner, ClassLikelihood) else WEAK_VARIANCE
        weak = weak_variance(settings, fit.terms, memory.count, fit.solution.noise * fit.typical, factor)
        solution = replace(mended(fit), dof=fit.dof(memory.count), weak_variance=weak)
        solutions.append(
            replace(solution, log_evidence=np.full(len(fit.models), fit.log_evidence / len(fit.models)))
        )
    solution, likelihoods = Solution.side_by_side(solutions), tuple(fit.fitted_likelihood() for fit in fits)
    return Fit(fits[0].settings, fits[0].terms, solution, likelihoods, blocks), freeze(memory, fits)
