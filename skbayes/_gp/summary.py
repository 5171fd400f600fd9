"""What ``summary()`` of a Gaussian process shows."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from skbayes._gaussian.likelihoods.base import Latent, Predictive
from skbayes._gp.observation.examples import MAX_JUDGED_ROWS, costs_by_row, moments_without
from skbayes._gp.observation.mistakes import near_zero
from skbayes._gp.observation.output import Output
from skbayes._gp.rows import TrainingRows
from skbayes._utils.reports import Report, Table, format_cell
from skbayes._utils.tables.encoder import ColumnEncoder
from skbayes._utils.tables.frames import row_index
from skbayes._utils.typing import Array
from skbayes._utils.validation import check_coverage

if TYPE_CHECKING:
    from skbayes._gp.regressor import FeatureGPRegressor

FALSE_ALARMS = 0.02  # the chance that a correct model takes any of its rows for an error


def row_labels(*tables: Any) -> Array | None:
    """Return the pandas index of the first table that has one, unless it merely counts the rows."""
    for table in tables:
        if (index := row_index(table)) is not None:
            labels = index.to_numpy(copy=True)
            return None if labels.dtype.kind == "i" and (labels == np.arange(len(labels))).all() else labels
    return None


def relevance_table(encoder: ColumnEncoder | None, shares: Array) -> Table:
    """Return the user's columns, or the features, from the most relevant to the least."""
    order = np.argsort(-shares, kind="stable")
    if encoder is None:
        return Table("Features that matter", {"feature": order, "relevance": shares[order]})
    columns = [encoder.columns[j] for j in order]
    names, kinds = [column.name for column in columns], [column.kind for column in columns]
    return Table("Columns that matter", {"column": names, "kind": kinds, "relevance": shares[order]})


def regressor_summary(model: FeatureGPRegressor, coverage: float) -> Report:
    """Return the report of a fitted regressor."""
    upper, rows = check_coverage(coverage), model._rows
    n_outputs = len(model._outputs)
    names = list(model._output_names) or [f"y{k}" for k in range(n_outputs)]
    likelihoods, noises = np.atleast_1d(model.likelihood_), np.atleast_1d(model.noise_variance_)
    notes, errors = [f"{rows.counts.sum():,.10g} rows, solver {model.solver_}."], []
    for k, output in enumerate(model._outputs):
        check, prefix = _check_output(output, rows, k, upper), f"{names[k]}: " * (n_outputs > 1)
        if model._row_labels is not None:
            check.errors["index"] = model._row_labels[check.errors["row"]]
        errors.append(Table("Rows that look like errors", check.errors))
        notes += [
            f"{prefix}Likelihood: {likelihoods[k]}. Noise std {format_cell(noises[k] ** 0.5, 3)}.",
            f"{prefix}Leave-one-out{', without the rows below' * bool(len(errors[-1]['row']))}: "
            f"RMSE {format_cell(check.rmse, 3)}, R² {check.r2:.3f}, and the {100 * coverage:g}% interval "
            f"covers {check.coverage:.1%}.",
        ]
    columns = [relevance_table(model._encoder, shares) for shares in np.atleast_2d(model.relevance_)]
    readings = model._encoder.readings() if model._encoder else []
    return Report("FeatureGPRegressor", [*notes, _stack(columns, names), _stack(errors, names), *readings])


def _stack(tables: list[Table], outputs: list[Any]) -> Table:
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


def _check_output(output: Output, rows: TrainingRows, k: int, upper: float) -> _Check:
    kept = np.flatnonzero(rows.counts)
    y, counts = rows.Y[kept, k], rows.counts[kept]

    def leave_out(wanted: Array) -> Predictive:
        mean, variance, noise = moments_without(output.posterior, output.rows, wanted)
        X, scales = rows.merged[0].X[rows.groups[kept[wanted]]], rows.noise_scale[kept[wanted]]
        # These rows taught the hyperparameters, so their errors lack what new rows are allowed for that.
        belief = Latent(mean, variance / output.optimism, noise * scales**2 / output.optimism)
        return output.likelihood.predictive(output.corrected(X, belief))

    predictive, tail = leave_out(np.arange(len(y))), FALSE_ALARMS / 2 / len(y)
    mean = predictive.mean()
    least, low, high, most = predictive.quantiles(np.array([tail, 1 - upper, upper, 1 - tail])).T
    is_error = (y < least) | (y > most) | (near_zero(y) & (y < low))
    found = np.flatnonzero(is_error)
    found = found[np.argsort(predictive.log_density(y)[found], kind="stable")]
    errors = {
        "row": kept[found],
        "y": y[found],
        "expected": mean[found],
        "lower": low[found],
        "upper": high[found],
    }

    judged = np.flatnonzero(~is_error | is_error.all())
    mean, low, high = mean[judged], low[judged], high[judged]
    if costs_by_row(output.posterior) and len(y) > MAX_JUDGED_ROWS:
        # All rows were only left out of blocks. The solver's own accuracy is measured on a sample.
        judged = np.random.default_rng(0).permutation(judged)[:MAX_JUDGED_ROWS]
        predictive = leave_out(judged)
        mean, (low, high) = predictive.mean(), predictive.quantiles(np.array([1 - upper, upper])).T
    y, weights = y[judged], counts[judged] / counts[judged].sum()
    error, spread = weights @ (y - mean) ** 2, weights @ (y - weights @ y) ** 2
    return _Check(
        error**0.5, 1 - error / spread if spread else np.nan, weights @ ((low <= y) & (y <= high)), errors
    )
