"""Validate user input and convert it to the arrays that the kernels expect."""

from boostcore._inputs.category_codes import MAX_CATEGORIES, MAX_ENCODED_CATEGORIES
from boostcore._inputs.offsets import check_exposure, check_offsets
from boostcore._inputs.queries import encode_query_ids, expand_group_sizes
from boostcore._inputs.references import (
    MetadataColumn,
    resolve_categorical_positions,
    resolve_column_position,
)
from boostcore._inputs.schema import EncodedColumns, Schema
from boostcore._inputs.small_batches import SmallBatchEncoder, normalize_row
from boostcore._inputs.targets import (
    MAX_CLASSES,
    encode_classes,
    infer_classes,
    normalize_labels,
    read_regression_target,
    read_target_columns,
)
from boostcore._inputs.vectors import count_columns, read_vector
from boostcore._inputs.weights import check_weights

__all__ = [
    "MAX_CATEGORIES",
    "MAX_CLASSES",
    "MAX_ENCODED_CATEGORIES",
    "EncodedColumns",
    "MetadataColumn",
    "Schema",
    "SmallBatchEncoder",
    "check_exposure",
    "check_offsets",
    "check_weights",
    "count_columns",
    "encode_classes",
    "encode_query_ids",
    "expand_group_sizes",
    "infer_classes",
    "normalize_labels",
    "normalize_row",
    "read_regression_target",
    "read_target_columns",
    "read_vector",
    "resolve_categorical_positions",
    "resolve_column_position",
]
