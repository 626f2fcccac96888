"""Cost-complexity pruning of a classification tree (Breiman et al. 1984)."""

import numpy as np

from boostcore._model.ensemble import compute_offsets
from boostcore._runtime.typing import Floats, Integers
from boostcore._tree import GrownTree


def prune_tree(
    tree: GrownTree, class_weights: Floats, complexity: float
) -> tuple[GrownTree, Integers]:
    """Return the subtree of minimum cost, and the new index of each leaf of `tree`.

    Each split costs `complexity` times the misclassified weight of the root. `class_weights` has
    shape (n_leaves, n_classes). The subtree's leaf values are 0; the caller sets them.
    """
    totals, parents = class_weights.copy(), tree.splits["leaf"].tolist()
    split_penalty = complexity * _compute_errors(totals.sum(axis=0))
    costs = _compute_errors(totals)
    is_kept = np.zeros(len(parents), bool)
    for k, leaf in reversed(list(enumerate(parents))):
        totals[leaf] += totals[k + 1]
        split_cost, leaf_cost = (
            costs[leaf] + costs[k + 1] + split_penalty,
            _compute_errors(totals[leaf]),
        )
        is_kept[k], costs[leaf] = split_cost < leaf_cost, min(split_cost, leaf_cost)

    leaf_mapping, is_pruned = np.zeros(len(totals), int), np.zeros(len(totals), bool)
    n_leaves = 1
    for k, leaf in enumerate(parents):
        is_kept[k] &= not is_pruned[leaf]
        is_pruned[leaf] = is_pruned[k + 1] = not is_kept[k]
        leaf_mapping[k + 1] = n_leaves if is_kept[k] else leaf_mapping[leaf]
        n_leaves += int(is_kept[k])

    splits = tree.splits[is_kept]
    splits["leaf"], splits["first_level"] = (
        leaf_mapping[splits["leaf"]],
        compute_offsets(splits["n_levels"])[:-1],
    )
    categories = tree.categories[np.repeat(is_kept, tree.splits["n_levels"])]
    weights = np.bincount(leaf_mapping, tree.weights).astype(float)
    return GrownTree(splits, categories, np.zeros(n_leaves), weights), leaf_mapping


def _compute_errors(class_weights: Floats) -> Floats:
    return class_weights.sum(axis=-1) - class_weights.max(axis=-1)
