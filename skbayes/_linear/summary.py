"""The table of coefficients that ``summary`` shows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import stdtr

from skbayes._gaussian.student import student_half_width
from skbayes._utils.reports import Table
from skbayes._utils.typing import Array


def coefficient_table(
    terms: list[Any],
    outputs: Sequence[Any],
    mean: Array,
    dispersion: Array,
    variance: Array,
    dof: Array,
    notes: Array,
    coverage: float,
) -> Table:
    """Lay out arrays of shape (terms, outputs), one output after another."""
    half_width, n_outputs = student_half_width(dispersion, dof, coverage), mean.shape[1]
    with np.errstate(divide="ignore", invalid="ignore"):
        positive = np.where(dispersion > 0, stdtr(dof, mean / np.sqrt(dispersion)), mean > 0)
    values = {
        "mean": mean,
        "std": np.sqrt(variance),
        "lower": mean - half_width,
        "upper": mean + half_width,
        "P(>0)": positive.round(4),
    }
    if (notes != "").any():
        values["note"] = notes
    keys = {"output": [name for name in outputs for _ in terms]} if n_outputs > 1 else {}
    return Table("", {**keys, "term": terms * n_outputs, **{k: v.T.ravel() for k, v in values.items()}})
