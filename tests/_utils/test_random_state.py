"""Seeds for the copy of a transformer."""

import numpy as np
from sklearn.kernel_approximation import RBFSampler
from sklearn.pipeline import make_pipeline

from skbayes._utils.random_state import seeded_clone


def test_only_missing_seeds_are_filled_and_only_in_the_copy():
    pipeline = make_pipeline(RBFSampler(), RBFSampler(random_state=7))
    first, second = (seeded_clone(pipeline, np.random.default_rng(0)) for _ in range(2))
    assert first[0].random_state == second[0].random_state is not None
    assert (pipeline[0].random_state, first[1].random_state) == (None, 7)
