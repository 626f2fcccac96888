"""Maps category codes to LightGBM's integer category IDs, of which a split sends a set left.

Every other value goes right. That includes NaN, to which LightGBM converts both the missing values
and the unseen categories of a frame, so missing values can take a separate branch only as the named
category `missing_level`.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from boostcore._inputs import Schema
from boostcore._inputs.imported import ImportedInputSpec
from boostcore._io.writers.source import ExportSource
from boostcore._runtime.typing import Array, Integers

MAX_CATEGORY_ID = 2**20  # a bitset has one bit for every ID up to its maximum


class CategoryMapper:
    def __init__(self, source: ExportSource, missing_level: Any) -> None:
        if isinstance(missing_level, np.generic):
            missing_level = missing_level.item()
        is_number = isinstance(missing_level, int | float) and math.isfinite(missing_level)
        if not (is_number or isinstance(missing_level, str | None)):
            raise ValueError(
                f"missing_level must be a string, a finite number or None; got {missing_level!r}."
            )
        self._source, self._missing_level = source, missing_level
        self._ids: dict[int, Integers] = {}  # per column: its categories, then missing
        self._aliases: dict[int, dict[str, int]] = {}  # numbered after a column's `_ids`
        self.pandas_categories: list[list[Any]] | None = None
        if source.imported_spec is not None:
            self._read_imported_spec(source.imported_spec)
        else:
            self._read_schema(source.schema)

    def _read_schema(self, schema: Schema) -> None:
        """Assign IDs as LightGBM does: by position for a frame, and by value for an array."""
        lists = {
            column: self._append_missing_category(column, categories)
            for column, categories in enumerate(schema.categories)
            if categories is not None
        }
        if schema.names is None and "text" not in schema.kinds:
            self._ids = {
                column: self._to_category_ids(column, values) for column, values in lists.items()
            }
        else:
            self._ids = {column: np.arange(len(values)) for column, values in lists.items()}
            self._aliases = {column: self._source.list_decomposed_forms(column) for column in lists}
            self.pandas_categories = [
                [*values, *self._aliases[column]] for column, values in lists.items()
            ]

    def _read_imported_spec(self, imported_spec: ImportedInputSpec) -> None:
        """Keep the codes and the category lists of an imported model."""
        lists = [list(values) for values in imported_spec.categories or ()]
        self.pandas_categories = None if imported_spec.categories is None else lists
        if imported_spec.library == "LightGBM":  # its trees treat missing as unseen
            self._ids = dict(imported_spec.codes)
            return
        for column, codes in imported_spec.codes.items():
            if column in imported_spec.category_columns:
                categories = lists[imported_spec.category_columns.index(column)]
                n_categories, categories[:] = (
                    len(categories),
                    self._append_missing_category(column, categories),
                )
                self._ids[column] = np.r_[codes, n_categories : len(categories)]
            else:
                self._ids[column] = self._to_category_ids(
                    column, self._append_missing_category(column, codes.tolist())
                )

    def format_feature_info(self, column: int) -> str:
        """Return the `feature_infos` entry of `column`. Numerical ranges are not stored."""
        if column not in self._ids:
            return "[-inf:inf]"
        return ":".join(map(str, [-1, *self._get_ids_and_codes(column)[0].tolist()]))

    def _get_ids_and_codes(self, column: int) -> tuple[Integers, Integers]:
        """Return all LightGBM IDs of `column`, and the category code of each."""
        ids, aliases = self._ids[column], self._aliases.get(column, {})
        alias_codes = np.array([*aliases.values()], np.int64)
        return (
            np.append(ids, len(ids) + np.arange(len(aliases))),
            np.append(np.arange(len(ids)), alias_codes),
        )

    def create_bitset(self, column: int, goes_left: Array) -> Array:
        """Return, as 32-bit words, the IDs whose side in `goes_left` differs from unseen's."""
        differs_from_unseen = np.delete(goes_left != goes_left[-2], -2)
        if differs_from_unseen[-1] and self._missing_level is None:
            example = "(missing)" if self.pandas_categories else int(self._find_unused_id())
            raise ValueError(
                f"This model distinguishes missing values from rare or unseen categories in column "
                f"{self._source.format_column(column)}, which LightGBM cannot. Call "
                f"to_lightgbm with missing_level={example!r}, for example, and fill missing "
                "categories with it when LightGBM predicts. Or use to_onnx."
            )
        ids, codes = self._get_ids_and_codes(column)
        set_ids = ids[differs_from_unseen[codes]]
        bits = np.zeros(32 * (set_ids.max(initial=0) // 32 + 1), bool)
        bits[set_ids] = True
        return np.packbits(bits, bitorder="little").view("<u4")

    def _find_unused_id(self) -> int:
        return max(values.max(initial=-1) for values in self._ids.values()) + 1

    def _append_missing_category(self, column: int, categories: Sequence[Any]) -> list[Any]:
        if (missing_level := self._missing_level) is None:
            return list(categories)
        if missing_level in categories:
            raise ValueError(
                f"missing_level is {missing_level!r}, which is already a category of the column "
                f"{self._source.format_column(column)}. Choose another."
            )
        return [*categories, missing_level]

    def _to_category_ids(self, column: int, categories: list[Any]) -> Integers:
        for category in categories:
            if isinstance(category, str) or not 0 <= category < MAX_CATEGORY_ID or category % 1:
                raise ValueError(
                    "In an array, LightGBM's categories are integers from 0 to "
                    f"{MAX_CATEGORY_ID - 1}, but the column {self._source.format_column(column)} "
                    f"would have {category!r}. Fit on a frame, or use to_onnx."
                )
        return np.array(categories, np.int64)
