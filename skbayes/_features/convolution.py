"""A convolution followed by max pooling (LeCun et al. 1998), and the gradient through both.

Images are arrays (channels, height, width, rows). With the rows last, every slice is made of long runs of
memory. A signal is an image of height 1.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from math import prod

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from skbayes._utils.typing import Array

CHANNELS = (16, 32)  # the number of filters in the first stage, and in each later one
IMAGE_WINDOW, SIGNAL_WINDOW = 3, 7  # the side of a filter
FINAL_SIDE = 2  # Stages are added until no side is longer than this.


@dataclass(frozen=True)
class Convolution:
    """One stage: filters slide over a zero-padded image, and pooling then halves each side longer than 1."""

    input_shape: tuple[int, ...]  # (channels, height, width)
    window: tuple[int, ...]  # (height, width) of a filter
    n_filters: int

    @property
    def output_shape(self) -> tuple[int, ...]:
        return self.n_filters, *((side + 1) // 2 for side in self.input_shape[1:])

    @property
    def patch_size(self) -> int:
        """The number of inputs of one filter."""
        return self.input_shape[0] * prod(self.window)

    @property
    def grid(self) -> tuple[int, ...]:
        """The positions of a filter along each side. Their number is made even, so that they pair up."""
        return tuple(side + side % 2 if side > 1 else 1 for side in self.input_shape[1:])

    def _canvas(self, n_rows: int, dtype: np.dtype) -> tuple[Array, Array]:
        """Return zeros of the padded size, and the view of them where the image lies."""
        channels, height, width = self.input_shape
        padded_sides = (side + reach - 1 for side, reach in zip(self.grid, self.window, strict=True))
        canvas = np.zeros((channels, *padded_sides, n_rows), dtype)
        top, left = (reach // 2 for reach in self.window)
        return canvas, canvas[:, top : top + height, left : left + width]

    def patches(self, images: Array) -> Array:
        """Return what a filter sees at each position as a column, so that convolving is one product."""
        canvas, interior = self._canvas(images.shape[-1], images.dtype)
        interior[:] = images
        return (
            sliding_window_view(canvas, self.grid, axis=(1, 2))
            .transpose(0, 1, 2, 4, 5, 3)
            .reshape(self.patch_size, -1)
        )

    def add_up_patches(self, patches: Array) -> Array:
        """Return the transpose of ``patches``: each pixel gets the sum over the patches that hold it."""
        height, width = self.grid
        patches = patches.reshape(self.input_shape[0], *self.window, height, width, -1)
        canvas, interior = self._canvas(patches.shape[-1], patches.dtype)
        for down, right in np.ndindex(self.window):
            canvas[:, down : down + height, right : right + width] += patches[:, down, right]
        return interior

    def pool(self, responses: Array) -> tuple[Array, Callable[[Array], Array]]:
        """Return the largest response in each cell, and a function that routes gradients back to it."""
        values = responses.reshape(self.n_filters, *self.grid, -1)
        choices = []
        for axis in (1, 2):
            if values.shape[axis] > 1:
                first, second = _alternate_slices(values, axis)
                choices.append((axis, values.shape, first >= second))
                values = np.maximum(first, second)

        def unpool(gradient: Array) -> Array:
            for axis, shape, first_won in reversed(choices):
                spread = np.empty(shape, gradient.dtype)
                first, second = _alternate_slices(spread, axis)
                np.multiply(gradient, first_won, out=first)
                np.subtract(gradient, first, out=second)
                gradient = spread
            return gradient.reshape(self.n_filters, -1)

        return values, unpool


def _alternate_slices(values: Array, axis: int) -> tuple[Array, Array]:
    """Return views of the even and of the odd positions along an axis."""
    before = (slice(None),) * axis
    return values[*before, 0::2], values[*before, 1::2]


def plan_convolutions(height: int, width: int, channels: int) -> tuple[Convolution, ...]:
    """Return the stages that shrink an image to a few cells; at least one."""
    stages: list[Convolution] = []
    shape: tuple[int, ...] = (channels, height, width)
    while not stages or max(shape[1:]) > FINAL_SIDE:
        reach = IMAGE_WINDOW if min(height, width) > 1 else SIGNAL_WINDOW
        window = tuple(reach if side > 1 else 1 for side in shape[1:])
        stages.append(Convolution(shape, window, CHANNELS[bool(stages)]))
        shape = stages[-1].output_shape
    return tuple(stages)
