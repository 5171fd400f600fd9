"""The labels of a category, and when two spellings of one are the same level."""

from __future__ import annotations

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from skbayes._utils.tables.dates import is_missing, is_time

INVISIBLE = "\N{ZERO WIDTH NO-BREAK SPACE}\N{ZERO WIDTH SPACE}\N{LEFT-TO-RIGHT MARK}\N{RIGHT-TO-LEFT MARK}"
TRUTH_WORDS = {"true": 1, "false": 0, "yes": 1, "no": 0}
MIN_WORD_LETTERS = 3  # In shorter labels, such as the genotypes Aa and aa, case carries meaning.
MAX_SLIP_SHARE = 0.2  # Other spellings of a word are slips of the hand if they are no more common than this.


def label_of(value: Any) -> Any:
    """Return the label of one value: None for a gap, text without its padding, and 3 for 3.0."""
    if isinstance(value, np.generic) and not is_time(type(value)):
        value = value.item()
    if isinstance(value, str):
        if not value.isascii():
            value = unicodedata.normalize("NFC", value.strip().strip(INVISIBLE))
        return value.strip() or None
    if is_missing(value) or value != value:
        return None
    return int(value) if isinstance(value, float) and value.is_integer() else value


def label_key(label: Any) -> str | None:
    """Return what a level is looked up by, so that 7, 7.0 and "7" are one level in any container."""
    return None if label is None else str(int(label) if isinstance(label, bool) else label)


def level_order(label: Any) -> tuple[Any, str]:
    """Return what levels are sorted by, unless their type declares an order: numbers first, then text."""
    return label if isinstance(label, Real) else np.inf, str(label)


def fold(text: Any) -> str:
    """Return text without the differences that a typist would not notice, its case among them."""
    return _tidied(str(text)).casefold()


def _tidied(text: str) -> str:
    """Return text in one Unicode form, with single spaces, and without a full stop after its last word."""
    text = " ".join(unicodedata.normalize("NFKC", label_of(text) or "").split())
    return text.removesuffix(".") if text[-2:-1].isalpha() else text


def find_labels(labels: Sequence[Any], levels: Sequence[Any]) -> list[int | None]:
    """Return the position of each label among the levels, or None.

    A label that is no level finds the one level, if there is just one, that it spells in another case or
    Unicode form. A column may also change its type on the way, as through a CSV file: "007" becomes 7, True
    becomes "True" and 0.1 a float32. So a label finds the one level with its value, unless both are text.
    """
    by_key = {label_key(level): code for code, level in enumerate(levels)}
    found = [by_key.get(label_key(label)) for label in labels]
    for key, is_same in (_folded, None), (spelled_value, _is_recast):
        if levels and None in found:
            _find_by(key, is_same, labels, levels, found)
    return found


def _find_by(
    key: Callable[[Any], Any],
    is_same: Callable[[Any, Any], bool] | None,
    labels: Sequence[Any],
    levels: Sequence[Any],
    found: list[int | None],
) -> None:
    """Fill in the labels that share their key with a single level."""
    by_key = defaultdict(list)
    for code, level in enumerate(levels):
        by_key[key(level)].append(code)
    by_key.pop(None, None)
    for place, label in enumerate(labels):
        codes = by_key.get(key(label), []) if found[place] is None else []
        if len(codes) == 1 and (is_same is None or is_same(label, levels[codes[0]])):
            found[place] = codes[0]


def _folded(label: Any) -> str | None:
    return fold(label) if isinstance(label, str) else None


def spelled_value(label: Any) -> float | None:
    """Return the number that a label spells, with a fraction rounded to float32; None if it spells none."""
    try:
        value = float(TRUTH_WORDS.get(str(label).lower(), label))
    except (TypeError, ValueError, OverflowError):
        return None
    return value if value.is_integer() else float(np.float32(value))


def _is_recast(label: Any, level: Any) -> bool:
    """Return whether two labels of nearly one value differ only as a change of type would make them."""
    if isinstance(label, str) or isinstance(level, str):
        return isinstance(label, str) != isinstance(level, str)
    if isinstance(label, int) and isinstance(level, int):
        return False  # They differ in digits that a float lacks.
    label, level = float(label), float(level)
    return label in (level, float(np.float32(level))) or level == float(np.float32(label))


def respellings(counts: Mapping[Any, int]) -> dict[str, str]:
    """Map each text that is another's respelling to the commonest spelling, given how often each occurs.

    Spacing and Unicode form never tell texts apart. Nor does the case of a word, if that varies in several
    words or only now and then; a single pair of common ones, such as Polish and polish, may be meant.
    """
    groups = defaultdict(list)
    for text in counts:
        if isinstance(text, str):
            groups[fold(text)].append(text)
    cases: list[tuple[list[str], Counter[str]]] = []
    for texts in (texts for texts in groups.values() if len(texts) > 1):
        forms: Counter[str] = Counter()
        for text in texts:
            forms[_tidied(text)] += counts[text]
        cases.append((texts, forms))
    words = [len(forms) > 1 and all(map(_is_plain_word, forms)) for _, forms in cases]
    merged = {}
    for (texts, forms), is_word in zip(cases, words, strict=True):
        is_one = is_word and (sum(words) > 1 or max(forms.values()) >= (1 - MAX_SLIP_SHARE) * forms.total())
        commonest: dict[str, str] = {}
        for text in sorted(texts, key=lambda text: (-counts[text], len(text), text)):
            if (usual := commonest.setdefault("" if is_one else _tidied(text), text)) != text:
                merged[text] = usual
    return merged


def _is_plain_word(text: str) -> bool:
    is_plain = all(word in (word.lower(), word.upper(), word.title()) for word in text.split())
    return is_plain and sum(map(str.isalpha, text)) >= MIN_WORD_LETTERS
