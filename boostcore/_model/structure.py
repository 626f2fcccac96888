"""Tree structure derived from an ensemble's split list, for the exporters and the plots."""

import numpy as np

from boostcore._features.target_encoding import KeyComponent
from boostcore._inputs import Schema
from boostcore._model.ensemble import TreeEnsemble, concat_ranges
from boostcore._runtime.typing import Array, Integers


def get_tree_indices(model: TreeEnsemble) -> Integers:
    """Return the index of the tree that contains each split."""
    return np.repeat(np.arange(model.n_trees), np.diff(model.tree_starts))


def compute_leaf_starts(model: TreeEnsemble) -> Integers:
    """Return the index of each tree's first leaf, followed by the total leaf count."""
    return model.tree_starts + np.arange(model.n_trees + 1)


def compute_children(model: TreeEnsemble) -> Integers:
    """Return the left and right child of each split, of shape (2, n_splits).

    A child is a split index or `~leaf_index`, both counted from the start of the ensemble.
    """
    trees = get_tree_indices(model)
    split_leaves = compute_leaf_starts(model)[trees] + model.leaf
    left, subtrees = ~split_leaves, ~np.arange(len(model.weight))
    order = np.argsort(split_leaves, kind="stable")
    is_first = np.diff(split_leaves[order], prepend=-1) > 0
    left[order[:-1][~is_first[1:]]] = order[~is_first]
    subtrees[split_leaves[order[is_first]]] = order[is_first]
    return np.stack([left, subtrees[np.arange(len(trees)) + trees + 1]])


def find_oblivious_trees(model: TreeEnsemble) -> Array:
    """Flag the trees in which bit d of a row's leaf index is its side at split 2^d - 1."""
    trees, sizes = get_tree_indices(model), np.diff(model.tree_starts)
    node_numbers = np.arange(len(trees)) - model.tree_starts[trees] + 1
    level_indices = node_numbers - (1 << np.frexp(node_numbers)[1] - 1)  # within the split's level
    level_starts, lengths = np.arange(len(trees)) - level_indices, np.diff(model.category_starts)
    is_equal = model.leaf == level_indices
    for values in model.column, model.missing_left, model.rare_left, lengths:
        is_equal &= values == values[level_starts]
    is_equal &= (model.threshold == model.threshold[level_starts]) | find_categorical_splits(model)
    candidates = np.flatnonzero(is_equal)
    split_indices, first_indices = (
        concat_ranges(model.category_starts[values], lengths[candidates])
        for values in (candidates, level_starts[candidates])
    )
    is_equal[
        np.repeat(candidates, lengths[candidates])[
            model.categories[split_indices] != model.categories[first_indices]
        ]
    ] = False
    return (np.bincount(trees[~is_equal], minlength=len(sizes)) == 0) & (sizes & sizes + 1 == 0)


def find_categorical_splits(model: TreeEnsemble) -> Array:
    """Flag the splits that send a set of categories left."""
    return np.isin(model.column, np.flatnonzero(model.category_counts >= 0))


def get_left_codes(model: TreeEnsemble, split: int) -> list[int]:
    """Return the category codes that `split` sends left. The rare and missing codes are last."""
    n_categories = int(model.category_counts[model.column[split]])
    codes = model.categories[
        model.category_starts[split] : model.category_starts[split + 1]
    ].tolist()
    sides = model.rare_left[split], model.missing_left[split]
    return codes + [code for code, is_left in enumerate(sides, n_categories) if is_left]


def map_codes_to_groups(component: KeyComponent, schema: Schema) -> Integers:
    """Return the encoding group of each category of `component`, then of unseen and missing.

    The target encoding of an ordinal column groups its ranks by bin, and treats an unseen value as
    missing.
    """
    if isinstance(component.bin_edges, int):
        return np.arange(component.n_codes)
    ranks = np.arange(len(schema.categories[component.column] or ()))
    return np.append(np.searchsorted(component.bin_edges, ranks), [component.n_codes - 1] * 2)
