"""Validate a model from a file. The kernels assume these invariants and do not check them."""

import numpy as np

from boostcore._data.feature_pairs import FeaturePair
from boostcore._features.target_encoding import MAX_KEY, TargetEncoding, fits_in_key
from boostcore._io.values import require, require_array
from boostcore._kernels.data.bin_mapper import OPERATORS
from boostcore._model.ensemble import TreeEnsemble, get_source_columns
from boostcore._model.intervals import ConformalModel
from boostcore._runtime.typing import Array, Integers
from boostcore._tree import MAX_LEAVES


def check_model(model: TreeEnsemble) -> None:
    """Raise `ValueError` unless the dtypes, shapes and indices of `model` are consistent."""
    require_array(model.baseline, float, (None,), "baseline")
    require_array(model.category_counts, np.int64, (None,), "n_levels")
    require_array(model.monotone_constraints, np.int8, model.category_counts.shape, "directions")
    require_array(model.leaf, np.int32, (None,), "leaf")
    n_splits = len(model.leaf)
    require_array(model.column, np.int32, (n_splits,), "column")
    for name, dtype in (
        ("threshold", float),
        ("gain", float),
        ("missing_left", bool),
        ("rare_left", bool),
    ):
        require_array(getattr(model, name), dtype, (n_splits,), name)

    split_counts = _compute_segment_lengths(model.tree_starts, n_splits, "tree_starts")
    require(
        len(split_counts) > 0 and split_counts.max() < MAX_LEAVES,
        f"the model must have at least one tree, each with at most {MAX_LEAVES} leaves",
    )
    split_indices = np.arange(n_splits) - np.repeat(model.tree_starts[:-1], split_counts)
    require(
        (model.leaf >= 0) & (model.leaf <= split_indices), "a split's leaf index is out of range"
    )

    n_outputs, n_leaves = len(model.baseline), n_splits + model.n_trees
    require_array(model.value, float, (None, n_leaves), "value")
    require_array(model.weight, float, (n_leaves,), "weight")
    require(
        n_outputs > 0 and len(model.value) in (1, n_outputs),
        f"leaves have {len(model.value)} values; expected 1 or n_outputs={n_outputs}",
    )
    require(
        isinstance(model.n_boosters, int) and model.n_boosters > 0,
        "n_members must be a positive integer",
    )
    require(
        model.n_trees % (model.trees_per_round * model.n_boosters) == 0,
        f"n_trees={model.n_trees} is not a multiple of the trees per round of all boosters",
    )
    require(
        np.isfinite(model.baseline).all() and np.isfinite(model.value).all(),
        "baseline and leaf values must be finite",
    )

    for pair in model.pairs:
        _check_pair(pair, model.category_counts)
    for encoding in model.target_encodings:
        _check_target_encoding(encoding, model.category_counts)
    n_derived = len(get_source_columns(model.pairs, model.target_encodings))
    category_counts = np.append(model.category_counts, np.full(n_derived, -1))
    require(
        (model.column >= 0) & (model.column < len(category_counts)),
        "a split's column index is out of range",
    )
    category_counts = category_counts[model.column]
    require(
        ~np.isnan(model.threshold[category_counts < 0]), "a numerical split has a NaN threshold"
    )

    require_array(model.categories, np.uint16, (None,), "levels")
    lengths = _compute_segment_lengths(model.category_starts, len(model.categories), "level_starts")
    require(
        len(lengths) == n_splits, f"level_starts has {len(lengths)} segments; expected {n_splits}"
    )
    require(
        model.categories < np.repeat(category_counts, lengths),
        "a split's category index is out of range",
    )
    split_category_keys = np.repeat(np.arange(n_splits), lengths) << 16 | model.categories
    require(np.diff(np.sort(split_category_keys)), "a split has a duplicate category")


def check_conformal_model(conformal_model: ConformalModel, model: TreeEnsemble) -> None:
    """Raise `ValueError` unless `conformal_model` is a valid interval model for `model`."""
    check_model(conformal_model.model)
    category_counts = np.append(model.category_counts, -1)
    require(
        np.array_equal(conformal_model.model.category_counts, category_counts),
        "the columns of the interval model do not match those of the model",
    )
    require(
        len(conformal_model.model.baseline) == len(model.baseline) == 1,
        "an interval model requires exactly one output",
    )
    require_array(conformal_model.errors, float, (None,), "errors")
    require_array(conformal_model.cumulative_weights, float, conformal_model.errors.shape, "ranks")
    require(
        np.diff([conformal_model.errors, conformal_model.cumulative_weights]) >= 0,
        "errors and ranks must be non-decreasing",
    )
    low, high = conformal_model.bounds
    require(low <= high, f"the target bounds ({low}, {high}) are not ascending")


def _compute_segment_lengths(offsets: Array, end: int, name: str) -> Integers:
    """Return the differences of `offsets`, which must ascend from 0 to `end`."""
    require_array(offsets, np.int64, (None,), name)
    is_in_range = len(offsets) > 0 and offsets[0] == offsets.min() == 0 and offsets[-1] == end
    require(is_in_range and (np.diff(offsets) >= 0).all(), f"{name} must ascend from 0 to {end}")
    return np.diff(offsets)


def _check_pair(pair: FeaturePair, category_counts: Integers) -> None:
    require(
        isinstance(pair, FeaturePair) and pair.operator in OPERATORS,
        "a feature pair has an unknown operator",
    )
    require(
        isinstance(pair.factor, float) and np.isfinite(pair.factor),
        "the factor of a feature pair must be a finite float",
    )
    for column, fill in zip(pair.columns, pair.fills, strict=True):
        require(
            fill is None or isinstance(fill, float),
            "the fills of a feature pair must be floats or None",
        )
        require(
            0 <= column < len(category_counts) and category_counts[column] < 0,
            f"column {column} is invalid: a pair's columns are ordered (numerical) columns of X",
        )
    require(pair.first != pair.second, f"a feature pair uses column {pair.first} twice")


def _check_target_encoding(encoding: TargetEncoding, category_counts: Integers) -> None:
    for column, bin_edges in encoding.components:
        require(
            0 <= column < len(category_counts), f"target encoding column {column} is out of range"
        )
        if isinstance(bin_edges, int):
            require(
                0 <= bin_edges == category_counts[column],
                f"a target encoding has the wrong category count for column {column}",
            )
        else:
            edges = np.array(bin_edges, float)
            is_ascending = edges.ndim == 1 and np.array_equal(edges, np.unique(edges))
            require(
                category_counts[column] < 0 and is_ascending,
                "target encoding bin edges must ascend, and require a numerical column",
            )
    require(
        fits_in_key(encoding.components),
        "the codes of a target encoding overflow its combination key",
    )
    if len(encoding.components) == 1:
        require(encoding.keys is None, "a single-column target encoding must have no keys")
        n_groups = encoding.components[0].n_codes
    else:
        require(len(encoding.components) > 1, "a target encoding has no columns")
        require_array(encoding.keys, np.int64, (None,), "keys")
        assert encoding.keys is not None
        require(
            (encoding.keys >= 0) & (encoding.keys < MAX_KEY), "a combination key is out of range"
        )
        n_groups = len(encoding.keys) + 1
    require_array(encoding.bins, np.uint8, (n_groups, None), "target encoding bins")
    require(encoding.bins.shape[1] > 0, "a target encoding has no encoded columns")
