"""The parts of a classifier's summary, from each row's probabilities as predicted by the other rows."""

from __future__ import annotations

import numpy as np
from scipy.special import entr
from sklearn.metrics import precision_recall_fscore_support

from skbayes._utils.reports import Table
from skbayes._utils.typing import Array

DOUBTFUL = 0.02  # A label with a lower probability looks like an error.


def accuracy_notes(log_chances: Array, labels: Array, weights: Array) -> list[str]:
    """Say how well the labels are predicted, beside what the shares of the classes alone would reach."""
    shares = np.bincount(labels, weights) / weights.sum()
    accuracy = np.average(log_chances.argmax(axis=1) == labels, weights=weights)
    confidence = np.average(np.exp(log_chances.max(axis=1)), weights=weights)
    log_loss = -np.average(log_chances[np.arange(len(labels)), labels], weights=weights)
    return [
        f"Leave-one-out accuracy: {accuracy:.1%}, where the probabilities promise {confidence:.1%} and the "
        f"commonest class alone gives {shares.max():.1%}.",
        f"Leave-one-out log loss: {log_loss:.3g}, where the classes' shares give {entr(shares).sum():.3g}.",
    ]


def class_table(predicted: Array, classes: Array, labels: Array, weights: Array) -> Table:
    """Return how common each class is, and how well it is recognised."""
    precision, recall, _, totals = precision_recall_fscore_support(
        labels, predicted, sample_weight=weights, zero_division=np.nan
    )
    shares = totals / totals.sum()
    return Table(
        "Classes", {"class": classes.tolist(), "share": shares, "precision": precision, "recall": recall}
    )


def doubtful_labels(
    chances: Array, classes: Array, labels: Array, rows: Array, index: Array | None
) -> list[str | Table]:
    """Return the ``rows`` whose labels are least likely, and how many such rows chance would give."""
    own = chances[np.arange(len(labels)), labels]
    doubtful = np.argsort(own, kind="stable")[: np.count_nonzero(own < DOUBTFUL)]
    columns = {
        "row": rows[doubtful],
        "label": classes[labels[doubtful]].tolist(),
        "probability": own[doubtful],
        "likeliest": classes[chances[doubtful].argmax(axis=1)].tolist(),
    }
    if index is not None:
        columns["index"] = index[rows[doubtful]]
    note = (
        f"Labels with a probability under {DOUBTFUL:.0%}: {len(doubtful):,}, where chance alone would give "
        f"{chances[chances < DOUBTFUL].sum():.1f}."
    )
    return [Table("Rows that look like errors", columns), note]
