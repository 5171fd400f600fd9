"""Columns that only tell rows apart. A model would learn the order of the file from them."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from skbayes._utils.typing import Array

MIN_IDENTIFIER_ROWS = 20  # In fewer rows, the levels of a true category may all differ by chance.
MIN_DISTINCT_SHARE = 0.95  # In an identifier, distinct values number at least this share of the rows.

# Integers that all differ may as well be years or amounts, so only the name of their column can tell.
# These are the names that pandas, polars, Arrow and R give the row labels of a saved table,
SAVED_INDEX = re.compile(
    r"|unnamed: 0(\.\d+|_[xy])?|level_0|__index_level_0__|row_?names?|\.\.\.1", re.IGNORECASE
)
# and these are the ones that people give, in lower case and with single spaces between the words.
NUMBER = "(no|nr|num|number|#)"
ROW_NUMBER = re.compile(rf"index|idx|#|(row|line|record|obs|observation)( ?(index|idx|n|{NUMBER}))?")
NUMBERED_THINGS = (
    "account|application|booking|case|client|contract|cust|customer|emp|employee|house|invoice|item"
    "|listing|loan|member|order|participant|passenger|patient|person|phone|policy|product|receipt|record"
    "|ref|reference|respondent|row|sample|serial|student|subject|ticket|tracking|transaction|user"
)
IDENTIFIER = re.compile(
    rf"(.* )?(id|uid|uuid|guid|key|pk|identifier)( ?{NUMBER}| \d+)?|(.* )?id .*|unnamed \d+"
    rf"|no|nr|s ?[lr]? ?no?|serial|seqn?|(.* )?({NUMBERED_THINGS}) ?(id|code|{NUMBER})"
)


def is_distinct(n_values: int, n_rows: int) -> bool:
    """Return whether nearly every row has a value of its own."""
    return n_rows > 0 and n_values >= MIN_DISTINCT_SHARE * n_rows


def _words(name: Any) -> str:
    return " ".join(re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)))).lower()


def names_rows(name: Any) -> bool:
    """Return whether the name is one of row numbers, which may be meant as times if they stand alone."""
    return bool(SAVED_INDEX.fullmatch(str(name)) or ROW_NUMBER.fullmatch(_words(name)))


def is_saved_index(name: Any, values: Array) -> bool:
    """Return whether numbers are the row labels of a saved table, which repeat where files were joined."""
    return bool(SAVED_INDEX.fullmatch(str(name))) and not (values[~np.isnan(values)] % 1).any()


def may_name_identifier(name: Any) -> bool:
    """Return whether distinct integers under this name are an identifier."""
    return names_rows(name) or bool(IDENTIFIER.fullmatch(_words(name)))


def are_distinct_integers(values: Array) -> bool:
    """Return whether the values that are present are whole, and nearly all differ."""
    present = values[~np.isnan(values)]
    return not (present % 1).any() and is_distinct(len(np.unique(present)), len(present))
