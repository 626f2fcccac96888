"""Read the JSON and UBJSON model formats of XGBoost 1.0 and later."""

import itertools
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from boostcore._inputs.category_codes import CategoryValues
from boostcore._inputs.float32 import find_last_float64_below, to_float32
from boostcore._inputs.imported import ImportedInputSpec, compute_fingerprint
from boostcore._io.readers import ubjson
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
from boostcore._model.ensemble import compute_offsets
from boostcore._runtime.typing import Array, Floats, Integers

type Json = Mapping[str, Any]
type Version = tuple[int, ...]

FIRST_RAW_BASE_SCORE = 1, 3  # applies to binary:logitraw
FIRST_TO_SORT_QUANTILES = 3, 4
FIRST_TO_COUNT_BYTES = 3, 4  # earlier releases count a name's characters
MIN_BASE_PROBABILITY = np.float32(1e-6)
FIRST_TO_CLIP_LOG_BASE_SCORE = 3, 5
MIN_BASE_SCORES = dict.fromkeys(["count:poisson", "reg:tweedie", "survival:cox"], 1e-6)
MAX_LABEL_CHARACTERS_PER_BYTE = 64  # NumPy pads every string label to the length of the longest

# Keyed by the `type` of an integer category column. UBJSON stores most unsigned types as signed.
CATEGORY_DTYPES = {
    **{9: np.int8, 11: np.int16, 13: np.int32, 15: np.int64},
    **{10: np.uint8, 12: np.uint16, 14: np.uint32, 16: np.uint64},
}

LOSS_PARAMETERS = {
    "tweedie_regression_param": "tweedie_variance_power",
    "pseudo_huber_param": "huber_slope",
}
TASKS: dict[str, Task] = {"classifier": "Classifier", "regressor": "Regressor"}
OBJECTIVES: dict[str, tuple[Task, links.Link]] = {
    **dict.fromkeys(
        [
            *("reg:squarederror", "reg:linear", "reg:squaredlogerror", "reg:pseudohubererror"),
            *("reg:absoluteerror", "reg:quantileerror", "reg:expectileerror", "binary:logitraw"),
            "reg:normal",  # its two outputs are the mean and the log variance
        ],
        ("Regressor", links.Identity()),
    ),
    **dict.fromkeys(
        ["count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft"],
        ("Regressor", links.Exp()),
    ),
    "reg:squaredlog1perror": ("Regressor", links.Expm1()),
    "reg:logistic": ("Regressor", links.Sigmoid()),
    "binary:logistic": ("Classifier", links.Sigmoid()),
    "binary:hinge": ("Classifier", links.Step()),
    **dict.fromkeys(["multi:softprob", "multi:softmax"], ("Classifier", links.Softmax())),
    **dict.fromkeys(["rank:ndcg", "rank:map", "rank:pairwise"], ("Ranker", links.Identity())),
}


def read_model(data: bytes) -> ImportedModel:
    """Parse the XGBoost JSON or UBJSON model `data`."""
    is_binary = data[1:2] in ubjson.NUMERIC_DTYPES
    document = ubjson.loads(data) if is_binary else json.loads(data)
    if "tree_info" in document:
        raise UnsupportedError("it is from LightGBM's dump_model. Use its save_model.")
    learner, version = document["learner"], tuple(document["version"])
    model_params, attributes = learner["learner_model_param"], learner.get("attributes", {})
    sklearn_attributes = json.loads(attributes.get("scikit_learn", "{}"))  # before 2.0
    n_features = int(model_params["num_feature"])
    check_feature_count(n_features, len(data))
    n_outputs = max(int(model_params["num_class"]), int(model_params.get("num_target", 1)))
    task, link, params = _parse_objective(learner["objective"], n_outputs, version)
    if link == links.Sigmoid():
        task = TASKS.get(sklearn_attributes.get("_estimator_type", ""), task)

    booster = learner["gradient_booster"]
    if booster["name"] not in ("gbtree", "dart"):
        raise UnsupportedError(f"its booster is {booster['name']}, which has no trees.")
    ensemble = booster.get("gbtree", booster)["model"]
    order = _order_trees(ensemble, n_outputs)
    n_parallel = _count_parallel_trees(ensemble, attributes, sklearn_attributes)
    require(
        n_parallel > 0 and len(order) % n_parallel == 0,
        f"num_parallel_tree={n_parallel} does not divide the {len(order)} trees per output",
    )
    n_iterations = int(attributes.get("best_iteration", len(order))) + 1
    require(n_iterations > 0, f"best_iteration={n_iterations - 1} is negative")
    order = order[: n_iterations * n_parallel].ravel()
    trees = [ensemble["trees"][tree] for tree in order]
    nodes = _parse_nodes(trees)
    if (weights := booster.get("weight_drop", ensemble.get("weight_drop"))) is not None:
        require(len(weights) == len(ensemble["trees"]), "weight_drop must have one entry per tree")
        nodes = replace(
            nodes, value=nodes.value * np.repeat(to_float32(weights)[order], nodes.sizes)
        )

    categories_by_column, fingerprints = _parse_categories(ensemble, version)
    codes = _collect_codes(
        nodes, learner.get("feature_types", []), categories_by_column, n_features, len(data)
    )
    is_probability = params["objective"] == "binary:logitraw" and version < FIRST_RAW_BASE_SCORE
    base_score = to_float32(list(map(float, model_params["base_score"].strip("[]").split(","))))
    if version >= FIRST_TO_CLIP_LOG_BASE_SCORE:
        base_score = base_score.clip(MIN_BASE_SCORES.get(params["objective"]))
    baseline = _compute_baseline(base_score, links.Sigmoid() if is_probability else link, n_outputs)
    categories = tuple(categories_by_column.values()) if categories_by_column else None
    classes, missing = sklearn_attributes.get("classes_"), sklearn_attributes.get("missing")
    if missing is not None and not np.isnan(missing):
        params["missing"] = float(missing)
    return ImportedModel(
        model=nodes.build_ensemble(baseline, n_features, codes),
        schema=build_schema(
            learner.get("feature_names") or None, n_features, codes, categories_by_column
        ),
        imported_spec=ImportedInputSpec(
            "XGBoost", codes, categories, tuple(categories_by_column), baseline, fingerprints
        ),
        link=link,
        task=task,
        params=params,
        missing=params.get("missing"),
        classes=None if classes is None else _parse_labels(classes, len(data)),
        metadata={
            "parallel_trees": n_parallel,
            "has_covers": _has_node_statistic(trees, "sum_hessian"),
        },
        best_score=float(attributes["best_score"]) if "best_score" in attributes else None,
    )


def _parse_objective(
    objective: Json, n_outputs: int, version: Version
) -> tuple[Task, links.Link, dict[str, Any]]:
    """Return the task, link and estimator parameters for the stored `objective`."""
    name = objective["name"]
    if name not in OBJECTIVES:
        raise UnsupportedError(f"its objective, {name!r}, is unknown.")
    if name == "reg:expectileerror" and n_outputs > 1:
        raise UnsupportedError("it has several expectiles (expectile_alpha).")
    (task, link), params = OBJECTIVES[name], {"objective": name}
    for group, key in LOSS_PARAMETERS.items():
        if group in objective and task == "Regressor":
            params[key] = _parse_float32(objective[group][key])
    if name == "reg:quantileerror":
        tokens = objective["quantile_loss_param"]["quantile_alpha"].strip("[]()").split(",")
        params["quantile_alpha"] = quantiles = [_parse_float32(token) for token in tokens if token]
        require(
            len(quantiles) > 0 and n_outputs % len(quantiles) == 0,
            f"{n_outputs} outputs are not a multiple of the {len(quantiles)} quantile_alpha values",
        )
        if n_outputs == len(quantiles) > 1 and version >= FIRST_TO_SORT_QUANTILES:
            link = links.SortedQuantiles(tuple(sorted(quantiles)))
    return task, link, params


def _parse_float32(parameter: str) -> float:
    """Return the shortest decimal with the float32 value of `parameter`: 1.2 for "1.20000005"."""
    return float(str(np.float32(parameter)))


def _parse_labels(classes: Sequence[object], file_size: int) -> Array:
    """Return the `classes_` of an early estimator as an array."""
    labels = validate_categories(classes)
    max_length = max((len(label) for label in labels if isinstance(label, str)), default=0)
    if len(labels) * max_length > MAX_LABEL_CHARACTERS_PER_BYTE * file_size:
        raise UnsupportedError(f"one of its {len(labels):,} labels has {max_length:,} characters.")
    return np.array(labels)


def _compute_baseline(base_score: Array, link: links.Link, n_outputs: int) -> Floats:
    """Convert `base_score` to raw scores of shape (n_outputs,). Before 3.1 it is a single value."""
    require(
        len(base_score) in (1, n_outputs),
        f"base_score has {len(base_score)} values; expected 1 or {n_outputs}",
    )
    if link == links.Sigmoid():
        require((base_score >= 0) & (base_score <= 1), "base_score must be in [0, 1]")
        base_score = base_score.clip(MIN_BASE_PROBABILITY, 1 - MIN_BASE_PROBABILITY)
        base_score = -np.log(1 / base_score - 1)
    elif link == links.Exp():
        require(base_score > 0, "base_score must be positive")
        base_score = np.log(base_score)
    elif link == links.Expm1():
        require(base_score > -1, "base_score must be greater than -1")
        base_score = np.log1p(base_score)
    return np.broadcast_to(base_score, n_outputs).astype(float)


def _count_parallel_trees(ensemble: Json, attributes: Json, sklearn_attributes: Json) -> int:
    """Return `num_parallel_tree`, which must be inferred for files before release 1.6."""
    if stored_count := ensemble["gbtree_model_param"].get("num_parallel_tree"):
        return int(stored_count)
    if len(indices := np.flatnonzero(np.asarray(ensemble["tree_info"], np.int64))):
        return int(indices[0])
    if "best_ntree_limit" in attributes:
        return int(attributes["best_ntree_limit"]) // max(int(attributes["best_iteration"]) + 1, 1)
    return int(sklearn_attributes.get("num_parallel_tree") or 1)


def _order_trees(ensemble: Json, n_outputs: int) -> Integers:
    """Return the tree indices as an array of shape (n_rounds, trees_per_round), in output order."""
    trees, outputs = ensemble["trees"], np.asarray(ensemble["tree_info"], np.int64)
    declared_count = int(ensemble["gbtree_model_param"]["num_trees"])
    require(len(trees) > 0, "it has no trees")
    require(
        len(trees) == len(outputs) == declared_count,
        f"trees and tree_info must have num_trees={declared_count} entries",
    )
    widths = {_get_leaf_width(tree) for tree in trees}
    if len(widths) > 1:
        raise UnsupportedError("it mixes single-output and multi-output trees.")
    require(widths <= {1, n_outputs}, f"size_leaf_vector must be 1 or {n_outputs}")
    trees_per_round = n_outputs // widths.pop()
    require(
        trees_per_round > 0 and len(trees) % trees_per_round == 0,
        f"{len(trees)} trees are not a multiple of the {trees_per_round} trees per round",
    )
    order = np.argsort(outputs, kind="stable").reshape(trees_per_round, -1).T
    require(
        outputs[order] == np.arange(trees_per_round),
        "tree_info must assign the same number of trees to each output",
    )
    return order


def _get_leaf_width(tree: Json) -> int:
    return int(tree["tree_param"].get("size_leaf_vector", 1)) or 1


def _concatenate_field(
    trees: Sequence[Json], key: str, dtype: type[Any], counts: Any = None
) -> Array:
    """Concatenate the array `key` of all `trees`. `counts` gives the required lengths, if any."""
    arrays = [tree[key] for tree in trees]
    require(
        counts is None or list(map(len, arrays)) == list(counts),
        f"a tree has the wrong number of {key} entries",
    )
    if isinstance(arrays[0], np.ndarray):
        return np.concatenate(arrays).astype(dtype)
    return np.fromiter(itertools.chain.from_iterable(arrays), dtype)


def _parse_nodes(trees: Sequence[Json]) -> NodeArrays:
    sizes = np.array([len(tree["left_children"]) for tree in trees])
    require(sizes > 0, "a tree has no nodes")
    keys = "left_children", "right_children"
    children = np.array([_concatenate_field(trees, key, np.int64, sizes) for key in keys])
    is_split = children[0] != -1
    conditions = _concatenate_field(trees, "split_conditions", np.float32, sizes)
    width = _get_leaf_width(trees[0])
    values = (
        conditions[np.newaxis] if width == 1 else _parse_leaf_vectors(trees, sizes, children, width)
    )
    is_categorical, sets = _parse_category_sets(trees, sizes, is_split)
    missing_left = _concatenate_field(trees, "default_left", bool, sizes)
    # XGBoost sends the codes in a set to the right, so such a split's children are swapped.
    return NodeArrays(
        sizes=sizes,
        is_split=is_split,
        children=np.where(is_categorical, children[::-1], children),
        column=_concatenate_field(trees, "split_indices", np.int64, sizes),
        threshold=find_last_float64_below(conditions),
        is_categorical=is_categorical,
        missing_left=missing_left ^ is_categorical,
        gain=_parse_node_statistic(trees, "loss_changes", sizes),
        sets=sets,
        value=values.astype(float),
        weight=_parse_node_statistic(trees, "sum_hessian", sizes),
    )


def _has_node_statistic(trees: Sequence[Json], key: str) -> bool:
    """Return whether `trees` store `key`. Early vector-leaf trees have no gains or covers."""
    return _get_leaf_width(trees[0]) == 1 or len(trees[0].get(key, ())) > 0


def _parse_node_statistic(trees: Sequence[Json], key: str, sizes: Integers) -> Floats:
    """Return the gain or cover `key` of each node, or ones if `trees` do not store it."""
    if not _has_node_statistic(trees, key):
        return np.ones(sizes.sum())
    return _concatenate_field(trees, key, np.float32, sizes).astype(float)


def _parse_leaf_vectors(
    trees: Sequence[Json], sizes: Integers, children: Integers, width: int
) -> Array:
    """Return the leaf values as an array of shape (width, n_nodes).

    Since release 3.2 they are in `leaf_weights`, indexed by the leaf's right child field.
    """
    if "leaf_weights" not in trees[0]:
        counts = [width * size for size in sizes.tolist()]
        return _concatenate_field(trees, "base_weights", np.float32, counts).reshape(-1, width).T
    n_leaves = np.array([len(tree["leaf_weights"]) // width for tree in trees])
    require(
        sizes < 2 * n_leaves, "a leaf has no entry in leaf_weights"
    )  # bounds the array returned below
    vectors = _concatenate_field(trees, "leaf_weights", np.float32, n_leaves * width).reshape(
        -1, width
    )
    leaf_indices = np.where(children[0] == -1, children[1], 0)
    require(
        (leaf_indices >= 0) & (leaf_indices < np.repeat(n_leaves, sizes)),
        "a leaf has no entry in leaf_weights",
    )
    return vectors[leaf_indices + np.repeat(compute_offsets(n_leaves)[:-1], sizes)].T


def _parse_category_sets(
    trees: Sequence[Json], sizes: Integers, is_split: Array
) -> tuple[Array, CategorySets]:
    """Return the mask of the nodes that are categorical splits, and their category codes."""
    if "split_type" not in trees[0]:
        return np.zeros_like(is_split), CategorySets(*np.zeros((2, 0), np.int64))
    is_categorical = _concatenate_field(trees, "split_type", bool, sizes) & is_split
    n_sets = [len(tree["categories_nodes"]) for tree in trees]
    nodes, starts, lengths = (
        _concatenate_field(trees, f"categories_{key}", np.int64, n_sets)
        for key in ("nodes", "segments", "sizes")
    )
    codes = _concatenate_field(trees, "categories", np.int64)
    require(
        (nodes >= 0) & (nodes < np.repeat(sizes, n_sets)),
        "an index in categories_nodes is out of range",
    )
    nodes += np.repeat(compute_offsets(sizes)[:-1], n_sets)
    starts += np.repeat(compute_offsets([len(tree["categories"]) for tree in trees])[:-1], n_sets)
    are_adjacent = np.array_equal(compute_offsets(lengths), [*starts, len(codes)])
    require(
        are_adjacent and ((lengths >= 0) & (lengths <= len(codes))).all(),
        "categories_segments must be contiguous",
    )
    require((codes >= 0) & (codes < 2**24), "a category code is out of range")
    is_kept = is_categorical[nodes]  # the file retains the sets of pruned splits
    require(
        np.array_equal(nodes[is_kept], np.flatnonzero(is_categorical)),
        "categories_nodes does not match the categorical splits",
    )
    are_kept = np.repeat(is_kept, lengths)
    return is_categorical, CategorySets(np.repeat(nodes, lengths)[are_kept], codes[are_kept])


def _parse_categories(
    ensemble: Json, version: Version
) -> tuple[dict[int, CategoryValues], dict[int, str]]:
    """Return the categories (stored since release 3.1) and the fingerprints, both by column.

    A column whose category names may be truncated has a fingerprint instead of categories.
    """
    categories_by_column, fingerprints = {}, {}
    for column, stored in enumerate(ensemble.get("cats", {}).get("enc", [])):
        if "offsets" not in stored:
            values = _read_integers(stored["values"], CATEGORY_DTYPES[stored["type"]]).tolist()
        else:
            key = "utf8_bytes" if "utf8_bytes" in stored else "values"  # renamed in 3.5
            text = _read_integers(stored[key], np.uint8).tobytes()
            ends = _read_integers(stored["offsets"], np.int64).tolist()
            require(
                np.diff([0, *ends, len(text)]) >= 0,
                "category offsets must ascend within the string data",
            )
            values = [text[a:b].decode(errors="replace") for a, b in itertools.pairwise(ends)]
            has_invalid_utf8 = "\N{REPLACEMENT CHARACTER}" in "".join(values)
            if has_invalid_utf8 or (version < FIRST_TO_COUNT_BYTES and not text.isascii()):
                fingerprints[column], values = compute_fingerprint(text, ends[1:]), []
        if values:
            categories_by_column[column] = validate_categories(values)
    return categories_by_column, fingerprints


def _read_integers(values: Any, dtype: type[Any]) -> Array:
    """Return a JSON or UBJSON array as `dtype`. Negative values wrap if `dtype` is unsigned."""
    return np.fromiter(values, np.int64).astype(dtype)


def _collect_codes(
    nodes: NodeArrays,
    types: Sequence[str],
    categories_by_column: Mapping[int, CategoryValues],
    n_features: int,
    file_size: int,
) -> dict[int, Integers]:
    """Return the sorted codes of each categorical column that has no numerical split."""
    require(
        max(len(types), max(categories_by_column, default=0) + 1) <= n_features,
        f"feature_types or cats has more than num_feature={n_features} entries",
    )
    sizes = {column: 0 for column, kind in enumerate(types) if kind == "c"}
    sizes |= {column: len(categories) for column, categories in categories_by_column.items()}
    numerical_columns = set(
        np.unique(nodes.column[nodes.is_split & ~nodes.is_categorical]).tolist()
    )
    declared_codes = {
        column: np.arange(n) for column, n in sizes.items() if column not in numerical_columns
    }
    return nodes.collect_category_codes(declared_codes, file_size)
