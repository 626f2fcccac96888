"""The fast path for encoding small batches, and conversion of a single row to a table."""

import reprlib
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from narwhals.dependencies import get_pandas, get_polars

from boostcore._inputs.arrays import as_array, read_objects
from boostcore._inputs.tables import INDEX_PREFIX, InputTable
from boostcore._kernels.data.row_encoder import RowReader
from boostcore._runtime.typing import Array, Floats
from boostcore._runtime.warnings import warn

# Above these sizes, column-wise encoding amortizes its fixed costs.
MAX_ROWS = 200
MAX_VALUES = 2**13

type Row = dict[Hashable, Any] | list[Any]

FLOAT_TYPES = np.dtype(np.float64), np.dtype(np.float32)


class SmallBatchEncoder:
    """Encode small tables of common value types. Return None if the general path is needed."""

    def __init__(self, reader: RowReader, unnamed_warning: str | None = None) -> None:
        """`unnamed_warning` is issued for rows whose columns have no names."""
        self._reader, self._unnamed_warning = reader, unnamed_warning

    def read(self, X: Any) -> Floats | None:
        if type(X) is np.ndarray and X.ndim == 2:
            codes = self._read_rows(X, None) if is_small(*X.shape) else None
        elif type(X) is not list:
            rows = extract_frame_rows(X)
            return None if rows is None else self._read_rows(*rows)
        elif not is_small(len(X), 1):
            return None
        elif type(X[0]) is dict:
            return self._reader.read_dicts(X)
        else:
            codes = self._reader.read_lists(X)
        if self._unnamed_warning and codes is not None:  # otherwise the general path warns
            warn(self._unnamed_warning)
        return codes

    def _read_rows(
        self, rows: Array | list[Any], names: Sequence[Hashable] | None
    ) -> Floats | None:
        if isinstance(rows, list):
            return self._reader.read_lists(rows, names)
        if rows.dtype in FLOAT_TYPES:
            return self._reader.read_floats(rows, names)
        is_supported = rows.dtype.kind in "biuOU"
        return self._reader.read_lists(rows.tolist(), names) if is_supported else None

    def read_row(self, row: Row) -> Floats | None:
        if isinstance(row, dict):
            return self._reader.read_dicts([row])
        return self.read([row])

    def create_table(self, row: Row) -> Any:
        """Return `row` as a table for the general path."""
        return create_row_table(row)


def extract_frame_rows(X: Any) -> tuple[Array | list[Any], list[Hashable]] | None:
    """Return the rows and column names of a small pandas or polars frame, else None."""
    if (pd := get_pandas()) and type(X) is pd.DataFrame and is_small(*X.shape):
        try:
            return X.to_numpy(), X.columns.tolist()
        # A time that Python's types cannot hold, or an Arrow type that pandas cannot convert.
        except (ValueError, OverflowError, NotImplementedError):
            return None
    if (pl := get_polars()) and type(X) is pl.DataFrame and is_small(*X.shape):
        names = X.columns
        return None if names[-1].startswith(INDEX_PREFIX) else (_extract_polars_rows(X), names)
    return None


def is_small(n_rows: int, n_columns: int) -> bool:
    return n_rows <= MAX_ROWS and 0 < n_rows * n_columns <= MAX_VALUES


def _extract_polars_rows(frame: Any) -> list[Any]:
    pl = get_polars()
    if {pl.Date, pl.Datetime, pl.Duration, pl.Time, pl.List, pl.Array, pl.Struct}.isdisjoint(
        map(type, frame.dtypes)
    ):
        return list(frame.rows())
    return list(zip(*map(_extract_polars_values, frame.get_columns()), strict=True))


def _extract_polars_values(series: Any) -> Any:
    """Return the values of `series`, or Ellipsis for each to force the general path.

    Python's time types would lose nanoseconds and distant years.
    """
    pl, dtype = get_polars(), series.dtype
    if not (dtype.is_temporal() or dtype.is_nested()):
        return series.to_list()
    if isinstance(dtype, pl.Date | pl.Datetime | pl.Duration) and not getattr(
        dtype, "time_zone", 0
    ):
        return series.to_numpy()
    return [...] * len(series)


def normalize_row(row: Any, has_names: bool) -> Row:
    """Return `row` as a dict of values by column name, or as a list of values."""
    if type(row) is list or (type(row) is dict and has_names):
        return row
    if type(row) is tuple:
        return list(row)
    if isinstance(row, Mapping):
        if not has_names:
            raise TypeError(
                "The model was fitted without column names, so the row must be a sequence of "
                f"values in the order of the columns; got {type(row).__name__}."
            )
        return dict(row)
    if (pd := get_pandas()) and isinstance(row, pd.Series):
        if not has_names:
            return list(row)
        if not row.index.is_unique:
            raise ValueError("The row has duplicate names. Rename or drop them.")
        return dict(row.items())
    if isinstance(row, np.ndarray) and row.ndim == 1 and not row.dtype.names:
        return list(as_array(row))
    if isinstance(row, tuple) and hasattr(row, "_asdict") and has_names:
        return dict(row._asdict())
    if isinstance(row, Sequence) and not isinstance(row, str | bytes):
        return list(row)
    formatted = f"of shape {row.shape}" if hasattr(row, "shape") else reprlib.repr(row)
    raise TypeError(
        f"The row must be a dict or a sequence of values; got {type(row).__name__} {formatted}. "
        "Pass a table to predict."
    )


def create_row_table(row: Row) -> InputTable:
    names, values = (tuple(row), list(row.values())) if isinstance(row, dict) else (None, row)
    return InputTable((1, len(values)), names, lambda i: [values[i]], read_objects)
