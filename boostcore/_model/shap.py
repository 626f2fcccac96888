"""SHAP values of an ensemble's raw scores, attributed to the columns of X.

The Shapley players are feature groups. A column and the features derived from it alone are one
group. The features derived from the same set of several columns are another, whose value is divided
equally among those columns.
"""

import functools
import math
import weakref

import numpy as np

from boostcore._kernels.data.bin_mapper import ColumnView
from boostcore._kernels.shap.tree_shap import CONDITION_DTYPE, ShapModel
from boostcore._model.ensemble import compute_offsets
from boostcore._model.predictor import Predictor
from boostcore._runtime.threads import create_thread_pool
from boostcore._runtime.typing import Array, Floats

CYCLES_PER_SPLIT = 4  # for one row and one output
MAX_WINDOW_ROWS = 8192  # more rows reuse more per-tree work, but exceed the cache
MAX_WINDOW_BYTES = 2**25
# Tasks divide the trees as well as the rows, into ranges that depend only on the model.
MAX_TREE_RANGES = 8
MIN_SPLITS_PER_RANGE = 10_000


class Explainer:
    """Computes SHAP values. It does not reference `predictor`, which is its weak cache key."""

    def __init__(self, predictor: Predictor) -> None:
        model, self._compiled_trees = predictor.model, predictor.compiled_trees
        if not (np.isfinite(model.weight.sum()) and model.weight.min() >= 0):
            raise ValueError("The model has leaves of negative or infinite weight.")
        self._model = model
        source_columns = model.list_source_columns()
        used, split_codes = np.unique(model.column, return_inverse=True)
        sources = [set(source_columns[column]) for column in used.tolist()]
        group_indices: dict[tuple[int, ...], int] = {}
        feature_groups = [
            group_indices.setdefault(tuple(sorted(columns)), len(group_indices))
            for columns in sources
        ]
        self._columns, group_columns = np.unique(
            np.array([column for columns in group_indices for column in columns], np.int64),
            return_inverse=True,
        )
        conditions = self._compiled_trees.get_conditions().astype(CONDITION_DTYPE)
        self._n_byte_columns = int(conditions["column"].max(initial=0)) + 1
        self._shap_model = ShapModel(
            model,
            conditions,
            np.array(feature_groups, np.int32)[split_codes],
            compute_offsets([len(columns) for columns in group_indices]),
            group_columns.astype(np.int64),
        )
        n_ranges = min(MAX_TREE_RANGES, len(model.leaf) // MIN_SPLITS_PER_RANGE + 1)
        ends = [model.n_trees * index // n_ranges for index in range(n_ranges + 1)]
        self._tree_ranges = list(map(range, ends[:-1], ends[1:]))

    @property
    def expected_value(self) -> Floats:
        """The mean raw score of each output, weighted by the leaf weights."""
        return self._model.baseline + self._shap_model.expected_value

    def compute_values(
        self,
        table: ColumnView,
        background: ColumnView | None,
        interactions: bool,
        n_jobs: int | None,
    ) -> Floats:
        """Return SHAP values of shape (n_rows, n_columns, n_outputs).

        With `interactions`, the column axis occurs twice. The values are interventional if there is
        a `background`, and otherwise path-dependent.
        """
        model, order, n_rows = self._model, 1 + interactions, table.n_rows
        values = np.zeros((n_rows, *order * [len(model.category_counts)], len(model.baseline)))
        entries = np.ix_(*order * [self._columns])
        n_background = 0 if background is None else background.n_rows
        background_bytes = self._compiled_trees.compute_byte_columns(
            background or table, 0, n_background
        )

        def run_task(tasks: list[tuple[range, range]], index: int, _thread_index: int) -> Array:
            rows, trees = tasks[index]
            columns = self._compiled_trees.compute_byte_columns(table, rows.start, len(rows))
            return self._shap_model.compute_values(
                trees, columns, len(rows), background_bytes, n_background, interactions
            )

        cycles = (
            CYCLES_PER_SPLIT * len(model.leaf) * len(model.value) * (n_rows + n_background + 32)
        )
        with create_thread_pool(cycles, n_jobs) as pool:
            n_ranges = len(self._tree_ranges)
            batch_size = math.ceil(pool.size / n_ranges)
            windows = self._split_rows(n_rows, batch_size, order)
            for first in range(0, len(windows), batch_size):
                batch = windows[first : first + batch_size]
                tasks = [(rows, trees) for rows in batch for trees in self._tree_ranges]
                results = pool.map(functools.partial(run_task, tasks), len(tasks))
                for index, rows in enumerate(batch):
                    totals = functools.reduce(np.add, results[index * n_ranges :][:n_ranges])
                    totals = totals.reshape(*order * [len(self._columns)], *totals.shape[1:])
                    np.moveaxis(values[rows.start : rows.stop], 0, -1)[entries] = totals
        return values

    def _split_rows(self, n_rows: int, batch_size: int, order: int) -> list[range]:
        """Split `n_rows` into ranges of about equal length, within the memory limit."""
        n_entries = max(len(self._columns), self._shap_model.max_feature_groups) ** order
        row_bytes = 8 * n_entries * len(self._model.baseline) + self._n_byte_columns
        max_rows = min(MAX_WINDOW_ROWS, MAX_WINDOW_BYTES // row_bytes + 1)
        n_windows = min(n_rows, batch_size * math.ceil(n_rows / (max_rows * batch_size)))
        return [
            range(n_rows * index // n_windows, n_rows * (index + 1) // n_windows)
            for index in range(n_windows)
        ]


_EXPLAINERS: weakref.WeakKeyDictionary[Predictor, Explainer] = weakref.WeakKeyDictionary()


def get_explainer(predictor: Predictor) -> Explainer:
    """Return the explainer of `predictor`, which is cached for the predictor's lifetime."""
    if predictor not in _EXPLAINERS:
        _EXPLAINERS[predictor] = Explainer(predictor)
    return _EXPLAINERS[predictor]
