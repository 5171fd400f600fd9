"""The methods of ``FeatureGPRegressor`` for slopes and integrals."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skbayes._gp.calculus.inputs import column_slopes, feature_slopes, on_numbers, read_measure
from skbayes._gp.calculus.integrals import predict_integral
from skbayes._gp.calculus.slopes import WIDE_STEPS, predict_slope, slope_of_rough_mean
from skbayes._gp.kernels.base import NotDifferentiableError
from skbayes._gp.kernels.structural import scales_itself
from skbayes._gp.observation.output import Output
from skbayes._gp.rows import TrainingRows
from skbayes._utils.tables.encoder import ColumnEncoder
from skbayes._utils.typing import Array

SMOOTH_SERIES = (
    "Trend and Seasonal drift as random walks do, so the slope of the function has no finite standard "
    "deviation. Leave out return_std for the slope of the predicted mean, or fit their smooth forms: "
    "Trend(level_drift=0, deviation=0) and Seasonal(memory=1e9). Any other term must be smooth too."
)


class CalculusMixin:
    """Slopes and integrals of the function that ``predict`` gives."""

    _outputs: list[Output]
    _rows: TrainingRows
    _encoder: ColumnEncoder | None  # None with ``features``
    _like_targets: Callable[[list[Any]], Any]
    _like_y: Callable[..., Array]
    _fitted_rows: Callable[[Any], Any]
    kernel: Any
    features_: Any
    n_features_in_: int

    def predict_gradient(self, X: Any, return_std: bool = False) -> Any:
        """Predict how fast the mean changes with each column, in units of y per unit of that column.

        Trees are flat between their steps, so at the defaults the slope is that of the kernel's own fit.
        If that kernel is rough, it is the slope across a tenth of the column's standard deviation.

        A given kernel must describe smooth functions, which Matérn with ``nu=0.5`` does not. If ``OnColumns``
        confines it to some columns, the others still have slopes. ``Trend`` and ``Seasonal`` are rough too,
        but give the slope of the mean. For its standard deviation, fit ``Trend(level_drift=0, deviation=0)``
        and ``Seasonal(memory=1e9)``.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Where to take the slopes.
        return_std : bool, default=False
            Also return the standard deviation of each slope.

        Returns
        -------
        gradient : ndarray of shape (n_samples, n_features) or (n_samples, n_outputs, n_features)
            The slopes; per second for dates and durations. They are NaN for categories, booleans and gaps,
            and for a column on which the kernel is rough, unless it has a ``Trend`` or a ``Seasonal``.
        std : ndarray of the same shape
            Only with ``return_std``. It is infinite along a rough ``Trend``, ``Seasonal`` or default kernel.

        Examples
        --------
        >>> import numpy as np
        >>> from skbayes import FeatureGPRegressor
        >>> x = np.linspace(0, 6, 40)
        >>> model = FeatureGPRegressor().fit(x[:, None], np.sin(x))
        >>> model.predict_gradient([[np.pi]]).round(2).tolist()
        [[-1.0]]
        """
        rows = self._fitted_rows(X)
        spreads = self._rows.merged[0].X.std(axis=0)
        if self._encoder is not None:
            slopes = column_slopes(self._encoder, self._encoder.zero_unseen(rows), spreads)
        else:
            slopes = feature_slopes(on_numbers(self.features_), self._as_numbers(X), spreads)
        moments = np.full((2, len(rows), len(self._outputs), self.n_features_in_), np.nan)
        is_rough, has_slope = np.zeros((2, len(self._outputs)), bool)
        is_series = scales_itself(self.kernel) and self._encoder is not None
        for column, slope, is_gap in slopes:
            for index, output in enumerate(self._outputs):
                try:
                    found, has_slope[index] = predict_slope(output, slope, return_std), True
                except NotDifferentiableError:
                    is_rough[index] = True
                    if self.kernel is None:
                        found, has_slope[index] = (
                            slope_of_rough_mean(output.of_kernel, slope, WIDE_STEPS),
                            True,
                        )
                    elif is_series:
                        found = slope_of_rough_mean(output, slope)
                    else:
                        continue
                moments[:, :, index, column] = np.where(is_gap, np.nan, found)
        if (is_rough & ~has_slope).any():
            if not is_series:
                raise NotDifferentiableError
            if return_std:
                raise ValueError(SMOOTH_SERIES)
        gradient, variance = map(self._like_y, moments)
        return (gradient, np.sqrt(variance)) if return_std else gradient

    def integrate(self, over: Any, return_std: bool = False) -> Any:
        """Predict the mean of the function under a measure (Bayesian quadrature).

        For the integral over a box, multiply the result by the volume of the box.

        Parameters
        ----------
        over : list of (low, high), dict of them by column name, or Gaussian
            The uniform distribution on a box, with a pair of numbers or dates for each column, or a
            :class:`Gaussian` over the columns. A pair of equal values holds its column fixed; a category
            takes one of its levels in place of the pair.
        return_std : bool, default=False
            Also return the standard deviation of that mean, which includes any numerical error.

        Returns
        -------
        mean : float or ndarray of shape (n_outputs,)
            The average of ``predict`` under the measure.
        std : float or ndarray of shape (n_outputs,)
            Only with ``return_std``.

        Examples
        --------
        >>> import numpy as np
        >>> from skbayes import FeatureGPRegressor
        >>> x = np.linspace(0, 3, 12)
        >>> model = FeatureGPRegressor().fit(x[:, None], x**2)
        >>> round(model.integrate([(0, 3)]), 2)
        3.0
        """
        check_is_fitted(self)
        measure = read_measure(over, self._encoder or self._numeric_encoder())
        to_features = None if self.features_ is None else on_numbers(self.features_)
        means, variances = zip(
            *(predict_integral(o, measure, to_features) for o in self._outputs), strict=True
        )
        mean, std = self._like_targets(list(means)), self._like_targets(np.sqrt(variances).tolist())
        return (mean, std) if return_std else mean

    def _numeric_encoder(self) -> ColumnEncoder:
        """Return an encoder that reads every column as numbers, for a model with ``features``."""
        return ColumnEncoder.for_numbers(self.n_features_in_, getattr(self, "feature_names_in_", None))

    def _as_numbers(self, X: Any) -> Array:
        if getattr(X, "ndim", 2) > 2:
            raise ValueError(
                "predict_gradient needs one column for each pixel. Pass X.reshape(len(X), -1), to fit too."
            )
        return self._numeric_encoder().transform(X, keep_gaps=True)
