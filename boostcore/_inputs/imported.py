"""Read X as LightGBM or XGBoost does, for a model imported from one of them.

Their trees identify a category by an integer code. An array holds such codes, and a data frame
holds the category values.
"""

import hashlib
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any, Literal

import numpy as np
from narwhals.dependencies import is_pandas_series
from scipy.sparse import issparse

from boostcore._inputs.categories import CategoryEncoder
from boostcore._inputs.category_codes import CategoryValues
from boostcore._inputs.columns import Column
from boostcore._inputs.float32 import compute_rounding_interval, to_float32
from boostcore._inputs.missing_values import MissingValueRule, densify
from boostcore._inputs.parse_checks import describe_invalid_value
from boostcore._inputs.schema import EncodedColumns, Schema
from boostcore._inputs.tables import InputTable, as_table
from boostcore._kernels.data.bin_mapper import BinMapper, ColumnView
from boostcore._runtime.typing import Array, Floats, Integers

ZERO_THRESHOLD = float(np.float32(1e-35))  # LightGBM reads magnitudes up to this as zero


@dataclass(frozen=True, eq=False)
class ImportedInputSpec:
    """The input conventions of the library that trained an imported model."""

    library: Literal["LightGBM", "XGBoost"]
    codes: dict[int, Integers]  # the library's ascending codes, by categorical column
    # The categories, by code, of each column with a categorical dtype; None if the file omits them.
    categories: tuple[CategoryValues, ...] | None
    category_columns: tuple[int, ...]  # their positions; empty if only X's dtypes identify them
    init_score: Floats  # for each output, the part of the raw score that an offset replaces
    # The `compute_fingerprint` of each column whose category names are truncated in the file.
    fingerprints: dict[int, str] = field(default_factory=dict)

    def get_missing_rule(self, missing: float | None, *, is_sparse: bool) -> MissingValueRule:
        """Return the rule for numerical columns. `is_sparse` is False for any data frame."""
        if self.library == "LightGBM":
            return (
                MissingValueRule()
                if missing is None
                else MissingValueRule(-ZERO_THRESHOLD, ZERO_THRESHOLD, includes_implicit_zeros=True)
            )
        return _get_xgboost_missing_rule(missing, is_sparse)

    def encode(self, schema: Schema, X: Any, missing: float | None) -> EncodedColumns:
        """Encode `X`. Missing markers in numerical columns are not yet masked as NaN."""
        schema.check_dict_rows(X)
        table = self.read_table(X)
        positions = schema.locate(table)
        if table.matrix is not None and table.names is None:
            encoded = {each: table.matrix[:, each : each + 1] for each in sorted(self.codes)}
        else:
            is_in_place = table.matrix is not None and positions == range(table.shape[1])
            required = (
                sorted({*self.codes, *self.category_columns})
                if is_in_place
                else range(len(positions))
            )
            encoded = self._encode_columns(
                table, {feature: positions[feature] for feature in required}
            )
        blocks, first = [], 0
        for block in table.create_blocks(encoded, schema.n_features):
            if first in self.codes:
                block = self.remap_codes(block, first, missing, is_sparse=issparse(X))
            blocks.append(block)
            first += block.shape[1]
        return EncodedColumns(table.shape[0], blocks)

    def read_table(self, X: Any) -> InputTable:
        """Return `X` as a table, with the column names formatted as the library stores them."""
        table = as_table(X)
        if table.names is not None:
            return replace(table, names=tuple(map(self.format_column_name, table.names)))
        if table.matrix is not None and table.matrix.dtype.kind != "f":
            return as_table(table.matrix.astype(np.float32))  # as both libraries round integers
        return table

    def format_column_name(self, name: Hashable) -> str:
        if self.library == "LightGBM":
            return str(name).replace(" ", "_")
        return " ".join(map(str, name)) if isinstance(name, tuple) else str(name)

    def _encode_columns(self, table: InputTable, positions: Mapping[int, int]) -> dict[int, Array]:
        """Return the columns at `positions` by feature, with the library's codes for categories."""
        columns = {feature: table.column(position) for feature, position in positions.items()}
        encoder_by_feature = dict(
            zip(self.find_category_columns(columns), self.encoders, strict=True)
        )
        numbers = {}
        for feature, column in columns.items():
            label, series = table.label(positions[feature]), table.source(positions[feature])
            is_unlisted = self.categories is None or feature in self.fingerprints
            if feature in encoder_by_feature:
                numbers[feature] = self.encode_column(column, encoder_by_feature[feature], label)
            elif column.is_all_missing():
                numbers[feature] = np.full(table.shape[0], np.nan)
            elif is_unlisted and column.is_category_typed and is_pandas_series(series):
                numbers[feature] = self._read_pandas_codes(feature, series, label)
            elif column.kind == "number":
                numbers[feature] = column.to_floats()
            else:
                raise TypeError(
                    f"{label} holds {column.kind} values{describe_invalid_value(column, 'number')}"
                    f", but {self.library}'s file has no categories for it. Pass it as it was in "
                    "training."
                )
        return numbers

    def find_category_columns(self, columns: Mapping[int, Column]) -> Sequence[int]:
        """Return the column of each category list. LightGBM assigns them in column order."""
        typed_columns = [
            feature
            for feature, each in columns.items()
            if each.is_category_typed or each.kind == "text"
        ]
        if self.library == "LightGBM" and len(typed_columns) == len(self.encoders):
            return typed_columns
        if len(self.category_columns) != len(self.encoders):
            raise TypeError(
                f"{self.library} had {len(self.encoders)} column(s) of a category type, but X has "
                f"{len(typed_columns)}. Its file does not say which, so give X the same types."
            )
        return self.category_columns

    def encode_column(self, column: Column, encoder: CategoryEncoder, label: str) -> Array:
        """Return the library's code for each row of the categorical `column`."""
        index = encoder.index
        has_strings = isinstance(next(iter(index), ""), str)
        if column.kind == "number" and has_strings and not column.is_category_typed:
            return column.to_floats()
        kind = "text" if has_strings else "number"
        if index and column.kind != kind and not column.is_all_missing():
            raise TypeError(
                f"{label} holds {column.kind} values, but held {kind} values in {self.library}."
            )
        codes = encoder.encode(*column.factorize(), label)
        if self.library == "LightGBM":
            codes[codes == len(index)] = np.nan
        return codes

    def _read_pandas_codes(self, feature: int, series: Any, label: str) -> Array:
        """Return the codes of a pandas categorical whose categories the file does not list."""
        if feature in self.fingerprints:
            names = list(map(str, series.cat.categories))
            text = "".join(names).encode()
            sizes = [len(name) for name in names], [len(name.encode()) for name in names]
            if self.fingerprints[feature] not in (
                compute_fingerprint(text, np.cumsum(n)) for n in sizes
            ):
                raise ValueError(
                    f"{label} must have the categories of training, in their order, since XGBoost "
                    "before 3.4 stores names outside ASCII only in part."
                )
        category_count = len(series.cat.categories)
        if category_count <= (max_code := np.max(self.codes.get(feature, -1), initial=-1)):
            raise ValueError(
                f"{label} has {category_count} categories, but had at least {max_code + 1} in "
                f"training. {self.library}'s file does not list them, so give the column the "
                "categories of training, in their order."
            )
        codes = series.cat.codes.to_numpy()
        return np.where(codes < 0, np.nan, codes)

    def remap_codes(
        self, block: Any, feature: int, missing: float | None, *, is_sparse: bool = False
    ) -> Array:
        """Map the library's codes in `block` to the category codes of `feature`.

        Both libraries drop the fractional part, but XGBoost floors, so -0.5 is not code 0.
        """
        if self.library == "XGBoost":
            block = _get_xgboost_missing_rule(missing, is_sparse).mask_as_nan(block)
        block, known_codes = densify(block, 0) if issparse(block) else block, self.codes[feature]
        codes = np.floor(to_float32(block)) if self.library == "XGBoost" else np.trunc(block)
        column = ColumnView([codes.reshape(-1, 1)])  # BinMapper is much faster than searchsorted
        remapped = (
            BinMapper([0], [known_codes.astype(float)]).compute_bins(column, 0).reshape(codes.shape)
        )
        remapped[np.append(known_codes, [-1, -1]).take(remapped) != codes] = len(known_codes)
        return np.where(np.isnan(codes), np.nan, remapped)

    @cached_property
    def encoders(self) -> list[CategoryEncoder]:
        return [CategoryEncoder(each) for each in self.categories or ()]


def compute_fingerprint(text: bytes, ends: Any) -> str:
    """Hash the names that end at the offsets `ends` in `text`, ignoring trailing bytes."""
    stops = [int(end) for end in ends]
    return hashlib.sha256(repr((text[: max(stops, default=0)], stops)).encode()).hexdigest()


@cache
def _get_xgboost_missing_rule(missing: float | None, is_sparse: bool) -> MissingValueRule:
    if missing is None:
        return MissingValueRule(includes_implicit_zeros=is_sparse)
    return MissingValueRule(*compute_rounding_interval(missing), includes_implicit_zeros=is_sparse)
