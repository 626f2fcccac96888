cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t

from boostcore._runtime.arena cimport Arena

cdef enum Operator:
    STORED
    SUM
    PRODUCT
    RATIO

# A column that is computed from two stored columns; the second is multiplied by `factor`.
cdef struct PairFormula:
    Operator operator
    Py_ssize_t first, second
    double factor
    double first_fill, second_fill  # replacements for NaN operands; may themselves be NaN

# The values that are read as NaN.
cdef struct MissingValueSpec:
    # `has_range` masks the values in [low, high]; `has_implicit_missing` masks implicit zeros.
    bint has_range, has_implicit_missing
    double low, high

cdef struct RawColumn:
    const char* start
    Py_ssize_t stride
    Py_ssize_t item_size
    const int64_t* rows  # the selected rows of a dense column; NULL for all
    bint is_sparse  # if set, `start` has only the stored values, and other rows are zero
    Py_ssize_t n_nonzeros
    const int32_t* nonzero_rows  # ascending
    PairFormula formula
    MissingValueSpec missing_spec
    const double* decode_table  # maps stored codes to values; NULL if values are stored


@cython.final
cdef class ColumnView:
    cdef readonly Py_ssize_t n_rows, n_columns, n_values
    cdef Arena arena
    cdef list references  # the arrays that `columns` point into
    cdef RawColumn* columns

    cdef void read(
        self, Py_ssize_t column, Py_ssize_t start, Py_ssize_t n_rows, double* values
    ) noexcept nogil


cdef ColumnView copy_with_capacity(ColumnView table, Py_ssize_t n_added)


cdef struct Grid:
    double origin
    double density  # slots per unit
    int32_t n_slots

cdef struct FeatureBinMapper:
    Py_ssize_t column
    uint32_t missing_bin, zero_bin
    double* edges  # padded with infinities; NULL for categories
    Grid grid
    uint32_t* first_bins  # for each grid slot, the number of edges in earlier slots
    Py_ssize_t search_width  # a power of two above the number of edges in any slot


@cython.final
cdef class BinMapper:
    cdef readonly Py_ssize_t n_features
    cdef Arena arena
    cdef FeatureBinMapper* feature_mappers

    cdef void find_bins(
        self, ColumnView table, Py_ssize_t feature, Py_ssize_t start, Py_ssize_t n_rows,
        uint32_t* bins
    ) noexcept nogil
    cdef void find_stored_bins(
        self, ColumnView table, Py_ssize_t feature, Py_ssize_t first, Py_ssize_t n, uint32_t* bins
    ) noexcept nogil
