import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import correlate
from scipy.special import expit, log_softmax

from skbayes._features.convolution import plan_convolutions
from skbayes._features.network import Network, Rows, Trainer, activations


def plain_stage(image, filters, biases, window):
    """Convolve and pool one image (channels, height, width) with SciPy."""
    extra = [(0, 0)] + [
        (side // 2, side // 2 + (n > 1 and n % 2)) for side, n in zip(window, image.shape[1:], strict=True)
    ]
    kernels = filters.T.reshape(-1, len(image), *window)
    z = np.concatenate([correlate(np.pad(image, extra), k, "valid", "direct") for k in kernels])
    rows, columns = (min(side, 2) for side in z.shape[1:])
    z = z.reshape(len(z), -1, rows, z.shape[2] // columns, columns).max(axis=(2, 4)) + biases[:, None, None]
    return z * expit(z)


SHAPES = [(5, 6, 2), (1, 11, 1), (2, 7, 1)]


@pytest.mark.parametrize("shape", SHAPES)
def test_convolution_and_pooling_match_scipy(shape):
    rng, stages = np.random.default_rng(0), plan_convolutions(*shape)
    network = Network([1, 1], stages)
    layers, images = (
        network.as_layers(rng.normal(size=network.n_parameters))[:-1],
        rng.normal(size=(2, *shape)),
    )
    for image, found in zip(images, activations(stages, layers, images.reshape(2, -1)), strict=True):
        image = image.transpose(2, 0, 1)
        for stage, layer in zip(stages, layers, strict=True):
            image = plain_stage(image, *layer, stage.window)
        assert_allclose(found, image.ravel(), atol=1e-9)


@pytest.mark.parametrize("is_classifier", [False, True])
@pytest.mark.parametrize("shape", [None, *SHAPES])
def test_back_propagation_matches_finite_differences(shape, is_classifier):
    rng, stages = np.random.default_rng(0), plan_convolutions(*shape) if shape else ()
    network = Network([np.prod(stages[-1].output_shape) if shape else 3, 5, 4, 3], stages, is_classifier)
    X, weights = rng.normal(size=(7, np.prod(shape or 3))), rng.uniform(size=(7, 1))
    X[0] = 0  # in a blank image, the responses in a pooling cell tie
    Y = np.eye(3)[rng.integers(3, size=7)]

    def loss(flat):
        *hidden, (last, offset) = network.as_layers(flat)
        output = activations(stages, hidden, X) @ last + offset
        return (
            weights * (-Y * log_softmax(output, axis=1) if is_classifier else (output - Y) ** 2 / 2)
        ).sum()

    flat, gradient = 0.2 * rng.normal(size=network.n_parameters), np.empty(network.n_parameters)
    network.back_propagate(network.as_layers(flat), network.as_layers(gradient), X, Y, weights)
    # One random direction within each array of weights or biases.
    for positions in (part.ravel() for layer in network.as_layers(np.arange(len(flat))) for part in layer):
        step = np.zeros_like(flat)
        step[positions] = 1e-7 * rng.normal(size=len(positions))
        assert_allclose(gradient @ step, (loss(flat + step) - loss(flat - step)) / 2, rtol=1e-4)


@pytest.mark.parametrize("n_rows", [20, 10_000])
def test_training_finds_the_weighted_mean_of_conflicting_targets(n_rows):
    Y = np.resize(np.float32([0, 1]), (n_rows, 1))
    rows = Rows(np.zeros_like(Y), Y, 0.5 + Y[:, 0])
    network = Network([1, 4, 1])
    trainer = Trainer(network, 0.01, 0.0, np.random.default_rng(0))
    while trainer.n_steps < 500:
        trainer.run_round(rows, 32, np.ones(1, dtype=np.float32))
    assert_allclose(network.errors(network.as_layers(trainer.average), rows), 0.75 * 0.25, atol=1e-3)
