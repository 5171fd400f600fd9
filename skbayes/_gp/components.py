"""Split a fitted function into the terms of its kernel's sum (Duvenaud 2014, section 2.4.5)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.gaussian_process import kernels as sk

from skbayes._gp.forecasting.components import Parts, in_target_units
from skbayes._gp.forecasting.output import SeriesOutput
from skbayes._gp.forecasting.reading import without_steps
from skbayes._gp.gaps import over_gaps
from skbayes._gp.kernels.base import Kernel, Sum
from skbayes._gp.kernels.columns import OnColumns, Selected, select
from skbayes._gp.kernels.structural import Seasonal, Trend
from skbayes._gp.observation.output import Output
from skbayes._gp.prior import Prior
from skbayes._gp.series.leaves import Leaf, branches, leaves_of, season_name
from skbayes._gp.solvers.base import Posterior
from skbayes._gp.solvers.functional import Component
from skbayes._utils.blocks import MIN_PRODUCT_LENGTH
from skbayes._utils.tables.encoder import ColumnEncoder
from skbayes._utils.typing import Array

COMPONENT_ELEMENTS = 2**23  # the most covariances between new rows and training rows that are held at once


class Term(NamedTuple):
    """One term of the kernel's sum."""

    source: Any  # in scikit-learn's classes, without an ``OnColumns`` around it
    fast: Kernel
    columns: list[int]  # the user's columns that it sees


def _split(leaf: Leaf, fast: Kernel, places: dict[Any, int]) -> Iterator[Term]:
    """Yield the terms of a sum. A kernel and its fast form branch alike, so both are walked together."""
    if type(leaf.kernel) is OnColumns:
        for part in _split(next(branches(leaf)), fast.kernel if isinstance(fast, Selected) else fast, places):
            yield part._replace(fast=select(part.fast, fast.columns)) if isinstance(fast, Selected) else part
    elif type(leaf.kernel) is sk.Sum and isinstance(fast, Sum):
        for branch, half in zip(branches(leaf), (fast.left, fast.right), strict=True):
            yield from _split(branch, half, places)
    else:
        seen = (places[column.name] for part in leaves_of(leaf) for column in part.encoder.columns)
        yield Term(leaf.kernel, fast, list(dict.fromkeys(seen)))


def _factors(kernel: Any) -> list[Any]:
    """Return the factors of a product, other than constants."""
    if type(kernel) is sk.Product:
        return _factors(kernel.k1) + _factors(kernel.k2)
    if type(kernel) is OnColumns:
        return _factors(kernel.kernel)
    return [] if type(kernel) is sk.ConstantKernel else [kernel]


def _name(term: Term, encoder: ColumnEncoder, has_many_seasons: bool) -> str:
    factors = _factors(term.source)
    if len(factors) == 1 and isinstance(factors[0], Trend):
        return "trend"
    if len(factors) == 1 and isinstance(factors[0], Seasonal):
        return (
            season_name(period)
            if has_many_seasons and (period := factors[0].period) is not None
            else "season"
        )
    if 0 < len(term.columns) < len(encoder.columns):
        return ", ".join(str(encoder.columns[column].name) for column in term.columns)
    return " * ".join(type(factor).__name__ for factor in factors) or "constant"


def _by_name(terms: list[Term], encoder: ColumnEncoder, has_many_seasons: bool) -> dict[str, Term]:
    named: dict[str, Term] = {}
    for term in terms:
        name = plain = _name(term, encoder, has_many_seasons)
        repeats = 1
        while name in named:
            name = f"{plain} {(repeats := repeats + 1)}"
        named[name] = term
    return named


@dataclass(eq=False)
class _TermPosterior(Posterior):
    """The marginals of the part of a posterior that goes with ``prior.kernel``, plus ``prior.mean``."""

    prior: Prior
    log_evidence: float
    whole: Posterior
    n_training_rows: int

    def _moments(self, X: Array, with_variance: bool) -> tuple[Array, Array]:
        size = max(COMPONENT_ELEMENTS // self.n_training_rows, MIN_PRODUCT_LENGTH)
        parts = (Component(self.prior.kernel, X[first : first + size]) for first in range(0, len(X), size))
        mean, variance = np.hstack([self.whole.apply(part, with_variance) for part in parts])
        return self.prior.mean + mean, variance

    def mean(self, X: Array) -> Array:
        return self._moments(X, with_variance=False)[0]

    def marginals(self, X: Array) -> tuple[Array, Array]:
        return self._moments(X, with_variance=True)

    def covariance(self, X: Array) -> Array:
        raise NotImplementedError("Components are predicted row by row.")


class ComponentsMixin:
    """The method of ``FeatureGPRegressor`` that predicts each term of the kernel."""

    _outputs: list[Output]
    _encoder: ColumnEncoder | None  # None with ``features``
    _like_y: Callable[..., Array]
    _fitted_rows: Callable[[Any], Any]
    kernel: Any
    kernel_: Any

    def predict_components(self, X: Any, return_std: bool = False) -> Any:
        """Predict each term of the kernel's sum, such as the trend and the season.

        They are in the units of y and add up to ``predict``. Only if ``likelihood_`` names a transform or
        counts, other than under "auto" with a ``Trend`` or a ``Seasonal``, do they add up to the transformed
        value. The constant ``mean_`` is part of the trend or, if there is none, of the first term.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to predict.
        return_std : bool, default=False
            Also return the standard deviation of each component.

        Returns
        -------
        means : dict of ndarray of shape (n_samples,) or (n_samples, n_outputs)
            One entry for each term, in their order. A ``Trend`` is called "trend", and a ``Seasonal`` is
            "season" or, if there are several, "season (week)" and so on. Any other term is called after
            the columns that ``OnColumns`` gave it, or else after its class. A repeated name gets a number.
            An output has 0 for a season that only others have.
        stds : dict of the same form
            Only with ``return_std``.

        Examples
        --------
        >>> import numpy as np
        >>> from skbayes import FeatureGPRegressor
        >>> from skbayes.kernels import Seasonal, Trend
        >>> t = np.arange(48.0)
        >>> y = 100 + t + 10 * np.cos(2 * np.pi * t / 12) + np.random.default_rng(0).normal(0, 0.1, 48)
        >>> model = FeatureGPRegressor(Trend() + Seasonal()).fit(t[:, None], y)
        >>> {name: round(part[0]) for name, part in model.predict_components([[60.0]]).items()}
        {'trend': 160, 'season': 10}
        """
        X = self._fitted_rows(X)
        terms = self._terms()
        names = list(dict.fromkeys(name for named in terms for name in named))
        moments = np.zeros((2, len(names), len(X), len(self._outputs)))
        for index, output in enumerate(self._outputs):
            for name, part in _components(
                output, list(terms[index]), partial(self._split, index), X, return_std
            ).items():
                moments[:, names.index(name), :, index] = part
        means = dict(zip(names, map(self._like_y, moments[0]), strict=True))
        stds = dict(zip(names, map(self._like_y, moments[1]), strict=True))
        return (means, stds) if return_std else means

    @property
    def _columns(self) -> ColumnEncoder:
        return self._encoder or ColumnEncoder.for_numbers(self._outputs[0].rows.merged[0].X.shape[1])

    def _split(self, index: int, output: Output) -> list[Term]:
        """Return the terms of a model whose kernel has the form of that of an output."""
        encoder, source = (
            self._columns,
            self.kernel_[index] if isinstance(self.kernel_, list) else self.kernel_,
        )
        root, places = (
            Leaf(source, encoder, np.arange(len(encoder.slots))),
            {c.name: j for j, c in enumerate(encoder.columns)},
        )
        terms = list(_split(root, without_steps(output.posterior.prior.kernel)[0], places))
        return (
            terms[:1] if self.kernel is None else terms
        )  # The default is one whole, with seasons and learners.

    def _terms(self) -> list[dict[str, Term]]:
        """Return the terms of each output's kernel in their order, each under a name of its own."""
        sums, encoder = [self._split(*pair) for pair in enumerate(self._outputs)], self._columns
        n_seasons = max([_name(term, encoder, False) for term in terms].count("season") for terms in sums)
        return [_by_name(terms, encoder, n_seasons > 1) for terms in sums]


def _components(
    output: Output, names: list[str], split: Callable[[Output], list[Term]], X: Array, with_std: bool
) -> Parts:
    """Return the mean and the standard deviation of each term."""

    def moments(model: Output) -> Parts:
        posteriors = _term_posteriors(
            model, {name: term.fast for name, term in zip(names, split(model), strict=False)}
        )
        pairs = (
            each.marginals(X) if with_std else (each.mean(X), np.zeros(len(X)))
            for each in posteriors.values()
        )
        return {
            name: np.array([mean, np.sqrt(variance)])
            for name, (mean, variance) in zip(names, pairs, strict=True)
        }

    if not isinstance(output, SeriesOutput):
        return moments(output)
    return in_target_units(
        output.outlook(X), moments(output), moments(output.occurrence) if output.occurrence else None
    )


def _term_posteriors(output: Output, kernels: dict[str, Kernel]) -> dict[str, Posterior]:
    """Return the posterior of each term. The trend, or else the first, also has the mean and the steps."""
    if len(kernels) == 1:
        return dict.fromkeys(kernels, output.function)
    X, whole, prior = output.rows.merged[0].X, output.posterior, output.posterior.prior
    base, steps = "trend" if "trend" in kernels else next(iter(kernels)), without_steps(prior.kernel)[1]
    priors = {name: Prior(kernel, prior.noise, 0.0) for name, kernel in kernels.items()}
    priors[base] = Prior(Sum(kernels[base], steps) if steps else kernels[base], prior.noise, prior.mean)
    return {
        name: over_gaps(_TermPosterior(part, whole.log_evidence, whole, len(X)), X)
        for name, part in priors.items()
    }
