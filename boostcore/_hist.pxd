cimport cython
from libc.stdint cimport uint8_t, uint64_t

from boostcore._kernels.data.binned_data cimport BinnedData
from boostcore._kernels.data.tiles cimport BinnedRows
from boostcore._kernels.tree.partition cimport RowPartitioner
from boostcore._kernels.tree.quantizer cimport GradientQuantizer
from boostcore._kernels.types cimport GradientStats
from boostcore._runtime.arena cimport Arena
from boostcore._runtime.thread_pool cimport ThreadPool

# A request for the histogram of one leaf's rows.
cdef struct HistogramRequest:
    Py_ssize_t leaf
    Py_ssize_t n_rows
    GradientStats* histogram

# The rows of a request that one task accumulates.
cdef struct RowBlock:
    Py_ssize_t leaf
    Py_ssize_t skip
    Py_ssize_t n_rows
    GradientStats* histogram
    GradientStats* merge_target  # NULL, unless `histogram` is a scratch buffer


@cython.final
cdef class HistogramBuilder:
    cdef Arena arena
    cdef ThreadPool pool
    cdef BinnedData data
    cdef BinnedRows row_major
    cdef RowPartitioner partitioner
    cdef GradientQuantizer quantizer
    cdef const uint8_t* is_active
    cdef bint compute_totals
    cdef RowBlock* blocks
    cdef Py_ssize_t n_blocks, n_output_pairs
    cdef Py_ssize_t n_column_tasks  # one per tile, and one for any CSR features
    cdef double row_cost  # in histogram updates
    cdef Py_ssize_t size  # of a histogram: n_output_pairs * data.histogram_size
    cdef GradientStats* scratch_histograms  # (n_threads, size)
    cdef uint64_t* packed_entries  # (n_threads, tile_size); all zero between uses
    cdef GradientStats* joint_entries  # (n_threads, tile_size)
    cdef Py_ssize_t tile_size

    cdef int build_histograms(
        self, const HistogramRequest* requests, Py_ssize_t n_requests, const uint8_t* is_active,
        bint compute_totals,
    ) except -1 nogil
