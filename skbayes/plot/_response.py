"""What a plot asks of a model at some rows, with the same shapes for a regressor and a classifier."""

from typing import Any

import numpy as np

from skbayes._utils.typing import Array, Seed
from skbayes.plot._classification import known_labels
from skbayes.plot._labels import label, labels, percent
from skbayes.plot._unwrap import one_output, output_names, transform, unwrap


class Response:
    """A regressor's chosen output as one curve, or a classifier's probabilities as one curve for each class.

    Of two classes only the second has a curve.
    """

    def __init__(self, model: Any, output: int, y: Any) -> None:
        self._model, self._transformers = unwrap(model, "predict_interval", "predict_proba_interval")
        self._output, self._y = output, y
        self.classes = list(getattr(self._model, "classes_", np.array([])).tolist())
        self._first = int(len(self.classes) == 2)
        self.curve_names = labels(self.classes, 30) if len(self.classes) > 2 else ["mean"]

    @property
    def name(self) -> str:
        """The label of the vertical axis."""
        if self.classes:
            return f"probability of {label(self.classes[1])}" if self._first else "probability"
        return "y" if self._y is None else label(output_names(self._y)[self._output])

    def _inputs(self, rows: Any) -> Any:
        return transform(self._transformers, rows)

    def takes_gaps(self, rows: Any) -> bool:
        """Return whether the model predicts rows with gaps, which a transformer in front may refuse."""
        try:
            self.mean(rows)
        except ValueError:
            return False
        return True

    def targets(self) -> Array:
        """Return what the curves predict, (n, curves)."""
        if self.classes:
            y = known_labels(self._y, self.classes)
            return np.column_stack([y == one for one in self.classes[self._first :]]).astype(float)
        return one_output(np.asarray(self._y, dtype=float), self._output, 1)[:, None]

    def mean(self, rows: Any) -> Array:
        """Return the curves, (n, curves)."""
        if self.classes:
            return self._model.predict_proba(self._inputs(rows))[:, self._first :]
        return one_output(self._model.predict(self._inputs(rows)), self._output, 1)[:, None]

    def bands(self, rows: Any, coverage: float) -> dict[str, Array]:
        """Return intervals of shape (n, curves, 2) under their labels, the widest first."""
        X, share = self._inputs(rows), percent(coverage)
        if self.classes:
            return {f"{share} interval": self._model.predict_proba_interval(X, coverage)[:, self._first :]}
        ends = (self._model.predict_interval(X, coverage, is_noisy) for is_noisy in (True, False))
        names = f"{share} for a new observation", f"{share} for the function"
        return {
            name: one_output(band, self._output, 2)[:, None] for name, band in zip(names, ends, strict=True)
        }

    def draws(self, rows: Any, n_draws: int, random_state: Seed) -> Array:
        """Return functions from a regressor's posterior, (n, n_draws)."""
        return one_output(self._model.sample_y(self._inputs(rows), n_draws, random_state), self._output, 2)

    def maps(self, rows: Any, coverage: float) -> dict[str, Array]:
        """Return one curve and a measure of its uncertainty, both (n,), under their labels."""
        if self.classes:
            ((name, band),) = self.bands(rows, coverage).items()
            mean, width = (one_output(v, self._output, 1) for v in (self.mean(rows), np.diff(band)[..., 0]))
            shown = label(self.classes[self._first + self._output])
            return {f"probability of {shown}": mean, f"width of its {name}": width}
        moments = self._model.predict(self._inputs(rows), return_std=True, include_noise=False)
        mean, std = (one_output(values, self._output, 1) for values in moments)
        return {f"mean of {self.name}": mean, "std of the function": std}
