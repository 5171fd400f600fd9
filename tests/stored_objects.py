"""One fitted object of each kind, and questions for it. Run this file to pickle them for a new release."""

import gzip
import pickle
from pathlib import Path

import numpy as np
from sklearn.gaussian_process.kernels import RBF, DotProduct, ExpSineSquared, Matern
from sklearn.linear_model import Ridge

import skbayes
from skbayes import (
    BayesianLinearRegressor,
    BayesianOptimizer,
    BayesSearchCV,
    FeatureGPRegressor,
    Gaussian,
    Integer,
    Real,
    ThompsonBandit,
    simplest_tied,
)
from skbayes.features import FourierFeatures, GaussianFeatures, NeuralFeatures, ReLUFeatures
from skbayes.kernels import IntegratedWiener

STEPS = np.arange(1, 31)
X = np.column_stack([STEPS * 0.618 % 1, STEPS * 0.414 % 1])
y = np.sin(3 * X[:, 0]) + X[:, 1] + 0.1 * np.cos(STEPS**2)
NEW = X[:4] + 0.05
ARMS = np.array(["a", "b", "c"])[STEPS % 3]


def regressor(model, n_columns=2):
    def question(fitted):
        answers = [*fitted.predict(NEW[:, :n_columns], return_std=True), fitted.noise_variance_]
        answers.append(fitted.predict_interval(NEW[:, :n_columns]))
        if hasattr(fitted, "partial_fit"):
            answers.append(fitted.partial_fit(NEW, y[:4]).coef_)
        return answers

    return lambda: model.fit(X[:, :n_columns], y), question


def process(n_columns=2, **settings):
    return regressor(FeatureGPRegressor(random_state=0, **settings), n_columns)


def transformer(model):
    return lambda: model.fit(X, y), lambda fitted: [fitted.transform(NEW)]


def bandit(contextual, **settings):
    old, new = (X, NEW) if contextual else (None, None)

    def question(fitted):
        before = [fitted.predict_proba(new), fitted.pulls_]
        return [*before, fitted.partial_fit(new, ARMS[:4], reward=[0, 1, 1, 0]).predict_reward(new)]

    return lambda: ThompsonBandit(random_state=0, **settings).fit(old, ARMS, reward=y > 1), question


def optimizer():
    fitted = BayesianOptimizer({"x": Real(0, 1), "k": Integer(1, 9), "kind": ["a", None]}, random_state=0)
    batch = fitted.ask(6)
    fitted.tell(batch[:5], [params["x"] + params["k"] for params in batch[:5]])
    return fitted


def ask_optimizer(fitted):
    fitted.tell(
        fitted.ask(), 99
    )  # what it proposes may improve with a release; that it goes on may not change
    return [[value for _, value in fitted.history_], fitted.best_params_["x"]]


def search():
    space = {"alpha": Real(1e-3, 10, "log-uniform"), "fit_intercept": [True, False]}
    return BayesSearchCV(Ridge(), space, n_iter=8, refit=simplest_tied("alpha"), random_state=0).fit(X, y)


def ask_search(fitted):
    summary = fitted.summary()
    return [fitted.predict(NEW), fitted.cv_results_["mean_test_score"], summary.best_score, summary.n_fits]


RECIPES = {
    **{f"linear-{prior}": regressor(BayesianLinearRegressor(prior)) for prior in ("ridge", "ard", "flat")},
    "linear-given": regressor(BayesianLinearRegressor(Gaussian([0, 1], np.eye(2)))),
    **{f"gp-{solver}": process(solver=solver) for solver in ("cholesky", "cg", "neighbors")},
    **{f"gp-{solver}": process(solver=solver, solver_size=20) for solver in ("inducing", "fourier")},
    "gp-kalman": process(1, kernel=Matern() + IntegratedWiener(), solver="kalman"),
    "gp-composed": process(1, kernel=RBF() * ExpSineSquared() + DotProduct()),
    "gp-features": process(features=ReLUFeatures(4)),
    "features-relu": transformer(ReLUFeatures(3)),
    "features-gaussian": transformer(GaussianFeatures(4, random_state=0)),
    "features-fourier": transformer(FourierFeatures(4, random_state=0)),
    "features-neural": transformer(NeuralFeatures((4, 4), random_state=0)),
    "bandit-beta": bandit(False),
    "bandit-logistic": bandit(True),
    "bandit-normal": bandit(False, likelihood="gaussian", half_life=50),
    "bandit-linear": bandit(True, likelihood="gaussian"),
    "bandit-features": bandit(True, likelihood="gaussian", features=FourierFeatures(4, random_state=0)),
    "gaussian": (lambda: Gaussian([1, 2], [[2, 1], [1, 3]]), lambda g: [g.mean, g.cov, g.logpdf(NEW)]),
    "optimizer": (optimizer, ask_optimizer),
    "search": (search, ask_search),
}

if __name__ == "__main__":
    folder = Path(__file__).parent / "fixtures" / "pickles" / skbayes.__version__
    folder.mkdir(parents=True)  # a release's pickles are never written again
    for name, (make, question) in RECIPES.items():
        fitted = make()
        answers = question(pickle.loads(pickle.dumps(fitted)))
        (folder / f"{name}.pkl.gz").write_bytes(gzip.compress(pickle.dumps((fitted, answers)), mtime=0))
