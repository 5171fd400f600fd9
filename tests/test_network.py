import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from scipy.special import expit

from skbayes._network import Rows, Trainer, as_layers, back_propagate, squared_errors


def test_back_propagation_matches_finite_differences():
    rng, sizes = np.random.default_rng(0), [3, 5, 4, 2]
    X, Y, weights = rng.normal(size=(7, 3)), rng.normal(size=(7, 2)), rng.uniform(size=(7, 2))

    def loss(flat):
        *hidden, (last, offset) = as_layers(flat, sizes)
        values = X
        for matrix, biases in hidden:
            values = (values @ matrix + biases) * expit(values @ matrix + biases)
        return (weights * (values @ last + offset - Y) ** 2).sum() / 2

    flat, gradient = rng.normal(size=54), np.empty(54)
    back_propagate(as_layers(flat, sizes), as_layers(gradient, sizes), X, Y, weights)
    assert_allclose(gradient, approx_fprime(flat, loss, 1e-7), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("n_rows", [20, 10_000])
def test_training_finds_the_weighted_mean_of_conflicting_targets(n_rows):
    Y = np.resize(np.float32([0, 1]), (n_rows, 1))
    rows = Rows(np.zeros_like(Y), Y, 0.5 + Y[:, 0])
    trainer = Trainer([1, 4, 1], 0.01, 0.0, np.random.default_rng(0))
    while trainer.n_steps < 500:
        trainer.run_round(rows, 32, np.ones(1, dtype=np.float32))
    assert_allclose(squared_errors(as_layers(trainer.average, [1, 4, 1]), rows), 0.75 * 0.25, atol=1e-3)
