"""One reading of ``random_state`` for the whole package."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_random_state

from skbayes._utils.typing import Seed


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


def seeded_clone(estimator: Any, rng: np.random.Generator) -> Any:
    """Return an unfitted copy in which every ``random_state`` that was None has a seed from ``rng``."""
    copy = clone(estimator)
    parameters = copy.get_params().items()
    unseeded = [name for name, value in parameters if name.endswith("random_state") and value is None]
    copy.set_params(**{name: int(rng.integers(2**31)) for name in unseeded})
    return copy
