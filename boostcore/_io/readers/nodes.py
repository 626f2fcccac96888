"""Convert trees with child pointers to a `TreeEnsemble`, vectorized over all trees."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from boostcore._inputs import MAX_CATEGORIES, Schema
from boostcore._inputs.category_codes import CategoryValues
from boostcore._inputs.columns import ColumnKind
from boostcore._io.readers.imported import UnsupportedError
from boostcore._io.validation import check_model
from boostcore._io.values import require
from boostcore._model.ensemble import TreeEnsemble, compute_offsets
from boostcore._runtime.typing import Array, Floats, Integers
from boostcore._tree import MAX_LEAVES

MAX_FEATURES = 2**24
# XGBoost states the feature count in a few bytes, but each feature needs memory here. The count is
# thus limited by the file size, above a base that covers scikit-learn's default feature hashing.
BASE_FEATURE_LIMIT, MAX_FEATURES_PER_BYTE = 2**20, 16
BYTES_PER_ADDED_CODE = 16  # file bytes required for each unlisted category code
MAX_SPLIT_CATEGORIES = 2**16  # per column, because category indices are uint16


class CategorySets(NamedTuple):
    """A `(node, code)` pair for each code that a categorical split sends left, sorted by node."""

    node: Integers
    code: Integers


@dataclass(frozen=True, kw_only=True, eq=False)
class NodeArrays:
    """Per-node arrays of all trees. The nodes of a tree are contiguous, with the root first."""

    sizes: Integers  # node count of each tree, of shape (n_trees,)
    is_split: Array

    # Valid for split nodes.
    children: Integers  # of shape (2, n_nodes): left and right child index within the tree
    column: Integers
    threshold: Floats  # values <= threshold go left
    is_categorical: Array
    missing_left: Array
    gain: Floats
    sets: CategorySets

    # Valid for leaf nodes.
    value: Floats  # of shape (1 or n_outputs, n_nodes)
    weight: Floats

    def collect_category_codes(
        self, declared_codes: Mapping[int, Integers], file_size: int
    ) -> dict[int, Integers]:
        """Return the sorted codes that each categorical column distinguishes.

        These are the codes in its splits and, up to `MAX_CATEGORIES`, its `declared_codes`.
        Unlisted codes below the largest are added so that continued training can split on them.
        Over all columns, their number is limited by `file_size`, in bytes.
        """
        columns, codes = self.column[self.sets.node], {}
        max_added_count = MAX_CATEGORIES + file_size // BYTES_PER_ADDED_CODE
        for column in sorted({*declared_codes, *self.column[self.is_categorical].tolist()}):
            split_codes = np.unique(self.sets.code[columns == column])
            listed_codes = np.union1d(split_codes, declared_codes.get(column, split_codes))
            codes[column] = listed_codes if len(listed_codes) <= MAX_CATEGORIES else split_codes
            code_count = int(listed_codes.max(initial=-1)) + 1
            if code_count <= min(MAX_CATEGORIES, len(listed_codes) + max_added_count):
                codes[column] = np.arange(code_count)
                max_added_count -= code_count - len(listed_codes)
            if len(split_codes) > MAX_SPLIT_CATEGORIES:
                raise UnsupportedError(
                    f"its splits name over {MAX_SPLIT_CATEGORIES:,} categories of column {column}."
                )
        return codes

    def build_ensemble(
        self, baseline: Floats, n_features: int, codes: Mapping[int, Integers]
    ) -> TreeEnsemble:
        """Return a validated `TreeEnsemble`. `codes` is from `collect_category_codes`."""
        if np.max(self.sizes) >= 2 * MAX_LEAVES:
            raise UnsupportedError(f"it has a tree of over {MAX_LEAVES:,} leaves.")
        tree_indices = np.repeat(np.arange(len(self.sizes)), self.sizes)
        splits, leaves, leaf = self._order_nodes(tree_indices)
        column = self.column[splits]
        require((column >= 0) & (column < n_features), "a split's feature index is out of range")
        category_counts = np.full(n_features, -1, np.int64)
        category_counts[list(codes)] = [len(column_codes) for column_codes in codes.values()]
        is_categorical = self.is_categorical[splits]
        require(
            is_categorical == (category_counts[column] >= 0),
            "a split's type does not match its feature's type",
        )
        category_starts, category_indices = self._encode_split_categories(splits, codes)
        model = TreeEnsemble(
            baseline=baseline,
            category_counts=category_counts,
            monotone_constraints=np.zeros(n_features, np.int8),
            tree_starts=compute_offsets(
                np.bincount(tree_indices[splits], minlength=len(self.sizes))
            ),
            leaf=leaf[splits].astype(np.int32),
            column=column.astype(np.int32),
            threshold=np.where(is_categorical, np.nan, self.threshold[splits]),
            category_starts=category_starts,
            missing_left=self.missing_left[splits],
            rare_left=np.zeros(len(splits), bool),
            gain=self.gain[splits],
            categories=category_indices,
            value=self.value.take(leaves, axis=1),
            weight=self.weight[leaves],
        )
        require(
            np.isfinite(model.weight) & (model.weight >= 0),
            "leaf covers must be finite and non-negative",
        )
        require(~np.isnan(model.gain), "a split has a NaN gain")
        check_model(model)
        return model

    def _order_nodes(self, tree_indices: Integers) -> tuple[Integers, Integers, Integers]:
        """Return the split and leaf nodes in `TreeEnsemble` order, and each node's leaf index."""
        roots, is_split = compute_offsets(self.sizes)[:-1], self.is_split
        children = self.children + roots[tree_indices]
        child_indices = self.children[:, is_split]
        require(
            (child_indices > 0) & (child_indices < self.sizes[tree_indices[is_split]]),
            "a child index is out of range",
        )
        require(np.bincount(children[:, is_split].ravel()) <= 1, "a node has two parents")

        # Roots have no parent and other nodes at most one, so this traversal finds no cycle.
        splits_by_depth = [roots[is_split[roots]]]
        while len(splits_by_depth[-1]):
            child_nodes = children[:, splits_by_depth[-1]].ravel()
            splits_by_depth.append(child_nodes[is_split[child_nodes]])
        splits = np.concatenate(splits_by_depth)
        require(len(splits) == is_split.sum(), "a split is unreachable from its root")
        is_in_order = (children[:, splits] > splits).all()  # preserves LightGBM's leaf indices
        splits = splits[np.argsort(splits if is_in_order else tree_indices[splits], kind="stable")]

        tree_starts = compute_offsets(np.bincount(tree_indices[splits], minlength=len(roots)))
        leaf = np.zeros(len(tree_indices), np.int64)
        leaf[children[1, splits]] = np.arange(len(splits)) - tree_starts[tree_indices[splits]] + 1
        for depth_splits in splits_by_depth:
            leaf[children[0, depth_splits]] = leaf[depth_splits]
        reachable_nodes = np.concatenate([roots, *children[:, splits]])
        leaf_nodes = reachable_nodes[~is_split[reachable_nodes]]
        leaves = np.empty_like(leaf_nodes)
        leaves[
            tree_starts[tree_indices[leaf_nodes]] + tree_indices[leaf_nodes] + leaf[leaf_nodes]
        ] = leaf_nodes
        return splits, leaves, leaf

    def _encode_split_categories(
        self, splits: Integers, codes: Mapping[int, Integers]
    ) -> tuple[Integers, Array]:
        """Return `(category_starts, categories)` for `splits`, as indices into `codes`."""
        nodes, category_indices = self.sets.node, self.sets.code.copy()
        columns = self.column[nodes]
        for column, column_codes in codes.items():
            is_in_column = columns == column
            category_indices[is_in_column] = column_codes.searchsorted(
                category_indices[is_in_column]
            )
        split_indices = np.zeros(len(self.is_split), np.int64)
        split_indices[splits] = np.arange(len(splits))
        lengths = np.bincount(split_indices[nodes], minlength=len(splits))
        return compute_offsets(lengths), category_indices[
            np.argsort(split_indices[nodes], kind="stable")
        ].astype(np.uint16)


def check_feature_count(n_features: int, file_size: int) -> None:
    """Raise unless `n_features` is valid, and in proportion to `file_size`, in bytes."""
    require(
        0 < n_features <= MAX_FEATURES,
        f"it declares {n_features:,} features; expected 1 to {MAX_FEATURES:,}",
    )
    if n_features > (max_count := BASE_FEATURE_LIMIT + MAX_FEATURES_PER_BYTE * file_size):
        raise UnsupportedError(
            f"it declares {n_features:,} features, above the limit of {max_count:,} for a file of "
            f"{file_size:,} bytes. Set the booster's feature_types and save it again."
        )


def build_schema(
    names: Sequence[str] | None,
    n_features: int,
    codes: Mapping[int, Integers],
    categories: Mapping[int, CategoryValues],
) -> Schema:
    """Return the input schema. A column without an entry in `categories` uses its `codes`."""
    require(
        names is None or len(names) == n_features, f"feature_names must have {n_features} entries"
    )
    require(
        names is None or all(isinstance(name, str) for name in names),
        "feature_names must be strings",
    )
    kinds: list[ColumnKind] = ["number"] * n_features
    column_categories: list[CategoryValues | None] = [None] * n_features
    for column, column_codes in codes.items():
        column_categories[column] = tuple(column_codes.tolist())
        if values := categories.get(column):
            require(
                column_codes < len(values), f"a category code of column {column} is out of range"
            )
            column_categories[column] = tuple(values[code] for code in column_codes.tolist())
            kinds[column] = "text" if isinstance(values[0], str) else "number"
    return Schema(None if names is None else tuple(names), tuple(kinds), tuple(column_categories))


def validate_categories(categories: Sequence[object]) -> CategoryValues:
    """Return `categories` as a tuple. They must be distinct, and all strings or all numbers."""
    are_strings = all(isinstance(value, str) for value in categories)
    if not (are_strings or all(isinstance(value, int | float) for value in categories)):
        raise UnsupportedError("a column's categories are neither all strings nor all numbers.")
    require(len(set(categories)) == len(categories), "a column has duplicate categories")
    return tuple(categories)
