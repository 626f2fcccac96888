"""The schema of a model's columns, and the encoding of any X to match it."""

import reprlib
import unicodedata
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import issparse

from boostcore._inputs.categories import MIN_UNSEEN_ROWS, CategoryEncoder
from boostcore._inputs.category_codes import (
    MAX_CATEGORIES,
    NUMERICAL,
    ORDINAL,
    CategoryValues,
    count_category_rows,
    encode_categories,
    index_categories,
    select_categories,
)
from boostcore._inputs.columns import N_PROBE_ROWS, Column, ColumnKind, format_category
from boostcore._inputs.inference import read_training_column
from boostcore._inputs.ordinals import merge_orders
from boostcore._inputs.parse_checks import (
    MAX_EXACT_INTEGER,
    NEGATIVE_INTEGER,
    check_column_parsed,
    describe_invalid_value,
    may_lose_precision,
    warn_if_precision_lost,
)
from boostcore._inputs.references import resolve_categorical_positions
from boostcore._inputs.small_batches import SmallBatchEncoder
from boostcore._inputs.tables import InputTable, as_table, is_dict_list
from boostcore._inputs.timestamps import is_missing_marker, parse_timestamp, parse_timestamps
from boostcore._inputs.weights import check_weight_count
from boostcore._kernels.data.row_encoder import RowReader
from boostcore._runtime.typing import Array
from boostcore._runtime.warnings import warn


@dataclass(frozen=True, eq=False)
class EncodedColumns:
    """The encoded columns in training order, as `(n_rows, k)` blocks; NaN is missing.

    Blocks are aligned, native float32 or float64, with any strides, and may be read-only views of
    the caller's data. A sparse block is a CSC array, sorted and without duplicates. A categorical
    column holds `i` for `categories[i]` and `len(categories)` for any other value.
    """

    n_rows: int
    blocks: list[Array]


@dataclass(frozen=True)
class Schema:
    """The name and kind of each column, and the sorted categories of each categorical column.

    An ordinal column has all its declared categories, in their declared order. The trees treat it
    as a numerical column of their ranks, in which an undeclared value is missing.
    """

    names: tuple[Hashable, ...] | None
    kinds: tuple[ColumnKind, ...]
    categories: tuple[CategoryValues | None, ...]
    ordinal_columns: tuple[int, ...] = ()
    # Whether strings are compared in Unicode form NFC. Format version 1 compares code points.
    normalizes_unicode: bool = False

    @property
    def n_features(self) -> int:
        return len(self.kinds)

    @property
    def category_counts(self) -> Array:
        """The category count of each unordered categorical column, else NUMERICAL or ORDINAL."""
        counts = [
            NUMERICAL if categories is None else len(categories) for categories in self.categories
        ]
        category_counts = np.array(counts, np.intp)
        category_counts[list(self.ordinal_columns)] = ORDINAL
        return category_counts

    @classmethod
    def fit_encode(
        cls,
        X: Any,
        *,
        categorical_features: Any = None,
        categorical_parameter_name: str = "categorical_features",
        weights: Array | None = None,
        min_category_rows: int = 1,
        max_categories: int = MAX_CATEGORIES,
        ignored: Iterable[int] = (),
    ) -> tuple["Schema", EncodedColumns]:
        """Infer the schema of the training data `X`, and encode `X` in the same pass.

        The columns at the `ignored` positions keep their index, but are encoded as all missing.
        """
        table = as_table(X)
        n_rows, n_columns = table.shape
        if 0 in table.shape:
            raise ValueError(
                f"X has 0 {'feature' if n_rows else 'sample'}(s) (shape={table.shape}) while a "
                "minimum of 1 is required."
            )
        check_weight_count(weights, n_rows, "X")
        declared = resolve_categorical_positions(
            categorical_features, table.names, n_columns, categorical_parameter_name
        )
        ignored = set(ignored)
        kinds: list[ColumnKind] = ["number"] * n_columns
        column_categories: list[CategoryValues | None] = [None] * n_columns
        positions: Iterable[int] = range(n_columns)
        if table.matrix is not None:
            positions = sorted(declared | ignored | find_positions_to_inspect(table))

        encoded, ordinal_columns = {}, []
        for position in positions:
            if position in ignored:
                kinds[position], encoded[position] = "ignored", _create_missing_column(n_rows)
                continue
            label = table.label(position)
            if position not in declared and (entries := table.entries(position)) is not None:
                warn_if_precision_lost(entries.data, label)
                encoded[position] = entries
                continue
            raw, column, is_declared, orders = read_training_column(
                table, position, is_listed=position in declared
            )
            if column.is_all_missing():
                kinds[position] = "missing"
                if table.matrix is None:
                    encoded[position] = _create_missing_column(n_rows)
                continue
            kinds[position] = column.kind
            if not is_declared and column.kind == raw.kind:
                name = table.names[position] if table.names else None
                check_column_parsed(raw, name, label, raw.count_rows)
            if is_declared or column.kind == "text":
                values, codes = column.factorize()
                if (categories := merge_orders(orders, label)) is not None:
                    ordinal_columns.append(position)
                else:
                    counts = count_category_rows(values, codes, weights)
                    categories = select_categories(
                        values, counts, min_category_rows, max_categories
                    )
                column_categories[position] = categories
                encoded[position] = encode_categories(values, codes, index_categories(categories))
            else:
                warn_if_precision_lost(column.values, label)
                if table.matrix is None:
                    encoded[position] = column.to_floats()
        schema = cls(
            table.names,
            tuple(kinds),
            tuple(column_categories),
            tuple(ordinal_columns),
            normalizes_unicode=True,
        )
        return schema, EncodedColumns(n_rows, table.create_blocks(encoded, n_columns))

    def encode(self, X: Any) -> EncodedColumns:
        """Encode new data, matching columns by name and categories by value."""
        table = as_table(X)
        self.check_dict_rows(X)
        n_rows, positions = table.shape[0], self.locate(table)
        is_in_place = table.matrix is not None and positions == range(table.shape[1])
        encoded = {
            feature: self._encode_column(feature, table, positions[feature])
            for feature in (self._features_to_encode if is_in_place else range(self.n_features))
        }
        if table.names is None and self._unnamed_warning:
            warn(self._unnamed_warning)
        return EncodedColumns(n_rows, table.create_blocks(encoded, self.n_features))

    def check_dict_rows(self, X: Any) -> None:
        """Raise if `X` has dict rows but the schema has no names; key order is not a position."""
        if self.names is None and is_dict_list(X):
            raise TypeError(
                "The model was fitted without column names, so each row of X must be a sequence "
                f"of values in the order of the columns; got {type(X[0]).__name__}."
            )

    def create_small_batch_encoder(
        self, exposure: int | None, missing: float | None
    ) -> SmallBatchEncoder:
        """Return the fast-path encoder. `exposure` is the position of the exposure column."""
        kinds = ["exposure" if i == exposure else kind for i, kind in enumerate(self.kinds)]
        indexes = [encoder.index if encoder else None for encoder in self._encoders]
        reader = RowReader(
            self.names,
            kinds,
            indexes,
            self._encode_unknown,
            missing,
            parse_timestamp,
            MIN_UNSEEN_ROWS,
        )
        return SmallBatchEncoder(reader, self._unnamed_warning)

    def _encode_unknown(self, feature: int, value: str | float) -> float | None:
        """Encode a value that is not in the category index; None defers to the general path."""
        encoder = self._encoders[feature]
        assert encoder
        if isinstance(value, str):
            text = value if feature in self.padded_columns else value.strip()
            if self.normalizes_unicode:
                text = unicodedata.normalize("NFC", text)
            if text in encoder.index:
                return encoder.index[text]
            if is_missing_marker(text):
                return np.nan
            if encoder.find_case_variant(text):
                return None
        return np.nan if feature in self.ordinal_columns else len(encoder.index)

    def _encode_column(self, feature: int, table: InputTable, position: int) -> Array:
        kind, encoder = self.kinds[feature], self._encoders[feature]
        if kind in ("missing", "ignored"):
            return _create_missing_column(table.shape[0])
        is_numerical = kind == "number" and encoder is None
        if is_numerical and (entries := table.entries(position)) is not None:
            return entries
        column = self.read_column(feature, table, position)
        if column.kind == kind and encoder is not None:
            codes = encoder.encode(*column.factorize(), table.label(position))
            if feature in self.ordinal_columns:
                codes[codes == len(encoder.index)] = np.nan
            return codes
        if column.kind == kind:
            return column.to_floats()
        if column.is_all_missing():
            return _create_missing_column(table.shape[0])
        raise TypeError(
            f"{table.label(position)} holds {column.kind} values"
            f"{describe_invalid_value(column, kind)}, but held {kind} values at fit. Pass it as it "
            "was at fit."
        )

    def read_column(self, feature: int, table: InputTable, position: int) -> Column:
        """Read the column at `position`, converted to the kind of `feature` where that is safe."""
        column, kind = table.column(position, allows_mixed=True), self.kinds[feature]
        if kind == "text" and (column.kind == "mixed" or self._has_only_fills(feature, column)):
            column = column.format_numbers()
        if column.kind != "text" or feature in self.padded_columns:
            return column
        column = column.normalize_text() if self.normalizes_unicode else column.strip_text()
        if kind not in ("datetime", "zoned datetime"):
            return column
        if not column.find_first_row(lambda text: not is_missing_marker(text)):
            return Column("missing", _create_missing_column(table.shape[0]))
        return parse_timestamps(column) or column

    def _has_only_fills(self, feature: int, column: Column) -> bool:
        """Return whether a numeric `column` is a batch of a string feature with only fill values.

        Each number must be a category or a negative fill value. Others are more likely to be codes.
        """
        encoder = self._encoders[feature]
        if column.kind != "number" or encoder is None:
            return False
        return not column.find_first_row(
            lambda number: (
                (text := format_category(number)) not in encoder.index
                and not NEGATIVE_INTEGER.fullmatch(text)
            )
        )

    def locate(self, table: InputTable) -> Sequence[int]:
        """Return each feature's position in `table`, or -1 for an absent ignored column."""
        if self.names is None or table.names is None or self.names == table.names:
            if table.shape[1] != self.n_features:
                raise ValueError(
                    f"X has {table.shape[1]} features, but boostcore is expecting "
                    f"{self.n_features} features as input, as at fit."
                )
            return range(self.n_features)
        names, input_names = _canonicalize_names(self.names), _canonicalize_names(table.names)
        position_by_name = {name: position for position, name in enumerate(input_names)}
        required = (name for name, kind in zip(names, self.kinds, strict=True) if kind != "ignored")
        if missing_names := [name for name in required if name not in position_by_name]:
            known = set(names)
            unknown = [name for name in input_names if name not in known]
            hint = f" It has these instead: {unknown}. Were they renamed?" if unknown else ""
            raise ValueError(f"X lacks columns that it had at fit: {missing_names}.{hint}")
        return [position_by_name.get(name, -1) for name in names]

    @cached_property
    def _features_to_encode(self) -> list[int]:
        """The features that a numeric matrix does not already hold in encoded form."""
        return [
            feature
            for feature, (kind, categories) in enumerate(
                zip(self.kinds, self.categories, strict=True)
            )
            if categories is not None or kind != "number"
        ]

    @cached_property
    def padded_columns(self) -> set[int]:
        """The features with padded or empty categories, which only occur in loaded models."""
        return {
            feature
            for feature, (kind, categories) in enumerate(
                zip(self.kinds, self.categories, strict=True)
            )
            if kind == "text" and any(not text or text != text.strip() for text in categories or ())
        }

    @cached_property
    def _encoders(self) -> list[CategoryEncoder | None]:
        return [
            None if categories is None else CategoryEncoder(categories)
            for categories in self.categories
        ]

    @cached_property
    def _unnamed_warning(self) -> str | None:
        """The warning for unnamed input; None for a single column or pandas' default names."""
        if self.names is None or self.n_features == 1 or _are_positions(self.names):
            return None
        return (
            "X has no column names, but the model was fitted with names, so its columns are "
            f"matched by position to {reprlib.repr(list(self.names))}. Pass a data frame or dicts "
            "to match them by name."
        )

    def __getstate__(self) -> dict[str, Any]:
        """Leave the caches out of pickles."""
        return {field.name: getattr(self, field.name) for field in fields(self)}


def _canonicalize_names(names: Iterable[Hashable]) -> list[Hashable]:
    """Replace NaN names, as from `get_dummies`, by `np.nan`, since NaN matches by identity only."""
    return [np.nan if isinstance(name, float) and np.isnan(name) else name for name in names]


def _are_positions(names: Sequence[Hashable]) -> bool:
    return all(type(name) is int and name == index for index, name in enumerate(names))


def _create_missing_column(n_rows: int) -> Array:
    return np.full(n_rows, np.nan, np.float32)


def find_positions_to_inspect(table: InputTable) -> set[int]:
    """Return the columns of `table.matrix` that may be all missing or lose integer precision."""
    matrix = table.matrix
    if matrix.dtype.kind == "f" and issparse(matrix):
        full = np.flatnonzero(np.diff(matrix.indptr) == matrix.shape[0])
        return set(full[np.isnan(matrix.data[matrix.indptr[full]])].tolist())
    if matrix.dtype.kind == "f":
        return set(np.flatnonzero(np.isnan(matrix[:N_PROBE_ROWS]).all(axis=0)).tolist())
    if may_lose_precision(matrix):
        return set(
            ((matrix > MAX_EXACT_INTEGER) + (matrix < -MAX_EXACT_INTEGER)).nonzero()[1].tolist()
        )
    return set()
