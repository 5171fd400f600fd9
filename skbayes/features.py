"""Feature maps that turn a linear model into a non-linear one."""

from skbayes._features.bumps import GaussianFeatures
from skbayes._features.fourier import FourierFeatures
from skbayes._features.neural import NeuralFeatures
from skbayes._features.relu import ReLUFeatures
from skbayes._features.trees import TreeFeatures
from skbayes._utils.stored import publish

__all__ = ["FourierFeatures", "GaussianFeatures", "NeuralFeatures", "ReLUFeatures", "TreeFeatures"]

publish(__name__)
