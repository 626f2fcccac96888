"""View any X as a table with a shape, optional names, and lazily read columns."""

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from narwhals import dependencies as libraries
from scipy.sparse import issparse

from boostcore._inputs.arrays import as_array, read_array, read_objects
from boostcore._inputs.columns import Column, as_floats
from boostcore._inputs.parse_checks import create_mixed_error
from boostcore._inputs.series import read_arrow, read_pandas, read_polars
from boostcore._inputs.sparse import as_float_columns, as_sorted_columns, read_pandas_sparse
from boostcore._runtime.typing import Array

# Below this many rows, copying a pandas column costs less than making a view of it.
MAX_ROWS_TO_COPY = 4096
INDEX_PREFIX = "__index_level_"


@dataclass(slots=True)
class InputTable:
    shape: tuple[int, ...]
    names: tuple[Hashable, ...] | None
    source: Callable[[int], Any]  # returns a column in its native type
    read: Callable[[Any, str], Column]
    matrix: Any = None  # dense or CSC; set if the table is numeric and cheap to convert
    entries: Callable[[int], Any] = lambda _: None  # a frame's sparse column as CSC; else None

    def __post_init__(self) -> None:
        if self.names and len(set(self.names)) < len(self.names):
            repeated = [name for name, count in Counter(self.names).items() if count > 1]
            raise ValueError(f"X has duplicate column names: {repeated}. Rename or drop them.")

    def label(self, position: int) -> str:
        return f"Column {position if self.names is None else self.names[position]!r} of X"

    def column(self, position: int, *, allows_mixed: bool = False) -> Column:
        column = self.read(self.source(position), self.label(position))
        if column.kind == "mixed" and not allows_mixed:
            raise create_mixed_error(column, self.label(position))
        return column

    def create_blocks(self, encoded: Mapping[int, Array], n_columns: int) -> list[Array]:
        """Return the `encoded` columns, by ascending position, between slices of `matrix`."""
        blocks, first = [], 0
        for position in [*encoded, n_columns]:
            if first < position:
                block = self.matrix[:, first:position] if encoded else self.matrix
                blocks.append(block)
            if position < n_columns:
                column = encoded[position]
                blocks.append(column if column.ndim == 2 else column[:, None])
            first = position + 1
        return [
            as_float_columns(block) if issparse(block) else as_floats(block) for block in blocks
        ]


def as_table(X: Any) -> InputTable:
    if isinstance(X, np.ndarray):
        return _create_record_table(X) if X.dtype.names and X.ndim == 1 else _create_array_table(X)
    if isinstance(X, InputTable):
        return X
    if libraries.is_narwhals_dataframe(X):
        return as_table(X.to_native())
    if libraries.is_pandas_dataframe(X):
        return _create_pandas_table(X)
    if libraries.is_polars_dataframe(X):
        return _create_columnar_table(len(X), X.columns, X.to_series, read_polars)
    if (pa := libraries.get_pyarrow()) and isinstance(X, pa.Table | pa.RecordBatch):
        return _create_columnar_table(len(X), X.schema.names, X.column, read_arrow)
    if libraries.is_polars_lazyframe(X):
        raise TypeError("X is a LazyFrame. Pass X.collect().")
    if is_dict_list(X):
        return _create_dict_table(X)
    return _create_sparse_table(X) if issparse(X) else _create_array_table(X)


def is_dict_list(X: Any) -> bool:
    return isinstance(X, list | tuple) and len(X) > 0 and isinstance(X[0], Mapping)


def _create_dict_table(rows: Sequence[Any]) -> InputTable:
    """The columns are the keys of all `rows`. Only a column that is read must be in every row."""
    for row_index, row in enumerate(rows):
        if not isinstance(row, Mapping):
            raise TypeError(
                f"Row 0 of X is a dict, but row {row_index} is a {type(row).__name__}. Pass all "
                "rows in one form."
            )
    names = tuple(dict.fromkeys(itertools.chain.from_iterable(rows)))

    def get_column(position: int) -> list[Any]:
        name = names[position]
        values = [row[name] for row in rows if name in row]
        if len(values) < len(rows):
            row_index = next(index for index, row in enumerate(rows) if name not in row)
            raise ValueError(
                f"Row {row_index} of X has no key {name!r}. Use None for a missing value."
            )
        return values

    return InputTable((len(rows), len(names)), names, get_column, read_objects)


def _create_array_table(X: Any) -> InputTable:
    array = as_array(X)
    _check_two_dimensions(X, array.shape)
    matrix = array if array.dtype.kind in "biuf" else None
    return InputTable(array.shape, None, array.T.__getitem__, read_array, matrix)


def _create_columnar_table(
    n_rows: int, names: list[str], source: Callable[[int], Any], read: Callable[[Any, str], Column]
) -> InputTable:
    """Return a table without the trailing columns in which Arrow stores a pandas index."""
    n_columns = len(names)
    while n_columns and names[n_columns - 1].startswith(INDEX_PREFIX):
        n_columns -= 1
    return InputTable((n_rows, n_columns), tuple(names[:n_columns]), source, read)


def _create_record_table(records: Any) -> InputTable:
    names = records.dtype.names
    return InputTable(
        (len(records), len(names)), names, lambda i: as_array(records[names[i]]), read_array
    )


def _create_sparse_table(X: Any) -> InputTable:
    _check_two_dimensions(X, X.shape)
    matrix = as_sorted_columns(X)
    return InputTable(X.shape, None, lambda i: matrix[:, [i]].toarray()[:, 0], read_array, matrix)


def _check_two_dimensions(X: Any, shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"X must be a 2-D array or a data frame, got {type(X).__name__} of shape "
            f"{shape}. Reshape your data: reshape(-1, 1) makes one feature, and "
            "reshape(1, -1) one row."
        )


def _create_pandas_table(frame: Any) -> InputTable:
    all_series = functools.cache(lambda: [series for _, series in frame.items()])
    null = libraries.get_pandas().NA  # which cannot be compared
    names = tuple(np.nan if name is null else name for name in frame.columns.tolist())
    return InputTable(
        frame.shape,
        names,
        lambda i: all_series()[i],
        read_pandas,
        _get_pandas_matrix(frame),
        lambda i: read_pandas_sparse(all_series()[i]),
    )


def _get_pandas_matrix(frame: Any) -> Array | None:
    if set(frame.dtypes.tolist()) not in ({np.dtype(np.float32)}, {np.dtype(np.float64)}):
        return None
    # Only a single-block frame gives a view; test this on one row.
    is_cheap = len(frame) <= MAX_ROWS_TO_COPY or np.may_share_memory(
        frame.iloc[:1].to_numpy(), frame.iloc[:, 0].to_numpy()
    )
    return frame.to_numpy() if is_cheap else None
