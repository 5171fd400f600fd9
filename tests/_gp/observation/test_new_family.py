"""A new likelihood takes one class and one entry in ``NAMED``, as the page on the architecture says."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import stats

from skbayes import FeatureGPRegressor
from skbayes._gaussian.likelihoods.family import Family
from skbayes._gp.observation.named import NAMED


@dataclass(frozen=True)
class Gamma(Family):
    targets = "positive targets"

    def admits(self, y):
        return y > 0

    def variance(self, mean):
        return self.dispersion * mean**2

    def distribution(self, mean, variance):
        return stats.gamma(mean**2 / variance, scale=variance / mean)


@pytest.mark.parametrize("unit", [1e-4, 1e4])
def test_a_gamma_likelihood_comes_close_to_the_true_law(monkeypatch, unit):
    monkeypatch.setitem(NAMED, "gamma", Gamma())
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 6, (800, 1))
    truth = stats.gamma(3, scale=unit * np.exp(np.sin(x[:, 0])))
    y = truth.rvs(random_state=rng)
    model = FeatureGPRegressor(likelihood="gamma").fit(x[:200], y[:200])
    assert np.mean((truth.logpdf(y) - model.log_predictive_density(x, y))[200:]) < 0.03
    assert "Gamma" in str(model.summary())
    with pytest.raises(ValueError, match="needs positive targets"):
        model.fit(x, -y)
