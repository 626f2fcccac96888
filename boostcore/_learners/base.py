"""Parameters that limit the structure of a tree and its splits."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from boostcore._kernels.tree.constraints import FeatureConstraints

MAX_LEAVES = 65536  # a leaf index is two bytes


@dataclass(frozen=True, kw_only=True)
class TreeParams:
    is_leafwise: bool  # split the leaf with the highest gain; otherwise grow level-wise
    is_oblivious: bool = False  # all leaves at one depth share a split
    max_leaves: int = MAX_LEAVES
    max_depth: int = MAX_LEAVES
    # Fractions of the features that are sampled; each sample is drawn from the previous one.
    colsample_bytree: float = 1.0
    colsample_bylevel: float = 1.0
    colsample_bynode: float = 1.0

    def clip_max_leaves(self, n_leaves: int) -> Self:
        """Return equivalent parameters for at most `n_leaves` nonempty leaves, to size buffers."""
        n_leaves = MAX_LEAVES if self.is_oblivious else n_leaves  # has empty leaves too
        n_at_depth = 2 ** min(self.max_depth, MAX_LEAVES.bit_length())
        return replace(self, max_leaves=max(1, min(self.max_leaves, n_at_depth, n_leaves)))


@dataclass(frozen=True, kw_only=True)
class SplitParams:
    l1: float = 0.0
    l2: float = 0.0
    max_delta_step: float = math.inf  # limits a leaf's value, before the learning rate
    min_gain: float = 0.0
    min_child_hess: float = 0.0
    min_child_rows: int = 1
    min_parent_hess: float = 0.0
    root_always_splits: bool = False  # even for no gain
    allows_zero_gain: bool = False  # in an impure leaf, as at the root of a balanced XOR
    # For gradients of ±weight: minimize the misclassified weight, with opposite labels on the two
    # sides, instead of maximizing the second-order gain.
    by_misclassification: bool = False
    random_threshold_fraction: float = 0.0  # of leaves that try one random threshold per feature

    # Categorical features.
    max_one_hot_categories: int = 3  # up to this many, categories are split one-vs-rest
    max_cat_threshold: int = 32  # otherwise, the maximum size of the left set
    min_category_rows: int = 1  # a category with fewer rows in the leaf joins no left set
    min_group_rows: int = 1  # between consecutive candidate sets, and in each child
    cat_smooth: float = 0.0  # added to a category's hessian in its sort key
    cat_l2: float = 0.0  # added to `l2` for the children of a partition-based split


@dataclass(frozen=True)
class Constraints:
    """Monotone and interaction constraints, by column index in X."""

    monotone_constraints: Mapping[int, int] = field(default_factory=dict)  # 1 or -1
    interaction_constraints: Sequence[Sequence[int]] | None = None  # allowed sets of columns

    def map_to_features(self, columns: Sequence[int]) -> FeatureConstraints:
        """Return the constraints by feature index, where feature i is column `columns[i]`."""
        monotone_constraints = np.array(
            [self.monotone_constraints.get(column, 0) for column in columns], np.int8
        )
        if self.interaction_constraints is None:
            return FeatureConstraints(monotone_constraints, None, None)
        feature_indices = {column: feature for feature, column in enumerate(columns)}
        groups = [
            {feature_indices[c] for c in group if c in feature_indices}
            for group in self.interaction_constraints
        ]
        group_features = np.array([feature for group in groups for feature in group], np.int32)
        return FeatureConstraints(
            monotone_constraints, np.cumsum([0, *map(len, groups)]), group_features
        )
