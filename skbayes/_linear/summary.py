"""The tables that ``summary`` and ``contrasts`` show."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtr

from skbayes._linear.coefficients import Coefficients, Estimates, as_variance
from skbayes._linear.terms import term_notes
from skbayes._utils.reports import Table
from skbayes._utils.tables.encoder import ColumnEncoder, Slot
from skbayes._utils.tables.levels import find_labels, label_of, level_order
from skbayes._utils.typing import Array
from skbayes._utils.validation import check_coverage

FEW_LEVELS = 10  # A summary prints the levels of a category up to this size, and their contrasts.


@dataclass(frozen=True, eq=False)
class Tables:
    """Lays out the estimates of k functions, one function after another."""

    coefficients: Coefficients
    encoder: ColumnEncoder
    coverage: float
    functions: dict[str, Sequence[Any]]  # a heading with the functions' names, or nothing for a single one
    ratio: str = ""  # the name of a coefficient's exponential, if that has a meaning

    def _keys(self, keys: dict[str, Any]) -> dict[str, Any]:
        n_rows, n_functions = len(next(iter(keys.values()))), len(self.coefficients.dof)
        first = {
            heading: [name for name in names for _ in range(n_rows)]
            for heading, names in self.functions.items()
        }
        return first | {heading: list(values) * n_functions for heading, values in keys.items()}

    def columns(self, keys: dict[str, Any], estimates: Estimates, std: bool = False) -> dict[str, Any]:
        """Return the columns of a table of estimates."""
        (mean, dispersion, dof), (lower, upper) = estimates, estimates.interval(self.coverage)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            positive = np.where(dispersion > 0, stdtr(dof, mean / np.sqrt(dispersion)), mean > 0)
            values = {"mean": mean} | ({"std": np.sqrt(as_variance(dispersion, dof))} if std else {})
            values |= {"lower": lower, "upper": upper, "P(>0)": positive.round(4)}
            if self.ratio:
                values |= {
                    self.ratio: np.exp(mean),
                    "ratio lower": np.exp(lower),
                    "ratio upper": np.exp(upper),
                }
        return self._keys(keys) | {name: column.T.ravel() for name, column in values.items()}

    def terms(self, has_intercept: bool) -> Table:
        """Return the table of coefficients."""
        coefficients, terms = self.coefficients, self.coefficients.fit.terms
        notes, names, shown = term_notes(self.encoder), self.encoder.names, terms.shown
        estimates, names = coefficients.terms.take(shown), [names[term] for term in shown]
        kinds = {
            "ignored": notes[shown, None] == "ignored",
            "constant": terms.std[shown, None] == 0,
            "collinear": np.isinf(estimates.dispersion),
            "pruned": coefficients.is_pruned[shown] & (coefficients.fit.settings.prior == "ard"),
        }
        # Each of two levels has half of their contrast, which a reader could take for the whole.
        unprinted = [each for each in terms.levels.values() if len(each) == 2 or len(each) > FEW_LEVELS]
        is_printed = ~np.isin(shown, np.concatenate([[], *unprinted]))
        marks = np.select(list(kinds.values()), list(kinds), notes[shown, None])
        if has_intercept:
            intercept = coefficients.intercept(notes == "ignored")
            mean, dispersion = map(np.vstack, zip(intercept[:2], estimates[:2], strict=True))
            estimates = Estimates(mean, dispersion, estimates.dof)
            marks = np.vstack([np.where(np.isinf(intercept.dispersion), "collinear", ""), marks])
            names, is_printed = ["(intercept)", *names], np.append(True, is_printed)
        columns = self.columns({"term": names}, estimates, std=True)
        columns |= {"note": marks.T.ravel()} if (marks != "").any() else {}
        return Table(
            "", columns, np.flatnonzero(np.tile(is_printed, marks.shape[1])).tolist() if unprinted else None
        )

    def contrasts(self, column: int, reference: Any = None) -> tuple[list[Any], Any, Estimates]:
        """Return the other levels, the reference, and the differences. The default reference is the first."""
        known, terms = self.encoder.columns[column], self.coefficients.fit.terms
        term = (
            self.encoder.sources.tolist().index(column)
            if known.kind == "category"
            else self.encoder.slots.index(Slot(column, "value"))
        )
        # Booleans in a frame of numbers are read as 0 and 1, which alone have this mean square.
        square = terms.std[term] ** 2 + terms.mean[term] ** 2 * self.coefficients.fit.settings.fit_intercept
        is_flag = known.kind == "boolean" or (
            known.kind == "number" and abs(square - terms.mean[term]) < 1e-9 * square
        )
        if is_flag:
            levels: list[Any] = [False, True]
        elif column in terms.levels:
            levels = [self.encoder.slots[term].level for term in terms.levels[column]]
        else:
            raise ValueError(
                f"Column {known.name!r} is read as {known.describe()}, and has no levels to compare. "
                "If it is a category, give it that type, or pass it as text."
            )
        # A stream adds levels as they come, where fit would have sorted them.
        first = 0 if known.is_declared else levels.index(min(levels, key=level_order))
        place = first if reference is None else find_labels([label_of(reference)], levels)[0]
        if place is None:
            raise ValueError(
                f"reference={reference!r} is no level of {known.name!r}, which has {levels[:20]}."
            )
        others = np.delete(np.arange(len(levels)), place)
        if is_flag:
            estimates = self.coefficients.terms.take([term])
            estimates = estimates._replace(mean=estimates.mean * (1 - 2 * place))
        else:
            estimates = self.coefficients.levels(column, place).take(others)
        return [levels[other] for other in others], levels[place], estimates

    def references(self) -> list[Table]:
        """Return the contrasts of all categories with few levels, if there are any."""
        few = [j for j, terms in self.coefficients.fit.terms.levels.items() if 1 < len(terms) <= FEW_LEVELS]
        if not few:
            return []
        found = [(self.encoder.columns[j].name, *self.contrasts(j)) for j in few]
        rows = [(name, level, reference) for name, levels, reference, _ in found for level in levels]
        keys = dict(zip(["column", "level", "against"], zip(*rows, strict=True), strict=True))
        mean, dispersion = (np.vstack([each[-1][part] for each in found]) for part in range(2))
        return [
            Table(
                "Levels against the first",
                self.columns(keys, Estimates(mean, dispersion, self.coefficients.dof)),
            )
        ]

    def spreads(self) -> list[Table]:
        """Return the standard deviation among each category's levels, if there are any."""
        levels = {j: terms for j, terms in self.coefficients.fit.terms.levels.items() if len(terms) > 1}
        if not levels:
            return []
        upper = check_coverage(self.coverage)
        ends: Array = np.array(
            [self.coefficients.spread(j, np.array([0.5, 1 - upper, upper])) for j in levels]
        )
        keys = {
            "column": [self.encoder.columns[j].name for j in levels],
            "levels": list(map(len, levels.values())),
        }
        values = zip(["spread", "lower", "upper"], ends.transpose(1, 2, 0).reshape(3, -1), strict=True)
        return [Table("Standard deviation between the levels", self._keys(keys) | dict(values))]

    def gaps(self) -> list[Table]:
        """Return how the rows with a gap differ from the others, if there are any."""
        terms = self.coefficients.fit.terms
        if not terms.marks:
            return []
        marks = list(terms.marks.values())
        keys = {"column": [self.encoder.columns[j].name for j in terms.marks], "missing": terms.mean[marks]}
        keys["hides"] = ["nothing" if j in terms.absent else "a value" for j in terms.marks]
        columns = self.columns(keys, self.coefficients.terms.take(marks))
        return [Table("How rows with a gap differ from what their other columns predict", columns)]
