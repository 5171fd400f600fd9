"""Forecasts of the series that businesses keep."""

from __future__ import annotations

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.metrics import r2_score
from sklearn.utils import check_consistent_length, check_scalar
from sklearn.utils.validation import check_is_fitted

from skbayes._forecast.backtest import backtest
from skbayes._forecast.design import design_of
from skbayes._forecast.frame import LongFrame
from skbayes._forecast.future import Container, next_rows
from skbayes._forecast.inputs import read_gapped_targets, with_index
from skbayes._forecast.rows import NewRows, new_rows, training_rows
from skbayes._forecast.summary import describe_likelihood, report
from skbayes._gaussian.likelihoods.base import Predictive
from skbayes._gaussian.regressor import ProbabilisticRegressor
from skbayes._gp.forecasting.demand import Demand
from skbayes._gp.forecasting.outlook import Joined
from skbayes._gp.summary import extended_labels, row_labels
from skbayes._utils.memory import check_memory
from skbayes._utils.random_state import as_generator
from skbayes._utils.reports import Report, Table
from skbayes._utils.rollback import unchanged_on_error
from skbayes._utils.threads import one_blas_thread
from skbayes._utils.typing import Array, Seed
from skbayes._utils.validation import check_coverage

TOTAL_DRAWS = 4000
DRAWS_AT_ONCE = 2**23  # the most numbers that are held for one item


class Total(NamedTuple):
    """A sum over rows, with its interval."""

    mean: float
    lower: float
    upper: float


class BayesianForecaster(ProbabilisticRegressor):
    """Forecasts with error bars, from a long frame of times, items and other columns.

    It builds a Gaussian process from the frame: a trend, the seasons that the times can show, holidays, and
    curves in the other columns. Outliers, steps in the level and runs of zeros are part of the model. See
    :doc:`/forecasting`.

    Parameters
    ----------
    time : str or int, default=None
        The name or the position of the column of times, which may be dates, durations or numbers. None finds
        the one column of dates, which in pandas may be the index.
    series : str or int, default=None
        The column that says to which item, such as a shop or a product, each row belongs. Items share their
        trend, seasons, effects and priors as far as they are alike.
    holidays : str or mapping, default=None
        A country's code, such as "US" or with a region "DE-BY", which needs the ``holidays`` package; or a
        mapping from dates to names, which should reach into the future. Each holiday and the three days on
        either side get an effect, which is pooled with those of the others.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the draws behind ``predict_total`` and ``effect``. The fit is not random.

    Attributes
    ----------
    time_ : str
        The name of the column of times.
    items_ : list
        The items, in the order of ``future``. It is empty without ``series``.
    periods_ : list
        Those of the seasons: names of the calendar, durations or numbers.
    likelihood_ : str
        The fitted likelihood, in words.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had names that are all strings.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from skbayes import BayesianForecaster
    >>> X = pd.DataFrame({"day": pd.date_range("2025-01-06", periods=70)})
    >>> visits = 200 + 100 * (X.day.dt.day_of_week == 1) + np.random.default_rng(0).normal(0, 3, 70)
    >>> model = BayesianForecaster().fit(X, visits)
    >>> model.predict(model.future(3)).round(-1).tolist()
    [200.0, 300.0, 200.0]
    """

    _y_ndim = 1
    _output_names = ()

    def __init__(
        self, time: Any = None, series: Any = None, holidays: Any = None, *, random_state: Seed = None
    ) -> None:
        self.time = time
        self.series = series
        self.holidays = holidays
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> BayesianForecaster:
        """Fit the history.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            A row for each item and time, in any order. Columns other than those two must be known in advance,
            as a price or a weather forecast is; they may be numbers or categories, with gaps.
        y : array-like of shape (n_samples,)
            The targets, in any units. Gaps are skipped, so a day without sales needs a 0.

        Returns
        -------
        self
            The fitted estimator.
        """
        with unchanged_on_error(self):
            self._seed = int(
                as_generator(0 if self.random_state is None else self.random_state).integers(2**31)
            )
            self._row_labels, table = row_labels(X, y), self._as_table(X)
            frame = LongFrame.read(self, table, read_gapped_targets(y))
            self._container = Container.of(table, frame.time)
            self._learn(frame)
        return self

    def partial_fit(self, X: Any, y: Any) -> BayesianForecaster:
        """Add rows, also of new items, and fit again. The result is that of ``fit`` on all rows so far.

        A new row may decide whether the last ones were a typo or a new level, so it is as slow as ``fit``.
        A call that raises changes nothing.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The new rows, with the columns that ``fit`` saw.
        y : array-like of shape (n_samples,)
            Their targets.

        Returns
        -------
        self
            The updated estimator.

        Examples
        --------
        >>> import numpy as np
        >>> from skbayes import BayesianForecaster
        >>> t = np.arange(30.0)[:, None]
        >>> model = BayesianForecaster().fit(t[:20], 2 * t[:20, 0]).partial_fit(t[20:], 2 * t[20:, 0])
        >>> model.predict([[30.0]]).round().tolist()
        [60.0]
        """
        if not hasattr(self, "_demand"):
            return self.fit(X, y)
        with unchanged_on_error(self):
            labels, n_old = row_labels(X, y), len(self._frame.y)
            frame = self._frame.extended(self, self._as_table(X), read_gapped_targets(y))
            self._row_labels = extended_labels(self._row_labels, n_old, labels, len(frame.y) - n_old)
            self._learn(frame)
        return self

    def _as_table(self, X: Any) -> Any:
        return with_index(X, [self.time, self.series])

    def _learn(self, frame: LongFrame) -> None:
        with one_blas_thread():
            self._frame, (self._design, structure) = frame, design_of(frame, self.holidays)
            rows, self._places = training_rows(frame, self._design)
            self._demand = Demand.fit(rows, structure)
        columns = frame.encoder.columns
        self.time_, self.periods_ = columns[frame.time].name, structure.periods
        self.items_ = (
            [] if frame.series is None else [columns[frame.series].levels[code] for code in frame.groups]
        )
        self.likelihood_ = describe_likelihood(self._demand)

    def future(self, horizon: int) -> Any:
        """Return the next rows of each item, after its last target.

        They keep the rhythm of the data: month ends, business days and opening hours included. Other columns
        are blank, unless they have been constant within an item. Fill in those that you know, or else the
        forecast allows for not knowing them.

        Parameters
        ----------
        horizon : int
            The number of rows for each item.

        Returns
        -------
        table of shape (n_items * horizon, n_features)
            Of the kind that ``fit`` saw, item by item.

        Examples
        --------
        >>> import numpy as np
        >>> import pandas as pd
        >>> from skbayes import BayesianForecaster
        >>> X = pd.DataFrame({"day": pd.bdate_range("2025-01-06", "2025-02-27")})
        >>> model = BayesianForecaster().fit(X, np.arange(len(X)))
        >>> model.future(2).day.dt.strftime("%a %d %b").tolist()
        ['Fri 28 Feb', 'Mon 03 Mar']
        """
        check_is_fitted(self)
        check_scalar(horizon, "horizon", Integral, min_val=1)
        frame, container = self._frame, self._container
        check_memory(50 * int(horizon) * len(frame.groups) * frame.values.shape[1], "Lower horizon.")
        values = next_rows(
            frame, self._design.holidays, int(horizon), container.library not in ("dict", "array")
        )
        return container.table(frame.encoder.columns, values, frame.time)

    def predict_total(self, X: Any, coverage: float = 0.95) -> Total:
        """Predict the sum of the targets over some rows, such as a month of one item or a week of all.

        Errors of nearby times, and of items that move together, do not cancel. The interval allows for that.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows to add up.
        coverage : float, default=0.95
            The probability that the interval holds.

        Returns
        -------
        mean, lower, upper : float
            The sum of ``predict``, and the ends of a central interval.

        Examples
        --------
        >>> import numpy as np
        >>> from skbayes import BayesianForecaster
        >>> y = np.random.default_rng(0).normal(100, 1, 60)
        >>> model = BayesianForecaster().fit(np.arange(60)[:, None], y)
        >>> mean, lower, upper = model.predict_total(model.future(10))
        >>> round(mean, -1), lower < 1000 < upper
        (1000.0, True)
        """
        upper = check_coverage(coverage)
        rows = self._fitted_rows(X)
        return self._total(rows.narrow, rows.frame.items, upper)

    def _total(self, narrow: Array, items: Array, upper: float) -> Total:
        n_batches = -(-TOTAL_DRAWS * len(np.unique(narrow[:, 0])) // DRAWS_AT_ONCE)
        rng, size = np.random.default_rng(self._seed), TOTAL_DRAWS // n_batches
        batches = (self._demand.draws(narrow, items, size, rng, True) for _ in range(n_batches))
        totals = np.concatenate(
            [np.sum([draws.sum(axis=0) for _, draws in batch], axis=0) for batch in batches]
        )
        mean = Joined(self._demand.outlooks(narrow, items)).mean().sum()
        return Total(float(mean), *np.quantile(totals, [1 - upper, upper]).tolist())

    def effect(self, X: Any, y: Any, coverage: float = 0.95) -> Total:
        """Return how much the total of y exceeded the forecast, such as what a campaign has added.

        Fit to the rows before the campaign. The result is its effect only if nothing else changed with it.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows of the campaign, with the other columns as they would have been without it.
        y : array-like of shape (n_samples,)
            What happened. Gaps are skipped.
        coverage : float, default=0.95
            The probability that the interval holds.

        Returns
        -------
        mean, lower, upper : float
            The excess, and the ends of a central interval.

        Examples
        --------
        >>> import numpy as np
        >>> from skbayes import BayesianForecaster
        >>> t, y = np.arange(70)[:, None], np.random.default_rng(0).normal(100, 1, 70)
        >>> mean, lower, upper = BayesianForecaster().fit(t[:60], y[:60]).effect(t[60:], y[60:] + 20)
        >>> round(mean, -2), lower < 200 < upper
        (200.0, True)
        """
        upper, rows, y = check_coverage(coverage), self._fitted_rows(X), read_gapped_targets(y)
        check_consistent_length(rows.narrow, y)
        if not (is_seen := ~np.isnan(y)).any():
            raise ValueError("y has no values: all of them are missing (NaN).")
        narrow, items, fitted = rows.narrow[is_seen], rows.frame.items[is_seen], self._demand.rows
        if np.isin(narrow[:, 0] + 1j * items, fitted.X[:, 0] + 1j * fitted.items).any():
            raise ValueError(
                "X has rows whose targets fit has seen, so the forecast holds their effect. Fit to the "
                "rows before them, or with gaps in their targets."
            )
        total, observed = self._total(narrow, items, upper), float(y[is_seen].sum())
        return Total(observed - total.mean, observed - total.upper, observed - total.lower)

    def backtest(self, X: Any, y: Any, horizon: int, n_cutoffs: int = 3, coverage: float = 0.95) -> Table:
        """Forecast the end of the data from earlier cut-offs, beside repeating the last season.

        A copy is fitted to the rows up to each cut-off. The estimator need not be fitted, and stays as it is.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The history, as for ``fit``.
        y : array-like of shape (n_samples,)
            Its targets.
        horizon : int
            The number of times that are forecast after each cut-off.
        n_cutoffs : int, default=3
            The number of cut-offs. They lie ``horizon`` times apart, and the last forecast ends with X.
        coverage : float, default=0.95
            The probability of the intervals whose coverage is reported.

        Returns
        -------
        Table
            A row for each "cutoff" and one for all, with the columns "rows", "mae", "naive mae", "rmse",
            "naive rmse" and "coverage". It prints as text or HTML, and has ``to_frame()``.

        Examples
        --------
        >>> import numpy as np
        >>> from skbayes import BayesianForecaster
        >>> t = np.arange(100)
        >>> y = t + 10 * (t % 7 == 0) + np.random.default_rng(0).normal(size=100)
        >>> table = BayesianForecaster().backtest(t[:, None], y, horizon=7)
        >>> table["mae"][-1] < table["naive mae"][-1]
        True
        """
        check_scalar(horizon, "horizon", Integral, min_val=1)
        check_scalar(n_cutoffs, "n_cutoffs", Integral, min_val=1)
        upper, model = check_coverage(coverage), clone(self)
        frame = LongFrame.read(model, self._as_table(X), read_gapped_targets(y))

        def forecast(past: Array, future: Array) -> tuple[Array, list[float]]:
            model._learn(frame.take(past))
            (predictive,) = model._predictives(
                new_rows(model._frame, model._design, frame.take(future)), True
            )
            ends = predictive.quantiles(np.array([1 - upper, upper]))
            return np.vstack([predictive.mean(), ends.T]), model._design.periods

        return backtest(frame, forecast, int(horizon), int(n_cutoffs))

    def predict_components(self, X: Any, return_std: bool = False) -> Any:
        """Split the forecast into the trend, each season, the holidays and each other column.

        They are in the units of y, and add up to ``predict``.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to predict.
        return_std : bool, default=False
            Also return the standard deviation of each component.

        Returns
        -------
        means : dict of ndarray of shape (n_samples,)
            Under the names "trend", "season (week)" and so on, "holidays", and those of the columns.
        stds : dict of the same form
            Only with ``return_std``.

        Examples
        --------
        >>> import numpy as np
        >>> import pandas as pd
        >>> from skbayes import BayesianForecaster
        >>> X = pd.DataFrame({"day": pd.date_range("2025-01-06", periods=70)})
        >>> visits = 190 + 70 * (X.day.dt.day_of_week == 0) + np.random.default_rng(0).normal(0, 1, 70)
        >>> model = BayesianForecaster().fit(X, visits)
        >>> parts = model.predict_components(model.future(1))
        >>> {name: round(part[0], -1).item() for name, part in parts.items()}
        {'trend': 200.0, 'season (week)': 60.0}
        """
        rows = self._fitted_rows(X)
        parts = self._demand.parts(rows.narrow, rows.frame.items)
        means, stds = ({name: part[k] for name, part in parts.items()} for k in (0, 1))
        return (means, stds) if return_std else means

    def summary(self, coverage: float = 0.95) -> Report:
        """Describe the fit: its components, the holidays, the shifts of the level and the rows set aside.

        Parameters
        ----------
        coverage : float, default=0.95
            The probability of the intervals whose leave-one-out coverage is reported.

        Returns
        -------
        Report
            It prints as text, or as HTML in a notebook. ``to_frame()`` gives the table of components, and
            ``summary["row"]`` the positions in the training data of the rows that were set aside.
        """
        check_is_fitted(self)
        upper = check_coverage(coverage)
        return report(self._frame, self._design, self._demand, self._places, self._row_labels, upper)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R², the share of the variance of y that the forecast explains.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            New rows.
        y : array-like of shape (n_samples,)
            Their targets. Gaps are skipped.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        float
            At most 1.
        """
        mean, y = self.predict(X), read_gapped_targets(y)
        check_consistent_length(mean, y, sample_weight)
        is_seen = ~np.isnan(y)
        weights = None if sample_weight is None else np.asarray(sample_weight)[is_seen]
        return float(r2_score(y[is_seen], mean[is_seen], sample_weight=weights))

    def _check_rows(self, X: Any) -> NewRows:
        return new_rows(self._frame, self._design, self._frame.like(self, self._as_table(X)))

    def _check_targets(self, y: Any, shape: tuple[int, ...]) -> Array:
        if len(y := read_gapped_targets(y)) != shape[0]:
            raise ValueError(f"y has {len(y)} rows, where X has {shape[0]}.")
        return y[:, None]

    def _n_fitted_outputs(self, X: NewRows) -> int:
        return 1

    def _predictives(self, X: NewRows, include_noise: bool) -> list[Predictive]:
        return [Joined(self._demand.outlooks(X.narrow, X.frame.items, include_noise))]

    def _mean(self, X: NewRows) -> Array:
        return self._predictives(X, True)[0].mean()[:, None]

    def _covariances(self, X: NewRows, include_noise: bool) -> Array:
        return self._demand.covariance(X.narrow, X.frame.items, include_noise)[..., None]

    def _draw(self, X: NewRows, n_samples: int, rng: np.random.Generator, include_noise: bool) -> Array:
        draws = np.empty((len(X.narrow), 1, n_samples))
        for rows, own in self._demand.draws(X.narrow, X.frame.items, n_samples, rng, include_noise):
            draws[rows, 0] = own
        return draws

    def _leave_one_out(self, X: NewRows, y: Array) -> tuple[Array, Array]:
        pairs = (X.frame.values, self._frame.values), (y[:, 0], self._frame.y)
        if not all(np.array_equal(*pair, equal_nan=True) for pair in pairs):
            raise ValueError(
                "predict_loo needs the X and y that fit saw, in the same order; use predict for other rows."
            )
        moments, is_gap = np.empty((2, len(y), 1)), np.isnan(y[:, 0])
        groups = [(self._places, self._demand.left_out(np.ones(len(self._places), bool)))]
        if is_gap.any():
            groups.append(
                (
                    np.flatnonzero(is_gap),
                    Joined(self._demand.outlooks(X.narrow[is_gap], X.frame.items[is_gap])),
                )
            )
        for rows, predictive in groups:
            moments[:, rows, 0] = predictive.mean(), np.sqrt(predictive.variance())
        return moments[0], moments[1]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # It does not claim allow_nan, since a time must not be missing.
        tags.target_tags.multi_output = False
        return tags
