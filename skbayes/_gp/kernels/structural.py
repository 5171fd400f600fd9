"""scikit-learn kernels on one column: the parts of a structural time series model (Harvey 1989)."""

from abc import abstractmethod
from datetime import timedelta
from functools import reduce
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.gaussian_process import kernels as sk

from skbayes._gp.kernels.base import Kernel, Scaled, Sum
from skbayes._gp.kernels.elementary import Line, Ones, RandomWalk, Wiener, Zero, integrated_wiener
from skbayes._gp.kernels.parameters import MAX_SCALE, Parameter, parts_of
from skbayes._gp.kernels.season import Season
from skbayes._gp.kernels.stationary import Matern
from skbayes._utils.memory import check_memory
from skbayes._utils.stored import Stored
from skbayes._utils.tables.calendar import DAY, MONTHS_IN
from skbayes._utils.tables.dates import times_as_seconds
from skbayes._utils.typing import Array

YEAR = 365.2425 * DAY  # the mean of the Gregorian calendar
CALENDAR = {  # in seconds
    "minute": 60.0,
    "hour": 3600.0,
    "day": DAY,
    "week": 7 * DAY,
    "month": YEAR / 12,
    "quarter": YEAR / 4,
    "year": YEAR,
}
USUAL_HARMONICS = 12  # A season has at least this many, unless its rows lie too far apart to show them.
MAX_GIVEN_HARMONICS = 1000  # the largest n_harmonics that is accepted


def as_length(value: Any, name: str) -> float:
    """Return a number as it is, and a duration or a calendar name in seconds."""
    length = None
    if isinstance(value, str):
        length = CALENDAR.get(value)
    elif isinstance(value, timedelta | np.timedelta64):
        length = float(times_as_seconds(value))
    elif isinstance(value, Real) and not isinstance(value, bool):
        length = float(value)
    if length is None or not 1 / MAX_SCALE < length < MAX_SCALE:
        raise ValueError(
            f"{name} must be None, a positive number, a Timedelta or one of {list(CALENDAR)}; got {value!r}."
        )
    return length


def uneven_calendar(period: float) -> str | None:
    """Return the name of a period if it is the mean length of a month, a quarter or a year."""
    return next((name for name in MONTHS_IN if CALENDAR[name] == period), None)


class OneColumnKernel(Stored, sk.Kernel):
    """scikit-learn's interface to a kernel on one column."""

    @abstractmethod
    def _covariance(self, A: Array, B: Array) -> Array:
        """Return the covariances of the times (..., n, 1) and (..., m, 1)."""

    def __call__(self, X: Any, Y: Any = None, eval_gradient: bool = False) -> Any:
        """Return the kernel matrix and, on request, its gradient.

        Parameters
        ----------
        X : array-like of shape (n_samples_X, 1)
            The left argument.
        Y : array-like of shape (n_samples_Y, 1), default=None
            The right argument; X if None.
        eval_gradient : bool, default=False
            Also return the gradient with respect to the log of a free amplitude. Y must be None. It is empty
            for a ``Trend`` or a ``Seasonal``, which scikit-learn's optimiser leaves alone.

        Returns
        -------
        K : ndarray of shape (n_samples_X, n_samples_Y)
            The covariances.
        K_gradient : ndarray of shape (n_samples_X, n_samples_X, n_dims)
            Only with ``eval_gradient``.
        """
        if eval_gradient and Y is not None:
            raise ValueError("The gradient can only be evaluated when Y is None.")
        A = self._times(X)
        B = A if Y is None else self._times(Y)
        check_memory(len(A) * len(B), "Pass fewer rows in X, or use diag.")
        K = self._covariance(A, B)
        return (K, np.repeat(2 * K[:, :, None], self.n_dims, axis=2)) if eval_gradient else K

    def diag(self, X: Any) -> Array:
        """Return the prior variance of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, 1)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            The diagonal of ``self(X)``.
        """
        times = self._times(X)[:, None]
        return self._covariance(times, times)[:, 0, 0]

    def is_stationary(self) -> bool:
        """Return False: the variance grows with the distance from the origin."""
        return False

    def _times(self, X: Any) -> Array:
        X = np.asarray(times_as_seconds(X), dtype=np.float64)
        if X.ndim != 2 or X.shape[1] != 1 or not np.isfinite(X).all():
            raise ValueError(
                f"{type(self).__name__} takes one input column without gaps, shape (n, 1); got shape "
                f"{X.shape}. Choose a column with OnColumns."
            )
        return X


class IntegratedWiener(OneColumnKernel):
    r"""The integral of Brownian motion: the prior behind the cubic smoothing spline.

    For times :math:`a, b \ge 0` measured from the origin, and the amplitude :math:`\theta`,

    .. math:: k(a, b) = \theta^2 \left( \min(a, b)^3 / 3 + |a - b| \min(a, b)^2 / 2 \right).

    The function and its slope are zero at the origin. Left of it runs an independent mirror image of the
    process. Add a vague linear trend, such as ``1e4 * DotProduct()``, and the posterior mean is the cubic
    smoothing spline with the penalty ``noise_variance / amplitude**2``, wherever the origin lies.

    The kernel takes one input column.

    Parameters
    ----------
    amplitude : float, default=1.0
        The standard deviation of the change in slope over one unit of the input.
    amplitude_bounds : pair of floats or "fixed", default=(1e-5, 1e5)
        The range in which the amplitude is learned.
    origin : float or None, default=None
        Where the process starts. With None, :class:`~skbayes.FeatureGPRegressor` places it left of the
        data when it learns the kernel, and reports it in ``kernel_``; in every other use None means 0.

    Examples
    --------
    >>> from skbayes.kernels import IntegratedWiener
    >>> IntegratedWiener(amplitude=3.0)([[1.0], [2.0]]).round(2).tolist()
    [[3.0, 7.5], [7.5, 24.0]]
    """

    def __init__(
        self,
        amplitude: float = 1.0,
        amplitude_bounds: tuple[float, float] | str = (1e-5, 1e5),
        origin: float | None = None,
    ) -> None:
        self.amplitude = amplitude
        self.amplitude_bounds = amplitude_bounds
        self.origin = origin

    @property
    def hyperparameter_amplitude(self) -> sk.Hyperparameter:
        """The description of the amplitude that scikit-learn's optimiser reads."""
        return sk.Hyperparameter("amplitude", "numeric", self.amplitude_bounds)

    def __repr__(self) -> str:
        origin = "" if self.origin is None else f", origin={self.origin:.10g}"
        return f"{type(self).__name__}(amplitude={self.amplitude:.3g}{origin})"

    def _covariance(self, A: Array, B: Array) -> Array:
        origin = 0.0 if self.origin is None else self.origin
        if not isinstance(origin, Real) or not np.isfinite(float(origin)):
            raise ValueError(f"origin must be None or a finite number in the units of X; got {origin!r}.")
        with np.errstate(over="ignore", invalid="ignore"):
            K = integrated_wiener(A - float(origin), B.swapaxes(-1, -2) - float(origin), self.amplitude)
        if not np.isfinite(K).all():
            raise ValueError(
                "IntegratedWiener's variance, amplitude² |X - origin|³ / 3, is not finite: rescale X, or "
                "lower amplitude."
            )
        return K


class StructuralKernel(OneColumnKernel):
    """A kernel on one column of times. A fit learns whichever parameters are None, and keeps the others."""

    @abstractmethod
    def _translate(self) -> tuple[Kernel, list[Parameter]]:
        """Return the fast form, with stand-ins for what is None, and what the entries of its theta mean."""

    def _covariance(self, A: Array, B: Array) -> Array:
        fast = self._translate()[0]
        return fast.matrix(A, B) if A.ndim == 2 else fast(A, B)

    def __repr__(self) -> str:
        given = [
            f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={value!r}"
            for name, value in self.get_params().items()
            if value is not None and name != "origin"
        ]
        return f"{type(self).__name__}({', '.join(given)})"

    def _number(self, name: str, stand_in: float, may_be_zero: bool = True) -> float:
        """Return a parameter after a check, or the stand-in if it is None."""
        value = getattr(self, name)
        if value is None:
            return stand_in
        if not isinstance(value, Real) or not (
            1 / MAX_SCALE < float(value) < MAX_SCALE or (may_be_zero and value == 0)
        ):
            allowed = "None, 0 or a positive number" if may_be_zero else "None or a positive number"
            raise ValueError(f"{name} of {type(self).__name__} must be {allowed}; got {value!r}.")
        return float(value)


class Trend(StructuralKernel):
    """The trend of a series: a line whose level and slope drift, plus deviations that pass.

    It continues at its latest level and slope, within a band that widens with the horizon. This is the local
    linear trend of Harvey (1989) plus an autoregressive term. It takes one column, of dates or numbers.

    :class:`~skbayes.FeatureGPRegressor` learns whichever parameters are None, under priors that are scaled
    to the series. The others stay as given, and 0 removes a part. Sizes are standard deviations in the units
    of y. See :ref:`structural-kernels`.

    Parameters
    ----------
    level : float, default=None
        How far the level at the origin may lie from the model's mean.
    slope : float, default=None
        The size of the slope at the origin, per step.
    level_drift : float, default=None
        The lasting change of the level in one step: a random walk.
    slope_drift : float, default=None
        The lasting change of the slope in one step: an integrated Wiener process.
    deviation : float, default=None
        The size of the deviations that pass: an Ornstein-Uhlenbeck process.
    memory : float, default=None
        The number of steps in which they fade by a factor of e.
    step : float, Timedelta or calendar name, default=None
        The unit of time of the parameters above. None is the median distance between the rows.
    origin : float or date, default=None
        Where the trend starts, in both directions. None is the first row.

    Examples
    --------
    >>> import numpy as np
    >>> from skbayes import FeatureGPRegressor
    >>> from skbayes.kernels import Trend
    >>> t = np.arange(50.0)
    >>> y = 100 + 2 * t + np.random.default_rng(0).normal(size=50)
    >>> model = FeatureGPRegressor(Trend()).fit(t[:, None], y)
    >>> mean, std = model.predict([[55.0], [60.0]], return_std=True)
    >>> mean.round(-1).tolist(), bool(std[0] < std[1])
    ([210.0, 220.0], True)
    """

    def __init__(
        self,
        *,
        level: float | None = None,
        slope: float | None = None,
        level_drift: float | None = None,
        slope_drift: float | None = None,
        deviation: float | None = None,
        memory: float | None = None,
        step: Any = None,
        origin: Any = None,
    ) -> None:
        self.level = level
        self.slope = slope
        self.level_drift = level_drift
        self.slope_drift = slope_drift
        self.deviation = deviation
        self.memory = memory
        self.step = step
        self.origin = origin

    def _translate(self) -> tuple[Kernel, list[Parameter]]:
        step = 1.0 if self.step is None else as_length(self.step, "step of Trend")
        origin, memory = self._origin(), self._number("memory", 10.0, may_be_zero=False)
        # For each part: its size if nothing is known, its kernel, and the power of time in its variance.
        parts: dict[str, tuple[float, Kernel, int]] = {
            "level": (1.0, Ones(), 0),
            "slope": (0.1, Line(origin), 2),
            "level_drift": (0.2, RandomWalk(origin), 1),
            "slope_drift": (0.003, Wiener(origin), 3),
            "deviation": (0.2, Matern(np.array([memory * step]), nu=0.5), 0),
        }
        terms: list[Kernel] = []
        parameters = []
        for name, (stand_in, kernel, time_power) in parts.items():
            if size := self._number(name, stand_in):
                unit = step ** (-time_power / 2)
                terms.append(Scaled((size * unit) ** 2, kernel))
                parameters.append(Parameter(name, "amplitude", None, power=2, unit=unit))
        if self.deviation != 0:
            parameters.append(Parameter("memory", "other", None, unit=step))
        return reduce(Sum, terms) if terms else Zero(), parameters

    def _origin(self) -> float:
        origin = np.asarray(times_as_seconds(self.origin or 0.0))
        if origin.shape or origin.dtype.kind not in "iuf" or not np.isfinite(origin):
            raise ValueError(f"origin of Trend must be None, a finite number or a date; got {self.origin!r}.")
        return float(origin)


class Seasonal(StructuralKernel):
    """A pattern that repeats with some period, averages to zero over it, and may slowly change its shape.

    It is a sum of harmonics whose coefficients drift. It takes one column, of dates or numbers. Seasons add:
    without a period, it becomes a sum in ``kernel_`` if the series has several clear seasons.

    :class:`~skbayes.FeatureGPRegressor` learns whichever parameters are None, under priors that are scaled
    to the series. The others stay as given. See :ref:`structural-kernels`.

    Parameters
    ----------
    period : float, Timedelta or str, default=None
        On dates, a Timedelta or one of "minute", "hour", "day", "week", "month", "quarter" and "year". These
        follow the calendar and the local clock. On numbers, a number in their unit. None finds it.
    amplitude : float, default=None
        The standard deviation of the pattern, in the units of y.
    smoothness : float, default=None
        The variance of the j-th harmonic is proportional to ``j ** -smoothness``.
    memory : float, default=None
        The number of periods after which the pattern's correlation with itself has fallen to 1 / e. A large
        one, such as 1e9, keeps the pattern fixed, and gives its slope a standard deviation.
    n_harmonics : int, default=None
        The number of harmonics. None takes 12, fewer if the rows are too far apart to show that many, and up
        to 84 if the data have finer detail.

    Examples
    --------
    >>> import numpy as np
    >>> from skbayes import FeatureGPRegressor
    >>> from skbayes.kernels import Seasonal, Trend
    >>> days = np.arange("2024-01-01", "2024-04-01", dtype="datetime64[D]")
    >>> visits = 200 + 80 * np.is_busday(days) + np.random.default_rng(0).normal(0, 5, len(days))
    >>> model = FeatureGPRegressor(Trend() + Seasonal()).fit(days[:, None], visits)
    >>> model.kernel_.k2.period
    'week'
    """

    def __init__(
        self,
        period: Any = None,
        *,
        amplitude: float | None = None,
        smoothness: float | None = None,
        memory: float | None = None,
        n_harmonics: int | None = None,
    ) -> None:
        self.period = period
        self.amplitude = amplitude
        self.smoothness = smoothness
        self.memory = memory
        self.n_harmonics = n_harmonics

    def is_stationary(self) -> bool:
        """Return True: the covariance depends on the lag alone."""
        return True

    def _translate(self) -> tuple[Kernel, list[Parameter]]:
        n_harmonics = USUAL_HARMONICS if self.n_harmonics is None else self.n_harmonics
        if not isinstance(n_harmonics, Integral) or not 1 <= n_harmonics <= MAX_GIVEN_HARMONICS:
            raise ValueError(
                f"n_harmonics of Seasonal must be None or a whole number from 1 to {MAX_GIVEN_HARMONICS}; "
                f"got {n_harmonics!r}."
            )
        smoothness = self._number("smoothness", 1.0, may_be_zero=False)
        memory = self._number("memory", 100.0, may_be_zero=False)
        if not (amplitude := self._number("amplitude", 1.0)):
            return Zero(), []
        if self.period is None:
            raise ValueError("Seasonal can find its period only in a fit. Fit first, or give period.")
        period = as_length(self.period, "period of Seasonal")
        season = Season(period, n_harmonics, smoothness, memory, uneven_calendar(period))
        others = [Parameter(name, "other", None) for name in ("smoothness", "memory")]
        return Scaled(amplitude**2, season), [Parameter("amplitude", "amplitude", None, power=2), *others]


def follows_the_clock(kernel: Any) -> bool:
    """Return whether the kernel has a season that is, or may turn out to be, one of the calendar."""

    def is_calendar(season: Seasonal) -> bool:
        if season.period is None:
            return season.amplitude != 0
        length = as_length(season.period, "period of Seasonal")
        return 0 in (DAY % length, length % DAY) or uneven_calendar(length) is not None

    return any(is_calendar(part) for part in parts_of(kernel) if isinstance(part, Seasonal))


def scales_itself(kernel: Any, kind: type = StructuralKernel) -> bool:
    """Return whether the kernel has a ``Trend`` or a ``Seasonal`` anywhere in it, or one of this ``kind``."""
    return any(isinstance(part, kind) for part in parts_of(kernel))
