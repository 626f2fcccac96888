from libc.stdint cimport int64_t, uint8_t, uint16_t

from boostcore._hist cimport HistogramBuilder, HistogramRequest
from boostcore._kernels.tree.node_queue cimport Leaf
from boostcore._kernels.tree.partition cimport RowPartitioner
from boostcore._kernels.tree.quantizer cimport WeightView
from boostcore._kernels.tree.split cimport Siblings
from boostcore._kernels.types cimport LeafTotal, Split
from boostcore._learners.backend cimport GrowthBackend, TreeParams


cdef class CpuBackend(GrowthBackend):
    cdef RowPartitioner partitioner
    cdef HistogramBuilder builder

    # Of the current tree.
    cdef const double* weights  # NULL for all ones
    cdef const uint8_t* is_active
    cdef Py_ssize_t n_sampled_rows

    cdef Py_ssize_t plan_batches(
        self, TreeParams params, Py_ssize_t max_leaves, Py_ssize_t max_histograms, int n_threads
    ) noexcept nogil
    cdef int start_tree(
        self, const double* grad, const double* hess, WeightView weights,
        const int64_t* root_starts, Py_ssize_t n_roots, const uint8_t* is_active
    ) except -1 nogil
    cdef int count_rows(self, Leaf* leaves, Py_ssize_t n_leaves) except -1 nogil
    cdef int partition_rows(
        self, const Split* splits, const uint16_t* categories, Py_ssize_t first, Py_ssize_t stop,
        Py_ssize_t n_rows
    ) except -1 nogil
    cdef int build_histograms(
        self, const HistogramRequest* requests, Py_ssize_t n_requests, bint compute_totals
    ) except -1 nogil
    cdef int find_splits(
        self, const Siblings* nodes, Py_ssize_t n_nodes, bint is_root
    ) except -1 nogil
    cdef int is_impure(self, Py_ssize_t leaf) except -1 nogil
    cdef int sum_leaves(self, Py_ssize_t n_leaves, LeafTotal* totals) except -1 nogil
    cdef int assign_unsampled_rows(
        self, const Split* splits, const uint16_t* categories, Py_ssize_t n_splits
    ) except -1 nogil
    cdef int assign_and_sum_leaves(
        self, const Split* splits, const uint16_t* categories, Py_ssize_t n_splits,
        LeafTotal* totals
    ) except -1 nogil
