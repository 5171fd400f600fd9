"""Features learned by a neural network."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_consistent_length, check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data
from tqdm.auto import tqdm

from skbayes._network import ERROR_FLOOR, Layers, Rows, Trainer, activations, as_layers, squared_errors
from skbayes._random import as_generator
from skbayes._regressor import check_row_weights, check_total_weight, read_targets, validate_rows
from skbayes._typing import Array, Seed

MAX_WEIGHTS = 10**8
MAX_HELD_OUT = 20_000
MIN_GAIN = 0.005  # the relative fall of the validation error that counts as progress


class NeuralFeatures(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Features learned by back-propagation: the last hidden layer of a network that predicts y.

    Pass it as ``features`` to :class:`~skbayes.FeatureGPRegressor`, which puts a Bayesian last layer on top.
    A network fits its training rows better than new ones, so some rows are held out of back-propagation.
    They stop the training, and the regressor measures its noise on them, which keeps its intervals honest.

    The units are SiLUs and the optimiser is AdamW. Inputs and targets are standardised inside, and several
    outputs share the features, each weighted by how well it can be predicted.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default=(64, 64, 64)
        The width of each layer. The last is the number of features.
    learning_rate : float, default=0.01
        The first step size. It halves whenever progress stalls.
    weight_decay : float, default=0.05
        Each step shrinks the weights by this share of the step size.
    batch_size : int, default=128
        The most rows in one step.
    max_iter : int, default=2000
        The most rounds. A round is one pass over the rows, but about 16 steps at least and 256 at most.
    validation_fraction : float, default=0.15
        The share of rows held out, up to 20,000 of them. Copies of a row stay together.
    n_iter_no_change : int, default=75
        Stop after this many rounds without progress on the held-out rows, and keep the best weights.
    verbose : bool or int, default=False
        Show a progress bar.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the held-out rows, the first weights and the batches.

    Attributes
    ----------
    coefs_ : list of ndarray
        The weights of each hidden layer, of shape (n_inputs, n_units). The first acts on standardised X.
    intercepts_ : list of ndarray
        The biases of each hidden layer.
    validation_rows_ : ndarray of int
        The positions of the held-out rows in the X that ``fit`` saw.
    validation_scores_ : ndarray of shape (n_iter,)
        After each round, one minus the held-out squared error over the variance of y, averaged over outputs.
    n_iter_ : int
        The number of rounds run.
    n_features_in_ : int
        The number of columns that ``fit`` saw.
    feature_names_in_ : ndarray of str
        Their names, if X had string names.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from skbayes import FeatureGPRegressor
    >>> from skbayes.features import NeuralFeatures
    >>> X, y = make_friedman1(1000, n_features=5, noise=0.5, random_state=0)
    >>> model = FeatureGPRegressor(features=NeuralFeatures(), random_state=0).fit(X[:800], y[:800])
    >>> bool(model.score(X[800:], y[800:]) > 0.97)
    True
    """

    def __init__(
        self,
        hidden_layer_sizes: int | Sequence[int] = (64, 64, 64),
        *,
        learning_rate: float = 0.01,
        weight_decay: float = 0.05,
        batch_size: int = 128,
        max_iter: int = 2000,
        validation_fraction: float = 0.15,
        n_iter_no_change: int = 75,
        verbose: bool | int = False,
        random_state: Seed = None,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.max_iter = max_iter
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> NeuralFeatures:
        """Learn features that predict y.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The inputs, in any units. Dates and durations are read as seconds.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets, in any units.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        self : NeuralFeatures
            The fitted transformer.
        """
        self._check_parameters()
        rng = as_generator(self.random_state)
        y = validate_data(self, y=y, multi_output=True)
        X = validate_rows(self, X, reset=True, dtype=np.float64)
        check_consistent_length(X, y)
        Y = read_targets(y).reshape(len(X), -1)
        counts, _ = check_row_weights(sample_weight, None, len(X))
        check_total_weight(counts.sum(), len(X))
        sizes = self._check_sizes(X.shape[1], Y.shape[1])

        # Merging copies keeps them on one side of the split, and sorting makes the row order irrelevant.
        kept = np.flatnonzero(counts)
        table, merged = np.unique(np.hstack([X, Y])[kept], axis=0, return_inverse=True)
        merged = merged.ravel()
        weights = np.bincount(merged, counts[kept])
        center, scale = _moments(table, weights)
        table = ((table - center) / scale).astype(np.float32)

        def rows(chosen: Array) -> Rows:
            relative = weights[chosen] / weights[chosen].mean()
            return Rows(table[chosen, : sizes[0]], table[chosen, sizes[0] :], relative.astype(np.float32))

        n_held = min(int(np.ceil(self.validation_fraction * len(table))), len(table) - 1, MAX_HELD_OUT)
        held = rng.permutation(len(table)) < n_held
        hidden = self._train(sizes, rows(~held), rows(held if n_held else ~held), rng)[:-1]

        self._center, self._scale = center[: sizes[0]], scale[: sizes[0]]
        self.coefs_, self.intercepts_ = map(list, zip(*hidden, strict=True))
        self.validation_rows_ = kept[held[merged]]
        self._n_features_out = sizes[-2]
        return self

    def transform(self, X: Any) -> Array:
        """Return the learned features.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The inputs.

        Returns
        -------
        ndarray of shape (n_samples, hidden_layer_sizes[-1])
            The activations of the last hidden layer.
        """
        check_is_fitted(self, "coefs_")
        X = validate_rows(self, X, reset=False, dtype=np.float64)
        hidden = list(zip(self.coefs_, self.intercepts_, strict=True))
        return activations(hidden, (X - self._center) / self._scale)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags

    def _train(self, sizes: list[int], training: Rows, validation: Rows, rng: np.random.Generator) -> Layers:
        trainer = Trainer(sizes, float(self.learning_rate), float(self.weight_decay), rng)
        noise = np.ones(sizes[-1], dtype=np.float32)
        best, best_loss, mark, stalled = trainer.average, np.inf, np.inf, 0
        scores: list[float] = []
        bar = tqdm(desc="NeuralFeatures", unit=" rounds", disable=not self.verbose)
        with bar, np.errstate(over="ignore", invalid="ignore"):
            while len(scores) < self.max_iter and stalled < self.n_iter_no_change:
                trainer.run_round(training, self.batch_size, noise)
                errors = squared_errors(as_layers(trainer.average, sizes), validation)
                if not np.isfinite(errors).all():
                    raise ValueError(f"Training diverged; lower learning_rate from {self.learning_rate}.")
                scores.append(1 - float(errors.mean()))
                noise = errors + np.float32(ERROR_FLOOR)
                loss = float(np.log(noise).mean())  # the Gaussian likelihood, with a noise level per output
                if loss < best_loss:
                    best, best_loss = trainer.average.astype(np.float64), loss
                mark, stalled = (loss, 0) if loss < mark - MIN_GAIN else (mark, stalled + 1)
                if stalled and stalled % max(self.n_iter_no_change // 3, 1) == 0:
                    trainer.learning_rate /= 2
                bar.set_postfix_str(f"validation R² {scores[-1]:.4f}", refresh=False)
                bar.update()
        if stalled < self.n_iter_no_change:
            warnings.warn(
                f"NeuralFeatures was still improving after max_iter={self.max_iter} rounds; raise max_iter.",
                ConvergenceWarning,
                stacklevel=3,
            )
        self.validation_scores_, self.n_iter_ = np.array(scores), len(scores)
        return as_layers(best, sizes)

    def _check_parameters(self) -> None:
        for name in ("batch_size", "max_iter", "n_iter_no_change"):
            check_scalar(getattr(self, name), name, Integral, min_val=1)
        ranges = {
            "learning_rate": (np.inf, "neither"),
            "weight_decay": (np.inf, "left"),
            "validation_fraction": (1, "neither"),
        }
        for name, (top, ends) in ranges.items():
            value = check_scalar(
                getattr(self, name), name, Real, min_val=0, max_val=top, include_boundaries=ends
            )
            if np.isnan(value):
                raise ValueError(f"{name} is NaN; give a number.")

    def _check_sizes(self, n_inputs: int, n_outputs: int) -> list[int]:
        widths = np.atleast_1d(np.asarray(self.hidden_layer_sizes, dtype=object)).tolist()
        if not widths or not all(isinstance(width, Integral) and int(width) > 0 for width in widths):
            raise ValueError(
                "hidden_layer_sizes must hold one positive integer per layer, such as (64, 64); "
                f"got {self.hidden_layer_sizes!r}."
            )
        sizes = [n_inputs, *map(int, widths), n_outputs]
        if np.dot(np.array(sizes[:-1], dtype=float), sizes[1:]) > MAX_WEIGHTS:
            raise ValueError(
                f"The network would have over {MAX_WEIGHTS:.0e} weights; lower hidden_layer_sizes."
            )
        return sizes


def _moments(table: Array, weights: Array) -> tuple[Array, Array]:
    """Return each column's mean and standard deviation; an infinite one mutes a constant column."""
    center = np.average(table, axis=0, weights=weights)
    spread = np.sqrt(np.average((table - center) ** 2, axis=0, weights=weights))
    return center, np.where(np.ptp(table, axis=0) > 0, spread, np.inf)
