"""Sparse, CSR and bundled storage all give the same tree as dense bins."""

from dataclasses import asdict

import numpy as np
import pytest
import reference
from scipy import sparse

from boostcore._data.binning import choose_bins
from boostcore._data.weights import RowWeights
from boostcore._kernels.data.bin_mapper import BinMapper, ColumnView
from boostcore._kernels.data.binned_data import BinnedData
from boostcore._learners.base import Constraints, SplitParams, TreeParams
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._tree import HISTOGRAM_POOL_BYTES, TreeGrower

EDGES = np.arange(-3, 4) + 0.5


def make_sparse_table(n_rows, n_unbundled, seed):
    """Return two one-hot groups, a dense column, and sparse columns of counts, signs or NaN."""
    rng = np.random.default_rng(seed)
    columns = [*np.eye(20)[:, rng.integers(20, size=n_rows)], rng.integers(-3, 5, n_rows)]
    for _ in range(n_unbundled):
        values = [[1], [1, 2, 4], [-2, 1, 3], [1, 2, np.nan]][rng.integers(4)]
        columns.append(rng.choice(values, n_rows) * (rng.random(n_rows) < 0.08).astype(float))
        columns[-1][np.isnan(columns[-1]) & (rng.random(n_rows) < 0.95)] = 0
    columns += list(np.eye(12)[:, rng.integers(12, size=n_rows)] * rng.integers(-1, 3, n_rows))
    X = np.column_stack(columns)
    signal = np.nan_to_num(X, nan=-3) @ rng.normal(size=X.shape[1]) + rng.normal(size=n_rows)
    return X, np.rint(2000 * np.tanh(signal / 8)) / 512, rng.integers(100, 4000, n_rows) / 2048


def make_bin_edges(X):
    """Return edges for each column. Zero is in bin 0 of a non-negative column."""
    return [EDGES if np.nanmin(column) < 0 else EDGES[3:] for column in X.T]


def grow_sparse_tree(X, specs, grad, hess, shape, *, n_threads=1, may_bundle=True, **options):
    with ThreadPool(n_threads) as pool:
        data = BinnedData(ColumnView([X]), BinMapper(range(len(specs)), specs), pool)
        data.add_tiles(shape.max_leaves, pool, may_bundle)
        rules = asdict(SplitParams(min_child_rows=5, l2=1))
        weights = options.pop("weights", RowWeights.from_values(None, len(hess)))
        grower = TreeGrower(data, asdict(shape), rules, pool, **options)
        return grower.grow_tree(grad, hess, weights, 3), grower.leaves.get_leaf_indices(), data


def assert_same_tree(actual, expected):
    for a, b in zip([*actual[0], actual[1]], [*expected[0], expected[1]], strict=True):
        np.testing.assert_array_equal(a, b)


@pytest.mark.parametrize("n_rows", [900, 20_000])
@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("seed", range(3))
def test_tree_on_sparse_features_matches_reference(n_rows, form, seed):
    X, grad, hess = make_sparse_table(n_rows, 50, seed)
    specs, shape = make_bin_edges(X), TreeParams(is_leafwise=seed != 1, max_leaves=14)
    tree, leaves, data = grow_sparse_tree(form(X), specs, grad, hess, shape, n_threads=1 + seed)
    bins = np.column_stack([
        np.where(np.isnan(x), len(spec) + 1, spec.searchsorted(x))
        for x, spec in zip(X.T, specs, strict=True)
    ])  # fmt: skip
    rules = SplitParams(min_child_rows=5, l2=1)
    values, gains = reference.grow_tree(bins, specs, grad, hess, shape, rules)
    assert data.row_major.n_bundles == 2
    np.testing.assert_array_equal(data.get_feature_bins(25), bins[:, 25])
    np.testing.assert_allclose(tree.splits["gain"], gains, rtol=1e-8)
    np.testing.assert_allclose(tree.values[leaves], values, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("n_rows", [900, 20_000])
@pytest.mark.parametrize("case", ["plain", "columns", "rows", "channels", "monotone", "evicted"])
def test_dense_csr_and_bundled_storage_give_identical_trees(n_rows, case):
    X, grad, hess = make_sparse_table(n_rows, 20, 0)  # fewer sparse columns than MIN_SPARSE_COLUMNS
    fraction = 0.5 if case == "columns" else 1
    shape = TreeParams(
        is_leafwise=True, max_leaves=60, colsample_bytree=fraction, colsample_bynode=fraction
    )
    options = {"pool_bytes": 0 if case == "evicted" else HISTOGRAM_POOL_BYTES}
    if case == "rows":
        options["weights"] = RowWeights.from_counts(np.arange(n_rows) % 3.0)
    if case == "channels":
        grad, options["n_outputs"] = np.concatenate([grad, grad**2, -grad[::-1]]), 3
    if case == "monotone":
        directions = {column: column % 3 - 1 for column in range(X.shape[1])}
        options["constraints"] = Constraints(directions).map_to_features(range(X.shape[1]))

    dense = grow_sparse_tree(X, make_bin_edges(X), grad, hess, shape, **options)
    assert dense[2].row_major.n_bundles == 0
    for may_bundle, n_threads in (True, 1), (False, 1), (True, 3):
        options |= {"may_bundle": may_bundle, "n_threads": n_threads}
        listed = grow_sparse_tree(
            sparse.csc_array(X), make_bin_edges(X), grad, hess, shape, **options
        )
        assert listed[2].row_major.n_bundles == 2 * may_bundle
        assert_same_tree(listed, dense)


def test_each_one_hot_group_becomes_one_bundle():
    rng = np.random.default_rng(0)
    X = np.hstack([np.eye(12)[rng.integers(12, size=3000)] for _ in range(150)])
    shape, specs = TreeParams(is_leafwise=True, max_leaves=9), make_bin_edges(X)
    grad, hess = X @ rng.normal(size=X.shape[1]), np.ones(3000)
    bundled = grow_sparse_tree(X, specs, grad, hess, shape)
    assert bundled[2].row_major.n_groups == bundled[2].row_major.n_bundles == 150
    assert_same_tree(bundled, grow_sparse_tree(X, specs, grad, hess, shape, may_bundle=False))


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("shape", [(500, 1200), (300_000, 4)])
def test_sparse_and_dense_input_get_equal_bins(shape, is_weighted):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape) * (rng.random(shape) < rng.random(shape[1]) ** 8)
    X[::7, 2] = np.nan
    rows = np.arange(1, len(X)) if is_weighted else None
    weights = rng.uniform(1, 5, len(X) - 1) if is_weighted else None
    category_counts, options = (
        np.full(shape[1], -1),
        {"max_bins": 255, "rng_key": 0, "pool": ThreadPool(1)},
    )
    actual, expected = (
        choose_bins([form], rows, weights, category_counts, min_rows=4, **options)
        for form in (sparse.csc_array(X), X)
    )
    assert actual.columns == expected.columns
    for a, b in zip(actual.bin_edges, expected.bin_edges, strict=True):
        np.testing.assert_array_equal(a, b)


def test_wide_input_scales_bin_count_by_density():
    X = np.zeros((4000, 1001))
    for column, n_nonzeros in enumerate([4000, 250, 20, 4]):
        X[:n_nonzeros, column] = 1 + np.arange(n_nonzeros)
    bins = choose_bins(
        [X], None, None, np.full(1001, -1), max_bins=200, rng_key=0, pool=ThreadPool(1), min_rows=5
    )
    assert bins.columns == [0, 1, 2]
    assert [len(spec) + 1 for spec in bins.bin_edges] == pytest.approx([200, 100, 8], abs=1)
