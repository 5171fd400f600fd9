"""Bayesian estimators that follow scikit-learn's contract."""

from skbayes import _compat as _compat
from skbayes import features as features
from skbayes import kernels as kernels
from skbayes._bandit.estimator import ThompsonBandit
from skbayes._bandit.simulate import simulate_bandit
from skbayes._forecast.estimator import BayesianForecaster
from skbayes._gaussian.distribution import Gaussian
from skbayes._gp.classifier import FeatureGPClassifier
from skbayes._gp.regressor import FeatureGPRegressor
from skbayes._linear.classifier import BayesianLinearClassifier
from skbayes._linear.regressor import BayesianLinearRegressor
from skbayes._optimize.optimizer import BayesianOptimizer
from skbayes._optimize.space.dimensions import Categorical, Integer, Real
from skbayes._optimize.space.rules import AtMost, Sum
from skbayes._search.estimator import BayesSearchCV
from skbayes._search.running.minimize import minimize
from skbayes._search.spaces.default import default_space
from skbayes._search.spaces.models import default_models
from skbayes._search.ties import simplest_tied
from skbayes._utils.stored import StoredPart, publish, tag_private_classes
from skbayes._utils.tables.transformer import TableEncoder

__version__ = "0.2.0"

__all__ = [
    "AtMost",
    "BayesSearchCV",
    "BayesianForecaster",
    "BayesianLinearClassifier",
    "BayesianLinearRegressor",
    "BayesianOptimizer",
    "Categorical",
    "FeatureGPClassifier",
    "FeatureGPRegressor",
    "Gaussian",
    "Integer",
    "Real",
    "StoredPart",
    "Sum",
    "TableEncoder",
    "ThompsonBandit",
    "default_models",
    "default_space",
    "minimize",
    "simplest_tied",
    "simulate_bandit",
]

publish(__name__)
tag_private_classes()
