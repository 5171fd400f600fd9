"""The parts of a classifier's summary, from each row's probabilities as predicted by the other rows."""

import numpy as np
from scipy.special import entr
from sklearn.metrics import precision_recall_fscore_support

from skbayes._utils.reports import Table
from skbayes._utils.typing import Array

SURPRISING = 0.05  # A label surprises if its probability is less than this part of its class's share.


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
    chances: Array, classes: Array, labels: Array, weights: Array, rows: Array, index: Array | None
) -> list[str | Table]:
    """Return the least likely ``rows`` of each class, as many of them as chance leaves unexplained."""
    own = chances[np.arange(len(labels)), labels]
    limits = SURPRISING * np.bincount(labels, weights) / weights.sum()
    surprising = np.argsort(own, kind="stable")
    surprising, found = surprising[own[surprising] < limits[labels[surprising]]], []
    for label, column in enumerate(chances.T):
        suspects, ascending = surprising[labels[surprising] == label], np.sort(column)
        # For each suspect, how many labels of this class chance would make at least as unlikely.
        expected = np.cumsum(ascending)[np.searchsorted(ascending, own[suspects], "right") - 1]
        found.append(suspects[: round(np.max(np.arange(1, len(suspects) + 1) - expected, initial=0))])
    doubtful = surprising[np.isin(surprising, np.concatenate(found))]
    columns = {
        "row": rows[doubtful],
        "label": classes[labels[doubtful]].tolist(),
        "probability": own[doubtful],
        "likeliest": classes[chances[doubtful].argmax(axis=1)].tolist(),
    }
    if index is not None:
        columns["index"] = index[rows[doubtful]]
    note = (
        f"Labels with under {SURPRISING:.0%} of their class's usual probability: {len(surprising):,}, where "
        f"chance alone would give {chances[chances < limits].sum():.1f}."
    )
    return [Table("Rows that look like errors", columns), note]
