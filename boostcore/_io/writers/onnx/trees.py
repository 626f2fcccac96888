"""Adds the nodes that compute the raw scores of the trees.

A leaf of ONNX's `TreeEnsemble` operator adds one value to one target, so a tree with vector leaves
would have to be repeated for each output. Such a tree outputs its leaf index instead, and the
values are gathered by that index. An oblivious tree of at least `MIN_SPLITS_AS_STUMPS` splits does
the same, as one stump per depth that contributes one bit of the index.
"""

from typing import NamedTuple

import numpy as np

from boostcore._io.writers.onnx.graph import Graph, Value
from boostcore._model.ensemble import TreeEnsemble, compute_offsets, concat_ranges
from boostcore._model.structure import (
    compute_children,
    compute_leaf_starts,
    find_categorical_splits,
    find_oblivious_trees,
    get_left_codes,
)
from boostcore._runtime.typing import Array, Floats, Integers

BRANCH_LEQ, BRANCH_MEMBER = 0, 6  # values of ONNX's `nodes_modes`
NO_CODE = -1  # a set must not be empty
MAX_GATHERED_VALUES = 512  # per row before summation, which bounds inference memory
MIN_SPLITS_AS_STUMPS = 7  # for smaller oblivious trees the lookup costs more than it saves


class Nodes(NamedTuple):
    """The trees of one ONNX `TreeEnsemble` node."""

    splits: Integers  # per node: the index of the split that provides its condition
    children: Integers  # of shape (2, n_nodes): a node or ~leaf
    roots: Integers
    leaf_weights: Floats  # for each leaf
    targets: Integers

    def concatenate(self, other: "Nodes") -> "Nodes":
        shifts = np.where(other.children < 0, -len(self.leaf_weights), len(self.splits))
        shifted = other._replace(
            children=other.children + shifts, roots=other.roots + len(self.splits)
        )
        return Nodes._make(
            np.concatenate(pair, axis=-1) for pair in zip(self, shifted, strict=True)
        )


def add_scores(graph: Graph, model: TreeEnsemble, features: Value, columns: Integers) -> Value:
    """Return scores of shape (n_rows, n_outputs). `columns` indexes `features` per split."""
    return _TreeBuilder(graph, model, features, columns).add_scores()


class _TreeBuilder:
    def __init__(
        self, graph: Graph, model: TreeEnsemble, features: Value, columns: Integers
    ) -> None:
        self._graph, self._model, self._features, self._columns = graph, model, features, columns
        self._sizes, self._leaf_starts = np.diff(model.tree_starts), compute_leaf_starts(model)
        self._children, self._is_categorical = (
            compute_children(model),
            find_categorical_splits(model),
        )
        self._as_stumps = find_oblivious_trees(model) & (self._sizes >= MIN_SPLITS_AS_STUMPS)

    def add_scores(self) -> Value:
        graph, model = self._graph, self._model
        n_values, trees_per_round = len(model.value), model.trees_per_round
        trees, has_splits = np.arange(model.n_trees), self._sizes > 0
        needs_lookup = has_splits & (self._as_stumps | (n_values > 1))

        init_scores = model.baseline.reshape(trees_per_round, n_values).copy()
        single_leaf_trees = trees[~has_splits]
        np.add.at(
            init_scores,
            single_leaf_trees % trees_per_round,
            model.value.T[self._leaf_starts[single_leaf_trees]],
        )
        no_columns = graph.add("Slice", self._features, [0], [0], [1])
        zeros = graph.add("Pad", no_columns, [0, 0, 0, 1])
        total = graph.add("Sum", zeros, init_scores.ravel())

        if len(scalar_leaf_trees := trees[has_splits & ~needs_lookup]):
            leaf_weights = model.value[0, self._get_leaf_indices(scalar_leaf_trees)]
            nodes = self._create_tree_nodes(
                scalar_leaf_trees, leaf_weights, scalar_leaf_trees % trees_per_round
            )
            total = graph.add(
                "Add", total, self._add_ensemble(nodes, self._features, trees_per_round)
            )
        step = max(MAX_GATHERED_VALUES // n_values, 1)
        for output_index in range(trees_per_round):
            output_trees = trees[output_index::trees_per_round][
                needs_lookup[output_index::trees_per_round]
            ]
            for first in range(0, len(output_trees), step):
                sums = self._add_leaf_lookup(
                    output_trees[first : first + step], self._add_dependency(total)
                )
                if trees_per_round > 1:
                    sums = graph.add(
                        "Pad", sums, [0, output_index, 0, trees_per_round - 1 - output_index]
                    )
                total = graph.add("Add", total, sums)
        return total

    def _add_dependency(self, total: Value) -> Value:
        """Return the features with a dependency on `total`, so partial sums are freed in turn."""
        graph = self._graph
        return graph.add("Concat", self._features, graph.add("Slice", total, [0], [0], [1]), axis=1)

    def _add_leaf_lookup(self, trees: Integers, features: Value) -> Value:
        graph, targets = self._graph, np.arange(len(trees))
        starts, as_stumps = compute_offsets(self._sizes[trees] + 1)[:-1], self._as_stumps[trees]
        regular_trees = trees[~as_stumps]
        indices = concat_ranges(starts[~as_stumps], self._sizes[regular_trees] + 1).astype(float)
        nodes = self._create_tree_nodes(regular_trees, indices, targets[~as_stumps]).concatenate(
            self._create_stump_nodes(trees[as_stumps], starts[as_stumps], targets[as_stumps])
        )
        leaves = graph.cast(self._add_ensemble(nodes, features, len(trees)), np.int32)
        values = self._model.value.T[self._get_leaf_indices(trees)]
        if values.shape[1] > 1:  # the empty leaves of oblivious trees share one row of zeros
            is_nonzero = values.any(axis=1)
            leaves = graph.add(
                "Gather", (np.cumsum(is_nonzero) * is_nonzero).astype(np.int32), leaves
            )
            values = np.pad(values[is_nonzero], [(1, 0), (0, 0)])
        return graph.add("ReduceSum", graph.add("Gather", values, leaves), [1], keepdims=0)

    def _get_leaf_indices(self, trees: Integers) -> Integers:
        return concat_ranges(self._leaf_starts[trees], self._sizes[trees] + 1)

    def _create_tree_nodes(self, trees: Integers, leaf_weights: Floats, targets: Integers) -> Nodes:
        """Convert `trees`, given one of `leaf_weights` per leaf and one of `targets` per tree."""
        sizes, starts = self._sizes[trees], self._model.tree_starts[trees]
        splits, roots = concat_ranges(starts, sizes), compute_offsets(sizes)[:-1]
        node_shifts = np.repeat(roots - starts, sizes)
        leaf_shifts = node_shifts + np.repeat(np.arange(len(trees)) - trees, sizes)
        children = self._children[:, splits]
        children = np.where(children < 0, children - leaf_shifts, children + node_shifts)
        return Nodes(splits, children, roots, leaf_weights, np.repeat(targets, sizes + 1))

    def _create_stump_nodes(self, trees: Integers, starts: Integers, targets: Integers) -> Nodes:
        """Convert oblivious `trees` to stumps that sum to `starts[i]` plus the leaf index."""
        depths = np.bitwise_count(self._sizes[trees]).astype(np.int64)
        bits = 1 << concat_ranges(np.zeros_like(depths), depths)
        splits = np.repeat(self._model.tree_starts[trees], depths) + bits - 1
        lefts = np.repeat(starts, depths) * (bits == 1)
        return Nodes(
            splits,
            ~np.arange(2 * len(bits)).reshape(2, -1),
            np.arange(len(bits)),
            np.concatenate([lefts, lefts + bits]).astype(float),
            np.tile(np.repeat(targets, depths), 2),
        )

    def _add_ensemble(self, nodes: Nodes, features: Value, n_targets: int) -> Value:
        model, splits = self._model, nodes.splits
        is_categorical, is_leaf = self._is_categorical[splits], nodes.children < 0
        lefts, rights = np.where(is_leaf, ~nodes.children, nodes.children)
        return self._graph.add(
            "TreeEnsemble",
            features,
            n_targets=n_targets,
            tree_roots=_to_int_list(nodes.roots),
            nodes_featureids=_to_int_list(self._columns[splits]),
            nodes_modes=np.where(is_categorical, BRANCH_MEMBER, BRANCH_LEQ).astype(np.uint8),
            nodes_splits=np.where(is_categorical, 0, model.threshold[splits]),
            nodes_missing_value_tracks_true=_to_int_list(
                model.missing_left[splits] & ~is_categorical
            ),
            nodes_truenodeids=_to_int_list(lefts),
            nodes_trueleafs=_to_int_list(is_leaf[0]),
            nodes_falsenodeids=_to_int_list(rights),
            nodes_falseleafs=_to_int_list(is_leaf[1]),
            leaf_weights=nodes.leaf_weights,
            leaf_targetids=_to_int_list(nodes.targets),
            membership_values=self._list_membership_values(splits[is_categorical])
            if is_categorical.any()
            else None,
        )

    def _list_membership_values(self, splits: Integers) -> Floats:
        """Return the codes that go left at each of `splits`, each set terminated by NaN."""
        sets = (get_left_codes(self._model, split) or [NO_CODE] for split in splits.tolist())
        return np.array([code for codes in sets for code in (*codes, np.nan)])


def _to_int_list(indices: Array) -> list[int]:
    return indices.astype(np.int64).tolist()
