"""The parts of a user's kernel, each with the columns that it sees."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import timedelta
from numbers import Real
from typing import Any

import numpy as np
from sklearn.gaussian_process import kernels as sk

from skbayes._gp.kernels.columns import OnColumns, narrow
from skbayes._gp.kernels.structural import CALENDAR, as_length, scales_itself
from skbayes._utils.tables.encoder import ColumnEncoder
from skbayes._utils.typing import Array
from skbayes._utils.warn import warn_user


@dataclass
class Leaf:
    """A kernel within the user's, with the columns that it sees and the values that the data suggest."""

    kernel: Any
    encoder: ColumnEncoder  # of those columns
    positions: Array  # their places in X
    prefix: str = ""  # of its parameters' paths
    is_relative: bool = False  # whether it multiplies a kernel that already has the size of y
    suggested: dict[str, float] = field(default_factory=dict)

    @property
    def is_dated(self) -> bool:
        """Whether its first column holds dates or durations."""
        return self.encoder.columns[0].kind in ("date", "duration")

    def in_users_units(self, length: float, slack: float = 0.0) -> Any:
        """Return a length along its column as a number or, on dates, as a calendar name or a duration.

        A name may stand for a length that differs from its own by the share ``slack``.
        """
        if not self.is_dated:
            return float(length)
        names = (name for name, seconds in CALENDAR.items() if abs(length - seconds) <= slack * seconds)
        return next(names, None) or timedelta(seconds=max(length, 1e-6))

    def fill(self, **values: float) -> None:
        """Set the parameters that are None, and mark them as to be learned."""
        self.suggested = {name: float(v) for name, v in values.items() if getattr(self.kernel, name) is None}
        self.kernel.set_params(**self.suggested)


def season_name(period: Any) -> str:
    """Return what the component of a season is called."""
    return f"season ({period:.4g})" if isinstance(period, float) else f"season ({period})"


def branches(leaf: Leaf) -> Iterator[Leaf]:
    """Yield the kernels directly within a kernel."""
    kernel = leaf.kernel
    if type(kernel) is OnColumns:
        positions, encoder = narrow(leaf.encoder, kernel)
        leaf = replace(leaf, positions=leaf.positions[positions], encoder=encoder)
    for name, part in kernel.get_params(deep=False).items():
        if isinstance(part, sk.Kernel):
            is_second_factor = type(kernel) is sk.Product and name == "k2" and scales_itself(kernel.k1)
            is_relative, prefix = leaf.is_relative or is_second_factor, f"{leaf.prefix}{name}__"
            yield Leaf(part, leaf.encoder, leaf.positions, prefix, is_relative)


def leaves_of(leaf: Leaf) -> Iterator[Leaf]:
    """Yield the kernels that act on columns, and not those that only combine or scale others."""
    if not isinstance(leaf.kernel, sk.KernelOperator | sk.Exponentiation | sk.ConstantKernel | OnColumns):
        yield leaf
    for branch in branches(leaf):
        yield from leaves_of(branch)


def check_column(leaf: Leaf) -> None:
    """Refuse a ``Trend`` or a ``Seasonal`` on anything but one complete column of times."""
    name, columns = type(leaf.kernel).__name__, leaf.encoder.columns
    if len(columns) > 1:
        raise ValueError(
            f"{name} takes one column of times, but it gets {len(columns)}. Choose one, as in "
            f"OnColumns({name}(), {columns[0].name!r}), and give the others a kernel of their own."
        )
    if columns[0].kind == "category":
        raise ValueError(
            f"{name} needs dates or numbers, but column {columns[0].name!r} holds text or categories. "
            "Convert it, for example with pandas.to_datetime."
        )
    if len(leaf.positions) > 1:
        raise ValueError(
            f"{name} needs the time of each row. Drop those where {columns[0].name!r} is missing."
        )


def check_unit(leaf: Leaf, name: str) -> None:
    """Refuse a duration on numbers, and a bare number as a period of dates. Warn of it as another length."""
    value, column = getattr(leaf.kernel, name), leaf.encoder.columns[0]
    if value is None:
        return
    what = f"{name}={value!r} of {type(leaf.kernel).__name__}"
    as_length(value, f"{name} of {type(leaf.kernel).__name__}")
    is_number = isinstance(value, Real) and not isinstance(value, np.timedelta64)
    if is_number and leaf.is_dated and name == "period":
        raise ValueError(
            f"{what} has no unit, but column {column.name!r} holds {column.kind}s. Give a calendar name or a "
            "Timedelta, such as Seasonal('year') for twelve months, or leave the period out."
        )
    if is_number and leaf.is_dated:
        warn_user(
            f"{what} is read as seconds, because column {column.name!r} holds {column.kind}s. To name the "
            "unit, use Seasonal with a Timedelta or a calendar name, such as Seasonal('year')."
        )
    if not is_number and not leaf.is_dated:
        raise ValueError(
            f"{what} needs dates, but column {column.name!r} holds numbers. Give a number in their unit."
        )
