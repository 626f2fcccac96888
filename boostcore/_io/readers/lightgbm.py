"""Read LightGBM's text format: a header, a block of `key=values` lines per tree, and a footer."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from boostcore._inputs.category_codes import CategoryValues
from boostcore._inputs.imported import ZERO_THRESHOLD, ImportedInputSpec
from boostcore._io.readers import lightgbm_legacy as legacy
from boostcore._io.readers.imported import ImportedModel, Task, UnsupportedError
from boostcore._io.readers.nodes import (
    CategorySets,
    NodeArrays,
    build_schema,
    check_feature_count,
    validate_categories,
)
from boostcore._io.values import require
from boostcore._model import links
from boostcore._model.ensemble import compute_offsets, concat_ranges
from boostcore._runtime.typing import Array, Floats, Integers

# Bits 0 and 1 of a split's `decision_type` are flags, and the higher bits are the missing type.
CATEGORICAL, DEFAULT_LEFT = 1, 2
MISSING_NONE, MISSING_ZERO, MISSING_NAN = range(3)

TREE_KEYS = {
    *("num_leaves", "num_cat", "is_linear", "leaf_value", "leaf_count"),
    *("split_feature", "split_gain", "threshold", "decision_type", "left_child", "right_child"),
    *("cat_boundaries", "cat_threshold", "default_value"),
}
LOSS_PARAMETERS = {"huber": "alpha", "quantile": "alpha", "tweedie": "tweedie_variance_power"}
OBJECTIVES: dict[str, tuple[Task, links.Link]] = {
    **dict.fromkeys(
        ["regression", "regression_l1", "huber", "fair", "quantile", "mape", "custom"],
        ("Regressor", links.Identity()),
    ),
    **dict.fromkeys(["poisson", "gamma", "tweedie"], ("Regressor", links.Exp())),
    "cross_entropy": ("Regressor", links.Sigmoid()),
    "cross_entropy_lambda": ("Regressor", links.Softplus()),
    **dict.fromkeys(["binary", "multiclassova"], ("Classifier", links.Sigmoid())),
    "multiclass": ("Classifier", links.Softmax()),
    **dict.fromkeys(["lambdarank", "rank_xendcg"], ("Ranker", links.Identity())),
}


def read_model(data: bytes) -> ImportedModel:
    """Parse the LightGBM text model `data`."""
    text = data.decode().replace("\r\n", "\n")
    body, footer = _split_footer(text)
    header_text, *blocks = body.split("\nTree=")
    header = dict(line.partition("=")[::2] for line in header_text.split("\n"))
    header = legacy.upgrade_header(header, footer)
    if header["version"] not in ("v2", "v3", "v4"):
        raise UnsupportedError(f"its format is {header['version']!r}, not v2, v3 or v4.")
    require(len(blocks) > 0, "it has no trees")
    require(
        len(header.get("tree_sizes", "").split()) in (0, len(blocks)),
        f"tree_sizes does not match the {len(blocks)} trees in the file",
    )
    n_features = int(header["max_feature_idx"]) + 1
    n_outputs = int(header["num_tree_per_iteration"])
    check_feature_count(n_features, len(data))
    require(
        n_outputs > 0 and len(blocks) % n_outputs == 0,
        f"{len(blocks)} trees are not a multiple of num_tree_per_iteration={n_outputs}",
    )

    if header["version"] == "v2":
        blocks = list(map(legacy.upgrade_constant_tree, blocks))
    nodes, is_zero_missing = _parse_nodes(_TreeBlocks(blocks))
    feature_infos = header["feature_infos"].split(" ")
    require(
        len(feature_infos) == n_features,
        f"feature_infos has {len(feature_infos)} entries; expected {n_features}",
    )
    categories = _parse_categories(footer)
    category_columns = _find_category_columns(categories or (), feature_infos)
    categories_by_column = dict(zip(category_columns, categories or (), strict=False))
    declared_codes = {
        column: np.arange(len(categories_by_column[column]))
        if column in categories_by_column
        else _parse_codes(feature_info)
        for column, feature_info in enumerate(feature_infos)
        if _is_categorical(feature_info)
    }
    codes = nodes.collect_category_codes(declared_codes, len(data))
    model = nodes.build_ensemble(np.zeros(n_outputs), n_features, codes)

    task, link, params = _parse_objective(header["objective"])
    if legacy.has_transformed_leaves(header, text, link, model.value):
        task, link, params = _parse_objective("custom")
    require(task != "Ranker" or n_outputs == 1, "a ranker requires num_tree_per_iteration=1")
    if key := LOSS_PARAMETERS.get(params["objective"]):
        for value in re.findall(rf"\n\[{key}: (.*)\]", footer):
            params[key] = float(value)
    is_averaged = "average_output" in header
    if is_averaged:
        model = replace(model, value=model.value / model.n_rounds)
    names = header["feature_names"].split(" ")
    is_unnamed = names == [f"Column_{i}" for i in range(n_features)]
    return ImportedModel(
        model=model,
        schema=build_schema(None if is_unnamed else names, n_features, codes, categories_by_column),
        imported_spec=ImportedInputSpec(
            "LightGBM", codes, categories, category_columns, model.baseline
        ),
        link=link,
        task=task,
        params=params | ({"boosting_type": "rf"} if is_averaged else {}),
        missing=0.0 if is_zero_missing else None,
        metadata={"objective": params["objective"], "feature_name": None, "averaged": is_averaged},
    )


def _split_footer(text: str) -> tuple[str, str]:
    """Return the header with the trees, and the footer. Raise if `text` is truncated."""
    body, separator, footer = text.partition("\nend of trees\n")
    last_line = text.rstrip("\n").rpartition("\n")[2]
    is_complete = last_line == "end of parameters" or last_line.startswith("pandas_categorical:")
    if not separator:  # before 2.2, the importances follow the last tree directly
        body, separator, footer = text.partition(legacy.IMPORTANCES_HEADING)
        require(separator, "the line 'end of trees' or 'feature importances:' is missing")
        is_complete = is_complete or legacy.FOOTER_LINE.fullmatch(last_line) is not None
    require(is_complete, "the footer is incomplete")
    return body, footer


def _parse_objective(line: str) -> tuple[Task, links.Link, dict[str, Any]]:
    """Return the task, link and estimator parameters for the header's objective `line`."""
    name, *tokens = line.split(" ")
    if name not in OBJECTIVES:
        raise UnsupportedError(f"its objective, {name!r}, is unknown.")
    task, link = OBJECTIVES[name]
    options = dict(token.partition(":")[::2] for token in tokens)
    params: dict[str, Any] = {"objective": name}
    if "sqrt" in options and link == links.Identity():
        link, params["reg_sqrt"] = links.SignedSquare(), True
    if task == "Classifier" and (inverse_temperature := float(options.get("sigmoid", 1))) != 1:
        require(
            0 < inverse_temperature < np.inf,
            f"sigmoid={inverse_temperature} must be positive and finite",
        )
        link, params["sigmoid"] = links.ScaledSigmoid(inverse_temperature), inverse_temperature
    return task, link, params


class _TreeBlocks:
    """The lines of all trees grouped by key, so that each field is parsed in one call."""

    def __init__(self, blocks: Sequence[str]) -> None:
        self.lines: dict[str, list[str]] = defaultdict(lambda: [""] * len(blocks))
        for tree, block in enumerate(blocks):
            for line in block.split("\n"):
                key, is_pair, values = line.partition("=")
                if is_pair and key in TREE_KEYS:
                    self.lines[key][tree] = values

    def parse_values(self, key: str, dtype: type[Any], counts: Integers) -> Array:
        """Concatenate `counts[i]` values of `key` from each tree i. Skip trees with count 0."""
        lines = [line for line, count in zip(self.lines[key], counts, strict=True) if count]
        actual_counts = [line.count(" ") + bool(line) for line in lines]
        require(
            actual_counts == counts[counts != 0].tolist(),
            f"a tree has the wrong number of {key} entries",
        )
        if not lines:
            return np.zeros(0, dtype)
        return np.loadtxt([" ".join(lines)], dtype, comments=None, delimiter=" ", ndmin=1)


def _parse_nodes(trees: _TreeBlocks) -> tuple[NodeArrays, bool]:
    """Return the nodes (per tree: splits, then leaves), and whether zero is treated as missing."""
    if "1" in trees.lines["is_linear"]:
        raise UnsupportedError("it has linear models in its leaves (linear_tree).")
    ones = np.ones(len(trees.lines["num_leaves"]), np.int64)
    n_leaves = trees.parse_values("num_leaves", np.int32, ones).astype(np.int64)
    require(n_leaves > 0, "num_leaves must be positive")
    values = trees.parse_values("leaf_value", float, n_leaves)  # validates n_leaves before use
    n_splits = n_leaves - 1
    sizes = n_splits + n_leaves
    splits = concat_ranges(compute_offsets(sizes)[:-1], n_splits)
    leaves = concat_ranges(compute_offsets(sizes)[:-1] + n_splits, n_leaves)

    def scatter(entries: Array, indices: Integers = splits) -> Array:
        result = np.zeros((*entries.shape[:-1], sizes.sum()), entries.dtype)
        result[..., indices] = entries
        return result

    keys = "left_child", "right_child"
    children = np.array([trees.parse_values(key, np.int32, n_splits) for key in keys], np.int64)
    first_leaves = np.repeat(n_splits, n_splits)
    require(children < first_leaves, "a child index is out of range")
    children = np.where(children < 0, first_leaves + ~children, children)

    decisions = trees.parse_values("decision_type", np.int8, n_splits)
    missing_types, is_categorical = decisions >> 2, decisions & CATEGORICAL > 0
    require(
        (missing_types >= MISSING_NONE) & (missing_types <= MISSING_NAN),
        "a split has an unknown decision_type",
    )
    stored_thresholds = trees.parse_values("threshold", float, n_splits)
    threshold = _move_outside_zero_band(stored_thresholds)
    if all(trees.lines["num_cat"]):
        missing_left = np.where(
            missing_types == MISSING_NONE, threshold >= 0, decisions & DEFAULT_LEFT > 0
        )
        missing_left &= ~is_categorical
        tree_indices = np.repeat(np.arange(len(sizes)), n_splits)[is_categorical]
        sets = _parse_category_sets(
            trees, splits[is_categorical], tree_indices, stored_thresholds[is_categorical]
        )
    else:
        # Up to 2.0.4, a categorical split tests for the one code that is its threshold.
        # Zero and NaN are both replaced by the split's `default_value`.
        is_legacy = (decisions <= CATEGORICAL).all() and not any(trees.lines["cat_boundaries"])
        require(is_legacy, "a tree is missing num_cat")
        defaults = np.zeros(len(splits))
        if any(trees.lines["default_value"]):
            defaults = trees.parse_values("default_value", float, n_splits)
        missing_left = np.where(
            is_categorical, defaults == stored_thresholds, defaults <= stored_thresholds
        )
        missing_types = np.where(missing_left == (threshold >= 0), MISSING_NONE, MISSING_ZERO)
        sets = _build_single_code_sets(splits, stored_thresholds, missing_left, is_categorical)
    is_zero_missing = bool((missing_types[~is_categorical] == MISSING_ZERO).any())
    separates_zero_from_nan = (
        (missing_types == MISSING_NAN) & ~is_categorical & (missing_left != (threshold >= 0))
    )
    if is_zero_missing and separates_zero_from_nan.any():
        raise UnsupportedError("some of its trees have zero_as_missing, and others do not.")

    counts = np.ones(len(values))  # old releases omit leaf_count for a single-leaf tree
    counts[np.repeat(n_splits > 0, n_leaves)] = trees.parse_values(
        "leaf_count", float, n_leaves * (n_splits > 0)
    )
    nodes = NodeArrays(
        sizes=sizes,
        is_split=scatter(np.ones(len(splits), bool)),
        children=scatter(children),
        column=scatter(trees.parse_values("split_feature", np.int32, n_splits)),
        threshold=scatter(threshold),
        is_categorical=scatter(is_categorical),
        missing_left=scatter(missing_left),
        gain=scatter(trees.parse_values("split_gain", float, n_splits)),
        sets=sets,
        value=scatter(values[np.newaxis], leaves),
        weight=scatter(counts, leaves),
    )
    return nodes, is_zero_missing


def _move_outside_zero_band(thresholds: Floats) -> Floats:
    """Move `thresholds` so that all values within `ZERO_THRESHOLD` of 0 take the branch of 0."""
    band_limits = np.where(thresholds < 0, np.nextafter(-ZERO_THRESHOLD, -1), ZERO_THRESHOLD)
    return np.where(np.abs(thresholds) <= ZERO_THRESHOLD, band_limits, thresholds)


def _parse_category_sets(
    trees: _TreeBlocks, nodes: Integers, tree_indices: Integers, set_indices: Floats
) -> CategorySets:
    """Decode the bitsets, in 32-bit words, of the categorical splits at `nodes`.

    `tree_indices` gives the tree of each split, and `set_indices` (stored as the split's threshold)
    the index of its bitset within that tree.
    """
    n_trees = len(trees.lines["num_cat"])
    n_sets = trees.parse_values("num_cat", np.int32, np.ones(n_trees, np.int64)).astype(np.int64)
    require(
        n_sets == np.bincount(tree_indices, minlength=n_trees),
        "a tree's categorical splits do not match its num_cat",
    )
    n_bounds = n_sets + (n_sets > 0)
    bounds = trees.parse_values("cat_boundaries", np.int32, n_bounds)
    n_words = np.zeros(n_trees, np.int64)
    n_words[n_sets > 0] = bounds[compute_offsets(n_bounds)[1:][n_sets > 0] - 1]
    words = trees.parse_values("cat_threshold", np.uint32, n_words)
    require(
        (set_indices >= 0) & (set_indices < n_sets[tree_indices]),
        "a tree's categorical splits do not match its num_cat",
    )
    indices = compute_offsets(n_bounds)[tree_indices] + set_indices.astype(np.int64)
    starts, stops = bounds[indices], bounds[indices + 1]
    is_inside = (starts >= 0) & (starts <= stops) & (stops <= n_words[tree_indices])
    lengths = stops.astype(np.int64) - starts
    require(
        is_inside.all() and lengths.sum() <= len(words),
        "cat_boundaries overlap or are out of range",
    )
    words = words[concat_ranges(compute_offsets(n_words)[tree_indices] + starts, lengths)]
    nonzero_words = np.flatnonzero(words)
    bits = np.unpackbits(words[nonzero_words].astype("<u4").view(np.uint8), bitorder="little")
    word_indices, bit = np.divmod(np.flatnonzero(bits), 32)
    sets = compute_offsets(lengths).searchsorted(nonzero_words, "right") - 1
    return CategorySets(
        nodes[sets][word_indices],
        32 * (nonzero_words - compute_offsets(lengths)[sets])[word_indices] + bit,
    )


def _build_single_code_sets(
    splits: Integers, thresholds: Floats, zero_left: Array, is_categorical: Array
) -> CategorySets:
    """Return the sets of splits that send one nonzero code left, and 0 where `zero_left`."""
    codes = thresholds[is_categorical]
    require((codes >= 0) & (codes < 2**31), "a categorical threshold is not a valid category code")
    pairs = np.column_stack([np.zeros(len(codes), np.int64), codes.astype(np.int64)])
    is_left = np.column_stack([zero_left[is_categorical], pairs[:, 1] > 0])
    return CategorySets(splits[is_categorical].repeat(2)[is_left.ravel()], pairs[is_left])


def _parse_categories(footer: str) -> tuple[CategoryValues, ...] | None:
    """Return the `pandas_categorical` lists, or None. LightGBM's CLI omits them."""
    lines = footer.rstrip("\n").split("\n")
    if lines[-1].startswith("pandas_categorical:"):
        lists = json.loads(lines[-1].partition(":")[2])
        return None if lists is None else tuple(map(validate_categories, lists))
    return None


def _is_categorical(feature_info: str) -> bool:
    """Return whether `feature_info` lists codes, rather than "[low:high]" or "none" (unused)."""
    return re.fullmatch(r"-?\d+(:-?\d+)*", feature_info) is not None


def _parse_codes(feature_info: str) -> Integers:
    """Return the codes of a categorical feature, without the -1 that stands for NaN."""
    codes = np.array(list(map(int, feature_info.split(":"))), np.int64)
    return codes[codes >= 0]


def _can_contain_codes(feature_info: str, n_categories: int) -> bool:
    """Return whether all values that `feature_info` describes can be codes below `n_categories`."""
    if feature_info == "none":
        return True
    if _is_categorical(feature_info):
        return bool((_parse_codes(feature_info) < n_categories).all())
    low, high = map(float, feature_info.strip("[]").split(":"))
    return low.is_integer() and high.is_integer() and low >= 0 and high < n_categories


def _find_category_columns(
    categories: Sequence[CategoryValues], feature_infos: Sequence[str]
) -> tuple[int, ...]:
    """Return the column of each list in `categories`, or `()` if `feature_infos` is ambiguous.

    An unordered category dtype produces a categorical feature, so the first attempt considers only
    those features.
    """
    declared = {
        column: feature_info
        for column, feature_info in enumerate(feature_infos)
        if _is_categorical(feature_info)
    }
    for candidates in declared, dict(enumerate(feature_infos)):
        earliest = _assign_columns(categories, candidates)
        if len(earliest) == len(categories):
            latest = _assign_columns(categories[::-1], dict(reversed(candidates.items())))
            return tuple(earliest) if earliest == latest[::-1] else ()
    return ()


def _assign_columns(
    categories: Sequence[CategoryValues], candidates: Mapping[int, str]
) -> list[int]:
    """Greedily assign each list in `categories` to the next candidate that can hold its codes."""
    category_columns: list[int] = []
    for column, feature_info in candidates.items():
        if len(category_columns) < len(categories) and _can_contain_codes(
            feature_info, len(categories[len(category_columns)])
        ):
            category_columns.append(column)
    return category_columns
