"""Converts the parameters of an AdaBoost estimator to a `TreeSpec`."""

from dataclasses import replace
from numbers import Integral
from typing import Any

from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from boostcore._adaboost.weak_learners import (
    DEFAULT_MAX_BINS,
    MAX_CLASSES_FOR_FULL_HISTOGRAMS,
    TreeSpec,
)
from boostcore._kernels.tree.split import MAX_CAT_THRESHOLD
from boostcore._learners.base import SplitParams, TreeParams
from boostcore._tree import MAX_LEAVES

SPLIT_PARAMS = SplitParams(root_always_splits=True, max_cat_threshold=MAX_CAT_THRESHOLD)
SKLEARN_SPLIT_PARAMS = replace(SPLIT_PARAMS, allows_zero_gain=True)
HIGH_CARDINALITY_CAT_SMOOTH = 100.0  # large relative to the hessian of a rare category
DEPTH_3 = TreeSpec(TreeParams(is_leafwise=False, max_depth=3), SKLEARN_SPLIT_PARAMS)
RPART = TreeSpec(
    TreeParams(is_leafwise=False, max_depth=30),
    replace(SPLIT_PARAMS, min_child_hess=7, min_parent_hess=20),
    complexity=0.01,
)


def create_cart_spec(n_splits: int) -> TreeSpec:
    """Return the spec of CART-k: `n_splits` splits, grown best-first."""
    return TreeSpec(TreeParams(is_leafwise=True, max_leaves=n_splits + 1), SPLIT_PARAMS)


def adapt_to_cardinality(spec: TreeSpec, category_counts: int) -> TreeSpec:
    """Return `spec`, with smoothing if `max_cat_threshold` may exclude the best category subset.

    The smoothing keeps rare categories from filling the subsets that are evaluated.
    """
    if category_counts <= 2 * spec.split_params.max_cat_threshold:
        return spec
    return replace(
        spec, split_params=replace(spec.split_params, cat_smooth=HIGH_CARDINALITY_CAT_SMOOTH)
    )


def limit_auto_bins(spec: TreeSpec, class_count: int) -> TreeSpec:
    """Return `spec` without exact bins, if its histograms would hold too many classes for them."""
    if spec.max_bins is None and class_count > MAX_CLASSES_FOR_FULL_HISTOGRAMS:
        return replace(spec, max_bins=DEFAULT_MAX_BINS)
    return spec


def convert_sklearn_tree(estimator: Any, *, is_resampled: bool) -> TreeSpec | None:
    """Return the equivalent spec if `estimator` is a supported decision tree, or else None."""
    if type(estimator) not in (DecisionTreeClassifier, DecisionTreeRegressor):
        return None
    estimator_params, defaults = estimator.get_params(), type(estimator)().get_params()
    min_values = {
        "max_depth": 1,
        "max_leaf_nodes": 2,
        "min_samples_leaf": 1,
    }  # the supported parameters
    for name, value in estimator_params.items():
        is_supported = (
            name in min_values and isinstance(value, Integral) and min_values[name] <= int(value)
        )
        if not (is_supported or name == "random_state" or repr(value) == repr(defaults[name])):
            return None
    tree_params = TreeParams(
        is_leafwise=estimator_params["max_leaf_nodes"] is not None,
        max_leaves=min(int(estimator_params["max_leaf_nodes"] or MAX_LEAVES), MAX_LEAVES),
        max_depth=min(int(estimator_params["max_depth"] or MAX_LEAVES), MAX_LEAVES),
    )
    n_rows = min(int(estimator_params["min_samples_leaf"]), 2**31)
    if is_resampled:  # a row counts once per time that it is sampled
        return TreeSpec(tree_params, replace(SKLEARN_SPLIT_PARAMS, min_child_hess=n_rows))
    return TreeSpec(tree_params, replace(SKLEARN_SPLIT_PARAMS, min_child_rows=n_rows))
