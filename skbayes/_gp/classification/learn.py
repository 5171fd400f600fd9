"""Learn one kernel for all classes, and a constant mean for each, from the evidence of the labels.

Once the sites have converged, that evidence has the same gradient as the Gaussian evidence of the sites
(Seeger 2005). Sweeps therefore alternate with Newton steps on the evidence of regression.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from skbayes._gaussian.likelihoods.softmax import as_latent
from skbayes._gp.classification.shared import CachedKernel, exact_conditioner
from skbayes._gp.classification.sites import Sites, beliefs
from skbayes._gp.data import MIN_SHARE_OF_TRUE_REPLICATES
from skbayes._gp.exact import exact_evidence
from skbayes._gp.fitting.composite import local_partition
from skbayes._gp.fitting.hyperparameters import HyperparameterSpace
from skbayes._gp.fitting.learn import CLEAR_MARGIN, START_LENGTHS
from skbayes._gp.fitting.maximize import damped_step
from skbayes._gp.kernels.elementary import is_weight_space
from skbayes._gp.prior import MEAN, NOISE, Evidence, Prior
from skbayes._gp.solvers.weight_space import WeightSpaceSolver
from skbayes._utils.typing import Array

PILOT_ROWS = 400  # The first climb is on a sample of this size, and other starts are tried on so many rows.
MAX_WHOLE_ROWS = 2000  # Up to this many rows are learned from as one block, if there are few classes.
MAX_ROWS, BLOCK_ROWS = 8000, 1000  # Of more rows, a sample is cut into blocks.
FEW_FUNCTIONS = 4  # With more latent functions the blocks are smaller, so that the time stays the same.
MAX_STEPS = 30
PATIENCE = 3  # A search ends when so many steps together have gained too little.
MAX_STEP = 1.0  # the most that the logarithm of a hyperparameter changes in one step
# A search stops when a step promises less log evidence than this: on the pilot, and for each final block.
TOLERANCE, FINAL_TOLERANCE = 0.1, 0.5
START_TOLERANCE = 2e-3  # of the sweeps that compare the starts; see ``Sites.converge``


def _without_copies(counts: Array) -> Array:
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


def _log_shares(counts: Array) -> Array:
    """Return the latent values whose softmax is the share of each class."""
    return as_latent(np.log(counts.sum(axis=0)))


def with_means(prior: Prior, means: Array) -> list[Prior]:
    """Return a prior for each latent function."""
    return [replace(prior, mean=float(mean)) for mean in means]


def _sweep_with_evidence(priors: list[Prior], block: Sites) -> tuple[float, list[Evidence]]:
    """Sweep once. Return the log evidence of the labels, and the evidence of each function's new sites."""
    if is_weight_space(priors[0].kernel, block.X):
        solver = WeightSpaceSolver(np.random.default_rng(0))  # It never draws.
        value = block.sweep(priors, solver.condition).log_evidence
        return value, list(map(solver.evidence, priors, block.data()))
    cached = CachedKernel(priors[0].kernel)
    value = block.sweep(priors, exact_conditioner(cached)).log_evidence
    return value, list(map(exact_evidence, [replace(p, kernel=cached) for p in priors], block.data()))


def _climb(
    space: HyperparameterSpace,
    prior: Prior,
    means: Array,
    blocks: list[Sites],
    tolerance: float,
    progress: Callable[[str], None],
) -> tuple[Prior, Array]:
    """Return the kernel and the means at the nearest maximum of the summed evidence of the blocks."""
    stretch, last_step = np.ones(len(prior.vector)), np.zeros(len(prior.vector))
    history = [-np.inf]
    for _ in range(MAX_STEPS):
        priors = with_means(prior, means)
        values, parts = zip(*(_sweep_with_evidence(priors, block) for block in blocks), strict=True)
        history.append(sum(values) + space.log_hyperprior(prior.vector)[0])
        progress(f"log evidence {sum(values):.6g}")
        # With many classes the sites lag behind the kernel, and the steps can circle the peak for ever.
        if max(history[-PATIENCE:]) < max(history[:-PATIENCE], default=-np.inf) + space.least_gain:
            break
        # Summed over the blocks, these have a first axis for the latent functions.
        gradients = np.sum([[part.gradient for part in row] for row in parts], axis=0)
        informations = np.sum([[part.information for part in row] for row in parts], axis=0)

        shifts = gradients[:, MEAN] / informations[:, MEAN, MEAN]
        means = means + shifts - (shifts.mean() if len(means) > 1 else 0)
        vector = prior.vector
        gradient = gradients.sum(axis=0) + space.log_hyperprior(vector)[1]
        curvature = informations.sum(axis=0) + space.hyperprior_precision
        moving = np.where(gradient > 0, vector < space.upper, vector > space.lower) & space.free
        moving[NOISE:] = False
        step = np.zeros(len(vector))
        if moving.any():
            step[moving] = damped_step(gradient[moving], curvature[np.ix_(moving, moving)], MAX_STEP)
        # The sites follow the kernel, so the evidence is flatter than it looks with them held still. A
        # hyperparameter that keeps its direction therefore takes longer steps, as in Rprop.
        trend = np.sign(step * last_step)
        stretch = np.clip(np.select([trend > 0, trend < 0], [1.5 * stretch, stretch / 2], stretch), 0.25, 4)
        stretched, last_step = np.clip(stretch * step, -MAX_STEP, MAX_STEP), step
        prior = prior.with_vector(space.project(vector + stretched))
        promised = (abs(gradient @ stretched) + gradients[:, MEAN] @ shifts) / 2
        if promised < tolerance and history[-1] - history[-2] < 10 * tolerance:  # else the sites still move
            break
    return prior, means


def _better_start(
    space: HyperparameterSpace, prior: Prior, means: Array, X: Array, counts: Array, rng: np.random.Generator
) -> Prior | None:
    """Return shorter lengths, or the user's values, if they beat ``prior`` on a block of neighbouring rows.

    A random sample is sparser than the data, and may take their fine structure for noise.
    """
    (rows,) = local_partition(space.typical.kernel, X, PILOT_ROWS, 1, rng)
    starts = [] if space.given is None else [space.clip(space.given)]
    if space.inverse_length_direction.any():
        extent = (len(rows) / len(X)) ** (1 / X.shape[1])  # the block's side, as a share of the whole
        starts += [space.start(length * extent, 1.0) for length in START_LENGTHS[1:]]
    if not starts:
        return None

    def score(priors: list[Prior]) -> float:
        condition = exact_conditioner(CachedKernel(priors[0].kernel))
        try:
            sweep = Sites(X[rows], counts[rows]).converge(priors, condition, START_TOLERANCE)
        except np.linalg.LinAlgError:  # In the units of X, the user's amplitude may be far too large.
            return -np.inf
        return sweep.log_evidence + space.log_hyperprior(priors[0].vector)[0]

    scores = [score(with_means(start, _log_shares(counts))) for start in starts]
    is_better = max(scores) > score(with_means(prior, means)) + CLEAR_MARGIN
    return starts[np.argmax(scores)] if is_better else None


def _blocks(prior: Prior, X: Array, counts: Array, size: int, rng: np.random.Generator) -> list[Sites]:
    """Cut the rows into blocks of neighbours, and add a random block that sees across their borders."""
    parts = [*local_partition(prior.kernel, X, size, len(X), rng), rng.permutation(len(X))[:size]]
    return [Sites(X[rows], counts[rows]) for rows in parts]


def learn(space: HyperparameterSpace, everything: Sites, progress: Callable[[str], None]) -> list[Prior]:
    """Return the prior of each latent function, and leave the sites of ``everything`` near their end.

    Thinning a class by a factor lowers its score by the log of that factor (Prentice and Pyke 1979). Means
    therefore pass from one sample to the next as their excess over the log shares of the classes.
    """
    all_shares, prior = _log_shares(everything.counts), space.clip(space.typical)
    if is_weight_space(prior.kernel, everything.X):
        return with_means(*_climb(space, prior, all_shares, [everything], TOLERANCE / 10, progress))

    rng = np.random.default_rng(0)  # An exact fit gives one answer, whatever the random state.
    scale = min(FEW_FUNCTIONS / len(all_shares), 1) ** 0.5
    X, counts = _thin(everything.X, _without_copies(everything.counts), int(scale * MAX_ROWS), rng)
    pilot = Sites(*_thin(X, counts, PILOT_ROWS, rng))
    shares, pilot_shares = _log_shares(counts), _log_shares(pilot.counts)
    prior, means = _climb(space, prior, pilot_shares, [pilot], TOLERANCE, progress)
    excess = means - pilot_shares
    if (start := _better_start(space, prior, shares + excess, X, counts, rng)) is not None:
        prior, excess = start, np.zeros_like(excess)
    condition = exact_conditioner(CachedKernel(prior.kernel))
    guides = pilot.sweep(with_means(prior, pilot_shares + excess), condition).posteriors

    def start_from_pilot(sites: Sites, own_shares: Array) -> None:
        guess = beliefs(guides, sites.X)
        sites.start_from(guess._replace(mean=guess.mean + own_shares - pilot_shares))

    start_from_pilot(everything, all_shares)
    if len(X) > PILOT_ROWS or start is not None:
        if len(X) <= scale * MAX_WHOLE_ROWS:
            blocks = [everything if counts is everything.counts else Sites(X, counts)]
            tolerance = FINAL_TOLERANCE
        else:
            blocks = _blocks(prior, X, counts, int(scale * BLOCK_ROWS), rng)
            tolerance = FINAL_TOLERANCE * len(blocks) * len(shares)
        for block in blocks:
            if block is not everything:
                start_from_pilot(block, shares)
        prior, means = _climb(space, prior, shares + excess, blocks, tolerance, progress)
        excess = means - shares
    return with_means(prior, all_shares + excess)
