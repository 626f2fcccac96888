"""Compare oblivious growth with an exhaustive search by cosine score."""

from dataclasses import asdict

import numpy as np
import pytest
import reference
from scipy import sparse
from test_sparse import assert_same_tree, grow_sparse_tree, make_bin_edges, make_sparse_table
from test_tree import PACKED_ROWS, RandomDataset

from boostcore._data.weights import RowWeights
from boostcore._kernels.data.bin_mapper import BinMapper, ColumnView
from boostcore._kernels.data.binned_data import BinnedData
from boostcore._kernels.tree.leaves import LeafPartition
from boostcore._learners.base import SplitParams, TreeParams
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._tree import HISTOGRAM_POOL_BYTES, TreeGrower

DEPTH = 4
TREE_PARAMS = TreeParams(is_leafwise=False, is_oblivious=True, max_leaves=2**DEPTH)


def compute_cosine(leaves, roots, grad, hess, split_params):
    """Even roots are bodies, and the next are their tails; a single root is both."""
    n_roots = roots.max() + 1
    cells, size = leaves * n_roots + roots, 2**DEPTH * n_roots
    h, *gs = (np.bincount(cells, each, size) for each in (hess, *grad))
    body, tail = (slice(None),) * 2 if n_roots == 1 else (slice(0, None, 2), slice(1, None, 2))
    has_value = h[body] >= max(split_params.min_child_hess, 1e-9)
    dot_product = sum_squares = 0
    for g in gs:
        steps = has_value * -reference.compute_leaf_value(
            g[body], np.maximum(h[body], 1e-9), split_params
        )
        dot_product, sum_squares = dot_product + steps @ g[tail], sum_squares + steps**2 @ h[tail]
    return dot_product / np.sqrt(sum_squares) if sum_squares else 0


def iterate_splits(dataset):
    """Yield the mask of right rows for every candidate split."""
    for bins, edges in zip(dataset.bins.T, dataset.bin_edges, strict=True):
        if isinstance(edges, int):
            yield from (bins != level for level in range(edges + 2))
        else:
            for last in range(len(edges) + 1):
                yield bins > last
                yield (bins > last) & (bins <= len(edges))


def grow_oblivious_tree(
    dataset,
    grad,
    split_params,
    root_starts=None,
    n_threads=1,
    pool_bytes=HISTOGRAM_POOL_BYTES,
    **options,
):
    with ThreadPool(n_threads) as pool:
        data = BinnedData(
            ColumnView([dataset.X]),
            BinMapper(range(len(dataset.bin_edges)), dataset.bin_edges),
            pool,
        )
        data.add_tiles(TREE_PARAMS.max_leaves, pool)
        grower = TreeGrower(
            data,
            asdict(TREE_PARAMS),
            asdict(split_params),
            pool,
            pool_bytes,
            len(grad),
            None,
            root_starts,
        )
        weights, key = RowWeights.from_values(None, len(dataset.X)), options.pop("key", 0)
        tree = grower.grow_tree(grad.ravel(), dataset.hess, weights, key, **options)
        leaves = LeafPartition(data, TREE_PARAMS.max_leaves, pool)
        leaves.assign_leaves(tree)
        return tree, leaves.get_leaf_indices().astype(int)


@pytest.mark.parametrize("is_ordered", [False, True])
@pytest.mark.parametrize("seed", range(16))
def test_oblivious_split_maximizes_cosine(seed, is_ordered):
    n_rows = PACKED_ROWS if seed < 2 else 600
    dataset = RandomDataset(seed, n_rows, 4, sizes=(2, 4, 12, 30))
    grad = np.array([dataset.grad, dataset.grad**2 - 2, dataset.grad[::-1]])[
        : 1 + 2 * (seed % 4 == 3)
    ]
    split_params = SplitParams(l2=seed % 3, min_child_hess=5 * (seed > 8), l1=2.0 * (seed % 4 == 2))
    starts = np.array([0, 40, 80, 300, n_rows]) if is_ordered else np.array([0, n_rows])
    roots = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    tree, leaves = grow_oblivious_tree(
        dataset, grad, split_params, starts, 1 + seed % 2, compute_values=False
    )
    assert len(tree.values) == 2**DEPTH
    for depth in range(DEPTH):
        above = leaves % 2**depth
        unsplit = compute_cosine(above, roots, grad, dataset.hess, split_params)
        scores = np.array([
            compute_cosine(above + 2**depth * right, roots, grad, dataset.hess, split_params)
            for right in iterate_splits(dataset)
        ])  # fmt: skip
        chosen = compute_cosine(leaves % 2 ** (depth + 1), roots, grad, dataset.hess, split_params)
        assert chosen == pytest.approx(scores[~np.isclose(scores, unsplit, 1e-12)].max(), rel=1e-8)


@pytest.mark.parametrize("seed", range(4))
def test_leaf_values_are_newton_steps_or_zero_below_min_hessian(seed):
    dataset, split_params = RandomDataset(seed, 120, 5), SplitParams(l2=1, min_child_hess=4)
    tree, leaves = grow_oblivious_tree(dataset, dataset.grad[np.newaxis], split_params)
    grad, hess = (np.bincount(leaves, each, 16) for each in (dataset.grad, dataset.hess))
    assert (hess < 4).any()
    np.testing.assert_allclose(tree.values, np.where(hess < 4, 0, -grad / (hess + 1)), atol=1e-11)
    np.testing.assert_array_equal(tree.weights, np.bincount(leaves, minlength=16))


@pytest.mark.parametrize("root_starts", [None, np.array([0, 100, 200, 9000, 30_000])])
def test_oblivious_tree_is_independent_of_threads_and_pool_size(root_starts):
    dataset = RandomDataset(1, 30_000, 30)
    grad, options = dataset.grad[np.newaxis], {"noise": 0.5, "compute_values": False}
    expected = grow_oblivious_tree(dataset, grad, SplitParams(l2=3), root_starts, **options)
    for n_threads, pool_bytes in (1, 0), (3, 10**6), (7, HISTOGRAM_POOL_BYTES):
        tree = grow_oblivious_tree(
            dataset, grad, SplitParams(l2=3), root_starts, n_threads, pool_bytes, **options
        )
        assert_same_tree(tree, expected)


def test_split_variety_increases_with_noise():
    dataset = RandomDataset(3, 2000, 6)

    def count_first_splits(noise):
        trees = (
            grow_oblivious_tree(
                dataset, dataset.grad[np.newaxis], SplitParams(), noise=noise, key=key
            )[0]
            for key in range(30)
        )
        return len({tree.splits[["feature", "bin"]].tolist()[0] for tree in trees})

    assert count_first_splits(0) == 1 < count_first_splits(1000)
    assert count_first_splits(1e-3) == 1


def test_sparse_tree_equals_dense_tree():
    X, grad, hess = make_sparse_table(3000, 20, 0)
    tree_params = TreeParams(is_leafwise=False, is_oblivious=True, max_leaves=512)
    dense, csc = (
        grow_sparse_tree(form, make_bin_edges(X), grad, hess, tree_params)
        for form in (X, sparse.csc_array(X))
    )
    assert len(dense[0].values) == 512
    assert_same_tree(csc, dense)


def test_growth_stops_without_valid_threshold():
    dataset = RandomDataset(0, 100, 1)
    dataset.bin_edges, dataset.X = [np.array([0.5])] * 2, np.arange(200.0).reshape(100, 2) // 2 % 2
    tree, _ = grow_oblivious_tree(dataset, dataset.grad[np.newaxis], SplitParams(l2=1), noise=9.0)
    assert len(tree.splits) == 1
