"""The fit from which the loop of sites starts: to the targets at face value, under the weighted transform."""

import warnings
from dataclasses import replace

import numpy as np
from scipy import stats

from skbayes._gaussian.likelihoods.mistakes import mistyped_log_density
from skbayes._gaussian.likelihoods.shape import Shape
from skbayes._gaussian.likelihoods.support import Support
from skbayes._gaussian.likelihoods.warped import Warped
from skbayes._gp.fitting.learn import NOISE_FREE
from skbayes._gp.model.model import Model
from skbayes._gp.observation.calibration import most_mistakes
from skbayes._gp.observation.noise import NoiseModel
from skbayes._gp.observation.residuals import MEDIAN_SQUARE, Residuals, fit_tails
from skbayes._gp.observation.support import shown_support
from skbayes._gp.observation.task import Fit, Task
from skbayes._gp.observation.warps import weighted_warp
from skbayes._gp.solvers.choose import MAX_EXACT_ROWS
from skbayes._utils.typing import Array

MIN_ROWS = 12  # Fewer rows cannot tell one likelihood from another.
PILOT_ROWS = 300  # With half as many rows again, the transform is first weighed on a sample of this size.
# What a transform must gain in log score a row to be worth a refit, and a new search. Beyond the exact solver
# a search takes long, and a pilot's sparse rows say little of the dense ones, so it must gain the third.
REFIT_GAIN, SEARCH_GAIN, LONG_SEARCH_GAIN = 0.005, 0.1, 0.5
ROUGH_GAIN = 0.05  # A rough kernel's own errors blur the gain, and it cannot judge a weak transform.
# An error misleads the search if it spans so many deviations, and alone adds this share to the squares.
WILD_SCORE, WILD_SHARE = 8.0, 0.5
ISOLATION = 6.0  # So does a target that lies so many times as far from the median as any ordinary one.
LEAST_SKILL, SMOOTH_SLACK = 0.2, 0.05  # shares of the squared error
MAX_INTERPOLATION_ERROR = 0.05  # of noise-free targets, as a share of their spread


def interpolates(fit: Fit) -> bool:
    """Return whether the targets are free of noise, so that the errors only show the function."""
    rows, belief = fit.judged()
    values = fit.sites.values[rows]
    is_exact = np.median(belief.noise) < max(np.median(belief.variance) / 10, NOISE_FREE * values.var())
    if not is_exact or fit.aside.any():
        return False
    errors = abs(values - belief.mean)
    # A pole, or a row far from the rest, has a large error even without noise. Quantiles overlook it.
    all_are_close = np.sqrt(np.mean(errors**2)) < MAX_INTERPOLATION_ERROR * values.std()
    most_are_close = np.quantile(errors, 0.9) < MAX_INTERPOLATION_ERROR * stats.iqr(values) / 2
    return bool(all_are_close or most_are_close)


def has_skill(fit: Fit) -> bool:
    """Return whether the left-out targets are predicted clearly better than by their mean."""
    return bool(fit.squared_error < (1 - LEAST_SKILL) * fit.sites.values.var())


def _search(task: Task, likelihood: Warped, aside: Array | None, model: Model) -> Fit:
    """Search the hyperparameters, but prefer a smooth kernel to one that has merely taken over the noise.

    Near rows whose targets tie look like proof that there is no noise.
    """
    fit = task.search(likelihood, aside, model)
    if (
        has_skill(fit)
        or np.median(fit.cavity.noise) > np.median(fit.cavity.variance)
        or not model.space.smoothness
    ):
        return fit
    smooth = task.climb(likelihood, fit.aside, fit.smoothed().latent)
    return smooth if smooth.squared_error < (1 + SMOOTH_SLACK) * fit.squared_error else fit


def _search_gain(task: Task) -> float:
    return SEARCH_GAIN if len(task.examples) <= MAX_EXACT_ROWS else LONG_SEARCH_GAIN


def first_fits(task: Task, likelihood: Warped) -> tuple[Fit, Fit]:
    """Return a fit to the targets as they are, or to a sample of them, and one to all under a transform."""
    examples = task.examples
    # Ranks show which columns of a wide table matter, whatever the transform turns out to be.
    scores = stats.norm.ppf(stats.rankdata(examples.y) / (len(examples) + 1))
    model = Model.build(
        task.settings, examples.data(examples.sites(scores, np.ones(len(scores)))), None, None
    )
    if len(examples) <= 1.5 * PILOT_ROWS:
        plain = _search(task, likelihood, None, model)
        return plain, with_warp(task, plain)
    exact = replace(task.settings, solver="auto", solver_size=None, n_outputs=1, rng=np.random.default_rng(0))
    few = replace(task, settings=exact, examples=examples.take(examples.sample(PILOT_ROWS)))
    with warnings.catch_warnings(action="ignore"):  # The fit to all rows warns of whatever matters.
        one_smoothness = replace(model, component=replace(model.component, smoothness=()))
        pilot = _search(few, likelihood, None, one_smoothness)
    warp, gain = weighted_warp(pilot, examples)
    if (len(examples) <= MAX_EXACT_ROWS or gain > LONG_SEARCH_GAIN) and not interpolates(pilot):
        likelihood = replace(likelihood, warp=warp)
    fit = _search(task, likelihood, None, model)
    return fit if likelihood.warp.is_identity else pilot, with_warp(task, fit)


def with_warp(task: Task, fit: Fit) -> Fit:
    """Refit under the weighted transform, until that and the kernel agree."""
    for is_again in False, True:
        # Wild targets have spoiled the kernel, which would now choose a transform that hides them.
        if interpolates(fit) or (is_again and (wild_examples(fit) & ~fit.aside).any()):
            break
        warp, gain = weighted_warp(fit)
        # A weak transform only evens out the noise, which some solvers follow in any case.
        least = (
            SEARCH_GAIN
            if fit.latent.posterior.follows_noise
            else ROUGH_GAIN
            if fit.latent.is_rough
            else REFIT_GAIN
        )
        # The identity needs no gain to come back, nor does the prior's choice for durations to leave it.
        is_due = warp.is_identity != fit.likelihood.warp.is_identity and (
            warp.is_identity or fit.examples.censored.any()
        )
        if gain < least and not is_due:
            break
        likelihood = replace(fit.likelihood, warp=warp)
        if gain < _search_gain(task):
            return task.climb(likelihood, fit.aside, fit.latent, 0 if gain < SEARCH_GAIN else 6)
        fit = _search(task, likelihood, fit.aside, fit.latent.model)
    return fit


def isolated(y: Array) -> Array:
    """Return which targets lie far from all ordinary ones."""
    distances = abs(y - np.median(y))
    return distances > ISOLATION * (np.sort(distances)[-most_mistakes(y) - 1] or np.inf)


def wild_examples(fit: Fit, share: float = WILD_SHARE) -> Array:
    """Return the examples whose errors are wild enough to have misled the search for hyperparameters."""
    (mean, variance, noise), weights = fit.cavity, fit.examples.weights
    errors = np.clip(0, *fit.likelihood.errors(fit.examples.targets, mean))
    squares, usual = (values**2 / (variance + noise) for values in (errors, fit.sites.values - mean))
    is_far = squares > WILD_SCORE**2 * np.median(usual) / MEDIAN_SQUARE
    is_far &= (
        np.ptp(np.quantile(fit.examples.y, [0.25, 0.75])) > 0
    )  # Where most targets are equal, no error is usual.
    is_far &= squares > share * weights @ (usual * ~is_far)
    is_far &= squares > np.sort(squares)[-most_mistakes(fit.examples.y) - 1]
    # A transform or a short length scale can hide an isolated target.
    return is_isolated if (is_isolated := isolated(fit.examples.y)).any() else is_far


def _score(fit: Fit) -> float:
    """Return the leave-one-out score, with mistakes that follow the same law in y whatever the fit."""
    # Bounds would turn some densities into probabilities, which cannot be compared with them.
    examples, fit = fit.examples, fit.with_likelihood(support=Support())
    dof, factor = fit_tails(Residuals.of(fit, *fit.judged()))
    belief = NoiseModel().scaled(factor).apply(examples.X, fit.cavity)
    ordinary = replace(fit.likelihood, shape=Shape.student(dof)).log_predictive(examples.targets, belief)
    return float(examples.weights @ np.logaddexp(ordinary, mistyped_log_density(examples.y)))


def without_wild_targets(task: Task, fit: Fit, is_auto: bool) -> Fit:
    """Return the fit or, if that scores better, one that starts without the wildest targets.

    Heavy tails give the evidence two peaks. A fit that sees a wild target can bend until its error looks
    ordinary, and one that does not takes a rare group or a far row for a mistake. So both are climbed.
    """
    if interpolates(fit) or not (wild := wild_examples(fit)).any():
        return fit
    if not is_auto:
        return max(fit, task.search(fit.likelihood, wild, fit.latent.model), key=_score)
    likelihood = replace(fit.likelihood, support=shown_support(fit.examples.take(np.flatnonzero(~wild))))
    return max(fit, with_warp(task, _search(task, likelihood, wild, fit.latent.model)), key=_score)
