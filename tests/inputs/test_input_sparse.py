import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import boostcore
from boostcore import BoostRegressor
from boostcore._inputs import Schema

FORMATS = ["csr", "csc", "coo", "lil", "dok", "bsr"]


def make_data(n_rows=600, n_columns=30):
    rng = np.random.default_rng(0)
    is_set = rng.random((n_rows, n_columns)) < rng.random(n_columns) ** 3
    X = rng.integers(-1, 5, (n_rows, n_columns)) * is_set
    return X, X @ rng.normal(size=n_columns) + rng.normal(size=n_rows)


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("sparse_format", FORMATS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8, np.int64, np.uint64, bool])
def test_every_format_gives_dense_model(sparse_format, kind, dtype):
    X, y = make_data()
    X = np.abs(X).astype(dtype)
    matrix = getattr(sparse, f"{sparse_format}_{kind}")(X)
    expected = BoostRegressor(n_estimators=5).fit(X, y).predict(X)
    model = BoostRegressor(n_estimators=5).fit(matrix, y)
    np.testing.assert_array_equal(model.predict(X), expected)
    np.testing.assert_array_equal(model.predict(matrix), expected)


@pytest.mark.parametrize("name", ["Boost", "XGB", "LGBM", "AdaBoost"])
@pytest.mark.parametrize("shape", [(600, 1100), (12_000, 90)])
def test_sparse_matches_dense_with_missing_values_and_weights(name, shape):
    X, y = make_data(*shape)
    X = np.where(np.random.default_rng(1).random(shape) < 0.002, np.nan, X)
    y, weights = np.digitize(y, [-3, 3]), np.arange(len(y)) % 4 * 0.7
    actual, expected = (
        getattr(boostcore, f"{name}Classifier")(n_estimators=4)
        .fit(sparse_format, y, sample_weight=weights)
        .predict_proba(sparse_format)
        for sparse_format in (sparse.csr_array(X), X)
    )
    np.testing.assert_array_equal(actual, expected)


def test_validation_rows_and_category_columns_may_be_sparse():
    X, y = make_data()
    model = BoostRegressor(n_estimators=9, categorical_features=[0, 7, 8, 29], subsample=0.5)
    results = []
    for sparse_format in sparse.csr_array(X), X:
        model.fit(sparse_format[:400], y[:400], X_val=sparse_format[400:], y_val=y[400:])
        results.append((model.evals_result_, model.predict(sparse_format).tolist()))
    assert results[0] == results[1]


@pytest.mark.parametrize("sparse_format", [sparse.csr_array, sparse.csc_array])
def test_duplicates_are_summed_without_modifying_input(sparse_format):
    parts = np.array([1.0, 2, 0, 4, -4, 5]), np.array([2, 0, 1, 1, 1, 0]), np.array([0, 3, 3, 6])
    X = sparse_format(tuple(part.copy() for part in parts), shape=(3, 3))
    (block,) = Schema.fit_encode(X)[1].blocks
    assert block.has_canonical_format
    np.testing.assert_array_equal(block.toarray(), X.toarray())
    for part, actual_part in zip(parts, (X.data, X.indices, X.indptr), strict=True):
        np.testing.assert_array_equal(part, actual_part)


@pytest.mark.parametrize("index", [-1, 10**6])
@pytest.mark.parametrize("sparse_format", ["csr", "csc", "coo"])
def test_out_of_range_index_raises(sparse_format, index):
    X = sparse.eye_array(4, format=sparse_format)
    (X.col if sparse_format == "coo" else X.indices)[2] = index
    with pytest.raises(ValueError, match="X is not a valid sparse matrix"):
        BoostRegressor().fit(X, np.arange(4))


def test_empty_sparse_matrix_is_supported():
    with pytest.warns(UserWarning, match="constant"):
        model = BoostRegressor().fit(sparse.csr_array((4, 3)), [1, 1, 3, 3])
    assert model.predict(sparse.csr_array((2, 3))).tolist() == [2, 2]
    assert model.predict(sparse.csr_array((0, 3))).shape == (0,)


def test_memory_scales_with_nonzero_count():
    rng, n = np.random.default_rng(0), 30_000
    X = sparse.random_array((n, n), density=5 / n, random_state=rng, format="csr")
    tracemalloc.start()
    BoostRegressor(n_estimators=2, max_leaves=4).fit(X, rng.normal(size=n)).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < n * n / 10


def test_ignored_column_is_not_read_or_required():
    frame = pd.DataFrame({"query": [[1], [2]], "x": [1.0, 2.0]})
    schema, features = Schema.fit_encode(frame, ignored=[0])
    for blocks in features.blocks, schema.encode(frame[["x"]]).blocks:
        np.testing.assert_array_equal(np.hstack(blocks), [[np.nan, 1], [np.nan, 2]])
