"""Test histograms, split search, partitioning and leaf values through complete trees."""

from dataclasses import asdict

import numpy as np
import pytest
import reference

from boostcore._boosting.sampling import UniformSampler
from boostcore._data.weights import RowWeights
from boostcore._kernels.data.bin_mapper import BinMapper, ColumnView
from boostcore._kernels.data.binned_data import BinnedData
from boostcore._kernels.tree.leaves import LeafPartition
from boostcore._kernels.tree.quantizer import GradientQuantizer
from boostcore._learners.base import SplitParams, TreeParams
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._tree import HISTOGRAM_POOL_BYTES, TreeGrower

PACKED_ROWS = 20_000


class RandomDataset:
    """Random bins with missing values, and gradients that pack without rounding."""

    def __init__(self, seed, n_rows, n_features=None, sizes=(2, 4, 30, 255, 300)):
        self.rng = rng = np.random.default_rng(seed)
        self.bin_edges, columns, signal = [], [], np.zeros(n_rows)
        for _ in range(n_features or rng.choice([1, 3, 6, 35])):
            n_values = int(rng.choice(sizes))
            is_categorical = rng.random() < 0.3
            self.bin_edges.append(n_values - 1 if is_categorical else np.arange(n_values - 1) + 0.5)
            column = rng.integers(n_values, size=n_rows)
            column[rng.random(n_rows) < rng.choice([0, 0.2])] = n_values
            signal += rng.normal(size=n_values + 1).cumsum()[column] / np.sqrt(n_values)
            columns.append(column)
        self.bins = np.column_stack(columns)
        self.X = np.column_stack([
            np.where(column > (edges if isinstance(edges, int) else len(edges)), np.nan, column)
            for column, edges in zip(columns, self.bin_edges, strict=True)
        ])  # fmt: skip
        self.grad = np.rint(2000 * np.tanh((signal + rng.normal(size=n_rows)) / 8)) / 512
        self.hess = rng.integers(100, 4000, n_rows) / 2048

    def grow(
        self,
        params,
        split_params,
        weights=None,
        n_threads=1,
        pool_bytes=HISTOGRAM_POOL_BYTES,
        key=0,
    ):
        """Return the tree and each row's leaf index."""
        n_rows = len(self.X)
        with ThreadPool(n_threads) as pool:
            bin_mapper = BinMapper(range(len(self.bin_edges)), self.bin_edges)
            self.data = BinnedData(ColumnView([self.X]), bin_mapper, pool)
            self.data.add_tiles(params.max_leaves, pool)
            grower = TreeGrower(self.data, asdict(params), asdict(split_params), pool, pool_bytes)
            tree = grower.grow_tree(
                self.grad, self.hess, weights or RowWeights.from_values(None, n_rows), key
            )
            self.is_packed = grower.quantizer.is_packed
            return tree, grower.leaves.get_leaf_indices()

    def draw_params(self):
        choose = self.rng.choice
        params = TreeParams(
            is_leafwise=choose([True, False]),
            max_leaves=choose([2, 7, 20]),
            max_depth=choose([2, 4, 99]),
        )
        split_params = SplitParams(
            l1=choose([0, 2.5]),
            l2=choose([0, 3]),
            max_delta_step=choose([np.inf, np.inf, 0.7]),
            min_gain=choose([0, 0, 2]),
            min_child_hess=choose([0, 30]),
            min_child_rows=choose([5, 25]),
            max_cat_threshold=choose([3, 32]),
            min_category_rows=choose([1, 4]),
            min_group_rows=choose([1, 15]),
            cat_smooth=choose([0, 10]),
            cat_l2=choose([0, 10]),
        )
        return params, split_params


@pytest.mark.parametrize(
    ("seed", "n_rows"),
    [*((seed, 701) for seed in range(60)), *((seed, PACKED_ROWS) for seed in range(60, 80))],
)
def test_tree_equals_reference(seed, n_rows):
    dataset = RandomDataset(seed, n_rows)
    params, split_params = dataset.draw_params()
    tree, leaves = dataset.grow(params, split_params, n_threads=1 + seed % 3)
    values, gains = reference.grow_tree(
        dataset.bins, dataset.bin_edges, dataset.grad, dataset.hess, params, split_params
    )
    assert dataset.is_packed == (n_rows == PACKED_ROWS)
    np.testing.assert_allclose(tree.splits["gain"], gains, rtol=1e-8)
    np.testing.assert_allclose(tree.values[leaves], values, rtol=1e-9, atol=1e-12)
    np.testing.assert_array_equal(tree.weights, np.bincount(leaves))


@pytest.mark.parametrize("seed", range(12))
def test_weights_scale_rows_and_zero_weights_remove_them(seed):
    dataset = RandomDataset(seed, 9001)
    params, split_params = dataset.draw_params()
    weights = RowWeights.from_values(dataset.rng.uniform(0.5, 9, 9001), 9001)
    weights = UniformSampler(0.6).sample_rows(
        weights, dataset.grad, dataset.hess, 0, seed, ThreadPool(1)
    )
    tree, leaves = dataset.grow(params, split_params, weights)
    kept, w = weights.values > 0, weights.values
    grad, hess = (dataset.grad * w)[kept], (dataset.hess * w)[kept]
    values, _ = reference.grow_tree(
        dataset.bins[kept], dataset.bin_edges, grad, hess, params, split_params
    )
    np.testing.assert_allclose(tree.values[leaves[kept]], values, rtol=1e-8, atol=1e-11)
    np.testing.assert_allclose(tree.weights, np.bincount(leaves, w))

    partition = LeafPartition(dataset.data, params.max_leaves, ThreadPool(1))
    partition.assign_leaves(tree)
    np.testing.assert_array_equal(partition.get_leaf_indices(), leaves)


@pytest.mark.parametrize("is_leafwise", [True, False])
@pytest.mark.parametrize(
    ("n_threads", "pool_bytes"), [(1, 0), (3, 10**6), (7, HISTOGRAM_POOL_BYTES)]
)
def test_tree_is_independent_of_threads_and_evictions(is_leafwise, n_threads, pool_bytes):
    dataset = RandomDataset(1, 70_000, 40)
    params = TreeParams(
        is_leafwise=is_leafwise, max_leaves=150, colsample_bytree=0.7, colsample_bynode=0.8
    )
    expected, expected_leaves = dataset.grow(params, SplitParams())
    tree, leaves = dataset.grow(params, SplitParams(), None, n_threads, pool_bytes)
    for actual_array, expected_array in zip(
        [*tree, leaves], [*expected, expected_leaves], strict=True
    ):
        np.testing.assert_array_equal(actual_array, expected_array)


@pytest.mark.parametrize("sign", [1, -1])
def test_packed_gradients_do_not_overflow_at_max_values(sign):
    dataset = RandomDataset(0, PACKED_ROWS, 1)
    dataset.bin_edges, dataset.X[:, 0] = [np.array([0.5])], np.arange(PACKED_ROWS) >= 15_000
    dataset.hess[:] = np.nextafter(1, 0)
    dataset.grad = sign * dataset.hess * (1 - 2 * dataset.X[:, 0])
    tree, _ = dataset.grow(TreeParams(is_leafwise=True, max_leaves=2), SplitParams())
    assert dataset.is_packed
    assert tree.splits["gain"] == pytest.approx([15_000], rel=1e-3)
    assert tree.values == pytest.approx([-sign, sign])


def test_outlier_disables_packing():
    dataset = RandomDataset(0, PACKED_ROWS, 3)
    dataset.grad[0] = 1e8
    dataset.grow(TreeParams(is_leafwise=True, max_leaves=2), SplitParams())
    assert not dataset.is_packed


@pytest.mark.parametrize("n_rows", [4000, PACKED_ROWS])
@pytest.mark.parametrize("seed", range(5))
def test_packed_feature_groups_give_reference_tree(seed, n_rows):
    dataset = RandomDataset(seed, n_rows, 150, sizes=[2, 2, 2, 3, 5, 16])
    params, split_params = (
        TreeParams(is_leafwise=True, max_leaves=12),
        SplitParams(min_child_rows=20),
    )
    tree, leaves = dataset.grow(params, split_params, n_threads=2)
    values, _ = reference.grow_tree(
        dataset.bins, dataset.bin_edges, dataset.grad, dataset.hess, params, split_params
    )
    assert dataset.data.row_major.n_groups < 60
    np.testing.assert_allclose(tree.values[leaves], values, rtol=1e-9, atol=1e-12)


def test_packing_is_disabled_if_hessian_sum_can_overflow():
    assert GradientQuantizer(2**25 - 1, 1, 255, ThreadPool(1)).can_pack
    assert not GradientQuantizer(2**25, 1, 255, ThreadPool(1)).can_pack


def test_ties_select_lowest_feature_then_lowest_bin():
    dataset = RandomDataset(0, 100, 1)
    x = np.arange(100) % 2 * 200.0
    dataset.bin_edges, dataset.X = [np.arange(254) + 0.5] * 6, np.tile(x[:, None], 6)
    dataset.grad = x - 100
    tree, _ = dataset.grow(TreeParams(is_leafwise=True, max_leaves=4), SplitParams(min_gain=1e3))
    assert tree.splits[["feature", "bin"]].tolist() == [(0, 0)]


def test_colsample_bytree_limits_features_and_covers_all():
    dataset, seen = RandomDataset(2, 3000, 10), set()
    params = TreeParams(
        is_leafwise=True, max_leaves=200, colsample_bytree=0.3, colsample_bynode=0.1
    )
    for key in range(30):
        features = set(dataset.grow(params, SplitParams(), key=key)[0].splits["feature"].tolist())
        assert len(features) <= 3
        seen |= features
    assert seen == set(range(10))


def test_colsample_bylevel_uses_one_sample_per_depth():
    params = TreeParams(is_leafwise=False, max_depth=3, colsample_bylevel=0.1)
    dataset = RandomDataset(2, 3000, 10)
    dataset.bin_edges, dataset.X = (
        [np.arange(29) + 0.5] * 10,
        dataset.rng.uniform(0, 30, (3000, 10)),
    )
    dataset.grad = dataset.X.sum(axis=1)
    features = dataset.grow(params, SplitParams(min_child_rows=200))[0].splits["feature"]
    assert len(features) == 7
    assert features[1] == features[2]
    assert len(set(features[3:])) == 1 < len(set(features))


@pytest.mark.parametrize("case", ["common gradient", "outlier", "tiny hessians"])
@pytest.mark.parametrize("seed", range(5))
def test_gain_bound_keeps_best_threshold(seed, case):
    """A finite `max_delta_step`, though never reached, disables the gain bound."""
    dataset = RandomDataset(seed, 900, 6, sizes=(255, 300))
    if case == "common gradient":
        dataset.grad += 300 * dataset.hess
    elif case == "outlier":
        dataset.grad[0] = 1e5
    else:
        dataset.hess *= 10.0 ** dataset.rng.integers(-9, 1, 900)
    params = TreeParams(is_leafwise=True, max_leaves=2)
    pruned, scored = (
        dataset.grow(params, SplitParams(max_delta_step=limit))[0].splits
        for limit in (np.inf, 1e100)
    )
    assert pruned["gain"] == pytest.approx(scored["gain"], rel=1e-8)
    assert len(pruned) == 1
