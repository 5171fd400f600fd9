"""``Categorical(features=)``, and choices that a list no longer has."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist
from scipy.stats import pearsonr

from skbayes import BayesianOptimizer, Categorical, Real, minimize

SOLVENTS = pd.DataFrame(
    {
        "dipole": [1.85, 1.69, 0.0, 2.88],
        "boils": [100, 78, 69, 56],
        "kind": ["protic", "protic", "plain", "plain"],
    },
    index=["water", "ethanol", "hexane", "acetone"],
)
NAMED = SOLVENTS.rename_axis("name").reset_index()
FORMS = {
    "shuffled": lambda: SOLVENTS[::-1],
    "a column of names": lambda: NAMED[::-1],
    "in order": lambda: SOLVENTS.reset_index(drop=True),
    "array": lambda: SOLVENTS.to_numpy(),
    "dict": lambda: SOLVENTS.to_dict("index"),
    "capitals": lambda: SOLVENTS.rename(index=str.upper),
    "text": lambda: SOLVENTS.astype(str),
    "other units": lambda: SOLVENTS.assign(boils=1e200 * (SOLVENTS["boils"] + 273.15)),
    "polars": lambda: pytest.importorskip("polars").DataFrame(NAMED[::-1].to_dict("list")),
}


def places(choices, features):
    return Categorical(choices, features=features)._descriptors.of_choices


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_the_features_describes_the_choices_alike(form):
    names = list(SOLVENTS.index)
    np.testing.assert_allclose(pdist(places(names, FORMS[form]())), pdist(places(names, SOLVENTS)))


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (SOLVENTS[1:], "no row for the choice 'water'"),
        (SOLVENTS.rename(index={"hexane": "heptane"}), "no row for the choice 'hexane'"),
        (pd.concat([SOLVENTS, SOLVENTS[:1]]), "twice"),
        (np.ones((4, 2)), "the same for all"),
        (3, "must be a data frame"),
    ],
)
def test_bad_features(features, message):
    with pytest.raises(ValueError, match=message):
        Categorical(list(SOLVENTS.index), features=features)


def catalogue(n_choices, n_columns):
    """Return three hidden properties, and descriptors that mix them."""
    rng = np.random.default_rng(0)
    hidden = rng.random((n_choices, 3))
    return hidden, hidden @ rng.normal(size=(3, n_columns)) + rng.normal(0, 0.01, (n_choices, n_columns))


def test_many_correlated_descriptors_keep_their_distances():
    hidden, features = catalogue(200, 300)
    found = places(range(200), features)
    assert found.shape[1] == 3 and pearsonr(pdist(found), pdist(hidden))[0] > 0.95


@pytest.mark.parametrize(("n_choices", "n_columns"), [(500, 4), (20_000, 60)])
@pytest.mark.slow
def test_one_of_the_best_of_a_long_list_is_found(n_choices, n_columns):
    hidden, features = catalogue(n_choices, n_columns)
    losses = ((hidden - [0.7, 0.2, 0.4]) ** 2).sum(axis=1)
    space = {"compound": Categorical([f"c{i}" for i in range(n_choices)], features=features)}
    result = minimize(lambda p: losses[int(p["compound"][1:])], space, 25, 0)
    assert (losses < result.fun).mean() < 0.004  # Random search comes to 0.04.


def test_an_untried_choice_is_predicted_from_similar_ones_also_after_a_pickle():
    table = pd.DataFrame({"length": np.arange(12.0)}, index=list("abcdefghijkl"))
    optimizer = BayesianOptimizer(
        {"chain": Categorical(list(table.index), features=table), "heat": Real(0, 1)}
    )
    table["length"] = 0.0  # The optimiser has its own copy.
    optimizer.tell([{"chain": name, "heat": 0.5} for name in "acegik"], np.arange(0.0, 12, 2) ** 2)
    optimizer = pickle.loads(pickle.dumps(optimizer))
    assert optimizer.predict({"chain": "f", "heat": 0.5}) == pytest.approx(25, abs=2)


def test_a_retired_choice_informs_but_is_never_proposed_or_the_best():
    heats = np.linspace(0, 1, 8)
    book = pd.DataFrame({"salt": ["Old"] * 8 + ["a", "b"], "heat": [*heats, 0.1, 0.1]})
    book["value"] = (book["heat"] - 0.7) ** 2 + 0.05 * (book["salt"] != "Old")
    optimizer = BayesianOptimizer({"salt": ["a", "b"], "heat": Real(0, 1)}, random_state=0)
    with pytest.raises(ValueError, match="outside='keep'"):
        optimizer.tell(book)
    before = pickle.dumps(optimizer)
    with pytest.raises(ValueError, match="not a number"):
        optimizer.tell(book.assign(value="good"), outside="keep")
    assert pickle.dumps(optimizer) == before
    optimizer.tell(book, outside="keep")
    optimizer = pickle.loads(pickle.dumps(optimizer))
    optimizer.tell(book.replace("Old", "OLD"), outside="keep")
    assert [params["salt"] for params, _ in optimizer.history_] == list(book["salt"])
    assert optimizer.recommend()["heat"] == pytest.approx(0.7, abs=0.1)
    assert {p["salt"] for p in [optimizer.best_params_, optimizer.recommend(), *optimizer.ask(4)]} <= {
        "a",
        "b",
    }


@pytest.mark.parametrize("is_described", [False, True])
def test_a_retired_choice_lies_among_those_like_it(is_described):
    sizes = [1, 5, 9]
    choices = Categorical(sizes, features={size: [size] for size in range(10)}) if is_described else sizes
    optimizer = BayesianOptimizer({"size": choices})
    optimizer.tell([{"size": size} for size in (2, 3, 4, 6, 7, 8)], [2.0, 3, 4, 6, 7, 8], outside="keep")
    assert optimizer.predict({"size": 5}) == pytest.approx(5, abs=0.3) and optimizer.recommend() == {
        "size": 1
    }
