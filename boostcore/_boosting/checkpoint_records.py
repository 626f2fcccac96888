"""The configuration and the data digests that identify the fit of a checkpoint.

The record names and keys are the file format, so they stay when a class or an attribute is renamed.
A new field needs a key here, and a default under which training is unchanged: a checkpoint without
the key matches only that default.
"""

import dataclasses
import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from boostcore import _objectives as objectives
from boostcore._boosting import sampling
from boostcore._boosting.config import BoosterConfig, EncodingConfig, Schedule
from boostcore._boosting.dart import Dropout
from boostcore._boosting.updaters import RoundUpdater
from boostcore._data.dataset import Dataset
from boostcore._data.query_groups import QueryGroups
from boostcore._io.values import define_record
from boostcore._learners.base import Constraints, SplitParams, TreeParams
from boostcore._objectives import compatibility, robust
from boostcore._runtime.typing import Array

HASH_CHUNK_ROWS = 65536  # bounds the copy that hashing a strided dense block requires
INPUT_NAMES = "X", "y", "sample_weight"  # the data digests that do not depend on parameters

CONFIG_RECORDS = {
    "recipe": define_record(
        BoosterConfig,
        "n_rounds learning_rate constraints max_bins sampler dropout residual_tol "
        "seed n_pairs encoding n_permutations keeps_row_order n_leaf_steps split_noise is_ordered "
        "is_sketched pool_bytes",
        n_fine_columns="n_full_resolution_columns",
        ramp="growth_schedule",
        shape="tree_params",
        rules="split_params",
        start="init_score",
        shares_trees="has_multi_output_trees",
    ),
    "ramp": define_record(
        Schedule,
        rate_rise="learning_rate_step",
        max_rate="max_learning_rate",
        doublings="leaf_doubling_rounds",
    ),
    "tree_shape": define_record(
        TreeParams,
        "is_leafwise is_oblivious max_leaves max_depth",
        share_by_tree="colsample_bytree",
        share_by_level="colsample_bylevel",
        share_by_node="colsample_bynode",
    ),
    "split_rules": define_record(
        SplitParams,
        "l1 l2 min_gain min_child_hess min_child_rows min_parent_hess root_always_splits "
        "by_misclassification min_group_rows allows_zero_gain",
        max_step="max_delta_step",
        drawn_share="random_threshold_fraction",
        max_one_hot_levels="max_one_hot_categories",
        max_left_levels="max_cat_threshold",
        min_level_rows="min_category_rows",
        level_smoothing="cat_smooth",
        level_l2="cat_l2",
    ),
    "constraints": define_record(
        Constraints, directions="monotone_constraints", groups="interaction_constraints"
    ),
    "encoding": define_record(
        EncodingConfig,
        "min_encoded_categories direct_columns min_explained_fraction noise_columns",
        max_parts="max_components",
        max_set_levels="max_direct_categories",
    ),
    "dropout": define_record(
        Dropout,
        "rate skip is_weighted sharing",
        at_least_one="drops_at_least_one",
        at_most="max_dropped",
    ),
    # Samplers
    "uniform": define_record(sampling.UniformSampler, "rounds_per_draw", share="fraction"),
    "goss": define_record(
        sampling.GossSampler,
        top_share="top_fraction",
        other_share="other_fraction",
        n_full_rounds="n_warmup_rounds",
    ),
    "minimal_variance": define_record(sampling.MinimalVarianceSampler, share="fraction"),
    "bayesian": define_record(sampling.BayesianBootstrap, "temperature"),
    # Objectives
    "absolute_error": define_record(objectives.AbsoluteError),
    "cross_entropy": define_record(objectives.CrossEntropy),
    "custom": define_record(objectives.CustomObjective),
    "exponential": define_record(objectives.Exponential),
    "first_order": define_record(objectives.FirstOrder, "loss"),
    "gamma": define_record(objectives.Gamma, "power hess_factor factors"),
    "huber": define_record(objectives.Huber, "delta", level="delta_quantile"),
    "lambdarank": define_record(
        objectives.LambdaRank,
        "sigmoid divides_by_distance hess_factor gain",
        n_top="truncation_level",
        damps_queries="normalize",
    ),
    "log_loss": define_record(objectives.LogLoss, "n_classes hess_factor"),
    "one_vs_rest": define_record(compatibility.OneVsRest, "n_classes hess_factor"),
    "pairwise": define_record(
        objectives.Pairwise,
        "sigmoid divides_by_distance hess_factor",
        n_top="truncation_level",
        damps_queries="normalize",
    ),
    "poisson": define_record(objectives.Poisson, "power hess_factor factors"),
    "pseudo_huber": define_record(objectives.PseudoHuber, "slope"),
    "quantile": define_record(objectives.Quantile, levels="quantiles"),
    "relative_error": define_record(compatibility.RelativeError),
    "smoothed_absolute_error": define_record(objectives.SmoothedAbsoluteError, "widths"),
    "squared_error": define_record(objectives.SquaredError),
    "squared_log_error": define_record(objectives.SquaredLogError),
    "tied_quantile": define_record(
        robust.TiedQuantile, "max_residuals gradient_factor widths", levels="quantiles"
    ),
    "tweedie": define_record(objectives.Tweedie, "power hess_factor factors"),
    "weighted_cross_entropy": define_record(compatibility.WeightedCrossEntropy, "positive_weight"),
}
RECORD_NAMES = {record.constructor: name for name, record in CONFIG_RECORDS.items()}
# Callables cannot be compared. A resumed fit instead checks the learning rate of every round, and
# replays some rounds.
UNRECORDED_FIELDS = {
    "recipe": {"schedule"},
    "custom": {"derivatives", "custom_link", "n_outputs", "init_score", "create_derivatives"},
}


def get_config(updaters: Sequence[RoundUpdater]) -> dict[str, Any]:
    """Return the objective and each `BoosterConfig`, keyed by their names in error messages."""
    return {"loss": updaters[0].loss} | {
        f"boosters[{i}]": updater.config for i, updater in enumerate(updaters)
    }


def encode_config(value: Any) -> Any:
    """Return `value` as lists, scalars, and a dict with the key "record" for each record."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if value is None or isinstance(value, int | float | str):
        return value
    if (name := RECORD_NAMES.get(type(value))) is not None:
        fields = CONFIG_RECORDS[name].fields.items()
        return {"record": name} | {
            key: encode_config(getattr(value, attribute)) for key, attribute in fields
        }
    if isinstance(value, Mapping):
        return encode_config(sorted(value.items()))
    if isinstance(value, Iterable):
        return [encode_config(item) for item in value]
    raise TypeError(f"{type(value).__name__} is missing from CONFIG_RECORDS in {__name__}.")


def find_config_differences(value: Any, stored: Any, path: str) -> Iterator[str]:
    """Describe each setting of `value` that differs from `stored`, an `encode_config` result."""
    name = RECORD_NAMES.get(type(value))
    if name is None or not isinstance(stored, dict) or stored["record"] != name:
        if (current := encode_config(value)) != stored:
            yield f"{path} is {_format_value(current)}, but was {_format_value(stored)}"
        return
    fields = CONFIG_RECORDS[name].fields
    for key, attribute in fields.items():
        expected = stored[key] if key in stored else encode_config(get_default(value, attribute))
        yield from find_config_differences(getattr(value, attribute), expected, f"{path}.{key}")
    for key in sorted(stored.keys() - fields.keys() - {"record"}):
        yield f"{path}.{key} is not a setting of this release"


def get_default(record: Any, attribute: str) -> Any:
    """Return the default of a dataclass field, or None if it has none."""
    (field,) = (field for field in dataclasses.fields(record) if field.name == attribute)
    if field.default_factory is not dataclasses.MISSING:
        return field.default_factory()
    return None if field.default is dataclasses.MISSING else field.default


def compute_data_digests(train: Dataset, updaters: Sequence[RoundUpdater]) -> dict[str, str]:
    """Return a SHA-256 digest of each input of training. The keys are the file format."""
    arrays: dict[str, Iterable[Any]] = {
        "X": iterate_feature_chunks(train),
        "y": get_target_arrays(train),
        "sample_weight": [train.weights],
        "the training rows of each fold": (updater.features.train.rows for updater in updaters),
        "groups": [train.groups],
        "the initial scores": (updater.scores for updater in updaters),
        # The same values of X may be numerical or categorical.
        "the bin edges": (
            edges for updater in updaters for edges in updater.features.bins.bin_edges
        ),
    }
    return {name: compute_digest(values) for name, values in arrays.items()}


def compute_digest(arrays: Iterable[Any], prefix: str = "") -> str:
    """Return the hexadecimal SHA-256 digest of `prefix` followed by the bytes of `arrays`."""
    digest = hashlib.sha256(prefix.encode())
    for array in arrays:
        digest.update(b"none" if array is None else np.asarray(array).tobytes())
    return digest.hexdigest()


def get_target_arrays(train: Dataset) -> list[Array]:
    return [train.y.labels, train.y.ids] if isinstance(train.y, QueryGroups) else [train.y]


def iterate_feature_chunks(train: Dataset) -> Iterator[Array]:
    """Yield the arrays of `train.X`, with dense blocks in chunks of `HASH_CHUNK_ROWS` rows."""
    for block in train.X:
        if isinstance(block, np.ndarray):
            yield from (
                block[i : i + HASH_CHUNK_ROWS] for i in range(0, len(block), HASH_CHUNK_ROWS)
            )
        else:
            yield from (block.data, block.indices, block.indptr)


def _format_value(encoded: Any) -> str:
    return encoded["record"] if isinstance(encoded, dict) else repr(encoded)
