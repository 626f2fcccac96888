"""Compiles a `TreeEnsemble` for prediction: each split becomes a condition on a byte column."""

import itertools
from collections.abc import Iterator

import numpy as np

from boostcore._data.binning import BinSpec
from boostcore._features.target_encoding import create_encoding_lookup
from boostcore._kernels.data.bin_mapper import BinMapper, ColumnView
from boostcore._kernels.predict.traversal import (
    BYTE_COLUMN_DTYPE,
    RANKS_PER_COLUMN,
    SPLIT_RECORD_DTYPE,
    CompiledTrees,
)
from boostcore._model.ensemble import TreeEnsemble, broadcast_baseline, concat_ranges
from boostcore._runtime.thread_pool import ThreadPool
from boostcore._runtime.threads import SERIAL_POOL
from boostcore._runtime.typing import Array, Floats, Integers


class Predictor:
    """A `TreeEnsemble` with its compiled trees and its target encoding lookup."""

    def __init__(self, model: TreeEnsemble) -> None:
        self.model = model
        self._compiled_trees = _Compiler(model).compile()
        self._encoding_lookup = (
            create_encoding_lookup(model.target_encodings) if model.target_encodings else None
        )

    @property
    def cycles_per_row(self) -> float:
        """The estimated CPU cycles to predict one row, for choosing a thread count."""
        model = self.model
        n_columns = len(model.category_counts) + len(model.pairs)
        return 8 * n_columns + 2 * model.n_trees * len(model.value) + len(model.leaf) / 32

    @property
    def compiled_trees(self) -> CompiledTrees:
        return self._compiled_trees

    def add_derived_columns(self, table: ColumnView) -> ColumnView:
        """Append the pairs and target encodings to `table`, as the other methods require."""
        model = self.model
        table = table.with_pairs(model.pairs) if model.pairs else table
        return table if self._encoding_lookup is None else self._encoding_lookup.hstack(table)

    def predict_scores(
        self, table: ColumnView, pool: ThreadPool, rows: range | None = None
    ) -> Floats:
        """Return raw scores of shape (n_outputs, n_rows) for contiguous `rows`, by default all."""
        rows = range(table.n_rows) if rows is None else rows
        scores = broadcast_baseline(self.model.baseline, len(rows))
        self._compiled_trees.add_scores(table, rows.start, scores, pool)
        return scores

    def predict_small_batch(self, codes: Floats) -> Floats:
        """Return raw scores for `codes`, of shape (n_rows, n_columns), on the calling thread."""
        scores = self.model.baseline[:, np.newaxis].repeat(len(codes), 1)
        self._compiled_trees.add_scores(
            self.add_derived_columns(ColumnView([codes])), 0, scores, SERIAL_POOL
        )
        return scores

    def add_scores(self, table: ColumnView, scores: Floats, pool: ThreadPool) -> None:
        """Add the leaf values, without the baseline, to `scores` in place."""
        self._compiled_trees.add_scores(table, 0, scores, pool)

    def predict_leaves(self, table: ColumnView, pool: ThreadPool) -> Integers:
        """Return the leaf index of each row in each tree, of shape (n_rows, n_trees)."""
        return self._compiled_trees.predict_leaves(table, pool)

    def predict_staged_scores(self, table: ColumnView) -> Iterator[Floats]:
        """Yield the raw scores after each round."""
        scores = broadcast_baseline(self.model.baseline, table.n_rows)
        for index in range(self.model.n_rounds):
            compiled_trees = _Compiler(self.model.slice_rounds(index, index + 1)).compile()
            compiled_trees.add_scores(table, 0, scores, ThreadPool(1))
            yield scores.copy()


class _Compiler:
    def __init__(self, model: TreeEnsemble) -> None:
        self.model = model
        self.records = np.zeros(len(model.leaf), SPLIT_RECORD_DTYPE)
        self.columns: list[int] = []
        self.bin_specs: list[BinSpec] = []
        self.byte_columns: list[tuple[int, int, int, int]] = []
        self.lookup_tables = bytearray()

    def compile(self) -> CompiledTrees:
        model = self.model
        is_new = ~self._find_repeated_conditions()
        new = np.flatnonzero(is_new)
        n_categories = np.append(model.category_counts, -1).take(model.column[new], mode="clip")
        self._add_numerical(new[n_categories < 0])
        if (n_categories >= 0).any():
            categorical = self._sort_by_column(new[n_categories >= 0])
            starts = np.flatnonzero(_find_changes(model.column[categorical]))
            for splits in np.split(categorical, starts[1:]):
                self._add_categorical(splits)
        if len(new) < len(is_new):
            self.records = self.records.take(new).repeat(np.diff(new, append=len(is_new)))
        self.records["leaf"] = model.leaf
        return CompiledTrees(
            BinMapper(self.columns, self.bin_specs),
            np.array(self.byte_columns, BYTE_COLUMN_DTYPE),
            self.lookup_tables,
            self.records,
            model.tree_starts,
            model.value,
            len(model.baseline),
        )

    def _find_repeated_conditions(self) -> Array:
        """Flag the splits with the same condition as their predecessor, as in oblivious trees."""
        model = self.model
        lengths = np.diff(model.category_starts)
        is_repeated = lengths <= 1
        is_repeated[:1] = False
        fields = [model.column, model.missing_left, model.rare_left, lengths]
        fields.append(model.threshold.view(np.int64))  # a categorical split's may be NaN
        if len(model.categories):
            fields.append(
                model.categories.take(model.category_starts[:-1], mode="clip") * (lengths > 0)
            )
        for field in fields:
            is_repeated[1:] &= field[1:] == field[:-1]
        return is_repeated

    def _sort_by_column(self, splits: Integers) -> Integers:
        """Stably sort `splits` by column. NumPy sorts 16-bit keys in linear time."""
        columns = self.model.column[splits]
        keys = columns.astype(np.min_scalar_type(columns.max(initial=0)))
        return splits[keys.argsort(kind="stable")]

    def _add_numerical(self, splits: Integers) -> None:
        """Add a byte column for each column, window of threshold ranks and missing direction."""
        model = self.model
        splits = self._sort_by_column(splits[model.threshold[splits].argsort()])
        columns, values = model.column[splits], model.threshold[splits]
        is_first = _find_changes(columns)
        is_edge, features = is_first | _find_changes(values), is_first.cumsum() - 1
        edges, edge_indices = values[is_edge], is_edge.cumsum() - 1
        windows, thresholds = np.divmod(
            edge_indices - edge_indices[is_first][features], RANKS_PER_COLUMN
        )

        is_window_start = is_first | _find_changes(windows)
        byte_column_keys = 2 * (is_window_start.cumsum() - 1) + model.missing_left[splits]
        is_used = np.bincount(byte_column_keys) > 0
        self._set_conditions(splits, is_used.cumsum()[byte_column_keys] - 1, 255, thresholds)
        used = np.flatnonzero(is_used)
        window_starts = np.flatnonzero(is_window_start)[used // 2]
        self.byte_columns += zip(
            features[window_starts].tolist(),
            (windows[window_starts] * RANKS_PER_COLUMN).tolist(),
            itertools.repeat(-1),
            np.where(used % 2, 0, 255).tolist(),
        )
        bounds = itertools.pairwise([*edge_indices[is_first].tolist(), len(edges)])
        self.bin_specs += (edges[start:stop] for start, stop in bounds)
        self.columns += columns[is_first].tolist()

    def _add_categorical(self, splits: Integers) -> None:
        """Add a byte column per eight conditions. A bit is set if the row's bin goes right."""
        model, column = self.model, int(self.model.column[splits[0]])
        n_categories = int(model.category_counts[column])
        # Splits on at most one category recur, mostly in oblivious trees, and share a condition.
        lengths = np.diff(model.category_starts)[splits]
        codes = np.where(lengths > 1, -1 - splits, 0)
        codes[lengths == 1] += 1 + model.categories[
            model.category_starts[splits[lengths == 1]]
        ].astype(int)
        codes = 4 * codes + 2 * model.rare_left[splits] + model.missing_left[splits]
        _, distinct, conditions = np.unique(codes, return_index=True, return_inverse=True)
        groups, bits = np.divmod(np.arange(len(distinct)), 8)
        masks = (1 << bits).astype(np.uint8)
        self._set_conditions(splits, groups[conditions], masks[conditions], 0)

        splits, lengths = splits[distinct], lengths[distinct]
        categories = model.categories[concat_ranges(model.category_starts[splits], lengths)]
        lookup_tables = np.full((groups[-1] + 1, n_categories + 2), 255, np.uint8)
        np.subtract.at(
            lookup_tables, (np.repeat(groups, lengths), categories), np.repeat(masks, lengths)
        )
        np.subtract.at(lookup_tables[:, -2], groups, masks * model.rare_left[splits])
        np.subtract.at(lookup_tables[:, -1], groups, masks * model.missing_left[splits])
        for lookup_table in lookup_tables:
            self.byte_columns.append((len(self.bin_specs), 0, len(self.lookup_tables), 0))
            self.lookup_tables += lookup_table.data
        self.columns.append(column)
        self.bin_specs.append(n_categories)

    def _set_conditions(
        self, splits: Integers, new_columns: Integers, masks: Array | int, thresholds: Array | int
    ) -> None:
        self.records["column"][splits] = len(self.byte_columns) + new_columns
        self.records["mask"][splits] = masks
        self.records["threshold"][splits] = thresholds


def _find_changes(values: Array) -> Array:
    """Flag the first element of `values`, and each that differs from its predecessor."""
    is_changed = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=is_changed[1:])
    return is_changed
