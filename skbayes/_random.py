"""One reading of ``random_state`` for the whole package."""

from numbers import Integral

import numpy as np
from sklearn.utils import check_random_state

from skbayes._typing import Seed


def as_generator(random_state: Seed) -> np.random.Generator:
    """Return a generator for ``random_state``; ``None`` follows ``np.random.seed``, as in scikit-learn."""
    if isinstance(random_state, np.random.Generator):
        return random_state
    if isinstance(random_state, Integral) and int(random_state) >= 0:
        return np.random.default_rng(int(random_state))
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1, size=4))
    raise ValueError(
        f"random_state must be None, an integer >= 0, a RandomState or a Generator; got {random_state!r}."
    )
