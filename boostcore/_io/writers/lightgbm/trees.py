"""Formats the trees. LightGBM indexes splits and leaves in the same way as `TreeEnsemble`."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from boostcore._inputs.imported import ZERO_THRESHOLD
from boostcore._io.writers.lightgbm.categories import CategoryMapper
from boostcore._io.writers.source import ExportSource
from boostcore._model.ensemble import compute_offsets
from boostcore._model.structure import (
    compute_children,
    compute_leaf_starts,
    find_categorical_splits,
    get_left_codes,
    map_codes_to_groups,
)
from boostcore._runtime.typing import Array, Floats, Integers

IS_SET, MISSING_LEFT, NAN_IS_MISSING = 1, 2, 8  # bits of a `decision_type`
MAX_COUNT = 2**30


class _CategorySet(NamedTuple):
    column: int
    is_swapped: bool  # the set contains the categories that go right
    n_words: int
    words: str


def format_fields(**entries: Any) -> str:
    """Return one `key=value` line per entry, with list elements separated by spaces."""

    def format_value(value: Any) -> str:
        value = value.tolist() if isinstance(value, np.ndarray) else value
        return " ".join(map(str, value)) if isinstance(value, list) else str(value)

    return "".join(f"{key}={format_value(value)}\n" for key, value in entries.items())


def format_trees(source: ExportSource, categories: CategoryMapper) -> Iterator[str]:
    """Yield one tree per output and round. The first round's trees include the baseline."""
    writer = _TreeWriter(source, categories)
    for tree in range(source.model.n_trees):
        yield from writer.format_tree(tree)


class _TreeWriter:
    def __init__(self, source: ExportSource, categories: CategoryMapper) -> None:
        model = self._model = source.model
        self._categories, self._schema = categories, source.schema
        self._children, self._leaf_starts = compute_children(model), compute_leaf_starts(model)
        self._is_categorical = find_categorical_splits(model) | (
            model.column >= model.first_encoded_column
        )
        # LightGBM treats an ordinal column as categorical, so a rank threshold becomes a set.
        self._is_categorical |= np.isin(model.column, source.schema.ordinal_columns)
        self._counts = _compute_leaf_counts(model.weight, self._leaf_starts)
        self._get_cached_set = functools.cache(
            self._create_set
        )  # an oblivious tree repeats its splits
        _check_tiny_thresholds(source, ~self._is_categorical)

    def format_tree(self, tree: int) -> Iterator[str]:
        model = self._model
        splits = slice(*model.tree_starts[tree : tree + 2])
        leaves = slice(*self._leaf_starts[tree : tree + 2])
        children = self._children[:, splits]
        children = np.where(children < 0, children + leaves.start, children - splits.start)

        values, counts = model.value[:, leaves], self._counts[leaves]
        if tree < model.trees_per_round:
            values = values + model.baseline.reshape(model.trees_per_round, -1, 1)[tree]
        totals = _sum_subtrees(children, np.vstack([counts, model.weight[leaves], values * counts]))
        common_fields = self._format_splits(splits, children) + format_fields(
            leaf_weight=model.weight[leaves],
            leaf_count=counts,
            internal_weight=totals[1],
            internal_count=totals[0].astype(np.int64),
            is_linear=0,
            shrinkage=1,
        )
        for output_values, means in zip(values, totals[2:] / totals[0], strict=True):
            # Internal values are used only in plots, and LightGBM also writes six digits.
            yield common_fields + format_fields(
                leaf_value=output_values, internal_value=[f"{x:g}" for x in means.tolist()]
            )

    def _format_splits(self, splits: slice, children: Integers) -> str:
        model, is_set = self._model, self._is_categorical[splits]
        sets = [
            self._get_split_set(split) for split in (splits.start + np.flatnonzero(is_set)).tolist()
        ]
        columns, thresholds = model.column[splits].copy(), model.threshold[splits].astype(object)
        is_swapped = np.zeros(len(columns), bool)
        columns[is_set], thresholds[is_set] = (
            [category_set.column for category_set in sets],
            range(len(sets)),
        )
        is_swapped[is_set] = [category_set.is_swapped for category_set in sets]
        left, right = np.where(is_swapped, children[::-1], children)
        decision_flags = np.where(is_set, IS_SET, MISSING_LEFT * model.missing_left[splits])
        text = format_fields(
            num_leaves=len(columns) + 1,
            num_cat=len(sets),
            split_feature=columns,
            split_gain=[f"{gain:g}" for gain in model.gain[splits].tolist()],
            threshold=thresholds,
            decision_type=NAN_IS_MISSING + decision_flags,
            left_child=left,
            right_child=right,
        )
        if not sets:
            return text
        return text + format_fields(
            cat_boundaries=compute_offsets([category_set.n_words for category_set in sets]),
            cat_threshold=[category_set.words for category_set in sets],
        )

    def _get_split_set(self, split: int) -> _CategorySet:
        model = self._model
        column = int(model.column[split])
        if column >= model.first_encoded_column:
            return self._get_cached_set(column, model.threshold[split], ())
        if column not in self._schema.ordinal_columns:
            return self._get_cached_set(column, 0, tuple(get_left_codes(model, split)))
        category_count = len(self._schema.categories[column] or ())
        codes = np.flatnonzero(np.arange(category_count) <= model.threshold[split]).tolist()
        if model.missing_left[split]:
            codes += [category_count, category_count + 1]
        return self._get_cached_set(column, 0, tuple(codes))

    def _create_set(self, column: int, threshold: float, codes: tuple[int, ...]) -> _CategorySet:
        """Build the bitset of `codes`, or of a `threshold` on a single-column target encoding."""
        model = self._model
        if column >= model.first_encoded_column:
            encoding, encoded_column = model.get_target_encoding(column)
            (component,) = encoding.components
            column, groups = component.column, map_codes_to_groups(component, self._schema)
            goes_left = encoding.bins[groups, encoded_column] <= threshold
        else:
            goes_left = np.zeros(len(self._schema.categories[column] or ()) + 2, bool)
            goes_left[list(codes)] = True
        words = self._categories.create_bitset(column, goes_left).tolist()
        return _CategorySet(column, bool(goes_left[-2]), len(words), " ".join(map(str, words)))


def _compute_leaf_counts(weights: Floats, leaf_starts: Integers) -> Integers:
    """Return positive counts proportional to `weights`. LightGBM's SHAP divides by them."""
    max_tree_weight = np.add.reduceat(weights, leaf_starts[:-1]).max()
    if weights.min() < 1 or (weights % 1).any() or max_tree_weight > MAX_COUNT:
        weights = weights / (max_tree_weight or 1) * MAX_COUNT
    return np.maximum(np.rint(weights), 1).astype(np.int64)


def _sum_subtrees(children: Integers, leaf_values: Floats) -> Floats:
    """Sum each row of `leaf_values` over the leaves below each split."""
    n_splits = children.shape[1]
    totals = np.vstack(
        [np.zeros((n_splits, len(leaf_values))), leaf_values.T[::-1]]
    )  # indexed by ~leaf
    for split, (left, right) in reversed(list(enumerate(children.T.tolist()))):
        totals[split] = totals[left] + totals[right]
    return totals[:n_splits].T


def _check_tiny_thresholds(source: ExportSource, is_numerical: Array) -> None:
    sizes = np.abs(source.model.threshold)
    # An XGBoost threshold of 0 is imported as a tiny value that rounds to 0 in float32.
    min_magnitude = np.finfo(np.float32).smallest_subnormal if source.imported_spec else 0
    is_tiny = is_numerical & (sizes > min_magnitude) & (sizes < ZERO_THRESHOLD)
    if is_tiny.any():
        raise ValueError(
            f"LightGBM reads values within 1e-35 of zero as zero, but this model splits them "
            f"in the column {source.format_column(source.model.column[is_tiny][0])}. "
            "Rescale it, or use to_onnx."
        )
