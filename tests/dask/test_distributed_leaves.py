"""Zero-gain splits and tied targets give the single-machine tree on any partitioning."""

from dataclasses import asdict

import numpy as np
import pytest
from test_communicator import run_on_ranks

from boostcore._data.weights import RowWeights
from boostcore._kernels.data.bin_mapper import BinMapper, ColumnView
from boostcore._kernels.data.binned_data import BinnedData
from boostcore._learners.base import SplitParams, TreeParams
from boostcore._objectives import Quantile
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._tree import TreeGrower

# Sorted, so that a worker may hold only equal gradients of an impure leaf, or none of its rows.
X = np.indices((2, 2, 2, 2), float).reshape(4, -1).T.repeat(5, axis=0)
PARITY = X[:, :3].sum(axis=1) % 2
PARTITION_OFFSETS = [[40], [0, 10, 20, 55]]


def grow_tree(features, grad, *, is_leafwise=True):
    bin_mapper = BinMapper(range(4), [np.array([0.5])] * 4)
    data = BinnedData(ColumnView([features]), bin_mapper, ThreadPool(1))
    data.add_tiles(32, ThreadPool(1))
    shape = TreeParams(is_leafwise=is_leafwise, max_leaves=32)
    grower = TreeGrower(
        data, asdict(shape), asdict(SplitParams(allows_zero_gain=True)), ThreadPool(1)
    )
    return grower.grow_tree(grad, None, RowWeights.from_values(None, len(grad)), 0), grower.leaves


@pytest.mark.parametrize("is_leafwise", [False, True])
@pytest.mark.parametrize("offsets", PARTITION_OFFSETS, ids=str)
def test_zero_gain_splits_do_not_depend_on_partitioning(offsets, is_leafwise):
    def compute_leaf_values(features, grad):
        tree, _ = grow_tree(features, grad, is_leafwise=is_leafwise)
        return tree.values.tolist()

    expected = compute_leaf_values(X, PARITY - 0.5)
    assert set(expected) == {-0.5, 0.5}
    assert run_on_ranks(compute_leaf_values, offsets, X, PARITY - 0.5) == [expected] * (
        len(offsets) + 1
    )


@pytest.mark.parametrize("offsets", PARTITION_OFFSETS, ids=str)
def test_leaves_of_tied_target_do_not_depend_on_partitioning(offsets):
    def compute_leaf_values(features, y):
        scores, grad, hess = np.zeros((3, 1, len(y)))
        loss = (
            Quantile((0.7,))
            .adapt_to_target(y, None)
            .adapt_to_scores(y, scores, None, ThreadPool(1))
        )
        loss.compute_gradients(y, scores, grad, hess, ThreadPool(1))
        tree, leaves = grow_tree(features, grad[0])
        loss.renew_leaf_values(
            0, y, scores[0], RowWeights.from_values(None, len(y)), leaves, tree.values
        )
        return loss.widths, tree.values.tolist()

    y = np.where(X[:, 0] * X[:, 1], np.random.default_rng(0).uniform(100, 200, len(X)), 0)
    expected = compute_leaf_values(X, y)
    assert run_on_ranks(compute_leaf_values, offsets, X, y) == [expected] * (len(offsets) + 1)
