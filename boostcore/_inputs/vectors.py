"""Read the arguments with one or more values per row: targets, weights and offsets."""

from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.exceptions import DataConversionWarning

from boostcore._inputs.arrays import as_array, read_array
from boostcore._inputs.columns import Column
from boostcore._inputs.parse_checks import create_mixed_error, describe_invalid_value
from boostcore._inputs.series import read_series
from boostcore._inputs.tables import as_table
from boostcore._runtime.typing import Array
from boostcore._runtime.warnings import warn

MAX_MAGNITUDE = 1e150  # of a target or an offset; its square is still far from overflowing float64


def read_vector(data: Any, name: str) -> Column:
    column = _read_one_column(data, name)
    if column.kind == "mixed":
        raise create_mixed_error(column, name)
    return column


def _read_one_column(data: Any, name: str) -> Column:
    if (column := read_series(data, name)) is not None:
        return column
    array = as_array(data)
    if array.shape[1:] == (1,):
        warn(
            f"A column-vector {name} was passed when a 1d array was expected. Pass one of shape "
            "(n_samples,), for example with ravel().",
            DataConversionWarning,
        )
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(
            f"{name} should be a 1d array with one value per row, got {type(data).__name__} of "
            f"shape {array.shape}."
        )
    return read_array(array, name)


def to_finite_floats(column: Column, name: str) -> Array:
    """Return contiguous float64 values, which may be the caller's own array."""
    if column.kind not in ("number", "missing"):
        example = describe_invalid_value(column, "number")
        raise ValueError(f"{name} holds {column.kind} values{example}. Convert them to numbers.")
    numbers = np.ascontiguousarray(column.to_floats(), dtype=np.float64)
    reject_invalid_rows(~np.isfinite(numbers), f"{name} is missing (NaN) or infinite")
    return numbers


def count_columns(data: Any) -> int | None:
    """Return the column count of `data`, or None if it is not two-dimensional."""
    shape = data.shape if hasattr(data, "shape") else as_array(data).shape
    return shape[1] if len(shape) == 2 else None


def read_numeric_table(data: Any, name: str) -> Array:
    """Return finite float64 of shape (n_rows, n_columns), in Fortran order. 1-D is one column."""
    if not count_columns(data):
        return to_finite_floats(read_vector(data, name), name)[:, np.newaxis]
    table = as_table(data.toarray() if issparse(data) else data)
    columns = (table.read(table.source(i), name) for i in range(table.shape[1]))
    return np.array([to_finite_floats(column, name) for column in columns]).T


def check_magnitude(numbers: Array, name: str) -> None:
    is_huge = (numbers > MAX_MAGNITUDE) | (numbers < -MAX_MAGNITUDE)
    reject_invalid_rows(is_huge, f"{name} exceeds {MAX_MAGNITUDE:g} in magnitude", "Rescale it.")


def reject_invalid_rows(
    is_invalid: Array, problem: str, fix: str = "Drop or correct those rows."
) -> None:
    """Raise a ValueError with `problem`, the count and first index of invalid rows, and `fix`."""
    if is_invalid.any():
        rows = np.flatnonzero(is_invalid.reshape(len(is_invalid), -1).any(axis=1))
        raise ValueError(f"{problem} in {len(rows)} row(s), first in row {rows[0]}. {fix}")
