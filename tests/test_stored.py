"""Objects that a release has pickled give the same answers in every later one, and can go on."""

import copy
import gzip
import io
import pickle
import pickletools
import subprocess
import sys
import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import joblib
import numpy as np
import pandas as pd
import pytest
from joblib.externals.loky.backend.reduction import dumps as cloudpickle_dumps
from sklearn.base import clone
from sklearn.exceptions import InconsistentVersionWarning
from sklearn.gaussian_process.kernels import RBF, Matern
from sklearn.linear_model import LogisticRegression
from stored_objects import ARMS, DAYS, LONG_DAYS, NEW, NEW_TABLE, RECIPES, TABLE, X, y

import skbayes
from skbayes import (
    BayesianLinearClassifier,
    BayesianLinearRegressor,
    BayesSearchCV,
    FeatureGPClassifier,
    FeatureGPRegressor,
    Real,
    TableEncoder,
    ThompsonBandit,
)
from skbayes._compat import classes as former
from skbayes._gp.data import merge_rows
from skbayes._gp.kernels.stationary import Matern as FastMatern
from skbayes._gp.prior import Prior
from skbayes._gp.solvers.cholesky import CholeskyPosterior
from skbayes._gp.solvers.low_rank import Basis, LowRankPosterior, fit_weights
from skbayes._utils import stored
from skbayes.features import TreeFeatures

PUBLIC = {(m.__name__, name) for m in (skbayes, skbayes.features, skbayes.kernels) for name in m.__all__}
FOLDER = Path(__file__).parent / "fixtures" / "pickles"
REFITTED = FOLDER / "0.2.0" / "gp-counts-gaps.pkl.gz"  # Its likelihood no longer exists.
STORED = sorted(set(FOLDER.glob("*/*.pkl.gz")) - {REFITTED})


def test_each_recipe_has_a_pickle():
    assert {path.name.removesuffix(".pkl.gz") for path in [*STORED, REFITTED]} == set(RECIPES)


def load(path):
    with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
        return pickle.loads(gzip.decompress(path.read_bytes()))


def label(path):
    return f"{path.parent.name}/{path.name}"


def name_of(path):
    return path.name.removesuffix(".pkl.gz")


def assert_public(thing):
    """Check the classes and functions that a pickle names, and return what it loads as."""
    content = pickle.dumps(thing, protocol=3)  # This protocol writes a module and a name in one step.
    names = {tuple(text.split()) for step, text, _ in pickletools.genops(content) if step.name == "GLOBAL"}
    private = {name for name in names if name[0].startswith("skbayes")} - PUBLIC
    assert not private, "Store no private function or class object, nor a class that shares its tag."
    assert b"skbayes._" not in content
    return pickle.loads(content)


def assert_answers(name, loaded, answers, rtol=1e-5):
    for answer, expected in zip(RECIPES[name][1](loaded), answers, strict=True):
        np.testing.assert_allclose(answer, expected, rtol=rtol, atol=rtol / 100)


def assert_old_answers(name, loaded, answers, rtol=1e-5):
    if not name.startswith("bandit-") or name == "bandit-beta":
        return assert_answers(name, loaded, answers, rtol)
    # A migrated bandit has its posterior, whose integrals are now draws. It learns on under today's prior.
    found = RECIPES[name][1](loaded)
    has_chances = np.ndim(found[1]) == 1
    np.testing.assert_allclose(found[0], answers[0], **({"atol": 0.008} if has_chances else {"rtol": 3e-3}))
    for answer, expected in zip(found[1:], answers[1:], strict=True):
        np.testing.assert_allclose(
            answer, expected, **({"atol": 0.15, "rtol": 0.05} if np.ndim(answer) == 2 else {})
        )


@pytest.mark.parametrize("path", STORED, ids=label)
def test_a_stored_object_answers_as_it_did(path):
    assert_old_answers(name_of(path), *load(path))


@pytest.mark.parametrize("path", STORED, ids=label)
def test_a_stored_object_can_be_stored_again(path):
    loaded, answers = load(path)
    # Old pickles lack the seed of conjugate gradients, whose variances are good to 1%.
    assert_old_answers(
        name_of(path), assert_public(loaded), answers, 0.01 if name_of(path) == "gp-cg" else 1e-5
    )


def test_a_process_whose_likelihood_is_gone_is_fitted_again_with_a_warning():
    with pytest.warns(UserWarning, match="fitted again from its stored rows"):
        model, answers = load(REFITTED)
    make, question = RECIPES[name_of(REFITTED)]
    assert_answers(name_of(REFITTED), model, question(make()))
    np.testing.assert_allclose(question(model)[0], answers[0], rtol=0.3)
    model.partial_fit(TABLE[:1], [3])


@pytest.mark.parametrize("name", RECIPES)
def test_a_new_pickle_names_public_classes_only_and_answers_alike(name):
    make, question = RECIPES[name]
    fitted = make()
    loaded = assert_public(fitted)
    assert_answers(name, loaded, question(fitted), rtol=1e-8)


NOTES = {
    "note": [f"order {k} came {('late', 'early')[k % 2]} today" for k in range(60)],
    "day": np.datetime64("2024-01-01") + np.random.default_rng(0).permutation(60),
}


@pytest.mark.parametrize(
    "make",
    [
        lambda: TableEncoder().fit(TABLE),
        lambda: TableEncoder(calendar=True).fit(NOTES),
        lambda: FeatureGPRegressor().fit(NOTES, np.arange(60) % 2 + np.arange(60) / 600),
        lambda: FeatureGPClassifier().fit(NOTES, np.arange(60) % 2),
        lambda: FeatureGPRegressor(features=TreeFeatures("randomized")).fit(
            pd.DataFrame(NOTES), np.arange(60) % 2
        ),
        lambda: BayesianLinearRegressor().partial_fit(TABLE[:5], y[:5]),
        lambda: BayesianLinearRegressor(likelihood="student").fit(TABLE, y),
        lambda: BayesianLinearRegressor(likelihood="poisson").fit(TABLE, np.round(3 * abs(y))),
        lambda: BayesianLinearClassifier().partial_fit(TABLE, ARMS),
        lambda: FeatureGPRegressor().partial_fit(TABLE[:5], y[:5]),
        lambda: ThompsonBandit(["a", "b", "c"]).partial_fit(TABLE[:5], ARMS[:5], reward=y[:5] > 1),
        lambda: BayesSearchCV(LogisticRegression(), n_iter=3, scoring="roc_auc", ensemble=True).fit(X, y > 1),
        lambda: skbayes.BayesianForecaster(series=1, holidays="US").fit(
            [[NOTES["day"][k], k % 2, k % 5] for k in range(60)], np.arange(60) % 3 * np.arange(60)
        ),
        lambda: FeatureGPRegressor(skbayes.kernels.Trend()).fit(
            np.arange(60)[:, None],
            np.arange(60) % 3 * (9 + np.sin(np.arange(60)) + 30 * (np.arange(60) > 57)),
        ),
        lambda: skbayes.simplest_tied("alpha"),
    ],
)
def test_other_states_name_public_classes_only(make):
    assert_public(make())


@pytest.mark.parametrize("path", [path for path in STORED if path.name.startswith("bandit-")], ids=label)
@pytest.mark.filterwarnings("ignore:Most rewards are zero")
def test_a_stored_bandit_goes_on_to_a_winner(path):
    bandit, rng = load(path)[0], np.random.default_rng(0)
    assert bandit.winner() is None
    rows, arms = rng.integers(30, size=1500), rng.choice(["a", "b", "d"], 1500)
    contexts = {2: X[rows], 3: TABLE[rows]}.get(getattr(bandit, "n_features_in_", 0))
    bandit.remove_arm("c").add_arm("d", features=3.0 if bandit.arm_features else None).set_params(
        half_life=5000
    )
    rewards = rng.random(1500) < np.where(arms == "d", 0.9, 0.2)
    bandit.partial_fit(contexts, arms, rewards, period=3 if "periods" in bandit.summary().title else None)
    assert assert_public(bandit).winner() == "d"


def rows_for(path, model):
    """Return rows of the kind that a stored model was fitted to."""
    name = name_of(path)
    if "blocks" in name:
        return LONG_DAYS[-2:] + 2
    if name.endswith(("dates", "seasons")):
        return DAYS[-2:] + 2
    if "wide" in name:
        return np.cos(np.outer([0.5, 1.5], np.arange(40)))
    return TABLE[:2] if model.n_features_in_ == NEW_TABLE.shape[1] else NEW[:2, : model.n_features_in_]


REGRESSORS = [
    path for path in STORED if path.name.startswith(("gp-", "linear-")) and "unfit" not in path.name
]


@pytest.mark.parametrize("is_stored_again", [False, True])
@pytest.mark.parametrize("path", REGRESSORS, ids=label)
def test_a_stored_regressor_goes_on_learning(path, is_stored_again):
    model = assert_public(load(path)[0]) if is_stored_again else load(path)[0]
    rows = rows_for(path, model)
    before, std = model.predict(rows, return_std=True)
    targets = np.ceil(before + std) if "poisson" in path.name else before + std
    after = model.partial_fit(rows, targets).predict(rows)
    assert np.mean(abs(after - targets) / std) < np.mean(abs(before - targets) / std)
    np.testing.assert_allclose(assert_public(model).predict(rows), after, rtol=1e-6)


@pytest.mark.parametrize("path", [path for path in STORED if path.name.startswith("classifier")], ids=label)
def test_a_stored_classifier_is_fitted_again_like_a_new_one(path):
    model, _ = load(path)
    rows = TABLE if model.n_features_in_ == 3 else X[:, : model.n_features_in_]
    expected = clone(model).fit(rows, y > 1.2).predict_proba(rows)
    np.testing.assert_allclose(model.fit(rows, y > 1.2).predict_proba(rows), expected)


@pytest.mark.parametrize("path", [path for path in STORED if path.name.startswith("search")], ids=label)
def test_a_stored_search_is_fitted_again_like_a_new_one(path):
    search, _ = load(path)
    assert clone(search).fit(X, y**2).best_params_ == search.fit(X, y**2).best_params_


@pytest.mark.parametrize("path", [path for path in STORED if label(path).startswith("0.1.0/gp-")], ids=label)
def test_a_first_release_process_has_the_later_methods(path):
    model, _ = load(path)
    if not hasattr(model, "n_features_in_"):
        model.set_params(likelihood="gaussian").fit(X, y)
    rows = DAYS[:4] if "dates" in path.name else NEW[:, : model.n_features_in_]
    mean, std = model.predict(rows, return_std=True)
    np.testing.assert_allclose(model.predict_quantiles(rows, [0.5]).squeeze(), mean, atol=1e-6)
    assert len(model.summary().to_frame()) > 0
    # Rows that agree with the model leave its mean nearly as it was.
    model.partial_fit(rows[:1], mean[:1])
    assert (abs(model.predict(rows) - mean) < 0.5 * std).all()


def test_every_former_class_is_found():
    for path in former.declared:
        module, name = path.split(":")
        assert isinstance(pickle.loads(f"cskbayes.{module}\n{name}\n.".encode()), type)


def test_an_old_pickle_loads_before_the_package_is_imported():
    script = "import gzip, pickle, sys; print(type(pickle.load(gzip.open(sys.argv[1]))[0]))"
    path = next(path for path in STORED if path.name == "gp-kalman.pkl.gz")
    shown = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True, check=True)
    assert "skbayes.FeatureGPRegressor" in shown.stdout


def test_an_old_pickle_gets_the_defaults_of_new_parameters():
    path = next(path for path in STORED if path.name == "search.pkl.gz")
    search, _ = load(path)
    assert clone(search).verify_checkpoint is True


@pytest.mark.parametrize("thing", [Real(0, 1), skbayes.simplest_tied("alpha")])
def test_a_pickle_of_a_later_format_is_refused(monkeypatch, thing):
    with monkeypatch.context() as patch:
        patch.setattr(stored, "FORMAT", stored.FORMAT + 1)
        later = pickle.dumps(thing)
    with pytest.raises(ValueError, match="later skbayes"):
        pickle.loads(later)


def through_joblib(thing):
    joblib.dump(thing, file := io.BytesIO())
    return joblib.load(io.BytesIO(file.getvalue()))


class OwnRegressor(FeatureGPRegressor):
    @cached_property
    def token(self):
        return np.random.default_rng().random()


@pytest.mark.parametrize(
    "duplicate",
    [copy.copy, copy.deepcopy, through_joblib, lambda thing: pickle.loads(cloudpickle_dumps(thing))],
)
def test_a_users_subclass_survives_every_kind_of_copy(duplicate):
    model = OwnRegressor(likelihood="gaussian").fit(TABLE, y)
    token, twin = model.token, duplicate(model)
    assert (type(twin), twin.token, clone(twin.kernel_)) == (OwnRegressor, token, model.kernel_)
    np.testing.assert_array_equal(twin.predict(NEW_TABLE, True), model.predict(NEW_TABLE, True))


@pytest.mark.parametrize(
    "model",
    [
        FeatureGPRegressor(RBF(), likelihood="gaussian", optimizer=None, noise_variance=0.1),
        FeatureGPRegressor(RBF(), likelihood="gaussian", optimizer=None, noise_variance=0.1, solver="cg"),
        FeatureGPClassifier(RBF(), optimizer=None),
    ],
    ids=["cholesky", "cg", "classifier"],
)
@pytest.mark.slow
def test_a_process_on_3000_rows_takes_under_4_megabytes(model):
    rows = np.random.default_rng(0).normal(size=(3000, 5))
    model = clone(model).fit(rows, (rows[:, 0] > rows[:, 1] ** 2).astype(int))
    assert len(pickle.dumps(model)) < 4e6


def test_outputs_share_their_rows_in_a_pickle():
    rows = np.random.default_rng(0).normal(size=(100, 500))
    model = FeatureGPRegressor(Matern(30.0), likelihood="gaussian", optimizer=None)
    one, five = (len(pickle.dumps(model.fit(rows, rows[:, :k]))) for k in (1, 5))
    assert five - one < rows.nbytes


def test_asking_a_process_does_not_grow_its_pickle():
    model = load(next(path for path in STORED if path.name == "gp-streamed.pkl.gz"))[0]
    model = pickle.loads(pickle.dumps(model))
    size = len(pickle.dumps(model))
    model.predict(NEW, return_std=True)
    assert len(pickle.dumps(model)) == size


def small_problem(noise):
    (data,), _ = merge_rows(X, y[:, None], np.ones(30), np.ones(30))
    return Prior(FastMatern(np.ones(1), np.inf), noise, 0.0), data


def test_a_factor_that_fails_after_loading_gets_more_noise():
    prior, data = small_problem(1e-19)
    twice = np.vstack([data.X, data.X])
    posterior = CholeskyPosterior(prior, 0.0, twice, np.zeros(60), np.ones(60))
    np.testing.assert_allclose(posterior.factor @ posterior.factor.T, prior.kernel(twice, twice), atol=1e-12)


def test_weights_on_inducing_points_are_fitted_again_from_their_rows():
    prior, data = small_problem(0.1)
    first, basis = data.take(slice(0, 30, 2)), Basis(prior.kernel, data.X[::3])
    weights = fit_weights(basis, 10, prior, first, lambda status: None).weights
    posterior = LowRankPosterior(prior, 0.0, basis, weights, data=first)
    for each in posterior, posterior.extend(data.take(slice(1, 30, 2)), data):
        content = pickle.dumps(each)
        assert b"GaussianWeights" not in content
        np.testing.assert_allclose(pickle.loads(content).marginals(NEW), each.marginals(NEW))


@pytest.fixture
def release(monkeypatch):
    """Return a function that replaces some made-up private classes with those of a later release."""
    monkeypatch.setattr(stored, "classes", dict(stored.classes))
    monkeypatch.setattr(former, "declared", dict(former.declared))
    modules = set(sys.modules)

    def forget():
        for path in set(sys.modules) - modules:
            if path.startswith(("skbayes._toy", "skbayes._game")):
                del sys.modules[path]

    def define(path, *classes, is_tagged=True):
        forget()
        stored.classes = {k: v for k, v in stored.classes.items() if not k.startswith(("toy.", "game."))}
        module = sys.modules[f"skbayes.{path}"] = ModuleType(f"skbayes.{path}")
        for cls in classes:
            cls.__module__, cls.__qualname__ = module.__name__, cls.__name__
            setattr(module, cls.__name__, cls)
        if is_tagged:
            stored.tag_private_classes()

    yield define
    forget()


def toys():
    @dataclass(frozen=True)
    class Basket:
        content: list

        @cached_property
        def size(self):
            return len(self.content)

    class Pair(NamedTuple):
        left: object
        right: object

    return Basket, Pair


@pytest.mark.parametrize("later_path", ["_toy.other", "_game.parts"])
def test_private_classes_are_stored_without_code_and_may_move(release, later_path):
    Basket, Pair = toys()
    release("_toy.parts", Basket, Pair)
    basket = Basket([])
    basket.content.append(Pair(basket, basket.content))
    assert basket.size == 1
    content = pickle.dumps(basket)
    Basket, Pair = toys()
    release(later_path, Basket, Pair)
    basket = pickle.loads(content)
    (pair,) = basket.content
    assert (type(basket), type(pair), list(vars(basket))) == (Basket, Pair, ["content"])
    assert pair.left is basket
    assert pair.right is basket.content


def test_an_unknown_tag_is_refused_until_it_is_declared(release):
    Basket, Pair = toys()
    release("_toy.parts", Basket, Pair)
    content = pickle.dumps(Pair(Basket([1]), 2))
    release("_toy.parts", Crate := type("Crate", (), {}))
    with pytest.raises(ValueError, match=r"'toy\.Basket', which this skbayes does not know"):
        pickle.loads(content)
    former.moved("toy.Basket", "_toy.parts:Crate")
    former.gone("toy.Pair")
    pair = pickle.loads(content)
    assert (type(pair.left), pair.left.content, pair.right) == (Crate, [1], 2)


def old_pickle(release, monkeypatch):
    """Return a public object that holds private ones, as format 2 stored it."""
    Basket, Pair = toys()
    release("_toy.deep.parts", Basket, Pair, is_tagged=False)
    owner = Real(0, 1)
    vars(owner)["part"] = Pair(Basket([1]), 2)
    with monkeypatch.context() as patch:
        patch.setattr(stored, "FORMAT", 2)
        return pickle.dumps(owner)


@pytest.mark.parametrize("later_path", ["_toy.deep.parts", "_game.parts"])
def test_old_classes_that_are_gone_load_as_records(release, monkeypatch, later_path):
    content = old_pickle(release, monkeypatch)
    release(later_path, toys()[0])  # Another class has the name of the old Basket, and perhaps its path.
    Basket, Pair = former.gone("_toy.deep.parts:Basket"), former.gone("_toy.deep.parts:Pair", "left right")
    pair = pickle.loads(content).part
    assert (type(pair), type(pair.left), pair.left.content, pair.right) == (Pair, Basket, [1], 2)


def test_old_classes_that_have_moved_load_as_themselves(release, monkeypatch):
    content = old_pickle(release, monkeypatch)
    Basket, Pair = toys()
    release("_game.parts", Basket, Pair)
    for name in "Basket", "Pair":
        former.moved(f"_toy.deep.parts:{name}", f"_game.parts:{name}")
    assert pickle.loads(content).part == Pair(Basket([1]), 2)


def test_the_path_of_a_named_tuple_that_is_gone_must_stay_free(release):
    release("_toy.parts", *toys())
    with pytest.raises(TypeError, match="another name or module"):
        former.gone("_toy.parts:Pair", "left middle right")
