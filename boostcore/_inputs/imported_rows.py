"""The fast path for small batches of an imported model, using precomputed lookup tables."""

from typing import Any

import numpy as np
from narwhals.dependencies import get_pandas, is_pandas_dataframe

from boostcore._inputs.arrays import as_array, read_objects
from boostcore._inputs.categories import MIN_UNSEEN_ROWS
from boostcore._inputs.imported import ImportedInputSpec
from boostcore._inputs.schema import Schema
from boostcore._inputs.small_batches import (
    Row,
    SmallBatchEncoder,
    create_row_table,
    extract_frame_rows,
    is_small,
)
from boostcore._kernels.data.row_encoder import RowReader
from boostcore._runtime.typing import Array, Floats

MAX_EXACT_FLOAT32 = 2**24  # float32 holds every integer up to this


class ImportedSmallBatchEncoder(SmallBatchEncoder):
    """Read a numeric array as the library's codes, and any other table as category values."""

    def __init__(
        self, imported_spec: ImportedInputSpec, schema: Schema, missing: float | None
    ) -> None:
        self._spec, self._missing = imported_spec, missing
        self._missing_rule = imported_spec.get_missing_rule(missing, is_sparse=False)
        self._encoder_by_feature = dict(
            zip(imported_spec.category_columns, imported_spec.encoders, strict=False)
        )
        self._needs_types = bool(imported_spec.categories) and not imported_spec.category_columns
        names, kinds = schema.names, ["number"] * schema.n_features
        self._category_column_names = (
            {names[feature] for feature in self._encoder_by_feature} if names else set()
        )
        indexes: list[dict[Any, Any] | None] = [None] * schema.n_features
        for feature, codes in imported_spec.codes.items():
            indexes[feature] = dict(
                zip(codes.tolist(), self._remap_codes(feature, codes), strict=True)
            )
        self._code_encoder = SmallBatchEncoder(
            RowReader(None, kinds, [*indexes], self._encode_unknown_code, missing)
        )
        for feature, encoder in self._encoder_by_feature.items():
            index = encoder.index
            remapped = self._remap_codes(feature, np.array([*index.values()]))
            indexes[feature] = dict(zip(index, remapped, strict=True))
            kinds[feature] = "text" if isinstance(next(iter(index), ""), str) else "number"
        super().__init__(
            RowReader(
                names, kinds, indexes, self._encode_unknown_category, missing, None, MIN_UNSEEN_ROWS
            )
        )

    def read(self, X: Any) -> Floats | None:
        if type(X) is list and is_small(len(X), 1):
            X = as_array(X)
        if type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "biuf":
            if X.dtype.kind != "f" and is_small(*X.shape):
                X = X.astype(np.float32)
            return self._code_encoder.read(X) if X.dtype.kind == "f" else None
        if self._needs_types:
            return None
        if (rows := extract_frame_rows(X)) is None:
            return super().read(X) if type(X) is np.ndarray else None
        names = list(map(self._spec.format_column_name, rows[1]))
        if is_pandas_dataframe(X):
            category = get_pandas().CategoricalDtype
            typed = (n for n, dtype in zip(names, X.dtypes, strict=True) if type(dtype) is category)
            if not self._category_column_names.issuperset(
                typed
            ):  # the general path reads them as codes
                return None
        return self._read_rows(rows[0], names)

    def read_row(self, row: Row) -> Floats | None:
        if not isinstance(row, dict):
            return self.read([row])
        if self._needs_types:
            return None
        if (codes := self._reader.read_dicts([row])) is not None:
            return codes
        return self._reader.read_lists(
            [[*row.values()]], [*map(self._spec.format_column_name, row)]
        )

    def create_table(self, row: Row) -> Any:
        return create_row_table(row) if isinstance(row, dict) else [row]

    def _remap_codes(self, feature: int, codes: Array) -> list[float]:
        if feature not in self._spec.codes:
            return list(self._missing_rule.mask_as_nan(codes.astype(float)).tolist())
        return list(self._spec.remap_codes(codes.astype(float), feature, self._missing).tolist())

    def _encode_unknown_code(self, feature: int, code: float) -> float | None:
        is_exact = code.is_integer() and abs(code) < MAX_EXACT_FLOAT32 and self._missing is None
        return len(self._spec.codes[feature]) if is_exact else None

    def _encode_unknown_category(self, feature: int, value: Any) -> float | None:
        if feature not in self._encoder_by_feature:
            return self._encode_unknown_code(feature, value)
        encoder = self._encoder_by_feature[feature]
        if encoder.find_case_variant(value):
            return None
        codes = self._spec.encode_column(read_objects([value], "X"), encoder, "X")
        return self._remap_codes(feature, codes)[0]
