import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import FunctionTransformer

from skbayes import BayesianLinearRegressor, FeatureGPRegressor, TableEncoder, ThompsonBandit
from skbayes.features import FourierFeatures

DATA = dict(zip("ab", np.random.default_rng(0).normal(size=(2, 20)), strict=True))
FRAMES = [pd.DataFrame, pl.DataFrame, pa.table]


@pytest.mark.parametrize("frame", FRAMES, ids=["pandas", "polars", "arrow"])
@pytest.mark.parametrize(
    "model",
    [
        TableEncoder(),
        FourierFeatures(),
        BayesianLinearRegressor(),
        FeatureGPRegressor(optimizer=None, likelihood="gaussian"),
        FeatureGPRegressor(features=FunctionTransformer(lambda X: np.column_stack([X["a"], X["b"]]))),
        ThompsonBandit(features=FrozenEstimator(FunctionTransformer(np.asarray))),
    ],
    ids=["encoder", "feature map", "linear", "gp", "gp with features", "frozen bandit"],
)
def test_names_are_recorded_and_checked_alike_for_every_frame(model, frame):
    is_bandit = isinstance(model, ThompsonBandit)
    model = clone(model).fit(frame(DATA), DATA["a"] > 0 if is_bandit else DATA["a"] + DATA["b"] ** 2)
    assert model.feature_names_in_.tolist() == ["a", "b"] and model.n_features_in_ == 2
    use = getattr(model, "predict", None) or model.transform
    for other in FRAMES:
        use(other(DATA))
        with pytest.raises(ValueError, match="same order"):
            use(other({"b": DATA["b"], "a": DATA["a"]}))
        with pytest.raises(ValueError, match="unseen at fit time"):
            use(other({"a": DATA["a"], "c": DATA["b"]}))
