"""A gap is an unknown, given the row's other columns.

The terms get a joint normal model, which the EM algorithm fits to incomplete rows (Little and Rubin 2002,
11.2). A gap is then replaced by its conditional mean, and what that leaves open is further noise of its row
(Dagenais 1973). That needs only the first two moments, so it serves the 0/1 terms of levels as well.

In some columns a gap hides no value, as the age of a garage that is not there. Such a column is *absent*
from the row: it gets its mean, and adds no noise.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import eigh

from skbayes._gaussian.factorize import cholesky, inverse_root
from skbayes._linear.memory import Memory, fixed_rows, stack_rows
from skbayes._linear.terms import Terms, encode, find_gaps
from skbayes._utils.blocks import BLAS_SIZED, blocks, dense, row_blocks
from skbayes._utils.scaling import column_moments, spread_from_scatter
from skbayes._utils.tables.encoder import ColumnEncoder
from skbayes._utils.typing import Array

BLOCK_TERMS = 200  # A wider table is split into blocks of about this size, since a model is cubic in it.
N_HELPERS = 100  # Each block is then modelled with so many other terms, those most correlated with it.
TOLERANCE = 0.3  # EM ends once no moment is this many standard errors from its limit,
MIN_STEPS, MAX_STEPS, MAX_WORK = 8, 200, 2e9  # or after as many steps as so many multiplications allow.


class Sample(NamedTuple):
    """The rows from which the terms' joint distribution is learned."""

    design: Any  # with anything in the gaps
    is_gap: Array  # (n, the user's columns)
    weights: Array  # how many rows each stands for


class Patterns:
    """Rows grouped by which terms they lack, so that each pattern costs one inverse."""

    def __init__(self, lacks: Array) -> None:
        packed = np.ascontiguousarray(np.packbits(lacks, axis=1))
        _, firsts, codes, counts = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], True, True, True)
        order, starts = np.argsort(codes, kind="stable"), np.cumsum(counts) - counts
        sizes = lacks[firsts].sum(axis=1)
        shapes, self.groups = sizes * (len(lacks) + 1) + counts, []
        # Patterns with as many rows and as many gaps form one batch.
        for shape in np.unique(shapes):
            alike, (size, count) = np.flatnonzero(shapes == shape), divmod(shape, len(lacks) + 1)
            for some in row_blocks(len(alike), size * (size + count), BLAS_SIZED):
                rows = order[starts[alike[some], None] + np.arange(count)]
                self.groups.append((rows, np.nonzero(lacks[rows[:, 0]])[1].reshape(-1, size)))

    def conditionals(self, precision: Array) -> Iterator[tuple[Array, Array, Array]]:
        """Yield batches of patterns: the rows (b, r), the missing terms (b, m), and the covariances."""
        for rows, missing in self.groups:
            yield rows, missing, np.linalg.inv(precision[missing[:, :, None], missing[:, None]])

    def fill(self, scores: Array, precision: Array, weights: Array | None = None) -> Array:
        """Put conditional means in place of the zeros in centred rows.

        With ``weights``, return the weighted sum of the rows' conditional covariances.
        """
        slopes, total = scores @ precision, np.zeros(precision.size)
        for rows, missing, covariances in self.conditionals(precision):
            cells = rows[:, :, None], missing[:, None]
            scores[cells] = -slopes[cells] @ covariances
            if weights is not None:
                covariances *= weights[rows].sum(axis=1)[:, None, None]
                places = missing[:, :, None] * len(precision) + missing[:, None]
                total += np.bincount(places.ravel(), covariances.ravel(), len(total))
        return total.reshape(precision.shape)


@dataclass(frozen=True, eq=False)
class Block:
    """The joint normal model of some terms. It fills the first ``n_own``; the others only help."""

    terms: Array
    n_own: int
    mean: Array
    std: Array
    precision: Array  # of the standardised terms
    gap_odds: Array  # each term's missing rows for each row that informs its model
    inflation: float = 1.0  # A model that is fitted to few rows leaves more open than it says.

    def open_std(self, terms: Terms) -> Array:
        """Return the standard deviation of the terms that it fills and whose gaps hide values, or else 0."""
        is_own = np.arange(len(self.terms)) < self.n_own
        return self.std * (is_own & ~np.isin(terms.sources[self.terms], terms.absent))

    @classmethod
    def learn(cls, sample: Sample, sources: Array, own: Array, helpers: Array) -> Block:
        """Fit the model, with a prior of independent terms that counts where rows are few."""
        terms, weights = np.append(own, helpers), sample.weights
        has_gap, total = sample.is_gap[:, np.unique(sources[terms])].any(axis=1), weights.sum()
        lacks, gap_weights = sample.is_gap[has_gap][:, sources[terms]], weights[has_gap]
        table = sample.design[:, terms]
        partial, complete = dense(table[has_gap]).astype(float), table[~has_gap]
        present = np.maximum(total - gap_weights @ lacks, 1e-9 * total)
        center = _observed_means(table, weights, partial, lacks, gap_weights)
        partial = np.where(lacks, 0, partial - center)
        sums, squares = np.zeros(len(terms)), np.zeros((len(terms), len(terms)))
        for rows in blocks(*complete.shape):
            part = dense(complete[rows]) - center
            weighted = part.T * weights[~has_gap][rows]
            sums, squares = sums + weighted.sum(axis=1), squares + weighted @ part
        std = spread_from_scatter(squares.diagonal() + gap_weights @ partial**2, present, center)
        scales = np.divide(1, std, out=np.zeros(len(std)), where=std > 0)
        partial, sums, squares = partial * scales, sums * scales, squares * scales * scales[:, None]

        size = int(np.count_nonzero(std))
        prior_rows = 1 + size * min(size / np.mean(present[lacks.any(axis=0)] if len(lacks) else total), 1)
        scatter = squares + prior_rows * np.eye(len(terms))
        mean, precision = _expectation_maximization(
            partial, lacks, gap_weights, sums, scatter, total, prior_rows
        )
        inflation = (total + prior_rows) / (total + prior_rows - size)
        odds = (total - present) / (present + size + 1)
        return cls(terms, len(own), center + std * mean, std, precision, odds, inflation)


def _expectation_maximization(
    rows: Array, lacks: Array, weights: Array, sums: Array, scatter: Array, total: float, prior_rows: float
) -> tuple[Array, Array]:
    """Return the mean and the precision of standardised terms, from ``rows`` with zeros in their gaps.

    The other rows, and the prior, have these ``sums`` and this ``scatter``. All rows number ``total``.
    """
    # It starts from the correlations of the pairs that are present, made positive definite.
    pairs = total - weights.sum() + (~lacks).T * weights @ ~lacks + prior_rows
    values, vectors = eigh((scatter + rows.T * weights @ rows) / pairs)
    values = values.clip(max(-values[0], 0) + prior_rows / (total + prior_rows))
    mean, covariance, precision = 0 * sums, vectors * values @ vectors.T, vectors / values @ vectors.T
    patterns, step = Patterns(lacks), np.inf
    work = (
        1
        + rows.size * len(sums)
        + sum(len(missing) * missing.shape[1] ** 3 for _, missing in patterns.groups)
    )
    for _ in range(int(np.clip(MAX_WORK / work, MIN_STEPS, MAX_STEPS))):
        scores, last = np.where(lacks, 0, rows - mean), covariance
        left_open = patterns.fill(scores, precision, weights)
        scores += mean
        mean = (sums + weights @ scores) / total
        expected = scatter + left_open + scores.T * weights @ scores
        covariance = (expected - total * np.outer(mean, mean)) / (total + prior_rows)
        root = inverse_root(cholesky(covariance))
        precision, last_step, step = root @ root.T, step, (abs(covariance - last) * np.sqrt(pairs)).max()
        if step <= TOLERANCE * (
            1 - min(step / last_step, 0.99)
        ):  # Each step is about that share of the last.
            break
    return mean, precision


def _observed_means(table: Any, weights: Array, partial: Array, lacks: Array, gap_weights: Array) -> Array:
    """Return the means of the values that are present. ``partial`` holds the rows with gaps."""
    mean, total = column_moments(table, weights)[0], weights.sum()
    present = total - gap_weights @ lacks
    return mean - gap_weights @ (lacks * (partial - mean)) / np.where(present > 1e-9 * total, present, np.inf)


def block_of_columns(terms: Terms) -> dict[int, int]:
    """Return the block that fills each of the user's columns. Those with many levels have none."""
    sizes = np.bincount(terms.sources[fillable_terms(terms)])
    numbers = (np.cumsum(sizes) - sizes) // BLOCK_TERMS
    return {j: int(numbers[j]) for j in np.flatnonzero(sizes).tolist()}


def fillable_terms(terms: Terms) -> Array:
    """Return the terms of numbers, and of the levels of all but the largest categories."""
    if (encoder := terms.encoder) is None:
        return np.arange(len(terms.mean))
    is_number = np.array([column.kind != "category" for column in encoder.columns])[terms.sources]
    levels = [each for j, each in terms.levels.items() if j not in terms.grouped]
    found = np.concatenate([np.flatnonzero(is_number & ~encoder.is_indicator), *levels])
    return np.setdiff1d(found, list(terms.marks.values()))


def learn_block(sample: Sample, terms: Terms, columns: list[int]) -> Block:
    """Return the model that fills these of the user's columns."""
    fillable, sources = fillable_terms(terms), terms.sources
    own, others = fillable[is_own := np.isin(sources[fillable], columns)], fillable[~is_own]
    if len(others) > N_HELPERS:
        scales = np.divide(1, terms.std, out=np.zeros(len(terms.std)), where=terms.std > 0)
        products = np.zeros((len(own), len(sources)))
        for rows in blocks(len(sample.weights), len(own)):
            part = (dense(sample.design[rows][:, own]) - terms.mean[own]) * scales[own]
            part *= sample.weights[rows, None] * ~sample.is_gap[rows][:, sources[own]]
            products += part.T @ sample.design[rows] - np.outer(part.sum(axis=0), terms.mean)
        others = others[np.argsort(-(abs(products).max(axis=0) * scales)[others], kind="stable")[:N_HELPERS]]
    return Block.learn(sample, sources, own, others)


@dataclass(frozen=True, eq=False)
class Gaps:
    """The gaps of n rows, and the blocks that fill them."""

    terms: Terms
    is_gap: Array  # (n, the user's columns)
    parts: list[tuple[Block, Array, Patterns]]  # each with the rows that it fills

    @classmethod
    def filled(cls, design: Any, is_gap: Array, terms: Terms, models: list[Block]) -> tuple[Any, Gaps]:
        """Return the design with its gaps filled, and what those leave open."""
        parts, changes, sources = [], [], terms.sources
        for block in models:
            own = block.terms[: block.n_own]
            rows = np.flatnonzero(is_gap[:, np.unique(sources[own])].any(axis=1))
            lacks, given = is_gap[rows][:, sources[block.terms]], dense(design[rows][:, block.terms])
            scores = np.where(lacks | (block.std == 0), 0, given - block.mean) / np.where(
                block.std, block.std, 1
            )
            (patterns := Patterns(lacks)).fill(scores, block.precision)
            values = (block.mean + block.open_std(terms) * scores)[:, : block.n_own]
            for j in terms.levels.keys() & set(sources[own].tolist()):  # The shares of levels add up to 1.
                is_level = sources[own] == j
                shares = block.mean[: block.n_own][is_level]
                excess = (values[:, is_level].sum(axis=1) - 1) / (shares.sum() or 1)
                values[:, is_level] -= np.outer(excess, shares)
            cells = np.nonzero(lacks[:, : block.n_own])
            changes.append((rows[cells[0]], own[cells[1]], values[cells], given[cells]))
            parts.append((block, rows, patterns))
        if changes:
            rows, columns, values, given = map(np.concatenate, zip(*changes, strict=True))
            if sparse.issparse(design):
                design = design + sparse.csr_array((values - given, (rows, columns)), shape=design.shape)
            else:
                design = design.copy()
                design[rows, columns] = values
        return design, cls(terms, is_gap, parts)

    def variances(self, coef: Array, dispersion: Array, prior_variance: Array) -> tuple[Array, Array]:
        """Return what the gaps add to the variance of each function at each row, (n, k).

        The error of the conditional means is shared by many rows. The second array is the further variance
        that would give it its due if it were not.
        """
        variances, shared = np.zeros((2, len(self.is_gap), coef.shape[1]))
        for block, rows, patterns in self.parts:
            std = block.open_std(self.terms)[:, None]
            effects, doubts = std * coef[block.terms], std**2 * dispersion[block.terms]
            # A coefficient's doubt adds to a rare gap. Where most rows have the gap, the noise holds its true
            # effect already, and the doubt is taken out of the estimate's square instead.
            signed = doubts * ((1 - block.gap_odds) / (1 + block.gap_odds))[:, None]
            for places, missing, covariances in patterns.conditionals(block.precision):
                added = (effects[missing] * (covariances @ effects[missing])).sum(axis=1)
                added = (added + np.einsum("bii,bik->bk", covariances, signed[missing])).clip(0)
                sizes = (effects[missing] ** 2 + doubts[missing]) + np.finfo(float).tiny
                odds = (block.gap_odds[missing, None] * sizes).sum(axis=1) / sizes.sum(axis=1)
                variances[rows[places]] += block.inflation * added[:, None]
                shared[rows[places]] += (odds * added)[:, None]
        for j in self.terms.levels.keys() & set(self.terms.grouped) - set(self.terms.absent):
            # Any level may stand in such a gap.
            variances[self.is_gap[:, j]] += prior_variance[self.terms.levels[j][0]]
        return variances, shared


def training_sample(encoder: ColumnEncoder | None, memory: Memory, n_terms: int, n_columns: int) -> Sample:
    """Return the held rows that have some weight, and then rows that stand for the summary."""
    parts = []
    if (held := memory.weighted_rows()) is not None:
        is_gap = np.zeros((len(held.Y), n_columns), bool)
        if encoder is not None and encoder.gap_markers:
            is_gap = find_gaps(encoder, held.values)
        parts.append((encode(encoder, held.values), is_gap, held.counts))
    for rows in fixed_rows(memory.unscaled or memory.summary, memory.n_outputs, 0, n_terms):
        parts.append((rows.design, np.zeros((len(rows.y), n_columns), bool), rows.weights))
    designs, are_gaps, weights = zip(*parts, strict=True)
    design, weight = designs[0] if len(parts) == 1 else stack_rows(*designs), np.concatenate(weights)
    return Sample(design, np.vstack(are_gaps), weight)


def fill_gaps(
    design: Any, is_gap: Array, terms: Terms, known: dict[int, Block], sample: Callable[[], Sample]
) -> tuple[Any, Gaps]:
    """Return what ``Gaps.filled`` does. The blocks that are not ``known`` are learned, and added there."""
    numbers = block_of_columns(terms)
    wanted = sorted({numbers[j] for j in np.flatnonzero(is_gap.any(axis=0)).tolist() if j in numbers})
    rows = sample() if set(wanted) - set(known) else None
    for number in set(wanted) - set(known):
        assert rows is not None
        known[number] = learn_block(rows, terms, [j for j, own in numbers.items() if own == number])
    return Gaps.filled(design, is_gap, terms, [known[number] for number in wanted])
