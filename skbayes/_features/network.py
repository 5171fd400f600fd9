"""A network of SiLU units with a linear last layer, trained by back-propagation."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import prod
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, softmax

from skbayes._features.convolution import Convolution
from skbayes._utils.blocks import BLAS_SIZED, row_blocks
from skbayes._utils.typing import Array

Layers = list[tuple[Array, Array]]  # the weights (inputs, outputs) and biases of each layer
Backward = Callable[[Array, Layers], None]  # takes the gradient at an output, and fills in the layers'

# The fewest and the most gradient steps in a round, which is otherwise one pass over the rows. With these
# limits, one count of rounds without progress is a good rule to stop by for a table of any size.
MIN_STEPS, MAX_STEPS = 16, 256


class Rows(NamedTuple):
    """Standardised inputs and targets, and weights that average to one."""

    X: Array
    Y: Array
    weights: Array


def sigmoid(z: Array) -> Array:
    """Return the logistic function. NumPy's tanh is vectorised and cannot overflow, so it is used here."""
    return 0.5 + 0.5 * np.tanh(0.5 * z)


def silu(z: Array) -> tuple[Array, Array]:
    """Return the activation ``z sigmoid(z)``, and its slope."""
    gate = sigmoid(z)
    value = z * gate
    return value, gate + value * (1 - gate)


def _convolve(stages: Sequence[Convolution], layers: Layers, X: Array) -> tuple[Array, Backward]:
    """Return the rows after the stages, and the function that back-propagates through those."""
    channels, height, width = stages[0].input_shape
    images, steps = X.T.reshape(height, width, channels, -1).transpose(2, 0, 1, 3), []
    for stage, (filters, biases) in zip(stages, layers, strict=False):
        patches = stage.patches(images)
        pooled, unpool = stage.pool(filters.T @ patches)
        images, slope = silu(pooled + biases[:, None, None, None])
        steps.append((patches, unpool, slope))

    def backward(delta: Array, gradients: Layers) -> None:
        delta = delta.T.reshape(images.shape)
        for depth, (patches, unpool, slope) in reversed(list(enumerate(steps))):
            delta = delta * slope
            delta.sum(axis=(1, 2, 3), out=gradients[depth][1])
            delta = unpool(delta)
            np.matmul(patches, delta.T, out=gradients[depth][0])
            if depth:
                delta = stages[depth].add_up_patches(layers[depth][0] @ delta)

    return images.reshape(-1, len(X)).T, backward


def numbers_per_row(stages: Sequence[Convolution]) -> int:
    """Return how many numbers the stages hold for one row on its way through them."""
    return sum(prod(stage.grid) * (stage.patch_size + stage.n_filters) for stage in stages)


def activations(stages: Sequence[Convolution], hidden: Layers, X: Array) -> Array:
    """Return the output of the last of the ``hidden`` layers, of which the first belong to the stages."""
    if stages:
        blocks = row_blocks(len(X), numbers_per_row(stages), BLAS_SIZED, min_rows=16)
        X = np.vstack([_convolve(stages, hidden, X[rows])[0] for rows in blocks])
    for weights, biases in hidden[len(stages) :]:
        z = X @ weights + biases
        X = z * sigmoid(z)
    return X


@dataclass(frozen=True)
class Network:
    """The layout of a network: stages of convolution, dense layers and a linear output."""

    sizes: Sequence[int]  # the widths of the dense part, from its inputs to the outputs
    stages: Sequence[Convolution] = ()
    is_classifier: bool = False  # the outputs are then the logits of a softmax, and Y is one-hot

    @property
    def shapes(self) -> list[tuple[int, int]]:
        """The inputs and the outputs of each layer."""
        return [(stage.patch_size, stage.n_filters) for stage in self.stages] + list(pairwise(self.sizes))

    @property
    def n_parameters(self) -> int:
        return sum((n_in + 1) * n_out for n_in, n_out in self.shapes)

    def as_layers(self, flat: Array) -> Layers:
        """Return views of one vector, so that an optimiser updates every layer in one operation."""
        layers, start = [], 0
        for n_in, n_out in self.shapes:
            block = flat[start : start + (n_in + 1) * n_out].reshape(n_in + 1, n_out)
            layers.append((block[:-1], block[-1]))
            start += block.size
        return layers

    def back_propagate(self, layers: Layers, gradients: Layers, X: Array, Y: Array, weights: Array) -> None:
        """Write the gradient of the weighted log loss, or of half the squared error, into ``gradients``."""
        first_dense = len(self.stages)
        if self.stages:
            X, through_stages = _convolve(self.stages, layers, X)
        inputs, slopes = [X], []
        for matrix, biases in layers[first_dense:-1]:
            value, slope = silu(inputs[-1] @ matrix + biases)
            inputs.append(value)
            slopes.append(slope)
        output = inputs[-1] @ layers[-1][0] + layers[-1][1]
        delta = weights * ((softmax(output, axis=1) if self.is_classifier else output) - Y)
        for depth in reversed(range(first_dense, len(layers))):
            np.matmul(inputs.pop().T, delta, out=gradients[depth][0])
            delta.sum(axis=0, out=gradients[depth][1])
            if slopes:
                delta = (delta @ layers[depth][0].T) * slopes.pop()
        if self.stages:
            through_stages(delta @ layers[first_dense][0].T, gradients)

    def errors(self, layers: Layers, rows: Rows) -> Array:
        """Return each output's mean squared error or, as one entry, the mean log loss of the classes."""
        output = activations(self.stages, layers[:-1], rows.X) @ layers[-1][0] + layers[-1][1]
        if self.is_classifier:
            losses = -(rows.Y * log_softmax(output, axis=1)).sum(axis=1, keepdims=True)
        else:
            losses = (output - rows.Y) ** 2
        return rows.weights @ losses / len(output)


class Trainer:
    """AdamW: Adam with decoupled weight decay (Loshchilov and Hutter, 2019).

    ``average`` is a moving average of the weights (Polyak averaging), which smooths out the batches' noise.
    """

    def __init__(
        self, network: Network, learning_rate: float, weight_decay: float, rng: np.random.Generator
    ) -> None:
        self.network, self.rng = network, rng
        self.learning_rate, self.weight_decay = learning_rate, weight_decay
        zeros = np.zeros((3, network.n_parameters), dtype=np.float32)
        self.parameters, self.first_moment, self.second_moment = zeros
        for matrix, biases in network.as_layers(self.parameters)[:-1]:
            matrix[:] = rng.normal(size=matrix.shape) / np.sqrt(len(matrix))
            biases[:] = rng.normal(scale=0.5, size=biases.shape)
        self.average = self.parameters.copy()
        self.n_steps = 0

    def run_round(self, rows: Rows, batch_size: int, noise: Array) -> None:
        """Take one round of steps, with each output weighted by the inverse of its ``noise`` variance."""
        gradient = np.empty_like(self.parameters)
        layers, gradients = self.network.as_layers(self.parameters), self.network.as_layers(gradient)
        emphasis = noise.min() / noise
        for batch in self._batches(len(rows.X), batch_size):
            weights = rows.weights[batch, None] * (emphasis / len(batch))
            self.network.back_propagate(layers, gradients, rows.X[batch], rows.Y[batch], weights)
            self._step(gradient)

    def _batches(self, n_rows: int, batch_size: int) -> Iterator[Array]:
        n_batches = -(-n_rows // batch_size)
        if n_batches > MAX_STEPS:
            yield from self.rng.integers(n_rows, size=(MAX_STEPS, batch_size))
            return
        for _ in range(-(-MIN_STEPS // n_batches)):
            yield from np.array_split(self.rng.permutation(n_rows), n_batches)

    def _step(self, gradient: Array) -> None:
        """Take one step, with Adam's decay rates at 0.9 and 0.99. ``rate`` includes its bias correction."""
        self.n_steps += 1
        self.first_moment += 0.1 * (gradient - self.first_moment)
        self.second_moment += 0.01 * (gradient * gradient + 1e-16 - self.second_moment)
        rate = self.learning_rate * (1 - 0.99**self.n_steps) ** 0.5 / (1 - 0.9**self.n_steps)
        self.parameters *= 1 / (1 + self.learning_rate * self.weight_decay)
        self.parameters -= rate * self.first_moment / np.sqrt(self.second_moment)
        self.average += max(0.02, 4 / (self.n_steps + 3)) * (self.parameters - self.average)
