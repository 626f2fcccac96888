"""Read pandas, polars and Arrow series as columns, using each library's native routines."""

from dataclasses import replace
from typing import Any

import numpy as np
from narwhals.dependencies import get_pandas, get_polars, get_pyarrow

from boostcore._inputs.arrays import read_array, read_objects
from boostcore._inputs.columns import Column, look_up
from boostcore._runtime.typing import Array

# Up to this many rows, hashing text in Python costs less than setting up a library call.
MAX_PYTHON_ROWS = 256
MAX_PYTHON_POLARS_ROWS = 2048


def read_series(data: Any, label: str) -> Column | None:
    """Read a series of any supported library; None if `data` is something else."""
    if (pd := get_pandas()) and isinstance(
        data, pd.Series | pd.Index | pd.api.extensions.ExtensionArray
    ):
        return read_pandas(pd.Series(data), label)
    if (pl := get_polars()) and isinstance(data, pl.Series):
        return read_polars(data, label)
    if (pa := get_pyarrow()) and isinstance(data, pa.Array | pa.ChunkedArray):
        return read_arrow(data, label)
    return None


def read_pandas(series: Any, label: str) -> Column:
    pd, dtype = get_pandas(), series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return read_array(series.to_numpy(), label)
    array = series.array
    if isinstance(dtype, pd.CategoricalDtype):
        categories, codes = _trim_dictionary(dtype.categories, array.codes)
        return replace(read_pandas(categories, label).take(codes), is_category_typed=True)
    if isinstance(dtype, pd.ArrowDtype):
        return read_arrow(get_pyarrow().array(array), label)
    if isinstance(dtype, pd.DatetimeTZDtype):
        naive = read_array(array.tz_convert(None).to_numpy(), label)
        return replace(naive, kind="zoned datetime")
    if isinstance(dtype, pd.PeriodDtype):
        return read_array(array.to_timestamp().to_numpy(), label)
    if dtype.kind in "biuf":
        missing = np.asarray(array.isna())
        return read_array(np.asarray(array[~missing]), label).scatter(missing)
    if len(array) > MAX_PYTHON_ROWS and pd.api.types.infer_dtype(series) == "string":
        codes, distinct = series.factorize()
        return Column("text", np.asarray(distinct, dtype=object), codes)
    return read_objects(np.asarray(array).tolist(), label)


def read_polars(series: Any, label: str) -> Column:
    pl, dtype = get_polars(), series.dtype
    if dtype.is_float():
        return read_array(series.to_numpy(), label)
    if dtype.is_decimal():
        # Parsing the digits gives the nearest float, as `float(Decimal)` does; a cast may not.
        return read_polars(series.cast(pl.String).cast(pl.Float64), label)
    # NumPy has no 128-bit integers, so those are read as objects below.
    if (dtype.is_integer() and "128" not in str(dtype)) or dtype == pl.Boolean:
        if not series.null_count():
            return read_array(series.to_numpy(), label)
        return read_polars(series.drop_nulls(), label).scatter(series.is_null().to_numpy())
    if dtype == pl.Time:
        return read_polars(series.cast(pl.Duration("ns")), label)
    if dtype in (pl.Date, pl.Datetime, pl.Duration):
        column = read_array(series.to_numpy(), label)
        is_zoned = dtype == pl.Datetime and dtype.time_zone
        return replace(column, kind="zoned datetime") if is_zoned else column
    is_category_typed = dtype in (pl.Categorical, pl.Enum)
    if len(series) > MAX_PYTHON_POLARS_ROWS and (is_category_typed or dtype == pl.String):
        column = _factorize_polars(series)
    else:
        column = read_objects(series.to_list(), label)
    return replace(column, is_category_typed=is_category_typed)


def read_arrow(array: Any, label: str) -> Column:
    pa, dtype = get_pyarrow(), array.type
    if pa.types.is_dictionary(dtype):
        dictionary, codes = _trim_dictionary(*_split_dictionary(_prepare_for_merge(array)))
        return replace(read_arrow(dictionary, label).take(codes), is_category_typed=True)
    if dtype in (pa.string(), pa.large_string(), pa.string_view()) and len(array) > MAX_PYTHON_ROWS:
        distinct, codes = _split_dictionary(array.dictionary_encode())
        return Column("text", np.asarray(distinct), codes)
    if pa.types.is_time64(dtype):  # Python's times have no nanoseconds
        return read_arrow(array.cast(pa.int64()).cast(pa.duration(dtype.unit)), label)
    if pa.types.is_decimal(dtype):
        return read_arrow(array.cast(pa.string()).cast(pa.float64()), label)
    if array.null_count and (pa.types.is_integer(dtype) or pa.types.is_boolean(dtype)):
        return read_arrow(array.drop_null(), label).scatter(np.asarray(array.is_null()))
    column = read_array(np.asarray(array), label)
    is_zoned = pa.types.is_timestamp(dtype) and dtype.tz
    return replace(column, kind="zoned datetime") if is_zoned else column


def _factorize_polars(series: Any) -> Column:
    pl = get_polars()
    distinct = series.unique().drop_nulls()
    if series.dtype == pl.String:
        enum = pl.Enum(distinct)
        series, distinct = series.cast(enum), distinct.cast(enum)
    # Physical codes are not contiguous, since polars shares them across columns.
    used = distinct.to_physical().to_numpy()
    position = np.zeros(int(used.max(initial=0)) + 1, np.intp)
    position[used] = np.arange(len(used))
    physical = series.to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
    return Column("text", np.array(distinct.to_list(), object), look_up(position, physical, -1))


def _prepare_for_merge(array: Any) -> Any:
    """Cast `array`: Arrow cannot merge dictionaries with nulls, views or too narrow indices."""
    pa, value_type = get_pyarrow(), array.type.value_type
    value_type = pa.large_string() if value_type == pa.string_view() else value_type
    array = array.cast(pa.dictionary(pa.int32(), value_type))
    if any(chunk.dictionary.null_count for chunk in getattr(array, "chunks", ())):
        return array.cast(value_type).dictionary_encode()
    return array


def _split_dictionary(array: Any) -> tuple[Any, Array]:
    if isinstance(array, get_pyarrow().ChunkedArray):
        array = array.combine_chunks()
    return array.dictionary, array.indices.fill_null(-1).to_numpy()


def _trim_dictionary(dictionary: Any, codes: Array) -> tuple[Any, Array]:
    """Drop the unused entries of a large dictionary, so that the cost scales with the rows."""
    if len(dictionary) <= len(codes) + MAX_PYTHON_ROWS:
        return dictionary, codes
    rows = np.where(codes < 0, -1, np.arange(len(codes)))
    return dictionary.take(codes.clip(min=0)), rows
