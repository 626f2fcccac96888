"""Match a checkpoint of format version 1, which identifies its fit by a single fingerprint.

The fingerprint is a SHA-256 digest of the data and of the `repr` of the objective and each config.
`VERSION_1_REPRS` reproduces those strings regardless of the current class and field names, so it
never changes. Newer settings are not compared: the replayed rounds show whether they matter.
"""

import itertools
from collections.abc import Sequence
from typing import Any

from boostcore._boosting.checkpoint_records import (
    CONFIG_RECORDS,
    RECORD_NAMES,
    compute_digest,
    get_config,
    get_target_arrays,
    iterate_feature_chunks,
)
from boostcore._boosting.updaters import RoundUpdater
from boostcore._data.dataset import Dataset

_RANKING_KEYS = "n_top sigmoid divides_by_distance damps_queries hess_factor"
# For each name in `CONFIG_RECORDS`: the class name in version 1, and the keys in field order.
VERSION_1_REPRS = {
    "recipe": (
        "Recipe",
        "n_rounds learning_rate schedule ramp shape rules constraints max_bins n_fine_columns "
        "sampler dropout start residual_tol seed n_pairs encoding n_permutations keeps_row_order "
        "shares_trees n_leaf_steps split_noise is_ordered is_sketched pool_bytes",
    ),
    "ramp": ("Ramp", "rate_rise max_rate doublings"),
    "tree_shape": (
        "TreeShape",
        "is_leafwise is_oblivious max_leaves max_depth share_by_tree share_by_level share_by_node",
    ),
    "split_rules": (
        "SplitRules",
        "l1 l2 max_step min_gain min_child_hess min_child_rows min_parent_hess root_always_splits "
        "by_misclassification drawn_share max_one_hot_levels max_left_levels min_level_rows "
        "min_group_rows level_smoothing level_l2",
    ),
    "constraints": ("Constraints", "directions groups"),
    "encoding": ("Encoding", "max_parts max_set_levels"),
    "dropout": ("Dropout", "rate skip is_weighted at_least_one at_most sharing"),
    "uniform": ("Uniform", "share rounds_per_draw"),
    "goss": ("Goss", "top_share other_share n_full_rounds"),
    "minimal_variance": ("MinimalVariance", "share"),
    "bayesian": ("Bayesian", "temperature"),
    "absolute_error": ("AbsoluteError", ""),
    "cross_entropy": ("CrossEntropy", ""),
    "exponential": ("Exponential", ""),
    "gamma": ("Gamma", "hess_factor factors"),
    "huber": ("Huber", "delta level"),
    "lambdarank": ("LambdaRank", f"{_RANKING_KEYS} gain"),
    "log_loss": ("LogLoss", "n_classes hess_factor"),
    "one_vs_rest": ("OneAgainstRest", "n_classes hess_factor"),
    "pairwise": ("Pairwise", _RANKING_KEYS),
    "poisson": ("Poisson", "hess_factor factors"),
    "pseudo_huber": ("PseudoHuber", "slope"),
    "quantile": ("Quantile", "levels"),
    "relative_error": ("RelativeError", ""),
    "smoothed_absolute_error": ("SmoothedAbsoluteError", "widths"),
    "squared_error": ("SquaredError", ""),
    "squared_log_error": ("SquaredLogError", ""),
    "tweedie": ("Tweedie", "power hess_factor factors"),
    "weighted_cross_entropy": ("TiltedCrossEntropy", "positive_weight"),
}


def find_version_1_differences(
    fingerprint: str, train: Dataset, updaters: Sequence[RoundUpdater]
) -> list[str]:
    """Describe why this fit does not have the stored `fingerprint`; empty if it does."""
    config = get_config(updaters)
    arrays: list[Any] = [*get_target_arrays(train), train.weights]
    for updater in updaters:
        arrays += [updater.features.train.rows, updater.scores, *updater.features.bins.bin_edges]
    reprs = "".join(map(_format_repr, config.values()))
    if compute_digest(itertools.chain(arrays, iterate_feature_chunks(train)), reprs) == fingerprint:
        return []
    return [
        "its fingerprint of format version 1 differs, so either one of those has changed, or this "
        "release chooses other automatic parameters, folds or bin edges for the data"
    ]


def _format_repr(value: Any) -> str:
    name = RECORD_NAMES.get(type(value))
    if name == "custom":
        return repr(name)
    if name is None or name not in VERSION_1_REPRS:
        return repr(value)
    (class_name, keys), fields = VERSION_1_REPRS[name], CONFIG_RECORDS[name].fields
    # A key without a field, such as the schedule, was hashed as None.
    values = {key: getattr(value, fields[key]) if key in fields else None for key in keys.split()}
    arguments = ", ".join(f"{key}={_format_repr(item)}" for key, item in values.items())
    return f"{class_name}({arguments})"
