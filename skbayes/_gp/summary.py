"""What ``summary()`` of a Gaussian process shows."""

from typing import Any, NamedTuple

import numpy as np

from skbayes._gp.left_out import judged_size
from skbayes._gp.observation.output import Output
from skbayes._gp.rows import TrainingRows
from skbayes._learners.learners import describe_weights
from skbayes._utils.reports import Table, format_cell
from skbayes._utils.tables.encoder import ColumnEncoder
from skbayes._utils.tables.frames import row_index
from skbayes._utils.typing import Array
from skbayes._utils.validation import check_coverage

FALSE_ALARMS = 0.02  # the chance that a correct model takes any of its rows for an error
LEFT_OUT_SCOPE = (
    "Leave-one-out figures are for new rows of known groups and times. New groups and the future are harder."
)


def row_labels(*tables: Any) -> Array | None:
    """Return the pandas index of the first table that has one, unless it merely counts the rows."""
    for table in tables:
        if (index := row_index(table)) is not None:
            labels = index.to_numpy(copy=True)
            return None if labels.dtype.kind == "i" and (labels == np.arange(len(labels))).all() else labels
    return None


def extended_labels(old: Array | None, n_old: int, new: Array | None, n_new: int) -> Array | None:
    """Return the labels of earlier rows and of new ones. Rows without any go by their positions."""
    if old is None and new is None:
        return None
    old, new = np.arange(n_old) if old is None else old, n_old + np.arange(n_new) if new is None else new
    return np.concatenate([old, new], dtype=None if old.dtype == new.dtype else object)


def relevance_table(encoder: ColumnEncoder | None, shares: Array) -> Table:
    """Return the user's columns, or the features, from the most relevant to the least."""
    order = np.argsort(-shares, kind="stable")
    if encoder is None:
        return Table("Features that matter", {"feature": order, "relevance": shares[order]})
    columns = [encoder.columns[j] for j in order]
    names = [column.name for column in columns]
    kinds = ["text" if c.n_words else "ignored" if c.is_ignored else c.kind for c in columns]
    return Table("Columns that matter", {"column": names, "kind": kinds, "relevance": shares[order]})


def judge_outputs(
    outputs: list[Output],
    rows: TrainingRows,
    names: list[Any],
    words: list[str],
    labels: Array | None,
    coverage: float,
) -> tuple[list[str], Table]:
    """Return notes on each output's likelihood, given in ``words``, and accuracy; and the likely errors."""
    upper, notes, errors = check_coverage(coverage), [], []
    for k, output in enumerate(outputs):
        check, prefix = _check_output(output, rows.of_output(k), upper), f"{names[k]}: " * (len(names) > 1)
        if labels is not None:
            check.errors["index"] = labels[check.errors["row"]]
        errors.append(Table("Rows that look like errors", check.errors))
        left_out = ["the rows below"] * bool(len(errors[-1]["row"])) + ["censored rows"] * (
            rows.targets(k).ndim > 1
        )
        if output.stack is not None:
            notes.append(prefix + describe_weights(output.stack.learners, output.stack.weights))
        notes += [
            f"{prefix}Likelihood: {words[k]}.",
            f"{prefix}Leave-one-out{', without ' * bool(left_out)}{' and '.join(left_out)}: "
            f"RMSE {format_cell(check.rmse, 3)}, R² {check.r2:.3f}, and the {100 * coverage:g}% interval "
            f"covers {check.coverage:.1%}.",
        ]
    return notes, stack(errors, names)


def stack(tables: list[Table], outputs: list[Any]) -> Table:
    """Return the outputs' tables one below the other."""
    columns = {name: [value for table in tables for value in table[name]] for name in tables[0].columns}
    lengths = [len(next(iter(table.columns.values()))) for table in tables]
    if len(tables) > 1:
        columns = {
            "output": [name for name, n in zip(outputs, lengths, strict=True) for _ in range(n)],
            **columns,
        }
    return Table(tables[0].title + ": none" * (not sum(lengths)), columns)


class _Check(NamedTuple):
    """How well an output predicts each training row from the others."""

    rmse: float
    r2: float
    coverage: float
    errors: dict[str, Array]  # the rows that lie too far out for chance, the farthest first


def _check_output(output: Output, rows: TrainingRows, upper: float) -> _Check:
    kept = np.flatnonzero(rows.counts)
    y, counts = rows.Y[kept, 0], rows.counts[kept]
    is_seen = np.ones(len(y), bool) if rows.censored is None else ~rows.censored[kept, 0]

    predictive, tail = output.left_out(rows, np.arange(len(y))), FALSE_ALARMS / 2 / len(y)
    mean = predictive.mean()
    least, low, high, most = predictive.quantiles(np.array([tail, 1 - upper, upper, 1 - tail])).T
    # A likelihood that sets rows aside has named them already.
    is_error = ((y < least) & is_seen) | (y > most) if output.aside is None else np.isin(kept, output.aside)
    found = np.flatnonzero(is_error)
    found = found[np.argsort(predictive.log_density(y)[found], kind="stable")]
    errors = {
        "row": kept[found],
        "y": y[found],
        "expected": mean[found],
        "lower": low[found],
        "upper": high[found],
    }

    judged = np.flatnonzero(is_seen & (~is_error | is_error[is_seen].all()))
    mean, low, high = mean[judged], low[judged], high[judged]
    if 0 < output.posterior.rows_to_leave_out < len(output.rows.merged[0]):
        # All rows were only left out of blocks. The solver's own accuracy is measured on a sample.
        judged = np.random.default_rng(0).permutation(judged)[: judged_size(output.posterior)]
        predictive = output.left_out(rows, judged)
        mean, (low, high) = predictive.mean(), predictive.quantiles(np.array([1 - upper, upper])).T
    y, weights = y[judged], counts[judged] / counts[judged].sum()
    error, spread = weights @ (y - mean) ** 2, weights @ (y - weights @ y) ** 2
    return _Check(
        error**0.5, 1 - error / spread if spread else np.nan, weights @ ((low <= y) & (y <= high)), errors
    )
