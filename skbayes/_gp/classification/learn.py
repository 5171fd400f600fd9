"""Learn one kernel for all classes, and a constant mean for each: first from a few rows, then from many."""

from dataclasses import replace

import numpy as np

from skbayes._gaussian.likelihoods.classes import ClassLikelihood
from skbayes._gp.classification.evidence import Progress, condition_exactly, search
from skbayes._gp.classification.labels import LabelledRows, stacked
from skbayes._gp.data import MIN_SHARE_OF_TRUE_REPLICATES
from skbayes._gp.fitting.composite import local_partition
from skbayes._gp.fitting.hyperparameters import HyperparameterSpace
from skbayes._gp.fitting.learn import CLEAR_MARGIN, START_LENGTHS
from skbayes._gp.kernels.elementary import is_weight_space
from skbayes._gp.prior import Prior
from skbayes._gp.solvers.cholesky import CholeskyPosterior
from skbayes._utils.typing import Array

PILOT_ROWS = 400  # The first search is on a sample of this size, and other starts are tried on so many rows.
MAX_WHOLE_ROWS = 2000  # Up to this many rows are learned from as one block, if there are few classes.
MAX_ROWS, BLOCK_ROWS = 8000, 1000  # Of more rows, a sample is cut into blocks.
FEW_FUNCTIONS = 4  # With more latent functions the blocks are smaller, so that the time stays the same.
# A search stops when a step promises less log evidence than this: on the pilot, and for each final block.
PILOT_GAIN, GAIN = 0.1, 0.5
MAX_VARIANCE = 150.0  # Beyond it a softmax is a hard choice, yet the approximate gradient would lead on.
START_TOLERANCE = 3e-3  # of the sweeps that compare the starts; see ``LabelledRows.converge``


def without_copies(counts: Array) -> Array:
    """Count rows with one label once, unless many repeats disagree; see ``Data.without_copies``."""
    repeated = counts.sum(axis=1) > 1
    copied = repeated & (np.count_nonzero(counts, axis=1) == 1)
    if copied.sum() <= (1 - MIN_SHARE_OF_TRUE_REPLICATES) * repeated.sum():
        return counts
    return np.where(copied[:, None], counts > 0, counts)


def _thin(X: Array, counts: Array, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return about ``size`` rows at most. Only the commonest classes lose rows, so rare ones are seen."""
    if len(X) <= size:
        return X, counts
    sizes = np.count_nonzero(counts, axis=0)
    # The cap on a class is the largest at which all classes together fit.
    smaller = np.cumsum(np.sort(sizes)) - np.sort(sizes)
    cap = max(int(np.max((size - smaller) / np.arange(len(sizes), 0, -1))), 1)
    order, counts = rng.permutation(len(X)), counts.copy()
    counts[order] *= np.cumsum(counts[order] > 0, axis=0) <= cap
    kept = counts.any(axis=1)
    return X[kept], counts[kept]


def _for_sample(likelihood: ClassLikelihood, counts: Array) -> ClassLikelihood:
    """Return the likelihood for a sample in which some classes were thinned."""
    return replace(likelihood, shares=counts.sum(axis=0) / counts.sum())


def _better_start(space: HyperparameterSpace, prior: Prior, block: LabelledRows, n_rows: int) -> Prior:
    """Return shorter lengths, or the user's values, if they beat ``prior`` on a block of neighbouring rows.

    A random sample is sparser than the data, and may take their fine structure for noise.
    """
    starts = [] if space.given is None else [space.clip(space.given)]
    if space.inverse_length_direction.any():
        extent = (len(block.X) / n_rows) ** (1 / block.X.shape[1])  # its side, as a share of the whole
        starts += [space.start(length * extent, 1.0) for length in START_LENGTHS[1:]]

    def score(start: Prior) -> float:
        rows = replace(block)
        try:
            value = condition_exactly(start, rows, START_TOLERANCE)[0] + rows.likelihood.log_prior()
        except np.linalg.LinAlgError:  # In the units of X, the user's amplitude may be far too large.
            return -np.inf
        return value + space.log_hyperprior(start.vector)[0] + CLEAR_MARGIN * (start is prior)

    return max([prior, *starts], key=score) if starts else prior


def learn(
    space: HyperparameterSpace,
    X: Array,
    counts: Array,
    likelihood: ClassLikelihood,
    progress: Progress,
    is_rough: bool = False,
) -> tuple[list[Prior], LabelledRows]:
    """Return the prior of each latent function, and all rows with sites that are near their end."""
    if np.isfinite(space.max_log_ratio):  # The default kernel has its amplitude first.
        space = replace(space, upper=np.append(min(space.upper[0], np.log(MAX_VARIANCE)), space.upper[1:]))
    if is_weight_space(space.typical.kernel, X):
        return search(space, space.typical, [LabelledRows.start(X, counts, likelihood)], PILOT_GAIN, progress)

    rng = np.random.default_rng(0)  # An exact fit gives one answer, whatever the random state.
    scale = min(FEW_FUNCTIONS / np.prod(likelihood.shape), 1) ** 0.5
    sample_X, sample = _thin(
        X, without_copies(counts), int(scale * (BLOCK_ROWS if is_rough else MAX_ROWS)), rng
    )
    pilot_X, few = _thin(sample_X, sample, PILOT_ROWS, rng)
    pilot = LabelledRows.start(pilot_X, few, _for_sample(likelihood, few))
    # The sites follow the kernel, so the evidence is flatter than it looks, and steps promise too little.
    priors, pilot = search(space, space.typical, [pilot], max(PILOT_GAIN, space.least_gain / 10), progress)
    guides, last = list(map(CholeskyPosterior.given, priors, pilot.data())), pilot

    def guided(X: Array, counts: Array, whole: Array) -> LabelledRows:
        guess = stacked(guide.marginals(X) for guide in guides)
        return LabelledRows.start(X, counts, _for_sample(pilot.likelihood, whole), guess)

    (near,) = local_partition(space.typical.kernel, sample_X, PILOT_ROWS, 1, rng)
    block = LabelledRows.start(sample_X[near], sample[near], _for_sample(likelihood, sample))
    start = _better_start(space, prior := replace(priors[0], mean=0.0), block, len(sample))
    if start is not prior or few is not sample:
        if len(sample) <= scale * MAX_WHOLE_ROWS:
            blocks, gain = [guided(sample_X, sample, sample)], GAIN
        else:  # A random block sees across the borders of the others, and gives the means.
            size = int(scale * BLOCK_ROWS)
            parts = local_partition(start.kernel, sample_X, size, len(sample), rng)
            parts.append(rng.permutation(len(sample))[:size])
            blocks = [guided(sample_X[rows], sample[rows], sample) for rows in parts]
            gain = GAIN * len(blocks) * len(guides)
        priors, last = search(space, start, blocks, max(gain, space.least_gain / 2), progress)
    return priors, last if sample is counts and len(last.X) == len(X) else guided(X, counts, counts)
