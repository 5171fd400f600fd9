"""How the pickles of earlier releases load today.

A pickle names each class by its module, so ``MOVED`` says where the classes of 0.1.0 are now. Where fitted
state has changed since, a migration of the public class that holds it brings it up to date.
"""

from __future__ import annotations

import pkgutil
import sys
from dataclasses import replace
from types import ModuleType, SimpleNamespace
from typing import Any

from skbayes._bandit.diagnostics.timeline import Timeline
from skbayes._bandit.estimator import ThompsonBandit
from skbayes._bandit.rewards.base import ModelSpec
from skbayes._gaussian.likelihoods.normal import Normal
from skbayes._gaussian.weights import GaussianWeights
from skbayes._gp.observation.output import Output, rows_of_output
from skbayes._gp.regressor import FeatureGPRegressor
from skbayes._linear.posterior import CoefficientPosterior, DualWeights
from skbayes._linear.regressor import BayesianLinearRegressor
from skbayes._linear.terms import plain_encoder
from skbayes._optimize.optimizer import BayesianOptimizer
from skbayes._optimize.space.format_1 import points_from_format_1
from skbayes._optimize.space.space import Space
from skbayes._search.estimator import BayesSearchCV
from skbayes._utils.stored import migration
from skbayes._utils.tables.encoder import ColumnEncoder

# From "module:class" in 0.1.0 to the same today. None marks a class that is gone.
MOVED: dict[str, str | None] = {
    "_bandit._beta:BetaModel": "_bandit.rewards.beta:BetaModel",
    "_bandit._estimator:ThompsonBandit": "_bandit.estimator:ThompsonBandit",
    "_bandit._featurized:FeaturizedModel": "_bandit.rewards.featurized:FeaturizedModel",
    "_bandit._logistic:LogisticModel": "_bandit.rewards.logistic:LogisticModel",
    "_bandit._model:Feedback": "_bandit.rewards.base:Feedback",
    "_bandit._normal:NormalModel": "_bandit.rewards.normal:NormalModel",
    "_bandit._off_policy:PolicyValue": "_bandit.off_policy:PolicyValue",
    "_bandit._simulate:Simulation": "_bandit.simulate:Simulation",
    "_bandit._summary:_ArmTable": "_bandit.summary:_ArmTable",
    "_bandit._weights:ArmWeights": None,
    "_bandit._weights:ContextScale": "_bandit.rewards.scale:ContextScale",
    "_features._bumps:GaussianFeatures": "_features.bumps:GaussianFeatures",
    "_features._fourier:FourierFeatures": "_features.fourier:FourierFeatures",
    "_features._relu:ReLUFeatures": "_features.relu:ReLUFeatures",
    "_gaussian._distribution:Gaussian": "_gaussian.distribution:Gaussian",
    "_gp._calibration:Calibration": "_gp.fitting.calibration:Calibration",
    "_gp._cg:CGPosterior": "_gp.solvers.cg.solver:CGPosterior",
    "_gp._cg_recycle:Subspace": "_gp.solvers.cg.recycle:DeflationSpace",
    "_gp._cg_system:System": "_gp.solvers.cg.system:KernelSystem",
    "_gp._cholesky:CholeskyPosterior": "_gp.solvers.cholesky:CholeskyPosterior",
    "_gp._data:Data": "_gp.data:Data",
    "_gp._elementary:Foreign": "_gp.kernels.elementary:Foreign",
    "_gp._elementary:Linear": "_gp.kernels.elementary:Linear",
    "_gp._elementary:Ones": "_gp.kernels.elementary:Ones",
    "_gp._elementary:Wiener": "_gp.kernels.elementary:Wiener",
    "_gp._kalman_algebra:Belief": "_gp.solvers.kalman.algebra:StateMoments",
    "_gp._kalman_algebra:Likelihood": "_gp.solvers.kalman.algebra:StateInformation",
    "_gp._kalman_posterior:KalmanPosterior": "_gp.solvers.kalman.posterior:KalmanPosterior",
    "_gp._kernel:Product": "_gp.kernels.base:Product",
    "_gp._kernel:Scaled": "_gp.kernels.base:Scaled",
    "_gp._kernel:Sum": "_gp.kernels.base:Sum",
    "_gp._low_rank:Basis": "_gp.solvers.low_rank:Basis",
    "_gp._low_rank:LowRankPosterior": "_gp.solvers.low_rank:LowRankPosterior",
    "_gp._neighbors:NeighborPosterior": "_gp.solvers.neighbors:NeighborPosterior",
    "_gp._prior:Prior": "_gp.prior:Prior",
    "_gp._rows:TrainingRows": "_gp.rows:TrainingRows",
    "_gp._stationary:Matern": "_gp.kernels.stationary:Matern",
    "_gp._stationary:Periodic": "_gp.kernels.stationary:Periodic",
    "_gp._stationary:RationalQuadratic": "_gp.kernels.stationary:RationalQuadratic",
    "_gp._weight_space:WeightPosterior": "_gp.solvers.weight_space:WeightPosterior",
    "_gp_regressor:FeatureGPRegressor": "_gp.regressor:FeatureGPRegressor",
    "_linear._estimator:BayesianLinearRegressor": "_linear.regressor:BayesianLinearRegressor",
    "_linear._posterior:FactoredSpread": None,
    "_linear._posterior:Posterior": None,
    "_linear._posterior:WideSpread": None,
    "_linear._problem:WideDesign": "_linear.problem:WideDesign",
    "_linear._rows:HeldRows": "_linear.rows:HeldRows",
    "_linear._rows:RowSummary": "_linear.rows:RowSummary",
    "_linear._rows:Triangle": "_linear.rows:QRTriangle",
    "_neural:NeuralFeatures": "_features.neural:NeuralFeatures",
    "_optimize._dimensions:Categorical": "_optimize.space.dimensions:Categorical",
    "_optimize._dimensions:Integer": "_optimize.space.dimensions:Integer",
    "_optimize._dimensions:Real": "_optimize.space.dimensions:Real",
    "_optimize._optimizer:BayesianOptimizer": "_optimize.optimizer:BayesianOptimizer",
    "_report:Report": "_utils.reports:Report",
    "_report:Table": "_utils.reports:Table",
    "_search._estimator:BayesSearchCV": "_search.estimator:BayesSearchCV",
    "_search._summary:SearchSummary": "_search.reporting.summary:SearchSummary",
    "_search._ties:SimplestTied": "_search.ties:SimplestTied",
}


class Retired(SimpleNamespace):
    """The attributes of an object whose class is gone, for the migration of its owner to read."""


class FormerModule(ModuleType):
    """Answers the unpickler for a module of 0.1.0."""

    def __getattr__(self, name: str) -> Any:
        key = f"{self.__name__.removeprefix('skbayes.')}:{name}"
        if key not in MOVED:
            raise AttributeError(f"{self.__name__} is a module of skbayes 0.1.0, and has no {name}.")
        return Retired if MOVED[key] is None else pkgutil.resolve_name(f"skbayes.{MOVED[key]}")


for _path in {f"skbayes.{key.partition(':')[0]}" for key in MOVED}:
    sys.modules[_path] = FormerModule(_path)


@migration(BayesianLinearRegressor, from_format=1)
def _join_coefficients_and_covariance(model: Any) -> None:
    if not hasattr(model, "_posterior"):
        return
    old, spread = model._posterior, model._posterior.spread
    weights: GaussianWeights | DualWeights
    if hasattr(spread, "basis"):
        weights = GaussianWeights(old.coef.T, spread.basis, spread.variances)
    else:
        weights = DualWeights(
            old.coef.T, spread.design, spread.vectors, spread.strengths, spread.penalty, spread.prior
        )
    model._posterior = CoefficientPosterior(
        weights, old.noise, old.dof, old.prior_variance, old.log_evidence, old.blind
    )
    model._level_dispersion = vars(model).pop("_mean_spread")


@migration(FeatureGPRegressor, from_format=1)
def _join_weights_and_root(model: Any) -> None:
    """Posteriors over weights held the mean and the covariance's root as two fields."""
    for posterior in vars(model).get("_posteriors", ()):
        if "root" in vars(posterior):
            posterior.weights = GaussianWeights(posterior.weights, vars(posterior).pop("root"))


@migration(FeatureGPRegressor, from_format=1)
def _add_encoder(model: Any) -> None:
    """Every column was a number, unless X went to ``features``."""
    if hasattr(model, "features_"):
        plain = ColumnEncoder.for_numbers(model.n_features_in_, getattr(model, "feature_names_in_", None))
        model._encoder = plain if model.features_ is None else None


@migration(FeatureGPRegressor, from_format=1)
def _add_likelihood(model: Any) -> None:
    """The noise was always Gaussian."""
    if "_posteriors" in vars(model):
        posteriors, words = vars(model).pop("_posteriors"), Normal().describe()
        model._outputs = [
            Output(posterior, rows_of_output(model._rows, k)) for k, posterior in enumerate(posteriors)
        ]
        model.likelihood_ = words if model._y_ndim == 1 else [words] * len(posteriors)
        model._row_labels, model._learned_count = None, float(model._rows.counts.sum())


@migration(BayesianOptimizer, from_format=1)
def _widen_points_of_optimizer(optimizer: Any) -> None:
    for name in ("_initial", "_told", "_pending"):
        setattr(optimizer, name, list(points_from_format_1(optimizer._space, getattr(optimizer, name))))


@migration(BayesSearchCV, from_format=1)
def _widen_points_of_search(search: Any) -> None:
    if record := vars(search).get("_history"):
        record["points"] = points_from_format_1(Space(record["grid"]), record["points"])


@migration(ThompsonBandit, from_format=1)
def _gather_model_spec(bandit: Any) -> None:
    """The likelihood and the priors were loose attributes, and the arms' weights had a class of their own."""
    if not hasattr(bandit, "_model"):
        return
    likelihood, priors, model = vars(bandit).pop("_likelihood"), vars(bandit).pop("_priors"), bandit._model
    # Only rates took a prior; other bandits held a placeholder.
    bandit._spec = ModelSpec(likelihood, priors if likelihood == "bernoulli" else priors * float("nan"))
    bandit._timeline, bandit._arm_encoder = Timeline.empty(len(priors)), None
    if hasattr(bandit, "n_features_in_"):
        bandit._encoder = ColumnEncoder.for_numbers(
            bandit.n_features_in_, vars(bandit).get("feature_names_in_")
        )
    if hasattr(model, "inner"):
        del vars(model)["likelihood"], vars(model)["priors"]
        vars(model)["spec"], model = bandit._spec, model.inner
    if isinstance(weights := getattr(model, "weights", None), Retired):
        vars(model)["weights"] = GaussianWeights(weights.means, weights.roots)


@migration(BayesianLinearRegressor, from_format=2)
@migration(FeatureGPRegressor, from_format=2)
@migration(ThompsonBandit, from_format=2)
def _allow_times_for_numbers(model: Any) -> None:
    """Format 1 took dates as plain seconds. Its models, also if saved again, have no encoder or no means."""
    is_linear = isinstance(model, BayesianLinearRegressor) and hasattr(model, "n_features_in_")
    lacks_encoder = is_linear and "_encoder" not in vars(model)
    if encoder := plain_encoder(model) if lacks_encoder else vars(model).get("_encoder"):
        columns = (
            column._replace(may_hold_times=column.kind == "number" and (lacks_encoder or not column.fill))
            for column in encoder.columns
        )
        model._encoder = replace(encoder, columns=tuple(columns))
