"""Kernels that scikit-learn lacks. They combine with its own and work in its Gaussian processes."""

from skbayes._gp.kernels.columns import OnColumns
from skbayes._gp.kernels.structural import IntegratedWiener, Seasonal, Trend
from skbayes._utils.stored import publish

__all__ = ["IntegratedWiener", "OnColumns", "Seasonal", "Trend"]

publish(__name__)
