import itertools

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask import delayed
from sklearn.base import clone

import boostcore.dask
from boostcore._estimators.saving import encode_model_file

UNEVEN = 0, 0.07, 0.07, 0.3, 0.31, 0.55, 0.8, 1, 1  # partition offsets; two are empty
HALVES, THIRDS = (0, 0.5, 1), (0, 0.3, 0.65, 1)  # for two or three workers


def make_mixed_table(n_rows, seed=0):
    """Return `(X, y)`. The first rows omit some categories, and `with_nan` ends in NaN."""
    rng = np.random.default_rng(seed)
    a, b, c = rng.normal(size=(3, n_rows))
    shop, item = rng.integers(20, size=n_rows), rng.integers(15, size=n_rows)
    shop[: n_rows // 10] %= 3
    X = pd.DataFrame({"a": a, "b": (a + b / 4).astype(np.float32), "count": rng.poisson(2, n_rows)})
    X["with_nan"] = np.where((c < 1) & (np.arange(n_rows) < 0.75 * n_rows), c, np.nan)
    X["shop"], X["item"] = [f"shop {i}" for i in shop], [f"item {i}" for i in item]
    X["same"] = 1.0
    return X, pd.Series(b + a * (c > 0) + shop % 2 + (shop * item) % 3 + rng.normal(size=n_rows))


def to_dask(data, fractions=HALVES):
    starts = [round(fraction * len(data)) for fraction in fractions]
    if isinstance(data, np.ndarray):
        return da.from_array(data, (tuple(np.diff(starts).tolist()), *data.shape[1:]))
    partitions = [delayed(data.iloc[start:stop]) for start, stop in itertools.pairwise(starts)]
    return dd.from_delayed(partitions, data.iloc[:0], verify_meta=False)


def serialize_model(model):
    """Return the serialized trees, categories, classes, history and intervals of `model`."""
    return encode_model_file(model._get_saved_state({}))


def assert_same_fit(estimator, X, y, fractions=HALVES, **arguments):
    def convert_argument(value):
        if isinstance(value, np.ndarray | pd.Series | pd.DataFrame):
            return to_dask(value, fractions)
        return (
            type(value)(map(convert_argument, value)) if isinstance(value, list | tuple) else value
        )

    local = clone(estimator).fit(X, y, **arguments)
    others = {name: convert_argument(value) for name, value in arguments.items()}
    distributed = boostcore.dask.fit(estimator, *convert_argument((X, y)), **others)
    assert distributed is estimator
    assert distributed.evals_result_ == local.evals_result_
    assert serialize_model(distributed) == serialize_model(local)
    return distributed
