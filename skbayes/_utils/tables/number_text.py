"""Read numbers as people and spreadsheets write them: "1,200.50", "−3,5 €", "(40)", "12%" or "12 kg"."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skbayes._utils.tables.notation import MAX_STRAY, MixedUnits, Notation, Span, Unclear
from skbayes._utils.typing import Array

SYMBOLS = "$€£¥₹₩₽₺₪฿₫₴₦₱¢"
CURRENCY = (
    rf"[a-z]{{0,2}}[{SYMBOLS}]|usd|eur|gbp|chf|jpy|cny|inr|cad|aud|nzd|sek|nok|dkk|pln|czk|brl|mxn|zar|sgd|hkd"
    r"|aed|sar|krw|thb|idr|myr|huf|ron|ils|ngn|kes|egp|pkr|twd|vnd|uah|ars|clp"
    r"|(?:rs|rp|rm|kr|fr)(?:\.|(?= )|(?=\d+[.,]))"
)
LETTER = r"[^\W\d_]"
UNIT = (
    rf"(?:{LETTER}|[%‰°℃℉\"/{SYMBOLS}](?![\d-]))(?:{LETTER}|[°/·.%{SYMBOLS}]|(?<=m)[23]|(?<=/)100){{0,15}}"
    rf"(?: {LETTER}{{1,6}}\.?)?"
)
NUMBER = re.compile(
    rf"'?(?P<lead>[-+(]?) ?(?P<currency>{CURRENCY}|%)? ?(?P<sign>[-+(]?) ?"
    rf"(?P<digits>[.,]?\d+(?:[.,' ]\d+)*[.,]?)(?P<exponent>e[-+]?\d+)?"
    rf"(?P<trail>[-)]?) ?(?P<unit>{UNIT})?(?P<close>[-)]?)(?:/-)?",
    re.IGNORECASE,
)
ACCOUNTING_ZERO = re.compile(rf"(?:{CURRENCY}) ?-|- ?(?:{CURRENCY})", re.IGNORECASE)
MONEY = re.compile(rf"\d+ ?(?:{CURRENCY})", re.IGNORECASE)
# Digits whose decimal mark is a point. Thousands come in threes or, in India, in twos before the last three.
WITH_POINT = re.compile(r"(?:\d*|[1-9]\d{0,2}(?:[,' ]\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.\d*)?")
SWAP_MARKS, DROP_THOUSANDS = str.maketrans(".,", ",."), str.maketrans("", "", ",' ")
SAME_UNITS = {"usd": "$", "us$": "$", "eur": "€", "euro": "€", "gbp": "£", "percent": "%", "pct": "%"}
MULTIPLIERS = {"k": 1e3, "thousand": 1e3, "m": 1e6, "mn": 1e6, "million": 1e6, "b": 1e9, "bn": 1e9}
NO_UNITS = re.compile("st|nd|rd|th|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec")  # ranks and dates
CASED_UNITS = ("mW", "mWh", "Mb", "Gb")  # Their twins in capitals are other units.
LETTERED = re.compile(r"\d+([a-z]|[A-Z]+)")
MAX_SHARE = 2  # Numbers that stay below this are shares, where new rows have percentages.
MAX_UNITS = 4  # More endings than this are words, as in addresses.
MAX_SLIP_SHARE = 0.05  # A decimal mark that is no more common than this beside the other is a slip.


class Written(NamedTuple):
    """One cell, with its value under either decimal mark. That is NaN where the mark does not fit."""

    text: str
    with_point: float
    with_comma: float
    digits: str
    unit: str


def parse_number(text: str) -> Written | None:
    """Return the parts of a number, or None if the text is not one."""
    if not (match := NUMBER.fullmatch(text)):
        return Written(text, 0.0, 0.0, "0", "") if ACCOUNTING_ZERO.fullmatch(text) else None
    lead, currency, sign, digits, exponent, trail, unit, close = match.groups("")
    signs = lead + sign + ("" if digits[-1] in ".," and trail == "-" else trail) + close  # "5,-" is 5.
    unit, factor = _unit_key(unit), -1.0 if signs in ("-", "()") else 1.0
    if signs not in ("", "+", "-", "()") or NO_UNITS.fullmatch(unit):
        return None
    if currency:
        factor *= MULTIPLIERS.get(unit, 1)
        parts = _unit_key(currency), "" if unit in MULTIPLIERS else unit
        unit = " ".join(dict.fromkeys(filter(None, parts)))
    with_point, with_comma = (
        factor * float(form.translate(DROP_THOUSANDS) + exponent) if WITH_POINT.fullmatch(form) else np.nan
        for form in (digits, digits.translate(SWAP_MARKS))
    )
    if math.isnan(with_point) and math.isnan(with_comma):
        return None
    return Written(text, with_point, with_comma, digits, unit)


def is_money(text: str) -> bool:
    """Return whether the text is a whole number with a currency behind it."""
    return bool(MONEY.fullmatch(text))


def _unit_key(unit: str) -> str:
    if unit in CASED_UNITS:
        return unit
    unit = unit.lower().rstrip(".").replace("²", "2").replace("³", "3")
    unit = unit.removesuffix("s") if len(unit) > 2 and unit.isalpha() else unit
    return SAME_UNITS.get(unit, unit)


def read_number_text(texts: Sequence[str], notation: Notation, span: Span) -> tuple[Array, Notation]:
    """Return each text's number, or NaN if it is none, and the notation with what these texts settle."""
    cells = _without_codes(list(map(parse_number, texts)), notation.unit)
    numbers = [cell for cell in cells if cell]
    notation, unit = _with_decimal_mark(numbers, notation, span), _unit(numbers, notation.unit)
    both = np.array([(c.with_point, c.with_comma) if c else (np.nan, np.nan) for c in cells]).reshape(-1, 2)
    usual = int(notation.decimal == ",")
    values = np.where(np.isnan(both[:, usual]), both[:, 1 - usual], both[:, usual])
    has_unit = np.array([bool(cell and cell.unit) for cell in cells], bool)
    if unit and span is not None and not notation.unit:
        example = next(cell.text for cell in numbers if cell.unit)
        values[has_unit] *= _factor_to_bare(unit, values[has_unit], span, example)
        return values, notation
    if unit == "%":
        refuse_shares(values[~has_unit], span or (0, np.nanmax(abs(values), initial=0)))
    return values, notation._replace(unit=unit)


def _factor_to_bare(unit: str, values: Array, span: tuple[float, float], example: str) -> float:
    """Return the factor from a unit that fit did not see to its bare numbers, going by their size."""
    factors = [1.0, MULTIPLIERS[unit]] if unit in MULTIPLIERS else [1.0]
    if unit == "%":
        factors = [0.01, 1.0] if max(map(abs, span)) <= MAX_SHARE else [1.0, 0.01]
    fitting = [factor for factor in factors if _is_plausible(factor * values, span)]
    if unit == "%" and fitting != factors[1:]:
        return factors[0]
    if unit != "%" and len(fitting) == 1:
        return fitting[0]
    raise Unclear(
        f"held bare numbers from {span[0]:.4g} to {span[1]:.4g} in fit, and it is unclear what {example!r} "
        "is in their unit. Convert it to such numbers."
    )


def refuse_shares(bare: Array, span: tuple[float, float]) -> None:
    """Refuse bare numbers in a column of percentages, if they could as well be shares of 1."""
    sizes = abs(bare[~np.isnan(bare)])
    if (sizes % 1).any() and sizes.max() <= 1 < max(map(abs, span)):
        size = sizes[sizes % 1 > 0][0]
        raise Unclear(
            f"holds percentages, and the bare number {size:g}, which could mean {size:g}% or "
            f"{100 * size:g}%. Write it with a percent sign."
        )


def _without_codes(cells: list[Written | None], known_unit: str) -> list[Written | None]:
    """Drop the cells whose endings are no units: many different words, or letters as in seats 12A and 14C."""
    units = {cell.unit for cell in cells if cell and cell.with_point != 0}
    if known_unit or len(units) < 2:
        return cells
    are_codes = all(LETTERED.fullmatch(cell.text) for cell in cells if cell and cell.unit)
    if len(units) > MAX_UNITS or (are_codes and not units <= {"", *MULTIPLIERS}):
        return [None if cell and cell.unit else cell for cell in cells]
    return cells


def _unit(cells: list[Written], known: str) -> str:
    """Return the one unit of the cells. Some may leave it out, unless it could be a multiplier."""
    examples = {known: f"numbers in {known} from earlier rows"} if known else {}
    for cell in cells:
        if cell.with_point != 0 and cell.unit not in examples:
            examples[cell.unit] = repr(cell.text)
    if not examples.keys() & MULTIPLIERS or known:
        examples.pop("", None)
    if len(examples) > 1:
        first, second, *_ = examples.values()
        raise MixedUnits(f"mixes units: {first} and {second}. Convert it to numbers in one unit.")
    return next(iter(examples), "")


def _with_decimal_mark(cells: list[Written], notation: Notation, span: Span) -> Notation:
    """Return the notation with the decimal mark of the cells, unless they read alike under both."""
    shown = {
        ".": [cell.text for cell in cells if math.isnan(cell.with_comma)],
        ",": [cell.text for cell in cells if math.isnan(cell.with_point)],
    }
    marked = [cell for cell in cells if abs(cell.with_point - cell.with_comma) > 0]  # such as "1,234"
    if notation.decimal:
        if (others := shown[notation.decimal.translate(SWAP_MARKS)]) and not notation.has_both_marks:
            raise Unclear(
                f"was read with {notation.decimal!r} as its decimal mark, which does not fit {others[0]!r}. "
                "Write all numbers in one way, in fit too."
            )
        return notation
    usual, other = sorted(shown, key=lambda mark: -len(shown[mark]))
    if shown[usual] and (not marked or len(shown[other]) <= MAX_SLIP_SHARE * len(shown[usual])):
        return notation._replace(decimal=usual, has_both_marks=bool(shown[other]))
    if not marked:
        return notation
    marks = {cell.digits[-4] for cell in marked}  # Each has one mark, with three digits behind it.
    if not shown[usual] and len(marks) == 1 and (decimal := _likelier_mark(marks.pop(), marked, cells, span)):
        return notation._replace(decimal=decimal)
    cell = marked[0]
    raise Unclear(
        f"can be read in two ways: {cell.text!r} is {cell.with_point:g} with a decimal point, and "
        f"{cell.with_comma:g} with a decimal comma. Convert it to numbers, as by read_csv's thousands= and "
        "decimal=."
    )


def _likelier_mark(mark: str, marked: list[Written], cells: list[Written], span: Span) -> str:
    """Return the decimal mark for cells such as "1,234", where ``mark`` could be either; "" if in doubt."""
    bare = max((abs(cell.with_point) for cell in cells if cell.with_point == cell.with_comma), default=0)
    is_padded = any(cell.digits.endswith("0") for cell in marked)
    if bare:
        # Separators start where the bare numbers end. Decimals are padded with zeros in all cells or in none.
        leads_up = 100 <= bare < 1000
        if mark == ",":
            return "." if leads_up or is_padded else ""
        return "." if not leads_up else "," if is_padded else ""
    if span is None:
        return "."  # The other reading only changes the unit.
    readings = {".": [cell.with_point for cell in marked], ",": [cell.with_comma for cell in marked]}
    fitting = [decimal for decimal, values in readings.items() if _is_plausible(np.array(values), span)]
    if mark == "." and fitting != [","]:
        return "."  # as programs write numbers
    return fitting[0] if len(fitting) == 1 and (mark == "," or is_padded or marked[0].unit) else ""


def _is_plausible(values: Array, span: tuple[float, float]) -> bool:
    """Return whether the middle size among the values is near the sizes that fit saw."""
    (low, high), sizes = span, abs(values[values != 0])
    return not len(sizes) or max(low, -high, 0) / MAX_STRAY <= np.median(sizes) <= MAX_STRAY * max(-low, high)
