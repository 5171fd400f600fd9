"""A second Matérn kernel, for tables whose broad effects and fine detail depend on different columns."""

from dataclasses import replace
from functools import partial

import numpy as np

from skbayes._gp.data import Data
from skbayes._gp.exact import block_evidence
from skbayes._gp.fitting.composite import local_blocks
from skbayes._gp.fitting.maximize import maximize
from skbayes._gp.kernels.base import sum_of
from skbayes._gp.kernels.table import EmbeddedMatern
from skbayes._gp.latent import LatentFit
from skbayes._gp.solvers.cholesky import CholeskySolver

MIN_ROWS = 400  # Fewer distinct rows cannot tell two sets of length scales apart.
BLOCK_ROWS, N_BLOCKS = 400, 2  # of the trial
START_SHARE = 0.1  # the second kernel's first variance, as a share of the first one's
EVALUATIONS = 6  # of the evidence: that of the blocks, and then that of the solver
LEAST_GAIN = 20.0  # in log evidence, both on the blocks and on all rows


def with_detail(fit: LatentFit) -> LatentFit:
    """Return the fit of the default model with a second kernel, if that raises the evidence clearly."""
    prior, data = fit.posterior.prior, fit.data.without_copies()
    (variance, matern), *_ = terms = prior.kernel.terms()
    is_table = fit.model.settings.has_learners and isinstance(matern, EmbeddedMatern)
    if not is_table or len(data) < MIN_ROWS or not isinstance(fit.solver, CholeskySolver):
        return fit
    model, rng = fit.model.with_detail(fit.data), np.random.default_rng(0)
    blocks = local_blocks(prior.kernel, data, BLOCK_ROWS, N_BLOCKS, rng)
    blocks += [data.sample(BLOCK_ROWS, rng)] * (len(blocks) > 1)
    climb = partial(maximize, partial(block_evidence, blocks), data=Data.join(blocks), tolerance=1.0)
    to_beat = climb(fit.model.space, prior, max_evaluations=2).value + LEAST_GAIN
    detail = START_SHARE * variance, model.space.typical.kernel.terms()[-1][1]
    start = replace(prior, kernel=sum_of([*terms, detail]))
    if (trial := climb(model.space, start, max_evaluations=EVALUATIONS, to_beat=to_beat)).value < to_beat:
        return fit
    found = fit.solver.relearn(model.space, trial.prior, data, EVALUATIONS)
    better = replace(fit, model=model, posterior=fit.solver.condition_within(model.space, found, fit.data))
    return better if better.log_evidence > fit.log_evidence + LEAST_GAIN else fit
