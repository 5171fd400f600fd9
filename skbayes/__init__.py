"""Bayesian estimators that follow scikit-learn's contract."""

from skbayes import features as features
from skbayes import kernels as kernels
from skbayes._bandit._estimator import ThompsonBandit
from skbayes._bandit._simulate import simulate_bandit
from skbayes._gaussian._distribution import Gaussian
from skbayes._gp_regressor import FeatureGPRegressor
from skbayes._linear import BayesianLinearRegressor
from skbayes._optimize._dimensions import Categorical, Integer, Real
from skbayes._optimize._minimize import minimize
from skbayes._optimize._optimizer import BayesianOptimizer
from skbayes._search._estimator import BayesSearchCV
from skbayes._search._ties import simplest_tied

__version__ = "0.1.0"

__all__ = [
    "BayesSearchCV",
    "BayesianLinearRegressor",
    "BayesianOptimizer",
    "Categorical",
    "FeatureGPRegressor",
    "Gaussian",
    "Integer",
    "Real",
    "ThompsonBandit",
    "minimize",
    "simplest_tied",
    "simulate_bandit",
]
