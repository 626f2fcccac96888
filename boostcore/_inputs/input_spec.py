"""The input specification of a model: its schema, metadata columns, missing marker and offset."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse

from boostcore._inputs import (
    MAX_CATEGORIES,
    MAX_ENCODED_CATEGORIES,
    EncodedColumns,
    MetadataColumn,
    Schema,
    SmallBatchEncoder,
    check_exposure,
    check_offsets,
    resolve_categorical_positions,
)
from boostcore._inputs.display import get_display_values
from boostcore._inputs.float32 import to_float32
from boostcore._inputs.imported import ImportedInputSpec
from boostcore._inputs.imported_rows import ImportedSmallBatchEncoder
from boostcore._inputs.missing_values import MissingValueRule
from boostcore._inputs.tables import as_table
from boostcore._kernels.data.bin_mapper import ColumnView
from boostcore._kernels.objective.gradients import log
from boostcore._runtime.threads import SERIAL_POOL
from boostcore._runtime.typing import Array, Floats

MIN_CATEGORY_ROWS = 3  # a category with fewer rows is merged into the rare category


@dataclass(frozen=True, kw_only=True)
class ColumnOptions:
    """The parameters that control how the columns of X are read."""

    categorical_features: Any = None
    categorical_parameter_name: str = "categorical_features"  # its name in the calling API
    min_category_rows: int = MIN_CATEGORY_ROWS
    max_categories: int = MAX_CATEGORIES
    exposure: Any = None
    qid: Any = None
    groups: Any = None
    missing: float | None = None  # a number that is read as NaN

    def for_target_encoding(self) -> Self:
        """Return options that merge no rare categories.

        Whether a category was merged would reveal a row's weight, and so could leak its target.
        """
        return replace(self, min_category_rows=1, max_categories=MAX_ENCODED_CATEGORIES)


@dataclass(frozen=True)
class InputSpec:
    """Everything that is needed to encode new data as the training data was encoded."""

    schema: Schema
    exposure: MetadataColumn | None
    qid: MetadataColumn | None
    missing: float | None
    offset_name: str = "offset"
    offset_width: int = 0  # columns in the offset; 0 without one
    imported_spec: ImportedInputSpec | None = None  # set for an imported model

    @classmethod
    def fit_encode(
        cls, X: Any, options: ColumnOptions, weights: Floats | None
    ) -> tuple[Self, EncodedColumns]:
        """Infer the specification from the training data `X`; return it and the encoded `X`."""
        exposure = MetadataColumn.find("exposure", options.exposure, X)
        qid = MetadataColumn.find("qid", options.qid, X)
        groups = MetadataColumn.find("groups", options.groups, X)
        schema, features = Schema.fit_encode(
            X,
            categorical_features=options.categorical_features,
            categorical_parameter_name=options.categorical_parameter_name,
            weights=weights,
            min_category_rows=options.min_category_rows,
            max_categories=options.max_categories,
            ignored=[column.position for column in (exposure, qid, groups) if column],
        )
        input_spec = cls(schema, exposure, qid, options.missing)
        return input_spec, input_spec._mask_missing(features, X)

    def check_compatible(self, X: Any, options: ColumnOptions, model_name: str) -> None:
        """Raise unless `options` agree with this specification, for continued training."""
        for name in "exposure", "qid":
            stored = getattr(self, name)
            requested = MetadataColumn.find(name, getattr(options, name), X)
            if (stored and stored.label) != (requested and requested.label):
                raise ValueError(f"{name} must be the same column as for {model_name}.")
        schema = self.schema
        for column in sorted(
            resolve_categorical_positions(
                options.categorical_features,
                schema.names,
                schema.n_features,
                options.categorical_parameter_name,
            )
        ):
            if schema.categories[column] is None and schema.kinds[column] != "missing":
                entry = column if schema.names is None else schema.names[column]
                raise ValueError(
                    f"{options.categorical_parameter_name} has {entry!r}, which {model_name} "
                    "took as ordered."
                )
        is_implied = self.imported_spec is not None and options.missing is None
        if options.missing != self.missing and not is_implied:
            raise ValueError(f"missing must be the same as for {model_name}.")

    def encode(self, X: Any) -> EncodedColumns:
        """Encode `X`, with every missing value as NaN."""
        return self._mask_missing(self._encode_unmasked(X), X)

    def create_column_view(self, X: Any) -> ColumnView:
        """Return the values of `encode` for prediction, masking missing values without a copy."""
        features = self._encode_unmasked(X)
        table = ColumnView(features.blocks)
        if self.missing is None and not (self.imported_spec and issparse(X)):
            return table
        widths = [block.shape[1] for block in features.blocks]
        return table.with_missing_values(list(self._iterate_missing_rules(features, X)), widths)

    def get_display_values(self, X: Any) -> Array:
        """Return the unencoded values of `X`, with the columns in training order."""
        return get_display_values(
            self.schema, self.imported_spec.read_table(X) if self.imported_spec else as_table(X)
        )

    def accepts_offset(self, offset: Any) -> bool:
        """Return whether the model uses an offset. Imported files do not record this."""
        return self.offset_width > 0 or (self.imported_spec is not None and offset is not None)

    def create_small_batch_encoder(self) -> SmallBatchEncoder:
        if self.imported_spec is not None:
            return ImportedSmallBatchEncoder(self.imported_spec, self.schema, self.missing)
        exposure = None if self.exposure is None else self.exposure.position
        return self.schema.create_small_batch_encoder(exposure, self.missing)

    def compute_score_offsets(
        self, X: Any, n_rows: int, offset: Any, name: str | None = None
    ) -> Floats | None:
        """Return the offset plus log exposure, of shape (1 or n_outputs, n_rows), or None."""
        offsets = self._check_offset(offset, n_rows, name or self.offset_name)
        if self.exposure is None:
            return offsets
        return _add_log_exposure(
            offsets, check_exposure(self.exposure.read(X), self.exposure.label)
        )

    def compute_small_batch_offsets(self, codes: Floats, offset: Any) -> Floats | None:
        """Return the same as `compute_score_offsets`, for the `codes` of a small batch."""
        offsets = self._check_offset(offset, len(codes), self.offset_name)
        if self.exposure is None:
            return offsets
        return _add_log_exposure(offsets, codes[:, self.exposure.position])

    def _check_offset(self, offset: Any, n_rows: int, name: str) -> Floats | None:
        if offset is None:
            return None
        offsets = check_offsets(offset, n_rows, name)
        width = (
            self.offset_width if self.imported_spec is None else len(self.imported_spec.init_score)
        )
        if len(offsets) != width:
            raise ValueError(f"{name} has {len(offsets)} column(s), but training had {width}.")
        return (
            offsets
            if self.imported_spec is None
            else offsets - self.imported_spec.init_score[:, np.newaxis]
        )

    def _encode_unmasked(self, X: Any) -> EncodedColumns:
        if self.imported_spec is None:
            return self.schema.encode(X)
        return self.imported_spec.encode(self.schema, X, self.missing)

    def _mask_missing(self, features: EncodedColumns, X: Any) -> EncodedColumns:
        if self.missing == 0 and self.imported_spec is None and any(map(issparse, features.blocks)):
            raise ValueError(
                "missing=0 would make a sparse X dense. Pass X.toarray(), or leave it out."
            )
        rules = self._iterate_missing_rules(features, X)
        return EncodedColumns(
            features.n_rows, list(map(MissingValueRule.mask_as_nan, rules, features.blocks))
        )

    def _iterate_missing_rules(
        self, features: EncodedColumns, X: Any
    ) -> Iterator[MissingValueRule]:
        """Yield each block's rule. In a categorical column, `missing` is an ordinary category."""
        first_column = 0
        for block in features.blocks:
            if self.schema.categories[first_column] is not None:
                yield MissingValueRule()
            elif self.imported_spec is not None:
                yield self.imported_spec.get_missing_rule(self.missing, is_sparse=issparse(X))
            elif self.missing is None:
                yield MissingValueRule()
            else:
                value = float(
                    to_float32(self.missing) if block.dtype == np.float32 else self.missing
                )
                yield MissingValueRule(value, value, includes_implicit_zeros=self.missing == 0)
            first_column += block.shape[1]


def _add_log_exposure(offsets: Floats | None, exposure: Floats) -> Floats:
    logs = log(exposure, SERIAL_POOL)
    return logs[np.newaxis] if offsets is None else offsets + logs


def check_offset_use(
    offset: Any, is_needed: bool, name: str, model_name: str = "The model"
) -> None:
    """Raise unless `offset` is passed exactly when it `is_needed`."""
    if is_needed and offset is None:
        raise ValueError(f"{model_name} has an offset, so these rows need one too. Pass {name}.")
    if offset is not None and not is_needed:
        raise ValueError(f"{model_name} has no offset, so {name} cannot be given.")
