"""Feature maps that turn a linear model into a non-linear one."""

from skbayes._features._bumps import GaussianFeatures
from skbayes._features._fourier import FourierFeatures
from skbayes._features._relu import ReLUFeatures
from skbayes._neural import NeuralFeatures

__all__ = ["FourierFeatures", "GaussianFeatures", "NeuralFeatures", "ReLUFeatures"]
