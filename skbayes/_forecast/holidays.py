"""The holidays of a country or of a user's list. Days are counted from 1970."""

from __future__ import annotations

import re
import reprlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from typing import Any

import numpy as np

from skbayes._utils.tables.calendar import DAY, month_numbers
from skbayes._utils.tables.encoder import read_table
from skbayes._utils.tables.frames import Records, objects
from skbayes._utils.tables.levels import fold, label_of
from skbayes._utils.typing import Array

WEEKEND = (5, 6)
EPOCH_DAY = date(1970, 1, 1).toordinal()
REMARK = re.compile(
    r" *\((observed|estimated|observed, estimated)\)"
)  # A day in lieu has its holiday's name.


def _country(code: str, years: Iterable[int] = ()) -> Any:
    try:
        import holidays
    except ImportError as error:
        raise ImportError(
            f"holidays={code!r} needs the holidays package: pip install holidays. Or give a mapping "
            "from dates to names."
        ) from error
    country, _, region = code.strip().upper().replace("_", "-").partition("-")
    try:
        # The names must not follow the language of the machine.
        return holidays.country_holidays(country, region or None, years, language="en_US")
    except NotImplementedError:
        raise ValueError(
            f"holidays={code!r} is no code that the holidays package knows. Give a country, such as 'US', or "
            "a country and a region, such as 'DE-BY'."
        ) from None


def _names(text: Any) -> list[str]:
    return [REMARK.sub("", name) for name in str(text).split("; ")]


@lru_cache(maxsize=256)
def _of_year(code: str, year: int) -> list[tuple[int, str]]:
    return [
        (day.toordinal() - EPOCH_DAY, n) for day, name in _country(code, [year]).items() for n in _names(name)
    ]


@dataclass(frozen=True)
class Holidays:
    """A country's holidays in any year, and some that were listed."""

    code: str | None
    listed: tuple[tuple[int, str], ...]
    weekend: tuple[int, ...] = WEEKEND

    @staticmethod
    def of(holidays: Any, times: Array) -> Holidays:
        """Read the estimator's parameter, for a series with these times."""
        if isinstance(holidays, str):
            return Holidays(holidays, (), tuple(sorted(_country(holidays).weekend)))
        weekend = tuple(sorted(getattr(holidays, "weekend", WEEKEND)))
        if (
            type(holidays).__module__.partition(".")[0] == "holidays"
        ):  # It fills in a year once that is asked for.
            holidays, years = holidays.copy(), _years(times)
            for year in range(years.start, years.stop + 30):
                holidays.get(date(year, 1, 1))
        if not (isinstance(holidays, Mapping) or (hasattr(holidays, "items") and np.ndim(holidays) == 1)):
            raise TypeError(
                "holidays must be None, a country's code such as 'US', or a mapping from dates to names like "
                f"{{'2024-12-25': 'Christmas'}}; got {reprlib.repr(holidays)}."
            )
        if not (pairs := list(holidays.items())):
            return Holidays(None, (), weekend)
        table = Records({"holidays": objects([day for day, _ in pairs])}, len(pairs))
        encoder, seconds = read_table(None, table, one_hot=False, local=True)
        if encoder.columns[0].kind != "date" or np.isnan(seconds).any():
            raise ValueError(
                f"The keys of holidays must be dates, and its values names; got {reprlib.repr(pairs)}."
            )
        days = (seconds[:, 0] // DAY).astype(int).tolist()
        named = sorted(
            (day, n) for day, (_, name) in zip(days, pairs, strict=True) for n in _names(label_of(name))
        )
        spellings = {fold(name): name for _, name in reversed(named)}
        return Holidays(None, tuple((day, spellings[fold(name)]) for day, name in named), weekend)

    def around(self, times: Array) -> dict[str, Array]:
        """Return the sorted days of each holiday, from a year before these times to a year after."""
        years, days = _years(times), defaultdict(list)
        for day, name in (
            self.listed if self.code is None else (p for year in years for p in _of_year(self.code, year))
        ):
            days[name].append(day)
        return {name: np.unique(days[name]) for name in sorted(days)}


def _years(times: Array) -> range:
    first, last = np.clip(1970 + month_numbers(np.array([times.min(), times.max()])) // 12, 2, 9900).tolist()
    return range(first - 1, last + 2)
