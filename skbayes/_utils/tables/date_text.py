"""Read dates and durations that are written as text, as seconds.

The time of day is split off first, so that dateutil sees each day only once. It gets the days that name their
month. For those in digits it would choose between day and month cell by cell, where the column must decide.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import date, datetime
from typing import NamedTuple

import numpy as np
from dateutil import parser

from skbayes._utils.tables.dates import EPOCH
from skbayes._utils.tables.notation import DATE_ORDERS, MAX_STRAY, Notation, Span, Unclear
from skbayes._utils.typing import Array

DAY, YEAR = 86400, 365.2425 * 86400
ZONE_HOURS = {
    **{"z": 0, "utc": 0, "gmt": 0, "bst": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9},
    **{"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7},
}
CLOCK = (
    r"(?P<h>\d+)(?=:| ?[ap]\.?m)(?::(?P<m>[0-5]\d)(?::(?P<s>[0-5]\d(?:[.,]\d+)?))?)?"
    r"(?: ?(?P<half>[ap])\.?m\.?)?"
)
ZONE = (  # A zone that is not listed, or that has several meanings, leaves the time on its local clock.
    rf" ?(?P<zone>{'|'.join(ZONE_HOURS)}|(?-i:[A-Z]{{3,4}}))? ?"
    r"(?:(?P<sign>[-+])(?P<zh>\d\d?):?(?P<zm>\d\d)?)?(?: (?-i:[A-Z]{3,4}))?"
)
TIMESTAMPS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?P<day>.+?)(?:t|,? at | - |,? |(?<=\d{{4}}):){CLOCK}{ZONE}(?P<year> \d{{4}})?",
        rf"{CLOCK}{ZONE},? (?P<day>.+)(?P<year>)",
    )
]
COMPACT_TIME = re.compile(r"(?<=^\d{8}T)(\d\d)(\d\d)(\d\d)")
WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ", re.IGNORECASE)
DURATION = re.compile(rf"(?:(?P<days>-?\d+) days?,? ?)?(?:(?P<sign>[-+]?){CLOCK})?", re.IGNORECASE)

MINUTES_AND_SECONDS = re.compile(r"(\d+):[0-5]\d([.,]\d+)?")  # or, without a fraction, hours and minutes

YEAR_FIRST = re.compile(r"(\d{4})([-/.])(\d\d?)\2(\d\d?)|(\d{4})(\d\d)(\d\d)")
IN_ANY_ORDER = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)")
FULL_YEAR = r"(?P<year>(?:1[6-9]|2[01])\d\d)"
PERIODS = [  # each with the number of months in one
    (re.compile(pattern, re.IGNORECASE), months)
    for pattern, months in [
        (rf"{FULL_YEAR}[-/m](?P<n>\d\d?)", 1),
        (rf"(?P<n>\d\d|\d(?!\.))[-/.]{FULL_YEAR}", 1),
        (rf"{FULL_YEAR}[- ]?q(?P<n>[1-4])", 3),
        (rf"q(?P<n>[1-4])[-/ ]{FULL_YEAR}", 3),
    ]
]
WEEK = re.compile(r"(\d{4})[- ]?w(\d\d?)(?:-(\d))?", re.IGNORECASE)
NAMES_MONTH = re.compile(r"(?<![a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)", re.IGNORECASE)
NO_SINGLE_DAY = re.compile(r":| \d\d? ?- ?\d\d?\b")  # a time that was not understood, or "May 17-21"
# Spreadsheets write March 2024 as Mar-24.
MONTH_AND_YEAR = re.compile(r"([a-z]{3,9})(?:[-/]| ?')(\d\d)", re.IGNORECASE)
MONTH_BETWEEN = re.compile(r"(\d\d)[- /][a-z]{3}[- /]\d\d", re.IGNORECASE)
EAST_ASIAN_MARKS = str.maketrans({"年": "-", "月": "-", "日": None})
USUAL_DAYS = {1, 15, 28, 29, 30, 31}  # of monthly dates

Fields = tuple[int, int, int]  # year, month and day; the year may have two digits


class Day(NamedTuple):
    """The day of a cell under each order that it fits. One that needs no order has the key ""."""

    text: str
    readings: dict[str, Fields]


def _clock_seconds(match: re.Match[str]) -> float:
    hours = int(match["h"] or 0)
    if match["half"]:
        hours = hours % 12 + 12 * (match["half"].lower() == "p")
    return 3600 * hours + 60 * int(match["m"] or 0) + float((match["s"] or "0").replace(",", "."))


def parse_duration(text: str, unit: str = "") -> float | None:
    """Return the seconds in a time of day, a lap time, or a duration as pandas writes it; else None."""
    if (short := MINUTES_AND_SECONDS.fullmatch(text)) and (short[2] or unit == "m:ss"):
        text = f"0:00:{text.partition(':')[2]}"
        return 60 * int(short[1]) + (parse_duration(text) or 0)
    if not (match := DURATION.fullmatch(text)):
        return None
    return DAY * int(match["days"] or 0) + (-1 if match["sign"] == "-" else 1) * _clock_seconds(match)


def read_duration_text(texts: Sequence[str], notation: Notation, span: Span) -> tuple[Array, Notation]:
    """Return each text's seconds, or NaN if it is no duration, and whether "4:30" counts hours or minutes."""
    short = [match for match in map(MINUTES_AND_SECONDS.fullmatch, texts) if match]
    if short and not notation.unit:
        # A stopwatch shows fractions, and leaves out the hours until it has one.
        has_hours = any(text.count(":") == 2 for text in texts)
        is_stopwatch = any(match[2] or (has_hours and 24 < int(match[1]) < 60) for match in short)
        # As hours, the cells may lie far beyond the durations that fit saw.
        is_brief = span is not None and 3600 * max(int(match[1]) for match in short) > MAX_STRAY * span[1]
        notation = notation._replace(unit="m:ss" if is_stopwatch or is_brief else "h:mm")
    return np.array([parse_duration(text, notation.unit) for text in texts], dtype=float), notation


def _timestamp(text: str) -> re.Match[str] | None:
    if ":" not in text:
        text = COMPACT_TIME.sub(r"\1:\2:\3", text)
    match = TIMESTAMPS[0].fullmatch(text) or TIMESTAMPS[1].fullmatch(text)
    return match if match and int(match["h"]) <= 24 else None


def _offset(match: re.Match[str]) -> float | None:
    if not match["zh"] and (match["zone"] or "").lower() not in ZONE_HOURS:
        return None
    offset = 3600 * int(match["zh"] or 0) + 60 * int(match["zm"] or 0)
    return (
        3600 * ZONE_HOURS.get((match["zone"] or "").lower(), 0) + (-1 if match["sign"] == "-" else 1) * offset
    )


def written_offset(time: object) -> float | None:
    """Return the seconds by which a time, or its text, says that it is ahead of UTC, if it does."""
    if isinstance(time, str):
        return _offset(match) if (match := _timestamp(time.strip())) else None
    offset = time.utcoffset() if isinstance(time, datetime) and time == time else None
    return None if offset is None else offset.total_seconds()


def _split(text: str) -> tuple[str, float]:
    """Return the text of the day, and the seconds from its midnight in UTC."""
    if not (match := _timestamp(text)):
        return text, 0.0
    return match["day"] + (match["year"] or ""), _clock_seconds(match) - (_offset(match) or 0)


def _candidates(text: str) -> dict[str, Fields]:
    text = WEEKDAY.sub("", text).translate(EAST_ASIAN_MARKS).rstrip(". ")
    if match := YEAR_FIRST.fullmatch(text):
        year, month, day = (int(part) for part in match.groups("") if part.isdigit())
        return {"": (year, month, day)} if year > 99 else {}
    if match := IN_ANY_ORDER.fullmatch(text):
        a, b, c = int(match[1]), int(match[3]), int(match[4])
        return {"DMY": (c, b, a), "MDY": (c, a, b)} | ({"YMD": (a, b, c)} if len(match[1]) == 2 else {})
    for pattern, months in PERIODS:
        if match := pattern.fullmatch(text):
            return {"": (int(match["year"]), months * (int(match["n"]) - 1) + 1, 1)}
    if match := WEEK.fullmatch(text):
        return {"": date.fromisocalendar(*map(int, match.groups("1"))).timetuple()[:3]}
    if not NAMES_MONTH.search(text) or NO_SINGLE_DAY.search(text):
        return {}
    may_lead_with_year = MONTH_BETWEEN.fullmatch(text)
    if match := MONTH_AND_YEAR.fullmatch(text):
        text = f"1-{match[1]}-{match[2]}"
    # A text without a year shows by taking each of these.
    first, second = (parser.parse(text, default=datetime(year, 1, 1), ignoretz=True) for year in (4, 8))
    year = first.year if re.search(r"\d{4}", text) else first.year % 100
    if may_lead_with_year:
        a, b = int(text[:2]), int(text[-2:])
        return {"DMY": (b, first.month, a), "YMD": (a, first.month, b)}
    return {"": (year, first.month, first.day)} if first.year == second.year else {}


def are_days_without_years(texts: Sequence[str]) -> bool:
    """Return whether cells such as "Mar-24" run through the days of a month, as years seldom would."""
    numbers = []
    for text in texts:
        if not (match := MONTH_AND_YEAR.fullmatch(text)):
            return False
        numbers.append(int(match[2]))
    return 1 <= min(numbers) <= 3 and 28 <= max(numbers) <= 31


def parse_day(text: str) -> Day | None:
    """Return the readings of a day, or None if the calendar allows none."""
    try:
        candidates = _candidates(text)
    except (ValueError, OverflowError):
        return None
    readings = {order: fields for order, fields in candidates.items() if _ordinal(fields, 2000) is not None}
    return Day(text, readings) if readings else None


def is_date(text: str) -> bool:
    """Return whether the text is a date, and could not as well be a whole number."""
    return not text.isdigit() and parse_day(_split(text)[0]) is not None


def _ordinal(fields: Fields, first_year: int) -> int | None:
    year, month, day = fields
    try:
        return date(year if year > 99 else first_year + (year - first_year) % 100, month, day).toordinal()
    except ValueError:
        return None


def read_date_text(texts: Sequence[str], notation: Notation, span: Span) -> tuple[Array, Notation]:
    """Return each text's seconds since 1970, or NaN if it is no date, and what these texts settle."""
    parts = list(map(_split, texts))
    days = [day for text in dict.fromkeys(text for text, _ in parts) if (day := parse_day(text))]
    if any("" not in day.readings for day in days):
        may_guess = span is None or bool(notation.undecided)  # Real dates leave nothing to a guess.
        notation = _with_order(days, notation, may_guess, has_clock=any(clock for _, clock in parts))
    elif days:
        refuse_after_guess(notation)
    fields = {day.text: day.readings.get("") or day.readings[notation.order or "DMY"] for day in days}
    short_years = sorted({year for year, _, _ in fields.values() if year < 100})
    if short_years and not notation.first_year:
        notation = notation._replace(first_year=_first_year(short_years, span))
    ordinals = {text: _ordinal(each, notation.first_year) for text, each in fields.items()}
    midnights = DAY * (np.array([ordinals.get(text) for text, _ in parts], dtype=float) - EPOCH.toordinal())
    return midnights + [clock for _, clock in parts], notation


def refuse_after_guess(notation: Notation) -> None:
    """Refuse dates that are certain, if the order of day and month in the earlier ones was only guessed."""
    if notation.undecided:
        days = (day for day in map(parse_day, notation.undecided) if day)
        text = next(day.text for day in days if day.readings["DMY"] != day.readings["MDY"])
        raise _two_ways(text, "DMY", "MDY", " in the earlier rows")


def _first_year(short_years: list[int], span: Span) -> int:
    """Return the start of the hundred years that have the column's years in their middle."""
    if span is not None:
        return round(EPOCH.year + (span[0] + span[1]) / 2 / YEAR) - 50
    pauses = np.diff(short_years, append=short_years[0] + 100)
    last, pause = short_years[pauses.argmax()], int(pauses.max())
    return last + (2000 if last < 50 else 1900) + pause // 2 - 99


def _with_order(days: list[Day], notation: Notation, may_guess: bool, has_clock: bool) -> Notation:
    """Return the notation with the one order of day, month and year that suits all days."""
    earlier = [day for day in map(parse_day, notation.undecided) if day]
    in_digits = [day for day in [*earlier, *days] if "" not in day.readings]
    orders = [order for order in DATE_ORDERS if all(order in day.readings for day in in_digits)]
    if notation.order and notation.order not in orders:
        day = next(day for day in in_digits if notation.order not in day.readings)
        raise Unclear(
            f"was read with the {DATE_ORDERS[notation.order]}, but {day.text!r} has the "
            f"{DATE_ORDERS[next(iter(day.readings))]}. Convert it to dates, in fit too."
        )
    if notation.order and not notation.undecided:
        return notation
    if not orders:
        first = min(in_digits, key=lambda day: len(day.readings))
        order = next(iter(first.readings))
        other = next(day for day in in_digits if order not in day.readings)
        raise Unclear(
            f"has the {DATE_ORDERS[order]} in {first.text!r}, but not in {other.text!r}. "
            "Write all dates in one way."
        )

    fields = {order: np.array([day.readings[order] for day in in_digits]) for order in orders}
    # Days that were mistaken for years scatter over decades. The year comes last unless that does so.
    n_years = {order: len(np.unique(each[:, 0])) for order, each in fields.items()}
    if "YMD" in orders[1:] and (
        n_years["YMD"] >= n_years[orders[0]] or set(fields["YMD"][:, 0]) <= USUAL_DAYS
    ):
        orders.remove("YMD")
    if len(orders) == 1:
        return notation._replace(order=orders[0], undecided=())
    differs = (fields[orders[0]] != fields[orders[-1]]).any(axis=1)
    if not differs.any():
        return notation
    if "YMD" not in orders and len(in_digits) == len(earlier) + len(days):
        order, is_guess = _regular_order(fields["DMY"], has_clock)
        if order and is_guess and may_guess:
            texts = tuple(sorted({day.text for day in in_digits}))
            return notation._replace(order=notation.order or order, undecided=texts)
        if order and not is_guess and notation.order in ("", order):
            return notation._replace(order=order, undecided=())
    raise _two_ways(in_digits[differs.argmax()].text, orders[0], orders[-1])


def _regular_order(fields: Array, has_clock: bool) -> tuple[str, bool]:
    """Return the order that a pattern in the days suggests, or "", and whether it is only a guess.

    ``fields`` holds them read with the day first. If just one of the three numbers varies, both orders give
    the same sequence in other units, so a guess does no harm. One day of each month over years is a pattern.
    """
    years, months, days = map(np.unique, fields.T)
    if min(len(months), len(days)) > 1:
        return "", False
    if len(months) == len(days) == 1:
        return "MDY" if months[0] == 1 else "DMY", True
    fixed, monthly, daily = (days[0], "DMY", "MDY") if len(days) == 1 else (months[0], "MDY", "DMY")
    if len(years) == 1:
        return monthly if fixed == 1 and not has_clock else daily, True
    return monthly if fixed == 1 or max(len(months), len(days)) == 12 else "", False


def _two_ways(text: str, first: str, second: str, where: str = "") -> Unclear:
    day = parse_day(text)
    assert day is not None
    one, other = (date.fromordinal(_ordinal(day.readings[order], 1950) or 1) for order in (first, second))
    return Unclear(
        f"can be read in two ways: {text!r}{where} is {one} with the {DATE_ORDERS[first]}, and {other} with "
        f"the {DATE_ORDERS[second]}. Convert it to dates, as by pandas.to_datetime with format=."
    )
