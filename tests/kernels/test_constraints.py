import itertools
from dataclasses import asdict

import numpy as np
import pytest
import reference

from boostcore._data.weights import RowWeights
from boostcore._kernels.data.bin_mapper import BinMapper, ColumnView
from boostcore._kernels.data.binned_data import BinnedData
from boostcore._kernels.tree.leaves import LeafPartition
from boostcore._learners.base import Constraints, SplitParams, TreeParams
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._tree import TreeGrower

SIDE = 7
GRID = np.array(list(itertools.product(range(SIDE), repeat=4)), float)
BIN_MAPPER = BinMapper(range(4), [np.arange(SIDE - 1) + 0.5] * 4)


def grow_constrained_tree(constraints, seed, split_params=None, is_leafwise=True, max_leaves=80):
    rng = np.random.default_rng(seed)
    X = rng.integers(SIDE, size=(3000, 4)).astype(float)
    grad = np.sin(X @ rng.normal(size=(4, 5))).sum(axis=1) + X @ [-0.2, 0.2, 0, 0]
    data = BinnedData(ColumnView([X]), BIN_MAPPER, ThreadPool(1))
    data.add_tiles(max_leaves, ThreadPool(1))
    tree_params = asdict(TreeParams(is_leafwise=is_leafwise, max_leaves=max_leaves))
    constraints = constraints.map_to_features(range(4))
    grower = TreeGrower(
        data,
        tree_params,
        asdict(split_params or SplitParams()),
        ThreadPool(1),
        constraints=constraints,
    )
    return (
        grower,
        grower.grow_tree(grad, np.ones(3000), RowWeights.from_values(None, 3000), 0),
        X,
        grad,
    )


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("is_refitted", [False, True])
def test_enforce_monotonicity_holds_for_any_leaf_values(seed, is_refitted):
    split_params = SplitParams(l1=seed % 2, l2=seed % 3)
    grower, tree, _, _ = grow_constrained_tree(
        Constraints({0: 1, 1: -1}), seed, split_params, is_leafwise=seed < 5
    )
    if is_refitted:
        tree.values[:] += np.random.default_rng(0).normal(size=len(tree.values))
    grower.enforce_monotonicity(tree)
    leaves = LeafPartition(
        BinnedData(ColumnView([GRID]), BIN_MAPPER, ThreadPool(1)), 80, ThreadPool(1)
    )
    leaves.assign_leaves(tree)
    surface = tree.values[leaves.get_leaf_indices()].reshape((SIDE,) * 4)
    assert np.diff(surface, axis=0).min() == 0 < np.diff(surface, axis=0).max()
    assert np.diff(surface, axis=1).max() == 0 > np.diff(surface, axis=1).min()
    assert np.diff(surface, axis=2).min() < 0 < np.diff(surface, axis=2).max()


@pytest.mark.parametrize("seed", range(10))
def test_monotone_split_maximizes_bounded_gain(seed):
    directions, split_params = {0: 1, 1: 1, 2: -1}, SplitParams(l1=0.5, l2=2)
    _, tree, X, grad = grow_constrained_tree(
        Constraints(directions), seed, split_params, max_leaves=15
    )

    def compute_value_and_score(rows, bounds):
        g, h = grad[rows].sum(), rows.sum()
        v = np.clip(reference.compute_leaf_value(g, h, split_params), *bounds)
        return v, -(2 * g * v + (h + split_params.l2) * v**2 + 2 * split_params.l1 * abs(v))

    leaves = {0: (np.ones(len(X), bool), (-np.inf, np.inf))}
    for k, split in enumerate(tree.splits):
        (rows, bounds), options = leaves[split["leaf"]], {}
        for feature, threshold in itertools.product(range(4), range(SIDE - 1)):
            left, right = rows & (X[:, feature] <= threshold), rows & (X[:, feature] > threshold)
            (vl, sl), (vr, sr) = (
                compute_value_and_score(left, bounds),
                compute_value_and_score(right, bounds),
            )
            if left.any() and right.any() and directions.get(feature, 0) * (vr - vl) >= 0:
                gain = sl + sr - compute_value_and_score(rows, bounds)[1]
                options[feature, threshold] = gain, left, right, (vl + vr) / 2
        assert split["gain"] == pytest.approx(max(each[0] for each in options.values()), rel=1e-6)
        _, left, right, middle = options[split["feature"], split["bin"]]
        halves = {0: [bounds] * 2, 1: [(bounds[0], middle), (middle, bounds[1])]}
        halves[-1] = halves[1][::-1]
        left_bounds, right_bounds = halves[directions.get(split["feature"], 0)]
        leaves[split["leaf"]], leaves[k + 1] = (left, left_bounds), (right, right_bounds)


@pytest.mark.parametrize("is_leafwise", [True, False])
def test_interaction_constraints_limit_branch_to_one_group(is_leafwise):
    groups, seen = [[0, 1], [1, 2, 2]], set()
    for seed in range(20):
        _, tree, _, _ = grow_constrained_tree(
            Constraints(interaction_constraints=groups), seed, is_leafwise=is_leafwise
        )
        branches = [frozenset()]
        for leaf, feature in tree.splits[["leaf", "feature"]].tolist():
            branches[leaf] |= {feature}
            branches.append(branches[leaf])
        assert all(any(branch <= set(group) for group in groups) for branch in branches)
        seen |= set(branches)
    assert seen >= {frozenset([0, 1]), frozenset([1, 2])}
