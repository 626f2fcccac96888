import dask.array as da
import numpy as np
import pytest
from sklearn.model_selection import KFold

import boostcore.dask
from boostcore import (
    AdaBoostClassifier,
    BoostRanker,
    BoostRegressor,
    CatBoostRegressor,
    GradientBoostingRegressor,
    LGBMRegressor,
    XGBRegressor,
)
from boostcore.callback import Checkpoint

X, Y = da.ones((10, 2), chunks=5), da.arange(10, chunks=5)
UNUSABLE = object()  # as the client, it shows that no work was started


@pytest.mark.parametrize(
    "kind", [AdaBoostClassifier, BoostRanker, CatBoostRegressor, GradientBoostingRegressor]
)
def test_unsupported_estimator_raises(kind):
    with pytest.raises(TypeError, match=f"{kind.__name__} cannot be fitted on Dask"):
        boostcore.dask.fit(kind(), X, Y, client=UNUSABLE)


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (BoostRegressor(), {"groups": Y}, "groups cannot be used on Dask"),
        (BoostRegressor(), {"init_model": BoostRegressor()}, "init_model cannot"),
        (XGBRegressor(), {"xgb_model": XGBRegressor()}, "xgb_model cannot"),
        (BoostRegressor(validation=KFold()), {}, "A splitter as validation cannot"),
        (BoostRegressor(loss=object()), {}, "A custom loss cannot"),
        (LGBMRegressor(objective=lambda y, raw: (raw - y, y)), {}, "A custom objective cannot"),
        (BoostRegressor(callbacks=[Checkpoint("unused")]), {}, "A Checkpoint cannot"),
        (XGBRegressor(early_stopping_rounds=2), {}, "needs validation data"),
        (XGBRegressor(), {"X_val": X}, "needs both X_val and y_val"),
        (XGBRegressor(), {"sample_weight": Y[:9]}, "X has 10 rows, but sample_weight has 9"),
        (XGBRegressor(), {"sample_weight": np.ones(10)}, "sample_weight must be a Dask array"),
        (BoostRegressor(), {"X_val": np.eye(2), "y_val": Y}, "X_val must be a Dask array"),
    ],
)
def test_unsupported_arguments_raise_before_submission(model, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        boostcore.dask.fit(model, X, Y, client=UNUSABLE, **arguments)


def test_fit_without_cluster_raises(monkeypatch):
    def get_client():
        raise ValueError("No global client found")

    monkeypatch.setattr("boostcore.dask._fitting.get_client", get_client)
    with pytest.raises(ValueError, match="needs a cluster"):
        boostcore.dask.fit(XGBRegressor(), X, Y)
