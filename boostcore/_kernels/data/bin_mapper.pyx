"""Maps raw values to bins.

`ColumnView` reads the caller's arrays without copying, and `BinMapper` finds each value's bin.
"""

import numpy as np

cimport cython
from cpython.buffer cimport PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport INFINITY, NAN, isfinite
from libc.stdint cimport uint8_t, uint16_t
from libc.string cimport memcpy

from boostcore._kernels.types cimport BLOCK_ROWS, count_below
from boostcore._runtime.primitives cimport ceil_div, get_data_pointer, prefetch

cdef enum:
    SLOTS_PER_EDGE = 8  # gives at most one edge per grid slot for normally distributed data
    PREFETCH_DISTANCE = 16

cdef double MIN_POSITIVE = 1e-300

MIN_OPERAND = MIN_POSITIVE
CODES_PER_BLOCK = BLOCK_ROWS
OPERATORS = {"+": SUM, "*": PRODUCT, "/": RATIO}


ctypedef fused Value:
    uint8_t
    uint16_t
    float
    double


cdef inline void gather(
    const Value* start, Py_ssize_t stride, const int64_t* rows, Py_ssize_t n_rows,
    double* values,
) noexcept nogil:
    cdef Py_ssize_t i
    if rows:
        for i in range(n_rows):
            prefetch(start + rows[min(i + PREFETCH_DISTANCE, n_rows - 1)] * stride)
            values[i] = start[rows[i] * stride]
    else:
        for i in range(n_rows):
            values[i] = start[i * stride]


cdef int attach_dense_block(
    ColumnView table, block, const int64_t[::1] rows, RawColumn* columns
) except -1:
    cdef Py_buffer view
    cdef Py_ssize_t index
    PyObject_GetBuffer(block, &view, PyBUF_RECORDS_RO)
    for index in range(view.shape[1]):
        columns[index].start = <const char*>view.buf + index * view.strides[1]
        columns[index].stride = view.strides[0] // view.itemsize
        columns[index].item_size, columns[index].n_nonzeros = view.itemsize, table.n_rows
        if rows is not None:
            columns[index].rows = <int64_t*>get_data_pointer(rows)
    PyBuffer_Release(&view)
    table.references += [block, rows]
    table.n_values += table.n_rows * block.shape[1]
    return 0


cdef int attach_sparse_block(ColumnView table, block, RawColumn* columns) except -1:
    cdef const int64_t[::1] starts = np.ascontiguousarray(block.indptr, np.int64)
    cdef const int32_t[::1] rows = np.ascontiguousarray(block.indices, np.int32)
    cdef const unsigned char[::1] values = block.data.view(np.uint8)
    cdef Py_ssize_t index, size = block.data.itemsize
    for index in range(starts.shape[0] - 1):
        columns[index] = RawColumn(
            <char*>get_data_pointer(values) + starts[index] * size, 1, size, NULL, True,
            starts[index + 1] - starts[index], <int32_t*>get_data_pointer(rows) + starts[index],
            PairFormula(STORED, 0, 0, 0, 0, 0), MissingValueSpec(False, False, 0, 0), NULL,
        )
    table.references += [rows, values]
    table.n_values += rows.shape[0]
    return 0


cdef ColumnView copy_with_capacity(ColumnView table, Py_ssize_t n_added):
    """Return a view of the columns of `table`, with capacity for `n_added` more."""
    cdef ColumnView extended = ColumnView([])
    extended.n_rows, extended.n_columns = table.n_rows, table.n_columns
    extended.n_values = table.n_values
    extended.columns = <RawColumn*>extended.arena.allocate(
        table.n_columns + n_added, sizeof(RawColumn)
    )
    extended.references = [table]
    if table.columns:
        memcpy(extended.columns, table.columns, table.n_columns * sizeof(RawColumn))
    return extended


cdef Py_ssize_t count_columns(blocks) except -1:
    return sum([block.shape[1] for block in blocks])


cdef int attach_blocks(ColumnView table, blocks, rows_by_block) except -1:
    """Append the columns of `blocks` to `table`, which must have capacity for them."""
    for block, rows in zip(blocks, rows_by_block):
        if isinstance(block, np.ndarray):
            attach_dense_block(table, block, rows, table.columns + table.n_columns)
        else:
            if rows is not None:
                block = block[rows]
                block.sort_indices()
            attach_sparse_block(table, block, table.columns + table.n_columns)
        table.n_columns += block.shape[1]
    return 0


@cython.final
cdef class ColumnView:
    """A view of horizontally stacked `blocks`, restricted to `rows` unless that is None.

    A block is an array of floats or of 8 or 16-bit codes with any strides, or a CSC matrix with
    sorted indices and no duplicates.
    """

    def __cinit__(self, blocks, rows=None):
        self.arena, self.references = Arena(), []
        if blocks:
            self.n_rows = blocks[0].shape[0] if rows is None else len(rows)
            self.columns = <RawColumn*>self.arena.allocate(count_columns(blocks), sizeof(RawColumn))
            attach_blocks(self, blocks, [rows] * len(blocks))

    def hstack(self, blocks, rows_by_block):
        """Return a view with `blocks` appended, each restricted to its `rows_by_block` entry."""
        cdef ColumnView extended = copy_with_capacity(self, count_columns(blocks))
        attach_blocks(extended, blocks, rows_by_block)
        return extended

    def with_missing_values(self, missing_by_block, widths):
        """Return a view for prediction that reads missing value markers as NaN.

        Each block has `widths[i]` columns and a tuple `(low, high, has_implicit_missing)`.
        """
        cdef ColumnView masked = copy_with_capacity(self, 0)
        cdef Py_ssize_t column, first = 0
        cdef MissingValueSpec missing_spec
        for (low, high, has_implicit_missing), width in zip(missing_by_block, widths):
            missing_spec = MissingValueSpec(low <= high, has_implicit_missing, low, high)
            for column in range(first, first + width):
                masked.columns[column].missing_spec = missing_spec
            first += width
        return masked

    def with_decode_tables(self, decode_tables):
        """Return a view that reads code `i` as `decode_table[i]`, in columns that have a table.

        The codes are bins: contiguous, padded with zeros to a multiple of `CODES_PER_BLOCK`, and
        with NaN only as the last value of the decode table. They may be binned again only with a
        subset of their original edges.
        """
        cdef ColumnView decoded = copy_with_capacity(self, 0)
        cdef const double[::1] decode_table
        cdef Py_ssize_t column
        for column, decode_table in enumerate(decode_tables):
            if decode_table is not None:
                decoded.columns[column].decode_table = &decode_table[0]
                decoded.references.append(decode_table)
        return decoded

    def with_pairs(self, pairs):
        """Return a view with a column appended for each of `pairs`, computed on every read."""
        cdef ColumnView extended = copy_with_capacity(self, len(pairs))
        for first, operator, factor, second, fills in pairs:
            first_fill, second_fill = [NAN if fill is None else fill for fill in fills]
            extended.columns[extended.n_columns].formula = PairFormula(
                OPERATORS[operator], first, second, factor, first_fill, second_fill
            )
            extended.columns[extended.n_columns].n_nonzeros = self.n_rows
            extended.n_columns += 1
        extended.n_values += self.n_rows * len(pairs)
        return extended

    def read_column(self, Py_ssize_t index):
        """Return a float64 copy of column `index`."""
        cdef double[::1] values = np.empty(self.n_rows)
        with nogil:
            read_rows(self, index, 0, self.n_rows, <double*>get_data_pointer(values))
        return values.base

    cdef void read(
        self, Py_ssize_t column, Py_ssize_t start, Py_ssize_t n_rows, double* values
    ) noexcept nogil:
        """Read `n_rows` values from `start`: rows if `column` is dense, else stored values."""
        cdef RawColumn raw = self.columns[column]
        cdef const int64_t* rows = NULL
        cdef Py_ssize_t i, skip = start * raw.stride
        if raw.rows:
            rows, skip = raw.rows + start, 0
        if raw.formula.operator != STORED:
            evaluate_formula(self, raw.formula, start, n_rows, values)
        elif raw.item_size == 1:
            gather(<const uint8_t*>raw.start + skip, raw.stride, rows, n_rows, values)
        elif raw.item_size == 2:
            gather(<const uint16_t*>raw.start + skip, raw.stride, rows, n_rows, values)
        elif raw.item_size == sizeof(float):
            gather(<const float*>raw.start + skip, raw.stride, rows, n_rows, values)
        else:
            gather(<const double*>raw.start + skip, raw.stride, rows, n_rows, values)
        if raw.decode_table:
            for i in range(n_rows):
                values[i] = raw.decode_table[<int32_t>values[i]]
        if raw.missing_spec.has_range:
            for i in range(n_rows):
                if (raw.missing_spec.low <= values[i]) & (values[i] <= raw.missing_spec.high):
                    values[i] = NAN


cdef void read_rows(
    ColumnView table, Py_ssize_t column, Py_ssize_t start, Py_ssize_t n_rows, double* values
) noexcept nogil:
    """Read `n_rows` rows from `start`, filling in the implicit values of a sparse column."""
    cdef const RawColumn* raw = &table.columns[column]
    if not raw.is_sparse:
        table.read(column, start, n_rows, values)
        return
    cdef Py_ssize_t i, entry = count_below(raw.nonzero_rows, raw.n_nonzeros, start)
    cdef double implicit_value = NAN if raw.missing_spec.has_implicit_missing else 0
    for i in range(n_rows):
        values[i] = implicit_value
    while entry < raw.n_nonzeros and raw.nonzero_rows[entry] < start + n_rows:
        table.read(column, entry, 1, values + raw.nonzero_rows[entry] - start)
        entry += 1


cdef inline double prepare_operand(double value, double fill, double minimum) noexcept nogil:
    value = value if value == value else fill
    return minimum if value < minimum else value


cdef void evaluate_formula(
    ColumnView table, PairFormula formula, Py_ssize_t start, Py_ssize_t n_rows, double* values
) noexcept nogil:
    cdef double second_values[BLOCK_ROWS]
    cdef Py_ssize_t i, n, stop = start + n_rows
    cdef double first, second
    cdef double minimum = -INFINITY if formula.operator == SUM else MIN_POSITIVE
    read_rows(table, formula.first, start, n_rows, values)
    while start < stop:
        n = min(BLOCK_ROWS, stop - start)
        read_rows(table, formula.second, start, n, second_values)
        for i in range(n):
            first = prepare_operand(values[i], formula.first_fill, minimum)
            second = formula.factor * prepare_operand(
                second_values[i], formula.second_fill, minimum
            )
            if formula.operator == SUM:
                values[i] = first + second
            elif formula.operator == PRODUCT:
                values[i] = first * second
            else:
                values[i] = first / second
        start, values = start + n, values + n


cdef inline int32_t get_grid_slot(double value, Grid grid) noexcept nogil:
    """Return the grid slot of `value`, which is monotonic despite rounding; `n_slots` for NaN."""
    cdef double position = (value - grid.origin) * grid.density
    position = position if position > 0 else 0
    position = position if position < grid.n_slots - 1 else grid.n_slots - 1
    return <int32_t>(position if value == value else grid.n_slots)


cdef int build_lookup_grid(
    FeatureBinMapper* mapper, const double[::1] edges, Arena arena
) except -1:
    """Build a uniform grid over `edges`, so that a lookup compares only the edges in one slot."""
    cdef Py_ssize_t i, max_slot_edges = 0, n_edges = edges.shape[0]
    cdef double low = INFINITY, high = -INFINITY
    for i in range(n_edges):
        mapper.zero_bin += edges[i] < 0
        if isfinite(edges[i]):
            low, high = min(low, edges[i]), max(high, edges[i])
    mapper.grid = Grid(0, 0, SLOTS_PER_EDGE * n_edges + 1)
    if low < high:
        mapper.grid.origin, mapper.grid.density = low, mapper.grid.n_slots / (high - low)

    mapper.first_bins = <uint32_t*>arena.allocate(mapper.grid.n_slots + 1, sizeof(uint32_t))
    for i in range(n_edges):
        mapper.first_bins[get_grid_slot(edges[i], mapper.grid) + 1] += 1
    for i in range(mapper.grid.n_slots):
        max_slot_edges = max(max_slot_edges, mapper.first_bins[i + 1])
        mapper.first_bins[i + 1] += mapper.first_bins[i]
    mapper.first_bins[mapper.grid.n_slots] = mapper.missing_bin
    mapper.search_width = 1 << int(max_slot_edges).bit_length()

    mapper.edges = <double*>arena.allocate(n_edges + mapper.search_width + 1, sizeof(double))
    for i in range(n_edges + mapper.search_width + 1):
        mapper.edges[i] = edges[i] if i < n_edges else INFINITY
    return 0


cdef void count_edges_below(
    FeatureBinMapper mapper, const double* values, Py_ssize_t n_rows, uint32_t* bins
) noexcept nogil:
    cdef Py_ssize_t i, step
    cdef size_t bin
    for i in range(n_rows):
        bins[i] = get_grid_slot(values[i], mapper.grid)
    for i in range(n_rows):
        bin, step = mapper.first_bins[bins[i]], mapper.search_width >> 1
        while step > 1:
            bin += step & -<Py_ssize_t>(mapper.edges[bin + step - 1] < values[i])
            step >>= 1
        bins[i] = bin + (mapper.edges[bin] < values[i])


@cython.final
cdef class BinMapper:
    """Map column `columns[i]` to the bins of feature `i`, according to `bin_edges[i]`.

    With ascending edges, a value's bin is the number of edges below it. An integer is a category
    count, and the values are then category codes.
    """

    def __cinit__(self, columns, bin_edges):
        cdef FeatureBinMapper* mapper
        self.arena = Arena()
        self.n_features = len(columns)
        self.feature_mappers = <FeatureBinMapper*>self.arena.allocate(
            self.n_features, sizeof(FeatureBinMapper)
        )
        for feature, (column, spec) in enumerate(zip(columns, bin_edges)):
            mapper = &self.feature_mappers[feature]
            mapper.column = column
            if isinstance(spec, int):
                mapper.missing_bin = spec + 1
            else:
                mapper.missing_bin = len(spec) + 1
                build_lookup_grid(mapper, spec, self.arena)

    def compute_bins(self, ColumnView table, Py_ssize_t feature):
        """Return the bin of `feature` for each row of `table`."""
        cdef Py_ssize_t n_rows = table.n_rows
        cdef uint32_t[::1] bins = np.empty(n_rows, np.uint32)
        cdef Py_ssize_t block, start
        with nogil:
            for block in range(ceil_div(n_rows, BLOCK_ROWS)):
                start = block * BLOCK_ROWS
                self.find_bins(table, feature, start, min(BLOCK_ROWS, n_rows - start), &bins[start])
        return bins.base

    cdef void find_bins(
        self, ColumnView table, Py_ssize_t feature, Py_ssize_t start, Py_ssize_t n_rows,
        uint32_t* bins
    ) noexcept nogil:
        """Write the bins of `n_rows` rows from `start`, at most `BLOCK_ROWS`."""
        cdef const RawColumn* raw = &table.columns[self.feature_mappers[feature].column]
        if not raw.is_sparse:
            self.find_stored_bins(table, feature, start, n_rows, bins)
            return
        cdef uint32_t nonzero_bins[BLOCK_ROWS]
        cdef const FeatureBinMapper* mapper = &self.feature_mappers[feature]
        cdef uint32_t implicit_bin = (
            mapper.missing_bin if raw.missing_spec.has_implicit_missing else mapper.zero_bin
        )
        cdef Py_ssize_t i, n = 0, first = count_below(raw.nonzero_rows, raw.n_nonzeros, start)
        while first + n < raw.n_nonzeros and raw.nonzero_rows[first + n] < start + n_rows:
            n += 1
        self.find_stored_bins(table, feature, first, n, nonzero_bins)
        for i in range(n_rows):
            bins[i] = implicit_bin
        for i in range(n):
            bins[raw.nonzero_rows[first + i] - start] = nonzero_bins[i]

    cdef void find_stored_bins(
        self, ColumnView table, Py_ssize_t feature, Py_ssize_t first, Py_ssize_t n, uint32_t* bins
    ) noexcept nogil:
        """Write the bins of `n` stored values from `first`, at most `BLOCK_ROWS`."""
        cdef FeatureBinMapper mapper = self.feature_mappers[feature]
        cdef double values[BLOCK_ROWS]
        cdef double missing = mapper.missing_bin
        cdef Py_ssize_t i
        table.read(mapper.column, first, n, values)
        if mapper.edges:
            count_edges_below(mapper, values, n, bins)
        else:
            for i in range(n):
                bins[i] = <int32_t>(values[i] if values[i] < missing else missing)
