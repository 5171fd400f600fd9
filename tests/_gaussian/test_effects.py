"""The sparse algebra of many levels, against dense solves."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from skbayes._gaussian.effects import Levels


@pytest.mark.parametrize(("layout", "rtol"), [("a", 1e-9), ("ab", 1e-4), ("ac", 0.03), ("abc", 0.35)])
def test_effects_match_the_dense_mixed_model(layout, rtol):
    rng, n = np.random.default_rng(0), 900
    codes = {"a": np.arange(n) % 200, "b": np.arange(n) % 200 // 4, "c": rng.integers(80, size=n)}
    parts = [np.eye(codes[name].max() + 1)[codes[name]] for name in layout]
    Z, categories = np.hstack(parts), np.repeat(np.arange(len(parts)), [part.shape[1] for part in parts])
    Z[:20, categories == 0] = 0  # Rows may lack a level.
    columns, weights, penalties = rng.normal(size=(n, 3)), rng.uniform(0.5, 2, n), 2.0 + categories
    levels = Levels(sparse.csr_array(Z), categories)
    levels.observe(columns, weights)
    effects = levels.solve(penalties)

    cov, V = np.linalg.inv(Z.T * weights @ Z + np.diag(penalties)), Z / penalties @ Z.T + np.diag(1 / weights)
    assert_allclose(effects.fits, cov @ Z.T * weights @ columns, atol=1e-5)
    assert_allclose(effects.gram, columns.T @ np.linalg.solve(V, columns))
    assert_allclose((effects.links * effects.links) @ effects.variances, cov.diagonal(), rtol=1.3 * rtol)
    assert_allclose(levels.row_variances(effects).mean(), (Z @ cov * Z).sum(axis=1).mean(), rtol=rtol)
    assert_allclose(effects.log_determinant, np.linalg.slogdet(V)[1] + np.log(weights).sum(), rtol=rtol)
