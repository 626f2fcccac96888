"""Properties that hold for any table and parameters, on randomly generated cases."""

import pickle
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier

import boostcore

pytestmark = pytest.mark.filterwarnings("ignore:Every column of X is constant")

N_CASES = 40  # per estimator API
TREES = {"max_depth": [1, 3, 9], "subsample": [0.5, 1.0], "learning_rate": [0.05, 1.0]}
PARAM_GRIDS = {
    "Boost": TREES | {"max_bins": [2, 16, 1000], "min_samples_leaf": [1, 20], "dropout": [0, 0.3]},
    "XGB": TREES | {"max_bin": [2, 256], "grow_policy": ["lossguide"], "colsample_bynode": [0.5]},
    "LGBM": TREES | {"num_leaves": [2, 200], "min_child_samples": [1], "reg_alpha": [0.5]},
    "GradientBoosting": TREES | {"max_features": ["sqrt"], "min_samples_leaf": [1, 5]},
    "CatBoost": {"depth": [1, 5], "boosting_type": ["Ordered"], "one_hot_max_size": [2, 50]},
    "AdaBoost": {"max_splits": [4, 30], "max_bins": [16, 255], "learning_rate": [0.1, 1.0]},
}


def choose(rng, options):
    return options[rng.integers(len(options))]


def draw_numbers(rng, n):
    dtype = choose(rng, ["?", "i1", "u2", "i8", "f4", "f8", "f8"])
    values = rng.integers(choose(rng, [1, 2, 9, 120]), size=n) * (rng.random(n) < rng.random() * 2)
    if dtype[0] != "f":
        return values.astype(dtype)
    values = values * rng.normal(size=choose(rng, [1, n])) * 10.0 ** rng.integers(-30, 30)
    non_finite = rng.choice([np.nan, np.nan, np.inf, -np.inf], n) if rng.random() < 0.7 else np.nan
    return np.where(rng.random(n) < choose(rng, [0, 0.1, 0.9, 1]), non_finite, values).astype(dtype)


def draw_strings(rng, n):
    categories = np.array([f"é {i}" for i in range(choose(rng, [1, 3, 40, 400]))], object)
    return np.where(rng.random(n) < choose(rng, [0, 0.2, 1]), None, rng.choice(categories, n))


def draw_times(rng, n):
    times = rng.integers(10**12, size=n).astype(choose(rng, ["M8[ms]", "M8[us]", "m8[ns]"]))
    times[rng.random(n) < choose(rng, [0, 0.3])] = "NaT"
    return times


@dataclass
class Case:
    model: Any
    columns: dict[str, np.ndarray]
    y: np.ndarray
    weights: np.ndarray | None
    is_numeric: bool

    def fit(self, X, **params):
        return clone(self.model).set_params(**params).fit(X, self.y, sample_weight=self.weights)


def draw_case(family, seed):
    rng = np.random.default_rng([seed, *family.encode()])
    n, is_numeric = choose(rng, [2, 7, 64, 257, 1025, 3000]), rng.random() < 0.4
    draws = [draw_numbers] if is_numeric else [draw_numbers, draw_strings, draw_times]
    columns = {f"c{i}": choose(rng, draws)(rng, n) for i in range(choose(rng, [1, 3, 12]))}
    weights = choose(rng, [None, rng.integers(3, size=n), 10 ** rng.uniform(-8, 8, n)])
    if task := choose(rng, ["Classifier", ""]):
        labels = np.array(choose(rng, [[False, True], [5, -2, 9], list("abcde")]))
        y = labels[np.r_[0, 1, rng.integers(len(labels), size=n - 2)]]
    else:
        y = rng.standard_cauchy(n) * 10.0 ** rng.integers(-12, 12)
    if family == "AdaBoost":  # it raises if the first weak learner is no better than random
        columns["signal"] = np.unique(y, return_inverse=True)[1]
    if weights is not None:
        weights[:2] = 1
    params = {k: choose(rng, v) for k, v in PARAM_GRIDS[family].items() if rng.random() < 0.6}
    model = getattr(boostcore, family + (task or "Regressor"))(n_estimators=4, **params)
    return Case(model, columns, y, weights, is_numeric)


def generate_containers(case):
    """Yield the columns of `case` in every container type that can hold them."""
    frame = pd.DataFrame(case.columns)
    table = pa.table({name: pa.array(values) for name, values in case.columns.items()})
    string_columns = [name for name, values in case.columns.items() if values.dtype == object]
    yield frame.astype(dict.fromkeys(string_columns, "category"))
    yield frame.astype(object)
    yield pa.concat_tables([table[:1], table[1:]])
    yield pl.from_arrow(table)
    if case.is_numeric:
        array = frame.to_numpy(float)
        yield np.asfortranarray(array.astype(">f8"))
        yield np.repeat(array, 2, axis=1)[:, ::2]
        yield array.tolist()
        yield sparse.csr_array(array)
        yield frame.astype(float).astype(pd.SparseDtype(float, 0))


def compute_outputs(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


@pytest.mark.filterwarnings("ignore:X has no column names")
@pytest.mark.parametrize("seed", range(N_CASES))
@pytest.mark.parametrize("family", PARAM_GRIDS)
def test_predictions_are_finite_and_invariant_to_container_threads_and_serialization(
    family, seed, tmp_path, monkeypatch
):
    case = draw_case(family, seed)
    frame = pd.DataFrame(case.columns, copy=False)
    serialized_inputs = pickle.dumps((case.columns, case.y, case.weights))
    model = case.fit(frame)
    expected = compute_outputs(model, frame)
    assert np.isfinite(expected).all()
    assert len(expected) == len(frame)

    for X in generate_containers(case):
        assert_array_equal(compute_outputs(model, X), expected)
        assert_array_equal(compute_outputs(case.fit(X), frame), expected)
    assert_array_equal(compute_outputs(model, frame.iloc[-1:, ::-1]), expected[-1:])

    model.save(tmp_path / "model")
    for copy in boostcore.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(compute_outputs(copy, frame), expected)

    monkeypatch.setattr("boostcore._runtime.threads.CYCLES_PER_THREAD", 1)
    threads = {"thread_count" if family == "CatBoost" else "n_jobs": 3}
    assert_array_equal(compute_outputs(case.fit(frame, **threads), frame), expected)
    assert pickle.dumps((case.columns, case.y, case.weights)) == serialized_inputs
