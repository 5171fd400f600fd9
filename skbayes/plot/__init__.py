"""Plots of regressors, searches and bandits. They need matplotlib: ``pip install matplotlib``.

Each function takes ``ax=`` and returns the axes that it drew on.
"""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError("skbayes.plot needs matplotlib. Install it with: pip install matplotlib") from error

from skbayes.plot._bandit import plot_arms, plot_lift, plot_regret, plot_traffic
from skbayes.plot._coefficients import plot_coefficients
from skbayes.plot._components import plot_components
from skbayes.plot._explanation import plot_explanation
from skbayes.plot._forecast import plot_forecast
from skbayes.plot._pareto import plot_pareto
from skbayes.plot._posterior import plot_posterior, plot_prior
from skbayes.plot._regression import plot_calibration, plot_relevance
from skbayes.plot._search import plot_effect, plot_importance, plot_progress, plot_surrogate

__all__ = [
    "plot_arms",
    "plot_calibration",
    "plot_coefficients",
    "plot_components",
    "plot_effect",
    "plot_explanation",
    "plot_forecast",
    "plot_importance",
    "plot_lift",
    "plot_pareto",
    "plot_posterior",
    "plot_prior",
    "plot_progress",
    "plot_regret",
    "plot_relevance",
    "plot_surrogate",
    "plot_traffic",
]
