"""Objects that a release has pickled give the same answers in every later one, and can go on."""

import gzip
import pickle
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import InconsistentVersionWarning
from stored_objects import DAYS, NEW, RECIPES, X, y

from skbayes import Real, _legacy
from skbayes._utils import stored

STORED = sorted((Path(__file__).parent / "fixtures" / "pickles").glob("*/*.pkl.gz"))


def test_each_recipe_has_a_pickle():
    assert {path.name.removesuffix(".pkl.gz") for path in STORED} == set(RECIPES)


def load(path):
    with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
        return pickle.loads(gzip.decompress(path.read_bytes()))


def label(path):
    return f"{path.parent.name}/{path.name}"


@pytest.mark.parametrize("path", STORED, ids=label)
def test_a_stored_object_answers_as_it_did(path):
    loaded, answers = load(path)
    _, question = RECIPES[path.name.removesuffix(".pkl.gz")]
    for answer, expected in zip(question(loaded), answers, strict=True):
        np.testing.assert_allclose(answer, expected, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("path", [path for path in STORED if label(path).startswith("0.1.0/gp-")], ids=label)
def test_a_first_release_process_has_the_later_methods(path):
    model, _ = load(path)
    if not hasattr(model, "n_features_in_"):
        model.fit(X, y)
    rows = DAYS[:4] if "dates" in path.name else NEW[:, : model.n_features_in_]
    mean, std = model.predict(rows, return_std=True)
    np.testing.assert_allclose(model.predict_quantiles(rows, [0.5]).squeeze(), mean, atol=1e-6)
    assert len(model.summary().to_frame()) > 0
    # Rows that agree with the model leave its mean nearly as it was.
    model.partial_fit(rows[:1], mean[:1])
    assert (abs(model.predict(rows) - mean) < 0.5 * std).all()


def test_every_class_of_the_first_release_is_found():
    for key in _legacy.MOVED:
        module, name = key.split(":")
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


def test_a_pickle_of_a_later_format_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(stored, "FORMAT", stored.FORMAT + 1)
        later = pickle.dumps(Real(0, 1))
    with pytest.raises(ValueError, match="later skbayes"):
        pickle.loads(later)
