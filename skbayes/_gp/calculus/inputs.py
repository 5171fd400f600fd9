"""From the user's columns to the kernel's: the directions of slopes, and the measures of integrals."""

import reprlib
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from skbayes._gaussian.distribution import Gaussian
from skbayes._gaussian.factorize import square_root
from skbayes._gp.calculus.measures import BoxMeasure, GaussianMeasure, Measure
from skbayes._gp.calculus.slopes import RELATIVE_STEP, Slope
from skbayes._gp.feature_map import as_features
from skbayes._utils.extremes import check_magnitude
from skbayes._utils.tables.clock import on_clock
from skbayes._utils.tables.columns import Numbers
from skbayes._utils.tables.dates import times_as_seconds
from skbayes._utils.tables.encoder import ColumnEncoder
from skbayes._utils.tables.frames import objects
from skbayes._utils.tables.schema import Column
from skbayes._utils.typing import Array


def column_slopes(encoder: ColumnEncoder, X: Array, spreads: Array) -> Iterator[tuple[int, Slope, Array]]:
    """Yield each of the user's columns that has a slope, that slope, and the rows in which it has a gap.

    X holds encoded rows, and ``spreads`` the standard deviations of the encoded training columns.
    """
    if np.isnan(X).any():
        name = encoder.names[np.isnan(X).any(axis=0).argmax()]
        raise ValueError(f"predict_gradient needs a value in column {name!r}, which had no gaps in fit.")
    for index, column in enumerate(encoder.columns):
        if column.kind not in ("category", "boolean"):
            position, *gap_indicator = encoder.positions(index)
            directions = np.zeros_like(X)
            directions[:, position] = 1
            step = RELATIVE_STEP * (spreads[position] or 1 + abs(column.fill))
            yield index, Slope(X, directions, np.zeros(len(X)), step), X[:, gap_indicator].sum(axis=1) > 0


def on_numbers(features: Any) -> Callable[[Array], Array]:
    """Return a fitted transformer as a function of plain arrays."""

    def transform(X: Array) -> Array:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            try:
                return as_features(features.transform(X))
            except (ValueError, TypeError, AttributeError, LookupError) as error:
                raise ValueError(
                    "Slopes and integrals need features that take an array of numbers. Fit without features, "
                    "or with one from skbayes.features."
                ) from error

    return transform


def feature_slopes(
    transform: Callable[[Array], Array], X: Array, spreads: Array
) -> Iterator[tuple[int, Slope, Array]]:
    """Yield what ``column_slopes`` does, for raw rows X whose features have these spreads in training."""
    features, spreads = transform(X), np.where(spreads > 0, spreads, np.inf)
    for index, unit_vector in enumerate(np.eye(X.shape[1])):
        # The column's units are unknown, so the step is adjusted until the features move by a small share.
        size = abs(X[:, index]).max()
        next_step = RELATIVE_STEP * (size or 1)
        for _ in range(4):
            step = max(next_step, 1e-10 * size)
            change = (transform(X + step * unit_vector) - transform(X - step * unit_vector)) / 2
            next_step = step * RELATIVE_STEP / (abs(change / spreads).max() or RELATIVE_STEP)
        yield index, Slope(features, change / step, np.zeros(len(X)), step), np.zeros(len(X), bool)


def read_measure(over: Any, encoder: ColumnEncoder) -> Measure:
    """Return the argument of ``integrate`` as a measure over the encoded columns."""
    n_columns = len(encoder.columns)
    embedding = np.eye(n_columns)[encoder.sources] * ~encoder.is_indicator[:, None]  # Indicators do not vary.
    if not isinstance(over, Gaussian):
        low, high = _read_box(over, encoder.columns).T
        return BoxMeasure(encoder.encode((low / 2 + high / 2)[None])[0], embedding @ (high - low))
    if len(over.mean) != n_columns:
        raise ValueError(f"over is a Gaussian of {len(over.mean)} variables; X has {n_columns} columns.")
    if names := [column.name for column in encoder.columns if column.kind == "category"]:
        raise ValueError(
            f"over is a Gaussian, but column {names[0]!r} holds categories. Give a box with one of its "
            "levels, or average predict over rows of your choice."
        )
    return GaussianMeasure(embedding @ over.mean, embedding @ square_root(over.cov) @ embedding.T)


def _read_box(over: Any, columns: Sequence[Column]) -> Array:
    """Return the two ends of each column, (d, 2), with times in seconds and levels as codes."""
    advice = (
        f"over must be a Gaussian, or a pair (low, high) of finite numbers or dates for each of the "
        f"{len(columns)} columns, with low <= high; got {reprlib.repr(over)}."
    )
    try:
        sides = (
            [over[c.name] for c in columns] if isinstance(over, dict) and len(over) == len(columns) else over
        )
        sides = [sides] if len(columns) == 1 and len(sides) == 2 else sides
        named = list(zip(columns, sides, strict=True))
    except (TypeError, ValueError, KeyError):
        raise ValueError(advice) from None
    pairs = [2 * [_code(column, side)] if column.kind == "category" else side for column, side in named]
    try:
        box = np.array(times_as_seconds(pairs), dtype=float)
    except (TypeError, ValueError):
        raise ValueError(advice) from None
    if box.shape != (len(columns), 2) or not np.isfinite(box).all() or (box[:, 0] > box[:, 1]).any():
        raise ValueError(advice)
    for ends, (column, side) in zip(box, named, strict=True):
        if column.zone is not None:
            ends[:] = on_clock(ends, Numbers(ends, "date", objects(list(side))), column.zone)
        if column.kind in ("date", "duration") and times_as_seconds(side) is side:
            raise ValueError(
                f"over must give {column.kind}s for column {column.name!r}, as X did; got the numbers "
                f"{reprlib.repr(side)}. Use pandas.Timestamp, pandas.Timedelta or the types of datetime."
            )
    check_magnitude(box.T, "over", smallest=0)
    return box


def _code(column: Column, level: Any) -> int:
    """Return the code of the level at which a category is held."""
    if column.is_ignored:
        return 0
    if np.ndim(level) or level not in column.levels:
        raise ValueError(
            f"over must name one level of column {column.name!r}, which holds categories: one of "
            f"{reprlib.repr(list(column.levels))}; got {reprlib.repr(level)}."
        )
    return column.levels.index(level)
