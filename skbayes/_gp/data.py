"""Training rows as the solvers see them: sorted, with equal inputs merged into sufficient statistics."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace

import numpy as np

from skbayes._utils.typing import Array

MIN_SHARE_OF_TRUE_REPLICATES = 0.2  # if this share of repeated inputs differ in y, equal rows are not copies
ORDINARY_NOISE_RATIO = 100.0  # a row with up to this many times the usual noise variance counts in full


@dataclass(frozen=True, eq=False)
class Data:
    """Distinct inputs in lexicographic order, each with one target of noise variance ``noise / precision``.

    Solvers need only the first three fields. The others turn the evidence of the merged rows into that of
    the original rows.
    """

    X: Array  # (n, d)
    y: Array  # (n,) the precision-weighted mean of the rows
    precision: Array  # (n,) sum of count / noise_scale²
    counts: Array  # (n,) how many rows were merged
    scatter: Array  # (n,) their precision-weighted squared distance from y
    log_scales: Array  # (n,) sum of count * log(noise_scale²)

    def __len__(self) -> int:
        return len(self.y)

    @staticmethod
    def merge(X: Array, starts: Array, y: Array, counts: Array, noise_scale: Array) -> Data:
        """Return sorted rows merged. Those from each of the ``starts`` on share one of the inputs X."""

        def total(values: Array) -> Array:
            return values if len(starts) == len(y) else np.add.reduceat(values, starts)

        precision, sizes = counts / noise_scale**2, np.diff(starts, append=len(y))
        # Measured from a member of the group, equal targets give a scatter of exactly 0.
        means = y[starts] + total(precision * (y - np.repeat(y[starts], sizes))) / total(precision)
        scatter = total(precision * (y - np.repeat(means, sizes)) ** 2)
        return Data(
            X, means, total(precision), total(counts), scatter, total(2 * counts * np.log(noise_scale))
        )

    def take(self, rows: Array | slice) -> Data:
        """Return some of the rows."""
        return Data(*(getattr(self, field.name)[rows] for field in fields(self)))

    def sample(self, size: int, rng: np.random.Generator) -> Data:
        """Return at most ``size`` random rows, in order."""
        return self if len(self) <= size else self.take(np.sort(rng.choice(len(self), size, replace=False)))

    @staticmethod
    def join(parts: list[Data]) -> Data:
        """Return the rows of all parts, one part after the other."""
        return Data(
            *(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Data))
        )

    def replicate_terms(self) -> tuple[float, float, float]:
        """Return the number of rows merged away, their scatter, and the constant in their log evidence."""
        constant = self.log_scales.sum() + np.log(self.precision).sum()
        return float(self.counts.sum() - len(self)), float(self.scatter.sum()), float(constant)

    def replicate_log_evidence(self, noise: float) -> float:
        """Return what the rows that were merged away add to the log evidence."""
        extra_rows, scatter, constant = self.replicate_terms()
        return -(extra_rows * np.log(2 * np.pi * noise) + scatter / noise + constant) / 2

    def target_moments(self) -> tuple[float, float]:
        """Return the mean of the targets and a positive variance, even if they are constant."""
        # Rows that noise_scale marks as far noisier than the rest must not set the scale of the function.
        quality = self.precision / self.counts
        weights = self.counts * np.minimum(ORDINARY_NOISE_RATIO * quality / np.percentile(quality, 75), 1)
        mean = float(np.average(self.y, weights=weights))
        variance = float(np.average((self.y - mean) ** 2 + self.scatter / self.precision, weights=weights))
        if variance <= (1e-14 * mean) ** 2:  # constant targets get a tiny variance, unless there is one row
            variance = (mean**2 or 1) * (1e-12 if self.counts.sum() > 1 else 1)
        return mean, variance

    def without_copies(self) -> Data:
        """Return the data with exact copies of a row counted once.

        Copies (from a bootstrap, a join or a weight) agree perfectly, which reads as proof that there is no
        noise. Where a fair share of the repeated inputs do differ in their targets, ties are taken as chance.
        """
        repeated = self.counts > 1
        copied = repeated & (self.scatter == 0)
        if copied.sum() <= (1 - MIN_SHARE_OF_TRUE_REPLICATES) * repeated.sum():
            return self
        share = np.where(copied, 1 / self.counts, 1)
        return replace(
            self,
            precision=self.precision * share,
            counts=self.counts * share,
            log_scales=self.log_scales * share,
        )


def group_rows(X: Array) -> tuple[Array, Array]:
    """Return the order that sorts the rows, and where in it each distinct row starts."""
    order = np.argsort(X[:, 0])
    first = X[order, 0]
    differs = first[1:] != first[:-1]
    if X.shape[1] > 1 and not differs.all():
        tied = np.flatnonzero(np.append(~differs, False) | np.append(False, ~differs))
        order[tied] = order[tied][np.lexsort(X[order[tied]].T[::-1])]
        pairs = np.flatnonzero(~differs)
        differs[pairs] = (X[order[pairs]] != X[order[pairs + 1]]).any(axis=1)
    return order, np.flatnonzero(np.append(True, differs))


def merge_rows(X: Array, Y: Array, counts: Array, noise_scale: Array) -> tuple[list[Data], Array]:
    """Return one ``Data`` per column of Y, and the merged row of each row of X; -1 where its count is 0.

    The result does not depend on the order of the rows, nor on whether a row is repeated or weighted.
    """
    kept = np.flatnonzero(counts)
    order, starts = group_rows(X if len(kept) == len(X) else X[kept])
    rows = kept[order]
    sizes = np.diff(starts, append=len(rows))
    groups = np.full(len(X), -1)
    groups[rows] = np.repeat(np.arange(len(starts)), sizes)
    distinct = np.ascontiguousarray(X[rows[starts]])
    return [Data.merge(distinct, starts, y[rows], counts[rows], noise_scale[rows]) for y in Y.T], groups
