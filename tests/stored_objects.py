"""One fitted object of each kind, and questions for it. Run this file to pickle them for a new release."""

import gzip
import pickle
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.gaussian_process.kernels import (
    RBF,
    DotProduct,
    ExpSineSquared,
    Matern,
    PairwiseKernel,
    RationalQuadratic,
    WhiteKernel,
)
from sklearn.linear_model import Ridge

import skbayes
from skbayes import (
    BayesianLinearRegressor,
    BayesianOptimizer,
    BayesSearchCV,
    Categorical,
    FeatureGPClassifier,
    FeatureGPRegressor,
    Gaussian,
    Integer,
    Real,
    ThompsonBandit,
    minimize,
    simplest_tied,
    simulate_bandit,
)
from skbayes.features import FourierFeatures, GaussianFeatures, NeuralFeatures, ReLUFeatures
from skbayes.kernels import IntegratedWiener, OnColumns, Seasonal, Trend

STEPS = np.arange(1, 31)
X = np.column_stack([STEPS * 0.618 % 1, STEPS * 0.414 % 1])
y = np.sin(3 * X[:, 0]) + X[:, 1] + 0.1 * np.cos(STEPS**2)
NEW = X[:4] + 0.05
ARMS = np.array(["a", "b", "c"])[STEPS % 3]


def regressor(model, n_columns=2):
    def question(fitted):
        answers = [*fitted.predict(NEW[:, :n_columns], return_std=True), fitted.noise_variance_]
        answers.append(fitted.predict_interval(NEW[:, :n_columns]))
        if isinstance(fitted, BayesianLinearRegressor):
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


def wide(prior, container=np.asarray):
    """A linear model with more columns than rows, which holds on to its rows."""
    rows = np.cos(np.outer(STEPS, np.arange(1, 41)) * 0.37)

    def question(fitted):
        before = [*fitted.predict(rows[20:], return_std=True), fitted.coef_interval()]
        return [*before, fitted.partial_fit(container(rows[12:16]), y[12:16]).coef_]

    return lambda: BayesianLinearRegressor(prior).fit(container(rows[:12]), y[:12]), question


def ask_choices(choices):
    return [BayesianOptimizer({"k": choices}, random_state=0).ask()["k"] in (1, 2, 4), choices.choices]


def simulation():
    return simulate_bandit(ThompsonBandit(["a", "b"]), [0.2, 0.6], n_rounds=20, random_state=0)


def report(make, *names):
    return make, lambda stored: [*(stored[name] for name in names), len(repr(stored)) > 50]


TARGETS = np.column_stack([y, 5 - y**2])
DAYS = np.datetime64("2024-01-01") + STEPS[:, None]
# Text, numbers with gaps, and plain numbers. An array of objects pickles alike under every pandas.
TABLE = np.array([ARMS.tolist(), np.where(STEPS % 7, X[:, 0], np.nan), X[:, 1]], dtype=object).T
NEW_TABLE = np.array([["a", 0.3, 0.2], ["unseen", np.nan, 0.7]], dtype=object)
COUNTS = np.floor(np.exp(2 * y - 1.5))


def on_rows(model, rows, target, new):
    """A regressor, asked for its whole predictive distribution."""

    def question(fitted):
        return [*fitted.predict(new, return_std=True), fitted.predict_quantiles(new, [0.1, 0.9])]

    return lambda: model.fit(rows, target), question


def with_gaps(prior):
    """A linear model that saw gaps among levels and among numbers, asked about rows with one gap each."""
    rows, new = TABLE.copy(), TABLE[:3].copy()
    rows[STEPS % 8 == 0, 0] = new[1, 0] = None
    new[2, 1] = np.nan
    make, predictions = on_rows(BayesianLinearRegressor(prior), rows, y, new)
    return make, lambda fitted: [
        *predictions(fitted),
        fitted.coef_,
        fitted.coef_interval(),
        fitted.intercept_,
    ]


def likelihood(name, target):
    return on_rows(FeatureGPRegressor(likelihood=name, random_state=0), X, target, NEW)


def classifier(labels):
    model = FeatureGPClassifier(random_state=0)
    return lambda: model.fit(TABLE, labels), lambda fitted: [fitted.predict_proba(NEW_TABLE)]


def ab_test(reward, context=None, **settings):
    """A bandit that has seen three periods, and goes on with a fourth."""
    new = None if context is None else context[:4]

    def question(fitted):
        before = fitted.predict_reward(new)
        fitted.partial_fit(new, ARMS[:4], reward=reward[:4], period=3)
        return [before, fitted.predict_reward(new), fitted.pulls_]

    model = ThompsonBandit(random_state=0, **settings)
    return lambda: model.fit(context, ARMS, reward=reward, period=(STEPS - 1) // 10), question


def experiment():
    goals = {"gain": "maximize", "cost": "minimize"}
    space = {"x": Real(0, 1), "z": Real(0, 1, step=0.1)}
    fitted = BayesianOptimizer(space, goals, constraints={"cost": (None, 1.5)}, random_state=0)
    for params in fitted.ask(8):
        fitted.tell(params, {"gain": np.sin(3 * params["x"]), "cost": params["x"] + params["z"]})
    return fitted


def ask_experiment(fitted):
    front = [result["gain"] for _, result in fitted.pareto_front_]
    fitted.tell(fitted.ask(), {"gain": 0.0, "cost": 2.0})
    return [front, len(fitted.history_), 0 <= fitted.recommend()["x"] <= 1]


def blend():
    return BayesSearchCV(Ridge(), n_iter=6, ensemble=True, random_state=0).fit(X, y)


def streamed(**settings):
    """A GP that got its last rows from ``partial_fit``."""
    model = FeatureGPRegressor(random_state=0, **settings)
    return lambda: model.fit(X[:27], y[:27]).partial_fit(X[27:], y[27:]), on_rows(model, X, y, NEW)[1]


def on_numbers(labels, n_columns=2, **settings):
    """A classifier of plain numbers."""
    model, new = FeatureGPClassifier(random_state=0, **settings), NEW[:, :n_columns]

    def question(fitted):
        return [fitted.predict_proba(new), fitted.predict_proba_interval(new)]

    return lambda: model.fit(X[:, :n_columns], labels), question


LONG = np.arange(1, 121)
WAVE = (LONG * 0.618 % 1)[:, None]
# The noise grows from left to right, and one target is a mistake.
FANNED = np.sin(6 * WAVE[:, 0]) + (0.02 + 0.5 * WAVE[:, 0] ** 2) * np.cos(LONG**2) + 8 * (LONG == 5)
LONG_DAYS = np.datetime64("2024-01-01") + LONG[:, None]
WEEKLY = 0.02 * LONG + LONG % 7 + 0.2 * np.cos(LONG**2)

RECIPES = {
    "linear-wide": wide("ridge"),
    "linear-wide-ard": wide("ard"),
    "linear-wide-sparse": wide("ridge", sparse.csr_array),
    "linear-outputs": (
        lambda: BayesianLinearRegressor().fit(X, TARGETS, sample_weight=STEPS % 3),
        lambda fitted: [*fitted.predict_loo(X, TARGETS, True), fitted.partial_fit(NEW, TARGETS[:4]).coef_],
    ),
    "linear-dates": (lambda: BayesianLinearRegressor().fit(DAYS, y), lambda m: m.predict(DAYS + 3, True)),
    "gp-dates": (lambda: FeatureGPRegressor().fit(DAYS, y), lambda m: m.predict(DAYS + 3, True)),
    "gp-outputs": (
        lambda: FeatureGPRegressor().fit(X.round(1), TARGETS, sample_weight=STEPS % 3),
        lambda fitted: [
            *fitted.predict_loo(X.round(1), TARGETS, True),
            *fitted.predict(NEW, return_cov=True),
        ],
    ),
    "gp-rational": process(kernel=1.0 * RationalQuadratic() + WhiteKernel()),
    "gp-foreign": process(kernel=1.0 * RBF() ** 2 + Matern(nu=2.0)),
    "gp-unfitted": (FeatureGPRegressor, lambda model: [model.fit(X, y).score(X, y) > 0.8]),
    "categorical": (lambda: Categorical([1, 2, 4]), ask_choices),
    "minimize": (
        lambda: minimize(lambda params: params["x"] ** 2, {"x": Real(-1, 1)}, n_iter=4, random_state=0),
        lambda fitted: [fitted.x["x"], fitted.fun],
    ),
    "simulation": (simulation, lambda stored: [stored.regret]),
    "policy-value": (
        lambda: bandit(False)[0]().off_policy_value(None, ARMS, reward=y > 1, propensity=np.full(30, 1 / 3)),
        lambda value: [list(value)],
    ),
    "summary-linear": report(lambda: BayesianLinearRegressor().fit(X, y).summary(), "mean", "lower"),
    "summary-bandit": report(lambda: bandit(False)[0]().summary(), "mean"),
    "summary-search": report(lambda: search().summary(), "best_score", "tied"),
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
    "search-ensemble": (blend, ask_search),
    "optimizer-outcomes": (experiment, ask_experiment),
    "summary-optimizer": report(lambda: experiment().summary()),
    "summary-gp": report(lambda: FeatureGPRegressor(random_state=0).fit(TABLE, y).summary()),
    "linear-table": on_rows(BayesianLinearRegressor(), TABLE, y, NEW_TABLE),
    **{f"linear-gaps-{prior}": with_gaps(prior) for prior in ("ridge", "flat")},
    "gp-table": on_rows(FeatureGPRegressor(random_state=0), TABLE, np.exp(3 * y), NEW_TABLE),
    "gp-student": likelihood("student", y + 5 * (STEPS == 9)),
    "gp-lognormal": likelihood("lognormal", np.exp(y)),
    "gp-poisson": likelihood("poisson", COUNTS),
    "gp-floor": likelihood("auto", np.maximum(y - 1, 0)),
    "gp-seasons": on_rows(FeatureGPRegressor(Trend() + Seasonal("week")), DAYS, y + STEPS % 7, DAYS + 30),
    "gp-columns": on_rows(FeatureGPRegressor(OnColumns(RBF(), [0]) + OnColumns(Matern(), [1])), X, y, NEW),
    "classifier-binary": classifier(y > 1),
    "classifier-classes": classifier(np.digitize(y, [0.9, 1.4])),
    "features-convolution": (
        lambda: NeuralFeatures((4,), input_shape=(8,), random_state=0).fit(np.tile(X, 4), y > 1),
        lambda fitted: [fitted.transform(np.tile(NEW, 4))],
    ),
    "bandit-periods": ab_test(y > 1, min_share=0.1),
    "bandit-table": ab_test(y > 1, TABLE),
    "bandit-revenue": ab_test(COUNTS * y, likelihood="revenue"),
    "bandit-poisson": ab_test(COUNTS, likelihood="poisson"),
    "bandit-arm-features": ab_test(y > 1, arm_features={"a": [1.0], "b": [2.0], "c": [4.0]}),
    "bandit-table-amounts": ab_test(y, TABLE, likelihood="gaussian"),
    "gp-counts-gaps": on_rows(FeatureGPRegressor(likelihood="poisson"), TABLE, COUNTS, NEW_TABLE),
    "gp-streamed": streamed(likelihood="gaussian"),
    "gp-streamed-inducing": streamed(likelihood="gaussian", solver="inducing", solver_size=20),
    "gp-varying-noise": on_rows(FeatureGPRegressor(random_state=0), WAVE, FANNED, NEW[:, :1]),
    "gp-gaps": on_rows(FeatureGPRegressor(likelihood="gaussian", random_state=0), TABLE, y, NEW_TABLE),
    "gp-blocks": on_rows(
        FeatureGPRegressor(Trend() + Seasonal("week"), solver="kalman"), LONG_DAYS, WEEKLY, DAYS + 110
    ),
    "gp-blocks-gaussian": on_rows(
        FeatureGPRegressor(Trend() + Seasonal("week"), solver="kalman", likelihood="gaussian"),
        LONG_DAYS,
        WEEKLY,
        DAYS + 110,
    ),
    "gp-own-kernel": process(kernel=1.0 * PairwiseKernel(metric="laplacian"), likelihood="gaussian"),
    "kernel-table": (
        lambda: FeatureGPRegressor(likelihood="gaussian", random_state=0).fit(TABLE, y).kernel_,
        lambda kernel: [kernel(np.column_stack([STEPS % 3, X, STEPS % 2])[:4])],
    ),
    "classifier-features": on_numbers(y > 1, features=ReLUFeatures(4)),
    "classifier-inducing": on_numbers(np.digitize(y, [0.9, 1.4]), solver="inducing", solver_size=10),
    "classifier-kalman": on_numbers(y > 1, 1, kernel=1.0 * Matern(), solver="kalman"),
}

if __name__ == "__main__":
    folder = Path(__file__).parent / "fixtures" / "pickles" / skbayes.__version__
    folder.mkdir(parents=True, exist_ok=True)
    for name, (make, question) in RECIPES.items():
        if (folder / f"{name}.pkl.gz").exists():
            continue  # a release's pickles are never written again
        fitted = make()
        answers = question(pickle.loads(pickle.dumps(fitted)))
        (folder / f"{name}.pkl.gz").write_bytes(gzip.compress(pickle.dumps((fitted, answers)), mtime=0))
