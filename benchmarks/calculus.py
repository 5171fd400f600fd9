"""Bayesian quadrature against Sobol averaging, and the cost of ``partial_fit``."""

import argparse
import time

import numpy as np
from scipy.special import erf
from scipy.stats import qmc
from sklearn.base import clone
from sklearn.gaussian_process.kernels import Matern

from skbayes import FeatureGPRegressor

N_POINTS = 64


def genz_functions(n_columns, rng):
    """Yield smooth test functions of Genz (1984) with random shapes, and their means over the unit cube."""
    rates, centres = rng.uniform(1, 4, n_columns), rng.uniform(size=n_columns)
    phase = 2 * np.pi * centres[0]
    waves = np.cos(phase + rates.sum() / 2) * np.prod(np.sinc(rates / (2 * np.pi)))
    yield "oscillatory", lambda X: np.cos(phase + X @ rates), waves
    bump = np.prod(np.sqrt(np.pi) / (2 * rates) * (erf(rates * (1 - centres)) + erf(rates * centres)))
    yield "gaussian", lambda X: np.exp(-np.square(rates * (X - centres)).sum(axis=1)), bump
    peak = np.prod((np.arctan(rates * (1 - centres)) + np.arctan(rates * centres)) / rates)
    yield "product peak", lambda X: np.prod(1 / (1 + (rates * (X - centres)) ** 2), axis=1), peak
    yield "exponential", lambda X: np.exp(X @ rates / 2), np.prod(np.expm1(rates / 2) / (rates / 2))


def quadrature(seeds):
    print("columns  median error over Sobol's  coverage of the 95% interval")
    for n_columns in (1, 2, 3):
        ratios, covered = [], []
        for seed in range(seeds):
            rng = np.random.default_rng([n_columns, seed])
            for _, function, truth in genz_functions(n_columns, rng):
                X = qmc.Sobol(n_columns, seed=rng).random(N_POINTS)
                y = function(X)
                mean, std = FeatureGPRegressor().fit(X, y).integrate([(0, 1)] * n_columns, return_std=True)
                ratios.append(abs(mean - truth) / abs(y.mean() - truth))
                covered.append(abs(mean - truth) <= 1.96 * std)
        print(f"{n_columns:7}  {np.median(ratios):25.5f}  {np.mean(covered):.2f}")


def update(seeds):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(2000 + seeds, 5))
    y = np.sin(4 * X).sum(axis=1) + 0.1 * rng.normal(size=len(X))
    model = FeatureGPRegressor(Matern(nu=2.5), noise_variance=0.01, mean=0.0, optimizer=None)
    model.fit(X[:2000], y[:2000])
    seconds = []
    for end in range(2001, len(X) + 1):
        start = time.process_time()
        model.partial_fit(X[end - 1 : end], y[end - 1 : end])
        middle = time.process_time()
        refit = clone(model).fit(X[:end], y[:end])
        seconds.append((middle - start, time.process_time() - middle))
    one_row, all_rows = np.median(seconds, axis=0)
    difference = abs(np.subtract(model.predict(X + 0.01, True), refit.predict(X + 0.01, True))).max()
    print(f"one row {1e3 * one_row:.1f} ms, a refit {1e3 * all_rows:.0f} ms: 1/{all_rows / one_row:.0f}")
    print(f"the largest difference of a mean or a standard deviation is {difference:.0e}")


if __name__ == "__main__":
    suites = {"quadrature": quadrature, "update": update}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=suites)
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()
    suites[arguments.suite](arguments.seeds)
