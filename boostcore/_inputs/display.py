"""The unencoded values of X in a model's column order, for explanations and plots."""

import numpy as np
from scipy.sparse import issparse

from boostcore._inputs.columns import Column, ColumnKind, look_up
from boostcore._inputs.schema import Schema
from boostcore._inputs.tables import InputTable
from boostcore._runtime.typing import Array, Floats


def get_display_values(schema: Schema, table: InputTable) -> Array:
    """Return a float array if all columns are numeric, else an object array. NaN is missing."""
    positions = schema.locate(table)
    if table.matrix is not None and positions == range(table.shape[1]):
        values = table.matrix.astype(float)
        return values.toarray() if issparse(values) else values
    missing_column = np.full(table.shape[0], np.nan)
    columns = [
        missing_column
        if position < 0
        else _to_display_array(schema.read_column(feature, table, position))
        for feature, position in enumerate(positions)
    ]
    has_objects = any(column.dtype == object for column in columns)
    return np.array(columns, object if has_objects else float).T


def convert_seconds_to_times(seconds: Floats, kind: ColumnKind) -> Array:
    """Return NumPy times, which have no year limit. Zoned datetimes are in UTC."""
    return np.rint(1e6 * seconds).astype("m8[us]" if kind == "timedelta" else "M8[us]")


def _to_display_array(column: Column) -> Array:
    if column.kind in ("number", "missing"):
        return column.to_floats()
    values, codes = column.strip_text().factorize()
    if column.kind not in ("text", "mixed"):
        values = np.fromiter(convert_seconds_to_times(values, column.kind), object, len(values))
    return look_up(values, codes, np.nan)
