"""Objects that a release has pickled give the same answers in every later one, and can go on."""

import gzip
import pickle
from pathlib import Path

import numpy as np
import pytest
from stored_objects import RECIPES

STORED = sorted((Path(__file__).parent / "fixtures" / "pickles").glob("*/*.pkl.gz"))


def test_each_recipe_has_a_pickle():
    assert {path.name.removesuffix(".pkl.gz") for path in STORED} == set(RECIPES)


@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}/{path.name}")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_stored_object_answers_as_it_did(path):
    stored, answers = pickle.loads(gzip.decompress(path.read_bytes()))
    _, question = RECIPES[path.name.removesuffix(".pkl.gz")]
    for answer, expected in zip(question(stored), answers, strict=True):
        np.testing.assert_allclose(answer, expected, rtol=1e-5, atol=1e-7)
