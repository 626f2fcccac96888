"""Read any SciPy sparse matrix as a canonical CSC array. An implicit entry is zero."""

from typing import Any

import numpy as np
from narwhals.dependencies import get_pandas
from scipy import sparse

from boostcore._inputs.columns import as_floats


def as_sorted_columns(X: Any) -> Any:
    """Return a sorted CSC array without duplicates, which may share memory with `X`."""
    if X.dtype.kind == "c":
        raise ValueError("Complex data not supported: X is a complex matrix. Use real numbers.")
    try:
        columns = _validate_format(X).tocsc()
    except ValueError as error:
        raise ValueError(f"X is not a valid sparse matrix: {error}") from error
    if not columns.has_canonical_format:
        columns = columns.copy()
        columns.sum_duplicates()
    return columns


def read_pandas_sparse(series: Any) -> Any:
    """Return `series` as a one-column CSC array if it is sparse with fill value 0, else None."""
    dtype = series.dtype
    if not isinstance(dtype, get_pandas().SparseDtype) or dtype.kind not in "biuf":
        return None
    array = series.array
    if get_pandas().isna(dtype.fill_value) or dtype.fill_value or array.npoints == len(array):
        return None
    rows = array.sp_index.to_int_index().indices
    indptr = np.array([0, len(rows)], rows.dtype)
    return sparse.csc_array((array.sp_values, rows, indptr), (len(array), 1))


def as_float_columns(columns: Any) -> Any:
    entries = np.ascontiguousarray(as_floats(columns.data))
    return sparse.csc_array((entries, columns.indices, columns.indptr), columns.shape)


def _validate_format(X: Any) -> Any:
    """Validate the indices of `X`, which SciPy's conversions do not.

    The check runs on a new object, since it may modify its input.
    """
    if X.format in ("csr", "csc", "bsr"):
        matrix = getattr(sparse, f"{X.format}_array")((X.data, X.indices, X.indptr), X.shape)
        matrix.check_format(full_check=True)
        return matrix
    entries = X.tocoo(copy=False)
    return sparse.coo_array((entries.data, entries.coords), X.shape)
