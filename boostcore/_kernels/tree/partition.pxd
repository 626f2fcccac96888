cimport cython
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t

from boostcore._kernels.data.binned_data cimport BinnedData
from boostcore._kernels.types cimport Split
from boostcore._runtime.arena cimport Arena
from boostcore._runtime.thread_pool cimport ThreadPool

# The position of one leaf's rows in one shard.
cdef struct Segment:
    uint16_t start
    uint16_t length
    uint16_t buffer_index  # which of the shard's two row buffers


@cython.final
cdef class RowPartitioner:
    cdef Arena arena
    cdef ThreadPool pool
    cdef BinnedData data
    cdef Py_ssize_t n_shards, shard_rows, max_leaves
    cdef uint16_t* row_buffers  # (n_shards, 2, shard_rows): row indices within the shard
    cdef Segment* segments  # (n_shards, max_leaves)
    cdef uint8_t* sides  # (n_threads, max_bins): the side of each bin in the current split
    cdef uint8_t* flags  # (n_threads, shard_rows): all zero between uses
    cdef Py_ssize_t max_bins

    cdef void reset(
        self, const double* weights, const int64_t* root_starts, Py_ssize_t n_roots
    ) noexcept nogil
    cdef Py_ssize_t count_rows(self, Py_ssize_t leaf) noexcept nogil
    cdef void partition_rows(
        self, const Split* splits, const uint16_t* categories, Py_ssize_t first, Py_ssize_t stop,
        Py_ssize_t n_rows,
    ) noexcept nogil
    cdef void list_rows(
        self, Py_ssize_t leaf, Py_ssize_t skip, Py_ssize_t n_rows, uint32_t* rows
    ) noexcept nogil
    cdef void write_leaf_indices(self, Py_ssize_t n_leaves, uint16_t* leaf_indices) noexcept nogil
    cdef void assign_leaves(
        self, const Split* splits, const uint16_t* categories, Py_ssize_t n_splits,
        const double* weights, uint16_t* leaf_indices,
    ) noexcept nogil


cdef inline uint16_t* get_row_buffer(
    RowPartitioner partitioner, Py_ssize_t shard, Py_ssize_t buffer_index
) noexcept nogil:
    return partitioner.row_buffers + (2 * shard + buffer_index) * partitioner.shard_rows


cdef inline Segment* get_segments(RowPartitioner partitioner, Py_ssize_t shard) noexcept nogil:
    return partitioner.segments + shard * partitioner.max_leaves
