"""Features learned by a neural network."""

import warnings
from collections.abc import Sequence
from math import prod
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from scipy.special import entr
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_consistent_length, check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data
from tqdm.auto import tqdm

from skbayes._features.base import OVERFLOW_ADVICE
from skbayes._features.convolution import Convolution, plan_convolutions
from skbayes._features.network import Layers, Network, Rows, Trainer, activations, numbers_per_row
from skbayes._utils.extremes import refuses_overflow
from skbayes._utils.memory import check_memory
from skbayes._utils.random_state import as_generator
from skbayes._utils.scaling import center_and_spread
from skbayes._utils.stored import Stored
from skbayes._utils.tables.dates import refuse_times
from skbayes._utils.tables.labels import holds_labels, read_labels
from skbayes._utils.typing import Array, Seed
from skbayes._utils.validation import check_row_weights, check_total_weight, read_targets, validate_rows

MAX_WEIGHTS = 10**8  # a larger network is refused
MAX_HELD_OUT = 20_000  # the most rows that are kept out of training
MIN_GAIN = 0.005  # the relative fall of the validation error that counts as progress
ERROR_FLOOR = 1e-4  # an error below this share of an output's variance no longer counts as progress
MAX_DOUBTFUL_CLASSES = 20  # integer targets of images with up to this many values may be meant as classes
MAX_IMAGE_BATCH = 32  # larger batches of images outgrow the processor's cache, and learn worse
LOSSES = ("auto", "squared_error", "log_loss")


class NeuralFeatures(Stored, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Features learned by back-propagation: the last hidden layer of a network that predicts y.

    Pass it as ``features`` to :class:`~skbayes.FeatureGPRegressor` or :class:`~skbayes.FeatureGPClassifier`,
    which put a Bayesian last layer on top. A network fits its training rows better than new ones, so some
    rows are held out of back-propagation. They stop the training, and the estimator measures its errors on
    them, which keeps its intervals and probabilities honest.

    The units are SiLUs and the optimiser is AdamW. Inputs and targets are standardised inside, and several
    outputs share the features, each weighted by how well it can be predicted.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default=(64, 64, 64)
        The width of each dense layer. The last is the number of features.
    input_shape : tuple of int, default=None
        Read each row as a signal ``(length,)``, an image ``(height, width)`` or an image with channels
        ``(height, width, channels)``; a signal with channels is ``(1, length, channels)``. X may have
        this shape after its first axis, or be flattened in NumPy's order. Layers of convolution and max
        pooling then come before the dense ones, and halve the sides until at most two cells are left.
    loss : {"auto", "squared_error", "log_loss"}, default="auto"
        "log_loss" reads y as class labels, and "squared_error" as numbers. "auto" takes text, categories
        and the labels of a ``FeatureGPClassifier`` as classes, and everything else as numbers.
    learning_rate : float, default=0.01
        The first step size. It halves whenever progress stalls.
    weight_decay : float, default=0.05
        Each step shrinks the weights by this share of the step size.
    batch_size : int, default=128
        The most rows in one step. With ``input_shape``, a step takes no more than 32.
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
        A convolution has a column for each filter, and its rows run over (channel, height, width).
    intercepts_ : list of ndarray
        The biases of each hidden layer.
    validation_rows_ : ndarray of int
        The positions of the held-out rows in the X that ``fit`` saw.
    validation_scores_ : ndarray of shape (n_iter,)
        After each round, one minus the held-out squared error over the variance of y, averaged over outputs.
        For classes, one minus the held-out log loss over the entropy of y.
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
        input_shape: Sequence[int] | None = None,
        loss: str = "auto",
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
        self.input_shape = input_shape
        self.loss = loss
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.max_iter = max_iter
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn features that predict y.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or ``(n_samples, *input_shape)``
            The inputs, in any units. Dates and durations are read as seconds.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets, in any units, or one column of class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        self : NeuralFeatures
            The fitted transformer.
        """
        self._check_parameters()
        rng = as_generator(self.random_state)
        Y, is_classifier = self._read_targets(y)
        X = self._read_rows(X, reset=True)
        check_consistent_length(X, Y)
        counts, _ = check_row_weights(sample_weight, None, len(X))
        check_total_weight(counts)
        n_inputs = X.shape[1]
        network = self._plan_network(n_inputs, Y.shape[1], is_classifier)

        # A step holds a few arrays for each unit and row, and so does scoring the held-out rows.
        batch_size = min(int(self.batch_size), len(X), MAX_IMAGE_BATCH if network.stages else len(X))
        n_rows = max(batch_size, min(self.validation_fraction * len(X), MAX_HELD_OUT))
        check_memory(
            2 * n_rows * sum(network.sizes) + batch_size * numbers_per_row(network.stages),
            "Lower hidden_layer_sizes or batch_size.",
        )

        # Equal rows are merged into one, so that no copy of a training row is held out. The merge also sorts
        # the rows, so their order does not change the result.
        kept = np.flatnonzero(counts)
        table, table_row = np.unique(np.hstack([X, Y])[kept], axis=0, return_inverse=True)
        table_row = table_row.ravel()
        weights = np.bincount(table_row, counts[kept])
        center, scale = center_and_spread(table, weights)
        if network.stages:
            _share_across_pixels(center[:n_inputs], scale[:n_inputs], network.stages[0].input_shape[0])
        baseline = 1.0  # the error of the best constant prediction
        if is_classifier:
            baseline = entr(center[n_inputs:]).sum() or 1.0
            center[n_inputs:], scale[n_inputs:] = 0, 1
        scale[scale == 0] = np.inf  # a constant column then reads as 0, whatever value it has later
        table = _standardize(table, center, scale).astype(np.float32)

        def rows(chosen: Array) -> Rows:
            relative = weights[chosen] / weights[chosen].mean()
            return Rows(table[chosen, :n_inputs], table[chosen, n_inputs:], relative.astype(np.float32))

        n_held = min(int(np.ceil(self.validation_fraction * len(table))), len(table) - 1, MAX_HELD_OUT)
        held = rng.permutation(len(table)) < n_held
        layers, errors = self._train(network, rows(~held), rows(held if n_held else ~held), batch_size, rng)

        self._center, self._scale, self._stages = center[:n_inputs], scale[:n_inputs], tuple(network.stages)
        self.coefs_, self.intercepts_ = map(list, zip(*layers[:-1], strict=True))
        self.validation_scores_, self.n_iter_ = 1 - errors / baseline, len(errors)
        self.validation_rows_ = kept[held[table_row]]
        self._n_features_out = network.sizes[-2]
        return self

    @refuses_overflow(OVERFLOW_ADVICE)
    def transform(self, X: Any) -> Array:
        """Return the learned features.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or ``(n_samples, *input_shape)``
            The inputs.

        Returns
        -------
        ndarray of shape (n_samples, hidden_layer_sizes[-1])
            The activations of the last hidden layer.
        """
        check_is_fitted(self, "coefs_")
        X = self._read_rows(X, reset=False)
        widest = max(map(len, self.intercepts_))
        check_memory(len(X) * widest, "Lower hidden_layer_sizes, or transform fewer rows at a time.")
        hidden = list(zip(self.coefs_, self.intercepts_, strict=True))
        return activations(self._stages, hidden, (X - self._center) / self._scale)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags

    def _read_targets(self, y: Any) -> tuple[Array, bool]:
        """Return a column for each output or class, and whether they are classes."""
        if self.loss != "log_loss":
            refuse_times(y, "y")
        if self.loss == "log_loss" or (self.loss == "auto" and holds_labels(y)):
            classes, codes = read_labels(y)
            check_memory(
                2 * len(codes) * len(classes), "y has too many classes; if they are numbers, cast them."
            )
            return (codes[:, None] == np.arange(len(classes))).astype(float), True
        y = validate_data(self, y=y, multi_output=True)
        if self.loss == "auto" and self.input_shape is not None and y.dtype.kind in "iu" and y.ndim == 1:
            n_values = len(np.unique(y))
            if 2 < n_values <= min(MAX_DOUBTFUL_CLASSES, len(y) / 10):
                warnings.warn(
                    f"y holds {n_values} different integers, which NeuralFeatures reads as numbers. Pass "
                    "loss='log_loss' if they are classes, or loss='squared_error' if they are numbers.",
                    stacklevel=3,
                )
        return read_targets(y).reshape(len(y), -1), False

    def _read_rows(self, X: Any, reset: bool) -> Array:
        """Return a table of floats, with images flattened."""
        if not hasattr(X, "shape"):
            X = np.asarray(X) if self.input_shape is not None else X
        if len(shape := getattr(X, "shape", ())) > 2:
            sides = None if self.input_shape is None else np.ravel(self.input_shape).tolist()
            if sides is None or [n for n in sides if n > 1] != [n for n in shape[1:] if n > 1]:
                raise ValueError(
                    f"Each row of X has the shape {tuple(shape[1:])}, but input_shape is {self.input_shape}."
                )
            X = np.reshape(X, (-1, prod(sides)))
        return validate_rows(self, X, reset=reset, dtype=np.float64)

    def _train(
        self, network: Network, training: Rows, validation: Rows, batch_size: int, rng: np.random.Generator
    ) -> tuple[Layers, Array]:
        """Train with early stopping. Return the best layers, and the validation error after each round."""
        trainer = Trainer(network, float(self.learning_rate), float(self.weight_decay), rng)
        noise = np.ones(1, dtype=np.float32)
        best, best_loss, milestone, stalled = trainer.average, np.inf, np.inf, 0
        history: list[float] = []
        bar = tqdm(desc="NeuralFeatures", unit=" rounds", disable=not self.verbose)
        with bar, np.errstate(over="ignore", invalid="ignore"):
            while len(history) < self.max_iter and stalled < self.n_iter_no_change:
                trainer.run_round(training, batch_size, noise)
                errors = network.errors(network.as_layers(trainer.average), validation)
                if not np.isfinite(errors).all():
                    raise ValueError(f"Training diverged; lower learning_rate from {self.learning_rate}.")
                history.append(float(errors.mean()))
                noise = errors + np.float32(ERROR_FLOOR)
                loss = float(np.log(noise).mean())  # the Gaussian likelihood, with a noise level per output
                if loss < best_loss:
                    best, best_loss = trainer.average.astype(np.float64), loss
                # The milestone is the loss at the last round that counted as progress.
                milestone, stalled = (loss, 0) if loss < milestone - MIN_GAIN else (milestone, stalled + 1)
                if stalled and stalled % max(self.n_iter_no_change // 3, 1) == 0:
                    trainer.learning_rate /= 2
                score = (
                    f"log loss {history[-1]:.4f}" if network.is_classifier else f"R² {1 - history[-1]:.4f}"
                )
                bar.set_postfix_str(f"validation {score}", refresh=False)
                bar.update()
        if stalled < self.n_iter_no_change:
            warnings.warn(
                f"NeuralFeatures was still improving after max_iter={self.max_iter} rounds; raise max_iter.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return network.as_layers(best), np.array(history)

    def _check_parameters(self) -> None:
        for name in ("batch_size", "max_iter", "n_iter_no_change"):
            check_scalar(getattr(self, name), name, Integral, min_val=1)
        if self.loss not in LOSSES:
            raise ValueError(f"loss must be one of {list(LOSSES)}; got {self.loss!r}.")
        if self.input_shape is not None and not 1 <= len(_positive_integers(self.input_shape)) <= 3:
            raise ValueError(
                "input_shape must be (length,), (height, width) or (height, width, channels), in positive "
                f"integers; got {self.input_shape!r}."
            )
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

    def _plan_network(self, n_inputs: int, n_outputs: int, is_classifier: bool) -> Network:
        if not (widths := _positive_integers(self.hidden_layer_sizes)):
            raise ValueError(
                "hidden_layer_sizes must hold one positive integer per layer, such as (64, 64); "
                f"got {self.hidden_layer_sizes!r}."
            )
        stages: tuple[Convolution, ...] = ()
        if self.input_shape is not None:
            sides = _positive_integers(self.input_shape)
            if prod(sides) != n_inputs:
                raise ValueError(
                    f"input_shape={self.input_shape!r} holds {prod(sides)} values, but X has {n_inputs} "
                    "columns. Colour images are (height, width, channels)."
                )
            height, width, channels = {1: (1, *sides, 1), 2: (*sides, 1), 3: sides}[len(sides)]
            stages = plan_convolutions(height, width, channels)
            n_inputs = prod(stages[-1].output_shape)
        network = Network([n_inputs, *widths, n_outputs], stages, is_classifier)
        if network.n_parameters > MAX_WEIGHTS:
            raise ValueError(
                f"The network would have over {MAX_WEIGHTS:.0e} weights; lower hidden_layer_sizes."
            )
        return network


def _positive_integers(given: Any) -> list[int]:
    """Return a number or a sequence as a list, which is empty unless all are positive integers."""
    values = np.atleast_1d(np.asarray(given, dtype=object)).tolist()
    return list(map(int, values)) if all(isinstance(v, Integral) and int(v) > 0 for v in values) else []


def _share_across_pixels(center: Array, scale: Array, n_channels: int) -> None:
    """Give all pixels of a channel one centre and scale, in place, so that a shape reads alike anywhere."""
    center, scale = center.reshape(-1, n_channels), scale.reshape(-1, n_channels)
    # Two points at one standard deviation from its centre have the mean and the variance of a pixel.
    center[:], scale[:] = center_and_spread(np.vstack([center - scale, center + scale]))


@refuses_overflow("Rescale the values of X or y that are near 1e308.")
def _standardize(table: Array, center: Array, scale: Array) -> Array:
    return (table - center) / scale
