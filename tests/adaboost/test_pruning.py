import numpy as np
import pytest

from boostcore._adaboost.pruning import prune_tree
from boostcore._tree import SPLIT_DTYPE, GrownTree


def enumerate_subtrees(parents):
    """Return the leaf mapping of every pruned subtree."""
    prunings = [([0], set())]
    for k, leaf in enumerate(parents):
        kept = [([*mapping, k + 1], closed) for mapping, closed in prunings if leaf not in closed]
        prunings = kept + [
            ([*mapping, mapping[leaf]], closed | {leaf, k + 1}) for mapping, closed in prunings
        ]
    return [np.array(mapping) for mapping, _ in prunings]


@pytest.mark.parametrize("seed", range(20))
def test_pruned_tree_has_min_cost(seed):
    rng = np.random.default_rng(seed)
    splits = np.zeros(9, SPLIT_DTYPE)
    splits["leaf"] = [rng.integers(k + 1) for k in range(9)]
    splits["feature"], splits["n_levels"] = range(9), 1
    weights = rng.exponential(size=(10, 3)) ** 2
    tree = GrownTree(splits, np.arange(9, dtype=np.uint16), np.zeros(10), weights.sum(axis=1))

    def compute_cost(mapping, penalty):
        groups = [weights[mapping == leaf].sum(axis=0) for leaf in set(mapping)]
        return sum(group.sum() - group.max() + penalty for group in groups)

    penalty = 0.04 * compute_cost(np.zeros(10), 0)
    pruned, leaf_mapping = prune_tree(tree, weights, 0.04)
    min_cost = min(compute_cost(mapping, penalty) for mapping in enumerate_subtrees(splits["leaf"]))
    assert compute_cost(leaf_mapping, penalty) == pytest.approx(min_cost)
    assert len(pruned.splits) + 1 == len(set(leaf_mapping)) == len(pruned.weights)
    assert (
        pruned.categories[pruned.splits["first_level"]].tolist()
        == pruned.splits["feature"].tolist()
    )
