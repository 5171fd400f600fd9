"""What ``summary()`` of the forecaster shows."""

from collections import Counter
from typing import Any

import numpy as np

from skbayes._forecast.design import Design
from skbayes._forecast.frame import LongFrame
from skbayes._gp.forecasting.demand import Demand
from skbayes._gp.forecasting.outlook import Joined
from skbayes._gp.forecasting.reading import without_steps
from skbayes._utils.reports import Report, Table, format_cell
from skbayes._utils.typing import Array

JUDGED_ITEMS = 20  # The components and the accuracy are those of so many of the longest items.


def describe_likelihood(demand: Demand) -> str:
    """Say in words how most items' targets scatter, and what was set aside."""
    words = Counter(item.likelihood.describe() for item in demand.sizes.items.values())
    parts, n_aside = (
        [words.most_common(1)[0][0] + ", for most items" * (len(words) > 1)],
        int(demand.aside.sum()),
    )
    parts += ["zeros have a model of their own"] * (demand.chances is not None)
    return "; ".join(parts + [f"{n_aside:,} outlier{'s' * (n_aside > 1)} set aside"] * bool(n_aside))


def _with_items(frame: LongFrame, items: Array, columns: dict[str, Any]) -> dict[str, Any]:
    if frame.series is None:
        return columns
    return {"item": [frame.encoder.columns[frame.series].levels[code] for code in items]} | columns


def _components(design: Design, parts: dict[str, Array], items: Array) -> Table:
    places = np.unique(items, return_inverse=True)[1]
    spreads = [
        np.std(mean - (np.bincount(places, mean) / np.bincount(places))[places]) for mean, _ in parts.values()
    ]
    delays = {
        each.name: "; ".join(delay.describe() for delay, _ in each.delays) for each in design.covariates
    }
    columns: dict[str, Any] = {"component": list(parts), "spread": spreads}
    if any(delays.values()):
        columns["delays"] = [delays.get(name, "") for name in parts]
    return Table("Components, with their standard deviations in the units of y", columns)


def _holidays(design: Design, parts: dict[str, Array], times: Array) -> list[Table]:
    calendar = design.calendar
    if calendar is None or calendar.holidays is None or "holidays" not in parts:
        return []
    days, marks = calendar.holidays.around(times), {}
    for name in calendar.names:
        if (is_on := calendar.marks(times, days.get(name, np.empty(0)))[:, 0] > 0).any():
            marks[name] = is_on
    effects = {name: float(parts["holidays"][0, is_on].mean()) for name, is_on in marks.items()}
    names = sorted(effects, key=lambda name: -abs(effects[name]))
    return [
        Table(
            "Holidays, with their mean effect on a row",
            {"holiday": names, "effect": [effects[n] for n in names]},
        )
    ]


def _shifts(frame: LongFrame, demand: Demand) -> list[Table]:
    """List the lasting steps and the longer spells; those that all items share have no item."""
    panel, found = demand.sizes, []
    courses = [(code, item.course) for code, item in panel.items.items()]
    for code, course in [(None, panel.shared.course)] * (len(courses) > 1) + courses:
        if course is not None and (term := without_steps(course.posterior.prior.kernel)[1]) is not None:
            steps: Any = term.kernel
            found += [(code, *span) for span in sorted(zip(steps.times, steps.ends, strict=True))]
    if not found:
        return []
    codes, starts, ends = zip(*found, strict=True)
    columns = {
        "from": frame.shown(np.array(starts)),
        "until": [frame.shown(np.array([end]))[0] if end < np.inf else "" for end in ends],
    }
    if frame.series is not None:
        levels = frame.encoder.columns[frame.series].levels
        columns = {"shifted item": ["all" if code is None else levels[code] for code in codes]} | columns
    return [Table("Shifts of the level", columns)]


def report(
    frame: LongFrame, design: Design, demand: Demand, places: Array, labels: Array | None, upper: float
) -> Report:
    """Return the summary. ``places`` has the position in the frame of each of the model's rows."""
    rows, aside, levels = demand.rows, demand.aside, np.array([1 - upper, upper])
    is_judged = np.isin(rows.items, [frame.items[each[0]] for each in frame.longest(JUDGED_ITEMS)])
    judged, left_out = rows.take(is_judged), demand.left_out(is_judged)
    parts, (low, high), is_kept = (
        demand.parts(judged.X, judged.items),
        left_out.quantiles(levels).T,
        ~aside[is_judged],
    )
    error = np.sqrt(np.mean((judged.y - left_out.mean())[is_kept] ** 2))
    coverage = np.mean(((low <= judged.y) & (judged.y <= high))[is_kept])

    odd = rows.take(aside)
    errors: dict[str, Any] = {
        "row": places[aside],
        "time": frame.shown(odd.X[:, 0]),
        "y": odd.y,
        "expected": odd.y,
        "lower": odd.y,
        "upper": odd.y,
    }
    if aside.any():
        expected = Joined(demand.outlooks(odd.X, odd.items))
        errors["expected"], (errors["lower"], errors["upper"]) = expected.mean(), expected.quantiles(levels).T
    if labels is not None:
        errors["index"] = labels[places[aside]]
    first, last = frame.shown(np.array([rows.X[:, 0].min(), rows.X[:, 0].max()]))
    n_items, used = (
        len(rows.by_item()),
        {frame.time, frame.series, *(each.source for each in design.covariates)},
    )
    idle = [column.name for j, column in enumerate(frame.encoder.columns) if j not in used]
    of_items = f" of {n_items:,} items" * (frame.series is not None)
    on_items = f", on the {JUDGED_ITEMS} longest items" * (n_items > JUDGED_ITEMS)
    notes = [
        f"{len(rows.y):,} rows{of_items}, from {first} to {last}.",
        f"Likelihood: {describe_likelihood(demand)}.",
        f"Leave-one-out{on_items}: RMSE {format_cell(error, 3)}, and the {100 * (2 * upper - 1):g}% interval "
        f"covers {coverage:.1%}. The future is harder: backtest measures it.",
        *[f"Not used, since they do not change in time: {', '.join(map(str, idle))}."] * bool(idle),
    ]
    tables = [
        _components(design, parts, judged.items),
        *_holidays(design, parts, judged.X[:, 0]),
        *_shifts(frame, demand),
        Table(
            "Rows that were set aside" + ": none" * (not aside.any()), _with_items(frame, odd.items, errors)
        ),
    ]
    return Report("BayesianForecaster", [*notes, *tables, *frame.encoder.readings()])
