"""A dense network with a linear last layer, trained by back-propagation."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from skbayes._typing import Array

Layers = list[tuple[Array, Array]]  # the weights (inputs, outputs) and biases of each layer

# A round is one pass over the rows, held within these numbers of steps so that patience suits any size.
MIN_STEPS, MAX_STEPS = 16, 256
# An error below this share of an output's variance no longer counts as progress.
ERROR_FLOOR = 1e-4


class Rows(NamedTuple):
    """Standardised inputs and targets, and weights that average to one."""

    X: Array
    Y: Array
    weights: Array


def sigmoid(z: Array) -> Array:
    """Return the logistic function, by way of tanh, which neither overflows nor leaves SIMD."""
    return 0.5 + 0.5 * np.tanh(0.5 * z)


def activations(hidden: Layers, X: Array) -> Array:
    """Return the output of the last of the ``hidden`` layers. Their units are SiLUs, z sigmoid(z)."""
    for weights, biases in hidden:
        z = X @ weights + biases
        X = z * sigmoid(z)
    return X


def as_layers(flat: Array, sizes: Sequence[int]) -> Layers:
    """Return views of one vector, so that an optimiser updates every layer in one operation."""
    layers, start = [], 0
    for n_in, n_out in pairwise(sizes):
        block = flat[start : start + (n_in + 1) * n_out].reshape(n_in + 1, n_out)
        layers.append((block[:-1], block[-1]))
        start += block.size
    return layers


def back_propagate(layers: Layers, gradients: Layers, X: Array, Y: Array, weights: Array) -> None:
    """Write the gradient of ``sum(weights * (output - Y)²) / 2`` into ``gradients``."""
    inputs, slopes = [X], []
    for matrix, biases in layers[:-1]:
        z = inputs[-1] @ matrix + biases
        gate = sigmoid(z)
        inputs.append(z * gate)
        slopes.append(gate + inputs[-1] * (1 - gate))
    delta = weights * (inputs[-1] @ layers[-1][0] + layers[-1][1] - Y)
    for depth in reversed(range(len(layers))):
        np.matmul(inputs[depth].T, delta, out=gradients[depth][0])
        delta.sum(axis=0, out=gradients[depth][1])
        if depth:
            delta = (delta @ layers[depth][0].T) * slopes[depth - 1]


def squared_errors(layers: Layers, rows: Rows) -> Array:
    """Return each output's mean squared error."""
    output = activations(layers[:-1], rows.X) @ layers[-1][0] + layers[-1][1]
    return rows.weights @ (output - rows.Y) ** 2 / len(output)


class Trainer:
    """Adam with decoupled weight decay. ``average`` follows the weights, without the batches' jitter."""

    def __init__(
        self, sizes: Sequence[int], learning_rate: float, weight_decay: float, rng: np.random.Generator
    ) -> None:
        self.sizes, self.learning_rate, self.weight_decay, self.rng = sizes, learning_rate, weight_decay, rng
        n_parameters = sum((n_in + 1) * n_out for n_in, n_out in pairwise(sizes))
        self.parameters, self.momentum, self.power = np.zeros((3, n_parameters), dtype=np.float32)
        for matrix, biases in as_layers(self.parameters, sizes)[:-1]:
            matrix[:] = rng.normal(size=matrix.shape) / np.sqrt(len(matrix))
            biases[:] = rng.normal(scale=0.5, size=biases.shape)
        self.average = self.parameters.copy()
        self.n_steps = 0

    def run_round(self, rows: Rows, batch_size: int, noise: Array) -> None:
        """Take one round of steps, with each output weighted by the inverse of its ``noise`` variance."""
        gradient = np.empty_like(self.parameters)
        layers, gradients = as_layers(self.parameters, self.sizes), as_layers(gradient, self.sizes)
        emphasis = noise.min() / noise
        for batch in self._batches(len(rows.X), batch_size):
            weights = rows.weights[batch, None] * (emphasis / len(batch))
            back_propagate(layers, gradients, rows.X[batch], rows.Y[batch], weights)
            self._step(gradient)

    def _batches(self, n_rows: int, batch_size: int) -> Iterator[Array]:
        n_batches = -(-n_rows // batch_size)
        if n_batches > MAX_STEPS:
            yield from self.rng.integers(n_rows, size=(MAX_STEPS, batch_size))
            return
        for _ in range(-(-MIN_STEPS // n_batches)):
            yield from np.array_split(self.rng.permutation(n_rows), n_batches)

    def _step(self, gradient: Array) -> None:
        self.n_steps += 1
        self.momentum += 0.1 * (gradient - self.momentum)
        self.power += 0.01 * (gradient * gradient + 1e-16 - self.power)
        rate = self.learning_rate * (1 - 0.99**self.n_steps) ** 0.5 / (1 - 0.9**self.n_steps)
        self.parameters *= 1 / (1 + self.learning_rate * self.weight_decay)
        self.parameters -= rate * self.momentum / np.sqrt(self.power)
        self.average += max(0.02, 4 / (self.n_steps + 3)) * (self.parameters - self.average)
