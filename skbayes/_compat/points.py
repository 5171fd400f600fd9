"""Points from the pickles of release 0.1.0.

That release knew a distribution by its name and arguments, so two histograms in different branches shared one
axis. Today each has its own, and the stored points lack a column.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from skbayes._optimize.space.axes import identity
from skbayes._optimize.space.distributions import is_distribution
from skbayes._optimize.space.space import Space
from skbayes._utils.typing import Array


def _former_identity(values: Any) -> Hashable:
    if not is_distribution(values):
        return identity(values)
    return values.dist.name, identity((values.args, values.kwds, getattr(values.dist, "xk", None)))


def points_from_format_1(space: Space, points: Any) -> Array:
    """Return stored points with a column for each of today's axes."""
    if len(points) == 0 or len(points[0]) == len(space.axes):
        return np.array(points)
    columns: dict[Hashable, int] = {}
    keys = zip(space.names, map(_former_identity, space.written), strict=True)
    former_columns = [columns.setdefault(key, len(columns)) for key in keys]
    widened = np.array(points)[:, former_columns]
    return np.where(space.active[widened[:, 0].astype(int)], widened, np.nan)
