"""Binned data, stored column-major for partitioning and row-major for histograms.

A feature whose rows are mostly zero is sparse: histograms sum only its nonzeros, and for sparse
input only those are stored. The storage format affects the speed, never the model.
"""

import numpy as np

from boostcore._runtime import communicator

cimport cython
from libc.math cimport isnan
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t

from boostcore._kernels.data.bin_mapper cimport BinMapper, ColumnView, RawColumn
from boostcore._kernels.types cimport BLOCK_ROWS, MAX_BYTE_BINS, TASK_ROWS, Bin, store_bins
from boostcore._runtime.primitives cimport ceil_div
from boostcore._runtime.thread_pool cimport ThreadPool

cdef enum:
    TASK_COLUMNS = 16
    MIN_ROWS_PER_NONZERO = 8  # of a sparse feature
    MIN_SPARSE_COLUMNS = 64  # fewer dense-input columns are summed faster as dense features

cdef struct BinningArgs:
    void* bin_mapper
    void* table
    Feature* features
    const Py_ssize_t* indices  # of the features to fill
    Py_ssize_t n_indices


cdef void fill_columns(void* context, Py_ssize_t task, int _thread_index) noexcept nogil:
    """Bin `TASK_COLUMNS` columns of `TASK_ROWS` rows, so that rows and edges stay in cache."""
    cdef BinningArgs* args = <BinningArgs*>context
    cdef const Feature* feature
    cdef uint32_t bins[BLOCK_ROWS]
    cdef Py_ssize_t index, start, n_rows, n_groups = ceil_div(args.n_indices, TASK_COLUMNS)
    cdef Py_ssize_t first = task % n_groups * TASK_COLUMNS, first_row = task // n_groups * TASK_ROWS
    cdef Py_ssize_t stop = min(first_row + TASK_ROWS, (<ColumnView>args.table).n_rows)
    for index in args.indices[first:min(first + TASK_COLUMNS, args.n_indices)]:
        feature, start = &args.features[index], first_row
        while start < stop:
            n_rows = min(BLOCK_ROWS, stop - start)
            (<BinMapper>args.bin_mapper).find_bins(
                <ColumnView>args.table, index, start, n_rows, bins
            )
            store_bins(feature.column, feature.is_16_bit, start, 1, bins, n_rows)
            start += n_rows


cdef inline void append_nonzero(Feature* feature, int32_t row, uint16_t bin) noexcept nogil:
    """Append `row` unless `bin` is the zero bin. Always writes, so needs one extra item."""
    feature.nonzero_rows[feature.n_nonzeros], feature.nonzero_bins[feature.n_nonzeros] = row, bin
    feature.n_nonzeros += bin != feature.zero_bin


cdef void fill_nonzeros(void* context, Py_ssize_t task, int _thread_index) noexcept nogil:
    cdef BinningArgs* args = <BinningArgs*>context
    cdef Py_ssize_t i, n_nonzeros, start = 0, index = args.indices[task]
    cdef Py_ssize_t column = (<BinMapper>args.bin_mapper).feature_mappers[index].column
    cdef RawColumn raw = (<ColumnView>args.table).columns[column]
    cdef Feature feature = args.features[index]
    cdef uint32_t bins[BLOCK_ROWS]
    while start < raw.n_nonzeros:
        n_nonzeros = min(BLOCK_ROWS, raw.n_nonzeros - start)
        (<BinMapper>args.bin_mapper).find_stored_bins(
            <ColumnView>args.table, index, start, n_nonzeros, bins
        )
        for i in range(n_nonzeros):
            append_nonzero(&feature, raw.nonzero_rows[start + i], bins[i])
        start += n_nonzeros
    args.features[index].n_nonzeros = feature.n_nonzeros


cdef inline void scan_bins(Feature* feature, const Bin* bins, Py_ssize_t n_bins) noexcept nogil:
    cdef Bin last = max(feature.zero_bin if not feature.column else 0, 1), zero = feature.zero_bin
    cdef Py_ssize_t i
    cdef uint32_t n_nonzeros = 0
    for i in range(n_bins):
        last = max(last, bins[i])
        n_nonzeros += bins[i] != zero
    feature.n_used_bins, feature.n_nonzeros = last + 1, n_nonzeros


cdef void scan_feature(void* data, Py_ssize_t index, int _thread_index) noexcept nogil:
    cdef Feature* feature = &(<BinnedData>data).features[index]
    if not feature.column:
        scan_bins(feature, feature.nonzero_bins, feature.n_nonzeros)
    elif feature.is_16_bit:
        scan_bins(feature, <uint16_t*>feature.column, (<BinnedData>data).n_rows)
    else:
        scan_bins(feature, <uint8_t*>feature.column, (<BinnedData>data).n_rows)


cdef object allreduce_feature_counts(BinnedData data):
    """Return each feature's global nonzero count, and set `n_used_bins` to its global maximum."""
    cdef int64_t[:, ::1] counts = np.empty((2, data.n_features), np.int64)
    cdef Py_ssize_t i
    for i in range(data.n_features):
        counts[0, i], counts[1, i] = data.features[i].n_nonzeros, data.features[i].n_used_bins
    cdef int64_t[::1] n_used_bins = communicator.allreduce_max(counts.base[1])
    for i in range(data.n_features):
        data.features[i].n_used_bins = n_used_bins[i]
    return communicator.allreduce_sum(counts.base[0])


cdef void extract_nonzeros(void* data, Py_ssize_t index, int _thread_index) noexcept nogil:
    cdef Feature feature = (<BinnedData>data).features[index]
    cdef Py_ssize_t row
    if feature.is_sparse and feature.column:
        feature.n_nonzeros = 0
        for row in range((<BinnedData>data).n_rows):
            append_nonzero(
                &feature, row,
                (<uint16_t*>feature.column)[row] if feature.is_16_bit
                else (<uint8_t*>feature.column)[row],
            )


cdef int allocate_nonzeros(BinnedData data, Feature* feature, Py_ssize_t n_nonzeros) except -1:
    feature.is_sparse = True
    feature.nonzero_rows = <int32_t*>data.arena.allocate(n_nonzeros + 1, 6)
    feature.nonzero_bins = <uint16_t*>(feature.nonzero_rows + n_nonzeros + 1)
    return 0


cdef inline bint is_low_density(
    const Feature* feature, Py_ssize_t n_nonzeros, Py_ssize_t n_rows
) noexcept:
    return not feature.is_categorical and n_nonzeros * MIN_ROWS_PER_NONZERO <= n_rows


cdef inline bint is_prebinned(RawColumn raw, const Feature* feature) noexcept:
    """Return whether the codes in `raw` equal the bins of `feature`, and need no copy."""
    return raw.decode_table and not raw.rows and isnan(raw.decode_table[feature.n_bins - 1])


@cython.final
cdef class BinnedData:
    """The bins of each feature of `table`. Call `add_tiles` before growing trees on it."""

    def __cinit__(self, ColumnView table, BinMapper bin_mapper, ThreadPool pool):
        cdef Feature* feature
        cdef RawColumn raw
        cdef Py_ssize_t index, n_bytes = 0, n_nonzeros = 0, n_features = bin_mapper.n_features
        # Dense features are listed from the front, and sparse features from the back.
        cdef Py_ssize_t[::1] indices = np.empty(n_features + 1, np.intp)
        cdef Py_ssize_t n_dense = 0, n_sparse = 0
        self.arena, self.n_rows, self.n_features = Arena(), table.n_rows, n_features
        self.features = <Feature*>self.arena.allocate(n_features, sizeof(Feature))
        for index in range(n_features):
            feature = &self.features[index]
            raw = table.columns[bin_mapper.feature_mappers[index].column]
            feature.n_bins = bin_mapper.feature_mappers[index].missing_bin + 1
            feature.zero_bin = bin_mapper.feature_mappers[index].zero_bin
            feature.is_categorical = not bin_mapper.feature_mappers[index].edges
            feature.is_16_bit = feature.n_bins > MAX_BYTE_BINS
            if raw.is_sparse and is_low_density(feature, raw.n_nonzeros, self.n_rows):
                allocate_nonzeros(self, feature, raw.n_nonzeros)
                n_sparse += 1
                indices[n_features - n_sparse] = index
                n_nonzeros += raw.n_nonzeros
            elif is_prebinned(raw, feature):
                feature.column = <char*>raw.start
                self.arena.buffers.append(table)
            else:
                indices[n_dense] = index
                n_dense += 1
                n_bytes += 1 + feature.is_16_bit

        # One allocation for all columns is large enough to get huge pages.
        cdef Py_ssize_t n_blocks = ceil_div(self.n_rows, BLOCK_ROWS)
        cdef char* column = <char*>self.arena.allocate(n_blocks * BLOCK_ROWS, n_bytes)
        for index in indices[:n_dense]:
            self.features[index].column = column
            column += n_blocks * BLOCK_ROWS << self.features[index].is_16_bit

        cdef BinningArgs args = BinningArgs(
            <void*>bin_mapper, <void*>table, self.features, &indices[0], n_dense
        )
        cdef Py_ssize_t n_tasks = ceil_div(self.n_rows, TASK_ROWS) * ceil_div(n_dense, TASK_COLUMNS)
        with nogil:
            pool.run_interruptibly(fill_columns, &args, n_tasks, 6.0 * self.n_rows * n_dense)
            args.indices += n_dense
            pool.run_interruptibly(fill_nonzeros, &args, n_sparse, 8.0 * n_nonzeros)

    def add_tiles(self, Py_ssize_t max_leaves, ThreadPool pool, bint may_bundle=True):
        """Build the row-major storage and the histogram layout, which is equal on all workers."""
        cdef Feature* feature
        cdef Py_ssize_t index
        with nogil:
            pool.run(
                scan_feature, <void*>self, self.n_features, 0.1 * self.n_rows * self.n_features
            )
        cdef Py_ssize_t n_rows = communicator.allreduce_sum(self.n_rows)
        cdef int64_t[::1] n_nonzeros = allreduce_feature_counts(self)
        sparse_indices = [
            index for index in range(self.n_features)
            if self.features[index].column
            and is_low_density(&self.features[index], n_nonzeros[index], n_rows)
        ]
        if len(sparse_indices) >= MIN_SPARSE_COLUMNS:
            for index in sparse_indices:
                allocate_nonzeros(self, &self.features[index], self.features[index].n_nonzeros)
            with nogil:
                pool.run(extract_nonzeros, <void*>self, self.n_features, 64.0 * self.n_rows)

        self.histogram_size = 0
        for index in range(self.n_features):
            feature = &self.features[index]
            feature.omits_zero_bin = (
                feature.is_sparse and feature.zero_bin == 0 and feature.n_used_bins < feature.n_bins
            )
            feature.offset = self.histogram_size
            feature.histogram_size = (
                feature.n_used_bins - 1 if feature.omits_zero_bin else feature.n_bins
            )
            self.histogram_size += feature.histogram_size
        self.histogram_size += 1
        if self.histogram_size >> 32:
            raise ValueError("X has over 4 billion bins in all. Lower the bins for each column.")
        self.row_major = BinnedRows()
        self.row_major.fill(
            self.features, self.n_features, self.n_rows, max_leaves, may_bundle, pool
        )

    def get_feature_bins(self, Py_ssize_t index):
        """Return a copy of the bins of feature `index`."""
        cdef Feature feature = self.features[index]
        if feature.column:
            content = (<char*>feature.column)[:self.n_rows << feature.is_16_bit]
            return np.frombuffer(content, np.uint16 if feature.is_16_bit else np.uint8)
        bins = np.full(self.n_rows, feature.zero_bin, np.uint16)
        for index in range(feature.n_nonzeros):
            bins[feature.nonzero_rows[index]] = feature.nonzero_bins[index]
        return bins
